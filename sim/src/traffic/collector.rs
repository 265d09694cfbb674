//! Takes the requests that the readers find, and keeps what is known of each workload.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;

use super::spool::{Record, Spool};
use super::{Identify, Options, Traffic, Workload, listed};

const WORKLOADS_MAX: usize = 100_000;
const NAME_BYTES_MAX: usize = 320;
/// So many take 16 GB of temporary disk space.
const REQUESTS_MAX: u64 = 1_000_000_000;
const SPAN_MAX: Duration = Duration::from_secs(366 * 24 * 3600);
/// Further lines that cannot be read are only counted.
const NAMED_LINES_MAX: u64 = 10;

pub(super) struct Collector<'a> {
    pub(super) options: &'a Options,
    identify: Identify<'a>,
    spool: Spool,
    workloads: Vec<Workload>,
    /// By each name. Several can lead to one workload.
    indexes: BTreeMap<String, u32>,
    by_identity: BTreeMap<usize, u32>,
    profiles: BTreeMap<String, Profile>,
    /// In Unix milliseconds.
    covered: Option<RangeInclusive<i64>>,
    requests: u64,
    pub(super) ignored: u64,
    unreadable: u64,
    pub(super) notes: Vec<String>,
    pub(super) credit: Option<&'static str>,
}

/// What a trace says of a workload, apart from its requests.
#[derive(Clone, Copy, Default)]
pub(super) struct Profile {
    pub(super) duration: Option<Duration>,
    pub(super) memory_bytes: Option<u64>,
}

/// An error that is the fault of one line, so that `--skip-unreadable` can go on after it.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct Unreadable(pub(super) String);

pub(super) fn unreadable(cause: impl Into<String>) -> anyhow::Error {
    Unreadable(cause.into()).into()
}

impl<'a> Collector<'a> {
    pub(super) fn new(options: &'a Options, identify: Identify<'a>) -> Result<Self> {
        Ok(Self {
            options,
            identify,
            spool: Spool::new().context("cannot make a temporary file; TMPDIR says where")?,
            workloads: Vec::new(),
            indexes: BTreeMap::new(),
            by_identity: BTreeMap::new(),
            profiles: BTreeMap::new(),
            covered: None,
            requests: 0,
            ignored: 0,
            unreadable: 0,
            notes: Vec::new(),
            credit: None,
        })
    }

    /// A name's letter case does not matter, as it does not in a host's.
    pub(super) fn workload(&mut self, name: &str) -> Result<u32> {
        let name = self.options.workload.as_deref().unwrap_or(name).trim();
        if let Some(&index) = self.indexes.get(name) {
            return Ok(index);
        }
        let name = name.to_lowercase();
        if name.is_empty() || name.len() > NAME_BYTES_MAX || name.contains(char::is_control) {
            bail!(unreadable("its workload's name is empty, too long, or has a control character"));
        }
        if let Some(&index) = self.indexes.get(&name) {
            return Ok(index);
        }
        ensure!(
            self.indexes.len() < WORKLOADS_MAX,
            "there are over {WORKLOADS_MAX} workloads; --workload makes them one"
        );
        let next = self.workloads.len() as u32;
        let identity = (self.identify)(&name);
        let index = identity.map_or(next, |it| *self.by_identity.entry(it).or_insert(next));
        self.indexes.insert(name.clone(), index);
        if index == next {
            let usual_duration = Duration::ZERO;
            self.workloads.push(Workload { name, requests: 0, usual_duration, memory_bytes: None });
        }
        Ok(index)
    }

    pub(super) fn profile(&mut self, name: &str) -> Result<&mut Profile> {
        ensure!(self.profiles.len() <= WORKLOADS_MAX, "there are over {WORKLOADS_MAX} workloads");
        Ok(self.profiles.entry(name.trim().to_lowercase()).or_default())
    }

