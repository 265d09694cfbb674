//! Turns the fields of one file's lines into requests.

use std::time::Duration;

use anyhow::{Result, bail};

use super::collector::{Collector, unreadable};
use super::fields::{Field, Fields, without_port};
use super::time::{DateOrder, Times};

const DAY_MILLIS: i64 = 24 * 3600 * 1000;

pub(super) struct Requests {
    /// The workload of the lines that name none.
    pub(super) fallback_name: String,
    pub(super) has_used_fallback: bool,
    times: Times,
    random: fastrand::Rng,
}

impl Requests {
    pub(super) fn new(fallback_name: String, dates: Option<DateOrder>) -> Self {
        let (times, random) = (Times::new(dates), fastrand::Rng::with_seed(0));
        Self { fallback_name, has_used_fallback: false, times, random }
    }

    pub(super) fn add(&mut self, fields: &Fields<'_>, collector: &mut Collector<'_>) -> Result<()> {
        let (began, lasting) = self.start_and_duration(fields)?;
        let count = fields.count()?;
        let interval = match collector.options.interval {
            Some(interval) if fields.get(Field::Count).is_some() => millis(interval.0),
            None if count > 1 => bail!(
                "this row stands for {count} requests; say with --interval over how much time, such as 1m"
            ),
            _ => 0,
        };
        collector.cover(began..=began + interval)?;
        if fields.client().is_some_and(|client| collector.options.ignore.ignores(&client)) {
            collector.ignored += u64::from(count);
            return Ok(());
        }
        // The name of a cluster of Istio's ends with a host.
        let host = fields.get(Field::Host).and_then(|it| it.rsplit('|').next()).map(without_port);
        let name = fields.get(Field::Workload).or(host.filter(|it| !it.is_empty()));
        self.has_used_fallback |= name.is_none();
        let name = name.unwrap_or(&self.fallback_name);
        let workload = match fields.get(Field::Namespace) {
            Some(namespace) => collector.workload(&format!("{namespace}/{name}"))?,
            None => collector.workload(name)?,
        };
        (0..count).try_for_each(|_| {
            collector.add(workload, began + self.random.i64(0..=interval), lasting)
        })
    }

    /// The start is in Unix milliseconds.
    fn start_and_duration(&mut self, fields: &Fields<'_>) -> Result<(i64, Option<Duration>)> {
        let date = fields.get(Field::Date);
        let mut read = |text: &str| match date {
            Some(date) if Times::is_time_of_day(text) => self.times.read(&format!("{date} {text}")),
            _ => self.times.read(text),
        };
        let lasting = fields.duration()?;
        match [Field::Start, Field::End, Field::Logged].map(|it| fields.get(it)) {
            [Some(start), Some(end), _] if lasting.is_none() => {
                let began = read(start)?;
                let span = read(end)? - began;
                let passes_midnight = span < 0 && Times::is_time_of_day(end);
                let span = u64::try_from(if passes_midnight { span + DAY_MILLIS } else { span });
                let span = span.map_err(|_| unreadable("it ends before it starts"))?;
                Ok((began, Some(Duration::from_millis(span))))
            }
            [Some(start), ..] => Ok((read(start)?, lasting)),
            [None, Some(end), _] | [None, None, Some(end)] => {
                Ok((read(end)? - lasting.map_or(0, millis), lasting))
            }
            [None, None, None] => {
                Ok((read(date.ok_or_else(|| unreadable("it has no time"))?)?, lasting))
            }
        }
    }
}

fn millis(span: Duration) -> i64 {
    span.as_millis().min(u32::MAX.into()) as i64
}
