//! Keeps client leases, and says when one has ended.
//!
//! A client holds a lease by renewing it within each *term*. When it stops, the lease expires, which
//! happens in [`Leases::expire_due`]. ebb first stores that the lease has ended. Only then are the
//! sources told, through [`Leases::poll_changed`], so that they can release what the lease held.
//!
//! Terms are measured on the *lease clock*, which runs only while some leader is serving and is
//! stored with every write. An outage of ebb therefore counts against no lease. Each lease is stored
//! with a *ceiling*, a time some way past its deadline. A renewal that stays below the ceiling
//! needs no write, and a new leader takes the ceiling for the deadline.
//!
//! Renewals arrive through one of two *channels*: directly at ebb's API, or from another system
//! through a [`bridge`]. If a whole channel falls [silent](silence), its leases do not expire at once.
//! The [`table`] keeps, for each lease, the time of its next *review*, at which it is checked for expiry.

mod bridge;
mod calls;
mod clock;
mod restore;
mod silence;
mod store;
mod table;

use std::collections::{BTreeMap, VecDeque};
use std::num::NonZeroU32;
use std::time::Duration;

pub(crate) use bridge::{Bridge, BridgeEvent, Bridged, Expiry, Passed};
use calls::Wait;
pub(crate) use calls::{LeaseCall, check_id};
use clock::Clock;
use restore::Restore;
use silence::Silence;
use store::record::{Leader, Record, Since};
use store::{Batch, Store, StoreEvent};
pub(crate) use store::{LOAD_PAGE, WINDOW, record};
use table::{Channel, Live, PerChannel, State, Table};

use crate::api::{Name, RequestId};
use crate::base::{Env, Timer};
use crate::etcd::Reply;
use crate::{CallId, Cause, LeaseConfig, LeaseState, Notice, Reason, Time};

const LEASES_MAX: usize = 2_000_000;
const TERM_SECONDS_MAX: u32 = 30 * 24 * 3600;
/// A transaction costs the store far more than a key in it does, so renewals wait this long to share one.
const RENEWAL_GAP: Duration = Duration::from_millis(10);
const REVIEWS_PER_TURN_MAX: usize = 256;
/// How often an ended lease is checked again, while something that it held still exists.
const RELEASE_RECHECK: Duration = Duration::from_secs(60);

/// Says whether anything that the lease with this id held may still exist.
pub(crate) type HoldsAnything<'a> = &'a dyn Fn(&str) -> bool;

pub(crate) struct Leases {
    config: LeaseConfig,
    store: Store,
    table: Table,
    clock: Clock,
    restore: Restore,
    silences: PerChannel<Silence>,
    /// A write that holds only a few renewals does not leave before this time.
    next_renewal_write: Time,
    /// The callers who wait for a write.
    callers: BTreeMap<CallId, Wait>,
    bridge_events: VecDeque<BridgeEvent>,
    /// The number of live leases that was last reported.
    reported_count: usize,
}

impl Leases {
    /// `known_revision` is a revision of the store that an earlier leader is known to have written, or 0.
    pub(crate) fn new(env: &mut Env, config: LeaseConfig, known_revision: i64) -> Self {
        Self {
            store: Store::new(env, config.prefix.clone(), known_revision),
            config,
            table: Table::default(),
            clock: Clock::new(env.now),
            restore: Restore::default(),
            silences: PerChannel::default(),
            next_renewal_write: env.now,
            callers: BTreeMap::new(),
            bridge_events: VecDeque::new(),
            reported_count: 0,
        }
    }

    /// This must come first in each turn.
    pub(crate) fn advance_clock(&mut self, now: Time, was_frozen: bool) {
        self.clock.advance(now, if was_frozen { Time::ZERO } else { self.serving_until() });
    }

    pub(crate) fn on_overload(&mut self, now: Time) {
        self.clock.pause_for_overload(now);
    }

    /// The revision of this process's last write to the store, while it is the one that writes.
    pub(crate) fn store_revision(&self) -> Option<i64> {
        self.store.revision()
    }

    /// Until this time no other process can change a lease, and this one knows them all.
    pub(crate) fn serving_until(&self) -> Time {
        self.store.serving_until()
    }

    pub(crate) fn is_serving(&self, env: &Env) -> bool {
        env.now < self.serving_until()
    }

    /// Whether this process has loaded all leases, and has heard of no successor.
    pub(crate) fn is_leading(&self) -> bool {
        self.store.is_loaded()
    }

    pub(crate) fn readiness(&self, env: &Env) -> Result<(), Cause> {
        if self.is_serving(env) { Ok(()) } else { Err(self.store.why_unavailable()) }
    }

