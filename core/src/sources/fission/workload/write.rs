//! One request about a function, from its sending to its outcome.
//!
//! By the time that the outcome arrives here, the store has taken in any object that it returned.

use std::time::Duration;

use serde_json::json;

use super::condition::Conditions;
use super::plan::{Action, Step, history_to_store, is_repair, revisions_to_write};
use super::resources::{References, Resources};
use super::summary;
use super::tasks::Task;
use super::{StatusAccess, Workload};
use crate::api::{
    Kind, Name, Object, Outcome, Refusal, Rejection, Request, Subresource, Verb, Version,
};
use crate::context::Context;
use crate::forecast::HISTORY;
use crate::kube::Freshness;
use crate::kube::{EventBody, Subject};
use crate::scaler::Decision;
use crate::sources::fission::objects::{FENCE, REVISIONS};
use crate::sources::fission::observed::Managed;
use crate::sources::fission::spec::Spec;
use crate::sources::requests;
use crate::{Cause, Notice, Reason, Severity};

/// What must be remembered of a request until its outcome is known.
pub(in crate::sources::fission) struct Write {
    task: Task,
    action: Action,
    kind: Kind,
    /// The version of the object when the request was planned.
    version: Option<Version>,
    /// The version of what was wanted at that time.
    wanted_version: u32,
    /// The version of the Function from which the Deployment had been built at that time.
    built_from: Version,
    is_repair: bool,
    /// Where an update found a difference.
    path: Option<String>,
    /// The names and UIDs of the pods that a scale-down removes, if they are known to have no request.
    drained_pods: Vec<(Name, Name)>,
}

impl Write {
    /// `step` must come from a plan of the present state. This returns `None` if an update turns out
    /// to have nothing to change.
    pub(in crate::sources::fission) fn begin(
        workload: &mut Workload,
        cx: &Context,
        step: Step,
        status: &mut StatusAccess,
    ) -> Option<(Request, Self)> {
        let Step { task, action, .. } = step;
        let (kind, subject) = workload.resources.subject_of(task)?;
        let mut write = Self {
            task,
            action,
            kind,
            version: workload.resources.version_of(task),
            wanted_version: workload.resources.tasks[task].wanted_version,
            built_from: workload
                .resources
                .deployment
                .as_ref()
                .map(|it| it.built_from)
                .unwrap_or_default(),
            is_repair: is_repair(workload, task, action),
            path: None,
            drained_pods: Vec::new(),
        };
        let verb = write.verb(workload, cx, subject.name)?;
        match action {
            Action::Update if task == Task::Function => status.on_sent(&subject.namespace),
            Action::Scale(Decision::ScaleDown(replicas)) => {
                if replicas == 0 {
                    write.drained_pods = workload.availability().drained_pods(cx);
                }
                workload.scaler.on_scale_down_sent(workload.target().scale?, replicas);
                workload.recent_uses.forget_wake();
                workload.savings.on_sleep();
            }
            _ => {}
        }
        workload.resources.tasks[task].busy = true;
        Some((Request::new(kind, Some(subject.namespace), verb), write))
    }

