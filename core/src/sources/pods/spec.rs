//! Reads the part of a pod's spec that reaches the core: its ports, its probes, and what slows its start.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use k8s_openapi::api::core::v1::{self, ContainerPort, ContainerStatus, PodStatus};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde::Deserialize;
use serde_json::Value;

use super::early::EarlyProbes;
use super::probe::longest_wait;
use crate::prober::Probe;
use crate::{Check, Slowdown, Time};

/// A probe that must pass more often in a row is left to the kubelet.
const SUCCESSES_MAX: usize = 10;
/// How long the kubelet's verdict may take to reach ebb.
const STATUS_LAG: Duration = Duration::from_secs(10);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Spec {
    containers: Vec<Container>,
    init_containers: Vec<Container>,
    readiness_gates: Vec<Value>,
    volumes: Vec<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    name: String,
    ports: Option<Vec<ContainerPort>>,
    image_pull_policy: String,
    restart_policy: String,
    startup_probe: Option<v1::Probe>,
    readiness_probe: Option<v1::Probe>,
}

impl Spec {
    pub(super) fn ports(&self) -> Box<[u16]> {
        let ports = self.containers.iter().flat_map(|container| &container.ports).flatten();
        ports.filter_map(|port| port.container_port.try_into().ok()).collect()
    }

    /// This is `None` unless all that keeps the pod from being ready is probes that ebb can run.
    pub(super) fn early_probes(&self, status: &PodStatus, now: Time) -> Option<EarlyProbes> {
        let ip = status.pod_ip.as_ref()?.parse().ok()?;
        let statuses = status.container_statuses.iter().chain(&status.init_container_statuses);
        let (mut probes, mut seconds) = (Vec::new(), 0);
        for container in self.lasting_containers() {
            let status = statuses.clone().flatten().find(|it| it.name == container.name)?;
            for probe in container.pending_probes(status)? {
                let successes = probe.success_threshold.unwrap_or(1);
                seconds += longest_wait(probe, successes.saturating_add(1));
                let successes =
                    usize::try_from(successes).ok().filter(|&it| it <= SUCCESSES_MAX)?;
                for _ in 0..successes {
                    probes.push(container.probe_at(ip, probe)?);
                }
            }
        }
        (self.readiness_gates.is_empty() && !probes.is_empty())
            .then(|| EarlyProbes::new(now, probes, Duration::from_secs(seconds) + STATUS_LAG))
    }

    pub(super) fn slowdowns(&self) -> Box<[Slowdown]> {
        let mut all = self.containers.iter().chain(&self.init_containers);
        let probes =
            self.lasting_containers().flat_map(|it| [&it.startup_probe, &it.readiness_probe]);
        let found = [
            (Slowdown::PullsAlways, all.any(|it| it.image_pull_policy == "Always")),
            (Slowdown::Volumes, !self.volumes.is_empty()),
            (Slowdown::InitContainers, !self.init_containers.is_empty()),
            (Slowdown::KubeletsProbe, probes.flatten().any(|it| check_of(it).is_none())),
            (Slowdown::ReadinessGates, !self.readiness_gates.is_empty()),
        ];
        found.into_iter().filter_map(|(slowdown, applies)| applies.then_some(slowdown)).collect()
    }

    /// A sidecar can be an init container.
    fn lasting_containers(&self) -> impl Iterator<Item = &Container> {
        let sidecars = self.init_containers.iter().filter(|it| it.restart_policy == "Always");
        sidecars.chain(&self.containers)
    }
}

impl Container {
    /// The probes that it has yet to pass. This is `None` if it is unready for another reason, or has crashed before.
    fn pending_probes(&self, status: &ContainerStatus) -> Option<Vec<&v1::Probe>> {
        let runs = status.state.as_ref().is_some_and(|state| state.running.is_some());
        let startup = self.startup_probe.iter().filter(|_| status.started != Some(true));
        let pending = Vec::from_iter(startup.chain(&self.readiness_probe));
        match status.ready {
            true => Some(Vec::new()),
            false => (runs && status.restart_count == 0 && !pending.is_empty()).then_some(pending),
        }
    }

    fn probe_at(&self, ip: IpAddr, probe: &v1::Probe) -> Option<Probe> {
        let (check, port) = check_of(probe)?;
        let port = match port {
            IntOrString::Int(number) => number,
            IntOrString::String(name) => {
                let mut ports = self.ports.iter().flatten();
                ports.find(|it| it.name.as_ref() == Some(&name))?.container_port
            }
        };
        let seconds = probe.timeout_seconds.unwrap_or(1).clamp(1, 10).unsigned_abs();
        let address = SocketAddr::new(ip, port.try_into().ok()?);
        Some(Probe { address, check, timeout: Duration::from_secs(seconds.into()) })
    }
}

