//! Checks the replica count of a workload that is scaled on its requests.
//!
//! C1: it rises at once to what the requests call for, and no further. C2: it falls only to the most that
//! they have called for within the scale-down delay, and it does fall. C5: with another owner, ebb leaves it alone.

use std::collections::BTreeMap;
use std::time::Duration;

use ebb_core::api::{Request, Verb};
use ebb_core::{Command, Notice, Time};

use super::Situation;
use crate::check::history::target;
use crate::check::requests::MEMORY;
use crate::check::services::REPORTING;
use crate::check::{Breach, promise};
use crate::model::fact::{Fact, replicas};
use crate::model::services;

/// Covers a drain's confirmations, the write of the deletion cost, and a new leader's wait for its followers.
const SCALES_DOWN_WITHIN: Duration = Duration::from_secs(30);
/// A drain waits for a request of any length, so only shorter ones leave it no excuse.
const SHORT_REQUEST: Duration = Duration::from_secs(10);

pub(super) struct Counts {
    /// When the leader must last have known that each count was needed.
    needed_at: BTreeMap<u64, (u32, Time)>,
    changed_at: Time,
    /// Since when it has had more pods than it needs, with nothing in the way of a drain.
    surplus_since: Time,
}

impl Counts {
    pub(super) fn new(now: Time) -> Self {
        Self { needed_at: BTreeMap::new(), changed_at: now, surplus_since: now }
    }

    pub(super) fn observe(&mut self, situation: &Situation<'_>, fact: &Fact<'_>) -> Breach {
        let Situation { model, workload, .. } = *situation;
        match *fact {
            Fact::Commanded(by, Command::Request { request, .. }) => {
                match change_of_count(situation, request) {
                    Some((from, to @ 1..)) if !situation.is_ebbs_to_scale() => {
                        promise(from == 0, "C5", || {
                            format!(
                                "ebb scaled {} from {from} to {to}, although an HPA scales it",
                                workload.entrance
                            )
                        })
                    }
                    Some((from, to)) if to > from => is_called_for(situation, by, from, to),
                    // A sleep follows the idle time, and not the delay.
                    Some((_, to)) if to == workload.sleeps_at && situation.is_idle(by) => Ok(()),
                    Some((_, to @ 1..)) if to < workload.max => self.has_waited(situation, by, to),
                    _ => Ok(()),
                }
            }
            Fact::Changed(change, _)
                if change.name == workload.name && change.scaling().is_some() =>
            {
                self.changed_at = model.now;
                self.surplus_since = model.now;
                Ok(())
            }
            Fact::Commanded(_, Command::Report(Notice::Leading(_))) => {
                self.surplus_since = model.now;
                Ok(())
            }
            Fact::Tick if situation.is_ebbs_to_scale() => {
                self.has_risen(situation)?;
                self.has_fallen(situation)
            }
            _ => Ok(()),
        }
    }

    fn has_waited(&self, situation: &Situation<'_>, by: u32, to: u64) -> Breach {
        let Situation { model, history, workload, .. } = *situation;
        let name = &workload.entrance;
        let delay = workload.delay * 98 / 100;
        promise(to >= workload.min, "C2", || {
            format!("{name} was scaled to {to}, below its minimum")
        })?;
        let leads_since = history.processes.get(&by).and_then(|it| it.leads_since);
        let led = model.now - leads_since.unwrap_or(model.now);
        promise(led >= delay, "C2", || {
            format!("{name} was scaled down by a leader that had watched it for only {led:.1?}")
        })?;
        let mut higher = self.needed_at.range(to + 1..).filter(|(_, (leader, _))| *leader == by);
        higher.try_for_each(|(needed, &(_, at))| {
            let ago = model.now - at;
            promise(ago >= delay, "C2", || {
                format!("{name} was scaled to {to} only {ago:.1?} after it needed {needed} pods")
            })
        })
    }

    fn has_risen(&mut self, situation: &Situation<'_>) -> Breach {
        let Situation { model, history, workload, .. } = *situation;
        let Some(leader) = history.leader() else { return Ok(()) };
        let lasting = situation.open().filter(|it| model.now - it.arrived > REPORTING);
        let has_reports = situation.is_calm()
            && leader.leads_since.is_some_and(|since| model.now - since > REPORTING);
        let known = lasting.filter(|it| it.process == leader.id || has_reports).count();
        let needed = workload.pods_for(known);
        self.needed_at.insert(needed, (leader.id, model.now));
        let count = workload.replicas(model);
        let is_due = has_reports && model.now - self.changed_at > REPORTING && count > 0;
        promise(!is_due || count >= needed, "C1", || {
            format!(
                "{} has {count} pods, and its {known} requests call for {needed}",
                workload.entrance
            )
        })
    }

    fn has_fallen(&mut self, situation: &Situation<'_>) -> Breach {
        let Situation { model, workload, requests, .. } = *situation;
        let count = workload.replicas(model);
        let lately = requests.count_since(&workload.entrance, earlier(model.now, MEMORY));
        let pods = workload.pods(model);
        let may_drain = situation.is_calm()
            && pods.iter().filter(|pod| pod.is_ready()).count() as u64 == count
            && situation.open().all(|it| model.now - it.arrived < SHORT_REQUEST);
        if !may_drain || workload.pods_for(lately).max(workload.min) >= count {
            self.surplus_since = model.now;
        }
        // A connection from before ebb was in the path is taken to last for up to an idle time.
        let service = services::all(model).find(|it| it.name() == workload.entrance);
        let unseen = service.map(services::idle).unwrap_or_default();
        let surplus_for = model.now - self.surplus_since;
        promise(surplus_for <= workload.delay.max(unseen) + SCALES_DOWN_WITHIN, "C2", || {
            format!(
                "{} has kept {count} pods for {surplus_for:.0?}, and needs fewer",
                workload.entrance
            )
        })
    }
}

fn is_called_for(situation: &Situation<'_>, by: u32, from: u64, to: u64) -> Breach {
    let Situation { model, workload, requests, .. } = *situation;
    let name = &workload.entrance;
    promise(to <= workload.max.max(workload.min), "C1", || {
        format!("{name} was scaled to {to}, above its maximum")
    })?;
    if !situation.is_calm() {
        return Ok(());
    }
    let lately = requests.count_since(name, earlier(model.now, MEMORY));
    promise(to <= workload.pods_for(lately).max(workload.min), "C1", || {
        format!("{name} was scaled to {to}, and has had only {lately} requests")
    })?;
    let held = situation.open().filter(|it| it.process == by && it.arrived < model.now).count();
    promise(from > 0 || to >= workload.pods_for(held), "C1", || {
        format!("{name} was woken with {to} pods, although {held} requests were waiting")
    })
}

/// The workload's count before and after the request, if that sets it and can land.
fn change_of_count(situation: &Situation<'_>, request: &Request) -> Option<(u64, u64)> {
    let Verb::Patch { patch, .. } = &request.verb else { return None };
    let to = patch["spec"]["replicas"].as_u64()?;
    let name = Some(target(request)).filter(|name| *name == situation.workload.name)?;
    let object = situation.model.api.get(request.kind, &name)?;
    let version = patch["metadata"]["resourceVersion"].as_str()?;
    let can_land = version.parse() == Ok(object.metadata.resource_version.0);
    (can_land && to != replicas(object)).then(|| (replicas(object), to))
}

fn earlier(now: Time, span: Duration) -> Time {
    Time::ZERO + (now - Time::ZERO).saturating_sub(span)
}
