//! Takes in what the cluster and the callers say. Nothing is decided here.

use std::time::Duration;

use super::activity::ColdStart;
use super::{Conditions, Function, Health, Job, References, Workload};
use crate::api::{Kind, Name, Object};
use crate::base::Env;
use crate::context::Context;
use crate::functions::observed::{Autoscaler, Deployment, Managed, PodState, Service};
use crate::functions::spec::Spec;
use crate::{Notice, Standing, Time};

/// How long the quota controller may take to count a pod as gone.
const QUOTA_LAG: Duration = Duration::from_secs(5);

impl Workload {
    pub(in crate::functions) fn on_function(&mut self, object: &Object, spec: Spec) {
        let (version, generation) = (object.metadata.resource_version, object.metadata.generation);
        let conditions = Conditions::read(&object.status);
        match &self.function {
            None => self.health = Health::recall(conditions.ready.as_ref(), generation),
            Some(before) if before.generation != generation => self.health.lingering = None,
            Some(_) => {}
        }
        let lease = self
            .lease()
            .map(str::to_owned)
            .zip(self.function.as_ref().map(|before| before.standing));
        let before = self.function.take().map(|before| before.spec);
        if before.as_ref().is_none_or(|before| before.references() != spec.references()) {
            self.references = References::Unseen(0);
        }
        if before.as_ref() != Some(&spec) {
            self.revise();
        }
        self.function = Some(Function {
            spec,
            version,
            generation,
            standing: Standing::Unsure,
            released: false,
            conditions,
        });
        let kept = lease.filter(|(lease, _)| self.lease() == Some(lease));
        if let Some((function, (_, standing))) = self.function.as_mut().zip(kept) {
            function.standing = standing;
        }
        self.disowned = false;
    }

    pub(in crate::functions) fn on_standing(&mut self, env: &mut Env, standing: Standing) {
        let Some(function) = &mut self.function else { return };
        if std::mem::replace(&mut function.standing, standing) != standing
            && standing == Standing::Unknown
        {
            env.report(Notice::UnknownLease {
                function: self.function_name().clone(),
                lease: self.lease().unwrap_or_default().into(),
            });
        }
    }

    pub(in crate::functions) fn on_function_gone(&mut self) {
        (self.function, self.disowned) = (None, false);
        self.references = References::Present { version_sum: 0 };
        self.activity.reset();
        self.health = Health::default();
        self.revise();
    }

    /// Takes a Service, Deployment or HPA, or its absence.
    pub(in crate::functions) fn on_object(
        &mut self,
        now: Time,
        kind: Kind,
        object: Option<&Object>,
    ) {
        let job = Job::managing(kind);
        let before = match job {
            Job::Service => {
                std::mem::replace(&mut self.service, object.map(Service::read)).map(|it| it.managed)
            }
            Job::Deployment => self.replace_deployment(now, object.map(Deployment::read)),
            _ => std::mem::replace(&mut self.autoscaler, object.map(Autoscaler::read))
                .map(|it| it.managed),
        };
        let after = self.managed(job);
        let same = before.zip(after).is_some_and(|(before, after)| before.content == after.content);
        if !same {
            self.lanes[job].object_changed();
        }
    }

    fn replace_deployment(&mut self, now: Time, after: Option<Deployment>) -> Option<Managed> {
        let before = std::mem::replace(&mut self.deployment, after);
        let same = before
            .as_ref()
            .zip(self.deployment.as_ref())
            .filter(|(a, b)| a.managed.uid == b.managed.uid);
        match same {
            Some((before, after)) => {
                let (replicas, rolls) = (before.replicas, before.template != after.template);
                let stored = |it: &Deployment| it.revisions.as_ref().map(|it| it.template);
                if stored(before) != stored(after) {
                    self.lanes[Job::Deployment].object_changed();
                }
                if before.selector != after.selector {
                    self.lanes[Job::Service].wanted_changed();
                }
                if rolls {
                    self.on_template_change();
                }
                self.on_deployment_change(now, replicas, rolls);
            }
            None => {
                // A write that names a version of the old Deployment can no longer land.
                (self.activity.lowering, self.activity.raised_in_generation) = (None, 0);
                self.lanes[Job::Service].wanted_changed();
                self.lanes[Job::Scale].object_changed();
                self.revision = Default::default();
                self.on_deployment_change(now, 0, false);
            }
        }
        before.map(|before| before.managed)
    }

