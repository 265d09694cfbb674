//! Counts the faults and the rare paths that runs reach. A checker proves nothing about the rest.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use ebb_core::api::{Kind, ObjectName, Outcome, Refusal, Request, Response, Verb};
use ebb_core::etcd::Reply;
use ebb_core::{Answer, Call, Command, Input, Notice, Reason};
use strum::{VariantArray, VariantNames};

use super::owner;
use crate::model::fact::{Actor, Change, Fact, Loss, PatState, Writer, record};
use crate::model::{Model, workload_at};
use crate::scenario::{Action, ApiFault};

#[derive(Clone, Copy, strum::IntoStaticStr, strum::VariantNames)]
#[strum(serialize_all = "kebab-case")]
enum Path {
    CallDuringScaleDown,
    CallAheadOfTheWatch,
    CallerHungUp,
    CallerTimedOut,
    CallerHeardAPodsFault,
    CallerDismissedAtShutdown,
    TapOfASleeper,
    RequestDuringScaleDown,
    RequestRerouted,
    RequestWithoutTheToken,
    ScaleDownConflicted,
    ScaleDownFenced,
    ScaleDownToAMinimum,
    DeadProcessScaledDown,
    AutoscalerScaled,
    Rollout,
    UpdateFailed,
    UpdateTriedAgain,
    DrainedPodDeleted,
    RequestOverItsShare,
    ClientTurnedAway,
    RestoreNoticed,
    InvalidFunctionWoken,
    ObjectDeletedByEbb,
    CreateFoundTheNameTaken,
    ObjectContested,
    WatchTooOld,
    ListOfSeveralPages,
    StaleListRefused,
    CrashWithAWriteInFlight,
    FunctionReleased,
    IdStillReleasing,
    RenewalByTheRival,
    ExpiryHeldInSilence,
    StateImported,
    EventMalformed,
    KillRetried,
    EtcdWatchGivenUp,
    EtcdWatchCompacted,
    PatRevived,
    PatDeleted,
    PatOfAnotherRole,
    ServiceGivenBack,
    ServiceRefused,
    ServiceContested,
    StatefulSetWoken,
    SleepCancelled,
    SwitchedOffWorkloadCalled,
    SilentConnectionResumed,
    SilentConnectionClosed,
    PortsRanOut,
    RequestIgnored,
    WaitingPageShown,
    CronJobSuspended,
    MistakeNamed,
    PodMarkedForRemoval,
    PodProbedEarly,
    ObjectReleased,
    DeletionHeldUp,
    LeaseEndWarnedOf,
    KeptAsleep,
    LeaseStoreLetGo,
    LeaseTableConflicted,
    HistoryStored,
    HistoryRemoved,
    WokenAhead,
}

/// How often each step, API fault and rare path was reached. Its `Display` is a table.
#[derive(Clone, Debug, Default)]
pub struct Coverage {
    counts: BTreeMap<&'static str, u64>,
}

impl Coverage {
    /// The names of those that were never reached.
    pub fn unreached(&self) -> Vec<&'static str> {
        groups()
            .into_iter()
            .flat_map(|(_, names)| names)
            .filter(|name| !self.counts.contains_key(name))
            .collect()
    }

    pub(crate) fn add(&mut self, other: &Self) {
        other
            .counts
            .iter()
            .for_each(|(name, count)| *self.counts.entry(name).or_default() += count);
    }
}

fn groups() -> [(&'static str, Vec<&'static str>); 3] {
    let faults = ApiFault::VARIANTS.iter().map(Into::into).collect();
    [
        ("steps", Action::VARIANTS.to_vec()),
        ("API faults", faults),
        ("rare paths", Path::VARIANTS.to_vec()),
    ]
}

impl fmt::Display for Coverage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (group, names) in groups() {
            writeln!(f, "{group}")?;
            for row in names.chunks(3) {
                let cells: String = row
                    .iter()
                    .map(|name| format!("{:>9} {name:28}", self.counts.get(name).unwrap_or(&0)))
                    .collect();
                writeln!(f, "{}", cells.trim_end())?;
            }
        }
        Ok(())
    }
}

