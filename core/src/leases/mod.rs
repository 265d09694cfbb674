//! Client leases, kept in etcd.
//!
//! Their time is the *lease clock*, which runs only while some leader is serving and is written with
//! every transaction. Each lease is stored with a ceiling some way past its deadline, so most
//! renewals write nothing, and a successor takes the ceiling for the deadline.

mod calls;
mod fence;
mod frontend;
mod record;
mod restore;
mod silence;
mod table;

use std::collections::BTreeMap;
use std::time::Duration;

pub(crate) use calls::Asking;
use calls::Wait;
use fence::{Batch, Fence, Turn};
pub use frontend::Export;
use frontend::Frontend;
use record::{Leader, Record};
use restore::Restore;
use silence::Silence;
use table::{State, Table};

use crate::api::{Name, RequestId};
use crate::base::{Env, Timer};
use crate::etcd::{Cursor, Entry, Reply, Request};
use crate::instances::Instances;
use crate::{CallId, Cause, LeaseConfig, Notice, Reason, Standing, Time};

/// etcd takes 128 operations in a transaction. One is the leader key, and one goes to nesting.
const BATCH_MAX: usize = 126;
/// A transaction costs etcd far more than a key in it does, so renewals share one.
const RENEWAL_GAP: Duration = Duration::from_millis(10);
const LOAD_PAGE: u32 = 2_000;
const REVIEWS_PER_TURN_MAX: usize = 256;
/// How often an old end is looked at again, while what it held is still there.
const RELEASE_RECHECK: Duration = Duration::from_secs(60);

/// How long the lease clock stands after a caller is turned away. The refusal asks for a retry
/// after one second, so a client that obeys it loses no time.
const OVERLOAD_PAUSE: Duration = Duration::from_secs(2);

pub(crate) struct Leases {
    config: LeaseConfig,
    fence: Fence,
    load: Load,
    table: Table,
    clock: Time,
    /// The real time at which the clock was last moved.
    clock_read: Time,
    /// The real time until which the clock stands, because renewals are being refused.
    paused_until: Time,
    restore: Restore,
    /// Calls and jobs come by different routes, so each has its own.
    silences: [Silence; 2],
    frontend: Frontend,
    /// What the fence's open transaction holds.
    batch: Vec<(Name, Option<Record>)>,
    /// No batch of a few renewals alone leaves before then.
    gathers_until: Time,
    callers: BTreeMap<CallId, Wait>,
    /// The ids whose [`Standing`] may have changed.
    changed: Vec<Name>,
    counted: usize,
}

enum Load {
    NotLeading,
    Reading { cursor: Cursor, in_flight: Option<RequestId>, not_before: Time },
    Done,
}

impl Leases {
    /// `witnessed` is a revision of etcd's that an earlier leader is known to have written, or 0.
    pub(crate) fn new(env: &mut Env, config: LeaseConfig, witnessed: i64) -> Self {
        Self {
            fence: Fence::new(env, record::leader_key(&config.prefix), witnessed),
            config,
            load: Load::NotLeading,
            table: Table::default(),
            clock: Time::ZERO,
            clock_read: env.now,
            paused_until: Time::ZERO,
            restore: Restore::default(),
            silences: Default::default(),
            frontend: Frontend::default(),
            batch: Vec::new(),
            gathers_until: env.now,
            callers: BTreeMap::new(),
            changed: Vec::new(),
            counted: 0,
        }
    }

    /// Comes first in each turn. Time in which the process was frozen does not count.
    pub(crate) fn advance(&mut self, now: Time, frozen: bool) {
        if !frozen {
            self.clock = self.clock
                + (now.min(self.serving_until()) - self.clock_read.max(self.paused_until));
        }
        self.clock_read = now;
    }

    /// Time in which ebb turns callers away is its own outage, and counts against no lease.
    pub(crate) fn on_overload(&mut self, now: Time) {
        self.paused_until = now + OVERLOAD_PAUSE;
    }

    /// That of its last write to etcd, while it is the one that writes.
    pub(crate) fn revision(&self) -> Option<i64> {
        self.fence.revision()
    }

    /// Returns whether the [`Standing`] of any number of leases has just changed.
    pub(crate) fn poll_all_changed(&mut self) -> bool {
        self.restore.relax(self.clock, &mut self.changed)
    }

    /// Until then this process alone decides on leases, and knows them all.
    pub(crate) fn serving_until(&self) -> Time {
        if self.is_leading() { self.fence.serving_until() } else { Time::ZERO }
    }

    /// Whether it knows all leases, and has heard of no successor.
    pub(crate) fn is_leading(&self) -> bool {
        matches!(self.load, Load::Done)
    }

    pub(crate) fn readiness(&self, env: &Env) -> Result<(), Cause> {
        if self.is_serving(env) {
            Ok(())
        } else {
            Err(Cause::new(Reason::Unavailable, self.fence.excuse()))
        }
    }

