//! Connects the gateway's requests to functions. It decides which requests are let in, counts them
//! as use, and leaves the waiting and the choice of a pod to [`routing`](crate::routing).

use std::collections::BTreeMap;
use std::time::Duration;

use super::queries::{check_listed, check_name};
use super::workload::Workload;
use super::workloads::Workloads;
use crate::api::ObjectName;
use crate::base::Key;
use crate::context::Context;
use crate::routing::{Finished, Requests, Terms};
use crate::sources::arrival::Arrival;
use crate::sources::pods::not_listening;
use crate::{Answer, CallId, Cause, Notice, Reason, Time};

#[derive(Default)]
pub(super) struct Gateway {
    pub(super) requests: Requests,
    /// This has only the requests that are not plain use, and those to the members of groups.
    arrivals: BTreeMap<CallId, Arrival>,
}

impl Gateway {
    /// Anyone can send a request, so this reads nothing from the cluster, and a refusal wakes nothing.
    pub(super) fn admit(
        cx: &Context,
        workloads: &Workloads,
        function: &ObjectName,
        token: Option<&str>,
    ) -> Result<Key, Cause> {
        let exposed = workloads
            .of_function(function)
            .filter(|&key| workloads[key].availability().is_exposed());
        let Some(key) = exposed else {
            match check_name(cx, function) {
                Ok(()) => check_listed(cx, &function.namespace)?,
                Err(cause) if cause.reason == Reason::Unavailable => return Err(cause),
                Err(_) => {}
            }
            return Err(no_such_function());
        };
        if !workloads[key].availability().accepts(token) {
            return Err(Cause::new(Reason::Unauthorized, "this function needs its bearer token"));
        }
        Ok(key)
    }

    /// A request that is refused for want of room still shows that the function is in use.
    pub(super) fn check_room(
        &self,
        cx: &Context,
        workload: &mut Workload,
        id: CallId,
        arrival: Arrival,
    ) -> Result<(), Cause> {
        let room = self.requests.check_room(id, &workload.backend, cx.config.gateway_requests_max);
        if room.is_err()
            && arrival.is_use()
            && workload.scaler.is_awake_with_pods(workload.resources.replicas())
        {
            workload.scaler.on_use(cx.env.now);
        }
        room
    }

    /// Handles a request that has been admitted. `other_port` is set if it is not for the function's main port.
    pub(super) fn add(
        &mut self,
        cx: &mut Context,
        workloads: &mut Workloads,
        id: CallId,
        (key, other_port): (Key, Option<u16>),
        arrival: Arrival,
    ) {
        let workload = &mut workloads[key];
        if arrival.is_special() || workload.directives.is_in_group() {
            self.arrivals.insert(id, arrival);
        }
        workload.uncounted += usize::from(!arrival.is_use());
        let route = workload.availability().route(cx, arrival.is_internal());
        let timeout = self.patience(id, workload);
        let is_governed = cx.count_request(workload.name(), 1);
        let terms = Terms { other_port, is_ignored: arrival.is_ignored(), is_scaled: is_governed };
        let way = (route.as_ref(), cx.concurrency.room_for_probes(workload.name()));
        let backend = (key, &mut workload.backend);
        let is_sent = self.requests.add(&mut cx.env, id, backend, way, timeout, terms);
        if is_sent && arrival.is_use() {
            workload.scaler.on_use(cx.env.now);
        } else if is_governed || (!is_sent && !arrival.is_ignored()) {
            workloads.mark_dirty(key);
        }
    }

    /// Follows a change to the groups or to their pods, and returns the functions that are now in use by
    /// a request that has not counted until now.
    pub(super) fn reconsider_origins(
        &mut self,
        cx: &Context,
        workloads: &mut Workloads,
    ) -> Vec<Key> {
        let mut used = Vec::new();
        for (&id, arrival) in &mut self.arrivals {
            let Some(key) = self.requests.workload_of(id) else { continue };
            if arrival.reconsider(&cx.groups, workloads[key].name()) {
                let uncounted = &mut workloads.change(key).uncounted;
                *uncounted = if arrival.is_use() { *uncounted - 1 } else { *uncounted + 1 };
                used.extend(arrival.is_use().then_some(key));
            }
        }
        used
    }

    pub(super) fn on_refused(&mut self, cx: &mut Context, workloads: &mut Workloads, id: CallId) {
        let (Some(key), true) = (self.requests.workload_of(id), self.requests.is_in_flight(id))
        else {
            let cause = Cause::new(Reason::BadCall, "no request of that id has a target");
            return cx.env.answer(id, Answer::Failed(cause));
        };
        let workload = workloads.change(key);
        let timeout = self.patience(id, workload);
        self.requests.on_refused(&mut cx.env, id, &mut workload.backend, timeout);
        if cx.role.writes() && self.arrival(id).is_use() {
            workload.on_demand(&mut cx.env, None);
        }
    }

    /// A request that a pod has refused on another port than its main one has waited for its next try.
    pub(super) fn retry(&mut self, cx: &mut Context, workloads: &mut Workloads, id: CallId) {
        if let Some(key) = self.requests.workload_of(id) {
            let workload = workloads.change(key);
            let timeout = self.patience(id, workload);
            self.requests.hold_again(&mut cx.env, id, &mut workload.backend, timeout);
        }
    }

