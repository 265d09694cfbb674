//! Checks the promises about managed Services: W1 to W5, and F1 and F5 as they apply to their workloads.
//!
//! What must never happen is checked at all times, against what each process has been told. What must
//! happen soon, and that no connection is lost, is checked while the world is [calm](Calm).

mod calm;
mod changes;
mod connections;
mod contests;
mod convergence;
mod sleep;

use std::collections::{BTreeMap, BTreeSet};

pub(super) use calm::Calm;
use ebb_core::api::{Kind, Object, ObjectName, Outcome, Request, Response};
use ebb_core::{Answer, Call, CallId, Command, Input};
pub(super) use sleep::{REPORTING, is_in_touch, was_heard};

use super::{Breach, History};
use crate::model::fact::Fact;
use crate::model::{Model, services};

#[derive(Default)]
pub(super) struct ServiceChecker {
    /// Every call that has been about a connection.
    calls: BTreeSet<CallId>,
    /// The Services that ebb has made for functions.
    of_functions: BTreeSet<ObjectName>,
    calm: Calm,
    changes: changes::Changes,
    connections: connections::Connections,
    contests: contests::Contests,
    convergence: convergence::Convergence,
    sleep: sleep::Sleep,
}

/// The last version of each object that one process has been told of.
type Told = BTreeMap<(Kind, ObjectName), Object>;

impl ServiceChecker {
    /// Whether the fact is no concern of the promises about functions.
    pub(super) fn is_about(&self, fact: &Fact<'_>) -> bool {
        match *fact {
            Fact::Told(process, Input::Call { call: Call::Connect { port, .. }, .. }, _) => !self
                .connections
                .ports
                .get(&(process, *port))
                .is_some_and(|it| self.of_functions.contains(it)),
            Fact::Told(_, Input::Call { id, .. } | Input::HangUp(id), _)
            | Fact::Commanded(_, Command::Answer { call: id, .. }) => self.calls.contains(id),
            Fact::Told(_, _, Some(request)) => request.unfiltered,
            _ => false,
        }
    }

    pub(super) fn observe(&mut self, history: &History, model: &Model, fact: &Fact<'_>) -> Breach {
        match *fact {
            Fact::Told(_, Input::Call { id, call: Call::Connect { .. } }, _)
                if self.is_about(fact) =>
            {
                _ = self.calls.insert(*id)
            }
            Fact::Changed(change, _)
                if change.kind == Kind::Service && services::owner(change.object()).is_some() =>
            {
                _ = self.of_functions.insert(change.name.clone())
            }
            Fact::Commanded(_, Command::Answer { answer: Answer::Service(report), .. }) => {
                self.convergence.on_report(report)
            }
            _ => {}
        }
        self.calm.observe(history, model, fact);
        self.changes.observe(model, fact)?;
        self.connections.observe(&self.calm, model, fact)?;
        self.sleep.observe(&self.calm, &self.connections, history, model, fact)?;
        self.contests.observe(&self.calm, model, fact)?;
        self.convergence.observe(&self.changes, history, model, fact)
    }
}

/// The object that a response to an unfiltered request shows, and whether it still exists.
fn shown<'a>(request: &Request, response: &'a Response) -> Option<(&'a Object, bool)> {
    match response {
        _ if !request.unfiltered => None,
        Response::Present(object) | Response::Done(Outcome::Applied(Some(object)))
            if !object.metadata.name.is_empty() =>
        {
            Some((object, true))
        }
        Response::Deleted(object) => Some((object, false)),
        _ => None,
    }
}
