//! Reads a Deployment, a StatefulSet or a CronJob, and the record that ebb leaves on one that it has put to sleep.

use std::sync::Arc;

use k8s_openapi::api::apps::v1::StatefulSetPersistentVolumeClaimRetentionPolicy;
use k8s_openapi::api::batch::v1::CronJobStatus;
use k8s_openapi::api::core::v1::Probe;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::api::{Kind, Labels, Name, Object, ObjectName, PodRequests, Version};
use crate::base::digest;
use crate::forecast::HISTORY;
use crate::policy::{Annotations, either};
use crate::sources::pods::{Controller, ControllerStatus, Probes};
use crate::sources::service::settings::{ASLEEP, ISTIO_INJECT, LINKERD_INJECT, SLEEP};

pub(crate) struct WorkloadObject {
    pub(crate) kind: Kind,
    pub(crate) name: ObjectName,
    pub(crate) uid: Name,
    pub(crate) version: Version,
    /// Who last wrote the replica count.
    pub(crate) manager: Option<Name>,
    /// A CronJob counts as one replica, which is always ready, and as none while it is suspended.
    pub(crate) controller: Controller,
    pub(crate) has_active_jobs: bool,
    pub(crate) annotations: Option<Arc<Annotations>>,
    /// It names a group or is labelled, and so asks to be managed even without a Service.
    pub(crate) asks_to_join: bool,
    /// The labels of its pod template.
    pub(crate) labels: Labels,
    /// A digest of its pod template.
    pub(crate) template: u64,
    pub(crate) record: Option<SleepRecord>,
    pub(crate) history: Option<Name>,
    pub(crate) pod_requests: PodRequests,
    pub(crate) deletes_claims_when_scaled: bool,
    pub(crate) asks_for_mesh: bool,
}

/// The annotation `ebb/asleep`. ebb writes it in the same patch as the zero, so a zero without it is someone else's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SleepRecord {
    version: u32,
    /// The count that a wake restores.
    pub(crate) replicas: u32,
    /// The version of the workload before the write, which tells one sleep from the next.
    #[serde(default)]
    resource_version: Version,
}

/// The fields of a spec that ebb reads. A whole spec would cost far more to decode.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    replicas: Option<u32>,
    suspend: Option<bool>,
    template: Template,
    persistent_volume_claim_retention_policy: StatefulSetPersistentVolumeClaimRetentionPolicy,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Template {
    metadata: ObjectMeta,
    spec: PodSpec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PodSpec {
    containers: Vec<Container>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    startup_probe: Option<Probe>,
    readiness_probe: Option<Probe>,
}

impl WorkloadObject {
    /// This is `None` for a workload that is being deleted, since it cannot be woken.
    pub(crate) fn read(kind: Kind, object: &Object) -> Option<Self> {
        let metadata = &object.metadata;
        if metadata.deletion_timestamp.is_some() {
            return None;
        }
        let spec = Spec::deserialize(&*object.spec).ok()?;
        let labels = spec.template.metadata.labels.unwrap_or_default();
        let annotations = spec.template.metadata.annotations.unwrap_or_default();
        let says = |key, value: &str| {
            labels.get(key).or(annotations.get(key)).is_some_and(|it| it == value)
        };
        let mut containers = spec.template.spec.containers.iter();
        let probed =
            containers.find(|it| it.startup_probe.is_some() || it.readiness_probe.is_some());
        let probes = probed
            .map(|it| Probes::new(it.startup_probe.as_ref(), it.readiness_probe.as_ref(), None));
        let retention = spec.persistent_volume_claim_retention_policy;
        let is_own = !super::is_a_functions(metadata);
        let own_annotations = if is_own { Annotations::read(kind, metadata) } else { None };
        let label = metadata.labels.get(SLEEP).and_then(|it| either(it, "true", "false"));
        let has_group = own_annotations.as_ref().is_some_and(|it| it.has_group());
        let (replicas, status, has_active_jobs) = match kind {
            Kind::CronJob => read_cron_job(object, spec.suspend == Some(true)),
            _ => (spec.replicas.unwrap_or(1), ControllerStatus::read(&object.status), false),
        };
        Some(Self {
            kind,
            has_active_jobs,
            annotations: own_annotations,
            asks_to_join: is_own && label.unwrap_or(has_group),
            name: object.name(),
            uid: metadata.uid.clone(),
            version: metadata.resource_version,
            manager: metadata.manager.clone(),
            controller: Controller {
                generation: metadata.generation,
                replicas,
                probes: probes.unwrap_or_default(),
                status,
            },
            template: digest(&object.spec["template"]),
            record: metadata.annotations.get(ASLEEP).map(|text| SleepRecord::read(text)),
            history: metadata
                .annotations
                .get(HISTORY)
                .filter(|_| is_own)
                .map(|it| it.as_str().into()),
            pod_requests: PodRequests::of(&object.spec["template"]["spec"]),
            deletes_claims_when_scaled: retention.when_scaled.as_deref() == Some("Delete"),
            asks_for_mesh: says(ISTIO_INJECT, "true")
                || says("istio.io/dataplane-mode", "ambient")
                || says(LINKERD_INJECT, "enabled"),
            labels,
        })
    }
}

fn read_cron_job(object: &Object, is_suspended: bool) -> (u32, ControllerStatus, bool) {
    let count = u32::from(!is_suspended);
    let observed_generation = object.metadata.generation;
    let status = ControllerStatus {
        observed_generation,
        pods: count,
        updated: count,
        ready: count,
        refusal: None,
    };
    let active = CronJobStatus::deserialize(&*object.status).unwrap_or_default().active;
    (count, status, active.is_some_and(|jobs| !jobs.is_empty()))
}

impl SleepRecord {
    pub(crate) fn new(replicas: u32, resource_version: Version) -> Self {
        Self { version: 1, replicas: replicas.max(1), resource_version }
    }

    pub(crate) fn text(self) -> String {
        json!(self).to_string()
    }

    /// A damaged record still shows that the zero is ebb's, so the workload is woken with one pod.
    fn read(text: &str) -> Self {
        let record = serde_json::from_str(text).unwrap_or(Self::new(1, Version::default()));
        Self::new(record.replicas, record.resource_version)
    }
}

/// A workload is named as kubectl does, such as `deployment/web`, so that the two kinds cannot clash.
pub(crate) fn workload_name(kind: Kind, name: &ObjectName) -> ObjectName {
    ObjectName::new(
        name.namespace.clone(),
        format!("{}/{}", kind.to_string().to_lowercase(), name.name),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_record_keeps_its_first_format_and_a_damaged_one_wakes_one_pod() {
        let first = r#"{"replicas":3,"resourceVersion":"7","version":1}"#;
        assert_eq!(SleepRecord::new(3, Version(7)).text(), first);
        let counts = [
            first,
            r#"{"version":2,"replicas":4,"more":1}"#,
            "three",
            r#"{"version":1,"replicas":0}"#,
        ];
        assert_eq!(counts.map(|text| SleepRecord::read(text).replicas), [3, 4, 1, 1]);
    }
}
