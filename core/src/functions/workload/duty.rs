//! What a workload does differently on a leader and on a follower.

use super::{Activity, Health, Workload};
use crate::api::Version;
use crate::context::Context;
use crate::replicas::Duty;
use crate::{Cause, Time};

/// Why a follower sends a function no request.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::functions) enum Bar {
    Closed,
    /// The leader may have scaled it down, and the view must first show what came of that.
    Until(Version),
}

impl Workload {
    /// It is then begun anew, as after a start. What waits for it still wakes it.
    pub(in crate::functions) fn take_over(&mut self, cx: &Context, used: bool) {
        let raised_in_generation = self.activity.raised_in_generation;
        self.activity = Activity::new(cx.env.now + cx.config.router_address_ttl);
        self.activity.raised_in_generation = raised_in_generation;
        self.traffic.bar.take_if(|bar| *bar == Bar::Closed);
        let Some(function) = &self.function else { return };
        let recalled = Health::recall(function.conditions.ready.as_ref(), function.generation);
        self.health = recalled.with_timings_of(&self.health);
        self.revise();
        if used || self.waiting() + self.traffic.open > 0 {
            self.activity.start(cx.env.now);
        }
    }

    /// Returns whether it is closed, for a scale-down that only the next leader can settle.
    pub(in crate::functions) fn step_down(&mut self) -> bool {
        (self.traffic.ticket, self.activity.cold_start) = (None, None);
        self.activity.lowering.take().inspect(|_| self.traffic.bar = Some(Bar::Closed)).is_some()
    }

    /// Returns false if a request is open.
    pub(in crate::functions) fn close(&mut self) -> bool {
        if self.traffic.open == 0 {
            self.traffic.bar = Some(Bar::Closed);
        }
        self.traffic.open == 0
    }

    pub(in crate::functions) fn is_lowering(&self) -> bool {
        self.activity.lowering.is_some()
    }

    pub(in crate::functions) fn needs_ticket(&self, now: Time) -> bool {
        self.is_lowering() || self.is_due_to_sleep(now)
    }

    pub(in crate::functions) fn needs_the_leader(&self) -> bool {
        !self.traffic.held.is_empty()
            && (self.traffic.bar == Some(Bar::Closed) || self.replicas() == 0)
    }

    pub(in crate::functions) fn deployment_version(&self) -> Version {
        self.deployment.as_ref().map(|it| it.managed.version).unwrap_or_default()
    }

    pub(in crate::functions) fn is_barred(&self, cx: &Context) -> bool {
        cx.duty == Duty::Joining
            || self.traffic.bar.is_some_and(|bar| match bar {
                Bar::Closed => true,
                Bar::Until(version) => self.deployment_version() < version,
            })
    }

    pub(super) fn is_closed_everywhere(&self, cx: &Context) -> bool {
        cx.duty == Duty::Alone
            || self.traffic.ticket.is_some_and(|ticket| cx.peers.all_confirm(cx.env.now, ticket))
    }

    /// A follower sends no request of its own, so it learns from the Function why none can be built.
    pub(super) fn leaders_verdict(&self, cx: &Context) -> Option<Cause> {
        let function =
            self.function.as_ref().filter(|_| !cx.duty.writes() && self.deployment.is_none())?;
        function
            .conditions
            .ready
            .as_ref()
            .filter(|it| it.generation == function.generation)?
            .fault
            .clone()
    }
}
