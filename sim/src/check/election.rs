//! The election, judged by the Lease object: one replica writes at a time, and one soon does.

use std::collections::BTreeMap;
use std::time::Duration;

use ebb_core::api::{Kind, RequestId};
use ebb_core::{Command, Time};

use super::allowance::{calm_for_election, drift};
use super::witness::{Witness, target};
use super::{Breach, promise};
use crate::fact::{Change, Fact, Stage, holder, leader};
use crate::world::Scene;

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
    pub(super) fn observe(&mut self, witness: &Witness, scene: &Scene, fact: &Fact<'_>) -> Breach {
        match *fact {
            _ if !scene.replicated => {}
            Fact::Commanded(by, Command::Request { id, request }) if request.is_write() => {
                if request.kind != Kind::Lease {
                    let what = format!("{} {}", request.kind, target(request));
                    return self.only_the_leader_writes(scene, by, &what);
                }
                self.in_flight.insert((by, *id), scene.now);
            }
            Fact::Arrives(by, id) => {
                self.arrival_sent = self.in_flight.remove(&(by, id)).unwrap_or_default()
            }
            Fact::Changed(change, _) if change.kind == Kind::Lease => {
                return self.on_change(scene, change);
            }
            Fact::Tick => {
                return self.one_soon_leads(witness, scene).and(hands_over(witness, scene));
            }
            Fact::Stage(Stage::Quiet) => {
                return promise(witness.leader().is_some(), NAME, || "no replica leads".into());
            }
            _ => {}
        }
        Ok(())
    }

    fn only_the_leader_writes(&self, scene: &Scene, by: u32, what: &str) -> Breach {
        promise(leader(scene) == Some(by), NAME, || {
            format!("a replica that does not lead wrote {what}")
        })?;
        let age = scene.now - self.renewal_sent;
        promise(age <= LEADS_FOR + drift(scene, LEADS_FOR), NAME, || {
            format!("the leader wrote {what} {age:.1?} after it sent its last renewal")
        })
    }

    fn on_change(&mut self, scene: &Scene, change: &Change) -> Breach {
        let [before, after] = [&change.before, &change.after].map(|it| holder(it.as_ref()?));
        let unchanged = scene.now - std::mem::replace(&mut self.changed_at, scene.now);
        self.renewal_sent = self.arrival_sent;
        let seized = before.is_some() && after.is_some() && before != after;
        promise(!seized || unchanged >= TAKEOVER, NAME, || {
            format!("a replica took the Lease from another, {unchanged:.1?} after its renewal")
        })
    }

    fn one_soon_leads(&self, witness: &Witness, scene: &Scene) -> Breach {
        let since = self.changed_at;
        let wait = leader(scene).map_or(SLACK, |_| TAKEOVER + drift(scene, TAKEOVER) + SLACK);
        let waited = |since: Time| scene.now - since;
        if waited(since) <= wait {
            return Ok(());
        }
        let mut candidates =
            witness.processes.values().filter(|process| process.stopping_since.is_none());
        let late = candidates.any(|it| waited(since.max(calm_for_election(scene, it))) > wait);
        promise(!late, NAME, || format!("no replica has taken over after {:.1?}", waited(since)))
    }
}

/// A leader that is stopping gives up the Lease to a follower, who then need not wait it out.
fn hands_over(witness: &Witness, scene: &Scene) -> Breach {
    let mut stopping = witness.processes.values().filter_map(|it| Some((it, it.stopping_since?)));
    let Some((holder, since)) = stopping.find(|(it, _)| leader(scene) == Some(it.id)) else {
        return Ok(());
    };
    let since = since.max(calm_for_election(scene, holder));
    let mut followers = witness.processes.values().filter(|it| it.stopping_since.is_none());
    let late = followers.any(|it| scene.now - since.max(calm_for_election(scene, it)) > HANDOVER);
    promise(!late, NAME, || "a leader that is stopping has not handed over".into())
}
