//! Checks when the replica count may change, and when it must (promises F1 to F5).

use std::time::Duration;

use ebb_core::Time;
use ebb_core::api::{Kind, Verb};

use super::allowance::{REPORTING, SILENCE, drift};
use super::{Case, History, Moment, Process, Verdict, require};
use crate::model::Model;

/// Judged when the write is sent: a use that ebb has yet to hear of cannot stop it.
pub(super) fn never_early(_: &History, model: &Model, moment: &Moment<'_>) -> Verdict {
    let &Moment::Scaling { by, case, from, to } = moment else { return Ok(()) };
    let told = by.told(case);
    let policy = match told.policy {
        Some(policy) if to < from && !case.is_in_environment => policy,
        _ => return Ok(()),
    };
    let idle = model.now - told.used_at;
    require(idle >= policy.idle, || {
        format!("{case} was scaled down {idle:.1?} after its last use, within its idle time")
    })?;
    require(told.waiting == 0, || format!("{case} was scaled down while a caller waited"))?;
    require(told.carrying == 0, || {
        format!("{case} was scaled down while the gateway carried a request to it")
    })?;

    let seen = by.watch(Kind::Pod, case).position;
    let pods = model.fleets.get(&case.workload).into_iter().flat_map(|fleet| &fleet.pods);
    let pods = pods.filter(|pod| pod.is_starting() && pod.id <= seen).map(|pod| pod.created);
    let began = pods.chain(told.starting.map(|since| since.min(case.truth.transition_at))).max();
    let given = began.map_or(policy.start_timeout, |began| model.now - began);
    require(given >= policy.start_timeout, || {
        format!("{case} was scaled down after only {given:.1?} of starting")
    })
}

/// A leader must ask before it scales down, so it answers for each replica that it cannot presume dead.
pub(super) fn never_under_a_follower(
    history: &History,
    model: &Model,
    moment: &Moment<'_>,
) -> Verdict {
    let &Moment::Scaling { by, case, from, to } = moment else { return Ok(()) };
    if to > from || !model.replicated || case.is_in_environment {
        return Ok(());
    }
    let led = model.now - by.leads_since.unwrap_or(model.now);
    require(led >= SILENCE, || {
        format!("{case} was scaled down by a leader that had listened for only {led:.1?}")
    })?;
    history.processes.values().filter(|it| it.id != by.id).try_for_each(|follower| {
        let heard = by.reports.heard.get(&follower.id).filter(|(at, _)| model.now - *at < SILENCE);
        if heard.is_none() && !follower.reports.is_joining(model.now) {
            return Ok(());
        }
        let told = follower.told(case);
        require(told.carrying == 0, || {
            format!("{case} was scaled down while a follower carried a request to it")
        })?;
        let reported = |arrived| heard.is_some_and(|&(_, sent)| arrived < sent);
        let mut held = follower.calls.values().filter(|it| it.case == Some(case.index));
        require(!held.any(|call| call.by_gateway && reported(call.arrived)), || {
            format!("{case} was scaled down while a follower held a request for it")
        })?;
        let (Some(until), Some(policy)) = (told.carried_until, by.told(case).policy) else {
            return Ok(());
        };
        let idle = model.now - until;
        require(idle >= policy.idle, || {
            format!("{case} was scaled down {idle:.1?} after its last request on a follower")
        })
    })
}

/// A pod skips its drain hook only if no request that the hook would save can be in it.
pub(super) fn hurries_only_drained_pods(
    history: &History,
    model: &Model,
    moment: &Moment<'_>,
) -> Verdict {
    let &Moment::Writing(by, request, Some(case)) = moment else { return Ok(()) };
    if !matches!(request.verb, Verb::DeleteWithin { .. }) {
        return Ok(());
    }
    require(!model.config.routers, || {
        format!("a pod of {case} was hurried, though routers may have requests in it")
    })?;
    require(by.told(case).ever_sent_scale_down, || {
        format!("a pod of {case} was hurried with no scale-down")
    })?;
    let is_heard = |process: &&Process| {
        let heard = by.reports.heard.get(&process.id);
        process.id == by.id || heard.is_some_and(|&(at, _)| model.now - at < REPORTING * 2)
    };
    let mut known = history.processes.values().filter(is_heard);
    require(case.truth.replicas != Some(0) || known.all(|it| it.told(case).carrying == 0), || {
        format!("a pod of {case} was hurried while the gateway carried a request to it")
    })
}

/// Judged when the write lands, so that one which lands late counts too. A former leader's is exempt.
pub(super) fn never_under_a_router(_: &History, model: &Model, moment: &Moment<'_>) -> Verdict {
    let &Moment::Landed(Some(by), change, Some(case)) = moment else { return Ok(()) };
    let age = model.now - by.told(case).address_at;
    let early =
        change.scaling().is_some_and(|(_, to)| to == 0) && age < model.config.router_address_ttl;
    require(!early, || format!("{case} went to zero {age:.1?} after its address was given out"))
}

