//! Keeps a scale-down from cutting off a request that another replica is carrying.
//!
//! Before a scale-down the leader gives the workload a *ticket*, which is a random number, and asks
//! its followers to pause the workload. A follower with no request in flight there does so, and
//! reports the ticket back. From then on it holds new requests, until the leader tells it to resume.
//! The leader scales down once every live follower has reported the ticket.

use super::Followers;
use crate::Time;
use crate::api::Version;

/// The state of that exchange for one workload on one replica.
#[derive(Default)]
pub(crate) struct Pause {
    /// On the leader, this is the ticket that the followers must report.
    pub(crate) ticket: Option<u64>,
    requests: Requests,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Requests {
    #[default]
    Flow,
    AreHeld,
    /// The leader may have scaled the workload down, so this replica must first see what came of that.
    AreHeldUntil(Version),
}

impl Pause {
    pub(crate) fn is_confirmed_by(&self, followers: &Followers, now: Time) -> bool {
        self.ticket.is_some_and(|ticket| followers.all_confirm(now, ticket))
    }

    /// `version` is that of the object with the replica count, as this replica has seen it.
    pub(crate) fn holds_requests(&self, version: Version) -> bool {
        match self.requests {
            Requests::Flow => false,
            Requests::AreHeld => true,
            Requests::AreHeldUntil(awaited) => version < awaited,
        }
    }

    /// Whether requests are held until the leader says otherwise.
    pub(crate) fn awaits_the_leader(&self) -> bool {
        self.requests == Requests::AreHeld
    }

    pub(crate) fn begin(&mut self) {
        self.requests = Requests::AreHeld;
    }

    pub(crate) fn resume_at(&mut self, version: Version) {
        self.requests = Requests::AreHeldUntil(version);
    }

    pub(crate) fn resume(&mut self) {
        self.requests = Requests::Flow;
    }

    pub(crate) fn take_over(&mut self) {
        if self.awaits_the_leader() {
            self.resume();
        }
    }

    /// While its last scale-down is in doubt, a former leader holds requests until the next leader has
    /// found out what came of it. This returns whether it does.
    pub(crate) fn step_down(&mut self, scale_down_is_in_doubt: bool) -> bool {
        self.ticket = None;
        if scale_down_is_in_doubt {
            self.begin();
        }
        scale_down_is_in_doubt
    }
}
