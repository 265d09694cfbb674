//! The leases in memory: the state of each, when each must be looked at again, and which of them have
//! yet to be written to the store.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::num::NonZeroU32;
use std::ops::{Bound, Index, IndexMut};
use std::time::Duration;

use slab::Slab;

use super::record::{Record, Since};
use super::{HoldsAnything, WINDOW};
use crate::api::Name;
use crate::{CallId, LeaseOptions, Time};

/// How long the record of an end is kept, for objects that get the lease's label late.
const REMEMBERED: Duration = Duration::from_secs(3600);

/// All times here are on the lease clock.
#[derive(Default)]
pub(super) struct Table {
    /// The leases are kept apart from their index, because the nodes of a B-tree are half empty.
    leases: Slab<Lease>,
    slots: BTreeMap<Name, u32>,
    /// The callers who wait for each lease's next write.
    callers: BTreeMap<Name, Vec<CallId>>,
    /// When to look at each lease again. A renewal leaves the entry as it is, and it is moved when it is due.
    reviews: BTreeSet<(Time, Name)>,
    unwritten: VecDeque<Name>,
    /// That queue holds something more urgent than renewals.
    urgent: bool,
    /// How many leases have left that queue.
    taken: usize,
    /// The leases whose holders must look at their state again.
    changed: Vec<Name>,
    /// The number of live leases.
    pub(super) live: PerChannel<usize>,
    /// How many of those are renewed by use.
    pub(super) renewed_on_use: usize,
}

/// How a lease's renewals reach ebb. Each channel can fail on its own.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Channel {
    /// The client calls ebb's API.
    Direct,
    /// A [bridge](super::bridge) passes them on.
    Bridged,
}

impl Channel {
    pub(super) const ALL: [Self; 2] = [Self::Direct, Self::Bridged];
}

#[derive(Default)]
pub(super) struct PerChannel<T> {
    pub(super) direct: T,
    pub(super) bridged: T,
}

impl<T> Index<Channel> for PerChannel<T> {
    type Output = T;

    fn index(&self, channel: Channel) -> &T {
        match channel {
            Channel::Direct => &self.direct,
            Channel::Bridged => &self.bridged,
        }
    }
}

impl<T> IndexMut<Channel> for PerChannel<T> {
    fn index_mut(&mut self, channel: Channel) -> &mut T {
        match channel {
            Channel::Direct => &mut self.direct,
            Channel::Bridged => &mut self.bridged,
        }
    }
}

/// There can be millions of these, so each byte counts.
pub(super) struct Lease {
    state: State,
    review: Time,
    unwritten: bool,
    /// It has begun or ended since its last write left, so that write says nothing of it.
    began_or_ended: bool,
    since: Since,
}

#[derive(Clone, Copy)]
pub(super) enum State {
    Live(Live),
    /// The end has been decided, but it is not stored yet.
    Ending {
        seconds: Option<NonZeroU32>,
        awaits_bridge: bool,
        /// It is to become [`Self::Kept`], and not [`Self::Ended`].
        kept_until: Option<Time>,
    },
    /// It has ended, and what it held is released at this time.
    Kept(Time),
    Ended(Ended),
    /// Its key is about to be deleted.
    Forgetting,
    /// Its key cannot be decoded, and is left as it is.
    Unreadable,
}

#[derive(Clone, Copy)]
pub(super) struct Ended {
    pub(super) forget_at: Time,
    /// The term that it had, if that is known.
    pub(super) seconds: Option<NonZeroU32>,
    pub(super) awaits_bridge: bool,
    pub(super) holdings: Holdings,
}

/// Whether an ended lease still holds any objects, according to its record.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Holdings {
    Some,
    None,
    /// An earlier leader wrote that there were none.
    NoneBeforeTakeover,
}

