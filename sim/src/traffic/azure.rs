//! Reads the Azure Functions trace of 2019, which has a row for each function and a column for each minute.
//!
//! The trace does not say when within a minute a call came. A timer's calls are spread evenly, at the same
//! second of each minute, and any other function's fall at random.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::collector::{Collector, unreadable};
use super::fields::number;
use super::table::Splitter;
use super::time::quote;

const CREDIT: &str = "The traffic is from Microsoft's Azure Functions Trace 2019, licensed CC BY 4.0: \
    Shahrad et al., \"Serverless in the Wild\", USENIX ATC 2020.";
const MINUTE_MILLIS: i64 = 60_000;
const DAY_MINUTES: i64 = 24 * 60;
const CALLS_PER_MINUTE_MAX: u32 = 10_000_000;

/// One file of the trace.
pub(super) struct Sheet {
    splitter: Splitter,
    header: Vec<String>,
    /// The original table of memory is by application, so it has no such column and is of no use.
    function: Option<usize>,
    contents: Contents,
}

enum Contents {
    /// `minutes` has the column and the number of each.
    Calls {
        trigger: Option<usize>,
        minutes: Vec<(usize, i64)>,
    },
    AverageMillis(usize),
    AverageMegabytes(usize),
}

impl Sheet {
    /// This returns `None` unless the line is the header of one of the trace's tables.
    pub(super) fn with_header(line: &str, path: &Path) -> Result<Option<Self>> {
        let (splitter, header) = Splitter::for_line(line);
        let column = |name: &str| {
            header.iter().position(|it| it.replace([' ', '_'], "").eq_ignore_ascii_case(name))
        };
        let function = column("HashFunction");
        if function.or(column("HashApp")).is_none() {
            return Ok(None);
        }
        let contents = match (column("Average"), column("AverageAllocatedMb")) {
            (Some(index), _) => Contents::AverageMillis(index),
            (_, Some(index)) => Contents::AverageMegabytes(index),
            _ => {
                let minutes = minutes_of(&header, day_of(path))?;
                ensure!(
                    function.is_some() && !minutes.is_empty(),
                    "this table of the Azure trace has no column `Average`, and none for a minute"
                );
                Contents::Calls { trigger: column("Trigger"), minutes }
            }
        };
        Ok(Some(Self { splitter, header, function, contents }))
    }

    pub(super) fn read(&mut self, row: &str, collector: &mut Collector<'_>) -> Result<()> {
        let cells = self.splitter.split(row);
        let Some(function) = self.function.filter(|_| cells != self.header) else { return Ok(()) };
        let expected = self.header.iter().rposition(|name| !name.is_empty()).unwrap_or(0) + 1;
        if cells.len() < expected || cells[expected..].iter().any(|cell| !cell.is_empty()) {
            bail!(unreadable(format!(
                "it has {} cells, and the header has {expected}",
                cells.len()
            )));
        }
        let name = &cells[function];
        collector.credit = Some(CREDIT);
        match &self.contents {
            Contents::AverageMillis(column) => {
                collector.profile(name)?.duration =
                    Duration::try_from_secs_f64(amount(&cells[*column])? / 1e3).ok();
            }
            Contents::AverageMegabytes(column) => {
                collector.profile(name)?.memory_bytes =
                    Some((amount(&cells[*column])? * f64::from(1 << 20)) as u64);
            }
            Contents::Calls { trigger, minutes } => {
                let counts =
                    minutes.iter().map(|&(column, minute)| Ok((minute, count(&cells[column])?)));
                let is_timer =
                    trigger.is_some_and(|column| cells[column].eq_ignore_ascii_case("timer"));
                add_calls(name, is_timer, &counts.collect::<Result<Vec<_>>>()?, collector)?;
            }
        }
        Ok(())
    }
}

/// Every column that does not describe the function must be a minute, so that no calls are lost.
fn minutes_of(header: &[String], day: i64) -> Result<Vec<(usize, i64)>> {
    let describes =
        |name: &str| ["hash", "trigger"].iter().any(|it| name.to_lowercase().starts_with(it));
    let first = header.iter().rposition(|name| describes(name)).map_or(0, |index| index + 1);
    let end = header.iter().rposition(|name| !name.is_empty()).map_or(0, |index| index + 1);
    let minute = |index: usize| {
        let number =
            header[index].trim_end_matches(".0").parse::<u16>().ok().with_context(|| {
                format!(
                    "column {} is named {}, which is not a minute",
                    index + 1,
                    quote(&header[index])
                )
            })?;
        Ok((index, day * DAY_MINUTES + i64::from(number)))
    };
    (first..end).map(minute).collect()
}

fn add_calls(
    name: &str,
    is_timer: bool,
    counts: &[(i64, u32)],
    collector: &mut Collector<'_>,
) -> Result<()> {
    let workload = collector.workload(name)?;
    let seed = name
        .to_lowercase()
        .bytes()
        .fold(0, |seed: u64, byte| seed.wrapping_mul(131).wrapping_add(byte.into()));
    let mut random = fastrand::Rng::with_seed(seed);
    let phase = random.i64(0..MINUTE_MILLIS);
    for &(minute, count) in counts {
        let start = minute * MINUTE_MILLIS;
        collector.cover(start..=start + MINUTE_MILLIS)?;
        for call in 0..i64::from(count) {
            let within = match is_timer {
                true => (call * MINUTE_MILLIS + phase) / i64::from(count),
                false => random.i64(0..MINUTE_MILLIS),
            };
            collector.add(workload, start + within, None)?;
        }
    }
    Ok(())
}

fn count(cell: &str) -> Result<u32> {
    let count = if cell.is_empty() { Some(0) } else { cell.trim_end_matches(".0").parse().ok() };
    count
        .filter(|&it| it <= CALLS_PER_MINUTE_MAX)
        .ok_or_else(|| unreadable(format!("{} is not a count of calls", quote(cell))))
}

fn amount(cell: &str) -> Result<f64> {
    number(cell)?
        .filter(|it| it.is_finite())
        .ok_or_else(|| unreadable(format!("{} is not a number", quote(cell))))
}

/// The original files are named for their day, as in `invocations_per_function_md.anon.d03.csv`.
fn day_of(path: &Path) -> i64 {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.split('.').find_map(|part| part.strip_prefix('d')?.parse::<u8>().ok()).map_or(0, i64::from)
}
