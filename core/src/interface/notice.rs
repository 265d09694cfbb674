//! What the core reports for the log and the metrics.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Cause;
use crate::api::{Kind, Name, ObjectName};

/// Something worth a log line or a count. Its `Display` is that line.
///
/// A notice about a Deployment, a StatefulSet or a Service has its name in `function` too, with the
/// kind in front as for kubectl: `deployment/web`. The name of a Function never has a slash.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's line explains its fields")]
pub enum Notice {
    /// The cluster has been listed, and ebb serves.
    Ready,
    /// Something that an operator must mend has gone wrong between ebb and the cluster.
    Problem(String),
    /// A problem is over.
    Mended(String),
    /// ebb does without something from now on.
    DoingWithout(String),
    /// ebb created, updated or deleted one of a function's objects.
    Wrote { function: ObjectName, kind: Kind, what: String },
    /// A request for a function failed in a way that a retry may mend.
    Retrying { function: ObjectName, kind: Kind, error: String },
    /// A function with no pod is wanted. The trace id is that of the caller who woke it.
    Waking { function: ObjectName, trace: Option<Name> },
    /// A function that had no pod can serve.
    Woke { function: ObjectName, took: Duration, trace: Option<Name> },
    /// A function that had no pod met a fault before it could serve.
    WakeFailed { function: ObjectName, trace: Option<Name> },
    /// An idle function was scaled to its minimum, `ran` after it got a pod.
    ScaledDown { function: ObjectName, replicas: u32, ran: Duration },
    /// A function has a new fault.
    Faulted { function: ObjectName, cause: Cause },
    /// A function's fault is over.
    Recovered { function: ObjectName },
    /// Something else keeps changing a function's object.
    Contested { function: ObjectName, message: String },
    /// A function is gone, or is no longer a container function.
    Forgot { function: ObjectName },
    /// This process has taken the leases, or stands by.
    Leases(String),
    /// This replica has begun to lead, or has stopped.
    Leading(bool),
    /// The number of live leases has changed.
    LiveLeases(usize),
    /// A lease expired, or was ended by a call.
    LeaseEnded { lease: Name, expired: bool, trace: Option<Name> },
    /// A lease's key is kept as it is, and releases nothing.
    UnreadableLease(Name),
    /// A Function names a lease of which there is no record.
    UnknownLease { function: ObjectName, lease: Name },
    /// An event of openYuanrong's frontend has been read.
    LeaseEvent { lease: Name, operation: Name, trace: Option<Name> },
    /// Such an event is of no use. The text is the whole log line.
    MalformedEvent(String),
    /// The frontend accepted the kill of an ended lease's job, or did not and will be asked again.
    Killed { lease: Name, error: Option<String>, trace: Option<Name> },
    /// ebb created, changed or deleted a Pat. The trace id is that of a caller who waits for it.
    WrotePat { pat: ObjectName, what: String, trace: Option<Name> },
    /// The process did not run for at least this long, although it had work to do.
    Frozen { lasted: Duration },
    /// A workload's replica count has changed. Before the first such notice it is zero.
    Replicas { function: ObjectName, replicas: u32 },
    /// A workload's annotations have mistakes.
    Misconfigured { function: ObjectName, message: String },
    /// A namespace has become one that ebb serves.
    NamespaceJoined(Name),
    /// It no longer is. ebb has let go of its Functions, and gives its Services back.
    NamespaceLeaving(Name),
    /// ebb has let go of everything in it.
    NamespaceLeft(Name),
    /// Some objects that are no Functions name a lease of which there is no record. This is one of them.
    UnknownHolder { object: String, lease: Name },
    /// ebb has deleted such an object, because its lease has ended.
    Released { object: String },
    /// It is still there, long after that.
    Unreleased { object: String, lease: Name, hindrance: String },
    /// A workload is to sleep now, because its lease has ended and keeps it for a while.
    KeptAsleep { function: ObjectName, lease: Name },
}

/// How loudly to log a [`Notice`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Severity {
    /// Routine detail.
    Debug,
    /// Normal work.
    Info,
    /// One function, or one feature, needs attention.
    Warning,
    /// ebb cannot do its job.
    Error,
}

impl Notice {
    /// How loudly to log this.
    pub fn severity(&self) -> Severity {
        match self {
            Self::Problem(_) => Severity::Error,
            Self::DoingWithout(_)
            | Self::Frozen { .. }
            | Self::WakeFailed { .. }
            | Self::Faulted { .. }
            | Self::UnreadableLease(_)
            | Self::MalformedEvent(_)
            | Self::UnknownLease { .. }
            | Self::UnknownHolder { .. }
            | Self::Unreleased { .. }
            | Self::Misconfigured { .. }
            | Self::Contested { .. } => Severity::Warning,
            Self::Retrying { .. }
            | Self::LiveLeases(_)
            | Self::Replicas { .. }
            | Self::LeaseEvent { .. }
            | Self::Killed { error: Some(_), .. } => Severity::Debug,
            _ => Severity::Info,
        }
    }

