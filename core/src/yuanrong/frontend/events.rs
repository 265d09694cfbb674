//! Applies the events that the frontend writes to etcd: `NewLease`, `KeepAlive` and `DelLease`.
//!
//! Each event is deleted by the transaction that stores its effect, so a crash can neither lose nor
//! repeat one. An event's own timestamp is from another machine's clock, and is not read. The event
//! counts from when it is applied.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use crate::api::{Name, RequestId};
use crate::base::{Env, Timer};
use crate::etcd::{Bytes, Change, Entry, Reply};
use crate::leases::{Bridged, Passed, check_id};
use crate::yuanrong::etcd_watch::{EtcdWatch, WatchEvent};
use crate::yuanrong::go_json::{field, object};
use crate::{Notice, Time};

pub(super) const EVENTS: &str = "/sn/lease";
const PROBE_GAP: Duration = Duration::from_millis(50);
const RETRY: Duration = Duration::from_secs(1);
const RETRIES_PER_TURN_MAX: usize = 256;
/// Past these limits, an event is left in etcd until the next list.
const BLOCKED_MAX: usize = 1_000_000;
const MALFORMED_MAX: usize = 100_000;
/// A batch of longer keys could pass etcd's limit on a request, and would then block all others.
const KEY_BYTES_MAX: usize = 4096;
const TRACE_BYTES_MAX: usize = 128;

#[derive(Default)]
pub(super) struct Events {
    watch: Option<EtcdWatch>,
    /// The events that stay in etcd until their lease's id is free.
    blocked: BTreeMap<Name, Event>,
    retries: VecDeque<(Time, Name)>,
    /// The revision of each event that is to be deleted with its lease's next write.
    applied: BTreeMap<Name, i64>,
    /// The keys and revisions of events that have no effect, and are only deleted.
    malformed: BTreeMap<Bytes, i64>,
}

#[derive(Debug, PartialEq)]
struct Event {
    ends: bool,
    revision: i64,
    trace: Option<Name>,
}

impl Events {
    pub(super) fn watch(&mut self, env: &mut Env) {
        self.watch
            .get_or_insert_with(|| EtcdWatch::new(EVENTS.into(), Timer::LeaseEvents, PROBE_GAP))
            .work(env);
    }

    pub(super) fn stop(&mut self, env: &mut Env) {
        if let Some(watch) = self.watch.take() {
            watch.close(env);
        }
        self.blocked.clear();
    }

    /// This gives back a reply that is not its own.
    pub(super) fn on_reply(&mut self, env: &mut Env, id: RequestId, reply: Reply) -> Option<Reply> {
        match &mut self.watch {
            Some(watch) => watch.on_reply(env, id, reply),
            None => Some(reply),
        }
    }

    /// Every event that was written before this time has been read.
    pub(super) fn confirmed(&self) -> Option<Time> {
        self.watch.as_ref()?.confirmed()
    }

    /// Whether every event that is older than `age` has been read. If not, etcd is asked.
    pub(super) fn ensure_confirmed_within(&mut self, env: &mut Env, age: Duration) -> bool {
        let is_confirmed = self.confirmed().is_some_and(|at| env.now - at <= age);
        if !is_confirmed && let Some(watch) = &mut self.watch {
            watch.confirm(env);
        }
        is_confirmed
    }

    pub(super) fn take_applied(&mut self, id: &Name) -> Option<(Bytes, i64)> {
        self.applied.remove(id).map(|revision| (format!("{EVENTS}/{id}").into(), revision))
    }

    pub(super) fn has_malformed(&self) -> bool {
        !self.malformed.is_empty()
    }

    pub(super) fn take_malformed(&mut self) -> Option<(Bytes, i64)> {
        self.malformed.pop_first()
    }

    pub(super) fn next_retry(&self) -> Option<Time> {
        self.retries.front().map(|&(at, _)| at)
    }

    pub(super) fn retry_now(&mut self, env: &Env, id: Name) {
        if self.blocked.contains_key(&id) {
            self.retries.push_front((env.now, id));
        }
    }

    /// Applies the events that have arrived, and the blocked ones that are due for another try.
    pub(super) fn apply(&mut self, env: &mut Env, leases: &mut Bridged<'_>) {
        while let Some(seen) = self.watch.as_mut().and_then(EtcdWatch::poll) {
            let WatchEvent::Changed(Change::Put(entry)) = seen else { continue };
            match read(&entry) {
                Err(why) => self.discard(env, entry, &why),
                Ok((id, operation, event)) => match leases.check_readable(&id) {
                    Err(cause) => self.discard(env, entry, &cause.message),
                    Ok(()) => {
                        env.report(Notice::LeaseEvent {
                            lease: id.clone(),
                            operation,
                            trace: event.trace.clone(),
                        });
                        self.apply_one(env, leases, id, event);
                    }
                },
            }
        }
        for _ in 0..RETRIES_PER_TURN_MAX {
            let Some((_, id)) = self.retries.pop_front_if(|(at, _)| *at <= env.now) else { return };
            if let Some(event) = self.blocked.remove(&id) {
                self.apply_one(env, leases, id, event);
            }
        }
    }

    fn apply_one(&mut self, env: &mut Env, leases: &mut Bridged<'_>, id: Name, event: Event) {
        // The SDK never sends a second NewLease, so a KeepAlive must be able to begin a lease too.
        let passed = match event.ends {
            true => leases.end(env, &id, event.revision, event.trace.clone()),
            false => leases.hold(env, &id, event.revision),
        };
        if passed != Passed::Blocked {
            leases.write_soon(&id);
            self.blocked.remove(&id);
            self.applied.insert(id, event.revision);
        } else if self.blocked.len() < BLOCKED_MAX {
            let is_new = self.blocked.insert(id.clone(), event).is_none();
            // An event that waits for a kill is tried again when the kill has been accepted.
            if is_new && !leases.awaits_release(&id) {
                self.retries.push_back((env.now + RETRY, id));
            }
        }
    }

    fn discard(&mut self, env: &mut Env, entry: Entry, why: &str) {
        let shown: String = String::from_utf8_lossy(&entry.key.0).chars().take(100).collect();
        let is_removable =
            entry.key.0.len() <= KEY_BYTES_MAX && self.malformed.len() < MALFORMED_MAX;
        let fate = if is_removable { "removed" } else { "left in etcd" };
        env.report(Notice::MalformedEvent(format!("the event {shown:?} is {fate}: {why}")));
        if is_removable {
            self.malformed.insert(entry.key, entry.revision);
        }
    }
}

/// Returns the lease's id, the name of the operation, and the event.
/// The client that a well-formed event is about.
pub(super) fn client_of(entry: &Entry) -> Option<Name> {
    read(entry).ok().map(|(id, ..)| id)
}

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
