//! Parses the values of flags, such as durations and names.

use std::net::{SocketAddr, ToSocketAddrs};
use std::time::Duration;

use ebb_core::api::{Name, ObjectName};
use http::Uri;

const TERM_MAX: Duration = Duration::from_secs(30 * 24 * 3600);

pub(super) fn name(text: &str) -> Result<Name, &'static str> {
    let text = text.trim();
    let plain = text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
    let valid = plain && (1..=63).contains(&text.len()) && text.trim_matches('-') == text;
    valid
        .then(|| text.into())
        .ok_or("a name is 1 to 63 lower-case letters, digits and inner hyphens")
}

pub(super) fn object_name(text: &str) -> Result<ObjectName, &'static str> {
    let (namespace, object) =
        text.split_once('/').ok_or("expected a namespace and a name, such as ebb/ebb")?;
    Ok(ObjectName::new(name(namespace)?, name(object)?))
}

pub(super) fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let first = text.to_socket_addrs().ok().and_then(|mut addresses| addresses.next());
    first.ok_or("expected a host and a port, such as 127.0.0.1:8888")
}

pub(super) fn term(text: &str) -> Result<Duration, &'static str> {
    let term = humantime::parse_duration(text)
        .ok()
        .filter(|term| term.subsec_nanos() == 0 && !term.is_zero() && *term <= TERM_MAX);
    term.ok_or("expected whole seconds from 1s to 30d, such as 90s or 5m")
}

/// One with a password in it would reach the log.
pub(super) fn url(text: &str) -> Option<Uri> {
    let url =
        text.trim().parse::<Uri>().ok().filter(|url| url.query().is_none() && !text.contains('@'));
    url.filter(|url| matches!(url.scheme_str(), Some("http" | "https")))
}
