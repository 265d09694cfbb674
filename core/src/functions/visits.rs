//! Requests that come through the gateway: held until a pod can take them, then counted until they end.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Functions;
use super::callers::check_name;
use super::queries::{gap, unlisted};
use super::workload::{Route, Workload, not_listening};
use crate::api::{Name, ObjectName};
use crate::base::{Key, Timer, has_fair_room};
use crate::context::Context;
use crate::{Answer, CallId, Cause, Notice, Reason, Time};

const HELD_PER_FUNCTION_MAX: usize = 5_000;

pub(super) struct Visit {
    pub(super) workload: Key,
    arrived: Time,
    /// Once it has been held, the workload's queueing time when that began.
    held_from: Option<Duration>,
    /// Absent while it is held.
    route: Option<Route>,
}

impl Functions {
    /// Anyone may call this, so it reads nothing from the cluster, and a refusal wakes nothing.
    pub(crate) fn forward(
        &mut self,
        cx: &mut Context,
        id: CallId,
        function: &ObjectName,
        token: Option<&str>,
        trace: Option<&Name>,
    ) {
        let key = match self.admit(cx, id, function, token) {
            Ok(key) => key,
            Err(cause) => return cx.env.answer(id, Answer::Failed(cause)),
        };
        let workload = self.workloads.get_mut(key).expect("an index holds only live keys");
        if !cx.duty.writes() {
            // It may be refused, for a pod's fault, before any report finds it open.
            self.closing.used.insert(function.clone());
        } else if workload.on_use(&mut cx.env, trace) {
            self.marked.insert(key);
        }
        self.place(
            cx,
            id,
            Visit { workload: key, arrived: cx.env.now, held_from: None, route: None },
        );
    }

    pub(crate) fn reroute(&mut self, cx: &mut Context, id: CallId) {
        let Some((mut visit, route)) = self.take_routed(id) else {
            let cause = Cause::new(Reason::BadCall, "no request of that id has a target");
            return cx.env.answer(id, Answer::Failed(cause));
        };
        let workload =
            self.workloads.get_mut(visit.workload).expect("a workload outlives its visits");
        workload.leave(&route);
        workload.on_refusal(cx.env.now, &route);
        if cx.duty.writes() {
            workload.on_use(&mut cx.env, None);
        }
        visit.held_from.get_or_insert(workload.traffic.queueing(cx.env.now));
        self.marked.insert(visit.workload);
        self.place(cx, id, visit);
    }

    pub(crate) fn on_connected(&mut self, id: CallId) {
        let Some(Visit { workload: key, route: Some(route), .. }) = self.visits.get(&id) else {
            return;
        };
        self.workloads.get_mut(*key).expect("a workload outlives its visits").on_connection(route);
        self.marked.insert(*key);
    }

    pub(crate) fn end_visit(&mut self, cx: &mut Context, id: CallId) {
        let Some(visit) = self.visits.remove(&id) else { return };
        let workload =
            self.workloads.get_mut(visit.workload).expect("a workload outlives its visits");
        if !cx.duty.writes() {
            self.closing.used.insert(workload.function_name().clone());
        }
        let routine = match &visit.route {
            Some(route) => workload.on_request_end(cx.env.now, route),
            None => {
                cx.env.timers.set(Timer::Visit(id), None);
                workload.traffic.held.remove(&(visit.arrived, id));
                false
            }
        };
        if !routine {
            self.marked.insert(visit.workload);
        }
    }

    pub(crate) fn time_out_visit(&mut self, cx: &mut Context, id: CallId) {
        let Some(workload) =
            self.visits.get(&id).and_then(|visit| self.workloads.get(visit.workload))
        else {
            return;
        };
        let cause = workload.refusing_port().map_or_else(|| workload.timeout(cx), not_listening);
        // The leader has reported it as a fault. On a follower, the last of a crowd speaks for all.
        if cause.reason == Reason::NotListening
            && workload.traffic.held.len() == 1
            && !cx.duty.writes()
        {
            cx.env.report(Notice::Faulted {
                function: workload.function_name().clone(),
                cause: cause.clone(),
            });
        }
        self.end_visit(cx, id);
        cx.env.answer(id, Answer::Failed(cause));
    }

    /// Has each workload at which requests are open or held reviewed.
    pub(crate) fn review_visited(&mut self) {
        self.marked.extend(self.visits.values().map(|visit| visit.workload));
    }

