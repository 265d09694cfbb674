//! Finds, in an object's `managedFields`, who last wrote a field that ebb writes too.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{Kind, Name};

/// The name under which the API server records ebb's writes.
pub(crate) const FIELD_MANAGER: &str = "ebb";

#[derive(Deserialize)]
struct Object {
    metadata: Metadata,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    managed_fields: Vec<Entry>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Entry {
    manager: Name,
    fields_v1: Fields,
}

#[derive(Default, Deserialize)]
struct Fields {
    #[serde(default, rename = "f:spec")]
    spec: BTreeMap<String, IgnoredAny>,
}

/// Managers that have applied the same value own a field together. If ebb is one of them, the value is its own.
pub(super) fn read(kind: Kind, json: &[u8]) -> Option<Name> {
    let field = match kind {
        Kind::Service => "f:selector",
        Kind::Deployment | Kind::StatefulSet => "f:replicas",
        Kind::CronJob => "f:suspend",
        _ => return None,
    };
    let entries = serde_json::from_slice::<Object>(json).ok()?.metadata.managed_fields;
    let owners = entries.into_iter().filter(|entry| entry.fields_v1.spec.contains_key(field));
    owners.map(|entry| entry.manager).max_by_key(|manager| &**manager == FIELD_MANAGER)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_manager_is_the_one_that_owns_the_replica_count() {
        let entry =
            |manager, field: &str| json!({"manager": manager, "fieldsV1": {"f:spec": {field: {}}}});
        let manager = |entries| {
            let object = json!({"metadata": {"managedFields": entries}});
            read(Kind::Deployment, object.to_string().as_bytes())
        };
        let flux = entry("flux", "f:replicas");
        assert_eq!(manager(json!([flux, entry("helm", "f:template")])).as_deref(), Some("flux"));
        assert_eq!(manager(json!([entry("ebb", "f:replicas"), flux])).as_deref(), Some("ebb"));
        assert_eq!(manager(json!([{"manager": "kubelet"}])), None);
    }
}
