//! `ebb manage namespace/NAME` makes one group of all that runs in a namespace, and says what it has left out.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use ebb_core::api::{Labels, ObjectName};
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, StatefulSet};
use k8s_openapi::api::batch::v1::CronJob;
use k8s_openapi::api::core::v1::{Pod, Service};
use kube::api::{ApiResource, DynamicObject, ListParams, ObjectMeta, Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

use super::manage::{await_outcome, settings_of, undo};
use super::{MANAGER, apply, is_a_functions};
use crate::cli::client::Client;
use crate::cli::cluster::{Cluster, try_wait, wait};
use crate::cli::function::place::function_resource;
use crate::cli::output::print;
use crate::cli::policy::{GROUP, MODE, check_mode};
use crate::words::text;

const POLL: Duration = Duration::from_millis(200);
const TIMEOUT: Duration = Duration::from_secs(30);

pub(super) struct Environment<'a> {
    pub(super) cluster: Cluster,
    pub(super) client: &'a Client,
    pub(super) namespace: &'a str,
    /// The label and the annotations for each Service. These name the group.
    pub(super) for_services: ObjectMeta,
    pub(super) for_functions: Labels,
}

/// An object that can join the group by an annotation.
struct Candidate {
    resource: ApiResource,
    object: DynamicObject,
}

/// What is in the namespace.
struct Inventory {
    services: Vec<Service>,
    workloads: Vec<Candidate>,
    functions: Vec<Candidate>,
    /// Each object that cannot join, with the reason.
    left_out: Vec<(String, String)>,
}

impl Candidate {
    fn name(&self) -> String {
        format!("{}/{}", self.resource.kind.to_lowercase(), self.object.name_any())
    }
}

