//! One pod as a destination for requests, with what ebb has learnt by connecting to it.

use std::net::{IpAddr, SocketAddr};
use std::ops::Range;
use std::time::Duration;

use super::PreferredPorts;
use crate::Time;
use crate::api::{Name, Version};

pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
/// The pause before a request tries a port that has refused a connection grows within this range.
/// Most pods listen within moments of being ready, so the first tries come close together.
const RETRY_GAP: Range<Duration> = Duration::from_millis(5)..Duration::from_millis(250);

pub(crate) struct Endpoint {
    pub(crate) uid: Name,
    pub(super) version: Version,
    pub(super) ip: Option<IpAddr>,
    /// The ports of all of the pod's containers.
    pub(crate) ports: Box<[u16]>,
    /// When the pod was seen to become ready. This is `None` while it is not ready.
    pub(crate) ready_since: Option<Time>,
    /// It is not ready yet, but has passed its probes when ebb ran them.
    pub(super) is_probed: bool,
    /// The pod existed while the replica count was zero, so it may be about to terminate.
    pub(super) predates_wake: bool,
    pub(super) connections: Connections,
}

/// What ebb knows of connecting to one pod, or to a Service.
#[derive(Clone, Copy, Default)]
pub(super) struct Connections {
    pub(super) in_flight: u32,
    pub(super) refusing: Option<Refusing>,
    /// It has accepted a connection since it became ready, or ebb has no way to find out.
    pub(super) has_accepted: bool,
}

/// A port that has refused the last connection.
#[derive(Clone, Copy)]
pub(super) struct Refusing {
    pub(super) since: Time,
    pub(super) retry_at: Time,
}

impl Endpoint {
    pub(crate) fn new(
        uid: Name,
        version: Version,
        ip: Option<IpAddr>,
        ports: Box<[u16]>,
        ready_since: Option<Time>,
    ) -> Self {
        Self {
            uid,
            version,
            ip,
            ports,
            ready_since,
            is_probed: false,
            predates_wake: false,
            connections: Connections::default(),
        }
    }

    pub(crate) fn is_ready(&self) -> bool {
        self.ready_since.is_some()
    }

    pub(crate) fn port(&self, preferred: PreferredPorts) -> Option<u16> {
        let found = preferred.into_iter().flatten().find(|port| self.ports.contains(port));
        found.or(self.ports.first().copied())
    }

    /// Whether the pod is known to accept connections.
    pub(crate) fn is_listening(&self) -> bool {
        let connections = self.connections;
        connections.refusing.is_none() && (connections.has_accepted || connections.in_flight > 0)
    }

    pub(crate) fn refusing_since(&self) -> Option<Time> {
        self.connections.refusing.map(|refusing| refusing.since)
    }

    pub(super) fn address(&self, preferred: PreferredPorts) -> Option<SocketAddr> {
        Some(SocketAddr::new(self.ip?, self.port(preferred)?))
    }

    /// Handles a newer reading of the same pod.
    pub(super) fn update(&mut self, newer: Self) {
        let stays_ready = self.is_ready() && newer.is_ready();
        if !stays_ready {
            self.connections.has_accepted = false;
            self.ready_since = newer.ready_since;
        }
        self.ip = newer.ip;
        self.ports = newer.ports;
    }
}

impl Connections {
    pub(super) fn may_try(&self, now: Time) -> bool {
        self.refusing.is_none_or(|refusing| refusing.retry_at <= now)
    }

    /// Counts a request. While the port refuses connections, one request at a time finds out
    /// whether it still does. This returns true for such a request.
    pub(super) fn begin_request(&mut self, now: Time) -> bool {
        self.in_flight += 1;
        if let Some(refusing) = &mut self.refusing {
            refusing.retry_at = now + CONNECT_TIMEOUT;
        }
        self.refusing.is_some()
    }

    pub(super) fn on_refused(&mut self, now: Time) {
        let refusing = self.refusing.get_or_insert(Refusing { since: now, retry_at: now });
        refusing.retry_at =
            now + ((now - refusing.since) / 100).clamp(RETRY_GAP.start, RETRY_GAP.end);
    }

    pub(super) fn on_accepted(&mut self) {
        self.refusing = None;
        self.has_accepted = true;
    }
}
