//! Says whether anything has happened lately that could excuse a lost connection or a late write.
//!
//! Labelling, unlabelling, a GitOps controller and an orderly restart of one of several replicas excuse nothing.

use std::collections::BTreeMap;
use std::time::Duration;

use ebb_core::Time;
use ebb_core::api::{Kind, Name};

use crate::check::History;
use crate::model::fact::{Actor, Change, Fact, is_workload};
use crate::model::{Model, services};
use crate::scenario::Action;

/// Covers a time-out, ebb's longest backoff, an election, and kube-proxy's lag.
const AFTERMATH: Duration = Duration::from_secs(90);
/// An orderly handover takes no longer than this.
const HANDOVER: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(in crate::check) struct Calm {
    /// Until this time a fault may have an effect.
    pub(in crate::check) from: Time,
    /// The same for the edits of users, in each namespace.
    edits: BTreeMap<Name, Time>,
    last_led: Time,
}

impl Calm {
    /// Whether nothing has had an effect on the namespace from that moment on.
    pub(super) fn since(&self, namespace: &str, moment: Time) -> bool {
        self.end_in(namespace) <= moment
    }

    /// When the last fault or edit so far stops having an effect on the namespace.
    pub(in crate::check) fn end_in(&self, namespace: &str) -> Time {
        self.edits.get(namespace).map_or(self.from, |&until| until.max(self.from))
    }

    pub(in crate::check) fn observe(&mut self, history: &History, model: &Model, fact: &Fact<'_>) {
        let now = model.now;
        if history.leader().is_some() {
            self.last_led = now;
        }
        // A group that joins or leaves is timed afresh, as after an edit.
        for (name, it) in model.memberships.iter().filter(|(name, _)| model.is_environment(name)) {
            let until = self.edits.entry(name.clone()).or_default();
            *until = (*until).max(it.since + AFTERMATH + model.longest_start() * 4);
        }
        let fault = match *fact {
            Fact::Step { step, .. } if is_orderly(model, &step.action) => None,
            Fact::Step { step, .. } if matches!(step.action, Action::Image { .. }) => {
                Some(model.longest_start())
            }
            Fact::Step { step, .. } => step.action.fault_span().map(|span| span.0),
            Fact::Hit(..) | Fact::Stopped { crashed: true, .. } => Some(Duration::ZERO),
            Fact::Stopped { process, .. } => {
                let stopping_since =
                    history.processes.get(&process).and_then(|it| it.stopping_since);
                let was_cut_short = stopping_since
                    .is_some_and(|since| now - since >= model.config.drain_timeout / 2);
                (was_cut_short || history.processes.values().all(|it| it.stopping_since.is_some()))
                    .then_some(Duration::ZERO)
            }
            Fact::Changed(change, Actor::User | Actor::Autoscaler | Actor::GitOps)
                if disturbs(change) =>
            {
                let until = now + AFTERMATH + model.longest_start() * 4;
                self.edits.insert(change.name.namespace.clone(), until);
                None
            }
            _ => (now - self.last_led > HANDOVER || history.processes.is_empty())
                .then_some(Duration::ZERO),
        };
        let is_first_start = now == Time::ZERO && !matches!(fact, Fact::Step { .. });
        if let Some(span) = fault
            && !is_first_start
        {
            self.from = self.from.max(now + span + AFTERMATH);
        }
    }
}

fn is_orderly(model: &Model, action: &Action) -> bool {
    match action {
        Action::Follower(action) => is_orderly(model, action),
        Action::Restart(_) => model.replicated,
        _ => matches!(action, Action::ClockJump(_)),
    }
}

/// Whether the edit could cost a connection even without ebb.
fn disturbs(change: &Change) -> bool {
    match (change.kind, &change.before, &change.after) {
        (Kind::Service, Some(before), Some(after)) => {
            let [mut before, mut after] = [before, after].map(|it| (*it.spec).clone());
            for selector in [&mut before, &mut after]
                .into_iter()
                .filter_map(|spec| spec["selector"].as_object_mut())
            {
                selector.remove(services::KEY);
            }
            let commits_the_key = services::has_key(change.object())
                && change.before.as_ref().is_some_and(|it| !services::has_key(it));
            // The clients of a Service that is labelled `false` may have had no endpoints until now.
            let was_ignored = change.before.as_ref().and_then(services::label) == Some("false");
            before != after || commits_the_key || was_ignored
        }
        (kind, Some(_), Some(_)) if is_workload(kind) => {
            let was_off = change.before.as_ref().is_some_and(|it| !services::is_asleep(it));
            change.rolls()
                || change.scaling().is_some_and(|(from, to)| to < from || (from == 0 && was_off))
        }
        // What exists from the start has no pods and no endpoints yet, which the first seconds allow for.
        (
            Kind::Service | Kind::Deployment | Kind::StatefulSet | Kind::Pod | Kind::EndpointSlice,
            ..,
        ) => true,
        (Kind::Function, ..) => true,
        _ => false,
    }
}
