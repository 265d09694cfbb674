//! Keeps the leases in etcd, or in the cluster's API. This is the only part of `leases` that sends requests.
//!
//! The [`Store`] first takes the prefix over, then loads every lease, and from then on writes one
//! batch at a time. It reports each step as a [`StoreEvent`].

mod backend;
mod fence;
mod kubernetes;
pub(crate) mod record;

use std::time::Duration;

pub(super) use backend::Backend;
pub(super) use fence::Lead;
pub(crate) use fence::WINDOW;
use fence::{Fence, FenceEvent};
pub(crate) use kubernetes::LEADER_ANNOTATION;
use record::{Leader, Record};

use crate::api::{Name, Object, RequestId};
use crate::base::{Cursor, Env};
use crate::etcd::{Bytes, Entry, Reply, Request};
use crate::{Cause, LeaseConfig, Reason, Time};

pub(crate) const LOAD_PAGE: u32 = 2_000;
const LOAD_RETRY: Duration = Duration::from_millis(200);

pub(super) struct Store {
    prefix: String,
    fence: Fence,
    load: Load,
    /// The leases in the transaction that is in flight.
    writing: Vec<(Name, Option<Record>)>,
}

enum Load {
    NotLeading,
    Reading { cursor: Cursor, in_flight: Option<RequestId>, not_before: Time },
    Done,
}

pub(super) enum StoreEvent {
    /// This process is now the only writer. The leases are about to be loaded.
    TookOver {
        leader: Leader,
        is_first_since_restore: bool,
    },
    /// Some leases, each with its revision. A record that cannot be read is `None`.
    Loaded(Vec<(Name, Option<Record>, i64)>),
    Committed {
        revision: i64,
        writes: Vec<(Name, Option<Record>)>,
    },
    /// Another process has taken over, or the store has gone back to an earlier state.
    Lost {
        has_gone_back: bool,
    },
}

/// The contents of one transaction.
#[derive(Default)]
pub(super) struct Batch {
    /// A lease with no record is deleted.
    pub(super) leases: Vec<(Name, Option<Record>)>,
    /// A bridge's keys. Each is deleted if it is still at the revision beside it.
    pub(super) consumed: Vec<(Bytes, i64)>,
}

impl Batch {
    /// etcd takes 128 operations in a transaction. One is the leader key, and one goes to nesting.
    const OPERATIONS_MAX: usize = 126;
    /// Each lease may bring a consumed key with it, so one place is always kept free.
    pub(super) const LEASES_MAX: usize = Self::OPERATIONS_MAX - 1;

    pub(super) fn room(&self) -> usize {
        Self::OPERATIONS_MAX - self.leases.len() - self.consumed.len()
    }

    pub(super) fn has_room_for_a_lease(&self) -> bool {
        self.room() >= 2
    }
}

impl Store {
    pub(super) fn new(env: &mut Env, config: &LeaseConfig, known_revision: i64) -> Self {
        let backend = Backend::new(config);
        // That revision is etcd's. The cluster's API would be restored along with the note of it.
        let known_revision = if backend.is_kubernetes() { 0 } else { known_revision };
        let fence = Fence::new(env, backend, record::leader_key(&config.prefix), known_revision);
        Self { prefix: config.prefix.clone(), fence, load: Load::NotLeading, writing: Vec::new() }
    }

    pub(super) fn backend(&self) -> &Backend {
        &self.fence.backend
    }

    pub(super) fn backend_mut(&mut self) -> &mut Backend {
        &mut self.fence.backend
    }

    pub(super) fn is_dormant(&self) -> bool {
        self.fence.is_dormant()
    }

    pub(super) fn is_woken_by(&self, fence: &Object) -> bool {
        self.fence.is_woken_by(fence)
    }

    /// Has this process take over even if the present leader leaves the fence idle.
    pub(super) fn want(&mut self) {
        self.fence.wake();
    }

    /// Another process may have led since this one did, so the leases are loaded again.
    pub(super) fn wake(&mut self) {
        self.want();
        self.load = Load::NotLeading;
    }

    pub(super) fn is_loaded(&self) -> bool {
        matches!(self.load, Load::Done)
    }

