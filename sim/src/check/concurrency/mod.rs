//! Checks the promises about workloads that are scaled on their requests (C1 to C5).
//!
//! What must never happen is checked once ebb must know the annotations. What must happen soon, and what
//! takes the help of followers, is checked while the world is [calm](Calm).

mod counts;
mod pods;

use std::collections::BTreeMap;
use std::time::Duration;

use ebb_core::Time;
use ebb_core::api::{Kind, Name, ObjectName};

use super::requests::{Request, Requests};
use super::services::Calm;
use super::{Breach, History};
use crate::model::Model;
use crate::model::concurrency::Scaled;
use crate::model::fact::{Actor, Fact};
use crate::scenario::ApiFault;

/// After this long without a fault, every replica has heard of an edit.
const NEWS_SPREADS: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct ConcurrencyChecker {
    /// When a user last changed something in each namespace, for as long as some replica may not know of that.
    doubts: BTreeMap<Name, Time>,
    workloads: BTreeMap<ObjectName, (counts::Counts, pods::Pods)>,
}

/// All that a promise about one workload is a function of.
struct Situation<'a> {
    model: &'a Model,
    history: &'a History,
    workload: &'a Scaled,
    requests: &'a Requests,
    /// Since when neither a fault nor an edit has had an effect. This may lie in the future.
    calm_from: Time,
}

impl ConcurrencyChecker {
    pub(super) fn observe(
        &mut self,
        history: &History,
        model: &Model,
        (calm, requests): (&Calm, &Requests),
        fact: &Fact<'_>,
    ) -> Breach {
        self.follow_edits(model, calm.from, fact);
        for workload in &model.scaled {
            let namespace = &workload.entrance.namespace;
            if self.doubts.contains_key(namespace) || !model.watches(namespace) {
                self.workloads.remove(&workload.name);
                continue;
            }
            let calm_from = calm.end_in(namespace);
            let situation = Situation { model, history, workload, requests, calm_from };
            let (counts, pods) = self
                .workloads
                .entry(workload.name.clone())
                .or_insert_with(|| (counts::Counts::new(model.now), pods::Pods::new(model.now)));
            counts.observe(&situation, fact)?;
            pods.observe(&situation, fact)?;
        }
        Ok(())
    }

    fn follow_edits(&mut self, model: &Model, calm_from: Time, fact: &Fact<'_>) {
        self.doubts.retain(|_, edited_at| model.now < calm_from.max(*edited_at + NEWS_SPREADS));
        match *fact {
            // ebb must list what exists from the start before it acts.
            Fact::Changed(change, Actor::User | Actor::GitOps | Actor::Autoscaler)
                if model.now > Time::ZERO =>
            {
                self.doubts.extend(change.namespaces().map(|it| (it.into(), model.now)));
            }
            // ebb does without what it may not read.
            Fact::Hit(ApiFault::Forbidden | ApiFault::MissingCrd, _) => {
                let namespaces = model.scaled.iter().map(|it| it.entrance.namespace.clone());
                self.doubts.extend(namespaces.map(|it| (it, model.now)));
            }
            _ => {}
        }
    }
}

impl<'a> Situation<'a> {
    fn is_calm(&self) -> bool {
        self.calm_from <= self.model.now
    }

    /// The workload's requests that wait or are in flight.
    fn open(&self) -> impl Iterator<Item = &'a Request> + Clone {
        self.requests.open.values().filter(|it| it.entrance == self.workload.entrance)
    }

    /// Whether the workload is a function whose idle time has passed, as far as that process knows.
    fn is_idle(&self, by: u32) -> bool {
        let case = self.history.cases.of_object(Kind::Deployment, &self.workload.name);
        self.history.processes.get(&by).zip(case).is_some_and(|(process, case)| {
            let told = process.told(case);
            let idle = self.workload.auto_idle_min.or(told.policy.map(|it| it.idle));
            idle.is_some_and(|idle| self.model.now - told.used_at >= idle)
                && told.waiting + told.carrying == 0
        })
    }

    /// Whether ebb alone sets the workload's replica count.
    fn is_ebbs_to_scale(&self) -> bool {
        !self.workload.has_rival
    }
}
