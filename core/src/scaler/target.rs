//! What the scaler is told about a workload. A source works these values out from its own objects.

use std::time::Duration;

use crate::Time;
use crate::api::Version;

/// A snapshot of one workload, which a source passes to the [`Scaler`](super::Scaler).
#[derive(Clone, Copy)]
pub(crate) struct Target {
    pub(crate) policy: Policy,
    /// This is `None` while the object that has the replica count does not exist.
    pub(crate) scale: Option<Scale>,
    /// The number of requests and calls that are waiting for the workload or are being served by it.
    pub(crate) active_requests: usize,
    /// When the newest pod that has never been ready was first seen.
    pub(crate) newest_starting_pod: Option<Time>,
    /// The workload must have pods whether or not it is used, as it must within its hours.
    pub(crate) is_kept_awake: bool,
}

/// The settings that say when a workload has pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Policy {
    /// The number of pods that the workload keeps while it is idle.
    pub(crate) min_scale: u32,
    /// This is false if the minimum is not known, and the workload is then never scaled down.
    pub(crate) scales_down: bool,
    /// How long the workload must go without use before it is scaled down.
    pub(crate) idle: Duration,
    /// How long a pod may take to become ready.
    pub(crate) start_timeout: Duration,
}

/// The state of the object that has the replica count, such as a Deployment.
#[derive(Clone, Copy)]
pub(crate) struct Scale {
    pub(crate) replicas: u32,
    pub(crate) version: Version,
    pub(crate) generation: u64,
    /// The object has exactly the pods that it asks for, and all of them are ready.
    pub(crate) is_settled: bool,
}

impl Target {
    pub(crate) fn replicas(&self) -> u32 {
        self.scale.map_or(0, |scale| scale.replicas)
    }
}
