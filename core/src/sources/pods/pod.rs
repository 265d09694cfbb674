//! Reads one pod, and keeps what is needed to say how far its start has come.

use std::mem::discriminant;

use k8s_openapi::api::core::v1::{ContainerStatus, PodStatus};
use serde::Deserialize;

use super::container::{Failure, failure, is_transient};
use super::early::EarlyProbes;
use super::spec::Spec;
use crate::api::{DELETION_COST, Name, Object, Version};
use crate::routing::Endpoint;
use crate::{Cause, Reason, Slowdown, Time};

/// What a pod's object shows.
pub(crate) enum PodState {
    Live(Box<(Pod, Endpoint)>),
    /// The pod is being deleted. It still takes up its share of a quota and of its node.
    Terminating,
    /// The kubelet has refused or evicted the pod, for this cause.
    Failed(Cause),
    Gone,
}

/// A pod that is neither terminating nor finished.
pub(crate) struct Pod {
    pub(super) name: Name,
    pub(super) uid: Name,
    /// The hash of the template that the pod was made from.
    pub(super) template: Name,
    /// The time is in RFC 3339, which sorts in the order of time.
    pub(super) created: Option<Name>,
    /// The resource version at which it was first seen.
    pub(super) first_version: Version,
    pub(super) deletion_cost: i32,
    pub(super) stage: Stage,
    pub(super) stage_since: Time,
    /// When the pod was first seen. This is `None` once it has been ready.
    pub(super) starting_since: Option<Time>,
    /// When its containers were seen to run. This is `None` once it is known to listen.
    pub(super) running_since: Option<Time>,
    /// A fault that waiting is unlikely to mend.
    pub(super) fault: Option<Cause>,
    /// The kubelet pauses between pulls, and has not said why.
    has_unexplained_back_off: bool,
    pub(super) has_restarted: bool,
    /// What the pod's Events said when they were last read.
    pub(super) warning: Option<Cause>,
    pub(super) events_read_at: Option<Time>,
    /// The pod belongs to a failed update that ebb has since undone.
    pub(super) is_superseded: bool,
    /// This is set while a pod that has never been ready waits only for probes that ebb can run.
    pub(super) early_probes: Option<Box<EarlyProbes>>,
    pub(super) slowdowns: Box<[Slowdown]>,
}

/// How far a pod has come.
pub(super) enum Stage {
    /// The scheduler finds no node, and says this. The cluster may be growing.
    Unschedulable(Name),
    /// The pod is getting its node, volumes, network and images, or is running its init containers.
    Preparing,
    /// A step has failed in a way that usually passes by itself.
    Retrying(Cause),
    /// A container runs, and has not passed its probes.
    Probing,
    Ready,
}

impl PodState {
    pub(crate) fn read(object: &Object, now: Time) -> Self {
        let status = PodStatus::deserialize(&*object.status).unwrap_or_default();
        let is_deleted = object.metadata.deletion_timestamp.is_some();
        match (status.phase.as_deref(), &status.reason) {
            (Some("Failed"), Some(reason)) if !is_deleted => {
                let detail = status.message.as_deref().unwrap_or_default();
                let message = format!("its node turned the pod out ({reason}): {detail}");
                Self::Failed(Cause::new(Reason::ContainerFailed, message))
            }
            (Some("Succeeded" | "Failed"), _) => Self::Gone,
            _ if is_deleted => Self::Terminating,
            _ => {
                let spec = Spec::deserialize(&*object.spec).unwrap_or_default();
                let Some(pod) = Pod::read(object, &spec, &status, now) else { return Self::Gone };
                let ip = status.pod_ip.as_ref().and_then(|ip| ip.parse().ok());
                let (version, ready_since) = (pod.first_version, pod.is_ready().then_some(now));
                let endpoint =
                    Endpoint::new(pod.uid.clone(), version, ip, spec.ports(), ready_since);
                Self::Live(Box::new((pod, endpoint)))
            }
        }
    }
}

