//! Reads a date and a time as logs and spreadsheets spell them. One with no zone is in UTC.

use anyhow::{Result, bail};
use jiff::civil::{Date, Time};
use jiff::fmt::strtime::BrokenDownTime;
use jiff::tz::Offset;

use super::collector::unreadable;
use super::fields::number;

/// Those with a year of two digits come after their longer twins.
const DATES: [&str; 17] = [
    "%Y-%m-%d",
    "%d/%b/%Y",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%d.%m.%Y",
    "%d.%m.%y",
    "%d %b %Y",
    "%d %B %Y",
    "%d-%b-%Y",
    "%d-%b-%y",
    "%b %d, %Y",
    "%B %d, %Y",
    "%b %d %Y",
    "%B %d %Y",
    "%a, %d %b %Y",
    "%A, %B %d, %Y",
    "%Y%m%d",
];
const DAY_FIRST: [&str; 4] = ["%d/%m/%Y", "%d-%m-%Y", "%d/%m/%y", "%d-%m-%y"];
const MONTH_FIRST: [&str; 4] = ["%m/%d/%Y", "%m-%d-%Y", "%m/%d/%y", "%m-%d-%y"];
const CLOCKS_OF_12_HOURS: [&str; 2] = ["%I:%M:%S%.f %p", "%I:%M %p"];
const CLOCKS: [&str; 3] = ["%H:%M:%S%.f", "%H:%M", "%H%M%S"];

/// A spreadsheet counts the days of the years 2000 to 2099 with these numbers.
const SPREADSHEET_DAYS: std::ops::Range<f64> = 36_526.0..73_051.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum DateOrder {
    DayFirst,
    MonthFirst,
}

/// Reads the times of one file.
pub(super) struct Times {
    /// This is known from the user, or from an earlier date that could be read in only one way.
    order: Option<DateOrder>,
    /// The format of the last date, which the next most likely has too.
    last_format: &'static str,
    is_first: bool,
}

impl Times {
    pub(super) fn new(order: Option<DateOrder>) -> Self {
        Self { order, last_format: DATES[0], is_first: true }
    }

    pub(super) fn is_time_of_day(text: &str) -> bool {
        text.contains(':') && text.len() < 24 && clock(text).is_some()
    }

    /// Whether a cell can only be meant as a time, although it may not be readable as one.
    pub(super) fn is_meant_as_time(text: &str) -> bool {
        let mut formats = DATES.iter().chain(&DAY_FIRST).chain(&MONTH_FIRST);
        matches!(number(text), Ok(Some(1e9..)))
            || (text.contains(':') && formats.any(|it| date(it, text).is_some()))
    }

    /// Returns Unix milliseconds.
    pub(super) fn read(&mut self, text: &str) -> Result<i64> {
        let is_first = std::mem::take(&mut self.is_first);
        if let Some(number) = number(text)? {
            return from_number(number, is_first)
                .map_err(|flaw| unreadable(format!("{} {flaw}", quote(text))));
        }
        let Some((date, rest)) = self.date(text)? else {
            let flaw = if clock(text).is_some() {
                "has no date"
            } else {
                "is not a time such as 2026-03-01 18:00:00"
            };
            bail!(unreadable(format!("{} {flaw}", quote(text))));
        };
        let rest =
            rest.trim_start_matches(['T', 't', ' ', ':', ',', '@', '_']).trim_start_matches("at ");
        let moment =
            clock(rest).and_then(|(time, offset)| offset.to_timestamp(date.to_datetime(time)).ok());
        let flaw = if rest.is_empty() {
            "has no time of day"
        } else {
            "does not end like 18:00:00, 6:00 PM or 18:00:00+01:00"
        };
        Ok(moment.ok_or_else(|| unreadable(format!("{} {flaw}", quote(text))))?.as_millisecond())
    }

    fn date<'a>(&mut self, text: &'a str) -> Result<Option<(Date, &'a str)>> {
        for format in [self.last_format].into_iter().chain(DATES) {
            if let Some(found) = date(format, text) {
                self.last_format = format;
                return Ok(Some(found));
            }
        }
        let [day_first, month_first] =
            [DAY_FIRST, MONTH_FIRST].map(|formats| formats.iter().find_map(|it| date(it, text)));
        self.order = self.order.or(match (day_first, month_first) {
            (Some(_), None) => Some(DateOrder::DayFirst),
            (None, Some(_)) => Some(DateOrder::MonthFirst),
            _ => None,
        });
        match self.order {
            Some(DateOrder::DayFirst) => Ok(day_first),
            Some(DateOrder::MonthFirst) => Ok(month_first),
            None if day_first == month_first => Ok(day_first),
            None => bail!(
                "{} could have the day or the month first; add --dates day-first or --dates month-first",
                quote(text)
            ),
        }
    }
}

/// Makes a user's text fit for a message.
pub(super) fn quote(text: &str) -> String {
    format!("{:?}", String::from_iter(text.chars().take(40)))
}

/// A small number is in seconds from any origin. A Unix time shows its unit by its size.
fn from_number(number: f64, is_first: bool) -> Result<i64, &'static str> {
    let millis = match number {
        _ if is_first && SPREADSHEET_DAYS.contains(&number) => {
            return Err(
                "could be seconds, or a spreadsheet's count of days; save the column as dates, or as Unix times",
            );
        }
        0.0..1e10 => number * 1e3,
        1e11..1e13 => number,
        1e14..1e16 => number / 1e3,
        1e17..1e19 => number / 1e6,
        _ => return Err("is not a Unix time"),
    };
    Ok(millis.round() as i64)
}

fn date<'a>(format: &str, text: &'a str) -> Option<(Date, &'a str)> {
    let (parsed, length) = BrokenDownTime::parse_prefix(format, text).ok()?;
    let (date, rest) = (parsed.to_date().ok()?, text.get(length..)?);
    (date.year() >= 1970 && !rest.starts_with(|it: char| it.is_ascii_digit()))
        .then_some((date, rest))
}

fn clock(text: &str) -> Option<(Time, Offset)> {
    // Java's and Python's loggers write a comma before the milliseconds.
    let text = &text.replacen(',', ".", 1);
    let twelve_hours = CLOCKS_OF_12_HOURS.iter().filter(|_| text.contains(['m', 'M']));
    twelve_hours.chain(&CLOCKS).find_map(|format| {
        let (parsed, length) = BrokenDownTime::parse_prefix(format, text).ok()?;
        Some((parsed.to_time().ok()?, zone(text.get(length..)?.trim())?))
    })
}

fn zone(text: &str) -> Option<Offset> {
    let offset =
        ["Z", "z", "UTC", "GMT"].iter().find_map(|name| text.strip_prefix(name)).unwrap_or(text);
    if offset.is_empty() {
        return Some(Offset::UTC);
    }
    ["%z", "%:z", "%:::z"]
        .iter()
        .find_map(|format| BrokenDownTime::parse(format, offset).ok()?.offset())
}
