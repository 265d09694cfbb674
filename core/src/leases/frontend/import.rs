//! Takes over the clients in the state key of openYuanrong's manager.
//!
//! Each revision of the key is imported once. It is read whenever ebb takes charge, so a second
//! migration works like the first.

use std::time::Duration;

use super::STATE_KEY;
use crate::api::{Name, RequestId};
use crate::base::Env;
use crate::base::go_json::{Fields, field, object};
use crate::etcd::{Entry, Reply, Request};
use crate::leases::Leases;
use crate::leases::calls::check_id;
use crate::leases::table::State;
use crate::{Notice, Time};

const RETRY: Duration = Duration::from_secs(1);
const FAILURES_BEFORE_ALARM: u32 = 5;

#[derive(Default)]
pub(in crate::leases) struct Import {
    /// The revision whose leases have all been given out to be written.
    done: i64,
    /// A later one, and the place of its last lease in the line for writing.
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

    /// The revision to store with a batch, once so many leases have left the line.
    pub(in crate::leases) fn settle(&mut self, taken: usize) -> i64 {
        if let Some((revision, _)) = self.writing.take_if(|(_, last)| *last <= taken) {
            self.done = revision;
        }
        self.done
    }

    pub(super) fn due(&self) -> Option<Time> {
        (self.failures > 0 && matches!(self.stage, Stage::Unread)).then_some(self.not_before)
    }

    /// Gives back a reply that is not its own.
    pub(super) fn on_reply(&mut self, env: &mut Env, id: RequestId, reply: Reply) -> Option<Reply> {
        match reply {
            _ if !matches!(self.stage, Stage::Reading(open) if open == id) => return Some(reply),
            Reply::Range { mut entries, .. } => {
                self.abandon(env);
                let new = entries.pop().filter(|state| state.revision != self.done);
                self.stage = new.map_or(Stage::Taken, Stage::Read);
            }
            Reply::Unknown(error) => {
                (self.stage, self.not_before) = (Stage::Unread, env.now + RETRY);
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
}

impl Leases {
    /// Returns whether the state has been taken, so that events may follow it.
    pub(super) fn import_state(
        &mut self,
        env: &mut Env,
        releasing: &impl Fn(&str) -> bool,
    ) -> bool {
        let import = &mut self.frontend.import;
        match std::mem::replace(&mut import.stage, Stage::Taken) {
            Stage::Unread if import.not_before <= env.now => {
                import.stage = Stage::Reading(env.send_to_etcd(Request::get(STATE_KEY)));
            }
            Stage::Read(state) => self.import(env, &state, releasing),
            same => import.stage = same,
        }
        matches!(self.frontend.import.stage, Stage::Taken)
    }

    fn import(&mut self, env: &mut Env, state: &Entry, releasing: &impl Fn(&str) -> bool) {
        let clients = match clients(state) {
            Ok(clients) => clients,
            Err(why) => {
                return env.report(Notice::DoingWithout(format!(
                    "{STATE_KEY} is kept and not imported, since {why}; each client gets a lease when it next renews"
                )));
            }
        };
        let mut taken = 0;
        for id in clients.keys().filter(|id| check_id(id).is_ok()).map(|id| Name::from(id.as_str()))
        {
            match self.table.state(&id) {
                Some(State::Live(live)) => self.renew_job(env, &id, live),
                _ if self.table.is_stale(&id, state.revision) => continue,
                // The state says nothing of the events that the manager left, so none becomes stale.
                _ if self.check_vacant(&id, releasing(&id)).is_ok() => {
                    self.create(env, &id, self.table.since(&id), None, true);
                }
                _ => continue,
            }
            self.table.write_soon(&id);
            taken += 1;
        }
        self.frontend.import.writing = Some((state.revision, self.table.end_of_line()));
        let listed = clients.len();
        env.report(Notice::Leases(format!(
            "imported {taken} of the {listed} clients in {STATE_KEY}"
        )));
    }
}

pub(super) fn clients(state: &Entry) -> Result<Fields, String> {
    field(&object(&state.value.0)?, "RemoteClientList")
}
