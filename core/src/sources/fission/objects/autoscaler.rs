//! Builds and repairs a function's HPA.

use k8s_openapi::api::autoscaling::v2::CrossVersionObjectReference;
use serde_json::{Value, json};

use super::Builder;
use super::compare::{Extras, difference, reshaped};
use super::metadata::Applied;

pub(super) fn conform(
    builder: &Builder<'_>,
    spec: &mut Value,
    applied: &mut Applied,
) -> Option<String> {
    let mut wanted = builder.spec.blueprint.as_ref().ok()?.autoscaler.unpack();
    wanted["scaleTargetRef"] = json!(CrossVersionObjectReference {
        api_version: Some("apps/v1".into()),
        kind: "Deployment".into(),
        name: builder.workload.name.to_string(),
    });
    applied.min_scale = builder.spec.policy.map(|policy| policy.min_scale);
    let removed = reshaped(&wanted, &mut applied.shape).then(String::new);
    let added = (wanted["behavior"].is_null() && !spec["behavior"].is_null())
        .then(|| ".behavior".to_owned());
    let path = difference(&wanted, spec, Extras::Fields).or(added).or(removed)?;
    *spec = wanted;
    Some(path)
}
