//! The inputs that a runtime gives the core, and the commands that it gets back.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::api::{Name, ObjectName, Request, RequestId, Response};
use crate::{Answer, Call, CallId, Check, Dialled, Notice, etcd};

/// Something that happened. Any input is legal at any time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
#[non_exhaustive]
pub enum Input {
    /// The time given by [`Core::poll_timeout`](crate::Core::poll_timeout) has come.
    Timeout,
    /// The wall clock reads this many Unix seconds. Send it at the start and after a jump.
    WallClock(i64),
    /// The API server answered a [`Command::Request`], in part or in full.
    Response {
        /// The request that this answers.
        request: RequestId,
        /// What arrived.
        response: Response,
    },
    /// etcd answered a [`Command::Etcd`].
    Etcd {
        /// The request that this answers.
        request: RequestId,
        /// What arrived.
        reply: etcd::Reply,
    },
    /// openYuanrong's frontend answered a [`Command::Kill`], or failed to.
    Killed {
        /// The request that this answers.
        request: RequestId,
        /// Absent if it accepted the kill.
        error: Option<String>,
    },
    /// Another replica answered a [`Command::Relay`], or failed to.
    Relayed {
        /// The request that this answers.
        request: RequestId,
        /// Absent if the connection failed.
        answer: Option<Answer>,
    },
    /// A caller asks for something, and gets exactly one [`Command::Answer`].
    Call {
        /// A number that no other open call has.
        id: CallId,
        /// The question.
        call: Call,
    },
    /// The caller left and needs no answer, or its forwarded request is over. What it set in motion
    /// goes on.
    HangUp(CallId),
    /// A request whose destination had [`scout`](crate::Destination::scout) set has got a connection.
    Connected(CallId),
    /// Finish the open calls and writes, then [`Command::Exit`].
    Shutdown,
    /// The runtime has turned away, or kept waiting, a caller who may have come to renew a lease.
    /// The next moments count against no lease.
    Overloaded,
    /// A [`Command::Dial`] has ended.
    Dialled {
        /// The request that this answers.
        request: RequestId,
        /// How it went.
        outcome: Dialled,
    },
    /// A [`Command::Listen`] has been carried out, or has failed.
    Listening {
        /// Which port.
        port: u16,
        /// Absent if the port is open.
        error: Option<String>,
    },
    /// The connection of this call has carried no byte for its [`silent_after`](crate::Destination::silent_after).
    /// It no longer counts as use, and must pass nothing on before a [`Call::Resume`] has been answered.
    Silent(CallId),
    /// A [`Command::Probe`] has ended.
    Probed {
        /// The command's id.
        request: RequestId,
        /// This is false for any failure, and when its time has run out.
        passed: bool,
    },
}

/// Something for the runtime to do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
#[non_exhaustive]
pub enum Command {
    /// Send this to the API server, once. Its last response is always [`Response::Done`].
    Request {
        /// Names the request in its responses.
        id: RequestId,
        /// What to send.
        request: Request,
    },
    /// Send this to etcd, once.
    Etcd {
        /// Names the request in its reply.
        id: RequestId,
        /// What to send.
        request: etcd::Request,
    },
    /// Close this watch on etcd. It needs no further reply.
    EndWatch(RequestId),
    /// Ask openYuanrong's frontend, once, to kill the instances of a job.
    Kill {
        /// Names the request in its reply.
        id: RequestId,
        /// The job, which has its lease's id.
        job: Name,
        /// The trace id of what ended the lease.
        trace: Option<Name>,
        /// When to give up.
        timeout: Duration,
    },
    /// Give this call to another replica, once.
    Relay {
        /// Names the request in its reply.
        id: RequestId,
        /// That replica's [address](crate::ReplicaConfig::address).
        to: Name,
        /// What it is to be given.
        call: Call,
    },
    /// Hang up on that relay. It needs no reply.
    EndRelay(RequestId),
    /// Answer a caller.
    Answer {
        /// The call that this ends.
        call: CallId,
        /// What to say.
        answer: Answer,
    },
    /// Log or count this.
    Report(Notice),
    /// End the process.
    Exit {
        /// Why ebb cannot run. Absent after a [`Input::Shutdown`].
        error: Option<String>,
    },
    /// Connect to a pod and close again, to find out whether it listens. This is commanded only with
    /// [`Config::gateway`](crate::Config::gateway).
    Dial {
        /// Names the request in its reply.
        id: RequestId,
        /// The pod's IP address, with the port.
        address: Name,
        /// When to give up.
        timeout: Duration,
    },
    /// Close this watch on the API server. It needs no further response, and any that comes is ignored.
    Cancel(RequestId),
    /// Accept connections on this port, at each of [`ServicesConfig::addresses`](crate::ServicesConfig::addresses).
    /// It is commanded again for an open port if `http` changes.
    Listen {
        /// Which port.
        port: u16,
        /// The Service that it is for, for the metrics and the log.
        service: ObjectName,
        /// Make a [`Call::Connect`] for each HTTP request, and not for each connection.
        http: bool,
    },
    /// Close this port, and ask its HTTP connections to finish. Its other connections go on.
    StopListening(u16),
    /// Close the connection of this call, which is silent.
    Close(CallId),
    /// Run one of a starting pod's own probes. This is commanded only with
    /// [`Config::early_probes`](crate::Config::early_probes).
    Probe {
        /// Names the request in its reply.
        id: RequestId,
        /// The pod's IP address, with the port.
        address: Name,
        /// What to ask there.
        check: Check,
        /// When to give up.
        timeout: Duration,
    },
}
