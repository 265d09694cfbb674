//! What can be seen from outside ebb. The checker and the reports know nothing else.

use std::time::Duration;

use ebb_core::api::{Kind, Name, Object, ObjectName, Outcome, Request};
use ebb_core::etcd::Bytes;
use ebb_core::{Answer, Command, Input, LeaseOperation};
use serde_json::Value;

use crate::scenario::{ApiFault, Step};
use crate::world::Scene;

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

    Started,
    Stopped {
        crashed: bool,
    },
    /// ebb takes an input. A response comes with the request that it answers.
    Told(&'a Input, Option<&'a Request>),
    Commanded(&'a Command),

    /// What one process among several does.
    Replica(u32, ReplicaNews<'a>),

    /// A fault hits one of ebb's requests.
    Hit(ApiFault, &'a Request),
    /// The API server has dealt with a request of ebb's.
    Served(&'a Request, &'a Outcome),
    Changed(&'a Change, Actor),

    /// A transaction takes effect in etcd.
    Committed(Writer, &'a [(Bytes, Option<Bytes>)]),
    LeaseAsked {
        call: u64,
        lease: &'a Name,
        operation: LeaseOperation,
    },
    /// With no answer, the connection failed.
    LeaseAnswered {
        call: u64,
        lease: &'a Name,
        operation: LeaseOperation,
        answer: Option<(Writer, &'a Answer)>,
    },

    /// Something happens to a job of openYuanrong's, outside ebb.
    Job(&'a Name, JobNews),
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

    /// An end user's request is over.
    Visited {
        function: &'a ObjectName,
        waited: Duration,
        cold: bool,
        failure: Option<&'a str>,
    },
}

#[derive(Clone, Copy)]
pub(crate) enum ReplicaNews<'a> {
    Told(&'a Input),
    Commanded(&'a Command),
    /// A request of its reaches the API server, so the changes that follow are its own.
    Arrives,
    Gone,
}

pub(crate) fn election() -> ObjectName {
    ObjectName::new("ebb", "ebb")
}

/// The process that the Lease names.
pub(crate) fn leader(scene: &Scene) -> Option<u32> {
    let holder = scene.api.get(Kind::Lease, &election())?.spec["holderIdentity"].as_str()?;
    holder.split(['/', ' ']).nth(1)?.parse().ok()
}

pub(crate) const EVENTS: &str = "/sn/lease/";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum JobNews {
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

/// The ids and records of the leases in a transaction. A deletion's record is null.
pub(crate) fn lease_writes(
    writes: &[(Bytes, Option<Bytes>)],
) -> impl Iterator<Item = (&str, Value)> {
    writes.iter().filter_map(|(key, value)| {
        let id = str::from_utf8(&key.0).ok()?.strip_prefix("/ebb/leases/")?;
        Some((
            id,
            value
                .as_ref()
                .and_then(|value| serde_json::from_slice(&value.0).ok())
                .unwrap_or_default(),
        ))
    })
}

/// The ids whose events a transaction deletes.
pub(crate) fn consumed_events(writes: &[(Bytes, Option<Bytes>)]) -> impl Iterator<Item = &str> {
    writes.iter().filter_map(|(key, _)| str::from_utf8(&key.0).ok()?.strip_prefix(EVENTS))
}

/// A Pat, read without ebb's help.
pub(crate) struct PatState {
    pub(crate) required: usize,
    pub(crate) pods: Vec<String>,
    pub(crate) active: Vec<String>,
    pub(crate) marked: Vec<String>,
}

impl PatState {
    pub(crate) fn of(pat: &Object) -> Self {
        let pods = || pat.status["pat_pods"].as_array().into_iter().flatten();
        let name = |pod: &Value| pod["pat_pod_name"].as_str().map(str::to_owned);
        let marks = pat.metadata.annotations.get("patservice.cap.io/idle-pods");
        Self {
            required: serde::Deserialize::deserialize(&pat.spec["require_count"]).unwrap_or(0),
            pods: pods().filter_map(name).collect(),
            active: pods().filter(|pod| pod["status"] == "Active").filter_map(name).collect(),
            marked: marks
                .iter()
                .flat_map(|marks| marks.split_terminator(','))
                .map(str::to_owned)
                .collect(),
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.required == 0 && self.pods.is_empty()
    }
}

/// The names of the pods in a reply to the scheduler.
pub(crate) fn handed_out(reply: &str) -> Vec<String> {
    let reply: Value = serde_json::from_str(reply).unwrap_or_default();
    let pods = reply["patPods"].as_array().into_iter().flatten();
    pods.filter_map(|pod| pod["patPodName"].as_str().map(str::to_owned)).collect()
}

/// One write to the API server's store.
pub(crate) struct Change {
    pub(crate) version: u64,
    pub(crate) kind: Kind,
    pub(crate) name: ObjectName,
    pub(crate) before: Option<Object>,
    pub(crate) after: Option<Object>,
}

impl Change {
    /// The object as it is, or as it last was.
    pub(crate) fn object(&self) -> &Object {
        self.after.as_ref().or(self.before.as_ref()).expect("a change has an object on one side")
    }

    /// A Deployment's count before and after, if it changed.
    pub(crate) fn scaling(&self) -> Option<(u64, u64)> {
        let counts = self.before.as_ref().map(replicas).zip(self.after.as_ref().map(replicas));
        counts.filter(|(before, after)| self.kind == Kind::Deployment && before != after)
    }

    /// Whether a Deployment got another pod template.
    pub(crate) fn rolls(&self) -> bool {
        let specs =
            self.before.as_ref().zip(self.after.as_ref()).filter(|_| self.kind == Kind::Deployment);
        specs.is_some_and(|(before, after)| !same_template(before, after))
    }
}

pub(crate) fn replicas(deployment: &Object) -> u64 {
    deployment.spec["replicas"].as_u64().unwrap_or(0)
}

pub(crate) fn same_template(left: &Object, right: &Object) -> bool {
    std::sync::Arc::ptr_eq(&left.spec, &right.spec)
        || left.spec["template"] == right.spec["template"]
}
