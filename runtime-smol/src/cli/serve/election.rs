//! The flags of `ebb serve` that make it one of several replicas.

use std::net::{IpAddr, SocketAddr};

use anyhow::{Context, Result, ensure};
use clap::builder::BoolishValueParser;
use ebb_core::api::{Name, ObjectName};

use crate::cli::environment::Environment;
use crate::cli::lease_store::pod_namespace;
use crate::cli::values::object_name;
use crate::server::Election;

#[derive(clap::Args)]
#[command(next_help_heading = "Replicas")]
pub(super) struct ElectionArguments {
    /// Run as one of several replicas, which all have the same settings and EBB_API_TOKEN
    #[arg(long, env = "EBB_LEADER_ELECT", value_parser = BoolishValueParser::new())]
    leader_elect: bool,
    /// The Lease on which they elect a leader [default: ebb, in the pod's namespace]
    #[arg(long, env = "EBB_LEADER_LEASE", value_name = "NS/NAME", value_parser = object_name)]
    leader_lease: Option<ObjectName>,
    /// Where other replicas, and the clients of Services, reach this one [default: the address of --listen]
    #[arg(long, env = "EBB_PEER_IP", value_name = "IP")]
    pub(super) peer_ip: Option<IpAddr>,
}

impl ElectionArguments {
    /// The namespace in which ebb runs, as far as it can tell.
    pub(super) fn own_namespace(&self) -> Option<Name> {
        pod_namespace().or_else(|| Some(self.leader_lease.as_ref()?.namespace.clone()))
    }

    pub(super) fn resolve(
        self,
        environment: &Environment,
        listen: SocketAddr,
        token: Option<&[u8]>,
    ) -> Result<Option<Election>> {
        let for_fission = environment.is_true("LEADER_ELECTION_ENABLED");
        let flag = if self.leader_elect { "--leader-elect" } else { "LEADER_ELECTION_ENABLED" };
        if !self.leader_elect && !for_fission {
            ensure!(self.leader_lease.is_none(), "--leader-lease needs --leader-elect");
            return Ok(None);
        }
        let ip = Some(self.peer_ip.unwrap_or(listen.ip())).filter(|ip| !ip.is_unspecified());
        let ip = ip.with_context(|| {
            format!("{flag} needs the pod's address in --peer-ip (EBB_PEER_IP)")
        })?;
        let secret = token.or(environment.bytes("FISSION_INTERNAL_AUTH_SECRET"));
        let secret = secret.with_context(|| {
            format!("{flag} needs EBB_API_TOKEN, by which replicas know one another")
        })?;
        let lease = self.leader_lease.or_else(|| Some(ObjectName::new(pod_namespace()?, "ebb")));
        let lease = lease.with_context(|| format!("{flag} needs --leader-lease outside a pod"))?;
        Ok(Some(Election { lease, ip, secret: secret.to_vec() }))
    }
}