    pub(crate) fn standing(&self, id: &str) -> Standing {
        match self.table.state(id) {
            _ if !self.is_leading() || self.doubts_end(id) => Standing::Unsure,
            Some(State::Live(_) | State::Ending { .. }) => Standing::Live,
            Some(State::Ended { .. }) => Standing::Ended,
            Some(State::Unreadable) => Standing::Unsure,
            Some(State::Forgetting) | None => Standing::Unknown,
        }
    }

    pub(crate) fn poll_changed(&mut self) -> Option<Name> {
        self.changed.pop()
    }

    pub(crate) fn on_reply(&mut self, env: &mut Env, id: RequestId, reply: Reply) {
        if let Load::Reading { in_flight, not_before, .. } = &mut self.load
            && in_flight.take_if(|open| *open == id).is_some()
        {
            *not_before = env.now + Duration::from_millis(200);
            if let Reply::Range { entries, more } = reply {
                self.on_page(env, entries, more);
            }
            return;
        }
        let Some(reply) = self.frontend.on_reply(env, id, reply) else { return };
        match self.fence.on_reply(env, id, reply) {
            Some(Turn::Won { leader, is_first_since_restore }) => {
                self.clock = leader.clock_ms.into();
                self.take_over_from(leader.restored_ms.map(Into::into), is_first_since_restore);
                self.frontend = Frontend::resume(&leader);
                self.silences = [leader.calls, leader.jobs].map(Silence::resume);
                let cursor = record::all_leases(&self.config.prefix);
                self.load = Load::Reading { cursor, in_flight: None, not_before: env.now };
            }
            Some(Turn::Committed(revision)) => self.on_commit(env, revision),
            Some(Turn::Lost { gone_back }) => {
                if gone_back {
                    self.remember_live_leases();
                }
                self.forget(env, &Cause::new(Reason::Unavailable, self.fence.excuse()))
            }
            None => {}
        }
    }

    /// Comes after the input and the timers. With `leaving`, it writes what is left and hands over.
    pub(crate) fn work(
        &mut self,
        env: &mut Env,
        instances: &mut Instances,
        leaving: bool,
        releasing: impl Fn(&str) -> bool,
    ) {
        if self.config.yuanrong && self.is_leading() && !leaving {
            self.serve_frontend(env, instances, &releasing);
        }
        if self.is_serving(env) && !leaving {
            for (silence, live) in self.silences.iter_mut().zip(self.table.live) {
                silence.review(env, self.clock, live);
            }
            self.review(env, instances, &releasing);
        }
        self.read_page(env);
        let due =
            [self.fence.due(), self.batch_due()].into_iter().flatten().any(|at| at <= env.now);
        if self.fence.is_free() && (due || leaving) {
            self.write_batch(env, leaving, releasing);
        } else if !leaving {
            self.fence.pursue(env);
        }
        let live = self.table.live.iter().sum();
        if std::mem::replace(&mut self.counted, live) != live {
            env.report(Notice::LiveLeases(live));
        }
        env.timers.set(Timer::Leases, Some(self.next_turn(env, leaving)));
    }

    /// This replica no longer leads. A transaction that is still out is fenced like any other.
    pub(crate) fn close(mut self, env: &mut Env, cause: &Cause) {
        self.forget(env, cause);
        self.fence.close(env);
        env.timers.set(Timer::Leases, None);
        env.report(Notice::LiveLeases(0));
    }

    fn forget(&mut self, env: &mut Env, cause: &Cause) {
        (self.load, self.table, self.batch) = (Load::NotLeading, Table::default(), Vec::new());
        std::mem::take(&mut self.frontend).close(env);
        for silence in &mut self.silences {
            silence.end(env, "this ebb no longer holds expiry back");
        }
        self.dismiss_callers(env, cause);
    }

    pub(crate) fn has_left(&self) -> bool {
        self.fence.is_done()
    }

    fn is_serving(&self, env: &Env) -> bool {
        env.now < self.serving_until()
    }

    fn batch_due(&self) -> Option<Time> {
        let waiting = self.table.unwritten();
        if self.table.is_urgent() || waiting >= BATCH_MAX - 1 || self.frontend.has_litter() {
            Some(Time::ZERO)
        } else {
            (waiting > 0).then_some(self.gathers_until)
        }
    }

    fn next_turn(&self, env: &Env, leaving: bool) -> Time {
        // A timer is always near, since a late timer is how a frozen process finds out.
        let next_second = Time::ZERO + Duration::from_secs((env.now - Time::ZERO).as_secs() + 1);
        let review = self.table.next_review().filter(|_| self.is_serving(env) && !leaving);
        let review = review.map(|(at, _)| {
            if at <= self.clock {
                env.now
            } else {
                env.now.max(self.paused_until) + (at - self.clock)
            }
        });
        let page = match self.load {
            Load::Reading { in_flight: None, not_before, .. } => Some(not_before),
            _ => None,
        };
        let ahead = [self.fence.due(), self.batch_due(), page, self.frontend.due()]
            .into_iter()
            .flatten()
            .filter(|&at| at > env.now);
        ahead.chain(review).fold(next_second, Time::min)
    }

