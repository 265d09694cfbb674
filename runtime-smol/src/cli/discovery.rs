//! Finds a kind by its name, as the core does for `--lease-kind`.

use anyhow::{Result, anyhow, bail};
use ebb_core::api::{ApiResource, Kind, Name, Outcome, Request, Response, Verb};

use super::cluster::Cluster;

pub(super) fn find_kind(cluster: &Cluster, name: &Name) -> Result<ApiResource> {
    let mut matches = look(cluster, name, true)?;
    if matches.is_empty() {
        matches = look(cluster, name, false)?;
    }
    ApiResource::only_one(name, &Vec::from_iter(&matches))
        .cloned()
        .map_err(|problem| anyhow!(problem))
}

fn look(cluster: &Cluster, name: &Name, in_core_group: bool) -> Result<Vec<ApiResource>> {
    let request = Request::new(
        Kind::Discovered,
        None,
        Verb::Discover { names: vec![name.clone()], in_core_group },
    );
    match cluster.ask(&request, "")?.into_iter().next() {
        Some(Response::Discovered(matches)) => {
            Ok(matches.into_iter().map(|(_, kind)| kind).collect())
        }
        Some(Response::Done(Outcome::Rejected(rejection))) => bail!("{}", rejection.message),
        _ => bail!("the API server has not listed its kinds"),
    }
}
