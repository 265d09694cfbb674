//! Makes one process the only writer of a prefix.
//!
//! Every transaction rewrites the leader key, on condition that it is still at the revision that
//! the last one left. So transactions form one chain: a late one cannot land after a later one, nor
//! an old leader's after a new leader's.
//!
//! A leader with no lease to keep may resign, and mark the key as idle. The fence is then *dormant*: nobody
//! writes it until some process [needs](Fence::wake) the leases again, and takes over as usual.

use std::time::Duration;

use super::backend::Backend;
use super::record::{self, Closed, Leader};
use crate::api::{Name, Object, RequestId};
use crate::base::{Backoff, Env};
use crate::etcd::{Bytes, Entry, Reply, Request};
use crate::{Notice, Time};

/// A leader serves for this long from sending a transaction that commits.
pub(crate) const WINDOW: Duration = Duration::from_secs(3);
/// A successor waits out the window, on a clock that may run a little fast.
const TAKEOVER: Duration = Duration::from_millis(3100);
/// No key has this revision, so a transaction that asks for it only reads.
const NO_REVISION: i64 = -1;
const HEARTBEAT: Duration = Duration::from_secs(1);
const RETRY: Backoff =
    Backoff { first: Duration::from_millis(50), longest: Duration::from_secs(1) };

pub(super) struct Fence {
    pub(super) backend: Backend,
    key: Bytes,
    name: Name,
    role: Role,
    /// The last known revision of the leader key.
    revision: i64,
    /// The store has been at this revision, so it has gone back if it is found at an earlier one.
    known_revision: i64,
    /// It has gone back, and nobody has taken it over since.
    has_gone_back: bool,
    /// The transaction that is in flight or in doubt. It is sent again unchanged until its fate is known.
    unsettled: Option<Request>,
    in_flight: Option<(RequestId, Time)>,
    /// This process takes over even a fence that is idle.
    is_wanted: bool,
    due: Time,
    failures: u32,
    failed_loads: u32,
    serving_until: Time,
    /// What was last logged of its state.
    logged: Option<Notice>,
}

enum Role {
    /// It waits to take over, and will then carry on from this record.
    Standby(Leader),
    /// The leader key cannot be read, so there is no clock to carry on from.
    Blocked,
    Leading,
    /// With a record, it is about to stand by as the fence goes idle. With none, it is leaving for good.
    Resigning(Option<Leader>),
    Resigned,
}

/// What a transaction does with the lead.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::leases) enum Lead {
    Keep,
    Rest,
    Leave,
}

pub(super) enum FenceEvent {
    Won {
        leader: Leader,
        is_first_since_restore: bool,
    },
    /// The writes of the last transaction are durable, at this revision.
    Committed(i64),
    Lost {
        /// No other process has taken over. The store is older than what this one wrote.
        has_gone_back: bool,
    },
}

impl Fence {
    /// `known_revision` is a revision that an earlier leader is known to have written, or 0.
    pub(super) fn new(env: &mut Env, backend: Backend, key: String, known_revision: i64) -> Self {
        let may_be_idle = backend.is_kubernetes();
        Self {
            backend,
            is_wanted: !may_be_idle,
            key: key.into(),
            name: format!("{:016x}", env.random.u64(..)).into(),
            role: Role::Standby(Leader::default()),
            // If there was a leader, an absent key must be noticed and not simply taken.
            revision: if known_revision > 0 || may_be_idle { NO_REVISION } else { 0 },
            known_revision,
            has_gone_back: false,
            unsettled: None,
            in_flight: None,
            due: env.now,
            failures: 0,
            failed_loads: 0,
            serving_until: Time::ZERO,
            logged: None,
        }
    }

    /// Until then, no other process can be serving.
    pub(super) fn serving_until(&self) -> Time {
        self.serving_until
    }

    /// The revision of its last transaction, while it leads.
    pub(super) fn revision(&self) -> Option<i64> {
        if matches!(self.role, Role::Leading) { Some(self.revision) } else { None }
    }

    /// Whether a new transaction may be sent.
    pub(super) fn is_free(&self) -> bool {
        matches!(self.role, Role::Leading) && self.unsettled.is_none()
    }

    /// Whether no lease is live, as far as this process knows, and it has no need to take over.
    pub(super) fn is_dormant(&self) -> bool {
        !self.is_wanted
            && matches!(
                self.role,
                Role::Standby(Leader { idle: true, .. }) | Role::Resigning(Some(_))
            )
    }

    /// Whether it is dormant no longer, because another process has had a use for the leases.
    pub(super) fn is_woken_by(&self, fence: &Object) -> bool {
        self.is_dormant()
            && matches!(&self.backend, Backend::Kubernetes(it) if it.is_taken_after(self.revision, fence))
    }

    pub(super) fn wake(&mut self) {
        self.is_wanted = true;
    }

