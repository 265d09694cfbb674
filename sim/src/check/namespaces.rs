//! Checks the promises about namespaces that join and leave.
//!
//! N1: each process serves the members, and no others. N2: in a namespace that has left, ebb leaves the
//! Functions as they are, and only gives Services back. N3: a namespace is claimed for as long as any
//! Service or workload in it has something of ebb's on it.

use std::collections::{BTreeMap, BTreeSet};

use ebb_core::api::{Kind, Name, Request, Verb};
use ebb_core::{Command, FollowConfig, Notice};

use super::history::target;
use super::{Breach, History, Process, promise};
use crate::model::fact::{Actor, Change, Fact, Stage};
use crate::model::{Model, services};

#[derive(Default)]
pub(super) struct NamespaceChecker {
    times_left: BTreeMap<(u32, Name), u32>,
    /// Someone else has removed ebb's claim from these.
    unclaimed_by_user: BTreeSet<Name>,
}

impl NamespaceChecker {
    pub(super) fn observe(&mut self, history: &History, model: &Model, fact: &Fact<'_>) -> Breach {
        match *fact {
            Fact::Tick => {
                history.processes.values().try_for_each(|by| serves_the_members(history, model, by))
            }
            Fact::Commanded(
                by,
                Command::Report(Notice::NamespaceLeaving(name) | Notice::NamespaceLeft(name)),
            ) if history.processes.get(&by).is_some_and(|it| it.joined.contains(name)) => {
                let times = self.times_left.entry((by, name.clone())).or_default();
                *times += 1;
                promise(
                    model.memberships.get(name).is_some_and(|it| *times <= it.times_left),
                    "N1",
                    || format!("ebb has let go of namespace {name}, which has not left"),
                )
            }
            Fact::Commanded(_, Command::Report(Notice::NamespaceLeaving(name))) => promise(
                model.memberships.get(name).is_some_and(|it| it.times_left > 0),
                "N1",
                || format!("ebb gives back namespace {name}, which has never left"),
            ),
            Fact::Commanded(by, Command::Request { request, .. }) => {
                match history.processes.get(&by) {
                    Some(by) if request.is_write() => only_gives_back(history, model, by, request),
                    _ => watches_only_what_it_serves(history, model, request),
                }
            }
            Fact::Changed(change, by) => self.is_claimed_while_needed(model, change, by),
            Fact::Stage(Stage::Quiet | Stage::Over) => claims_have_settled(model),
            _ => Ok(()),
        }
    }

    fn is_claimed_while_needed(&mut self, model: &Model, change: &Change, by: Actor) -> Breach {
        let namespace = &change.name.namespace;
        if model.names(namespace) || model.is_claimed(namespace) {
            return Ok(());
        }
        let was_claimed = change
            .before
            .iter()
            .any(|it| it.metadata.annotations.contains_key(FollowConfig::MANAGED_BY));
        if was_claimed && by == Actor::User {
            self.unclaimed_by_user.insert(namespace.clone());
        }
        let may_be_at_fault = matches!(by, Actor::Ebb | Actor::DeadEbb)
            && !self.unclaimed_by_user.contains(namespace);
        match trace_in(model, namespace) {
            Some(trace) if may_be_at_fault => {
                Err(("N3", format!("{trace}, and its namespace is not claimed")))
            }
            _ => Ok(()),
        }
    }
}

fn serves_the_members(history: &History, model: &Model, by: &Process) -> Breach {
    let mut wrong =
        model.memberships.iter().filter(|(name, it)| by.joined.contains(*name) != it.is_member);
    wrong.try_for_each(|(name, membership)| {
        let late = model.now - history.faults_end_at(model, by, None).max(membership.since);
        promise(late <= history.slack(model), "N1", || {
            format!("ebb has not noticed for {late:.1?} that namespace {name} has joined or left")
        })
    })
}

fn only_gives_back(history: &History, model: &Model, by: &Process, request: &Request) -> Breach {
    let name = target(request);
    let case = history.cases.of_object(request.kind, &name);
    let namespace = case.map_or(&name.namespace, |case| &case.function.namespace);
    // The objects of an orphan that no Function of this world has had can stand in another namespace.
    let is_elsewhere = model.config.default_workload_namespace.as_ref() == Some(namespace)
        && by.serves(model, "default");
    if by.serves(model, namespace) || is_elsewhere {
        return Ok(());
    }
    let gives_back = match (request.kind, &request.verb) {
        (
            Kind::Lease
            | Kind::LeaseFence
            | Kind::LeaseTable
            | Kind::Pat
            | Kind::Namespace
            | Kind::EndpointSlice,
            _,
        ) => true,
        (Kind::Discovered, _) => request.namespace.is_none(),
        (Kind::Event, Verb::Create { object }) => object["involvedObject"]["kind"] != "Function",
        (_, Verb::Patch { patch, .. }) => {
            let spec = &patch["spec"];
            let takes = spec["replicas"] == 0
                || spec["suspend"] == true
                || spec["selector"][services::KEY].is_string();
            request.unfiltered && !takes
        }
        _ => false,
    };
    promise(gives_back, "N2", || {
        let (verb, resource) = request.permission();
        format!("ebb sent {verb} {resource} for {name}, although that namespace has left")
    })
}

/// Every watch is renewed in the quiet, so one that has been left open shows then.
fn watches_only_what_it_serves(history: &History, model: &Model, request: &Request) -> Breach {
    let (Some(Stage::Quiet), Some(namespace)) = (history.stage, &request.namespace) else {
        return Ok(());
    };
    let has_left = model.has_ever_watched(namespace) && !model.watches(namespace);
    promise(!has_left || (request.unfiltered && model.is_claimed(namespace)), "N1", || {
        format!(
            "ebb still reads {} in namespace {namespace}, which has left",
            request.kind.plural()
        )
    })
}

/// ebb goes on relaying for a Service in whose selector the user has put its key.
fn claims_have_settled(model: &Model) -> Breach {
    model.memberships.iter().try_for_each(|(name, membership)| {
        let mut in_it = services::all(model).filter(|it| it.metadata.namespace == *name);
        let may_relay = in_it.any(|it| services::has_key(it) && services::owner(it).is_none());
        let exists = model.api.all(Kind::Namespace).any(|it| it.metadata.name == *name);
        let is_wanted = membership.is_member && model.config.services.is_some() && exists;
        promise(model.is_claimed(name) == is_wanted || (may_relay && !is_wanted), "N3", || {
            format!("the claim on namespace {name} is missing, or is left over")
        })
    })
}

fn trace_in(model: &Model, namespace: &Name) -> Option<String> {
    let kinds =
        [Kind::Service, Kind::Deployment, Kind::StatefulSet, Kind::CronJob, Kind::EndpointSlice];
    let objects = kinds.into_iter().flat_map(|kind| model.api.all(kind).map(move |it| (kind, it)));
    let (kind, object) =
        objects.filter(|(_, it)| it.metadata.namespace == *namespace).find(|&(kind, it)| {
            ["ebb/asleep", "ebb/added-key"]
                .iter()
                .any(|key| it.metadata.annotations.contains_key(*key))
                || (kind == Kind::EndpointSlice && services::is_ebbs(it))
        })?;
    Some(format!("{kind} {} has something of ebb's on it", object.name()))
}