    pub(super) fn on_deployment_change(&mut self, now: Time, replicas_before: u32, rolls: bool) {
        let Some(deployment) = self.deployment.as_ref().filter(|_| self.activity.begun) else {
            return;
        };
        let replicas = deployment.replicas;
        if replicas_before == 0 && replicas > 0 {
            self.pods.iter_mut().for_each(|pod| pod.predates_wake = true);
            self.traffic.raised_at = deployment.managed.version;
            (self.activity.raised_in_generation, self.activity.up_since) =
                (deployment.generation, now);
        }
        if replicas > 0 && (replicas_before == 0 || rolls) {
            self.activity.start(now);
        }
        if rolls {
            (self.health.lingering, self.health.stalled_since) = (None, None);
        }
        if replicas != replicas_before {
            let lowered = replicas < replicas_before && self.activity.lowering.is_none();
            self.activity.undercut = lowered && replicas < self.floor();
        }
    }

    /// Takes a pod, or its end.
    pub(in crate::functions) fn on_pod(&mut self, now: Time, name: &Name, state: PodState) {
        self.follow_termination(now, name, matches!(state, PodState::Terminating));
        match (self.pods.iter().position(|known| known.name == *name), state) {
            (Some(index), PodState::Live(pod)) => self.pods[index].update(*pod),
            (None, PodState::Live(mut pod)) => {
                // One that was ready before this process looked has had its time to listen.
                if pod.ready && !self.activity.begun {
                    (pod.door.tried, pod.running_since) = (true, None);
                }
                // A watch can lag by a whole sleep. The two kinds' versions compare if they share an
                // etcd, and a new pod that is taken for old only waits for the controller's word.
                pod.predates_wake = pod.version < self.traffic.raised_at;
                // Most have one pod, and a vector begins with room for four.
                self.pods.reserve_exact(1);
                self.pods.push(*pod);
            }
            (Some(index), state) => {
                let never_served = self.pods.remove(index).starting_since.is_some();
                if let (PodState::Failed(cause), true) = (state, never_served) {
                    self.health.lingering = Some(cause);
                }
                self.traffic.departures += 1;
            }
            (None, _) => {}
        }
    }

    fn follow_termination(&mut self, now: Time, name: &Name, terminates: bool) {
        match (self.terminating.iter().position(|(known, _)| known == name), terminates) {
            (None, true) => self.terminating.push((name.clone(), now)),
            (Some(index), false) => {
                // The ReplicaSet doubles its pause with each refusal, so its next try may be as far off again.
                let since = self.terminating.swap_remove(index).1;
                let backoff = if self.replicas() > 0 { now - since } else { Duration::ZERO };
                self.health.room_freed_by = now + QUOTA_LAG + backoff;
                self.terminating.shrink_to_fit();
            }
            _ => {}
        }
    }

    /// Takes a call or a tap. Returns whether there may be something new to do.
    pub(in crate::functions) fn on_use(&mut self, env: &mut Env, trace: Option<&Name>) -> bool {
        let routine = self.is_plainly_awake();
        self.activity.touch(env.now);
        if self.replicas() == 0 || self.activity.is_emptying() {
            // Holds the function awake until the wake has been written, however short its idle time.
            self.activity.starting = Some(env.now);
            self.begin_cold_start(env, trace.cloned());
        }
        !routine
    }

    /// Records that the address is being given out, and returns it.
    pub(in crate::functions) fn give_address(&mut self, cx: &Context) -> Name {
        self.traffic.last_router_use = Some(cx.env.now);
        self.activity.give_address(cx.env.now, cx.config.router_address_ttl);
        self.address.clone()
    }

    /// Starts the clock on a function that has no pod and can be given one.
    pub(super) fn begin_cold_start(&mut self, env: &mut Env, trace: Option<Name>) {
        let Some(spec) = self.function.as_ref().map(|function| &function.spec) else { return };
        let possible =
            spec.policy.is_some() && (spec.blueprint.is_ok() || self.deployment.is_some());
        if possible
            && self.activity.begun
            && self.replicas() == 0
            && self.activity.cold_start.is_none()
        {
            env.report(Notice::Waking {
                function: self.function_name().clone(),
                trace: trace.clone(),
            });
            self.activity.cold_start = Some(ColdStart { since: env.now, trace, failed: false });
        }
    }

    /// Something that the objects are built from has changed.
    pub(super) fn revise(&mut self) {
        Job::ALL.into_iter().for_each(|job| self.lanes[job].wanted_changed());
    }
}
