//! etcd, and the way to it.

mod store;
mod watches;

use std::time::Duration;

use ebb_core::api::RequestId;
use ebb_core::etcd::{Bytes, Entry, Reply, Request};
use ebb_core::{Input, Time};
use store::Store;
use watches::{SILENCE_MAX, Watch};

use super::{Scope, World};
use crate::fact::{Fact, Writer};
use crate::scenario::{EtcdFault, EtcdTrouble, Restore};

const ONE_WAY_MILLIS: u64 = 2;

#[derive(Default)]
pub(super) struct Etcd {
    store: Store,
    watches: Vec<Watch>,
    troubles: Vec<(Time, EtcdTrouble)>,
    silent_until: Time,
}

pub(super) enum Event {
    /// The reply takes this long, or is lost.
    Arrive(Writer, RequestId, Request, Option<Duration>),
    Deliver(Writer, RequestId, Reply),
    Ping,
    Restore(Box<Store>),
    Compact {
        until: Time,
    },
}

impl World<'_> {
    pub(super) fn trouble_etcd(&mut self, until: Time, trouble: &EtcdTrouble) {
        if trouble.fault == EtcdFault::SilentWatch {
            self.etcd.silent_until = self.etcd.silent_until.max(until);
            self.scene.etcd_calm_from = self.scene.etcd_calm_from.max(until + SILENCE_MAX);
            return self.after(SILENCE_MAX.min(until - self.scene.now), Event::Ping);
        }
        self.etcd.troubles.push((until, trouble.clone()));
        if trouble.fault == EtcdFault::Outage {
            self.cut_watches();
        }
    }

    pub(super) fn back_up_etcd(&mut self, restore: &Restore) {
        let backup = if restore.empty { Store::default() } else { self.etcd.store.clone() };
        self.after(restore.after.0.min(self.storm_left()), Event::Restore(backup.into()));
    }

    /// Compacts now, and several times a second until then.
    pub(super) fn compact(&mut self, until: Time) {
        self.feed_watches();
        self.etcd.store.compact();
        self.scene.etcd_calm_from =
            self.scene.etcd_calm_from.max(self.scene.now + Duration::from_secs(5));
        if self.scene.now < until {
            self.after_about(300, Event::Compact { until });
        }
    }

    /// Whether nobody at all can reach it.
    pub(super) fn etcd_is_down(&self) -> bool {
        self.etcd.troubles.iter().any(|(until, trouble)| {
            *until > self.scene.now
                && trouble.fault == EtcdFault::Outage
                && trouble.percent.is_none()
        })
    }

    pub(super) fn etcd_keys(&self, prefix: &str) -> Vec<Entry> {
        self.etcd
            .store
            .range(prefix.to_owned().into()..format!("{prefix}\u{10ffff}").into())
            .cloned()
            .collect()
    }

    /// A write by one of openYuanrong's parts.
    pub(super) fn put_in_etcd(&mut self, key: Bytes, value: Option<String>) {
        self.etcd.store.write(&[(key, value.map(Into::into))]);
        self.feed_watches();
    }

    pub(super) fn send_to_etcd(&mut self, from: Writer, id: RequestId, request: Request) {
        let (now, timeout, [there, back]) =
            (self.scene.now, request.timeout(), [(); 2].map(|()| self.about(ONE_WAY_MILLIS)));
        self.etcd.troubles.retain(|&(until, _)| until > now);
        let hit = self.etcd.troubles.iter().find(|(_, trouble)| {
            trouble.percent.is_none_or(|percent| self.random.u8(..100) < percent)
        });
        let fault = hit.map(|(_, trouble)| trouble.fault);
        let mut up_to = |millis: u64| Duration::from_millis(self.random.u64(..millis));
        let (arrives, reply_after) = match fault {
            None | Some(EtcdFault::SilentWatch) => (Some(there), Some(back)),
            Some(EtcdFault::Delay) => (Some(up_to(900)), Some(up_to(900))),
            Some(EtcdFault::LostReply) => (Some(there), None),
            Some(EtcdFault::LateWrite) => (Some(timeout + up_to(8000)), None),
            Some(EtcdFault::Outage) => (None, None),
        };
        if fault.is_some() {
            self.trouble_for(Scope::Leases, Duration::from_secs(20));
            self.scene.etcd_calm_from =
                self.scene.etcd_calm_from.max(now + timeout + Duration::from_secs(10));
        }
        if reply_after.is_none() {
            self.after(
                timeout,
                Event::Deliver(from, id, Reply::Unknown("no answer in time".into())),
            );
        }
        if let Some(delay) = arrives {
            self.after(delay, Event::Arrive(from, id, request, reply_after));
        }
    }

    pub(super) fn on_etcd(&mut self, event: Event) {
        match event {
            Event::Arrive(_, _, Request::Watch { .. }, None) => {}
            Event::Arrive(from, id, Request::Watch { start, end, after }, _) => {
                self.open_watch(from, id, start..end, after)
            }
            Event::Arrive(from, id, request, reply_after) => {
                let reply = self.serve_etcd(from, request);
                if let Some(delay) = reply_after {
                    self.after(delay, Event::Deliver(from, id, reply));
                }
            }
            Event::Deliver(to, request, reply) => {
                self.tell_writer(to, Input::Etcd { request, reply })
            }
            Event::Ping if self.scene.now < self.etcd.silent_until => {
                self.cut_watches();
                self.after(SILENCE_MAX.min(self.etcd.silent_until - self.scene.now), Event::Ping);
            }
            Event::Ping => self.feed_watches(),
            Event::Restore(backup) => {
                self.etcd.store = *backup;
                self.trouble_for(Scope::Leases, Duration::ZERO);
                let keys = self.etcd_keys("/ebb/").into_iter().map(|it| (it.key, Some(it.value)));
                self.observe(Fact::Restored(&Vec::from_iter(keys)));
            }
            Event::Compact { until } => self.compact(until),
        }
    }

    fn serve_etcd(&mut self, from: Writer, request: Request) -> Reply {
        let store = &self.etcd.store;
        let page = |found: &mut dyn Iterator<Item = Entry>, limit: u32| {
            let size = self.scenario.world.page_size.map_or(limit, |size| limit.min(size.get()));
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
            Request::Transaction { writes, .. } => self.commit(from, &writes),
            Request::Consuming { mut writes, consumed, .. } => {
                let unchanged = consumed
                    .into_iter()
                    .filter(|(key, revision)| store.revision_of(key) == *revision);
                writes.extend(unchanged.map(|(key, _)| (key, None)));
                self.commit(from, &writes)
            }
            _ => Reply::Unknown("the model lacks this request".into()),
        }
    }

    fn commit(&mut self, from: Writer, writes: &[(Bytes, Option<Bytes>)]) -> Reply {
        if self.etcd.store.write(writes) {
            self.feed_watches();
        }
        self.observe(Fact::Committed(from, writes));
        Reply::Committed(self.etcd.store.revision)
    }
}
