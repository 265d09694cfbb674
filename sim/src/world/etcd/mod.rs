//! etcd, and the network that leads to it.

mod store;
mod watches;

use std::time::Duration;

use ebb_core::api::RequestId;
use ebb_core::etcd::{Bytes, Entry, Reply, Request};
use ebb_core::{Input, Time};
use store::Store;
use watches::{SILENCE_MAX, Watch};

use super::Context;
use crate::model::Scope;
use crate::model::fact::{Fact, Writer};
use crate::scenario::{EtcdFault, EtcdTrouble, Restore};

const ONE_WAY_MILLIS: u64 = 2;

#[derive(Default)]
pub(super) struct Etcd {
    store: Store,
    watches: Vec<Watch>,
    silent_until: Time,
}

pub(super) enum Event {
    /// The reply takes this long, or is lost.
    Arrive(Writer, RequestId, Request, Option<Duration>),
    EndWatch(Writer, RequestId),
    Ping,
    Restore(Box<Store>),
    Compact {
        until: Time,
    },
}

impl Etcd {
    pub(super) fn begin_fault(&mut self, cx: &mut Context<'_>, until: Time, trouble: &EtcdTrouble) {
        if trouble.fault == EtcdFault::SilentWatch {
            self.silent_until = self.silent_until.max(until);
            cx.model.etcd_calm_from = cx.model.etcd_calm_from.max(until + SILENCE_MAX);
            return cx.after(SILENCE_MAX.min(until - cx.model.now), Event::Ping);
        }
        cx.faults.etcd.push((until, trouble.clone()));
        if trouble.fault == EtcdFault::Outage {
            self.cut_watches(cx);
        }
    }

    pub(super) fn back_up(&mut self, cx: &mut Context<'_>, restore: &Restore) {
        let backup = if restore.empty { Store::default() } else { self.store.clone() };
        cx.after(restore.after.0.min(cx.scenario_time_left()), Event::Restore(backup.into()));
    }

    /// Compacts now, and several times a second until then.
    pub(super) fn compact(&mut self, cx: &mut Context<'_>, until: Time) {
        self.feed_watches(cx);
        self.store.compact();
        cx.model.etcd_calm_from =
            cx.model.etcd_calm_from.max(cx.model.now + Duration::from_secs(5));
        if cx.model.now < until {
            cx.after_about(300, Event::Compact { until });
        }
    }

    pub(super) fn keys(&self, prefix: &str) -> Vec<Entry> {
        self.store
            .range(prefix.to_owned().into()..format!("{prefix}\u{10ffff}").into())
            .cloned()
            .collect()
    }

    /// A write by one of openYuanrong's parts.
    pub(super) fn put(&mut self, cx: &mut Context<'_>, key: Bytes, value: Option<String>) {
        self.store.write(&[(key, value.map(Into::into))]);
        self.feed_watches(cx);
    }

    pub(super) fn on_event(&mut self, cx: &mut Context<'_>, event: Event) {
        match event {
            Event::Arrive(_, _, Request::Watch { .. }, None) => {}
            Event::Arrive(from, id, Request::Watch { start, end, after }, _) => {
                self.open_watch(cx, from, id, start..end, after)
            }
            Event::Arrive(from, id, request, reply_after) => {
                let reply = self.serve(cx, from, request);
                if let Some(delay) = reply_after {
                    cx.after(delay, deliver(from, id, reply));
                }
            }
            Event::EndWatch(owner, id) => self.end_watch(owner, id),
            Event::Ping if cx.model.now < self.silent_until => {
                self.cut_watches(cx);
                cx.after(SILENCE_MAX.min(self.silent_until - cx.model.now), Event::Ping);
            }
            Event::Ping => self.feed_watches(cx),
            Event::Restore(backup) => {
                self.store = *backup;
                cx.trouble_for(Scope::Leases, Duration::ZERO);
                let keys = self.keys("/ebb/").into_iter().map(|it| (it.key, Some(it.value)));
                cx.observe(Fact::Restored(&Vec::from_iter(keys)));
            }
            Event::Compact { until } => self.compact(cx, until),
        }
    }

