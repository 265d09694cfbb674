use std::collections::BTreeSet;
use std::ops::ControlFlow;

use serde_json::{Value, json};

use super::STATE_KEY;
use crate::LeaseConfig;
use crate::etcd::{Bytes, Entry, Reply, Request, range_under};
use crate::leases::LOAD_PAGE;
use crate::leases::record::{self, Record};

/// Writes openYuanrong's leases to the state key of its own manager. It only reads ebb's keys, and
/// never takes the fence.
pub struct Export {
    az_prefix: String,
    range: (Bytes, Bytes),
    jobs: BTreeSet<String>,
}

impl Export {
    /// Also returns the first request to send.
    pub fn new(config: &LeaseConfig) -> (Self, Request) {
        let range = range_under(&format!("{}/leases", config.prefix));
        let export = Self { az_prefix: config.az_prefix.clone(), range, jobs: BTreeSet::new() };
        let first = export.page(export.range.0.clone());
        (export, first)
    }

    /// Gives the next request, or at last the number of leases written or the cause of failure.
    pub fn on_reply(&mut self, reply: Reply) -> ControlFlow<Result<usize, String>, Request> {
        match reply {
            Reply::Range { entries, more } => {
                let next = entries.last().filter(|_| more).map(|last| last.key.next());
                let jobs: Vec<_> = entries.iter().filter_map(|entry| self.job(entry)).collect();
                self.jobs.extend(jobs);
                ControlFlow::Continue(next.map_or_else(|| self.write(0), |start| self.page(start)))
            }
            Reply::Refused(state) => {
                ControlFlow::Continue(self.write(state.map_or(0, |state| state.revision)))
            }
            Reply::Committed(_) => ControlFlow::Break(Ok(self.jobs.len())),
            Reply::Unknown(error) => ControlFlow::Break(Err(error)),
            Reply::Page { .. } | Reply::Changes(_) => {
                ControlFlow::Break(Err("etcd gave a reply of the wrong kind".into()))
            }
        }
    }

    /// A job that has yet to be killed goes too: it expires over there, and is killed then.
    fn job(&self, entry: &Entry) -> Option<String> {
        let (Record::Live { job: true, .. } | Record::Ended { killing: true, .. }) =
            record::decode(&entry.value)?
        else {
            return None;
        };
        String::from_utf8(entry.key.0.strip_prefix(&self.range.0.0[..])?.to_vec()).ok()
    }

    fn page(&self, start: Bytes) -> Request {
        Request::Range { start, end: self.range.1.clone(), limit: LOAD_PAGE }
    }

    fn write(&self, revision: i64) -> Request {
        let clients: Value = self.jobs.iter().map(|job| (job.clone(), json!({}))).collect();
        let state = json!({"PatKeyList": {}, "RemoteClientList": clients}).to_string();
        // The manager reads its state under the prefix, and writes it without.
        let keys = BTreeSet::from([STATE_KEY.to_owned(), format!("{}{STATE_KEY}", self.az_prefix)]);
        let writes = keys.into_iter().map(|key| (key.into(), Some(state.clone().into()))).collect();
        Request::Transaction { guard: STATE_KEY.to_owned().into(), revision, writes }
    }
}
