//! What `kubectl get functions` shows beside the `Ready` condition, and the Events of sleeps and wakes.
//!
//! Fission's CRD has no room for these fields, and its routers reload at each change of a Function. So ebb
//! writes them only on a Function that has a phase already, which ebb's own CRD gives to each by default.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Workload;
use super::report::phase;
use super::tasks::Task;
use crate::Config;
use crate::api::{Name, ObjectName, is_dns_label};

/// An Event is a courtesy. Past this many unsent, the oldest are dropped.
const EVENTS_MAX: usize = 4;

#[derive(Deserialize, PartialEq, Serialize)]
pub(super) struct Summary {
    phase: Name,
    replicas: Option<u32>,
    url: Option<Name>,
}

/// The reasons and messages of the Events that have yet to be sent.
#[derive(Default)]
pub(super) struct ScalingEvents(Vec<(&'static str, String)>);

impl Summary {
    pub(super) fn read(status: &Value) -> Option<Self> {
        Self::deserialize(status).ok()
    }
}

impl ScalingEvents {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn pop(&mut self) -> Option<(&'static str, String)> {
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
        format!("nothing has used it for {}", humantime::format_duration(policy.idle))
    } else if workload.backend.waiting() > 0 {
        "a request is waiting for it".into()
    } else if !workload.callers.is_empty() {
        "a router or `ebb wake` has asked for it".into()
    } else if policy.min_scale > 0 {
        "that is its MinScale".into()
    } else {
        "a replica of ebb or a router has reported a request".into()
    };
    let events = &mut workload.scaling_events;
    if events.0.len() == EVENTS_MAX {
        events.pop();
    }
    let reason = if is_wake { "Waking" } else { "Sleeping" };
    events.0.push((reason, format!("Scaled to {replicas}, because {cause}")));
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
