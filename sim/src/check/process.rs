//! What one process of ebb's has been told, and has done. A lone process is a leader with no followers.

use std::collections::{BTreeMap, BTreeSet};

use ebb_core::api::{
    Kind, Name, Object, ObjectName, Outcome, Refusal, Request, RequestId, Response, Verb, Version,
};
use ebb_core::{Answer, Call, CallId, Command, Input, Notice, Time};

use super::calls::OpenCall;
use super::case::{Case, is_container_function};
use super::cases::Cases;
use super::history::{scaling, target};
use super::process_view::ProcessView;
use super::reports::{Report, Reports, Use};
use super::watch::Watch;
use crate::model::Model;

#[derive(Default)]
pub(super) struct Process {
    pub(super) id: u32,
    pub(super) started: Time,
    pub(super) leads_since: Option<Time>,
    /// Its last request before it began to lead, and its last of all.
    requests: (Option<RequestId>, Option<RequestId>),
    /// When it took the input before the present one, and the present one.
    inputs_at: (Time, Time),
    pub(super) stopping_since: Option<Time>,
    /// One for each case.
    pub(super) told: Vec<ProcessView>,
    pub(super) calls: BTreeMap<CallId, OpenCall>,
    /// The case of each request that its gateway carries.
    pub(super) carried: BTreeMap<CallId, usize>,
    /// The leader's answer to a call that it passed on, if that is the present input.
    pub(super) reply: Option<Answer>,
    /// The waiting caller who has left, if that is the present input.
    pub(super) hung_up: Option<CallId>,
    /// The Service that it has said each of its ports is for.
    pub(super) ports: BTreeMap<u16, ObjectName>,
    pub(super) reports: Reports,
    /// The pods that it has been told are terminating or gone.
    pub(super) left: BTreeSet<Name>,
    /// What its last direct read of each Function showed: the UID of a live container function, or none.
    pub(super) reads: BTreeMap<ObjectName, Option<Name>>,
    /// By kind and namespace, or `""` for all.
    watches: BTreeMap<(Kind, Name), Watch>,
    /// The followed namespaces that it has said it serves. N1 holds that to the truth.
    pub(super) joined: BTreeSet<Name>,
    /// Its last request before it stopped the watches of each namespace.
    unwatched_after: BTreeMap<Name, Option<RequestId>>,
    /// Logged problems that have not been logged as mended.
    pub(super) problems: i32,
}

impl Process {
    pub(super) fn new(id: u32, now: Time, cases: &Cases) -> Self {
        let told = cases.all.iter().map(|_| ProcessView::new(now)).collect();
        let mut process = Self { id, started: now, told, ..Self::default() };
        process.reports.begin(now);
        process
    }

    pub(super) fn leads(&self) -> bool {
        self.leads_since.is_some()
    }

    pub(super) fn serves(&self, model: &Model, namespace: &str) -> bool {
        model.names(namespace) || self.joined.contains(namespace)
    }

    pub(super) fn told(&self, case: &Case) -> &ProcessView {
        &self.told[case.index]
    }

    pub(super) fn watch(&self, kind: Kind, case: &Case) -> Watch {
        let name = if kind == Kind::Function { &case.function } else { &case.workload };
        self.feed_in(kind, &name.namespace)
    }

    pub(super) fn feed_in(&self, kind: Kind, namespace: &Name) -> Watch {
        let find = |namespace: Name| self.watches.get(&(kind, namespace)).copied();
        find(Name::default()).or_else(|| find(namespace.clone())).unwrap_or_default()
    }

    pub(super) fn lacks_autoscaler(&self, case: &Case) -> bool {
        case.truth
            .edits
            .hide_autoscaler_at(self.watch(Kind::HorizontalPodAutoscaler, case).position)
    }

    /// Whether it must know of the leader's last scale-down to zero: it sent it, or had to confirm it.
    pub(super) fn knows_of_scale_down(&self, now: Time, case: &Case) -> bool {
        self.leads() || self.reports.has_obeyed_since(case.truth.scale_to_zero_sent, now)
    }

    pub(super) fn sent_as_leader(&self, request: RequestId) -> bool {
        self.leads() && Some(request) > self.requests.0
    }

