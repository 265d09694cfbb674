//! Checks that, in a calm world, the members of an environment are awake just when they are wanted.
//!
//! E1: nothing wakes, or stays awake, but for a use or one that is expected. E3: hours wake a group.
//! E4: a use of one member wakes all. E5: a member starts only once those that it needs are ready.

use std::collections::BTreeMap;
use std::time::Duration;

use ebb_core::Time;
use ebb_core::api::{Kind, ObjectName};

use super::clocks::Kept;
use super::{Situation, Visits};
use crate::check::{Breach, promise};
use crate::model::fact::{Actor, Change, Fact};
use crate::model::members::{Member, is_up};

/// Covers a follower's report and an orderly handover.
const WAKES_WITHIN: Duration = Duration::from_secs(6);
/// Covers a replica that must be presumed dead, and members that stop one after another.
const SLEEPS_WITHIN: Duration = Duration::from_secs(60);

/// A window around an expected use closes within this time after it, beyond a share of the gap.
const WINDOW_MARGIN: Duration = Duration::from_secs(20);

#[derive(Default)]
pub(super) struct Wakes {
    /// When ebb last put each member to sleep.
    slept: BTreeMap<ObjectName, Time>,
    /// Since when each sleeping member has been wanted, with nothing in the way of its start.
    owed: BTreeMap<ObjectName, Time>,
    /// When annotations may last have kept each group awake.
    kept: BTreeMap<String, Time>,
    /// When a Job last ran in each group.
    busy: BTreeMap<String, Time>,
}

