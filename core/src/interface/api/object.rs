//! A Kubernetes object as the core sees it, and the names and versions that identify one.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;

use super::Kind;

/// A short string that is cheap to share.
pub type Name = Arc<str>;

/// Labels or annotations.
pub type Labels = BTreeMap<String, String>;

/// Where an object is found among those of its kind.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ObjectName {
    /// Its namespace.
    pub namespace: Name,
    /// Its name there.
    pub name: Name,
}

impl ObjectName {
    /// Joins the two parts.
    pub fn new(namespace: impl Into<Name>, name: impl Into<Name>) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }
}

impl fmt::Display for ObjectName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// A resource version. Within one kind, a later change has a greater one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub u64);

impl Serialize for Version {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}

impl<'de> Deserialize<'de> for Version {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let number = String::deserialize(deserializer)?.parse();
        number.map(Self).map_err(|_| serde::de::Error::custom("a resourceVersion is not a number"))
    }
}

/// As much of a Kubernetes object as the core may see.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Object {
    /// Its metadata.
    pub metadata: Metadata,
    /// Its `spec`, or null.
    #[serde(skip_serializing_if = "Value::is_null")]
    pub spec: Arc<Value>,
    /// Its `status`, or null.
    #[serde(skip_serializing_if = "Value::is_null")]
    pub status: Arc<Value>,
}

/// The fields of `metadata` that the core reads.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
#[expect(missing_docs, reason = "these are Kubernetes' own names")]
pub struct Metadata {
    pub namespace: Name,
    pub name: Name,
    pub uid: Name,
    pub resource_version: Version,
    pub generation: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub creation_timestamp: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deletion_timestamp: Option<Name>,
    #[serde(skip_serializing_if = "Labels::is_empty")]
    pub labels: Arc<Labels>,
    #[serde(skip_serializing_if = "Labels::is_empty")]
    pub annotations: Arc<Labels>,
    #[serde(skip_serializing_if = "Value::is_null")]
    pub owner_references: Arc<Value>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    pub finalizers: Arc<[Name]>,
    /// The field manager that last wrote a Service's selector, or a workload's replica count. It is
    /// taken from `managedFields`, and only for a request that is [unfiltered](super::Request::unfiltered).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub manager: Option<Name>,
}

impl Metadata {
    /// It may be a Secret's, so its annotations and its other labels are dropped.
    fn of_leased_object(self) -> Self {
        let lease = self.labels.get_key_value(LEASE_LABEL);
        let labels = Labels::from_iter(lease.map(|(key, id)| (key.clone(), id.clone())));
        Self { labels: labels.into(), annotations: Arc::default(), ..self }
    }
}

impl Object {
    /// Its namespace and name.
    pub fn name(&self) -> ObjectName {
        ObjectName::new(self.metadata.namespace.clone(), self.metadata.name.clone())
    }

    /// Drops what must not reach the core, a log or a recording.
    #[must_use]
    pub fn narrowed(mut self, kind: Kind) -> Self {
        if kind == Kind::Discovered {
            return Self { metadata: self.metadata.of_leased_object(), ..Self::default() };
        }
        if kind.descriptor().is_metadata_only || kind == Kind::Event {
            // Even an annotation can hold a Secret's data.
            let Metadata { namespace, name, uid, resource_version, .. } = self.metadata;
            let metadata =
                Metadata { namespace, name, uid, resource_version, ..Metadata::default() };
            return Self { metadata, ..Self::default() };
        }
        if kind == Kind::Namespace {
            self.metadata.namespace = self.metadata.name.clone();
        }
        if kind == Kind::Pod {
            self.spec = super::pod::narrowed_spec(&self.spec, &self.status).into();
            let kept = [AMBIENT_MESH, DELETION_COST]
                .into_iter()
                .filter_map(|key| self.metadata.annotations.get_key_value(key));
            self.metadata.annotations =
                Labels::from_iter(kept.map(|(key, value)| (key.clone(), value.clone()))).into();
            drop_container_output(&mut self.status);
        }
        if self.metadata.annotations.contains_key(LAST_APPLIED) {
            Arc::make_mut(&mut self.metadata.annotations).remove(LAST_APPLIED);
        }
        self
    }

    pub(super) fn decode(kind: Kind, json: &[u8]) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct Parts<'a> {
            metadata: Metadata,
            #[serde(borrow)]
            spec: Option<&'a RawValue>,
            #[serde(borrow)]
            status: Option<&'a RawValue>,
        }
        if !kind.fields_beside_spec().is_empty() {
            let object = Self::deserialize(kind.with_spec(serde_json::from_slice(json)?))?;
            return Ok(object.narrowed(kind));
        }
        // A part nested too deeply to parse spoils its own object, never the list that it is in.
        let parse = |part: Option<&RawValue>| {
            let value = part.and_then(|raw| serde_json::from_str(raw.get()).ok());
            Arc::new(value.filter(|value| depth(value) <= DEPTH_MAX).unwrap_or_default())
        };
        let Parts { metadata, spec, status } = serde_json::from_slice(json)?;
        Ok(Self { metadata, spec: parse(spec), status: parse(status) }.narrowed(kind))
    }
}

/// Its value is the id of the lease that holds the object.
pub(crate) const LEASE_LABEL: &str = "ebb/lease";

