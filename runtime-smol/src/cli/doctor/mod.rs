//! `ebb doctor` checks what `ebb serve` would need with the same settings. It changes nothing.

mod autoscaling;
mod etcd;
mod leases;
mod namespaces;
mod network;
mod permissions;

use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use ebb_core::api::Kind;

use super::cluster::{Cluster, Kubeconfig, try_wait, wait};
use super::output::print;
use crate::server::Settings;

/// Selects the objects that belong to container functions.
const FUNCTION_OBJECTS: &str = "executorType=container";

/// How a check that did not fail went.
enum Finding {
    Sound(String),
    /// ebb runs all the same, or it could not be checked.
    Doubtful(String),
}

pub(super) fn run(mut settings: Settings) -> ExitCode {
    let mut failed = false;
    let mut report = |subject: &str, finding: Result<Finding>| {
        let (mark, words) = match finding {
            Ok(Finding::Sound(words)) => ("ok", words),
            Ok(Finding::Doubtful(words)) => ("note", words),
            Err(error) => ("FAILED", format!("{error:#}")),
        };
        failed |= mark == "FAILED";
        print(&format!("{mark:8}{subject:14}{}\n", words.replace('\n', &format!("\n{:22}", ""))));
    };
    let etcd = settings.etcd.take();
    let functions = settings.runs_functions();
    let pats = settings.runs_pats();
    let kubeconfig = Kubeconfig { context: None, kubeconfig: settings.kubeconfig.clone() };
    match settings.needs_kubernetes().then(|| reach(&kubeconfig)) {
        None => {}
        Some(Err(error)) => report("Kubernetes", Err(error)),
        Some(Ok((cluster, release))) => {
            report("Kubernetes", Ok(Finding::Sound(release)));
            if functions {
                report("Function CRD", check_crd(&cluster, Kind::Function, "fission.io/v1"));
            }
            if pats {
                report("Pat CRD", check_crd(&cluster, Kind::Pat, "patservice.cap.io/v1"));
            }
            if settings.core.follows.is_some() {
                report("Namespaces", namespaces::check(&cluster, &mut settings.core));
            }
            let core = &settings.core;
            report("Permissions", permissions::check(&cluster, &settings));
            if let Some(name) = core.leases.as_ref().and_then(|it| it.in_kubernetes.as_ref()) {
                report("Lease store", leases::check_store(&cluster, name));
            }
            if let Some(config) = core.leases.as_ref().filter(|it| !it.kinds.is_empty()) {
                report("Lease kinds", leases::check_kinds(&cluster, config));
            }
            if functions {
                report("Autoscaling", autoscaling::check(&cluster, core));
            }
            if settings.gateway.is_some() {
                report("Pod network", network::check(&cluster, core));
            }
        }
    }
    if let Some((access, leases)) = etcd.zip(settings.core.leases.as_ref()) {
        report("etcd", etcd::check(access, leases));
    }
    if failed { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}

fn reach(kubeconfig: &Kubeconfig) -> Result<(Cluster, String)> {
    let cluster = Cluster::connect(kubeconfig)?;
    let version = wait(cluster.client.apiserver_version());
    let release =
        version.context("check the kubeconfig, and that the API server runs")?.git_version;
    let minor =
        release.strip_prefix("v1.").and_then(|rest| rest.split('.').next()?.parse::<u32>().ok());
    ensure!(
        minor.is_none_or(|minor| minor >= 30),
        "the cluster runs {release}; upgrade it to 1.30 or later"
    );
    Ok((cluster, release))
}

/// Goes by discovery, which needs no permission.
fn check_crd(cluster: &Cluster, kind: Kind, api_version: &str) -> Result<Finding> {
    let served = match try_wait(cluster.client.list_api_group_resources(api_version))? {
        Ok(group) => group.resources.iter().any(|it| it.name == kind.plural()),
        Err(status) if status.code == 404 => false,
        Err(status) => anyhow::bail!("{}", status.message),
    };
    let argument = kind.to_string().to_lowercase();
    ensure!(served, "it is missing; install it with `ebb crd {argument} | kubectl create -f -`");
    Ok(Finding::Sound("it is served".into()))
}
