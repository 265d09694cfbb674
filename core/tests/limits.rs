//! Limits of the core's, each reached and then passed, within the memory that the chart allows.

#![expect(clippy::disallowed_types, reason = "the lock is between tests, and not in the core")]

mod server;

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use ebb_core::api::{Kind, Object, ObjectName, RequestId, Response, Version};
use ebb_core::{
    Answer, Call, CallId, Command, Config, Core, Input, LeaseConfig, LeaseOperation, Notice,
    Reason, ReplicaConfig, Time, etcd,
};
use serde_json::{Value, json};

/// A core for which time stands still, in a cluster that lists twelve Functions and does nothing else.
struct Stage {
    core: Core,
    now: Time,
    etcd_answers: bool,
    revision: i64,
    secrets: RequestId,
    /// By their folders.
    watches: BTreeMap<etcd::Bytes, RequestId>,
    kills: Vec<RequestId>,
    failures: Vec<Reason>,
    problems: Vec<String>,
    /// The cap on memory is for the whole process.
    _alone: MutexGuard<'static, ()>,
}

impl Stage {
    fn new(change: impl FnOnce(&mut Config)) -> Self {
        static ALONE: Mutex<()> = Mutex::new(());
        let _alone = ALONE.lock().unwrap_or_else(PoisonError::into_inner);
        rlimit::Resource::DATA.set(1 << 30, 1 << 30).expect("a limit can be lowered");
        let mut config = Config::default();
        change(&mut config);
        let core = Core::new(Time::ZERO, config);
        let mut stage = Self {
            core,
            now: Time::ZERO,
            etcd_answers: true,
            revision: 0,
            watches: BTreeMap::new(),
            kills: Vec::new(),
            secrets: RequestId(0),
            failures: Vec::new(),
            problems: Vec::new(),
            _alone,
        };
        stage.play(Input::Timeout);
        stage
    }

    fn with_leases(pats: bool) -> Self {
        Self::new(|config| config.leases.insert(LeaseConfig::default()).pats = pats)
    }

    fn with_openyuanrong() -> Self {
        Self::new(|config| config.leases.insert(LeaseConfig::default()).yuanrong = true)
    }

    /// Has the watch of a folder deliver a key.
    fn put(&mut self, folder: &str, rest: &str, value: String) {
        self.revision += 1;
        let entry = etcd::Entry::new(format!("{folder}{rest}").into(), value.into(), self.revision);
        let reply = etcd::Reply::Changes(vec![etcd::Change::Put(entry)]);
        self.play(Input::Etcd { request: self.watches[&folder.to_owned().into()], reply });
    }

    fn play(&mut self, input: Input) {
        self.core.handle(self.now, input);
        while let Some(command) = self.core.poll_command() {
            match command {
                Command::Request { id, request } => {
                    if request.kind == Kind::Secret {
                        self.secrets = id;
                    }
                    for response in server::serve(&request, objects) {
                        self.core.handle(self.now, Input::Response { request: id, response });
                    }
                }
                Command::Etcd { id, request } if self.etcd_answers => {
                    let reply = match request {
                        etcd::Request::Transaction { .. } | etcd::Request::Consuming { .. } => {
                            self.revision += 1;
                            etcd::Reply::Committed(self.revision)
                        }
                        etcd::Request::List { .. } => {
                            etcd::Reply::Page { entries: Vec::new(), more: false, revision: 1 }
                        }
                        etcd::Request::Watch { start, .. } => {
                            self.watches.insert(start, id);
                            continue;
                        }
                        _ => etcd::Reply::Range { entries: Vec::new(), more: false },
                    };
                    self.core.handle(self.now, Input::Etcd { request: id, reply });
                }
                Command::Answer { answer: Answer::Failed(cause), .. } => {
                    self.failures.push(cause.reason)
                }
                Command::Kill { id, .. } => self.kills.push(id),
                Command::Report(Notice::Problem(problem)) => self.problems.push(problem),
                Command::Report(Notice::MalformedEvent(line)) if line.contains("left in etcd") => {
                    self.problems.push(line)
                }
                _ => {}
            }
        }
    }

    /// Takes so many calls, and refuses the next for this reason.
    #[track_caller]
    fn takes(mut self, limit: u64, reason: Reason, call: impl Fn(u64) -> Call) {
        let refused = (1..=limit + 1).find(|&number| {
            self.play(Input::Call { id: CallId(number), call: call(number) });
            !self.failures.is_empty()
        });
        assert_eq!((refused, self.failures), (Some(limit + 1), vec![reason]));
    }
}

fn objects(kind: Kind) -> Vec<Value> {
    let count = if kind == Kind::Function { 12 } else { 0 };
    (0..count).map(|number| server::function(&function(number).name)).collect()
}

fn function(number: u64) -> ObjectName {
    ObjectName::new("default", format!("f{number}"))
}

fn address(number: u64) -> Call {
    Call::Address { function: function(number), uid: None, trace: None }
}

fn lease(id: String, operation: LeaseOperation) -> Call {
    Call::Lease { id: id.into(), operation, nonce: None, trace: None }
}

/// Of 50,000 places, twelve functions take so many before each has half as many as are left.
const SHARE_OF_TWELVE: u64 = 42_858;

