//! A guess at the Pat operator, which is not public: it keeps `require_count` pods, and removes
//! only those that are marked idle.

use std::sync::Arc;

use ebb_core::Time;
use ebb_core::api::{Kind, ObjectName};
use serde_json::{Value, json};

use crate::model::fact::{Actor, Change, PatState};
use crate::world::Context;

#[derive(Default)]
pub(in crate::world) struct Operator {
    /// Until when it makes no more than so many of a Pat's pods Active.
    pub(in crate::world) stall: (Time, usize),
    pods_made: u32,
}

pub(in crate::world) struct Event(ObjectName);

pub(in crate::world) fn on_change(cx: &mut Context<'_>, change: &Change) {
    if change.kind == Kind::Pat && change.after.is_some() {
        cx.after_about(1000, Event(change.name.clone()));
    }
}

impl Operator {
    /// Takes one step. Its own write brings it back for the next.
    pub(in crate::world) fn on_event(&mut self, cx: &mut Context<'_>, Event(name): Event) {
        let Some(mut pat) = cx.model.api.get(Kind::Pat, &name).cloned() else { return };
        let PatState { required, marked, active, .. } = PatState::of(&pat);
        let mut pods = pat.status["pat_pods"].as_array().cloned().unwrap_or_default();
        let is_marked = |pod: &Value| marked.iter().any(|name| pod["pat_pod_name"] == *name);
        let pending = pods.iter().position(|pod| pod["status"] != "Active");
        if pods.len() > required
            && let Some(idle) = pods.iter().position(is_marked)
        {
            pods.remove(idle);
        } else if pods.len() < required.min(100) {
            self.pods_made += 1;
            pods.push(
                json!({"pat_pod_name": format!("pod{}", self.pods_made), "status": "Pending"}),
            );
        } else if let Some(pending) = pending {
            let (until, allowed) = self.stall;
            if cx.model.now < until && active.len() >= allowed {
                return cx.agenda.add(until, Event(name));
            }
            pods[pending]["status"] = "Active".into();
        } else {
            return;
        }
        pat.status = Arc::new(json!({"pat_pods": pods}));
        cx.write(Actor::Cluster, |api| api.update(Kind::Pat, pat));
    }
}
