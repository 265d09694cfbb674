//! The requests at the gateway. Each waits until a pod can take it, and is then in flight until the
//! runtime says that it has ended.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::time::Duration;

use super::endpoints::EndpointId;
use super::{Endpoints, Load, Room, Route};
use crate::base::{Env, Key, Timer, has_fair_room};
use crate::{Answer, CallId, Cause, Reason, Time};

const WAITING_PER_WORKLOAD_MAX: usize = 5_000;
const OTHER_PORT_RETRY: Duration = Duration::from_millis(200);

/// The requests for all workloads of one source. `K` is that source's name for a [`Backend`].
pub(crate) struct Requests<K = Key>(BTreeMap<CallId, Request<K>>);

impl<K> Default for Requests<K> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

struct Request<K> {
    workload: K,
    arrived: Time,
    /// If the request has had to wait, this is the workload's [`BudgetWait`] when it first did.
    budget_wait_before: Option<Duration>,
    /// This is `None` while the request waits.
    endpoint: Option<EndpointId>,
    terms: Terms,
}

/// What sets one request apart from the others of its workload.
#[derive(Clone, Copy)]
pub(crate) struct Terms {
    /// The request is for this port of the pod, and not for the one that its endpoint stands for. What
    /// becomes of it says nothing about the endpoint.
    pub(crate) other_port: Option<u16>,
    pub(crate) is_ignored: bool,
    /// Its workload is scaled on its requests. It joins the queue even if it could go at once, unless it is ignored.
    pub(crate) is_scaled: bool,
}

/// One workload's part of the gateway.
#[derive(Default)]
pub(crate) struct Backend {
    pub(crate) endpoints: Endpoints,
    /// The requests that wait for a pod, in the order of their arrival.
    waiting: BTreeSet<(Time, CallId)>,
    in_flight: usize,
    budget_wait: BudgetWait,
}

/// Adds up the time that a workload's wakes have spent waiting for ebb's own API budget. A response
/// says how much of its wait was ebb's doing, and how much the cluster's.
#[derive(Default)]
struct BudgetWait {
    total: Duration,
    since: Option<Time>,
}

/// What a request was doing when it ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Finished {
    Waiting,
    InFlight,
    /// It was the first that its pod had taken, which shows that the pod listens.
    FirstOfItsPod,
}

impl Backend {
    pub(crate) fn waiting(&self) -> usize {
        self.waiting.len()
    }

    pub(crate) fn oldest_waiting(&self) -> Option<(Time, CallId)> {
        self.waiting.first().copied()
    }

    pub(crate) fn waiting_calls(&self) -> Vec<CallId> {
        self.waiting_since(Time::ZERO)
    }

    /// The waiting requests that arrived at or after a time.
    pub(crate) fn waiting_since(&self, since: Time) -> Vec<CallId> {
        self.waiting.range((since, CallId(0))..).map(|&(_, id)| id).collect()
    }

    pub(crate) fn in_flight(&self) -> usize {
        self.in_flight
    }

    /// Adds its requests to those of the workload's other ports.
    pub(crate) fn add_to(&self, load: &mut Load) {
        load.waiting += self.waiting.len();
        load.arrivals
            .extend(self.waiting.iter().take(Load::ARRIVALS_MAX).map(|&(arrived, _)| arrived));
        load.arrivals.sort_unstable();
        load.arrivals.truncate(Load::ARRIVALS_MAX);
        for (pod, count) in self.endpoints.in_flight() {
            *load.in_flight.entry(pod.clone()).or_default() += count;
        }
    }

    /// When a waiting request may next try a port that has refused a connection.
    pub(crate) fn next_retry(&self, now: Time) -> Option<Time> {
        if self.waiting.is_empty() { None } else { self.endpoints.next_retry(now) }
    }

    pub(crate) fn set_waiting_for_budget(&mut self, now: Time, is_waiting: bool) {
        self.budget_wait =
            BudgetWait { total: self.budget_wait.at(now), since: is_waiting.then_some(now) };
    }

