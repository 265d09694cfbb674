//! `ebb unmanage` takes Services back from ebb. The chart's uninstall hooks run it too.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::builder::BoolishValueParser;
use ebb_core::api::Name;
use ebb_core::{FollowConfig, LabelSelector};
use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::api::{DynamicObject, ListParams, Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde_json::json;

use super::give_back::GiveBack;
use super::namespace::give_back_functions;
use super::{Scope, scope, services_or_namespace};
use crate::cli::cluster::{Cluster, Kubeconfig, try_wait};
use crate::cli::function::place::function_resource;
use crate::cli::namespaces;
use crate::cli::output::print;
use crate::cli::values::name;

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  ebb unmanage service/grafana\n  ebb unmanage namespace/pr-42\n  ebb unmanage --all -A"
)]
#[group(skip)]
#[command(group = clap::ArgGroup::new("whole_namespace").multiple(true))]
pub(crate) struct Arguments {
    /// service/NAME, or namespace/NAME for all that is in it
    #[arg(value_name = "KIND/NAME", value_parser = scope, required_unless_present = "whole_namespace", conflicts_with = "whole_namespace")]
    names: Vec<Scope>,
    /// Every Service, worker and CronJob of the namespace that is labelled, or has anything of ebb's on it
    #[arg(long, group = "whole_namespace")]
    all: bool,
    /// With --all, repeat it for several [default: that of the kubeconfig's context, or else default]
    #[arg(long, short, value_name = "NS", value_delimiter = ',', value_parser = name)]
    namespace: Vec<Name>,
    /// With --all, those of every namespace
    #[arg(long, short = 'A', requires = "whole_namespace", conflicts_with = "namespace", value_parser = BoolishValueParser::new())]
    all_namespaces: bool,
    /// With --all, those of the namespaces with these labels
    #[arg(
        long,
        value_name = "SELECTOR",
        requires = "whole_namespace",
        conflicts_with = "all_namespaces"
    )]
    namespace_selector: Option<LabelSelector>,
    /// With --all, those of the namespaces of Fission's tenants
    #[arg(long, requires = "whole_namespace", conflicts_with = "all_namespaces")]
    fission_tenants: bool,
    /// With --all, those of the namespaces whose annotation ebb/managed-by has this value, which is then removed
    #[arg(
        long,
        value_name = "NAME",
        requires = "whole_namespace",
        conflicts_with = "all_namespaces"
    )]
    managed_by: Option<String>,
    /// With --managed-by, remove that annotation even where nothing is given back
    #[arg(long, group = "whole_namespace", requires = "managed_by")]
    withdraw_claims: bool,
    /// With --all, leave out the namespaces with these labels; repeat it for several
    #[arg(long, value_name = "SELECTOR", requires = "whole_namespace")]
    except: Vec<LabelSelector>,
    /// Once ebb is uninstalled, set Ready to False on the namespace's Functions
    #[arg(long, group = "whole_namespace")]
    functions: bool,
    /// Once ebb has stopped managing Services, delete those that it has made for the namespace's Functions
    #[arg(long, group = "whole_namespace")]
    function_services: bool,
    /// How long to wait for the woken pods, before ebb leaves the path all the same
    #[arg(long, value_name = "DURATION", default_value = "3m", value_parser = humantime::parse_duration)]
    timeout: Duration,
    /// How long kube-proxy and ingress controllers may take to act on a change to an EndpointSlice
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = humantime::parse_duration)]
    proxy_lag: Duration,
    #[command(flatten)]
    kubeconfig: Kubeconfig,
}

impl Arguments {
    pub(super) fn run(mut self) -> Result<()> {
        let named = services_or_namespace(&self.names)?;
        if let Err(namespace) = &named {
            self.all = true;
            self.namespace = vec![namespace.clone()];
        }
        ensure!(
            self.names.is_empty() || self.namespace.len() <= 1,
            "several namespaces need --all"
        );
        let cluster = Cluster::connect(&self.kubeconfig)?;
        let mut claimed = match &self.managed_by {
            Some(holder) => namespaces::claimed_by(&cluster, holder)?,
            None => Vec::new(),
        };
        self.namespace = self.namespaces(&cluster, &claimed)?;
        if self.namespace.is_empty() {
            eprintln!("warning: no namespace matches, so nothing is changed");
        }
        claimed.retain(|it| self.withdraw_claims || (self.all && self.namespace.contains(it)));
        // One namespace that has been deleted, with the role in it, must not strand the workloads of the others.
        let mut outcome = Ok(());
        self.namespace.retain(|namespace| {
            GiveBack::probe(&cluster, namespace).map_err(|error| outcome = Err(error)).is_ok()
        });
        if self.namespace.is_empty() {
            return outcome.and_then(|()| withdraw_claims(&cluster, &claimed));
        }
        let names = if self.all { None } else { named.as_deref().ok() };
        let give_back = GiveBack {
            cluster: &cluster,
            namespaces: &self.namespace,
            names,
            timeout: self.timeout,
            proxy_lag: self.proxy_lag,
        };
        if self.all || !self.names.is_empty() {
            outcome = give_back.run().and(outcome);
        }
        if let Err(namespace) = &named {
            outcome = give_back_functions(&cluster, namespace).and(outcome);
        }
        if self.function_services {
            outcome = give_back.delete_services_of_functions().and(outcome);
        }
        if self.functions {
            self.namespace.iter().try_for_each(|namespace| mark_functions(&cluster, namespace))?;
        }
        outcome.and_then(|()| withdraw_claims(&cluster, &claimed))
    }

