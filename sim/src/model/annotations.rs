//! Reads `ebb/ignore` and `ebb/awake` without ebb's help, in their plainest spellings.
//!
//! Each reader returns `None` for any other spelling. The checker then says nothing of the timing in that
//! namespace, and a scenario states what it expects.

use std::ops::Range;

use ipnet::IpNet;
use jiff::Timestamp;
use jiff::civil::Time;
use jiff::tz::TimeZone;

use crate::scenario::Client;

#[derive(Clone, Default)]
pub(crate) struct Rules(Vec<Vec<Condition>>);

#[derive(Clone)]
enum Condition {
    Path(String),
    Method(String),
    Agent(String),
    From(IpNet),
}

/// Windows that are the same on every day, such as `08:00-19:00 Europe/Berlin`.
#[derive(Clone, Default)]
pub(crate) struct Hours(Vec<(Range<Time>, TimeZone)>);

impl Rules {
    pub(crate) fn read(text: &str) -> Option<Self> {
        let rule = |line: &str| {
            let pairs = line.split_whitespace().filter(|pair| !pair.starts_with("status="));
            Option::<Vec<_>>::from_iter(pairs.map(Condition::read)).filter(|it| !it.is_empty())
        };
        let lines = text.split([';', '\n']).filter(|line| !line.trim().is_empty());
        lines.map(rule).collect::<Option<_>>().map(Self)
    }

    /// On a port that is not HTTP, ebb sees only the client's address.
    pub(crate) fn matches(&self, client: &Client, is_http: bool) -> bool {
        let holds = |condition: &Condition| match condition {
            Condition::From(range) => range.contains(&client.address()),
            _ if !is_http => false,
            Condition::Path(pattern) => is_like(client.path(), pattern),
            Condition::Method(method) => client.method().eq_ignore_ascii_case(method),
            Condition::Agent(pattern) => is_like(&client.agent.to_lowercase(), pattern),
        };
        self.0.iter().any(|rule| rule.iter().all(holds))
    }
}

impl Condition {
    fn read(pair: &str) -> Option<Self> {
        match pair.split_once('=')? {
            (_, value) if value.trim_end_matches('*').contains(['*', '"', '\'', ',', '?']) => None,
            ("path", path) if path.starts_with('/') => Some(Self::Path(path.into())),
            ("method", method) => Some(Self::Method(method.into())),
            ("agent", agent) => Some(Self::Agent(agent.to_lowercase())),
            ("from", range) => range.parse().ok().map(Self::From),
            _ => None,
        }
    }
}

fn is_like(text: &str, pattern: &str) -> bool {
    pattern.strip_suffix('*').map_or(text == pattern, |start| text.starts_with(start))
}

impl Hours {
    pub(crate) fn read(text: &str) -> Option<Self> {
        let window = |text: &str| {
            let (times, zone) = text.trim().split_once(' ')?;
            let (begin, end) = times.split_once('-')?;
            Some((begin.parse().ok()?..end.parse().ok()?, TimeZone::get(zone).ok()?))
        };
        text.split(';').map(window).collect::<Option<_>>().map(Self)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn include(&self, moment: Timestamp) -> bool {
        self.0.iter().any(|(window, zone)| {
            let time = zone.to_datetime(moment).time();
            let is_overnight = window.end < window.start;
            if is_overnight {
                time >= window.start || time < window.end
            } else {
                window.contains(&time)
            }
        })
    }
}
