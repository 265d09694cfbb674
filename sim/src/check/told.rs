//! What one process has been told of one incarnation of a Function, and has done about it.

use std::sync::Arc;

use ebb_core::Time;
use ebb_core::api::{Labels, Object, Version};

use super::case::{Policy, Truth, begins_transition, is_container_function, is_settled};
use crate::fact::{Actor, Change, record, replicas};
use crate::world::Scene;

#[derive(Default)]
pub(super) struct Told {
    function_version: Version,
    generation: u64,
    /// Since when it has known the Function to be a live container function, or not to be.
    pub(super) ours: Option<(bool, Time)>,
    /// Absent unless it is ours and decodable.
    pub(super) policy: Option<Policy>,
    /// The `MinScale` on record, which stands while the Function cannot be applied.
    pub(super) applied_min: Option<u64>,
    /// It is on record on the HPA, or on the Deployment of a function that has none.
    min_on_autoscaler: Option<u64>,
    min_on_deployment: Option<u64>,
    autoscaler_version: Version,
    deployment: Option<Object>,
    deployment_version: Version,
    /// A direct read has shown that the Function, up to this version, does not want its objects.
    pub(super) disowned: Option<Version>,
    /// The last moment that certainly counts as use, and the last that may.
    pub(super) used_at: Time,
    pub(super) perhaps_used_at: Time,
    /// The same for giving out its address.
    pub(super) address_at: Time,
    pub(super) perhaps_address_at: Time,
    /// When an unfinished creation, wake or rollout was first shown.
    pub(super) starting: Option<Time>,
    pub(super) waiting: u32,
    /// The requests that the gateway has been given a target for, and that have not ended.
    pub(super) carrying: u32,
    /// When the last of them ended.
    pub(super) carried_until: Option<Time>,
    annotations: Arc<Labels>,
    /// Since its last possible use, a scale-down has been sent, and one has landed.
    pub(super) lowering_sent: bool,
    pub(super) lowering_landed: bool,
    /// It has sent one at some time.
    pub(super) lowering_was_sent: bool,
    /// Something entitles it to a pod.
    pub(super) entitled: bool,
    /// Since when it has been owed a pod, and has had none.
    pub(super) owed_since: Option<Time>,
}

impl Told {
    /// A start counts as use, and as giving out the address.
    pub(super) fn new(started: Time) -> Self {
        let mut told = Self { used_at: started, perhaps_used_at: started, ..Self::default() };
        told.give_address(started);
        told
    }

    /// A new leader cannot know what the last one did, so this counts as a start. `wanted` says that
    /// it has a call or a use of its own that no leader has dealt with.
    pub(super) fn take_over(&mut self, now: Time, wanted: bool) {
        self.perhaps_use(now);
        self.give_address(now);
        (self.used_at, self.owed_since) = (now, None);
        self.entitled = wanted
            || self.carrying > 0
            || self.deployment.as_ref().is_some_and(|it| replicas(it) > 0)
            || self.policy.is_some_and(|policy| policy.min != Some(0))
            || self.applied_min > Some(0);
    }

    pub(super) fn give_address(&mut self, now: Time) {
        (self.address_at, self.perhaps_address_at) = (now, now);
    }

    /// The minimum that must be in force, unless the Function and its HPA disagree.
    pub(super) fn settled_min(&self) -> Option<u64> {
        self.policy?.min.filter(|&min| self.applied_min == Some(min))
    }

    /// Takes a change to the Deployment as it happens, before any watch shows it.
    pub(super) fn on_landing(&mut self, scene: &Scene, change: &Change, by: Actor, leads: bool) {
        match change.scaling() {
            Some((from, to)) if leads && by == Actor::Ebb && to < from => {
                // A use since it was sent has cleared `lowering_sent`.
                self.lowering_landed = self.lowering_sent;
                self.entitled &= to > 0 || !self.lowering_sent;
            }
            Some((_, 0)) if leads && by == Actor::DeadEbb && self.entitled => {
                // A leader that only waits for its followers has no reason to undo it.
                let idle = self.policy.is_some_and(|it| scene.now >= self.used_at + it.idle);
                self.owed_since = (!(scene.replicated && idle)).then_some(scene.now);
            }
            _ if change.after.as_ref().map(replicas) != Some(0) => self.owed_since = None,
            _ => {}
        }
    }

    pub(super) fn is_ours(&self) -> bool {
        self.ours.is_some_and(|(ours, _)| ours)
    }

