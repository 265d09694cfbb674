//! L1 to L7, judged by what clients are told and what reaches the store.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use ebb_core::api::{Kind, Name, Object};
use ebb_core::etcd::Bytes;
use ebb_core::{Answer, Command, Input, LeaseOperation, Notice, Reason, Time};
use serde_json::Value;

use super::allowance::drift;
use super::case::{Policy, is_container_function};
use super::history::History;
use super::{Breach, promise};
use crate::model::Model;
use crate::model::fact::{Fact, Stage, Writer, lease_writes};
use crate::scenario::Ref;

/// How long a leader may serve on one write.
const WINDOW: Duration = Duration::from_secs(3);
/// Two writes this close together show that their writer was serving all the time between.
const STEADY: Duration = Duration::from_millis(1100);
/// What each takeover may add to a dead client's lease.
const ALLOWANCE: Duration = Duration::from_secs(6);

/// The time after a client is turned away that counts against no lease.
const OVERLOAD_PAUSE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct LeaseChecker {
    leases: BTreeMap<Name, Lease>,
    last_write: Option<(Writer, Time)>,
    /// The time for which some leader has been serving: at most, and at least.
    served_max: Duration,
    served_min: Duration,
    /// The time since the last write that an overload has taken, or will have by the given moment.
    paused: (Duration, Time),
    /// What a restore has put in etcd. ebb cannot know of it before its next write.
    restored: Option<BTreeMap<Name, Stored>>,
    /// The last writer has stepped down since, and forgotten the leases.
    has_forgotten: bool,
    /// The open calls for a lease that was within an acknowledged term when they were made.
    owed_calls: BTreeSet<u64>,
    /// The process that has last acknowledged anything.
    last_answerer: Option<Writer>,
    takeovers: u32,
    crowded: bool,
    /// For each open creation, the leader and the Functions whose release should make it wait.
    blocked: BTreeMap<u64, (Writer, u32, Vec<Name>)>,
}

#[derive(Default)]
struct Lease {
    stored: Stored,
    created: Time,
    /// The longest term that anyone has asked for under its id.
    term: Duration,
    /// The least that has been promised: until when, and until how much time has been served.
    promised: (Time, Duration),
    /// When it was last asked for, the time served by then, and the takeovers.
    heard: (Time, Duration, u32),
    end_asked: bool,
    /// The count of takeovers when its end was stored as holding nothing. A later leader may doubt that end.
    ended_empty: Option<u32>,
    /// Until then what it holds must stay, even if a restore has brought back an earlier end.
    owed_until: Time,
    /// It is one of openYuanrong's, so it expires only once ebb has caught up with the events.
    job: bool,
    /// Its workloads may renew it.
    renews_on_use: bool,
    /// For how long its end must keep what it holds, and when that end was stored.
    keep: Duration,
    ended_at: Time,
    /// The least keeping that an unacknowledged call has asked for. It may have taken effect without being stored.
    keep_in_doubt: Option<Duration>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Stored {
    #[default]
    Absent,
    Live,
    Kept,
    Ended,
}

impl Stored {
    fn of(record: &Value) -> Self {
        match record["state"].as_str() {
            Some("live") => Self::Live,
            Some("kept") => Self::Kept,
            Some(_) => Self::Ended,
            None => Self::Absent,
        }
    }
}

impl Lease {
    /// The record has just taken the place of one in the state `before`.
    fn note_keeping(&mut self, now: Time, id: &str, before: Stored, record: &Value) -> Breach {
        let kept = if before == Stored::Kept { now - self.ended_at } else { Duration::ZERO };
        if self.stored != before {
            self.ended_at = now;
        }
        if self.stored == Stored::Live {
            self.keep = Duration::from_secs(record["keepSeconds"].as_u64().unwrap_or(0));
            self.renews_on_use |= record["renewOnUse"] == true;
        }
        let keep = self.keep.min(self.keep_in_doubt.unwrap_or(Duration::MAX));
        // The time runs from the decision, which a leader may take a window before it is stored.
        let is_early = self.stored == Stored::Ended && kept + WINDOW * 2 < keep * 98 / 100;
        promise(!is_early || !matches!(before, Stored::Live | Stored::Kept), "L5", || {
            format!(
                "lease {id} was released after {kept:.1?}, and is to keep its objects for {keep:?}"
            )
        })
    }

