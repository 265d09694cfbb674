//! The Function's `Ready` condition.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use super::health::is_same_fault;
use super::{Function, Workload};
use crate::api::Name;
use crate::base::Env;
use crate::functions::observed::{condition, items, text};
use crate::functions::packed::Packed;
use crate::{Cause, Notice, Reason};

/// A Function's conditions.
pub(super) struct Conditions {
    /// Absent also where another controller wrote a `Ready` that ebb would not have.
    pub(super) ready: Option<Ready>,
    /// Those of other controllers. A patch replaces the whole list, so it must repeat them.
    others: Option<Packed>,
}

pub(super) struct Ready {
    pub(super) fault: Option<Cause>,
    pub(super) generation: u64,
    since: Name,
}

impl Conditions {
    pub(super) fn read(status: &Value) -> Self {
        let others: Vec<_> =
            items(&status["conditions"]).filter(|other| other["type"] != "Ready").collect();
        Self {
            ready: condition(status, "Ready").and_then(Ready::read),
            others: (!others.is_empty()).then(|| Packed::new(&others)),
        }
    }
}

impl Ready {
    fn read(condition: &Value) -> Option<Self> {
        let fault = match text(&condition["status"]) {
            "True" => None,
            "False" => Some(Cause::new(
                Reason::deserialize(&condition["reason"]).ok()?,
                text(&condition["message"]),
            )),
            _ => return None,
        };
        let generation = condition["observedGeneration"].as_u64().unwrap_or(0);
        Some(Self { fault, generation, since: text(&condition["lastTransitionTime"]).into() })
    }
}

impl Workload {
    pub(super) fn condition_is_outdated(&self) -> bool {
        let Some(function) = &self.function else { return false };
        let fault = self.fault();
        let shown = |ready: &Ready| {
            ready.generation == function.generation
                && is_same_fault(ready.fault.as_ref(), fault.as_ref())
        };
        !function.conditions.ready.as_ref().is_some_and(shown)
    }

    pub(super) fn condition_patch(&self, function: &Function, env: &Env) -> Value {
        let fault = self.fault();
        let unchanged = function
            .conditions
            .ready
            .as_ref()
            .filter(|ready| ready.fault.is_some() == fault.is_some());
        let since =
            unchanged.map(|ready| ready.since.to_string()).filter(|since| !since.is_empty());
        let ready = json!({
            "type": "Ready",
            "status": if fault.is_some() { "False" } else { "True" },
            "reason": fault.as_ref().map_or(json!("Available"), |fault| json!(fault.reason)),
            "message": fault.as_ref().map_or("", |fault| &fault.message),
            "observedGeneration": function.generation,
            "lastTransitionTime": since.unwrap_or_else(|| env.stamp()),
        });
        let others = function.conditions.others.as_ref().map(Packed::unpack).unwrap_or_default();
        let conditions: Value = items(&others).cloned().chain([ready]).collect();
        json!({"metadata": {"resourceVersion": function.version}, "status": {"conditions": conditions}})
    }
}

/// Finds out, with one write per namespace, whether conditions can be written at all.
#[derive(Default)]
pub(in crate::functions) struct StatusGate {
    namespaces: BTreeMap<Name, Access>,
    told: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Access {
    Trying,
    Open,
    Closed,
}

impl StatusGate {
    pub(super) fn admits(&self, namespace: &str) -> bool {
        self.namespaces.get(namespace).is_none_or(|access| *access == Access::Open)
    }

    pub(in crate::functions) fn is_trying(&self, namespace: &str) -> bool {
        self.namespaces.get(namespace) == Some(&Access::Trying)
    }

    pub(super) fn sent(&mut self, namespace: &Name) {
        self.namespaces.entry(namespace.clone()).or_insert(Access::Trying);
    }

    pub(super) fn worked(&mut self, namespace: &Name) {
        self.namespaces.insert(namespace.clone(), Access::Open);
    }

    pub(super) fn failed(&mut self, namespace: &str) {
        if self.is_trying(namespace) {
            self.namespaces.remove(namespace);
        }
    }

    pub(super) fn close(&mut self, env: &mut Env, namespace: &Name, why: &str) {
        self.namespaces.insert(namespace.clone(), Access::Closed);
        if !std::mem::replace(&mut self.told, true) {
            env.report(Notice::DoingWithout(format!(
                "Functions get no Ready condition until ebb restarts, because {why}; /v1/functions still shows their state"
            )));
        }
    }
}
