//! Adds up each function's cold starts, waits and pod-hours, for the table at the end of a run.

use std::collections::BTreeMap;
use std::fmt;

use ebb_core::api::{Kind, ObjectName, Verb};
use ebb_core::{Command, Time};
use serde_json::{Value, json};

use super::owner;
use crate::model::Model;
use crate::model::fact::Fact;
use crate::scenario::Ref;

/// What a scenario cost, and how its requests fared. Its `Display` is a table.
#[derive(Debug, Default)]
pub struct Summary {
    functions: BTreeMap<ObjectName, Tally>,
    writes: u64,
    reads: u64,
    lists: u64,
    watches: u64,
    inputs: u64,
}

#[derive(Clone, Debug, Default)]
struct Tally {
    requests: u64,
    failed: u64,
    cold_starts: u64,
    /// The requests that found no pod and then reached one, by their wait in hundredths of a second.
    waits: BTreeMap<u128, u64>,
    pods: u32,
    pod_seconds: f64,
    counted_until: Time,
}

impl Summary {
    /// Requests from end users.
    pub fn requests(&self) -> u64 {
        self.total().requests
    }

    /// Those of them that failed.
    pub fn failed_requests(&self) -> u64 {
        self.total().failed
    }

    /// How often a Deployment went up from zero.
    pub fn cold_starts(&self) -> u64 {
        self.total().cold_starts
    }

    /// The time for which pods existed, starting and draining included.
    pub fn pod_hours(&self) -> f64 {
        self.total().pod_seconds / 3600.0
    }

    /// The inputs that ebb's core handled.
    pub fn core_inputs(&self) -> u64 {
        self.inputs
    }

    pub(crate) fn json(&self) -> Value {
        let workload = |(name, tally): (&ObjectName, &Tally)| {
            let mut row = tally.json();
            row["name"] = Ref(name.clone()).to_string().into();
            row
        };
        let Self { writes, reads, lists, watches, .. } = self;
        json!({
            "workloads": Vec::from_iter(self.functions.iter().map(workload)),
            "total": self.total().json(),
            "apiCalls": {"writes": writes, "reads": reads, "lists": lists, "watches": watches},
        })
    }

    pub(super) fn observe(&mut self, model: &Model, fact: &Fact<'_>) {
        match *fact {
            Fact::Told(..) => self.inputs += 1,
            Fact::Commanded(_, Command::Request { request, .. }) => match request.verb {
                _ if request.is_write() => self.writes += 1,
                Verb::List { .. } => self.lists += 1,
                Verb::Watch { .. } => self.watches += 1,
                _ => self.reads += 1,
            },
            Fact::RequestEnded { function, waited, cold, failure } => {
                let tally = self.functions.entry(function.clone()).or_default();
                tally.requests += 1;
                tally.failed += u64::from(failure.is_some());
                if cold && failure.is_none() {
                    *tally.waits.entry(waited.as_millis() / 10).or_default() += 1;
                }
            }
            Fact::Changed(change, _) => {
                let wakes = change.scaling().is_some_and(|(from, _)| from == 0);
                let comes_or_goes = change.before.is_none() || change.after.is_none();
                let relevant =
                    wakes || (comes_or_goes && matches!(change.kind, Kind::Pod | Kind::Function));
                let Some(function) = relevant.then(|| owner(change)).flatten() else { return };
                let tally = self.functions.entry(function).or_default();
                tally.cold_starts += u64::from(wakes);
                if change.kind == Kind::Pod {
                    tally.count_pods(model.now);
                    tally.pods = tally.pods.saturating_add_signed(if change.after.is_some() {
                        1
                    } else {
                        -1
                    });
                }
            }
            _ => {}
        }
    }

    pub(super) fn close(&mut self, end: Time) {
        self.functions.values_mut().for_each(|tally| tally.count_pods(end));
    }

    fn total(&self) -> Tally {
        let mut total = Tally::default();
        for tally in self.functions.values() {
            total.requests += tally.requests;
            total.failed += tally.failed;
            total.cold_starts += tally.cold_starts;
            total.pod_seconds += tally.pod_seconds;
            tally
                .waits
                .iter()
                .for_each(|(&wait, count)| *total.waits.entry(wait).or_default() += count);
        }
        total
    }
}

impl Tally {
    fn count_pods(&mut self, now: Time) {
        self.pod_seconds += f64::from(self.pods) * (now - self.counted_until).as_secs_f64();
        self.counted_until = now;
    }

    fn waited(&self) -> u64 {
        self.waits.values().sum()
    }

    /// The median and the longest, in seconds.
    fn wait_times(&self) -> [Option<f64>; 2] {
        let (waited, mut seen) = (self.waited(), 0);
        let median = self.waits.iter().find(|&(_, count)| {
            seen += count;
            seen * 2 >= waited
        });
        [median, self.waits.last_key_value()].map(|wait| wait.map(|(&it, _)| it as f64 / 100.0))
    }

    fn row(&self, name: String) -> Vec<String> {
        let counts = [self.requests, self.failed, self.cold_starts, self.waited()];
        let waits = self.wait_times().map(|it| it.map_or("-".into(), |it| format!("{it:.2}s")));
        let pod_hours = format!("{:.2}", self.pod_seconds / 3600.0);
        [name]
            .into_iter()
            .chain(counts.map(|it| it.to_string()))
            .chain(waits)
            .chain([pod_hours])
            .collect()
    }

    fn json(&self) -> Value {
        let [median, longest] = self.wait_times();
        json!({
            "requests": self.requests,
            "failed": self.failed,
            "wakes": self.cold_starts,
            "waited": self.waited(),
            "medianWaitSeconds": median,
            "longestWaitSeconds": longest,
            "podHours": self.pod_seconds / 3600.0,
        })
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let heading = [
            "function",
            "requests",
            "failed",
            "cold starts",
            "waited",
            "median",
            "longest",
            "pod-hours",
        ];
        let mut rows = vec![heading.map(str::to_owned).to_vec()];
        rows.extend(self.functions.iter().map(|(name, it)| it.row(Ref(name.clone()).to_string())));
        if self.functions.len() != 1 {
            rows.push(self.total().row(format!("all {}", self.functions.len())));
        }
        f.write_str(&aligned(&rows))?;
        let Self { writes, reads, lists, watches, .. } = self;
        writeln!(f, "API calls: writes {writes}, reads {reads}, lists {lists}, watches {watches}")
    }
}

/// Lays out a table, with its first column to the left and the others to the right.
pub(crate) fn aligned(rows: &[Vec<String>]) -> String {
    let width =
        |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths = Vec::from_iter((0..rows.first().map_or(0, Vec::len)).map(width));
    let line = |row: &Vec<String>| {
        let cells =
            row.iter().zip(&widths).enumerate().map(|(column, (cell, width))| match column {
                0 => format!("{cell:width$}"),
                _ => format!("  {cell:>width$}"),
            });
        String::from_iter(cells) + "\n"
    };
    rows.iter().map(line).collect()
}