    fn note_keep_asked(&mut self, operation: LeaseOperation) {
        let asked = match operation {
            LeaseOperation::HoldWith(_, options) => {
                Duration::from_secs(options.keep_seconds.into())
            }
            // If it creates the lease anew, that has no options.
            LeaseOperation::Hold(_) => Duration::ZERO,
            _ => return,
        };
        self.keep_in_doubt = Some(asked.min(self.keep_in_doubt.unwrap_or(Duration::MAX)));
    }
}

impl LeaseChecker {
    pub(super) fn observe(&mut self, history: &History, model: &Model, fact: &Fact<'_>) -> Breach {
        match *fact {
            Fact::LeaseAsked { call, lease, operation } => {
                self.on_ask(history, model, call, lease, operation);
                Ok(())
            }
            Fact::LeaseAnswered { call, lease, answer } => {
                self.on_answer(model, call, lease, answer)
            }
            Fact::Told(id, Input::Overloaded, _) if self.leads(Writer::Ebb(id), model.now) => {
                let (total, until) = self.paused;
                let end = model.now + OVERLOAD_PAUSE;
                self.paused = (total + (end - until.max(model.now)), end);
                Ok(())
            }
            Fact::Commanded(id, Command::Report(Notice::Leading(false))) => {
                self.has_forgotten |=
                    self.last_write.is_some_and(|(last, _)| last == Writer::Ebb(id));
                Ok(())
            }
            Fact::Restored(keys) => {
                let states =
                    lease_writes(keys).map(|(id, record)| (id.into(), Stored::of(&record)));
                self.restored = Some(states.collect());
                Ok(())
            }
            Fact::Committed(writer, writes) => {
                self.follow_restore(model.now, writer);
                self.count_time(model, writer);
                self.never_for_ever(model, history.faults_end_for_leases(model))?;
                lease_writes(writes).try_for_each(|(id, record)| self.on_write(model, id, &record))
            }
            Fact::Stored(writer, writes) => self.on_table_write(model, writer, writes),
            Fact::Resigned => {
                self.has_forgotten = true;
                Ok(())
            }
            Fact::Stage(Stage::Quiet) => self.everything_is_released(model),
            _ => Ok(()),
        }
    }

    /// Whether this process may be serving now.
    fn leads(&self, process: Writer, now: Time) -> bool {
        self.last_write
            .is_some_and(|(last, at)| last == process && now - at <= WINDOW + WINDOW / 99)
    }

    pub(super) fn stored(&self, id: &str) -> Stored {
        self.leases.get(id).map(|lease| lease.stored).unwrap_or_default()
    }

    /// Whether a term that was acknowledged is still running.
    pub(super) fn is_owed(&self, now: Time, id: &str) -> bool {
        self.leases.get(id).is_some_and(|lease| lease.owed_until > now)
    }

    /// When the end was stored, if the present leader has no reason to doubt it.
    pub(super) fn undoubted_end(&self, id: &str) -> Option<Time> {
        let lease = self.leases.get(id).filter(|lease| lease.stored == Stored::Ended)?;
        lease.ended_empty.is_none_or(|then| then == self.takeovers).then_some(lease.ended_at)
    }

    pub(super) fn takeovers(&self) -> u32 {
        self.takeovers
    }

    /// Notes something that may renew a lease, and promises nothing.
    pub(super) fn hear(&mut self, now: Time, id: &str) {
        self.leases.entry(id.into()).or_default().heard = (now, self.served_min, self.takeovers);
    }

    pub(super) fn allow_end(&mut self, id: &str) {
        self.leases.entry(id.into()).or_default().end_asked = true;
    }

    pub(super) fn is_end_asked(&self, id: &str) -> bool {
        self.leases.get(id).is_some_and(|lease| lease.end_asked)
    }

    fn on_ask(
        &mut self,
        history: &History,
        model: &Model,
        call: u64,
        id: &Name,
        operation: LeaseOperation,
    ) {
        let lease = self.leases.entry(id.clone()).or_default();
        if operation == LeaseOperation::End {
            lease.end_asked = true;
            lease.owed_until = Time::ZERO;
        }
        if lease.owed_until > model.now {
            self.owed_calls.insert(call);
        }
        if let LeaseOperation::Hold(Some(seconds)) | LeaseOperation::HoldWith(Some(seconds), _) =
            operation
        {
            lease.term = lease.term.max(Duration::from_secs(seconds));
        }
        lease.note_keep_asked(operation);
        lease.heard = (model.now, self.served_min, self.takeovers);
        if lease.stored == Stored::Ended
            && lease.ended_empty.is_none_or(|then| then == self.takeovers)
            && matches!(operation, LeaseOperation::Hold(_) | LeaseOperation::HoldWith(..))
            && let Some(leader) = history.leader()
        {
            let told = |function: &&Object| {
                history.cases.of_uid(&function.metadata.uid).is_some_and(|case| {
                    leader.told(case).policy.is_some()
                        && leader.watch(Kind::Function, case).position
                            >= function.metadata.resource_version.0
                })
            };
            let blockers = tenants(model, id).filter(told).map(|it| it.metadata.uid.clone());
            self.blocked.insert(call, (Writer::Ebb(leader.id), self.takeovers, blockers.collect()));
        }
    }

