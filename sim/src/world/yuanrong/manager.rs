//! openYuanrong's own function manager. While it runs it gets the frontend's calls and events.

use std::collections::BTreeSet;
use std::time::Duration;

use ebb_core::Time;
use ebb_core::api::Name;
use serde_json::{Value, json};

use crate::fact::{EVENTS, Fact, JobNews};
use crate::world::{Scope, World};

const FUNCTION: &str = "0-system-faasmanager";

#[derive(Default)]
pub(in crate::world) struct Manager {
    pub(super) runs: bool,
    until: Time,
    clients: BTreeSet<Name>,
}

/// It may be time for it to stop.
pub(in crate::world) struct Event;

impl World<'_> {
    pub(in crate::world) fn start_manager(&mut self, span: Duration) {
        let span = span.min(self.storm_left());
        self.trouble_for(Scope::Leases, span);
        (self.manager.runs, self.manager.until) =
            (true, self.manager.until.max(self.scene.now + span));
        self.list_instance(FUNCTION, 0, Some(json!({"instanceStatus": {"code": 3}})));
        self.observe(Fact::ManagerRuns(true));
        self.offer_events_to_manager();
        self.after(span, Event);
    }

    pub(in crate::world) fn on_manager(&mut self, _: Event) {
        if self.manager.runs && self.manager.until <= self.scene.now {
            self.manager.runs = false;
            self.list_instance(FUNCTION, 0, None);
            self.observe(Fact::ManagerRuns(false));
        }
    }

    pub(super) fn offer_events_to_manager(&mut self) {
        if !self.manager.runs {
            return;
        }
        for entry in self.etcd_keys(EVENTS) {
            let event: Value = serde_json::from_slice(&entry.value.0).unwrap_or_default();
            let id = Name::from(&*String::from_utf8_lossy(&entry.key.0[EVENTS.len()..]));
            self.put_in_etcd(entry.key, None);
            self.observe(Fact::Job(&id, JobNews::TakenByTheManager));
            if event["remoteClientId"] == *id {
                self.call_manager(event["type"].as_str().unwrap_or_default(), &id);
            }
        }
    }

    pub(super) fn call_manager(&mut self, operation: &str, id: &Name) {
        let changed = match operation {
            "NewLease" | "KeepAlive" if !id.is_empty() => {
                self.observe(Fact::Job(id, JobNews::RenewsWithTheManager));
                self.manager.clients.insert(id.clone())
            }
            "DelLease" => {
                self.observe(Fact::Job(id, JobNews::EndsWithTheManager));
                self.manager.clients.remove(id)
            }
            _ => false,
        };
        if changed {
            let clients: Value = self.manager.clients.iter().map(|id| (&**id, json!({}))).collect();
            let state = json!({"PatKeyList": {}, "RemoteClientList": clients});
            self.put_in_etcd(
                "/faas/state/recover/faasmanager".to_owned().into(),
                Some(state.to_string()),
            );
        }
    }
}
