//! Works out the one fault that a function shows, and reports it when it changes.

use super::condition::Ready;
use super::resources::Resources;
use super::rollback::{PodsVerdict, Rollback, runs_previous};
use super::tasks::Task;
use crate::api::{Name, ObjectName};
use crate::base::Env;
use crate::context::Context;
use crate::kube::Freshness;
use crate::sources::pods::{Diagnosis, START_PATIENCE};
use crate::{Cause, Notice, Reason, Time};

const FALLBACK_NOTE: &str = "; while this update fails, ebb runs the last revision that served";

#[derive(Default)]
pub(super) struct Health {
    /// The last fault of the function's pods. It outlives them, so that a sleep is not taken for a cure.
    pub(super) pod_fault: Option<Cause>,
    /// Since when the function has had no ready pod, or has been unable to finish a rollout.
    stalled_since: Option<Time>,
    logged: Option<Cause>,
    /// The reason and the message of an Event that has yet to be sent.
    pub(super) pending_event: Option<(String, Name)>,
}

impl Health {
    /// Picks up the fault that an earlier process found, so that a restart leaves the condition as it is.
    pub(super) fn from_condition(ready: Option<&Ready>, generation: u64) -> Self {
        let fault = ready
            .filter(|ready| ready.generation == generation)
            .and_then(|ready| ready.fault.clone());
        Self { pod_fault: fault.filter(is_of_pods), ..Self::default() }
    }

    /// A condition that mentions the fallback speaks of the update's pods. If the earlier revision has
    /// been put back, it says nothing of the pods that run.
    pub(super) fn adopt(&mut self, resources: &Resources) {
        if let Some(fault) = self.pod_fault.clone()
            && let Some((of_update, _)) = fault.message.split_once(FALLBACK_NOTE)
        {
            self.pod_fault =
                (!runs_previous(resources)).then(|| Cause::new(fault.reason, of_update));
        }
    }

    pub(super) fn on_rollout(&mut self) {
        self.pod_fault = None;
        self.stalled_since = None;
    }

    /// The fault to show on the Function. One of the Function itself comes first, then a request that
    /// the API server refuses, and then one of the pods.
    pub(super) fn fault(&self, resources: &Resources, rollback: &Rollback) -> Option<Cause> {
        let tasks =
            [Task::Reference, Task::Service, Task::Deployment, Task::Scale, Task::Autoscaler];
        let refusal = || tasks.iter().find_map(|&task| resources.tasks[task].refusal()).cloned();
        let with_fallback_note = |cause: &Cause| {
            let ObjectName { namespace, name } = resources.function_name();
            Cause::new(
                cause.reason,
                format!(
                    "{}{FALLBACK_NOTE}, and `ebb rollback {name} -n {namespace}` returns to it",
                    cause.message
                ),
            )
        };
        let of_pods = || match (&self.pod_fault, rollback.failed_update(resources)) {
            // The earlier revision fails as well, which is the greater trouble.
            (Some(fault), _) if runs_previous(resources) => Some(fault.clone()),
            (_, Some(failure)) => Some(with_fallback_note(&failure.cause)),
            (Some(fault), None) if rollback.can_fall_back(resources) => {
                Some(with_fallback_note(fault))
            }
            (fault, None) => fault.clone(),
        };
        resources.spec_fault().or_else(refusal).or_else(of_pods)
    }

    /// When a stall becomes a fault. Each new pod gets its full time.
    pub(super) fn stall_deadline(&self, diagnosis: Diagnosis<'_>) -> Option<Time> {
        Some(
            self.stalled_since?.max(diagnosis.pods.newest_starting().unwrap_or_default())
                + diagnosis.start_timeout,
        )
    }

    /// When an update that is only late counts as failed. If earlier starts show what is usual, that
    /// need not be the whole start time-out.
    pub(super) fn update_deadline(&self, diagnosis: Diagnosis<'_>) -> Option<Time> {
        let patience = match diagnosis.pods.slowest_start() {
            Some(usual) => (START_PATIENCE + usual).min(diagnosis.start_timeout),
            None => diagnosis.start_timeout,
        };
        let of_container = diagnosis
            .delay()
            .filter(|it| matches!(it.cause.reason, Reason::NotListening | Reason::ProbeFailing));
        let late = of_container.map(|delay| delay.reported_from + patience);
        late.into_iter().chain(self.stall_deadline(diagnosis)).min()
    }

