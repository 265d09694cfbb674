//! Reads real traffic from access logs, tables, the Azure Functions trace and ebb's recordings.
//!
//! Each file is read once, a line at a time. Its requests go to a [`Spool`] on disk, from which any number
//! of simulations can then read them in order of time.

mod access_log;
mod azure;
mod collector;
mod fields;
mod file;
mod lines;
mod recording;
mod requests;
mod spool;
mod table;
#[cfg(test)]
mod tests;
mod time;

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use collector::Collector;
use ebb_core::IgnoreRules;
use jiff::Timestamp;
pub(crate) use spool::SHARDS;
use spool::Spool;
pub(crate) use time::DateOrder;

use crate::scenario::Span;

/// Gives the same number to all names of one workload, if it knows them.
pub(crate) type Identify<'a> = &'a dyn Fn(&str) -> Option<usize>;

/// How files of traffic are read.
#[derive(Default, clap::Args)]
#[command(next_help_heading = "Reading traffic")]
pub(crate) struct Options {
    /// Leave out the requests that match these rules, written as for ebb/ignore. Well-known probes always
    /// are, unless a rule is `no-probes`
    #[arg(long, value_name = "RULES", default_value = "", hide_default_value = true)]
    ignore: IgnoreRules,
    /// Count all requests for this one workload, whatever their host or their file
    #[arg(long, value_name = "NAME")]
    workload: Option<String>,
    /// What a date such as 03/04/2026 means
    #[arg(long, value_name = "ORDER")]
    dates: Option<DateOrder>,
    /// The time that a row with a count stands for. Its requests fall at random within that
    #[arg(long, value_name = "DURATION")]
    interval: Option<Span>,
    /// Name the lines that cannot be read and go on, where the first would stop it
    #[arg(long)]
    skip_unreadable: bool,
}

pub(crate) struct Traffic {
    pub(crate) workloads: Vec<Workload>,
    pub(crate) start: Timestamp,
    pub(crate) span: Duration,
    /// What has been left out or assumed, a sentence each.
    pub(crate) notes: Vec<String>,
    /// The source that must be named with any result.
    pub(crate) credit: Option<&'static str>,
    spool: Spool,
}

pub(crate) struct Workload {
    pub(crate) name: String,
    pub(crate) requests: u64,
    /// For the requests that have no duration of their own.
    usual_duration: Duration,
    /// What the trace says that it takes.
    pub(crate) memory_bytes: Option<u64>,
}

pub(crate) struct Request {
    /// It counts from [`Traffic::start`].
    pub(crate) at: Duration,
    /// This is an index into [`Traffic::workloads`].
    pub(crate) workload: usize,
    pub(crate) lasting: Duration,
}

impl Traffic {
    /// A folder stands for the files in it, apart from its README and the like.
    pub(crate) fn read(
        paths: &[PathBuf],
        options: &Options,
        identify: Identify<'_>,
    ) -> Result<Self> {
        let mut collector = Collector::new(options, identify)?;
        for path in paths {
            let files = if path.is_dir() { files_in(path)? } else { vec![path.clone()] };
            files.iter().try_for_each(|it| file::read(it, &mut collector))?;
        }
        collector.finish()
    }

    /// The workloads are divided among [`SHARDS`] shards, which can be simulated apart from each other.
    pub(crate) fn workloads_in(&self, shards: &Range<usize>) -> Vec<usize> {
        (0..self.workloads.len()).filter(|index| shards.contains(&(index % SHARDS))).collect()
    }

    /// The requests of those shards, in order of time.
    pub(crate) fn requests(&self, shards: Range<usize>) -> impl Iterator<Item = Result<Request>> {
        self.spool.read(shards).map(|record| {
            let record = record.context("cannot read the temporary file of requests")?;
            let workload = record.workload as usize;
            let own_duration = record.lasting_millis.map(|it| Duration::from_millis(it.into()));
            Ok(Request {
                at: Duration::from_millis(record.unix_millis.abs_diff(self.start.as_millisecond())),
                workload,
                lasting: own_duration.unwrap_or(self.workloads[workload].usual_duration),
            })
        })
    }
}

/// Whether the file can only be meant as traffic, or begins as traffic does and as no scenario can.
pub(crate) fn is_traffic(path: &Path) -> bool {
    let is_yaml = path
        .extension()
        .is_some_and(|it| ["yaml", "yml"].iter().any(|e| it.eq_ignore_ascii_case(e)));
    path.is_dir() || (!is_yaml && path.is_file() && !file::has_scenario_keys(path))
}

fn files_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let list = || folder.read_dir()?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>();
    let mut files = list().with_context(|| format!("cannot read {}", folder.display()))?;
    files.retain(|file| {
        let name = file.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let is_about = [".", "readme", "license", "licence"].iter().any(|it| name.starts_with(it))
            || [".md", ".html", ".yaml", ".yml"].iter().any(|it| name.ends_with(it));
        file.is_file() && !is_about
    });
    ensure!(!files.is_empty(), "{} has no file of traffic", folder.display());
    files.sort();
    Ok(files)
}

/// A note that ends with the first few of these items, if there are any.
pub(crate) fn listed(note: &str, mut items: Vec<String>) -> Option<String> {
    const NAMED_MAX: usize = 5;
    let more = items.len().saturating_sub(NAMED_MAX);
    items.truncate(NAMED_MAX);
    items.extend((more > 0).then(|| format!("{more} more")));
    (!items.is_empty()).then(|| format!("{note}: {}", items.join(", ")))
}
