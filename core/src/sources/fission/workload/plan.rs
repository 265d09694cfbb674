//! Chooses the next request to Kubernetes that a function needs.
//!
//! The choice is made again at the moment of sending, so a request that has waited for the API budget
//! is never out of date. Each [`Task`] stands for one object, or one part of an object. If a task
//! needs an [`Action`], such as a create or an update, the two make a [`Step`]. The most urgent step
//! is sent as a [`Write`](super::Write).

use super::resources::{References, Resources};
use super::summary;
use super::tasks::Task;
use super::{StatusAccess, Workload};
use crate::api::Kind;
use crate::context::Context;
use crate::election::Role;
use crate::kube::{Freshness, Priority};
use crate::scaler::{Decision, Permits};
use crate::{Config, LeaseState, Time};

pub(in crate::sources::fission) struct Plan {
    /// The most urgent request that may be sent now.
    pub(in crate::sources::fission) step: Option<Step>,
    /// When to reconcile again, if nothing happens before then.
    pub(in crate::sources::fission) requeue_at: Option<Time>,
}

#[derive(Clone, Copy)]
pub(in crate::sources::fission) struct Step {
    pub(super) task: Task,
    pub(super) action: Action,
    pub(in crate::sources::fission) priority: Priority,
}

impl Step {
    pub(in crate::sources::fission) fn scaling(self) -> Option<Decision> {
        if let Action::Scale(decision) = self.action { Some(decision) } else { None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Action {
    Read,
    Create,
    Update,
    Delete,
    Scale(Decision),
}

pub(in crate::sources::fission) fn plan(
    workload: &mut Workload,
    cx: &Context,
    status: &StatusAccess,
) -> Plan {
    let freshness = workload.resources.freshness(cx);
    if freshness == Freshness::Unlisted {
        return Plan { step: None, requeue_at: workload.next_deadline(cx) };
    }
    let mut step = None::<Step>;
    let mut retry_at = None::<Time>;
    for task in Task::ALL {
        if workload.resources.tasks.is_taken(task) {
            continue;
        }
        let need = match workload.has_function() {
            true => function_need(workload, cx, task, freshness, status),
            false => orphan_need(&workload.resources, cx, task, freshness),
        };
        let Some(action) = need else {
            workload.resources.tasks[task].succeed();
            continue;
        };
        let state = &workload.resources.tasks[task];
        match state.ready_at(workload.waiting() > 0, is_repair(workload, task, action)) {
            None => {}
            Some(later) if later > cx.env.now => {
                retry_at = Some(retry_at.map_or(later, |other| other.min(later)))
            }
            Some(_) => {
                let priority = priority(workload, task, action);
                if step.is_none_or(|step| priority < step.priority) {
                    step = Some(Step {
                        task,
                        action: if state.stale { Action::Read } else { action },
                        priority,
                    });
                }
            }
        }
    }
    // `remember_template_origin` and `next_deadline` must come last, because they use the comparison of the
    // Deployment with the Function that the loop has made.
    workload.rollback.remember_template_origin(&workload.resources);
    Plan { step, requeue_at: retry_at.into_iter().chain(workload.next_deadline(cx)).min() }
}

/// Whether the action undoes what someone else has done.
pub(super) fn is_repair(workload: &Workload, task: Task, action: Action) -> bool {
    match action {
        Action::Create | Action::Update => workload.resources.tasks[task].has_matched,
        Action::Scale(Decision::ScaleUp(_)) => workload.scaler.was_scaled_below_floor(),
        _ => false,
    }
}

/// What the Deployment's record of revisions should say, if that differs from what it says.
pub(super) fn revisions_to_write(workload: &Workload, cx: &Context) -> Option<String> {
    let Workload { resources, rollback, health, .. } = workload;
    let why_failed = || health.update_failure(cx, resources, rollback, workload.diagnosis());
    rollback.annotation_to_write(cx.env.now, resources, &cx.config, why_failed)
}

/// The write waits for the Deployment to settle, since it would otherwise race with the controller's.
pub(super) fn history_to_store(workload: &Workload, cx: &Context) -> Option<String> {
    let Workload { resources, scaler, .. } = workload;
    scaler.forecast()?;
    let is_about_to_sleep =
        scaler.is_going_to_sleep() || scaler.is_due_to_sleep(cx.env.now, &workload.target());
    resources.live_deployment().filter(|it| it.controller.is_settled() && !is_about_to_sleep)?;
    scaler.history_to_store(&cx.env, resources.replicas() == 0 && !scaler.is_awake())
}

fn priority(workload: &Workload, task: Task, action: Action) -> Priority {
    match (task, action) {
        (Task::Function, Action::Update) | (Task::Event, _) => Priority::Report,
        (Task::Function | Task::Autoscaler | Task::History, _) => Priority::Upkeep,
        (_, Action::Scale(Decision::ScaleDown(_))) => Priority::Sleep,
        (_, Action::Scale(_)) => Priority::Wake,
        // This goes before a wake, which would only start pods that the update then replaces.
        (Task::Revisions | Task::Deployment, Action::Update)
            if workload.resources.replicas() < workload.floor() =>
        {
            Priority::Wake
        }
        _ if workload.waiting() == 0 => Priority::Upkeep,
        _ => Priority::Wake,
    }
}

fn function_need(
    workload: &mut Workload,
    cx: &Context,
    task: Task,
    freshness: Freshness,
    status: &StatusAccess,
) -> Option<Action> {
    let resources = &mut workload.resources;
    let is_decodable = resources.is_decodable();
    let is_valid = resources.blueprint().is_some();
    // A rollout to a spec that may be out of date would restart the pods for nothing.
    let spec_is_current = cx.kube.freshness(Kind::Function, &resources.function_name().namespace)
        == Freshness::Current
        && !resources.may_lag_its_deployment();
    match task {
        Task::Reference => reference_need(resources, cx),
        Task::Service if is_decodable && resources.port.is_some() => {
            object_need(resources, task, &cx.config, true)
        }
        Task::Revisions
            if is_decodable && spec_is_current && resources.live_deployment().is_some() =>
        {
            revisions_to_write(workload, cx).map(|_| Action::Update)
        }
        Task::Deployment if is_valid || (is_decodable && resources.wants_previous_template) => {
            // The Service comes first, so that a mesh can learn of it while the pods start.
            let may_create = resources.is_buildable() && resources.service.is_some();
            let action = object_need(resources, task, &cx.config, may_create)?;
            let may_go = action == Action::Create
                || (spec_is_current
                    && workload.rollback.may_replace_template(resources, &cx.config));
            may_go.then_some(action)
        }
        Task::Scale => scale_need(workload, cx, freshness).map(Action::Scale),
        Task::History => history_to_store(workload, cx).map(|_| Action::Update),
        Task::Autoscaler
            if is_valid && resources.autoscaler_freshness(cx) > Freshness::Unlisted =>
        {
            let is_replaced = workload.scaling.as_ref().is_some_and(|it| it.replaces_the_hpa);
            let need = autoscaler_need(resources, cx, freshness, is_replaced);
            // The namespace's defaults may ask for scaling on requests.
            need.filter(|&action| {
                action != Action::Create || !workload.directives.awaits_defaults()
            })
        }
        Task::Function if resources.may_lag_its_deployment() => Some(Action::Read),
        Task::Function => function_write_need(workload, cx, freshness, status),
        Task::Event if workload.health.pending_event.is_some() && is_diagnosed(resources, cx) => {
            Some(Action::Create)
        }
        Task::Event if !workload.events.is_empty() => Some(Action::Create),
        Task::Service | Task::Revisions | Task::Deployment | Task::Autoscaler | Task::Event => None,
    }
}

/// The Function itself is deleted if its lease has ended, and otherwise gets its condition.
fn function_write_need(
    workload: &Workload,
    cx: &Context,
    freshness: Freshness,
    status: &StatusAccess,
) -> Option<Action> {
    let Workload { resources, health, rollback, .. } = workload;
    let function = resources.function.as_ref()?;
    if function.is_released {
        return None;
    }
    if function.lease_state == LeaseState::Ended {
        // An ebb that has lost the lease store cannot know that the id has not been taken again.
        return (freshness == Freshness::Current && cx.env.now < cx.leases_known_until)
            .then_some(Action::Delete);
    }
    if !is_diagnosed(resources, cx) || !status.may_write(&workload.name().namespace) {
        return None;
    }
    let fault = health.fault(resources, rollback);
    let is_due = !function.conditions.already_report(fault.as_ref(), function.generation)
        || (freshness == Freshness::Current && summary::to_write(workload, &cx.config).is_some());
    is_due.then_some(Action::Update)
}

fn scale_need(workload: &Workload, cx: &Context, freshness: Freshness) -> Option<Decision> {
    let resources = &workload.resources;
    let replicas = resources.live_deployment()?.controller.replicas;
    // Until the HPA has the new bounds, it would take back whatever is above its old maximum.
    let hpa_would_undo = replicas > 0
        && resources.autoscaler.as_ref().is_some_and(|it| it.max_replicas < workload.floor());
    // An invalid Function's minimum may be lower on its HPA, so pods are added only once that is known.
    let is_minimum_unknown = replicas > 0
        && resources.blueprint().is_none()
        && resources.autoscaler_freshness(cx) == Freshness::Unlisted;
    let permits = Permits {
        traffic_is_paused: cx.role == Role::Standalone
            || workload.pause.is_confirmed_by(&cx.followers, cx.env.now),
        view_is_current: freshness == Freshness::Current,
        may_scale_up: resources.is_decodable() && !hpa_would_undo && !is_minimum_unknown,
    };
    let permits = workload.directives.restrict_permits(permits, replicas);
    let decision = workload.scaler.decide(cx.env.now, &workload.target(), permits);
    cx.concurrency.decide(cx.env.now, workload.name(), decision, workload.may_resize(cx))
}

/// An HPA whose minimum and maximum are equal would only slow the cluster's one HPA controller. Such an
/// HPA is kept just for as long as there are too many pods. One that `is_replaced` by ebb's own scaling goes at once.
fn autoscaler_need(
    resources: &mut Resources,
    cx: &Context,
    freshness: Freshness,
    is_replaced: bool,
) -> Option<Action> {
    if !is_replaced
        && resources.blueprint()?.fixed_scale.is_none_or(|count| resources.replicas() > count)
    {
        let may_create = resources.deployment.is_some();
        return object_need(resources, Task::Autoscaler, &cx.config, may_create);
    }
    if resources.tasks[Task::Autoscaler].stale {
        return Some(Action::Read);
    }
    resources.tasks[Task::Autoscaler].matches = resources.autoscaler.is_none().then_some(true);
    let is_current = freshness.min(resources.autoscaler_freshness(cx)) == Freshness::Current;
    (is_current && !resources.autoscaler.as_ref()?.managed.deleting).then_some(Action::Delete)
}

fn reference_need(resources: &Resources, cx: &Context) -> Option<Action> {
    let kind = resources.unseen_reference()?.kind;
    let namespace = &resources.function_name().namespace;
    if cx.kube.is_listing(kind, namespace) { None } else { Some(Action::Read) }
}

fn object_need(
    resources: &mut Resources,
    task: Task,
    config: &Config,
    may_create: bool,
) -> Option<Action> {
    let Some(object) = resources.managed(task) else { return may_create.then_some(Action::Create) };
    if object.deleting {
        return None;
    }
    if resources.compare(task, config) {
        resources.tasks[task].has_matched = true;
        return None;
    }
    Some(Action::Update)
}

/// An orphan's objects are deleted one at a time, with the Deployment last, and only after a direct
/// read has shown that their Function is gone.
fn orphan_need(
    resources: &Resources,
    cx: &Context,
    task: Task,
    freshness: Freshness,
) -> Option<Action> {
    if resources.identity.is_none()
        || freshness.min(resources.autoscaler_freshness(cx)) != Freshness::Current
    {
        return None;
    }
    let mut order = [Task::Service, Task::Autoscaler, Task::Deployment].into_iter();
    let next =
        order.find(|&task| resources.managed(task).is_some_and(|object| !object.deleting))?;
    match resources.is_confirmed_orphan {
        false if task == Task::Function => Some(Action::Read),
        true if task == next => Some(Action::Delete),
        _ => None,
    }
}

/// Whether the first read or write of each object has been answered. Until then a lesser fault could
/// be taken for the one to report.
fn is_diagnosed(resources: &Resources, cx: &Context) -> bool {
    let (Some(function), Some(_)) = (&resources.function, resources.blueprint()) else {
        return true;
    };
    let is_refused = |task| resources.tasks[task].refusal().is_some();
    let autoscalers_cannot_be_listed = || {
        resources.autoscaler_freshness(cx) == Freshness::Unlisted
            && cx.kube.error(Kind::HorizontalPodAutoscaler, &resources.name.namespace).is_some()
    };
    match function.references {
        References::Unseen(_) => is_refused(Task::Reference),
        References::Missing(_) => true,
        References::Present { .. } => {
            // Faults are reported in this order, so a refusal makes the tasks after it irrelevant.
            let mut tasks = [Task::Service, Task::Deployment, Task::Autoscaler].into_iter();
            let unfinished = tasks.find(|&task| resources.tasks[task].matches != Some(true));
            unfinished.is_none_or(|task| {
                is_refused(task) || (task == Task::Autoscaler && autoscalers_cannot_be_listed())
            })
        }
    }
}
