//! Takes in how a request ended. The view already holds whatever object it returned.

use std::time::Duration;

use super::plan::Action;
use super::{Conditions, Job, References, Sent, StatusGate, Workload};
use crate::api::{Object, Outcome, Refusal, Rejection};
use crate::base::Env;
use crate::cluster::Sight;
use crate::context::Context;
use crate::functions::observed::Managed;
use crate::functions::spec::Spec;
use crate::{Cause, Notice, Reason};

impl Workload {
    pub(in crate::functions) fn on_outcome(
        &mut self,
        cx: &mut Context,
        sent: &Sent,
        outcome: &Outcome,
        status: &mut StatusGate,
    ) {
        self.lanes[sent.job].busy = false;
        match (sent.job, sent.action, outcome) {
            // An Event is a courtesy, and the log has the same words.
            (Job::Event, ..) => {}
            (_, Action::Read, Outcome::Applied(object)) => self.on_read(cx, sent, object.as_ref()),
            (_, Action::Read, Outcome::Rejected(Rejection { refusal: Refusal::NotFound, .. })) => {
                self.on_read(cx, sent, None)
            }
            (Job::Function, Action::Update, _) => self.on_condition(cx, sent, outcome, status),
            (_, _, Outcome::Applied(object)) => self.on_written(cx, sent, object.as_ref()),
            _ => self.on_failure(cx, sent, outcome),
        }
    }

    /// Whether what is wanted has stayed the same since the request was planned.
    fn still_wants(&self, sent: &Sent) -> bool {
        sent.revision == self.lanes[sent.job].revision
    }

    fn on_read(&mut self, cx: &mut Context, sent: &Sent, object: Option<&Object>) {
        self.lanes[sent.job].stale = false;
        // The answer is to a question that an edit since may have changed.
        if !self.still_wants(sent) {
            return;
        }
        match (sent.job, self.references) {
            (Job::Reference, References::Unseen(index)) if object.is_none() => {
                self.references = References::Missing(index)
            }
            (Job::Function, _) if self.function.is_none() => {
                let same = |object: &&Object| {
                    self.identity.as_ref().is_some_and(|it| it.uid == object.metadata.uid)
                };
                self.disowned = object
                    .filter(same)
                    .is_none_or(|object| Spec::read(object, &cx.config).is_none());
                if !self.disowned {
                    self.lanes[sent.job].fail(&mut cx.env, None, Duration::ZERO);
                }
            }
            // The watch has seen it deleted since, so the next read will differ.
            (Job::Reference, _) => self.lanes[sent.job].fail(&mut cx.env, None, Duration::ZERO),
            _ => {}
        }
    }

    fn on_written(&mut self, cx: &mut Context, sent: &Sent, returned: Option<&Object>) {
        let (job, kind) = (sent.job, sent.kind);
        self.lanes[job].succeed();
        let what = match (sent.action, returned) {
            (Action::Raise(replicas) | Action::Lower(replicas), Some(scale)) => {
                self.on_scaled(&cx.env, sent, replicas, scale);
                if let (Action::Lower(_), Some(lowering)) =
                    (sent.action, &mut self.activity.lowering)
                {
                    self.traffic.drained = std::mem::take(&mut lowering.drained);
                }
                None
            }
            (Action::Update, _) if job == Job::Revisions => None,
            (Action::Create | Action::Update, Some(object)) => {
                self.accept_as_stored(cx, sent, object);
                Some(
                    sent.path
                        .as_ref()
                        .map_or("created".to_owned(), |path| format!("updated at {path}")),
                )
            }
            (Action::Delete, _) if job == Job::Function => {
                if let Some(function) =
                    self.function.as_mut().filter(|function| Some(function.version) == sent.version)
                {
                    function.released = true;
                }
                Some("deleted, as its lease has ended".to_owned())
            }
            (Action::Delete, _) => {
                // Finalizers can keep it for a while. The watch says when it is gone.
                let object = match job {
                    Job::Service => self.service.as_mut().map(|service| &mut service.managed),
                    Job::Deployment => {
                        self.deployment.as_mut().map(|deployment| &mut deployment.managed)
                    }
                    _ => self.autoscaler.as_mut().map(|autoscaler| &mut autoscaler.managed),
                };
                if let Some(object) = object.filter(|object| Some(object.version) == sent.version) {
                    object.deleting = true;
                }
                Some("deleted".to_owned())
            }
            _ => None,
        };
        if let Some(what) = what {
            cx.env.report(Notice::Wrote { function: self.function_name().clone(), kind, what });
        }
        if sent.repair && self.lanes[job].repaired(&mut cx.env) {
            let message = format!(
                "something keeps changing {kind} {}; ebb now waits longer before each repair",
                self.name
            );
            self.contested(&mut cx.env, message);
        }
    }

