//! Finds the namespaces that a running ebb would follow, for the commands that look at the cluster once.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use ebb_core::api::{Kind, Name};
use ebb_core::{Config, FollowConfig, LabelSelector};
use k8s_openapi::api::core::v1::Namespace;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams};
use kube::{Api, ResourceExt};

use super::cluster::{Cluster, wait};

/// The same settings, with the namespaces that would be followed at this moment named in them.
pub(super) fn with_present_members(cluster: &Cluster, mut config: Config) -> Result<Config> {
    let Some(follows) = config.follows.take() else { return Ok(config) };
    let mut members = BTreeSet::new();
    if let Some(selector) = &follows.selector {
        members.extend(selected(cluster, selector, None)?);
    }
    if follows.fission_tenants {
        members.extend(of_tenants(cluster)?);
    }
    let of_services = config.services.as_mut().map(|it| &mut it.namespaces);
    let of_functions = follows.functions.then_some(&mut config.namespaces);
    for named in of_services.into_iter().chain(of_functions).flatten() {
        named.extend(members.iter().cloned());
    }
    Ok(config)
}

/// With a `holder`, the namespaces that another ebb has claimed are left out.
pub(super) fn selected(
    cluster: &Cluster,
    selector: &LabelSelector,
    holder: Option<&str>,
) -> Result<Vec<Name>> {
    names(cluster, &ListParams::default().labels(&selector.to_string()), |it| {
        holder.zip(claim_on(it)).is_none_or(|(own, found)| own == found)
    })
}

fn claim_on(namespace: &Namespace) -> Option<&str> {
    namespace.annotations().get(FollowConfig::MANAGED_BY).map(String::as_str)
}

/// The namespaces that the ebb of this name has claimed.
pub(super) fn claimed_by(cluster: &Cluster, holder: &str) -> Result<Vec<Name>> {
    names(cluster, &ListParams::default(), |it| claim_on(it) == Some(holder))
}

/// Those of the namespaces that the selector does not match. `""` stands for all.
pub(super) fn except(
    cluster: &Cluster,
    namespaces: &[Name],
    selector: &LabelSelector,
) -> Result<Vec<Name>> {
    let unselected = |namespace: &Name| {
        // With this field selector, a role can grant the list of one Namespace by its name.
        let params = match &**namespace {
            "" => ListParams::default(),
            name => ListParams::default().fields(&format!("metadata.name={name}")),
        };
        names(cluster, &params, |it| !selector.matches(it.labels()))
    };
    Ok(namespaces.iter().map(unselected).collect::<Result<Vec<_>>>()?.concat())
}

fn names(
    cluster: &Cluster,
    params: &ListParams,
    keep: impl Fn(&Namespace) -> bool,
) -> Result<Vec<Name>> {
    let all = wait(Api::<Namespace>::all(cluster.client.clone()).list(params))
        .context("cannot list namespaces")?;
    Ok(all.iter().filter(|it| keep(it)).map(|it| it.name_any().into()).collect())
}

pub(super) fn of_tenants(cluster: &Cluster) -> Result<Vec<Name>> {
    let kind = GroupVersionKind::gvk("fission.io", "v1", "FissionTenant");
    let resource = ApiResource::from_gvk_with_plural(&kind, Kind::FissionTenant.plural());
    let api = Api::<DynamicObject>::all_with(cluster.client.clone(), &resource);
    let tenants =
        wait(api.list(&ListParams::default())).context("cannot list Fission's tenants")?;
    let live = tenants.iter().filter(|it| it.metadata.deletion_timestamp.is_none());
    Ok(live.filter_map(|it| it.data["spec"]["namespace"].as_str()).map(Name::from).collect())
}
