//! Finds the workload behind a Service, and decides whether ebb may manage the two.
//!
//! A Service that is refused is left as it is. If it was managed until then, it is given back.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::observed::{Label, ServiceObject};
use super::settings::{BYPASS_POLICY, SERVICE_UPSTREAM, SLEEP, TARGET};
use super::state::Service;
use super::table::Table;
use super::workload::Workload;
use crate::base::Key;
use crate::{Cause, Reason, ServicesConfig};

/// The workload to which the Service's connections go. Even a refused Service needs one while it is given back.
pub(super) fn workload_of(table: &Table, service: &Service) -> Option<Key> {
    let target = service.object.as_ref()?.settings.target.as_deref();
    let preference = |&key: &Key| {
        let workload = &table.workloads[key];
        (
            target == Some(&*workload.name.name),
            service.workload == Some(key),
            workload.owed_replicas().is_some(),
            &workload.name,
        )
    };
    candidates(table, service).max_by_key(preference)
}

/// Says why a labelled Service cannot be managed.
pub(super) fn refusal(table: &Table, config: &ServicesConfig, service: &Service) -> Option<Cause> {
    let mut objections = objections(table, config, service);
    if objections.is_empty() {
        objections.extend(way_round(table, config, service));
    }
    (!objections.is_empty()).then(|| Cause::new(Reason::Unsuitable, objections.join("; ")))
}

/// The workloads whose pod template the Service selects. Labels that only a running pod has would not outlast a sleep.
fn candidates(table: &Table, service: &Service) -> impl Iterator<Item = Key> {
    let selector = service.object.as_ref().map(|object| &object.selector);
    let keys = service.selects.iter().copied();
    keys.filter(move |&key| {
        selector.is_some_and(|it| table.workloads[key].has_template_selected_by(it))
    })
}

/// The reasons that do not depend on other Services.
fn objections(table: &Table, config: &ServicesConfig, service: &Service) -> Vec<String> {
    let Some(object) = &service.object else { return Vec::new() };
    if !object.objections.is_empty() {
        return object.objections.clone();
    }
    let workload = match only_workload(table, service, object) {
        Ok(workload) => workload,
        Err(objection) => return vec![objection],
    };
    let mut objections = objections_to_workload(table, object, workload);
    for family in
        object.families.iter().filter(|&&family| super::path::own_address(config, family).is_none())
    {
        objections
            .push(format!("it has an {family:?} address, and ebb has none; see --service-ip"));
    }
    if let Some(pod) =
        table.neighbours.other_pod_selected_by(&service.name.namespace, &object.selector)
    {
        objections.push(format!("it also selects pod {pod}, which belongs to no Deployment or StatefulSet, and would get no more traffic"));
    }
    // For each port of a slice that has another name, ingress-nginx also dials the endpoint at the numeric target port.
    let has_numeric_target =
        object.ports.iter().any(|port| matches!(port.target, IntOrString::Int(_)));
    if object.ports.len() > 1
        && has_numeric_target
        && let Some(ingress) = table.neighbours.nginx_ingress_of(&service.name)
    {
        objections.push(format!(
            "ingress-nginx would dial wrong ports of ebb's for Ingress {ingress}; give the Service named target ports, or annotate the Ingress {SERVICE_UPSTREAM}=true"
        ));
    }
    objections
}

fn only_workload<'a>(
    table: &'a Table,
    service: &Service,
    object: &ServiceObject,
) -> Result<&'a Workload, String> {
    let all = Vec::from_iter(candidates(table, service).map(|key| &table.workloads[key]));
    match (&object.settings.target, &all[..]) {
        (Some(target), all) => {
            let named = all.iter().find(|workload| *workload.name.name == **target);
            named.copied().ok_or_else(|| {
                format!("{TARGET} names {target}, which does not exist or is not selected by it")
            })
        }
        (None, [only]) => Ok(only),
        (None, []) => Err("it selects the pod template of no Deployment or StatefulSet".into()),
        (None, several) => {
            let mut names = Vec::from_iter(several.iter().map(|workload| &*workload.name.name));
            names.sort_unstable();
            Err(format!(
                "it selects {}; name one in the annotation {TARGET}, and that one gets all of its traffic",
                names.join(" and ")
            ))
        }
    }
}

