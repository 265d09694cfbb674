//! The causes of failed calls, and of faults in workloads.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// Why a call failed, or what is wrong with a function.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Cause {
    /// For programs.
    pub reason: Reason,
    /// For people: one line.
    pub message: Arc<str>,
}

impl Cause {
    pub(crate) fn still_listing() -> Self {
        Self::new(Reason::Unavailable, "ebb is still listing the cluster")
    }
    const MESSAGE_CHARS_MAX: usize = 1000;

    pub(crate) fn new(reason: Reason, message: impl AsRef<str>) -> Self {
        let line = message.as_ref().chars().map(|c| if c.is_control() { ' ' } else { c });
        Self { reason, message: line.take(Self::MESSAGE_CHARS_MAX).collect::<String>().into() }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.reason, self.message)
    }
}

/// The kind of a [`Cause`]. A function's reasons are also those of its `Ready` condition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Reason {
    /// The fields that say how the Function runs and scales cannot be read.
    Undecodable,
    /// The Function breaks a rule of ebb's or of the API server's.
    InvalidSpec,
    /// A Secret or ConfigMap that the Function names does not exist.
    MissingReference,
    /// The API server refuses a request: a permission, a quota or an admission policy.
    RequestRefused,
    /// The API server refuses the Deployment's pods, most often for a quota.
    PodsRefused,
    /// The image cannot be pulled.
    ImagePullFailed,
    /// The container cannot be set up or started.
    ContainerFailed,
    /// The container keeps exiting.
    CrashLoop,
    /// No pod became ready in time.
    StartTimedOut,
    /// The call is ill-formed.
    BadCall,
    /// There is no such container function, or live lease.
    NotFound,
    /// The state of the lease or the Pat does not allow it.
    Conflict,
    /// Too many callers are waiting.
    Overloaded,
    /// ebb cannot use the cluster or etcd, or is shutting down.
    Unavailable,
    /// The request lacks the function's token.
    Unauthorized,
    /// A pod is ready, but accepts no connection on the function's port.
    NotListening,
    /// This replica does not lead, and no other has answered in its place.
    NoLeader,
    /// The scheduler finds no node for the pod.
    Unschedulable,
    /// The container runs, but does not pass its readiness or startup probe.
    ProbeFailing,
    /// ebb will not manage the Service as it is.
    Unsuitable,
    /// Someone else has scaled the workload to zero, so ebb does not wake it.
    SwitchedOff,
    /// Another program undoes ebb's changes.
    Contested,
    /// A label or an annotation of ebb's is misspelt, misplaced or cannot be read.
    Misconfigured,
}