    fn review(
        &mut self,
        env: &mut Env,
        instances: &mut Instances,
        releasing: impl Fn(&str) -> bool,
    ) {
        for _ in 0..REVIEWS_PER_TURN_MAX {
            let Some((_, id)) = self.table.next_review().filter(|&(at, _)| at <= self.clock) else {
                return;
            };
            let id = id.clone();
            let mut state = self.table.state(&id).expect("a review is of a known lease");
            match &mut state {
                State::Live(live) if live.deadline <= self.clock => {
                    if self.spares_job(env, instances, &id, *live) {
                        continue;
                    }
                    let (route, grace) = (usize::from(live.job), self.config.silence_grace);
                    let peers = self.table.live[route];
                    let Some(deadline) =
                        self.silences[route].spares(env, self.clock, live.term(), peers, grace)
                    else {
                        // An event that races the expiry is then not stale, and begins a new lease.
                        self.end(env, &id, self.table.since(&id), true, None);
                        continue;
                    };
                    live.deadline = deadline;
                }
                State::Ended { forget_at, .. } if *forget_at <= self.clock => {
                    if releasing(&id) || self.frontend.kills.is_pending(&id) {
                        *forget_at = self.clock + RELEASE_RECHECK;
                    } else {
                        state = State::Forgetting;
                        self.table.write_soon(&id);
                    }
                }
                _ => {}
            }
            self.table.drop_first_review();
            self.table.set(&id, state);
        }
    }

    fn write_batch(&mut self, env: &mut Env, leaving: bool, releasing: impl Fn(&str) -> bool) {
        let mut batch = Batch::default();
        // A lease may bring the deletion of its event with it.
        while batch.writes.len() + batch.consumed.len() + 2 <= BATCH_MAX
            && let Some((id, record)) =
                self.table.next_write(self.clock, self.config.yuanrong, &releasing)
        {
            let key = record::lease_key(&self.config.prefix, &id);
            batch.writes.push((key, record.as_ref().map(record::encode)));
            batch.consumed.extend(self.frontend.take_applied(&id));
            self.batch.push((id, record));
        }
        let room = BATCH_MAX - batch.writes.len() - batch.consumed.len();
        batch.consumed.extend(std::iter::from_fn(|| self.frontend.take_litter()).take(room));
        let leader = Leader {
            holder: None,
            clock_ms: self.clock.into(),
            calls: self.silences[0].stored(),
            jobs: self.silences[1].stored(),
            imported: self.frontend.import.settle(self.table.taken()),
            yielded_ms: self.frontend.yielded.map(Into::into),
            restored_ms: self.restore.at.map(Into::into),
        };
        if !self.batch.is_empty() {
            self.gathers_until = env.now + RENEWAL_GAP;
        }
        self.fence.write(env, leaving && self.batch.is_empty(), leader, batch);
    }

    fn on_commit(&mut self, env: &mut Env, revision: i64) {
        for (id, record) in std::mem::take(&mut self.batch) {
            for call in self.table.written(&id, record, revision) {
                if let Some(&wait) = self.callers.get(&call) {
                    self.answer_if_durable(env, call, &id, wait);
                }
            }
            self.kill_if_ended(env, &id);
            if !matches!(record, Some(Record::Live { .. })) {
                self.changed.push(id);
            }
        }
    }

    fn read_page(&mut self, env: &mut Env) {
        if let Load::Reading { cursor, in_flight: in_flight @ None, not_before } = &mut self.load
            && *not_before <= env.now
        {
            let (start, end) = cursor.range();
            *in_flight = Some(env.send_to_etcd(Request::Range { start, end, limit: LOAD_PAGE }));
        }
    }

    fn on_page(&mut self, env: &mut Env, entries: Vec<Entry>, more: bool) {
        let Load::Reading { cursor, not_before, .. } = &mut self.load else { return };
        *not_before = env.now;
        if !cursor.advance(&entries, more) {
            self.load = Load::Done;
        }
        for Entry { key, value, revision } in entries {
            let id = record::lease_id(&self.config.prefix, &key);
            let record = record::decode(&value).filter(|_| str::from_utf8(id).is_ok());
            let id = Name::from(String::from_utf8_lossy(id));
            // What this process remembers from before a restore is newer than the store.
            if matches!(self.table.state(&id), Some(State::Live(_))) {
                continue;
            } else if record.is_none() {
                env.report(Notice::UnreadableLease(id.clone()));
            }
            self.table.load(&id, record, revision);
            self.allow_for_restore(&id, record);
            self.kill_if_ended(env, &id);
        }
    }
}