    /// Only those that are held are owed an answer.
    pub(crate) fn dismiss_visits(&mut self, cx: &mut Context, cause: &Cause) {
        let held = self.visits.iter().filter(|(_, visit)| visit.route.is_none());
        for id in held.map(|(&id, _)| id).collect::<Vec<_>>() {
            self.end_visit(cx, id);
            cx.env.answer(id, Answer::Failed(cause.clone()));
        }
    }

    fn admit(
        &self,
        cx: &Context,
        id: CallId,
        function: &ObjectName,
        token: Option<&str>,
    ) -> Result<Key, Cause> {
        let found =
            self.by_function.get(function).and_then(|&key| Some((key, self.workloads.get(key)?)));
        let Some((key, workload)) = found.filter(|(_, workload)| workload.is_exposed()) else {
            let unseen = check_name(cx, function).ok().and_then(|()| gap(cx, &function.namespace));
            return Err(unseen.map_or_else(no_such_function, unlisted));
        };
        if !workload.accepts(token) {
            Err(Cause::new(Reason::Unauthorized, "this function needs its bearer token"))
        } else if self.visits.contains_key(&id) {
            Err(Cause::new(Reason::BadCall, "the call's id is in use"))
        } else if workload.traffic.held.len() >= HELD_PER_FUNCTION_MAX
            || !has_fair_room(
                workload.traffic.requests(),
                self.visits.len(),
                cx.config.gateway_requests_max,
            )
        {
            Err(Cause::new(Reason::Overloaded, "too many requests are waiting"))
        } else {
            Ok(key)
        }
    }

    fn take_routed(&mut self, id: CallId) -> Option<(Visit, Route)> {
        let route = self.visits.get_mut(&id)?.route.take()?;
        Some((self.visits.remove(&id)?, route))
    }

    /// Sends it on if it need not wait, and otherwise holds it.
    fn place(&mut self, cx: &mut Context, id: CallId, mut visit: Visit) {
        let workload =
            self.workloads.get_mut(visit.workload).expect("a workload outlives its visits");
        let deadline = visit.arrived + workload.policy().start_timeout;
        let may_pass = workload.traffic.held.is_empty() && visit.held_from.is_none();
        if !(may_pass && send_on(cx, workload, id, &mut visit)) {
            visit.held_from.get_or_insert(workload.traffic.queueing(cx.env.now));
            workload.traffic.held.insert((visit.arrived, id));
            cx.env.timers.set(Timer::Visit(id), Some(deadline));
            self.marked.insert(visit.workload);
        }
        self.visits.insert(id, visit);
    }
}

/// Sends on the held requests that can go, oldest first, or fails them all if none can hope to.
pub(super) fn release(
    visits: &mut BTreeMap<CallId, Visit>,
    cx: &mut Context,
    workload: &mut Workload,
) {
    while let Some(&(_, id)) = workload.traffic.held.first() {
        let visit = visits.get_mut(&id).expect("a held request is a visit");
        if !send_on(cx, workload, id, visit) {
            let cause = match workload.function {
                None => Some(no_such_function()),
                Some(_) => workload.obstacle(cx).filter(|_| !workload.has_route(cx)),
            };
            let Some(cause) = cause else { break };
            visits.remove(&id);
            cx.env.answer(id, Answer::Failed(cause));
        }
        workload.traffic.held.pop_first();
        cx.env.timers.set(Timer::Visit(id), None);
    }
    while let Some(&(arrived, id)) = workload.traffic.held.last()
        && let Some(cause) = workload.deafness(arrived)
    {
        workload.traffic.held.pop_last();
        visits.remove(&id);
        cx.env.timers.set(Timer::Visit(id), None);
        cx.env.answer(id, Answer::Failed(cause));
    }
}

fn send_on(cx: &mut Context, workload: &mut Workload, id: CallId, visit: &mut Visit) -> bool {
    let Some((route, mut target)) = workload.enter(cx) else { return false };
    let queued = |before| workload.traffic.queueing(cx.env.now).saturating_sub(before);
    target.cluster_wait =
        visit.held_from.map(|before| (cx.env.now - visit.arrived).saturating_sub(queued(before)));
    visit.route = Some(route);
    cx.env.answer(id, Answer::Target(target));
    true
}

/// The same whether it is absent or only not exposed.
fn no_such_function() -> Cause {
    Cause::new(Reason::NotFound, "no such function")
}