    /// Answers the request with its destination. This returns false if there is none.
    fn send<K>(
        &mut self,
        env: &mut Env,
        id: CallId,
        request: &mut Request<K>,
        (route, room): (&Route, &mut Room),
    ) -> bool {
        let Some((endpoint, mut destination)) = self.endpoints.choose(env.now, route, room) else {
            return false;
        };
        // A request that is sent on in the turn of its arrival has not waited.
        let has_waited = !request.terms.is_scaled || env.now > request.arrived;
        destination.cluster_wait =
            request.budget_wait_before.filter(|_| has_waited).map(|before| {
                let for_budget = self.budget_wait.at(env.now).saturating_sub(before);
                (env.now - request.arrived).saturating_sub(for_budget)
            });
        destination.is_ignored = request.terms.is_ignored;
        if let Some(port) = request.terms.other_port
            && let Ok(address) = destination.address.parse::<SocketAddr>()
        {
            destination.address = SocketAddr::new(address.ip(), port).to_string().into();
            destination.scout = false;
            destination.h2c = false;
        }
        request.endpoint = Some(endpoint);
        self.in_flight += 1;
        env.answer(id, Answer::Target(destination));
        true
    }

    fn hold<K>(&mut self, env: &mut Env, id: CallId, request: &mut Request<K>, timeout: Duration) {
        request.budget_wait_before.get_or_insert(self.budget_wait.at(env.now));
        self.waiting.insert((request.arrived, id));
        env.timers.set(Timer::Request(id), Some(request.arrived + timeout));
    }

    fn leave(&mut self, endpoint: &EndpointId) {
        self.in_flight -= 1;
        if let Some(connections) = self.endpoints.connections(endpoint) {
            connections.in_flight = connections.in_flight.saturating_sub(1);
        }
    }
}

impl BudgetWait {
    fn at(&self, now: Time) -> Duration {
        self.total + self.since.map(|since| now - since).unwrap_or_default()
    }
}

impl<K: Copy + Ord> Requests<K> {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn workload_of(&self, id: CallId) -> Option<K> {
        self.0.get(&id).map(|request| request.workload)
    }

    pub(crate) fn is_in_flight(&self, id: CallId) -> bool {
        self.0.get(&id).is_some_and(|request| request.endpoint.is_some())
    }

    pub(crate) fn other_port_of(&self, id: CallId) -> Option<u16> {
        self.0.get(&id)?.terms.other_port
    }

    /// The workloads that have a request.
    pub(crate) fn workloads(&self) -> BTreeSet<K> {
        self.0.values().map(|request| request.workload).collect()
    }

    pub(crate) fn all_waiting(&self) -> Vec<CallId> {
        let waiting = self.0.iter().filter(|(_, request)| request.endpoint.is_none());
        waiting.map(|(&id, _)| id).collect()
    }

    /// Checks that a new request has room. `capacity` is shared by all workloads.
    pub(crate) fn check_room(
        &self,
        id: CallId,
        backend: &Backend,
        capacity: usize,
    ) -> Result<(), Cause> {
        if self.0.contains_key(&id) {
            return Err(Cause::new(Reason::BadCall, "the call's id is in use"));
        }
        let own = backend.waiting() + backend.in_flight;
        if backend.waiting() >= WAITING_PER_WORKLOAD_MAX
            || !has_fair_room(own, self.0.len(), capacity)
        {
            return Err(Cause::new(Reason::Overloaded, "too many requests are waiting"));
        }
        Ok(())
    }

