use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use ebb_core::Config;
use serde_json::json;

use super::Finding;
use crate::cli::Settings;
use crate::cli::cluster::Cluster;

/// A group, a resource and verbs.
type Rule = (&'static str, &'static str, &'static str);

const MANAGE: &str = "get list watch create patch delete";
const WHERE_FUNCTIONS_ARE: [Rule; 3] = [
    ("fission.io", "functions", "get list watch"),
    ("", "secrets", "get list watch"),
    ("", "configmaps", "get list watch"),
];
const WHERE_THEY_RUN: [Rule; 5] = [
    ("", "services", MANAGE),
    ("apps", "deployments", MANAGE),
    ("apps", "deployments/scale", "patch"),
    ("autoscaling", "horizontalpodautoscalers", MANAGE),
    ("", "pods", "list watch"),
];
const FOR_LEASES: Rule = ("fission.io", "functions", "delete");
const FOR_PATS: Rule = ("patservice.cap.io", "pats", MANAGE);
const FOR_REPLICAS: Rule = ("coordination.k8s.io", "leases", "get list watch create patch");
const EXTRAS: [Rule; 2] = [("fission.io", "functions/status", "patch"), ("", "events", "create")];

pub(super) fn check(cluster: &Cluster, settings: &Settings) -> Result<Finding> {
    let config = &settings.core;
    let (mut needed, mut extras) = (BTreeSet::new(), BTreeSet::new());
    for (home, here) in places(config) {
        needed.extend(
            WHERE_FUNCTIONS_ARE
                .into_iter()
                .chain(config.leases.as_ref().map(|_| FOR_LEASES))
                .map(|rule| (home, rule)),
        );
        needed.extend(WHERE_THEY_RUN.map(|rule| (here, rule)));
        extras.extend(EXTRAS.map(|rule| (home, rule)));
    }
    needed.extend(config.leases.iter().filter(|leases| leases.pats).map(|_| ("", FOR_PATS)));
    needed.extend(settings.election.iter().map(|it| (&*it.lease.namespace, FOR_REPLICAS)));
    let (lacking, wanting) = (refused(cluster, needed)?, refused(cluster, extras)?);
    let advice = "grant that to ebb's service account; the chart does so for its `namespaces`";
    ensure!(lacking.is_empty(), "{lacking}{advice}");
    Ok(match wanting.is_empty() {
        true => Finding::Sound("ebb has all that it needs".into()),
        false => Finding::Doubtful(format!(
            "{wanting}ebb does without, and then shows faults only in its own API and log"
        )),
    })
}

/// Where Functions are watched, each with where its pods run. `""` is everywhere.
pub(super) fn places(config: &Config) -> Vec<(&str, &str)> {
    let Some(homes) = &config.namespaces else { return vec![("", "")] };
    let elsewhere = config.default_workload_namespace.as_deref();
    homes
        .iter()
        .map(|home| (&**home, elsewhere.filter(|_| &**home == "default").unwrap_or(home)))
        .collect()
}

/// A line for each rule that is not granted in full.
fn refused(cluster: &Cluster, rules: BTreeSet<(&str, Rule)>) -> Result<String> {
    let mut lines = String::new();
    for (namespace, (group, path, verbs)) in rules {
        let (resource, subresource) = path.split_once('/').unwrap_or((path, ""));
        let mut denied = Vec::new();
        for verb in verbs.split(' ') {
            let asked = json!({"namespace": namespace, "group": group, "resource": resource, "subresource": subresource, "verb": verb});
            let review = json!({"spec": {"resourceAttributes": asked}});
            let answer = cluster.send(
                "POST",
                "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews",
                &review,
            )?;
            denied.extend((answer.success()?["status"]["allowed"] != true).then_some(verb));
        }
        if !denied.is_empty() {
            let scope = if namespace.is_empty() { "all namespaces" } else { namespace };
            lines += &format!("ebb may not {} {path} in {scope}\n", denied.join(", "));
        }
    }
    Ok(lines)
}