fn objections_to_workload(
    table: &Table,
    service: &ServiceObject,
    workload: &Workload,
) -> Vec<String> {
    let Some(object) = &workload.object else { return Vec::new() };
    let name = &workload.name.name;
    let mut objections = objections_to_scaling(table, workload);
    if object.asks_for_mesh || workload.pod_details().any(|pod| pod.is_meshed) {
        objections.push(format!(
            "the pods of {name} are in a service mesh, which expects to reach them directly"
        ));
    }
    if !service.settings.may_bypass_policy
        && let Some(policy) =
            table.neighbours.policy_selecting(&workload.name.namespace, &object.labels)
    {
        objections.push(format!(
            "NetworkPolicy {policy} protects its pods, and whoever can reach ebb would get round it; to accept that, let ebb's pods in and annotate the Service {BYPASS_POLICY}=true"
        ));
    }
    objections
}

/// The reasons not to scale a workload, whether or not it has a Service.
fn objections_to_scaling(table: &Table, workload: &Workload) -> Vec<String> {
    let Some(object) = &workload.object else { return Vec::new() };
    let name = &workload.name.name;
    let mut objections = Vec::new();
    if object.deletes_claims_when_scaled {
        objections.push(format!("a sleep would delete the volume claims of {name}; set its persistentVolumeClaimRetentionPolicy.whenScaled to Retain"));
    }
    let app = object.labels.get("app.kubernetes.io/name");
    if app.is_some_and(|it| it == "ebb" || it == "ebb-etcd") {
        objections.push(format!("{name} runs ebb itself"));
    }
    if let Some(scaled_object) = table.neighbours.scaled_object_of(&workload.name) {
        objections.push(format!("KEDA scales {name} through ScaledObject {scaled_object}"));
    }
    objections
}

/// Why a workload that has no managed Service cannot sleep with its group.
pub(super) fn objections_to_worker(table: &Table, workload: &Workload) -> Vec<String> {
    let mut objections = objections_to_scaling(table, workload);
    if &*workload.name.namespace == "kube-system" {
        objections.push("it is in kube-system".into());
    }
    let services = workload.selected_by.iter().map(|&key| &table.services[key]);
    // The clients of a headless Service could not wake it either.
    let has_clients =
        |it: &&Service| it.object.as_ref().is_some_and(|it| it.label != Label::Ignore);
    if let Some(service) = services.filter(has_clients).map(|it| &it.name.name).min() {
        objections.push(format!(
            "Service {service} selects it and is not managed; label that {SLEEP}=false if its clients need not wake it"
        ));
    }
    objections
}

/// Another Service through which clients could reach the workload unseen, and would find it asleep.
fn way_round(table: &Table, config: &ServicesConfig, service: &Service) -> Option<String> {
    let key = workload_of(table, service)?;
    let workload = &table.workloads[key];
    let others = workload
        .selected_by
        .iter()
        .filter(|&&other| other != service.key)
        .map(|&other| &table.services[other]);
    let with_objects = others.filter_map(|other| {
        Some((other, other.object.as_ref().filter(|it| it.must_be_proxied())?))
    });
    let sentences = with_objects.filter_map(|(other, object)| {
        let remedy = match object.label {
            Label::Manage if workload_of(table, other) != Some(key) => "and ebb manages it for another workload".into(),
            Label::Manage if objections(table, config, other).is_empty() => return None,
            Label::Manage => "and ebb refuses that one".into(),
            _ => format!("so label that one {SLEEP}=true as well, or {SLEEP}=false if its clients need not wake the workload"),
        };
        Some(format!("Service {} also selects {}, {remedy}", other.name.name, workload.name.name))
    });
    sentences.min()
}
