//! Draws the conclusions that follow from the present state and time, before any request is planned.

use super::{Job, References, Workload};
use crate::api::ObjectName;
use crate::base::Env;
use crate::cluster::Sight;
use crate::context::Context;
use crate::functions::spec::Reference;
use crate::{Config, Hold, Notice, Reason, Time};

impl Workload {
    pub(in crate::functions) fn settle(&mut self, cx: &mut Context) {
        self.resolve_lowering(&mut cx.env);
        if self.function.is_none() || self.sight(cx) == Sight::Blind {
            return;
        }
        if !self.activity.begun {
            self.begin(cx);
        }
        self.follow_references(cx);
        self.follow_port();
        self.compare_deployment(&cx.config);
        self.time_starts(cx);
        self.follow_revision(cx);
        if !cx.duty.writes() {
            return;
        }
        self.follow_use(cx.env.now);
        self.follow_health(cx);
        self.follow_cold_start(cx);
    }

    /// The moments at which the reasons to stay up run out.
    pub(super) fn holds(&self) -> [(Hold, Time); 3] {
        self.activity.holds(self.policy(), self.newest_starting_pod())
    }

    pub(super) fn newest_starting_pod(&self) -> Option<Time> {
        self.pods.iter().filter_map(|pod| pod.starting_since).max()
    }

    pub(super) fn idle_at(&self) -> Time {
        self.holds().into_iter().map(|(_, until)| until).fold(Time::ZERO, Time::max)
    }

    pub(super) fn is_idle(&self, now: Time) -> bool {
        self.waiting() + self.traffic.open == 0 && self.idle_at() <= now
    }

    pub(super) fn is_due_to_sleep(&self, now: Time) -> bool {
        let policy = self.policy();
        self.function.is_some()
            && policy.scales_down
            && self.activity.awake
            && self.is_idle(now)
            && self.replicas() > policy.min_scale
    }

    /// The next moment at which time alone changes a conclusion.
    pub(super) fn settles_again_at(&self, cx: &Context) -> Option<Time> {
        let now = cx.env.now;
        // The end of a request sets no timer, so one is kept for the earliest sleep that could follow.
        let ending = if self.traffic.open > 0 { now + self.policy().idle } else { Time::ZERO };
        let idle = self.activity.awake.then(|| self.idle_at().max(ending));
        [
            self.stall_deadline(),
            self.next_knock(now),
            self.dial_due_at(cx),
            self.trial_ends_at(),
            idle,
            self.function.is_none().then_some(self.activity.address_until),
        ]
        .into_iter()
        .chain(self.diagnosis_deadlines())
        .flatten()
        .filter(|&moment| moment > now)
        .min()
    }

    /// Takes the function over as it is found. That counts as use, and wakes nothing.
    fn begin(&mut self, cx: &Context) {
        let now = cx.env.now;
        (self.activity.begun, self.activity.up_since) = (true, now);
        self.adopt_revision(now);
        if self.health.lingering.as_ref().is_some_and(|fault| fault.reason == Reason::NotListening)
        {
            self.pods.iter_mut().for_each(|pod| pod.door.tried = false);
        }
        match &self.deployment {
            None if cx.config.start_asleep => {}
            Some(deployment) if deployment.replicas == 0 => {}
            Some(deployment) if deployment.is_settled() => {
                self.activity.touch(now);
                self.activity.starting = None;
            }
            _ => self.activity.start(now),
        }
    }

    /// A scale-down is over, one way or the other, once the Deployment has another version.
    fn resolve_lowering(&mut self, env: &mut Env) {
        let Some(deployment) = self.deployment.as_ref().filter(|_| !self.lanes[Job::Scale].busy)
        else {
            return;
        };
        let Some(lowering) =
            self.activity.lowering.take_if(|it| deployment.managed.version > it.version)
        else {
            return;
        };
        if deployment.generation == lowering.generation {
            return;
        }
        // `Notice::Forgot` is the last word on a function, so that what was counted of it can go.
        if deployment.replicas == lowering.replicas && self.function.is_some() {
            let (function, ran) = (self.function_name().clone(), env.now - self.activity.up_since);
            env.report(Notice::ScaledDown { function, replicas: lowering.replicas, ran });
        }
        // It may have landed, whatever the count is now, and a second one would fight the HPA.
        if !lowering.used_since {
            (self.activity.awake, self.activity.starting) = (false, None);
        }
    }

