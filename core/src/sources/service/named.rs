//! Keeps the Services that [other sources ask for](crate::sources::named). Such a Service has nothing but
//! ebb's key in its selector, so it gets its ports and its slices as any Service with that key does.

use k8s_openapi::api::core::v1::{self as core, ServiceSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde_json::{Value, json};

use super::faults::Fault;
use super::observed::{Neighbours, ServiceObject};
use super::path::Step;
use super::settings::{BYPASS_POLICY, OWNER, PROXIED};
use super::state::Service;
use crate::api::{Kind, ObjectName, Version};
use crate::context::Context;
use crate::kube::{Freshness, precondition};
use crate::sources::named::{NamedPort, NamedService};
use crate::{Cause, Reason};

pub(super) struct Named {
    pub(super) asked: NamedService,
    /// Why it gets no Service.
    pub(super) refusal: Option<Cause>,
    pub(super) fault: Fault,
}

/// Whether ebb knows of every workload that asks for a Service in the namespace.
pub(super) fn are_owners_known(cx: &Context, namespace: &str) -> bool {
    cx.config.has_functions() && cx.kube.freshness(Kind::Function, namespace) == Freshness::Current
}

pub(super) fn refusal(cx: &Context, neighbours: &Neighbours, service: &Service) -> Option<Cause> {
    let asked = &service.named.as_ref()?.asked;
    let name = &service.name;
    let objection = if service.object.as_ref().is_some_and(|object| object.owner.is_none()) {
        format!("there is a Service {} already", name.name)
    } else if cx.config.gateway_via_service {
        "with --gateway-via-service ebb does not connect to pods".to_owned()
    } else if !name.name.starts_with(|first: char| first.is_ascii_lowercase()) {
        "the name of a Service must begin with a letter".to_owned()
    } else if asked.may_bypass_policy {
        return None;
    } else {
        let policy = neighbours.policy_selecting(&name.namespace, &asked.pod_labels)?;
        format!(
            "NetworkPolicy {policy} protects its pods, and whoever can reach ebb would get round it; to accept that, annotate it {BYPASS_POLICY}=true"
        )
    };
    Some(Cause::new(
        Reason::Unsuitable,
        format!("it gets no Service of its name, because {objection}"),
    ))
}

/// The caller must have a current view of the Service and of its owners.
pub(super) fn next_step(service: &Service) -> Option<Step> {
    let granted = service.named.as_ref().filter(|it| it.refusal.is_none()).map(|it| &it.asked);
    match (&service.object, granted) {
        (None, Some(asked)) if !asked.ports.is_empty() => Some(Step::CreateNamed),
        (
            Some(ServiceObject { owner: None, .. } | ServiceObject { is_deleting: true, .. })
            | None,
            _,
        ) => None,
        (Some(object), Some(asked)) if object.owner.as_ref() == Some(&asked.uid) => {
            (!asked.ports.is_empty() && !matches(object, asked)).then_some(Step::UpdateNamed)
        }
        (Some(_), _) => Some(Step::DeleteNamed),
    }
}

pub(super) fn manifest(name: &ObjectName, asked: &NamedService) -> Value {
    let owner = OwnerReference {
        api_version: asked.kind.api_version().into(),
        kind: asked.kind.to_string(),
        name: name.name.to_string(),
        uid: asked.uid.to_string(),
        ..OwnerReference::default()
    };
    let metadata = ObjectMeta {
        name: Some(name.name.to_string()),
        labels: Some([(OWNER.into(), asked.uid.to_string())].into()),
        owner_references: Some(vec![owner]),
        ..ObjectMeta::default()
    };
    json!(core::Service { metadata, spec: Some(spec(asked)), status: None })
}

pub(super) fn patch(version: Version, asked: &NamedService) -> Value {
    json!({"metadata": precondition(version), "spec": spec(asked)})
}

fn spec(asked: &NamedService) -> ServiceSpec {
    let port = |port: &NamedPort| core::ServicePort {
        name: Some(port.name()),
        port: port.number.into(),
        target_port: Some(IntOrString::Int(port.target.into())),
        ..core::ServicePort::default()
    };
    ServiceSpec {
        selector: Some([(PROXIED.into(), "true".into())].into()),
        ports: Some(asked.ports.iter().map(port).collect()),
        ..ServiceSpec::default()
    }
}

fn matches(object: &ServiceObject, asked: &NamedService) -> bool {
    let has_port = |wanted: &NamedPort| {
        let port = object.port(&wanted.name());
        port.is_some_and(|it| {
            it.number == wanted.number && it.target == IntOrString::Int(wanted.target.into())
        })
    };
    object.has_key && object.ports.len() == asked.ports.len() && asked.ports.iter().all(has_port)
}
