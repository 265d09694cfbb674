//! Which pod the gateway sends a request to.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::time::Duration;

use super::{Bar, Workload};
use crate::api::{Name, Version};
use crate::context::Context;
use crate::functions::observed::{Door, Pod, Shut};
use crate::{CallId, Target, Time};

const EXPOSE: &str = "ebb/expose";
const PROTOCOL: &str = "ebb/protocol";
const TOKEN: &str = "ebb/token-sha256";

const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
const RESPONSE_TIMEOUT_DEFAULT: Duration = Duration::from_secs(60);
/// Most pods listen within moments of being ready, so the first tries come close together.
const KNOCK_GAP: std::ops::Range<Duration> = Duration::from_millis(5)..Duration::from_millis(250);

/// How long a mesh may take to learn of a ready pod.
const MESH_LAG: Duration = Duration::from_secs(10);

/// True for the annotations that steer the gateway and are no secret.
pub(crate) fn is_gateway_switch(key: &str) -> bool {
    [EXPOSE, PROTOCOL].contains(&key)
}

#[derive(Default)]
pub(in crate::functions) struct Traffic {
    /// Requests that wait for a pod, by their arrival.
    pub(in crate::functions) held: BTreeSet<(Time, CallId)>,
    /// Those that have been sent on, and have not ended.
    pub(super) open: usize,
    /// On a follower; and on the leader, what the followers must confirm before a scale-down.
    pub(in crate::functions) bar: Option<Bar>,
    pub(in crate::functions) ticket: Option<u64>,
    pub(super) service: Door,
    /// When ebb may next connect to a pod by itself, or [`Time::NEVER`] while it does.
    pub(super) next_dial: Time,
    /// When a router last asked for its address, or reported a request.
    pub(in crate::functions) last_router_use: Option<Time>,
    /// The names and UIDs of the pods that a scale-down has removed, and that have no request.
    pub(super) drained: Vec<(Name, Name)>,
    /// The Deployment's version when it last left zero.
    pub(super) raised_at: Version,
    /// Counts the pods that have left.
    pub(super) departures: u64,
    /// Counts the choices, so that equal pods take turns.
    turn: usize,
    /// How long wakes have waited for ebb's own API budget, and since when one does.
    queued: (Duration, Option<Time>),
}

/// The pod that a request was sent to. `None` is the Service.
pub(in crate::functions) struct Route(Option<Name>);

impl Traffic {
    /// Those that are held, and those that have been sent on.
    pub(in crate::functions) fn requests(&self) -> usize {
        self.held.len() + self.open
    }

    pub(in crate::functions) fn note_queueing(&mut self, now: Time, queues: bool) {
        self.queued = (self.queueing(now), queues.then_some(now));
    }

    pub(in crate::functions) fn queueing(&self, now: Time) -> Duration {
        self.queued.0 + self.queued.1.map(|since| now - since).unwrap_or_default()
    }
}

impl Workload {
    pub(in crate::functions) fn is_exposed(&self) -> bool {
        self.annotation(EXPOSE) == Some("true")
    }

    /// An ill-formed annotation matches no token, and so shuts everyone out.
    pub(in crate::functions) fn accepts(&self, token: Option<&str>) -> bool {
        self.annotation(TOKEN).is_none_or(|wanted| token == Some(wanted))
    }

    /// Whether there is somewhere to send requests, even if it has yet to accept a connection.
    pub(in crate::functions) fn has_route(&self, cx: &Context) -> bool {
        if cx.config.gateway_via_service {
            self.can_serve()
        } else {
            self.routable().next().is_some()
        }
    }

    /// Picks the way for one request, and counts it as open.
    pub(in crate::functions) fn enter(&mut self, cx: &Context) -> Option<(Route, Target)> {
        let (now, via_service) = (cx.env.now, cx.config.gateway_via_service);
        let blueprint =
            self.function.as_ref().filter(|_| !self.is_barred(cx))?.spec.blueprint.as_ref();
        let response_timeout = blueprint
            .map_or(RESPONSE_TIMEOUT_DEFAULT, |it| Duration::from_secs(it.pod.request_seconds));
        let (route, address, h2c) = if via_service {
            let open = self.can_serve() && self.traffic.service.is_open(now);
            let ready = self.pods.iter().find(|pod| pod.ready);
            let h2c = ready.map_or(self.wants_h2c(), |pod| self.speaks_h2c(pod));
            open.then(|| (Route(None), format!("{}:80", self.address), h2c))?
        } else {
            let place = |index: usize| (index + self.traffic.turn) % self.pods.len();
            let open = self.routable().filter(|(_, pod, _)| pod.door.is_open(now));
            let (_, pod, address) =
                open.min_by_key(|&(index, pod, _)| (pod.door.requests, place(index)))?;
            (Route(Some(pod.name.clone())), address.to_string(), self.speaks_h2c(pod))
        };
        let door = self.door(&route)?;
        door.requests += 1;
        // While it refuses connections, one request at a time finds out whether it still does.
        let scout = door.shut.as_mut().map(|shut| shut.until = now + CONNECT_TIMEOUT).is_some();
        (self.traffic.open, self.traffic.turn) =
            (self.traffic.open + 1, (self.traffic.turn + 1) % (1 << 30));
        self.activity.touch(now);
        let target = Target {
            address: address.into(),
            service_era: via_service.then_some(self.traffic.departures),
            h2c,
            guarded: self.annotation(TOKEN).is_some(),
            scout,
            connect_timeout: CONNECT_TIMEOUT,
            response_timeout,
            cluster_wait: None,
            mesh_may_lag: via_service
                && (scout
                    || self.pods.iter().any(|pod| pod.ready && now - pod.stage_since < MESH_LAG)),
        };
        Some((route, target))
    }