/// This is `None` for a probe that runs a command, needs TLS, or goes to another host than the pod.
fn check_of(probe: &v1::Probe) -> Option<(Check, IntOrString)> {
    let is_of_the_pod = |host: &Option<String>| host.as_deref().unwrap_or_default().is_empty();
    if let Some(get) = &probe.http_get {
        let path = get.path.as_deref().unwrap_or_default();
        let path = format!("/{}", path.strip_prefix('/').unwrap_or(path)).into();
        let headers = get.http_headers.iter().flatten();
        let headers = headers.map(|it| (it.name.as_str().into(), it.value.clone())).collect();
        let is_plain = get.scheme.as_deref().is_none_or(|it| it == "HTTP");
        (is_plain && is_of_the_pod(&get.host))
            .then(|| (Check::Http { path, headers }, get.port.clone()))
    } else if let Some(socket) = &probe.tcp_socket {
        is_of_the_pod(&socket.host).then(|| (Check::Tcp, socket.port.clone()))
    } else {
        let grpc = probe.grpc.as_ref()?;
        let service = grpc.service.as_deref().unwrap_or_default().into();
        Some((Check::Grpc { service }, IntOrString::Int(grpc.port)))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn is_probed(spec: &Value, statuses: &Value) -> bool {
        let mut status = json!({"podIP": "10.0.0.7", "containerStatuses": [running("app")]});
        status.as_object_mut().unwrap().extend(statuses.as_object().cloned().unwrap());
        let mut whole = json!({"containers": [app(&json!({"tcpSocket": {"port": "web"}}))]});
        whole.as_object_mut().unwrap().extend(spec.as_object().cloned().unwrap());
        let status = PodStatus::deserialize(status).unwrap();
        Spec::deserialize(whole).unwrap().early_probes(&status, Time::ZERO).is_some()
    }

    fn app(probe: &Value) -> Value {
        json!({"name": "app", "ports": [{"name": "web", "containerPort": 80}], "readinessProbe": probe})
    }

    fn running(name: &str) -> Value {
        json!({"name": name, "ready": false, "state": {"running": {}}})
    }

    #[test]
    fn only_a_plain_probe_of_the_pods_own_address_is_run() {
        for (probe, expected) in [
            (json!({"httpGet": {"port": "web", "scheme": "HTTP"}}), true),
            (json!({"grpc": {"port": 80}, "successThreshold": 3}), true),
            (json!({"exec": {}}), false),
            (json!({"httpGet": {"port": 80, "scheme": "HTTPS"}}), false),
            (json!({"httpGet": {"port": 80, "host": "elsewhere"}}), false),
            (json!({"tcpSocket": {"port": 80, "host": "elsewhere"}}), false),
            (json!({"tcpSocket": {"port": "unknown"}}), false),
        ] {
            let spec = json!({"containers": [app(&probe)]});
            assert_eq!(is_probed(&spec, &json!({})), expected, "{probe}");
        }
    }

    #[test]
    fn a_gate_a_crash_or_a_sidecar_that_is_not_up_is_left_to_the_kubelet() {
        let none = json!({});
        assert!(is_probed(&none, &none));
        assert!(!is_probed(&json!({"readinessGates": [{}]}), &none));
        let mut crashed = running("app");
        crashed["restartCount"] = 1.into();
        assert!(!is_probed(&none, &json!({"containerStatuses": [crashed]})));

        let sidecar = json!({"initContainers": [{"name": "proxy", "restartPolicy": "Always"}]});
        let mut status = json!({"initContainerStatuses": [running("proxy")]});
        assert!(!is_probed(&sidecar, &status));
        status["initContainerStatuses"][0]["ready"] = true.into();
        assert!(is_probed(&sidecar, &status));
    }

    #[test]
    fn a_startup_command_is_waited_for_and_the_readiness_probe_is_run_after_it() {
        let mut container = app(&json!({"tcpSocket": {"port": 80}}));
        container["startupProbe"] = json!({"exec": {}});
        let spec = json!({"containers": [container]});
        let mut status = json!({"containerStatuses": [running("app")]});
        assert!(!is_probed(&spec, &status));
        status["containerStatuses"][0]["started"] = true.into();
        assert!(is_probed(&spec, &status));
    }
}