    pub(super) fn on_connected(&self, workloads: &mut Workloads, id: CallId) {
        if let Some(key) = self.requests.workload_of(id) {
            self.requests.on_connected(id, &mut workloads.change(key).backend);
        }
    }

    /// Ends a request. If it was use, this returns the workload that it was for.
    pub(super) fn finish<'a>(
        &mut self,
        cx: &mut Context,
        workloads: &'a mut Workloads,
        id: CallId,
    ) -> Option<&'a Workload> {
        let key = self.requests.workload_of(id)?;
        let workload = &mut workloads[key];
        let is_use = self.arrival(id).is_use();
        let finished = self.remove(cx, workload, id)?;
        let is_governed = cx.count_request(workload.name(), -1);
        if !is_use {
            if is_governed || finished == Finished::FirstOfItsPod || !workload.has_function() {
                workloads.mark_dirty(key);
            }
            return None;
        }
        // Most requests end without a reconcile, because the workload's timer is set for the earliest
        // sleep that can follow, and that timer will find the later use.
        let is_routine = finished == Finished::InFlight
            && workload.has_function()
            && workload.scaler.is_use_routine(workload.resources.replicas())
            && !workload.resources.policy().idle.is_zero();
        if finished != Finished::Waiting && workload.has_function() {
            workload.scaler.on_use(cx.env.now);
        }
        if !is_routine || is_governed {
            workloads.mark_dirty(key);
        }
        Some(&workloads[key])
    }

    pub(super) fn answer_at_time_out(
        &self,
        cx: &mut Context,
        workloads: &Workloads,
        id: CallId,
    ) -> Option<Answer> {
        let workload = &workloads[self.requests.workload_of(id)?];
        let start = workload.availability().start(cx);
        self.arrival(id).answer_in_place_of_pod(&cx.groups, &start).or_else(|| {
            let cause = self.cause_of_time_out(cx, workload, id);
            Some(self.failure(cx, Some(workload), id, cause))
        })
    }

    pub(super) fn failure(
        &self,
        cx: &Context,
        workload: Option<&Workload>,
        id: CallId,
        cause: Cause,
    ) -> Answer {
        self.arrival(id).failure(&cx.groups, workload.map(|it| it.availability().start(cx)), cause)
    }

    fn cause_of_time_out(&self, cx: &mut Context, workload: &Workload, id: CallId) -> Cause {
        if let Some(port) = self.requests.other_port_of(id)
            && workload.availability().can_serve()
        {
            return not_listening(port);
        }
        let cause = workload.availability().request_timed_out(cx);
        // The leader has logged this as a fault. A follower logs it once, for the last of the waiting requests.
        if cause.reason == Reason::NotListening
            && workload.backend.waiting() == 1
            && !cx.role.writes()
            && self.arrival(id).is_use()
        {
            cx.env.report(Notice::Faulted {
                function: workload.name().clone(),
                cause: cause.clone(),
            });
        }
        cause
    }

    /// Sends on the waiting requests that can go, and fails those that have no hope.
    pub(super) fn send_waiting(&mut self, cx: &mut Context, workload: &mut Workload) {
        if workload.backend.waiting() > 0
            && let Some(route) = workload.availability().route(cx, workload.open_uses() == 0)
            && let mut room = cx.concurrency.room(cx.env.now, workload.name())
            && self.requests.send_waiting(&mut cx.env, &mut workload.backend, &route, &mut room)
            && workload.open_uses() > 0
        {
            workload.scaler.on_use(cx.env.now);
        }
        if workload.backend.waiting() > 0
            && let Some((arrived_since, cause)) = hopeless_requests(cx, workload)
        {
            for id in workload.backend.waiting_since(arrived_since) {
                let answer = self.failure(cx, Some(workload), id, cause.clone());
                self.remove(cx, workload, id);
                cx.env.answer(id, answer);
            }
        }
    }

    fn arrival(&self, id: CallId) -> Arrival {
        self.arrivals.get(&id).copied().unwrap_or_default()
    }

    fn patience(&self, id: CallId, workload: &Workload) -> Duration {
        self.arrival(id).patience(workload.resources.policy().start_timeout)
    }

    fn remove(
        &mut self,
        cx: &mut Context,
        workload: &mut Workload,
        id: CallId,
    ) -> Option<Finished> {
        workload.uncounted -= usize::from(self.arrivals.remove(&id).is_some_and(|it| !it.is_use()));
        self.requests.finish(&mut cx.env, id, &mut workload.backend)
    }
}

/// If there is no point in waiting, this returns the cause, for the requests that arrived from a given time on.
fn hopeless_requests(cx: &Context, workload: &Workload) -> Option<(Time, Cause)> {
    let availability = workload.availability();
    if !workload.has_function() {
        return Some((Time::ZERO, no_such_function()));
    }
    match availability.fail_fast_cause(cx) {
        Some(cause) if !availability.has_destination(&cx.config) => Some((Time::ZERO, cause)),
        _ => availability.wrong_port(),
    }
}

/// A client gets the same answer whether the function is absent or merely not exposed.
fn no_such_function() -> Cause {
    Cause::new(Reason::NotFound, "no such function")
}
