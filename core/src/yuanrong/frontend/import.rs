//! Takes over the clients in the state key of openYuanrong's manager.
//!
//! Each revision of the key is imported once. It is read whenever ebb takes charge, so a second
//! migration works like the first.

use std::time::Duration;

use super::STATE_KEY;
use crate::api::RequestId;
use crate::base::Env;
use crate::etcd::{Entry, Reply, Request};
use crate::leases::{Bridged, Passed, check_id};
use crate::yuanrong::go_json::{Fields, field, object};
use crate::{Notice, Time};

const RETRY: Duration = Duration::from_secs(1);
const FAILURES_BEFORE_ALARM: u32 = 5;

#[derive(Default)]
pub(super) struct Import {
    /// The revision of the state key whose leases have all been written, or are being written.
    done: i64,
    /// A later revision, and how many writes must have begun for all of its leases to be among them.
    writing: Option<(i64, usize)>,
    stage: Stage,
    not_before: Time,
    failures: u32,
}

#[derive(Default)]
enum Stage {
    #[default]
    Unread,
    Reading(RequestId),
    Read(Entry),
    Taken,
}

impl Import {
    pub(super) fn new(done: i64) -> Self {
        Self { done, ..Self::default() }
    }

    /// The revision to store as imported, with a batch that brings the count of writes to this number.
    pub(super) fn imported_revision(&mut self, writes_begun: usize) -> i64 {
        if let Some((revision, _)) = self.writing.take_if(|(_, last)| *last <= writes_begun) {
            self.done = revision;
        }
        self.done
    }

    pub(super) fn due(&self) -> Option<Time> {
        if self.failures > 0 && matches!(self.stage, Stage::Unread) {
            Some(self.not_before)
        } else {
            None
        }
    }

    /// This gives back a reply that is not its own.
    pub(super) fn on_reply(&mut self, env: &mut Env, id: RequestId, reply: Reply) -> Option<Reply> {
        match reply {
            _ if !matches!(self.stage, Stage::Reading(open) if open == id) => return Some(reply),
            Reply::Range { mut entries, .. } => {
                self.abandon(env);
                let new = entries.pop().filter(|state| state.revision != self.done);
                self.stage = new.map_or(Stage::Taken, Stage::Read);
            }
            Reply::Unknown(error) => {
                self.stage = Stage::Unread;
                self.not_before = env.now + RETRY;
                self.failures += 1;
                if self.failures == FAILURES_BEFORE_ALARM {
                    env.report(Notice::Problem(format!(
                        "cannot read {STATE_KEY} in etcd ({error}); check that ebb's user may read it"
                    )));
                }
            }
            _ => {}
        }
        None
    }

    /// The key is read again before ebb next takes charge.
    pub(super) fn abandon(&mut self, env: &mut Env) {
        self.stage = Stage::Unread;
        if std::mem::take(&mut self.failures) >= FAILURES_BEFORE_ALARM {
            env.report(Notice::Mended(format!("that problem with {STATE_KEY} is over")));
        }
    }
    /// This returns true once the state has been taken, so that events may follow it.
    pub(super) fn work(&mut self, env: &mut Env, leases: &mut Bridged<'_>) -> bool {
        match std::mem::replace(&mut self.stage, Stage::Taken) {
            Stage::Unread if self.not_before <= env.now => {
                self.stage = Stage::Reading(env.send_to_etcd(Request::get(STATE_KEY)))
            }
            Stage::Read(state) => self.import(env, leases, &state),
            same => self.stage = same,
        }
        matches!(self.stage, Stage::Taken)
    }

    fn import(&mut self, env: &mut Env, leases: &mut Bridged<'_>, state: &Entry) {
        let clients = match clients(state) {
            Ok(clients) => clients,
            Err(why) => {
                return env.report(Notice::DoingWithout(format!(
                    "{STATE_KEY} is kept and not imported, since {why}; each client gets a lease when it next renews"
                )));
            }
        };
        let mut taken = 0;
        for id in clients.keys().filter(|id| check_id(id).is_ok()) {
            if leases.import(env, &id.as_str().into(), state.revision) == Passed::Applied {
                taken += 1;
            }
        }
        self.writing = Some((state.revision, leases.writes_queued()));
        let listed = clients.len();
        env.report(Notice::Leases(format!(
            "imported {taken} of the {listed} clients in {STATE_KEY}"
        )));
    }
}

pub(super) fn clients(state: &Entry) -> Result<Fields, String> {
    field(&object(&state.value.0)?, "RemoteClientList")
}