    /// `""` stands for all.
    fn namespaces(&self, cluster: &Cluster, claimed: &[Name]) -> Result<Vec<Name>> {
        let mut all = BTreeSet::from_iter(self.namespace.iter().chain(claimed).cloned());
        if let Some(selector) = &self.namespace_selector {
            all.extend(namespaces::selected(cluster, selector, self.managed_by.as_deref())?);
        }
        if self.fission_tenants {
            all.extend(namespaces::of_tenants(cluster)?);
        }
        let is_searched =
            self.namespace_selector.is_some() || self.fission_tenants || self.managed_by.is_some();
        if self.all_namespaces {
            all.insert("".into());
        } else if all.is_empty() && !is_searched {
            all.insert(self.kubeconfig.load()?.default_namespace.into());
        }
        self.except
            .iter()
            .try_fold(Vec::from_iter(all), |rest, it| namespaces::except(cluster, &rest, it))
    }
}

/// This comes last, so that after a failure the same command finds the same namespaces.
fn withdraw_claims(cluster: &Cluster, namespaces: &[Name]) -> Result<()> {
    let patch =
        Patch::Merge(json!({"metadata": {"annotations": {FollowConfig::MANAGED_BY: null}}}));
    let api = Api::<Namespace>::all(cluster.client.clone());
    for name in namespaces {
        if let Err(status) = try_wait(api.patch(name, &PatchParams::default(), &patch))? {
            ensure!(status.code == 404, "{}", status.message);
        }
    }
    Ok(())
}

/// A Function that sleeps says Ready, which is wrong once nothing can wake it. The next ebb writes the condition afresh.
fn mark_functions(cluster: &Cluster, namespace: &str) -> Result<()> {
    let resource = function_resource();
    let api = |namespace: &str| match namespace {
        "" => Api::<DynamicObject>::all_with(cluster.client.clone(), &resource),
        _ => Api::namespaced_with(cluster.client.clone(), namespace, &resource),
    };
    let functions = match try_wait(api(namespace).list(&ListParams::default()))? {
        Ok(functions) => functions,
        Err(status) if status.code == 404 => return Ok(()),
        Err(status) => anyhow::bail!("{}", status.message),
    };
    let unavailable = json!(Condition {
        type_: "Ready".into(),
        status: "False".into(),
        reason: "Uninstalled".into(),
        message: "ebb has been uninstalled, so nothing wakes this function or serves its URL"
            .into(),
        last_transition_time: Time(k8s_openapi::jiff::Timestamp::try_from(
            std::time::SystemTime::now()
        )?),
        observed_generation: None,
    });
    for mut function in functions {
        let is_ebbs = function.data["spec"]["InvokeStrategy"]["ExecutionStrategy"]["ExecutorType"]
            == "container";
        let name = function.name_any();
        let api = api(&function.namespace().unwrap_or_default());
        let has_phase = function.data["status"]["phase"].is_string();
        let Some(conditions) =
            function.data.pointer_mut("/status/conditions").and_then(|it| it.as_array_mut())
        else {
            continue;
        };
        let Some(ready) = conditions.iter_mut().find(|it| is_ebbs && it["type"] == "Ready") else {
            continue;
        };
        *ready = unavailable.clone();
        let mut status = if has_phase {
            json!({"phase": "Unknown", "replicas": null, "url": null})
        } else {
            json!({})
        };
        status["conditions"] = json!(conditions);
        let patch = Patch::Merge(json!({"status": status}));
        match try_wait(api.patch_status(&name, &PatchParams::default(), &patch))? {
            Ok(_) => _ = print(&format!("function {name} is marked as not ready\n")),
            Err(status) => ensure!(status.code == 404, "{}", status.message),
        }
    }
    Ok(())
}
