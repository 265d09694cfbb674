//! Hands the leases back to openYuanrong's own manager, for `ebb lease export`.

use std::ops::ControlFlow::{self, Break, Continue};

use serde_json::json;

use super::STATE_KEY;
use super::events::{EVENTS, client_of};
use super::import::clients;
use crate::LeaseConfig;
use crate::base::Cursor;
use crate::etcd::{Entry, Reply, Request};
use crate::leases::LOAD_PAGE;
use crate::leases::record::{self, Leader, Record};
use crate::yuanrong::go_json::Fields;

type Step = ControlFlow<Result<usize, String>, Request>;

/// Writes openYuanrong's leases to the state key of its own manager. It only reads ebb's keys, and
/// never takes the fence.
pub struct Export {
    config: LeaseConfig,
    /// The revision of the state that ebb has imported, once the leader key has been read.
    imported: Option<i64>,
    /// The events that wait are read first, and then the leases. A manager with an AZ prefix never sees those events.
    has_read_events: bool,
    cursor: Cursor,
    clients: Fields,
}

impl Export {
    /// Also returns the first request to send.
    pub fn new(config: &LeaseConfig) -> (Self, Request) {
        let cursor = Cursor::under(EVENTS);
        let export = Self {
            config: config.clone(),
            imported: None,
            has_read_events: false,
            cursor,
            clients: Fields::new(),
        };
        (export, Request::get(&record::leader_key(&config.prefix)))
    }

    /// Gives the next request, or at last the number of clients written or the cause of failure.
    pub fn on_reply(&mut self, reply: Reply) -> ControlFlow<Result<usize, String>, Request> {
        match reply {
            Reply::Range { entries, .. } if self.imported.is_none() => {
                self.on_leader(entries.first())
            }
            Reply::Range { entries, more } => {
                let jobs: Vec<_> = entries.iter().filter_map(|entry| self.job(entry)).collect();
                self.clients.extend(jobs.into_iter().map(|job| (job, json!({}))));
                Continue(if self.cursor.advance(&entries, more) {
                    self.page()
                } else if !std::mem::replace(&mut self.has_read_events, true) {
                    self.cursor = record::all_leases(&self.config.prefix);
                    self.page()
                } else {
                    self.write(0)
                })
            }
            Reply::Refused(state) => self.on_state(state),
            Reply::Committed(_) => Break(Ok(self.clients.len())),
            Reply::Unknown(error) => Break(Err(error)),
            Reply::Page { .. } | Reply::Changes(_) => {
                Break(Err("etcd gave a reply of the wrong kind".into()))
            }
        }
    }

    fn on_leader(&mut self, leader: Option<&Entry>) -> Step {
        let Some(leader) = leader.and_then(|leader| record::decode::<Leader>(&leader.value)) else {
            return Break(Err(format!(
                "no ebb has kept leases under {}; check --etcd-prefix",
                self.config.prefix
            )));
        };
        self.imported = Some(leader.bridge.imported);
        Continue(self.page())
    }

    /// The clients of a state that ebb never imported are known nowhere else, so they are kept.
    fn on_state(&mut self, state: Option<Entry>) -> Step {
        let revision = state.as_ref().map_or(0, |state| state.revision);
        let not_imported = if self.imported == Some(revision) { None } else { state.as_ref() };
        match not_imported.map(clients) {
            Some(Err(why)) => {
                return Break(Err(format!("{STATE_KEY} is left as it is, since {why}")));
            }
            Some(Ok(theirs)) => self.clients.extend(theirs),
            None => {}
        }
        Continue(self.write(revision))
    }

    /// A job that has yet to be killed goes too: it expires over there, and is killed then.
    fn job(&self, entry: &Entry) -> Option<String> {
        if !self.has_read_events {
            return client_of(entry).map(|id| id.to_string());
        }
        let (Record::Live { is_bridged: true, .. } | Record::Ended { awaits_bridge: true, .. }) =
            record::decode(&entry.value)?
        else {
            return None;
        };
        String::from_utf8(record::lease_id(&self.config.prefix, &entry.key).to_vec()).ok()
    }

    fn page(&self) -> Request {
        let (start, end) = self.cursor.range();
        Request::Range { start, end, limit: LOAD_PAGE }
    }

    fn write(&self, revision: i64) -> Request {
        let state = json!({"PatKeyList": {}, "RemoteClientList": self.clients}).to_string();
        // The manager reads its state under the prefix, and writes it without.
        let mut keys = vec![STATE_KEY.to_owned(), format!("{}{STATE_KEY}", self.config.az_prefix)];
        keys.dedup();
        let writes = keys.into_iter().map(|key| (key.into(), Some(state.clone().into()))).collect();
        Request::Transaction { guard: STATE_KEY.to_owned().into(), revision, writes }
    }
}
