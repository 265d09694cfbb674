//! What a lease holds: L5 for Functions and for any other object, the sleep at its end, and renewal by use.

use std::collections::BTreeMap;
use std::time::Duration;

use ebb_core::api::{Kind, Name, Object, ObjectName, Request, Response, Verb};
use ebb_core::{Answer, CallId, Command, Input, Notice, Time};

use super::history::History;
use super::leases::{LeaseChecker, Stored};
use super::{Breach, promise};
use crate::model::fact::{Fact, Stage, Writer, lease_writes};
use crate::model::{Model, stored_kind, stored_name};

const PROTECTED: [&str; 5] = ["default", "ebb", "kube-node-lease", "kube-public", "kube-system"];
/// With no fault, ebb has heard of a change by then.
const LAG: Duration = Duration::from_secs(1);
/// An object that gets its label after the end is spared for this long.
const GRACE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct HoldingsChecker {
    /// For each process and UID, the lease that the process has seen hold the object, and since when.
    seen: BTreeMap<(u32, Name), (Name, Time)>,
    /// For each open creation, the count of takeovers and the objects whose release should make it wait.
    blocked: BTreeMap<u64, (u32, Vec<Name>)>,
    /// The term of each lease that is stored as renewed by use, and since when.
    renewed_by_use: BTreeMap<Name, (Duration, Time)>,
    /// The requests for the Functions of such leases that have yet to be given a pod, and the last that was.
    visits: BTreeMap<CallId, (Name, Time)>,
    last_use: BTreeMap<Name, Time>,
    relabelled_at: Time,
}

impl HoldingsChecker {
    pub(super) fn observe(
        &mut self,
        history: &History,
        leases: &LeaseChecker,
        model: &Model,
        fact: &Fact<'_>,
    ) -> Breach {
        match *fact {
            Fact::Commanded(_, Command::Request { request, .. })
                if matches!(request.kind, Kind::Function | Kind::Discovered) =>
            {
                return deletes_only_on_record(leases, model, request);
            }
            Fact::Commanded(_, Command::Report(Notice::KeptAsleep { function, lease })) => {
                let is_kept =
                    leases.stored(lease) != Stored::Live || !is_calm(history, model, model.now);
                return promise(is_kept, "L5", || {
                    format!("{function} was put to sleep while its lease {lease} is live")
                });
            }
            Fact::Told(process, Input::Response { response, .. }, Some(request))
                if request.kind == Kind::Discovered =>
            {
                self.on_response(model.now, process, response)
            }
            Fact::Commanded(
                process,
                Command::Report(Notice::NamespaceLeaving(_) | Notice::NamespaceLeft(_)),
            ) => self.seen.retain(|(by, _), _| *by != process),
            Fact::LeaseAsked { call, lease, .. } => {
                self.on_ask(history, leases, model, call, lease)
            }
            Fact::LeaseAnswered { call, lease, answer } => {
                return self.on_answer(leases, model, call, lease, answer);
            }
            Fact::Changed(change, _)
                if change.before.as_ref().map(lease_of) != change.after.as_ref().map(lease_of)
                    && change.kind == Kind::Function =>
            {
                self.relabelled_at = model.now
            }
            Fact::Visit(visit) => self.on_visit(model, visit.call, visit.entrance),
            Fact::Commanded(_, Command::Answer { call, answer }) => {
                let visit = self.visits.remove(call);
                self.last_use.extend(visit.filter(|_| matches!(answer, Answer::Target(_))));
            }
            Fact::Committed(_, writes) | Fact::Stored(_, writes) => {
                return lease_writes(writes).try_for_each(|(id, record)| {
                    self.on_write(history, leases, model, id, &record)
                });
            }
            Fact::Stage(Stage::Quiet) => return everything_is_released(leases, model),
            _ => {}
        }
        Ok(())
    }

    fn on_response(&mut self, now: Time, process: u32, response: &Response) {
        let (Response::Present(object) | Response::Deleted(object)) = response else { return };
        let key = (process, object.metadata.uid.clone());
        let before = self.seen.remove(&key);
        if let (Response::Present(_), Some(lease), false) =
            (response, lease_of(object), has_controller(object))
        {
            self.seen.insert(
                key,
                before.filter(|(it, _)| **it == *lease).unwrap_or((lease.into(), now)),
            );
        }
    }

    /// An object that came after the end does not keep the id from being taken again.
    fn on_ask(
        &mut self,
        history: &History,
        leases: &LeaseChecker,
        model: &Model,
        call: u64,
        lease: &Name,
    ) {
        let (Some(ended_at), Some(leader)) = (leases.undoubted_end(lease), history.leader()) else {
            return;
        };
        let was_seen = |uid: &&Name| {
            self.seen.get(&(leader.id, (*uid).clone())).is_some_and(|(it, since)| {
                it == lease
                    && *since + LAG * 5 < ended_at
                    && (leader.leads_since < Some(*since) || *since + GRACE < model.now)
            })
        };
        let blockers = held(model, lease).map(|(_, object)| &object.metadata.uid).filter(was_seen);
        self.blocked.insert(call, (leases.takeovers(), blockers.cloned().collect()));
    }

