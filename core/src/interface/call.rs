use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::api::{Name, ObjectName};
use crate::{LeaseOperation, LeaseReport, Orders, Standing, Target, Traffic};

/// Names an open call. The runtime picks it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct CallId(pub u64);

/// A caller's question. Each can also be answered with [`Answer::Failed`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
#[non_exhaustive]
pub enum Call {
    /// Gets an [`Answer::Address`] once the function can serve, waking it if need be.
    Address {
        /// Which function.
        function: ObjectName,
        /// The UID that the caller expects it to have.
        uid: Option<Name>,
        /// The caller's trace id, for the log.
        trace: Option<Name>,
    },
    /// A request has reached the gateway. Gets an [`Answer::Target`] once a pod can take it, and then
    /// keeps the function awake until [`Input::HangUp`](crate::Input::HangUp).
    Forward {
        /// Which function.
        function: ObjectName,
        /// The SHA-256 of the request's bearer token, in lower-case hex.
        token: Option<String>,
        /// The caller's trace id, for the log.
        trace: Option<Name>,
    },
    /// No connection could be made to the [`Target`] that this call's id last got. Gets another.
    Reroute,
    /// Counts as use of the functions at these addresses. Gets [`Answer::Done`].
    Tap(Vec<Name>),
    /// Gets an [`Answer::Function`].
    Describe(ObjectName),
    /// Gets an [`Answer::Functions`], in order of namespace and name.
    List {
        /// Only this namespace.
        namespace: Option<Name>,
        /// Only functions that sort after this one.
        after: Option<ObjectName>,
        /// The size of the page.
        limit: usize,
    },
    /// Acts on one lease.
    Lease {
        /// Which lease.
        id: Name,
        /// What to do.
        operation: LeaseOperation,
        /// If present, a live lease of this id with another nonce counts as not found.
        nonce: Option<u64>,
        /// The caller's trace id, for the log.
        trace: Option<Name>,
    },
    /// Gets an [`Answer::Leases`], in order of id.
    Leases {
        /// Only ids that sort after this one.
        after: Option<Name>,
        /// The most that the page may hold.
        limit: usize,
    },
    /// Gets an [`Answer::PatPods`] once the Pat has one, creating or reviving it if need be.
    Pat {
        /// openYuanrong's `PATServiceRequest`, as JSON.
        request: String,
        /// The caller's trace id, for the log.
        trace: Option<Name>,
    },
    /// A follower passes on a caller's question.
    Relayed(Box<Call>),
    /// A follower reports. Gets [`Answer::Orders`].
    Traffic(Traffic),
    /// Gets [`Answer::Done`] if ebb should be sent traffic.
    Ready,
}

/// The end of a [`Call`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Answer {
    /// The host name of a Service with a ready pod behind it, on port 80.
    Address(Name),
    /// Where to send a request.
    Target(Target),
    /// The state of one function.
    Function(Box<FunctionReport>),
    /// The state of several.
    Functions(FunctionPage),
    /// A live lease.
    Lease(LeaseReport),
    /// A page of them.
    Leases {
        /// The leases. A page that is not the last can be empty.
        items: Vec<LeaseReport>,
        /// The `after` that gets the next page, if there may be one.
        next: Option<Name>,
    },
    /// openYuanrong's `PatResponseInfo`, as JSON.
    PatPods(String),
    /// What a follower is to do.
    Orders(Orders),
    /// Success, with nothing to add.
    Done,
    /// Failure.
    Failed(Cause),
}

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
    /// A pod was ready, and accepted no connection in time.
    NotListening,
    /// This replica does not lead, and no other has answered in its place.
    NoLeader,
}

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
    pub lease_standing: Option<Standing>,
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
}

/// A function's state in a word.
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
}

/// Something that keeps a function from sleeping.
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
}
