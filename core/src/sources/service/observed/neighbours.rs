//! The objects around a Service that can be a reason to refuse it: NetworkPolicies, Ingresses of
//! ingress-nginx, the HPAs that KEDA makes, and pods that belong to no workload that ebb can scale.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use k8s_openapi::api::autoscaling::v2::CrossVersionObjectReference;
use k8s_openapi::api::networking::v1::{IngressSpec, NetworkPolicySpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, OwnerReference};
use serde::Deserialize;

use super::in_namespace;
use crate::api::{Kind, Labels, Name, Object, ObjectName};
use crate::sources::service::settings::{INGRESS_CLASS, SERVICE_UPSTREAM};

#[derive(Default)]
pub(crate) struct Neighbours {
    /// The pods that each policy for incoming traffic selects.
    policies: BTreeMap<ObjectName, LabelSelector>,
    /// The Services of each Ingress for which ingress-nginx dials the endpoints itself.
    nginx_ingresses: BTreeMap<ObjectName, BTreeSet<String>>,
    /// KEDA makes an HPA for each ScaledObject, so ebb need not watch a CRD that may be absent.
    keda_autoscalers: BTreeMap<ObjectName, ScaledObject>,
    /// The labels of each such pod, as a DaemonSet or an Argo Rollout has.
    other_pods: BTreeMap<ObjectName, Arc<Labels>>,
}

#[derive(PartialEq)]
struct ScaledObject {
    name: String,
    /// Such as `deployment/web`.
    workload: String,
}

impl Neighbours {
    /// This returns true if anything has changed that could bear on a refusal. A pod that belongs to a
    /// workload is passed as `None`.
    pub(crate) fn observe(
        &mut self,
        kind: Kind,
        name: &ObjectName,
        object: Option<&Object>,
    ) -> bool {
        match kind {
            Kind::NetworkPolicy => set(&mut self.policies, name, object.and_then(protected_pods)),
            Kind::Pod => set(&mut self.other_pods, name, object.and_then(labels_of_other_pod)),
            Kind::Ingress => {
                set(&mut self.nginx_ingresses, name, object.and_then(services_dialled_by_nginx))
            }
            _ => set(&mut self.keda_autoscalers, name, object.and_then(scaled_object)),
        }
    }

    pub(crate) fn policy_selecting(&self, namespace: &Name, labels: &Labels) -> Option<Name> {
        let mut policies = in_namespace(&self.policies, namespace);
        policies.find(|(_, selector)| matches(selector, labels)).map(|(name, _)| name.name.clone())
    }

    pub(crate) fn other_pod_selected_by(
        &self,
        namespace: &Name,
        selector: &Labels,
    ) -> Option<Name> {
        let is_selected =
            |labels: &Labels| selector.iter().all(|(key, value)| labels.get(key) == Some(value));
        let mut pods = in_namespace(&self.other_pods, namespace);
        pods.find(|(_, labels)| is_selected(labels)).map(|(name, _)| name.name.clone())
    }

    pub(crate) fn nginx_ingress_of(&self, service: &ObjectName) -> Option<Name> {
        let mut ingresses = in_namespace(&self.nginx_ingresses, &service.namespace);
        ingresses
            .find(|(_, services)| services.contains(&*service.name))
            .map(|(name, _)| name.name.clone())
    }

    pub(crate) fn scaled_object_of<'a>(&'a self, workload: &'a ObjectName) -> Option<&'a str> {
        let mut autoscalers = in_namespace(&self.keda_autoscalers, &workload.namespace);
        autoscalers.find(|(_, it)| it.workload == *workload.name).map(|(_, it)| it.name.as_str())
    }
}

fn set<T: PartialEq>(
    all: &mut BTreeMap<ObjectName, T>,
    name: &ObjectName,
    value: Option<T>,
) -> bool {
    let before = match value {
        Some(value) => all.insert(name.clone(), value),
        None => all.remove(name),
    };
    before.as_ref() != all.get(name)
}

fn protected_pods(policy: &Object) -> Option<LabelSelector> {
    let spec = NetworkPolicySpec::deserialize(&*policy.spec).unwrap_or_default();
    let limits_ingress =
        spec.policy_types.is_none_or(|types| types.iter().any(|it| it == "Ingress"));
    limits_ingress.then(|| spec.pod_selector.unwrap_or_default())
}

fn matches(selector: &LabelSelector, labels: &Labels) -> bool {
    let mut pairs = selector.match_labels.iter().flatten();
    pairs.all(|(key, value)| labels.get(key) == Some(value))
        && selector.match_expressions.iter().flatten().all(|rule| {
            let label = labels.get(&rule.key);
            let is_listed = rule.values.iter().flatten().any(|value| label == Some(value));
            match rule.operator.as_str() {
                "In" => is_listed,
                "NotIn" => !is_listed,
                "DoesNotExist" => label.is_none(),
                _ => label.is_some(),
            }
        })
}

fn services_dialled_by_nginx(ingress: &Object) -> Option<BTreeSet<String>> {
    let annotations = &ingress.metadata.annotations;
    let spec = IngressSpec::deserialize(&*ingress.spec).ok()?;
    let class = spec.ingress_class_name.as_ref().or(annotations.get(INGRESS_CLASS));
    let is_nginx = class.is_some_and(|class| class.contains("nginx"))
        || annotations.keys().any(|key| key.starts_with("nginx.ingress.kubernetes.io/"));
    if !is_nginx || annotations.get(SERVICE_UPSTREAM).is_some_and(|it| it == "true") {
        return None;
    }
    let paths =
        spec.rules.into_iter().flatten().filter_map(|rule| rule.http).flat_map(|http| http.paths);
    let backends = paths.map(|path| path.backend).chain(spec.default_backend);
    Some(backends.filter_map(|backend| Some(backend.service?.name)).collect())
}

/// A Job's pod, such as a migration's, often has the labels of its application without being meant to serve.
fn labels_of_other_pod(pod: &Object) -> Option<Arc<Labels>> {
    let labels = &pod.metadata.labels;
    let may_serve = pod.status["phase"] == "Running"
        && pod.metadata.deletion_timestamp.is_none()
        && !labels.contains_key("batch.kubernetes.io/job-name");
    may_serve.then(|| labels.clone())
}

fn scaled_object(autoscaler: &Object) -> Option<ScaledObject> {
    let owners = Vec::<OwnerReference>::deserialize(&*autoscaler.metadata.owner_references).ok()?;
    let owner = owners.into_iter().find(|owner| owner.kind == "ScaledObject")?;
    let target =
        CrossVersionObjectReference::deserialize(&autoscaler.spec["scaleTargetRef"]).ok()?;
    Some(ScaledObject {
        name: owner.name,
        workload: format!("{}/{}", target.kind.to_lowercase(), target.name),
    })
}
