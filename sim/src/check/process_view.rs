//! Tracks what one process has been told about one Function, and what it has done about it.

use std::sync::Arc;

use ebb_core::Time;
use ebb_core::api::{Labels, Object, Version};

use super::case::{ClusterState, Policy, begins_transition, is_container_function, is_settled};
use crate::model::Model;
use crate::model::fact::{Actor, Change, record, replicas};

#[derive(Default)]
pub(super) struct ProcessView {
    function_version: Version,
    generation: u64,
    /// Whether the process knows the Function to be a live container function, and since when.
    pub(super) ours: Option<(bool, Time)>,
    /// This is `None` unless the Function is a container function that can be decoded.
    pub(super) policy: Option<Policy>,
    /// The `MinScale` on record, which stands while the Function cannot be applied.
    pub(super) applied_min: Option<u64>,
    /// That minimum is stored on the HPA, or on the Deployment of a function that has no HPA.
    min_on_autoscaler: Option<u64>,
    min_on_deployment: Option<u64>,
    has_autoscaler: bool,
    autoscaler_version: Version,
    deployment: Option<Object>,
    deployment_version: Version,
    /// A direct read has shown that the Function, up to this version, does not want its objects.
    pub(super) disowned: Option<Version>,
    /// The last moment that certainly counts as use, and the last that may.
    pub(super) used_at: Time,
    pub(super) perhaps_used_at: Time,
    /// The last moment at which a router was certainly given the function's address, and the last at which it may have been.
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
    /// The process has sent a scale-down since the function's last possible use.
    pub(super) scale_down_sent: bool,
    /// The API server has applied that scale-down.
    pub(super) scale_down_applied: bool,
    /// The process has sent a scale-down at any time.
    pub(super) ever_sent_scale_down: bool,
    /// Something has happened that allows the process to give the function a pod.
    pub(super) entitled: bool,
    /// Since when the function has needed a pod, and has had none.
    pub(super) owed_since: Option<Time>,
}

impl ProcessView {
    /// A process that has just started must assume that the function was used, and that a router
    /// was given its address, at that moment.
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
        self.used_at = now;
        self.owed_since = None;
        self.entitled = wanted
            || self.carrying > 0
            || self.deployment.as_ref().is_some_and(|it| replicas(it) > 0)
            || self.policy.is_some_and(|policy| policy.min != Some(0))
            || self.applied_min > Some(0);
    }

    /// The process forgets the objects, and remembers its requests and the addresses that it has given out.
    pub(super) fn on_namespace_left(&mut self, now: Time) {
        let Self { address_at, perhaps_address_at, waiting, carrying, carried_until, .. } = *self;
        let ever_sent_scale_down = self.ever_sent_scale_down;
        *self = Self {
            ours: Some((false, now)),
            address_at,
            perhaps_address_at,
            waiting,
            carrying,
            carried_until,
            ever_sent_scale_down,
            ..Self::default()
        };
    }

    pub(super) fn give_address(&mut self, now: Time) {
        self.address_at = now;
        self.perhaps_address_at = now;
    }

    /// The minimum that must be in force, unless the Function and its HPA disagree.
    pub(super) fn settled_min(&self) -> Option<u64> {
        self.policy?.min.filter(|&min| self.applied_min == Some(min))
    }

    /// Handles a change to the Deployment as it happens, before any watch shows it.
    pub(super) fn on_landing(&mut self, model: &Model, change: &Change, by: Actor, leads: bool) {
        match change.scaling() {
            Some((from, to)) if leads && by == Actor::Ebb && to < from => {
                // A use since it was sent has cleared `scale_down_sent`.
                self.scale_down_applied = self.scale_down_sent;
                self.entitled &= to > 0 || !self.scale_down_sent;
            }
            Some((_, 0)) if leads && by == Actor::DeadEbb && self.entitled => {
                // A leader that only waits for its followers has no reason to undo it.
                let idle = self.policy.is_some_and(|it| model.now >= self.used_at + it.idle);
                self.owed_since = (!(model.replicated && idle)).then_some(model.now);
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

    pub(super) fn asks_for_service(&self) -> bool {
        self.is_ours() && self.annotations.get("ebb/service").is_some_and(|it| it == "true")
    }

    pub(super) fn perhaps_use(&mut self, now: Time) {
        self.perhaps_used_at = now;
        self.scale_down_sent = false;
        self.scale_down_applied = false;
    }

    /// A call or a tap.
    pub(super) fn on_demand(&mut self, now: Time, truth: &ClusterState) {
        self.perhaps_use(now);
        self.entitled = true;
        if self.policy.is_some() {
            self.used_at = now;
            if truth.replicas == Some(0) {
                self.owed_since.get_or_insert(now);
            }
        }
    }

    /// A follower has reported the function as used. `used_at` is when the use certainly happened,
    /// if the checker knows that.
    pub(super) fn on_report(&mut self, now: Time, used_at: Option<Time>, truth: &ClusterState) {
        self.perhaps_use(now);
        self.entitled = true;
        if self.policy.is_some()
            && let Some(at) = used_at
        {
            self.used_at = self.used_at.max(at);
            if truth.replicas == Some(0) {
                self.owed_since.get_or_insert(now);
            }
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
        self.policy = if ours { Policy::read(&function.spec) } else { None };
        self.disowned.take_if(|version| ours && *version < function.metadata.resource_version);
        self.entitled |= self.policy.is_some_and(|policy| policy.min != Some(0));
        if self.policy.is_none() {
            self.owed_since = None;
        }
    }

    pub(super) fn set_ours(&mut self, now: Time, ours: bool) {
        if self.ours.is_none_or(|(before, _)| before != ours) {
            self.ours = Some((ours, now));
        }
        if !ours {
            self.policy = None;
            self.starting = None;
            self.owed_since = None;
            self.used_at = Time::ZERO;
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
                if exists { record(deployment, "ebb/applied")["minScale"].as_u64() } else { None };
            self.follow_applied_min(now);
        }
        if !exists || replicas(deployment) == 0 {
            self.starting = None;
            return;
        }
        if begins_transition(before.as_ref(), deployment) {
            self.perhaps_use(now);
            self.starting = Some(now);
            self.entitled = true;
        }
        if self.starting.is_some() && is_settled(deployment) {
            self.starting = None;
            // The end of a start need not count as use if ebb has already sent a scale-down.
            if self.policy.is_some() && !self.scale_down_sent {
                self.used_at = now;
            }
            self.perhaps_use(now);
        }
    }

    pub(super) fn on_autoscaler(
        &mut self,
        now: Time,
        autoscaler: &Object,
        exists: bool,
        truth: &ClusterState,
    ) {
        let version = autoscaler.metadata.resource_version;
        // An invalid Function gets its minimum back with its HPA.
        if truth.edits.autoscaler_returned_within(self.autoscaler_version, version) {
            self.perhaps_use(now);
        }
        self.autoscaler_version = self.autoscaler_version.max(version);
        let min = record(autoscaler, "ebb/applied")["minScale"].as_u64();
        self.min_on_autoscaler = min.or(self.min_on_autoscaler);
        self.has_autoscaler = exists;
        self.follow_applied_min(now);
    }

    fn follow_applied_min(&mut self, now: Time) {
        let min = match (self.min_on_deployment, self.min_on_autoscaler) {
            (Some(one), Some(other)) if self.has_autoscaler => Some(one.min(other)),
            (on_deployment, on_autoscaler) => on_deployment.or(on_autoscaler),
        };
        if std::mem::replace(&mut self.applied_min, min) != min {
            self.perhaps_use(now);
            self.entitled |= min > Some(0);
        }
    }
}
