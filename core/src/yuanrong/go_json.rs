//! Reads JSON as openYuanrong's Go programs do: keys match in any case, and null is like absence.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

pub(crate) type Fields = Map<String, Value>;

pub(crate) fn object(json: &[u8]) -> Result<Fields, String> {
    serde_json::from_slice(json).map_err(|_| "it is not a JSON object".to_owned())
}

/// The error never quotes the value.
pub(crate) fn field<T: DeserializeOwned + Default>(
    fields: &Fields,
    name: &str,
) -> Result<T, String> {
    let in_any_case =
        || fields.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value);
    match fields.get(name).or_else(in_any_case) {
        None | Some(Value::Null) => Ok(T::default()),
        Some(value) => T::deserialize(value).map_err(|_| format!("{name} has the wrong type")),
    }
}
