//! Describes one function for `/v1/functions`, and so for `ebb list` and `ebb why`.

use super::Workload;
use super::rollback::runs_previous;
use super::tasks::Task;
use crate::context::Context;
use crate::kube::Freshness;
use crate::{Cause, FunctionReport, Hold, Phase, PolicyReport, Reason};

pub(in crate::sources::fission) fn report(
    workload: &Workload,
    cx: &Context,
) -> Option<FunctionReport> {
    let Workload { resources, scaler, backend, rollback, health, .. } = workload;
    let identity = resources.identity.as_ref()?;
    let function = resources.function.as_ref()?;
    let now = cx.env.now;
    let target = workload.target();
    let availability = workload.availability();
    let min_scale = target.policy.min_scale;

    let is_awake = scaler.is_awake() && target.scale.is_some();
    let open_requests =
        workload.uses_in_flight() + cx.followers.open_requests(now, workload.name());
    let lasting_holds = [
        (Hold::MinScale, min_scale > 0),
        (Hold::Callers, workload.waiting() > 0),
        (Hold::Requests, open_requests > 0),
        (Hold::BrokenView, is_awake && resources.freshness(cx) < Freshness::Current),
    ];
    let timed_holds =
        scaler.awake_reasons(&target).map(|(hold, until)| (hold, is_awake && until > now));
    let holds = lasting_holds.into_iter().chain(timed_holds).filter(|&(_, holds)| holds);
    let directed =
        Vec::from_iter(workload.directives.holds(cx, workload.name()).filter(|_| is_awake));
    let will_sleep = is_awake
        && directed.is_empty()
        && resources.policy().scales_down
        && target.active_requests + open_requests == 0
        && target.replicas() > min_scale;

    let fault = health.fault(resources, rollback);
    let falling_back = rollback.failed_update(resources).is_some();
    let has_rolled_out = resources.controller().is_some_and(|it| !it.is_rolling());
    let autoscaler = resources.autoscaler.as_ref().filter(|it| it.max_replicas > min_scale.max(1));
    Some(FunctionReport {
        namespace: identity.function.namespace.clone(),
        name: identity.function.name.clone(),
        uid: identity.uid.clone(),
        address: resources.address.clone(),
        phase: phase(workload, fault.as_ref()),
        replicas: target.replicas(),
        ready_replicas: backend.endpoints.ready().map(|_| 1).sum(),
        reason: fault.as_ref().map(|fault| fault.reason),
        message: fault.map(|fault| fault.message),
        lease: resources.lease().map(Into::into),
        lease_standing: resources.lease().map(|_| function.lease_state),
        waiting_callers: workload.waiting(),
        open_requests,
        exposed: availability.is_exposed(),
        refusing_port: availability.refusing_port(),
        generation: function.generation,
        listening: availability.is_listening(&cx.config),
        waiting_for: workload.diagnosis().delay().map(|delay| delay.cause.message),
        falling_back,
        up_to_date: resources.tasks[Task::Deployment].matches == Some(true)
            && !falling_back
            && has_rolled_out,
        autoscaler_problem: autoscaler.and_then(|it| it.problem.clone()),
        sleeps_in_seconds: will_sleep.then(|| (scaler.idle_at(&target) - now).as_secs()),
        held_by: holds.map(|(hold, _)| hold).chain(directed).collect(),
        policy: PolicyReport {
            recent_uses: workload.recent_uses.report(now),
            last_wake: workload.cold_start.last(),
            savings: workload.savings.report(now),
            ..workload.directives.report(cx, workload.name(), scaler, target.replicas() > 0)
        },
    })
}

pub(super) fn phase(workload: &Workload, fault: Option<&Cause>) -> Phase {
    let Workload { resources, backend, rollback, health, .. } = workload;
    let earlier_revision_fails = runs_previous(resources) && health.pod_fault.is_some();
    let has_sound_revision = rollback.failed_update(resources).is_some() && !earlier_revision_fails;
    match fault.map(|fault| fault.reason) {
        Some(Reason::InvalidSpec | Reason::Undecodable) => Phase::Invalid,
        Some(Reason::NotListening) if backend.endpoints.are_all_refusing() => Phase::Failing,
        _ if workload.availability().can_serve() => Phase::Serving,
        Some(_) if !has_sound_revision => Phase::Failing,
        _ if workload.floor() > 0 => Phase::Waking,
        _ => Phase::Asleep,
    }
}