#[test]
fn callers_who_wait_for_functions_are_limited() {
    Stage::new(|_| {}).takes(10_000, Reason::Overloaded, |_| address(0));
    Stage::new(|_| {}).takes(SHARE_OF_TWELVE, Reason::Overloaded, |number| address(number % 12));
    Stage::new(|_| {}).takes(1_000, Reason::Overloaded, |number| address(number + 12));
}

#[test]
fn requests_that_the_gateway_holds_are_limited() {
    let forward = |number| Call::Forward { function: function(number), token: None, trace: None };
    Stage::new(|_| {}).takes(5_000, Reason::Overloaded, |_| forward(0));
    Stage::new(|_| {}).takes(SHARE_OF_TWELVE, Reason::Overloaded, |number| forward(number % 12));
}

#[test]
fn calls_that_wait_for_a_leader_are_limited() {
    let follower =
        Stage::new(|config| config.replica = Some(ReplicaConfig::new(function(0), "peer")));
    follower.takes(50_000, Reason::Overloaded, |_| address(0));
}

#[test]
fn pages_ids_and_terms_are_limited() {
    let takes = |limit, call: fn(usize) -> Call| {
        Stage::with_leases(false).takes(limit, Reason::BadCall, |number| call(number as usize))
    };
    takes(1_000, |limit| Call::List { namespace: None, after: None, limit });
    takes(1_000, |limit| Call::Leases { after: None, limit });
    takes(256, |length| lease("a".repeat(length), LeaseOperation::HoldAnyId));
    takes(1, |number| {
        lease("a".into(), LeaseOperation::Hold(Some(30 * 24 * 3600 - 1 + number as u64)))
    });
}

#[test]
fn callers_who_wait_for_etcd_or_a_pat_are_limited() {
    let stage = Stage { etcd_answers: false, ..Stage::with_leases(false) };
    stage.takes(50_000, Reason::Overloaded, |number| {
        lease(number.to_string(), LeaseOperation::HoldAnyId)
    });
    let pat = |number| Call::Pat {
        request: format!(r#"{{"namespace":"n","subnetID":"s{number}"}}"#),
        trace: None,
    };
    Stage::with_leases(true).takes(10_000, Reason::Overloaded, pat);
}

#[test]
fn leases_are_limited() {
    Stage::with_leases(false).takes(2_000_000, Reason::Overloaded, |number| {
        lease(number.to_string(), LeaseOperation::HoldAnyId)
    });
}

#[test]
fn objects_under_one_watch_are_limited() {
    let (mut stage, mut secret) = (Stage::new(|_| {}), Object::default());
    secret.metadata.namespace = "default".into();
    let refused = (1..=1_000_001).find(|&number| {
        (secret.metadata.name, secret.metadata.resource_version) =
            (number.to_string().into(), Version(number));
        stage.play(Input::Response {
            request: stage.secrets,
            response: Response::Present(secret.clone()),
        });
        !stage.problems.is_empty()
    });
    assert_eq!(refused, Some(1_000_001));
    assert!(stage.problems[0].contains("more than 1000000 secrets"));
}

#[test]
fn malformed_events_that_are_being_removed_are_limited() {
    let mut stage = Stage { etcd_answers: false, ..Stage::with_openyuanrong() };
    // The first is in a transaction already.
    let left = (0..=100_001).find(|number| {
        stage.put("/sn/lease/", &number.to_string(), String::new());
        !stage.problems.is_empty()
    });
    assert_eq!(left, Some(100_001));
}

#[test]
#[ignore = "it is slow"]
fn instances_are_limited() {
    let mut stage = Stage::with_openyuanrong();
    let network = r#"{"patInstances":[{"namespace":"n","name":"pod"}]}"#;
    let value = json!({"createOptions": {"DELEGATE_NETWORK_CONFIG": network}}).to_string();
    let refused = (1..=1_000_001).find(|number| {
        let key = "business/yrk/tenant/t/function/0-system-faasExecutor/version/v/defaultaz/r";
        stage.put("/sn/instance/", &format!("{key}/{number}"), value.clone());
        !stage.problems.is_empty()
    });
    assert_eq!(refused, Some(1_000_001));
    assert!(stage.problems[0].contains("over 1000000 instances"));
}

#[test]
#[ignore = "it is slow"]
fn events_that_wait_for_a_kill_are_limited() {
    let mut stage = Stage::with_openyuanrong();
    let event = |stage: &mut Stage, operation, id: u64| {
        let value = format!(r#"{{"type":"{operation}","remoteClientId":"{id}"}}"#);
        stage.put("/sn/lease/", &id.to_string(), value);
    };
    // Only these two get as far as the frontend.
    let [last, past] = [1_000_000, 1_000_001];
    event(&mut stage, "DelLease", last);
    stage.now = stage.now + Duration::from_millis(10);
    [past].into_iter().chain(1..last).for_each(|id| event(&mut stage, "DelLease", id));
    (1..=past).for_each(|id| event(&mut stage, "NewLease", id));
    for request in std::mem::take(&mut stage.kills) {
        stage.play(Input::Killed { request, error: None });
    }
    stage.takes(1, Reason::NotFound, |number| {
        lease((last - 1 + number).to_string(), LeaseOperation::Get)
    });
}
