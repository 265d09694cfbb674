//! Small projections of the objects that exist.

mod container;
mod pod;
mod probe;

use std::hash::{DefaultHasher, Hash, Hasher};

pub(super) use container::is_transient;
pub(super) use pod::{Door, Pod, PodState, Shut, Stage};
use probe::Probes;
use serde::{Serialize, Serializer};
use serde_json::Value;

use super::objects::{Revisions, applied_min_scale, is_compared_annotation};
use super::packed::Packed;
use super::spec::FUNCTION_CONTAINER_MARK;
use crate::api::{Labels, Name, Object, Version};
use crate::{Cause, Reason};

/// What is kept of any object that ebb manages.
pub(super) struct Managed {
    pub(super) uid: Name,
    pub(super) version: Version,
    pub(super) deleting: bool,
    /// The parts that are compared with what is wanted. Status and scaling leave it unchanged.
    pub(super) content: Packed,
}

impl Managed {
    pub(super) fn read(object: &Object) -> Self {
        let metadata = &object.metadata;
        let content = Content {
            metadata: ContentMetadata {
                labels: &metadata.labels,
                annotations: &metadata.annotations,
                owner_references: &metadata.owner_references,
            },
            spec: &object.spec,
        };
        Self {
            uid: metadata.uid.clone(),
            version: metadata.resource_version,
            deleting: metadata.deletion_timestamp.is_some(),
            content: Packed::new(&content),
        }
    }
}

#[derive(Serialize)]
struct Content<'a> {
    metadata: ContentMetadata<'a>,
    #[serde(serialize_with = "without_replicas")]
    spec: &'a Value,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ContentMetadata<'a> {
    labels: &'a Labels,
    #[serde(serialize_with = "compared_annotations")]
    annotations: &'a Labels,
    owner_references: &'a Value,
}

fn without_replicas<S: Serializer>(spec: &Value, serializer: S) -> Result<S::Ok, S::Error> {
    serializer
        .collect_map(spec.as_object().into_iter().flatten().filter(|(key, _)| *key != "replicas"))
}

fn compared_annotations<S: Serializer>(
    annotations: &Labels,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_map(annotations.iter().filter(|(key, _)| is_compared_annotation(key)))
}

pub(super) struct Service {
    pub(super) managed: Managed,
    /// A digest of its selector.
    pub(super) selector: u64,
    /// Where it sends port 80, if it does.
    pub(super) target_port: Option<u16>,
}

impl Service {
    pub(super) fn read(object: &Object) -> Self {
        let spec = &object.spec;
        let http =
            items(&spec["ports"]).find(|port| port["port"] == 80 && port["protocol"] != "UDP");
        Self {
            managed: Managed::read(object),
            selector: digest(&spec["selector"]),
            target_port: http
                .filter(|_| spec["type"] != "ExternalName")
                .and_then(|http| number(&http["targetPort"])),
        }
    }
}

pub(super) struct Autoscaler {
    pub(super) managed: Managed,
    pub(super) max_replicas: u32,
    /// The `MinScale` that it was last brought in line with.
    pub(super) applied_min_scale: Option<u32>,
    /// Why it does not scale as its metrics would have it.
    pub(super) problem: Option<Name>,
}

impl Autoscaler {
    pub(super) fn read(object: &Object) -> Self {
        let problem = items(&object.status["conditions"]).find(|it| {
            match [&it["type"], &it["status"], &it["reason"]].map(text) {
                // That is what it says of a function that sleeps.
                [_, _, "ScalingDisabled"] => false,
                ["AbleToScale" | "ScalingActive", "False", _]
                | ["ScalingLimited", "True", "TooManyReplicas"] => true,
                _ => false,
            }
        });
        let in_words = |it: &Value| format!("{}: {}", text(&it["reason"]), text(&it["message"]));
        Self {
            problem: problem.map(|it| Cause::new(Reason::Unavailable, in_words(it)).message),
            managed: Managed::read(object),
            max_replicas: number(&object.spec["maxReplicas"]).unwrap_or(u32::MAX),
            applied_min_scale: applied_min_scale(&object.metadata.annotations),
        }
    }
}

