//! Builds the Kubernetes Events that ebb writes.

use k8s_openapi::api::core::v1::{self as core, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::json;

use super::timestamp;
use crate::api::{ApiResource, Kind, Name, ObjectName, Verb};
use crate::base::Env;

/// A Kubernetes Event that has yet to be given its subject.
pub(crate) struct EventBody<'a> {
    r#type: &'static str,
    reason: &'a str,
    message: &'a str,
}

/// The object that an Event is about.
#[derive(Clone, Copy)]
pub(crate) struct Subject<'a> {
    pub(crate) kind: Kind,
    pub(crate) name: &'a ObjectName,
    pub(crate) uid: &'a str,
}

impl<'a> EventBody<'a> {
    pub(crate) fn normal(reason: &'a str, message: &'a str) -> Self {
        Self { r#type: "Normal", reason, message }
    }

    pub(crate) fn warning(reason: &'a str, message: &'a str) -> Self {
        Self { r#type: "Warning", reason, message }
    }

    /// Returns what creates the Event.
    pub(crate) fn about(self, env: &Env, Subject { kind, name, uid }: Subject<'_>) -> Verb {
        self.about_any(env, &ApiResource::of(kind), name, uid)
    }

    /// The Events about an object that has no namespace belong in `default`.
    pub(crate) fn namespace_for(subject: &ObjectName) -> Name {
        if subject.namespace.is_empty() { "default".into() } else { subject.namespace.clone() }
    }

    pub(crate) fn about_any(
        self,
        env: &Env,
        kind: &ApiResource,
        name: &ObjectName,
        uid: &str,
    ) -> Verb {
        let event = core::Event {
            metadata: ObjectMeta {
                namespace: Some(Self::namespace_for(name).to_string()),
                generate_name: Some("ebb-".into()),
                ..ObjectMeta::default()
            },
            involved_object: ObjectReference {
                api_version: Some(kind.api_version.to_string()),
                kind: Some(kind.kind.to_string()),
                namespace: kind.namespaced.then(|| name.namespace.to_string()),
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