    /// The function that this is about.
    pub fn function(&self) -> Option<&ObjectName> {
        match self {
            Self::Wrote { function, .. }
            | Self::Retrying { function, .. }
            | Self::Waking { function, .. }
            | Self::Woke { function, .. }
            | Self::WakeFailed { function, .. }
            | Self::ScaledDown { function, .. }
            | Self::Faulted { function, .. }
            | Self::Replicas { function, .. }
            | Self::Recovered { function }
            | Self::Contested { function, .. }
            | Self::Misconfigured { function, .. }
            | Self::UnknownLease { function, .. }
            | Self::KeptAsleep { function, .. }
            | Self::Forgot { function } => Some(function),
            _ => None,
        }
    }

    /// The trace id of the call that led to this.
    pub fn trace(&self) -> Option<&str> {
        match self {
            Self::Waking { trace, .. }
            | Self::Woke { trace, .. }
            | Self::LeaseEnded { trace, .. }
            | Self::LeaseEvent { trace, .. }
            | Self::Killed { trace, .. }
            | Self::WrotePat { trace, .. }
            | Self::WakeFailed { trace, .. } => trace.as_deref(),
            _ => None,
        }
    }
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ready => f.write_str("ready"),
            Self::Problem(message)
            | Self::Mended(message)
            | Self::DoingWithout(message)
            | Self::Leases(message)
            | Self::MalformedEvent(message)
            | Self::Misconfigured { message, .. }
            | Self::Contested { message, .. } => f.write_str(message),
            Self::Wrote { kind, what, .. } => write!(f, "{kind} {what}"),
            Self::Retrying { kind, error, .. } => write!(f, "{kind} request failed: {error}"),
            Self::Waking { .. } => f.write_str("waking"),
            Self::Woke { took, .. } => write!(f, "awake after {:.2}s", took.as_secs_f64()),
            Self::WakeFailed { .. } => f.write_str("wake failed"),
            Self::ScaledDown { replicas, .. } => write!(f, "idle, scaled to {replicas}"),
            Self::Faulted { cause, .. } => cause.fmt(f),
            Self::Replicas { replicas, .. } => write!(f, "its replica count is {replicas}"),
            Self::LiveLeases(count) => write!(f, "{count} leases are live"),
            Self::LeaseEnded { lease, expired: true, .. } => write!(f, "lease {lease} has expired"),
            Self::LeaseEnded { lease, .. } => write!(f, "lease {lease} is ended"),
            Self::UnreadableLease(lease) => write!(
                f,
                "the key of lease {lease:?} is damaged or of a newer version; it is kept, and releases nothing"
            ),
            Self::UnknownLease { lease, .. } => write!(
                f,
                "there is no record of its lease {lease}, so it is left running; see `ebb lease prune`"
            ),
            Self::UnknownHolder { object, lease } => write!(
                f,
                "there is no record of lease {lease}, so {object} is left as it is; see `ebb lease show {lease}`"
            ),
            Self::Released { object } => write!(f, "{object} deleted, as its lease has ended"),
            Self::Unreleased { object, lease, hindrance } => {
                write!(f, "{object} outlasts its lease {lease}; {hindrance}")
            }
            Self::KeptAsleep { lease, .. } => {
                write!(f, "put to sleep, as its lease {lease} has ended")
            }
            Self::LeaseEvent { lease, operation, .. } => {
                write!(f, "event {operation} for lease {lease}")
            }
            Self::Killed { lease, error: None, .. } => {
                write!(f, "the frontend is killing job {lease}")
            }
            Self::Killed { lease, error: Some(error), .. } => {
                write!(f, "cannot kill job {lease} yet: {error}")
            }
            Self::WrotePat { pat, what, .. } => write!(f, "Pat {pat} {what}"),
            Self::Frozen { lasted } => write!(
                f,
                "ebb was frozen for {:.1}s, which delays every sleep and expiry; check its CPU limit and its node's load",
                lasted.as_secs_f64()
            ),
            Self::NamespaceJoined(name) => write!(f, "namespace {name} has joined"),
            Self::NamespaceLeaving(name) => {
                write!(f, "namespace {name} is leaving, so its Services are given back")
            }
            Self::NamespaceLeft(name) => write!(f, "namespace {name} has left"),
            Self::Leading(true) => f.write_str("this replica leads"),
            Self::Leading(false) => f.write_str("this replica no longer leads"),
            Self::Recovered { .. } => f.write_str("recovered"),
            Self::Forgot { function } if function.name.contains('/') => {
                f.write_str("no longer managed")
            }
            Self::Forgot { .. } => f.write_str("no longer a container function here"),
        }
    }
}
