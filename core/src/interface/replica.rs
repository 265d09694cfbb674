//! The settings of a replica, and the messages between a follower and the leader.

use serde::{Deserialize, Serialize};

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
}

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
}
