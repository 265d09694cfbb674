//! Decides which request a workload needs next. The choice is made again at the moment of sending,
//! so a request that waited for the API budget is never out of date.

use super::{Job, References, StatusGate, Workload};
use crate::api::Kind;
use crate::cluster::{Priority, Sight};
use crate::context::Context;
use crate::{Config, Standing, Time};

#[derive(Clone, Copy)]
pub(in crate::functions) struct Step {
    pub(super) job: Job,
    pub(super) action: Action,
    pub(in crate::functions) priority: Priority,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Action {
    Read,
    Create,
    Update,
    Delete,
    Raise(u32),
    Lower(u32),
    /// Moves the Deployment to a new version, so that a scale-down in doubt can no longer land.
    Fence,
}

pub(in crate::functions) struct Plan {
    /// The most urgent request that may go now.
    pub(in crate::functions) step: Option<Step>,
    /// When to plan again, if nothing happens before.
    pub(in crate::functions) revisit: Option<Time>,
}

impl Workload {
    pub(in crate::functions) fn plan(&mut self, cx: &Context, status: &StatusGate) -> Plan {
        let (now, sight) = (cx.env.now, self.sight(cx));
        if sight == Sight::Blind {
            return Plan { step: None, revisit: self.settles_again_at(cx) };
        }
        let mut plan = Plan { step: None, revisit: None };
        for job in Job::ALL {
            if self.lanes.is_taken(job) {
                continue;
            }
            let need = match self.function {
                Some(_) => self.need(cx, job, sight, status),
                None => self.orphan_need(cx, job, sight),
            };
            let Some(action) = need else {
                self.lanes[job].succeed();
                continue;
            };
            let lane = &self.lanes[job];
            match lane.ready_at(self.waiting() > 0, self.is_repair(job, action)) {
                None => {}
                Some(later) if later > now => {
                    plan.revisit = Some(plan.revisit.map_or(later, |other| other.min(later)))
                }
                Some(_) => {
                    let priority = self.priority(job, action);
                    if plan.step.is_none_or(|step| priority < step.priority) {
                        plan.step = Some(Step {
                            job,
                            action: if lane.stale { Action::Read } else { action },
                            priority,
                        });
                    }
                }
            }
        }
        self.note_source();
        // The comparison of the Deployment above can bring a diagnosis, and its deadlines, into view.
        plan.revisit = plan.revisit.into_iter().chain(self.settles_again_at(cx)).min();
        plan
    }

    /// Whether the action undoes what someone else did.
    pub(super) fn is_repair(&self, job: Job, action: Action) -> bool {
        match action {
            Action::Create | Action::Update => self.lanes[job].has_matched,
            Action::Raise(_) => self.activity.undercut,
            _ => false,
        }
    }

    fn priority(&self, job: Job, action: Action) -> Priority {
        match (job, action) {
            (Job::Function, Action::Update) | (Job::Event, _) => Priority::Report,
            (Job::Function | Job::Autoscaler, _) => Priority::Upkeep,
            (_, Action::Raise(_) | Action::Fence) => Priority::Wake,
            (_, Action::Lower(_)) => Priority::Sleep,
            // A wake would only start pods that the update then replaces.
            (Job::Revisions | Job::Deployment, Action::Update)
                if self.replicas() < self.floor() =>
            {
                Priority::Wake
            }
            _ if self.waiting() == 0 => Priority::Upkeep,
            _ => Priority::Wake,
        }
    }

    fn need(
        &mut self,
        cx: &Context,
        job: Job,
        sight: Sight,
        status: &StatusGate,
    ) -> Option<Action> {
        let spec = &self.function.as_ref()?.spec;
        let (decodable, valid) = (spec.policy.is_some(), spec.blueprint.is_ok());
        let buildable = self.is_buildable();
        // A rollout to a spec that may be out of date would restart the pods for nothing.
        let current =
            cx.cluster.sight(Kind::Function, &self.function_name().namespace) == Sight::Live;
        let deployed = self.deployment.is_some();
        match job {
            Job::Reference => self.reference_need(cx),
            Job::Service if decodable && self.port.is_some() => {
                self.object_need(job, &cx.config, true)
            }
            Job::Revisions
                if decodable && current && !self.deployment.as_ref()?.managed.deleting =>
            {
                self.revisions_to_store(cx).map(|_| Action::Update)
            }
            // The Service comes first, so that a mesh can learn of it while the pods start.
            Job::Deployment if valid || (decodable && self.revision.falls_back) => {
                let need = self.object_need(job, &cx.config, buildable && self.service.is_some());
                need.filter(|&action| {
                    action == Action::Create || (current && self.may_replace_template(&cx.config))
                })
            }
            Job::Scale => self.scale_need(cx, sight, decodable),
            Job::Autoscaler if valid && self.autoscaler_sight(cx) > Sight::Blind => {
                self.autoscaler_need(cx, sight, deployed)
            }
            Job::Function if self.function.as_ref()?.released => None,
            Job::Function if self.function.as_ref()?.standing == Standing::Ended => {
                // An ebb that has lost the leases cannot know that the id has not been taken again.
                (sight == Sight::Live && cx.env.now < cx.leases_known_until)
                    .then_some(Action::Delete)
            }
            Job::Function | Job::Event if !self.is_diagnosed(cx) => None,
            Job::Function => (status.admits(&self.function_name().namespace)
                && self.condition_is_outdated())
            .then_some(Action::Update),
            Job::Event => self.health.event.is_some().then_some(Action::Create),
            Job::Service | Job::Revisions | Job::Deployment | Job::Autoscaler => None,
        }
    }

