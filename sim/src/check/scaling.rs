//! F1 to F4, and F5's wake: when the replica count may change, and when it must.

use std::time::Duration;

use ebb_core::Time;
use ebb_core::api::{Kind, Verb};

use super::allowance::{REPORTING, SILENCE, drift};
use super::{Case, Moment, Process, Verdict, Witness, require};
use crate::world::Scene;

/// Judged when the write is sent: a use that ebb has yet to hear of cannot stop it.
pub(super) fn never_early(_: &Witness, scene: &Scene, moment: &Moment<'_>) -> Verdict {
    let &Moment::Scaling { by, case, from, to } = moment else { return Ok(()) };
    let (Some(policy), told) = (by.told(case).policy.filter(|_| to < from), by.told(case)) else {
        return Ok(());
    };
    let idle = scene.now - told.used_at;
    require(idle >= policy.idle, || {
        format!("{case} was scaled down {idle:.1?} after its last use, within its idle time")
    })?;
    require(told.waiting == 0, || format!("{case} was scaled down while a caller waited"))?;
    require(told.carrying == 0, || {
        format!("{case} was scaled down while the gateway carried a request to it")
    })?;

    let seen = by.feed(Kind::Pod, case).position;
    let pods = scene.fleets.get(&case.workload).into_iter().flat_map(|fleet| &fleet.pods);
    let pods = pods.filter(|pod| pod.is_starting() && pod.id <= seen).map(|pod| pod.created);
    let began = pods.chain(told.starting.map(|since| since.min(case.truth.transition_at))).max();
    let given = began.map_or(policy.start_timeout, |began| scene.now - began);
    require(given >= policy.start_timeout, || {
        format!("{case} was scaled down after only {given:.1?} of starting")
    })
}