    fn on_answer(
        &mut self,
        model: &Model,
        call: u64,
        id: &Name,
        answer: Option<(Writer, &Answer)>,
    ) -> Breach {
        let leads = answer.is_some_and(|(by, _)| self.leads(by, model.now));
        let blocked = self.blocked.remove(&call);
        let was_owed = self.owed_calls.remove(&call);
        let lease = self.leases.entry(id.clone()).or_default();
        lease.heard = (model.now, self.served_min, self.takeovers);
        if matches!(answer, Some((_, Answer::Lease(_)))) {
            lease.keep_in_doubt = None;
        }
        match answer {
            Some((_, Answer::Failed(cause))) if cause.reason == Reason::NotFound => {
                promise(!was_owed || lease.owed_until <= model.now, "L7", || {
                    format!("lease {id} is unknown, within a term that was acknowledged")
                })
            }
            // A reply that is slow in coming may tell of an end after which another leader has gone on.
            Some((by, Answer::Done)) if self.last_write.is_some_and(|(last, _)| last == by) => {
                promise(matches!(lease.stored, Stored::Kept | Stored::Ended), "L4", || {
                    format!("the end of lease {id} was acknowledged before it was stored")
                })
            }
            Some((by, Answer::Lease(report))) => {
                self.last_answerer = Some(by);
                promise(leads, "L6", || {
                    format!("lease {id} was acknowledged by an ebb that may no longer lead")
                })?;
                promise(lease.stored == Stored::Live, "L4", || {
                    format!("lease {id} was acknowledged, and is not live in the store")
                })?;
                // After a takeover the leader may doubt the end, even for a call that it was already holding.
                let unreleased = blocked.is_some_and(|(leader, takeovers, blockers)| {
                    (leader, takeovers) == (by, self.takeovers)
                        && tenants(model, id).any(|it| blockers.contains(&it.metadata.uid))
                });
                promise(!(report.created && unreleased), "L5", || {
                    format!("the id {id} was taken again before its Functions were released")
                })?;
                // A term is measured on the clock of the ebb that acknowledged it.
                let term = Duration::from_secs(report.ttl_seconds);
                let term = if matches!(by, Writer::Rival(_)) { term * 100 / 101 } else { term };
                lease.owed_until = lease.owed_until.max(model.now + term);
                lease.promised = (
                    lease.promised.0.max(model.now + term),
                    lease.promised.1.max(self.served_max + term * 98 / 100),
                );
                Ok(())
            }
            _ => Ok(()),
        }
    }

    /// Only a process that has led all through a restore can know what was promised since the backup.
    fn follow_restore(&mut self, now: Time, writer: Writer) {
        let Some(restored) = self.restored.take() else { return };
        let remembers =
            !self.has_forgotten && self.last_write.is_some_and(|(last, _)| last == writer);
        for (id, lease) in &mut self.leases {
            lease.stored = restored.get(id).copied().unwrap_or_default();
            lease.created = Time::ZERO;
            lease.heard = (now, self.served_min, self.takeovers);
            lease.ended_empty = Some(u32::MAX);
            if !remembers {
                (lease.promised, lease.owed_until) = Default::default();
            }
        }
    }

    fn count_time(&mut self, model: &Model, writer: Writer) {
        let now = model.now;
        let Some((last, at)) = self.last_write.replace((writer, now)) else { return };
        let takes_over = std::mem::take(&mut self.has_forgotten) || last != writer;
        if takes_over {
            self.paused = Default::default();
            self.last_answerer = None;
        }
        let still_to_come = self.paused.1 - now;
        let paused =
            std::mem::replace(&mut self.paused.0, still_to_come).saturating_sub(still_to_come);
        self.served_max += (now - at).saturating_sub(paused).min(WINDOW + WINDOW / 99);
        if takes_over {
            self.takeovers += 1;
        } else if now - at <= STEADY && at > model.etcd_calm_from.max(model.overloaded_until) {
            self.served_min += (now - at) * 99 / 100;
        }
    }

