use std::time::Duration;

use serde_json::Value;

use super::text;
use crate::api::Name;

/// The probes that a container must pass before it is ready.
pub(in crate::functions) struct Probes {
    /// How long their own settings may keep a sound container from being ready.
    pub(in crate::functions) delay: Duration,
    /// Such as "readiness probe (GET /healthz on port 80)".
    pub(in crate::functions) in_words: Name,
}

impl Probes {
    pub(super) fn read(container: &Value) -> Option<Self> {
        let (mut seconds, mut names) = (0_u64, Vec::new());
        for (key, kind) in [("startupProbe", "startup"), ("readinessProbe", "readiness")] {
            let probe = &container[key];
            if !probe.is_object() {
                continue;
            }
            let setting = |key: &str, default| probe[key].as_u64().unwrap_or(default);
            let tries = if kind == "startup" {
                setting("failureThreshold", 3)
            } else {
                setting("successThreshold", 1)
            };
            let period = setting("periodSeconds", 10);
            seconds = seconds
                .saturating_add(setting("initialDelaySeconds", 0))
                .saturating_add(period.saturating_mul(tries));
            names.push(format!("{kind} probe ({})", action(probe)));
        }
        if names.is_empty() {
            return None;
        }
        Some(Self {
            delay: Duration::from_secs(seconds.min(u32::MAX.into())),
            in_words: names.join(" or ").into(),
        })
    }
}

/// A query and a command can hold secrets, and are left out.
fn action(probe: &Value) -> String {
    if let Some(get) = probe.get("httpGet") {
        let path = text(&get["path"]).split('?').next().unwrap_or_default();
        format!("GET {path} on port {}", get["port"])
    } else if let Some(socket) = probe.get("tcpSocket") {
        format!("TCP on port {}", socket["port"])
    } else if let Some(grpc) = probe.get("grpc") {
        format!("gRPC on port {}", grpc["port"])
    } else {
        "a command".to_owned()
    }
}
