//! Gives Services back without ebb's help, in the order that ebb itself follows. If ebb runs, it takes the
//! same steps meanwhile, so each step here looks at the present state and skips what has been done.

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use ebb_core::api::Name;
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::apps::v1::{Deployment, StatefulSet};
use k8s_openapi::api::batch::v1::CronJob;
use k8s_openapi::api::core::v1::Service;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::api::{DeleteParams, ListParams, ObjectMeta, Patch, PatchParams};
use kube::{Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{MANAGER, SLEEP, apply, is_a_functions, is_service_of_function_name};
use crate::cli::cluster::{Cluster, try_wait, wait};
use crate::cli::function::subject::PROXIED;
use crate::cli::output::print;
use crate::cli::policy::GROUP;

const ADDED_KEY: &str = "ebb/added-key";
const ASLEEP: &str = "ebb/asleep";
const HISTORY: &str = "ebb/history";
const POLL: Duration = Duration::from_millis(500);
const PAGE_SIZE: u32 = 500;
/// How often a workload is read again after it has changed under a write.
const CONFLICTS_MAX: usize = 10;

pub(super) struct GiveBack<'a> {
    pub(super) cluster: &'a Cluster,
    /// An empty name stands for all.
    pub(super) namespaces: &'a [Name],
    /// This is `None` for all Services.
    pub(super) names: Option<&'a [Name]>,
    pub(super) timeout: Duration,
    pub(super) proxy_lag: Duration,
}

/// A namespace and a name.
type Key = (String, String);

/// A namespaced kind that k8s-openapi has a type for.
trait Kind:
    Resource<Scope = NamespaceResourceScope, DynamicType = ()>
    + Clone
    + Debug
    + DeserializeOwned
    + Serialize
{
}

impl Kind for Service {}
impl Kind for EndpointSlice {}
impl Kind for Deployment {}
impl Kind for StatefulSet {}
impl Kind for CronJob {}

