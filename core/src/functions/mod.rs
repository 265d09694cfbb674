//! Container functions. An input marks the workloads that it touches; each marked one is then
//! reviewed against the present state, and queues for the request that it needs.

mod callers;
mod closing;
mod finalizers;
mod identity;
mod intake;
mod objects;
mod observed;
mod packed;
mod pods;
mod queries;
mod queue;
mod spec;
mod tenancy;
mod visits;
mod workload;

use std::collections::{BTreeMap, BTreeSet};

use callers::Callers;
use closing::Closing;
pub(crate) use objects::{REVISIONS, is_own_annotation};
use queue::{Queue, Ticket};
pub(crate) use spec::FUNCTION_CONTAINER_MARK;
use visits::Visit;
pub(crate) use workload::is_gateway_switch;
use workload::{Sent, StatusGate, Workload};

use crate::api::{Kind, Name, ObjectName, Outcome, RequestId, Version};
use crate::base::{Arena, Key, Timer};
use crate::cluster::{Event, Priority};
use crate::context::Context;
use crate::{CallId, Config, Time};

pub(crate) struct Functions {
    started: Time,
    workloads: Arena<Workload>,
    by_function: BTreeMap<ObjectName, Key>,
    by_workload: BTreeMap<ObjectName, Key>,
    by_pod: BTreeMap<ObjectName, Key>,
    by_reference: BTreeMap<(Kind, ObjectName), BTreeSet<Key>>,
    by_lease: BTreeMap<Name, BTreeSet<Key>>,
    /// The leases whose standing the parent is to be asked for.
    named_leases: Vec<Name>,
    callers: Callers,
    visits: BTreeMap<CallId, Visit>,
    closing: Closing,
    pod_requests: pods::PodRequests,
    held: BTreeMap<ObjectName, finalizers::Held>,
    release_failures: u32,
    /// To be reviewed in this turn.
    marked: BTreeSet<Key>,
    /// To be reviewed when the view or the status gate changes.
    parked: BTreeSet<Key>,
    queue: Queue,
    in_flight: BTreeMap<RequestId, InFlight>,
    status: StatusGate,
    draining: bool,
}

enum InFlight {
    Workload(Key, Sent),
    Lookup(ObjectName),
    Release(ObjectName, Version),
    DrainedPod,
    /// With the pod's UID.
    PodEvents(Key, Name),
}

impl Functions {
    pub(crate) fn new(now: Time) -> Self {
        Self {
            started: now,
            workloads: Arena::default(),
            by_function: BTreeMap::new(),
            by_workload: BTreeMap::new(),
            by_pod: BTreeMap::new(),
            by_reference: BTreeMap::new(),
            by_lease: BTreeMap::new(),
            named_leases: Vec::new(),
            callers: Callers::default(),
            visits: BTreeMap::new(),
            closing: Closing::default(),
            pod_requests: Default::default(),
            held: BTreeMap::new(),
            release_failures: 0,
            marked: BTreeSet::new(),
            parked: BTreeSet::new(),
            queue: Queue::default(),
            in_flight: BTreeMap::new(),
            status: StatusGate::default(),
            draining: false,
        }
    }

    /// What must be watched, and where. `None` is everywhere.
    pub(crate) fn watched(config: &Config) -> BTreeSet<(Kind, Option<Name>)> {
        let homes: Vec<_> = match &config.namespaces {
            None => vec![None],
            Some(listed) => listed.iter().map(Some).collect(),
        };
        let mut watched = BTreeSet::new();
        for home in homes {
            watched.extend(
                [Kind::Function, Kind::Secret, Kind::ConfigMap].map(|kind| (kind, home.cloned())),
            );
            let here = home.map(|home| config.workload_namespace(home));
            let kinds = [Kind::Service, Kind::Deployment, Kind::HorizontalPodAutoscaler, Kind::Pod];
            watched.extend(kinds.map(|kind| (kind, here.cloned())));
        }
        watched
    }

    pub(crate) fn on_event(&mut self, cx: &mut Context, event: Event) {
        match event {
            Event::Changed(kind, object) => self.observe(cx, kind, &object.name(), Some(&object)),
            Event::Gone(kind, name) => self.observe(cx, kind, &name, None),
            Event::Finished(id, outcome) => self.on_outcome(cx, id, &outcome),
            Event::SightChanged => self.unpark(cx),
        }
    }

    pub(crate) fn mark(&mut self, key: Key) {
        self.marked.insert(key);
    }

