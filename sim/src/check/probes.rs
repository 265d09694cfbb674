//! Checks the promises about the probes that ebb runs ahead of the kubelet.
//!
//! R1: a pod that is not ready gets a request only if it passes probes that ebb may run. R2: in a calm
//! world, a request waits for no such pod for more than a moment after it would pass them.

use std::time::Duration;

use ebb_core::api::{Kind, Object, ObjectName};
use ebb_core::{Answer, Command};

use super::requests::Requests;
use super::services::Calm;
use super::{Breach, promise};
use crate::model::fact::Fact;
use crate::model::{Model, Pod, pod_at, services};

/// Covers the longest pause between two probes.
const NOTICED_WITHIN: Duration = Duration::from_secs(1);

pub(super) fn observe(model: &Model, calm: &Calm, requests: &Requests, fact: &Fact<'_>) -> Breach {
    match *fact {
        Fact::Commanded(_, Command::Answer { call, answer: Answer::Target(destination) }) => {
            let pod = pod_at(&destination.address).and_then(|(id, _)| model.pod_with_id(id));
            let early = pod.filter(|(_, pod)| pod.outcome.is_none() && !pod.terminating);
            let (Some((_, pod)), Some(request)) = (early, requests.open.get(call)) else {
                return Ok(());
            };
            let entrance = &request.entrance;
            promise(pod.is_healthy(model.now) && may_be_probed(model, entrance, pod), "R1", || {
                format!("a request to {entrance} was sent to a pod that is not ready")
            })
        }
        Fact::Tick => {
            let mut waiting = requests.open.values().filter(|it| it.sent.is_none());
            waiting.try_for_each(|request| {
                let entrance = &request.entrance;
                let since = calm.end_in(&entrance.namespace).max(request.arrived);
                let is_overdue = model.now - since > NOTICED_WITHIN && could_be_served(model, entrance);
                promise(!is_overdue, "R2", || {
                    format!("a request to {entrance} waits for the kubelet, although a pod passes its probes")
                })
            })
        }
        _ => Ok(()),
    }
}

/// A request may also wait for a slot, or for another member of its group.
fn could_be_served(model: &Model, entrance: &ObjectName) -> bool {
    let Some(workload) = workload_behind(model, entrance) else { return false };
    let has_passed = |pod: &Pod| {
        pod.healthy_at.is_some_and(|at| model.now - at > NOTICED_WITHIN)
            && pod.outcome.is_none()
            && !pod.doomed
            && may_be_probed(model, entrance, pod)
    };
    let is_of_it = |it: &Object| workload_behind(model, &it.name()).as_ref() == Some(&workload);
    !model.ever_scaled.contains(&workload)
        && !services::all(model).any(|it| opts_out(it) && is_of_it(it))
        && !model.is_environment(&entrance.namespace)
        && model.fleets.get(&workload).is_some_and(|fleet| fleet.pods.iter().any(has_passed))
}

fn workload_behind(model: &Model, entrance: &ObjectName) -> Option<ObjectName> {
    if let Some(function) = model.api.get(Kind::Function, entrance) {
        return (!model.config.gateway_via_service).then(|| model.workload_of(function));
    }
    let service =
        model.api.get(Kind::Service, entrance).filter(|it| services::label(it) == Some("true"))?;
    services::workloads(model).find(|it| services::fronts(service, it)).map(|it| it.name())
}

fn may_be_probed(model: &Model, entrance: &ObjectName, pod: &Pod) -> bool {
    let mut objects = [Kind::Function, Kind::Service]
        .into_iter()
        .filter_map(|kind| model.api.get(kind, entrance));
    let spec = &pod.template.spec;
    let containers = spec["containers"].as_array().into_iter().flatten();
    let mut probes = containers.filter_map(|it| it.get("readinessProbe")).peekable();
    !objects.any(opts_out)
        && spec["readinessGates"].is_null()
        && probes.peek().is_some()
        && probes.all(|it| it["exec"].is_null())
}

fn opts_out(entrance: &Object) -> bool {
    entrance.metadata.annotations.get("ebb/early-probes").is_some_and(|it| it == "false")
}