impl GiveBack<'_> {
    /// A Service that cannot be given back must not keep the others waiting, so failures are reported at the end.
    pub(super) fn run(&self) -> Result<()> {
        let mut services = self.find_services()?;
        services.retain(|service| !is_service_of_function_name(&service.metadata));
        let mut failures = Vec::new();
        let mut succeeds = |result: Result<()>| {
            result.map_err(|error| failures.push(format!("{error:#}"))).is_ok()
        };
        services.retain(|service| succeeds(self.remove_label(service)));
        let mut expects_pods = BTreeSet::new();
        succeeds(self.wake_all::<Deployment>(&services, &mut expects_pods));
        succeeds(self.wake_all::<StatefulSet>(&services, &mut expects_pods));
        if self.names.is_none() {
            succeeds(self.wake_all::<CronJob>(&[], &mut expects_pods));
        }
        services.retain(|service| succeeds(self.remove_key(service)));
        self.await_pods(expects_pods)?;

        let keys = BTreeSet::from_iter(services.iter().map(key_of));
        let mut slices = self.list::<EndpointSlice>()?;
        slices.retain(|slice| is_ebbs(slice) && keys.contains(&service_of(slice)));
        if !slices.is_empty() {
            std::thread::sleep(self.proxy_lag);
            slices.retain(|slice| succeeds(self.patch(slice, &json!({"endpoints": []}))));
            std::thread::sleep(self.proxy_lag);
            slices.iter().for_each(|slice| _ = succeeds(self.delete(slice)));
        }
        for (namespace, name) in keys {
            print(&format!("service {namespace}/{name} is given back\n"));
        }
        ensure!(
            failures.is_empty(),
            "not everything could be given back:\n{}",
            failures.join("\n")
        );
        Ok(())
    }

    /// Without ebb these would lead to addresses that other pods may get. The next ebb makes them again.
    pub(super) fn delete_services_of_functions(&self) -> Result<()> {
        let services = self.list::<Service>()?;
        services
            .iter()
            .filter(|it| is_service_of_function_name(&it.metadata))
            .try_for_each(|it| self.delete(it))
    }

    /// Checks that the namespace can be read.
    pub(super) fn probe(cluster: &Cluster, namespace: &str) -> Result<()> {
        wait(cluster.api::<Service>(namespace).list(&ListParams::default().limit(1))).map(drop)
    }

    fn find_services(&self) -> Result<Vec<Service>> {
        if let (Some(names), [namespace]) = (self.names, self.namespaces) {
            return names.iter().map(|name| wait(self.cluster.api(namespace).get(name))).collect();
        }
        let with_slices =
            BTreeSet::from_iter(self.list()?.iter().filter(|slice| is_ebbs(slice)).map(service_of));
        let mut services = self.list::<Service>()?;
        services.retain(|it| {
            is_labelled(it)
                || has_key(it)
                || it.annotations().contains_key(ADDED_KEY)
                || with_slices.contains(&key_of(it))
        });
        Ok(services)
    }

    fn remove_label(&self, service: &Service) -> Result<()> {
        if service.managed_fields().iter().any(|entry| entry.manager.as_deref() == Some(MANAGER)) {
            let (namespace, name) = key_of(service);
            apply(
                &self.cluster.api(&namespace),
                &name,
                ObjectMeta { uid: service.uid(), ..ObjectMeta::default() },
            )?;
        }
        if is_labelled(service) {
            self.patch(service, &json!({"metadata": {"labels": {SLEEP: null}}}))
        } else {
            Ok(())
        }
    }

    fn remove_key(&self, service: &Service) -> Result<()> {
        if has_key(service) && !service.annotations().contains_key(ADDED_KEY) {
            eprintln!(
                "warning: ebb did not add {PROXIED} to the selector of Service {}; remove it from your manifest too",
                service.name_any()
            );
        }
        self.patch(service, &json!({"metadata": {"annotations": {ADDED_KEY: null}}, "spec": {"selector": {PROXIED: null}}}))
    }

    /// Wakes the workloads of one kind, and notes which Services are to have pods.
    fn wake_all<K: Kind>(
        &self,
        services: &[Service],
        expects_pods: &mut BTreeSet<Key>,
    ) -> Result<()> {
        let mut outcome = Ok(());
        for workload in self.list::<K>()? {
            let spec = &json!(workload)["spec"];
            let labels = &spec["template"]["metadata"]["labels"];
            let selecting = Vec::from_iter(
                services
                    .iter()
                    .filter(|it| it.namespace() == workload.namespace() && selects(it, labels)),
            );
            if self.names.is_none() {
                outcome = self.leave_group(&workload).and(outcome);
            }
            let is_asleep = workload.annotations().contains_key(ASLEEP);
            let is_given_back = self.names.is_none() || !selecting.is_empty();
            if is_asleep && is_given_back {
                outcome = self.wake(workload.clone()).and(outcome);
            }
            if is_given_back
                && workload.annotations().contains_key(HISTORY)
                && !is_a_functions(workload.meta())
            {
                outcome = self
                    .patch(&workload, &json!({"metadata": {"annotations": {HISTORY: null}}}))
                    .and(outcome);
            }
            if is_asleep || spec["replicas"] != 0 {
                expects_pods.extend(selecting.into_iter().map(key_of));
            }
        }
        outcome
    }

    fn leave_group<K: Kind>(&self, workload: &K) -> Result<()> {
        let is_labelled =
            workload.labels().get(SLEEP).is_some_and(|it| it.eq_ignore_ascii_case("true"));
        if is_a_functions(workload.meta())
            || !(is_labelled || workload.annotations().contains_key(GROUP))
        {
            return Ok(());
        }
        let mut patch = json!({"metadata": {"annotations": {GROUP: null}}});
        if is_labelled {
            patch["metadata"]["labels"] = json!({SLEEP: null});
        }
        self.patch(workload, &patch)
    }

    fn wake<K: Kind>(&self, mut workload: K) -> Result<()> {
        let (namespace, name) = key_of(&workload);
        let api = self.cluster.api::<K>(&namespace);
        for _ in 0..CONFLICTS_MAX {
            let Some(record) = workload.annotations().get(ASLEEP) else { return Ok(()) };
            let version = workload.resource_version();
            let written = if json!(workload)["spec"]["replicas"] == 0 {
                let replicas =
                    serde_json::from_str::<Value>(record).unwrap_or_default()["replicas"]
                        .as_u64()
                        .unwrap_or(1)
                        .max(1);
                let patch = json!({"metadata": {"resourceVersion": version}, "spec": {"replicas": replicas}});
                try_wait(api.patch_scale(&name, &as_ebb(), &Patch::Merge(patch)))?.map(drop)
            } else {
                let mut patch = json!({"metadata": {"resourceVersion": version, "annotations": {ASLEEP: null}}});
                if json!(workload)["spec"]["suspend"] == true {
                    patch["spec"] = json!({"suspend": false});
                }
                try_wait(api.patch(&name, &as_ebb(), &Patch::Merge(patch)))?.map(drop)
            };
            if let Err(status) = written {
                ensure!(matches!(status.code, 404 | 409), "{}", status.message);
            }
            match wait(api.get_opt(&name))? {
                Some(newer) => workload = newer,
                None => return Ok(()),
            }
        }
        bail!("{} {namespace}/{name} keeps changing, and may still be asleep", K::kind(&()))
    }

    fn await_pods(&self, mut waiting: BTreeSet<Key>) -> Result<()> {
        let began = Instant::now();
        while !waiting.is_empty() {
            for slice in self.list::<EndpointSlice>()?.iter().filter(|slice| !is_ebbs(slice)) {
                let endpoints = &json!(slice)["endpoints"];
                if endpoints
                    .as_array()
                    .into_iter()
                    .flatten()
                    .any(|it| it["conditions"]["ready"] != false)
                {
                    waiting.remove(&service_of(slice));
                }
            }
            if began.elapsed() >= self.timeout {
                waiting.iter().for_each(|(namespace, name)| {
                    eprintln!("warning: Service {namespace}/{name} has no ready pod yet")
                });
                break;
            }
            std::thread::sleep(POLL);
        }
        Ok(())
    }

    fn list<K: Kind>(&self) -> Result<Vec<K>> {
        let mut all = Vec::new();
        for namespace in self.namespaces {
            let mut params = ListParams::default().limit(PAGE_SIZE);
            loop {
                let page = wait(self.cluster.api::<K>(namespace).list(&params))?;
                all.extend(page.items);
                params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
                if params.continue_token.is_none() {
                    break;
                }
            }
        }
        Ok(all)
    }

    /// An object that has gone needs no change.
    fn patch<K: Kind>(&self, object: &K, patch: &Value) -> Result<()> {
        let (namespace, name) = key_of(object);
        unless_gone(try_wait(self.cluster.api::<K>(&namespace).patch(
            &name,
            &as_ebb(),
            &Patch::Merge(patch),
        ))?)
    }

    fn delete<K: Kind>(&self, object: &K) -> Result<()> {
        let (namespace, name) = key_of(object);
        unless_gone(try_wait(
            self.cluster.api::<K>(&namespace).delete(&name, &DeleteParams::default()),
        )?)
    }
}

