//! The leases in memory, and which of them etcd has yet to be told of.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::num::NonZeroU32;
use std::ops::Bound;
use std::time::Duration;

use slab::Slab;

use super::fence::WINDOW;
use super::record::{Record, Since};
use crate::api::Name;
use crate::{CallId, Time};

/// How long the record of an end is kept, for Functions that arrive late.
const REMEMBERED: Duration = Duration::from_secs(3600);

/// All times here are on the lease clock.
#[derive(Default)]
pub(super) struct Table {
    /// Apart from their index, since the nodes of a tree are half empty.
    leases: Slab<Lease>,
    slots: BTreeMap<Name, u32>,
    /// Those who wait for a lease's next write.
    callers: BTreeMap<Name, Vec<CallId>>,
    /// When to look at each again. A renewal leaves its entry, which is moved when it comes up.
    reviews: BTreeSet<(Time, Name)>,
    unwritten: VecDeque<Name>,
    /// That line has more in it than renewals.
    urgent: bool,
    /// How many have left it.
    taken: usize,
    /// How many live leases are not jobs, and how many are.
    pub(super) live: [usize; 2],
}

/// There are millions, so each byte counts.
pub(super) struct Lease {
    state: State,
    review: Time,
    unwritten: bool,
    /// It has begun or ended since its last write left, so that write says nothing of it.
    turned: bool,
    since: Since,
}

#[derive(Clone, Copy)]
pub(super) enum State {
    Live(Live),
    /// It has been decided, and is not yet durable.
    Ending {
        seconds: Option<NonZeroU32>,
        killing: bool,
    },
    Ended {
        forget_at: Time,
        /// The term that it had, if that is known.
        seconds: Option<NonZeroU32>,
        killing: bool,
        holdings: Holdings,
    },
    Forgetting,
    /// Its key is left as it is.
    Unreadable,
}

/// Whether Functions still name an ended lease, as its record says.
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
    /// It is one of openYuanrong's.
    pub(super) job: bool,
    /// The term and the ceiling that are in etcd.
    pub(super) stored: Option<(NonZeroU32, Time)>,
}

impl Live {
    pub(super) fn term(self) -> Duration {
        Duration::from_secs(self.seconds.get().into())
    }

    /// Whether a successor would honour a renewal that is acknowledged now.
    pub(super) fn is_covered(self, clock: Time) -> bool {
        self.stored.is_some_and(|(seconds, ceiling)| {
            seconds == self.seconds && self.needs(clock) <= ceiling
        })
    }

    /// A successor's clock may run up to 1% fast.
    fn needs(self, clock: Time) -> Time {
        clock + self.term() + self.term() / 50
    }

