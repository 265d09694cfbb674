//! Finds why a workload's pods do not serve.
//!
//! A *lasting* fault is one that waiting is unlikely to mend, such as a missing image. It fails the
//! waiting requests at once. A *delay* may end by itself, as when the cluster grows or the container
//! is only slow. It is reported once it has gone on for some seconds, and requests wait through it.

use std::time::Duration;

use super::pod::{Pod, Stage};
use super::{Controller, Pods};
use crate::api::Name;
use crate::routing::{Endpoints, PreferredPorts};
use crate::{Cause, Reason, StartStage, Time};

/// The scheduler often says no for a moment, while a volume is being bound or a pod is leaving.
const SCHEDULING_PATIENCE: Duration = Duration::from_secs(3);
/// How much longer than ever before a container may take to listen, or to pass its probe.
pub(crate) const START_PATIENCE: Duration = Duration::from_secs(10);
/// How long a pod is left to be prepared before its Events are read, and between two readings.
const EVENTS_GAP: Duration = Duration::from_secs(4);

/// A view of one workload's pods at one moment.
#[derive(Clone, Copy)]
pub(crate) struct Diagnosis<'a> {
    pub(in crate::sources) pods: &'a Pods,
    pub(crate) endpoints: &'a Endpoints,
    pub(crate) controller: Option<&'a Controller>,
    /// The source is not about to replace the controller's pod template.
    pub(crate) template_is_final: bool,
    pub(crate) ports: PreferredPorts,
    pub(crate) start_timeout: Duration,
}

/// Why a pod is late, and from when that is worth reporting.
pub(crate) struct Delay {
    pub(crate) cause: Cause,
    pub(crate) reported_from: Time,
}

