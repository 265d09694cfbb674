//! F1 to F4, and F5's wake: when the replica count may change, and when it must.

use std::time::Duration;

use ebb_core::Time;
use ebb_core::api::Kind;

use super::{Case, Moment, Verdict, Witness, require};
use crate::fact::Actor;
use crate::world::Scene;

/// After someone else's edit, ebb may be backing off from repairs for this long.
const CONTEST: Duration = Duration::from_secs(900);

/// Judged when the write is sent: a use that ebb has yet to hear of cannot stop it.
pub(super) fn never_early(witness: &Witness, scene: &Scene, moment: &Moment<'_>) -> Verdict {
    let &Moment::Scaling { case, from, to } = moment else { return Ok(()) };
    let (Some(policy), told) = (case.told.policy.filter(|_| to < from), &case.told) else {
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

    let seen = witness.feed(Kind::Pod, case).position;
    let pods = scene.fleets.get(&case.workload).into_iter().flat_map(|fleet| &fleet.pods);
    let pods = pods.filter(|pod| pod.is_starting() && pod.id <= seen).map(|pod| pod.created);
    let began = pods.chain(told.starting.map(|since| since.min(case.truth.transition_at))).max();
    let given = began.map_or(policy.start_timeout, |began| scene.now - began);
    require(given >= policy.start_timeout, || {
        format!("{case} was scaled down after only {given:.1?} of starting")
    })
}

/// Judged when the write lands, so that one which lands late counts too. A dead process's is exempt.
pub(super) fn never_under_a_router(_: &Witness, scene: &Scene, moment: &Moment<'_>) -> Verdict {
    let &Moment::Landed(change, Actor::Ebb, Some(case)) = moment else { return Ok(()) };
    let age = scene.now - case.told.address_at;
    let early =
        change.scaling().is_some_and(|(_, to)| to == 0) && age < scene.config.router_address_ttl;
    require(!early, || format!("{case} went to zero {age:.1?} after its address was given out"))
}

pub(super) fn never_late(witness: &Witness, scene: &Scene, moment: &Moment<'_>) -> Verdict {
    if !matches!(moment, Moment::Tick) || witness.started.is_none() {
        return Ok(());
    }
    let slack = witness.slack(scene);
    witness.cases.iter().try_for_each(|case| {
        let late =
            latest_deadline(scene, case).map_or(Duration::ZERO, |deadline| scene.now - deadline);
        require(late <= slack, || format!("{case} is still up {late:.1?} after its deadline"))
    })
}

/// By when a function above its minimum must have been scaled down, on the most lenient reading.
fn latest_deadline(scene: &Scene, case: &Case) -> Option<Time> {
    let (Case { truth, told, .. }, policy, min) = (case, case.told.policy?, case.settled_min()?);
    if truth.replicas? <= min || told.waiting + told.carrying > 0 || truth.ours_since.is_none() {
        return None;
    }
    // Someone may have taken away the HPA, and with it an invalid Function's minimum.
    if min > 0 && truth.meddled_at.is_some() {
        return None;
    }
    // In a fault, ebb may take what it cannot see for a use.
    let mut used = told.perhaps_used_at.max(scene.calm_from);
    if truth.transition_at < scene.calm_from {
        used = used.max(truth.changed_at);
    }
    let idle = used + policy.idle;
    // What the HPA adds to a function that is resting at its minimum is the HPA's.
    if min > 0
        && (told.lowering_sent
            || truth.replicas_since.max(scene.calm_from) >= told.used_at + policy.idle)
    {
        return None;
    }
    let routers =
        if min == 0 { told.address_at + scene.config.router_address_ttl } else { Time::ZERO };
    let starting =
        if truth.settled { Time::ZERO } else { used.max(truth.changed_at) + policy.start_timeout };
    Some(idle.max(routers).max(starting).max(truth.changed_at))
}

pub(super) fn only_to_the_minimum(_: &Witness, _: &Scene, moment: &Moment<'_>) -> Verdict {
    match *moment {
        Moment::Scaling { case, from, to } => {
            let told = &case.told;
            // An invalid Function with nothing on record, or whose HPA was taken away, has no minimum.
            let minimums = [
                told.policy.and_then(|policy| policy.min),
                told.applied_min.or(Some(0)),
                case.truth.meddled_at.map(|_| 0),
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
        Moment::Landed(change, Actor::Ebb, Some(case)) => {
            let again = change.scaling().is_some_and(|(from, to)| 0 < to && to < from)
                && case.told.lowering_landed;
            require(!again, || format!("{case} was lowered twice between two uses"))
        }
        _ => Ok(()),
    }
}

/// Also after its callers have left, and after a dead process's scale-down has landed.
pub(super) fn wakes_at_once(witness: &Witness, scene: &Scene, moment: &Moment<'_>) -> Verdict {
    if !matches!(moment, Moment::Tick) {
        return Ok(());
    }
    witness.cases.iter().try_for_each(|case| {
        let (Some(since), Some(policy)) = (case.told.owed_since, case.told.policy) else {
            return Ok(());
        };
        let contested = case.truth.meddled_at.is_some_and(|meddled| since < meddled + CONTEST);
        // A wake that faults have held up for its whole time-out is dropped.
        let dropped = scene.calm_from > since + policy.start_timeout.min(policy.idle)
            && scene.calm_from > since;
        let late = scene.now - since.max(scene.calm_from);
        let asleep = case.truth.replicas == Some(0)
            && case.truth.ours_since.is_some_and(|ours| ours <= since);
        require(!asleep || contested || dropped || late <= witness.slack(scene), || {
            format!("{case} is still asleep {late:.1?} after it was wanted")
        })
    })
}
