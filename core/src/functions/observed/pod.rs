use std::mem::discriminant;
use std::net::IpAddr;

use super::container::{Failure, failure};
use super::{condition, items, number, text};
use crate::api::{Name, Object, Version};
use crate::{Cause, Reason, Time};

/// What a pod's object shows.
pub(in crate::functions) enum PodState {
    Live(Box<Pod>),
    /// It is being deleted, and still takes up its share of a quota and of its node.
    Terminating,
    /// The kubelet has refused or evicted it, for this cause.
    Failed(Cause),
    Gone,
}

/// A pod that is neither terminating nor finished.
pub(in crate::functions) struct Pod {
    pub(in crate::functions) name: Name,
    pub(in crate::functions) uid: Name,
    pub(in crate::functions) version: Version,
    /// The hash of the template that it was made from.
    pub(in crate::functions) template: Name,
    /// In RFC 3339, which sorts by time.
    pub(in crate::functions) created: Option<Name>,
    /// Those of all its containers.
    pub(in crate::functions) ports: Box<[u16]>,
    pub(in crate::functions) ready: bool,
    /// When it was first seen, until it has been ready once.
    pub(in crate::functions) starting_since: Option<Time>,
    pub(in crate::functions) stage: Stage,
    pub(in crate::functions) stage_since: Time,
    /// When its containers were seen to run, until it is known to listen.
    pub(in crate::functions) running_since: Option<Time>,
    /// A fault that waiting is unlikely to mend.
    pub(in crate::functions) fault: Option<Cause>,
    /// The kubelet has not said why it pauses between pulls.
    unexplained_back_off: bool,
    pub(in crate::functions) has_restarted: bool,
    /// What was last read in its Events, and when.
    pub(in crate::functions) warning: Option<Cause>,
    pub(in crate::functions) events_read_at: Option<Time>,
    pub(in crate::functions) ip: Option<IpAddr>,
    /// It was there while the Deployment was at zero, so it may be on its way out.
    pub(in crate::functions) predates_wake: bool,
    /// It belongs to a failed update that ebb has since undone.
    pub(in crate::functions) superseded: bool,
    pub(in crate::functions) door: Door,
}

/// How far a pod has come.
pub(in crate::functions) enum Stage {
    /// The scheduler finds no node, and says this. The cluster may be growing.
    Unschedulable(Name),
    /// It is getting its node, volumes, network and images, or runs its init containers.
    Preparing,
    /// A step has failed in a way that usually passes by itself.
    Retrying(Cause),
    /// A container runs, and has not passed its probes.
    Probing,
    Ready,
}

/// What the gateway has found of one pod, or of a Service.
#[derive(Clone, Copy, Default)]
pub(in crate::functions) struct Door {
    pub(in crate::functions) requests: u32,
    /// Present while it refuses connections.
    pub(in crate::functions) shut: Option<Shut>,
    /// It has accepted a connection since it became ready, or there is no telling.
    pub(in crate::functions) tried: bool,
}

#[derive(Clone, Copy)]
pub(in crate::functions) struct Shut {
    pub(in crate::functions) since: Time,
    /// No request tries it before then.
    pub(in crate::functions) until: Time,
}

impl Door {
    pub(in crate::functions) fn is_open(&self, now: Time) -> bool {
        self.shut.is_none_or(|shut| shut.until <= now)
    }
}

impl PodState {
    pub(in crate::functions) fn read(object: &Object, now: Time) -> Self {
        let status = &object.status;
        let deleted = object.metadata.deletion_timestamp.is_some();
        match (text(&status["phase"]), status["reason"].as_str()) {
            ("Failed", Some(reason)) if !deleted => {
                let message =
                    format!("its node turned the pod out ({reason}): {}", text(&status["message"]));
                Self::Failed(Cause::new(Reason::ContainerFailed, message))
            }
            ("Succeeded" | "Failed", _) => Self::Gone,
            _ if deleted => Self::Terminating,
            _ => Pod::read(object, now).map_or(Self::Gone, |pod| Self::Live(pod.into())),
        }
    }
}

impl Pod {
    fn read(object: &Object, now: Time) -> Option<Self> {
        let (metadata, status) = (&object.metadata, &object.status);
        let ready = condition(status, "Ready").is_some_and(|ready| ready["status"] == "True");
        let containers =
            || items(&status["initContainerStatuses"]).chain(items(&status["containerStatuses"]));
        let unscheduled =
            condition(status, "PodScheduled").filter(|scheduled| scheduled["status"] == "False");
        let is_probing = items(&status["containerStatuses"])
            .any(|it| it["state"]["running"].is_object() && it["ready"] != true);
        let failure = containers().find_map(failure);
        let stage = match (&failure, unscheduled) {
            _ if ready => Stage::Ready,
            (Some(Failure::Transient(cause)), _) => Stage::Retrying(cause.clone()),
            (_, Some(scheduled)) => Stage::Unschedulable(text(&scheduled["message"]).into()),
            _ if is_probing => Stage::Probing,
            _ => Stage::Preparing,
        };
        let ports =
            items(&object.spec["containers"]).flat_map(|container| items(&container["ports"]));
        Some(Self {
            name: metadata.name.clone(),
            uid: metadata.uid.clone(),
            template: metadata.labels.get("pod-template-hash")?.as_str().into(),
            created: metadata.creation_timestamp.clone(),
            ports: ports.filter_map(|port| number(&port["containerPort"])).collect(),
            ready,
            starting_since: (!ready).then_some(now),
            stage,
            stage_since: now,
            running_since: (ready || is_probing).then_some(now),
            unexplained_back_off: matches!(failure, Some(Failure::PullBackOff(_))),
            fault: match failure {
                Some(Failure::Lasting(cause) | Failure::PullBackOff(cause)) => Some(cause),
                Some(Failure::Transient(_)) | None => None,
            },
            has_restarted: containers().any(|it| it["restartCount"].as_u64() > Some(0)),
            warning: None,
            events_read_at: None,
            ip: text(&status["podIP"]).parse().ok(),
            version: metadata.resource_version,
            predates_wake: false,
            superseded: false,
            door: Door::default(),
        })
    }

    /// Takes a newer reading, and keeps what only the pod's history can tell.
    pub(in crate::functions) fn update(&mut self, mut newer: Self) {
        if let (Stage::Retrying(cause), true) = (&self.stage, newer.unexplained_back_off) {
            (newer.stage, newer.fault) = (Stage::Retrying(cause.clone()), None);
        }
        if discriminant(&self.stage) == discriminant(&newer.stage) {
            newer.stage_since = self.stage_since;
        }
        if self.has_restarted == newer.has_restarted {
            newer.events_read_at = self.events_read_at;
        }
        // A warning from before its containers ran is out of date once they do.
        if self.has_restarted || matches!(newer.stage, Stage::Preparing) {
            newer.warning = self.warning.take();
        }
        if newer.running_since.is_some() && matches!(self.stage, Stage::Probing | Stage::Ready) {
            newer.running_since = self.running_since;
        }
        newer.starting_since = self.starting_since.filter(|_| !newer.ready);
        newer.door = Door { tried: self.door.tried && self.ready && newer.ready, ..self.door };
        *self = Self { predates_wake: self.predates_wake, superseded: self.superseded, ..newer };
    }
}
