//! The state of a function, as `/v1/functions` and the command line show it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::api::{Name, ObjectName};
use crate::{LeaseState, PolicyReport, Reason};

/// One page of functions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FunctionPage {
    /// The functions.
    pub items: Vec<FunctionReport>,
    /// The `after` that gets the next page, if there is one.
    pub next: Option<ObjectName>,
}

/// What a function is doing, and why.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct FunctionReport {
    /// The Function's namespace.
    pub namespace: Name,
    /// The Function's name.
    pub name: Name,
    /// The Function's UID.
    pub uid: Name,
    /// The host name of its Service.
    pub address: Name,
    /// Its state in a word.
    pub phase: Phase,
    /// The pods that its Deployment asks for.
    pub replicas: u32,
    /// The pods that are ready.
    pub ready_replicas: u32,
    /// The kind of its fault, if it has one. A function can serve despite a fault.
    pub reason: Option<Reason>,
    /// The fault in words.
    pub message: Option<Arc<str>>,
    /// The callers who wait for it.
    pub waiting_callers: usize,
    /// When it goes down to `MinScale`, if nothing uses it. Absent if no such time is set.
    pub sleeps_in_seconds: Option<u64>,
    /// The lease that its label names.
    pub lease: Option<Name>,
    /// What is known of that lease.
    pub lease_standing: Option<LeaseState>,
    /// What keeps it up.
    pub held_by: Vec<Hold>,
    /// The requests that the gateway is carrying to it.
    #[serde(default)]
    pub open_requests: usize,
    /// Whether the gateway serves it.
    #[serde(default)]
    pub exposed: bool,
    /// The port on which a ready pod refused the gateway's last connection.
    #[serde(default)]
    pub refusing_port: Option<u16>,
    /// The generation of the Function that all this speaks of.
    #[serde(default)]
    pub generation: u64,
    /// Whether its Deployment matches that generation, and has finished rolling out.
    #[serde(default)]
    pub up_to_date: bool,
    /// Why its HPA cannot scale it out, if it should be able to.
    #[serde(default)]
    pub autoscaler_problem: Option<Arc<str>>,
    /// Whether all its ready pods have accepted a connection. Absent if it has none, or if ebb does
    /// not connect to pods.
    #[serde(default)]
    pub listening: Option<bool>,
    /// What its newest pods are waiting for, even before that has lasted long enough to be a fault.
    #[serde(default)]
    pub waiting_for: Option<Arc<str>>,
    /// Whether its last update has failed, so that the revision before it is used.
    #[serde(default)]
    pub falling_back: bool,
    /// Its hours, its group and its last uses.
    #[serde(flatten)]
    pub policy: PolicyReport,
}

/// The state of a function or of a managed Service, in a word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Phase {
    /// It has no pod and nobody wants one.
    Asleep,
    /// It is wanted, and cannot serve yet.
    Waking,
    /// It can serve.
    Serving,
    /// It cannot serve, and has a known fault.
    Failing,
    /// Its Function cannot be applied. What was running before carries on.
    Invalid,
    /// A Service is labelled, and not all of its connections pass through ebb yet.
    Adopting,
    /// A Service is no longer labelled, and ebb is leaving its path.
    Leaving,
    /// A Service is labelled, and ebb will not manage it.
    Refused,
    /// Someone else has scaled a Service's workload to zero.
    Off,
}

/// Something that keeps a workload from sleeping.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Hold {
    /// `MinScale` is above 0.
    MinScale,
    /// Callers wait for it.
    Callers,
    /// Its idle time has not passed since the last use.
    RecentUse,
    /// A router may still hold its address.
    RouterAddress,
    /// A wake or rollout is under way, or a pod is starting.
    Starting,
    /// ebb's view of the cluster is incomplete.
    BrokenView,
    /// The gateway is carrying a request, a stream or a socket to it.
    Requests,
    /// Connections can reach the workload's pods without passing through ebb.
    DirectTraffic,
    /// Another program has undone its last sleep, so ebb waits before it tries again.
    Contested,
    /// It is within the hours of `ebb/awake`.
    Hours,
    /// The time in `ebb/awake-until` has not come.
    AwakeUntil,
    /// Another member of its group is in use, or must sleep first.
    Group,
    /// One of its annotations cannot be read.
    Mistake,
    /// `ebb/idle: auto` expects a use about now.
    ExpectedUse,
    /// It has `ebb/mode: observe`.
    Observed,
}