    fn verb(&mut self, workload: &mut Workload, cx: &Context, name: Name) -> Option<Verb> {
        let resources = &workload.resources;
        let version = self.version.unwrap_or_default();
        let (subresource, patch) = match (self.task, self.action) {
            (_, Action::Read) => return Some(Verb::Get { name }),
            (Task::Event, _) => return next_event(workload, cx),
            (Task::Function, Action::Delete) => {
                return Some(Verb::Delete {
                    name,
                    uid: resources.identity.as_ref()?.uid.clone(),
                    version: self.version,
                });
            }
            (_, Action::Delete) => {
                return Some(Verb::Delete {
                    name,
                    uid: resources.managed(self.task)?.uid.clone(),
                    version: None,
                });
            }
            (_, Action::Create) => {
                let mut object = resources.builder(&cx.config)?.create(self.kind);
                if self.task == Task::Deployment {
                    object["spec"]["replicas"] = workload.floor().into();
                }
                return Some(Verb::Create { object });
            }
            (Task::Function, _) => {
                let function = resources.function.as_ref()?;
                let fault = workload.health.fault(resources, &workload.rollback);
                let mut status = json!(summary::to_write(workload, &cx.config));
                status["conditions"] =
                    function.conditions.showing(&cx.env, fault.as_ref(), function.generation);
                (Some(Subresource::Status), requests::status_patch(version, &status))
            }
            (Task::Revisions, _) => (
                None,
                requests::annotation_patch(version, REVISIONS, revisions_to_write(workload, cx)?),
            ),
            (Task::History, _) => (
                None,
                requests::annotation_patch(version, HISTORY, history_to_store(workload, cx)?),
            ),
            (_, Action::Update) => {
                let Some(mut repair) = resources.repair(self.task, &cx.config) else {
                    workload.resources.tasks[self.task].matches = None;
                    return None;
                };
                // The right to patch may be back by now, and the update must not pass without its fallback.
                if self.task == Task::Deployment
                    && resources.tasks[Task::Revisions].was_forbidden
                    && let Some(revision) =
                        workload.rollback.unstored_revision(resources, &cx.config)
                {
                    repair.patch["metadata"]["annotations"][REVISIONS] = revision.into();
                }
                self.path = Some(repair.path);
                (None, repair.patch)
            }
            (
                _,
                Action::Scale(
                    Decision::ScaleUp(replicas)
                    | Decision::ScaleDown(replicas)
                    | Decision::Resize(replicas),
                ),
            ) => (Some(Subresource::Scale), requests::scale_patch(version, replicas)),
            (_, Action::Scale(Decision::CancelScaleDown)) => {
                (None, requests::annotation_patch(version, FENCE, version.0.to_string()))
            }
        };
        Some(Verb::Patch { name, subresource, patch })
    }

    /// Handles the outcome. This returns the names and UIDs of the pods that may now be deleted without
    /// their drain hook.
    pub(in crate::sources::fission) fn finish(
        self,
        workload: &mut Workload,
        cx: &mut Context,
        outcome: &Outcome,
        status: &mut StatusAccess,
    ) -> Vec<(Name, Name)> {
        workload.resources.tasks[self.task].busy = false;
        match (self.task, self.action, outcome) {
            // An Event is a courtesy, and the log has the same words.
            (Task::Event, ..) => {}
            (_, Action::Read, Outcome::Applied(object)) => {
                self.on_read(&mut workload.resources, cx, object.as_ref())
            }
            (_, Action::Read, Outcome::Rejected(Rejection { refusal: Refusal::NotFound, .. })) => {
                self.on_read(&mut workload.resources, cx, None)
            }
            (Task::Function, Action::Update, _) => self.on_condition(workload, cx, outcome, status),
            (_, _, Outcome::Applied(object)) => {
                self.on_written(workload, cx, object.as_ref());
                if workload.scaler.is_going_to_sleep() {
                    return self.drained_pods;
                }
            }
            _ => self.on_failure(workload, cx, outcome),
        }
        Vec::new()
    }

    /// Whether what is wanted has stayed the same since the request was planned.
    fn is_still_wanted(&self, resources: &Resources) -> bool {
        self.wanted_version == resources.tasks[self.task].wanted_version
    }

    fn on_read(&self, resources: &mut Resources, cx: &mut Context, object: Option<&Object>) {
        resources.tasks[self.task].stale = false;
        if !self.is_still_wanted(resources) {
            return;
        }
        let must_read_again = match (self.task, &mut resources.function) {
            (Task::Reference, Some(function)) => match function.references {
                References::Unseen(index) if object.is_none() => {
                    function.references = References::Missing(index);
                    false
                }
                // The watch has seen the object deleted since, so the next read will differ.
                _ => true,
            },
            (Task::Function, Some(_)) => {
                resources.checked_build = self.built_from;
                false
            }
            (Task::Function, None) => {
                let wants_objects = |found: &Object| {
                    resources.has_uid(Some(&found.metadata.uid))
                        && Spec::read(found, &cx.config).is_some()
                };
                resources.is_confirmed_orphan = !object.is_some_and(wants_objects);
                !resources.is_confirmed_orphan
            }
            _ => false,
        };
        if must_read_again {
            resources.tasks[self.task].fail(&mut cx.env, None, Duration::ZERO);
        }
    }