    fn follow_references(&mut self, cx: &Context) {
        let Some(function) = &self.function else { return };
        let mut references = function.spec.references().iter().enumerate();
        let sum = references.try_fold(0, |sum, (index, Reference { kind, name, optional })| {
            let name = ObjectName::new(self.function_name().namespace.clone(), name.clone());
            let may_be_absent =
                *optional && cx.cluster.sight(*kind, &name.namespace) > Sight::Blind;
            let version = cx.cluster.version(*kind, &name).or(may_be_absent.then(Default::default));
            version.map(|version| sum + u128::from(version.0)).ok_or(index)
        });
        let references = match sum {
            Ok(version_sum) => References::Present { version_sum },
            Err(index) if self.references == References::Missing(index) => return,
            Err(index) => References::Unseen(index),
        };
        if references != self.references {
            self.references = references;
            self.revise();
        }
    }

    /// The Service follows the pods, not the Function: it leads to the port that more ready pods
    /// have, so an edit that cannot roll out cuts nobody off.
    fn follow_port(&mut self) {
        let blueprint =
            self.function.as_ref().and_then(|function| function.spec.blueprint.as_ref().ok());
        let asked = blueprint.map(|blueprint| blueprint.pod.port);
        let port = self.deployment.as_ref().map_or(asked, |deployment| {
            let ready = || self.pods.iter().filter(|pod| pod.ready && deployment.is_rolling());
            let routed = self.service.as_ref().and_then(|service| service.target_port);
            let running = ready().find_map(|pod| pod.ports.first().copied());
            // Of equals, the last wins.
            let candidates = [running, routed, deployment.port.or(asked)].into_iter().flatten();
            candidates.max_by_key(|port| ready().filter(|pod| pod.ports.contains(port)).count())
        });
        if port != self.port {
            self.port = port;
            self.lanes[Job::Service].wanted_changed();
        }
    }

    /// A diagnosis must know whether the pods are those of the Function as it is now.
    fn compare_deployment(&mut self, config: &Config) {
        let is_comparable =
            self.is_buildable() && self.deployment.as_ref().is_some_and(|it| !it.managed.deleting);
        if is_comparable && self.lanes[Job::Deployment].matches.is_none() {
            self.lanes[Job::Deployment].matches =
                Some(self.repair(Job::Deployment, config).is_none());
        }
    }

    fn follow_use(&mut self, now: Time) {
        let Some(deployment) =
            self.deployment.as_ref().filter(|_| self.activity.lowering.is_none())
        else {
            return;
        };
        let (replicas, min_scale) = (deployment.replicas, self.policy().min_scale);
        // Without a new idle period, a function resting at its old minimum would stay there.
        if std::mem::replace(&mut self.activity.min_scale, min_scale) != min_scale && replicas > 0 {
            self.activity.touch(now);
        }
        if !self.activity.awake && min_scale == 0 && replicas > 0 {
            // Someone else woke it.
            self.activity.start(now);
        }
        if replicas > 0 && deployment.is_settled() && self.activity.starting.take().is_some() {
            self.activity.touch(now);
        }
        if self.activity.awake && replicas <= min_scale && self.is_idle(now) {
            self.activity.awake = false;
            // A start that is overdue still counts as use when it ends.
            self.activity.starting.take_if(|_| replicas == 0);
        }
    }

    fn follow_cold_start(&mut self, cx: &mut Context) {
        // The watch can show a scale-down of ours before its reply does.
        if self.floor() > 0
            && self.activity.lowering.as_ref().is_none_or(|lowering| lowering.used_since)
        {
            self.begin_cold_start(&mut cx.env, None);
        }
        let Some(mut cold) = self.activity.cold_start.take() else { return };
        let (function, trace) = (self.function_name().clone(), cold.trace.clone());
        if self.can_serve() || (!self.traffic.held.is_empty() && self.has_route(cx)) {
            return cx.env.report(Notice::Woke { function, took: cx.env.now - cold.since, trace });
        }
        let abandoned = self.floor() == 0;
        if !cold.failed && (abandoned || self.obstacle(cx).is_some()) {
            cold.failed = true;
            cx.env.report(Notice::WakeFailed { function, trace });
        }
        self.activity.cold_start = (!abandoned).then_some(cold);
    }
}
