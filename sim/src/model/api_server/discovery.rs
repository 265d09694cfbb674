//! The modelled API server's discovery. It finds the kinds that the model has, by their plurals.

use ebb_core::api::{Kind, ObjectName, Request, Response};
use serde_json::json;

const KINDS: [(Kind, &str); 7] = [
    (Kind::ConfigMap, ""),
    (Kind::Namespace, ""),
    (Kind::Secret, ""),
    (Kind::Service, ""),
    (Kind::Deployment, "apps"),
    (Kind::StatefulSet, "apps"),
    (Kind::CronJob, "batch"),
];

pub(super) fn discover(request: &Request) -> Vec<Response> {
    let in_core_group = request.path() == "/api";
    let groups = KINDS.iter().filter(|(_, group)| group.is_empty() == in_core_group).map(|&(kind, group)| {
        let scope = if kind == Kind::Namespace { "Cluster" } else { "Namespaced" };
        let resource = json!({"resource": kind.plural(), "responseKind": {"kind": kind}, "scope": scope});
        json!({"metadata": {"name": group}, "versions": [{"version": "v1", "resources": [resource]}]})
    });
    request.decode(200, json!({"items": Vec::from_iter(groups)}).to_string().as_bytes())
}

/// The kind under which the model keeps the objects that a request concerns.
pub(crate) fn stored_kind(request: &Request) -> Kind {
    let Some(discovered) = &request.discovered else { return request.kind };
    KINDS
        .iter()
        .map(|&(kind, _)| kind)
        .find(|kind| *kind.plural() == *discovered.plural)
        .unwrap_or(request.kind)
}

/// The model files a Namespace within itself.
pub(crate) fn stored_name(request: &Request, name: &str) -> ObjectName {
    match &request.namespace {
        None if stored_kind(request) == Kind::Namespace => ObjectName::new(name, name),
        namespace => ObjectName::new(namespace.clone().unwrap_or_default(), name),
    }
}
