//! The leases in memory, and which of them etcd has yet to be told of.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Bound;
use std::time::Duration;

use super::fence::WINDOW;
use super::record::Record;
use crate::api::Name;
use crate::{CallId, Time};

/// How long the record of an end is kept, for Functions that arrive late.
const REMEMBERED: Duration = Duration::from_secs(3600);

/// All times here are on the lease clock.
#[derive(Default)]
pub(super) struct Table {
    leases: BTreeMap<Name, Lease>,
    /// When to look at each again. A renewal leaves its entry, which is moved when it comes up.
    reviews: BTreeSet<(Time, Name)>,
    unwritten: VecDeque<Name>,
    pub(super) live: usize,
}

pub(super) struct Lease {
    state: State,
    review: Option<Time>,
    unwritten: bool,
    /// Those who wait for its next write.
    pub(super) callers: Vec<CallId>,
}

#[derive(Clone, Copy)]
pub(super) enum State {
    Live(Live),
    /// It has been decided, and is not yet durable.
    Ending,
    Ended {
        forget_at: Time,
    },
    Forgetting,
    /// Its key is left as it is.
    Unreadable,
}

#[derive(Clone, Copy)]
pub(super) struct Live {
    pub(super) seconds: u32,
    pub(super) deadline: Time,
    pub(super) nonce: u64,
    /// The term and the ceiling that are in etcd.
    pub(super) stored: Option<(u32, Time)>,
}

impl Live {
    pub(super) fn term(self) -> Duration {
        Duration::from_secs(self.seconds.into())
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
        ceiling
            .max(self.deadline + (self.deadline - clock) / 50)
            .max(self.stored.map_or(Time::ZERO, |(_, stored)| stored))
    }
}

impl State {
    pub(super) fn stored(record: Option<Record>) -> Self {
        match record {
            Some(Record::Live { ttl_seconds, ceiling_ms, nonce }) => Self::Live(Live {
                seconds: ttl_seconds,
                deadline: ceiling_ms.into(),
                nonce,
                stored: Some((ttl_seconds, ceiling_ms.into())),
            }),
            Some(Record::Ended { ended_ms }) => {
                Self::Ended { forget_at: Time::from(ended_ms) + REMEMBERED }
            }
            None => Self::Unreadable,
        }
    }

    fn review_at(self) -> Option<Time> {
        match self {
            Self::Live(live) => Some(live.deadline),
            Self::Ended { forget_at } => Some(forget_at),
            Self::Ending | Self::Forgetting | Self::Unreadable => None,
        }
    }
}

impl Table {
    pub(super) fn len(&self) -> usize {
        self.leases.len()
    }

    pub(super) fn state(&self, id: &str) -> Option<State> {
        self.leases.get(id).map(|lease| lease.state)
    }

    pub(super) fn after(&self, id: Option<Name>) -> impl Iterator<Item = (&Name, State)> {
        let start = id.map_or(Bound::Unbounded, Bound::Excluded);
        self.leases.range::<Name, _>((start, Bound::Unbounded)).map(|(id, lease)| (id, lease.state))
    }

    pub(super) fn set(&mut self, id: &Name, state: State) {
        let blank = || Lease {
            state: State::Forgetting,
            review: None,
            unwritten: false,
            callers: Vec::new(),
        };
        let lease = self.leases.entry(id.clone()).or_insert_with(blank);
        let is_live = |state| usize::from(matches!(state, State::Live(_)));
        self.live =
            self.live + is_live(state) - is_live(std::mem::replace(&mut lease.state, state));
        let wanted = state.review_at();
        if wanted.zip(lease.review).is_none_or(|(wanted, set)| wanted < set) {
            if let Some(set) = std::mem::replace(&mut lease.review, wanted) {
                self.reviews.remove(&(set, id.clone()));
            }
            self.reviews.extend(wanted.map(|wanted| (wanted, id.clone())));
        }
    }

    /// Puts a lease in line for the next batch.
    pub(super) fn write_soon(&mut self, id: &Name) -> &mut Lease {
        let lease = self.leases.get_mut(id).expect("only a known lease is written");
        if !std::mem::replace(&mut lease.unwritten, true) {
            self.unwritten.push_back(id.clone());
        }
        lease
    }

    pub(super) fn has_unwritten(&self) -> bool {
        !self.unwritten.is_empty()
    }

    /// What to store for the next lease in line. `None` within is a deletion.
    pub(super) fn next_write(&mut self, clock: Time) -> Option<(Name, Option<Record>)> {
        loop {
            let id = self.unwritten.pop_front()?;
            let Some(lease) = self.leases.get_mut(&id) else { continue };
            lease.unwritten = false;
            let record = match lease.state {
                State::Live(live) => Some(Record::Live {
                    ttl_seconds: live.seconds,
                    ceiling_ms: live.ceiling(clock).into(),
                    nonce: live.nonce,
                }),
                State::Ending => Some(Record::Ended { ended_ms: clock.into() }),
                State::Forgetting => None,
                State::Ended { .. } | State::Unreadable => continue,
            };
            return Some((id, record));
        }
    }

    /// Notes that a write is durable, and returns those who waited for it.
    pub(super) fn written(&mut self, id: &Name, record: Option<Record>) -> Vec<CallId> {
        let Some(lease) = self.leases.get_mut(id) else { return Vec::new() };
        let callers = std::mem::take(&mut lease.callers);
        match (lease.state, record) {
            (State::Live(live), Some(Record::Live { ttl_seconds, ceiling_ms, .. })) => {
                lease.state =
                    State::Live(Live { stored: Some((ttl_seconds, ceiling_ms.into())), ..live });
            }
            (State::Ending, Some(Record::Ended { .. })) => self.set(id, State::stored(record)),
            (State::Forgetting, None) if !lease.unwritten => _ = self.leases.remove(id),
            _ => {}
        }
        callers
    }

    pub(super) fn next_review(&self) -> Option<(Time, &Name)> {
        self.reviews.first().map(|(at, id)| (*at, id))
    }

    /// Moves the first review to where the lease's state now puts it.
    pub(super) fn reschedule_first(&mut self, state: State) {
        let Some((_, id)) = self.reviews.pop_first() else { return };
        self.leases.get_mut(&id).expect("a review is of a known lease").review = None;
        self.set(&id, state);
    }
}