impl Wakes {
    pub(super) fn observe(
        &mut self,
        situation: &Situation<'_>,
        visits: &Visits,
        fact: &Fact<'_>,
    ) -> Breach {
        match *fact {
            Fact::Tick => {
                self.note_holds(situation);
                situation.members.iter().try_for_each(|member| {
                    self.wakes_when_wanted(situation, visits, member)?;
                    self.sleeps_when_unused(situation, visits, member)
                })
            }
            Fact::Changed(change, Actor::Ebb | Actor::DeadEbb) => {
                self.note_holds(situation);
                self.on_write(situation, visits, change)
            }
            Fact::Step { .. } | Fact::Changed(Change { kind: Kind::CronJob, .. }, _) => {
                self.note_holds(situation);
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn note_holds(&mut self, situation: &Situation<'_>) {
        let Situation { model, history, clocks, .. } = *situation;
        for member in situation.members {
            if history.processes.keys().any(|&id| clocks.keep(model, id, member) > Kept::No) {
                self.kept.insert(member.group.clone(), model.now);
            }
            let cannot_start =
                member.pods(model).iter().any(|it| matches!(it.outcome, Some(Err(_))));
            if member.runs_a_job(model) || cannot_start {
                self.busy.insert(member.group.clone(), model.now);
            }
        }
    }

    /// The last moment at which ebb may have had a reason to want the member's group awake.
    fn wanted_at(&self, situation: &Situation<'_>, visits: &Visits, member: &Member) -> Time {
        let group = member.group(situation.members);
        let used = group.map(|it| visits.perhaps_used_at(it, situation.model.now));
        used.chain(self.kept.get(&member.group).copied()).fold(situation.calm_from, Time::max)
    }

    fn on_write(&mut self, situation: &Situation<'_>, visits: &Visits, change: &Change) -> Breach {
        let member = situation.member(&change.name).filter(|it| it.kind == change.kind);
        let (Some(member), Some(before), Some(after)) = (member, &change.before, &change.after)
        else {
            return Ok(());
        };
        let name = member.label();
        match [before, after].map(|it| is_up(change.kind, it)) {
            [true, false] => _ = self.slept.insert(member.name.clone(), situation.model.now),
            [false, true] if situation.is_calm() => {
                let slept = self.slept.get(&member.name).copied().unwrap_or_default();
                let was_wanted = self.wanted_at(situation, visits, member) + WAKES_WITHIN >= slept;
                let is_expected = expected_until(situation, visits, member).is_some_and(|until| {
                    situation.model.now <= until + time_to_start(situation, member)
                });
                promise(was_wanted || is_expected, "E1", || {
                    format!("{name} was woken, and nothing has used it")
                })?;
                let need = situation.unready_need_of(member).filter(|_| member.needs_before_start);
                if let Some(need) = need.map(Member::label) {
                    return Err(("E5", format!("{name} was started before {need} is ready")));
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn wakes_when_wanted(
        &mut self,
        situation: &Situation<'_>,
        visits: &Visits,
        member: &Member,
    ) -> Breach {
        let Situation { model, history, clocks, calm_from, .. } = *situation;
        let is_kept = |it| {
            history.leader().is_some_and(|leader| clocks.keep(model, leader.id, it) == Kept::Yes)
        };
        let is_used = |it: &Member| {
            let arrived = visits.arrived.get(&it.name).filter(|&&at| !visits.is_waived(it, at));
            arrived.is_some_and(|&at| at >= calm_from && model.now - at < it.idle * 9 / 10)
        };
        let may_start = !member.needs_before_start || situation.unready_need_of(member).is_none();
        let is_asleep = !member.is_up(model) && !member.is_switched_off(model);
        let mut group = situation.group_of(member).filter(|_| is_asleep && may_start);
        let wanted = group.find(|it| is_kept(*it) || is_used(it)).filter(|_| situation.is_calm());
        let Some(wanted) = wanted else {
            self.owed.remove(&member.name);
            return Ok(());
        };
        let late = model.now - *self.owed.entry(member.name.clone()).or_insert(model.now);
        promise(late <= WAKES_WITHIN, if is_kept(wanted) { "E3" } else { "E4" }, || {
            let [name, wanted] = [member, wanted].map(Member::label);
            format!("{name} is still asleep {late:.1?} after {wanted} was wanted")
        })
    }

    fn sleeps_when_unused(
        &self,
        situation: &Situation<'_>,
        visits: &Visits,
        member: &Member,
    ) -> Breach {
        let model = situation.model;
        let group = member.group(situation.members);
        if !member.is_up(model) || group.clone().any(|it| it.is_switched_off(model)) {
            return Ok(());
        }
        // A new leader begins each idle time afresh.
        let led = situation.history.leader().and_then(|it| it.leads_since).unwrap_or(model.now);
        let busy = self.busy.get(&member.group).copied().unwrap_or_default();
        let expected = expected_until(situation, visits, member).unwrap_or_default();
        let wanted = self.wanted_at(situation, visits, member).max(expected);
        let unused_for = model.now - wanted.max(led).max(busy);
        let starts = time_to_start(situation, member);
        let idle = group.map(|it| it.auto_idle_max.unwrap_or(it.idle)).max().unwrap_or_default();
        let allowed = idle * 102 / 100 + starts + SLEEPS_WITHIN + model.config.router_address_ttl;
        promise(unused_for <= allowed, "E1", || {
            format!(
                "{} is still awake, and nothing has used it for {unused_for:.0?}",
                member.label()
            )
        })
    }
}

/// Covers the members of a group that start one after another.
fn time_to_start(situation: &Situation<'_>, member: &Member) -> Duration {
    member.group(situation.members).map(|_| situation.model.longest_start() * 3).sum()
}

/// Until when `ebb/idle: auto` may expect another use of the member's group. That takes a gap that has come
/// twice, and so is at most half as long as the time up to the last use. A new leader may count from its own beginning.
fn expected_until(situation: &Situation<'_>, visits: &Visits, member: &Member) -> Option<Time> {
    let Situation { model, history, calm_from, .. } = *situation;
    let learning = member.group(situation.members).filter(|it| it.auto_idle_max.is_some());
    let used = learning.map(|it| visits.perhaps_used_at(it, model.now)).max()?.max(calm_from);
    let led = history.leader().and_then(|it| it.leads_since).unwrap_or(model.now);
    Some(used.max(led) + (used - Time::ZERO) * 6 / 10 + WINDOW_MARGIN)
}
