//! Reads a Function: what it asks for, or why that cannot be done.

mod autoscaler;
mod fields;
mod pod;
mod security;

use std::sync::Arc;
use std::time::Duration;

use fields::{Fields, Reference, Strategy};
pub(crate) use pod::FUNCTION_CONTAINER_MARK;
pub(super) use pod::Pod;
use serde_json::Value;

use super::packed::Packed;
use crate::api::{Kind, Labels, Name, Object, ObjectName, is_dns_label, is_dns_subdomain};
use crate::{Cause, Config, Reason};

const IDLE_DEFAULT: Duration = Duration::from_secs(60);
const START_SHORTEST: Duration = Duration::from_secs(120);
const REFERENCES_MAX: usize = 256;

/// What a container Function asks for.
#[derive(Debug, PartialEq)]
pub(super) struct Spec {
    pub(super) labels: Arc<Labels>,
    pub(super) annotations: Arc<Labels>,
    /// Absent if the Function is undecodable. An invalid one still has a policy.
    pub(super) policy: Option<Policy>,
    pub(super) blueprint: Result<Blueprint, Cause>,
}

/// When a function has pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Policy {
    pub(super) min_scale: u32,
    /// False if there is no telling what the minimum is.
    pub(super) scales_down: bool,
    pub(super) idle: Duration,
    pub(super) start_timeout: Duration,
}

impl Policy {
    /// The time-outs to go by where a Function has no policy.
    pub(super) const FALLBACK: Self = Self {
        min_scale: 0,
        scales_down: false,
        idle: IDLE_DEFAULT,
        start_timeout: START_SHORTEST,
    };
}

/// What a valid Function's objects are built from.
#[derive(Debug, PartialEq)]
pub(super) struct Blueprint {
    pub(super) pod: Pod,
    /// The HPA's spec, less its target.
    pub(super) autoscaler: Packed,
    /// ConfigMaps, then Secrets, all in the Function's namespace.
    pub(super) references: Vec<(Kind, Name)>,
}

impl Spec {
    /// `None` for a Function that is being deleted, or is another executor's.
    pub(super) fn read(function: &Object, config: &Config) -> Option<Self> {
        if function.metadata.deletion_timestamp.is_some() {
            return None;
        }
        let fields = match fields::executor_type(&function.spec) {
            Ok(executor) if executor != "container" => return None,
            Ok(_) => Fields::read(&function.spec),
            Err(message) => Err(message),
        };
        let (policy, blueprint) = match fields {
            Err(message) => (None, Err(Cause::new(Reason::Undecodable, message))),
            Ok(fields) => {
                let blueprint = blueprint(&function.name(), &function.spec, &fields, config);
                (
                    Some(policy(&fields)),
                    blueprint.map_err(|message| Cause::new(Reason::InvalidSpec, message)),
                )
            }
        };
        let metadata = &function.metadata;
        Some(Self {
            labels: metadata.labels.clone(),
            annotations: metadata.annotations.clone(),
            policy,
            blueprint,
        })
    }

    pub(super) fn references(&self) -> &[(Kind, Name)] {
        self.blueprint.as_ref().map_or(&[], |blueprint| &blueprint.references)
    }
}

fn policy(fields: &Fields) -> Policy {
    let strategy = fields.strategy();
    let seconds = |count: i64| u64::try_from(count).ok().map(Duration::from_secs);
    Policy {
        min_scale: bounds(strategy).map_or(0, |(min_scale, _)| min_scale),
        scales_down: strategy.min_scale == 0 || bounds(strategy).is_ok(),
        idle: fields.idletimeout.and_then(seconds).unwrap_or(IDLE_DEFAULT),
        start_timeout: seconds(strategy.specialization_timeout)
            .unwrap_or_default()
            .max(START_SHORTEST),
    }
}

/// `MinScale`, and the HPA's maximum.
fn bounds(strategy: &Strategy) -> Result<(u32, u32), String> {
    let count = |name, value: i64| {
        let count = i32::try_from(value).ok().and_then(|count| u32::try_from(count).ok());
        count.ok_or(format!("{name} is {value}, and must be from 0 to {}", i32::MAX))
    };
    match (count("MinScale", strategy.min_scale)?, count("MaxScale", strategy.max_scale)?) {
        (min, 0) => Ok((min, min.max(1))),
        (min, max) if max < min => Err(format!("MaxScale ({max}) is below MinScale ({min})")),
        bounds => Ok(bounds),
    }
}

fn blueprint(
    name: &ObjectName,
    spec: &Value,
    fields: &Fields,
    config: &Config,
) -> Result<Blueprint, String> {
    if !is_dns_label(&name.name) {
        return Err("the name must be at most 63 lower-case letters, digits and hyphens".into());
    }
    fields::check_case(spec)?;
    if fields.idletimeout.is_some_and(|seconds| seconds < 0) {
        return Err("idletimeout is negative".into());
    }
    if !matches!(fields.strategy_type(), "" | "execution") {
        return Err("InvokeStrategy.StrategyType must be `execution`".into());
    }
    if let Some(key) = ["env", "envFrom"].iter().find(|key| !fields::list(&spec[**key]).is_empty())
    {
        return Err(format!("spec.{key} is not supported; set it on the container in the podspec"));
    }
    let (min, max) = bounds(fields.strategy())?;
    let references = references(name, spec, config)?;
    let (pod, container) = Pod::derive(&name.name, spec, &references, config)?;
    let autoscaler = autoscaler::derive(spec, min..=max, &container)?;
    Ok(Blueprint { pod, autoscaler: Packed::new(&autoscaler), references })
}

fn references(
    function: &ObjectName,
    spec: &Value,
    config: &Config,
) -> Result<Vec<(Kind, Name)>, String> {
    let home = &function.namespace;
    let mut references = Vec::new();
    for (kind, key) in [(Kind::ConfigMap, "configmaps"), (Kind::Secret, "secrets")] {
        let listed: Option<Vec<Reference>> = fields::decode(key, &spec[key])?;
        for (index, Reference { namespace, name, mount_path }) in
            listed.into_iter().flatten().enumerate()
        {
            if !is_dns_subdomain(&name) {
                return Err(format!("{key}[{index}].name is not a valid name"));
            } else if !namespace.is_empty() && *namespace != **home {
                return Err(format!("{kind} {name} must be in the Function's namespace, {home}"));
            } else if !mount_path.is_empty() {
                return Err(format!(
                    "{key}[{index}].mountPath is not supported; use a volume in the podspec"
                ));
            } else if config.workload_namespace(home) != home {
                let elsewhere = config.workload_namespace(home);
                return Err(format!(
                    "pods in {elsewhere} cannot use {kind} {name} of {home}; create the Function in another namespace"
                ));
            }
            references.push((kind, name.into()));
        }
    }
    if references.len() > REFERENCES_MAX {
        return Err(format!("it names more than {REFERENCES_MAX} Secrets and ConfigMaps"));
    }
    Ok(references)
}

#[cfg(test)]
mod tests;
