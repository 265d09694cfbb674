//! What is remembered of one incarnation of a Function.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use ebb_core::api::{Kind, Labels, Name, Object, ObjectName, Version};
use ebb_core::{Reason, Time};
use serde_json::Value;

use crate::fact::{Actor, Change, replicas, same_template};
use crate::scenario::Ref;
use crate::world::Scene;

pub(super) struct Case {
    pub(super) function: ObjectName,
    pub(super) uid: Name,
    pub(super) workload: ObjectName,
    pub(super) truth: Truth,
    pub(super) told: Told,
}

/// What has really happened.
#[derive(Default)]
pub(super) struct Truth {
    /// Since when it has been a live container function without a break.
    pub(super) ours_since: Option<Time>,
    /// The Deployment's count, if there is one that ebb's watch can see.
    pub(super) replicas: Option<u64>,
    /// Since when that has been the count.
    pub(super) replicas_since: Time,
    pub(super) settled: bool,
    /// When the last creation, wake or rollout began.
    pub(super) transition_at: Time,
    /// When any of its objects last changed, and the version of the last change to each kind.
    pub(super) changed_at: Time,
    pub(super) versions: BTreeMap<Kind, u64>,
    pub(super) meddled_at: Option<Time>,
    /// The last thing that could have taken its pods away was a scale-down by the present process.
    pub(super) put_to_sleep: bool,
    /// Edits that call for a new pod template, less the templates that ebb has written.
    pub(super) rollouts_owed: u32,
    /// The kinds of object that the API server has found ill-formed.
    pub(super) refused: BTreeSet<Kind>,
    /// The fields and labels that the Function has ever had, as JSON pointers into its Deployment.
    pub(super) ever_set: BTreeSet<String>,
}

/// What the present process has been told, and has done.
#[derive(Default)]
pub(super) struct Told {
    function_version: Version,
    generation: u64,
    /// Since when it has known the Function to be a live container function, or not to be.
    pub(super) ours: Option<(bool, Time)>,
    /// Absent unless it is ours and decodable.
    pub(super) policy: Option<Policy>,
    /// The `MinScale` on record on the HPA, which stands while the Function cannot be applied.
    pub(super) applied_min: Option<u64>,
    deployment: Option<Object>,
    deployment_version: Version,
    /// A direct read has shown that the Function, up to this version, does not want its objects.
    pub(super) disowned: Option<Version>,
    /// The last moment that certainly counts as use, and the last that may.
    pub(super) used_at: Time,
    pub(super) perhaps_used_at: Time,
    pub(super) address_at: Time,
    /// When an unfinished creation, wake or rollout was first shown.
    pub(super) starting: Option<Time>,
    pub(super) waiting: u32,
    /// The requests that the gateway has been given a target for, and that have not ended.
    pub(super) carrying: u32,
    annotations: Arc<Labels>,
    /// Since its last possible use, a scale-down has been sent, and one has landed.
    pub(super) lowering_sent: bool,
    pub(super) lowering_landed: bool,
    /// The versions at which scale-downs to zero were sent, less those that were refused.
    pub(super) emptying_at: Vec<Version>,
    /// Something entitles it to a pod.
    pub(super) entitled: bool,
    /// Since when it has been owed a pod, and has had none.
    pub(super) owed_since: Option<Time>,
    /// The fault that ebb last gave for it, if it has been asked.
    pub(super) reason: Option<Reason>,
}

#[derive(Clone, Copy)]
pub(super) struct Policy {
    /// Absent if the bounds are invalid.
    pub(super) min: Option<u64>,
    pub(super) idle: Duration,
    pub(super) start_timeout: Duration,
}

pub(crate) fn is_container_function(function: &Object) -> bool {
    let executor = &function.spec["InvokeStrategy"]["ExecutionStrategy"]["ExecutorType"];
    function.metadata.deletion_timestamp.is_none()
        && (executor == "container"
            || !function.spec.is_object()
            || !(executor.is_string() || executor.is_null()))
}

