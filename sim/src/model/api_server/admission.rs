//! Defaulting and validation, for the fields that bear on ebb.

use std::sync::Arc;

use ebb_core::api::{Kind, Object, Rejection};
use serde_json::{Value, json};

use super::writes::invalid;

pub(crate) fn admit(
    kind: Kind,
    object: &mut Object,
    before: Option<&Object>,
) -> Result<(), Rejection> {
    let spec = Arc::make_mut(&mut object.spec);
    match kind {
        Kind::Service => service(spec),
        Kind::Deployment | Kind::StatefulSet => deployment(spec, before),
        Kind::HorizontalPodAutoscaler => autoscaler(spec),
        _ => Ok(()),
    }
    .map_err(invalid)
}

fn service(spec: &mut Value) -> Result<(), &'static str> {
    default(
        spec,
        json!({"type": "ClusterIP", "sessionAffinity": "None", "clusterIP": "10.96.0.10"}),
    );
    let ports = items(spec, "ports");
    require(!ports.is_empty(), "spec.ports: Required value")?;
    for port in ports {
        default(port, json!({"protocol": "TCP", "targetPort": port["port"]}));
    }
    Ok(())
}

fn deployment(spec: &mut Value, before: Option<&Object>) -> Result<(), &'static str> {
    let rolling = json!({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": "25%", "maxUnavailable": "25%"}});
    default(
        spec,
        json!({"replicas": 1, "revisionHistoryLimit": 10, "progressDeadlineSeconds": 600, "strategy": rolling}),
    );
    require(spec["replicas"].is_u64(), "spec.replicas: must be 0 or more")?;
    require(
        before.is_none_or(|before| before.spec["selector"] == spec["selector"]),
        "spec.selector: field is immutable",
    )?;
    let selector =
        spec["selector"]["matchLabels"].as_object().ok_or("spec.selector: Required value")?;
    let labels = &spec["template"]["metadata"]["labels"];
    require(
        selector.iter().all(|(key, value)| labels[key] == *value),
        "spec.selector does not match the template's labels",
    )?;

    let pod = spec.pointer_mut("/template/spec").ok_or("spec.template.spec: Required value")?;
    drop_zeros(pod, &["hostNetwork", "hostPID", "hostIPC"]);
    default(
        pod,
        json!({"dnsPolicy": "ClusterFirst", "restartPolicy": "Always", "schedulerName": "default-scheduler"}),
    );
    default(pod, json!({"securityContext": {}, "terminationGracePeriodSeconds": 30}));
    require(
        pod["restartPolicy"] == "Always",
        "spec.template.spec.restartPolicy: Unsupported value",
    )?;
    let volumes: Vec<_> =
        items(pod, "volumes").iter().map(|volume| volume["name"].clone()).collect();
    require(!items(pod, "containers").is_empty(), "spec.template.spec.containers: Required value")?;
    items(pod, "containers").iter_mut().try_for_each(|it| container(it, &volumes))
}

fn container(container: &mut Value, volumes: &[Value]) -> Result<(), &'static str> {
    require(container["image"].is_string(), "a container's image: Required value")?;
    require(
        items(container, "volumeMounts").iter().all(|mount| volumes.contains(&mount["name"])),
        "a volume mount's name: Not found",
    )?;
    drop_zeros(container, &["args", "command", "stdin", "tty", "workingDir"]);
    default(container, json!({"imagePullPolicy": "IfNotPresent", "resources": {}}));
    default(
        container,
        json!({"terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File"}),
    );
    items(container, "env").iter_mut().for_each(|variable| drop_zeros(variable, &["value"]));
    items(container, "ports").iter_mut().for_each(|port| default(port, json!({"protocol": "TCP"})));
    Ok(())
}

fn autoscaler(spec: &mut Value) -> Result<(), &'static str> {
    default(spec, json!({"minReplicas": 1}));
    let min = spec["minReplicas"]
        .as_u64()
        .filter(|&min| min > 0)
        .ok_or("spec.minReplicas: must be 1 or more")?;
    require(
        spec["maxReplicas"].as_u64() >= Some(min),
        "spec.maxReplicas: must be at least minReplicas",
    )
}

fn require(holds: bool, otherwise: &'static str) -> Result<(), &'static str> {
    if holds { Ok(()) } else { Err(otherwise) }
}

fn default(object: &mut Value, defaults: Value) {
    if let (Value::Object(object), Value::Object(defaults)) = (object, defaults) {
        defaults.into_iter().for_each(|(key, value)| _ = object.entry(key).or_insert(value));
    }
}

/// Go leaves out a field that has its type's zero value.
fn drop_zeros(object: &mut Value, keys: &[&str]) {
    if let Value::Object(object) = object {
        object.retain(|key, value| {
            !keys.contains(&key.as_str()) || ![json!(""), json!(false), json!([])].contains(value)
        });
    }
}

fn items<'a>(object: &'a mut Value, key: &str) -> &'a mut [Value] {
    object.get_mut(key).and_then(Value::as_array_mut).map_or(&mut [], Vec::as_mut_slice)
}
