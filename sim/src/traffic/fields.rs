//! What logs and tables say of a request, by whichever names they have for it.

use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::{Result, bail};
use ebb_core::Client;

use super::collector::unreadable;
use super::time::quote;

const COUNT_MAX: u32 = 1_000_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Field {
    /// When the request began. With a [`Field::Date`], this can be a time of day.
    Start,
    /// When it ended. With a [`Field::Start`], this gives its duration.
    End,
    /// nginx logs a request when it ends, and may round that time.
    Logged,
    Date,
    Workload,
    /// It names the workload if nothing else does.
    Host,
    Namespace,
    Seconds,
    Millis,
    /// Its value has a unit, or else is in Envoy's milliseconds.
    Duration,
    /// For how many requests a row stands.
    Count,
    /// Such as `GET /path HTTP/1.1`.
    RequestLine,
    Method,
    Path,
    Agent,
    Address,
}

/// The names are in lower case, with only their letters and digits. Of two for one field, the earlier wins.
const NAMES: [(Field, &[&str]); 16] = [
    (
        Field::Start,
        &[
            "starttime",
            "startutc",
            "start",
            "timestamp",
            "time",
            "datetime",
            "ts",
            "when",
            "timeutc",
            "timestamputc",
            "epoch",
            "unixtime",
        ],
    ),
    (Field::End, &["endtime", "end"]),
    (Field::Logged, &["msec", "timeiso8601", "timelocal"]),
    (Field::Date, &["date", "day"]),
    (
        Field::Workload,
        &[
            "workload",
            "function",
            "functionname",
            "object",
            "service",
            "servicename",
            "proxyupstreamname",
            "deployment",
            "app",
            "application",
            "name",
        ],
    ),
    (
        Field::Host,
        &["host", "vhost", "httphost", "requesthost", "authority", "servername", "upstreamcluster"],
    ),
    (Field::Namespace, &["namespace"]),
    (Field::Seconds, &["requesttime", "seconds", "durations", "durationsec", "durationseconds"]),
    (
        Field::Millis,
        &["durationms", "durationmillis", "durationmilliseconds", "milliseconds", "ms"],
    ),
    (Field::Duration, &["duration"]),
    (Field::Count, &["count", "requests", "calls", "invocations"]),
    (Field::RequestLine, &["request"]),
    (Field::Method, &["method", "requestmethod"]),
    (Field::Path, &["path", "uri", "requesturi", "requestpath", "xenvoyoriginpath"]),
    (Field::Agent, &["useragent", "httpuseragent", "agent"]),
    (Field::Address, &["remoteaddr", "client", "clientip", "downstreamremoteaddress"]),
];

impl Field {
    /// The field that a column or a key stands for, and the rank of that name among the field's.
    pub(super) fn named(name: &str) -> Option<(Self, usize)> {
        let letters =
            || name.bytes().filter(u8::is_ascii_alphanumeric).map(|it| it.to_ascii_lowercase());
        NAMES.iter().find_map(|&(field, names)| {
            Some((field, names.iter().position(|known| letters().eq(known.bytes()))?))
        })
    }

    pub(super) fn is_time(self) -> bool {
        matches!(self, Self::Start | Self::End | Self::Logged | Self::Date)
    }
}

/// The text of each field of one line, with the rank of its name.
#[derive(Default)]
pub(super) struct Fields<'a>([Option<(usize, &'a str)>; NAMES.len()]);

impl<'a> Fields<'a> {
    /// Logs write a dash for a value that is absent.
    pub(super) fn offer(&mut self, (field, rank): (Field, usize), text: &'a str) {
        let (slot, text) = (&mut self.0[field as usize], text.trim());
        if !["", "-"].contains(&text) && slot.is_none_or(|(best, _)| rank < best) {
            *slot = Some((rank, text));
        }
    }

    pub(super) fn set(&mut self, field: Field, text: &'a str) {
        self.offer((field, 0), text);
    }

    pub(super) fn get(&self, field: Field) -> Option<&'a str> {
        self.0[field as usize].map(|(_, text)| text)
    }

    pub(super) fn duration(&self) -> Result<Option<Duration>> {
        let units = [(Field::Seconds, 1.0), (Field::Millis, 1e-3), (Field::Duration, 1e-3)];
        let Some((text, unit)) = units.iter().find_map(|&(it, unit)| Some((self.get(it)?, unit)))
        else {
            return Ok(None);
        };
        let duration = match number(text)? {
            Some(number) => Duration::try_from_secs_f64(number * unit).ok(),
            None => humantime::parse_duration(text).ok(),
        };
        duration.map(Some).ok_or_else(|| unreadable(format!("{} is not a duration", quote(text))))
    }

    pub(super) fn count(&self) -> Result<u32> {
        let Some(text) = self.get(Field::Count) else { return Ok(1) };
        let mistake =
            || unreadable(format!("{} is not a count from 0 to {COUNT_MAX}", quote(text)));
        text.parse().ok().filter(|&count| count <= COUNT_MAX).ok_or_else(mistake)
    }

    pub(super) fn client(&self) -> Option<Client> {
        let mut words = self.get(Field::RequestLine).unwrap_or_default().split(' ');
        let [method, path] = [Field::Method, Field::Path].map(|field| {
            let word = words.next();
            self.get(field).or(word).unwrap_or_default()
        });
        let (agent, address) = (self.get(Field::Agent), self.get(Field::Address));
        if path.is_empty() && agent.or(address).is_none() {
            return None;
        }
        let address = address.and_then(|it| without_port(it).parse().or_else(|_| it.parse()).ok());
        let path = path.split('?').next().unwrap_or_default();
        let client = Client::new(address.unwrap_or(Ipv4Addr::UNSPECIFIED.into()));
        Some(client.with_request(method, path, agent.unwrap_or_default(), false))
    }
}

/// A comma is a decimal mark, unless it could also set off thousands.
pub(super) fn number(text: &str) -> Result<Option<f64>> {
    let Some((whole, fraction)) = text.split_once(',') else { return Ok(text.parse().ok()) };
    let number = format!("{whole}.{fraction}").parse().ok();
    if number.is_some() && fraction.len() == 3 && whole.len() <= 3 && whole != "0" {
        bail!(unreadable(format!(
            "{} could have thousands or decimals; write it with a point or with no comma",
            quote(text)
        )));
    }
    Ok(number)
}

pub(super) fn without_port(host: &str) -> &str {
    match host.rsplit_once(':') {
        Some((name, port))
            if port.parse::<u16>().is_ok() && (!name.contains(':') || name.ends_with(']')) =>
        {
            name.trim_matches(['[', ']'])
        }
        _ => host,
    }
}