impl Policy {
    pub(super) fn read(spec: &Value) -> Option<Self> {
        let strategy = &spec["InvokeStrategy"]["ExecutionStrategy"];
        let number = |object: &Value, key| object.get(key).map_or(Some(0), Value::as_i64);
        let (min, max) = (number(strategy, "MinScale")?, number(strategy, "MaxScale")?);
        let idle = if spec["idletimeout"].is_null() { 60 } else { spec["idletimeout"].as_i64()? };
        strategy["ExecutorType"].is_string().then_some(Self {
            min: u64::try_from(min).ok().filter(|_| max == 0 || max >= min),
            idle: Duration::from_secs(idle.try_into().unwrap_or(60)),
            start_timeout: Duration::from_secs(
                number(strategy, "SpecializationTimeout")?.max(120).cast_unsigned(),
            ),
        })
    }
}

fn is_settled(deployment: &Object) -> bool {
    let count = |key: &str| deployment.status[key].as_u64().unwrap_or(0);
    count("observedGeneration") >= deployment.metadata.generation
        && ["replicas", "updatedReplicas", "readyReplicas"]
            .iter()
            .all(|key| count(key) == replicas(deployment))
}

/// Whether a creation, wake or rollout begins between two states of a Deployment.
fn begins_transition(before: Option<&Object>, after: &Object) -> bool {
    let before = before.filter(|before| before.metadata.uid == after.metadata.uid);
    replicas(after) > 0
        && before.is_none_or(|before| replicas(before) == 0 || !same_template(before, after))
}

impl Case {
    pub(super) fn on_change(&mut self, scene: &Scene, change: &Change, by: Actor) {
        let (now, truth) = (scene.now, &mut self.truth);
        truth.changed_at = now;
        truth.versions.insert(change.kind, change.version);
        let meddled = by == Actor::User && change.kind != Kind::Function;
        if meddled {
            truth.meddled_at = Some(now);
        }
        let disturbs = match by {
            Actor::User | Actor::DeadEbb => true,
            Actor::Ebb => change.kind != Kind::Function && change.scaling().is_none(),
            Actor::Autoscaler | Actor::Cluster => {
                change.kind != Kind::Pod && change.after.is_none()
            }
        };
        truth.put_to_sleep &= !disturbs;
        match change.kind {
            Kind::Function => truth.on_function(now, change),
            Kind::Deployment => self.on_deployment(now, change, by),
            _ => {}
        }
    }

    fn on_deployment(&mut self, now: Time, change: &Change, by: Actor) {
        let Self { truth, told, .. } = self;
        let visible = change.after.as_ref().filter(|it| {
            it.metadata.labels.get("executorType").is_some_and(|it| it == "container")
        });
        let visible = visible.filter(|it| it.metadata.deletion_timestamp.is_none());
        if truth.replicas != visible.map(replicas) {
            (truth.replicas, truth.replicas_since) = (visible.map(replicas), now);
        }
        truth.settled = visible.is_some_and(is_settled);
        if change
            .after
            .as_ref()
            .is_some_and(|after| begins_transition(change.before.as_ref(), after))
        {
            truth.transition_at = now;
        }
        match by {
            Actor::Ebb | Actor::DeadEbb if change.rolls() => {
                truth.rollouts_owed = truth.rollouts_owed.saturating_sub(1)
            }
            Actor::User if change.scaling().is_none() => truth.rollouts_owed += 1,
            _ => {}
        }
        match change.scaling() {
            Some((from, to)) if by == Actor::Ebb && to < from => {
                // A use since it was sent has cleared `lowering_sent`.
                told.lowering_landed = told.lowering_sent;
                told.entitled &= to > 0 || !told.lowering_sent;
                truth.put_to_sleep |= to == 0;
            }
            Some((_, 0)) if by == Actor::DeadEbb && told.entitled => told.owed_since = Some(now),
            Some((0, _)) => told.owed_since = None,
            _ => {}
        }
    }

    /// The minimum that must be in force, unless the Function and its HPA disagree.
    pub(super) fn settled_min(&self) -> Option<u64> {
        self.told.policy?.min.filter(|&min| self.told.applied_min == Some(min))
    }
}

