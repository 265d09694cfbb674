//! A request to the API server, and its HTTP form.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{DeleteOptions, Preconditions};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{ApiResource, FIELD_MANAGER, Kind, LEASE_LABEL, Name, Version, discovery};

/// Names a [`Request`] in its responses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RequestId(pub u64);

/// One request to the API server.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Request {
    /// The kind of object that it concerns.
    pub kind: Kind,
    /// `None` means all namespaces.
    pub namespace: Option<Name>,
    /// What it does.
    pub verb: Verb,
    /// It concerns any object of its kind, and not only those with the label of [`Kind::selector`].
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unfiltered: bool,
    /// This is set if the kind is [`Kind::Discovered`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub discovered: Option<Arc<ApiResource>>,
}

/// What a [`Request`] does. Lists and watches are filtered by [`Request::selector`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's line explains its fields")]
pub enum Verb {
    /// Asks which version of Kubernetes the server runs. The kind and the namespace play no part.
    Release,
    /// Reads one object, past any cache.
    Get { name: Name },
    /// Reads a page of at most `limit` objects, past any cache.
    List { limit: u32, page: Option<String> },
    /// Streams the changes after a version, for so many seconds.
    Watch { after: Version, seconds: u32 },
    /// Creates an object.
    Create { object: Value },
    /// Applies a JSON merge patch. A `metadata.resourceVersion` in it is a precondition.
    Patch { name: Name, subresource: Option<Subresource>, patch: Value },
    /// Deletes an object if it has this UID and version, and then its dependants.
    Delete { name: Name, uid: Name, version: Option<Version> },
    /// Deletes a pod if it has this UID, with so many seconds in place of its own grace period.
    DeleteWithin { name: Name, uid: Name, seconds: u32 },
    /// Reads the Events of the pod that has this UID. What is returned, if anything, is the one that
    /// says why the pod does not start, with its `reason` and `message` as the object's status.
    PodEvents { uid: Name },
    /// Reads the objects that have this label, past any cache. They arrive as a list of one page does.
    Select { label: Name, value: Name },
    /// Looks for the kinds of these names, in Kubernetes' core group or else in all the others. The request's
    /// own kind and namespace play no part.
    Discover { names: Vec<Name>, in_core_group: bool },
}

/// A part of an object that has its own path and permissions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Subresource {
    /// The replica count of a Deployment or a StatefulSet.
    Scale,
    /// A Function's conditions.
    Status,
}

impl Request {
    /// Puts a request together.
    pub fn new(kind: Kind, namespace: Option<Name>, verb: Verb) -> Self {
        Self { kind, namespace, verb, unfiltered: false, discovered: None }
    }

    /// The key and the value of the label by which it is filtered, if it is a list or a watch.
    pub fn selector(&self) -> Option<(&'static str, &'static str)> {
        if self.unfiltered { None } else { self.kind.selector() }
    }

    pub(crate) fn server_version() -> Self {
        Self::new(Kind::Function, None, Verb::Release)
    }

    /// Whether it can change anything.
    pub fn is_write(&self) -> bool {
        matches!(
            self.verb,
            Verb::Create { .. }
                | Verb::Patch { .. }
                | Verb::Delete { .. }
                | Verb::DeleteWithin { .. }
        )
    }

    /// The name of the one object that it concerns.
    pub fn name(&self) -> Option<&str> {
        match &self.verb {
            Verb::Get { name }
            | Verb::Patch { name, .. }
            | Verb::Delete { name, .. }
            | Verb::DeleteWithin { name, .. } => Some(name),
            Verb::Create { object } => object["metadata"]["name"].as_str(),
            Verb::Release
            | Verb::Discover { .. }
            | Verb::List { .. }
            | Verb::Watch { .. }
            | Verb::PodEvents { .. }
            | Verb::Select { .. } => None,
        }
    }

    /// The verb and the resource, as an RBAC rule has them. A discovered kind is not named.
    pub fn permission(&self) -> (&'static str, &'static str) {
        let resource = self.kind.plural();
        match self.verb {
            Verb::Release => ("get", "/version"),
            Verb::Discover { in_core_group: true, .. } => ("get", "/api"),
            Verb::Discover { in_core_group: false, .. } => ("get", "/apis"),
            Verb::Get { .. } => ("get", resource),
            Verb::List { .. } | Verb::PodEvents { .. } | Verb::Select { .. } => ("list", resource),
            Verb::Watch { .. } => ("watch", resource),
            Verb::Create { .. } => ("create", resource),
            Verb::Patch { subresource, .. } => match subresource {
                None => ("patch", resource),
                Some(Subresource::Scale) if self.kind == Kind::StatefulSet => {
                    ("patch", "statefulsets/scale")
                }
                Some(Subresource::Scale) => ("patch", "deployments/scale"),
                Some(Subresource::Status) => ("patch", "functions/status"),
            },
            Verb::Delete { .. } | Verb::DeleteWithin { .. } => ("delete", resource),
        }
    }

    /// The same, for messages.
    pub(crate) fn named_permission(&self) -> (&'static str, Name) {
        let (verb, resource) = self.permission();
        (verb, self.discovered.as_ref().map_or(resource.into(), |it| it.to_string().into()))
    }

