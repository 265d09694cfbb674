//! Removes the finalizer that Fission's executor puts on Functions of every type. With that executor
//! gone, nothing else would, and those Functions could never be deleted.
//!
//! The finalizer is removed as soon as the Function is being deleted. ebb needs no finalizer of its
//! own, because it also finds the objects of a Function that is gone.

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::json;

use super::job::{Job, Queue};
use crate::Notice;
use crate::api::{Kind, Object, ObjectName, Outcome, Refusal, Request, RequestId, Verb, Version};
use crate::base::{Backoff, Timer};
use crate::context::Context;
use crate::kube::{Priority, precondition};

const FINALIZER: &str = "fission.io/function-cleanup";
const RETRY: Backoff =
    Backoff { first: Duration::from_millis(200), longest: Duration::from_secs(30) };

#[derive(Default)]
pub(super) struct Finalizers {
    blocked: BTreeMap<ObjectName, Blocked>,
    in_flight: BTreeMap<RequestId, (ObjectName, Version)>,
    failures: u32,
}

/// A Function whose deletion waits for the finalizer.
struct Blocked {
    version: Version,
    other_finalizers: Vec<String>,
}

impl Finalizers {
    pub(super) fn has_requests_in_flight(&self) -> bool {
        !self.in_flight.is_empty()
    }

    pub(super) fn observe(
        &mut self,
        cx: &Context,
        queue: &mut Queue,
        name: &ObjectName,
        function: Option<&Object>,
    ) {
        self.blocked.remove(name);
        let Some(Object { metadata, .. }) = function else { return };
        let is_blocked = metadata.deletion_timestamp.is_some()
            && metadata.finalizers.iter().any(|it| **it == *FINALIZER);
        if is_blocked && !cx.config.beside_fission {
            let other_finalizers = metadata
                .finalizers
                .iter()
                .map(ToString::to_string)
                .filter(|it| it != FINALIZER)
                .collect();
            self.blocked.insert(
                name.clone(),
                Blocked { version: metadata.resource_version, other_finalizers },
            );
            self.queue_removal(cx, queue, name);
        }
    }

    pub(super) fn queue_all(&self, cx: &Context, queue: &mut Queue) {
        self.blocked.keys().for_each(|function| self.queue_removal(cx, queue, function));
    }

    pub(super) fn send_removal(&mut self, cx: &mut Context, function: ObjectName) {
        let Some(blocked) = self.blocked.get(&function) else { return };
        let metadata = ObjectMeta {
            finalizers: Some(blocked.other_finalizers.clone()),
            ..precondition(blocked.version)
        };
        let verb = Verb::Patch {
            name: function.name.clone(),
            subresource: None,
            patch: json!({"metadata": metadata}),
        };
        let request = Request::new(Kind::Function, Some(function.namespace.clone()), verb);
        self.in_flight.insert(cx.kube.send(&mut cx.env, request), (function, blocked.version));
    }

    pub(super) fn on_outcome(
        &mut self,
        cx: &mut Context,
        queue: &mut Queue,
        id: RequestId,
        outcome: &Outcome,
    ) {
        let Some((function, version)) = self.in_flight.remove(&id) else { return };
        match outcome {
            Outcome::Applied(_) => {
                self.failures = 0;
                if self.blocked.get(&function).is_some_and(|blocked| blocked.version == version) {
                    self.blocked.remove(&function);
                }
                self.queue_removal(cx, queue, &function);
                let what = format!("freed of the finalizer {FINALIZER}");
                return cx.env.report(Notice::Wrote { function, kind: Kind::Function, what });
            }
            Outcome::Rejected(it) if matches!(it.refusal, Refusal::Denied | Refusal::Invalid) => {
                let message = format!(
                    "its deletion waits, because {FINALIZER} cannot be removed: {}",
                    it.message
                );
                cx.env.report(Notice::Contested { function, message });
            }
            _ => {}
        }
        self.failures = self.failures.saturating_add(1);
        let pause = RETRY.pause(self.failures, &mut cx.env.random);
        cx.env.timers.set(Timer::Finalizers, Some(cx.env.now + pause));
    }

    fn queue_removal(&self, cx: &Context, queue: &mut Queue, function: &ObjectName) {
        let is_in_flight = self.in_flight.values().any(|(name, _)| name == function);
        if cx.role.writes() && self.blocked.contains_key(function) && !is_in_flight {
            queue.push(Job::RemoveFinalizer(function.clone()), Priority::Upkeep);
        }
    }
}
