//! Works out the Service of its own name that a Function asks for with the annotation `ebb/service`.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{ContainerPort, PodSpec};
use serde::Deserialize;

use super::spec::Pod;
use super::workload::Workload;
use crate::api::{Kind, ObjectName};
use crate::sources::named::{ASKS_FOR_SERVICE, NamedPort, NamedService, is_named_for_http};
use crate::sources::service::BYPASS_POLICY;

/// With this port, `http://NAME` reaches the function.
const HTTP_PORT: u16 = 80;

#[derive(Default)]
pub(super) struct Names {
    asked: BTreeMap<ObjectName, NamedService>,
    /// The changes that have yet to be passed on.
    changed: BTreeMap<ObjectName, Option<NamedService>>,
}

impl Names {
    /// `workload` is `None` if the Function is gone, or is not ebb's.
    pub(super) fn on_function(&mut self, function: &ObjectName, workload: Option<&Workload>) {
        let asked = workload.and_then(asked_by);
        if self.asked.get(function) == asked.as_ref() {
            return;
        }
        match &asked {
            Some(asked) => self.asked.insert(function.clone(), asked.clone()),
            None => self.asked.remove(function),
        };
        self.changed.insert(function.clone(), asked);
    }

    pub(super) fn is_asked_by(&self, function: &ObjectName, uid: &str) -> bool {
        self.asked.get(function).is_some_and(|asked| *asked.uid == *uid)
    }

    pub(super) fn poll_change(&mut self) -> Option<(ObjectName, Option<NamedService>)> {
        self.changed.pop_first()
    }
}

fn asked_by(workload: &Workload) -> Option<NamedService> {
    let identity = workload.resources.identity.as_ref()?;
    let spec = &workload.resources.function.as_ref()?.spec;
    let is_set = |key| spec.annotations.get(key).is_some_and(|it| it.eq_ignore_ascii_case("true"));
    if !is_set(ASKS_FOR_SERVICE) {
        return None;
    }
    let mut pod_labels = (*spec.labels).clone();
    pod_labels.extend(identity.labels());
    Some(NamedService {
        kind: Kind::Function,
        uid: identity.uid.clone(),
        ports: spec.blueprint.as_ref().map(|it| ports(&it.pod)).unwrap_or_default(),
        pod_labels,
        may_bypass_policy: is_set(BYPASS_POLICY),
    })
}

/// Each TCP port of the pod keeps its number. Port 80 leads to the function's own, unless the pod has one.
fn ports(pod: &Pod) -> Vec<NamedPort> {
    let spec = PodSpec::deserialize(pod.spec.unpack()).unwrap_or_default();
    let containers = spec.containers.iter().chain(spec.init_containers.iter().flatten());
    let is_tcp =
        |port: &&ContainerPort| matches!(port.protocol.as_deref(), None | Some("" | "TCP"));
    let mut ports = BTreeMap::new();
    for port in containers.flat_map(|container| container.ports.iter().flatten()).filter(is_tcp) {
        let Ok(number @ 1..) = u16::try_from(port.container_port) else { continue };
        let is_http = port.name.as_deref().map_or(number == HTTP_PORT, is_named_for_http);
        ports.entry(number).or_insert(NamedPort { number, target: number, is_http });
    }
    ports.entry(HTTP_PORT).or_insert(NamedPort {
        number: HTTP_PORT,
        target: pod.port,
        is_http: true,
    });
    ports.into_values().collect()
}
