//! Checks the promises about rules, the waiting page, hours and groups (E1 to E5), and F1, F3 and F5 as they
//! apply where those have a say. Functions and existing workloads are judged alike.
//!
//! What must never happen is checked once ebb must know the annotations. What must happen soon is checked
//! while the world is [calm](Calm).

mod clocks;
mod sleep;
mod visits;
mod wake;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use clocks::Clocks;
use ebb_core::api::{Kind, Name, ObjectName};
use ebb_core::{Command, Notice, Reason, Time};
use visits::Visits;

use super::services::Calm;
use super::{Breach, History};
use crate::model::Model;
use crate::model::fact::{Actor, Change, Fact};
use crate::model::members::{Member, members};
use crate::scenario::ApiFault;

/// After this long without a fault, every replica has heard of an edit.
const NEWS_SPREADS: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct EnvironmentChecker {
    calm: Calm,
    clocks: Clocks,
    environments: BTreeMap<Name, Environment>,
}

#[derive(Default)]
struct Environment {
    /// This is empty if the checker cannot read the annotations, or ebb has refused a Service.
    members: Vec<Member>,
    /// The functions and the Services that ebb has refused, and has not taken up since.
    given_up: BTreeSet<ObjectName>,
    edited_at: Option<Time>,
    /// Some replica may go by other annotations than the present ones.
    is_in_doubt: bool,
    visits: Visits,
    wakes: wake::Wakes,
}

/// All that a promise about one environment is a function of.
struct Situation<'a> {
    model: &'a Model,
    history: &'a History,
    clocks: &'a Clocks,
    members: &'a [Member],
    is_in_doubt: bool,
    /// Since when neither a fault nor an edit has had an effect. This may lie in the future.
    calm_from: Time,
}

impl EnvironmentChecker {
    pub(super) fn observe(&mut self, history: &History, model: &Model, fact: &Fact<'_>) -> Breach {
        self.calm.observe(history, model, fact);
        self.clocks.observe(model, fact);
        for namespace in &model.environments {
            let environment = self.environments.entry(namespace.clone()).or_default();
            let news_from = environment.edited_at.map(|at| at + NEWS_SPREADS).unwrap_or_default();
            environment.is_in_doubt &= model.now < self.calm.from.max(news_from);
            environment.follow(model, namespace, fact);
            let Environment { members, is_in_doubt, visits, wakes, .. } = environment;
            let calm_from = self.calm.end_in(namespace).max(news_from);
            let clocks = &self.clocks;
            let situation =
                Situation { model, history, clocks, members, is_in_doubt: *is_in_doubt, calm_from };
            visits.observe(&situation, fact)?;
            sleep::observe(&situation, visits, fact)?;
            wakes.observe(&situation, visits, fact)?;
        }
        Ok(())
    }
}

impl Environment {
    fn follow(&mut self, model: &Model, namespace: &Name, fact: &Fact<'_>) {
        match *fact {
            Fact::Changed(change, Actor::User | Actor::GitOps) if is_edit_in(namespace, change) => {
                self.members = members(model, namespace)
                    .filter(|_| self.given_up.is_empty())
                    .unwrap_or_default();
                // ebb must list what exists from the start before it acts.
                if model.now > Time::ZERO {
                    self.edited_at = Some(model.now);
                    self.is_in_doubt = true;
                }
            }
            // ebb does without what it may not read.
            Fact::Hit(ApiFault::Forbidden | ApiFault::MissingCrd, _) => self.is_in_doubt = true,
            Fact::Commanded(_, Command::Report(Notice::Faulted { function, cause }))
                if function.namespace == *namespace && self.may_be_given_up(cause.reason) =>
            {
                self.members.clear();
                self.given_up.insert(function.clone());
            }
            Fact::Commanded(_, Command::Report(Notice::Recovered { function })) => {
                self.given_up.remove(function);
            }
            _ => {}
        }
    }

    /// Without an edit there is nobody to contest ebb's writes.
    fn may_be_given_up(&self, reason: Reason) -> bool {
        matches!(reason, Reason::Unsuitable | Reason::InvalidSpec | Reason::Undecodable)
            || (reason == Reason::Contested && self.edited_at.is_some())
    }
}

impl<'a> Situation<'a> {
    fn is_calm(&self) -> bool {
        self.calm_from <= self.model.now
    }

    fn member(&self, name: &ObjectName) -> Option<&'a Member> {
        self.members.iter().find(|it| it.name == *name)
    }

    fn entered_by(&self, entrance: &ObjectName) -> Option<&'a Member> {
        self.members.iter().find(|it| it.entrance.as_ref() == Some(entrance))
    }

    /// The members of a group that take part in it.
    fn group_of(&self, member: &Member) -> impl Iterator<Item = &'a Member> + Clone {
        member.group(self.members).filter(|it| !it.is_switched_off(self.model))
    }

    /// A member that this one needs, and that has no ready pod.
    fn unready_need_of(&self, member: &Member) -> Option<&'a Member> {
        self.group_of(member).find(|it| member.needs(it) && !it.is_ready(self.model))
    }
}

fn is_edit_in(namespace: &Name, change: &Change) -> bool {
    !matches!(change.kind, Kind::Pod | Kind::EndpointSlice)
        && change.namespaces().any(|it| it == &**namespace)
}
