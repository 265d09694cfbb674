//! The ports on which ebb listens for Services. The port that a connection arrives on is all that says
//! which Service it was meant for, so a port must never change hands while a client may still be sent to it.
//!
//! Each replica keeps this table for itself. An EndpointSlice *claims* the ports that it lists, and the
//! first Service to claim a port *owns* it. When the last claim goes, the port *rests* before it can have
//! another owner. The leader gives free ports to the Services that need them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::time::Duration;

use super::deadlines::Deadlines;
use super::observed::OwnSlice;
use crate::api::{Name, ObjectName};
use crate::base::{Env, Key, Timer};
use crate::routing::Backend;
use crate::{Command, Notice, ServicesConfig, Time};

const REST: Duration = Duration::from_secs(10 * 60);
const LISTEN_RETRY: Duration = Duration::from_secs(10);
/// A failure that has nothing to do with the port, such as a lack of descriptors, must not use up the whole range.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);

pub(super) struct Ports {
    range: RangeInclusive<u16>,
    proxy_lag: Duration,
    all: BTreeMap<u16, Port>,
    dirty: BTreeSet<u16>,
    /// The ports that are in use, and that this replica cannot open.
    failed: BTreeSet<u16>,
    /// No port is given out before this time.
    pub(super) allocates_from: Time,
    /// Since when some namespace's EndpointSlices have been unknown, while a Service has needed a port.
    pub(super) unsure_since: Option<Time>,
    is_closed: bool,
}

/// One port of one Service.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Owner {
    pub(super) service: Key,
    pub(super) service_name: ObjectName,
    pub(super) port_name: Name,
}

#[derive(Default)]
pub(super) struct Port {
    pub(super) owner: Option<Owner>,
    /// There is one claim for each slice that lists the port, with whether that slice has endpoints.
    claims: Vec<(Owner, bool)>,
    /// The owner has or wants this port in its slices.
    is_held: bool,
    is_http: bool,
    /// When the owner stopped using it, or when it was found to have rival claims.
    unused_since: Option<Time>,
    listener: Listener,
    pub(super) backend: Backend,
    /// The revision of the workload from which the backend's endpoints were taken.
    pub(super) revision: u64,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Listener {
    #[default]
    Closed,
    Opening {
        http: bool,
    },
    Open {
        http: bool,
    },
    Failed {
        at: Time,
    },
}

impl Ports {
    pub(super) fn new(config: &ServicesConfig) -> Self {
        Self {
            range: config.ports.clone(),
            proxy_lag: config.proxy_lag,
            all: BTreeMap::new(),
            dirty: BTreeSet::new(),
            failed: BTreeSet::new(),
            allocates_from: Time::NEVER,
            unsure_since: None,
            is_closed: false,
        }
    }

    /// kube-proxy may still be acting on a slice that was deleted just before this process first looked.
    pub(super) fn on_listed(&mut self, now: Time) {
        self.allocates_from = now + self.proxy_lag;
    }

    pub(super) fn get(&self, port: u16) -> Option<&Port> {
        self.all.get(&port)
    }

    pub(super) fn get_mut(&mut self, port: u16) -> Option<&mut Port> {
        self.all.get_mut(&port)
    }

    pub(super) fn owner_of(&self, port: u16) -> Option<&Owner> {
        self.all.get(&port)?.owner.as_ref()
    }

    pub(super) fn mark(&mut self, port: u16) {
        self.dirty.insert(port);
    }

    /// Whether the port belongs to this owner, and this replica can listen on it.
    pub(super) fn is_usable_by(&self, port: u16, owner: &Owner) -> bool {
        let port = self.all.get(&port);
        port.is_some_and(|it| {
            it.owner.as_ref() == Some(owner) && !matches!(it.listener, Listener::Failed { .. })
        })
    }

    pub(super) fn is_open(&self, port: u16) -> bool {
        self.all.get(&port).is_some_and(|it| matches!(it.listener, Listener::Open { .. }))
    }

    pub(super) fn has_failed(&self) -> bool {
        !self.failed.is_empty()
    }

    pub(super) fn free(&self) -> usize {
        self.range.len() - self.all.len()
    }

    /// Follows a change to one of a Service's slices.
    pub(super) fn on_slice(
        &mut self,
        owner: impl Fn(&Name) -> Owner,
        before: Option<&OwnSlice>,
        after: Option<&OwnSlice>,
    ) {
        let claims = |slice: Option<&OwnSlice>| -> Vec<(u16, (Owner, bool))> {
            let Some(slice) = slice else { return Vec::new() };
            let ports = slice.ports.iter().filter(|(_, port)| self.range.contains(port));
            let claim = |name: &Name| (owner(name), !slice.addresses.is_empty());
            ports.map(|(name, &port)| (port, claim(name))).collect()
        };
        let [withdrawn, made] = [before, after].map(claims);
        for (port, claim) in withdrawn {
            let claims = &mut self.change(port).claims;
            if let Some(index) = claims.iter().position(|known| *known == claim) {
                claims.swap_remove(index);
            }
        }
        for (port, claim) in made {
            self.change(port).claims.push(claim);
        }
    }

    /// Gives a free port to the owner. It is drawn at random, so that two leaders in a row rarely pick the same.
    pub(super) fn allocate(&mut self, env: &mut Env, owner: Owner) -> Option<u16> {
        if self.free() == 0 {
            return None;
        }
        let start = env.random.u16(self.range.clone());
        let mut candidates = (start..=*self.range.end()).chain(*self.range.start()..start);
        let port = candidates.find(|port| !self.all.contains_key(port))?;
        self.change(port).owner = Some(owner);
        Some(port)
    }

