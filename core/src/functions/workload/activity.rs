use std::time::Duration;

use crate::api::{Name, Version};
use crate::functions::spec::Policy;
use crate::{Hold, Time};

/// Whether a function is in use, and what ebb is doing about that.
#[derive(Default)]
pub(super) struct Activity {
    /// False until the view is complete enough to tell whether the function is awake.
    pub(super) begun: bool,
    /// It should have a pod. A use sets this, and only the end of an idle period clears it.
    pub(super) awake: bool,
    last_use: Time,
    /// The minimum under which the present idle period began.
    pub(super) min_scale: u32,
    /// Until then a router may hold its address.
    pub(super) address_until: Time,
    /// Since when a creation, wake or rollout has been under way.
    pub(super) starting: Option<Time>,
    /// Until the controller has seen this generation, the Deployment's status speaks of old pods.
    pub(super) raised_in_generation: u64,
    /// When it last got its first pod.
    pub(super) up_since: Time,
    /// Someone else took the replica count below the floor.
    pub(super) undercut: bool,
    pub(super) lowering: Option<Lowering>,
    pub(super) cold_start: Option<ColdStart>,
}

/// A scale-down that has been sent, and may yet land while the Deployment is at `version`.
pub(super) struct Lowering {
    pub(super) version: Version,
    pub(super) generation: u64,
    pub(super) replicas: u32,
    /// An attempt ended without an answer, so the rejection of a later one proves nothing.
    pub(super) in_doubt: bool,
    pub(super) used_since: bool,
    /// The names and UIDs of the pods that it removes, if they are known to have no request.
    pub(super) drained: Vec<(Name, Name)>,
}

/// The time from wanting a pod to being able to serve.
pub(super) struct ColdStart {
    pub(super) since: Time,
    pub(super) trace: Option<Name>,
    pub(super) failed: bool,
}

impl Activity {
    pub(super) fn new(address_until: Time) -> Self {
        Self { address_until, ..Self::default() }
    }

    /// Forgets all but what routers may remember.
    pub(super) fn reset(&mut self) {
        *self = Self { lowering: self.lowering.take(), ..Self::new(self.address_until) };
    }

    /// Starts a new idle period.
    pub(super) fn touch(&mut self, now: Time) {
        (self.awake, self.last_use) = (true, now);
        if let Some(lowering) = &mut self.lowering {
            lowering.used_since = true;
        }
    }

    /// Begins a creation, wake or rollout, whose end will count as use.
    pub(super) fn start(&mut self, now: Time) {
        self.touch(now);
        self.starting = Some(now);
    }

    pub(super) fn give_address(&mut self, now: Time, ttl: Duration) {
        self.touch(now);
        self.address_until = now + ttl;
    }

    /// Whether a scale-down to zero may land at any moment.
    pub(super) fn is_emptying(&self) -> bool {
        self.lowering.as_ref().is_some_and(|lowering| lowering.replicas == 0)
    }

    /// Each reason to stay up that runs out by itself, and when it does.
    pub(super) fn holds(
        &self,
        policy: Policy,
        newest_starting_pod: Option<Time>,
    ) -> [(Hold, Time); 3] {
        let starting = self.starting.max(newest_starting_pod);
        [
            (Hold::RecentUse, self.last_use + policy.idle),
            (
                Hold::RouterAddress,
                if policy.min_scale == 0 { self.address_until } else { Time::ZERO },
            ),
            (Hold::Starting, starting.map_or(Time::ZERO, |since| since + policy.start_timeout)),
        ]
    }
}
