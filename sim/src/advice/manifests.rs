//! Finds the replicas, CPU and memory of the traffic's workloads in their manifests.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use ebb_core::api::PodRequests;
use serde_json::{Value, json};

use crate::scenario::read_objects;
use crate::traffic::{Workload, listed};

#[derive(Clone, Copy)]
pub(super) struct Size {
    pub(super) replicas: u32,
    /// These two are for one pod.
    pub(super) cpu_millis: Option<u64>,
    pub(super) memory_bytes: Option<u64>,
}

pub(super) struct Manifests {
    /// Each name by which traffic can know a workload, with the indexes of the workloads that have it.
    by_name: BTreeMap<String, BTreeSet<usize>>,
    all: Vec<Size>,
}

impl Manifests {
    pub(super) fn read(paths: &[PathBuf]) -> Result<Self> {
        let mut objects = Vec::new();
        for path in paths {
            objects.extend(read_objects(path)?);
        }
        let mut manifests = Self { by_name: BTreeMap::new(), all: Vec::new() };
        for workload in &objects {
            let Some(size) = size_of(workload) else { continue };
            let services = objects.iter().filter(|it| selects(it, workload));
            let of_services =
                services.flat_map(|it| names_of(it).into_iter().chain(hosts_of(it, &objects)));
            for name in of_services.chain(names_of(workload)) {
                manifests
                    .by_name
                    .entry(name.to_lowercase())
                    .or_default()
                    .insert(manifests.all.len());
            }
            manifests.all.push(size);
        }
        ensure!(
            paths.is_empty() || !manifests.all.is_empty(),
            "the manifests have no Deployment, StatefulSet or Function"
        );
        Ok(manifests)
    }

    /// A workload with no manifest counts as one pod.
    pub(super) fn sizes(&self, workloads: &[Workload], notes: &mut Vec<String>) -> Vec<Size> {
        let (mut guessed, mut unmatched) = (Vec::new(), Vec::new());
        let mut size = |Workload { name, memory_bytes, .. }: &Workload| {
            if let Some(index) = self.find(name) {
                self.all[index]
            } else if workloads.len() == 1 && self.all.len() == 1 {
                self.all[0]
            } else if let Some(index) = name.split_once('.').and_then(|(first, _)| self.find(first))
            {
                guessed.push(name.clone());
                self.all[index]
            } else {
                unmatched.push(name.clone());
                Size { replicas: 1, cpu_millis: None, memory_bytes: *memory_bytes }
            }
        };
        let sizes = workloads.iter().map(&mut size).collect();
        notes.extend(listed(
            "these match a manifest only by the first part of their names",
            guessed,
        ));
        let note = "no single manifest matches these, so each counts as one pod of unknown size";
        notes.extend(listed(note, unmatched).filter(|_| !self.all.is_empty()));
        sizes
    }

    /// The index of the one workload that has this name. A cluster's domain can be any.
    pub(super) fn find(&self, name: &str) -> Option<usize> {
        let in_cluster = || name.strip_suffix(".svc").or(name.split_once(".svc.").map(|it| it.0));
        let found = self.by_name.get(name).or_else(|| self.by_name.get(in_cluster()?))?;
        found.first().copied().filter(|_| found.len() == 1)
    }
}

fn size_of(object: &Value) -> Option<Size> {
    let spec = &object["spec"];
    let (count, pod) = match object["kind"].as_str()? {
        "Deployment" | "StatefulSet" => {
            (replicas_when_awake(object), PodRequests::of(&spec["template"]["spec"]))
        }
        "Function" => {
            // A Function's own resources apply to its container, which can override them.
            let mut pod = spec["podspec"].clone();
            let container = pod.pointer_mut("/containers/0")?;
            let mut merged = json!({"resources": spec["resources"]});
            json_patch::merge(&mut merged, container);
            *container = merged;
            (
                spec["InvokeStrategy"]["ExecutionStrategy"]["MinScale"].as_u64(),
                PodRequests::of(&pod),
            )
        }
        _ => return None,
    };
    let known = |amount| (amount > 0).then_some(amount);
    let replicas = count.and_then(|it| it.try_into().ok()).unwrap_or(1_u32).max(1);
    Some(Size {
        replicas,
        cpu_millis: known(pod.cpu_millis),
        memory_bytes: known(pod.memory_bytes),
    })
}

/// The manifest may have been saved while the workload slept.
fn replicas_when_awake(workload: &Value) -> Option<u64> {
    let record = workload["metadata"]["annotations"]["ebb/asleep"].as_str();
    let before_sleep = || serde_json::from_str::<Value>(record?).ok()?["replicas"].as_u64();
    workload["spec"]["replicas"].as_u64().filter(|&count| count > 0).or_else(before_sleep)
}

fn namespace_of(object: &Value) -> &str {
    object["metadata"]["namespace"].as_str().unwrap_or("default")
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// These are the spellings of kubectl, of ebb's log, of the cluster's DNS and of ingress-nginx.
fn names_of(object: &Value) -> Vec<String> {
    let [kind, name] =
        [&object["kind"], &object["metadata"]["name"]].map(|it| it.as_str().unwrap_or_default());
    let namespace = namespace_of(object);
    let ports =
        items(&object["spec"]["ports"]).iter().flat_map(|port| [&port["port"], &port["name"]]);
    let upstreams =
        ports.map(|port| format!("{namespace}-{name}-{}", port.to_string().trim_matches('"')));
    let plain = [
        name.to_owned(),
        format!("{kind}/{name}"),
        format!("{namespace}/{name}"),
        format!("{namespace}/{kind}/{name}"),
        format!("{name}.{namespace}"),
    ];
    upstreams.chain(plain).collect()
}

fn selects(service: &Value, workload: &Value) -> bool {
    let labels = &workload["spec"]["template"]["metadata"]["labels"];
    let selector = service["spec"]["selector"].as_object().filter(|it| !it.is_empty());
    service["kind"] == "Service"
        && namespace_of(service) == namespace_of(workload)
        && selector.is_some_and(|it| {
            it.iter().all(|(key, value)| key == "ebb/proxied" || labels[key] == *value)
        })
}

fn hosts_of(service: &Value, objects: &[Value]) -> Vec<String> {
    let ingresses = objects
        .iter()
        .filter(|it| it["kind"] == "Ingress" && namespace_of(it) == namespace_of(service));
    let leads_there = |rule: &&Value| {
        items(&rule["http"]["paths"])
            .iter()
            .any(|path| path["backend"]["service"]["name"] == service["metadata"]["name"])
    };
    let rules = ingresses.flat_map(|it| items(&it["spec"]["rules"])).filter(leads_there);
    rules.filter_map(|rule| Some(rule["host"].as_str()?.to_owned())).collect()
}