    fn serve(&mut self, cx: &mut Context<'_>, from: Writer, request: Request) -> Reply {
        let store = &self.store;
        let page = |found: &mut dyn Iterator<Item = Entry>, limit: u32| {
            let size = cx.scenario.world.page_size.map_or(limit, |size| limit.min(size.get()));
            (found.take(size as usize).collect(), found.next().is_some())
        };
        match request {
            Request::Range { start, end, limit } => {
                let (entries, more) = page(&mut store.range(start..end).cloned(), limit);
                Reply::Range { entries, more }
            }
            Request::List { start, end, limit, revision } => {
                let at = if revision == 0 { store.revision } else { revision };
                store.range_at(start..end, at).map_or(Reply::Unknown("compacted".into()), |found| {
                    let (entries, more) = page(&mut found.into_iter(), limit);
                    Reply::Page { entries, more, revision: store.revision }
                })
            }
            Request::Newest { start, end } => {
                let newest = store.range(start..end).max_by_key(|entry| entry.revision);
                let bare =
                    newest.map(|it| Entry::new(it.key.clone(), Bytes::default(), it.revision));
                Reply::Range { entries: bare.into_iter().collect(), more: false }
            }
            Request::Transaction { guard, revision, .. }
            | Request::Consuming { guard, revision, .. }
                if store.revision_of(&guard) != revision =>
            {
                Reply::Refused(store.get(&guard).cloned())
            }
            Request::Transaction { writes, .. } => self.commit(cx, from, &writes),
            Request::Consuming { mut writes, consumed, .. } => {
                let unchanged = consumed
                    .into_iter()
                    .filter(|(key, revision)| store.revision_of(key) == *revision);
                writes.extend(unchanged.map(|(key, _)| (key, None)));
                self.commit(cx, from, &writes)
            }
            _ => Reply::Unknown("the model lacks this request".into()),
        }
    }

    fn commit(
        &mut self,
        cx: &mut Context<'_>,
        from: Writer,
        writes: &[(Bytes, Option<Bytes>)],
    ) -> Reply {
        if self.store.write(writes) {
            self.feed_watches(cx);
        }
        cx.observe(Fact::Committed(from, writes));
        Reply::Committed(self.store.revision)
    }
}

/// Decides the fate of a request as it leaves.
pub(super) fn send(cx: &mut Context<'_>, from: Writer, id: RequestId, request: Request) {
    let now = cx.model.now;
    let timeout = request.timeout();
    let [there, back] = [(); 2].map(|()| cx.about(ONE_WAY_MILLIS));
    let fault = cx.faults.draw_for_etcd(now, &mut cx.random);
    let mut up_to = |millis: u64| Duration::from_millis(cx.random.u64(..millis));
    let (arrives, reply_after) = match fault {
        None | Some(EtcdFault::SilentWatch) => (Some(there), Some(back)),
        Some(EtcdFault::Delay) => (Some(up_to(900)), Some(up_to(900))),
        Some(EtcdFault::LostReply) => (Some(there), None),
        Some(EtcdFault::LateWrite) => (Some(timeout + up_to(8000)), None),
        Some(EtcdFault::Outage) => (None, None),
    };
    if fault.is_some() {
        cx.trouble_for(Scope::Leases, Duration::from_secs(20));
        cx.model.etcd_calm_from =
            cx.model.etcd_calm_from.max(now + timeout + Duration::from_secs(10));
    }
    if reply_after.is_none() {
        cx.after(timeout, deliver(from, id, Reply::Unknown("no answer in time".into())));
    }
    if let Some(delay) = arrives {
        cx.after(delay, Event::Arrive(from, id, request, reply_after));
    }
}

fn deliver(to: Writer, request: RequestId, reply: Reply) -> super::Event {
    super::Event::Input(to, Input::Etcd { request, reply })
}
