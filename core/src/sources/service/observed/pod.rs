//! Reads what only this source needs of a pod: its workload, its labels and the names of its ports.

use std::sync::Arc;

use k8s_openapi::api::core::v1::ContainerPort;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde::Deserialize;

use super::workload_name;
use crate::api::{AMBIENT_MESH, Kind, Labels, Name, Object, ObjectName};

/// The names of the containers that meshes inject.
const MESH_PROXIES: [&str; 4] =
    ["istio-proxy", "linkerd-proxy", "consul-dataplane", "kuma-sidecar"];

pub(crate) struct PodDetails {
    pub(crate) uid: Name,
    pub(crate) labels: Arc<Labels>,
    named_ports: Vec<(String, i32)>,
    pub(crate) is_meshed: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    containers: Vec<Container>,
    init_containers: Vec<Container>,
}

#[derive(Deserialize)]
struct Container {
    ports: Option<Vec<ContainerPort>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status<'a> {
    #[serde(borrow)]
    container_statuses: Vec<Named<'a>>,
    #[serde(borrow)]
    init_container_statuses: Vec<Named<'a>>,
}

#[derive(Deserialize)]
struct Named<'a> {
    name: &'a str,
}

impl PodDetails {
    pub(crate) fn read(pod: &Object) -> Self {
        let spec = Spec::deserialize(&*pod.spec).unwrap_or_default();
        let ports = spec
            .containers
            .into_iter()
            .chain(spec.init_containers)
            .flat_map(|it| it.ports)
            .flatten();
        let tcp_ports = ports.filter(|port| port.protocol.as_deref().is_none_or(|it| it == "TCP"));
        let status = Status::deserialize(&*pod.status).unwrap_or_default();
        let mut containers =
            status.container_statuses.iter().chain(&status.init_container_statuses);
        Self {
            uid: pod.metadata.uid.clone(),
            labels: pod.metadata.labels.clone(),
            named_ports: tcp_ports
                .filter_map(|port| Some((port.name?, port.container_port)))
                .collect(),
            is_meshed: containers.any(|it| MESH_PROXIES.contains(&it.name))
                || pod.metadata.annotations.get(AMBIENT_MESH).is_some_and(|it| it == "enabled"),
        }
    }

    pub(crate) fn is_selected_by(&self, selector: &Labels) -> bool {
        selector.iter().all(|(key, value)| self.labels.get(key) == Some(value))
    }

    /// The number on this pod of a Service's target port.
    pub(crate) fn port(&self, target: &IntOrString) -> Option<u16> {
        let number = match target {
            IntOrString::Int(number) => *number,
            IntOrString::String(name) => {
                self.named_ports.iter().find(|(known, _)| known == name)?.1
            }
        };
        number.try_into().ok()
    }
}

/// The kind and the name of the pod's workload. A ReplicaSet is named after its Deployment and its
/// template's hash, and a Job after its CronJob and the minute of its schedule, so ebb need not watch either.
pub(crate) fn owner_of_pod(pod: &Object) -> Option<(Kind, ObjectName)> {
    let owners = Vec::<OwnerReference>::deserialize(&*pod.metadata.owner_references).ok()?;
    let owner = owners.iter().find(|owner| owner.controller == Some(true))?;
    let (kind, name) = match (owner.api_version.as_str(), owner.kind.as_str()) {
        ("apps/v1", "StatefulSet") => (Kind::StatefulSet, owner.name.as_str()),
        ("apps/v1", "ReplicaSet") => {
            let hash = pod.metadata.labels.get("pod-template-hash")?;
            (Kind::Deployment, owner.name.strip_suffix(hash)?.strip_suffix('-')?)
        }
        ("batch/v1", "Job") => {
            let (name, minute) = owner.name.rsplit_once('-')?;
            // The minutes since 1970 have eight digits. A Job that is made by hand is no part of its CronJob.
            minute.parse::<u64>().ok().filter(|_| minute.len() == 8)?;
            (Kind::CronJob, name)
        }
        _ => return None,
    };
    Some((kind, workload_name(kind, &ObjectName::new(pod.metadata.namespace.clone(), name))))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::owner_of_pod;
    use crate::api::Object;

    #[test]
    fn a_job_that_is_made_by_hand_is_no_part_of_its_cron_job() {
        let owner = |job: &str| {
            let mut pod = Object::default();
            let reference = json!({"apiVersion": "batch/v1", "kind": "Job", "name": job, "uid": "u", "controller": true});
            pod.metadata.owner_references = json!([reference]).into();
            owner_of_pod(&pod).map(|(_, workload)| workload.name)
        };
        assert_eq!(owner("backup-29975040").as_deref(), Some("cronjob/backup"));
        assert_eq!(["backup-1", "backup-1798502400", "backup"].map(owner), [None, None, None]);
    }
}