    pub(crate) fn state(&self, id: &str) -> LeaseState {
        match self.table.state(id) {
            _ if !self.is_leading() || self.restore.doubts_end(&self.table, id) => {
                LeaseState::Unsure
            }
            Some(State::Live(_) | State::Ending { .. }) => LeaseState::Live,
            Some(State::Ended(_)) => LeaseState::Ended,
            Some(State::Unreadable) => LeaseState::Unsure,
            Some(State::Forgetting) | None => LeaseState::Unknown,
        }
    }

    /// A lease whose [`Self::state`] may have changed.
    pub(crate) fn poll_changed(&mut self) -> Option<Name> {
        self.table.poll_changed()
    }

    /// This returns true if the state of any number of leases has just changed.
    pub(crate) fn poll_all_changed(&mut self) -> bool {
        self.restore.drop_expired_doubts(self.clock.now(), &mut self.table)
    }

    /// Stores whether an ended lease still holds anything. The next leader can then tell what is left
    /// over from the ended lease, which it may delete at once, from the objects of a new lease with the same id.
    pub(crate) fn note_holdings(&mut self, id: &Name, holds_anything: bool) {
        if !self.restore.doubts_end(&self.table, id) {
            self.table.set_holdings(id, holds_anything);
        }
    }

    pub(crate) fn on_store_reply(&mut self, env: &mut Env, id: RequestId, reply: Reply) {
        match self.store.on_reply(env, id, reply) {
            Some(StoreEvent::TookOver { leader, is_first_since_restore }) => {
                self.clock.set(leader.clock_ms.into());
                let restored_at = leader.restored_ms.map(Into::into);
                self.restore.take_over(
                    self.clock.now(),
                    self.config.term,
                    restored_at,
                    is_first_since_restore,
                    &mut self.table,
                );
                self.silences = PerChannel {
                    direct: Silence::resume(leader.direct),
                    bridged: Silence::resume(leader.bridged),
                };
                self.bridge_events.push_back(BridgeEvent::TookOver(leader.bridge));
            }
            Some(StoreEvent::Loaded(leases)) => {
                for (id, record, revision) in leases {
                    self.on_loaded(env, &id, record, revision);
                }
            }
            Some(StoreEvent::Committed { revision, writes }) => {
                for (id, record) in writes {
                    self.on_written(env, &id, record, revision);
                }
            }
            Some(StoreEvent::Lost { has_gone_back }) => {
                if has_gone_back {
                    self.restore.remember(self.clock.now(), &self.table);
                }
                self.forget_all(env, &self.store.why_unavailable());
            }
            None => {}
        }
    }

    /// Ends the leases that are due, and writes what has changed. With `leaving`, it writes what is
    /// left and then hands the store over.
    pub(crate) fn work(
        &mut self,
        env: &mut Env,
        bridge: &mut impl Bridge,
        leaving: bool,
        holds_anything: HoldsAnything<'_>,
    ) {
        if self.is_serving(env) && !leaving {
            for channel in Channel::ALL {
                self.silences[channel].review(env, self.clock.now(), self.table.live[channel]);
            }
            self.expire_due(env, bridge, holds_anything);
        }
        self.store.load_next_page(env);
        let is_due = [self.store.heartbeat_due(), self.write_due(bridge)]
            .into_iter()
            .flatten()
            .any(|at| at <= env.now);
        if self.store.can_write() && (is_due || leaving) {
            self.write(env, bridge, leaving, holds_anything);
        } else if !leaving {
            self.store.retry_or_take_over(env);
        }
        let live = self.table.live.direct + self.table.live.bridged;
        if std::mem::replace(&mut self.reported_count, live) != live {
            env.report(Notice::LiveLeases(live));
        }
        env.timers.set(Timer::Leases, Some(self.next_turn(env, bridge, leaving)));
    }

    /// This replica no longer leads. A write that is still in flight cannot land after a successor's.
    pub(crate) fn close(mut self, env: &mut Env, cause: &Cause) {
        self.forget_all(env, cause);
        self.store.close(env);
        env.timers.set(Timer::Leases, None);
        env.report(Notice::LiveLeases(0));
    }

    pub(crate) fn has_left(&self) -> bool {
        self.store.is_handed_over()
    }

