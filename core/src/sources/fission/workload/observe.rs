//! Takes in the changes to a function's objects and pods. Nothing is decided here.

use super::Workload;
use super::condition::Conditions;
use super::health::Health;
use super::resources::Resources;
use super::rollback::{Rollback, runs_previous};
use super::summary::Events;
use super::tasks::Task;
use crate::api::{Kind, Name, Object};
use crate::base::Env;
use crate::context::Context;
use crate::savings::Savings;
use crate::scaler::ColdStart;
use crate::sources::directives::Wishes;
use crate::sources::fission::observed::{Autoscaler, Deployment, Managed, Service};
use crate::sources::fission::spec::Spec;
use crate::sources::pods::PodState;
use crate::sources::recent_uses::RecentUses;
use crate::{LeaseState, Notice, Time};

impl Workload {
    pub(in crate::sources::fission) fn on_function(&mut self, object: &Object, spec: Spec) {
        let conditions = Conditions::read(&object.status);
        let generation = object.metadata.generation;
        match &self.resources.function {
            None => {
                self.health = Health::from_condition(conditions.ready.as_ref(), generation);
                self.pods.forget_timings();
            }
            Some(before) if before.generation != generation => self.health.pod_fault = None,
            Some(_) => {}
        }
        self.resources.set_function(object, spec, conditions);
    }

    pub(in crate::sources::fission) fn on_function_gone(&mut self, cx: &mut Context) {
        self.directives.read(cx, self.resources.function_name(), Wishes::default());
        self.scaling = None;
        cx.concurrency.forget(self.resources.function_name());
        self.recent_uses = RecentUses::default();
        self.savings = Savings::default();
        self.resources.remove_function();
        self.scaler.on_unmanaged();
        self.backend.endpoints.forget_wake_generation();
        self.pods.forget_timings();
        self.health = Health::default();
        self.reported_replicas = 0;
        self.events = Events::default();
        self.cold_start = ColdStart::default();
    }

    /// Returns whether the state has changed.
    pub(in crate::sources::fission) fn on_lease_state(
        &mut self,
        env: &mut Env,
        state: LeaseState,
    ) -> bool {
        let Some(function) = &mut self.resources.function else { return false };
        let has_changed = std::mem::replace(&mut function.lease_state, state) != state;
        if has_changed && state == LeaseState::Unknown {
            let lease = self.resources.lease().unwrap_or_default().into();
            env.report(Notice::UnknownLease { function: self.name().clone(), lease });
        }
        has_changed
    }

    /// Handles a Service, a Deployment or an HPA, or `None` if it is gone.
    pub(in crate::sources::fission) fn on_object(
        &mut self,
        now: Time,
        kind: Kind,
        object: Option<&Object>,
    ) {
        let task = Task::managing(kind);
        let resources = &mut self.resources;
        if let (Task::Deployment, Some(known), Some(object)) =
            (task, &mut resources.deployment, object)
            && let Some(replicas_before) = known.read_if_only_scaled(object)
        {
            return self.on_scale_change(now, replicas_before, false);
        }
        let before = match task {
            Task::Service => std::mem::replace(&mut resources.service, object.map(Service::read))
                .map(|it| it.managed),
            Task::Deployment => self.replace_deployment(now, object.map(Deployment::read)),
            _ => std::mem::replace(&mut resources.autoscaler, object.map(Autoscaler::read))
                .map(|it| it.managed),
        };
        let is_same = before
            .zip(self.resources.managed(task))
            .is_some_and(|(before, after)| before.content == after.content);
        if !is_same {
            self.resources.tasks[task].object_changed();
        }
    }

    pub(in crate::sources::fission) fn on_pod(&mut self, now: Time, name: &Name, state: PodState) {
        self.pods.set_terminating(
            now,
            name,
            matches!(state, PodState::Terminating),
            self.resources.replicas() > 0,
        );
        let is_first_look = !self.scaler.is_adopted();
        if let Some(cause) =
            self.pods.observe(name, state, &mut self.backend.endpoints, is_first_look)
        {
            self.health.pod_fault = Some(cause);
        }
    }

    fn replace_deployment(&mut self, now: Time, after: Option<Deployment>) -> Option<Managed> {
        let Resources { deployment, tasks, .. } = &mut self.resources;
        let before = std::mem::replace(deployment, after);
        match before.as_ref().zip(deployment.as_ref()) {
            Some((before, after)) if before.managed.uid == after.managed.uid => {
                let stored_template = |it: &Deployment| it.revisions.as_ref().map(|it| it.template);
                if stored_template(before) != stored_template(after) {
                    tasks[Task::Deployment].object_changed();
                }
                if before.selector != after.selector {
                    tasks[Task::Service].wanted_changed();
                }
                let template_changed = before.template != after.template;
                if template_changed {
                    self.rollback.restart_trial(&self.resources);
                    let version = self.resources.deployment_version();
                    self.pods.on_template_change(version, runs_previous(&self.resources));
                }
                self.on_scale_change(now, before.controller.replicas, template_changed);
            }
            _ => {
                tasks[Task::Service].wanted_changed();
                tasks[Task::Scale].object_changed();
                // A write that names a version of the old Deployment can no longer take effect.
                self.scaler.forget_scale_down();
                self.backend.endpoints.forget_wake_generation();
                self.rollback = Rollback::default();
                self.resources.wants_previous_template = false;
                self.on_scale_change(now, 0, false);
            }
        }
        before.map(|before| before.managed)
    }

    pub(super) fn on_scale_change(
        &mut self,
        now: Time,
        replicas_before: u32,
        template_changed: bool,
    ) {
        let target = self.target();
        let Some(scale) = target.scale else { return };
        if !self.scaler.is_adopted() {
            return;
        }
        if replicas_before == 0 && scale.replicas > 0 {
            self.backend.endpoints.on_wake(scale.version, scale.generation);
        }
        if template_changed {
            self.health.on_rollout();
        }
        self.scaler.on_scale_change(now, &target, replicas_before, template_changed);
    }
}
