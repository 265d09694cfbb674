//! Reads a function's Service, Deployment and HPA. Only a small projection of each is kept in memory.

use k8s_openapi::api::autoscaling::v2::{
    HorizontalPodAutoscalerCondition, HorizontalPodAutoscalerStatus,
};
use k8s_openapi::api::core::v1::{ContainerPort, Probe, ServiceSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;

use super::objects::{Revisions, applied_min_scale, is_compared_annotation};
use super::packed::Packed;
use super::spec::FUNCTION_CONTAINER_MARK;
use crate::api::{Labels, Name, Object, PodRequests, Version};
use crate::base::digest;
use crate::forecast::HISTORY;
use crate::scaler::Scale;
use crate::sources::pods::{Controller, ControllerStatus, Probes};
use crate::{Cause, Reason};

/// What is kept of each of the three objects.
pub(super) struct Managed {
    pub(super) uid: Name,
    pub(super) version: Version,
    pub(super) deleting: bool,
    /// The parts that are compared with what is wanted. A change of status or of the replica count leaves them as they are.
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
    serializer.collect_map(all_but_replicas(spec))
}

fn all_but_replicas(spec: &Value) -> impl Iterator<Item = (&String, &Value)> {
    spec.as_object().into_iter().flatten().filter(|(key, _)| *key != "replicas")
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
    /// The port of the pods to which it sends its port 80, if it does.
    pub(super) target_port: Option<u16>,
}

impl Service {
    pub(super) fn read(object: &Object) -> Self {
        let spec = ServiceSpec::deserialize(&*object.spec).unwrap_or_default();
        let mut ports = spec.ports.iter().flatten();
        let http = ports.find(|port| port.port == 80 && port.protocol.as_deref() != Some("UDP"));
        let target_port = match http.and_then(|http| http.target_port.as_ref()) {
            _ if spec.type_.as_deref() == Some("ExternalName") => None,
            Some(&IntOrString::Int(port)) => port.try_into().ok(),
            _ => None,
        };
        Self { managed: Managed::read(object), selector: digest(&spec.selector), target_port }
    }
}

pub(super) struct Autoscaler {
    pub(super) managed: Managed,
    pub(super) max_replicas: u32,
    /// The Function's `MinScale` when ebb last wrote the HPA.
    pub(super) applied_min_scale: Option<u32>,
    /// Why it does not scale as its metrics would have it.
    pub(super) problem: Option<Name>,
}

impl Autoscaler {
    pub(super) fn read(object: &Object) -> Self {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Spec {
            max_replicas: u32,
        }

        let status =
            HorizontalPodAutoscalerStatus::deserialize(&*object.status).unwrap_or_default();
        Self {
            managed: Managed::read(object),
            max_replicas: Spec::deserialize(&*object.spec)
                .map_or(u32::MAX, |spec| spec.max_replicas),
            applied_min_scale: applied_min_scale(&object.metadata.annotations),
            problem: status.conditions.iter().flatten().find_map(autoscaler_problem),
        }
    }
}

fn autoscaler_problem(condition: &HorizontalPodAutoscalerCondition) -> Option<Name> {
    let reason = condition.reason.as_deref().unwrap_or_default();
    match (condition.type_.as_str(), condition.status.as_str(), reason) {
        // This is what an HPA says of a function that sleeps.
        (_, _, "ScalingDisabled") => None,
        ("AbleToScale" | "ScalingActive", "False", _)
        | ("ScalingLimited", "True", "TooManyReplicas") => {
            let message = condition.message.as_deref().unwrap_or_default();
            Some(Cause::new(Reason::Unavailable, format!("{reason}: {message}")).message)
        }
        _ => None,
    }
}

pub(super) struct Deployment {
    pub(super) managed: Managed,
    pub(super) controller: Controller,
    /// A digest of its selector.
    pub(super) selector: u64,
    /// A digest of its pod template.
    pub(super) template: u64,
    /// The port of the function's container.
    pub(super) port: Option<u16>,
    /// The Function's `MinScale` when ebb last wrote the Deployment. It is noted here only if there is no HPA.
    pub(super) applied_min_scale: Option<u32>,
    /// The version of the Function from which it was last written.
    pub(super) built_from: Version,
    pub(super) revisions: Option<Box<Revisions>>,
    pub(super) history: Option<Name>,
    pub(super) pod_requests: PodRequests,
    read_from: Origin,
}

/// The generation from which a [`Deployment`] was read, and digests of that, apart from its count and its status.
struct Origin {
    generation: u64,
    metadata: u64,
    spec: u64,
}

/// The fields of a container that ebb reads. A whole `DeploymentSpec` would cost far more to decode.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    env: Option<Vec<Variable>>,
    ports: Option<Vec<ContainerPort>>,
    startup_probe: Option<Probe>,
    readiness_probe: Option<Probe>,
    liveness_probe: Option<Probe>,
}

