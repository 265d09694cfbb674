//! Decodes the fields of a Function's spec, with errors that name the field and never quote its value.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// The fields without which ebb cannot tell when a function should have pods.
#[derive(Deserialize)]
pub(super) struct Fields {
    #[serde(rename = "InvokeStrategy")]
    invoke: Invoke,
    pub(super) idletimeout: Option<i64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Invoke {
    strategy_type: Option<String>,
    execution_strategy: Strategy,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(super) struct Strategy {
    pub(super) min_scale: i64,
    pub(super) max_scale: i64,
    pub(super) specialization_timeout: i64,
}

impl Fields {
    pub(super) fn read(spec: &Value) -> Result<Self, String> {
        decode("spec", spec)
    }

    pub(super) fn strategy(&self) -> &Strategy {
        &self.invoke.execution_strategy
    }

    pub(super) fn strategy_type(&self) -> &str {
        self.invoke.strategy_type.as_deref().unwrap_or_default()
    }
}

/// Empty if the spec names none, which Fission takes for `poolmgr`.
pub(super) fn executor_type(spec: &Value) -> Result<&str, String> {
    if spec.is_null() {
        return Err("spec is missing, or nested too deeply".into());
    }
    let mut value = spec;
    let mut path = "spec".to_owned();
    for key in ["InvokeStrategy", "ExecutionStrategy", "ExecutorType"] {
        let object = value.as_object().ok_or_else(|| format!("{path}: expected an object"))?;
        match object.get(key) {
            None | Some(Value::Null) => return Ok(""),
            Some(inner) => value = inner,
        }
        path = format!("{path}.{key}");
    }
    value.as_str().ok_or_else(|| format!("{path}: expected a string"))
}

/// Fission's keys mix three styles, and a CRD that keeps unknown fields lets a wrong one through.
pub(super) fn check_case(spec: &Value) -> Result<(), String> {
    const SPEC: &str =
        "idletimeout functionTimeout podspec resources secrets configmaps env envFrom";
    const STRATEGY: &str =
        "MinScale MaxScale TargetCPUPercent SpecializationTimeout hpaMetrics hpaBehavior";
    for (object, known) in [(spec, SPEC), (&spec["InvokeStrategy"]["ExecutionStrategy"], STRATEGY)]
    {
        for key in object.as_object().into_iter().flat_map(|object| object.keys()) {
            if let Some(meant) =
                known.split(' ').find(|known| known != key && known.eq_ignore_ascii_case(key))
            {
                return Err(format!("{key} must be written {meant}"));
            }
        }
    }
    Ok(())
}

/// Checks the types within `value`. An error gives the path, and never the value, which may be secret.
pub(super) fn decode<T: DeserializeOwned>(name: &str, value: &Value) -> Result<T, String> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        let path = error.path().to_string();
        let path = match path.as_str() {
            "." => name.to_owned(),
            index if index.starts_with('[') => format!("{name}{index}"),
            field => format!("{name}.{field}"),
        };
        match error.inner().to_string().rsplit_once(", expected ") {
            Some((_, "i32" | "i64")) => format!("{path}: expected a whole number"),
            Some((_, "a sequence")) => format!("{path}: expected a list"),
            Some((_, expected)) => format!("{path}: expected {expected}"),
            None => format!("{path} cannot be read"),
        }
    })
}

/// The items of a list, or none of anything else.
pub(super) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A copy without nulls, which mean "unset" in a manifest but "remove" in a patch.
pub(super) fn without_nulls(value: &Value) -> Value {
    match value {
        Value::Object(fields) => {
            let set = fields.iter().filter(|(_, value)| !value.is_null());
            set.map(|(key, value)| (key.clone(), without_nulls(value))).collect()
        }
        Value::Array(items) => items.iter().map(without_nulls).collect(),
        scalar => scalar.clone(),
    }
}