    fn on_answer(
        &mut self,
        leases: &LeaseChecker,
        model: &Model,
        call: u64,
        lease: &Name,
        answer: Option<(Writer, &Answer)>,
    ) -> Breach {
        let (Some((takeovers, blockers)), Some((Writer::Ebb(by), Answer::Lease(report)))) =
            (self.blocked.remove(&call), answer)
        else {
            return Ok(());
        };
        let is_still_seen =
            |uid: &Name| self.seen.get(&(by, uid.clone())).is_some_and(|(it, _)| it == lease);
        let is_unreleased = held(model, lease)
            .any(|(_, it)| blockers.contains(&it.metadata.uid) && is_still_seen(&it.metadata.uid));
        promise(!(report.created && is_unreleased && takeovers == leases.takeovers()), "L5", || {
            format!("the id {lease} was taken again before its objects were released")
        })
    }

    fn on_visit(&mut self, model: &Model, call: CallId, function: &ObjectName) {
        if let Some(lease) = model.api.get(Kind::Function, function).and_then(lease_of)
            && let Some((lease, (_, since))) = self.renewed_by_use.get_key_value(lease)
            && self.relabelled_at.max(*since) + LAG < model.now
        {
            self.visits.insert(call, (lease.clone(), model.now));
        }
    }

    fn on_write(
        &mut self,
        history: &History,
        leases: &LeaseChecker,
        model: &Model,
        id: &str,
        record: &serde_json::Value,
    ) -> Breach {
        let before = self.renewed_by_use.remove(id);
        if record["renewOnUse"] == true {
            let term = Duration::from_secs(record["ttlSeconds"].as_u64().unwrap_or(0));
            self.renewed_by_use
                .insert(id.into(), before.filter(|it| it.0 == term).unwrap_or((term, model.now)));
        }
        let Some(((term, since), used)) = before.zip(self.last_use.get(id).copied()) else {
            return Ok(());
        };
        // A follower's report of a use can cross the expiry.
        let is_early = used + LAG < model.now && model.now < used + term * 98 / 100;
        let counts = since.max(self.relabelled_at) < used
            && is_calm(history, model, used)
            && !leases.is_end_asked(id);
        promise(record["state"] == "live" || !is_early || !counts, "L1", || {
            format!(
                "lease {id} expired {:.1?} after a use that should have renewed it",
                model.now - used
            )
        })
    }
}

/// Whether no fault has had any effect since then.
fn is_calm(history: &History, model: &Model, since: Time) -> bool {
    history.faults_end_for_leases(model).max(model.troubles.end_where(|_| true)) + LAG < since
}

fn deletes_only_on_record(leases: &LeaseChecker, model: &Model, request: &Request) -> Breach {
    let Verb::Delete { name, version, .. } = &request.verb else { return Ok(()) };
    let (kind, name) = (stored_kind(request), stored_name(request, name));
    let require =
        |holds, fault: &str| promise(holds, "L5", || format!("{kind} {name} was deleted {fault}"));
    require(version.is_some(), "with no resource version")?;
    let Some(object) =
        model.api.get(kind, &name).filter(|it| Some(it.metadata.resource_version) == *version)
    else {
        return Ok(());
    };
    let lease = lease_of(object).unwrap_or_default();
    require(leases.stored(lease) == Stored::Ended, "with no record of its lease's end")?;
    require(!leases.is_owed(model.now, lease), "on an end from before its lease was last renewed")?;
    require(kind == Kind::Function || !is_exempt(kind, object), "although no lease may hold it")
}

/// An object that is being deleted waits only for its finalizers.
fn everything_is_released(leases: &LeaseChecker, model: &Model) -> Breach {
    let is_left = |(_, it): &(Kind, &Object)| {
        it.metadata.deletion_timestamp.is_none()
            && lease_of(it).is_some_and(|id| leases.stored(id) == Stored::Ended)
    };
    holdable(model).find(is_left).map_or(Ok(()), |(kind, it)| {
        Err(("L5", format!("{kind} {} outlives its lease", it.name())))
    })
}

fn held<'a>(model: &'a Model, lease: &'a str) -> impl Iterator<Item = (Kind, &'a Object)> {
    holdable(model).filter(move |(_, object)| lease_of(object) == Some(lease))
}

fn holdable(model: &Model) -> impl Iterator<Item = (Kind, &Object)> {
    let objects =
        model.lease_kinds.iter().flat_map(|&kind| model.api.all(kind).map(move |it| (kind, it)));
    objects.filter(|&(kind, it)| {
        !is_exempt(kind, it) && (kind == Kind::Namespace || model.watches(&it.metadata.namespace))
    })
}

fn is_exempt(kind: Kind, object: &Object) -> bool {
    has_controller(object)
        || (kind == Kind::Namespace && PROTECTED.contains(&&*object.metadata.name))
}

fn has_controller(object: &Object) -> bool {
    object
        .metadata
        .owner_references
        .as_array()
        .is_some_and(|owners| owners.iter().any(|it| it["controller"] == true))
}

fn lease_of(object: &Object) -> Option<&str> {
    object.metadata.labels.get("ebb/lease").map(String::as_str)
}
