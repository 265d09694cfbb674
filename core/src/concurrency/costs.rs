//! Writes the annotation by which a ReplicaSet chooses the pod to remove.

use std::time::Duration;

use serde_json::json;

use super::Concurrency;
use super::drain::Stage;
use crate::api::{DELETION_COST, Kind, ObjectName, Outcome, Refusal, RequestId, Verb};
use crate::base::Env;
use crate::kube::{Kube, Priority, Resource};
use crate::{Notice, Time};

/// After a failure the pod serves again for this long, before the next drain.
const RETRY: Duration = Duration::from_secs(30);
const BUDGET_RETRY: Duration = Duration::from_millis(200);

impl Concurrency {
    /// Sends the write if the workload's drain needs it. If the API budget does not allow that, this returns when to ask again.
    pub(super) fn write_cost(
        &mut self,
        env: &mut Env,
        kube: &mut Kube,
        name: &ObjectName,
    ) -> Option<Time> {
        let workload = self.workloads.get_mut(name)?;
        let drain = workload.leader.drain.as_ref().filter(|drain| drain.stage == Stage::Marking)?;
        if self.cost_writes.values().any(|(written, _)| written == name) {
            return None;
        }
        let room_at = kube.room_at(env.now, Priority::Sleep).unwrap_or(env.now + BUDGET_RETRY);
        if room_at > env.now {
            return Some(room_at);
        }
        // An earlier drain may have left its cost on another pod, or its write may yet land.
        let costs = workload.snapshot.pods.iter().map(|pod| pod.deletion_cost);
        let cost = costs.fold(workload.leader.lowest_cost, i32::min).saturating_sub(1);
        workload.leader.lowest_cost = cost;
        let patch = json!({"metadata": {"uid": drain.victim.uid, "annotations": {DELETION_COST: cost.to_string()}}});
        let verb = Verb::Patch { name: drain.victim.name.clone(), subresource: None, patch };
        let resource = if workload.snapshot.is_a_functions {
            Kind::Pod.into()
        } else {
            Resource::unfiltered(Kind::Pod)
        };
        let request = resource.request(Some(workload.snapshot.pod_namespace.clone()), verb);
        self.cost_writes.insert(kube.send(env, request), (name.clone(), drain.ticket));
        None
    }

    pub(crate) fn on_outcome(&mut self, env: &mut Env, id: RequestId, outcome: &Outcome) {
        let Some((name, ticket)) = self.cost_writes.remove(&id) else { return };
        self.changed.insert(name.clone());
        let Some(workload) = self.workloads.get_mut(&name) else { return };
        let Some(drain) = workload.leader.drain.as_mut().filter(|it| it.ticket == ticket) else {
            return;
        };
        let error = match outcome {
            Outcome::Applied(_) => {
                workload.leader.failure = None;
                return drain.on_marked(env.now);
            }
            Outcome::Rejected(rejection) => &rejection.message,
            Outcome::Unknown(error) => error,
        };
        let is_lasting = matches!(outcome, Outcome::Rejected(it) if matches!(it.refusal, Refusal::Forbidden | Refusal::Denied));
        env.report(if is_lasting && workload.leader.failure.is_none() {
            let message = format!(
                "it keeps its pods until it sleeps, because ebb may not annotate them: {error}"
            );
            Notice::Misconfigured { function: name, message }
        } else {
            Notice::Retrying { function: name, kind: Kind::Pod, error: error.clone() }
        });
        let pods = drain.pods.clone();
        workload.leader.failure = Some((error.as_str().into(), env.now + RETRY));
        workload.end_drain(pods);
    }

    pub(crate) fn has_requests_in_flight(&self) -> bool {
        !self.cost_writes.is_empty()
    }
}