    /// The fence is written afterwards, so the time since its last write has yet to be counted.
    fn on_table_write(
        &mut self,
        model: &Model,
        writer: Writer,
        writes: &[(Bytes, Option<Bytes>)],
    ) -> Breach {
        let Some((leader, at)) = self.last_write else {
            return Err(("L6", "the table was written before any fence".into()));
        };
        promise(
            writes.is_empty() || writer == leader || self.last_answerer != Some(leader),
            "L6",
            || "a former leader has changed a lease after its successor has begun to serve".into(),
        )?;
        let uncounted = (model.now - at).min(WINDOW + WINDOW / 99);
        self.served_max += uncounted;
        let verdict =
            lease_writes(writes).try_for_each(|(id, record)| self.on_write(model, id, &record));
        self.served_max -= uncounted;
        verdict
    }

    fn on_write(&mut self, model: &Model, id: &str, record: &Value) -> Breach {
        let lease = self.leases.entry(id.into()).or_default();
        let stored = Stored::of(record);
        let before = std::mem::replace(&mut lease.stored, stored);
        if before == Stored::Live && stored != Stored::Live {
            lease.owed_until = Time::ZERO;
        }
        lease.job = record["job"] == true;
        lease.note_keeping(model.now, id, before, record)?;
        if record["holding"] == true {
            lease.ended_empty = None;
        } else if before != Stored::Ended || lease.ended_empty.is_none() {
            lease.ended_empty = Some(self.takeovers);
        }
        if stored == Stored::Live {
            if before != Stored::Live {
                lease.created = model.now;
                lease.promised = Default::default();
                lease.heard = (model.now, self.served_min, self.takeovers);
            }
            lease.term =
                lease.term.max(Duration::from_secs(record["ttlSeconds"].as_u64().unwrap_or(0)));
        } else if before == Stored::Live && !lease.end_asked {
            let early = lease.promised.0 - model.now;
            let unserved = lease.promised.1.saturating_sub(self.served_max);
            promise(early.is_zero(), "L1", || format!("lease {id} expired {early:.2?} early"))?;
            promise(unserved.is_zero(), "L2", || {
                format!(
                    "lease {id} expired, though ebb was not serving for {unserved:.1?} of its term"
                )
            })?;
            promise(stored != Stored::Absent, "L5", || {
                format!("lease {id} was forgotten with no record of its end")
            })?;
        }
        self.crowded |=
            self.leases.values().filter(|lease| lease.stored == Stored::Live).count() >= 20;
        Ok(())
    }

    fn never_for_ever(&self, model: &Model, calm: Time) -> Breach {
        let grace = model
            .config
            .leases
            .as_ref()
            .map(|leases| leases.silence_grace)
            .filter(|grace| self.crowded && !grace.is_zero());
        // A hold by the silence grace can be begun again by any other client.
        let mut live = self.leases.iter().filter(|(_, lease)| {
            lease.stored == Stored::Live && !lease.renews_on_use && grace.is_none()
        });
        live.try_for_each(|(id, lease)| {
            if lease.job {
                // A fault may have hidden a manager, which earns each job another term.
                let late = model.now - (lease.heard.0.max(calm) + lease.term * 2);
                return promise(late <= ALLOWANCE, "L3", || {
                    format!("job {id} has outlived its client by more than two terms")
                });
            }
            let (heard_at, served_then, takeovers_then) = lease.heard;
            let allowed = lease.term * 2 + ALLOWANCE * (1 + self.takeovers - takeovers_then);
            promise(self.served_min - served_then <= allowed, "L3", || {
                format!("lease {id} has outlived its client by more than two terms")
            })?;
            let late = model.now - (heard_at + lease.term + drift(model, lease.term));
            let steady = calm < lease.created;
            promise(!steady || late < Duration::from_millis(100), "L3", || {
                format!("lease {id} is live {late:.1?} after its deadline")
            })
        })
    }

    fn everything_is_released(&self, model: &Model) -> Breach {
        self.leases.iter().try_for_each(|(id, lease)| {
            promise(!matches!(lease.stored, Stored::Live | Stored::Kept), "L3", || {
                format!("lease {id} is still live, long after its client")
            })?;
            match tenants(model, id).next() {
                Some(function) if lease.stored == Stored::Ended => {
                    Err(("L5", format!("{} outlives its lease {id}", Ref(function.name()))))
                }
                _ => Ok(()),
            }
        })
    }
}

/// The Functions that go with a lease.
fn tenants<'a>(model: &'a Model, lease: &'a str) -> impl Iterator<Item = &'a Object> {
    model.api.all(Kind::Function).filter(move |function| {
        function.metadata.labels.get("ebb/lease").is_some_and(|named| named == lease)
            && model.watches(&function.metadata.namespace)
            && is_container_function(function)
            && Policy::read(&function.spec).is_some()
    })
}
