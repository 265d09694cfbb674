//! Reads what the kubelet says is wrong with one container.

use serde_json::Value;

use super::text;
use crate::api::{COMMAND_NOT_EXECUTABLE, COMMAND_NOT_FOUND};
use crate::{Cause, Reason};

/// Failures with these words pass by themselves: the kubelet, a registry or the API server is busy.
const TRANSIENT: [&str; 9] = [
    "failed to sync",
    "pull qps exceeded",
    "timed out waiting for the condition",
    "context deadline exceeded",
    "connection reset by peer",
    "tls handshake timeout",
    "too many requests",
    "service unavailable",
    "bad gateway",
];

pub(in crate::functions) fn is_transient(message: &str) -> bool {
    let message = message.to_lowercase();
    TRANSIENT.iter().any(|words| message.contains(words))
}

pub(super) enum Failure {
    /// Waiting is unlikely to mend it.
    Lasting(Cause),
    Transient(Cause),
    /// The kubelet pauses after a failed pull. Before Kubernetes 1.32 it does not repeat why.
    PullBackOff(Cause),
}

pub(super) fn failure(container: &Value) -> Option<Failure> {
    let (name, state) = (text(&container["name"]), &container["state"]);
    let (waiting, detail) = (text(&state["waiting"]["reason"]), text(&state["waiting"]["message"]));
    let cannot_start = |why: &str| {
        Cause::new(Reason::ContainerFailed, format!("container {name} cannot start: {why}"))
    };
    let exit = if state["terminated"].is_object() { state } else { &container["lastState"] };
    let exit = &exit["terminated"];
    if !state["running"].is_object() {
        for message in [detail, text(&exit["message"])] {
            if [COMMAND_NOT_FOUND, COMMAND_NOT_EXECUTABLE].contains(&message) {
                return Some(Failure::Lasting(cannot_start(message)));
            }
        }
    }
    let keeps_exiting = || {
        let (code, reason) = (&exit["exitCode"], text(&exit["reason"]));
        Cause::new(
            Reason::CrashLoop,
            format!("container {name} keeps exiting, last with code {code} ({reason})"),
        )
    };
    let cause = match waiting {
        "ErrImagePull"
        | "ImagePullBackOff"
        | "ErrImageNeverPull"
        | "InvalidImageName"
        | "ImageInspectError"
        | "RegistryUnavailable"
        | "SignatureValidationFailed" => {
            let image = text(&container["image"]);
            Cause::new(Reason::ImagePullFailed, format!("cannot pull {image}: {detail}"))
        }
        "CreateContainerConfigError" => {
            Cause::new(Reason::ContainerFailed, format!("container {name}: {detail}"))
        }
        "PostStartHookError" => cannot_start("its postStart hook fails"),
        "CreateContainerError"
        | "RunContainerError"
        | "PreCreateHookError"
        | "PreStartHookError" => cannot_start(&format!("{waiting}; the pod's events say why")),
        "CrashLoopBackOff" => keeps_exiting(),
        // An init container that has done its work is terminated too, but counts as ready.
        _ if state["terminated"].is_object()
            && container["ready"] != true
            && container["restartCount"] != 0 =>
        {
            keeps_exiting()
        }
        _ => return None,
    };
    Some(if waiting == "RegistryUnavailable" || is_transient(detail) {
        Failure::Transient(cause)
    } else if waiting == "ImagePullBackOff" && !detail.contains("ErrImage") {
        Failure::PullBackOff(cause)
    } else {
        Failure::Lasting(cause)
    })
}
