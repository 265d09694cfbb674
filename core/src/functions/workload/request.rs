//! Turns a step into a request.

use serde_json::{Value, json};

use super::activity::Lowering;
use super::plan::{Action, Step};
use super::{Job, References, StatusGate, Workload};
use crate::Config;
use crate::api::{Kind, ObjectName, Request, Subresource, Verb, Version};
use crate::base::Env;
use crate::context::Context;
use crate::functions::objects::{FENCE, REVISIONS, Repair};
use crate::functions::spec::Reference;

/// What must be remembered of a request until its outcome is known.
pub(in crate::functions) struct Sent {
    pub(super) job: Job,
    pub(super) action: Action,
    pub(super) kind: Kind,
    /// The object's version, and the lane's revision, on which it was planned.
    pub(super) version: Option<Version>,
    pub(super) revision: u32,
    pub(super) repair: bool,
    /// Where an update found a difference.
    pub(super) path: Option<String>,
}

impl Workload {
    /// `step` must come from a plan of the present state. `None` if an update has nothing to change.
    pub(in crate::functions) fn request(
        &mut self,
        cx: &Context,
        step: Step,
        status: &mut StatusGate,
    ) -> Option<(Request, Sent)> {
        let Step { job, action, .. } = step;
        let (kind, target) = self.target(job);
        let version = self.version_of(job);
        let mut sent = Sent {
            job,
            action,
            kind,
            version,
            revision: self.lanes[job].revision,
            repair: self.is_repair(job, action),
            path: None,
        };
        let name = target.name.clone();
        let patch =
            |subresource, patch| Verb::Patch { name: target.name.clone(), subresource, patch };
        let verb = match (job, action) {
            (_, Action::Read) => Verb::Get { name },
            (Job::Event, _) => Verb::Create { object: self.take_event(&cx.env) },
            (Job::Function, Action::Delete) => Verb::Delete {
                name,
                uid: self.identity.as_ref().expect("a live Function has one").uid.clone(),
                version,
            },
            (Job::Function, _) => {
                status.sent(&target.namespace);
                let function =
                    self.function.as_ref().expect("a condition is planned for a live Function");
                patch(Some(Subresource::Status), self.condition_patch(function, &cx.env))
            }
            (Job::Revisions, _) => patch(
                None,
                json!({"metadata": {"resourceVersion": version, "annotations": {REVISIONS: self.revisions_to_store(cx)?}}}),
            ),
            (_, Action::Create) => {
                let mut object = self
                    .builder(&cx.config)
                    .expect("a creation is planned for a live Function")
                    .create(kind);
                if job == Job::Deployment {
                    object["spec"]["replicas"] = self.floor().into();
                }
                Verb::Create { object }
            }
            (_, Action::Update) => {
                let Some(repair) = self.repair(job, &cx.config) else {
                    self.lanes[job].matches = None;
                    return None;
                };
                sent.path = Some(repair.path);
                patch(None, repair.patch)
            }
            (_, Action::Delete) => Verb::Delete {
                name,
                uid: self.managed(job).expect("a delete is planned for an object").uid.clone(),
                version: None,
            },
            (_, Action::Raise(replicas) | Action::Lower(replicas)) => patch(
                Some(Subresource::Scale),
                json!({"metadata": {"resourceVersion": version}, "spec": {"replicas": replicas}}),
            ),
            (_, Action::Fence) => patch(
                None,
                json!({"metadata": {"resourceVersion": version, "annotations": {FENCE: version}}}),
            ),
        };
        if let Action::Lower(replicas) = action {
            self.note_lowering(cx, replicas);
        }
        self.lanes[job].busy = true;
        Some((Request::new(kind, Some(target.namespace), verb), sent))
    }

    fn note_lowering(&mut self, cx: &Context, replicas: u32) {
        let Some(deployment) = &self.deployment else { return };
        let earlier = self.activity.lowering.take();
        self.activity.lowering = Some(Lowering {
            version: deployment.managed.version,
            generation: deployment.generation,
            replicas: earlier.as_ref().map_or(replicas, |earlier| earlier.replicas.min(replicas)),
            in_doubt: earlier.is_some(),
            used_since: false,
            drained: if replicas == 0 { self.drained_pods(cx) } else { Vec::new() },
        });
    }

    pub(super) fn repair(&self, job: Job, config: &Config) -> Option<Repair> {
        let object = self.managed(job)?;
        self.builder(config)?.repair(self.target(job).0, &object.content.unpack(), object.version)
    }

    pub(super) fn version_of(&self, job: Job) -> Option<Version> {
        match job {
            Job::Function => self.function.as_ref().map(|function| function.version),
            _ => self.managed(job).map(|object| object.version),
        }
    }

    fn target(&self, job: Job) -> (Kind, ObjectName) {
        let function = self.function_name();
        match job {
            Job::Service => (Kind::Service, self.name.clone()),
            Job::Revisions | Job::Deployment | Job::Scale => (Kind::Deployment, self.name.clone()),
            Job::Autoscaler => (Kind::HorizontalPodAutoscaler, self.name.clone()),
            Job::Function => (Kind::Function, function.clone()),
            Job::Event => (Kind::Event, function.clone()),
            Job::Reference => {
                let (Some(live), References::Unseen(index)) = (&self.function, self.references)
                else {
                    unreachable!("only an unseen reference is read");
                };
                let Reference { kind, name, .. } = &live.spec.references()[index];
                (*kind, ObjectName::new(function.namespace.clone(), name.clone()))
            }
        }
    }

    fn take_event(&mut self, env: &Env) -> Value {
        let (reason, message) =
            self.health.event.take().expect("an Event is planned when one waits");
        let (ObjectName { namespace, name }, stamp) = (self.function_name(), env.stamp());
        json!({
            "apiVersion": Kind::Event.api_version(),
            "kind": Kind::Event,
            "metadata": {"namespace": namespace, "generateName": "ebb-"},
            "involvedObject": {
                "apiVersion": Kind::Function.api_version(),
                "kind": Kind::Function,
                "namespace": namespace,
                "name": name,
                "uid": self.identity.as_ref().map(|identity| &identity.uid),
            },
            "type": "Warning",
            "reason": reason,
            "message": message,
            "source": {"component": "ebb"},
            "firstTimestamp": stamp,
            "lastTimestamp": stamp,
            "count": 1,
        })
    }
}
