//! Checks a Function's podspec, and works out the pod that should run for it.

use k8s_openapi::api::core::v1::{Container, PodSpec, ResourceRequirements};
use serde_json::Value;

use super::environment::{Environment, check_variables};
use super::fields::{decode, list, without_nulls};
use super::mistakes::Mistakes;
use super::security;
use crate::Config;
use crate::sources::fission::packed::Packed;

const REQUEST_SECONDS_DEFAULT: u64 = 60;

/// Of the grace period, this much is left for the process to exit after the drain hook.
pub(in crate::sources::fission) const EXIT_SECONDS: u64 = 10;
/// With a grace period this short, deleting the pod early gains nothing.
const SHORT_GRACE_SECONDS: u64 = 1;

/// A function's pod.
#[derive(Debug, PartialEq)]
pub(in crate::sources::fission) struct Pod {
    /// What follows from the Function alone. Its variable `RESOURCE_VERSION_COUNT` has no value yet.
    pub(in crate::sources::fission) spec: Packed,
    /// The first port of its first container. The gateway and routers send their requests there.
    pub(in crate::sources::fission) port: u16,
    /// The longest that a request can last.
    pub(in crate::sources::fission) request_seconds: u64,
    /// Its grace period is there for the drain hook alone. A hook of its own, or a longer period than
    /// the drain needs, says that the process wants its time to exit.
    pub(in crate::sources::fission) may_skip_drain: bool,
}

impl Pod {
    /// Also returns the name of the function's container, which is the first. The rest are its sidecars.
    pub(super) fn derive(
        function: &str,
        spec: &Value,
        environment: &Environment,
        config: &Config,
        mistakes: &mut Mistakes,
    ) -> Option<(Self, String)> {
        let resources = without_nulls(&spec["resources"]);
        mistakes.check(decode::<Option<ResourceRequirements>>("resources", &resources));
        let timeout: Option<i64> =
            mistakes.check(decode("functionTimeout", &spec["functionTimeout"])).flatten();
        let mut pod = without_nulls(&spec["podspec"]);
        if pod.is_null() {
            mistakes.add("podspec is missing");
            return None;
        }
        let typed: PodSpec = mistakes.check(decode("podspec", &pod))?;
        mistakes.check(security::check(&typed, config));
        let Some((container, sidecars)) = typed.containers.split_first() else {
            mistakes.add("podspec has no container");
            return None;
        };
        if lacks_image(container) {
            mistakes.add("the container has no image");
        }
        for (index, sidecar) in (1..).zip(sidecars) {
            if sidecar.name.is_empty() || lacks_image(sidecar) {
                mistakes.add(format!("podspec.containers[{index}] needs a name and an image"));
            }
        }
        mistakes.check(check_variables(container.env.as_deref().unwrap_or_default()));
        let port = mistakes.check(port(container))?;
        let request_seconds =
            timeout.and_then(|seconds| u64::try_from(seconds).ok()).filter(|&s| s > 0);

        let name = if container.name.is_empty() { function } else { &container.name };
        pod["containers"][0]["name"] = name.into();
        merge_resources(&mut pod["containers"][0], &resources);
        environment.add_to(&mut pod);
        drop_placeholders(&mut pod);
        let request_seconds = request_seconds.unwrap_or(REQUEST_SECONDS_DEFAULT);
        let for_draining = SHORT_GRACE_SECONDS + 1..=request_seconds.saturating_add(EXIT_SECONDS);
        let may_skip_drain = pod["containers"][0]["lifecycle"]["preStop"].is_null()
            && pod["terminationGracePeriodSeconds"]
                .as_u64()
                .is_none_or(|grace| for_draining.contains(&grace));
        Some((
            Self { spec: Packed::new(&pod), port, request_seconds, may_skip_drain },
            name.to_owned(),
        ))
    }
}

fn lacks_image(container: &Container) -> bool {
    container.image.as_deref().unwrap_or_default().is_empty()
}

fn port(container: &Container) -> Result<u16, String> {
    let port = container.ports.iter().flatten().next().ok_or("the container has no port")?;
    if !matches!(port.protocol.as_deref(), None | Some("" | "TCP")) {
        return Err("the container's first port must be TCP".into());
    }
    let number = u16::try_from(port.container_port).ok().filter(|&number| number > 0);
    number.ok_or(format!("containerPort is {}, and must be from 1 to 65535", port.container_port))
}

/// The container's own resources override the Function's, key by key.
fn merge_resources(container: &mut Value, resources: &Value) {
    let mut merged = resources.as_object().cloned().unwrap_or_default();
    for (key, own) in container["resources"].as_object().into_iter().flatten() {
        match (merged.get_mut(key), own) {
            (Some(Value::Object(amounts)), Value::Object(own)) => amounts.extend(own.clone()),
            _ => drop(merged.insert(key.clone(), own.clone())),
        }
    }
    container["resources"] = merged.into();
}

/// Removes what Fission's CLI writes to mean "none".
fn drop_placeholders(pod: &mut Value) {
    let Value::Object(pod) = pod else { return };
    if let Some(Value::Array(secrets)) = pod.get_mut("imagePullSecrets") {
        secrets.retain(|secret| secret["name"].as_str().is_some_and(|name| !name.is_empty()));
    }
    pod.retain(|key, value| match key.as_str() {
        "imagePullSecrets" => !list(value).is_empty(),
        "terminationGracePeriodSeconds" => value.is_u64(),
        _ => true,
    });
}
