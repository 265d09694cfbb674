//! Reads a Function: what it asks for, or why that cannot be done.

mod autoscaler;
mod environment;
mod fields;
mod mistakes;
mod pod;
mod security;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use environment::Environment;
pub(crate) use environment::FUNCTION_CONTAINER_MARK;
pub(super) use environment::Reference;
use fields::{Fields, Strategy};
use mistakes::Mistakes;
pub(super) use pod::{EXIT_SECONDS, Pod};
use serde_json::Value;

use super::packed::Packed;
use crate::api::{Labels, Object, ObjectName, is_dns_label};
use crate::scaler::Policy;
use crate::{Cause, Config, Reason};

const IDLE_DEFAULT: Duration = Duration::from_secs(60);
const START_SHORTEST: Duration = Duration::from_secs(120);

/// The fields that a pod template is made from.
const POD_FIELDS: [&str; 6] = ["configmaps", "env", "envFrom", "podspec", "resources", "secrets"];

/// What a container Function asks for.
#[derive(Debug, PartialEq)]
pub(super) struct Spec {
    pub(super) labels: Arc<Labels>,
    pub(super) annotations: Arc<Labels>,
    /// This is `None` if the Function cannot be decoded. One that is merely invalid still has a policy.
    pub(super) policy: Option<Policy>,
    pub(super) blueprint: Result<Blueprint, Cause>,
    /// Each of [`POD_FIELDS`] as it was written, or null, for a rollback to restore.
    pub(super) pod_fields: Arc<Packed>,
}

/// The time-outs to go by if a Function cannot be decoded.
pub(super) const UNREADABLE_POLICY: Policy =
    Policy { min_scale: 0, scales_down: false, idle: IDLE_DEFAULT, start_timeout: START_SHORTEST };

/// What a valid Function's objects are built from.
#[derive(Debug, PartialEq)]
pub(super) struct Blueprint {
    pub(super) pod: Pod,
    /// The HPA's spec, less its target.
    pub(super) autoscaler: Packed,
    /// The one count at which an HPA would keep it, if its bounds leave no choice.
    pub(super) fixed_scale: Option<u32>,
    pub(super) max_scale: u32,
    pub(super) references: Vec<Reference>,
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
            pod_fields: Packed::new(&BTreeMap::from(
                POD_FIELDS.map(|key| (key, &function.spec[key])),
            ))
            .into(),
        })
    }

    pub(super) fn references(&self) -> &[Reference] {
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
    let mut mistakes = Mistakes::default();
    if !is_dns_label(&name.name) {
        mistakes.add("the name must be at most 63 lower-case letters, digits and hyphens");
    }
    mistakes.check(fields::check_case(spec));
    if fields.idletimeout.is_some_and(|seconds| seconds < 0) {
        mistakes.add("idletimeout is negative");
    }
    if !matches!(fields.strategy_type(), "" | "execution") {
        mistakes.add("InvokeStrategy.StrategyType must be `execution`");
    }
    let (min, max) = mistakes.check(bounds(fields.strategy())).unwrap_or((0, 1));
    let environment = Environment::read(name, spec, config, &mut mistakes);
    let derived = Pod::derive(&name.name, spec, &environment, config, &mut mistakes);
    let container = derived.as_ref().map_or("", |(_, container)| container);
    let autoscaler = mistakes.check(autoscaler::derive(spec, min..=max, container));
    let ((pod, _), autoscaler) = mistakes.or(derived.zip(autoscaler))?;
    Ok(Blueprint {
        pod,
        autoscaler: Packed::new(&autoscaler),
        fixed_scale: (max == min.max(1)).then_some(max),
        max_scale: max,
        references: environment.references,
    })
}

#[cfg(test)]
mod tests;