/// A leader must ask before it scales down, so it answers for each replica that it cannot presume dead.
pub(super) fn never_under_a_follower(
    witness: &Witness,
    scene: &Scene,
    moment: &Moment<'_>,
) -> Verdict {
    let &Moment::Scaling { by, case, from, to } = moment else { return Ok(()) };
    if to > from || !scene.replicated {
        return Ok(());
    }
    let led = scene.now - by.leads_since.unwrap_or(scene.now);
    require(led >= SILENCE, || {
        format!("{case} was scaled down by a leader that had listened for only {led:.1?}")
    })?;
    witness.processes.values().filter(|it| it.id != by.id).try_for_each(|follower| {
        let heard = by.reports.heard.get(&follower.id).filter(|(at, _)| scene.now - *at < SILENCE);
        if heard.is_none() && !follower.reports.is_joining(scene.now) {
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
        let idle = scene.now - until;
        require(idle >= policy.idle, || {
            format!("{case} was scaled down {idle:.1?} after its last request on a follower")
        })
    })
}

/// A pod skips its drain hook only if no request that the hook would save can be in it.
pub(super) fn hurries_only_drained_pods(
    witness: &Witness,
    scene: &Scene,
    moment: &Moment<'_>,
) -> Verdict {
    let &Moment::Writing(by, request, Some(case)) = moment else { return Ok(()) };
    if !matches!(request.verb, Verb::DeleteWithin { .. }) {
        return Ok(());
    }
    require(!scene.config.routers, || {
        format!("a pod of {case} was hurried, though routers may have requests in it")
    })?;
    require(by.told(case).lowering_was_sent, || {
        format!("a pod of {case} was hurried with no scale-down")
    })?;
    let is_heard = |process: &&Process| {
        let heard = by.reports.heard.get(&process.id);
        process.id == by.id || heard.is_some_and(|&(at, _)| scene.now - at < REPORTING * 2)
    };
    let mut known = witness.processes.values().filter(is_heard);
    require(case.truth.replicas != Some(0) || known.all(|it| it.told(case).carrying == 0), || {
        format!("a pod of {case} was hurried while the gateway carried a request to it")
    })
}

/// Judged when the write lands, so that one which lands late counts too. A former leader's is exempt.
pub(super) fn never_under_a_router(_: &Witness, scene: &Scene, moment: &Moment<'_>) -> Verdict {
    let &Moment::Landed(Some(by), change, Some(case)) = moment else { return Ok(()) };
    let age = scene.now - by.told(case).address_at;
    let early =
        change.scaling().is_some_and(|(_, to)| to == 0) && age < scene.config.router_address_ttl;
    require(!early, || format!("{case} went to zero {age:.1?} after its address was given out"))
}

pub(super) fn never_late(witness: &Witness, scene: &Scene, moment: &Moment<'_>) -> Verdict {
    let (Moment::Tick, Some(leader)) = (moment, witness.leader()) else { return Ok(()) };
    let slack = witness.slack(scene) + REPORTING * scene.replicated.into();
    witness.cases.all.iter().try_for_each(|case| {
        let deadline = latest_deadline(witness, scene, leader, case);
        let late = deadline.map_or(Duration::ZERO, |deadline| scene.now - deadline);
        require(late <= slack, || format!("{case} is still up {late:.1?} after its deadline"))
    })
}

/// By when a function above its minimum must have been scaled down, on the most lenient reading.
fn latest_deadline(
    witness: &Witness,
    scene: &Scene,
    leader: &Process,
    case: &Case,
) -> Option<Time> {
    let (truth, told) = (&case.truth, leader.told(case));
    let (policy, min) = (told.policy?, told.settled_min()?);
    if truth.replicas? <= min || told.waiting + told.carrying > 0 || truth.ours_since.is_none() {
        return None;
    }
    // Someone has taken away the HPA, and with it an invalid Function's minimum.
    if min > 0 && leader.lacks_autoscaler(case) {
        return None;
    }
    let calm = witness.calm_for(scene, leader, Some(case));
    let confirmed = calm.max(witness.calm_for_confirmations(scene));
    // In a fault, ebb may take what it cannot see for a use.
    let mut used = told.perhaps_used_at.max(calm);
    if truth.transition_at < calm {
        used = used.max(truth.changed_at);
    }
    let idle = used + policy.idle;
    // What the HPA adds to a function that is resting at its minimum is the HPA's.
    if min > 0
        && (told.lowering_sent || truth.replicas_since.max(confirmed) >= told.used_at + policy.idle)
    {
        return None;
    }
    let routers = if min == 0 {
        told.perhaps_address_at + scene.config.router_address_ttl
    } else {
        Time::ZERO
    };
    let starting =
        if truth.settled { Time::ZERO } else { used.max(truth.changed_at) + policy.start_timeout };
    let deadline = idle.max(routers).max(starting);
    Some((deadline + drift(scene, deadline - used)).max(truth.changed_at).max(confirmed))
}

pub(super) fn only_to_the_minimum(_: &Witness, _: &Scene, moment: &Moment<'_>) -> Verdict {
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
            require(from > 0 || told.entitled, || {
                format!("{case} was woken though nothing asked for it")
            })
        }
        Moment::Landed(Some(by), change, Some(case)) => {
            let again = change.scaling().is_some_and(|(from, to)| 0 < to && to < from)
                && by.told(case).lowering_landed;
            require(!again, || format!("{case} was lowered twice between two uses"))
        }
        _ => Ok(()),
    }
}

/// Also after its callers have left, and after a former leader's scale-down has landed.
pub(super) fn wakes_at_once(witness: &Witness, scene: &Scene, moment: &Moment<'_>) -> Verdict {
    if !matches!(moment, Moment::Tick) {
        return Ok(());
    }
    let cases = || witness.cases.all.iter().filter(|case| case.truth.replicas == Some(0));
    let mut all = witness.processes.values().flat_map(|by| cases().map(move |case| (by, case)));
    all.try_for_each(|(by, case)| {
        let told = by.told(case);
        let held = || {
            let calls = by.calls.values().filter(|it| it.by_gateway && it.case == Some(case.index));
            calls.map(|call| call.arrived).max().map(|at| at.max(case.truth.replicas_since))
        };
        let (Some(since), Some(policy)) = (told.owed_since.max(held()), told.policy) else {
            return Ok(());
        };
        let calm = witness.calm_for(scene, by, Some(case));
        let calm = calm.max(case.truth.edits.count_contested_until());
        // A wake that faults have held up for its whole time-out is dropped, and a call that a
        // follower took during one may never have reached a leader.
        let lasts = if by.leads() { policy.start_timeout.min(policy.idle) } else { Duration::ZERO };
        let dropped = calm > since + lasts && held().is_none();
        let late = scene.now - since.max(calm);
        let known = case.truth.ours_since.is_some_and(|ours| ours <= since);
        require(!known || dropped || late <= witness.slack(scene), || {
            format!("{case} is still asleep {late:.1?} after it was wanted")
        })
    })
}