impl Pod {
    /// This returns `None` for a pod that no ReplicaSet or StatefulSet has made.
    fn read(object: &Object, spec: &Spec, status: &PodStatus, now: Time) -> Option<Self> {
        let condition = |name: &str| status.conditions.iter().flatten().find(|it| it.type_ == name);
        let main_containers = || status.container_statuses.iter().flatten();
        let all_containers =
            || status.init_container_statuses.iter().flatten().chain(main_containers());
        let runs_unready = |it: &ContainerStatus| {
            !it.ready && it.state.as_ref().is_some_and(|state| state.running.is_some())
        };

        let is_ready = condition("Ready").is_some_and(|ready| ready.status == "True");
        let is_probing = main_containers().any(runs_unready);
        let failure = all_containers().find_map(failure);
        let stage = match (&failure, condition("PodScheduled")) {
            _ if is_ready => Stage::Ready,
            (Some(Failure::Transient(cause)), _) => Stage::Retrying(cause.clone()),
            (_, Some(scheduled)) if scheduled.status == "False" => {
                Stage::Unschedulable(scheduled.message.as_deref().unwrap_or_default().into())
            }
            _ if is_probing => Stage::Probing,
            _ => Stage::Preparing,
        };
        let metadata = &object.metadata;
        let labels = &metadata.labels;
        let template = labels.get("pod-template-hash").or(labels.get("controller-revision-hash"))?;
        Some(Self {
            name: metadata.name.clone(),
            uid: metadata.uid.clone(),
            template: template.as_str().into(),
            created: metadata.creation_timestamp.clone(),
            first_version: metadata.resource_version,
            deletion_cost: metadata
                .annotations
                .get(DELETION_COST)
                .and_then(|it| it.parse().ok())
                .unwrap_or(0),
            stage,
            stage_since: now,
            starting_since: (!is_ready).then_some(now),
            running_since: (is_ready || is_probing).then_some(now),
            has_unexplained_back_off: matches!(failure, Some(Failure::PullBackOff(_))),
            fault: match failure {
                Some(Failure::Lasting(cause) | Failure::PullBackOff(cause)) => Some(cause),
                Some(Failure::Transient(_)) | None => None,
            },
            has_restarted: all_containers().any(|container| container.restart_count > 0),
            warning: None,
            events_read_at: None,
            is_superseded: false,
            early_probes: spec.early_probes(status, now).map(Box::new),
            slowdowns: spec.slowdowns(),
        })
    }

    pub(super) fn is_ready(&self) -> bool {
        matches!(self.stage, Stage::Ready)
    }

    pub(super) fn has_passed_early_probes(&self) -> bool {
        self.early_probes.as_ref().is_some_and(|it| it.has_passed())
    }

    /// A fault that waiting is unlikely to mend, from the pod's status or from its Events.
    pub(super) fn lasting_fault(&self) -> Option<Cause> {
        match (&self.fault, &self.warning) {
            (Some(fault), Some(killing))
                if [fault.reason, killing.reason] == [Reason::CrashLoop; 2] =>
            {
                Some(Cause::new(
                    Reason::CrashLoop,
                    format!("{}: {}", fault.message, killing.message),
                ))
            }
            (None, Some(warning)) if warning.reason == Reason::MissingReference => {
                Some(warning.clone())
            }
            (fault, _) => fault.clone(),
        }
    }

    /// Handles a newer reading, and keeps what only the pod's history can tell.
    pub(super) fn update(&mut self, mut newer: Self) {
        if let Stage::Retrying(cause) = &self.stage
            && newer.has_unexplained_back_off
        {
            newer.stage = Stage::Retrying(cause.clone());
            newer.fault = None;
        }
        if discriminant(&self.stage) == discriminant(&newer.stage) {
            newer.stage_since = self.stage_since;
        }
        if self.has_restarted == newer.has_restarted {
            newer.events_read_at = self.events_read_at;
        }
        // A warning from before the containers ran is out of date once they do.
        if self.has_restarted || matches!(newer.stage, Stage::Preparing) {
            newer.warning = self.warning.take();
        }
        if newer.running_since.is_some() && matches!(self.stage, Stage::Probing | Stage::Ready) {
            newer.running_since = self.running_since;
        }
        if !newer.is_ready() {
            newer.starting_since = self.starting_since;
        }
        newer.early_probes = match (self.early_probes.take(), newer.early_probes.take()) {
            (Some(mut known), Some(reading)) => {
                known.update(*reading);
                Some(known)
            }
            (_, reading) => reading.filter(|_| newer.starting_since.is_some()),
        };
        newer.slowdowns = std::mem::take(&mut self.slowdowns);
        newer.is_superseded = self.is_superseded;
        newer.first_version = self.first_version;
        *self = newer;
    }

    /// Handles the Event that says why the pod does not start, or `None` if no Event says so.
    pub(super) fn on_events_read(&mut self, now: Time, event: Option<&Object>) {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Summary {
            reason: String,
            message: String,
        }

        self.events_read_at = Some(now);
        self.warning = event.map(|event| {
            let Summary { reason, message } =
                Summary::deserialize(&*event.status).unwrap_or_default();
            let is_missing =
                ["not found", "non-existent"].iter().any(|words| message.contains(words));
            match reason.as_str() {
                "Killing" => Cause::new(Reason::CrashLoop, message),
                "FailedMount" if is_missing && !is_transient(&message) => {
                    Cause::new(Reason::MissingReference, message)
                }
                _ => Cause::new(Reason::ContainerFailed, format!("{reason}: {message}")),
            }
        });
    }
}
