//! Lets the clients of another system hold leases.
//!
//! Such clients do not call ebb. A *bridge* learns of their renewals in its own way, and passes them
//! on through [`Bridged`]. It is told of each end, releases what the client held in that system, and
//! confirms that. The leases ask it a few things in return, through the [`Bridge`] trait.

use std::time::Duration;

use super::record::{Checkpoint, Since};
use super::table::{Channel, Ended, Live, State};
use super::{Ending, HoldsAnything, Leases, unreadable};
use crate::api::Name;
use crate::base::Env;
use crate::etcd::Bytes;
use crate::{Cause, Time};

pub(crate) trait Bridge {
    /// Says whether a bridged lease that is past its deadline may expire. The times are on the lease clock.
    fn judge_expiry(
        &mut self,
        env: &mut Env,
        id: &Name,
        clock: Time,
        deadline: Time,
        term: Duration,
    ) -> Expiry;

    /// A key of the other system, with its revision, to delete in the same transaction as this lease is written.
    fn take_key_consumed_by(&mut self, id: &Name) -> Option<(Bytes, i64)>;

    /// A key to delete that goes with no lease.
    fn take_key_to_discard(&mut self) -> Option<(Bytes, i64)>;

    fn has_keys_to_discard(&self) -> bool;

    /// Returns what to store for the next leader's bridge. `writes_begun` is how many of the lease
    /// writes that [`Bridged::writes_queued`] has counted are stored once this transaction is.
    fn checkpoint(&mut self, writes_begun: usize) -> Checkpoint;
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Expiry {
    Expires,
    ExtendedTo(Time),
    /// The lease stays as it is until [`Bridged::review_again`] is called for it.
    Undecided,
}

pub(crate) enum BridgeEvent {
    TookOver(Checkpoint),
    SteppedDown,
    /// A lease has ended, but that is not stored yet, so nothing may be released.
    Ending {
        lease: Name,
        trace: Option<Name>,
    },
    /// The end is stored. The bridge must release what the lease held, and then call [`Leases::confirm_release`].
    EndStored(Name),
}

/// What came of a renewal or an end that a bridge has passed on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Passed {
    Applied,
    /// It is from before the lease last began or ended, or it repeats an end.
    Outdated,
    /// The id is not free yet, or the table is full. It can be passed on again later.
    Blocked,
}

impl Leases {
    pub(crate) fn poll_bridge_event(&mut self) -> Option<BridgeEvent> {
        self.bridge_events.pop_front()
    }

    pub(crate) fn confirm_release(&mut self, id: &Name) {
        if let Some(State::Ended(ended)) = self.table.state(id) {
            self.table.set(id, State::Ended(Ended { awaits_bridge: false, ..ended }));
            self.table.write_soon(id);
        }
    }

    pub(crate) fn bridged<'a>(&'a mut self, holds_anything: HoldsAnything<'a>) -> Bridged<'a> {
        Bridged { leases: self, holds_anything }
    }
}

/// The leases, as a bridge may see and change them.
pub(crate) struct Bridged<'a> {
    leases: &'a mut Leases,
    holds_anything: HoldsAnything<'a>,
}

impl Bridged<'_> {
    pub(crate) fn clock(&self) -> Time {
        self.leases.clock.now()
    }

    pub(crate) fn is_serving(&self, env: &Env) -> bool {
        self.leases.is_serving(env)
    }

    pub(crate) fn check_readable(&self, id: &str) -> Result<(), Cause> {
        match self.leases.table.state(id) {
            Some(State::Unreadable) => Err(unreadable(id)),
            _ => Ok(()),
        }
    }

    pub(crate) fn awaits_release(&self, id: &str) -> bool {
        self.leases.awaits_bridge(id)
    }

    /// Renews a lease, or creates it, on the word of something that was stored at this revision.
    pub(crate) fn hold(&mut self, env: &mut Env, id: &Name, revision: i64) -> Passed {
        self.hold_since(env, id, revision, Some(revision))
    }

    /// Does the same for a client in a snapshot. That says nothing of the events from before it, so
    /// it makes none of them stale.
    pub(crate) fn import(&mut self, env: &mut Env, id: &Name, revision: i64) -> Passed {
        self.hold_since(env, id, revision, self.leases.table.since(id))
    }

    pub(crate) fn end(
        &mut self,
        env: &mut Env,
        id: &Name,
        revision: i64,
        trace: Option<Name>,
    ) -> Passed {
        if self.leases.table.is_stale(id, revision) || self.leases.second_end_is_redundant(id) {
            return Passed::Outdated;
        }
        if self.leases.check_room(id).is_err() {
            return Passed::Blocked;
        }
        self.leases.end(env, id, Some(revision), Ending::Asked, trace);
        Passed::Applied
    }

    /// Has a known lease written soon, so that a key which it consumes is deleted with it.
    pub(crate) fn write_soon(&mut self, id: &Name) {
        self.leases.table.write_soon(id);
    }

    /// How many writes of leases have been queued so far.
    pub(crate) fn writes_queued(&self) -> usize {
        self.leases.table.writes_begun() + self.leases.table.unwritten()
    }

    pub(crate) fn review_again(&mut self, id: &Name) {
        if let Some(state) = self.leases.table.state(id) {
            self.leases.table.set(id, state);
        }
    }

    fn hold_since(&mut self, env: &mut Env, id: &Name, revision: i64, since: Since) -> Passed {
        let leases = &mut *self.leases;
        if let Some(live) = leases.table.live(id) {
            // A bridged client is never told its term, and counts on the default one.
            let seconds = live.seconds.max(leases.default_term());
            leases.renew(env, id, Live { channel: Channel::Bridged, seconds, ..live });
        } else if leases.table.is_stale(id, revision) {
            return Passed::Outdated;
        } else if leases.check_vacant(id, self.holds_anything).is_ok() {
            leases.create(env, id, since, Default::default(), Channel::Bridged);
        } else {
            return Passed::Blocked;
        }
        leases.table.write_soon(id);
        Passed::Applied
    }
}