    pub(super) fn add(
        &mut self,
        workload: u32,
        unix_millis: i64,
        lasting: Option<Duration>,
    ) -> Result<()> {
        let lasting_millis = lasting.map(|it| it.as_millis().try_into().unwrap_or(u32::MAX));
        self.cover(unix_millis..=unix_millis + i64::from(lasting_millis.unwrap_or(0)))?;
        ensure!(self.requests < REQUESTS_MAX, "there are over {REQUESTS_MAX} requests");
        self.requests += 1;
        self.workloads[workload as usize].requests += 1;
        let record = Record { unix_millis, workload, lasting_millis };
        self.spool.push(record).context("cannot write the temporary file; TMPDIR says where it is")
    }

    /// Notes that the input speaks of this time, even if it has no request in it.
    pub(super) fn cover(&mut self, times: RangeInclusive<i64>) -> Result<()> {
        let before = self.covered.as_ref().unwrap_or(&times);
        let (first, last) = (*before.start().min(times.start()), *before.end().max(times.end()));
        // Either of the two lines could be the wrong one, so neither can be skipped.
        if u128::from(last.abs_diff(first)) > SPAN_MAX.as_millis() {
            let other = Timestamp::from_millisecond(*before.start())?;
            bail!("its time is over a year from that of another request, at {other}");
        }
        self.covered = Some(first..=last);
        Ok(())
    }

    /// This returns the error, with its place, unless the reading may go on.
    pub(super) fn on_error(&mut self, place: &str, error: anyhow::Error) -> Result<()> {
        if !error.is::<Unreadable>() {
            return Err(error.context(place.to_owned()));
        }
        ensure!(
            self.options.skip_unreadable,
            "{place}: {error}. To leave out such lines, add --skip-unreadable"
        );
        self.unreadable += 1;
        if self.unreadable <= NAMED_LINES_MAX {
            self.notes.push(format!("{place} is left out: {error}"));
        }
        Ok(())
    }

    /// Says where one workload has, or seems to have, several names. Apart, each would look more idle than it is.
    fn note_aliases(&mut self) {
        let (mut merged, mut alike) = (Vec::new(), Vec::new());
        for (name, &index) in &self.indexes {
            let own = &self.workloads[index as usize].name;
            let shorter = name.match_indices('.').map(|(at, _)| &name[..at]);
            let mut others = shorter.chain(name.strip_prefix("www."));
            if name != own {
                merged.push(format!("{name} as {own}"));
            } else if let Some(other) =
                others.find(|it| self.indexes.get(*it).is_some_and(|&other| other != index))
            {
                alike.push(format!("{name} and {other}"));
            }
        }
        self.notes
            .extend(listed("these names lead to one manifest, and are counted together", merged));
        let doubt = "these are counted apart; if they are one workload, give `advise` its manifests, or use --workload";
        self.notes.extend(listed(doubt, alike));
    }

    pub(super) fn finish(mut self) -> Result<Traffic> {
        self.note_aliases();
        if let Some(more @ 1..) = self.unreadable.checked_sub(NAMED_LINES_MAX) {
            self.notes.push(format!("{more} more lines cannot be read, and are left out"));
        }
        if self.ignored > 0 {
            let count = self.ignored;
            self.notes
                .push(format!("probes and other requests that are not use are left out: {count}"));
        }
        let Some(covered) = self.covered.filter(|_| self.requests > 0) else {
            bail!(
                "{}",
                ["there is no request to simulate".to_owned()]
                    .into_iter()
                    .chain(self.notes)
                    .collect::<Vec<_>>()
                    .join("; ")
            );
        };
        self.spool.flush().context("cannot write the temporary file; TMPDIR says where it is")?;
        for workload in &mut self.workloads {
            let profile = self.profiles.get(&workload.name).copied().unwrap_or_default();
            workload.usual_duration = profile.duration.unwrap_or_default();
            workload.memory_bytes = profile.memory_bytes;
        }
        Ok(Traffic {
            workloads: self.workloads,
            start: Timestamp::from_millisecond(*covered.start())?,
            span: Duration::from_millis(covered.end().abs_diff(*covered.start())),
            notes: self.notes,
            credit: self.credit,
            spool: self.spool,
        })
    }
}
