//! The small patches that every source makes.

use k8s_openapi::api::autoscaling::v1::ScaleSpec;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::{Value, json};

use crate::api::Version;
use crate::kube::precondition;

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
