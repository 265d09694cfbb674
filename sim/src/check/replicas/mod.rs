//! F1, F2 and F5 across replicas, and that only the leader writes. These go by what truly happens,
//! since no one process is told it all.

mod ledger;

use std::collections::BTreeMap;
use std::time::Duration;

use ebb_core::api::{Kind, ObjectName, Request, Response, Verb};
use ebb_core::{Answer, Call, CallId, Command, Input, Notice, Time};

use super::case::{Policy, is_container_function};
use super::witness::target;
use super::{Breach, promise};
use crate::fact::{Actor, Change, Fact, ReplicaNews, Stage, leader, replicas};
use crate::world::{Pod, Scene};

/// A follower that has had no orders for this long may soon be presumed dead.
const SILENT: Duration = Duration::from_secs(9);
/// For a report, a write and the API budget.
const WAKE_SLACK: Duration = Duration::from_secs(15);

#[derive(Default)]
pub(super) struct ReplicaChecker {
    processes: BTreeMap<u32, Process>,
    /// The process whose request the API server is dealing with.
    writer: u32,
    /// When the leader last gave out each workload's address.
    addresses: BTreeMap<String, Time>,
    ledger: ledger::Ledger,
}

#[derive(Default)]
struct Process {
    /// When it last had orders, or led.
    in_touch: Time,
    /// When its last long silence ended.
    silent_until: Time,
    /// Its gateway's requests: the function, when each came, and its workload once it is carried.
    requests: BTreeMap<CallId, (ObjectName, Time, Option<ObjectName>)>,
    problems: i32,
}

/// Whether the witness can take a fact, whichever process it is of.
pub(super) fn is_common(fact: &Fact<'_>) -> bool {
    match fact {
        Fact::Commanded(Command::Request { request, .. }) => request.kind != Kind::Lease,
        Fact::Commanded(command) => matches!(
            command,
            Command::Answer { answer: Answer::Function(_), .. }
                | Command::Report(Notice::DoingWithout(_))
        ),
        fact => matches!(fact, Fact::Changed(..) | Fact::Served(..) | Fact::Stage(_)),
    }
}

impl ReplicaChecker {
    pub(super) fn observe(&mut self, scene: &Scene, fact: &Fact<'_>) -> Breach {
        if !scene.replicated {
            return Ok(());
        }
        self.ledger.observe(scene, fact)?;
        match *fact {
            Fact::Replica(life, ReplicaNews::Gone) => _ = self.processes.remove(&life),
            Fact::Replica(life, ReplicaNews::Arrives) => self.writer = life,
            Fact::Replica(life, ReplicaNews::Told(input)) => self.on_input(scene, life, input),
            Fact::Replica(life, ReplicaNews::Commanded(command)) => {
                return self.on_command(scene, life, command);
            }
            Fact::Changed(change, Actor::Ebb) => return self.on_landing(scene, change),
            Fact::Tick => return self.wakes_at_once(scene),
            Fact::Stage(Stage::Quiet) => {
                let troubled = self.processes.values().any(|process| process.problems != 0);
                promise(!troubled, "F7", || {
                    "a replica has logged a problem, and not that it is over".into()
                })?;
                return promise(
                    leader(scene).is_some_and(|life| self.processes.contains_key(&life)),
                    "F7",
                    || "no replica leads".into(),
                );
            }
            _ => {}
        }
        Ok(())
    }

    fn on_input(&mut self, scene: &Scene, life: u32, input: &Input) {
        let process = self
            .processes
            .entry(life)
            .or_insert_with(|| Process { in_touch: scene.now, ..Process::default() });
        if scene.now - process.in_touch >= SILENT {
            process.silent_until = scene.now;
        }
        let renewed = |response: &_| matches!(response, Response::Present(lease) if lease.spec["holderIdentity"].is_string());
        match input {
            Input::Call { id, call: Call::Forward { function, .. } } => {
                _ = process.requests.insert(*id, (function.clone(), scene.now, None))
            }
            Input::Call { id, call: Call::Reroute } => {
                _ = process.requests.get_mut(id).map(|request| request.2.take())
            }
            Input::HangUp(id) => _ = process.requests.remove(id),
            Input::Relayed { answer: Some(Answer::Orders(_)), .. } => process.in_touch = scene.now,
            Input::Response { response, .. }
                if renewed(response) && leader(scene) == Some(life) =>
            {
                process.in_touch = scene.now
            }
            _ => {}
        }
    }

