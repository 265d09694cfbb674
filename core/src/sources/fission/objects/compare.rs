//! Compares what ebb wants with what the API server holds, which has defaults and others' additions.

use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

use crate::api::quantity;

/// What an object may have beyond what is wanted, and still count as equal.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Extras {
    Fields,
    FieldsAndItems,
}

/// Fields in which zero or false differs from unset. In the others the server drops it, or
/// replaces it with a default.
const ZERO_IS_A_VALUE: [&str; 11] = [
    "allowPrivilegeEscalation",
    "automountServiceAccountToken",
    "enableServiceLinks",
    "fsGroup",
    "hostUsers",
    "revisionHistoryLimit",
    "runAsGroup",
    "runAsUser",
    "stabilizationWindowSeconds",
    "terminationGracePeriodSeconds",
    "tolerationSeconds",
];

/// The path of the first thing that is wanted and not there.
pub(super) fn difference(wanted: &Value, actual: &Value, extras: Extras) -> Option<String> {
    Place { parent: "", key: "", extras }.difference(wanted, actual)
}

#[derive(Clone, Copy)]
struct Place<'a> {
    parent: &'a str,
    key: &'a str,
    extras: Extras,
}

impl Place<'_> {
    fn difference(self, wanted: &Value, actual: &Value) -> Option<String> {
        match wanted {
            Value::Object(fields) => fields.iter().find_map(|(key, wanted)| {
                let place = Place { parent: self.key, key, extras: self.extras };
                Some(format!(".{key}{}", place.difference(wanted, &actual[key])?))
            }),
            Value::Array(items) => {
                self.list_difference(items, actual.as_array().map_or(&[], Vec::as_slice))
            }
            _ => (!self.same_scalar(wanted, actual)).then(String::new),
        }
    }

    /// The wanted items must all be there, in their order.
    fn list_difference(self, wanted: &[Value], actual: &[Value]) -> Option<String> {
        if matches!(self.key, "command" | "args") {
            return (wanted != actual).then(String::new);
        }
        if self.extras == Extras::Fields && !wanted.is_empty() && wanted.len() != actual.len() {
            return Some(String::new());
        }
        let mut rest = actual.iter();
        let index = wanted
            .iter()
            .position(|item| !rest.any(|other| self.difference(item, other).is_none()))?;
        let within = actual.get(index).and_then(|other| self.difference(&wanted[index], other));
        Some(format!("[{index}]{}", within.unwrap_or_default()))
    }

    fn same_scalar(self, wanted: &Value, actual: &Value) -> bool {
        if wanted == actual {
            true
        } else if matches!(self.parent, "requests" | "limits" | "overhead") {
            quantity::same_resource(wanted, actual)
        } else if matches!(self.key, "sizeLimit" | "divisor" | "averageValue" | "tolerance")
            || (self.parent, self.key) == ("target", "value")
        {
            quantity::same(wanted, actual)
        } else {
            let may_be_defaulted = !wanted.is_boolean() && self.key != "value";
            is_zero(wanted)
                && !ZERO_IS_A_VALUE.contains(&self.key)
                && (actual.is_null() || may_be_defaulted)
        }
    }
}

fn is_zero(value: &Value) -> bool {
    value.is_null() || *value == false || *value == 0 || *value == ""
}

/// Records the shape of `wanted`, and says whether it differs from the one recorded before.
///
/// [`difference`] cannot see a field that is no longer wanted, but the shape can. It is a digest of
/// which fields are set, and of none of their values. It is stored on objects, so a change to how
/// it is computed would restart every pod.
pub(super) fn reshaped(wanted: &Value, recorded: &mut Option<String>) -> bool {
    let mut digest = Sha256::new();
    trace_shape(wanted, &mut digest);
    let shape = hex::encode(&digest.finalize()[..8]);
    recorded.replace(shape.clone()).is_some_and(|before| before != shape)
}

fn trace_shape(value: &Value, digest: &mut Sha256) {
    match value {
        Value::Object(fields) => {
            let mut fields: Vec<_> = fields.iter().collect();
            fields.sort_by_key(|&(key, _)| key);
            digest.update("{");
            for (key, value) in fields {
                digest.update(key);
                trace_shape(value, digest);
            }
            digest.update("}");
        }
        Value::Array(items) => {
            digest.update("[");
            items.iter().for_each(|item| trace_shape(item, digest));
            digest.update("]");
        }
        scalar => digest.update(if is_zero(scalar) { "=0" } else { "=1" }),
    }
}

/// The JSON merge patch that turns `current` into `wanted`, where null means absent.
pub(super) fn merge_patch(current: &Value, wanted: &Value) -> Option<Value> {
    let (Value::Object(before), Value::Object(after)) = (current, wanted) else {
        return (current != wanted).then(|| wanted.clone());
    };
    let dropped =
        before.iter().filter(|(key, value)| !value.is_null() && !after.contains_key(*key));
    let changed = after
        .iter()
        .filter_map(|(key, value)| Some((key.clone(), merge_patch(&current[key], value)?)));
    let patch: Map<_, _> =
        dropped.map(|(key, _)| (key.clone(), Value::Null)).chain(changed).collect();
    (!patch.is_empty()).then(|| patch.into())
}
