//! The settings of a server, once the command line has read and checked them.

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use ebb_core::api::Name;
use ebb_core::api::ObjectName;
use ebb_core::{Config, ReplicaConfig};
use http::Uri;

use super::api::Guard;
use super::gateway::{Addressing, Options, WaitingPage};
use crate::clients::etcd::Access;
use crate::clients::frontend::Frontend;
use crate::clients::peers::Peers;
use crate::telemetry::{LogFormat, Spans};

pub(crate) struct Settings {
    pub(crate) core: Config,
    pub(crate) kubeconfig: Option<PathBuf>,
    pub(crate) etcd: Option<Access>,
    pub(crate) frontend: Option<Frontend>,
    pub(crate) listen: SocketAddr,
    pub(crate) metrics_listen: SocketAddr,
    pub(crate) gateway: Option<GatewaySettings>,
    pub(crate) waiting_page: WaitingPage,
    pub(crate) election: Option<Election>,
    pub(crate) forward_to: Option<http::Uri>,
    pub(crate) guard: Guard,
    pub(crate) spans: Option<Spans>,
    pub(crate) record: Option<PathBuf>,
    pub(crate) record_bytes_max: u64,
    pub(crate) log_format: LogFormat,
    pub(crate) log_level: tracing::Level,
    pub(crate) access_log: bool,
    pub(crate) ignored_variables: Vec<String>,
    /// What is wrong with the settings, and does not stop the start.
    pub(crate) warnings: Vec<String>,
}

/// Says in words which namespaces are served, given those that are `named`.
pub(crate) fn describe_scope(config: &Config, named: Option<&BTreeSet<Name>>) -> String {
    let Some(named) = named else { return "all namespaces".into() };
    let mut parts = Vec::from_iter(named.iter().map(Name::to_string));
    if let Some(follows) = &config.follows {
        parts.extend(follows.selector.iter().map(|it| format!("the namespaces labelled {it}")));
        parts.extend(follows.fission_tenants.then(|| "the namespaces of Fission's tenants".into()));
    }
    parts.join(", ")
}

impl Settings {
    pub(crate) fn runs_functions(&self) -> bool {
        self.core.has_functions()
    }

    pub(crate) fn runs_pats(&self) -> bool {
        self.core.leases.as_ref().is_some_and(|leases| leases.pats)
    }

    pub(crate) fn needs_kubernetes(&self) -> bool {
        self.runs_functions()
            || self.core.services.is_some()
            || self
                .core
                .leases
                .as_ref()
                .is_some_and(|it| it.pats || it.in_kubernetes.is_some() || !it.kinds.is_empty())
            || self.election.is_some()
    }
}

pub(crate) struct GatewaySettings {
    pub(crate) listen: SocketAddr,
    pub(crate) behind_proxy: bool,
    pub(crate) idle_timeout: Duration,
    pub(crate) domain: Option<String>,
    pub(crate) url: Option<Uri>,
}

impl GatewaySettings {
    pub(crate) fn options(
        &self,
        bound: SocketAddr,
        pool_size: usize,
        waiting_page: WaitingPage,
    ) -> Options {
        let local = if bound.ip().is_unspecified() {
            format!("localhost:{}", bound.port())
        } else {
            bound.to_string()
        };
        let url =
            self.url.clone().or_else(|| format!("http://{local}").parse().ok()).unwrap_or_default();
        let addressing = Addressing { url, domain: self.domain.clone() };
        Options {
            addressing: Some(addressing),
            behind_proxy: self.behind_proxy,
            idle_timeout: self.idle_timeout,
            pool_size,
            waiting_page,
        }
    }
}

pub(crate) struct Election {
    pub(crate) lease: ObjectName,
    pub(crate) ip: IpAddr,
    pub(crate) secret: Vec<u8>,
}

impl Election {
    /// The port is known only once it is bound.
    pub(crate) fn join(self, port: u16, core: &mut Config) -> Peers {
        let peers = Peers::new(&self.secret, (self.ip, port).into(), fastrand::u64(..));
        core.replica = Some(ReplicaConfig::new(self.lease, peers.own_address.as_str()));
        peers
    }
}
