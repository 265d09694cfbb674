//! How a workload may be reached at one moment. Its source works this out for each request.

use std::time::Duration;

use crate::api::Name;

pub(crate) struct Route {
    pub(crate) via: Via,
    /// The workload speaks only HTTP/2.
    pub(crate) h2c: bool,
    /// The UIDs of the pods for which `h2c` is the other way round, because they are from before an update.
    pub(crate) pods_of_other_protocol: Vec<Name>,
    /// ebb has checked the request's token, and does not pass it on.
    pub(crate) has_token: bool,
    pub(crate) response_timeout: Duration,
    /// A TCP connection that carries no byte for this long stops counting as use.
    pub(crate) silent_after: Option<Duration>,
}

pub(crate) enum Via {
    /// Requests go straight to a pod.
    Pods(PodFilter),
    /// Requests go to port 80 of the Service with this host name, as a mesh needs.
    Service(Name),
}

/// What is needed to tell which ready pods may get requests, and on which port.
#[derive(Clone, Copy)]
pub(crate) struct PodFilter {
    pub(crate) ports: PreferredPorts,
    /// The generation that the pods' controller has last reported on.
    pub(crate) observed_generation: u64,
    /// How many ready pods it then counted.
    pub(crate) ready_replicas: u32,
}

/// The ports to look for on a pod, best first. A pod of an earlier template may have another
/// port, and a sidecar has ports of its own.
pub(crate) type PreferredPorts = [Option<u16>; 2];