    /// When to give up, and report [`Outcome::Unknown`](super::Outcome::Unknown).
    /// A watch that has opened by then gets its own `seconds` on top.
    pub fn timeout(&self) -> Duration {
        Duration::from_secs(match self.verb {
            Verb::List { .. } => 60,
            // A leader must have time for a second try.
            _ if self.kind == Kind::Lease => 3,
            _ if matches!(self.kind, Kind::LeaseFence | Kind::LeaseTable) => 2,
            _ => 15,
        })
    }

    /// The HTTP method.
    pub fn method(&self) -> &'static str {
        match self.verb {
            Verb::Release
            | Verb::Discover { .. }
            | Verb::Get { .. }
            | Verb::List { .. }
            | Verb::Watch { .. }
            | Verb::PodEvents { .. }
            | Verb::Select { .. } => "GET",
            Verb::Create { .. } => "POST",
            Verb::Patch { .. } => "PATCH",
            Verb::Delete { .. } | Verb::DeleteWithin { .. } => "DELETE",
        }
    }

    /// The HTTP path, with its query.
    pub fn path(&self) -> String {
        let escape =
            |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
        let (version, plural) = match &self.discovered {
            Some(resource) => (&*resource.api_version, &*resource.plural),
            None => (self.kind.api_version(), self.kind.plural()),
        };
        let root = if version.contains('/') { "apis" } else { "api" };
        let mut filter = String::from_iter(
            self.selector().map(|(key, value)| format!("&labelSelector={key}%3D{value}")),
        );
        if self.kind == Kind::Discovered {
            filter = format!("&labelSelector={LEASE_LABEL}");
        }
        let mut scope = String::new();
        match self.namespace.as_deref().map(escape) {
            // With this selector, a role can grant the watch of one Namespace by its name.
            Some(name) if self.kind == Kind::Namespace => {
                filter = format!("&fieldSelector=metadata.name%3D{name}")
            }
            Some(name) => scope = format!("/namespaces/{name}"),
            None => {}
        }
        let all = format!("/{root}/{version}{scope}/{plural}");
        // Without strict validation the server would drop a misspelt field in silence.
        let writer = format!("fieldManager={FIELD_MANAGER}&fieldValidation=Strict");
        match &self.verb {
            Verb::Release | Verb::Discover { .. } => self.permission().1.to_owned(),
            Verb::Get { name } | Verb::Delete { name, .. } | Verb::DeleteWithin { name, .. } => {
                format!("{all}/{}", escape(name))
            }
            Verb::PodEvents { uid } => {
                format!("{all}?fieldSelector=involvedObject.uid%3D{}", escape(uid))
            }
            Verb::Select { label, value } => {
                format!("{all}?labelSelector={}%3D{}", escape(label), escape(value))
            }
            Verb::List { limit, page: None } => format!("{all}?limit={limit}{filter}"),
            Verb::List { limit, page: Some(page) } => {
                format!("{all}?limit={limit}{filter}&continue={}", escape(page))
            }
            Verb::Watch { after: Version(after), seconds } => format!(
                "{all}?watch=true&allowWatchBookmarks=true&resourceVersion={after}&timeoutSeconds={seconds}{filter}"
            ),
            Verb::Create { .. } => format!("{all}?{writer}"),
            Verb::Patch { name, subresource, .. } => {
                let part = match subresource {
                    None => "",
                    Some(Subresource::Scale) => "/scale",
                    Some(Subresource::Status) => "/status",
                };
                format!("{all}/{}{part}?{writer}", escape(name))
            }
        }
    }

    /// The HTTP headers, credentials aside.
    pub fn headers(&self) -> [(&'static str, &'static str); 2] {
        let accept = match self.verb {
            Verb::Discover { .. } => discovery::ACCEPT,
            // The reply is a Status, or else the object, which is not read.
            Verb::Delete { .. } if self.kind == Kind::Discovered => "application/json",
            _ if !self.kind.descriptor().is_metadata_only => "application/json",
            Verb::List { .. } | Verb::Select { .. } => {
                "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
            }
            _ => "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1",
        };
        let content = match self.verb {
            Verb::Patch { .. } => "application/merge-patch+json",
            _ => "application/json",
        };
        [("accept", accept), ("content-type", content)]
    }

    /// The HTTP body.
    pub fn body(&self) -> String {
        let preconditions = |uid: &Name, version: Option<Version>| {
            Some(Preconditions {
                uid: Some(uid.to_string()),
                resource_version: version.map(|it| it.0.to_string()),
            })
        };
        let options = match &self.verb {
            Verb::Create { object: body } | Verb::Patch { patch: body, .. } => {
                return body.to_string();
            }
            Verb::Delete { uid, version, .. } => DeleteOptions {
                preconditions: preconditions(uid, *version),
                propagation_policy: Some("Background".into()),
                ..DeleteOptions::default()
            },
            Verb::DeleteWithin { uid, seconds, .. } => DeleteOptions {
                preconditions: preconditions(uid, None),
                grace_period_seconds: Some((*seconds).into()),
                ..DeleteOptions::default()
            },
            _ => return String::new(),
        };
        json!(options).to_string()
    }
}
