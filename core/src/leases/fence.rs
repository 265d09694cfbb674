//! Makes one process the only writer of a prefix.
//!
//! Every transaction rewrites the leader key, on condition that it is still at the revision that
//! the last one left. So transactions form one chain: a late one cannot land after a later one, nor
//! an old leader's after a new leader's.

use std::time::Duration;

use super::record::{self, Leader};
use crate::api::{Name, RequestId};
use crate::base::{Backoff, Env};
use crate::etcd::{Bytes, Entry, Reply, Request};
use crate::{Notice, Time};

/// A leader serves for this long from sending a transaction that commits.
pub(super) const WINDOW: Duration = Duration::from_secs(3);
/// A successor waits out the window, on a clock that may run a little fast.
const TAKEOVER: Duration = Duration::from_millis(3100);
/// No key has this revision, so a transaction that asks for it only reads.
const NO_REVISION: i64 = -1;
const HEARTBEAT: Duration = Duration::from_secs(1);
const RETRY: Backoff =
    Backoff { first: Duration::from_millis(50), longest: Duration::from_secs(1) };

/// What one transaction does, besides rewriting the leader key.
#[derive(Default)]
pub(super) struct Batch {
    pub(super) writes: Vec<(Bytes, Option<Bytes>)>,
    pub(super) consumed: Vec<(Bytes, i64)>,
}

pub(super) struct Fence {
    key: Bytes,
    name: Name,
    role: Role,
    /// Of the leader key, as last known.
    revision: i64,
    /// The store has been at this revision, so it has gone back if it is found at an earlier one.
    witnessed: i64,
    /// It has gone back, and nobody has taken it over since.
    gone_back: bool,
    /// The transaction that is in flight or in doubt. It is sent again unchanged until its fate is known.
    unsettled: Option<Request>,
    in_flight: Option<(RequestId, Time)>,
    due: Time,
    failures: u32,
    serving_until: Time,
    /// What was last logged of its state.
    told: Option<Notice>,
}

enum Role {
    /// It will carry on from this record.
    Standby(Leader),
    /// The leader key cannot be read, so there is no clock to carry on from.
    Barred,
    Leading,
    Resigning,
    Resigned,
}

pub(super) enum Turn {
    Won {
        leader: Leader,
        is_first_since_restore: bool,
    },
    /// The writes of the last transaction are durable, at this revision.
    Committed(i64),
    Lost {
        /// No other process has taken over. The store is older than what this one wrote.
        gone_back: bool,
    },
}

impl Fence {
    /// `witnessed` is a revision that an earlier leader is known to have written, or 0.
    pub(super) fn new(env: &mut Env, key: String, witnessed: i64) -> Self {
        Self {
            key: key.into(),
            name: format!("{:016x}", env.random.u64(..)).into(),
            role: Role::Standby(Leader::default()),
            // If there was a leader, an absent key must be noticed and not simply taken.
            revision: if witnessed > 0 { NO_REVISION } else { 0 },
            witnessed,
            gone_back: false,
            unsettled: None,
            in_flight: None,
            due: env.now,
            failures: 0,
            serving_until: Time::ZERO,
            told: None,
        }
    }

    /// Until then, no other process can be serving.
    pub(super) fn serving_until(&self) -> Time {
        self.serving_until
    }

    /// That of its last transaction, while it leads.
    pub(super) fn revision(&self) -> Option<i64> {
        matches!(self.role, Role::Leading).then_some(self.revision)
    }

    /// Whether a new transaction may be sent.
    pub(super) fn is_free(&self) -> bool {
        matches!(self.role, Role::Leading) && self.unsettled.is_none()
    }

    /// When it next has something of its own to send.
    pub(super) fn due(&self) -> Option<Time> {
        (self.in_flight.is_none() && !matches!(self.role, Role::Resigned)).then_some(self.due)
    }

    /// Whether there is nothing to hand over, or no way to.
    pub(super) fn is_done(&self) -> bool {
        self.failures > 0 || !matches!(self.role, Role::Leading | Role::Resigning)
    }

    /// Why it is not serving.
    pub(super) fn excuse(&self) -> String {
        match (&self.told, &self.role) {
            (Some(notice @ Notice::Problem(_)), _) => notice.to_string(),
            (_, Role::Standby(_)) if self.revision > 0 => {
                "another ebb holds the leases, or has just held them".into()
            }
            (_, Role::Resigning | Role::Resigned) => "ebb is shutting down".into(),
            _ => "ebb is waiting for etcd".into(),
        }
    }

    /// Needs [`Self::is_free`].
    pub(super) fn write(
        &mut self,
        env: &mut Env,
        resign: bool,
        leader: Leader,
        Batch { mut writes, consumed }: Batch,
    ) {
        if resign {
            (self.role, self.serving_until) = (Role::Resigning, Time::ZERO);
        }
        let holder = (!resign).then(|| self.name.clone());
        writes.push((self.key.clone(), Some(record::encode(&Leader { holder, ..leader }))));
        let (guard, revision) = (self.key.clone(), self.revision);
        self.unsettled = Some(if consumed.is_empty() {
            Request::Transaction { guard, revision, writes }
        } else {
            Request::Consuming { guard, revision, writes, consumed }
        });
        self.send(env);
    }

