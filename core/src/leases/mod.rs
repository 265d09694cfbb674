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
mod migration;
mod restore;
mod silence;
mod store;
mod table;
mod writes;

use std::collections::{BTreeMap, VecDeque};
use std::num::NonZeroU32;
use std::time::Duration;

pub(crate) use bridge::{Bridge, BridgeEvent, Bridged, Expiry, Passed};
use calls::Wait;
pub(crate) use calls::{LeaseCall, check_id};
use clock::Clock;
pub use migration::{MigrationIo, migrate_leases};
use restore::Restore;
use silence::Silence;
use store::record::{Record, Since};
pub(crate) use store::{LEADER_ANNOTATION, LOAD_PAGE, WINDOW, record};
use store::{Store, StoreEvent};
use table::{Channel, Live, PerChannel, State, Table};

use crate::api::{self, Kind, Name, RequestId};
use crate::base::{Env, Timer};
use crate::etcd::Reply;
use crate::kube::Event;
use crate::{CallId, Cause, LeaseConfig, LeaseOptions, LeaseState, Notice, Reason, Time};

const TERM_SECONDS_MAX: u32 = 30 * 24 * 3600;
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
    /// A write that can wait does not leave before this time.
    next_write: Time,
    /// The leases that have been renewed since the last write to the cluster's API, and when on the lease clock.
    renewed: BTreeMap<Name, Time>,
    /// When there was last a reason to keep the store from going dormant.
    last_needed: Time,
    /// The request to the cluster's API that is in flight for the store.
    kubernetes_request: Option<RequestId>,
    /// The calls that wait for a dormant store to be taken over, in the order of their arrival.
    deferred: Vec<(CallId, LeaseCall)>,
    /// The callers who wait for a write.
    callers: BTreeMap<CallId, Wait>,
    bridge_events: VecDeque<BridgeEvent>,
    /// The number of live leases that was last reported.
    reported_count: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Ending {
    Expired,
    Asked,
    /// What it holds is not kept, or no longer.
    Released,
}

/// How a live lease stands.
pub(crate) struct TimeLeft {
    pub(crate) term: Duration,
    pub(crate) left: Duration,
    pub(crate) renews_on_use: bool,
}

