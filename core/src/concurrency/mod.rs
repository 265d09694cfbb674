//! Scales the workloads that have `ebb/concurrency` between one pod and their maximum, on the requests
//! that are in flight on all of ebb's replicas. The [`Scaler`](crate::scaler::Scaler) still decides when they sleep and wake.
//!
//! A source reconciles such a workload whenever one of its requests begins or ends. It then calls
//! [`Concurrency::observe`], sends on what the [room](Concurrency::room) allows, and passes the scaler's
//! decision through [`Concurrency::decide`].

mod autoscalers;
mod costs;
mod drain;
mod exchange;
mod exclusions;
mod sizer;
mod slots;
mod workload;

use std::collections::{BTreeMap, BTreeSet};

pub(crate) use autoscalers::Autoscalers;
use workload::Workload;

use crate::api::{Name, ObjectName, RequestId};
use crate::base::Env;
use crate::election::Followers;
use crate::kube::Kube;
use crate::policy::ConcurrencyPolicy;
use crate::routing::{Load, Room};
use crate::scaler::Decision;
use crate::{Cause, ConcurrencyReport, Notice, Reason, Time};

#[derive(Default)]
pub(crate) struct Concurrency {
    pub(crate) autoscalers: Autoscalers,
    workloads: BTreeMap<ObjectName, Workload>,
    position: Position,
    /// These have something to be said of them between the leader and its followers.
    busy: BTreeSet<ObjectName>,
    /// These must be reconciled by their source.
    changed: BTreeSet<ObjectName>,
    is_report_urgent: bool,
    /// The workload and the drain's ticket of each.
    cost_writes: BTreeMap<RequestId, (ObjectName, u64)>,
}

/// How this replica stands to the others.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Position {
    /// It is the only one, or can reach no leader.
    #[default]
    Alone,
    /// It has led since this time.
    Leading(Time),
    Following,
}

/// What a source knows of a workload's replica count and pods.
#[derive(Default)]
pub(crate) struct Snapshot {
    pub(crate) replicas: u32,
    pub(crate) generation: u64,
    /// The fewest pods that it has while it is awake.
    pub(crate) min_replicas: u32,
    /// Those that are not terminating.
    pub(crate) pods: Vec<Pod>,
    pub(crate) pod_namespace: Name,
    /// The watches are current and agree on the pods, and no rollout is under way.
    pub(crate) is_steady: bool,
    /// The API server refuses to create more of its pods, as under a quota.
    pub(crate) are_pods_refused: bool,
    pub(crate) is_stateful_set: bool,
    pub(crate) is_a_functions: bool,
    /// Who has last written the count, if that is known.
    pub(crate) manager: Option<Name>,
}

#[derive(Clone)]
pub(crate) struct Pod {
    pub(crate) name: Name,
    pub(crate) uid: Name,
    pub(crate) is_ready: bool,
    /// It is ready, or has passed its probes ahead of the kubelet.
    pub(crate) is_serving: bool,
    pub(crate) deletion_cost: i32,
}

/// The parts of the machine's state that a reconcile needs.
pub(crate) struct Surroundings<'a> {
    pub(crate) env: &'a mut Env,
    pub(crate) kube: &'a mut Kube,
    pub(crate) followers: &'a Followers,
    pub(crate) may_write: bool,
}

impl Snapshot {
    fn serving(&self) -> impl Iterator<Item = &Pod> {
        self.pods.iter().filter(|pod| pod.is_serving)
    }
}

impl Concurrency {
    /// Whether the workload's requests must go through a reconcile.
    pub(crate) fn governs(&self, name: &ObjectName) -> bool {
        self.workloads.contains_key(name)
    }

    /// Counts a request that has begun or ended, unless that could change a decision. This returns true
    /// if the workload must be reconciled in order to count it.
    pub(crate) fn count_request(
        &mut self,
        now: Time,
        may_write: bool,
        name: &ObjectName,
        change: isize,
    ) -> bool {
        self.workloads
            .get_mut(name)
            .is_some_and(|it| !(may_write && it.count_if_routine(now, change)))
    }

    /// Takes in the present state of a workload that has a policy, or is [governed](Self::governs).
    pub(crate) fn observe(
        &mut self,
        around: Surroundings<'_>,
        name: &ObjectName,
        policy: Option<ConcurrencyPolicy>,
        (snapshot, load): (Snapshot, Load),
    ) {
        let Surroundings { env, followers, may_write, .. } = around;
        let workload = self.workloads.entry(name.clone()).or_default();
        workload.policy = policy;
        workload.observe(env.now, snapshot, load);
        if !may_write {
            return;
        }
        let (load, replicas) = (workload.total_load(), workload.snapshot.replicas);
        if policy
            .is_some_and(|policy| workload.leader.sizer.observe(env.now, policy, load, replicas))
        {
            let rival = workload.snapshot.manager.as_deref().unwrap_or("something");
            let message = format!(
                "{rival} keeps changing its replica count, so ebb now waits longer before it scales"
            );
            env.report(Notice::Contested { function: name.clone(), message });
        }
        workload
            .update_drain(env, matches!(self.position, Position::Leading(_)).then_some(followers));
    }

