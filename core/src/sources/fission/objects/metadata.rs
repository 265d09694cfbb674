//! The labels, annotations and owner reference that a function's objects carry.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Builder, REVISIONS};
use crate::api::{Kind, Labels, Version};
use crate::forecast::HISTORY;
use crate::sources::fission::identity::VERSION_LABEL;

const APPLIED: &str = "ebb/applied";
pub(in crate::sources::fission) const FENCE: &str = "ebb/fence";
pub(super) const ISTIO_INJECT: &str = "sidecar.istio.io/inject";
const FUNCTION_VERSION: &str = "functionResourceVersion";
/// Fission's executor deletes objects that carry another executor's id, and spares those with none.
const INSTANCE_ID: &str = "executorInstanceId";
/// Fission's router watches the EndpointSlices of Services with this label.
const MANAGED_BY: (&str, &str) = ("fission.io/managed-by", "fission");

/// What ebb last put on an object, kept in an annotation there. It tells what the user has
/// removed from the Function apart from what others have added to the object.
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct Applied {
    v: u32,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    labels: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    annotations: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) shape: Option<String>,
    /// This is kept on the HPA, whose own minimum cannot tell 0 from 1, or on the Deployment if there is no HPA.
    #[serde(rename = "minScale", skip_serializing_if = "Option::is_none")]
    pub(super) min_scale: Option<u32>,
}

impl Applied {
    const FORMAT: u32 = 1;

    pub(super) fn read(object: &Value) -> Self {
        let text = object["metadata"]["annotations"][APPLIED].as_str();
        text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }
}

pub(in crate::sources::fission) fn applied_shape(object: &Value) -> Option<String> {
    Applied::read(object).shape
}

/// The `MinScale` that an object was last brought in line with.
pub(in crate::sources::fission) fn applied_min_scale(annotations: &Labels) -> Option<u32> {
    serde_json::from_str::<Applied>(annotations.get(APPLIED)?).ok()?.min_scale
}

/// The version of the Function from which an object was last written.
pub(in crate::sources::fission) fn stamped_version(annotations: &Labels) -> Version {
    Version(annotations.get(FUNCTION_VERSION).and_then(|text| text.parse().ok()).unwrap_or(0))
}

/// False for the annotations that change without the object being any different.
pub(in crate::sources::fission) fn is_compared_annotation(key: &str) -> bool {
    ![FUNCTION_VERSION, FENCE, REVISIONS, HISTORY].contains(&key)
        && !key.starts_with("deployment.kubernetes.io/")
}

/// True for the annotations whose values ebb makes up, and that so hold nothing of a user's.
pub(crate) fn is_own_annotation(key: &str) -> bool {
    [APPLIED, FENCE, FUNCTION_VERSION, ISTIO_INJECT].contains(&key)
}

pub(super) fn stamp(object: &mut Value, function_version: Version) {
    object["metadata"]["annotations"][FUNCTION_VERSION] = json!(function_version);
}

/// The Function's own labels, less those that would make its objects pass for something else.
pub(super) fn inherited_labels(builder: &Builder<'_>) -> Labels {
    let mut labels = (*builder.spec.labels).clone();
    labels.retain(|key, _| ![VERSION_LABEL, INSTANCE_ID, MANAGED_BY.0].contains(&key.as_str()));
    labels
}

pub(super) fn conform(builder: &Builder<'_>, kind: Kind, metadata: &mut Value, before: Applied) {
    let identity = builder.identity.labels();
    let mut labels = inherited_labels(builder);
    labels.retain(|key, _| !identity.contains_key(key));
    let mut annotations = (*builder.spec.annotations).clone();
    annotations.retain(|key, _| {
        is_compared_annotation(key) && ![APPLIED, INSTANCE_ID].contains(&key.as_str())
    });

    let applied = Applied {
        v: Applied::FORMAT,
        labels: labels.keys().cloned().collect(),
        annotations: annotations.keys().cloned().collect(),
        shape: before.shape,
        min_scale: before.min_scale,
    };
    if !labels.is_empty() || !annotations.is_empty() || applied.shape.is_some() {
        annotations
            .insert(APPLIED.into(), serde_json::to_string(&applied).expect("strings serialise"));
    }
    labels.extend(identity);
    if kind == Kind::Service {
        labels.insert(MANAGED_BY.0.into(), MANAGED_BY.1.into());
    }
    overlay(&mut metadata["labels"], &before.labels, labels);
    overlay(&mut metadata["annotations"], &before.annotations, annotations);
    conform_owners(builder, metadata);
}

/// Swaps the entries that ebb wrote for those that it wants, and leaves the rest.
fn overlay(entries: &mut Value, written: &[String], wanted: Labels) {
    let mut kept = entries.as_object().cloned().unwrap_or_default();
    kept.retain(|key, _| !written.contains(key) && ![APPLIED, INSTANCE_ID].contains(&key.as_str()));
    kept.extend(wanted.into_iter().map(|(key, value)| (key, value.into())));
    *entries = kept.into();
}

fn conform_owners(builder: &Builder<'_>, metadata: &mut Value) {
    let Builder { config, identity, workload, .. } = builder;
    let ours = json!(OwnerReference {
        api_version: Kind::Function.api_version().into(),
        kind: Kind::Function.to_string(),
        name: identity.function.name.to_string(),
        uid: identity.uid.to_string(),
        controller: Some(true),
        block_owner_deletion: Some(true),
    });
    // The garbage collector takes an owner in another namespace for a deleted one.
    let owns = config.owner_references && workload.namespace == identity.function.namespace;
    let current = metadata["ownerReferences"].as_array().cloned().unwrap_or_default();
    let mut owners = current.clone();
    if !(owns && owners.contains(&ours)) {
        owners
            .retain(|owner| owner["uid"] != ours["uid"] && !(owns && owner["controller"] == true));
        if owns {
            owners.push(ours);
        }
    }
    if owners != current {
        metadata["ownerReferences"] = if owners.is_empty() { Value::Null } else { owners.into() };
    }
}