/// Istio's ambient mode adds no container to a pod, and marks it with this annotation.
pub(crate) const AMBIENT_MESH: &str = "ambient.istio.io/redirection";

/// Of its ready pods, a ReplicaSet removes the one with the lowest value first.
pub(crate) const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";

/// Leaves room below serde_json's own limit, for a part that is embedded in more JSON and read back.
const DEPTH_MAX: usize = 100;

fn depth(value: &Value) -> usize {
    let deepest = match value {
        Value::Array(items) => items.iter().map(depth).max(),
        Value::Object(fields) => fields.values().map(depth).max(),
        _ => None,
    };
    deepest.map_or(0, |deepest| deepest + 1)
}

/// kubectl's copy of the whole manifest. On another object it would mislead `kubectl apply`.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

pub(crate) const COMMAND_NOT_FOUND: &str = "its command does not exist in the image";
pub(crate) const COMMAND_NOT_EXECUTABLE: &str = "its command is not an executable file";

/// The gist of a runtime's message about a command that it could not run, without the command.
fn without_command(message: &str) -> Option<&'static str> {
    let says = |words: &str| message.contains("exec: ") && message.contains(words);
    if message == COMMAND_NOT_FOUND || says("not found") || says("no such file") {
        Some(COMMAND_NOT_FOUND)
    } else if message == COMMAND_NOT_EXECUTABLE
        || says("permission denied")
        || says("is a directory")
    {
        Some(COMMAND_NOT_EXECUTABLE)
    } else {
        None
    }
}

/// Removes the messages that can quote a container's command line or output.
fn drop_container_output(status: &mut Arc<Value>) {
    const QUOTING: [&str; 3] = ["RunContainerError", "CreateContainerError", "PostStartHookError"];
    for list in ["initContainerStatuses", "containerStatuses", "ephemeralContainerStatuses"] {
        for index in 0..status[list].as_array().map_or(0, Vec::len) {
            for (when, state) in
                [("state", "terminated"), ("lastState", "terminated"), ("state", "waiting")]
            {
                let detail = &status[list][index][when][state];
                let quotes =
                    state == "terminated" || QUOTING.iter().any(|r| detail["reason"] == *r);
                if quotes && let Some(message) = detail["message"].as_str() {
                    // Any other message of an exit is the container's own.
                    let is_of_start = ["StartError", "ContainerCannotRun", QUOTING[0], QUOTING[1]]
                        .iter()
                        .any(|r| detail["reason"] == *r);
                    let gist = if is_of_start { without_command(message) } else { None };
                    Arc::make_mut(status)[list][index][when][state]["message"] = gist.into();
                }
            }
        }
    }
}

pub(crate) fn is_dns_label(text: &str) -> bool {
    text.len() <= 63 && is_dns_part(text)
}

pub(crate) fn is_dns_subdomain(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(is_dns_part)
}

pub(crate) fn is_label_value(id: &str) -> bool {
    let ends = [id.chars().next(), id.chars().next_back()];
    id.len() <= 63
        && ends.into_iter().flatten().all(|end| end.is_ascii_alphanumeric())
        && id.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

fn is_dns_part(text: &str) -> bool {
    !text.is_empty()
        && !text.starts_with('-')
        && !text.ends_with('-')
        && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn through_decoder(kind: Kind, object: &Value) -> String {
        let object = Object::decode(kind, object.to_string().as_bytes()).unwrap();
        serde_json::to_string(&object).unwrap()
    }

    #[test]
    fn of_a_secret_only_its_identity_and_version_survive() {
        let secret = json!({
            "metadata": {"namespace": "n", "name": "db", "uid": "u", "resourceVersion": "7",
                "labels": {"a": "MARKER"}, "annotations": {"b": "MARKER"}},
            "data": {"password": "MARKER"},
        });
        assert_eq!(
            through_decoder(Kind::Secret, &secret),
            r#"{"metadata":{"namespace":"n","name":"db","uid":"u","resourceVersion":"7","generation":0}}"#
        );
    }

    #[test]
    fn a_pod_loses_its_command_and_whatever_quotes_it() {
        let pod = json!({
            "metadata": {"name": "p", "annotations": {"a": "MARKER"}},
            "spec": {
                "containers": [{"args": ["MARKER"], "readinessProbe": {"exec": {"command": ["MARKER"]}}}],
                "volumes": [{"name": "MARKER"}],
            },
            "status": {"containerStatuses": [{
                "state": {"waiting": {"reason": "RunContainerError", "message": "exec: MARKER"}},
                "lastState": {"terminated": {"exitCode": 128, "message": "MARKER"}},
            }]},
        });
        let kept = through_decoder(Kind::Pod, &pod);
        assert!(kept.contains("RunContainerError") && !kept.contains("MARKER"), "{kept}");
    }

    #[test]
    fn a_spec_nested_too_deeply_reads_as_null() {
        let deep = format!("{}{}", "[".repeat(500), "]".repeat(500));
        let json = format!(r#"{{"metadata":{{"name":"deep"}},"spec":{{"x":{deep}}}}}"#);
        let object = Object::decode(Kind::Function, json.as_bytes()).unwrap();
        assert_eq!((&*object.metadata.name, &*object.spec), ("deep", &Value::Null));
    }
}
