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
    wanted["scaleTargetRef"] =
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": builder.workload.name});
    applied.min_scale = builder.spec.policy.map(|policy| policy.min_scale);
    let removed = reshaped(&wanted, &mut applied.shape).then(String::new);
    let added = (wanted["behavior"].is_null() && !spec["behavior"].is_null())
        .then(|| ".behavior".to_owned());
    let path = difference(&wanted, spec, Extras::Fields).or(added).or(removed)?;
    *spec = wanted;
    Some(path)
}
