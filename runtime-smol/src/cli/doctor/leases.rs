//! Checks the kinds that leases may hold, and the store in the cluster's API.

use anyhow::{Result, ensure};
use ebb_core::LeaseConfig;
use ebb_core::api::{Name, ObjectName};

use super::Finding;
use super::permissions::{refused, refused_by_name};
use crate::cli::cluster::Cluster;
use crate::cli::discovery::find_kind;

const ADVICE: &str = "grant that to ebb's service account, as the chart does";

pub(super) fn check_kinds(cluster: &Cluster, leases: &LeaseConfig) -> Result<Finding> {
    let (mut found, mut faults) = (Vec::new(), Vec::new());
    for name in &leases.kinds {
        match check_kind(cluster, leases, name) {
            Ok(kind) => found.push(kind),
            Err(error) => faults.push(format!("{error:#}")),
        }
    }
    ensure!(faults.is_empty(), "{}", faults.join("\n"));
    Ok(Finding::Sound(format!("a lease can hold {}", found.join(", "))))
}

pub(super) fn check_store(cluster: &Cluster, name: &ObjectName) -> Result<Finding> {
    let mut refusals = Vec::new();
    for rule @ (group, resource, _) in
        [("coordination.k8s.io", "leases", "list watch create"), ("", "configmaps", "create")]
    {
        refusals.extend(refused(cluster, &name.namespace, rule)?);
        refusals.extend(refused_by_name(cluster, name, (group, resource, "get patch"))?);
    }
    ensure!(refusals.is_empty(), "{}\n{ADVICE}", refusals.join("\n"));
    Ok(Finding::Sound(format!("ebb may keep the leases in the Lease and the ConfigMap {name}")))
}

fn check_kind(cluster: &Cluster, leases: &LeaseConfig, name: &Name) -> Result<String> {
    let kind = find_kind(cluster, name)?;
    ensure!(
        &*kind.kind != "CustomResourceDefinition",
        "no lease holds a CRD, because all of its objects would go with it"
    );
    let named = leases.namespaces.as_ref().filter(|_| kind.namespaced);
    for namespace in named.map_or(vec![""], |named| named.iter().map(|it| &**it).collect()) {
        let refusal =
            refused(cluster, namespace, (kind.group(), &kind.plural, "list watch delete"))?;
        ensure!(refusal.is_none(), "{}; {ADVICE}", refusal.unwrap_or_default());
    }
    Ok(kind.to_string())
}
