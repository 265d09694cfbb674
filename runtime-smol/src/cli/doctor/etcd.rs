//! Checks that each member of etcd lets ebb read and write what it needs to.

use anyhow::{Result, bail};
use ebb_core::LeaseConfig;
use ebb_core::etcd::{Reply, Request};

use super::Finding;
use crate::clients::etcd::{Access, Etcd};

pub(super) fn check(mut access: Access, leases: &LeaseConfig) -> Result<Finding> {
    let endpoints = std::mem::take(&mut access.endpoints);
    let leader = format!("{}/leader", leases.prefix);
    let mut prefixes = vec![leader.clone()];
    if leases.yuanrong || leases.pats {
        prefixes.push(format!("{}/sn/instance/", leases.az_prefix));
    }
    if leases.yuanrong {
        prefixes.extend(["/sn/lease/", "/faas/state/recover/faasmanager"].map(str::to_owned));
    }

    let mut failures = Vec::new();
    for endpoint in &endpoints {
        let etcd = Etcd::new(Access { endpoints: vec![endpoint.clone()], ..access.clone() })?;
        let attempts = prefixes.iter().map(|key| ("read", key, read(key)));
        let mut attempts = attempts.chain([("write", &leader, write_that_never_lands(&leader))]);
        let failure = attempts.find_map(|(verb, key, request)| {
            let Reply::Unknown(error) = smol::block_on(etcd.exchange(request, drop)) else {
                return None;
            };
            Some(format!("cannot {verb} {key} at {endpoint} ({error})"))
        });
        match failure {
            Some(failure) if failure.contains("database space exceeded") => bail!(
                "{failure}\netcd is full; compact and defragment it or raise its quota, and then disarm its NOSPACE alarm"
            ),
            _ => failures.extend(failure),
        }
    }

    let advice =
        format!("{}\ncheck that it runs, and --etcd and its credentials", failures.join("\n"));
    match failures.len() {
        0 => Ok(Finding::Sound(format!(
            "each endpoint takes writes, and lets ebb read {}",
            prefixes.join(", ")
        ))),
        count if count < endpoints.len() => Ok(Finding::Doubtful(advice)),
        _ => bail!("{advice}"),
    }
}

fn read(key: &str) -> Request {
    Request::Range { start: key.to_owned().into(), end: format!("{key}\0").into(), limit: 1 }
}

/// No key has this revision. etcd checks its quota and the user's rights before it finds that out.
fn write_that_never_lands(key: &str) -> Request {
    let writes = vec![(key.to_owned().into(), Some(String::new().into()))];
    Request::Transaction { guard: key.to_owned().into(), revision: -1, writes }
}
