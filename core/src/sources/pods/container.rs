//! Reads what the kubelet says is wrong with one container.

use k8s_openapi::api::core::v1::ContainerStatus;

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

pub(super) fn is_transient(message: &str) -> bool {
    let message = message.to_lowercase();
    TRANSIENT.iter().any(|words| message.contains(words))
}

pub(super) enum Failure {
    /// Waiting is unlikely to mend it.
    Lasting(Cause),
    Transient(Cause),
    /// The kubelet pauses after a failed pull. Before Kubernetes 1.32 it does not repeat the cause.
    PullBackOff(Cause),
}

pub(super) fn failure(container: &ContainerStatus) -> Option<Failure> {
    let name = &container.name;
    let state = container.state.as_ref()?;
    let waiting = state.waiting.as_ref();
    let reason = waiting.and_then(|it| it.reason.as_deref()).unwrap_or_default();
    let detail = waiting.and_then(|it| it.message.as_deref()).unwrap_or_default();
    let exit =
        state.terminated.as_ref().or_else(|| container.last_state.as_ref()?.terminated.as_ref());
    let cannot_start = |why: &str| {
        Cause::new(Reason::ContainerFailed, format!("container {name} cannot start: {why}"))
    };
    let keeps_exiting = || {
        let code = exit.map_or("null".to_owned(), |exit| exit.exit_code.to_string());
        let reason = exit.and_then(|exit| exit.reason.as_deref()).unwrap_or_default();
        Cause::new(
            Reason::CrashLoop,
            format!("container {name} keeps exiting, last with code {code} ({reason})"),
        )
    };

    if state.running.is_none() {
        for message in [detail, exit.and_then(|exit| exit.message.as_deref()).unwrap_or_default()] {
            if [COMMAND_NOT_FOUND, COMMAND_NOT_EXECUTABLE].contains(&message) {
                return Some(Failure::Lasting(cannot_start(message)));
            }
        }
    }
    let cause = match reason {
        "ErrImagePull"
        | "ImagePullBackOff"
        | "ErrImageNeverPull"
        | "InvalidImageName"
        | "ImageInspectError"
        | "RegistryUnavailable"
        | "SignatureValidationFailed" => Cause::new(
            Reason::ImagePullFailed,
            format!("cannot pull {}: {detail}", container.image),
        ),
        "CreateContainerConfigError" => {
            Cause::new(Reason::ContainerFailed, format!("container {name}: {detail}"))
        }
        "PostStartHookError" => cannot_start("its postStart hook fails"),
        "CreateContainerError"
        | "RunContainerError"
        | "PreCreateHookError"
        | "PreStartHookError" => cannot_start(&format!("{reason}; the pod's events say why")),
        "CrashLoopBackOff" => keeps_exiting(),
        // An init container that has done its work is terminated too, but it counts as ready.
        _ if state.terminated.is_some() && !container.ready && container.restart_count != 0 => {
            keeps_exiting()
        }
        _ => return None,
    };
    Some(if reason == "RegistryUnavailable" || is_transient(detail) {
        Failure::Transient(cause)
    } else if reason == "ImagePullBackOff" && !detail.contains("ErrImage") {
        Failure::PullBackOff(cause)
    } else {
        Failure::Lasting(cause)
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn failure_of(reason: &str, message: &str) -> Option<Failure> {
        let state = json!({"waiting": {"reason": reason, "message": message}});
        failure(&serde_json::from_value(json!({"name": "web", "state": state})).unwrap())
    }

    #[test]
    fn a_busy_kubelet_or_registry_is_waited_out() {
        for (reason, message) in [
            ("CreateContainerConfigError", "failed to sync secret cache"),
            ("CreateContainerConfigError", "failed to sync configmap cache"),
            ("ErrImagePull", "pull QPS exceeded"),
        ] {
            let failure = failure_of(reason, message);
            assert!(matches!(failure, Some(Failure::Transient(_))), "{message}");
        }
    }

    #[test]
    fn an_absent_secret_or_image_is_not_waited_out() {
        for (reason, message) in [
            ("CreateContainerConfigError", r#"secret "keys" not found"#),
            ("ErrImagePull", "docker.io/library/busybox:nope: not found"),
        ] {
            let failure = failure_of(reason, message);
            assert!(matches!(failure, Some(Failure::Lasting(_))), "{message}");
        }
    }
}
