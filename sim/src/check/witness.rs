use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use ebb_core::api::{
    Kind, Name, Object, ObjectName, Outcome, Refusal, Request, Response, Subresource, Verb, Version,
};
use ebb_core::{Answer, Call, CallId, Command, Input, Notice, Time};

use super::Moment;
use super::case::{Case, Told, Truth, is_container_function};
use crate::fact::{Actor, Change, Fact, Stage, replicas};
use crate::world::{Scene, workload_at};

/// Remembers what the promises speak of.
#[derive(Default)]
pub(super) struct Witness {
    pub(super) cases: Vec<Case>,
    by_uid: BTreeMap<Name, usize>,
    by_workload: BTreeMap<ObjectName, usize>,
    pub(super) stage: Option<Stage>,
    /// When the present process started.
    pub(super) started: Option<Time>,
    pub(super) calls: BTreeMap<CallId, OpenCall>,
    /// The case of each request that the gateway carries.
    carried: BTreeMap<CallId, usize>,
    /// The pods that the present process has been told are terminating or gone.
    pub(super) left: BTreeSet<Name>,
    /// By kind and namespace, or `""` for all.
    feeds: BTreeMap<(Kind, Name), Feed>,
    /// Logged problems that have not been logged as mended.
    pub(super) problems: i32,
    /// Some process was forbidden to write conditions, and stopped trying as it should.
    pub(super) gave_up_conditions: bool,
}

pub(super) struct OpenCall {
    pub(super) arrived: Time,
    /// The function whose address it asks for, if that has ever existed.
    pub(super) case: Option<usize>,
    /// The longest wait that its function has allowed since it arrived.
    pub(super) patience: Duration,
    pub(super) by_gateway: bool,
}

/// A list and watch, as delivered.
#[derive(Clone, Copy, Default)]
pub(super) struct Feed {
    pub(super) open: bool,
    /// Every change up to this version has been delivered.
    pub(super) position: u64,
    listing: Option<u64>,
}

impl Witness {
    pub(super) fn case_of(&self, workload: &ObjectName) -> Option<&Case> {
        self.by_workload.get(workload).map(|&index| &self.cases[index])
    }

    pub(super) fn feed(&self, kind: Kind, case: &Case) -> Feed {
        let namespace = if kind == Kind::Function {
            &case.function.namespace
        } else {
            &case.workload.namespace
        };
        let find = |namespace: Name| self.feeds.get(&(kind, namespace)).copied();
        find(Name::default()).or_else(|| find(namespace.clone())).unwrap_or_default()
    }

    /// How long ebb may take over what it should do at once: a few round trips, and its API budget.
    pub(super) fn slack(&self, scene: &Scene) -> Duration {
        let requests = u32::try_from(self.cases.len() * 6).unwrap_or(u32::MAX);
        Duration::from_secs(1) + Duration::from_secs(1) * requests / scene.config.api_rate
    }

