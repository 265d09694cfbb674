use std::net::IpAddr;

use serde_json::Value;

use super::{condition, items, number, text};
use crate::api::{Name, Object, Version};
use crate::{Cause, Reason, Time};

/// A pod that is neither terminating nor finished.
pub(in crate::functions) struct Pod {
    pub(in crate::functions) name: Name,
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
    pub(in crate::functions) fault: Option<Cause>,
    /// Why it has no node. That is no fault: the cluster may be growing.
    pub(in crate::functions) unscheduled: Option<Name>,
    pub(in crate::functions) ip: Option<IpAddr>,
    /// It was there while the Deployment was at zero, so it may be on its way out.
    pub(in crate::functions) predates_wake: bool,
    pub(in crate::functions) door: Door,
}

/// What the gateway has found of one pod, or of a Service.
#[derive(Clone, Copy, Default)]
pub(in crate::functions) struct Door {
    pub(in crate::functions) requests: u32,
    /// Present while it refuses connections.
    pub(in crate::functions) shut: Option<Shut>,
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

impl Pod {
    pub(in crate::functions) fn read(object: &Object, now: Time) -> Option<Self> {
        let (metadata, status) = (&object.metadata, &object.status);
        if metadata.deletion_timestamp.is_some()
            || matches!(text(&status["phase"]), "Succeeded" | "Failed")
        {
            return None;
        }
        let ready = condition(status, "Ready").is_some_and(|ready| ready["status"] == "True");
        let mut containers =
            items(&status["initContainerStatuses"]).chain(items(&status["containerStatuses"]));
        let unscheduled =
            condition(status, "PodScheduled").filter(|scheduled| scheduled["status"] == "False");
        let ports =
            items(&object.spec["containers"]).flat_map(|container| items(&container["ports"]));
        Some(Self {
            name: metadata.name.clone(),
            template: metadata.labels.get("pod-template-hash")?.as_str().into(),
            created: metadata.creation_timestamp.clone(),
            ports: ports.filter_map(|port| number(&port["containerPort"])).collect(),
            ready,
            starting_since: (!ready).then_some(now),
            fault: containers.find_map(fault),
            unscheduled: unscheduled.map(|scheduled| text(&scheduled["message"]).into()),
            ip: text(&status["podIP"]).parse().ok(),
            version: metadata.resource_version,
            predates_wake: false,
            door: Door::default(),
        })
    }
}

/// A fault of one container that waiting is unlikely to mend.
fn fault(container: &Value) -> Option<Cause> {
    let (name, state) = (text(&container["name"]), &container["state"]);
    let (waiting, detail) = (text(&state["waiting"]["reason"]), text(&state["waiting"]["message"]));
    let exited = |exit: &Value| {
        let (code, reason) = (&exit["exitCode"], text(&exit["reason"]));
        Some(Cause::new(
            Reason::CrashLoop,
            format!("container {name} keeps exiting, last with code {code} ({reason})"),
        ))
    };
    match waiting {
        "ErrImagePull" | "ImagePullBackOff" | "ErrImageNeverPull" | "InvalidImageName" => {
            let image = text(&container["image"]);
            Some(Cause::new(Reason::ImagePullFailed, format!("cannot pull {image}: {detail}")))
        }
        "CreateContainerConfigError" => {
            Some(Cause::new(Reason::ContainerFailed, format!("container {name}: {detail}")))
        }
        "CreateContainerError" | "RunContainerError" => Some(Cause::new(
            Reason::ContainerFailed,
            format!("container {name} cannot start ({waiting}); the pod's events say why"),
        )),
        "CrashLoopBackOff" => exited(&container["lastState"]["terminated"]),
        // An init container that has done its work is terminated too, but counts as ready.
        _ if state["terminated"].is_object()
            && container["ready"] != true
            && container["restartCount"] != 0 =>
        {
            exited(&state["terminated"])
        }
        _ => None,
    }
}
