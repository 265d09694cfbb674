//! Asks the API server whether ebb has each permission that it needs.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use ebb_core::Config;
use ebb_core::api::ObjectName;
use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec,
};
use kube::Api;
use kube::api::PostParams;

use super::Finding;
use crate::cli::cluster::{Cluster, wait};
use crate::server::Settings;

/// A group, a resource and verbs.
pub(super) type Rule = (&'static str, &'static str, &'static str);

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
const FOR_SERVICES: [Rule; 11] = [
    ("batch", "cronjobs", "get list watch patch"),
    ("", "services", "get list watch patch"),
    ("apps", "deployments", "get list watch patch"),
    ("apps", "statefulsets", "get list watch patch"),
    ("apps", "deployments/scale", "patch"),
    ("apps", "statefulsets/scale", "patch"),
    ("discovery.k8s.io", "endpointslices", MANAGE),
    ("", "pods", "list watch"),
    ("autoscaling", "horizontalpodautoscalers", "list watch"),
    ("networking.k8s.io", "networkpolicies", "list watch"),
    ("networking.k8s.io", "ingresses", "list watch"),
];
const FOR_LEASES: Rule = ("fission.io", "functions", "delete");
const FOR_PATS: Rule = ("patservice.cap.io", "pats", MANAGE);
const FOR_REPLICAS: Rule = ("coordination.k8s.io", "leases", "get list watch create patch");
/// What ebb does without if it must, where Functions are and where they run, each with the cost.
const EXTRAS_WHERE_FUNCTIONS_ARE: [(Rule, &str); 3] = [
    (("fission.io", "functions/status", "patch"), "Functions get no Ready condition"),
    (("", "events", "create"), "a fault gets no Event"),
    (
        ("fission.io", "functions/finalizers", "update"),
        "a cluster like OpenShift refuses what ebb creates",
    ),
];
const FOR_CONCURRENCY: (Rule, &str) =
    (("", "pods", "patch"), "a Deployment with ebb/concurrency keeps its pods until it sleeps");
const EXTRAS_WHERE_THEY_RUN: [(Rule, &str); 3] = [
    FOR_CONCURRENCY,
    (("", "pods", "delete"), "an idle pod waits out its drain hook"),
    (("", "events", "list"), "a volume that cannot be mounted goes unnamed"),
];

pub(super) fn check(cluster: &Cluster, settings: &Settings) -> Result<Finding> {
    let config = &settings.core;
    let mut needed = BTreeSet::new();
    let mut extras = BTreeSet::new();
    for (home, here) in namespaces(config) {
        needed.extend(
            WHERE_FUNCTIONS_ARE
                .into_iter()
                .chain(config.leases.as_ref().map(|_| FOR_LEASES))
                .map(|rule| (home, rule)),
        );
        needed.extend(WHERE_THEY_RUN.map(|rule| (here, rule)));
        extras.extend(EXTRAS_WHERE_FUNCTIONS_ARE.map(|extra| (home, extra)));
        extras.extend(EXTRAS_WHERE_THEY_RUN.map(|extra| (here, extra)));
    }
    if let Some(services) = &config.services {
        let listed = services.namespaces.iter().flatten().map(|namespace| &**namespace);
        for namespace in listed.chain(services.namespaces.is_none().then_some("")) {
            needed.extend(FOR_SERVICES.map(|rule| (namespace, rule)));
            let for_events = (("", "events", "create"), "a sleep or a wake gets no Event");
            extras.extend([for_events, FOR_CONCURRENCY].map(|extra| (namespace, extra)));
        }
    }
    needed.extend(config.leases.iter().filter(|leases| leases.pats).map(|_| ("", FOR_PATS)));
    needed.extend(settings.election.iter().map(|it| (&*it.lease.namespace, FOR_REPLICAS)));
    // With many namespaces, asking once for the whole cluster saves most of the questions.
    let rules =
        needed.iter().map(|&(_, rule)| rule).chain(extras.iter().map(|&(_, (rule, _))| rule));
    for rule in BTreeSet::from_iter(rules) {
        if refused(cluster, "", rule)?.is_none() {
            needed.retain(|&(_, it)| it != rule);
            extras.retain(|&(_, (it, _))| it != rule);
        }
    }
    let mut lacking = String::new();
    let mut wanting = String::new();
    for (namespace, rule) in needed {
        lacking.extend(refused(cluster, namespace, rule)?.map(|refusal| refusal + "\n"));
    }
    for (namespace, (rule, cost)) in extras {
        wanting.extend(
            refused(cluster, namespace, rule)?.map(|refusal| format!("{refusal}, so {cost}\n")),
        );
    }
    let unreadable =
        watched_namespaces(config).into_iter().map(|it| refused_namespace(cluster, it));
    for refusal in unreadable.collect::<Result<Vec<_>>>()?.into_iter().flatten() {
        wanting += &format!("{refusal}, so its annotations are no defaults\n");
    }
    let advice =
        "grant that to ebb's service account; the chart does so unless `grantEverywhere` is false";
    ensure!(lacking.is_empty(), "{lacking}{advice}");
    Ok(match wanting.is_empty() {
        true => Finding::Sound("ebb has all that it needs".into()),
        false => Finding::Doubtful(format!("{wanting}{advice}")),
    })
}

/// Each namespace in which Functions are watched, with the one in which their pods run. `""` stands for all.
pub(super) fn namespaces(config: &Config) -> Vec<(&str, &str)> {
    let Some(homes) = &config.namespaces else { return vec![("", "")] };
    let elsewhere = config.default_workload_namespace.as_deref();
    homes
        .iter()
        .map(|home| (&**home, if &**home == "default" { elsewhere.unwrap_or(home) } else { home }))
        .collect()
}

/// The Namespaces that ebb watches for their annotations. `""` stands for all.
fn watched_namespaces(config: &Config) -> Vec<&str> {
    match config.services.as_ref().map_or(&config.namespaces, |it| &it.namespaces) {
        _ if !config.namespace_defaults => Vec::new(),
        Some(listed) => listed.iter().map(|it| &**it).collect(),
        None => vec![""],
    }
}

fn refused_namespace(cluster: &Cluster, name: &str) -> Result<Option<String>> {
    let denied = denied_verbs(cluster, ("", name), ("", "namespaces", "list watch"))?;
    let which = if name.is_empty() { "namespaces".into() } else { format!("namespace {name}") };
    Ok((!denied.is_empty()).then(|| format!("ebb may not {} {which}", denied.join(", "))))
}

/// Says what ebb may not do, unless the rule is granted in full.
pub(super) fn refused(
    cluster: &Cluster,
    namespace: &str,
    rule: (&str, &str, &'static str),
) -> Result<Option<String>> {
    let denied = denied_verbs(cluster, (namespace, ""), rule)?;
    let scope = if namespace.is_empty() { "all namespaces" } else { namespace };
    Ok((!denied.is_empty())
        .then(|| format!("ebb may not {} {} in {scope}", denied.join(", "), rule.1)))
}

/// The same for one object.
pub(super) fn refused_by_name(
    cluster: &Cluster,
    name: &ObjectName,
    rule: Rule,
) -> Result<Option<String>> {
    let denied = denied_verbs(cluster, (&name.namespace, &name.name), rule)?;
    Ok((!denied.is_empty()).then(|| format!("ebb may not {} {} {name}", denied.join(", "), rule.1)))
}

/// An empty namespace or name stands for all.
fn denied_verbs(
    cluster: &Cluster,
    (namespace, name): (&str, &str),
    (group, path, verbs): (&str, &str, &'static str),
) -> Result<Vec<&'static str>> {
    let (resource, subresource) = path.split_once('/').unwrap_or((path, ""));
    let mut denied = Vec::new();
    for verb in verbs.split(' ') {
        let attributes = ResourceAttributes {
            namespace: Some(namespace.into()),
            name: Some(name.into()),
            group: Some(group.into()),
            resource: Some(resource.into()),
            subresource: Some(subresource.into()),
            verb: Some(verb.into()),
            ..ResourceAttributes::default()
        };
        let spec = SelfSubjectAccessReviewSpec {
            resource_attributes: Some(attributes),
            non_resource_attributes: None,
        };
        let review = SelfSubjectAccessReview { spec, ..SelfSubjectAccessReview::default() };
        let answer =
            wait(Api::all(cluster.client.clone()).create(&PostParams::default(), &review))?;
        if !answer.status.is_some_and(|status| status.allowed) {
            denied.push(verb);
        }
    }
    Ok(denied)
}
