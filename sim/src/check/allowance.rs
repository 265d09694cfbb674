//! Says how late ebb may be, and from when lateness counts. ebb is not blamed for the time in which
//! an injected fault keeps it from acting, and this is the only file that makes such allowances.

use std::time::Duration;

use ebb_core::Time;

use super::case::Case;
use super::history::History;
use super::process::Process;
use crate::model::{Model, Scope};

/// A replica that has been silent for this long is presumed dead.
pub(super) const SILENCE: Duration = Duration::from_secs(12);
/// How long a call may wait for a leader.
pub(super) const ELECTION_WAIT: Duration = Duration::from_secs(20);
/// A new leader waits out the last one's 3 s in etcd, and then loads the leases.
const LEASE_TAKEOVER: Duration = Duration::from_secs(4);
/// What the followers' reports may add to a sleep, or to finding a new leader.
pub(super) const REPORTING: Duration = Duration::from_secs(1);

/// One function whose wake keeps failing sends up to this many requests a second.
const TINY_API_RATE: u32 = 2;

/// How much longer a span may last on a replica's clock, which may run 1% slow.
pub(super) fn drift(model: &Model, span: Duration) -> Duration {
    if model.replicated { span / 99 } else { Duration::ZERO }
}

impl History {
    /// How long ebb may take over what it should do at once: a few round trips, and its API budget.
    pub(super) fn slack(&self, model: &Model) -> Duration {
        let requests = u32::try_from(self.cases.all.len() * 6).unwrap_or(u32::MAX);
        Duration::from_secs(1) + Duration::from_secs(1) * requests / model.config.api_rate
    }

    /// When the last fault ends that keeps this process from serving the function. With no `case`,
    /// the faults of all functions count.
    pub(super) fn faults_end_at(&self, model: &Model, by: &Process, case: Option<&Case>) -> Time {
        let of_objects = match case {
            // With a tiny budget, the retries for one function hold up all the others.
            Some(case) if model.config.api_rate > TINY_API_RATE => {
                model.troubles.end([&case.function, &case.workload].into_iter().flat_map(|name| {
                    [Scope::Namespace(name.namespace.clone()), Scope::Object(name.clone())]
                }))
            }
            Some(_) => model
                .troubles
                .end_where(|scope| matches!(scope, Scope::Namespace(_) | Scope::Object(_))),
            None => model.troubles.end_where(|scope| !matches!(scope, Scope::Process(_))),
        };
        let of_all = model.troubles.end([Scope::Api, Scope::Functions]);
        of_objects
            .max(of_all)
            .max(faults_end_for_process(model, by))
            .max(self.faults_end_for_leader(model))
    }

    /// A sleep also waits until each replica has confirmed it, or is presumed dead.
    pub(super) fn faults_end_for_confirmations(&self, model: &Model) -> Time {
        if !model.replicated {
            return Time::ZERO;
        }
        let of_replicas =
            model.troubles.end_where(|scope| matches!(scope, Scope::Api | Scope::Process(_)));
        of_replicas.max(self.faults_end_for_leader(model)) + SILENCE
    }

    /// A lone process keeps leases in etcd without the API server. Replicas need it for their election.
    pub(super) fn faults_end_for_leases(&self, model: &Model) -> Time {
        let needs_api = model.replicated || model.keeps_leases_in_kubernetes();
        let scopes = [Scope::Leases].into_iter().chain(needs_api.then_some(Scope::Api));
        let loaded = match self.leader().and_then(|leader| leader.leads_since) {
            Some(since) if model.replicated => since + LEASE_TAKEOVER,
            _ => Time::ZERO,
        };
        model.troubles.end(scopes).max(self.faults_end_for_leader(model)).max(loaded)
    }

    pub(super) fn faults_end_for_pats(&self, model: &Model, by: Option<u32>) -> Time {
        let by = by.and_then(|id| self.processes.get(&id));
        let own = by.map(|by| faults_end_for_process(model, by)).unwrap_or_default();
        model
            .troubles
            .end([Scope::Api, Scope::Pats])
            .max(own)
            .max(self.faults_end_for_leases(model))
    }

    /// While there is no leader, only the election has a deadline.
    fn faults_end_for_leader(&self, model: &Model) -> Time {
        let leader = self.leader().and_then(|it| Some((it, it.leads_since?)));
        leader.map_or(model.now + REPORTING, |(leader, since)| {
            faults_end_for_process(model, leader).max(since + REPORTING)
        })
    }
}

/// A process that is stopping begins no new work.
fn faults_end_for_process(model: &Model, process: &Process) -> Time {
    match process.stopping_since {
        Some(_) => model.now + REPORTING,
        None => model.troubles.end([Scope::Process(process.id)]),
    }
}

/// When the last fault ends that keeps this process from becoming the leader.
pub(super) fn faults_end_for_election(model: &Model, candidate: &Process) -> Time {
    // A process that has yet to list the cluster is not a candidate.
    model.troubles.end_where(|scope| match scope {
        Scope::Api | Scope::Functions | Scope::Namespace(_) => true,
        Scope::Process(id) => *id == candidate.id,
        Scope::Object(_) | Scope::Leases | Scope::Pats => false,
    })
}
