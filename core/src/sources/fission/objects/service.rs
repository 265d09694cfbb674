//! Builds and repairs a function's Service.

use k8s_openapi::api::core::v1::{ServicePort, ServiceSpec};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde_json::{Value, json};

use super::Builder;
use super::compare::{Extras, difference};

pub(super) fn conform(builder: &Builder<'_>, spec: &mut Value) -> Option<String> {
    // A mesh takes Fission's name to mean HTTP/1.1, which breaks gRPC. With any other it detects the protocol.
    let name = if builder.config.gateway_via_service { "function" } else { "http-env" };
    let port = ServicePort {
        name: Some(name.into()),
        port: 80,
        target_port: Some(IntOrString::Int(builder.port.into())),
        ..ServicePort::default()
    };
    let mut wanted = json!(ServiceSpec {
        type_: Some("ClusterIP".into()),
        ports: Some(vec![port]),
        ..ServiceSpec::default()
    });
    wanted["selector"] = builder.selector();
    // The selector must match exactly, because one extra label leaves the Service without endpoints.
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
