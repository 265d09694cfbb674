//! What `kubectl get functions` shows beside the `Ready` condition, and the Events of sleeps and wakes.
//!
//! Fission's CRD has no room for these fields, and its routers reload at each change of a Function. So ebb
//! writes them only on a Function that has a phase already, which ebb's own CRD gives to each by default.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Workload;
use super::report::phase;
use super::tasks::Task;
use crate::api::{Name, ObjectName, is_dns_label};
use crate::{Config, Severity};

/// An Event is a courtesy. Past this many unsent, the oldest are dropped.
const EVENTS_MAX: usize = 4;

#[derive(Deserialize, PartialEq, Serialize)]
pub(super) struct Summary {
    phase: Name,
    replicas: Option<u32>,
    url: Option<Name>,
}

/// The severity, the reason and the message of each Event that has yet to be sent, other than those of faults.
#[derive(Default)]
pub(super) struct Events(Vec<(Severity, &'static str, String)>);

impl Summary {
    pub(super) fn read(status: &Value) -> Option<Self> {
        Self::deserialize(status).ok()
    }
}

impl Events {
    pub(super) fn push(&mut self, severity: Severity, reason: &'static str, message: String) {
        if self.0.len() == EVENTS_MAX {
            self.pop();
        }
        self.0.push((severity, reason, message));
    }
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn pop(&mut self) -> Option<(Severity, &'static str, String)> {
        if self.is_empty() { None } else { Some(self.0.remove(0)) }
    }
}

/// What the status should say, if that differs from what it says.
pub(super) fn to_write(workload: &Workload, config: &Config) -> Option<Summary> {
    let Workload { resources, health, rollback, .. } = workload;
    let shown = shown(workload, config)?;
    // The phase is about to change, and one write after that is enough.
    if resources.tasks[Task::Scale].busy || workload.scaler.is_going_to_sleep() {
        return None;
    }
    let wanted = Summary {
        phase: format!("{:?}", phase(workload, health.fault(resources, rollback).as_ref())).into(),
        replicas: Some(resources.replicas()),
        url: if workload.availability().is_exposed() { url(workload.name(), config) } else { None },
    };
    if wanted == *shown { None } else { Some(wanted) }
}

/// ebb has set the replica count.
pub(super) fn on_scaled(workload: &mut Workload, config: &Config, is_wake: bool, replicas: u32) {
    if shown(workload, config).is_none() {
        return;
    }
    let policy = workload.resources.policy();
    let cause = if !is_wake {
        workload.directives.reason_to_sleep(&workload.scaler, policy)
    } else if workload.open_uses() > 0 {
        "a request is waiting for it".into()
    } else if !workload.callers.is_empty() {
        "a router or `ebb wake` has asked for it".into()
    } else if policy.min_scale > 0 {
        "that is its MinScale".into()
    } else {
        let reported = "a replica of ebb or a router has reported a request";
        workload.directives.reason_to_wake(&workload.scaler).unwrap_or(reported).into()
    };
    let reason = if is_wake { "Waking" } else { "Sleeping" };
    workload.events.push(Severity::Info, reason, format!("Scaled to {replicas}, because {cause}"));
}

fn shown<'a>(workload: &'a Workload, config: &Config) -> Option<&'a Summary> {
    let function = workload.resources.function.as_ref()?;
    if config.shows_phases { function.conditions.summary.as_deref() } else { None }
}

fn url(function: &ObjectName, config: &Config) -> Option<Name> {
    let label = format!("{}--{}", function.name, function.namespace);
    let url = match &config.gateway_host_url {
        Some(pattern) if is_dns_label(&label) && label.matches("--").count() == 1 => {
            pattern.replace('*', &label)
        }
        _ => format!("{}/{function}/", config.gateway_url.as_ref()?),
    };
    Some(url.into())
}