    /// From now on only what callers wait for is done.
    pub(crate) fn drain(&mut self) {
        self.draining = true;
    }

    pub(crate) fn is_drained(&self) -> bool {
        self.callers.is_empty()
            && self.visits.is_empty()
            && self.in_flight.is_empty()
            && self.queue.first().is_none_or(|it| it > Priority::Lookup)
    }

    /// Reviews what has been marked, and sends what the budget allows, most urgent first.
    pub(crate) fn work(&mut self, cx: &mut Context) {
        while let Some(key) = self.marked.pop_first() {
            self.review(cx, key);
        }
        while let Some(priority) =
            self.queue.first().filter(|&it| !self.draining || it <= Priority::Lookup)
        {
            match cx.cluster.room_at(cx.env.now, priority) {
                None => break,
                Some(later) if later > cx.env.now => {
                    return cx.env.timers.set(Timer::Budget, Some(later));
                }
                Some(_) => match self.queue.pop() {
                    Some(Ticket::Workload(key)) => self.send_step(cx, key, priority),
                    Some(Ticket::Lookup(function)) => self.send_lookup(cx, function),
                    Some(Ticket::DrainedPod(key, pod, uid)) => {
                        self.delete_drained_pod(cx, key, pod, uid)
                    }
                    Some(Ticket::PodEvents) => self.read_pod_events(cx),
                    Some(Ticket::Release(function)) => self.send_release(cx, function),
                    None => break,
                },
            }
        }
    }

    fn review(&mut self, cx: &mut Context, key: Key) {
        let Some(workload) = self.workloads.get_mut(key) else { return };
        workload.settle(cx);
        self.callers.answer_if_decided(cx, workload);
        visits::release(&mut self.visits, cx, workload);
        self.closing.follow(cx, key, workload);
        self.look_after_pods(cx, key);
        let Some(workload) = self.workloads.get_mut(key) else { return };
        let mut plan = workload.plan(cx, &self.status);
        plan.step.take_if(|_| !cx.duty.writes());
        workload.traffic.note_queueing(
            cx.env.now,
            plan.step.is_some_and(|step| step.priority == Priority::Wake),
        );
        self.queue.set(Ticket::Workload(key), plan.step.map(|step| step.priority));
        if workload.is_vacant(cx.env.now) {
            self.by_workload.remove(&workload.name);
            self.workloads.remove(key);
            self.parked.remove(&key);
            return cx.env.timers.set(Timer::Workload(key), None);
        }
        cx.env.timers.set(Timer::Workload(key), plan.revisit);
        if workload.awaits_sight(cx) || self.status.is_trying(&workload.function_name().namespace) {
            self.parked.insert(key);
        }
    }

    fn send_step(&mut self, cx: &mut Context, key: Key, admitted: Priority) {
        let Some(workload) = self.workloads.get_mut(key) else { return };
        if let Some(step) = workload.plan(cx, &self.status).step
            && step.priority <= admitted
            && let Some((request, sent)) = workload.request(cx, step, &mut self.status)
        {
            let id = cx.cluster.send(&mut cx.env, request);
            self.in_flight.insert(id, InFlight::Workload(key, sent));
        }
        self.review(cx, key);
    }

    fn on_outcome(&mut self, cx: &mut Context, id: RequestId, outcome: &Outcome) {
        match self.in_flight.remove(&id) {
            Some(InFlight::Workload(key, sent)) => {
                let workload =
                    self.workloads.get_mut(key).expect("a workload outlives its requests");
                let home = workload.function_name().namespace.clone();
                let trying = self.status.is_trying(&home);
                workload.on_outcome(cx, &sent, outcome, &mut self.status);
                self.mark(key);
                if trying && !self.status.is_trying(&home) {
                    self.unpark(cx);
                }
            }
            Some(InFlight::DrainedPod) => self.on_drained_pod_deleted(cx, outcome),
            Some(InFlight::PodEvents(key, uid)) => self.on_pod_events(cx, key, &uid, outcome),
            Some(InFlight::Lookup(function)) => self.on_lookup(cx, &function, outcome),
            Some(InFlight::Release(function, version)) => {
                self.on_release(cx, function, version, outcome)
            }
            None => {}
        }
    }

    /// Goes through the timers, which spread a mass of reviews over many turns.
    fn unpark(&mut self, cx: &mut Context) {
        for key in std::mem::take(&mut self.parked) {
            cx.env.timers.set(Timer::Workload(key), Some(cx.env.now));
        }
    }
}
