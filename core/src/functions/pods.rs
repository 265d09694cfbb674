//! The few things that ebb does to single pods: it connects to one to see whether it listens, reads
//! its Events to see why it does not start, and deletes a drained one without waiting for its hook.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::queue::Ticket;
use super::{Functions, InFlight};
use crate::api::{Kind, Name, Outcome, Refusal, Request, RequestId, Verb};
use crate::base::{Key, Timer};
use crate::cluster::Priority;
use crate::context::Context;
use crate::{Command, Dialled, Notice, Time};

const DIAL_TIMEOUT: Duration = Duration::from_secs(1);
/// Each takes one of the runtime's spare descriptors.
const DIALS_MAX: usize = 16;
/// To find one pod's Events the API server reads all of the namespace's, so that is asked seldom.
const EVENTS_GAP: Duration = Duration::from_millis(500);
/// The kubelet ends the drain hook after this long, and then gives the process two seconds to exit.
const DRAINED_GRACE_SECONDS: u32 = 1;

#[derive(Default)]
pub(super) struct PodRequests {
    dials: BTreeMap<RequestId, (Key, Name)>,
    /// The workloads to review again once there is room for a dial.
    awaiting_dial: BTreeSet<Key>,
    /// Those that wait to have a pod's Events read, each with since when.
    awaiting_events: BTreeMap<Key, Time>,
    /// [`Time::NEVER`] while a reading is in flight.
    next_events: Time,
    /// The permissions whose lack has been logged.
    refused: Vec<Kind>,
}

impl Functions {
    /// Comes with each review.
    pub(super) fn look_after_pods(&mut self, cx: &mut Context, key: Key) {
        let Some(workload) = self.workloads.get_mut(key) else { return };
        let requests = &mut self.pod_requests;
        for (pod, uid) in workload.take_drained_pods() {
            // This must reach the API server before the ReplicaSet's own deletion does, since a
            // kubelet that has begun the hook does not cut it short.
            self.queue.set(Ticket::DrainedPod(key, pod, uid), Some(Priority::Lookup));
        }
        if requests.dials.len() >= DIALS_MAX {
            requests.awaiting_dial.insert(key);
        } else if let Some((pod, address)) = workload.begin_dial(cx) {
            let address = address.to_string().into();
            let id = cx.env.send(|id| Command::Dial { id, address, timeout: DIAL_TIMEOUT });
            requests.dials.insert(id, (key, pod));
        }
        let has_reason = cx.duty.writes() || !workload.traffic.held.is_empty();
        if has_reason && workload.pod_with_unread_events(cx.env.now).is_some() {
            requests.awaiting_events.entry(key).or_insert(cx.env.now);
            self.queue_pod_events(cx);
        }
    }

    pub(crate) fn on_dialled(&mut self, cx: &Context, id: RequestId, outcome: Dialled) {
        let Some((key, pod)) = self.pod_requests.dials.remove(&id) else { return };
        if let Some(workload) = self.workloads.get_mut(key) {
            workload.on_dialled(cx.env.now, &pod, outcome);
            self.marked.insert(key);
        }
        self.marked.append(&mut self.pod_requests.awaiting_dial);
    }

    pub(crate) fn queue_pod_events(&mut self, cx: &mut Context) {
        let requests = &self.pod_requests;
        if requests.awaiting_events.is_empty() || requests.next_events == Time::NEVER {
            return;
        }
        if requests.next_events <= cx.env.now {
            self.queue.set(Ticket::PodEvents, Some(Priority::Report));
        } else {
            cx.env.timers.set(Timer::PodEvents, Some(requests.next_events));
        }
    }

    pub(super) fn read_pod_events(&mut self, cx: &mut Context) {
        let waiting = &mut self.pod_requests.awaiting_events;
        let due = |key: Key| {
            let workload = self.workloads.get(key)?;
            Some((workload.name.namespace.clone(), workload.pod_with_unread_events(cx.env.now)?))
        };
        waiting.retain(|&key, _| due(key).is_some());
        let Some((&key, _)) = waiting.iter().min_by_key(|&(_, since)| since) else { return };
        let Some((namespace, uid)) = due(key) else { return };
        waiting.remove(&key);
        let request =
            Request::new(Kind::Event, Some(namespace), Verb::PodEvents { uid: uid.clone() });
        self.in_flight.insert(cx.cluster.send(&mut cx.env, request), InFlight::PodEvents(key, uid));
        self.pod_requests.next_events = Time::NEVER;
    }

    pub(super) fn on_pod_events(
        &mut self,
        cx: &mut Context,
        key: Key,
        uid: &str,
        outcome: &Outcome,
    ) {
        self.note_refusal(
            cx,
            Kind::Event,
            outcome,
            "list events, so it cannot say why a pod's volumes or network fail",
        );
        let event = if let Outcome::Applied(event) = outcome { event.as_ref() } else { None };
        if let Some(workload) = self.workloads.get_mut(key) {
            workload.on_pod_events(cx.env.now, uid, event);
            self.marked.insert(key);
        }
        self.pod_requests.next_events = cx.env.now + EVENTS_GAP;
        self.queue_pod_events(cx);
    }

    /// It is sent once. If it fails, the pod only waits out its hook.
    pub(super) fn delete_drained_pod(&mut self, cx: &mut Context, key: Key, name: Name, uid: Name) {
        let Some(workload) =
            self.workloads.get(key).filter(|it| it.replicas() == 0 && cx.duty.writes())
        else {
            return;
        };
        let verb = Verb::DeleteWithin { name, uid, seconds: DRAINED_GRACE_SECONDS };
        let request = Request::new(Kind::Pod, Some(workload.name.namespace.clone()), verb);
        self.in_flight.insert(cx.cluster.send(&mut cx.env, request), InFlight::DrainedPod);
    }

    pub(super) fn on_drained_pod_deleted(&mut self, cx: &mut Context, outcome: &Outcome) {
        self.note_refusal(
            cx,
            Kind::Pod,
            outcome,
            "delete pods, so each idle pod waits out its drain hook",
        );
    }

    fn note_refusal(&mut self, cx: &mut Context, kind: Kind, outcome: &Outcome, consequence: &str) {
        let is_forbidden =
            matches!(outcome, Outcome::Rejected(it) if it.refusal == Refusal::Forbidden);
        if is_forbidden && !self.pod_requests.refused.contains(&kind) {
            self.pod_requests.refused.push(kind);
            cx.env.report(Notice::DoingWithout(format!(
                "ebb may not {consequence}; grant that to its service account"
            )));
        }
    }
}
