//! The endpoints of one workload: which pod gets a request, and whether the pods listen.
//!
//! Without a readiness probe Kubernetes calls a pod ready as soon as it runs, even if it listens on
//! another port or is about to crash. A request shows whether it listens. If no request comes, ebb
//! *dials* the pod: it opens a connection and closes it again.

use std::net::SocketAddr;
use std::ops::Range;
use std::time::Duration;

use super::endpoint::{CONNECT_TIMEOUT, Connections, Refusing};
use super::{Endpoint, PodFilter, PreferredPorts, Room, Route, Via};
use crate::api::{Name, Version};
use crate::{Destination, Dialled, Time};

/// How long a mesh may take to learn of a ready pod.
const MESH_LAG: Duration = Duration::from_secs(10);
/// The pause between two dials of a pod that refuses them grows within this range.
const DIAL_GAP: Range<Duration> = Duration::from_millis(50)..Duration::from_secs(10);

#[derive(Default)]
pub(crate) struct Endpoints {
    /// One for each pod UID, in the order in which they were first seen. Most workloads have a single pod.
    pods: Vec<Endpoint>,
    service: Connections,
    /// The version and the generation at which the replica count last went up from zero.
    wake_version: Version,
    wake_generation: u64,
    /// How many pods have left. A connection to the Service that was opened before a pod left may
    /// still reach that pod.
    departures: u64,
    /// How many choices have been made, so that pods with equal load take turns.
    turn: usize,
    /// When ebb may next dial a pod. This is [`Time::NEVER`] while a dial is under way.
    next_dial: Time,
}

/// Where a request was sent.
pub(super) enum EndpointId {
    Pod(Name),
    Service,
}

impl Endpoints {
    /// Picks the destination of one request, and counts the request as in flight there. Of the
    /// pods that may get requests, the one with the fewest in flight is chosen.
    pub(super) fn choose(
        &mut self,
        now: Time,
        route: &Route,
        room: &mut Room,
    ) -> Option<(EndpointId, Destination)> {
        let (id, address) = match &route.via {
            Via::Service(host) if self.service.may_try(now) => {
                (EndpointId::Service, format!("{host}:80"))
            }
            Via::Service(_) => return None,
            Via::Pods(filter) => {
                let place_in_turn = |index: usize| (index + self.turn) % self.pods.len();
                let (_, pod, address) = self
                    .routable(*filter)
                    .filter(|(_, pod, _)| pod.connections.may_try(now) && room.admits(&pod.uid))
                    .min_by_key(|&(index, pod, _)| {
                        (pod.connections.in_flight, place_in_turn(index))
                    })?;
                room.take(&pod.uid);
                (EndpointId::Pod(pod.uid.clone()), address.to_string())
            }
        };
        let tests_the_port = self.connections(&id)?.begin_request(now);
        self.turn = (self.turn + 1) % (1 << 30);
        let via_service = matches!(route.via, Via::Service(_));
        let is_new = |pod: &Endpoint| pod.ready_since.is_some_and(|since| now - since < MESH_LAG);
        let pod_uid = match &id {
            EndpointId::Pod(uid) => Some(uid),
            EndpointId::Service => self.ready().next().map(|pod| &pod.uid),
        };
        let destination = Destination {
            address: address.into(),
            service_era: via_service.then_some(self.departures),
            h2c: route.h2c != pod_uid.is_some_and(|uid| route.pods_of_other_protocol.contains(uid)),
            guarded: route.has_token,
            scout: tests_the_port,
            connect_timeout: CONNECT_TIMEOUT,
            response_timeout: route.response_timeout,
            cluster_wait: None,
            mesh_may_lag: via_service && (tests_the_port || self.pods.iter().any(is_new)),
            silent_after: route.silent_after,
            is_ignored: false,
        };
        Some((id, destination))
    }

    /// The pods that have requests in flight, with how many.
    pub(super) fn in_flight(&self) -> impl Iterator<Item = (&Name, u32)> {
        self.pods
            .iter()
            .map(|pod| (&pod.uid, pod.connections.in_flight))
            .filter(|&(_, count)| count > 0)
    }

