//! The bodies of the requests that every source makes: small patches, and Events.

use k8s_openapi::api::autoscaling::v1::ScaleSpec;
use k8s_openapi::api::core::v1::{self as core, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::{Value, json};

use crate::api::{Kind, ObjectName, Verb, Version};
use crate::base::Env;
use crate::kube::{precondition, timestamp};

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

/// A Kubernetes Event that has yet to be given its subject.
pub(super) struct Event<'a> {
    r#type: &'static str,
    reason: &'a str,
    message: &'a str,
}

/// The object that an Event is about.
#[derive(Clone, Copy)]
pub(super) struct Subject<'a> {
    pub(super) kind: Kind,
    pub(super) name: &'a ObjectName,
    pub(super) uid: &'a str,
}

impl<'a> Event<'a> {
    pub(super) fn normal(reason: &'a str, message: &'a str) -> Self {
        Self { r#type: "Normal", reason, message }
    }

    pub(super) fn warning(reason: &'a str, message: &'a str) -> Self {
        Self { r#type: "Warning", reason, message }
    }

    /// Returns what creates the Event.
    pub(super) fn about(self, env: &Env, Subject { kind, name, uid }: Subject<'_>) -> Verb {
        let namespace = Some(name.namespace.to_string());
        let event = core::Event {
            metadata: ObjectMeta {
                namespace: namespace.clone(),
                generate_name: Some("ebb-".into()),
                ..ObjectMeta::default()
            },
            involved_object: ObjectReference {
                api_version: Some(kind.api_version().into()),
                kind: Some(kind.to_string()),
                namespace,
                name: Some(name.name.to_string()),
                uid: Some(uid.to_owned()),
                ..ObjectReference::default()
            },
            type_: Some(self.r#type.into()),
            reason: Some(self.reason.into()),
            message: Some(self.message.into()),
            source: Some(EventSource { component: Some("ebb".into()), host: None }),
            first_timestamp: Some(timestamp(env)),
            last_timestamp: Some(timestamp(env)),
            count: Some(1),
            ..core::Event::default()
        };
        Verb::Create { object: json!(event) }
    }
}