    /// Sends a new request on if it can go at once. Otherwise the request waits for up to `timeout`.
    /// This returns true if it was sent.
    pub(crate) fn add(
        &mut self,
        env: &mut Env,
        id: CallId,
        (workload, backend): (K, &mut Backend),
        (route, mut room): (Option<&Route>, Room),
        timeout: Duration,
        terms: Terms,
    ) -> bool {
        let mut request =
            Request { workload, arrived: env.now, budget_wait_before: None, endpoint: None, terms };
        let may_go = if terms.is_scaled { terms.is_ignored } else { backend.waiting.is_empty() };
        let is_sent = may_go
            && route.is_some_and(|route| backend.send(env, id, &mut request, (route, &mut room)));
        if !is_sent {
            backend.hold(env, id, &mut request, timeout);
        }
        self.0.insert(id, request);
        is_sent
    }

    /// Sends on as many of the workload's waiting requests as can go, oldest first. This returns true
    /// if it sent any.
    pub(crate) fn send_waiting(
        &mut self,
        env: &mut Env,
        backend: &mut Backend,
        route: &Route,
        room: &mut Room,
    ) -> bool {
        let waiting_before = backend.waiting();
        while self.send_oldest(env, backend, route, room) {}
        backend.waiting() < waiting_before
    }

    /// The same for one request.
    pub(crate) fn send_oldest(
        &mut self,
        env: &mut Env,
        backend: &mut Backend,
        route: &Route,
        room: &mut Room,
    ) -> bool {
        let Some((_, id)) = backend.oldest_waiting() else { return false };
        let request = self.0.get_mut(&id).expect("a waiting request is in the table");
        let is_sent = backend.send(env, id, request, (route, room));
        if is_sent {
            backend.waiting.pop_first();
            env.timers.set(Timer::Request(id), None);
        }
        is_sent
    }

    /// The request's connection was refused, so it waits again. One for another port stays in flight
    /// until its timer fires, and its source then calls [`Self::hold_again`].
    pub(crate) fn on_refused(
        &mut self,
        env: &mut Env,
        id: CallId,
        backend: &mut Backend,
        timeout: Duration,
    ) {
        let Some(Request { endpoint: Some(endpoint), terms, .. }) = self.0.get(&id) else {
            return;
        };
        if terms.other_port.is_some() {
            return env.timers.set(Timer::Request(id), Some(env.now + OTHER_PORT_RETRY));
        }
        if let Some(connections) = backend.endpoints.connections(endpoint) {
            connections.on_refused(env.now);
        }
        self.hold_again(env, id, backend, timeout);
    }

    pub(crate) fn hold_again(
        &mut self,
        env: &mut Env,
        id: CallId,
        backend: &mut Backend,
        timeout: Duration,
    ) {
        let Some(request) = self.0.get_mut(&id) else { return };
        let Some(endpoint) = request.endpoint.take() else { return };
        backend.leave(&endpoint);
        backend.hold(env, id, request, timeout);
    }

    pub(crate) fn on_connected(&self, id: CallId, backend: &mut Backend) {
        let endpoint = self.0.get(&id).and_then(|request| request.endpoint.as_ref());
        if let Some(connections) =
            endpoint.and_then(|endpoint| backend.endpoints.connections(endpoint))
        {
            connections.on_accepted();
        }
    }

    /// Removes a request that has ended, or whose client has left.
    pub(crate) fn finish(
        &mut self,
        env: &mut Env,
        id: CallId,
        backend: &mut Backend,
    ) -> Option<Finished> {
        let request = self.0.remove(&id)?;
        let Some(endpoint) = request.endpoint else {
            env.timers.set(Timer::Request(id), None);
            backend.waiting.remove(&(request.arrived, id));
            return Some(Finished::Waiting);
        };
        backend.leave(&endpoint);
        if request.terms.other_port.is_some() {
            env.timers.set(Timer::Request(id), None);
            return Some(Finished::InFlight);
        }
        match backend.endpoints.connections(&endpoint) {
            Some(connections) if connections.refusing.is_none() && !connections.has_accepted => {
                connections.has_accepted = true;
                Some(Finished::FirstOfItsPod)
            }
            _ => Some(Finished::InFlight),
        }
    }
}