    /// Whether there is somewhere to send requests, even if it has yet to accept a connection.
    pub(crate) fn has_destination(&self, via: &Via) -> bool {
        match via {
            Via::Service(_) => true,
            Via::Pods(filter) => self.routable(*filter).next().is_some(),
        }
    }

    pub(crate) fn get(&self, uid: &str) -> Option<&Endpoint> {
        self.pods.iter().find(|pod| *pod.uid == *uid)
    }

    pub(crate) fn ready(&self) -> impl Iterator<Item = &Endpoint> {
        self.pods.iter().filter(|pod| pod.is_ready())
    }

    /// Adds or updates a pod. With `was_found_running`, the pod is older than this process's first
    /// look at the workload, so it has had its time to listen.
    pub(crate) fn insert(&mut self, mut endpoint: Endpoint, was_found_running: bool) {
        if let Some(known) = self.pods.iter_mut().find(|pod| pod.uid == endpoint.uid) {
            return known.update(endpoint);
        }
        endpoint.connections.has_accepted = was_found_running;
        // The watch of pods can lag, so a pod from before the scale-down may first be seen after the
        // wake. Its resource version gives it away, if pods and their controller share an etcd. If
        // they do not, a new pod that is taken for an old one only waits until its controller counts it.
        endpoint.predates_wake = endpoint.version < self.wake_version;
        // A vector would otherwise begin with room for four.
        self.pods.reserve_exact(1);
        self.pods.push(endpoint);
    }

    /// Makes these the endpoints of one port of a workload that has several. `port_of` says where that
    /// port is on each of the workload's pods. What is known of connecting to each is kept.
    pub(crate) fn follow(&mut self, workload: &Self, port_of: impl Fn(&Name) -> Option<u16>) {
        let pods = workload.pods.iter().filter_map(|pod| {
            let ports = Box::new([port_of(&pod.uid)?]);
            let connections = self.get(&pod.uid).map(|known| known.connections).unwrap_or_default();
            Some(Endpoint { uid: pod.uid.clone(), ports, connections, ..*pod })
        });
        self.pods = pods.collect();
        self.pods.shrink_to_fit();
        self.wake_version = workload.wake_version;
        self.wake_generation = workload.wake_generation;
    }

    pub(crate) fn set_probed(&mut self, uid: &str, has_passed: bool) {
        self.pods
            .iter_mut()
            .filter(|pod| *pod.uid == *uid)
            .for_each(|pod| pod.is_probed = has_passed);
    }

    /// Whether a pod gets requests ahead of the kubelet's verdict.
    pub(crate) fn is_any_probed(&self) -> bool {
        self.pods.iter().any(|pod| self.serves_early(pod))
    }

    /// A new pod can be seen before the wake that has made it, so only its version tells it from an old one.
    fn serves_early(&self, pod: &Endpoint) -> bool {
        pod.is_probed && pod.version >= self.wake_version
    }

    pub(crate) fn remove(&mut self, uid: &str) {
        self.pods.retain(|pod| *pod.uid != *uid);
        self.departures += 1;
    }

    /// Notes that the replica count has gone up from zero, at this version and generation.
    pub(crate) fn on_wake(&mut self, version: Version, generation: u64) {
        self.pods.iter_mut().for_each(|pod| pod.predates_wake = true);
        self.wake_version = version;
        self.wake_generation = generation;
    }

    /// Generations start again with a new object.
    pub(crate) fn forget_wake_generation(&mut self) {
        self.wake_generation = 0;
    }

    /// Whether the controller's status speaks of the pods since the last wake.
    pub(crate) fn is_reported_since_wake(&self, observed_generation: u64) -> bool {
        observed_generation >= self.wake_generation
    }

    /// Whether all ready pods accept connections. This is `None` if no pod is ready.
    pub(crate) fn are_all_listening(&self) -> Option<bool> {
        self.ready().next()?;
        Some(self.ready().all(Endpoint::is_listening))
    }

    /// Whether there are ready pods, and none of them can be connected to.
    pub(crate) fn are_all_refusing(&self) -> bool {
        self.ready().next().is_some()
            && (self.service.refusing.is_some()
                || self.ready().all(|pod| pod.refusing_since().is_some()))
    }