    /// When it next has something of its own to send.
    pub(super) fn due(&self) -> Option<Time> {
        let is_resting = self.is_dormant() && self.unsettled.is_none();
        if self.in_flight.is_some() || is_resting || matches!(self.role, Role::Resigned) {
            None
        } else {
            Some(self.due)
        }
    }

    /// Whether there is nothing to hand over, or no way to.
    pub(super) fn is_done(&self) -> bool {
        self.failures > 0 || !matches!(self.role, Role::Leading | Role::Resigning(_))
    }

    pub(super) fn why_unavailable(&self) -> String {
        match (&self.logged, &self.role) {
            (Some(notice @ Notice::Problem(_)), _) => notice.to_string(),
            (_, Role::Standby(_)) if self.revision > 0 => {
                "another ebb holds the leases, or has just held them".into()
            }
            (_, Role::Resigning(None) | Role::Resigned) => "ebb is shutting down".into(),
            _ => format!("ebb is waiting for {}", self.backend.name()),
        }
    }

    /// Sends a transaction that also rewrites the leader key. The fence must be [free](Self::is_free).
    pub(super) fn write(
        &mut self,
        env: &mut Env,
        lead: Lead,
        leader: Leader,
        mut writes: Vec<(Bytes, Option<Bytes>)>,
        consumed: Vec<(Bytes, i64)>,
    ) {
        let holder = (lead == Lead::Keep).then(|| self.name.clone());
        let leader = Leader { idle: leader.idle && holder.is_none(), holder, ..leader };
        writes.push((self.key.clone(), Some(record::encode(&leader))));
        if lead != Lead::Keep {
            self.role = Role::Resigning((lead == Lead::Rest).then_some(leader));
            self.serving_until = Time::ZERO;
            self.is_wanted = false;
        }
        let guard = self.key.clone();
        let revision = self.revision;
        self.unsettled = Some(if consumed.is_empty() {
            Request::Transaction { guard, revision, writes }
        } else {
            Request::Consuming { guard, revision, writes, consumed }
        });
        self.send(env);
    }

    /// Repeats a transaction in doubt, or tries to take over, if it is time.
    pub(super) fn retry_or_take_over(&mut self, env: &mut Env) {
        if self.due().is_none_or(|due| due > env.now) {
            return;
        }
        match &self.role {
            _ if self.unsettled.is_some() => self.send(env),
            Role::Standby(leader) => {
                self.write(env, Lead::Keep, leader.clone(), Vec::new(), Vec::new())
            }
            Role::Blocked => {
                self.unsettled = Some(Request::Transaction {
                    guard: self.key.clone(),
                    revision: NO_REVISION,
                    writes: Vec::new(),
                });
                self.send(env);
            }
            Role::Leading | Role::Resigning(_) | Role::Resigned => {}
        }
    }

    pub(super) fn on_reply(
        &mut self,
        env: &mut Env,
        id: RequestId,
        reply: Reply,
    ) -> Option<FenceEvent> {
        let (_, sent) = self.in_flight.take_if(|(open, _)| *open == id)?;
        let event = match reply {
            Reply::Committed(revision) => Some(self.on_commit(env, revision, Some(sent))),
            Reply::Refused(entry) => self.on_refusal(env, entry),
            Reply::Unknown(error) => {
                self.failures += 1;
                self.due = env.now + RETRY.pause(self.failures, &mut env.random);
                // One failure is most often a member that has gone, and the next endpoint answers.
                if self.failures == 2 {
                    self.report_failure(env, &error);
                }
                None
            }
            Reply::Range { .. } | Reply::Page { .. } | Reply::Changes(_) => None,
        };
        // A dormant fence sends nothing more, so no later success would end the problem.
        if self.is_dormant() && self.unsettled.is_none() {
            self.end_problem(env);
        }
        event
    }

    /// That problem stands until the leases have been loaded, however well the fence's own writes go.
    pub(super) fn on_failed_load(&mut self, env: &mut Env, error: &str) {
        self.failed_loads += 1;
        if self.failed_loads == 2 {
            self.report_failure(env, error);
        }
    }

    pub(super) fn on_loaded(&mut self) {
        self.failed_loads = 0;
    }

    fn report_failure(&mut self, env: &mut Env, error: &str) {
        let (store, advice) = (self.backend.name(), self.backend.advice(error));
        self.log(env, Notice::Problem(format!("cannot use {store} ({error}); {advice}")));
    }

    pub(super) fn close(mut self, env: &mut Env) {
        self.log(env, Notice::Leases("leaving the leases to the next leader".into()));
    }

    fn send(&mut self, env: &mut Env) {
        self.in_flight =
            self.unsettled.clone().map(|request| (self.backend.send(env, request), env.now));
    }

