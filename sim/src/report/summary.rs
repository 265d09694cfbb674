//! Adds up each function's cold starts, waits and pod-hours, for the table at the end of a run.

use std::collections::BTreeMap;
use std::fmt;

use ebb_core::api::{Kind, ObjectName, Verb};
use ebb_core::{Command, Time};

use super::owner;
use crate::model::Model;
use crate::model::fact::Fact;
use crate::scenario::Ref;

/// Past this many functions, only the total is shown.
const ROWS_MAX: usize = 20;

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

    fn cells(&self) -> [String; 7] {
        let waited: u64 = self.waits.values().sum();
        let mut seen = 0;
        let median = self.waits.iter().find(|&(_, count)| {
            seen += count;
            seen * 2 >= waited
        });
        let seconds = |wait: Option<(&u128, &u64)>| {
            wait.map_or("-".to_owned(), |(wait, _)| format!("{}.{:02}s", wait / 100, wait % 100))
        };
        let [requests, failed, cold_starts, waited] =
            [self.requests, self.failed, self.cold_starts, waited].map(|count| count.to_string());
        [
            requests,
            failed,
            cold_starts,
            waited,
            seconds(median),
            seconds(self.waits.last_key_value()),
            format!("{:.2}", self.pod_seconds / 3600.0),
        ]
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let heading =
            ["requests", "failed", "cold starts", "waited", "median", "longest", "pod-hours"]
                .map(str::to_owned);
        let mut rows = vec![("function".to_owned(), heading)];
        if self.functions.len() <= ROWS_MAX {
            rows.extend(
                self.functions
                    .iter()
                    .map(|(name, tally)| (Ref(name.clone()).to_string(), tally.cells())),
            );
        }
        if self.functions.len() != 1 {
            rows.push((format!("all {}", self.functions.len()), self.total().cells()));
        }
        let name_width = rows.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
        for (name, cells) in &rows {
            write!(f, "{name:name_width$}")?;
            for (column, cell) in cells.iter().enumerate() {
                write!(
                    f,
                    "  {cell:>width$}",
                    width = rows.iter().map(|(_, cells)| cells[column].len()).max().unwrap_or(0)
                )?;
            }
            writeln!(f)?;
        }
        let Self { writes, reads, lists, watches, .. } = self;
        writeln!(f, "API calls: writes {writes}, reads {reads}, lists {lists}, watches {watches}")
    }
}