    /// The scale subresource does not return the Deployment, but the precondition says what it now is.
    fn on_scaled(&mut self, env: &Env, sent: &Sent, replicas: u32, scale: &Object) {
        let Some(deployment) =
            self.deployment.as_mut().filter(|it| Some(it.managed.version) == sent.version)
        else {
            return;
        };
        let before = std::mem::replace(&mut deployment.replicas, replicas);
        deployment.managed.version = scale.metadata.resource_version;
        deployment.generation += 1;
        self.on_deployment_change(env.now, before, false);
    }

    /// If the server made something else of what ebb wrote, writing it again would not help.
    fn accept_as_stored(&mut self, cx: &mut Context, sent: &Sent, returned: &Object) {
        let current = self
            .managed(sent.job)
            .is_some_and(|held| held.content == Managed::read(returned).content);
        if !current || !self.still_wants(sent) {
            return;
        }
        if let Some(repair) = self.repair(sent.job, &cx.config) {
            let (kind, path) = (sent.kind, repair.path);
            let message = format!(
                "the API server, or a webhook, changed {path} of {kind} {}; ebb leaves it so",
                self.name
            );
            self.contested(&mut cx.env, message);
        }
        let lane = &mut self.lanes[sent.job];
        (lane.matches, lane.has_matched) = (Some(true), true);
    }

    fn contested(&mut self, env: &mut Env, message: String) {
        self.health.event = Some(("Contested".to_owned(), message.as_str().into()));
        env.report(Notice::Contested { function: self.function_name().clone(), message });
    }

    fn on_condition(
        &mut self,
        cx: &mut Context,
        sent: &Sent,
        outcome: &Outcome,
        status: &mut StatusGate,
    ) {
        let namespace = self.function_name().namespace.clone();
        match outcome {
            Outcome::Applied(Some(function))
                if Conditions::read(&function.status).ready.is_some() =>
            {
                self.lanes[Job::Function].succeed();
                status.worked(&namespace);
            }
            Outcome::Applied(_) => status.close(&mut cx.env, &namespace, "their CRD has no status"),
            Outcome::Rejected(Rejection { refusal: Refusal::Invalid, message })
                if message.contains("unknown field") =>
            {
                status.close(&mut cx.env, &namespace, "their CRD has no status");
            }
            Outcome::Rejected(Rejection { refusal: Refusal::Forbidden, .. })
                if self.believes_forbidden(cx) =>
            {
                status.close(
                    &mut cx.env,
                    &namespace,
                    &format!("ebb may not patch functions/status in {namespace}"),
                );
            }
            _ => {
                status.failed(&namespace);
                self.on_failure(cx, sent, outcome);
            }
        }
    }

    /// An API server that is starting forbids everything, watches included, until it has read the roles.
    fn believes_forbidden(&self, cx: &Context) -> bool {
        self.sight(cx) == Sight::Live
    }

    fn on_failure(&mut self, cx: &mut Context, sent: &Sent, outcome: &Outcome) {
        let (refusal, error) = match outcome {
            Outcome::Rejected(Rejection { refusal, message }) => (Some(*refusal), message),
            Outcome::Unknown(error) => (None, error),
            Outcome::Applied(_) => return,
        };
        if let Action::Lower(_) = sent.action {
            self.activity.lowering.take_if(|lowering| {
                lowering.in_doubt |= refusal.is_none();
                !lowering.in_doubt
            });
        }
        // A delete that is tried again rests on a fresh read of the Function.
        self.disowned &= sent.action != Action::Delete;
        let current = self.still_wants(sent);
        let reason = match refusal {
            Some(Refusal::Invalid)
                if matches!(sent.action, Action::Create | Action::Update)
                    && sent.job != Job::Revisions =>
            {
                Some(Reason::InvalidSpec)
            }
            Some(Refusal::Forbidden) if !self.believes_forbidden(cx) => None,
            Some(Refusal::Invalid | Refusal::Forbidden | Refusal::Denied) => {
                Some(Reason::RequestRefused)
            }
            _ => None,
        };
        let cause = reason.filter(|_| current).map(|reason| Cause::new(reason, error));
        let throttled = match refusal {
            Some(Refusal::Throttled(seconds)) => Duration::from_secs(seconds.into()),
            _ => Duration::ZERO,
        };
        let doubts_view = matches!(refusal, None | Some(Refusal::Conflict | Refusal::NotFound));
        let view_moved_on = self.version_of(sent.job) != sent.version;
        let lane = &mut self.lanes[sent.job];
        lane.stale |= doubts_view && !view_moved_on;
        lane.fail(&mut cx.env, cause, throttled);
        cx.env.report(Notice::Retrying {
            function: self.function_name().clone(),
            kind: sent.kind,
            error: error.clone(),
        });
    }
}
