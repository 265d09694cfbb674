//! A namespace's objects, field by field.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::harness::Site;

/// Each key is a kind, a name and a JSON pointer.
pub(super) type Fields = BTreeMap<(String, String, String), Value>;

/// What the cluster sets by itself.
const VOLATILE: [&str; 7] = [
    "/metadata/uid",
    "/metadata/resourceVersion",
    "/metadata/generation",
    "/metadata/creationTimestamp",
    "/metadata/managedFields",
    "/metadata/annotations/deployment.kubernetes.io",
    "/spec/clusterIP",
];

pub(super) fn fields(site: &Site, kinds: &[&str]) -> Fields {
    let mut fields = Fields::new();
    for kind in kinds {
        for mut object in site.list(&format!("{}s", kind.to_lowercase())) {
            if *kind != "Function" {
                object["status"].take();
            }
            let name = object["metadata"]["name"].as_str().unwrap().to_owned();
            flatten("", &object, &mut |path, value| {
                if !VOLATILE.iter().any(|it| path.starts_with(it)) {
                    fields.insert((kind.to_string(), name.clone(), path.to_owned()), value.clone());
                }
            });
        }
    }
    fields
}

pub(super) fn differences(before: &Fields, after: &Fields) -> Vec<(String, String, String)> {
    let mut keys: Vec<_> = before
        .keys()
        .chain(after.keys())
        .filter(|key| before.get(key) != after.get(key))
        .cloned()
        .collect();
    keys.sort();
    keys.dedup();
    keys
}

fn flatten(path: &str, value: &Value, leaf: &mut impl FnMut(&str, &Value)) {
    match value {
        Value::Object(fields) => fields.iter().for_each(|(key, value)| {
            flatten(&format!("{path}/{}", key.replace('/', "~1")), value, leaf)
        }),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .for_each(|(index, item)| flatten(&format!("{path}/{index}"), item, leaf)),
        Value::Null => {}
        scalar => leaf(path, scalar),
    }
}
