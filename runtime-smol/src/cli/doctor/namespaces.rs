//! Checks that ebb can follow namespaces, and finds those that it would follow now.

use anyhow::{Result, ensure};
use ebb_core::Config;

use super::Finding;
use super::permissions::{Rule, refused};
use crate::cli::cluster::Cluster;
use crate::cli::namespaces::with_present_members;

const FOR_SELECTOR: Rule = ("", "namespaces", "list watch");
const FOR_CLAIMS: Rule = ("", "namespaces", "list watch patch");
const FOR_TENANTS: Rule = ("fission.io", "fissiontenants", "list watch");

/// This names those namespaces in `config`, so that the other checks cover them.
pub(super) fn check(cluster: &Cluster, config: &mut Config) -> Result<Finding> {
    let follows = config.follows.clone().unwrap_or_default();
    let for_namespaces =
        config.services.as_ref().map(|_| FOR_CLAIMS).or(follows.selector.map(|_| FOR_SELECTOR));
    let mut lacking = String::new();
    for rule in for_namespaces.into_iter().chain(follows.fission_tenants.then_some(FOR_TENANTS)) {
        lacking.extend(refused(cluster, "", rule)?.map(|refusal| refusal + "\n"));
    }
    ensure!(lacking.is_empty(), "{lacking}grant that to ebb's service account with a ClusterRole");

    let named = count(config);
    *config = with_present_members(cluster, config.clone())?;
    Ok(match count(config) - named {
        0 => Finding::Doubtful("none is selected, or is a tenant, at the moment".into()),
        count => Finding::Sound(format!("ebb follows {count} at the moment")),
    })
}

fn count(config: &Config) -> usize {
    let named = config.services.as_ref().map_or(&config.namespaces, |it| &it.namespaces);
    named.iter().flatten().count()
}
