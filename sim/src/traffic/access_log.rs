//! Reads the lines of nginx's and Envoy's access logs, as text and as JSON.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use serde_json::Value;

use super::collector::unreadable;
use super::fields::{Field, Fields};

#[derive(Clone, Copy, PartialEq)]
enum Token<'a> {
    Bare(&'a str),
    Quoted(&'a str),
    Bracketed(&'a str),
}

use Token::{Bare, Bracketed, Quoted};

pub(super) fn is_log(line: &str) -> bool {
    let line = without_runtimes_prefix(line);
    line.starts_with('{') || read_text(line).is_ok()
}

/// A server can write its requests in one form and its own messages in the other, so each line stands alone.
pub(super) fn read(line: &str, add: &mut dyn FnMut(&Fields<'_>) -> Result<()>) -> Result<()> {
    let line = without_runtimes_prefix(line);
    if line.starts_with('{') { read_json(line, add) } else { add(&read_text(line)?) }
}

/// In a node's files, the container runtime begins each line with a time and the stream.
fn without_runtimes_prefix(line: &str) -> &str {
    let after_time = line.split_once(' ').map_or("", |(_, rest)| rest);
    ["stdout F ", "stderr F "].iter().find_map(|it| after_time.strip_prefix(it)).unwrap_or(line)
}

/// Both servers write the time in brackets, and then the request in quotes. Envoy begins with them.
fn read_text(line: &str) -> Result<Fields<'_>> {
    let tokens = tokens(line);
    let found = tokens.windows(2).enumerate().find_map(|(index, pair)| match *pair {
        [Bracketed(time), Quoted(request)] => Some((index, time, request)),
        _ => None,
    });
    let Some((index, time, request)) = found else {
        bail!(unreadable("it has no [time] with a \"request\" after it"));
    };
    let mut fields = Fields::default();
    fields.set(Field::RequestLine, request);
    let after = &tokens[index + 2..];
    if index < 3 {
        fields.set(Field::Start, time);
        read_envoys(after, &mut fields);
    } else {
        fields.set(Field::Logged, time);
        read_nginxs(&tokens[..index], after, &mut fields);
    }
    Ok(fields)
}

/// Istio adds fields in front of these, so they are found from the row of quoted ones.
fn read_envoys<'a>(tokens: &[Token<'a>], fields: &mut Fields<'a>) {
    for (index, window) in tokens.windows(6).enumerate() {
        if let [Bare(millis), _, Quoted(from), Quoted(agent), Quoted(_), Quoted(host)] = *window {
            fields.set(Field::Millis, millis);
            fields.set(Field::Address, from.split(',').next().unwrap_or_default());
            fields.set(Field::Agent, agent);
            fields.set(Field::Host, host);
            // A TCP connection has no host, but Istio names its cluster.
            if let Some(Bare(cluster)) = tokens.get(index + 7) {
                fields.set(Field::Host, cluster);
            }
            // In Envoy's own format, the upstream's time is bare. An earlier match would be off by one.
            if matches!(window[1], Bare(_)) {
                return;
            }
        }
    }
}

/// The format `combined` may have the host in front of it, and ingress-nginx adds to its end.
fn read_nginxs<'a>(before: &[Token<'a>], after: &[Token<'a>], fields: &mut Fields<'a>) {
    if let [.., Bare(address), _, _] = *before {
        fields.set(Field::Address, address);
    }
    if let [.., Bare(host), _, _, _] = *before
        && !host.ends_with('Z')
    {
        fields.set(Field::Host, host);
    }
    if let [_, _, Quoted(_), Quoted(agent), ..] = *after {
        fields.set(Field::Agent, agent);
    }
    if let [_, _, _, _, Bare(_), Bare(seconds), Bracketed(upstream), ..] = *after {
        fields.set(Field::Seconds, seconds);
        fields.set(Field::Workload, upstream);
    }
}

fn tokens(line: &str) -> Vec<Token<'_>> {
    let mut tokens = Vec::with_capacity(24);
    let mut rest = line.trim_start();
    while !rest.is_empty() {
        // A closing mark is one that a space follows, since Envoy does not escape those within a value.
        let (token, after) = match rest.as_bytes()[0] {
            b'"' => enclosed(rest, '"', Quoted),
            b'[' => enclosed(rest, ']', Bracketed),
            _ => rest
                .split_once([' ', '\t'])
                .map_or((Bare(rest), ""), |(word, after)| (Bare(word), after)),
        };
        tokens.push(token);
        rest = after.trim_start();
    }
    tokens
}

fn enclosed<'a>(
    text: &'a str,
    close: char,
    token: fn(&'a str) -> Token<'a>,
) -> (Token<'a>, &'a str) {
    let inner = &text[1..];
    let mut ends = inner.match_indices(close).map(|(at, _)| at);
    match ends.find(|&at| inner[at + 1..].chars().next().is_none_or(char::is_whitespace)) {
        Some(end) => (token(&inner[..end]), &inner[end + 1..]),
        None => (Bare(text), ""),
    }
}

fn read_json(line: &str, add: &mut dyn FnMut(&Fields<'_>) -> Result<()>) -> Result<()> {
    // The parser's message is left out, as it could quote a secret.
    let object: BTreeMap<String, Value> = serde_json::from_str(line.trim_end_matches(','))
        .map_err(|_| {
            unreadable("it is not a whole JSON object; each must have a line of its own")
        })?;
    // Docker and log shippers wrap each line of a container's output.
    if let Some(Value::String(inner)) = object.get("log") {
        return read(inner.trim(), add);
    }
    let known = object.iter().filter_map(|(key, value)| match value {
        // Traefik's duration is in nanoseconds.
        Value::Number(nanos) if key == "Duration" && object.contains_key("StartUTC") => {
            Some((Field::named(key)?, format!("{nanos}ns")))
        }
        Value::String(text) => Some((Field::named(key)?, text.clone())),
        Value::Number(number) => Some((Field::named(key)?, number.to_string())),
        _ => None,
    });
    let known = Vec::from_iter(known);
    let mut fields = Fields::default();
    known.iter().for_each(|(field, text)| fields.offer(*field, text));
    let mut of_a_request =
        [Field::RequestLine, Field::Method, Field::Path, Field::Address].into_iter();
    if ["level", "severity", "msg", "message"].iter().any(|&key| object.contains_key(key))
        && of_a_request.all(|it| fields.get(it).is_none())
    {
        bail!(unreadable("it is a log message, and not a request"));
    }
    add(&fields)
}
