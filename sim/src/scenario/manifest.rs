//! Reads the Kubernetes manifests in a scenario.

use ebb_core::api::{Kind, Labels, Name, Object, ObjectName};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::is_default;

/// A Kubernetes manifest. Its other fields, a Secret's data among them, are not kept.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(expecting = "a manifest")]
pub(crate) struct Manifest {
    pub(crate) kind: Kind,
    metadata: Metadata,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) spec: Value,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(expecting = "metadata with a name")]
struct Metadata {
    name: Name,
    #[serde(default, skip_serializing_if = "is_default")]
    namespace: Option<Name>,
    /// Lets a scenario hold the objects that belong to a Function, whose names come from it.
    #[serde(default, skip_serializing_if = "is_default")]
    uid: Name,
    #[serde(default, skip_serializing_if = "is_default")]
    labels: Labels,
    #[serde(default, skip_serializing_if = "is_default")]
    annotations: Labels,
    #[serde(default, skip_serializing_if = "is_default")]
    finalizers: Vec<Name>,
}

impl Manifest {
    /// A Namespace is filed within itself.
    pub(crate) fn name(&self) -> ObjectName {
        let Metadata { name, namespace, .. } = &self.metadata;
        let namespace = if self.kind == Kind::Namespace { Some(name) } else { namespace.as_ref() };
        ObjectName::new(namespace.cloned().unwrap_or_else(|| "default".into()), name.clone())
    }

    pub(super) fn annotate(&mut self, key: &str, value: String) {
        self.metadata.annotations.insert(key.into(), value);
    }

    pub(super) fn remove_annotation(&mut self, key: &str) {
        self.metadata.annotations.remove(key);
    }

    pub(crate) fn object(&self) -> Object {
        let mut object = Object::default();
        let name = self.name();
        object.metadata.namespace = name.namespace;
        object.metadata.name = name.name;
        object.metadata.uid = self.metadata.uid.clone();
        object.metadata.labels = self.metadata.labels.clone().into();
        object.metadata.annotations = self.metadata.annotations.clone().into();
        object.metadata.finalizers = self.metadata.finalizers.clone().into();
        object.spec = self.spec.clone().into();
        object
    }
}
