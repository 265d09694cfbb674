//! The questions that callers put to the core, and their answers.

use serde::{Deserialize, Serialize};

use crate::api::{Name, ObjectName};
use crate::{
    Cause, Client, Destination, FollowerReport, FunctionPage, FunctionReport, HoldingsReport,
    LeaderReply, LeaseOperation, LeaseReport, ServiceReport, StartProgress,
};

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
    /// No connection could be made to the [`Destination`] that this call last got. Gets another.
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
    Traffic(FollowerReport),
    /// Gets [`Answer::Done`] if ebb should be sent traffic.
    Ready,
    /// A connection, or an HTTP request, has reached a port of [`Command::Listen`](crate::Command::Listen).
    /// It is answered as a [`Call::ForwardFrom`] is.
    Connect {
        /// Which port.
        port: u16,
        /// Who has connected, and what they ask for.
        client: Client,
        /// The caller's trace id, for the log.
        trace: Option<Name>,
    },
    /// The connection of this call was [silent](crate::Input::Silent), and has bytes to pass on again.
    /// Gets an [`Answer::Done`] if it may, and then counts as use as before.
    Resume,
    /// Gets an [`Answer::Service`].
    DescribeService(ObjectName),
    /// Counts as a use of the Service's workload, and gets an [`Answer::Service`] without waiting for the wake.
    WakeService(ObjectName),
    /// Gets an [`Answer::Services`], in order of namespace and name.
    ListServices {
        /// Only this namespace.
        namespace: Option<Name>,
        /// Only Services that sort after this one.
        after: Option<ObjectName>,
        /// The size of the page.
        limit: usize,
    },
    /// The same for the members of groups that have no Service. Each is named as in `deployment/worker`.
    ListWorkers {
        /// Only this namespace.
        namespace: Option<Name>,
        /// Only workloads that sort after this one.
        after: Option<ObjectName>,
        /// The size of the page.
        limit: usize,
    },
    /// A [`Call::Forward`] to which the function's rules can be applied. It may also get an
    /// [`Answer::Ignored`] or an [`Answer::Starting`].
    ForwardFrom {
        /// Which function.
        function: ObjectName,
        /// The SHA-256 of the request's bearer token, in lower-case hex.
        token: Option<String>,
        /// The caller's trace id, for the log.
        trace: Option<Name>,
        /// Who has sent the request, and what it asks for.
        client: Client,
    },
    /// Has a function and its group sleep once their open requests have ended. Gets an [`Answer::Function`] at once.
    Sleep(ObjectName),
    /// The same for a Service's workload. Gets an [`Answer::Service`].
    SleepService(ObjectName),
    /// Gets an [`Answer::Holdings`] for the lease of this id.
    Holdings(Name),
}

/// The end of a [`Call`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Answer {
    /// The host name of a Service with a ready pod behind it, on port 80.
    Address(Name),
    /// Where to send a request.
    Target(Destination),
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
    Orders(LeaderReply),
    /// Success, with nothing to add.
    Done,
    /// Failure.
    Failed(Cause),
    /// The state of one managed Service.
    Service(Box<ServiceReport>),
    /// A page of them.
    Services {
        /// The Services.
        items: Vec<ServiceReport>,
        /// The `after` that gets the next page, if there is one.
        next: Option<ObjectName>,
    },
    /// The request is not use, and its workload is not up. The runtime answers it, or closes a TCP connection.
    Ignored {
        /// The HTTP status to answer with.
        status: u16,
    },
    /// The runtime is to show the waiting page.
    Starting(StartProgress),
    /// A lease and what it holds.
    Holdings(Box<HoldingsReport>),
}
