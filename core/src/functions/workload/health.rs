//! What is wrong with a function, and whether a caller should wait all the same.

use std::time::Duration;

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
    /// The longest that a container of it has taken from running to serving.
    pub(super) slowest_start: Option<Duration>,
    /// By then the ReplicaSet will have tried to use the room that a terminated pod has left.
    pub(super) room_freed_by: Time,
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
        Self { lingering: fault.filter(is_of_pods), ..Self::default() }
    }

    pub(super) fn with_timings_of(self, earlier: &Self) -> Self {
        Self { slowest_start: earlier.slowest_start, room_freed_by: earlier.room_freed_by, ..self }
    }
}

pub(super) fn is_of_pods(cause: &Cause) -> bool {
    match cause.reason {
        Reason::ContainerFailed
        | Reason::CrashLoop
        | Reason::ImagePullFailed
        | Reason::NotListening
        | Reason::PodsRefused
        | Reason::ProbeFailing
        | Reason::StartTimedOut
        | Reason::Unschedulable => true,
        // The kubelet's words, as opposed to ebb's own about what the Function itself names.
        Reason::MissingReference => cause.message.contains("MountVolume"),
        _ => false,
    }
}

/// Whether two causes are one fault. The wording of a pod's fault changes with each retry.
pub(super) fn is_same_fault(left: Option<&Cause>, right: Option<&Cause>) -> bool {
    left == right
        || left
            .zip(right)
            .is_some_and(|(left, right)| left.reason == right.reason && is_of_pods(left))
}

impl Workload {
    /// The fault to show on the Function.
    pub(super) fn fault(&self) -> Option<Cause> {
        let jobs = [Job::Reference, Job::Service, Job::Deployment, Job::Scale, Job::Autoscaler];
        let refusal = || jobs.iter().find_map(|&job| self.lanes[job].refusal()).cloned();
        let of_pods = || match (&self.health.lingering, self.failed_update()) {
            // The earlier revision fails as well, which is the greater trouble.
            (Some(fault), _) if self.runs_previous() => Some(fault.clone()),
            (_, Some(failure)) => Some(self.with_fallback_in_words(&failure.cause)),
            (Some(fault), None) if self.can_fall_back() => Some(self.with_fallback_in_words(fault)),
            (fault, None) => fault.clone(),
        };
        self.spec_fault().or_else(refusal).or_else(of_pods)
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
        let hopeless = self.all_pods_have_failed() && !self.can_fall_back();
        (self.spec_fault().filter(|_| untouchable || unbuilt))
            .or_else(|| refusal.cloned())
            .or_else(|| self.leaders_verdict(cx))
            .or_else(|| self.lasting_pod_fault(cx.env.now).filter(|_| hopeless))
    }

    /// What to tell a caller whose time has run out.
    pub(in crate::functions) fn timeout(&self, cx: &Context) -> Cause {
        let seconds = self.policy().start_timeout.as_secs();
        let trouble =
            self.essentials().into_iter().find_map(|(kind, at)| cx.cluster.trouble(kind, at));
        let refusal = || self.deployment.as_ref()?.status.refusal.clone();
        let delay = self.delay_so_far().or_else(refusal);
        let detail = trouble.or(delay.as_ref().map(|cause| &*cause.message));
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
        if let Some(fault) = self.lasting_pod_fault(cx.env.now) {
            self.health.lingering = Some(fault);
        } else if let Some(delay) =
            self.reported_delay(cx.env.now).filter(|_| self.sight(cx) == Sight::Live)
        {
            self.health.lingering = Some(delay);
        } else if self.is_seen_to_work(cx) {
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

    pub(super) fn spec_fault(&self) -> Option<Cause> {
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
}
