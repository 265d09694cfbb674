//! Narrows a pod's spec to what the core reads. Its variables and commands may be secrets.

use serde_json::{Map, Value, json};

/// Of a pod that is not ready, these are kept too. They say how it will become ready, and what slows it.
const OF_A_STARTING_CONTAINER: [&str; 5] =
    ["name", "imagePullPolicy", "restartPolicy", "startupProbe", "readinessProbe"];

/// The ports of each container are always kept. A sidecar can be an init container.
pub(super) fn narrowed_spec(spec: &Value, status: &Value) -> Value {
    let mut conditions = status["conditions"].as_array().into_iter().flatten();
    let is_starting = !conditions.any(|it| it["type"] == "Ready" && it["status"] == "True");
    let containers = |list: &str| -> Value {
        let all = spec[list].as_array().into_iter().flatten();
        all.map(|container| narrowed_container(container, is_starting)).collect()
    };
    let mut kept = Value::from_iter([("containers", containers("containers"))]);
    if spec["initContainers"].is_array() {
        kept["initContainers"] = containers("initContainers");
    }
    // Of these it only matters that there are some.
    for list in ["readinessGates", "volumes"].into_iter().filter(|_| is_starting) {
        if spec[list].as_array().is_some_and(|all| !all.is_empty()) {
            kept[list] = json!([{}]);
        }
    }
    kept
}

fn narrowed_container(container: &Value, is_starting: bool) -> Value {
    let mut kept = Map::from_iter([("ports".to_owned(), container["ports"].clone())]);
    for key in OF_A_STARTING_CONTAINER.into_iter().filter(|_| is_starting) {
        let Some(mut value) = container.get(key).cloned() else { continue };
        if let Some(command) = value.get_mut("exec") {
            *command = json!({});
        }
        kept.insert(key.to_owned(), value);
    }
    kept.into()
}