    fn on_written(&self, workload: &mut Workload, cx: &mut Context, returned: Option<&Object>) {
        workload.resources.tasks[self.task].succeed();
        let what = match (self.action, returned) {
            (
                Action::Scale(Decision::ScaleUp(replicas) | Decision::ScaleDown(replicas)),
                Some(scale),
            ) => {
                self.on_scaled(workload, cx, replicas, scale);
                summary::on_scaled(
                    workload,
                    &cx.config,
                    matches!(self.action, Action::Scale(Decision::ScaleUp(_))),
                    replicas,
                );
                None
            }
            (Action::Scale(Decision::Resize(replicas)), Some(scale)) => {
                self.on_scaled(workload, cx, replicas, scale);
                Some(cx.concurrency.describe_resize(workload.name(), replicas))
            }
            (Action::Update, _) if self.task == Task::Revisions => None,
            (Action::Update, _) if self.task == Task::History => {
                workload.scaler.on_history_stored(cx.env.now);
                None
            }
            (Action::Create | Action::Update, Some(object)) => {
                self.accept_as_stored(workload, cx, object);
                Some(
                    self.path
                        .as_ref()
                        .map_or("created".to_owned(), |path| format!("updated at {path}")),
                )
            }
            (Action::Delete, _) => Some(self.on_deleted(&mut workload.resources).to_owned()),
            _ => None,
        };
        let resources = &mut workload.resources;
        let kind = self.kind;
        if let Some(what) = what {
            cx.env.report(Notice::Wrote {
                function: resources.function_name().clone(),
                kind,
                what,
            });
        }
        // An HPA that has lost its label is hidden from the watch, and may be what has lowered the count.
        if self.is_repair && self.task == Task::Scale && resources.autoscaler.is_none() {
            resources.tasks[Task::Autoscaler].stale = true;
        }
        if self.is_repair && resources.tasks[self.task].repaired(&mut cx.env) {
            let message = format!(
                "something keeps changing {kind} {}; ebb now waits longer before each repair",
                resources.name
            );
            workload.health.report_contested(&mut cx.env, resources, message);
        }
    }

