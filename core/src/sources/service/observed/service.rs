//! Reads a Service, and finds what in the Service itself keeps ebb from managing it.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{self as core, ServiceSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde::Deserialize;

use super::Family;
use crate::api::{Kind, Labels, Name, Object, Version};
use crate::policy::{Annotations, either};
use crate::sources::named::{is_named_for_http, is_plain_http};
use crate::sources::service::settings::{ADDED_KEY, OWNER, PROXIED, SLEEP, Settings};

pub(crate) struct ServiceObject {
    pub(crate) uid: Name,
    pub(crate) version: Version,
    /// Who last wrote the selector.
    pub(crate) manager: Option<Name>,
    pub(crate) is_deleting: bool,
    /// The UID of the Function for which ebb has made it.
    pub(crate) owner: Option<Name>,
    pub(crate) label: Label,
    /// The selector without ebb's key.
    pub(crate) selector: Labels,
    pub(crate) has_key: bool,
    /// The annotation says that ebb has added the key. Someone may have removed the key since.
    pub(crate) key_is_ebbs: bool,
    /// There is a family for each cluster IP, so a headless or an `ExternalName` Service has none.
    pub(crate) families: Vec<Family>,
    /// The TCP ports.
    pub(crate) ports: Vec<ServicePort>,
    pub(crate) settings: Settings,
    /// This is `None` for a Function's Service, which only has a copy of that Function's annotations.
    pub(crate) annotations: Option<Arc<Annotations>>,
    /// The reasons to refuse it, if it is labelled.
    pub(crate) objections: Vec<String>,
}

/// What the label `ebb/sleep` says.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Label {
    Absent,
    Manage,
    /// It is `"false"`. The Service's traffic neither wakes its workload nor keeps it awake.
    Ignore,
}

pub(crate) struct ServicePort {
    pub(crate) name: Name,
    pub(crate) number: u16,
    pub(crate) target: IntOrString,
    pub(crate) is_http: bool,
}

impl ServiceObject {
    pub(crate) fn read(object: &Object) -> Self {
        let metadata = &object.metadata;
        let spec = ServiceSpec::deserialize(&*object.spec).unwrap_or_default();
        let mut objections = Vec::new();
        let label = match metadata.labels.get(SLEEP).map(|value| either(value, "true", "false")) {
            _ if metadata.deletion_timestamp.is_some() => Label::Absent,
            None => Label::Absent,
            Some(Some(false)) => Label::Ignore,
            Some(Some(true)) => Label::Manage,
            Some(None) => {
                objections.push(format!("its label {SLEEP} must be true or false"));
                Label::Manage
            }
        };
        let settings = Settings::read(&metadata.annotations, &mut objections);
        let mut selector = spec.selector.clone().unwrap_or_default();
        let has_key = selector.remove(PROXIED).is_some();
        if label == Label::Manage {
            objections.extend(objections_to(object, &spec, &selector).map(str::to_owned));
            objections.extend(unknown_ports(&spec, &settings));
        }
        let ports = spec.ports.iter().flatten().filter(|port| is_tcp(port));
        Self {
            uid: metadata.uid.clone(),
            version: metadata.resource_version,
            manager: metadata.manager.clone(),
            is_deleting: metadata.deletion_timestamp.is_some(),
            owner: owner(object),
            label,
            selector,
            has_key,
            key_is_ebbs: metadata.annotations.contains_key(ADDED_KEY),
            families: families(&spec),
            ports: ports.filter_map(|port| ServicePort::read(port, &settings)).collect(),
            settings,
            annotations: if super::is_a_functions(metadata) {
                None
            } else {
                Annotations::read(Kind::Service, metadata)
            },
            objections,
        }
    }

    /// Whether ebb must be in this Service's path before a workload that it selects may sleep.
    pub(crate) fn must_be_proxied(&self) -> bool {
        !self.families.is_empty() && self.label != Label::Ignore
    }

    pub(crate) fn port(&self, name: &str) -> Option<&ServicePort> {
        self.ports.iter().find(|port| *port.name == *name)
    }
}

impl ServicePort {
    fn read(port: &core::ServicePort, settings: &Settings) -> Option<Self> {
        let name = port.name.as_deref().unwrap_or_default();
        let annotated =
            |wanted: &dyn Fn(&str) -> bool| settings.protocols.iter().find(|(key, _)| wanted(key));
        let annotation = annotated(&|key| is_called(port, key)).or(annotated(&str::is_empty));
        let is_http = match (annotation, &port.app_protocol) {
            (Some(&(_, is_http)), _) => is_http,
            (None, Some(protocol)) => is_plain_http(protocol.trim_start_matches("kubernetes.io/")),
            (None, None) => is_named_for_http(name),
        };
        Some(Self {
            name: name.into(),
            number: port.port.try_into().ok()?,
            target: port.target_port.clone().unwrap_or(IntOrString::Int(port.port)),
            is_http,
        })
    }
}

