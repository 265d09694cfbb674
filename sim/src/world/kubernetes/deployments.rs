//! The Deployment and ReplicaSet controllers, as one.
//!
//! A pod is first chosen for deletion and only later deleted, and counts in the status until then.
//! So a Deployment can report a ready pod that is about to go, as a real one can.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use ebb_core::api::{Kind, Object, ObjectName};
use serde_json::json;

use super::{kubelet, stateful_sets};
use crate::model::fact::{Actor, Change, is_workload, replicas};
use crate::model::{DELETION_COST, Fleet, Pod, Template};
use crate::world::Context;

const SYNC_MILLIS: u64 = 10;
/// The watch of pods can lag that of Deployments.
const POD_WATCH_MILLIS: u64 = 200;
pub(super) const DELETE_MILLIS: u64 = 20;
/// Stands for the cluster's capacity. Pods past it are refused, as by a quota.
const PODS_MAX: usize = 250;

pub(in crate::world) enum Event {
    Sync(ObjectName),
    /// The controller's watch of pods shows this one's deletion cost.
    LearnCost(ObjectName, i32),
}

pub(in crate::world) fn on_change(cx: &mut Context<'_>, change: &Change, by: Actor) {
    let cost = change.object().metadata.annotations.get(DELETION_COST);
    if let Some(cost) = cost.and_then(|it| it.parse().ok()).filter(|_| by != Actor::Cluster) {
        cx.after_about(POD_WATCH_MILLIS, Event::LearnCost(change.name.clone(), cost));
    }
    if !is_workload(change.kind) || (by == Actor::Cluster && change.after.is_some()) {
        return;
    }
    let fleet = cx.model.fleets.entry(change.name.clone()).or_default();
    if change.before.is_none() || change.rolls() {
        fleet.template = change.after.as_ref().map(|deployment| {
            Template::read(change.kind, deployment, template_hash(deployment)).into()
        });
    }
    sync_soon(cx, &change.name);
}

pub(in crate::world) fn sync_soon(cx: &mut Context<'_>, name: &ObjectName) {
    let Some(fleet) = cx.model.fleets.get_mut(name) else { return };
    if !std::mem::replace(&mut fleet.sync_pending, true) {
        cx.after_about(SYNC_MILLIS, Event::Sync(name.clone()));
    }
}

pub(in crate::world) fn on_event(cx: &mut Context<'_>, event: Event) {
    match event {
        Event::Sync(name) => sync(cx, name),
        Event::LearnCost(name, cost) => {
            cx.model.pod_named(&name).into_iter().for_each(|(_, pod)| pod.cost = cost)
        }
    }
}

fn sync(cx: &mut Context<'_>, name: ObjectName) {
    let now = cx.model.now;
    let stalled_until = cx.faults.controller_stalled_until;
    if now < stalled_until {
        return cx.agenda.add(stalled_until, Event::Sync(name));
    }
    if let Some(set) = cx.model.api.get(Kind::StatefulSet, &name).cloned() {
        return stateful_sets::sync(cx, set);
    }
    let deployment = cx.model.api.get(Kind::Deployment, &name).cloned();
    let Some(fleet) = cx.model.fleets.get_mut(&name) else { return };
    fleet.sync_pending = false;
    let (doomed, missing) = fleet.plan(deployment.as_ref());
    let quota = cx.scenario.world.pod_quota.map_or(PODS_MAX, Into::into);
    let room = if now < cx.faults.quota_until { 0 } else { quota.saturating_sub(fleet.pods.len()) };
    let template = fleet.template.clone();
    if deployment.is_none() && fleet.pods.is_empty() {
        cx.model.fleets.remove(&name);
    }
    for pod in doomed {
        cx.after_about(DELETE_MILLIS, kubelet::Event::Terminate(name.clone(), pod));
    }
    let Some((deployment, template)) = deployment.zip(template) else { return };
    (0..missing.min(room)).for_each(|_| kubelet::create_pod(cx, &name, template.clone(), None));
    if missing > room && now < cx.faults.quota_until {
        cx.agenda.add(cx.faults.quota_until + Duration::from_secs(1), Event::Sync(name));
    }
    write_status(cx, deployment, &template, missing > room);
}

fn write_status(cx: &mut Context<'_>, mut deployment: Object, template: &Template, refused: bool) {
    let pods = cx.model.fleets.get(&deployment.name()).into_iter().flat_map(|fleet| &fleet.pods);
    let pods = pods.filter(|pod| !pod.terminating && pod.template.owner == template.owner);
    let mut status = json!({
        "observedGeneration": deployment.metadata.generation,
        "replicas": pods.clone().count(),
        "updatedReplicas": pods.clone().filter(|pod| pod.template.hash == template.hash).count(),
        "readyReplicas": pods.filter(|pod| pod.is_ready()).count(),
    });
    if refused {
        status["conditions"] =
            json!([{"type": "ReplicaFailure", "status": "True", "message": "exceeded quota"}]);
    }
    if *deployment.status != status {
        deployment.status = status.into();
        cx.write(Actor::Cluster, |api| {
            _ = api.store(Kind::Deployment, deployment.name(), Some(deployment))
        });
    }
}

impl Fleet {
    /// Chooses the pods to delete, and counts those to create: a rolling update with a surge and
    /// an unavailability of a fifth.
    fn plan(&mut self, deployment: Option<&Object>) -> (Vec<u64>, usize) {
        let wanted = deployment
            .map_or(0, |deployment| usize::try_from(replicas(deployment)).unwrap_or(usize::MAX));
        let template = if wanted > 0 { self.template.as_deref() } else { None };
        let owned =
            |pod: &Pod| template.is_some_and(|template| template.owner == pod.template.owner);
        let current = |pod: &Pod| {
            owned(pod) && template.is_some_and(|template| template.hash == pod.template.hash)
        };

        // Unready pods go first, then the cheapest, then the youngest.
        let mut live: Vec<_> = self.pods.iter_mut().filter(|pod| !pod.doomed).collect();
        live.sort_by_key(|pod| (pod.is_ready(), pod.cost, std::cmp::Reverse(pod.id)));
        let mut updated = live.iter().filter(|pod| current(pod)).count();
        let mut ready = live.iter().filter(|pod| owned(pod) && pod.is_ready()).count();
        let mut doomed = Vec::new();
        let mut kept = 0;
        for pod in live {
            pod.doomed = if current(pod) {
                updated > wanted
            } else {
                !owned(pod) || !pod.is_ready() || ready > wanted - wanted / 5
            };
            if pod.doomed {
                updated -= usize::from(current(pod));
                ready -= usize::from(owned(pod) && pod.is_ready());
                doomed.push(pod.id);
            } else {
                kept += 1;
            }
        }
        let surge_room = wanted.saturating_add(wanted.div_ceil(5)).saturating_sub(kept);
        (doomed, (wanted - updated).min(surge_room))
    }
}

fn template_hash(deployment: &Object) -> u64 {
    let mut hasher = DefaultHasher::new();
    deployment.spec["template"].hash(&mut hasher);
    hasher.finish()
}
