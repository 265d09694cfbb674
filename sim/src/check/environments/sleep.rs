//! Checks each sleep in an environment, at the moment at which ebb sends it.
//!
//! E3: no member sleeps while the annotations of any member keep that one awake.
//! E4: no member sleeps until every member has been unused for its idle time, and no Job runs.
//! E5: a member sleeps only after those that need it have stopped.

use std::time::Duration;

use ebb_core::Command;
use ebb_core::api::{Kind, Request, Verb};

use super::clocks::Kept;
use super::{Situation, Visits};
use crate::check::history::target;
use crate::check::services::{REPORTING, is_in_touch, was_heard};
use crate::check::{Breach, promise};
use crate::model::fact::Fact;
use crate::model::members::Member;

pub(super) fn observe(situation: &Situation<'_>, visits: &Visits, fact: &Fact<'_>) -> Breach {
    let Fact::Commanded(leader, Command::Request { request, .. }) = *fact else { return Ok(()) };
    if !is_sleep(request) || situation.is_in_doubt {
        return Ok(());
    }
    let Some(sleeper) = situation.member(&target(request)) else { return Ok(()) };
    situation.group_of(sleeper).try_for_each(|member| {
        let kept = situation.clocks.keep(situation.model, leader, member);
        promise(kept != Kept::Yes, "E3", || {
            let [sleeper, member] = [sleeper, member].map(Member::label);
            format!("{sleeper} was put to sleep while the annotations of {member} keep it awake")
        })?;
        is_unused(situation, visits, leader, [sleeper, member])?;
        has_stopped_if_it_must(situation, [sleeper, member])
    })
}

fn is_sleep(request: &Request) -> bool {
    let Verb::Patch { patch, .. } = &request.verb else { return false };
    patch["spec"]["replicas"] == 0 || patch["spec"]["suspend"] == true
}

fn is_unused(
    situation: &Situation<'_>,
    visits: &Visits,
    leader: u32,
    [sleeper, member]: [&Member; 2],
) -> Breach {
    let model = situation.model;
    let [sleeper, name] = [sleeper, member].map(Member::label);
    let open = visits.open.values().filter(|it| it.member == member.name && it.has_pod);
    let mut carriers = open.filter(|it| it.is_use()).filter_map(|it| it.process);
    promise(!carriers.any(|process| is_in_touch(model, leader, process)), "E4", || {
        format!("{sleeper} was put to sleep under an open connection to {name}")
    })?;
    let uses = visits.served.iter().filter(|((_, used), _)| *used == member.name);
    for (&(process, _), served) in uses {
        let allowance = if process == leader { Duration::ZERO } else { REPORTING };
        let unused_for = model.now - served.until;
        let counts = was_heard(model, leader, process, served.until)
            && !visits.is_waived(member, served.began);
        promise(!counts || unused_for + allowance >= member.idle * 98 / 100, "E4", || {
            format!("{sleeper} was put to sleep {unused_for:.1?} after the last use of {name}")
        })?;
    }
    Ok(())
}

fn has_stopped_if_it_must(situation: &Situation<'_>, [sleeper, member]: [&Member; 2]) -> Breach {
    let model = situation.model;
    let runs = member.is_up(model) || member.runs_a_job(model) || !member.pods(model).is_empty();
    if !situation.is_calm() || !runs {
        return Ok(());
    }
    let [name, other] = [sleeper, member].map(Member::label);
    promise(member.kind != Kind::CronJob || sleeper.kind == Kind::CronJob, "E4", || {
        format!("{name} was put to sleep while a Job of {other} runs, or could begin")
    })?;
    promise(!member.needs(sleeper), "E5", || {
        format!("{name} was put to sleep before {other}, which needs it, has stopped")
    })
}