impl Leases {
    /// `known_revision` is a revision of the store that an earlier leader is known to have written, or 0.
    pub(crate) fn new(env: &mut Env, config: LeaseConfig, known_revision: i64) -> Self {
        Self {
            store: Store::new(env, &config, known_revision),
            config,
            table: Table::default(),
            clock: Clock::new(env.now),
            restore: Restore::default(),
            silences: PerChannel::default(),
            next_write: env.now,
            renewed: BTreeMap::new(),
            last_needed: env.now,
            kubernetes_request: None,
            deferred: Vec::new(),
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
        if self.is_serving(env) || self.is_dormant() {
            Ok(())
        } else {
            Err(self.store.why_unavailable())
        }
    }

    /// Whether no lease is live, and nothing is written until that changes.
    pub(crate) fn is_dormant(&self) -> bool {
        self.store.is_dormant()
    }

    /// An object names the lease. That may be a reason to load the store, even if it is dormant or soon will be.
    pub(crate) fn look_up(&mut self, env: &mut Env, id: &str) {
        let has_ended = matches!(self.table.state(id), Some(State::Ended(_)));
        if self.is_dormant() && (has_ended || !self.is_leading()) {
            self.wake(env);
        } else if !self.is_leading() {
            self.store.want();
        }
    }

    /// Whether the lease has ended, and by its record holds nothing any more.
    pub(crate) fn is_released(&self, id: &str) -> bool {
        matches!(self.table.state(id), Some(State::Ended(ended)) if ended.holdings != table::Holdings::Some)
    }

    pub(crate) fn time_left(&self, id: &str) -> Option<TimeLeft> {
        let live = self.table.live(id)?;
        Some(TimeLeft {
            term: live.term(),
            left: live.deadline - self.clock.now(),
            renews_on_use: live.options.renew_on_use,
        })
    }

    pub(crate) fn has_any_renewed_on_use(&self) -> bool {
        self.table.renewed_on_use > 0
    }

    /// A workload that the lease holds has been used. This returns true if that has renewed the lease.
    pub(crate) fn renew_for_use(&mut self, env: &mut Env, id: &Name) -> bool {
        let Some(live) =
            self.table.live(id).filter(|it| it.options.renew_on_use && self.is_serving(env))
        else {
            return false;
        };
        self.renew(env, id, live);
        if !live.is_below_ceiling(self.clock.now()) {
            self.table.write_soon(id);
            env.timers.set(Timer::Leases, Some(env.now));
        }
        true
    }

    pub(crate) fn state(&self, id: &str) -> LeaseState {
        match self.table.state(id) {
            _ if !self.is_leading() || self.restore.doubts_end(&self.table, id) => {
                LeaseState::Unsure
            }
            Some(State::Live(_) | State::Ending { .. }) => LeaseState::Live,
            Some(State::Kept(_)) => LeaseState::Kept,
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

    /// Passes on the store's next request, if the leases are kept in the cluster's API.
    pub(crate) fn send_to_kubernetes(&mut self, send: impl FnOnce(api::Request) -> RequestId) {
        if let Some(request) =
            self.store.backend_mut().kubernetes().and_then(|it| it.poll_request())
        {
            self.kubernetes_request = Some(send(request));
        }
    }

    pub(crate) fn on_kubernetes_event(&mut self, env: &mut Env, event: &Event) {
        match event {
            Event::Changed(Kind::LeaseFence, fence) if self.store.is_woken_by(fence) => {
                self.wake(env)
            }
            Event::Finished(id, outcome) if self.kubernetes_request == Some(*id) => {
                let store = self.store.backend_mut().kubernetes();
                if let Some((id, reply)) = store.and_then(|it| it.on_outcome(outcome)) {
                    self.on_store_reply(env, id, reply);
                }
            }
            _ => {}
        }
    }

    pub(crate) fn on_store_reply(&mut self, env: &mut Env, id: RequestId, reply: Reply) {
        match self.store.on_reply(env, id, reply) {
            Some(StoreEvent::TookOver { leader, is_first_since_restore }) => {
                self.clock.set(leader.clock_ms.into());
                self.last_needed = env.now;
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
        self.resume_deferred_calls(env, holds_anything);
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
                            self.end(env, &id, self.table.since(&id), Ending::Expired, None);
                            continue;
                        }
                        Expiry::Undecided => continue,
                        Expiry::ExtendedTo(deadline) => live.deadline = deadline,
                    }
                }
                State::Kept(until) if *until <= clock => {
                    self.end(env, &id, None, Ending::Released, None);
                    continue;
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
        if self.store.backend().is_kubernetes() {
            self.renewed.insert(id.clone(), self.clock.now());
        }
    }

    /// The store is dormant, and is needed again.
    fn wake(&mut self, env: &mut Env) {
        self.store.wake();
        self.table = Table::default();
        self.last_needed = env.now;
        env.timers.set(Timer::Leases, Some(env.now));
    }

    /// The id must have passed [`Self::check_vacant`].
    fn create(
        &mut self,
        env: &mut Env,
        id: &Name,
        since: Since,
        (seconds, options): (Option<NonZeroU32>, LeaseOptions),
        channel: Channel,
    ) {
        let clock = self.clock.now();
        let seconds = seconds.unwrap_or(self.default_term());
        // Every JSON reader keeps a number of 53 bits whole.
        let nonce = env.random.u64(..1 << 53);
        let live = Live { seconds, deadline: clock, nonce, channel, options, stored: None };
        self.table.begin_or_end(id, State::Live(live.renewed(clock)), since);
        self.silences[channel].on_renewal(env, clock, live.term());
        self.table.mark_changed(id);
    }

    fn end(&mut self, env: &mut Env, id: &Name, since: Since, how: Ending, trace: Option<Name>) {
        let live = self.table.live(id);
        // If the bridge is off for the moment, it must still learn of this end when it is back.
        let awaits_bridge =
            self.config.has_bridge() || live.is_some_and(|live| live.channel == Channel::Bridged);
        let keep_seconds = live.map_or(0, |live| live.options.keep_seconds);
        let keeps = keep_seconds > 0 && how != Ending::Released && !awaits_bridge;
        let kept_until = keeps.then(|| self.clock.now() + Duration::from_secs(keep_seconds.into()));
        let has_been_reported = self.table.state(id).is_some_and(State::is_kept);
        let seconds = live.map(|live| live.seconds);
        self.table.begin_or_end(id, State::Ending { seconds, awaits_bridge, kept_until }, since);
        if self.config.has_bridge() {
            self.bridge_events
                .push_back(BridgeEvent::Ending { lease: id.clone(), trace: trace.clone() });
        }
        if !has_been_reported {
            env.report(Notice::LeaseEnded {
                lease: id.clone(),
                expired: how == Ending::Expired,
                trace,
            });
        }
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
        let most = self.store.backend().records_max();
        if self.table.len() < most || self.table.state(id).is_some() {
            return Ok(());
        }
        Err(Cause::new(
            Reason::Overloaded,
            format!(
                "there are {most} leases, live or ended within the hour, which is all that ebb keeps in {}",
                self.store.backend().name()
            ),
        ))
    }

    /// Whether the bridge has yet to confirm that it has released what this ended lease held.
    fn awaits_bridge(&self, id: &str) -> bool {
        self.config.has_bridge() && self.table.state(id).is_some_and(State::awaits_bridge)
    }

    /// Whether ending the lease again would add nothing. Behind a bridge, its client may have been
    /// given new things since the last release.
    fn second_end_is_redundant(&self, id: &str) -> bool {
        matches!(
            self.table.state(id),
            Some(State::Ending { .. } | State::Kept(_) | State::Ended(_))
        ) && (!self.config.has_bridge() || self.awaits_bridge(id))
    }

    fn default_term(&self) -> NonZeroU32 {
        let seconds = u32::try_from(self.config.term.as_secs()).unwrap_or(u32::MAX);
        NonZeroU32::new(seconds.min(TERM_SECONDS_MAX)).unwrap_or(NonZeroU32::MIN)
    }

    fn forget_all(&mut self, env: &mut Env, cause: &Cause) {
        self.table = Table::default();
        self.renewed.clear();
        self.bridge_events.push_back(BridgeEvent::SteppedDown);
        for channel in Channel::ALL {
            self.silences[channel].end(env, "this ebb no longer holds expiry back");
        }
        self.fail_callers(env, cause);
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