    /// Whether a request with this token may pass the gateway.
    pub(super) fn admits(&self, token: Option<&String>) -> bool {
        self.is_ours()
            && self.annotations.get("ebb/expose").is_some_and(|it| it == "true")
            && self.annotations.get("ebb/token-sha256").is_none_or(|wanted| token == Some(wanted))
    }

    pub(super) fn perhaps_use(&mut self, now: Time) {
        (self.perhaps_used_at, self.lowering_sent, self.lowering_landed) = (now, false, false);
    }

    /// A call or a tap.
    pub(super) fn on_demand(&mut self, now: Time, truth: &Truth) {
        self.perhaps_use(now);
        self.entitled = true;
        if self.policy.is_some() {
            self.used_at = now;
            self.owed_since = self.owed_since.or((truth.replicas == Some(0)).then_some(now));
        }
    }

    /// A follower's report names it, and may have to for a use at that time.
    pub(super) fn on_report(&mut self, now: Time, used_at: Option<Time>, truth: &Truth) {
        self.perhaps_use(now);
        self.entitled = true;
        if let Some(at) = used_at.filter(|_| self.policy.is_some()) {
            self.used_at = self.used_at.max(at);
            self.owed_since = self.owed_since.or((truth.replicas == Some(0)).then_some(now));
        }
    }

    pub(super) fn on_function(&mut self, now: Time, function: &Object, exists: bool) {
        if function.metadata.resource_version < self.function_version {
            return;
        }
        self.function_version = function.metadata.resource_version;
        self.annotations = function.metadata.annotations.clone();
        let ours = exists && is_container_function(function);
        if ours != self.is_ours() || function.metadata.generation != self.generation {
            self.perhaps_use(now);
        }
        self.generation = function.metadata.generation;
        self.set_ours(now, ours);
        self.policy = Policy::read(&function.spec).filter(|_| ours);
        self.disowned.take_if(|version| ours && *version < function.metadata.resource_version);
        self.entitled |= self.policy.is_some_and(|policy| policy.min != Some(0));
        self.owed_since = self.owed_since.filter(|_| self.policy.is_some());
    }

    pub(super) fn set_ours(&mut self, now: Time, ours: bool) {
        if self.ours.is_none_or(|(before, _)| before != ours) {
            self.ours = Some((ours, now));
        }
        if !ours {
            (self.policy, self.starting, self.owed_since, self.used_at) =
                (None, None, None, Time::ZERO);
        }
    }

    pub(super) fn on_deployment(&mut self, now: Time, deployment: &Object, exists: bool) {
        if deployment.metadata.resource_version < self.deployment_version {
            return;
        }
        self.deployment_version = deployment.metadata.resource_version;
        let before = std::mem::replace(&mut self.deployment, exists.then(|| deployment.clone()));
        if before.as_ref().is_none_or(|it| {
            !Arc::ptr_eq(&it.metadata.annotations, &deployment.metadata.annotations)
        }) || !exists
        {
            self.min_on_deployment =
                record(deployment, "ebb/applied")["minScale"].as_u64().filter(|_| exists);
            self.follow_applied_min(now);
        }
        if !exists || replicas(deployment) == 0 {
            self.starting = None;
            return;
        }
        if begins_transition(before.as_ref(), deployment) {
            self.perhaps_use(now);
            (self.starting, self.entitled) = (Some(now), true);
        }
        if self.starting.is_some() && is_settled(deployment) {
            self.starting = None;
            // If ebb had already given up on it, it need not count.
            if self.policy.is_some() && !self.lowering_sent {
                self.used_at = now;
            }
            self.perhaps_use(now);
        }
    }

    pub(super) fn on_autoscaler(&mut self, now: Time, autoscaler: &Object, truth: &Truth) {
        let version = autoscaler.metadata.resource_version;
        // An invalid Function gets its minimum back with its HPA.
        if truth.edits.autoscaler_returned_within(self.autoscaler_version, version) {
            self.perhaps_use(now);
        }
        self.autoscaler_version = self.autoscaler_version.max(version);
        let min = record(autoscaler, "ebb/applied")["minScale"].as_u64();
        self.min_on_autoscaler = min.or(self.min_on_autoscaler);
        self.follow_applied_min(now);
    }

    fn follow_applied_min(&mut self, now: Time) {
        let min = self.min_on_deployment.or(self.min_on_autoscaler);
        if std::mem::replace(&mut self.applied_min, min) != min {
            self.perhaps_use(now);
            self.entitled |= min > Some(0);
        }
    }
}