    /// Whether a pod is ready, and the last connection to some pod or to the Service was refused.
    pub(crate) fn is_any_refusing(&self) -> bool {
        self.ready().next().is_some() && self.refusals().next().is_some()
    }

    pub(crate) fn service_refusing_since(&self) -> Option<Time> {
        self.service.refusing.map(|refusing| refusing.since)
    }

    /// Makes ebb find out afresh whether each pod listens.
    pub(crate) fn forget_accepted_connections(&mut self) {
        self.pods.iter_mut().for_each(|pod| pod.connections.has_accepted = false);
    }

    /// When the next dial is due, if any ready pod is not known to listen.
    pub(crate) fn next_dial(&self, ports: PreferredPorts) -> Option<Time> {
        if self.next_dial == Time::NEVER {
            return None;
        }
        self.pod_to_dial(ports).map(|_| self.next_dial)
    }

    /// Returns the UID and the address of the pod to dial.
    pub(crate) fn begin_dial(&mut self, ports: PreferredPorts) -> Option<(Name, SocketAddr)> {
        let pod = self.pod_to_dial(ports)?;
        let dial = (pod.uid.clone(), pod.address(ports)?);
        self.next_dial = Time::NEVER;
        Some(dial)
    }

    pub(crate) fn on_dialled(&mut self, now: Time, uid: &str, outcome: Dialled) {
        self.next_dial = now;
        let Some(pod) = self.pods.iter_mut().find(|pod| *pod.uid == *uid) else { return };
        let connections = &mut pod.connections;
        match outcome {
            Dialled::Accepted => connections.on_accepted(),
            Dialled::Refused => {
                _ = connections.refusing.get_or_insert(Refusing { since: now, retry_at: now })
            }
            Dialled::Unknown => connections.has_accepted = true,
        }
        if let Some(refusing) = connections.refusing {
            self.next_dial = now + ((now - refusing.since) / 4).clamp(DIAL_GAP.start, DIAL_GAP.end);
        }
    }

    /// When a waiting request may next try a port that has refused a connection.
    pub(super) fn next_retry(&self, now: Time) -> Option<Time> {
        self.refusals().map(|refusing| refusing.retry_at).filter(|&at| at > now).min()
    }

    /// This is `None` for a pod that has gone.
    pub(super) fn connections(&mut self, id: &EndpointId) -> Option<&mut Connections> {
        match id {
            EndpointId::Service => Some(&mut self.service),
            EndpointId::Pod(uid) => {
                self.pods.iter_mut().find(|pod| pod.uid == *uid).map(|pod| &mut pod.connections)
            }
        }
    }

    /// The pods that can serve and are not being scaled away, each with its index and its address.
    fn routable(&self, filter: PodFilter) -> impl Iterator<Item = (usize, &Endpoint, SocketAddr)> {
        // A pod from before the last wake counts only if the controller reports more ready pods
        // than the new ones account for.
        let new_pods = self.ready().filter(|pod| !pod.predates_wake).count();
        let trusts_old_pods = self.is_reported_since_wake(filter.observed_generation)
            && filter.ready_replicas as usize > new_pods;
        let pods = self.pods.iter().enumerate();
        let serves = move |pod: &Endpoint| {
            (pod.is_ready() && (trusts_old_pods || !pod.predates_wake)) || self.serves_early(pod)
        };
        pods.filter(move |(_, pod)| serves(pod))
            .filter_map(move |(index, pod)| Some((index, pod, pod.address(filter.ports)?)))
    }

    /// The pod that has refused for the shortest time goes first, so that one which never listens
    /// keeps no other from being dialled.
    fn pod_to_dial(&self, ports: PreferredPorts) -> Option<&Endpoint> {
        self.ready()
            .filter(|pod| !pod.is_listening() && pod.address(ports).is_some())
            .max_by_key(|pod| pod.refusing_since().unwrap_or(Time::NEVER))
    }

    fn refusals(&self) -> impl Iterator<Item = Refusing> {
        let pods = self.pods.iter().map(|pod| pod.connections.refusing);
        pods.chain([self.service.refusing]).flatten()
    }
}
