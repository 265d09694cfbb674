//! Finds why a function's pods do not serve.
//!
//! A *lasting* fault is one that waiting is unlikely to mend, such as a missing image. It fails held
//! requests at once. A *delay* may end by itself, as when the cluster grows or the container is only
//! slow. It is reported once it has gone on for some seconds, and requests wait through it.

use std::time::Duration;

use super::{Job, Workload};
use crate::api::{Name, Object};
use crate::context::Context;
use crate::functions::observed::{Pod, Stage, is_transient, text};
use crate::{Cause, Reason, Time};

/// The scheduler often says no for a moment, while a volume is being bound or a pod is leaving.
const SCHEDULING_PATIENCE: Duration = Duration::from_secs(3);
/// How much longer than ever before a container may take to listen, or to pass its probe.
pub(super) const START_PATIENCE: Duration = Duration::from_secs(10);
/// How long a pod is left to be prepared before its Events are read, and between two readings.
const EVENTS_GAP: Duration = Duration::from_secs(4);

/// Why a pod is late, and from when that is worth reporting.
struct Delay {
    cause: Cause,
    reported_from: Time,
}

impl Workload {
    /// A fault of the newest template's pods. Those of an older one are being replaced.
    pub(super) fn lasting_pod_fault(&self, now: Time) -> Option<Cause> {
        let mut pods = self.current_pods()?;
        pods.find_map(lasting_fault).or_else(|| self.pods_refusal(now).cloned())
    }

    /// Whether no pod can be expected to serve.
    pub(super) fn all_pods_have_failed(&self) -> bool {
        self.pods.iter().all(|pod| lasting_fault(pod).is_some())
    }

    pub(super) fn any_pod_has_failed(&self) -> bool {
        self.pods.iter().any(|pod| lasting_fault(pod).is_some())
    }

    /// Why the newest pods are late, once that has gone on for long enough to be reported.
    pub(super) fn reported_delay(&self, now: Time) -> Option<Cause> {
        self.delay().filter(|delay| delay.reported_from <= now).map(|delay| delay.cause)
    }

    /// The same, however short it has been.
    pub(super) fn delay_so_far(&self) -> Option<Cause> {
        self.delay().map(|delay| delay.cause)
    }

    /// Why an update should be given up for the revision before it.
    pub(super) fn update_failure(&self, cx: &Context) -> Option<Cause> {
        // A stall of the template before must not count against one that is yet to be written.
        self.current_pods().map(drop)?;
        let now = cx.env.now;
        let overdue = || {
            self.gives_up_at()
                .filter(|&at| at <= now)
                .map(|_| self.delay_so_far().unwrap_or_else(|| self.timeout(cx)))
        };
        let cause = self.lasting_pod_fault(now).or_else(overdue)?;
        // An update may lack room only because the old pod is still there, and will start after a sleep.
        let lacks_room = matches!(cause.reason, Reason::PodsRefused | Reason::Unschedulable);
        let is_crowded = lacks_room && self.pods.iter().any(|pod| pod.ready);
        Some(cause).filter(|_| !is_crowded)
    }

    /// The moments at which time alone changes a diagnosis.
    pub(super) fn diagnosis_deadlines(&self) -> [Option<Time>; 4] {
        let has_refusal = self.deployment.as_ref().is_some_and(|it| it.status.refusal.is_some());
        [
            self.delay().map(|delay| delay.reported_from),
            self.gives_up_at(),
            has_refusal.then_some(self.health.room_freed_by),
            self.pods.iter().filter_map(|pod| self.events_due_at(pod)).min(),
        ]
    }

    /// The UID of a pod whose Events may say more than its status does.
    pub(in crate::functions) fn pod_with_unread_events(&self, now: Time) -> Option<Name> {
        let is_due = |pod: &&Pod| self.events_due_at(pod).is_some_and(|due| due <= now);
        self.pods.iter().find(is_due).map(|pod| pod.uid.clone())
    }

    /// `event` is absent if none says anything of use, or if they could not be read.
    pub(in crate::functions) fn on_pod_events(
        &mut self,
        now: Time,
        uid: &str,
        event: Option<&Object>,
    ) {
        let Some(pod) = self.pods.iter_mut().find(|pod| *pod.uid == *uid) else { return };
        pod.events_read_at = Some(now);
        pod.warning = event.map(|event| {
            let (reason, message) = (text(&event.status["reason"]), text(&event.status["message"]));
            let is_missing =
                ["not found", "non-existent"].iter().any(|words| message.contains(words));
            match reason {
                "Killing" => Cause::new(Reason::CrashLoop, message),
                "FailedMount" if is_missing && !is_transient(message) => {
                    Cause::new(Reason::MissingReference, message)
                }
                _ => Cause::new(Reason::ContainerFailed, format!("{reason}: {message}")),
            }
        });
    }