    /// What there is to judge in a fact, before it is noted.
    pub(super) fn moments<'a>(
        &'a self,
        scene: &'a Scene,
        fact: &Fact<'a>,
    ) -> [Option<Moment<'a>>; 2] {
        match *fact {
            Fact::Tick | Fact::Stopped { .. } => [Some(Moment::Tick), None],
            Fact::Stage(stage) => [Some(Moment::Tick), Some(Moment::Stage(stage))],
            Fact::Changed(change, by @ (Actor::Ebb | Actor::DeadEbb)) => {
                [Some(Moment::Landed(change, by, self.case_of(&change.name))), None]
            }
            Fact::Commanded(Command::Answer { call, answer }) => {
                [Some(Moment::Answered(self.calls.get(call), answer)), None]
            }
            Fact::Commanded(Command::Request { request, .. }) if request.is_write() => {
                let case = self.case_of(&target(request));
                let scaling = case
                    .zip(scaling(scene, request))
                    .map(|(case, (from, to))| Moment::Scaling { case, from, to });
                [Some(Moment::Writing(request, case)), scaling]
            }
            _ => [None, None],
        }
    }

    pub(super) fn note(&mut self, scene: &Scene, fact: &Fact<'_>) {
        match *fact {
            Fact::Stage(stage) => self.stage = Some(stage),
            Fact::Started | Fact::Stopped { .. } => {
                self.started = matches!(fact, Fact::Started).then_some(scene.now);
                (self.calls, self.carried, self.left, self.feeds, self.problems) =
                    Default::default();
                for case in &mut self.cases {
                    (case.told, case.truth.put_to_sleep) = (Told::new(scene.now), false);
                }
            }
            Fact::Changed(change, by) => self.on_change(scene, change, by),
            Fact::Told(Input::Call { id, call }, _) => self.on_call(scene, *id, call),
            Fact::Told(Input::HangUp(id), _) => {
                self.close(scene.now, *id);
                self.put_down(scene.now, *id);
            }
            Fact::Told(Input::Response { response, .. }, Some(request)) => {
                self.on_response(scene, request, response)
            }
            Fact::Commanded(command) => self.on_command(scene, command),
            Fact::Served(request, Outcome::Rejected(rejection))
                if rejection.refusal == Refusal::Invalid =>
            {
                if let Some(&index) = self.by_workload.get(&target(request)) {
                    self.cases[index].truth.refused.insert(request.kind);
                }
            }
            _ => {}
        }
    }

    fn on_change(&mut self, scene: &Scene, change: &Change, by: Actor) {
        let object = change.object();
        let index = match change.kind {
            Kind::Function => {
                Some(*self.by_uid.entry(object.metadata.uid.clone()).or_insert_with(|| {
                    let (workload, told) =
                        (scene.workload_of(object), Told::new(self.started.unwrap_or_default()));
                    self.by_workload.insert(workload.clone(), self.cases.len());
                    self.cases.push(Case {
                        function: object.name(),
                        uid: object.metadata.uid.clone(),
                        workload,
                        truth: Truth::default(),
                        told,
                    });
                    self.cases.len() - 1
                }))
            }
            Kind::Secret | Kind::ConfigMap => {
                let names_it = |function: &Object| {
                    let list = &function.spec[change.kind.plural()];
                    list.as_array().is_some_and(|list| {
                        list.iter().any(|reference| reference["name"] == *change.name.name)
                    }) || function.spec["env"]
                        .to_string()
                        .contains(&format!(r#""name":"{}""#, change.name.name))
                };
                for case in self
                    .cases
                    .iter_mut()
                    .filter(|case| case.function.namespace == change.name.namespace)
                {
                    let owed = scene.api.get(Kind::Function, &case.function).is_some_and(names_it);
                    case.truth.rollouts_owed += u32::from(owed);
                }
                None
            }
            Kind::Pod => object
                .metadata
                .labels
                .get("functionUid")
                .and_then(|uid| self.by_uid.get(uid.as_str()))
                .copied(),
            _ => self.by_workload.get(&change.name).copied(),
        };
        if let Some(index) = index {
            self.cases[index].on_change(scene, change, by);
        }
    }

    fn on_call(&mut self, scene: &Scene, id: CallId, call: &Call) {
        let by_gateway = matches!(call, Call::Forward { .. } | Call::Reroute);
        let mut open = OpenCall {
            arrived: scene.now,
            case: None,
            patience: Duration::from_secs(120),
            by_gateway,
        };
        let used: Vec<_> = match call {
            // The function is gone, but ebb may not know that yet.
            Call::Address { function, uid: None, .. } => {
                self.cases
                    .iter_mut()
                    .filter(|case| case.function == *function)
                    .for_each(|case| case.told.entitled = true);
                Vec::new()
            }
            Call::Address { uid, .. } => {
                open.case = uid.as_ref().and_then(|uid| self.by_uid.get(uid)).copied();
                open.case.into_iter().collect()
            }
            Call::Forward { function, token, .. } => {
                let known = self
                    .cases
                    .iter()
                    .rposition(|case| case.function == *function && case.told.ours.is_some());
                open.case = known.filter(|&index| self.cases[index].told.admits(token.as_ref()));
                open.case.into_iter().collect()
            }
            Call::Reroute => {
                open.case = self.put_down(scene.now, id);
                open.case.into_iter().collect()
            }
            Call::Tap(addresses) => addresses
                .iter()
                .filter_map(|address| self.by_workload.get(&workload_at(address)))
                .copied()
                .collect(),
            _ => Vec::new(),
        };
        for index in used {
            let Case { truth, told, .. } = &mut self.cases[index];
            told.on_demand(scene.now, truth);
            told.waiting += u32::from(open.case.is_some());
            open.patience = told.policy.map_or(open.patience, |policy| policy.start_timeout);
        }
        self.calls.insert(id, open);
    }

    fn close(&mut self, now: Time, id: CallId) {
        let Some(index) = self.calls.remove(&id).and_then(|call| call.case) else { return };
        let case = &mut self.cases[index];
        case.told.waiting -= 1;
        case.truth.changed_at = now;
    }

    /// The end of a request counts as use.
    fn put_down(&mut self, now: Time, id: CallId) -> Option<usize> {
        let index = self.carried.remove(&id)?;
        let Case { truth, told, .. } = &mut self.cases[index];
        told.carrying -= 1;
        told.on_demand(now, truth);
        Some(index)
    }

    fn on_command(&mut self, scene: &Scene, command: &Command) {
        match command {
            Command::Answer { call, answer } => {
                let case = self.calls.get(call).and_then(|call| call.case);
                self.close(scene.now, *call);
                match answer {
                    Answer::Target(_) => {
                        if let Some(index) = case {
                            self.cases[index].told.carrying += 1;
                            self.carried.insert(*call, index);
                        }
                    }
                    Answer::Address(address) => {
                        // The call may have been made before its function existed.
                        if let Some(&index) = self.by_workload.get(&workload_at(address)) {
                            let Case { truth, told, .. } = &mut self.cases[index];
                            told.on_demand(scene.now, truth);
                            told.address_at = scene.now;
                        }
                    }
                    Answer::Function(report) => {
                        if let Some(&index) = self.by_uid.get(&report.uid) {
                            self.cases[index].told.reason = report.reason;
                        }
                    }
                    _ => {}
                }
            }
            Command::Request { request, .. }
                if request.kind == Kind::Deployment && request.is_write() =>
            {
                let Some(&index) = self.by_workload.get(&target(request)) else { return };
                let told = &mut self.cases[index].told;
                told.entitled |= matches!(request.verb, Verb::Create { .. });
                if let Some((_, to)) = scaling(scene, request).filter(|(from, to)| to < from) {
                    let version = scene
                        .api
                        .get(Kind::Deployment, &target(request))
                        .map(|it| it.metadata.resource_version);
                    told.lowering_sent = true;
                    told.emptying_at.retain(|&earlier| Some(earlier) == version);
                    told.emptying_at.extend(version.filter(|_| to == 0));
                }
            }
            Command::Report(Notice::Problem(_)) => self.problems += 1,
            Command::Report(Notice::DoingWithout(what)) => {
                self.gave_up_conditions |= !what.contains("faasmanager")
            }
            Command::Report(Notice::Mended(_)) => self.problems -= 1,
            _ => {}
        }
    }

    fn on_response(&mut self, scene: &Scene, request: &Request, response: &Response) {
        if matches!(request.verb, Verb::List { .. } | Verb::Watch { .. }) {
            self.feeds
                .entry((request.kind, request.namespace.clone().unwrap_or_default()))
                .or_default()
                .on_response(response);
        }
        match response {
            Response::Present(object) | Response::Done(Outcome::Applied(Some(object))) => {
                self.on_object(scene.now, request.kind, object, true)
            }
            Response::Deleted(object) => self.on_object(scene.now, request.kind, object, false),
            _ => {}
        }
        if let (Verb::Patch { patch, .. }, Response::Done(Outcome::Rejected(_))) =
            (&request.verb, response)
            && patch["spec"]["replicas"] == 0
            && let Some(&index) = self.by_workload.get(&target(request))
        {
            self.cases[index].told.emptying_at.pop();
        }
        if let (Kind::Function, Verb::Get { .. }, Response::Done(outcome)) =
            (request.kind, &request.verb, response)
        {
            let found = match outcome {
                Outcome::Applied(Some(function)) => Some(function),
                Outcome::Rejected(rejection) if rejection.refusal == Refusal::NotFound => None,
                _ => return,
            };
            for case in self.cases.iter_mut().filter(|case| case.function == target(request)) {
                let disowned = match found.filter(|function| function.metadata.uid == case.uid) {
                    Some(function) => (!is_container_function(function))
                        .then_some(function.metadata.resource_version),
                    None => Some(Version(u64::MAX)),
                };
                case.told.disowned = case.told.disowned.max(disowned);
            }
        }
    }

    fn on_object(&mut self, now: Time, kind: Kind, object: &Object, exists: bool) {
        if kind == Kind::Pod && (!exists || object.metadata.deletion_timestamp.is_some()) {
            self.left.insert(object.metadata.name.clone());
        }
        let index = match kind {
            Kind::Function => self.by_uid.get(&object.metadata.uid),
            Kind::Deployment | Kind::HorizontalPodAutoscaler => {
                self.by_workload.get(&object.name())
            }
            _ => None,
        };
        let Some(&index) = index else { return };
        let told = &mut self.cases[index].told;
        match kind {
            Kind::Function => told.on_function(now, object, exists),
            Kind::Deployment => told.on_deployment(now, object, exists),
            _ => told.on_autoscaler(now, object),
        }
        if let (Kind::Function, Some(policy)) = (kind, told.policy) {
            let waiting = self.calls.values_mut().filter(|call| call.case == Some(index));
            waiting.for_each(|call| call.patience = call.patience.max(policy.start_timeout));
        }
    }
}

impl Feed {
    fn on_response(&mut self, response: &Response) {
        let reached = match response {
            Response::Page { version, next } => {
                return self.listing = next.is_none().then_some(version.0);
            }
            Response::Watching => return self.open = true,
            Response::Present(object) | Response::Deleted(object) if self.open => {
                Some(object.metadata.resource_version.0)
            }
            Response::Bookmark(version) => Some(version.0),
            Response::Done(outcome) => {
                self.open = false;
                self.listing.take().filter(|_| matches!(outcome, Outcome::Applied(_)))
            }
            _ => None,
        };
        self.position = self.position.max(reached.unwrap_or(0));
    }
}

pub(super) fn target(request: &Request) -> ObjectName {
    ObjectName::new(
        request.namespace.clone().unwrap_or_default(),
        request.name().unwrap_or_default(),
    )
}

/// The change of count that a request would make if it landed now.
fn scaling(scene: &Scene, request: &Request) -> Option<(u64, u64)> {
    let Verb::Patch { subresource: Some(Subresource::Scale), patch, .. } = &request.verb else {
        return None;
    };
    let deployment = scene.api.get(Kind::Deployment, &target(request))?;
    let version = patch["metadata"]["resourceVersion"].as_str();
    let can_land =
        version.is_none_or(|version| version.parse() == Ok(deployment.metadata.resource_version.0));
    Some((replicas(deployment), patch["spec"]["replicas"].as_u64()?))
        .filter(|(from, to)| can_land && from != to)
}
