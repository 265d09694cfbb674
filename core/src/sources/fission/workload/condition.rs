//! Reads and writes the Function's `Ready` condition, and finds out whether ebb can write it at all.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::health::is_same_fault;
use super::summary::Summary;
use crate::api::Name;
use crate::base::Env;
use crate::sources::fission::packed::Packed;
use crate::{Cause, Notice, Reason};

const READY: &str = "Ready";

/// A Function's conditions, and the rest of its status.
pub(super) struct Conditions {
    /// This is also `None` if another controller has written a `Ready` that ebb would not have.
    pub(super) ready: Option<Ready>,
    /// A patch replaces the whole list, so it must repeat the conditions of other controllers.
    others: Option<Packed>,
    pub(super) summary: Option<Box<Summary>>,
}

pub(super) struct Ready {
    pub(super) fault: Option<Cause>,
    pub(super) generation: u64,
    since: Name,
}

/// A condition as it is stored. k8s-openapi's own type would refuse a whole condition for a bad time.
#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct Stored {
    r#type: String,
    status: String,
    reason: Value,
    message: Name,
    observed_generation: u64,
    last_transition_time: Name,
}

impl Conditions {
    pub(super) fn read(status: &Value) -> Self {
        let all = status["conditions"].as_array().into_iter().flatten();
        let (ready, others): (Vec<_>, Vec<_>) =
            all.partition(|condition| condition["type"] == READY);
        Self {
            ready: ready.first().copied().and_then(Ready::read),
            others: (!others.is_empty()).then(|| Packed::new(&others)),
            summary: Summary::read(status).map(Box::new),
        }
    }

    /// The fault that the `Ready` condition shows, of whichever generation.
    pub(super) fn fault(&self) -> Option<&Cause> {
        self.ready.as_ref()?.fault.as_ref()
    }

    pub(super) fn already_report(&self, fault: Option<&Cause>, generation: u64) -> bool {
        self.ready.as_ref().is_some_and(|ready| {
            ready.generation == generation && is_same_fault(ready.fault.as_ref(), fault)
        })
    }

    /// The Function's conditions, with a `Ready` that shows this fault.
    pub(super) fn showing(&self, env: &Env, fault: Option<&Cause>, generation: u64) -> Value {
        let last_transition_time = match &self.ready {
            Some(ready) if ready.fault.is_some() == fault.is_some() && !ready.since.is_empty() => {
                ready.since.clone()
            }
            _ => env.wall_time().to_string().into(),
        };
        let (status, reason, message) = match fault {
            Some(fault) => ("False", json!(fault.reason), fault.message.clone()),
            None => ("True", json!("Available"), Name::default()),
        };
        let ready = Stored {
            r#type: READY.into(),
            status: status.into(),
            reason,
            message,
            observed_generation: generation,
            last_transition_time,
        };
        let others = self.others.as_ref().map(Packed::unpack).unwrap_or_default();
        let others = others.as_array().into_iter().flatten().cloned();
        others.chain([json!(ready)]).collect()
    }
}

impl Ready {
    fn read(condition: &Value) -> Option<Self> {
        let stored = Stored::deserialize(condition).ok()?;
        let fault = match stored.status.as_str() {
            "True" => None,
            "False" => Some(Cause::new(Reason::deserialize(&stored.reason).ok()?, stored.message)),
            _ => return None,
        };
        Some(Self {
            fault,
            generation: stored.observed_generation,
            since: stored.last_transition_time,
        })
    }
}

/// Finds out, with one write in each namespace, whether conditions can be written there. They cannot
/// if RBAC forbids it, or if the Function CRD has no status.
#[derive(Default)]
pub(in crate::sources::fission) struct StatusAccess {
    namespaces: BTreeMap<Name, Access>,
    has_warned: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Access {
    Trying,
    Allowed,
    Denied,
}

impl StatusAccess {
    pub(super) fn may_write(&self, namespace: &str) -> bool {
        self.namespaces.get(namespace).is_none_or(|access| *access == Access::Allowed)
    }

    pub(in crate::sources::fission) fn is_testing_permission(&self, namespace: &str) -> bool {
        self.namespaces.get(namespace) == Some(&Access::Trying)
    }

    pub(super) fn on_sent(&mut self, namespace: &Name) {
        self.namespaces.entry(namespace.clone()).or_insert(Access::Trying);
    }

    pub(super) fn on_written(&mut self, namespace: &Name) {
        self.namespaces.insert(namespace.clone(), Access::Allowed);
    }

    pub(in crate::sources::fission) fn forget(&mut self, namespace: &str) {
        self.namespaces.remove(namespace);
    }

    /// The write failed in a way that says nothing about later ones.
    pub(super) fn on_failed(&mut self, namespace: &str) {
        if self.is_testing_permission(namespace) {
            self.namespaces.remove(namespace);
        }
    }

    pub(super) fn on_denied(&mut self, env: &mut Env, namespace: &Name, why: &str) {
        self.namespaces.insert(namespace.clone(), Access::Denied);
        if !std::mem::replace(&mut self.has_warned, true) {
            env.report(Notice::DoingWithout(format!(
                "Functions get no Ready condition until ebb restarts, because {why}; /v1/functions still shows their state"
            )));
        }
    }
}