/// The label is not enough, because `kubectl expose` copies it to a Service of the user's.
fn owner(service: &Object) -> Option<Name> {
    let metadata = &service.metadata;
    let uid = metadata.labels.get(OWNER)?;
    let owners = Vec::<OwnerReference>::deserialize(&*metadata.owner_references).ok()?;
    let owner = owners.into_iter().find(|it| it.uid == *uid && it.name == *metadata.name)?;
    Some(owner.uid.into())
}

fn is_tcp(port: &core::ServicePort) -> bool {
    port.protocol.as_deref().is_none_or(|protocol| protocol == "TCP")
}

fn is_called(port: &core::ServicePort, key: &str) -> bool {
    !key.is_empty() && (port.name.as_deref() == Some(key) || key.parse() == Ok(port.port))
}

fn unknown_ports(spec: &ServiceSpec, settings: &Settings) -> Vec<String> {
    let is_known =
        |key: &str| key.is_empty() || spec.ports.iter().flatten().any(|port| is_called(port, key));
    let unknown = settings.protocols.iter().filter(|(key, _)| !is_known(key));
    unknown
        .map(|(key, _)| {
            format!("its annotation ebb/protocol names {key:?}, which is none of its ports")
        })
        .collect()
}

fn families(spec: &ServiceSpec) -> Vec<Family> {
    let addresses = spec.cluster_ips.iter().flatten().chain(&spec.cluster_ip);
    let mut families =
        Vec::from_iter(addresses.filter_map(|address| address.parse().ok()).map(Family::of));
    families.sort();
    families.dedup();
    families
}

fn objections_to(
    object: &Object,
    spec: &ServiceSpec,
    selector: &Labels,
) -> impl Iterator<Item = &'static str> {
    let is = |field: &Option<String>, value: &str| field.as_deref() == Some(value);
    let label = |key: &str| object.metadata.labels.get(key).map(String::as_str);
    let is_external = is(&spec.type_, "ExternalName");
    let checks = [
        (&*object.metadata.namespace == "kube-system", "it is in kube-system"),
        (
            matches!(label("app.kubernetes.io/name"), Some("ebb" | "ebb-etcd")),
            "it is one of ebb's own Services",
        ),
        (
            label(OWNER).is_some() || super::is_a_functions(&object.metadata),
            "it belongs to a Function, which sleeps already",
        ),
        (is_external, "it is an ExternalName Service, which has no pods"),
        (
            is(&spec.cluster_ip, "None"),
            "it is headless, so its clients connect straight to the pods; label a ClusterIP Service",
        ),
        (selector.is_empty() && !is_external, "it has no selector"),
        (
            !spec.ports.iter().flatten().all(is_tcp),
            "it has a UDP or SCTP port, and ebb relays only TCP",
        ),
        (
            is(&spec.internal_traffic_policy, "Local")
                || is(&spec.external_traffic_policy, "Local"),
            "its traffic policy is Local, so nodes without a replica of ebb would drop its traffic",
        ),
        (
            is(&spec.session_affinity, "ClientIP"),
            "it has session affinity, which ebb does not keep",
        ),
        (
            spec.publish_not_ready_addresses == Some(true),
            "it has publishNotReadyAddresses, and ebb relays only to ready pods",
        ),
    ];
    checks.into_iter().filter_map(|(applies, objection)| applies.then_some(objection))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn http_ports(annotations: &Value) -> Vec<u16> {
        let ports = json!([
            {"port": 1, "name": "http"}, {"port": 2, "name": "http-admin"}, {"port": 3, "name": "grpc"},
            {"port": 4, "name": "https"}, {"port": 5, "name": "web", "appProtocol": "kubernetes.io/h2c"},
            {"port": 6, "name": "http-tls", "appProtocol": "https"}, {"port": 7, "name": "db"},
        ]);
        let service = json!({"metadata": {"annotations": annotations}, "spec": {"ports": ports}});
        let ports = ServiceObject::read(&Object::deserialize(service).unwrap()).ports;
        ports.iter().filter(|port| port.is_http).map(|port| port.number).collect()
    }

    #[test]
    fn a_port_is_http_by_its_annotation_then_its_app_protocol_then_its_name() {
        assert_eq!(http_ports(&json!({})), [1, 2, 3, 5]);
        assert_eq!(http_ports(&json!({"ebb/protocol": "db=http,2=tcp"})), [1, 3, 5, 7]);
        assert_eq!(http_ports(&json!({"ebb/protocol": "tcp,4=http"})), [4]);
    }
}
