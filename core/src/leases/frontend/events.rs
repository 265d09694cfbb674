//! The frontend's events. Each is deleted by the transaction that stores its effect, so a crash can
//! neither lose nor repeat one.
//!
//! An event's own timestamp is from another machine's clock, and is not read: it counts from when
//! it is applied.

use std::time::Duration;

use super::Frontend;
use crate::Notice;
use crate::api::Name;
use crate::base::Env;
use crate::base::go_json::{field, object};
use crate::etcd::{Bytes, Change, Entry, Feed, News};
use crate::leases::Leases;
use crate::leases::calls::{check_id, unreadable};
use crate::leases::table::State;

pub(super) const EVENTS: &str = "/sn/lease";
const RETRY: Duration = Duration::from_secs(1);
const RETRIES_PER_TURN_MAX: usize = 256;
/// Past these, an event is left in etcd for the next list.
const WAITING_MAX: usize = 1_000_000;
const LITTER_MAX: usize = 100_000;
/// A batch of longer keys could pass etcd's limit on a request, and would then block all others.
const KEY_BYTES_MAX: usize = 4096;
const TRACE_BYTES_MAX: usize = 128;

#[derive(Debug, PartialEq)]
pub(super) struct Event {
    ends: bool,
    revision: i64,
    trace: Option<Name>,
}

impl Frontend {
    pub(in crate::leases) fn take_applied(&mut self, id: &Name) -> Option<(Bytes, i64)> {
        self.applied.remove(id).map(|revision| (format!("{EVENTS}/{id}").into(), revision))
    }

    pub(in crate::leases) fn has_litter(&self) -> bool {
        !self.litter.is_empty()
    }

    pub(in crate::leases) fn take_litter(&mut self) -> Option<(Bytes, i64)> {
        self.litter.pop_first()
    }

    fn discard(&mut self, env: &mut Env, entry: Entry, why: &str) {
        let shown: String = String::from_utf8_lossy(&entry.key.0).chars().take(100).collect();
        let removable = entry.key.0.len() <= KEY_BYTES_MAX && self.litter.len() < LITTER_MAX;
        let fate = if removable { "removed" } else { "left in etcd" };
        env.report(Notice::MalformedEvent(format!("the event {shown:?} is {fate}: {why}")));
        if removable {
            self.litter.insert(entry.key, entry.revision);
        }
    }
}

impl Leases {
    pub(super) fn take_events(&mut self, env: &mut Env, releasing: &impl Fn(&str) -> bool) {
        while let Some(news) = self.frontend.feed.as_mut().and_then(Feed::poll) {
            let News::Changed(Change::Put(entry)) = news else { continue };
            match read(&entry) {
                Err(why) => self.frontend.discard(env, entry, &why),
                Ok((id, ..)) if matches!(self.table.state(&id), Some(State::Unreadable)) => {
                    self.frontend.discard(env, entry, &unreadable(&id).message);
                }
                Ok((id, operation, event)) => {
                    let (lease, trace) = (id.clone(), event.trace.clone());
                    env.report(Notice::LeaseEvent { lease, operation, trace });
                    self.apply(env, id, event, releasing);
                }
            }
        }
        for _ in 0..RETRIES_PER_TURN_MAX {
            let Some((_, id)) = self.frontend.retries.pop_front_if(|(at, _)| *at <= env.now) else {
                return;
            };
            if let Some(event) = self.frontend.waiting.remove(&id) {
                self.apply(env, id, event, releasing);
            }
        }
    }

    fn apply(&mut self, env: &mut Env, id: Name, event: Event, releasing: &impl Fn(&str) -> bool) {
        let since = Some(event.revision);
        match self.table.state(&id) {
            Some(State::Live(live)) if !event.ends => self.renew_job(env, &id, live),
            _ if self.table.is_stale(&id, event.revision) => {}
            _ if event.ends && self.is_ended_in_full(&id) => {}
            _ if event.ends && self.make_room(&id).is_ok() => {
                self.end(env, &id, since, false, event.trace)
            }
            // The SDK never sends a second NewLease, so a KeepAlive must be able to begin a lease.
            _ if self.check_vacant(&id, releasing(&id)).is_ok() => {
                self.create(env, &id, since, None, true)
            }
            _ => return self.put_off(env, id, event),
        }
        self.table.write_soon(&id);
        self.frontend.waiting.remove(&id);
        self.frontend.applied.insert(id, event.revision);
    }

    fn put_off(&mut self, env: &Env, id: Name, event: Event) {
        let frontend = &mut self.frontend;
        // The end of a kill brings a retry of its own.
        if frontend.waiting.len() < WAITING_MAX
            && frontend.waiting.insert(id.clone(), event).is_none()
            && !frontend.kills.is_pending(&id)
        {
            frontend.retries.push_back((env.now + RETRY, id));
        }
    }
}

/// The lease, the operation's name, and the rest.
fn read(entry: &Entry) -> Result<(Name, Name, Event), String> {
    let fields = object(&entry.value.0)?;
    let operation: String = field(&fields, "type")?;
    let id: String = field(&fields, "remoteClientId")?;
    if !["NewLease", "KeepAlive", "DelLease"].contains(&operation.as_str()) {
        return Err("its type is not NewLease, KeepAlive or DelLease".into());
    } else if entry.key.0 != format!("{EVENTS}/{id}").as_bytes() {
        return Err("its remoteClientId is not the one in its key".into());
    }
    check_id(&id).map_err(|cause| cause.message.to_string())?;
    let is_plain = |trace: &String| {
        (1..=TRACE_BYTES_MAX).contains(&trace.len())
            && trace.bytes().all(|byte| byte.is_ascii_graphic())
    };
    let trace = field(&fields, "traceId").ok().filter(is_plain).map(Name::from);
    let event = Event { ends: operation == "DelLease", revision: entry.revision, trace };
    Ok((id.into(), operation.into(), event))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reading(id: &str, value: &str) -> Result<(Name, Name, Event), String> {
        read(&Entry::new(format!("{EVENTS}/{id}").into(), value.to_owned().into(), 7))
    }

    #[test]
    fn an_event_is_read_as_go_reads_it() {
        let value = r#"{"TYPE":"DelLease","remoteclientid":"a/b","traceId":"t1","timestamp":null,"more":1}"#;
        let event = Event { ends: true, revision: 7, trace: Some("t1".into()) };
        assert_eq!(reading("a/b", value), Ok(("a/b".into(), "DelLease".into(), event)));
    }

    #[test]
    fn a_trace_id_that_is_unfit_for_a_header_is_dropped() {
        let value = r#"{"type":"KeepAlive","remoteClientId":"a","traceId":"x\r\nX-Auth: y"}"#;
        assert_eq!(reading("a", value).unwrap().2.trace, None);
    }

    #[test]
    fn a_malformed_event_names_its_fault() {
        for (id, value, fault) in [
            ("a", "", "not a JSON object"),
            ("a", "[]", "not a JSON object"),
            ("a", r#"{"type":"keepalive","remoteClientId":"a"}"#, "its type"),
            ("a", r#"{"type":"DelLease","remoteClientId":"b"}"#, "in its key"),
            ("1", r#"{"type":"DelLease","remoteClientId":1}"#, "wrong type"),
            ("", r#"{"type":"DelLease"}"#, "1 to 256 bytes"),
        ] {
            assert!(reading(id, value).unwrap_err().contains(fault), "{value}");
        }
    }
}