/// Recognises the rare paths, from outside.
#[derive(Default)]
pub(super) struct Surveyor {
    /// The workloads whose scale-down to zero has been sent and not answered.
    emptying: BTreeSet<ObjectName>,
    writes_in_flight: u32,
    /// The functions that ebb has been told of.
    known: BTreeSet<ebb_core::api::Name>,
}

impl Surveyor {
    pub(super) fn observe(&mut self, model: &Model, fact: &Fact<'_>, coverage: &mut Coverage) {
        let name = match *fact {
            Fact::Step { step, .. } => Some((&step.action).into()),
            Fact::Hit(fault, _) => Some(fault.into()),
            _ if fact.is_for_leases_alone() => for_leases(fact).map(Into::into),
            _ => for_leases(fact)
                .or_else(|| for_auto(fact))
                .or_else(|| for_services(fact))
                .or_else(|| self.path(model, fact))
                .map(Into::into),
        };
        if let Some(name) = name {
            *coverage.counts.entry(name).or_default() += 1;
        }
    }

    fn path(&mut self, model: &Model, fact: &Fact<'_>) -> Option<Path> {
        match *fact {
            Fact::Stopped { crashed, .. } => (std::mem::take(self).writes_in_flight > 0 && crashed)
                .then_some(Path::CrashWithAWriteInFlight),
            Fact::Told(_, Input::Call { call, .. }, _) => self.on_call(model, call),
            Fact::Told(_, Input::Overloaded, _) => Some(Path::ClientTurnedAway),
            Fact::Told(_, Input::HangUp(_), _) => Some(Path::CallerHungUp),
            Fact::Told(_, Input::Response { response, .. }, Some(request)) => {
                self.on_response(request, response)
            }
            Fact::Told(_, Input::Etcd { reply: Reply::Unknown(why), .. }, _) => {
                (why == "compacted").then_some(Path::EtcdWatchCompacted)
            }
            Fact::Commanded(_, command) => {
                self.on_command(command).or_else(|| for_yuanrong(command))
            }
            Fact::LeaseAnswered { answer: Some((Writer::Rival(_), Answer::Lease(_))), .. } => {
                Some(Path::RenewalByTheRival)
            }
            Fact::LeaseAnswered { answer: Some((_, Answer::Failed(cause))), .. } => {
                (cause.reason == Reason::Conflict).then_some(Path::IdStillReleasing)
            }
            Fact::Changed(change, by) => on_change(model, change, by),
            _ => None,
        }
    }

    fn on_call(&self, model: &Model, call: &Call) -> Option<Path> {
        match call {
            Call::Address { uid: Some(uid), .. } if !self.known.contains(uid) => {
                Some(Path::CallAheadOfTheWatch)
            }
            Call::Address { function, .. } if !self.emptying.is_empty() => {
                let workload = model.workload_of(model.api.get(Kind::Function, function)?);
                self.emptying.contains(&workload).then_some(Path::CallDuringScaleDown)
            }
            Call::ForwardFrom { function, .. } => {
                if self.emptying.is_empty() {
                    return None;
                }
                let workload = model.workload_of(model.api.get(Kind::Function, function)?);
                self.emptying.contains(&workload).then_some(Path::RequestDuringScaleDown)
            }
            Call::Reroute => Some(Path::RequestRerouted),
            Call::Tap(addresses) => {
                let deployment =
                    model.api.get(Kind::Deployment, &workload_at(addresses.first()?))?;
                (deployment.spec["replicas"] == 0).then_some(Path::TapOfASleeper)
            }
            _ => None,
        }
    }

    fn on_response(&mut self, request: &Request, response: &Response) -> Option<Path> {
        match response {
            Response::Present(function) if request.kind == Kind::Function => {
                self.known.insert(function.metadata.uid.clone());
                None
            }
            Response::Page { next: Some(_), .. } => Some(Path::ListOfSeveralPages),
            Response::Done(outcome) => {
                self.writes_in_flight =
                    self.writes_in_flight.saturating_sub(request.is_write().into());
                let emptied =
                    emptied(request).is_some_and(|workload| self.emptying.remove(&workload));
                let Outcome::Rejected(rejection) = outcome else { return None };
                match (rejection.refusal, &request.verb) {
                    (Refusal::Conflict, _) if emptied => Some(Path::ScaleDownConflicted),
                    (Refusal::Conflict, Verb::Create { .. }) => Some(Path::CreateFoundTheNameTaken),
                    (Refusal::Expired, Verb::Watch { .. }) => Some(Path::WatchTooOld),
                    _ => None,
                }
            }
            _ => None,
        }
    }

