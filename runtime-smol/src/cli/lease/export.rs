//! `ebb lease export`. It goes straight to etcd, so that ebb can be stopped first.

use std::ops::ControlFlow;

use anyhow::{Context, Result, anyhow};
use ebb_core::Export;

use crate::cli::etcd::EtcdArguments;
use crate::clients::etcd::Etcd;

pub(super) fn run(arguments: EtcdArguments) -> Result<String> {
    let resolved = arguments.resolve(&std::env::vars_os().collect())?;
    let (config, access) = resolved.context("name the etcd that holds the leases, with --etcd")?;
    let members = access.endpoints.len();
    let etcd = Etcd::new(access)?;
    let attempt = || {
        let (mut export, mut request) = Export::new(&config);
        loop {
            match export.on_reply(smol::block_on(etcd.exchange(request, drop))) {
                ControlFlow::Continue(next) => request = next,
                ControlFlow::Break(result) => return result,
            }
        }
    };
    // Each failure moves on to the next member.
    let written = (1..members).fold(attempt(), |result, _| result.or_else(|_| attempt()));
    let count = written.map_err(|error| anyhow!("cannot export the leases: {error}"))?;
    Ok(format!("wrote {count} clients to the state key of openYuanrong's manager\n"))
}