    /// Far enough ahead that most renewals need no write, and that the write itself cannot outlast it.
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
            Some(Record::Live { ttl_seconds, ceiling_ms, nonce, job, .. }) => Self::Live(Live {
                job,
                seconds: ttl_seconds,
                deadline: ceiling_ms.into(),
                nonce,
                stored: Some((ttl_seconds, ceiling_ms.into())),
            }),
            Some(Record::Ended { ended_ms, ttl_seconds, killing, holding, .. }) => Self::Ended {
                seconds: ttl_seconds,
                forget_at: Time::from(ended_ms) + REMEMBERED,
                killing,
                holdings: holding.into(),
            },
            None => Self::Unreadable,
        }
    }

    fn review_at(self) -> Time {
        match self {
            Self::Live(live) => live.deadline,
            Self::Ended { forget_at, .. } => forget_at,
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

    /// Takes a key that was last written at this revision.
    pub(super) fn load(&mut self, id: &Name, record: Option<Record>, revision: i64) {
        let since =
            record.and_then(|(Record::Live { since, .. } | Record::Ended { since, .. })| since);
        let mut state = State::stored(record);
        if let State::Ended { holdings: holdings @ Holdings::None, .. } = &mut state {
            *holdings = Holdings::NoneBeforeTakeover;
        }
        self.set(id, state).since = since.or(Some(revision));
    }

    /// Begins or ends a lease.
    pub(super) fn turn(&mut self, id: &Name, state: State, since: Since) {
        let lease = self.set(id, state);
        (lease.turned, lease.since) = (true, since);
        self.write_soon(id);
    }

    pub(super) fn set(&mut self, id: &Name, state: State) -> &mut Lease {
        let slot = *self.slots.entry(id.clone()).or_insert_with(|| {
            let blank = Lease {
                state: State::Forgetting,
                review: Time::NEVER,
                unwritten: false,
                turned: false,
                since: None,
            };
            self.leases.insert(blank).try_into().expect("there is no room for billions")
        });
        let lease = &mut self.leases[slot as usize];
        if let State::Live(before) = std::mem::replace(&mut lease.state, state) {
            self.live[usize::from(before.job)] -= 1;
        }
        if let State::Live(after) = state {
            self.live[usize::from(after.job)] += 1;
        }
        let wanted = state.review_at();
        if wanted < lease.review || wanted == Time::NEVER {
            let before = std::mem::replace(&mut lease.review, wanted);
            if before < Time::NEVER {
                self.reviews.remove(&(before, id.clone()));
            }
            self.reviews.extend((wanted < Time::NEVER).then(|| (wanted, id.clone())));
        }
        lease
    }

    /// Puts a lease in line for a batch that is to leave as soon as it can.
    pub(super) fn write_soon(&mut self, id: &Name) {
        self.line_up(id);
        self.urgent = true;
    }

    pub(super) fn await_write(&mut self, id: &Name, call: CallId) {
        self.line_up(id);
        self.callers.entry(id.clone()).or_default().push(call);
    }

    pub(super) fn unwritten(&self) -> usize {
        self.unwritten.len()
    }

    pub(super) fn is_urgent(&self) -> bool {
        self.urgent
    }

    /// Once [`Self::taken`] has reached this, all that is now in line has been given out.
    pub(super) fn end_of_line(&self) -> usize {
        self.taken + self.unwritten.len()
    }

    pub(super) fn taken(&self) -> usize {
        self.taken
    }

    /// What to store for the next lease in line. `None` within is a deletion.
    pub(super) fn next_write(
        &mut self,
        clock: Time,
        with_since: bool,
        releasing: impl Fn(&str) -> bool,
    ) -> Option<(Name, Option<Record>)> {
        loop {
            let id = self.unwritten.pop_front()?;
            self.taken += 1;
            self.urgent &= !self.unwritten.is_empty();
            let Some(lease) = self.get_mut(&id) else { continue };
            (lease.unwritten, lease.turned) = (false, false);
            let since = lease.since.filter(|_| with_since);
            let record = match lease.state {
                State::Live(live) => Some(Record::Live {
                    ttl_seconds: live.seconds,
                    ceiling_ms: live.ceiling(clock).into(),
                    nonce: live.nonce,
                    job: live.job,
                    since,
                }),
                State::Ending { seconds, killing } => Some(Record::Ended {
                    ttl_seconds: seconds,
                    ended_ms: clock.into(),
                    killing,
                    holding: releasing(&id),
                    since,
                }),
                State::Ended { forget_at, seconds, killing, holdings } => {
                    let ended = Time::ZERO + (forget_at - Time::ZERO).saturating_sub(REMEMBERED);
                    Some(Record::Ended {
                        ended_ms: ended.into(),
                        ttl_seconds: seconds,
                        killing,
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

    /// Notes that a write is durable, and returns those who waited for it.
    pub(super) fn written(
        &mut self,
        id: &Name,
        record: Option<Record>,
        revision: i64,
    ) -> Vec<CallId> {
        let Some(lease) = self.get_mut(id).filter(|lease| !lease.turned) else {
            return Vec::new();
        };
        lease.since.get_or_insert(revision);
        match (lease.state, record) {
            (State::Live(live), Some(Record::Live { ttl_seconds, ceiling_ms, .. })) => {
                let stored = Some((ttl_seconds, ceiling_ms.into()));
                lease.state = State::Live(Live { stored, ..live });
            }
            (State::Ending { .. }, Some(Record::Ended { .. })) => {
                _ = self.set(id, State::stored(record))
            }
            (State::Forgetting, None) if !lease.unwritten => {
                _ = self.slots.remove(id).map(|slot| self.leases.remove(slot as usize))
            }
            _ => {}
        }
        self.callers.remove(id).unwrap_or_default()
    }

    pub(super) fn next_review(&self) -> Option<(Time, &Name)> {
        self.reviews.first().map(|(at, id)| (*at, id))
    }

    /// Drops the first review. The lease gets another when it is next set.
    pub(super) fn drop_first_review(&mut self) {
        let Some((_, id)) = self.reviews.pop_first() else { return };
        self.get_mut(&id).expect("a review is of a known lease").review = Time::NEVER;
    }

    fn line_up(&mut self, id: &Name) {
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
