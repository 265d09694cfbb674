//! `ebb doctor`. It changes nothing.

mod autoscaling;
mod etcd;
mod network;
mod permissions;

use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use ebb_core::api::{Kind, Request, Verb};

use super::Settings;
use super::cluster::{Cluster, Kubeconfig};
use super::output::{print, text};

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
    let (core, functions, pats) = (&settings.core, settings.runs_functions(), settings.runs_pats());
    let kubeconfig = Kubeconfig { context: None, kubeconfig: settings.kubeconfig.clone() };
    match settings.needs_kubernetes().then(|| reach(&kubeconfig)) {
        None => {}
        Some(Err(error)) => report("Kubernetes", Err(error)),
        Some(Ok((cluster, release))) => {
            report("Kubernetes", Ok(Finding::Sound(release)));
            for (kind, _) in
                [(Kind::Function, functions), (Kind::Pat, pats)].iter().filter(|it| it.1)
            {
                report(&format!("{kind} CRD"), check_crd(&cluster, *kind));
            }
            report("Permissions", permissions::check(&cluster, &settings));
            if functions {
                report("Autoscaling", autoscaling::check(&cluster, core));
            }
            if settings.gateway.is_some() {
                report("Pod network", network::check(&cluster, core));
            }
        }
    }
    if let Some((access, leases)) = etcd.zip(core.leases.as_ref()) {
        report("etcd", etcd::check(access, leases));
    }
    if failed { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}

fn reach(kubeconfig: &Kubeconfig) -> Result<(Cluster, String)> {
    let cluster = Cluster::connect(kubeconfig)?;
    let version = cluster.get("/version").and_then(super::cluster::Reply::success);
    let version = version.context("check the kubeconfig, and that the API server runs")?;
    let release = text(&version["gitVersion"]).to_owned();
    let minor =
        release.strip_prefix("v1.").and_then(|rest| rest.split('.').next()?.parse::<u32>().ok());
    ensure!(
        minor.is_none_or(|minor| minor >= 30),
        "the cluster runs {release}; upgrade it to 1.30 or later"
    );
    Ok((cluster, release))
}

/// Goes by discovery, which needs no permission.
fn check_crd(cluster: &Cluster, kind: Kind) -> Result<Finding> {
    let all = Request::new(kind, None, Verb::Create { object: ().into() }).path();
    let group = all.rsplit_once('/').map_or("", |(group, _)| group);
    let reply = cluster.get(group)?;
    let resources =
        if reply.status == 404 { ().into() } else { reply.success()?["resources"].take() };
    let served =
        resources.as_array().is_some_and(|all| all.iter().any(|it| it["name"] == kind.plural()));
    let argument = kind.to_string().to_lowercase();
    ensure!(served, "it is missing; install it with `ebb crd {argument} | kubectl create -f -`");
    Ok(Finding::Sound("it is served".into()))
}