    pub(super) fn take_over(&mut self, now: Time) {
        self.leads_since = Some(now);
        self.requests.0 = self.requests.1;
        self.reports.heard.clear();
        self.calls.values_mut().for_each(|call| call.was_taken = true);
        let mut wanted = BTreeSet::from_iter(self.reports.take_pending().into_keys());
        wanted.extend(self.calls.values().flat_map(|call| &call.may_use));
        for (index, told) in self.told.iter_mut().enumerate() {
            told.take_over(now, wanted.contains(&index));
        }
    }

    pub(super) fn step_down(&mut self) {
        self.leads_since = None;
        // One that was frozen finds out with its present input, and last led at the one before.
        self.reports.begin(self.inputs_at.0);
        self.calls.values_mut().for_each(|call| call.for_the_leader = !call.by_gateway);
        self.told.iter_mut().for_each(|told| told.owed_since = None);
    }

    pub(super) fn on_input(
        &mut self,
        model: &Model,
        cases: &mut Cases,
        input: &Input,
        request: Option<&Request>,
    ) {
        let now = model.now;
        self.inputs_at = (self.inputs_at.1, now);
        self.reply = None;
        self.hung_up = None;
        match (input, request) {
            (Input::Call { id, call }, _) => {
                if let Some((from, report)) = self.reports.unread.remove(id) {
                    self.hear(model, cases, from, &report);
                }
                self.on_call(now, cases, *id, call);
            }
            (Input::HangUp(id), _) => self.on_hang_up(now, cases, *id),
            (Input::Response { request: id, response }, Some(request))
                if !self.is_abandoned(*id, request) =>
            {
                self.on_response(model, cases, request, response)
            }
            (Input::Relayed { request, answer: Some(Answer::Orders(_)) }, _) => {
                self.reports.on_orders(now, *request)
            }
            (Input::Relayed { answer, .. }, _) => self.reply.clone_from(answer),
            (Input::Shutdown, _) => _ = self.stopping_since.get_or_insert(now),
            _ => {}
        }
    }

    pub(super) fn on_command(&mut self, model: &Model, cases: &mut Cases, command: &Command) {
        match command {
            Command::Answer { call, answer } => self.on_answer(model.now, cases, *call, answer),
            Command::Listen { port, service, .. } => _ = self.ports.insert(*port, service.clone()),
            Command::Request { id, request } => {
                self.requests.1 = Some(*id);
                if request.kind == Kind::Deployment
                    && request.is_write()
                    && let Some(case) = cases.of_workload(&target(request))
                {
                    let told = &mut self.told[case.index];
                    told.entitled |= matches!(request.verb, Verb::Create { .. });
                    let lowers = scaling(model, request).is_some_and(|(from, to)| to < from);
                    told.scale_down_sent |= lowers;
                    told.ever_sent_scale_down |= lowers;
                }
            }
            Command::Relay { id, call: Call::Traffic(_), .. } => {
                let held = self.calls.values().filter(|call| call.by_gateway);
                for case in held.filter_map(|call| call.case).chain(self.carried.values().copied())
                {
                    self.reports.note(case, Use { at: Some(model.now), address_at: None });
                }
                self.reports.on_sent(model.now, *id);
            }
            Command::EndRelay(id) => self.reports.on_given_up(*id),
            Command::Report(Notice::NamespaceJoined(name)) => _ = self.joined.insert(name.clone()),
            Command::Report(Notice::NamespaceLeaving(name) | Notice::NamespaceLeft(name)) => {
                self.on_namespace_left(model, cases, name)
            }
            Command::Report(Notice::Problem(_)) => self.problems += 1,
            Command::Report(Notice::Mended(_)) => self.problems -= 1,
            _ => {}
        }
    }

    fn on_namespace_left(&mut self, model: &Model, cases: &Cases, namespace: &Name) {
        if !self.joined.remove(namespace) {
            return;
        }
        let elsewhere =
            model.config.default_workload_namespace.as_ref().filter(|_| &**namespace == "default");
        for unwatched in elsewhere.into_iter().chain([namespace]) {
            self.watches.retain(|(_, place), _| place != unwatched);
            self.unwatched_after.insert(unwatched.clone(), self.requests.1);
        }
        for case in cases.all.iter().filter(|case| case.function.namespace == *namespace) {
            self.told[case.index].on_namespace_left(model.now);
        }
    }

