//! How late ebb may be, and from when lateness counts. Each fault is allowed for here and nowhere else.

use std::time::Duration;

use ebb_core::Time;

use super::case::Case;
use super::process::Process;
use super::witness::Witness;
use crate::world::{Scene, Scope};

/// A replica that has been silent for this long is presumed dead.
pub(super) const SILENCE: Duration = Duration::from_secs(12);
/// How long a call may wait for a leader.
pub(super) const ELECTION_WAIT: Duration = Duration::from_secs(20);
/// A new leader waits out the last one's 3 s in etcd, and then loads the leases.
const LEASE_TAKEOVER: Duration = Duration::from_secs(4);
/// What the followers' reports may add to a sleep, or to finding a new leader.
pub(super) const REPORTING: Duration = Duration::from_secs(1);

/// How much longer a span may last on a replica's clock, which may run 1% slow.
pub(super) fn drift(scene: &Scene, span: Duration) -> Duration {
    if scene.replicated { span / 99 } else { Duration::ZERO }
}

impl Witness {
    /// How long ebb may take over what it should do at once: a few round trips, and its API budget.
    pub(super) fn slack(&self, scene: &Scene) -> Duration {
        let requests = u32::try_from(self.cases.all.len() * 6).unwrap_or(u32::MAX);
        Duration::from_secs(1) + Duration::from_secs(1) * requests / scene.config.api_rate
    }

    /// From then on, nothing keeps this process from serving a function, or one that is not known.
    pub(super) fn calm_for(&self, scene: &Scene, by: &Process, case: Option<&Case>) -> Time {
        let of_objects = match case {
            Some(case) => {
                scene.troubles.end([&case.function, &case.workload].into_iter().flat_map(|name| {
                    [Scope::Namespace(name.namespace.clone()), Scope::Object(name.clone())]
                }))
            }
            None => scene.troubles.end_where(|scope| !matches!(scope, Scope::Process(_))),
        };
        let of_all = scene.troubles.end([Scope::Api, Scope::Functions]);
        of_objects.max(of_all).max(calm_for_process(scene, by)).max(self.calm_for_leader(scene))
    }

    /// A sleep also waits until each replica has confirmed it, or is presumed dead.
    pub(super) fn calm_for_confirmations(&self, scene: &Scene) -> Time {
        if !scene.replicated {
            return Time::ZERO;
        }
        let of_replicas =
            scene.troubles.end_where(|scope| matches!(scope, Scope::Api | Scope::Process(_)));
        of_replicas.max(self.calm_for_leader(scene)) + SILENCE
    }

    /// A lone process keeps leases without the API server. Replicas need it for their election.
    pub(super) fn calm_for_leases(&self, scene: &Scene) -> Time {
        let scopes = [Scope::Leases].into_iter().chain(scene.replicated.then_some(Scope::Api));
        let took_over = self.leader().and_then(|it| it.leads_since).filter(|_| scene.replicated);
        let loaded = took_over.map(|since| since + LEASE_TAKEOVER).unwrap_or_default();
        scene.troubles.end(scopes).max(self.calm_for_leader(scene)).max(loaded)
    }

    pub(super) fn calm_for_pats(&self, scene: &Scene, by: Option<u32>) -> Time {
        let by = by.and_then(|id| self.processes.get(&id));
        let own = by.map(|by| calm_for_process(scene, by)).unwrap_or_default();
        scene.troubles.end([Scope::Api, Scope::Pats]).max(own).max(self.calm_for_leases(scene))
    }

    /// While nobody leads nothing is late, but the election itself.
    fn calm_for_leader(&self, scene: &Scene) -> Time {
        let leader = self.leader().and_then(|it| Some((it, it.leads_since?)));
        leader.map_or(scene.now + REPORTING, |(leader, since)| {
            calm_for_process(scene, leader).max(since + REPORTING)
        })
    }
}

/// One that is stopping begins no new work.
fn calm_for_process(scene: &Scene, process: &Process) -> Time {
    match process.stopping_since {
        Some(_) => scene.now + REPORTING,
        None => scene.troubles.end([Scope::Process(process.id)]),
    }
}

/// From then on, nothing keeps this process from taking over.
pub(super) fn calm_for_election(scene: &Scene, candidate: &Process) -> Time {
    // One that has yet to list the cluster does not stand.
    scene.troubles.end_where(|scope| match scope {
        Scope::Api | Scope::Functions | Scope::Namespace(_) => true,
        Scope::Process(id) => *id == candidate.id,
        Scope::Object(_) | Scope::Leases | Scope::Pats => false,
    })
}
