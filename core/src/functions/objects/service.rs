use serde_json::{Value, json};

use super::Builder;
use super::compare::{Extras, difference};

pub(super) fn conform(builder: &Builder<'_>, spec: &mut Value) -> Option<String> {
    // A mesh takes Fission's name to mean HTTP/1.1, which breaks gRPC. With any other it detects the protocol.
    let name = if builder.config.gateway_via_service { "function" } else { "http-env" };
    let wanted = json!({
        "type": "ClusterIP",
        "selector": builder.selector(),
        "ports": [{"name": name, "port": 80, "targetPort": builder.port}],
    });
    // One label too many in a selector, and the Service has no endpoints.
    let selector = (spec["selector"] != wanted["selector"]).then(|| ".selector".to_owned());
    let path = selector.or_else(|| difference(&wanted, spec, Extras::Fields))?;
    for key in ["type", "selector", "ports"] {
        spec[key] = wanted[key].clone();
    }
    if spec.get("externalName").is_some() {
        spec["externalName"] = Value::Null;
    }
    Some(path)
}
