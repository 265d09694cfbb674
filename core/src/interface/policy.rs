//! The part of a report that is the same for a function and for a Service.

use std::net::IpAddr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::api::Name;
use crate::{AutoIdleReport, ObservationReport, SavingsReport};

/// What a workload's annotations ask of it at present, and who has used it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct PolicyReport {
    /// What is wrong with its annotations, a sentence each.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub mistakes: Vec<Arc<str>>,
    /// When the hours end that keep it awake, in RFC 3339.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub awake_until: Option<String>,
    /// When its hours next begin, in RFC 3339.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wakes_at: Option<String>,
    /// Its group.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<Name>,
    /// The other members that keep it from sleeping.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub held_by_members: Vec<Name>,
    /// The members that it needs, and that are not ready, if it is waiting for them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub waiting_for_members: Vec<Name>,
    /// The last few uses that differ from one another, newest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub recent_uses: Vec<UseReport>,
    /// How it is scaled on its requests, if it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub concurrency: Option<ConcurrencyReport>,
    /// Where the time of its last wake has gone, if this leader has seen one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_wake: Option<WakeReport>,
    /// What its sleeps have saved since this leader took it over.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub savings: Option<SavingsReport>,
    /// What `ebb/idle: auto` has chosen for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub auto_idle: Option<AutoIdleReport>,
    /// What would have happened without `ebb/mode: observe`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observation: Option<ObservationReport>,
}

/// The phases of one wake, from the request for a pod until that can serve.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct WakeReport {
    /// Until ebb had raised the replica count.
    pub scaling_millis: u32,
    /// From then until Kubernetes reported a running container.
    pub starting_millis: u32,
    /// From then until the pod had passed its probes.
    pub probing_millis: u32,
    /// ebb has run those probes itself, ahead of the kubelet.
    pub is_probed_early: bool,
    /// What in the pod's spec makes its start slower.
    pub slowdowns: Box<[Slowdown]>,
}

/// Something in a pod's spec that makes its start slower.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Slowdown {
    /// A container has `imagePullPolicy: Always`.
    PullsAlways,
    /// The kubelet must first mount volumes, if only the service account's token.
    Volumes,
    /// Init containers run before the others.
    InitContainers,
    /// It has a probe that ebb cannot run.
    KubeletsProbe,
    /// It has readiness gates, so ebb does not probe it.
    ReadinessGates,
}

/// The settings and the state of a workload that has `ebb/concurrency`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ConcurrencyReport {
    /// How many requests call for one pod.
    pub target: u32,
    /// How many a pod may have at most.
    pub limit: Option<u32>,
    /// The most pods that it gets.
    pub max_replicas: u32,
    /// Those that wait or are in flight, on all replicas of ebb.
    pub requests: usize,
    /// When it may lose a pod, if it has more than its requests need.
    pub scales_down_in_seconds: Option<u64>,
    /// The pod that gets no new request, and goes once its last one has ended.
    pub draining: Option<Name>,
    /// Why the last pod could not be marked for removal.
    pub error: Option<Name>,
}

/// The connections from one address, or the requests with one method, path and user agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct UseReport {
    /// Where the last of them came from.
    pub source: Option<IpAddr>,
    /// Absent for a TCP connection, as are the path and the agent.
    pub method: Option<String>,
    /// The path without its query.
    pub path: Option<String>,
    /// The user agent.
    pub agent: Option<String>,
    /// How long ago the last of them began.
    pub seconds_ago: u64,
    /// Whether one of them caused the last wake.
    pub woke_it: bool,
    /// The time between them, if they come regularly.
    pub every_seconds: Option<u64>,
}
