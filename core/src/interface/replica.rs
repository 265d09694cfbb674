//! The settings of a replica, and the messages between a follower and the leader.

use std::collections::BTreeMap;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use crate::Client;
use crate::api::{Name, ObjectName, Version};

/// The settings of one of several replicas.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ReplicaConfig {
    /// The Kubernetes `Lease` on which they elect a leader.
    pub lease: ObjectName,
    /// Where the others reach this one. It has no spaces.
    pub address: Name,
}

impl ReplicaConfig {
    /// Joins the two parts.
    pub fn new(lease: ObjectName, address: impl Into<Name>) -> Self {
        Self { lease, address: address.into() }
    }
}

/// What a follower tells the leader of its gateway. A runtime only carries it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FollowerReport {
    pub(crate) replica: Name,
    /// The functions that have had a request since its last report, or have one now.
    pub(crate) used: Vec<ObjectName>,
    /// The functions whose address it has given to a router, because it could reach no leader.
    pub(crate) addressed: Vec<ObjectName>,
    /// The functions that it has paused, each with the leader's ticket.
    #[serde(rename = "closed")]
    pub(crate) paused: Vec<(ObjectName, u64)>,
    /// It has no request open, and will take no other.
    pub(crate) leaving: bool,
    /// It has had to turn away callers since its last report.
    pub(crate) overloaded: bool,
    /// How many requests it is carrying to each workload that has any.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) open: Vec<(ObjectName, usize)>,
    /// The first client that has used each workload since its last report.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) clients: Vec<(ObjectName, Client)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) services: Option<Box<ServicesReport>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) loads: Vec<LoadReport>,
    /// How many clients have found no ready pod of each workload since its last report.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) waits: Vec<(ObjectName, u32)>,
}

/// A follower's requests for one workload that is scaled on them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct LoadReport {
    pub(crate) workload: ObjectName,
    pub(crate) waiting: usize,
    /// How long the oldest of those have waited, if they need slots.
    pub(crate) waited_millis: Vec<u32>,
    /// By the UID of each pod.
    pub(crate) in_flight: BTreeMap<Name, u32>,
    pub(crate) unplaced: usize,
    /// The tickets of the drains at whose pods it has no request, and will send none.
    pub(crate) drained: Vec<u64>,
}

/// The leader's answer to that.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct LoadReply {
    pub(crate) workload: ObjectName,
    /// The requests on all other replicas.
    pub(crate) load_elsewhere: usize,
    /// How many more requests the follower may send to each pod.
    pub(crate) grants: BTreeMap<Name, u32>,
    pub(crate) drain: Option<DrainRequest>,
    /// The ticket of the last drain, and those of its pods that may have requests again.
    pub(crate) resume: Option<(u64, Vec<Name>)>,
}

/// Asks a follower to send no request to these pods.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct DrainRequest {
    pub(crate) ticket: u64,
    pub(crate) pods: Vec<Name>,
    /// The scale-down may be sent at any moment, or has been.
    pub(crate) is_binding: bool,
}

/// The part of a follower's report that is about managed Services.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ServicesReport {
    /// Where it listens for the Services' connections.
    pub(crate) addresses: Vec<IpAddr>,
    /// It should be listed in EndpointSlices.
    pub(crate) is_serving: bool,
    pub(crate) used: Vec<ObjectName>,
    pub(crate) paused: Vec<(ObjectName, u64)>,
    /// Of the Services that the leader has asked about, those on whose ports it listens.
    pub(crate) listening: Vec<(ObjectName, ServicePorts)>,
}

/// The name of each port of a Service, with the port of ebb's to which it leads.
pub(crate) type ServicePorts = BTreeMap<Name, u16>;

/// The leader's answer to a [`FollowerReport`]. A runtime only carries it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct LeaderReply {
    /// The functions that it means to scale down, each with a ticket.
    #[serde(rename = "close")]
    pub(crate) pause: Vec<(ObjectName, u64)>,
    /// The functions that may get requests again, once their Deployment is seen at this version.
    #[serde(rename = "reopen")]
    pub(crate) resume: Vec<(ObjectName, Version)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) services: Option<Box<ServicesReply>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) loads: Vec<LoadReply>,
}

/// The part of the leader's reply that is about managed Services.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ServicesReply {
    pub(crate) pause: Vec<(ObjectName, u64)>,
    pub(crate) resume: Vec<(ObjectName, Version)>,
    /// The follower is listed for each of these Services once it says that it listens on these ports.
    pub(crate) ports_to_confirm: Vec<(ObjectName, ServicePorts)>,
}