impl Environment<'_> {
    pub(super) fn manage(&self) -> Result<()> {
        let Inventory { services, workloads, functions, mut left_out } = self.take_inventory()?;
        for function in &functions {
            let mode = function.object.annotations().get(MODE).map(String::as_str);
            check_mode(&function.name(), mode, self.for_functions.contains_key(MODE))?;
        }
        let listed = format!("/v1/services?namespace={}", self.namespace);
        self.client.list(&listed).context("nothing was changed")?;
        eprintln!(
            "Making a group of the Services, Deployments, StatefulSets, CronJobs and Functions in namespace {0}.\n\
             `ebb unmanage namespace/{0}` undoes that.",
            self.namespace
        );
        let mut members = self.manage_services(&services, &mut left_out)?;
        for function in &functions {
            self.annotate(function, Some(&self.for_functions))?;
            members.push(function.name());
        }
        ensure!(!members.is_empty(), "nothing there could wake a group\n{}", describe(&left_out));
        let reports = self.client.list(&listed)?;
        let managed =
            reports.iter().filter(|it| it["phase"] != "refused" && it["phase"] != "leaving");
        let fronted = BTreeSet::from_iter(managed.map(|it| text(&it["workload"])));
        for worker in workloads.iter().filter(|it| !fronted.contains(it.name().as_str())) {
            match self.manage_worker(worker)? {
                None => members.push(worker.name()),
                Some(why) => left_out.push((worker.name(), why)),
            }
        }
        let group = &self.for_functions[GROUP];
        print(&format!("Group {group}: {}\n{}", members.join(", "), describe(&left_out)));
        Ok(())
    }

    /// Which workloads have a Service is for ebb to say, so each gets the annotation. On those it does no harm.
    pub(super) fn print_edits(&self) -> Result<()> {
        let Inventory { services, workloads, functions, left_out } = self.take_inventory()?;
        let print_edit = |resource: &ApiResource, name: String, metadata: ObjectMeta| {
            let metadata =
                ObjectMeta { name: Some(name), namespace: Some(self.namespace.into()), ..metadata };
            let edit = json!({"apiVersion": resource.api_version, "kind": resource.kind, "metadata": metadata});
            serde_saphyr::to_string(&edit).map(|edit| _ = print(&format!("---\n{edit}")))
        };
        for service in &services {
            print_edit(
                &ApiResource::erase::<Service>(&()),
                service.name_any(),
                self.for_services.clone(),
            )?;
        }
        let of_workloads = workloads.iter().map(|it| (it, self.group_alone()));
        for (it, annotations) in
            of_workloads.chain(functions.iter().map(|it| (it, self.for_functions.clone())))
        {
            let metadata = ObjectMeta { annotations: Some(annotations), ..ObjectMeta::default() };
            print_edit(&it.resource, it.object.name_any(), metadata)?;
        }
        eprint!("{}", describe(&left_out));
        Ok(())
    }

    fn take_inventory(&self) -> Result<Inventory> {
        let mut left_out = Vec::new();
        let mut leave_out = |name: String, why: &str| left_out.push((name, why.to_owned()));
        let mut services =
            wait(self.cluster.api::<Service>(self.namespace).list(&ListParams::default()))?.items;
        services.retain(|service| !is_a_functions(&service.metadata));
        let mut workloads = Vec::new();
        for resource in worker_resources() {
            workloads.extend(list(&self.cluster, self.namespace, resource)?);
        }
        workloads.retain(|it| !is_a_functions(&it.object.metadata));
        let mut functions = list(&self.cluster, self.namespace, function_resource())?;
        functions.retain(|function| {
            let strategy = &function.object.data["spec"]["InvokeStrategy"]["ExecutionStrategy"];
            match strategy["MinScale"].as_u64() {
                _ if strategy["ExecutorType"] != "container" => {
                    leave_out(function.name(), "ebb is not its executor")
                }
                Some(1..) => leave_out(function.name(), "its MinScale keeps it awake"),
                _ => return true,
            }
            false
        });
        for set in list(&self.cluster, self.namespace, ApiResource::erase::<DaemonSet>(&()))? {
            leave_out(set.name(), "a DaemonSet has no replica count");
        }
        for pod in list(&self.cluster, self.namespace, ApiResource::erase::<Pod>(&()))? {
            if pod.object.owner_references().is_empty()
                && pod.object.data["status"]["phase"] == "Running"
            {
                leave_out(pod.name(), "nothing would make this pod again");
            }
        }
        Ok(Inventory { services, workloads, functions, left_out })
    }

    /// Returns the names of those that ebb accepts.
    fn manage_services(
        &self,
        services: &[Service],
        left_out: &mut Vec<(String, String)>,
    ) -> Result<Vec<String>> {
        let api = self.cluster.api::<Service>(self.namespace);
        let is_headless = |it: &&Service| {
            it.spec.as_ref().and_then(|it| it.cluster_ip.as_deref()) == Some("None")
        };
        let is_opted_out =
            |it: &&Service| it.labels().get(super::SLEEP).is_some_and(|it| it == "false");
        let mut labelled = Vec::new();
        for service in services {
            let name = format!("service/{}", service.name_any());
            if is_headless(&service) {
                left_out.push((
                    name,
                    "it is headless, so its clients connect straight to the pods, and wake nothing"
                        .into(),
                ));
            } else if is_opted_out(&service) {
                left_out.push((name, "it is labelled ebb/sleep=false".into()));
            } else {
                // An apply would remove what an earlier `ebb manage` has set on this one Service.
                let mut annotations = settings_of(service);
                annotations.extend(self.for_services.annotations.clone().unwrap_or_default());
                let own = ObjectMeta {
                    uid: service.uid(),
                    annotations: Some(annotations),
                    ..self.for_services.clone()
                };
                apply(&api, &service.name_any(), own)?;
                labelled.push((name, service));
            }
        }
        let mut members = Vec::new();
        let mut refused = Vec::new();
        for (name, service) in labelled {
            match await_outcome(self.client, &ObjectName::new(self.namespace, service.name_any()))?
            {
                Ok(_) => members.push(name),
                Err(why) => {
                    left_out.push((name, why));
                    refused.push(service.clone());
                }
            }
        }
        undo(&api, &refused)?;
        Ok(members)
    }

    /// Returns the cause, if ebb refuses it.
    fn manage_worker(&self, worker: &Candidate) -> Result<Option<String>> {
        if worker.object.labels().get(super::SLEEP).is_some_and(|it| it == "false") {
            return Ok(Some("it is labelled ebb/sleep=false".into()));
        }
        self.annotate(worker, Some(&self.group_alone()))?;
        let began = Instant::now();
        while began.elapsed() < TIMEOUT {
            let reports = self.client.list(&format!("/v1/workers?namespace={}", self.namespace))?;
            match reports.iter().find(|report| report["name"] == worker.name()) {
                Some(report) if report["phase"] == "refused" => {
                    self.annotate(worker, None)?;
                    return Ok(Some(text(&report["mistakes"][0]).to_owned()));
                }
                Some(_) => return Ok(None),
                None => std::thread::sleep(POLL),
            }
        }
        bail!("ebb has not seen the annotation on {}; see its log", worker.name())
    }

    fn group_alone(&self) -> Labels {
        self.for_functions.clone().into_iter().filter(|(key, _)| key == GROUP).collect()
    }

    fn annotate(&self, candidate: &Candidate, annotations: Option<&Labels>) -> Result<()> {
        annotate(&self.cluster, candidate, annotations)
    }
}

