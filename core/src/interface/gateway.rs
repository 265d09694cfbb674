use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::api::Name;

/// Where the gateway is to send one request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Target {
    /// A pod's IP address or a Service's host name, with the port.
    pub address: Name,
    /// Present for a Service. A connection that was made in another era may lead to a pod that is
    /// terminating.
    pub service_era: Option<u64>,
    /// The function speaks HTTP/2 alone.
    pub h2c: bool,
    /// The request's token was ebb's to check, and is not passed on.
    pub guarded: bool,
    /// Other requests wait to hear [`Input::Connected`](crate::Input::Connected) of this one.
    pub scout: bool,
    /// When to give up on making a connection.
    pub connect_timeout: Duration,
    /// When to give up on the response's headers, counted from the last piece of the request.
    pub response_timeout: Duration,
    /// If the request was held, for how much of that time ebb was waiting for the cluster.
    pub cluster_wait: Option<Duration>,
    /// The address is a Service's, and its pod is so new that a mesh may not know it yet. A sidecar's
    /// word that it has no pod then counts as a refused connection.
    #[serde(default)]
    pub mesh_may_lag: bool,
}

/// How a [`Command::Dial`](crate::Command::Dial) ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Dialled {
    /// The connection was made.
    Accepted,
    /// Nothing listens on that port.
    Refused,
    /// It failed in a way that says nothing about the port.
    Unknown,
}