    /// An HPA whose bounds leave it no choice would only slow the cluster's one HPA controller. It is
    /// kept just for as long as there are too many pods.
    fn autoscaler_need(&mut self, cx: &Context, sight: Sight, deployed: bool) -> Option<Action> {
        let fixed_scale = self.function.as_ref()?.spec.blueprint.as_ref().ok()?.fixed_scale;
        if fixed_scale.is_none_or(|count| self.replicas() > count) {
            return self.object_need(Job::Autoscaler, &cx.config, deployed);
        }
        self.lanes[Job::Autoscaler].matches = self.autoscaler.is_none().then_some(true);
        self.autoscaler.as_ref().filter(|it| !it.managed.deleting)?;
        (sight.min(self.autoscaler_sight(cx)) == Sight::Live).then_some(Action::Delete)
    }

    fn reference_need(&self, cx: &Context) -> Option<Action> {
        let References::Unseen(index) = self.references else { return None };
        let kind = self.function.as_ref()?.spec.references().get(index)?.kind;
        let namespace = &self.function_name().namespace;
        let list_is_coming = cx.cluster.sight(kind, namespace) == Sight::Blind
            && cx.cluster.trouble(kind, namespace).is_none();
        (!list_is_coming).then_some(Action::Read)
    }

    fn object_need(&mut self, job: Job, config: &Config, may_create: bool) -> Option<Action> {
        match self.managed(job) {
            None => may_create.then_some(Action::Create),
            Some(object) if object.deleting => None,
            Some(_) => {
                let matches =
                    self.lanes[job].matches.unwrap_or_else(|| self.repair(job, config).is_none());
                let lane = &mut self.lanes[job];
                lane.matches = Some(matches);
                lane.has_matched |= matches;
                (!matches).then_some(Action::Update)
            }
        }
    }

    fn scale_need(&self, cx: &Context, sight: Sight, decodable: bool) -> Option<Action> {
        let deployment = self.deployment.as_ref().filter(|it| !it.managed.deleting)?;
        let (policy, floor) = (self.policy(), self.floor());
        if self.is_due_to_sleep(cx.env.now) && self.is_closed_everywhere(cx) {
            return (sight == Sight::Live).then_some(Action::Lower(policy.min_scale));
        }
        if self.activity.lowering.is_some() {
            return Some(Action::Fence);
        }
        // Until the controller has acted on a zero, a pod that looks ready may be about to go, and
        // after a raise there would be no telling.
        let emptying = deployment.replicas == 0 && !deployment.is_settled();
        // The HPA would take back whatever is above its maximum, until it has the new bounds.
        let contested = deployment.replicas > 0
            && self.autoscaler.as_ref().is_some_and(|it| it.max_replicas < floor);
        (decodable && deployment.replicas < floor && !emptying && !contested)
            .then_some(Action::Raise(floor))
    }

    /// Objects go one at a time, the Deployment last, and only on a direct read of their Function.
    fn orphan_need(&self, cx: &Context, job: Job, sight: Sight) -> Option<Action> {
        self.identity.as_ref().filter(|_| sight.min(self.autoscaler_sight(cx)) == Sight::Live)?;
        let mut order = [Job::Service, Job::Autoscaler, Job::Deployment].into_iter();
        let next = order.find(|&job| self.managed(job).is_some_and(|object| !object.deleting))?;
        match self.disowned {
            false => (job == Job::Function).then_some(Action::Read),
            true => (job == next).then_some(Action::Delete),
        }
    }

    /// Whether each first read and write has been answered. Until then a lesser fault could pass
    /// for the one to report.
    fn is_diagnosed(&self, cx: &Context) -> bool {
        let Some(Ok(_)) = self.function.as_ref().map(|function| &function.spec.blueprint) else {
            return true;
        };
        let refused = |job| self.lanes[job].refusal().is_some();
        let unlisted = || {
            self.autoscaler_sight(cx) == Sight::Blind
                && cx.cluster.trouble(Kind::HorizontalPodAutoscaler, &self.name.namespace).is_some()
        };
        match self.references {
            References::Unseen(_) => refused(Job::Reference),
            References::Missing(_) => true,
            References::Present { .. } => {
                // Faults are reported in this order, so a refusal makes what follows it irrelevant.
                let mut jobs = [Job::Service, Job::Deployment, Job::Autoscaler].into_iter();
                let open = jobs.find(|&job| self.lanes[job].matches != Some(true));
                open.is_none_or(|job| refused(job) || (job == Job::Autoscaler && unlisted()))
            }
        }
    }

    fn autoscaler_sight(&self, cx: &Context) -> Sight {
        cx.cluster.sight(Kind::HorizontalPodAutoscaler, &self.name.namespace)
    }
}
