//! The settings for labelled Services, and the state of one as `/v1/services` and the command line show it.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::api::Name;
use crate::{Hold, Phase, PolicyReport, Reason};

/// The settings for Services that are labelled `ebb/sleep`. Start from [`ServicesConfig::default`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct ServicesConfig {
    /// Where Services are watched. `None` means everywhere.
    pub namespaces: Option<BTreeSet<Name>>,
    /// Where clients in the cluster reach this process. There is at most one address of each family.
    pub addresses: Vec<IpAddr>,
    /// The ports that ebb may listen on. Each port of a Service takes one.
    pub ports: RangeInclusive<u16>,
    /// How long kube-proxy and ingress controllers may take to act on a change to an EndpointSlice.
    pub proxy_lag: Duration,
    /// How many connections and requests may be held or open. No one port gets all of these places.
    pub connections_max: usize,
}

impl Default for ServicesConfig {
    fn default() -> Self {
        Self {
            namespaces: Some(BTreeSet::from(["default".into()])),
            addresses: Vec::new(),
            // Node ports and ephemeral ports begin above these.
            ports: 20_000..=29_999,
            proxy_lag: Duration::from_secs(5),
            connections_max: 50_000,
        }
    }
}

/// What a managed Service and its workload are doing, and why.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ServiceReport {
    /// The Service's namespace.
    pub namespace: Name,
    /// The Service's name.
    pub name: Name,
    /// The workload that it selects, such as `deployment/web`.
    pub workload: Option<Name>,
    /// Its state in a word.
    pub phase: Phase,
    /// The pods that the workload asks for.
    pub replicas: u32,
    /// The pods that are ready.
    pub ready_replicas: u32,
    /// The kind of its fault, if it has one. A Service can serve despite a fault.
    pub reason: Option<Reason>,
    /// The fault in words.
    pub message: Option<Arc<str>>,
    /// The connections and requests that the leader is holding for the workload.
    pub waiting_callers: usize,
    /// Those that all replicas are carrying to it.
    pub open_requests: usize,
    /// When the workload sleeps, if nothing uses it. Absent if no such time is set.
    pub sleeps_in_seconds: Option<u64>,
    /// What keeps the workload awake.
    pub held_by: Vec<Hold>,
    /// What ebb is waiting for, if that is not a fault.
    pub waiting_for: Option<Arc<str>>,
    /// The Service's ports.
    pub ports: Vec<PortReport>,
    /// Its hours, its group and its last uses.
    #[serde(flatten)]
    pub policy: PolicyReport,
}

/// One port of a managed Service.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct PortReport {
    /// The number that clients use.
    pub port: u16,
    /// Whether ebb counts requests on it, and not connections.
    pub http: bool,
    /// The port of ebb's to which it leads.
    pub relay_port: Option<u16>,
}
