//! Finds out whether a ready pod listens. Without a readiness probe Kubernetes calls it ready as soon
//! as it runs, even if it is about to crash or has another port.
//!
//! A request shows that. Where none comes, ebb makes a connection of its own.

use std::net::SocketAddr;
use std::time::Duration;

use super::Workload;
use super::diagnosis::not_listening;
use crate::api::Name;
use crate::context::Context;
use crate::functions::observed::{Pod, Shut};
use crate::{Cause, Config, Dialled, Reason, Time};

/// The pause between two connections to a pod that refuses them grows from the one to the other.
const DIAL_GAP: std::ops::Range<Duration> = Duration::from_millis(50)..Duration::from_secs(10);

impl Workload {
    /// Whether all ready pods accept connections. `None` if there is none, or ebb cannot reach them.
    pub(super) fn is_listening(&self, config: &Config) -> Option<bool> {
        let mut ready = self.pods.iter().filter(|pod| pod.ready).peekable();
        ready.peek()?;
        can_dial(config).then(|| ready.all(listens))
    }

    pub(super) fn accepts_no_connection(&self) -> bool {
        let mut ready = self.pods.iter().filter(|pod| pod.ready).peekable();
        ready.peek().is_some()
            && (self.traffic.service.shut.is_some() || ready.all(|pod| pod.door.shut.is_some()))
    }

    /// Whether the present template has rolled out, and nothing speaks against its pods.
    pub(super) fn is_seen_to_work(&self, cx: &Context) -> bool {
        let rolled_out = self
            .deployment
            .as_ref()
            .is_some_and(|it| !it.is_rolling() && it.status.refusal.is_none());
        rolled_out
            && self.can_serve()
            && !self.any_pod_has_failed()
            && self.traffic.service.shut.is_none()
            && self.is_listening(&cx.config) != Some(false)
    }

    /// Learns how long this function's containers take from running to serving.
    pub(super) fn time_starts(&mut self, cx: &Context) {
        let is_up = |pod: &&mut Pod| {
            pod.ready
                && if can_dial(&cx.config) {
                    listens(pod)
                } else {
                    self.traffic.service.shut.is_none()
                }
        };
        for pod in self.pods.iter_mut().filter(is_up) {
            let took = pod.running_since.take().map(|since| cx.env.now - since);
            self.health.slowest_start = self.health.slowest_start.max(took);
        }
    }

    /// The name and address of a pod to connect to now.
    pub(in crate::functions) fn begin_dial(&mut self, cx: &Context) -> Option<(Name, SocketAddr)> {
        self.dial_due_at(cx).filter(|&due| due <= cx.env.now)?;
        let pod = self.pod_to_dial()?;
        let target = (pod.name.clone(), SocketAddr::new(pod.ip?, self.port_of(pod)?));
        self.traffic.next_dial = Time::NEVER;
        Some(target)
    }

    pub(super) fn dial_due_at(&self, cx: &Context) -> Option<Time> {
        let is_wanted = can_dial(&cx.config) && cx.duty.writes() && self.traffic.held.is_empty();
        (is_wanted && self.traffic.next_dial < Time::NEVER && self.pod_to_dial().is_some())
            .then_some(self.traffic.next_dial)
    }

    pub(in crate::functions) fn on_dialled(&mut self, now: Time, pod: &str, outcome: Dialled) {
        self.traffic.next_dial = now;
        let Some(pod) = self.pods.iter_mut().find(|it| *it.name == *pod) else { return };
        match outcome {
            Dialled::Accepted => (pod.door.tried, pod.door.shut) = (true, None),
            Dialled::Refused => _ = pod.door.shut.get_or_insert(Shut { since: now, until: now }),
            Dialled::Unknown => pod.door.tried = true,
        }
        if let Some(shut) = pod.door.shut {
            self.traffic.next_dial =
                now + ((now - shut.since) / 4).clamp(DIAL_GAP.start, DIAL_GAP.end);
        }
    }

    /// Why a request that arrived at this time should not wait for the port to open. It does wait if
    /// this revision has ever listened, or if it came before there was any reason for doubt.
    pub(in crate::functions) fn deafness(&self, arrived: Time) -> Option<Cause> {
        if self.has_served() || self.can_fall_back() {
            return None;
        }
        let shown =
            self.function.as_ref()?.conditions.ready.as_ref().and_then(|it| it.fault.as_ref());
        shown
            .or(self.health.lingering.as_ref())
            .filter(|fault| fault.reason == Reason::NotListening)?;
        let overdue =
            |pod: &Pod| pod.ready && pod.stage_since + super::diagnosis::START_PATIENCE <= arrived;
        self.refusing_port().filter(|_| self.pods.iter().all(overdue)).map(not_listening)
    }

    fn pod_to_dial(&self) -> Option<&Pod> {
        let is_unknown = |pod: &&Pod| {
            pod.ready && !listens(pod) && pod.ip.is_some() && self.port_of(pod).is_some()
        };
        // The one that has refused for the shortest time, so that a deaf pod hides no other.
        let pods = self.pods.iter().filter(|_| self.function.is_some() && self.replicas() > 0);
        pods.filter(is_unknown)
            .max_by_key(|pod| pod.door.shut.map_or(Time::NEVER, |shut| shut.since))
    }
}

/// Behind a mesh a sidecar accepts every connection, so one would show nothing.
fn can_dial(config: &Config) -> bool {
    config.gateway && !config.gateway_via_service
}

fn listens(pod: &Pod) -> bool {
    pod.door.shut.is_none() && (pod.door.tried || pod.door.requests > 0)
}
