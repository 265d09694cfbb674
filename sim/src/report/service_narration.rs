//! Puts into words what happens to managed Services and their workloads.

use ebb_core::api::{Kind, ObjectName};
use ebb_core::{Command, Notice};

use super::narration::Said;
use crate::model::fact::{Actor, Change, Fact};
use crate::model::services;

/// The Service or the workload that an object belongs to, in a world that has managed Services.
pub(super) fn subject(change: &Change) -> Option<ObjectName> {
    let object = change.object();
    match change.kind {
        Kind::EndpointSlice => services::service_of(object),
        Kind::CronJob => Some(change.name.clone()),
        Kind::Pod if object.metadata.owner_references.is_array() => Some(ObjectName::new(
            change.name.namespace.clone(),
            change.name.name.rsplit_once('-')?.0,
        )),
        _ => object.metadata.manager.as_ref().map(|_| change.name.clone()),
    }
}

/// Turns `deployment/web` into `web`, which is what a scenario calls it.
pub(super) fn without_kind(name: &ObjectName) -> ObjectName {
    ObjectName::new(name.namespace.clone(), name.name.rsplit('/').next().unwrap_or_default())
}

/// This returns `None` for a fact that is told as it would be of a function.
pub(super) fn tell(fact: &Fact<'_>) -> Option<Said> {
    match *fact {
        Fact::Commanded(
            _,
            Command::Report(
                notice @ (Notice::Faulted { function, .. } | Notice::Recovered { function }),
            ),
        ) if function.name.contains('/') => {
            Some(Some((Some(without_kind(function)), format!("ebb logs: {notice}"))))
        }
        Fact::Commanded(_, Command::Report(notice @ Notice::Misconfigured { function, .. })) => {
            Some(Some((Some(without_kind(function)), format!("ebb logs: {notice}"))))
        }
        Fact::AnsweredByEbb { entrance, is_page: true } => {
            Some(Some((Some(entrance.clone()), "a browser gets the waiting page".into())))
        }
        Fact::Changed(change, Actor::Ebb | Actor::DeadEbb)
            if change.kind == Kind::Pod && !change.terminates() =>
        {
            let subject = super::owner(change).or_else(|| subject(change));
            Some(Some((subject, "ebb marks a drained pod as the next to go".into())))
        }
        Fact::Changed(change, by)
            if !services::is_a_functions(change.object()) && change.scaling().is_none() =>
        {
            let who = match by {
                Actor::Ebb => "ebb",
                Actor::DeadEbb => "the dead ebb's late write",
                Actor::GitOps => "the GitOps controller",
                _ => return (change.kind == Kind::EndpointSlice).then_some(None),
            };
            let subject = subject(change)?;
            Some(Some((Some(subject), format!("{who} {}", describe(change)))))
        }
        _ => None,
    }
}

fn describe(change: &Change) -> String {
    let Some(after) = &change.after else { return format!("deletes its {}", change.kind) };
    let had_key = change.before.as_ref().is_some_and(services::has_key);
    match change.kind {
        Kind::EndpointSlice if change.before.is_none() => "creates its EndpointSlice".into(),
        Kind::Service if change.before.is_none() => "creates a Service of its name".into(),
        Kind::EndpointSlice => match services::endpoints(after).len() {
            0 => "empties its EndpointSlice".into(),
            count => format!("lists {count} of its replicas in its EndpointSlice"),
        },
        Kind::Service if services::has_key(after) && !had_key => {
            "adds the key to the selector".into()
        }
        Kind::Service if !services::has_key(after) && had_key => {
            "removes the key from the selector".into()
        }
        Kind::Service => "updates the Service".into(),
        _ if change.suspension() == Some(true) => "suspends the CronJob".into(),
        _ if change.suspension() == Some(false) => "resumes the CronJob".into(),
        _ if change.alters("ebb/history")
            && after.metadata.annotations.contains_key("ebb/history") =>
        {
            "stores what it has learnt".into()
        }
        _ if change.alters("ebb/history") => "removes what it has learnt".into(),
        _ if after.metadata.annotations.contains_key("ebb/asleep") => {
            "fences its scale-down".into()
        }
        _ => "removes its record of the sleep".into(),
    }
}