    fn on_command(&mut self, command: &Command) -> Option<Path> {
        match command {
            Command::Request { request, .. } => {
                self.writes_in_flight += u32::from(request.is_write());
                self.emptying.extend(emptied(request));
                None
            }
            Command::Answer { answer: Answer::Failed(cause), .. } => match cause.reason {
                Reason::StartTimedOut => Some(Path::CallerTimedOut),
                Reason::Overloaded => Some(Path::RequestOverItsShare),
                Reason::Unauthorized => Some(Path::RequestWithoutTheToken),
                Reason::ImagePullFailed
                | Reason::CrashLoop
                | Reason::ContainerFailed
                | Reason::PodsRefused => Some(Path::CallerHeardAPodsFault),
                _ => cause
                    .message
                    .contains("shutting down")
                    .then_some(Path::CallerDismissedAtShutdown),
            },
            Command::Report(Notice::Problem(problem)) if problem.contains("expiry is held") => {
                Some(Path::ExpiryHeldInSilence)
            }
            Command::Report(Notice::Problem(problem)) if problem.contains("has gone back") => {
                Some(Path::RestoreNoticed)
            }
            Command::Report(Notice::Contested { .. }) => Some(Path::ObjectContested),
            Command::Report(Notice::Problem(problem)) => {
                problem.contains("older state").then_some(Path::StaleListRefused)
            }
            _ => None,
        }
    }
}

fn for_auto(fact: &Fact<'_>) -> Option<Path> {
    match *fact {
        Fact::Changed(change, Actor::Ebb) if change.alters("ebb/history") => {
            let is_stored = change.object().metadata.annotations.contains_key("ebb/history");
            Some(if is_stored { Path::HistoryStored } else { Path::HistoryRemoved })
        }
        Fact::Commanded(
            _,
            Command::Request { request: Request { verb: Verb::Create { object }, .. }, .. },
        ) => object["message"].as_str()?.contains("expects a use").then_some(Path::WokenAhead),
        _ => None,
    }
}

fn for_leases(fact: &Fact<'_>) -> Option<Path> {
    match *fact {
        Fact::Commanded(_, Command::Report(Notice::Released { .. })) => Some(Path::ObjectReleased),
        Fact::Commanded(_, Command::Report(Notice::Unreleased { .. })) => {
            Some(Path::DeletionHeldUp)
        }
        Fact::Commanded(_, Command::Report(Notice::KeptAsleep { .. })) => Some(Path::KeptAsleep),
        Fact::Resigned => Some(Path::LeaseStoreLetGo),
        Fact::Served(request, Outcome::Rejected(it)) if request.kind == Kind::LeaseTable => {
            (it.refusal == Refusal::Conflict).then_some(Path::LeaseTableConflicted)
        }
        Fact::Served(request, _) => (request.kind == Kind::Event && fact.is_for_leases_alone())
            .then_some(Path::LeaseEndWarnedOf),
        _ => None,
    }
}