pub(super) fn never_late(history: &History, model: &Model, moment: &Moment<'_>) -> Verdict {
    let (Moment::Tick, Some(leader)) = (moment, history.leader()) else { return Ok(()) };
    let slack = history.slack(model) + REPORTING * model.replicated.into();
    history.cases.all.iter().filter(|case| !case.is_in_environment).try_for_each(|case| {
        let deadline = latest_deadline(history, model, leader, case);
        let late = deadline.map_or(Duration::ZERO, |deadline| model.now - deadline);
        require(late <= slack, || format!("{case} is still up {late:.1?} after its deadline"))
    })
}

/// By when a function above its minimum must have been scaled down, on the most lenient reading.
fn latest_deadline(
    history: &History,
    model: &Model,
    leader: &Process,
    case: &Case,
) -> Option<Time> {
    let truth = &case.truth;
    let told = leader.told(case);
    let policy = told.policy?;
    let min = told.settled_min()?;
    if truth.replicas? <= min || told.waiting + told.carrying > 0 || truth.ours_since.is_none() {
        return None;
    }
    // Someone has taken away the HPA, and with it an invalid Function's minimum.
    if min > 0 && leader.lacks_autoscaler(case) {
        return None;
    }
    let calm = history.faults_end_at(model, leader, Some(case));
    let confirmed = calm.max(history.faults_end_for_confirmations(model));
    // In a fault, ebb may take what it cannot see for a use.
    let mut used = told.perhaps_used_at.max(calm);
    if truth.transition_at < calm {
        used = used.max(truth.changed_at);
    }
    let idle = used + policy.idle;
    // What the HPA adds to a function that is resting at its minimum is the HPA's.
    if min > 0
        && (told.scale_down_sent
            || truth.replicas_since.max(confirmed) >= told.used_at + policy.idle)
    {
        return None;
    }
    let routers = if min == 0 {
        told.perhaps_address_at + model.config.router_address_ttl
    } else {
        Time::ZERO
    };
    let starting =
        if truth.settled { Time::ZERO } else { used.max(truth.changed_at) + policy.start_timeout };
    let deadline = idle.max(routers).max(starting);
    Some((deadline + drift(model, deadline - used)).max(truth.changed_at).max(confirmed))
}

pub(super) fn only_to_the_minimum(_: &History, model: &Model, moment: &Moment<'_>) -> Verdict {
    match *moment {
        Moment::Scaling { by, case, from, to } => {
            let told = by.told(case);
            // An invalid Function with nothing on record, or whose HPA was taken away, has no minimum.
            let minimums = [
                told.policy.and_then(|policy| policy.min),
                told.applied_min.or(Some(0)),
                by.lacks_autoscaler(case).then_some(0),
            ];
            let fits = minimums
                .into_iter()
                .flatten()
                .any(|min| to == if to < from { min } else { min.max(1) });
            require(fits, || {
                format!("{case} was scaled from {from} to {to}, which is not its minimum")
            })?;
            require(from > 0 || told.entitled || case.is_in_environment, || {
                format!("{case} was woken though nothing asked for it")
            })
        }
        Moment::Landed(Some(by), change, Some(case))
            if !model.ever_scaled.contains(&case.workload) =>
        {
            let again = change.scaling().is_some_and(|(from, to)| 0 < to && to < from)
                && by.told(case).scale_down_applied;
            require(!again, || format!("{case} was lowered twice between two uses"))
        }
        _ => Ok(()),
    }
}

/// Also after its callers have left, and after a former leader's scale-down has landed.
pub(super) fn wakes_at_once(history: &History, model: &Model, moment: &Moment<'_>) -> Verdict {
    if !matches!(moment, Moment::Tick) {
        return Ok(());
    }
    let is_asleep = |case: &&Case| case.truth.replicas == Some(0) && !case.is_in_environment;
    let cases = || history.cases.all.iter().filter(is_asleep);
    let mut all = history.processes.values().flat_map(|by| cases().map(move |case| (by, case)));
    all.try_for_each(|(by, case)| {
        let told = by.told(case);
        let held = || {
            let calls = by.calls.values().filter(|it| it.by_gateway && it.case == Some(case.index));
            calls.map(|call| call.arrived).max().map(|at| at.max(case.truth.replicas_since))
        };
        let (Some(since), Some(policy)) = (told.owed_since.max(held()), told.policy) else {
            return Ok(());
        };
        let calm = history.faults_end_at(model, by, Some(case));
        let calm = calm.max(case.truth.edits.count_contested_until());
        // A wake that faults have held up for its whole time-out is dropped, and a call that a
        // follower took during one may never have reached a leader.
        let lasts = if by.leads() { policy.start_timeout.min(policy.idle) } else { Duration::ZERO };
        let dropped = calm > since + lasts && held().is_none();
        let late = model.now - since.max(calm);
        let known = case.truth.ours_since.is_some_and(|ours| ours <= since);
        require(!known || dropped || late <= history.slack(model), || {
            format!("{case} is still asleep {late:.1?} after it was wanted")
        })
    })
}