impl Truth {
    fn on_function(&mut self, now: Time, change: &Change) {
        let ours = change.after.as_ref().is_some_and(is_container_function);
        self.ours_since = ours.then(|| self.ours_since.unwrap_or(now));
        let Some(after) = &change.after else { return };
        let differs = |key: &&str| {
            change.before.as_ref().is_some_and(|before| before.spec[*key] != after.spec[*key])
        };
        self.rollouts_owed += u32::from(
            ["podspec", "resources", "secrets", "configmaps", "env", "envFrom"].iter().any(differs),
        );
        let keys = |object: &Value| {
            object
                .as_object()
                .into_iter()
                .flat_map(|object| object.keys().cloned())
                .collect::<Vec<_>>()
        };
        let pod = &after.spec["podspec"];
        self.ever_set.extend(keys(pod).iter().map(|key| format!("/spec/template/spec/{key}")));
        self.ever_set.extend(
            keys(&pod["containers"][0])
                .iter()
                .map(|key| format!("/spec/template/spec/containers/0/{key}")),
        );
        self.ever_set
            .extend(after.metadata.labels.keys().map(|key| format!("/metadata/labels/{key}")));
    }
}

impl Told {
    /// A start counts as use, and as giving out the address.
    pub(super) fn new(started: Time) -> Self {
        Self { used_at: started, perhaps_used_at: started, address_at: started, ..Self::default() }
    }

    pub(super) fn is_ours(&self) -> bool {
        self.ours.is_some_and(|(ours, _)| ours)
    }

    /// Whether a request with this token may pass the gateway.
    pub(super) fn admits(&self, token: Option<&String>) -> bool {
        self.is_ours()
            && self.annotations.get("ebb/expose").is_some_and(|it| it == "true")
            && self.annotations.get("ebb/token-sha256").is_none_or(|wanted| token == Some(wanted))
    }

    pub(super) fn perhaps_use(&mut self, now: Time) {
        (self.perhaps_used_at, self.lowering_sent, self.lowering_landed) = (now, false, false);
    }

    /// A call or a tap.
    pub(super) fn on_demand(&mut self, now: Time, truth: &Truth) {
        self.perhaps_use(now);
        self.entitled = true;
        if self.policy.is_some() {
            self.used_at = now;
            self.owed_since = self.owed_since.or((truth.replicas == Some(0)).then_some(now));
        }
    }

    pub(super) fn on_function(&mut self, now: Time, function: &Object, exists: bool) {
        if function.metadata.resource_version < self.function_version {
            return;
        }
        self.function_version = function.metadata.resource_version;
        self.annotations = function.metadata.annotations.clone();
        let ours = exists && is_container_function(function);
        if ours != self.is_ours() || function.metadata.generation != self.generation {
            self.perhaps_use(now);
        }
        self.generation = function.metadata.generation;
        self.set_ours(now, ours);
        self.policy = Policy::read(&function.spec).filter(|_| ours);
        self.disowned.take_if(|version| ours && *version < function.metadata.resource_version);
        self.entitled |= self.policy.is_some_and(|policy| policy.min != Some(0));
        self.owed_since = self.owed_since.filter(|_| self.policy.is_some());
    }

    pub(super) fn set_ours(&mut self, now: Time, ours: bool) {
        if self.ours.is_none_or(|(before, _)| before != ours) {
            self.ours = Some((ours, now));
        }
        if !ours {
            (self.policy, self.starting, self.owed_since, self.used_at) =
                (None, None, None, Time::ZERO);
        }
    }

    pub(super) fn on_deployment(&mut self, now: Time, deployment: &Object, exists: bool) {
        if deployment.metadata.resource_version < self.deployment_version {
            return;
        }
        self.deployment_version = deployment.metadata.resource_version;
        let before = std::mem::replace(&mut self.deployment, exists.then(|| deployment.clone()));
        if !exists || replicas(deployment) == 0 {
            self.starting = None;
            return;
        }
        if begins_transition(before.as_ref(), deployment) {
            self.perhaps_use(now);
            (self.starting, self.entitled) = (Some(now), true);
        }
        if self.starting.is_some() && is_settled(deployment) {
            self.starting = None;
            // If ebb had already given up on it, it need not count.
            if self.policy.is_some() && !self.lowering_sent {
                self.used_at = now;
            }
            self.perhaps_use(now);
        }
    }

    pub(super) fn on_autoscaler(&mut self, now: Time, autoscaler: &Object) {
        let record = autoscaler
            .metadata
            .annotations
            .get("ebb/applied")
            .and_then(|text| serde_json::from_str::<Value>(text).ok());
        let min = record.and_then(|record| record["minScale"].as_u64()).or(self.applied_min);
        if std::mem::replace(&mut self.applied_min, min) != min {
            self.perhaps_use(now);
            self.entitled |= min > Some(0);
        }
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Ref(self.function.clone()).fmt(f)
    }
}