fn for_services(fact: &Fact<'_>) -> Option<Path> {
    match *fact {
        Fact::Lost(_, Loss::Refused(Reason::SwitchedOff)) => Some(Path::SwitchedOffWorkloadCalled),
        Fact::Told(_, Input::Call { call: Call::Resume, .. }, _) => {
            Some(Path::SilentConnectionResumed)
        }
        Fact::Told(_, Input::Probed { passed: true, .. }, _) => Some(Path::PodProbedEarly),
        Fact::AnsweredByEbb { is_page: true, .. } => Some(Path::WaitingPageShown),
        Fact::AnsweredByEbb { .. } => Some(Path::RequestIgnored),
        Fact::Commanded(_, Command::Report(Notice::Misconfigured { .. })) => {
            Some(Path::MistakeNamed)
        }
        Fact::Commanded(_, Command::Close(_)) => Some(Path::SilentConnectionClosed),
        Fact::Commanded(_, Command::Report(Notice::Faulted { cause, .. })) => match cause.reason {
            Reason::Unsuitable if cause.message.contains("ports are free") => {
                Some(Path::PortsRanOut)
            }
            Reason::Unsuitable => Some(Path::ServiceRefused),
            Reason::Contested => Some(Path::ServiceContested),
            _ => None,
        },
        Fact::Changed(change, Actor::Ebb) => match (change.kind, change.scaling()) {
            (Kind::EndpointSlice, _) => change.after.is_none().then_some(Path::ServiceGivenBack),
            (Kind::Pod, _) if !change.terminates() => Some(Path::PodMarkedForRemoval),
            (Kind::CronJob, _) => change.suspension()?.then_some(Path::CronJobSuspended),
            (Kind::StatefulSet, Some((0, _))) => Some(Path::StatefulSetWoken),
            (_, None) if change.object().metadata.annotations.contains_key("ebb/asleep") => {
                Some(Path::SleepCancelled)
            }
            _ => None,
        },
        _ => None,
    }
}

fn for_yuanrong(command: &Command) -> Option<Path> {
    match command {
        Command::Report(Notice::Leases(news)) => {
            news.starts_with("imported").then_some(Path::StateImported)
        }
        Command::Report(Notice::MalformedEvent(_)) => Some(Path::EventMalformed),
        Command::Report(Notice::Killed { error: Some(_), .. }) => Some(Path::KillRetried),
        Command::EndWatch(_) => Some(Path::EtcdWatchGivenUp),
        Command::Answer { answer: Answer::Failed(cause), .. } => {
            cause.message.contains("exists with another").then_some(Path::PatOfAnotherRole)
        }
        _ => None,
    }
}

fn emptied(request: &Request) -> Option<ObjectName> {
    let Verb::Patch { name, patch, .. } = &request.verb else { return None };
    (patch["spec"]["replicas"] == 0)
        .then_some(ObjectName::new(request.namespace.clone()?, name.clone()))
}

fn on_change(model: &Model, change: &Change, by: Actor) -> Option<Path> {
    let fence = |object: &Option<ebb_core::api::Object>| {
        object.as_ref().and_then(|it| it.metadata.annotations.get("ebb/fence").cloned())
    };
    match (by, change.scaling()) {
        (Actor::Ebb, _) if change.kind == Kind::Pat => {
            let required = |pat: &Option<ebb_core::api::Object>| {
                pat.as_ref().map(|it| PatState::of(it).required)
            };
            match (required(&change.before), required(&change.after)) {
                (_, None) => Some(Path::PatDeleted),
                (before, _) => (before == Some(0)).then_some(Path::PatRevived),
            }
        }
        (Actor::Autoscaler, _) => Some(Path::AutoscalerScaled),
        (Actor::DeadEbb, Some((_, 0))) => Some(Path::DeadProcessScaledDown),
        (Actor::Ebb, Some((0, _))) => {
            let function = model.api.get(Kind::Function, &owner(change)?)?;
            (function.status["conditions"][0]["reason"] == "InvalidSpec")
                .then_some(Path::InvalidFunctionWoken)
        }
        (Actor::Ebb, Some((from, to))) => {
            (0 < to && to < from).then_some(Path::ScaleDownToAMinimum)
        }
        (Actor::Ebb, None) if change.after.is_none() && change.kind == Kind::Function => {
            Some(Path::FunctionReleased)
        }
        (Actor::Ebb, None) if change.after.is_none() => Some(Path::ObjectDeletedByEbb),
        (Actor::Ebb, None) if change.kind == Kind::Pod => Some(Path::DrainedPodDeleted),
        (Actor::Ebb, None) if change.rolls() => {
            let revisions = record(change.object(), "ebb/revisions");
            Some(match &revisions["failure"] {
                serde_json::Value::Null => Path::Rollout,
                _ if revisions["previous"]["template"] == change.object().spec["template"] => {
                    Path::UpdateFailed
                }
                _ => Path::UpdateTriedAgain,
            })
        }
        (Actor::Ebb, None) if change.kind == Kind::Deployment => {
            (fence(&change.before) != fence(&change.after)).then_some(Path::ScaleDownFenced)
        }
        _ => None,
    }
}