#[derive(Deserialize)]
struct Variable {
    name: Option<String>,
}

impl Deployment {
    pub(super) fn read(object: &Object) -> Self {
        let spec = &object.spec;
        let template = &object.spec["template"];
        let container = function_container(template);
        let selector = LabelSelector::deserialize(&spec["selector"]).unwrap_or_default();
        let port = container.ports.iter().flatten().next();
        let controller = Controller {
            generation: object.metadata.generation,
            replicas: replicas(object),
            probes: Probes::new(
                container.startup_probe.as_ref(),
                container.readiness_probe.as_ref(),
                container.liveness_probe.as_ref(),
            ),
            status: ControllerStatus::read(&object.status),
        };
        Self {
            managed: Managed::read(object),
            controller,
            selector: digest(&selector.match_labels),
            template: digest(template),
            port: port.and_then(|port| port.container_port.try_into().ok()),
            applied_min_scale: applied_min_scale(&object.metadata.annotations),
            built_from: super::objects::stamped_version(&object.metadata.annotations),
            revisions: Revisions::read(&object.metadata.annotations).map(Box::new),
            history: object.metadata.annotations.get(HISTORY).map(|it| it.as_str().into()),
            pod_requests: PodRequests::of(&template["spec"]),
            read_from: Origin {
                generation: object.metadata.generation,
                metadata: metadata_digest(object),
                spec: spec_digest(object),
            },
        }
    }

    /// Most changes of a Deployment are to its status or its count, and need none of the work of [`Self::read`].
    /// This returns the count before. It returns `None`, and changes nothing, if there is more to the change.
    pub(super) fn read_if_only_scaled(&mut self, object: &Object) -> Option<u32> {
        let metadata = &object.metadata;
        let is_same_spec = (metadata.generation > 0
            && metadata.generation == self.read_from.generation)
            || spec_digest(object) == self.read_from.spec;
        if !is_same_spec || metadata_digest(object) != self.read_from.metadata {
            return None;
        }
        self.read_from.generation = metadata.generation;
        self.managed.version = metadata.resource_version;
        self.managed.deleting = metadata.deletion_timestamp.is_some();
        self.controller.generation = metadata.generation;
        self.controller.status = ControllerStatus::read(&object.status);
        Some(std::mem::replace(&mut self.controller.replicas, replicas(object)))
    }

    pub(super) fn scale(&self) -> Scale {
        let controller = &self.controller;
        Scale {
            replicas: controller.replicas,
            version: self.managed.version,
            generation: controller.generation,
            is_settled: controller.is_settled(),
        }
    }
}

fn replicas(deployment: &Object) -> u32 {
    u32::deserialize(&deployment.spec["replicas"]).unwrap_or(1)
}

fn spec_digest(deployment: &Object) -> u64 {
    digest(&Vec::from_iter(all_but_replicas(&deployment.spec)))
}

/// A generation does not count the changes to these.
fn metadata_digest(Object { metadata, .. }: &Object) -> u64 {
    digest(&(&metadata.uid, &metadata.labels, &metadata.annotations, &metadata.owner_references))
}

/// A webhook may have added containers, so the function's own is found by a variable that ebb gives it.
fn function_container(template: &Value) -> Container {
    let mut containers =
        Vec::<Container>::deserialize(&template["spec"]["containers"]).unwrap_or_default();
    let is_mark = |variable: &Variable| variable.name.as_deref() == Some(FUNCTION_CONTAINER_MARK);
    let index = containers.iter().position(|container| container.env.iter().flatten().any(is_mark));
    containers.get_mut(index.unwrap_or(0)).map(std::mem::take).unwrap_or_default()
}
