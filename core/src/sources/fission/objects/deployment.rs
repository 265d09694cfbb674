//! Builds and repairs a function's Deployment: its pod template, its drain hook and its rollout strategy.

use k8s_openapi::api::apps::v1::{DeploymentStrategy, RollingUpdateDeployment};
use k8s_openapi::api::core::v1::{LifecycleHandler, SleepAction};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde_json::{Value, json};

use super::Builder;
use super::compare::{Extras, difference, reshaped};
use super::metadata::{self, Applied, ISTIO_INJECT};
use crate::sources::fission::spec::{EXIT_SECONDS, FUNCTION_CONTAINER_MARK, Pod};

const GRACE_SECONDS_DEFAULT: u64 = 360;

/// The replica count is not touched here, and neither is the selector, which cannot change.
pub(super) fn conform(
    builder: &Builder<'_>,
    spec: &mut Value,
    applied: &mut Applied,
) -> Option<String> {
    if let Ok(blueprint) = &builder.spec.blueprint {
        // A function with an HPA has its minimum recorded there.
        applied.min_scale = match (builder.spec.policy, blueprint.fixed_scale) {
            (Some(policy), Some(_)) => Some(policy.min_scale),
            _ => None,
        };
    }
    if spec["selector"].is_null() {
        spec["selector"] = json!({"matchLabels": builder.selector()});
    }
    let in_template = match &builder.fallback {
        None => conform_template(builder, &mut spec["template"], &mut applied.shape),
        Some(previous) => {
            applied.shape.clone_from(&previous.shape);
            let before = std::mem::replace(&mut spec["template"], previous.template.clone());
            (before != previous.template)
                .then(|| ", back to the last revision that served".to_owned())
        }
    };
    let in_rollout = conform_rollout(spec);
    in_template.map(|path| format!(".template{path}")).or(in_rollout)
}

fn conform_rollout(spec: &mut Value) -> Option<String> {
    let a_fifth = Some(IntOrString::String("20%".into()));
    let strategy = DeploymentStrategy {
        type_: Some("RollingUpdate".into()),
        rolling_update: Some(RollingUpdateDeployment {
            max_surge: a_fifth.clone(),
            max_unavailable: a_fifth,
        }),
    };
    let wanted = json!({"paused": false, "revisionHistoryLimit": 0, "strategy": strategy});
    let path = difference(&wanted, spec, Extras::Fields)?;
    for key in ["revisionHistoryLimit", "strategy"] {
        spec[key] = wanted[key].clone();
    }
    if spec["paused"] == true {
        spec["paused"] = Value::Null;
    }
    Some(path)
}

/// Any change here restarts the pods, so only what follows from the Function is compared. Labels
/// and ebb's own defaults catch up when the template is next rewritten.
fn conform_template(
    builder: &Builder<'_>,
    template: &mut Value,
    shape: &mut Option<String>,
) -> Option<String> {
    let pod = &builder.spec.blueprint.as_ref().ok()?.pod;
    let mut spec = pod.spec.unpack();
    let variables = spec["containers"][0]["env"].as_array_mut()?;
    let mark = variables.iter_mut().find(|variable| variable["name"] == FUNCTION_CONTAINER_MARK)?;
    mark["value"] = builder.references?.to_string().into();
    let removed = reshaped(&spec, shape).then(|| ".spec".to_owned());
    let mut derived = json!({"metadata": {"labels": builder.identity.labels()}});
    derived["spec"] = spec;
    let path = difference(&derived, template, Extras::FieldsAndItems).or(removed)?;

    add_defaults(builder, pod, &mut derived["spec"]);
    if derived["spec"]["enableServiceLinks"].is_null() {
        // Each Service would add eight variables to the pod, and thousands stop it from starting. A
        // function that already has them may rely on them.
        let links = if template.is_null() {
            json!(false)
        } else {
            template["spec"]["enableServiceLinks"].clone()
        };
        if !links.is_null() {
            derived["spec"]["enableServiceLinks"] = links;
        }
    }
    *field(template, "spec") = derived["spec"].take();
    let mut labels = metadata::inherited_labels(builder);
    labels.extend(builder.identity.labels());
    let metadata = field(template, "metadata");
    *field(metadata, "labels") = json!(labels);
    for (key, value) in builder.selector().as_object().into_iter().flatten() {
        metadata["labels"][key] = value.clone();
    }
    if builder.config.istio {
        *field(&mut metadata["annotations"], ISTIO_INJECT) = "false".into();
    } else if let Some(inject) =
        metadata.get_mut("annotations").and_then(|all| all.get_mut(ISTIO_INJECT))
    {
        *inject = Value::Null;
    }
    Some(path)
}

/// Indexes a value that came from the API server. Plain indexing would panic if it were not an object.
fn field<'a>(object: &'a mut Value, key: &str) -> &'a mut Value {
    if !object.is_object() {
        *object = Value::Null;
    }
    &mut object[key]
}

fn add_defaults(builder: &Builder<'_>, pod: &Pod, spec: &mut Value) {
    let long_enough = GRACE_SECONDS_DEFAULT.max(pod.request_seconds + EXIT_SECONDS);
    let grace = spec["terminationGracePeriodSeconds"].as_u64().unwrap_or(long_enough);
    spec["terminationGracePeriodSeconds"] = grace.into();

    let container = &mut spec["containers"][0];
    for (key, default) in [
        ("imagePullPolicy", json!(builder.config.pull_policy)),
        ("terminationMessagePath", json!("/dev/termination-log")),
    ] {
        if container[key].as_str().is_none_or(str::is_empty) {
            container[key] = default;
        }
    }
    // The hook keeps the process serving the requests that ebb cannot see.
    let drain = pod.request_seconds.min(grace - EXIT_SECONDS.min(grace.div_ceil(2)));
    if drain > 0 && container.pointer("/lifecycle/preStop").is_none() {
        let sleep = Some(SleepAction { seconds: drain.cast_signed() });
        container["lifecycle"]["preStop"] =
            json!(LifecycleHandler { sleep, ..LifecycleHandler::default() });
        if builder.config.gateway && !builder.config.routers {
            shorten_hook_on_restart(container);
        }
    }
}

/// The kubelet also runs the hook before it restarts a container that has failed a probe. That
/// container has nothing to drain, and the probe's own grace period cuts the hook short.
fn shorten_hook_on_restart(container: &mut Value) {
    for key in ["livenessProbe", "startupProbe"] {
        if let Some(Value::Object(probe)) = container.get_mut(key) {
            probe.entry("terminationGracePeriodSeconds").or_insert(1.into());
        }
    }
}
