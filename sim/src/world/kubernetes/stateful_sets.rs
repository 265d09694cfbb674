//! The StatefulSet controller. It starts pods in order, and removes them one at a time from the last.
//! Unlike a Deployment's, its status counts a pod for as long as the pod exists.

use ebb_core::api::{Kind, Object};
use serde_json::json;

use super::deployments::DELETE_MILLIS;
use super::kubelet;
use crate::model::Pod;
use crate::model::fact::{Actor, replicas};
use crate::world::Context;

pub(super) fn sync(cx: &mut Context<'_>, mut set: Object) {
    let name = set.name();
    let Some(fleet) = cx.model.fleets.get_mut(&name) else { return };
    fleet.sync_pending = false;
    let Some(template) = fleet.template.clone() else { return };
    let wanted = usize::try_from(replicas(&set)).unwrap_or(usize::MAX);
    let is_current =
        |pod: &Pod| pod.template.owner == template.owner && pod.template.hash == template.hash;
    let missing =
        (0..wanted).find(|&ordinal| !fleet.pods.iter().any(|pod| pod.ordinal == Some(ordinal)));
    let are_ready_below =
        |limit: usize| fleet.pods.iter().filter(|pod| pod.ordinal < Some(limit)).all(Pod::is_ready);
    let to_create = missing.filter(|&ordinal| are_ready_below(ordinal));
    let may_update = missing.is_none() && are_ready_below(wanted);
    if !fleet.pods.iter().any(|pod| pod.doomed) {
        let is_unwanted = |pod: &&mut Pod| {
            pod.ordinal >= Some(wanted) || (!is_current(pod) && (may_update || !pod.is_ready()))
        };
        if let Some(last) = fleet.pods.iter_mut().filter(is_unwanted).max_by_key(|pod| pod.ordinal)
        {
            last.doomed = true;
            let termination = kubelet::Event::Terminate(name.clone(), last.id);
            cx.after_about(DELETE_MILLIS, termination);
        }
    }
    if to_create.is_some() {
        kubelet::create_pod(cx, &name, template.clone(), to_create);
    }
    let pods = &cx.model.fleets[&name].pods;
    let status = json!({
        "observedGeneration": set.metadata.generation,
        "replicas": pods.len(),
        "updatedReplicas": pods.iter().filter(|pod| is_current(pod) && !pod.terminating).count(),
        "readyReplicas": pods.iter().filter(|pod| pod.outcome == Some(Ok(()))).count(),
    });
    if *set.status != status {
        set.status = status.into();
        cx.write(Actor::Cluster, |api| _ = api.store(Kind::StatefulSet, name, Some(set)));
    }
}
