//! What the core tells the gateway about one request.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::api::Name;

/// Where the gateway is to send one request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Destination {
    /// A pod's IP address or a Service's host name, with the port.
    pub address: Name,
    /// For a Service, this number changes whenever a pod leaves it. A connection that was opened under
    /// another number may lead to a terminating pod, and must not be reused.
    pub service_era: Option<u64>,
    /// The pod speaks only HTTP/2.
    pub h2c: bool,
    /// ebb has checked the request's token, so the gateway must not pass it on.
    pub guarded: bool,
    /// The port has refused the last connection, and this request finds out whether it still does.
    /// Other requests wait until the runtime sends [`Input::Connected`](crate::Input::Connected) for it.
    pub scout: bool,
    /// When to give up on making a connection.
    pub connect_timeout: Duration,
    /// When to give up on the response's headers, counted from the last piece of the request.
    pub response_timeout: Duration,
    /// If the request was held, for how much of that time ebb was waiting for the cluster.
    pub cluster_wait: Option<Duration>,
    /// The address is a Service's, and its pod is so new that a mesh may not know it yet. If the
    /// sidecar answers that it has no healthy upstream, that counts as a refused connection.
    #[serde(default)]
    pub mesh_may_lag: bool,
    /// If a TCP connection carries no byte for this long, send [`Input::Silent`](crate::Input::Silent).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub silent_after: Option<Duration>,
    /// The request is not use, so a sleep may take its pod away. If no response comes, send
    /// [`Call::Reroute`](crate::Call::Reroute), which then gets an [`Answer::Ignored`](crate::Answer::Ignored).
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_ignored: bool,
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
