//! What can be seen from outside ebb. The checker and the reports know nothing else.

mod change;
mod reading;

use std::time::Duration;

pub(crate) use change::{Change, is_workload, replicas, same_template};
use ebb_core::api::{Kind, Name, ObjectName, Outcome, Request, RequestId, Verb};
use ebb_core::etcd::Bytes;
use ebb_core::{Answer, CallId, Command, Input, LeaseOperation};
pub(crate) use reading::{
    EVENTS, PatState, consumed_events, election, handed_out, holder, leader, lease_writes, record,
};

use crate::scenario::{ApiFault, Client, Step};

pub(crate) enum Fact<'a> {
    /// A step of the scenario is carried out. `first` is false for its repeats.
    Step {
        step: &'a Step,
        first: bool,
    },
    /// The API server refused what a step asked of it.
    StepRefused(&'a str),
    Stage(Stage),
    /// Time has passed, and nothing else has happened since the last fact.
    Tick,

    // Each process of ebb's has a number of its own.
    Started(u32),
    Stopped {
        process: u32,
        crashed: bool,
    },
    /// A process takes an input. A response comes with the request that it answers.
    Told(u32, &'a Input, Option<&'a Request>),
    Commanded(u32, &'a Command),
    /// A follower's report reaches another process, as the call of this id.
    ReportArrives {
        from: u32,
        to: u32,
        call: CallId,
    },
    /// A process's request reaches the API server, so the changes that follow are its own.
    Arrives(u32, RequestId),

    /// A fault hits one of ebb's requests.
    Hit(ApiFault, &'a Request),
    /// The API server has dealt with a request of ebb's.
    Served(&'a Request, &'a Outcome),
    Changed(&'a Change, Actor),

    /// A transaction takes effect in the lease store.
    Committed(Writer, &'a [(Bytes, Option<Bytes>)]),
    /// The same writes reach the table in the cluster's API. Their transaction is committed later, if ever.
    Stored(Writer, &'a [(Bytes, Option<Bytes>)]),
    /// The writer of the last transaction has resigned with it.
    Resigned,
    /// etcd now has these of ebb's keys, and no others.
    Restored(&'a [(Bytes, Option<Bytes>)]),
    LeaseAsked {
        call: u64,
        lease: &'a Name,
        operation: LeaseOperation,
    },
    /// With no answer, the connection failed.
    LeaseAnswered {
        call: u64,
        lease: &'a Name,
        answer: Option<(Writer, &'a Answer)>,
    },

    /// Something happens to a job of openYuanrong's, outside ebb.
    Job(&'a Name, JobEvent),
    ManagerRuns(bool),
    /// ebb asks the frontend to kill a job.
    Kill {
        job: &'a Name,
        accepted: bool,
    },
    /// An instance's record in etcd now names these Pat pods.
    Instance {
        number: usize,
        pods: &'a [String],
    },

    /// A client is about to make a call through the gateway, or through a Service.
    Visit(&'a Visit<'a>),
    /// ebb has answered a request itself, as one that is ignored or with the waiting page.
    AnsweredByEbb {
        entrance: &'a ObjectName,
        is_page: bool,
    },
    /// A connection to a Service reaches a port of a pod of this workload.
    Reached {
        service: &'a ObjectName,
        port_name: &'a str,
        workload: &'a ObjectName,
        pod_port: u16,
    },
    /// A connection to a Service is lost. It comes before the [`Fact::RequestEnded`] that says so too.
    Lost(&'a ObjectName, Loss),

    /// An end user's request or connection is over.
    RequestEnded {
        function: &'a ObjectName,
        waited: Duration,
        cold: bool,
        failure: Option<&'a str>,
    },
}

impl Fact<'_> {
    /// Whether it concerns only the lease store in the cluster's API, or the objects of a lease.
    pub(crate) fn is_for_leases_alone(&self) -> bool {
        match *self {
            Self::Told(_, _, Some(request))
            | Self::Commanded(_, Command::Request { request, .. })
            | Self::Hit(_, request)
            | Self::Served(request, _) => {
                matches!(request.kind, Kind::Discovered | Kind::LeaseFence | Kind::LeaseTable)
                    || matches!(&request.verb, Verb::Create { object } if object["reason"] == "LeaseEnding")
            }
            Self::Changed(change, _) => matches!(change.kind, Kind::LeaseFence | Kind::LeaseTable),
            _ => false,
        }
    }
}

pub(crate) struct Visit<'a> {
    pub(crate) call: CallId,
    /// The function or the Service.
    pub(crate) entrance: &'a ObjectName,
    pub(crate) client: &'a Client,
    pub(crate) is_http: bool,
    /// The workload in whose pod the client runs.
    pub(crate) pod_of: Option<&'a ObjectName>,
}

/// How a connection to a Service was lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Loss {
    NoEndpoints,
    /// No process of ebb's listens where kube-proxy has sent it.
    NobodyListens,
    Refused(ebb_core::Reason),
    EbbStopped,
    /// kube-proxy has sent it straight to a pod, which did not take it or see it through.
    Direct,
    PodWentAway,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum JobEvent {
    // An event is written.
    Renews,
    Ends,
    Garbled,
    /// Its event is consumed by openYuanrong's manager.
    TakenByTheManager,
    RenewsWithTheManager,
    EndsWithTheManager,
}

/// The stages of a run after its storm.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stage {
    /// Faults and traffic have stopped.
    Healing,
    /// The time to converge is over.
    Quiet,
    Restarted,
    /// Each function is called once.
    Probing,
    Over,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Actor {
    Ebb,
    /// A process of ebb's that has since died.
    DeadEbb,
    User,
    GitOps,
    Autoscaler,
    /// The Deployment controller, a kubelet or the garbage collector.
    Cluster,
}

/// One of the processes that use etcd.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Writer {
    Ebb(u32),
    Rival(u32),
}
