//! What a container's probes mean for its start.

use std::time::Duration;

use k8s_openapi::api::core::v1::Probe;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use crate::api::Name;

#[derive(Default)]
pub(crate) struct Probes {
    /// This is `None` if the container is ready as soon as it runs.
    pub(super) gate: Option<Box<ReadinessGate>>,
    /// The container has a probe whose failure makes the kubelet kill it.
    pub(super) can_kill: bool,
}

/// The probes that a container must pass before it is ready.
pub(super) struct ReadinessGate {
    /// How long their own settings may keep a sound container from being ready.
    pub(super) delay: Duration,
    /// An example is "readiness probe (GET /healthz on port 80)".
    pub(super) description: Name,
}

impl Probes {
    pub(crate) fn new(
        startup: Option<&Probe>,
        readiness: Option<&Probe>,
        liveness: Option<&Probe>,
    ) -> Self {
        let mut seconds = 0;
        let mut descriptions = Vec::new();
        if let Some(probe) = startup {
            seconds += longest_wait(probe, probe.failure_threshold.unwrap_or(3));
            descriptions.push(format!("startup probe ({})", describe(probe)));
        }
        if let Some(probe) = readiness {
            seconds += longest_wait(probe, probe.success_threshold.unwrap_or(1));
            descriptions.push(format!("readiness probe ({})", describe(probe)));
        }
        let gate = || ReadinessGate {
            delay: Duration::from_secs(seconds),
            description: descriptions.join(" or ").into(),
        };
        Self {
            gate: (!descriptions.is_empty()).then(|| gate().into()),
            can_kill: startup.is_some() || liveness.is_some(),
        }
    }
}

/// The seconds until a probe has run so many times.
pub(super) fn longest_wait(probe: &Probe, tries: i32) -> u64 {
    let period = i64::from(probe.period_seconds.unwrap_or(10));
    let seconds = i64::from(probe.initial_delay_seconds.unwrap_or(0)) + period * i64::from(tries);
    seconds.clamp(0, u32::MAX.into()).cast_unsigned()
}

/// A query and a command can hold secrets, so they are left out.
fn describe(probe: &Probe) -> String {
    let port = |port: &IntOrString| match port {
        IntOrString::Int(number) => number.to_string(),
        IntOrString::String(name) => format!("{name:?}"),
    };
    if let Some(get) = &probe.http_get {
        let path = get.path.as_deref().unwrap_or_default().split('?').next().unwrap_or_default();
        format!("GET {path} on port {}", port(&get.port))
    } else if let Some(socket) = &probe.tcp_socket {
        format!("TCP on port {}", port(&socket.port))
    } else if let Some(grpc) = &probe.grpc {
        format!("gRPC on port {}", grpc.port)
    } else {
        "a command".to_owned()
    }
}
