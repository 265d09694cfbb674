//! etcd, and the way to it.

use std::collections::BTreeMap;
use std::time::Duration;

use ebb_core::api::RequestId;
use ebb_core::etcd::{Bytes, Entry, Reply, Request};
use ebb_core::{Input, Time};

use super::World;
use crate::fact::{Fact, Writer};
use crate::scenario::{EtcdFault, EtcdTrouble};

const ONE_WAY_MILLIS: u64 = 2;

#[derive(Default)]
pub(super) struct Etcd {
    keys: BTreeMap<Bytes, (Bytes, i64)>,
    revision: i64,
    pub(super) troubles: Vec<(Time, EtcdTrouble)>,
}

pub(super) enum Event {
    /// The reply takes this long, or is lost.
    Arrive(Writer, RequestId, Request, Option<Duration>),
    Deliver(Writer, RequestId, Reply),
}

impl World<'_> {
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
            None => (Some(there), Some(back)),
            Some(EtcdFault::Delay) => (Some(up_to(900)), Some(up_to(900))),
            Some(EtcdFault::LostReply) => (Some(there), None),
            Some(EtcdFault::LateWrite) => (Some(timeout + up_to(8000)), None),
            Some(EtcdFault::Outage) => (None, None),
        };
        if fault.is_some() {
            self.trouble_for(Duration::from_secs(20));
            self.scene.etcd_calm_from = now + Duration::from_secs(12);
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
            Event::Arrive(from, id, request, reply_after) => {
                let reply = self.serve_etcd(from, request);
                if let Some(delay) = reply_after {
                    self.after(delay, Event::Deliver(from, id, reply));
                }
            }
            Event::Deliver(to, request, reply) => match to {
                Writer::Ebb(life) if life == self.process.life => {
                    self.tell(Input::Etcd { request, reply }, None)
                }
                Writer::Rival(life) if life == self.rival.life => {
                    self.tell_rival(Input::Etcd { request, reply })
                }
                Writer::Ebb(_) | Writer::Rival(_) => {}
            },
        }
    }

    fn serve_etcd(&mut self, from: Writer, request: Request) -> Reply {
        let Etcd { keys, revision: latest, .. } = &mut self.etcd;
        let entry = |(key, (value, revision)): (&Bytes, &(Bytes, i64))| {
            Entry::new(key.clone(), value.clone(), *revision)
        };
        match request {
            Request::Range { start, end, limit } => {
                let size =
                    self.scenario.world.page_size.map_or(limit, |size| limit.min(size.get()));
                let mut found = keys.range(start..end).map(entry);
                Reply::Range {
                    entries: found.by_ref().take(size as usize).collect(),
                    more: found.next().is_some(),
                }
            }
            Request::Transaction { guard, revision, .. }
                if keys.get(&guard).map_or(0, |stored| stored.1) != revision =>
            {
                Reply::Refused(keys.get_key_value(&guard).map(entry))
            }
            Request::Transaction { writes, .. } => {
                *latest += 1;
                let revision = *latest;
                for (key, value) in &writes {
                    match value {
                        Some(value) => keys.insert(key.clone(), (value.clone(), revision)),
                        None => keys.remove(key),
                    };
                }
                self.observe(Fact::Committed(from, &writes));
                Reply::Committed(revision)
            }
            _ => Reply::Unknown("the model lacks this request".into()),
        }
    }
}