    /// Why an update should be given up for the revision before it.
    pub(super) fn update_failure(
        &self,
        cx: &Context,
        resources: &Resources,
        rollback: &Rollback,
        diagnosis: Diagnosis<'_>,
    ) -> Option<Cause> {
        // A template that is not written yet must not be blamed for the old template's stall.
        if !diagnosis.is_current() {
            return None;
        }
        let is_overdue = || {
            rollback.can_fall_back(resources)
                && self.update_deadline(diagnosis).is_some_and(|at| at <= cx.env.now)
        };
        let cause = match diagnosis.lasting_fault(cx.env.now) {
            Some(fault) => fault,
            None if is_overdue() => diagnosis
                .delay()
                .map_or_else(|| start_timed_out(cx, resources, diagnosis), |it| it.cause),
            None => return None,
        };
        // An update may lack room only because the old pod is still there. It will then start after a sleep.
        let lacks_room = matches!(cause.reason, Reason::PodsRefused | Reason::Unschedulable);
        if lacks_room && diagnosis.endpoints.ready().next().is_some() { None } else { Some(cause) }
    }

    /// Brings the pods' fault up to date.
    pub(super) fn update(
        &mut self,
        cx: &Context,
        resources: &Resources,
        diagnosis: Diagnosis<'_>,
        verdict: PodsVerdict,
    ) {
        let now = cx.env.now;
        let is_stalled =
            diagnosis.controller.is_some_and(|controller| controller.is_short_of_pods());
        self.stalled_since = is_stalled.then(|| self.stalled_since.unwrap_or(now));
        // With a stale view, a pod that seems late may have been ready for long.
        let is_current = || resources.freshness(cx) == Freshness::Current;
        if let Some(fault) = diagnosis.lasting_fault(now) {
            self.pod_fault = Some(fault);
        } else if let Some(delay) = diagnosis.delay()
            && delay.reported_from <= now
            && is_current()
        {
            self.pod_fault = Some(delay.cause);
        } else if verdict == PodsVerdict::Working {
            self.pod_fault = None;
        } else if self.pod_fault.is_none()
            && self.stall_deadline(diagnosis).is_some_and(|at| at <= now)
            && is_current()
        {
            self.pod_fault = Some(start_timed_out(cx, resources, diagnosis));
        }
    }

    /// Logs a change of fault, and queues an Event unless the condition shows that fault already.
    pub(super) fn report_change(
        &mut self,
        env: &mut Env,
        resources: &Resources,
        rollback: &Rollback,
    ) {
        let fault = self.fault(resources, rollback);
        if is_same_fault(fault.as_ref(), self.logged.as_ref()) {
            return;
        }
        let shown = resources.function.as_ref().and_then(|function| function.conditions.fault());
        self.pending_event = match &fault {
            Some(fault) if !is_same_fault(Some(fault), shown) => {
                Some((format!("{:?}", fault.reason), fault.message.clone()))
            }
            _ => None,
        };
        let function = resources.function_name().clone();
        env.report(match fault.clone() {
            Some(cause) => Notice::Faulted { function, cause },
            None => Notice::Recovered { function },
        });
        self.logged = fault;
    }

    /// Reports that something else keeps changing one of the function's objects.
    pub(super) fn report_contested(
        &mut self,
        env: &mut Env,
        resources: &Resources,
        message: String,
    ) {
        self.pending_event = Some(("Contested".to_owned(), message.as_str().into()));
        env.report(Notice::Contested { function: resources.function_name().clone(), message });
    }
}

/// What to tell a caller whose time has run out.
pub(super) fn start_timed_out(
    cx: &Context,
    resources: &Resources,
    diagnosis: Diagnosis<'_>,
) -> Cause {
    let watch_error =
        resources.essential_watches().into_iter().find_map(|(kind, at)| cx.kube.error(kind, at));
    let delay = diagnosis
        .delay()
        .map(|it| it.cause)
        .or_else(|| diagnosis.controller?.status.refusal.clone());
    let detail = watch_error.or(delay.as_ref().map(|cause| &*cause.message));
    let detail = detail.map(|detail| format!(": {detail}")).unwrap_or_default();
    let seconds = diagnosis.start_timeout.as_secs();
    Cause::new(Reason::StartTimedOut, format!("no pod became ready within {seconds}s{detail}"))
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
        // These are the kubelet's words. ebb has others for an object that the Function itself names.
        Reason::MissingReference => cause.message.contains("MountVolume"),
        _ => false,
    }
}

/// Whether two causes are one fault. The wording of a pod's fault changes with each retry.
pub(super) fn is_same_fault(left: Option<&Cause>, right: Option<&Cause>) -> bool {
    let is_reworded = |(left, right): (&Cause, &Cause)| {
        left.reason == right.reason && is_of_pods(left) && is_of_pods(right)
    };
    left == right || left.zip(right).is_some_and(is_reworded)
}