    fn on_command(&mut self, scene: &Scene, life: u32, command: &Command) -> Breach {
        let Some(process) = self.processes.get_mut(&life) else { return Ok(()) };
        match command {
            Command::Report(Notice::Problem(_)) => process.problems += 1,
            Command::Report(Notice::Mended(_)) => process.problems -= 1,
            Command::Answer { call, answer: Answer::Target(_) } => {
                if let Some((function, _, carried)) = process.requests.get_mut(call) {
                    *carried =
                        scene.api.get(Kind::Function, function).map(|it| scene.workload_of(it));
                }
            }
            Command::Answer { answer: Answer::Address(address), .. }
                if leader(scene) == Some(life) =>
            {
                self.addresses.insert(address.to_string(), scene.now);
            }
            Command::Answer { call, .. } => _ = process.requests.remove(call),
            Command::Request { request, .. }
                if request.is_write() && request.kind != Kind::Lease =>
            {
                promise(leader(scene) == Some(life), "L6", || {
                    format!(
                        "a replica that does not lead wrote {} {}",
                        request.kind,
                        target(request)
                    )
                })?;
                return self.on_write(scene, request);
            }
            _ => {}
        }
        Ok(())
    }

    fn on_write(&self, scene: &Scene, request: &Request) -> Breach {
        let (Verb::Patch { patch, .. }, workload) = (&request.verb, target(request)) else {
            return Ok(());
        };
        let deployment = scene.api.get(Kind::Deployment, &workload).filter(|it| {
            patch["metadata"]["resourceVersion"] == serde_json::json!(it.metadata.resource_version)
        });
        let lowers = deployment
            .zip(patch["spec"]["replicas"].as_u64())
            .is_some_and(|(it, to)| to < replicas(it));
        promise(!lowers || !self.is_carried(scene, &workload), "F1", || {
            format!("{workload} was scaled down while a replica carried a request to it")
        })
    }

    /// A write of a leader that has since been deposed is exempt.
    fn on_landing(&self, scene: &Scene, change: &Change) -> Breach {
        if change.scaling().is_none_or(|(_, to)| to > 0) || leader(scene) != Some(self.writer) {
            return Ok(());
        }
        let (name, given) = (
            &change.name,
            self.addresses.get(&format!("{}.{}", change.name.name, change.name.namespace)),
        );
        let steady = self.processes.get(&self.writer).is_some_and(|it| {
            scene.now - it.silent_until > SILENT * 5 && scene.now - it.in_touch < SILENT
        });
        promise(!steady || !self.is_carried(scene, name), "F5", || {
            format!("a replica sent a request to {name} while its scale-down could land")
        })?;
        let early = given.is_some_and(|&at| scene.now - at < scene.config.router_address_ttl);
        promise(!steady || !early, "F2", || {
            format!("{name} went to zero while a router may hold its address")
        })
    }

    fn is_carried(&self, scene: &Scene, workload: &ObjectName) -> bool {
        self.processes.values().filter(|process| scene.now - process.in_touch < SILENT).any(
            |process| {
                let counts = |came: &Time| {
                    process.silent_until == Time::ZERO || *came > process.silent_until + SILENT * 5
                };
                process
                    .requests
                    .values()
                    .any(|(_, came, carried)| carried.as_ref() == Some(workload) && counts(came))
            },
        )
    }

    fn wakes_at_once(&self, scene: &Scene) -> Breach {
        let held = self.processes.values().flat_map(|process| process.requests.values());
        held.filter(|(_, came, carried)| {
            carried.is_none() && *came > scene.calm_from && scene.now - *came > WAKE_SLACK
        })
        .try_for_each(|(name, ..)| {
            let function = scene
                .api
                .get(Kind::Function, name)
                .filter(|it| is_container_function(it) && Policy::read(&it.spec).is_some());
            let workload = function.map(|it| scene.workload_of(it));
            let Some(deployment) =
                workload.as_ref().and_then(|it| scene.api.get(Kind::Deployment, it))
            else {
                return Ok(());
            };
            let listens = |pod: &Pod| {
                !pod.doomed && pod.listens_at.is_some_and(|at| scene.now - at > WAKE_SLACK)
            };
            let could_go =
                replicas(deployment) == 0 || scene.endpoints(&deployment.name()).any(listens);
            promise(!could_go, "F5", || {
                format!(
                    "a replica still holds a request for {name}, which is asleep or could serve"
                )
            })
        })
    }
}