    /// Finalizers can keep a deleted object for a while, so it is only marked here. The watch says when
    /// it is gone. This returns the words for the log.
    fn on_deleted(&self, resources: &mut Resources) -> &'static str {
        let is_same_version = resources.version_of(self.task) == self.version;
        if self.task == Task::Function {
            if let Some(function) = &mut resources.function {
                function.is_released |= is_same_version;
            }
            return "deleted, as its lease has ended";
        }
        if let Some(object) = resources.managed_mut(self.task) {
            object.deleting |= is_same_version;
        }
        // The watch never says so of an HPA that has lost its label, and a Function that lives would wait for ever.
        if self.task == Task::Autoscaler && resources.function.is_some() {
            resources.tasks[self.task].stale |= resources.autoscaler.is_some();
        }
        "deleted"
    }

    /// The scale subresource does not return the Deployment. Since the write had a precondition, the
    /// Deployment must be as it was but for its count.
    fn on_scaled(&self, workload: &mut Workload, cx: &Context, replicas: u32, scale: &Object) {
        let Some(deployment) = &mut workload.resources.deployment else { return };
        if Some(deployment.managed.version) == self.version {
            let before = std::mem::replace(&mut deployment.controller.replicas, replicas);
            deployment.managed.version = scale.metadata.resource_version;
            deployment.controller.generation += 1;
            workload.on_scale_change(cx.env.now, before, false);
        }
    }

    /// If the server has made something else of what ebb wrote, writing it again would not help.
    fn accept_as_stored(&self, workload: &mut Workload, cx: &mut Context, returned: &Object) {
        let resources = &mut workload.resources;
        let is_latest = resources
            .managed(self.task)
            .is_some_and(|held| held.content == Managed::read(returned).content);
        if !is_latest || !self.is_still_wanted(resources) {
            return;
        }
        if let Some(repair) = resources.repair(self.task, &cx.config) {
            let kind = self.kind;
            let path = repair.path;
            let name = &resources.name;
            let message = format!(
                "the API server, or a webhook, changed {path} of {kind} {name}; ebb leaves it so"
            );
            workload.health.report_contested(&mut cx.env, resources, message);
        }
        resources.tasks[self.task].matches = Some(true);
        resources.tasks[self.task].has_matched = true;
    }

    fn on_condition(
        &self,
        workload: &mut Workload,
        cx: &mut Context,
        outcome: &Outcome,
        status: &mut StatusAccess,
    ) {
        const NO_STATUS: &str = "their CRD has no status";
        let namespace = workload.name().namespace.clone();
        match outcome {
            Outcome::Applied(Some(function))
                if Conditions::read(&function.status).ready.is_some() =>
            {
                workload.resources.tasks[Task::Function].succeed();
                status.on_written(&namespace);
            }
            Outcome::Applied(_) => status.on_denied(&mut cx.env, &namespace, NO_STATUS),
            Outcome::Rejected(Rejection { refusal: Refusal::Invalid, message })
                if message.contains("unknown field") =>
            {
                status.on_denied(&mut cx.env, &namespace, NO_STATUS);
            }
            Outcome::Rejected(Rejection { refusal: Refusal::Forbidden, .. })
                if believes_forbidden(&workload.resources, cx) =>
            {
                status.on_denied(
                    &mut cx.env,
                    &namespace,
                    &format!("ebb may not patch functions/status in {namespace}"),
                );
            }
            _ => {
                status.on_failed(&namespace);
                self.on_failure(workload, cx, outcome);
            }
        }
    }

    fn on_failure(&self, workload: &mut Workload, cx: &mut Context, outcome: &Outcome) {
        let (refusal, error) = match outcome {
            Outcome::Rejected(Rejection { refusal, message }) => (Some(*refusal), message),
            Outcome::Unknown(error) => (None, error),
            Outcome::Applied(_) => return,
        };
        let resources = &mut workload.resources;
        match self.action {
            Action::Scale(Decision::ScaleDown(_)) if refusal.is_some() => {
                workload.scaler.on_scale_down_rejected()
            }
            Action::Scale(Decision::ScaleDown(_)) => workload.scaler.on_scale_down_unanswered(),
            Action::Scale(Decision::Resize(replicas)) if refusal.is_some() => {
                cx.concurrency.on_resize_rejected(cx.env.now, resources.function_name(), replicas)
            }
            // A deletion that is tried again must rest on a fresh read of the Function.
            Action::Delete => resources.is_confirmed_orphan = false,
            _ => {}
        }
        let writes_the_spec = matches!(self.action, Action::Create | Action::Update)
            && !matches!(self.task, Task::Revisions | Task::History);
        let reason = match refusal {
            _ if !self.is_still_wanted(resources) => None,
            Some(Refusal::Invalid) if writes_the_spec => Some(Reason::InvalidSpec),
            Some(Refusal::Forbidden) if !believes_forbidden(resources, cx) => None,
            Some(Refusal::Invalid | Refusal::Forbidden | Refusal::Denied) => {
                Some(Reason::RequestRefused)
            }
            _ => None,
        };
        let throttled = match refusal {
            Some(Refusal::Throttled(seconds)) => Duration::from_secs(seconds.into()),
            _ => Duration::ZERO,
        };
        let store_may_be_wrong =
            matches!(refusal, None | Some(Refusal::Conflict | Refusal::NotFound));
        let store_has_moved_on = resources.version_of(self.task) != self.version;
        let state = &mut resources.tasks[self.task];
        state.stale |= store_may_be_wrong && !store_has_moved_on;
        state.was_forbidden = refusal == Some(Refusal::Forbidden);
        state.fail(&mut cx.env, reason.map(|reason| Cause::new(reason, error)), throttled);
        cx.env.report(Notice::Retrying {
            function: resources.function_name().clone(),
            kind: self.kind,
            error: error.clone(),
        });
    }
}

/// An API server that is starting forbids everything, watches included, until it has read the roles. And
/// a namespace may join before its roles are bound.
fn believes_forbidden(resources: &Resources, cx: &Context) -> bool {
    resources.freshness(cx) == Freshness::Current
        && !cx.kube.awaits_rights(cx.env.now, &resources.function_name().namespace)
}

fn next_event(workload: &mut Workload, cx: &Context) -> Option<Verb> {
    let identity = workload.resources.identity.as_ref()?;
    let subject = Subject { kind: Kind::Function, name: &identity.function, uid: &identity.uid };
    if let Some((severity, reason, message)) = workload.events.pop() {
        let event = if severity == Severity::Info { EventBody::normal } else { EventBody::warning };
        return Some(event(reason, &message).about(&cx.env, subject));
    }
    let (reason, message) = workload.health.pending_event.take()?;
    Some(EventBody::warning(&reason, &message).about(&cx.env, subject))
}
