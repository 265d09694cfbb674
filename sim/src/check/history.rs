//! Remembers what the promises speak of: the Functions, ebb's processes, and which of those leads.

use std::collections::BTreeMap;

use ebb_core::api::{Kind, ObjectName, Outcome, Refusal, Request, Response, Subresource, Verb};
use ebb_core::{Answer, Command, Input, Notice, Time};

use super::Moment;
use super::cases::Cases;
use super::process::Process;
use super::process_view::ProcessView;
use crate::model::Model;
use crate::model::fact::{Actor, Change, Fact, Stage, replicas};

#[derive(Default)]
pub(super) struct History {
    pub(super) cases: Cases,
    pub(super) stage: Option<Stage>,
    /// Those that run.
    pub(super) processes: BTreeMap<u32, Process>,
    /// Whether the request that the API server is dealing with was sent under the present leader.
    serves_the_leader: bool,
    /// Some process was forbidden to write conditions, and stopped trying as it should.
    pub(super) gave_up_conditions: bool,
}

impl History {
    /// The process that last said that it leads, or a lone one. The election has checks of its own.
    pub(super) fn leader(&self) -> Option<&Process> {
        self.processes.values().find(|process| process.leads())
    }

    /// What there is to judge in a fact, before it is noted.
    pub(super) fn moments<'a>(
        &'a self,
        model: &'a Model,
        fact: &Fact<'a>,
    ) -> [Option<Moment<'a>>; 2] {
        match *fact {
            Fact::Tick | Fact::Stopped { .. } => [Some(Moment::Tick), None],
            Fact::Stage(stage) => [Some(Moment::Tick), Some(Moment::Stage(stage))],
            Fact::Changed(change, Actor::Ebb | Actor::DeadEbb) => {
                let by = if self.serves_the_leader { self.leader() } else { None };
                [Some(Moment::Landed(by, change, self.cases.of_workload(&change.name))), None]
            }
            Fact::Commanded(by, Command::Answer { call, answer }) => {
                let answered = |by: &'a Process| Moment::Answered(by, by.calls.get(call), answer);
                // A leader that thaws dismisses its callers before it reads that one has left.
                let crossed = |by: &&Process| model.replicated && by.hung_up == Some(*call);
                [self.processes.get(&by).filter(|by| !crossed(by)).map(answered), None]
            }
            Fact::Commanded(by, Command::Request { request, .. })
                if request.is_write() && request.kind != Kind::Lease =>
            {
                let Some(by) = self.processes.get(&by) else { return [None, None] };
                let case = self.cases.of_object(request.kind, &target(request));
                let scaling = case
                    .zip(scaling(model, request))
                    // C1 to C5 say how many pods a function has that is scaled on its requests.
                    .filter(|(case, (_, to))| {
                        *to == 0 || !model.ever_scaled.contains(&case.workload)
                    })
                    .map(|(case, (from, to))| Moment::Scaling { by, case, from, to });
                [Some(Moment::Writing(by, request, case)), scaling]
            }
            _ => [None, None],
        }
    }

    pub(super) fn note(&mut self, model: &Model, fact: &Fact<'_>) {
        match *fact {
            Fact::Stage(stage) => self.stage = Some(stage),
            Fact::Tick => self.note_proven_revisions(model),
            Fact::Started(id) => {
                self.processes.insert(id, Process::new(id, model.now, &self.cases));
                if !model.replicated {
                    self.set_leader(model.now, Some(id));
                }
            }
            Fact::Stopped { process, .. } => {
                self.step_down(model.now, process);
                self.processes.remove(&process);
            }
            Fact::Arrives(id, request) => {
                self.serves_the_leader =
                    self.processes.get(&id).is_some_and(|it| it.sent_as_leader(request))
            }
            Fact::ReportArrives { from, to, call } => {
                let report = self.processes.get(&from).and_then(|it| it.reports.in_flight());
                if let Some((report, to)) = report.cloned().zip(self.processes.get_mut(&to)) {
                    to.reports.unread.insert(call, (from, report));
                }
            }
            Fact::Changed(change, by) => self.on_change(model, change, by),
            Fact::Told(id, input, request) => self.on_input(model, id, input, request),
            Fact::Commanded(id, command) => self.on_command(model, id, command),
            Fact::Served(request, Outcome::Rejected(rejection))
                if rejection.refusal == Refusal::Invalid =>
            {
                if let Some(truth) = self.cases.truth_of(&target(request)) {
                    truth.refused.insert(request.kind);
                }
            }
            _ => {}
        }
    }

    fn step_down(&mut self, now: Time, id: u32) {
        if self.leader().is_some_and(|leader| leader.id == id) {
            self.set_leader(now, None);
        }
    }

    fn set_leader(&mut self, now: Time, id: Option<u32>) {
        for process in self.processes.values_mut() {
            if Some(process.id) == id {
                process.take_over(now);
            } else if process.leads() {
                process.step_down();
            }
        }
        // Kubernetes cannot fence a write, so a leader answers for its own scale-downs alone.
        for case in &mut self.cases.all {
            case.truth.scale_to_zero_versions = Vec::new();
            case.truth.put_to_sleep = false;
        }
    }

    fn on_change(&mut self, model: &Model, change: &Change, by: Actor) {
        // The late write of a leader that has stepped down is as that of a dead one.
        let by = if by == Actor::Ebb && !self.serves_the_leader { Actor::DeadEbb } else { by };
        let Some(index) = self.cases.on_change(model, change, by) else { return };
        for process in self.processes.values_mut() {
            let leads = process.leads();
            let began = process.leads_since.unwrap_or(process.started);
            process.told.resize_with(self.cases.all.len(), || ProcessView::new(began));
            if change.kind == Kind::Deployment {
                process.told[index].on_landing(model, change, by, leads);
            }
        }
    }

    fn on_input(&mut self, model: &Model, id: u32, input: &Input, request: Option<&Request>) {
        let Some(process) = self.processes.get_mut(&id) else { return };
        process.on_input(model, &mut self.cases, input, request);
        if let (Some(request), Input::Response { response, .. }) = (request, input)
            && let (Verb::Patch { patch, .. }, Response::Done(Outcome::Rejected(_))) =
                (&request.verb, response)
            && patch["spec"]["replicas"] == 0
            && process.leads()
            && let Some(truth) = self.cases.truth_of(&target(request))
        {
            truth.scale_to_zero_versions.pop();
        }
    }

    fn on_command(&mut self, model: &Model, id: u32, command: &Command) {
        let Some(process) = self.processes.get_mut(&id) else { return };
        process.on_command(model, &mut self.cases, command);
        match command {
            Command::Answer { answer: Answer::Function(report), .. } => {
                if let Some(index) = self.cases.of_uid(&report.uid).map(|case| case.index) {
                    self.cases.all[index].truth.reason = report.reason;
                }
            }
            Command::Request { request, .. }
                if scaling(model, request).is_some_and(|(_, to)| to == 0) =>
            {
                let workload = target(request);
                let deployment = model.api.get(Kind::Deployment, &workload);
                if let Some((truth, it)) = self.cases.truth_of(&workload).zip(deployment) {
                    truth
                        .scale_to_zero_versions
                        .retain(|&earlier| earlier == it.metadata.resource_version);
                    if truth.scale_to_zero_versions.is_empty() {
                        truth.scale_to_zero_sent = model.now;
                    }
                    truth.scale_to_zero_versions.push(it.metadata.resource_version);
                }
            }
            Command::Report(Notice::KeptAsleep { function, .. }) => {
                // As after `ebb sleep`, its idle time no longer says when it sleeps.
                let cases = self.cases.all.iter_mut().filter(|case| case.function == *function);
                cases.for_each(|case| case.is_in_environment = true);
            }
            Command::Report(Notice::Leading(true)) => self.set_leader(model.now, Some(id)),
            Command::Report(Notice::Leading(false)) => self.step_down(model.now, id),
            Command::Report(Notice::DoingWithout(what)) => {
                self.gave_up_conditions |= !what.contains("faasmanager")
            }
            _ => {}
        }
    }
}

pub(super) fn target(request: &Request) -> ObjectName {
    ObjectName::new(
        request.namespace.clone().unwrap_or_default(),
        request.name().unwrap_or_default(),
    )
}

/// The change of count that a request would make if it landed now.
pub(super) fn scaling(model: &Model, request: &Request) -> Option<(u64, u64)> {
    let Verb::Patch { subresource: Some(Subresource::Scale), patch, .. } = &request.verb else {
        return None;
    };
    let deployment = model.api.get(Kind::Deployment, &target(request))?;
    let version = patch["metadata"]["resourceVersion"].as_str();
    let can_land =
        version.is_none_or(|version| version.parse() == Ok(deployment.metadata.resource_version.0));
    Some((replicas(deployment), patch["spec"]["replicas"].as_u64()?))
        .filter(|(from, to)| can_land && from != to)
}