    /// Absent while the Deployment's status and pods may speak of an earlier template.
    pub(super) fn current_pods(&self) -> Option<impl Iterator<Item = &Pod>> {
        let deployment =
            self.deployment.as_ref().filter(|it| it.replicas > 0 && it.is_observed())?;
        let lane = &self.lanes[Job::Deployment];
        if lane.matches != Some(true) && lane.refusal().is_none() && self.spec_fault().is_none() {
            return None;
        }
        let pods = || self.pods.iter().filter(|pod| !pod.superseded);
        let newest =
            pods().max_by_key(|pod| &pod.created).filter(|_| deployment.status.updated > 0);
        Some(pods().filter(move |pod| newest.is_some_and(|newest| newest.template == pod.template)))
    }

    /// A full quota is no fault while one of the function's own pods is on its way out.
    fn pods_refusal(&self, now: Time) -> Option<&Cause> {
        let refusal = self.deployment.as_ref()?.status.refusal.as_ref()?;
        let is_being_freed = !self.terminating.is_empty() || now < self.health.room_freed_by;
        Some(refusal).filter(|it| !(is_being_freed && it.message.contains("exceeded quota")))
    }

    /// `None` if any of the newest pods serves.
    fn delay(&self) -> Option<Delay> {
        let mut earliest = None::<Delay>;
        for pod in self.current_pods()? {
            match self.delay_of(pod) {
                None if pod.ready => return None,
                Some(delay)
                    if earliest
                        .as_ref()
                        .is_none_or(|it| delay.reported_from < it.reported_from) =>
                {
                    earliest = Some(delay);
                }
                _ => {}
            }
        }
        earliest
    }

    fn delay_of(&self, pod: &Pod) -> Option<Delay> {
        let usual = self.health.slowest_start.unwrap_or_default();
        let (cause, patience) = match &pod.stage {
            Stage::Unschedulable(_) if !self.terminating.is_empty() => return None,
            Stage::Unschedulable(why) => (
                Cause::new(Reason::Unschedulable, format!("no node can take its pod: {why}")),
                SCHEDULING_PATIENCE,
            ),
            Stage::Retrying(cause) => (cause.clone(), START_PATIENCE),
            Stage::Preparing => {
                (pod.warning.clone().filter(|it| it.reason != Reason::CrashLoop)?, START_PATIENCE)
            }
            Stage::Probing => {
                let probes = self.deployment.as_ref()?.probes.as_ref()?;
                let message =
                    format!("its container runs, but does not pass its {}", probes.in_words);
                (
                    Cause::new(Reason::ProbeFailing, message),
                    START_PATIENCE + probes.delay.max(usual),
                )
            }
            Stage::Ready => {
                let refusing_since = pod.door.shut.or(self.traffic.service.shut)?.since;
                let reported_from = refusing_since.max(pod.stage_since) + START_PATIENCE + usual;
                return Some(Delay { cause: not_listening(self.port_of(pod)?), reported_from });
            }
        };
        Some(Delay { cause, reported_from: pod.stage_since + patience })
    }

    /// When an update that is only late counts as failed. Where earlier starts show what is usual,
    /// that need not be the whole start time-out.
    fn gives_up_at(&self) -> Option<Time> {
        if !self.can_fall_back() {
            return None;
        }
        let patience = match self.health.slowest_start {
            Some(usual) => (START_PATIENCE + usual).min(self.policy().start_timeout),
            None => self.policy().start_timeout,
        };
        let is_the_updates_doing = |delay: &Delay| {
            matches!(delay.cause.reason, Reason::NotListening | Reason::ProbeFailing)
        };
        let late =
            self.delay().filter(is_the_updates_doing).map(|delay| delay.reported_from + patience);
        late.into_iter().chain(self.stall_deadline()).min()
    }

    /// They are read every few seconds while it is being prepared, and once after its first restart.
    fn events_due_at(&self, pod: &Pod) -> Option<Time> {
        if pod.has_restarted {
            let can_be_killed = self.deployment.as_ref().is_some_and(|it| it.has_fatal_probe);
            return (can_be_killed && pod.events_read_at.is_none()).then_some(pod.stage_since);
        }
        let first_seen = pod
            .starting_since
            .filter(|_| matches!(pod.stage, Stage::Preparing) && pod.fault.is_none())?;
        let last = pod.events_read_at.unwrap_or(pod.stage_since);
        let due = last + EVENTS_GAP.max((last - first_seen) / 2);
        (due < first_seen + self.policy().start_timeout).then_some(due)
    }
}

fn lasting_fault(pod: &Pod) -> Option<Cause> {
    match (&pod.fault, &pod.warning) {
        (Some(fault), Some(killing))
            if [fault.reason, killing.reason] == [Reason::CrashLoop; 2] =>
        {
            Some(Cause::new(Reason::CrashLoop, format!("{}: {}", fault.message, killing.message)))
        }
        (None, Some(warning)) if warning.reason == Reason::MissingReference => {
            Some(warning.clone())
        }
        (fault, _) => fault.clone(),
    }
}

pub(in crate::functions) fn not_listening(port: u16) -> Cause {
    let message = format!(
        "its pod is ready, but accepts no connection on port {port}; check the port, or give a slow container a readiness probe"
    );
    Cause::new(Reason::NotListening, message)
}
