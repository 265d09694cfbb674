//! Tracks what has really happened to one Function. The checker calls that record a *case*. A
//! Function that is created again under a new UID gets a new case.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

use ebb_core::api::{Kind, Name, Object, ObjectName, Version};
use ebb_core::{Reason, Time};
use serde_json::{Value, json};

use super::edits::Edits;
use crate::model::Model;
use crate::model::fact::{Actor, Change, replicas, same_template};
use crate::scenario::Ref;

pub(super) struct Case {
    /// Its place among the cases.
    pub(super) index: usize,
    pub(super) function: ObjectName,
    pub(super) uid: Name,
    pub(super) workload: ObjectName,
    /// Rules, hours or groups may say when it sleeps, so [`environments`](super::environments) judges that.
    pub(super) is_in_environment: bool,
    pub(super) truth: ClusterState,
}

/// The state of the Function and its objects in the modelled cluster, whatever ebb has seen of it.
#[derive(Default)]
pub(super) struct ClusterState {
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
    pub(super) edits: Edits,
    /// The versions at which the present leader sent scale-downs to zero, less those that were
    /// refused, and when it sent the first of them.
    pub(super) scale_to_zero_versions: Vec<Version>,
    pub(super) scale_to_zero_sent: Time,
    /// The fault that ebb last gave for it, if it has been asked.
    pub(super) reason: Option<Reason>,
    /// The last thing that could have taken its pods away was a scale-down by the present leader.
    pub(super) put_to_sleep: bool,
    /// Edits that call for a new pod template, less the templates that ebb has written.
    pub(super) rollouts_owed: u32,
    /// Its Deployment as it was when it last served. This is set only once ebb has certainly seen it serve.
    pub(super) proven: Option<Object>,
    /// Someone has edited the pod template by hand, so it is no revision of the Function.
    pub(super) has_foreign_template: bool,
    /// The kinds of object that the API server has found ill-formed.
    pub(super) refused: BTreeSet<Kind>,
    /// The fields and labels that the Function has ever had, as JSON pointers into its Deployment.
    pub(super) ever_set: BTreeSet<String>,
}

#[derive(Clone, Copy)]
pub(super) struct Policy {
    /// Absent if the bounds are invalid.
    pub(super) min: Option<u64>,
    /// Its bounds leave an HPA no choice.
    pub(super) has_fixed_scale: bool,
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
        let min = number(strategy, "MinScale")?;
        let max = number(strategy, "MaxScale")?;
        let idle = if spec["idletimeout"].is_null() { 60 } else { spec["idletimeout"].as_i64()? };
        strategy["ExecutorType"].is_string().then_some(Self {
            min: if max == 0 || max >= min { min.try_into().ok() } else { None },
            has_fixed_scale: max <= min.max(1),
            idle: Duration::from_secs(idle.try_into().unwrap_or(60)),
            start_timeout: Duration::from_secs(
                number(strategy, "SpecializationTimeout")?.max(120).cast_unsigned(),
            ),
        })
    }
}

/// Whether ebb's watch shows a Service, Deployment or HPA, and it is not being deleted.
pub(super) fn is_visible(object: &Object) -> bool {
    object.metadata.labels.get("executorType").is_some_and(|it| it == "container")
        && object.metadata.deletion_timestamp.is_none()
}

pub(super) fn is_settled(deployment: &Object) -> bool {
    let count = |key: &str| deployment.status[key].as_u64().unwrap_or(0);
    count("observedGeneration") >= deployment.metadata.generation
        && ["replicas", "updatedReplicas", "readyReplicas"]
            .iter()
            .all(|key| count(key) == replicas(deployment))
}

/// Whether a creation, wake or rollout begins between two states of a Deployment.
pub(super) fn begins_transition(before: Option<&Object>, after: &Object) -> bool {
    let before = before.filter(|before| before.metadata.uid == after.metadata.uid);
    replicas(after) > 0
        && before.is_none_or(|before| replicas(before) == 0 || !same_template(before, after))
}

impl Case {
    /// Whether a scale-down to zero of the present leader's can still land.
    pub(super) fn is_emptying(&self, model: &Model) -> bool {
        let deployment = model.api.get(Kind::Deployment, &self.workload);
        deployment.is_some_and(|it| {
            self.truth.scale_to_zero_versions.contains(&it.metadata.resource_version)
        })
    }
}

impl ClusterState {
    pub(super) fn on_change(&mut self, now: Time, change: &Change, by: Actor) {
        self.changed_at = now;
        self.versions.insert(change.kind, change.version);
        self.edits.on_change(now, change, by);
        let disturbs = match by {
            Actor::User | Actor::GitOps | Actor::DeadEbb => true,
            Actor::Ebb => change.kind != Kind::Function && change.scaling().is_none(),
            Actor::Autoscaler | Actor::Cluster => {
                change.kind != Kind::Pod && change.after.is_none()
            }
        };
        self.put_to_sleep &= !disturbs;
        self.follow_proven(change, by);
        match change.kind {
            Kind::Function => self.on_function(now, change),
            Kind::Deployment => self.on_deployment(now, change, by),
            _ => {}
        }
    }

    fn on_deployment(&mut self, now: Time, change: &Change, by: Actor) {
        let visible = change.after.as_ref().filter(|it| is_visible(it));
        if self.replicas != visible.map(replicas) {
            self.replicas = visible.map(replicas);
            self.replicas_since = now;
        }
        self.settled = visible.is_some_and(is_settled);
        if change
            .after
            .as_ref()
            .is_some_and(|after| begins_transition(change.before.as_ref(), after))
        {
            self.transition_at = now;
        }
        match by {
            Actor::Ebb | Actor::DeadEbb if change.rolls() => {
                self.rollouts_owed = self.rollouts_owed.saturating_sub(1)
            }
            Actor::User if change.scaling().is_none() => {
                self.rollouts_owed += 1;
                // A field that someone else has set is theirs, and ebb need not take it away.
                let [before, after] = [&change.before, &change.after].map(|it| json!(it));
                self.ever_set.retain(|path| before.pointer(path) == after.pointer(path));
            }
            _ => {}
        }
        self.put_to_sleep |= by == Actor::Ebb && change.scaling().is_some_and(|(_, to)| to == 0);
    }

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

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Ref(self.function.clone()).fmt(f)
    }
}