/// Takes off the Functions what `ebb manage` has put on them.
pub(super) fn give_back_functions(cluster: &Cluster, namespace: &str) -> Result<()> {
    let is_annotated = |it: &&Candidate| {
        it.object.managed_fields().iter().any(|entry| entry.manager.as_deref() == Some(MANAGER))
    };
    let functions = list(cluster, namespace, function_resource())?;
    functions.iter().filter(is_annotated).try_for_each(|it| annotate(cluster, it, None))
}

fn worker_resources() -> [ApiResource; 3] {
    [
        ApiResource::erase::<Deployment>(&()),
        ApiResource::erase::<StatefulSet>(&()),
        ApiResource::erase::<CronJob>(&()),
    ]
}

/// A kind that the cluster does not have counts as empty.
fn list(cluster: &Cluster, namespace: &str, resource: ApiResource) -> Result<Vec<Candidate>> {
    let api = Api::<DynamicObject>::namespaced_with(cluster.client.clone(), namespace, &resource);
    match try_wait(api.list(&ListParams::default()))? {
        Ok(objects) => Ok(objects
            .into_iter()
            .map(|object| Candidate { resource: resource.clone(), object })
            .collect()),
        Err(status) if status.code == 404 => Ok(Vec::new()),
        Err(status) => bail!("{}", status.message),
    }
}

/// Makes these the annotations that `ebb manage` owns on the object.
fn annotate(
    cluster: &Cluster,
    Candidate { resource, object }: &Candidate,
    annotations: Option<&Labels>,
) -> Result<()> {
    let namespace = object.namespace().unwrap_or_default();
    let api = Api::<DynamicObject>::namespaced_with(cluster.client.clone(), &namespace, resource);
    let metadata = ObjectMeta {
        name: Some(object.name_any()),
        uid: object.uid(),
        annotations: annotations.cloned(),
        ..ObjectMeta::default()
    };
    let edit: Value =
        json!({"apiVersion": resource.api_version, "kind": resource.kind, "metadata": metadata});
    wait(api.patch(&object.name_any(), &PatchParams::apply(MANAGER).force(), &Patch::Apply(edit)))
        .map(drop)
}

fn describe(left_out: &[(String, String)]) -> String {
    left_out.iter().map(|(name, why)| format!("Left out {name}: {why}\n")).collect()
}