impl Diagnosis<'_> {
    /// Whether the controller's status and its pods speak of the template that is wanted.
    pub(crate) fn is_current(&self) -> bool {
        self.template_is_final
            && self.controller.is_some_and(|it| it.replicas > 0 && it.is_observed())
    }

    /// A fault of the newest template's pods. The pods of an older template are being replaced.
    pub(crate) fn lasting_fault(&self, now: Time) -> Option<Cause> {
        self.newest_pods()?.find_map(Pod::lasting_fault).or_else(|| self.pods_refusal(now))
    }

    /// Why the newest pods are late. This is `None` if any of them serves.
    pub(crate) fn delay(&self) -> Option<Delay> {
        let mut earliest = None::<Delay>;
        for pod in self.newest_pods()? {
            match self.delay_of(pod) {
                None if pod.is_ready() => return None,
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

    /// How far the start has come, of a workload that has no ready pod.
    pub(crate) fn stage(&self, now: Time) -> StartStage {
        let is_overdue =
            self.pods.newest_starting().is_some_and(|it| now - it >= self.start_timeout);
        let has_fallen_ill = |pod: &Pod| {
            pod.starting_since.is_none()
                && !pod.is_ready()
                && now - pod.stage_since >= START_PATIENCE
        };
        let is_down =
            is_overdue || (!self.pods.live.is_empty() && self.pods.live.iter().all(has_fallen_ill));
        let is_running = |pod: &Pod| matches!(pod.stage, Stage::Probing | Stage::Ready);
        if self.controller.is_none_or(|it| it.replicas == 0) {
            StartStage::Waiting
        } else if is_down || (self.pods.have_all_failed() && self.lasting_fault(now).is_some()) {
            StartStage::Failed
        } else if self.pods.live.iter().any(is_running) {
            StartStage::Starting
        } else {
            StartStage::Preparing
        }
    }

    /// The moments at which time alone changes the diagnosis.
    pub(crate) fn deadlines(&self) -> [Option<Time>; 3] {
        [
            self.delay().map(|delay| delay.reported_from),
            self.refusal_deadline(),
            self.pods.live.iter().filter_map(|pod| self.events_due_at(pod)).min(),
        ]
    }

    /// When a full quota begins to count as a fault.
    pub(crate) fn refusal_deadline(&self) -> Option<Time> {
        self.controller?.status.refusal.as_ref().map(|_| self.pods.quota_reused_by)
    }

    /// The UID of a pod whose Events may say more than its status does.
    pub(crate) fn pod_with_unread_events(&self, now: Time) -> Option<Name> {
        let is_due = |pod: &&Pod| self.events_due_at(pod).is_some_and(|due| due <= now);
        self.pods.live.iter().find(is_due).map(|pod| pod.uid.clone())
    }

    /// This is `None` while the controller's status may speak of an earlier template.
    pub(crate) fn is_of_newest_template(&self, pod_uid: &str) -> Option<bool> {
        Some(self.newest_pods()?.any(|pod| *pod.uid == *pod_uid))
    }

    fn newest_pods(&self) -> Option<impl Iterator<Item = &Pod>> {
        if !self.is_current() {
            return None;
        }
        let pods = || self.pods.live.iter().filter(|pod| !pod.is_superseded);
        let newest = match self.controller?.status.updated {
            0 => None,
            _ => pods().max_by_key(|pod| &pod.created),
        };
        Some(pods().filter(move |pod| newest.is_some_and(|newest| newest.template == pod.template)))
    }

    /// A full quota is no fault while one of the workload's own pods is on its way out.
    fn pods_refusal(&self, now: Time) -> Option<Cause> {
        let refusal = self.controller?.status.refusal.as_ref()?;
        let is_being_freed = !self.pods.terminating.is_empty() || now < self.pods.quota_reused_by;
        if is_being_freed && refusal.message.contains("exceeded quota") {
            None
        } else {
            Some(refusal.clone())
        }
    }

    fn delay_of(&self, pod: &Pod) -> Option<Delay> {
        let usual = self.pods.slowest_start.unwrap_or_default();
        let (cause, patience) = match &pod.stage {
            Stage::Unschedulable(_) if !self.pods.terminating.is_empty() => return None,
            Stage::Unschedulable(why) => (
                Cause::new(Reason::Unschedulable, format!("no node can take its pod: {why}")),
                SCHEDULING_PATIENCE,
            ),
            Stage::Retrying(cause) => (cause.clone(), START_PATIENCE),
            Stage::Preparing => {
                (pod.warning.clone().filter(|it| it.reason != Reason::CrashLoop)?, START_PATIENCE)
            }
            Stage::Probing => {
                let gate = self.controller?.probes.gate.as_ref()?;
                let message =
                    format!("its container runs, but does not pass its {}", gate.description);
                (Cause::new(Reason::ProbeFailing, message), START_PATIENCE + gate.delay.max(usual))
            }
            Stage::Ready => {
                let endpoint = self.endpoints.get(&pod.uid)?;
                let refusing_since =
                    endpoint.refusing_since().or(self.endpoints.service_refusing_since())?;
                let reported_from = refusing_since.max(pod.stage_since) + START_PATIENCE + usual;
                return Some(Delay {
                    cause: not_listening(endpoint.port(self.ports)?),
                    reported_from,
                });
            }
        };
        Some(Delay { cause, reported_from: pod.stage_since + patience })
    }

    /// A pod's Events are read every few seconds while it is being prepared, and once after its first restart.
    fn events_due_at(&self, pod: &Pod) -> Option<Time> {
        if pod.has_restarted {
            let may_have_been_killed = self.controller.is_some_and(|it| it.probes.can_kill);
            return (may_have_been_killed && pod.events_read_at.is_none())
                .then_some(pod.stage_since);
        }
        if !matches!(pod.stage, Stage::Preparing) || pod.fault.is_some() {
            return None;
        }
        let first_seen = pod.starting_since?;
        let last_read = pod.events_read_at.unwrap_or(pod.stage_since);
        let due = last_read + EVENTS_GAP.max((last_read - first_seen) / 2);
        (due < first_seen + self.start_timeout).then_some(due)
    }
}

pub(crate) fn not_listening(port: u16) -> Cause {
    let message = format!(
        "its pod is ready, but accepts no connection on port {port}; check the port, or give a slow container a readiness probe"
    );
    Cause::new(Reason::NotListening, message)
}
