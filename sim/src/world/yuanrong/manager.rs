//! openYuanrong's own function manager. While it runs it gets the frontend's calls and events.

use std::collections::BTreeSet;
use std::time::Duration;

use ebb_core::Time;
use ebb_core::api::Name;
use serde_json::{Value, json};

use super::record_instance;
use crate::model::Scope;
use crate::model::fact::{EVENTS, Fact, JobEvent};
use crate::world::{Context, Etcd};

const FUNCTION: &str = "0-system-faasmanager";

#[derive(Default)]
pub(in crate::world) struct Manager {
    pub(super) runs: bool,
    until: Time,
    clients: BTreeSet<Name>,
}

/// It may be time for it to stop.
pub(in crate::world) struct Event;

impl Manager {
    pub(in crate::world) fn run_for(
        &mut self,
        cx: &mut Context<'_>,
        etcd: &mut Etcd,
        span: Duration,
    ) {
        let span = span.min(cx.scenario_time_left());
        cx.trouble_for(Scope::Leases, span);
        self.runs = true;
        self.until = self.until.max(cx.model.now + span);
        // It serves on while it is running, exiting, being evicted or unhealthy.
        let code = [3, 5, 9, 11][(span.as_millis() % 4) as usize];
        record_instance(cx, etcd, FUNCTION, 0, Some(json!({"instanceStatus": {"code": code}})));
        cx.observe(Fact::ManagerRuns(true));
        self.take_events(cx, etcd);
        cx.after(span, Event);
    }

    pub(in crate::world) fn stop_if_due(&mut self, cx: &mut Context<'_>, etcd: &mut Etcd) {
        if self.runs && self.until <= cx.model.now {
            self.runs = false;
            record_instance(cx, etcd, FUNCTION, 0, None);
            cx.observe(Fact::ManagerRuns(false));
        }
    }

    pub(super) fn take_events(&mut self, cx: &mut Context<'_>, etcd: &mut Etcd) {
        if !self.runs {
            return;
        }
        for entry in etcd.keys(EVENTS) {
            let event: Value = serde_json::from_slice(&entry.value.0).unwrap_or_default();
            let id = Name::from(&*String::from_utf8_lossy(&entry.key.0[EVENTS.len()..]));
            etcd.put(cx, entry.key, None);
            cx.observe(Fact::Job(&id, JobEvent::TakenByTheManager));
            if event["remoteClientId"] == *id {
                self.on_call(cx, etcd, event["type"].as_str().unwrap_or_default(), &id);
            }
        }
    }

    pub(super) fn on_call(
        &mut self,
        cx: &mut Context<'_>,
        etcd: &mut Etcd,
        operation: &str,
        id: &Name,
    ) {
        let changed = match operation {
            "NewLease" | "KeepAlive" if !id.is_empty() => {
                cx.observe(Fact::Job(id, JobEvent::RenewsWithTheManager));
                self.clients.insert(id.clone())
            }
            "DelLease" => {
                cx.observe(Fact::Job(id, JobEvent::EndsWithTheManager));
                self.clients.remove(id)
            }
            _ => false,
        };
        if changed {
            let clients: Value = self.clients.iter().map(|id| (&**id, json!({}))).collect();
            let state = json!({"PatKeyList": {}, "RemoteClientList": clients});
            etcd.put(
                cx,
                "/faas/state/recover/faasmanager".to_owned().into(),
                Some(state.to_string()),
            );
        }
    }
}
