//! The election, judged by the Lease object: one replica writes at a time, and one soon does.

use std::collections::BTreeMap;
use std::time::Duration;

use ebb_core::api::{Kind, RequestId};
use ebb_core::{Command, Time};

use super::allowance::{drift, faults_end_for_election};
use super::history::{History, target};
use super::{Breach, promise};
use crate::model::Model;
use crate::model::fact::{Change, Fact, Stage, holder, leader};

const NAME: &str = "The election";
/// A leader writes for this long from sending a renewal that succeeds.
const LEADS_FOR: Duration = Duration::from_secs(10);
/// Another takes over once the Lease has not changed for this long.
const TAKEOVER: Duration = Duration::from_secs(15);
/// A leader that is stopping waits for a report, and then up to a second for its last writes.
const HANDOVER: Duration = Duration::from_secs(2);
const SLACK: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct ElectionChecker {
    /// When each write of the Lease was sent, until it arrives.
    in_flight: BTreeMap<(u32, RequestId), Time>,
    /// When the request that has just arrived was sent, and the last one that changed the Lease.
    arrival_sent: Time,
    renewal_sent: Time,
    changed_at: Time,
}

impl ElectionChecker {
    pub(super) fn observe(&mut self, history: &History, model: &Model, fact: &Fact<'_>) -> Breach {
        match *fact {
            _ if !model.replicated => {}
            Fact::Commanded(by, Command::Request { id, request }) if request.is_write() => {
                if request.kind != Kind::Lease {
                    let what = format!("{} {}", request.kind, target(request));
                    return self.only_the_leader_writes(model, by, &what);
                }
                self.in_flight.insert((by, *id), model.now);
            }
            Fact::Arrives(by, id) => {
                self.arrival_sent = self.in_flight.remove(&(by, id)).unwrap_or_default()
            }
            Fact::Changed(change, _) if change.kind == Kind::Lease => {
                return self.on_change(model, change);
            }
            Fact::Tick => {
                return self.one_soon_leads(history, model).and(hands_over(history, model));
            }
            Fact::Stage(Stage::Quiet) => {
                return promise(history.leader().is_some(), NAME, || "no replica leads".into());
            }
            _ => {}
        }
        Ok(())
    }

    fn only_the_leader_writes(&self, model: &Model, by: u32, what: &str) -> Breach {
        promise(leader(model) == Some(by), NAME, || {
            format!("a replica that does not lead wrote {what}")
        })?;
        let age = model.now - self.renewal_sent;
        promise(age <= LEADS_FOR + drift(model, LEADS_FOR), NAME, || {
            format!("the leader wrote {what} {age:.1?} after it sent its last renewal")
        })
    }

    fn on_change(&mut self, model: &Model, change: &Change) -> Breach {
        let [before, after] = [&change.before, &change.after].map(|it| holder(it.as_ref()?));
        let unchanged = model.now - std::mem::replace(&mut self.changed_at, model.now);
        self.renewal_sent = self.arrival_sent;
        let seized = before.is_some() && after.is_some() && before != after;
        promise(!seized || unchanged >= TAKEOVER, NAME, || {
            format!("a replica took the Lease from another, {unchanged:.1?} after its renewal")
        })
    }

    fn one_soon_leads(&self, history: &History, model: &Model) -> Breach {
        let since = self.changed_at;
        let wait = leader(model).map_or(SLACK, |_| TAKEOVER + drift(model, TAKEOVER) + SLACK);
        let waited = |since: Time| model.now - since;
        if waited(since) <= wait {
            return Ok(());
        }
        let mut candidates =
            history.processes.values().filter(|process| process.stopping_since.is_none());
        let late =
            candidates.any(|it| waited(since.max(faults_end_for_election(model, it))) > wait);
        promise(!late, NAME, || format!("no replica has taken over after {:.1?}", waited(since)))
    }
}

/// A leader that is stopping gives up the Lease to a follower, who then need not wait it out.
fn hands_over(history: &History, model: &Model) -> Breach {
    let mut stopping = history.processes.values().filter_map(|it| Some((it, it.stopping_since?)));
    let Some((holder, since)) = stopping.find(|(it, _)| leader(model) == Some(it.id)) else {
        return Ok(());
    };
    let since = since.max(faults_end_for_election(model, holder));
    let mut followers = history.processes.values().filter(|it| it.stopping_since.is_none());
    let late =
        followers.any(|it| model.now - since.max(faults_end_for_election(model, it)) > HANDOVER);
    promise(!late, NAME, || "a leader that is stopping has not handed over".into())
}