    pub(super) fn serving_until(&self) -> Time {
        if self.is_loaded() { self.fence.serving_until() } else { Time::ZERO }
    }

    pub(super) fn revision(&self) -> Option<i64> {
        // Every etcd has reached the first revision, so one that the leases move to later is not taken for a restored one.
        if self.backend().is_kubernetes() { Some(1) } else { self.fence.revision() }
    }

    pub(super) fn why_unavailable(&self) -> Cause {
        Cause::new(Reason::Unavailable, self.fence.why_unavailable())
    }

    pub(super) fn can_write(&self) -> bool {
        self.fence.is_free()
    }

    pub(super) fn is_handed_over(&self) -> bool {
        self.fence.is_done()
    }

    /// When a transaction must be sent even if no lease has changed.
    pub(super) fn heartbeat_due(&self) -> Option<Time> {
        self.fence.due()
    }

    pub(super) fn next_page_due(&self) -> Option<Time> {
        match self.load {
            Load::Reading { in_flight: None, not_before, .. } => Some(not_before),
            _ => None,
        }
    }

    pub(super) fn load_next_page(&mut self, env: &mut Env) {
        if let Load::Reading { cursor, in_flight: in_flight @ None, not_before } = &mut self.load
            && *not_before <= env.now
        {
            let (start, end) = cursor.range();
            *in_flight =
                Some(self.fence.backend.send(env, Request::Range { start, end, limit: LOAD_PAGE }));
        }
    }

    /// The caller must have checked [`Self::can_write`].
    pub(super) fn write(&mut self, env: &mut Env, leader: Leader, batch: Batch, lead: Lead) {
        let encode = |(id, record): &(Name, Option<Record>)| {
            (record::lease_key(&self.prefix, id), record.as_ref().map(record::encode))
        };
        let writes = batch.leases.iter().map(encode).collect();
        self.writing = batch.leases;
        self.fence.write(env, lead, leader, writes, batch.consumed);
    }

    pub(super) fn retry_or_take_over(&mut self, env: &mut Env) {
        self.fence.retry_or_take_over(env);
    }

    pub(super) fn on_reply(
        &mut self,
        env: &mut Env,
        id: RequestId,
        reply: Reply,
    ) -> Option<StoreEvent> {
        if let Load::Reading { cursor, in_flight, not_before } = &mut self.load
            && in_flight.take_if(|open| *open == id).is_some()
        {
            let Reply::Range { entries, more } = reply else {
                *not_before = env.now + LOAD_RETRY;
                // The fence's own writes show no fault of the table.
                if let (Reply::Unknown(error), true) = (reply, self.backend().is_kubernetes()) {
                    self.fence.on_failed_load(env, &error);
                }
                return None;
            };
            if !cursor.advance(&entries, more) {
                self.load = Load::Done;
                self.fence.on_loaded();
            }
            return Some(StoreEvent::Loaded(
                entries.into_iter().map(|entry| self.decode(&entry)).collect(),
            ));
        }
        Some(match self.fence.on_reply(env, id, reply)? {
            FenceEvent::Won { leader, is_first_since_restore } => {
                self.load = Load::Reading {
                    cursor: record::all_leases(&self.prefix),
                    in_flight: None,
                    not_before: env.now,
                };
                StoreEvent::TookOver { leader, is_first_since_restore }
            }
            FenceEvent::Committed(revision) => {
                StoreEvent::Committed { revision, writes: std::mem::take(&mut self.writing) }
            }
            FenceEvent::Lost { has_gone_back } => {
                self.load = Load::NotLeading;
                self.writing.clear();
                StoreEvent::Lost { has_gone_back }
            }
        })
    }

    pub(super) fn close(self, env: &mut Env) {
        self.fence.close(env);
    }

    fn decode(&self, entry: &Entry) -> (Name, Option<Record>, i64) {
        let id = record::lease_id(&self.prefix, &entry.key);
        let record = if str::from_utf8(id).is_ok() { record::decode(&entry.value) } else { None };
        (String::from_utf8_lossy(id).into(), record, entry.revision)
    }
}
