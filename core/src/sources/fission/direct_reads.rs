//! Reads the objects of a function that is called while the first lists are loading, so that its callers
//! need not wait for the objects of all the others.
//!
//! Such a function is then known as well as one whose watches have just broken: it serves and wakes, and
//! nothing of it is scaled down or deleted until the watches are current.

use std::collections::BTreeMap;

use super::identity::UID_LABEL;
use super::job::{Job, Queue};
use super::workload::Workload;
use super::workloads::Workloads;
use crate::api::{Kind, Outcome, Refusal, Request, RequestId, Verb};
use crate::base::Key;
use crate::context::Context;
use crate::kube::Priority;

const KINDS: [Kind; 3] = [Kind::Service, Kind::Deployment, Kind::Pod];
/// The reads compete with the lists, so the callers of any further function wait for those.
const FUNCTIONS_MAX: usize = 64;

#[derive(Default)]
pub(super) struct DirectReads {
    /// A function stays here until the lists are in. A read that fails is not tried again.
    functions: BTreeMap<Key, Progress>,
    in_flight: BTreeMap<RequestId, Key>,
}

#[derive(Default)]
struct Progress {
    sent: usize,
    answered: usize,
}

impl DirectReads {
    pub(super) fn has_requests_in_flight(&self) -> bool {
        !self.in_flight.is_empty()
    }

    pub(super) fn reconcile(
        &mut self,
        cx: &Context,
        queue: &mut Queue,
        key: Key,
        workload: &Workload,
    ) {
        if !workload.has_function() || !workload.resources.awaits_first_lists(cx) {
            return self.forget(key);
        }
        let is_wanted = cx.config.direct_reads && cx.role.writes() && workload.waiting() > 0;
        if is_wanted && self.functions.len() < FUNCTIONS_MAX {
            self.functions.entry(key).or_default();
        }
        if self.functions.get(&key).is_some_and(|it| it.sent < KINDS.len()) {
            queue.push(Job::ReadDirectly(key), Priority::Lookup);
        }
    }

    /// Sends the function's next read.
    pub(super) fn send(
        &mut self,
        cx: &mut Context,
        workloads: &Workloads,
        queue: &mut Queue,
        key: Key,
    ) {
        let Some(progress) = self.functions.get_mut(&key) else { return };
        let resources = &workloads[key].resources;
        let (Some(&kind), Some(identity)) = (KINDS.get(progress.sent), &resources.identity) else {
            return;
        };
        let verb = match kind {
            Kind::Pod => Verb::Select { label: UID_LABEL.into(), value: identity.uid.clone() },
            _ => Verb::Get { name: resources.name.name.clone() },
        };
        let request = Request::new(kind, Some(resources.name.namespace.clone()), verb);
        self.in_flight.insert(cx.kube.send(&mut cx.env, request), key);
        progress.sent += 1;
        self.reconcile(cx, queue, key, &workloads[key]);
    }

    /// By now the store has delivered what the read has returned.
    pub(super) fn on_outcome(
        &mut self,
        workloads: &mut Workloads,
        id: RequestId,
        outcome: &Outcome,
    ) {
        let Some(key) = self.in_flight.remove(&id) else { return };
        let Some(progress) = self.functions.get_mut(&key) else { return };
        let is_absent = matches!(outcome, Outcome::Rejected(it) if it.refusal == Refusal::NotFound);
        progress.answered += usize::from(is_absent || matches!(outcome, Outcome::Applied(_)));
        if progress.answered == KINDS.len() {
            let workload = workloads.change(key);
            workload.resources.was_read_directly = workload.has_function();
        }
    }

    fn forget(&mut self, key: Key) {
        // An answer that is still on its way must not count for a later attempt.
        if self.functions.remove(&key).is_some() {
            self.in_flight.retain(|_, reading| *reading != key);
        }
    }
}
