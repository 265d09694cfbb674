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
pub struct Traffic {
    pub(crate) replica: Name,
    /// The functions that have had a request since its last report, or have one now.
    pub(crate) used: Vec<ObjectName>,
    /// Those whose address it has given out, for want of a leader.
    pub(crate) addressed: Vec<ObjectName>,
    /// Those to which it sends nothing, each with the ticket that closed it.
    pub(crate) closed: Vec<(ObjectName, u64)>,
    /// It has no request open, and will take no other.
    pub(crate) leaving: bool,
    /// It has had to turn away callers since its last report.
    pub(crate) overloaded: bool,
}

/// The leader's answer to [`Traffic`]. A runtime only carries it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Orders {
    /// The functions that it means to scale down, each with a ticket.
    pub(crate) close: Vec<(ObjectName, u64)>,
    /// Those that may have requests again, once their Deployment is seen at this version.
    pub(crate) reopen: Vec<(ObjectName, Version)>,
}
