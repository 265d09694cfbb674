//! The three things that ebb does to single pods. It dials a pod to see whether it listens, reads a
//! pod's Events to see why it does not start, and deletes a drained pod without waiting for its hook.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::job::{Job, Queue};
use super::workload::Workload;
use super::workloads::Workloads;
use crate::api::{Kind, Name, Outcome, Refusal, Request, RequestId, Verb};
use crate::base::{Env, Key, Timer};
use crate::context::Context;
use crate::kube::Priority;
use crate::{Command, Dialled, Notice, Time};

const DIAL_TIMEOUT: Duration = Duration::from_secs(1);
/// Each dial takes one of the runtime's spare file descriptors.
const DIALS_MAX: usize = 16;
/// To find one pod's Events the API server reads all Events of the namespace, so ebb asks seldom.
const EVENTS_GAP: Duration = Duration::from_millis(500);
/// The kubelet ends the drain hook after this long, and then gives the process two seconds to exit.
const DRAINED_GRACE_SECONDS: u32 = 1;

#[derive(Default)]
pub(super) struct PodTasks {
    /// The workload and the pod UID of each dial that is under way.
    dials: BTreeMap<RequestId, (Key, Name)>,
    /// The workloads that wait for room for a dial, each with the time at which it fell due.
    awaiting_dial: BTreeSet<(Time, Key)>,
    /// The workloads that wait to have a pod's Events read, each with the time since when.
    awaiting_events: BTreeMap<Key, Time>,
    /// The read of Events that is in flight, with its workload and pod UID.
    event_read: Option<(RequestId, Key, Name)>,
    next_event_read: Time,
    deletions: BTreeSet<RequestId>,
    /// The kinds for which a missing permission has been logged.
    forbidden: Vec<Kind>,
}

impl PodTasks {
    pub(super) fn has_requests_in_flight(&self) -> bool {
        self.event_read.is_some() || !self.deletions.is_empty()
    }

    /// Starts what the workload's pods need now.
    pub(super) fn reconcile(
        &mut self,
        cx: &mut Context,
        queue: &mut Queue,
        key: Key,
        workload: &mut Workload,
    ) {
        match workload.availability().next_dial(cx).filter(|&due| due <= cx.env.now) {
            Some(due) if self.dials.len() >= DIALS_MAX => _ = self.awaiting_dial.insert((due, key)),
            Some(_) => self.dial(&mut cx.env, key, workload),
            None => {}
        }
        // A follower needs the cause of a late start only for its own waiting requests.
        let needs_cause = cx.role.writes() || workload.backend.waiting() > 0;
        if needs_cause && workload.diagnosis().pod_with_unread_events(cx.env.now).is_some() {
            self.awaiting_events.entry(key).or_insert(cx.env.now);
            self.queue_event_read(&mut cx.env, queue);
        }
    }

    /// The workload that has waited longest for a dial, if there is room for one. They are taken one at a
    /// time, because thousands wait after a start.
    pub(super) fn poll_next_to_dial(&mut self) -> Option<Key> {
        if self.dials.len() >= DIALS_MAX {
            return None;
        }
        self.awaiting_dial.pop_first().map(|(_, key)| key)
    }

    fn dial(&mut self, env: &mut Env, key: Key, workload: &mut Workload) {
        let ports = workload.resources.preferred_ports();
        if let Some((uid, address)) = workload.backend.endpoints.begin_dial(ports) {
            let address = address.to_string().into();
            let id = env.send(|id| Command::Dial { id, address, timeout: DIAL_TIMEOUT });
            self.dials.insert(id, (key, uid));
        }
    }

    pub(super) fn on_dialled(
        &mut self,
        cx: &Context,
        workloads: &mut Workloads,
        id: RequestId,
        outcome: Dialled,
    ) {
        let Some((key, uid)) = self.dials.remove(&id) else { return };
        if let Some(workload) = workloads.get_mut(key) {
            workload.backend.endpoints.on_dialled(cx.env.now, &uid, outcome);
        }
        workloads.mark_dirty(key);
    }

    pub(super) fn queue_event_read(&self, env: &mut Env, queue: &mut Queue) {
        if self.awaiting_events.is_empty() || self.event_read.is_some() {
            return;
        }
        if self.next_event_read <= env.now {
            queue.push(Job::ReadPodEvents, Priority::Report);
        } else {
            env.timers.set(Timer::PodEvents, Some(self.next_event_read));
        }
    }

    /// Reads the Events of a pod of the workload that has waited longest.
    pub(super) fn read_events(&mut self, cx: &mut Context, workloads: &Workloads) {
        let pod_of = |key| workloads.get(key)?.diagnosis().pod_with_unread_events(cx.env.now);
        self.awaiting_events.retain(|&key, _| pod_of(key).is_some());
        let Some((&key, _)) = self.awaiting_events.iter().min_by_key(|&(_, since)| since) else {
            return;
        };
        let Some(uid) = pod_of(key) else { return };
        self.awaiting_events.remove(&key);
        let namespace = workloads[key].resources.name.namespace.clone();
        let request =
            Request::new(Kind::Event, Some(namespace), Verb::PodEvents { uid: uid.clone() });
        self.event_read = Some((cx.kube.send(&mut cx.env, request), key, uid));
    }

    /// The deletion is tried once. If it fails, the pod merely waits out its hook.
    pub(super) fn delete_drained(
        &mut self,
        cx: &mut Context,
        workload: Option<&Workload>,
        name: Name,
        uid: Name,
    ) {
        if let Some(Workload { resources, .. }) = workload
            && resources.replicas() == 0
            && cx.watches_functions(&resources.function_name().namespace)
            && cx.role.writes()
        {
            let verb = Verb::DeleteWithin { name, uid, seconds: DRAINED_GRACE_SECONDS };
            let request = Request::new(Kind::Pod, Some(resources.name.namespace.clone()), verb);
            self.deletions.insert(cx.kube.send(&mut cx.env, request));
        }
    }

    pub(super) fn on_outcome(
        &mut self,
        cx: &mut Context,
        workloads: &mut Workloads,
        queue: &mut Queue,
        id: RequestId,
        outcome: &Outcome,
    ) {
        if self.deletions.remove(&id) {
            self.log_if_forbidden(
                &mut cx.env,
                Kind::Pod,
                outcome,
                "delete pods, so each idle pod waits out its drain hook",
            );
        }
        let Some((_, key, uid)) = self.event_read.take_if(|(in_flight, ..)| *in_flight == id)
        else {
            return;
        };
        self.log_if_forbidden(
            &mut cx.env,
            Kind::Event,
            outcome,
            "list events, so it cannot say why a pod's volumes or network fail",
        );
        if let Some(workload) = workloads.get_mut(key) {
            let event = if let Outcome::Applied(event) = outcome { event.as_ref() } else { None };
            workload.pods.on_events_read(cx.env.now, &uid, event);
            workloads.mark_dirty(key);
        }
        self.next_event_read = cx.env.now + EVENTS_GAP;
        self.queue_event_read(&mut cx.env, queue);
    }

    fn log_if_forbidden(
        &mut self,
        env: &mut Env,
        kind: Kind,
        outcome: &Outcome,
        consequence: &str,
    ) {
        let is_forbidden =
            matches!(outcome, Outcome::Rejected(it) if it.refusal == Refusal::Forbidden);
        if is_forbidden && !self.forbidden.contains(&kind) {
            self.forbidden.push(kind);
            env.report(Notice::DoingWithout(format!(
                "ebb may not {consequence}; grant that to its service account"
            )));
        }
    }
}
