//! What the object that owns a workload's pods, such as a Deployment, asks for and reports.

use k8s_openapi::api::apps::v1::DeploymentStatus;
use serde::Deserialize;
use serde_json::Value;

use super::Probes;
use crate::{Cause, Reason};

pub(crate) struct Controller {
    pub(crate) generation: u64,
    /// The count in its spec.
    pub(crate) replicas: u32,
    pub(crate) probes: Probes,
    pub(crate) status: ControllerStatus,
}

pub(crate) struct ControllerStatus {
    pub(crate) observed_generation: u64,
    /// The pods of any template that are not terminating.
    pub(crate) pods: u32,
    pub(crate) updated: u32,
    pub(crate) ready: u32,
    /// Why the API server refuses to create its pods.
    pub(crate) refusal: Option<Cause>,
}

impl ControllerStatus {
    /// Reads the status of a Deployment or of a StatefulSet, which have these fields in common.
    pub(crate) fn read(status: &Value) -> Self {
        let status = DeploymentStatus::deserialize(status).unwrap_or_default();
        let count = |count: Option<i32>| count.and_then(|count| count.try_into().ok()).unwrap_or(0);
        let mut conditions = status.conditions.iter().flatten();
        let failure = conditions.find(|it| {
            it.type_.as_deref() == Some("ReplicaFailure") && it.status.as_deref() == Some("True")
        });
        Self {
            observed_generation: status
                .observed_generation
                .and_then(|it| it.try_into().ok())
                .unwrap_or(0),
            pods: count(status.replicas),
            updated: count(status.updated_replicas),
            ready: count(status.ready_replicas),
            refusal: failure.map(|it| {
                Cause::new(Reason::PodsRefused, it.message.as_deref().unwrap_or_default())
            }),
        }
    }
}

impl Controller {
    /// Whether the status speaks of the present spec.
    pub(crate) fn is_observed(&self) -> bool {
        self.status.observed_generation >= self.generation
    }

    /// Whether pods of an earlier template may remain.
    pub(crate) fn is_rolling(&self) -> bool {
        !self.is_observed() || self.status.updated < self.status.pods
    }

    /// Whether it has exactly the pods that it asks for, and all of them are ready.
    pub(crate) fn is_settled(&self) -> bool {
        !self.is_rolling()
            && self.status.pods == self.replicas
            && self.status.ready == self.replicas
    }

    /// Whether it asks for pods and has none that is ready, or is in the middle of a rollout.
    pub(crate) fn is_short_of_pods(&self) -> bool {
        self.replicas > 0 && (self.status.ready == 0 || self.status.updated < self.status.pods)
    }
}