impl From<bool> for Holdings {
    fn from(holds_any: bool) -> Self {
        if holds_any { Self::Some } else { Self::None }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Live {
    pub(super) seconds: NonZeroU32,
    pub(super) deadline: Time,
    pub(super) nonce: u64,
    pub(super) channel: Channel,
    pub(super) options: LeaseOptions,
    /// The term and the ceiling that are in the store.
    pub(super) stored: Option<(NonZeroU32, Time)>,
}

impl Live {
    pub(super) fn term(self) -> Duration {
        Duration::from_secs(self.seconds.get().into())
    }

    /// A deadline only ever moves forward.
    pub(super) fn renewed(self, clock: Time) -> Self {
        Self { deadline: self.deadline.max(clock + self.term()), ..self }
    }

    /// Whether a successor would honour a renewal that is acknowledged now.
    pub(super) fn is_below_ceiling(self, clock: Time) -> bool {
        self.stored.is_some_and(|(seconds, ceiling)| {
            seconds == self.seconds && self.needs(clock) <= ceiling
        })
    }

    /// Its record, with a ceiling that allows for a renewal at this time.
    fn record(self, renewed_at: Time, since: Since) -> Record {
        Record::Live {
            ttl_seconds: self.seconds,
            ceiling_ms: self.ceiling(renewed_at).into(),
            nonce: self.nonce,
            is_bridged: self.channel == Channel::Bridged,
            since,
            options: self.options,
        }
    }

    /// The ceiling that a renewal needs now. It has a margin, because a successor's clock may run up to 1% fast.
    fn needs(self, clock: Time) -> Time {
        clock + self.term() + self.term() / 50
    }

    /// The ceiling to store. It is so far ahead that most renewals need no write, and that the write cannot outlast it.
    fn ceiling(self, clock: Time) -> Time {
        let ceiling =
            (clock + self.term() * 2).max(self.needs(clock) + WINDOW + Duration::from_millis(1));
        let stored = self.stored.map_or(Time::ZERO, |(_, stored)| stored);
        // A deadline that was inherited has its margin already, and restarts must not add to it.
        let margin =
            if self.deadline > stored { (self.deadline - clock) / 50 } else { Duration::ZERO };
        ceiling.max(self.deadline + margin).max(stored)
    }
}

impl State {
    pub(super) fn stored(record: Option<Record>) -> Self {
        match record {
            Some(Record::Live { ttl_seconds, ceiling_ms, nonce, is_bridged, options, .. }) => {
                Self::Live(Live {
                    channel: if is_bridged { Channel::Bridged } else { Channel::Direct },
                    seconds: ttl_seconds,
                    deadline: ceiling_ms.into(),
                    nonce,
                    options,
                    stored: Some((ttl_seconds, ceiling_ms.into())),
                })
            }
            Some(Record::Ended { ended_ms, ttl_seconds, awaits_bridge, holding, .. }) => {
                Self::Ended(Ended {
                    seconds: ttl_seconds,
                    forget_at: Time::from(ended_ms) + REMEMBERED,
                    awaits_bridge,
                    holdings: holding.into(),
                })
            }
            Some(Record::Kept { until_ms, .. }) => Self::Kept(until_ms.into()),
            None => Self::Unreadable,
        }
    }

    pub(super) fn awaits_bridge(self) -> bool {
        matches!(
            self,
            Self::Ending { awaits_bridge: true, .. }
                | Self::Ended(Ended { awaits_bridge: true, .. })
        )
    }

    /// Whether it has ended, or is ending, without being released.
    pub(super) fn is_kept(self) -> bool {
        matches!(self, Self::Kept(_) | Self::Ending { kept_until: Some(_), .. })
    }

    fn review_at(self) -> Time {
        match self {
            Self::Live(live) => live.deadline,
            Self::Kept(until) => until,
            Self::Ended(ended) => ended.forget_at,
            Self::Ending { .. } | Self::Forgetting | Self::Unreadable => Time::NEVER,
        }
    }
}

impl Table {
    pub(super) fn len(&self) -> usize {
        self.leases.len()
    }

    pub(super) fn state(&self, id: &str) -> Option<State> {
        self.get(id).map(|lease| lease.state)
    }

    pub(super) fn live(&self, id: &str) -> Option<Live> {
        if let Some(State::Live(live)) = self.state(id) { Some(live) } else { None }
    }

    pub(super) fn mark_changed(&mut self, id: &Name) {
        self.changed.push(id.clone());
    }

    pub(super) fn poll_changed(&mut self) -> Option<Name> {
        self.changed.pop()
    }

    pub(super) fn set_holdings(&mut self, id: &Name, holds_anything: bool) {
        if let Some(State::Ended(ended)) = self.state(id)
            && holds_anything != (ended.holdings == Holdings::Some)
        {
            self.set(id, State::Ended(Ended { holdings: holds_anything.into(), ..ended }));
            self.write_soon(id);
        }
    }

    pub(super) fn after(&self, id: Option<Name>) -> impl Iterator<Item = (&Name, State)> {
        let start = id.map_or(Bound::Unbounded, Bound::Excluded);
        let slots = self.slots.range::<Name, _>((start, Bound::Unbounded));
        slots.map(|(id, &slot)| (id, self.leases[slot as usize].state))
    }

    /// Whether what happened at this revision came before the lease began or ended.
    pub(super) fn is_stale(&self, id: &str, revision: i64) -> bool {
        self.get(id).is_some_and(|lease| lease.since.is_none_or(|since| revision <= since))
    }

    pub(super) fn since(&self, id: &str) -> Since {
        self.get(id).map_or(Some(0), |lease| lease.since)
    }

    /// Handles a key that was last written at this revision.
    pub(super) fn load(&mut self, id: &Name, record: Option<Record>, revision: i64) {
        let since = match record {
            Some(Record::Live { since, .. } | Record::Ended { since, .. }) => since,
            _ => None,
        };
        let mut state = State::stored(record);
        if let State::Ended(Ended { holdings: holdings @ Holdings::None, .. }) = &mut state {
            *holdings = Holdings::NoneBeforeTakeover;
        }
        self.set(id, state).since = since.or(Some(revision));
    }

    pub(super) fn begin_or_end(&mut self, id: &Name, state: State, since: Since) {
        let lease = self.set(id, state);
        lease.began_or_ended = true;
        lease.since = since;
        self.write_soon(id);
    }

    pub(super) fn set(&mut self, id: &Name, state: State) -> &mut Lease {
        let slot = *self.slots.entry(id.clone()).or_insert_with(|| {
            let blank = Lease {
                state: State::Forgetting,
                review: Time::NEVER,
                unwritten: false,
                began_or_ended: false,
                since: None,
            };
            self.leases.insert(blank).try_into().expect("there is no room for billions")
        });
        let lease = &mut self.leases[slot as usize];
        if let State::Live(before) = std::mem::replace(&mut lease.state, state) {
            self.live[before.channel] -= 1;
            self.renewed_on_use -= usize::from(before.options.renew_on_use);
        }
        if let State::Live(after) = state {
            self.live[after.channel] += 1;
            self.renewed_on_use += usize::from(after.options.renew_on_use);
        }
        let wanted = state.review_at();
        if wanted < lease.review || wanted == Time::NEVER {
            let before = std::mem::replace(&mut lease.review, wanted);
            if before < Time::NEVER {
                self.reviews.remove(&(before, id.clone()));
            }
            if wanted < Time::NEVER {
                self.reviews.insert((wanted, id.clone()));
            }
        }
        lease
    }

    /// Queues a lease for a batch that is to leave as soon as it can.
    pub(super) fn write_soon(&mut self, id: &Name) {
        self.enqueue(id);
        self.urgent = true;
    }

    pub(super) fn await_write(&mut self, id: &Name, call: CallId) {
        self.enqueue(id);
        self.callers.entry(id.clone()).or_default().push(call);
    }

    pub(super) fn unwritten(&self) -> usize {
        self.unwritten.len()
    }

    pub(super) fn has_urgent_write(&self) -> bool {
        self.urgent
    }

    pub(super) fn writes_begun(&self) -> usize {
        self.taken
    }

    /// Removes the next lease from the queue, with the record to store for it. No record means a deletion.
    pub(super) fn next_write(
        &mut self,
        clock: Time,
        with_since: bool,
        holds_anything: HoldsAnything<'_>,
    ) -> Option<(Name, Option<Record>)> {
        loop {
            let id = self.unwritten.pop_front()?;
            self.taken += 1;
            self.urgent &= !self.unwritten.is_empty();
            let Some(lease) = self.get_mut(&id) else { continue };
            lease.unwritten = false;
            lease.began_or_ended = false;
            let since = if with_since { lease.since } else { None };
            let record = match lease.state {
                State::Live(live) => Some(live.record(clock, since)),
                State::Ending { kept_until: Some(until), .. } | State::Kept(until) => {
                    Some(Record::Kept { ended_ms: clock.into(), until_ms: until.into() })
                }
                State::Ending { seconds, awaits_bridge, kept_until: None } => Some(Record::Ended {
                    ttl_seconds: seconds,
                    ended_ms: clock.into(),
                    awaits_bridge,
                    holding: holds_anything(&id),
                    since,
                }),
                State::Ended(Ended { forget_at, seconds, awaits_bridge, holdings }) => {
                    let ended = Time::ZERO + (forget_at - Time::ZERO).saturating_sub(REMEMBERED);
                    Some(Record::Ended {
                        ended_ms: ended.into(),
                        ttl_seconds: seconds,
                        awaits_bridge,
                        holding: holdings == Holdings::Some,
                        since,
                    })
                }
                State::Forgetting => None,
                State::Unreadable => continue,
            };
            return Some((id, record));
        }
    }

    /// A record that covers an earlier renewal of a live lease. It is for a store in which that costs nothing more.
    pub(super) fn record_of_renewal(&self, id: &str, renewed_at: Time) -> Option<Record> {
        let lease = self.get(id).filter(|lease| !lease.unwritten)?;
        let State::Live(live @ Live { stored: Some(_), .. }) = lease.state else { return None };
        Some(live.record(renewed_at, None))
    }

    /// Notes that a write is durable, and returns the callers who waited for it.
    pub(super) fn on_written(
        &mut self,
        id: &Name,
        record: Option<Record>,
        revision: i64,
    ) -> Vec<CallId> {
        let Some(lease) = self.get_mut(id).filter(|lease| !lease.began_or_ended) else {
            return Vec::new();
        };
        lease.since.get_or_insert(revision);
        match (lease.state, record) {
            (State::Live(live), Some(Record::Live { ttl_seconds, ceiling_ms, options, .. }))
                if options == live.options =>
            {
                let stored = Some((ttl_seconds, ceiling_ms.into()));
                lease.state = State::Live(Live { stored, ..live });
            }
            (State::Ending { .. }, Some(Record::Kept { .. } | Record::Ended { .. })) => {
                _ = self.set(id, State::stored(record))
            }
            (State::Forgetting, None) if !lease.unwritten => {
                _ = self.slots.remove(id).map(|slot| self.leases.remove(slot as usize))
            }
            _ => {}
        }
        self.callers.remove(id).unwrap_or_default()
    }

    pub(super) fn next_review(&self) -> Option<Time> {
        self.reviews.first().map(|&(at, _)| at)
    }

    /// Returns a lease that must be looked at now. It gets another review when it is next [set](Self::set).
    pub(super) fn pop_due_review(&mut self, clock: Time) -> Option<(Name, State)> {
        if self.next_review()? > clock {
            return None;
        }
        let (_, id) = self.reviews.pop_first()?;
        let lease = self.get_mut(&id).expect("a review is of a known lease");
        lease.review = Time::NEVER;
        let state = lease.state;
        Some((id, state))
    }

    fn enqueue(&mut self, id: &Name) {
        let lease = self.get_mut(id).expect("only a known lease is written");
        if !std::mem::replace(&mut lease.unwritten, true) {
            self.unwritten.push_back(id.clone());
        }
    }

    fn get(&self, id: &str) -> Option<&Lease> {
        Some(&self.leases[*self.slots.get(id)? as usize])
    }

    fn get_mut(&mut self, id: &str) -> Option<&mut Lease> {
        Some(&mut self.leases[*self.slots.get(id)? as usize])
    }
}
