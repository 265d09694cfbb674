//! Keeps the annotation by which ebb *claims* a namespace before it touches any Service there.
//!
//! A namespace can stop matching while no ebb runs. The claim is how the next one learns that it has
//! Services to give back. It also keeps two installations from managing the same Services.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde_json::json;

use crate::api::{Kind, Name, Object, ObjectName, Outcome, Request, RequestId, Verb};
use crate::base::{Backoff, Env};
use crate::kube::{Kube, Priority, precondition};
use crate::{Config, FollowConfig, Time};

const RETRY: Backoff =
    Backoff { first: Duration::from_millis(200), longest: Duration::from_secs(30) };

pub(super) struct Claims {
    own_name: String,
    own: BTreeSet<Name>,
    /// The namespaces that another installation has claimed, each with its name.
    foreign: BTreeMap<Name, Name>,
    writes: BTreeMap<Name, Write>,
    in_flight: BTreeMap<RequestId, Name>,
}

/// A write of one namespace's annotation that has yet to succeed.
#[derive(Default)]
struct Write {
    is_in_flight: bool,
    attempts: u32,
    retry_at: Time,
    error: Option<String>,
}

/// Replicas go by the Lease of their election. A lone process has nothing that outlasts a restart, and that
/// tells it from another, but its selector.
fn own_name(config: &Config) -> String {
    match (&config.replica, config.follows.as_ref().and_then(|it| it.selector.as_ref())) {
        (Some(replica), _) => replica.lease.to_string(),
        (None, Some(selector)) => format!("standalone:{selector}"),
        (None, None) => "standalone".into(),
    }
}

impl Claims {
    pub(super) fn new(config: &Config) -> Self {
        Self {
            own_name: own_name(config),
            own: BTreeSet::new(),
            foreign: BTreeMap::new(),
            writes: BTreeMap::new(),
            in_flight: BTreeMap::new(),
        }
    }

    pub(super) fn own(&self) -> &BTreeSet<Name> {
        &self.own
    }

    pub(super) fn other_holder(&self, namespace: &str) -> Option<&Name> {
        self.foreign.get(namespace)
    }

    pub(super) fn error(&self, namespace: &str) -> Option<&str> {
        self.writes.get(namespace)?.error.as_deref()
    }

    pub(super) fn has_requests_in_flight(&self) -> bool {
        !self.in_flight.is_empty()
    }

    pub(super) fn observe(&mut self, name: &Name, namespace: Option<&Object>) {
        self.own.remove(name);
        self.foreign.remove(name);
        match namespace.and_then(|it| it.metadata.annotations.get(FollowConfig::MANAGED_BY)) {
            Some(holder) if *holder == self.own_name => _ = self.own.insert(name.clone()),
            Some(holder) => _ = self.foreign.insert(name.clone(), holder.as_str().into()),
            None => {}
        }
    }

    /// If the claim cannot be sent yet, this returns when to ask again.
    pub(super) fn make(&mut self, env: &mut Env, kube: &mut Kube, name: &Name) -> Option<Time> {
        self.write(env, kube, name, Some(self.own_name.clone()))
    }

    /// The same for the claim's removal.
    pub(super) fn withdraw(&mut self, env: &mut Env, kube: &mut Kube, name: &Name) -> Option<Time> {
        self.write(env, kube, name, None)
    }

    fn write(
        &mut self,
        env: &mut Env,
        kube: &mut Kube,
        name: &Name,
        holder: Option<String>,
    ) -> Option<Time> {
        let version =
            kube.version(Kind::Namespace, &ObjectName::new(name.clone(), name.clone()))?;
        let write = self.writes.entry(name.clone()).or_default();
        if write.is_in_flight {
            return None;
        }
        let room_at = kube.room_at(env.now, Priority::Upkeep).unwrap_or(env.now + RETRY.first);
        let due_at = room_at.max(write.retry_at);
        if due_at > env.now {
            return Some(due_at);
        }
        let mut patch = json!({"metadata": precondition(version)});
        patch["metadata"]["annotations"] = json!({FollowConfig::MANAGED_BY: holder});
        let verb = Verb::Patch { name: name.clone(), subresource: None, patch };
        let request = Request::new(Kind::Namespace, Some(name.clone()), verb);
        self.in_flight.insert(kube.send(env, request), name.clone());
        write.is_in_flight = true;
        None
    }

    /// The annotation is as it should be, or is not this replica's to write.
    pub(super) fn leave_as_it_is(&mut self, name: &str) {
        if self.writes.get(name).is_some_and(|write| !write.is_in_flight) {
            self.writes.remove(name);
        }
    }

    /// This returns the namespace, if the request was about a claim.
    pub(super) fn on_outcome(
        &mut self,
        env: &mut Env,
        id: RequestId,
        outcome: &Outcome,
    ) -> Option<Name> {
        let name = self.in_flight.remove(&id)?;
        let write = self.writes.get_mut(&name)?;
        write.is_in_flight = false;
        // A webhook may drop the annotation from a write that succeeds, so even that one is followed by a pause.
        write.attempts = write.attempts.saturating_add(1);
        write.retry_at = env.now + RETRY.pause(write.attempts, &mut env.random);
        write.error = match outcome {
            Outcome::Applied(_) => None,
            Outcome::Rejected(rejection) => Some(rejection.message.clone()),
            Outcome::Unknown(error) => Some(error.clone()),
        };
        Some(name)
    }
}
