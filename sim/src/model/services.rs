//! Reads Services and EndpointSlices without ebb's help, and holds what kube-proxy has made of them.

use std::net::IpAddr;
use std::time::Duration;

use ebb_core::api::{Kind, Labels, Object, ObjectName};
use serde::Deserialize;
use serde_json::Value;

use super::Model;

pub(crate) const KEY: &str = "ebb/proxied";

/// Where the connections of one Service go.
#[derive(Clone, Default)]
pub(crate) struct Routes {
    /// The Service's ports, as its spec has them.
    pub(crate) ports: Vec<Value>,
    /// The ready endpoints, each with the ports of its slice.
    pub(crate) endpoints: Vec<(IpAddr, Value)>,
}

/// The Services that do not belong to functions, in a world in which ebb looks at those.
pub(crate) fn all(model: &Model) -> impl Iterator<Item = &Object> {
    model
        .api
        .all(Kind::Service)
        .filter(|service| model.config.services.is_some() && !is_a_functions(service))
}

pub(crate) fn workloads(model: &Model) -> impl Iterator<Item = &Object> {
    [Kind::Deployment, Kind::StatefulSet]
        .into_iter()
        .flat_map(|kind| model.api.all(kind))
        .filter(|it| !is_a_functions(it))
}

pub(crate) fn slices_of<'a>(
    model: &'a Model,
    service: &'a ObjectName,
) -> impl Iterator<Item = &'a Object> {
    model
        .api
        .all(Kind::EndpointSlice)
        .filter(move |slice| service_of(slice).as_ref() == Some(service))
}

pub(crate) fn is_a_functions(object: &Object) -> bool {
    object.metadata.labels.contains_key("functionUid")
}

pub(crate) fn service_of(slice: &Object) -> Option<ObjectName> {
    let name = slice.metadata.labels.get("kubernetes.io/service-name")?;
    Some(ObjectName::new(slice.metadata.namespace.clone(), name.as_str()))
}

pub(crate) fn is_ebbs(slice: &Object) -> bool {
    slice
        .metadata
        .labels
        .get("endpointslice.kubernetes.io/managed-by")
        .is_some_and(|it| it == "ebb")
}

pub(crate) fn endpoints(slice: &Object) -> &[Value] {
    slice.spec["endpoints"].as_array().map_or(&[], Vec::as_slice)
}

pub(crate) fn ready_addresses(slice: &Object) -> impl Iterator<Item = IpAddr> {
    let ready = endpoints(slice).iter().filter(|endpoint| endpoint["conditions"]["ready"] == true);
    ready.filter_map(|endpoint| IpAddr::deserialize(&endpoint["addresses"][0]).ok())
}

pub(crate) fn label(service: &Object) -> Option<&str> {
    service.metadata.labels.get("ebb/sleep").map(String::as_str)
}

pub(crate) fn has_key(service: &Object) -> bool {
    !service.spec["selector"][KEY].is_null()
}

pub(crate) fn has_cluster_ip(service: &Object) -> bool {
    service.spec["clusterIP"] != "None"
}

pub(crate) fn is_asleep(workload: &Object) -> bool {
    workload.spec["replicas"] == 0 && workload.metadata.annotations.contains_key("ebb/asleep")
}

/// Whether the Service selects pods with these labels, or would without ebb's key.
pub(crate) fn would_select(service: &Object, labels: &Labels) -> bool {
    let mut pairs = service.spec["selector"]
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(key, _)| *key != KEY)
        .peekable();
    pairs.peek().is_some()
        && pairs.all(|(key, value)| labels.get(key).is_some_and(|label| value == label))
}

pub(crate) fn fronts(service: &Object, workload: &Object) -> bool {
    let labels = || {
        Labels::deserialize(&workload.spec["template"]["metadata"]["labels"]).unwrap_or_default()
    };
    service.metadata.namespace == workload.metadata.namespace && would_select(service, &labels())
}

/// Whether the Service's clients need the workload to be woken for them.
pub(crate) fn is_way_in(service: &Object, workload: &Object) -> bool {
    has_cluster_ip(service) && label(service) != Some("false") && fronts(service, workload)
}

/// The UID of the Function for which ebb has made the Service.
pub(crate) fn owner(service: &Object) -> Option<&str> {
    service.metadata.labels.get("ebb/function-uid").map(String::as_str)
}

pub(crate) fn asks_for_service(function: &Object) -> bool {
    function.metadata.annotations.get("ebb/service").is_some_and(|it| it == "true")
}

pub(crate) fn idle(service: &Object) -> Duration {
    span(service, "ebb/idle").unwrap_or(Duration::from_secs(900))
}

pub(crate) fn has_mistake(service: &Object) -> bool {
    service.metadata.annotations.contains_key("ebb/idle") && span(service, "ebb/idle").is_none()
}

/// Whether the workload asks to be in a group by itself, with or without a Service.
pub(crate) fn may_be_worker(workload: &Object) -> bool {
    workload.metadata.annotations.contains_key("ebb/group") || label(workload) == Some("true")
}

pub(crate) fn start_timeout(service: &Object) -> Duration {
    span(service, "ebb/start-timeout").unwrap_or(Duration::from_secs(300))
}

fn span(service: &Object, annotation: &str) -> Option<Duration> {
    humantime::parse_duration(service.metadata.annotations.get(annotation)?).ok()
}