    /// Repeats a transaction in doubt, or tries to take over, if it is time.
    pub(super) fn pursue(&mut self, env: &mut Env) {
        if self.due().is_none_or(|due| due > env.now) {
            return;
        }
        match &self.role {
            _ if self.unsettled.is_some() => self.send(env),
            Role::Standby(leader) => self.write(env, false, leader.clone(), Batch::default()),

            Role::Barred => {
                self.unsettled = Some(Request::Transaction {
                    guard: self.key.clone(),
                    revision: NO_REVISION,
                    writes: Vec::new(),
                });
                self.send(env);
            }
            Role::Leading | Role::Resigning | Role::Resigned => {}
        }
    }

    pub(super) fn on_reply(&mut self, env: &mut Env, id: RequestId, reply: Reply) -> Option<Turn> {
        let (_, sent) = self.in_flight.take_if(|(open, _)| *open == id)?;
        match reply {
            Reply::Committed(revision) => Some(self.on_commit(env, revision, Some(sent))),
            Reply::Refused(entry) => self.on_refusal(env, entry),
            Reply::Unknown(error) => {
                self.failures += 1;
                self.due = env.now + RETRY.pause(self.failures, &mut env.random);
                // One failure is most often a member that has gone, and the next endpoint answers.
                if self.failures == 2 {
                    let advice = if error.contains("database space exceeded") {
                        "compact and defragment it or raise its quota, and then disarm its NOSPACE alarm"
                    } else {
                        "check that it runs, and --etcd and its credentials"
                    };
                    self.tell(env, Notice::Problem(format!("cannot use etcd ({error}); {advice}")));
                }
                None
            }
            Reply::Range { .. } | Reply::Page { .. } | Reply::Changes(_) => None,
        }
    }

    pub(super) fn close(mut self, env: &mut Env) {
        self.tell(env, Notice::Leases("leaving the leases to the next leader".into()));
    }

    fn send(&mut self, env: &mut Env) {
        self.in_flight = self.unsettled.clone().map(|request| (env.send_to_etcd(request), env.now));
    }

    /// `sent` is absent if it was an earlier attempt that landed, which opens no window.
    fn on_commit(&mut self, env: &mut Env, revision: i64, sent: Option<Time>) -> Turn {
        (self.revision, self.witnessed, self.unsettled, self.failures) =
            (revision, revision, None, 0);
        self.due = sent.map_or(env.now, |sent| sent + HEARTBEAT);
        if matches!(self.role, Role::Resigning) {
            self.role = Role::Resigned;
            return Turn::Committed(revision);
        }
        self.serving_until = sent.map_or(self.serving_until, |sent| sent + WINDOW);
        self.tell(env, Notice::Leases("holding the leases".into()));
        match std::mem::replace(&mut self.role, Role::Leading) {
            Role::Standby(leader) => {
                Turn::Won { leader, is_first_since_restore: std::mem::take(&mut self.gone_back) }
            }
            _ => Turn::Committed(revision),
        }
    }

    fn on_refusal(&mut self, env: &mut Env, entry: Option<Entry>) -> Option<Turn> {
        let revision = entry.as_ref().map_or(0, |entry| entry.revision);
        let mut leader =
            entry.map_or(Some(Leader::default()), |entry| record::decode::<Leader>(&entry.value));
        if revision > self.revision
            && leader.as_ref().is_some_and(|leader| leader.holder.as_ref() == Some(&self.name))
        {
            return Some(self.on_commit(env, revision, None));
        }
        let witnessed = std::mem::replace(&mut self.witnessed, revision);
        self.gone_back = revision < witnessed || (self.gone_back && revision == witnessed);
        if let Some(leader) = &mut leader
            && self.gone_back
        {
            // The step tells the ends from before this moment from those after it.
            leader.clock_ms = (Time::from(leader.clock_ms) + Duration::from_millis(1)).into();
            leader.restored_ms = Some(leader.clock_ms);
        }
        let (was_leading, leaving) =
            (matches!(self.role, Role::Leading), matches!(self.role, Role::Resigning));
        (self.revision, self.unsettled, self.failures, self.serving_until) =
            (revision, None, 0, Time::ZERO);
        let resigned =
            revision > 0 && leader.as_ref().is_some_and(|leader| leader.holder.is_none());
        self.due = if resigned { env.now } else { env.now + TAKEOVER };
        let key = String::from_utf8_lossy(&self.key.0).into_owned();
        match &leader {
            Some(_) if revision < witnessed => {
                let what = if revision == 0 {
                    "has been emptied"
                } else {
                    "has gone back to an earlier state"
                };
                self.tell(env, Notice::Problem(format!(
                    "etcd {what}: {key} was at revision {witnessed}; each lease now gets a full term, and the ends on record release nothing"
                )));
            }
            _ if resigned => {}
            Some(_) => self.tell(
                env,
                Notice::Leases(format!("standing by for as long as another ebb renews {key}")),
            ),
            None => self.tell(
                env,
                Notice::Problem(format!(
                    "{key} is damaged or of a newer version, so no lease is served; upgrade ebb"
                )),
            ),
        }
        self.role =
            if leaving { Role::Resigned } else { leader.map_or(Role::Barred, Role::Standby) };
        was_leading.then_some(Turn::Lost { gone_back: self.gone_back })
    }

    fn tell(&mut self, env: &mut Env, notice: Notice) {
        if self.told.as_ref() != Some(&notice) {
            if let Some(Notice::Problem(_)) = self.told.replace(notice.clone()) {
                env.report(Notice::Mended("that problem with etcd is over".into()));
            }
            env.report(notice);
        }
    }
}
