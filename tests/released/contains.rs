use serde_json::Value;

/// Checks that all of `released` is still in `present`. A later release may add fields.
#[track_caller]
pub(crate) fn assert_contains(present: &Value, released: &Value, path: &str) {
    match (present, released) {
        (Value::Object(present), Value::Object(released)) => {
            for (key, value) in released {
                let found = present.get(key).unwrap_or_else(|| panic!("{path} has lost {key:?}"));
                assert_contains(found, value, &format!("{path} > {key}"));
            }
        }
        (Value::Array(present), Value::Array(released)) if present.len() == released.len() => {
            for (index, (found, value)) in present.iter().zip(released).enumerate() {
                assert_contains(found, value, &format!("{path} > {index}"));
            }
        }
        _ => assert_eq!(present, released, "at {path}"),
    }
}