    pub(super) fn wants_h2c(&self) -> bool {
        self.annotation(PROTOCOL) == Some("h2c")
    }

    pub(in crate::functions) fn leave(&mut self, route: &Route) {
        self.traffic.open -= 1;
        if let Some(door) = self.door(route) {
            door.requests = door.requests.saturating_sub(1);
        }
    }

    /// Returns true if a timer that is already set will see to all that follows.
    pub(in crate::functions) fn on_request_end(&mut self, now: Time, route: &Route) -> bool {
        self.leave(route);
        // The first request that a pod has taken shows that it listens, which may end a fault or a trial.
        let is_first = self
            .door(route)
            .is_some_and(|door| door.shut.is_none() && !std::mem::replace(&mut door.tried, true));
        let routine = !is_first
            && self.function.is_some()
            && self.is_plainly_awake()
            && !self.policy().idle.is_zero();
        if self.function.is_some() {
            self.activity.touch(now);
        }
        routine
    }

    pub(in crate::functions) fn on_refusal(&mut self, now: Time, route: &Route) {
        if let Some(door) = self.door(route) {
            let shut = door.shut.get_or_insert(Shut { since: now, until: now });
            shut.until = now + ((now - shut.since) / 100).clamp(KNOCK_GAP.start, KNOCK_GAP.end);
        }
    }

    pub(in crate::functions) fn on_connection(&mut self, route: &Route) {
        if let Some(door) = self.door(route) {
            (door.shut, door.tried) = (None, true);
        }
    }

    /// When a held request may next try a way that has refused connections.
    pub(super) fn next_knock(&self, now: Time) -> Option<Time> {
        let shut =
            self.doors().filter(|_| !self.traffic.held.is_empty()).filter_map(|door| door.shut);
        shut.map(|shut| shut.until).filter(|&until| until > now).min()
    }

    /// The port on which a ready pod refused the last connection.
    pub(in crate::functions) fn refusing_port(&self) -> Option<u16> {
        let refuses =
            self.pods.iter().any(|pod| pod.ready) && self.doors().any(|door| door.shut.is_some());
        self.port.filter(|_| refuses)
    }

    /// The ready pods that are not being scaled away, each with its index and address.
    fn routable(&self) -> impl Iterator<Item = (usize, &Pod, SocketAddr)> {
        let deployment = self.deployment.as_ref().filter(|it| {
            it.replicas > 0
                && !it.managed.deleting
                && self.activity.begun
                && !self.activity.is_emptying()
        });
        // A pod from before the last wake counts only if the controller reports more than the new ones.
        let new = self.pods.iter().filter(|pod| pod.ready && !pod.predates_wake).count();
        let trusts_old = deployment.is_some_and(|it| {
            it.status.observed_generation >= self.activity.raised_in_generation
                && it.status.ready as usize > new
        });
        self.pods.iter().enumerate().filter_map(move |(index, pod)| {
            let address = SocketAddr::new(pod.ip?, deployment.and(self.port_of(pod))?);
            (pod.ready && (trusts_old || !pod.predates_wake)).then_some((index, pod, address))
        })
    }

    /// A pod of an earlier template may have another port, and a sidecar has ports of its own.
    pub(super) fn port_of(&self, pod: &Pod) -> Option<u16> {
        let mut known = [self.deployment.as_ref()?.port, self.port].into_iter().flatten();
        known.find(|port| pod.ports.contains(port)).or(pod.ports.first().copied())
    }

    fn doors(&self) -> impl Iterator<Item = &Door> {
        self.pods.iter().map(|pod| &pod.door).chain([&self.traffic.service])
    }

    fn door(&mut self, Route(pod): &Route) -> Option<&mut Door> {
        match pod {
            None => Some(&mut self.traffic.service),
            Some(name) => {
                self.pods.iter_mut().find(|pod| pod.name == *name).map(|pod| &mut pod.door)
            }
        }
    }

    fn annotation(&self, key: &str) -> Option<&str> {
        self.function.as_ref()?.spec.annotations.get(key).map(String::as_str)
    }
}
