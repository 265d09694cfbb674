//! What is wrong with a function, and whether a caller should wait all the same.

use super::condition::Ready;
use super::{Job, References, Workload};
use crate::api::Name;
use crate::cluster::Sight;
use crate::context::Context;
use crate::functions::spec::Reference;
use crate::{Cause, Notice, Reason, Time};

#[derive(Default)]
pub(super) struct Health {
    /// The last fault of its pods. It outlives them, so that a sleep does not pass for a cure.
    pub(super) lingering: Option<Cause>,
    /// Since when it has had no ready pod, or has been unable to finish a rollout.
    pub(super) stalled_since: Option<Time>,
    /// The fault that was last logged.
    logged: Option<Cause>,
    /// The reason and message of an Event that has yet to be sent.
    pub(super) event: Option<(String, Name)>,
}

impl Health {
    /// Picks up what an earlier process knew, so that a restart leaves the condition as it is.
    pub(super) fn recall(ready: Option<&Ready>, generation: u64) -> Self {
        let fault = ready
            .filter(|ready| ready.generation == generation)
            .and_then(|ready| ready.fault.clone());
        Self { lingering: fault.filter(|fault| is_of_pods(fault.reason)), ..Self::default() }
    }
}

fn is_of_pods(reason: Reason) -> bool {
    use Reason::{ContainerFailed, CrashLoop, ImagePullFailed, PodsRefused, StartTimedOut};
    matches!(reason, ContainerFailed | CrashLoop | ImagePullFailed | PodsRefused | StartTimedOut)
}

/// Whether two causes are one fault. The wording of a pod's fault changes with each retry.
pub(super) fn is_same_fault(left: Option<&Cause>, right: Option<&Cause>) -> bool {
    left == right
        || left
            .zip(right)
            .is_some_and(|(left, right)| left.reason == right.reason && is_of_pods(left.reason))
}

impl Workload {
    /// The fault to show on the Function.
    pub(super) fn fault(&self) -> Option<Cause> {
        let jobs = [Job::Reference, Job::Service, Job::Deployment, Job::Scale, Job::Autoscaler];
        let refusal = || jobs.iter().find_map(|&job| self.lanes[job].refusal()).cloned();
        self.spec_fault().or_else(refusal).or_else(|| self.health.lingering.clone())
    }

    /// Why a caller should not wait, if the function cannot serve.
    pub(in crate::functions) fn obstacle(&self, cx: &Context) -> Option<Cause> {
        let function = self.function.as_ref()?;
        if cx.cut_off {
            return Some(crate::replicas::cut_off());
        } else if !self.activity.begun {
            let blind = self
                .essentials()
                .into_iter()
                .filter(|&(kind, at)| cx.cluster.sight(kind, at) == Sight::Blind);
            let trouble = blind.into_iter().find_map(|(kind, at)| cx.cluster.trouble(kind, at));
            return trouble.map(|trouble| Cause::new(Reason::Unavailable, trouble));
        }
        let untouchable =
            function.spec.policy.is_none() && (self.replicas() == 0 || self.service.is_none());
        let unbuilt = self.deployment.is_none();
        // A refusal that is due for another try may have been mended.
        let fresh_refusal = |job: Job| {
            let lane = &self.lanes[job];
            lane.refusal().filter(|_| {
                !lane.busy && lane.ready_at(true, false).is_none_or(|at| at > cx.env.now)
            })
        };
        let needed = [
            (Job::Reference, unbuilt),
            (Job::Service, self.service.is_none()),
            (Job::Deployment, unbuilt),
            (Job::Scale, self.replicas() == 0),
        ];
        let refusal = needed
            .into_iter()
            .filter(|&(_, needed)| needed)
            .find_map(|(job, _)| fresh_refusal(job));
        let hopeless = self.pods.iter().all(|pod| pod.fault.is_some());
        (self.spec_fault().filter(|_| untouchable || unbuilt))
            .or_else(|| refusal.cloned())
            .or_else(|| self.leaders_verdict(cx))
            .or_else(|| self.pod_fault().filter(|_| hopeless).cloned())
    }

