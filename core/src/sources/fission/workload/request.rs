//! The bodies of the requests about a function that are not built from its spec.

use k8s_openapi::api::autoscaling::v1::ScaleSpec;
use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::{Value, json};

use crate::api::{Kind, Name, Version};
use crate::base::Env;
use crate::kube::{precondition, timestamp};
use crate::sources::fission::identity::Identity;

pub(super) fn scale_patch(version: Version, replicas: u32) -> Value {
    let spec = ScaleSpec { replicas: Some(replicas.try_into().unwrap_or(i32::MAX)) };
    json!({"metadata": precondition(version), "spec": spec})
}

pub(super) fn annotation_patch(version: Version, key: &str, value: String) -> Value {
    let annotations = Some([(key.to_owned(), value)].into());
    json!({"metadata": ObjectMeta { annotations, ..precondition(version) }})
}

pub(super) fn status_patch(version: Version, status: &Value) -> Value {
    json!({"metadata": precondition(version), "status": status})
}

pub(super) fn warning_event(
    env: &Env,
    Identity { function, uid }: &Identity,
    reason: String,
    message: &Name,
) -> Value {
    let namespace = Some(function.namespace.to_string());
    json!(Event {
        metadata: ObjectMeta {
            namespace: namespace.clone(),
            generate_name: Some("ebb-".into()),
            ..ObjectMeta::default()
        },
        involved_object: ObjectReference {
            api_version: Some(Kind::Function.api_version().into()),
            kind: Some(Kind::Function.to_string()),
            namespace,
            name: Some(function.name.to_string()),
            uid: Some(uid.to_string()),
            ..ObjectReference::default()
        },
        type_: Some("Warning".into()),
        reason: Some(reason),
        message: Some(message.to_string()),
        source: Some(EventSource { component: Some("ebb".into()), host: None }),
        first_timestamp: Some(timestamp(env)),
        last_timestamp: Some(timestamp(env)),
        count: Some(1),
        ..Event::default()
    })
}
