//! The hours of `ebb/awake`, such as `Mon-Fri 08:00-19:00 Europe/Berlin`.
//!
//! Nothing here fires at an edge. The state is worked out from the present time alone, so a restart
//! or a jump of the clock misses nothing.

use std::ops::Range;

use jiff::civil::Date;
use jiff::tz::{TimeZone, TimeZoneDatabase};
use jiff::{SignedDuration, Timestamp, ToSpan};

use super::annotations::quote;

const WINDOWS_MAX: usize = 50;
const DAY_MINUTES: i64 = 24 * 60;
const DAYS: [&str; 7] =
    ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

/// Whether each day is included, from Monday on.
type Days = [bool; 7];

pub(super) struct Hours(Vec<Window>);

struct Window {
    /// The days on which it begins.
    days: Days,
    /// From the midnight that begins such a day. An overnight window ends after the next midnight.
    minutes: Range<i64>,
    zone: TimeZone,
}

/// A stretch of time that lies wholly within the hours, or wholly outside them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Period {
    pub(crate) is_awake: bool,
    pub(crate) until: Timestamp,
}

/// Collects windows word by word. A time zone applies to all windows before it that have none.
#[derive(Default)]
struct Parser {
    windows: Vec<Window>,
    without_zone: Vec<(Days, Range<i64>)>,
    days: Option<Days>,
    /// Days have been named, and no times have followed yet.
    awaits_times: bool,
}

impl Hours {
    /// An empty text has no hours, and so overrides those of the namespace.
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let text = text.replace(['–', '—'], "-");
        let text = Vec::from_iter(text.split('-').map(|it| it.trim_matches(' '))).join("-");
        let mut parser = Parser::default();
        for line in text.split(['\n', ';']) {
            let words = line.split(|it: char| it.is_whitespace() || it == ',');
            words.filter(|it| !it.is_empty()).try_for_each(|word| parser.take(word))?;
            parser.end_days()?;
        }
        parser.finish().map(Self)
    }

    /// This is `None` if there are no hours.
    pub(super) fn period_at(&self, now: Timestamp) -> Option<Period> {
        let mut spans = Vec::from_iter(self.0.iter().flat_map(|window| window.around(now)));
        spans.retain(|span| span.end > now);
        spans.sort_by_key(|span| span.start);
        let first = spans.first()?;
        if first.start > now {
            return Some(Period { is_awake: false, until: first.start });
        }
        let extend = |until: Timestamp, span: &Range<Timestamp>| {
            if span.start <= until { until.max(span.end) } else { until }
        };
        Some(Period { is_awake: true, until: spans.iter().fold(first.end, extend) })
    }
}

impl Window {
    /// Its occurrences from yesterday's to those of a week from now.
    fn around(&self, now: Timestamp) -> impl Iterator<Item = Range<Timestamp>> {
        let today = self.zone.to_datetime(now).date();
        let dates = (-1..=7).filter_map(move |offset| today.checked_add(offset.days()).ok());
        dates.filter_map(|date| self.on(date))
    }

    /// A time that a change of the clocks skips or repeats is read so that the window is the longer.
    fn on(&self, date: Date) -> Option<Range<Timestamp>> {
        if !self.days[usize::try_from(date.weekday().to_monday_zero_offset()).ok()?] {
            return None;
        }
        let at = |minutes| {
            let local = date.at(0, 0, 0, 0).checked_add(SignedDuration::from_mins(minutes));
            Some(self.zone.to_ambiguous_timestamp(local.ok()?))
        };
        Some(at(self.minutes.start)?.earlier().ok()?..at(self.minutes.end)?.later().ok()?)
    }
}

impl Parser {
    fn take(&mut self, word: &str) -> Result<(), String> {
        if word.starts_with(|first: char| first.is_ascii_digit()) {
            let minutes = minutes(word).ok_or_else(|| {
                format!("{} is not a span of two different times, such as 08:00-19:00", quote(word))
            })?;
            self.without_zone.push((self.days.unwrap_or([true; 7]), minutes));
            self.awaits_times = false;
        } else if let Some(named) = days(&word.to_lowercase()) {
            let before = if self.awaits_times { self.days } else { None }.unwrap_or_default();
            self.days = Some(std::array::from_fn(|day| before[day] || named[day]));
            self.awaits_times = true;
        } else {
            let zone = zone(word)?;
            if self.without_zone.is_empty() {
                return Err(format!("the time zone {} must follow its times", quote(word)));
            }
            self.end_days()?;
            self.apply_zone(&zone);
        }
        Ok(())
    }

    fn end_days(&mut self) -> Result<(), String> {
        if self.awaits_times {
            return Err("its days need times, such as 08:00-19:00 or 00:00-24:00".into());
        }
        self.days = None;
        Ok(())
    }

    fn apply_zone(&mut self, zone: &TimeZone) {
        let windows = self.without_zone.drain(..);
        self.windows.extend(windows.map(|(days, minutes)| Window {
            days,
            minutes,
            zone: zone.clone(),
        }));
    }

    fn finish(mut self) -> Result<Vec<Window>, String> {
        if self.windows.len() + self.without_zone.len() > WINDOWS_MAX {
            return Err(format!("it has more than {WINDOWS_MAX} windows"));
        }
        match self.windows.first().map(|first| first.zone.clone()) {
            _ if self.without_zone.is_empty() => {}
            Some(zone) if self.windows.iter().all(|it| it.zone == zone) => self.apply_zone(&zone),
            _ => return Err("its times need a time zone, such as Europe/Berlin or UTC".into()),
        }
        Ok(self.windows)
    }
}

/// The database is a part of the program, so that the core reads no file.
fn zone(word: &str) -> Result<TimeZone, String> {
    TimeZoneDatabase::bundled().get(word).map_err(|_| {
        format!("{} is not a day such as Mon, nor a time zone such as Europe/Berlin", quote(word))
    })
}

fn days(word: &str) -> Option<Days> {
    let day = |name: &str| {
        let name = name.trim_end_matches(['.', ':']);
        DAYS.iter().position(|day| name.len() >= 2 && day.starts_with(name))
    };
    let (first, last) = word.split_once('-').unwrap_or((word, word));
    let (first, last) = (day(first)?, day(last)?);
    Some(std::array::from_fn(|day| (day + 7 - first) % 7 <= (last + 7 - first) % 7))
}

fn minutes(word: &str) -> Option<Range<i64>> {
    let of_day = |time: &str| {
        let (hour, minute) = time.split_once([':', '.']).unwrap_or((time, "00"));
        if minute.len() != 2 {
            return None;
        }
        let [hour, minute] = [hour, minute].map(|it| it.parse::<u8>().ok().map(i64::from));
        let minutes = hour? * 60 + minute.filter(|it| *it < 60)?;
        (minutes <= DAY_MINUTES).then_some(minutes)
    };
    let (start, end) = word.split_once('-')?;
    match (of_day(start)?, of_day(end)?) {
        (start, end) if start == end || start == DAY_MINUTES => None,
        (start, end) if start < end => Some(start..end),
        (start, end) => Some(start..end + DAY_MINUTES),
    }
}