pub(super) struct Deployment {
    pub(super) managed: Managed,
    pub(super) generation: u64,
    pub(super) replicas: u32,
    /// Digests of its selector and its pod template.
    pub(super) selector: u64,
    pub(super) template: u64,
    pub(super) port: Option<u16>,
    pub(super) probes: Option<Box<Probes>>,
    /// It has a probe whose failure makes the kubelet kill the container.
    pub(super) has_fatal_probe: bool,
    /// The `MinScale` that it was last brought in line with, if it has no HPA to say so.
    pub(super) applied_min_scale: Option<u32>,
    pub(super) revisions: Option<Box<Revisions>>,
    pub(super) status: DeploymentStatus,
}

/// What the Deployment controller last reported.
pub(super) struct DeploymentStatus {
    pub(super) observed_generation: u64,
    /// Pods that are not terminating, of any template.
    pub(super) pods: u32,
    pub(super) updated: u32,
    pub(super) ready: u32,
    pub(super) refusal: Option<Cause>,
}

impl Deployment {
    pub(super) fn read(object: &Object) -> Self {
        let (spec, status) = (&object.spec, &object.status);
        let containers = &spec["template"]["spec"]["containers"];
        let marked = |container: &&Value| {
            items(&container["env"]).any(|env| env["name"] == FUNCTION_CONTAINER_MARK)
        };
        let container = items(containers).find(marked).unwrap_or(&containers[0]);
        let count = |key: &str| number(&status[key]).unwrap_or(0);
        let refusal =
            condition(status, "ReplicaFailure").filter(|failure| failure["status"] == "True");
        Self {
            managed: Managed::read(object),
            generation: object.metadata.generation,
            replicas: number(&spec["replicas"]).unwrap_or(1),
            selector: digest(&spec["selector"]["matchLabels"]),
            template: digest(&spec["template"]),
            port: number(&container["ports"][0]["containerPort"]),
            probes: Probes::read(container).map(Box::new),
            has_fatal_probe: ["livenessProbe", "startupProbe"]
                .iter()
                .any(|key| container[key].is_object()),
            applied_min_scale: applied_min_scale(&object.metadata.annotations),
            revisions: Revisions::read(&object.metadata.annotations).map(Box::new),
            status: DeploymentStatus {
                observed_generation: status["observedGeneration"].as_u64().unwrap_or(0),
                pods: count("replicas"),
                updated: count("updatedReplicas"),
                ready: count("readyReplicas"),
                refusal: refusal
                    .map(|failure| Cause::new(Reason::PodsRefused, text(&failure["message"]))),
            },
        }
    }

    /// Whether the status speaks of the present spec.
    pub(super) fn is_observed(&self) -> bool {
        self.status.observed_generation >= self.generation
    }

    /// Whether pods of an earlier template may remain.
    pub(super) fn is_rolling(&self) -> bool {
        !self.is_observed() || self.status.updated < self.status.pods
    }

    /// Whether it has the pods that it asks for, and all are ready.
    pub(super) fn is_settled(&self) -> bool {
        !self.is_rolling()
            && self.status.pods == self.replicas
            && self.status.ready == self.replicas
    }
}

/// The condition of this type in an object's status.
pub(super) fn condition<'a>(status: &'a Value, r#type: &str) -> Option<&'a Value> {
    items(&status["conditions"]).find(|condition| condition["type"] == r#type)
}

pub(super) fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn number<T: TryFrom<u64>>(value: &Value) -> Option<T> {
    value.as_u64()?.try_into().ok()
}

/// For comparisons within one process. It is never stored.
pub(super) fn digest(value: &Value) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