    /// `sent` is `None` if an earlier attempt has landed. Its time is not known, so it gives no time to serve.
    fn on_commit(&mut self, env: &mut Env, revision: i64, sent: Option<Time>) -> FenceEvent {
        self.settle_at(revision);
        self.known_revision = revision;
        self.due = sent.map_or(env.now, |sent| sent + HEARTBEAT);
        if let Role::Resigning(resting) = &mut self.role {
            self.role = resting.take().map_or(Role::Resigned, Role::Standby);
            self.due = env.now;
            return FenceEvent::Committed(revision);
        }
        self.is_wanted = true;
        self.serving_until = sent.map_or(self.serving_until, |sent| sent + WINDOW);
        if self.failed_loads < 2 {
            self.log(env, Notice::Leases("holding the leases".into()));
        }
        match std::mem::replace(&mut self.role, Role::Leading) {
            Role::Standby(leader) => FenceEvent::Won {
                leader,
                is_first_since_restore: std::mem::take(&mut self.has_gone_back),
            },
            _ => FenceEvent::Committed(revision),
        }
    }

    fn on_refusal(&mut self, env: &mut Env, entry: Option<Entry>) -> Option<FenceEvent> {
        let revision = entry.as_ref().map_or(0, |entry| entry.revision);
        let is_closed =
            entry.as_ref().is_some_and(|it| record::decode::<Closed>(&it.value).is_some());
        let absent = Leader { idle: self.backend.is_kubernetes(), ..Leader::default() };
        let mut leader = entry.map_or(Some(absent), |entry| record::decode::<Leader>(&entry.value));
        if revision > self.revision
            && leader.as_ref().is_some_and(|leader| leader.holder.as_ref() == Some(&self.name))
        {
            return Some(self.on_commit(env, revision, None));
        }
        let known_revision = std::mem::replace(&mut self.known_revision, revision);
        self.has_gone_back =
            revision < known_revision || (self.has_gone_back && revision == known_revision);
        if let Some(leader) = &mut leader
            && self.has_gone_back
        {
            // The step tells the ends from before this moment from those after it.
            leader.clock_ms = (Time::from(leader.clock_ms) + Duration::from_millis(1)).into();
            leader.restored_ms = Some(leader.clock_ms);
        }
        let was_leading = matches!(self.role, Role::Leading | Role::Resigning(Some(_)));
        let leaving = matches!(self.role, Role::Resigning(None));
        self.settle_at(revision);
        self.serving_until = Time::ZERO;
        let resigned =
            revision > 0 && leader.as_ref().is_some_and(|leader| leader.holder.is_none());
        self.due = if resigned { env.now } else { env.now + TAKEOVER };
        if let Some(notice) = self.explain_refusal(leader.as_ref(), is_closed, known_revision) {
            self.log(env, notice);
        }
        self.role =
            if leaving { Role::Resigned } else { leader.map_or(Role::Blocked, Role::Standby) };
        if was_leading {
            Some(FenceEvent::Lost { has_gone_back: self.has_gone_back })
        } else {
            None
        }
    }

    fn explain_refusal(
        &self,
        leader: Option<&Leader>,
        is_closed: bool,
        known_revision: i64,
    ) -> Option<Notice> {
        let store = self.backend.name();
        let key = match self.backend {
            Backend::Etcd => String::from_utf8_lossy(&self.key.0),
            Backend::Kubernetes(_) => "the Lease that guards the leases".into(),
        };
        Some(match leader {
            Some(_) if self.revision < known_revision => {
                let what = if self.revision == 0 {
                    "has been emptied"
                } else {
                    "has gone back to an earlier state"
                };
                Notice::Problem(format!(
                    "{store} {what}: {key} was at revision {known_revision}; each lease now gets a full term, and the ends on record release nothing"
                ))
            }
            Some(leader) if leader.holder.is_none() && (self.revision > 0 || leader.idle) => {
                return None;
            }
            Some(_) => {
                Notice::Leases(format!("standing by for as long as another ebb renews {key}"))
            }
            None if is_closed => Notice::Problem(format!(
                "`ebb lease migrate` has closed the store in {store}, so no lease is served; start ebb on the other store, or run that command again"
            )),
            None => Notice::Problem(format!(
                "{key} is damaged or of a newer version, so no lease is served; upgrade ebb"
            )),
        })
    }

    /// The fate of the last transaction is now known, and the leader key is at this revision.
    fn settle_at(&mut self, revision: i64) {
        self.revision = revision;
        self.unsettled = None;
        self.failures = 0;
    }

    /// Logs a change of state, but never the same state twice in a row.
    fn log(&mut self, env: &mut Env, notice: Notice) {
        if self.logged.as_ref() != Some(&notice) {
            self.end_problem(env);
            self.logged = Some(notice.clone());
            env.report(notice);
        }
    }

    fn end_problem(&mut self, env: &mut Env) {
        if self.logged.take_if(|notice| matches!(notice, Notice::Problem(_))).is_some() {
            let store = self.backend.name();
            env.report(Notice::Mended(format!("that problem with {store} is over")));
        }
    }
}