    pub(crate) fn room(&self, now: Time, name: &ObjectName) -> Room {
        self.workloads.get(name).map(|it| it.room(now, self.position)).unwrap_or_default()
    }

    /// The room for a request that is not use. It may exceed a limit, because it must not be held.
    pub(crate) fn room_for_probes(&self, name: &ObjectName) -> Room {
        let excluded = self.workloads.get(name).map(|it| it.exclusions.pods()).unwrap_or_default();
        Room { excluded, ..Room::default() }
    }

    /// Ends a reconcile, with the load as it is once requests have been sent on. This returns when the next one is due.
    pub(crate) fn settle(
        &mut self,
        around: Surroundings<'_>,
        name: &ObjectName,
        load: Load,
    ) -> Option<Time> {
        let Surroundings { env, kube, may_write, .. } = around;
        let budget_allows_at = if may_write { self.write_cost(env, kube, name) } else { None };
        let workload = self.workloads.get_mut(name)?;
        workload.load = load;
        workload.follower.grants.clear();
        let is_busy = match may_write {
            true => !workload.leader.loads.is_empty() || workload.leader.drain.is_some(),
            false => workload.load.total() > 0 || !workload.exclusions.is_empty(),
        };
        self.is_report_urgent |= !may_write && workload.has_news();
        let deadline = workload.deadline(env.now, self.position);
        if workload.policy.is_none() && workload.exclusions.is_empty() {
            self.workloads.remove(name);
        }
        if is_busy {
            self.busy.insert(name.clone());
        } else {
            self.busy.remove(name);
        }
        deadline.into_iter().chain(budget_allows_at).min()
    }

    /// Amends the scaler's decision. A wake asks for as many pods as its requests need.
    pub(crate) fn decide(
        &self,
        now: Time,
        name: &ObjectName,
        decision: Option<Decision>,
        may_resize: bool,
    ) -> Option<Decision> {
        let Some(workload) =
            self.workloads.get(name).filter(|it| it.policy.is_some() && may_resize)
        else {
            return decision;
        };
        match decision {
            Some(Decision::ScaleUp(floor)) => (now >= workload.leader.sizer.gathers_until())
                .then(|| Decision::ScaleUp(floor.max(workload.count_wanted()))),
            None if workload.snapshot.replicas > 0 => {
                workload.count_to_write(now).map(Decision::Resize)
            }
            other => other,
        }
    }

    pub(crate) fn on_scale_sent(&mut self, now: Time, name: &ObjectName, decision: Decision) {
        let (Some(workload), Some(replicas)) = (self.workloads.get_mut(name), decision.replicas())
        else {
            return;
        };
        workload.leader.sizer.on_scale_sent(now, replicas);
        if let Some(drain) = &mut workload.leader.drain
            && decision == Decision::Resize(workload.snapshot.replicas.saturating_sub(1))
        {
            drain.on_scale_down_sent(now);
            workload.exclusions.bind(now, drain.ticket);
        }
    }

    pub(crate) fn on_resize_rejected(&mut self, now: Time, name: &ObjectName, replicas: u32) {
        let drain = self.workloads.get_mut(name).and_then(|it| it.leader.drain.as_mut());
        drain.into_iter().for_each(|drain| drain.on_scale_down_rejected(now, replicas));
    }

    /// The workload has gone, and another may get its name.
    pub(crate) fn forget(&mut self, name: &ObjectName) {
        self.workloads.remove(name);
        self.busy.remove(name);
    }

    /// The cause for a request whose time has run out, if it has been waiting for a slot.
    pub(crate) fn why_queued(&self, name: &ObjectName) -> Option<Cause> {
        let workload =
            self.workloads.get(name).filter(|it| it.snapshot.serving().next().is_some())?;
        let limit = workload.policy?.limit?;
        let message = format!("no pod had room in time, within ebb/concurrency-limit of {limit}");
        Some(Cause::new(Reason::Overloaded, message))
    }

    /// The words for the log, once the count has been changed.
    pub(crate) fn describe_resize(&self, name: &ObjectName, replicas: u32) -> String {
        let requests = self.workloads.get(name).map_or(0, Workload::total_load);
        format!("scaled to {replicas}, because its requests in flight number {requests}")
    }

    pub(crate) fn report(&self, now: Time, name: &ObjectName) -> Option<ConcurrencyReport> {
        self.workloads.get(name)?.report(now)
    }

    pub(crate) fn poll_changed(&mut self) -> Option<ObjectName> {
        self.changed.pop_first()
    }

    /// What one role has known is of no use in another, but for the pods that may be about to go.
    pub(crate) fn set_position(&mut self, position: Position) {
        if std::mem::replace(&mut self.position, position) == position {
            return;
        }
        for (name, workload) in &mut self.workloads {
            workload.leader = Default::default();
            workload.follower = Default::default();
            workload.exclusions.keep_bound(None);
            self.changed.insert(name.clone());
        }
    }
}