    /// Whether it is a list or a watch from before its namespace left.
    fn is_abandoned(&self, id: RequestId, request: &Request) -> bool {
        let unwatched_after =
            request.namespace.as_ref().and_then(|it| *self.unwatched_after.get(it)?);
        matches!(request.verb, Verb::List { .. } | Verb::Watch { .. })
            && Some(id) <= unwatched_after
    }

    fn hear(&mut self, model: &Model, cases: &Cases, from: u32, report: &Report) {
        if !self.leads() {
            return;
        }
        self.reports.heard.insert(from, (model.now, report.sent));
        for (&index, used) in &report.uses {
            // A report goes by name, and the two may know different Functions of that name.
            for case in cases.named(&cases.all[index].function) {
                let told = &mut self.told[case.index];
                let used_at = if case.index == index { used.at } else { None };
                told.on_report(model.now, used_at, &case.truth);
                if let Some(at) = used.address_at {
                    told.perhaps_address_at = model.now;
                    // A scale-down that has left cannot be called back.
                    if case.index == index && told.policy.is_some() && !case.is_emptying(model) {
                        told.address_at = told.address_at.max(at);
                    }
                }
            }
        }
    }

    fn on_response(
        &mut self,
        model: &Model,
        cases: &Cases,
        request: &Request,
        response: &Response,
    ) {
        if matches!(request.verb, Verb::List { .. } | Verb::Watch { .. }) {
            self.watches
                .entry((request.kind, request.namespace.clone().unwrap_or_default()))
                .or_default()
                .on_response(response);
        }
        match response {
            Response::Present(object) | Response::Done(Outcome::Applied(Some(object))) => {
                self.on_object(model, cases, request.kind, object, true)
            }
            Response::Deleted(object) => self.on_object(model, cases, request.kind, object, false),
            _ => {}
        }
        if let (Kind::Function, Verb::Get { .. }, Response::Done(outcome)) =
            (request.kind, &request.verb, response)
        {
            match outcome {
                Outcome::Applied(Some(found)) => self.on_read(cases, target(request), Some(found)),
                Outcome::Rejected(rejection) if rejection.refusal == Refusal::NotFound => {
                    self.on_read(cases, target(request), None)
                }
                _ => {}
            }
        }
    }

    fn on_read(&mut self, cases: &Cases, name: ObjectName, found: Option<&Object>) {
        for case in cases.named(&name) {
            let disowned = match found.filter(|function| function.metadata.uid == case.uid) {
                Some(function) => {
                    (!is_container_function(function)).then_some(function.metadata.resource_version)
                }
                None => Some(Version(u64::MAX)),
            };
            let told = &mut self.told[case.index];
            told.disowned = told.disowned.max(disowned);
        }
        let live = found.filter(|function| is_container_function(function));
        self.reads.insert(name, live.map(|function| function.metadata.uid.clone()));
    }

    fn on_object(
        &mut self,
        model: &Model,
        cases: &Cases,
        kind: Kind,
        object: &Object,
        exists: bool,
    ) {
        let now = model.now;
        if kind == Kind::Pod && (!exists || object.metadata.deletion_timestamp.is_some()) {
            self.left.insert(object.metadata.name.clone());
        }
        let case = match kind {
            Kind::Function => cases.of_uid(&object.metadata.uid),
            Kind::Deployment | Kind::HorizontalPodAutoscaler => cases.of_workload(&object.name()),
            _ => None,
        };
        let Some(case) = case.filter(|it| self.serves(model, &it.function.namespace)) else {
            return;
        };
        let told = &mut self.told[case.index];
        match kind {
            Kind::Function => told.on_function(now, object, exists),
            Kind::Deployment => told.on_deployment(now, object, exists),
            _ => told.on_autoscaler(now, object, exists, &case.truth),
        }
        if let (Kind::Function, Some(policy)) = (kind, told.policy) {
            let waiting = self.calls.values_mut().filter(|call| call.case == Some(case.index));
            waiting.for_each(|call| call.patience = call.patience.max(policy.start_timeout));
        }
    }
}