    pub(super) fn hold(&mut self, port: u16, is_http: bool) {
        let port = self.change(port);
        port.is_held = true;
        port.is_http = is_http;
    }

    pub(super) fn let_go(&mut self, port: u16) {
        self.change(port).is_held = false;
    }

    /// Finds an owner for each dirty port that has none. This returns the Services that have gained one.
    pub(super) fn assign_owners(&mut self, now: Time) -> Vec<Key> {
        let mut winners = Vec::new();
        for number in &self.dirty {
            let Some(port) = self.all.get_mut(number) else { continue };
            port.note_use(now);
            if port.has_rested(now) && !port.claims.is_empty() {
                port.owner = port.undisputed_claimant();
                port.unused_since = port.owner.is_none().then_some(now);
                port.backend = Backend::default();
                port.revision = 0;
                winners.extend(port.owner.as_ref().map(|owner| owner.service));
            }
        }
        winners
    }

    /// Opens, closes and forgets the dirty ports. This must follow [`Self::assign_owners`].
    pub(super) fn update_listeners(&mut self, env: &mut Env) {
        while let Some(number) = self.dirty.pop_first() {
            let Some(port) = self.all.get_mut(&number) else { continue };
            port.note_use(env.now);
            let mut deadlines = Deadlines::new(env.now);
            // Clients are sent to a port for a moment after its slice has gone.
            let listens =
                port.owner.is_some() && !deadlines.has_lasted(port.unused_since, self.proxy_lag);
            port.update_listener(env, &mut deadlines, number, listens && !self.is_closed);
            if port.listener == Listener::Closed {
                self.failed.remove(&number);
            }
            if port.has_rested(env.now) && port.claims.is_empty() {
                self.all.remove(&number);
            } else if deadlines.has_lasted(port.unused_since, REST) {
                // A connection from before its rest is still open.
                deadlines.wake_at(Some(env.now + REST));
            }
            env.timers.set(Timer::ServicePort(number), deadlines.next);
        }
    }

    /// This returns the Service that owns the port.
    pub(super) fn on_listening(
        &mut self,
        env: &mut Env,
        number: u16,
        error: Option<String>,
    ) -> Option<Key> {
        let port = self.all.get_mut(&number)?;
        let Listener::Opening { http } = port.listener else { return None };
        self.dirty.insert(number);
        match error {
            None => {
                port.listener = Listener::Open { http };
                self.failed.remove(&number);
            }
            Some(error) => {
                port.listener = Listener::Failed { at: env.now };
                self.allocates_from = self.allocates_from.max(env.now + PAUSE_AFTER_FAILURE);
                if self.failed.insert(number) {
                    env.report(Notice::DoingWithout(format!(
                        "cannot listen on port {number} for a Service: {error}"
                    )));
                }
            }
        }
        port.owner.as_ref().map(|owner| owner.service)
    }

    pub(super) fn close_all(&mut self, env: &mut Env) {
        self.is_closed = true;
        self.dirty.extend(self.all.keys());
        self.update_listeners(env);
    }

    fn change(&mut self, port: u16) -> &mut Port {
        self.dirty.insert(port);
        self.all.entry(port).or_default()
    }
}

impl Port {
    fn note_use(&mut self, now: Time) {
        let Some(owner) = &self.owner else { return };
        let is_in_use = self.is_held || self.claims.iter().any(|(claimant, _)| claimant == owner);
        self.unused_since = if is_in_use { None } else { Some(self.unused_since.unwrap_or(now)) };
    }

    /// Whether the port may have a new owner.
    fn has_rested(&self, now: Time) -> bool {
        let has_no_connection = self.backend.waiting() + self.backend.in_flight() == 0;
        self.unused_since
            .map_or(self.owner.is_none(), |since| now - since >= REST && has_no_connection)
    }

    /// A slice with endpoints wins over those with none. If several have endpoints, nobody can tell whom a
    /// connection is for. The port then serves none of them, and the leader gives each another.
    fn undisputed_claimant(&self) -> Option<Owner> {
        let most = self.claims.iter().map(|&(_, has_endpoints)| has_endpoints).max()?;
        let mut rivals = self.claims.iter().filter(|&&(_, has_endpoints)| has_endpoints == most);
        let (first, _) = rivals.next()?;
        rivals.all(|(other, _)| other == first).then(|| first.clone())
    }

    fn update_listener(
        &mut self,
        env: &mut Env,
        deadlines: &mut Deadlines,
        port: u16,
        listens: bool,
    ) {
        let http = self.is_http;
        match self.listener {
            Listener::Open { .. } | Listener::Opening { .. } if !listens => {
                env.outbox.push_back(Command::StopListening(port));
                self.listener = Listener::Closed;
            }
            _ if !listens => self.listener = Listener::Closed,
            Listener::Opening { .. } => {}
            Listener::Failed { at } if !deadlines.has_passed(at + LISTEN_RETRY) => {}
            Listener::Open { http: before } if before == http => {}
            Listener::Open { .. } | Listener::Closed | Listener::Failed { .. } => {
                let service =
                    self.owner.as_ref().map(|it| it.service_name.clone()).unwrap_or_default();
                env.outbox.push_back(Command::Listen { port, service, http });
                self.listener = Listener::Opening { http };
            }
        }
    }
}