fn unless_gone<T>(answer: Result<T, Box<kube::core::Status>>) -> Result<()> {
    match answer {
        Err(status) if status.code != 404 => bail!("{}", status.message),
        _ => Ok(()),
    }
}

/// A running ebb would take a write under any other name for that of a program that is fighting it.
fn as_ebb() -> PatchParams {
    PatchParams { field_manager: Some("ebb".into()), ..PatchParams::default() }
}

fn key_of(object: &impl Resource) -> Key {
    (object.namespace().unwrap_or_default(), object.name_any())
}

fn service_of(slice: &EndpointSlice) -> Key {
    (
        slice.namespace().unwrap_or_default(),
        slice.labels().get("kubernetes.io/service-name").cloned().unwrap_or_default(),
    )
}

fn is_ebbs(slice: &EndpointSlice) -> bool {
    slice
        .labels()
        .get("endpointslice.kubernetes.io/managed-by")
        .is_some_and(|manager| manager == "ebb")
}

fn is_labelled(service: &Service) -> bool {
    service.labels().get(SLEEP).is_some_and(|value| !value.eq_ignore_ascii_case("false"))
}

fn has_key(service: &Service) -> bool {
    service
        .spec
        .iter()
        .flat_map(|spec| &spec.selector)
        .any(|selector| selector.contains_key(PROXIED))
}

/// A pod has some labels that its template lacks, such as its own name, and they are left out of the comparison.
fn selects(service: &Service, template_labels: &Value) -> bool {
    let selector = service.spec.iter().flat_map(|spec| &spec.selector).flatten();
    let mut pairs = selector.filter(|(key, _)| *key != PROXIED).peekable();
    let is_of_pod = |key: &str| {
        key.starts_with("statefulset.kubernetes.io/")
            || key.starts_with("apps.kubernetes.io/")
            || key.ends_with("-hash")
    };
    pairs.peek().is_some()
        && pairs.all(|(key, value)| template_labels[key] == **value || is_of_pod(key))
}