    /// Looks at each lease whose time has come. This is where a lease expires.
    fn expire_due(
        &mut self,
        env: &mut Env,
        bridge: &mut impl Bridge,
        holds_anything: HoldsAnything<'_>,
    ) {
        let clock = self.clock.now();
        for _ in 0..REVIEWS_PER_TURN_MAX {
            let Some((id, mut state)) = self.table.pop_due_review(clock) else { return };
            match &mut state {
                State::Live(live) if live.deadline <= clock => {
                    match self.judge_expiry(env, bridge, &id, *live) {
                        Expiry::Expires => {
                            // The lease keeps the etcd revision at which it began. A bridged renewal that races the expiry
                            // then counts as newer than the end, and so it begins a new lease.
                            self.end(env, &id, self.table.since(&id), true, None);
                            continue;
                        }
                        Expiry::Undecided => continue,
                        Expiry::ExtendedTo(deadline) => live.deadline = deadline,
                    }
                }
                State::Ended(ended) if ended.forget_at <= clock => {
                    if holds_anything(&id) || self.awaits_bridge(&id) {
                        ended.forget_at = clock + RELEASE_RECHECK;
                    } else {
                        state = State::Forgetting;
                        self.table.write_soon(&id);
                    }
                }
                _ => {}
            }
            self.table.set(&id, state);
        }
    }

    /// A lease that is past its deadline is spared if its client may have been unable to reach ebb.
    fn judge_expiry(
        &mut self,
        env: &mut Env,
        bridge: &mut impl Bridge,
        id: &Name,
        live: Live,
    ) -> Expiry {
        let clock = self.clock.now();
        let channel = live.channel;
        let by_bridge = match channel {
            Channel::Direct => Expiry::Expires,
            Channel::Bridged => bridge.judge_expiry(env, id, clock, live.deadline, live.term()),
        };
        if by_bridge != Expiry::Expires {
            return by_bridge;
        }
        let extension = self.silences[channel].extension(
            env,
            clock,
            live.term(),
            self.table.live[channel],
            self.config.silence_grace,
        );
        extension.map_or(Expiry::Expires, Expiry::ExtendedTo)
    }

    /// Starts a new term at once, so that the lease cannot expire while its write waits.
    fn renew(&mut self, env: &mut Env, id: &Name, live: Live) {
        self.table.set(id, State::Live(live.renewed(self.clock.now())));
        self.silences[live.channel].on_renewal(env, self.clock.now(), live.term());
    }

    /// The id must have passed [`Self::check_vacant`].
    fn create(
        &mut self,
        env: &mut Env,
        id: &Name,
        since: Since,
        seconds: Option<NonZeroU32>,
        channel: Channel,
    ) {
        let clock = self.clock.now();
        let seconds = seconds.unwrap_or(self.default_term());
        // Every JSON reader keeps a number of 53 bits whole.
        let nonce = env.random.u64(..1 << 53);
        let live = Live { seconds, deadline: clock, nonce, channel, stored: None };
        self.table.begin_or_end(id, State::Live(live.renewed(clock)), since);
        self.silences[channel].on_renewal(env, clock, live.term());
        self.table.mark_changed(id);
    }

    fn end(&mut self, env: &mut Env, id: &Name, since: Since, expired: bool, trace: Option<Name>) {
        let live = self.table.live(id);
        // If the bridge is off for the moment, it must still learn of this end when it is back.
        let awaits_bridge =
            self.config.has_bridge() || live.is_some_and(|live| live.channel == Channel::Bridged);
        self.table.begin_or_end(
            id,
            State::Ending { seconds: live.map(|live| live.seconds), awaits_bridge },
            since,
        );
        if self.config.has_bridge() {
            self.bridge_events
                .push_back(BridgeEvent::Ending { lease: id.clone(), trace: trace.clone() });
        }
        env.report(Notice::LeaseEnded { lease: id.clone(), expired, trace });
    }

    /// Checks that a new lease may have an id that no live one has.
    fn check_vacant(&self, id: &str, holds_anything: HoldsAnything<'_>) -> Result<(), Cause> {
        match self.table.state(id) {
            Some(State::Unreadable) => Err(unreadable(id)),
            Some(State::Ended(_)) if !holds_anything(id) && !self.awaits_bridge(id) => Ok(()),
            Some(State::Ending { .. } | State::Ended(_)) => Err(Cause::new(
                Reason::Conflict,
                format!("lease {id} has ended, and what it held is still being released"),
            )),
            _ => self.check_room(id),
        }
    }

    fn check_room(&self, id: &str) -> Result<(), Cause> {
        if self.table.len() < LEASES_MAX || self.table.state(id).is_some() {
            return Ok(());
        }
        Err(Cause::new(
            Reason::Overloaded,
            format!("there are {LEASES_MAX} leases, live or ended within the hour"),
        ))
    }

    /// Whether the bridge has yet to confirm that it has released what this ended lease held.
    fn awaits_bridge(&self, id: &str) -> bool {
        self.config.has_bridge() && self.table.state(id).is_some_and(State::awaits_bridge)
    }

