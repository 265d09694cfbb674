//! Lets go of the finalizer that Fission's executor put on Functions of every type.
//!
//! It goes as soon as the Function is being deleted, since ebb finds the objects of an absent one too.

use std::time::Duration;

use serde_json::json;

use super::queue::Ticket;
use super::{Functions, InFlight};
use crate::Notice;
use crate::api::{Kind, Name, Object, ObjectName, Outcome, Refusal, Request, Verb, Version};
use crate::base::{Backoff, Timer};
use crate::cluster::Priority;
use crate::context::Context;

const FINALIZER: &str = "fission.io/function-cleanup";
const RETRY: Backoff =
    Backoff { first: Duration::from_millis(200), longest: Duration::from_secs(30) };

/// A Function whose deletion waits for that finalizer.
pub(super) struct Held {
    version: Version,
    others: Vec<Name>,
    in_flight: bool,
}

impl Functions {
    pub(super) fn observe_finalizers(
        &mut self,
        cx: &Context,
        name: &ObjectName,
        function: Option<&Object>,
    ) {
        let is_fissions = |finalizer: &Name| **finalizer == *FINALIZER;
        let before = self.held.remove(name);
        let held = function.map(|function| &function.metadata).filter(|it| {
            !cx.config.beside_fission
                && it.deletion_timestamp.is_some()
                && it.finalizers.iter().any(is_fissions)
        });
        if let Some(metadata) = held {
            let others =
                metadata.finalizers.iter().filter(|it| !is_fissions(it)).cloned().collect();
            let in_flight = before.is_some_and(|before| before.in_flight);
            self.held.insert(
                name.clone(),
                Held { version: metadata.resource_version, others, in_flight },
            );
            self.queue_release(cx, name);
        }
    }

    pub(crate) fn queue_releases(&mut self, cx: &Context) {
        for function in Vec::from_iter(self.held.keys().cloned()) {
            self.queue_release(cx, &function);
        }
    }

    pub(super) fn send_release(&mut self, cx: &mut Context, function: ObjectName) {
        let Some(held) = self.held.get_mut(&function) else { return };
        held.in_flight = true;
        let patch =
            json!({"metadata": {"resourceVersion": held.version, "finalizers": held.others}});
        let verb = Verb::Patch { name: function.name.clone(), subresource: None, patch };
        let request = Request::new(Kind::Function, Some(function.namespace.clone()), verb);
        let sent = InFlight::Release(function, held.version);
        self.in_flight.insert(cx.cluster.send(&mut cx.env, request), sent);
    }

    pub(super) fn on_release(
        &mut self,
        cx: &mut Context,
        function: ObjectName,
        version: Version,
        outcome: &Outcome,
    ) {
        self.held.entry(function.clone()).and_modify(|held| held.in_flight = false);
        match outcome {
            Outcome::Applied(_) => {
                self.release_failures = 0;
                self.held
                    .extract_if(&function..=&function, |_, held| held.version == version)
                    .count();
                self.queue_release(cx, &function);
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
        self.release_failures = self.release_failures.saturating_add(1);
        let pause = RETRY.pause(self.release_failures, &mut cx.env.random);
        cx.env.timers.set(Timer::Finalizers, Some(cx.env.now + pause));
    }

    fn queue_release(&mut self, cx: &Context, function: &ObjectName) {
        if cx.duty.writes() && self.held.get(function).is_some_and(|held| !held.in_flight) {
            self.queue.set(Ticket::Release(function.clone()), Some(Priority::Upkeep));
        }
    }
}