    /// What to tell a caller whose time has run out.
    pub(in crate::functions) fn timeout(&self, cx: &Context) -> Cause {
        let seconds = self.policy().start_timeout.as_secs();
        let trouble =
            self.essentials().into_iter().find_map(|(kind, at)| cx.cluster.trouble(kind, at));
        let detail = trouble.or(self.pods.iter().find_map(|pod| pod.unscheduled.as_deref()));
        let detail = detail.map(|detail| format!(": {detail}")).unwrap_or_default();
        Cause::new(Reason::StartTimedOut, format!("no pod became ready within {seconds}s{detail}"))
    }

    /// When a stall becomes a fault. Each new pod gets its full time.
    pub(super) fn stall_deadline(&self) -> Option<Time> {
        Some(
            self.health.stalled_since?.max(self.newest_starting_pod().unwrap_or_default())
                + self.policy().start_timeout,
        )
    }

    pub(super) fn follow_health(&mut self, cx: &mut Context) {
        let stalled = self.deployment.as_ref().is_some_and(|it| {
            it.replicas > 0 && (it.status.ready == 0 || it.status.updated < it.status.pods)
        });
        self.health.stalled_since =
            stalled.then(|| self.health.stalled_since.unwrap_or(cx.env.now));
        let overdue = self.stall_deadline().is_some_and(|deadline| deadline <= cx.env.now);
        let rolled_out = self
            .deployment
            .as_ref()
            .is_some_and(|it| !it.is_rolling() && it.status.refusal.is_none());
        let sound = rolled_out && self.pods.iter().all(|pod| pod.fault.is_none());
        if let Some(fault) = self.pod_fault() {
            self.health.lingering = Some(fault.clone());
        } else if self.can_serve() && sound {
            self.health.lingering = None;
        } else if overdue && self.health.lingering.is_none() && self.sight(cx) == Sight::Live {
            self.health.lingering = Some(self.timeout(cx));
        }

        let fault = self.fault();
        if is_same_fault(fault.as_ref(), self.health.logged.as_ref()) {
            return;
        }
        let function = self.function_name().clone();
        let shown =
            self.function.as_ref().and_then(|it| it.conditions.ready.as_ref()?.fault.as_ref());
        let news = fault.as_ref().filter(|&fault| !is_same_fault(Some(fault), shown));
        self.health.event =
            news.map(|fault| (format!("{:?}", fault.reason), fault.message.clone()));
        cx.env.report(match fault.clone() {
            Some(cause) => Notice::Faulted { function, cause },
            None => Notice::Recovered { function },
        });
        self.health.logged = fault;
    }

    fn spec_fault(&self) -> Option<Cause> {
        match (&self.function.as_ref()?.spec.blueprint, self.references) {
            (Err(cause), _) => Some(cause.clone()),
            (Ok(blueprint), References::Missing(index)) => {
                let (Reference { kind, name, .. }, namespace) =
                    (&blueprint.references[index], &self.function_name().namespace);
                Some(Cause::new(
                    Reason::MissingReference,
                    format!("{kind} {name} does not exist in {namespace}"),
                ))
            }
            (Ok(_), _) => None,
        }
    }

    /// A fault of the newest template's pods. Those of an older one are being replaced.
    fn pod_fault(&self) -> Option<&Cause> {
        let deployment =
            self.deployment.as_ref().filter(|it| it.replicas > 0 && it.is_observed())?;
        let lane = &self.lanes[Job::Deployment];
        if lane.matches != Some(true) && lane.refusal().is_none() && self.spec_fault().is_none() {
            return None;
        }
        let newest = self
            .pods
            .iter()
            .max_by_key(|pod| &pod.created)
            .filter(|_| deployment.status.updated > 0);
        let mut current = self
            .pods
            .iter()
            .filter(|pod| newest.is_some_and(|newest| newest.template == pod.template));
        current.find_map(|pod| pod.fault.as_ref()).or(deployment.status.refusal.as_ref())
    }
}