    /// Whether ending the lease again would add nothing. Behind a bridge, its client may have been
    /// given new things since the last release.
    fn second_end_is_redundant(&self, id: &str) -> bool {
        matches!(self.table.state(id), Some(State::Ending { .. } | State::Ended(_)))
            && (!self.config.has_bridge() || self.awaits_bridge(id))
    }

    fn default_term(&self) -> NonZeroU32 {
        let seconds = u32::try_from(self.config.term.as_secs()).unwrap_or(u32::MAX);
        NonZeroU32::new(seconds.min(TERM_SECONDS_MAX)).unwrap_or(NonZeroU32::MIN)
    }

    fn forget_all(&mut self, env: &mut Env, cause: &Cause) {
        self.table = Table::default();
        self.bridge_events.push_back(BridgeEvent::SteppedDown);
        for channel in Channel::ALL {
            self.silences[channel].end(env, "this ebb no longer holds expiry back");
        }
        self.fail_callers(env, cause);
    }

    fn write_due(&self, bridge: &impl Bridge) -> Option<Time> {
        let unwritten = self.table.unwritten();
        if self.table.has_urgent_write()
            || unwritten >= Batch::LEASES_MAX
            || bridge.has_keys_to_discard()
        {
            Some(Time::ZERO)
        } else if unwritten > 0 {
            Some(self.next_renewal_write)
        } else {
            None
        }
    }

    fn next_turn(&self, env: &Env, bridge: &impl Bridge, leaving: bool) -> Time {
        // There is always a timer within a second, because a late timer is how a frozen process finds out.
        let next_second = Time::ZERO + Duration::from_secs((env.now - Time::ZERO).as_secs() + 1);
        let review = match self.table.next_review() {
            Some(at) if self.is_serving(env) && !leaving => {
                Some(self.clock.real_time_of(at, env.now))
            }
            _ => None,
        };
        let writes =
            [self.store.heartbeat_due(), self.write_due(bridge), self.store.next_page_due()];
        writes
            .into_iter()
            .flatten()
            .filter(|&at| at > env.now)
            .chain(review)
            .fold(next_second, Time::min)
    }

    fn write(
        &mut self,
        env: &mut Env,
        bridge: &mut impl Bridge,
        leaving: bool,
        holds_anything: HoldsAnything<'_>,
    ) {
        let mut batch = Batch::default();
        while batch.has_room_for_a_lease()
            && let Some((id, record)) =
                self.table.next_write(self.clock.now(), self.config.has_bridge(), holds_anything)
        {
            batch.consumed.extend(bridge.take_key_consumed_by(&id));
            batch.leases.push((id, record));
        }
        let room = batch.room();
        batch.consumed.extend(std::iter::from_fn(|| bridge.take_key_to_discard()).take(room));
        let leader = Leader {
            holder: None,
            clock_ms: self.clock.now().into(),
            direct: self.silences.direct.stored(),
            bridged: self.silences.bridged.stored(),
            bridge: bridge.checkpoint(self.table.writes_begun()),
            restored_ms: self.restore.at.map(Into::into),
        };
        if !batch.leases.is_empty() {
            self.next_renewal_write = env.now + RENEWAL_GAP;
        }
        let resigns = leaving && batch.leases.is_empty();
        self.store.write(env, leader, batch, resigns);
    }

    fn on_written(&mut self, env: &mut Env, id: &Name, record: Option<Record>, revision: i64) {
        for call in self.table.on_written(id, record, revision) {
            if let Some(&wait) = self.callers.get(&call) {
                self.answer_if_durable(env, call, id, wait);
            }
        }
        self.tell_bridge_of_stored_end(id);
        if !matches!(record, Some(Record::Live { .. })) {
            self.table.mark_changed(id);
        }
    }

    fn on_loaded(&mut self, env: &mut Env, id: &Name, record: Option<Record>, revision: i64) {
        // What this process remembers from before a restore is newer than the store.
        if self.table.live(id).is_some() {
            return;
        }
        if record.is_none() {
            env.report(Notice::UnreadableLease(id.clone()));
        }
        self.table.load(id, record, revision);
        self.restore.on_loaded(self.clock.now(), &mut self.table, id, record);
        self.tell_bridge_of_stored_end(id);
    }

    fn tell_bridge_of_stored_end(&mut self, id: &Name) {
        if matches!(self.table.state(id), Some(State::Ended(_))) && self.awaits_bridge(id) {
            self.bridge_events.push_back(BridgeEvent::EndStored(id.clone()));
        }
    }
}

fn unreadable(id: &str) -> Cause {
    Cause::new(Reason::Conflict, format!("the key of lease {id} is damaged, or of a newer version"))
}
