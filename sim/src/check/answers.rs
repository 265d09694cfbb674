//! Checks that each caller gets one timely and true answer (promises F5 and F8).

use ebb_core::api::Kind;
use ebb_core::{Answer, Reason};

use super::allowance::{ELECTION_WAIT, drift};
use super::case::Policy;
use super::updates::has_failed_update;
use super::{Case, History, Moment, OpenCall, Process, Verdict, require};
use crate::model::fact::{Stage, replicas};

use crate::model::{Model, pod_at, workload_at};

const FLOODS_MAX: usize = 8;

pub(super) fn once_and_in_time(history: &History, model: &Model, moment: &Moment<'_>) -> Verdict {
    match moment {
        Moment::Answered(_, None, answer) => {
            Err(format!("a caller who was not waiting got {answer:?}"))
        }
        Moment::Tick => history.processes.values().try_for_each(|by| {
            by.calls.values().try_for_each(|call| is_not_overdue(history, model, by, call))
        }),
        _ => Ok(()),
    }
}

fn is_not_overdue(history: &History, model: &Model, by: &Process, call: &OpenCall) -> Verdict {
    let case = call.case.map(|index| &history.cases.all[index]);
    let slack = history.slack(model);
    let name = || case.map_or("an unknown function".to_owned(), ToString::to_string);
    let calm = history.faults_end_at(model, by, case);
    // The leader's own time-out runs from when the call reaches it.
    let delayed = call.for_the_leader && calm > call.arrived;
    let patience = call.patience + ELECTION_WAIT * delayed.into();
    // A pause keeps ebb from answering at the deadline.
    let late = model.now - (call.arrived + patience + drift(model, patience)).max(calm);
    require(late <= slack, || {
        format!("a caller of {} still waits {late:.1?} after its deadline", name())
    })?;

    // In a group, a request may wait for another member. C4 says how long one may wait for a slot.
    let case = case.filter(|it| !it.is_in_environment && !model.ever_scaled.contains(&it.workload));
    // ebb gives out no Service that it has yet to repair.
    let Some(case) = case.filter(|case| case.truth.settled && !case.truth.edits.service) else {
        return Ok(());
    };
    let listening = if call.by_gateway {
        model.endpoints(&case.workload).filter_map(|pod| pod.listens_at).max()
    } else {
        None
    };
    let since = [call.arrived, calm, case.truth.changed_at].into_iter().chain(listening).max();
    let late = model.now - since.unwrap_or_default();
    require(late <= slack || !can_serve(model, case), || {
        format!("a caller of {case} still waits {late:.1?} after it could be served")
    })
}

/// A follower passes on the leader's answer, whatever the call. By itself it only says that there is no
/// leader or no room, or gives an address once it has long had no leader.
pub(super) fn as_the_leader_says(history: &History, model: &Model, moment: &Moment<'_>) -> Verdict {
    let &Moment::Answered(by, Some(call), answer) = moment else { return Ok(()) };
    match answer {
        Answer::Failed(cause) if cause.reason == Reason::NoLeader => {
            let calm = history.faults_end_at(model, by, None);
            require(call.from_peer || calm >= call.arrived, || {
                "with no fault, a caller was told that no replica leads".into()
            })
        }
        _ if !call.for_the_leader || by.leads() || by.reply.as_ref() == Some(answer) => Ok(()),
        Answer::Failed(it) if matches!(it.reason, Reason::Unavailable | Reason::Overloaded) => {
            Ok(())
        }
        Answer::Address(_) if by.reports.is_orphaned(model.now) => Ok(()),
        // A leader that steps down still settles what it had begun to store, and L4 judges that.
        Answer::Lease(_) | Answer::Done if call.was_taken => Ok(()),
        _ => Err(format!("a follower answered {answer:?} without the leader")),
    }
}

pub(super) fn truthfully(history: &History, model: &Model, moment: &Moment<'_>) -> Verdict {
    let &Moment::Answered(by, Some(call), answer) = moment else { return Ok(()) };
    let Some(case) = call.case.map(|index| &history.cases.all[index]) else {
        return require(!matches!(answer, Answer::Target(_)), || {
            "the gateway let in a request that it should have refused".into()
        });
    };
    match answer {
        // The rest was judged when the leader gave it.
        Answer::Address(address) if by.reply.as_ref() == Some(answer) => is_its_own(case, address),
        _ if by.reply.as_ref() == Some(answer) => Ok(()),
        Answer::Address(address) => leads_to_a_lasting_pod(by, model, case, address),
        Answer::Target(target) => match pod_at(&target.address) {
            Some((pod, _)) => is_a_lasting_pod(by, model, case, pod),
            None => leads_to_a_lasting_pod(by, model, case, target.address.trim_end_matches(":80")),
        },
        Answer::Failed(cause) if cause.reason == Reason::NotFound => {
            let watched = by.serves(model, &case.function.namespace);
            let existed =
                watched && case.truth.ours_since.is_some_and(|since| since < call.arrived);
            let old_news =
                by.told(case).ours.is_some_and(|(ours, since)| !ours && since >= call.arrived);
            require(!existed || old_news, || {
                format!("a caller was told that {case} does not exist")
            })
        }
        _ => Ok(()),
    }
}

fn is_its_own(case: &Case, address: &str) -> Verdict {
    require(workload_at(address) == case.workload, || {
        format!("a caller of {case} got the address {address}")
    })
}

fn leads_to_a_lasting_pod(by: &Process, model: &Model, case: &Case, address: &str) -> Verdict {
    is_its_own(case, address)?;
    is_in_no_doubt(by, model, case)?;
    // ebb cannot know what others have just done, but must know what it has done itself.
    let service = case.truth.versions.get(&Kind::Service).copied();
    let excused = service > Some(by.watch(Kind::Service, case).position)
        || (!has_put_to_sleep(by, model, case) && is_behind(by, model, case));
    require(excused || can_serve(model, case), || {
        format!("the address of {case} was given out with no lasting pod behind it")
    })
}

fn is_a_lasting_pod(by: &Process, model: &Model, case: &Case, id: u64) -> Verdict {
    is_in_no_doubt(by, model, case)?;
    let name = format!("{}-{id}", case.workload.name);
    require(!by.left.contains(name.as_str()), || {
        format!("a request for {case} was sent to a terminating pod")
    })?;
    let pod = model
        .fleets
        .get(&case.workload)
        .and_then(|fleet| fleet.pods.iter().find(|pod| pod.id == id));
    let emptied = model.api.get(Kind::Deployment, &case.workload).map(replicas) == Some(0);
    let lasts = !emptied && pod.is_some_and(|pod| pod.is_healthy(model.now) && !pod.doomed);
    // After a wake, a watch that lags shows old pods and not new ones, and the controller vouches for those.
    let excused = is_behind(by, model, case)
        && (!has_put_to_sleep(by, model, case) || can_serve(model, case));
    require(lasts || excused, || {
        format!(
            "a request for {case} was sent to a pod that is being scaled away, or is not its own"
        )
    })
}

fn has_put_to_sleep(by: &Process, model: &Model, case: &Case) -> bool {
    case.truth.put_to_sleep && by.knows_of_scale_down(model.now, case)
}

fn is_in_no_doubt(by: &Process, model: &Model, case: &Case) -> Verdict {
    let in_doubt = case.is_emptying(model) && by.knows_of_scale_down(model.now, case);
    require(!in_doubt, || {
        format!("the address of {case} was given out while a scale-down could still land")
    })
}

/// When all is quiet, a function whose pods can start serves, however invalid it or its neighbours
/// are, and one whose pods cannot says why without a time-out.
pub(super) fn whatever_can_start_serves(
    history: &History,
    model: &Model,
    moment: &Moment<'_>,
) -> Verdict {
    let &Moment::Answered(by, Some(&OpenCall { case: Some(index), .. }), Answer::Failed(cause)) =
        moment
    else {
        return Ok(());
    };
    let case = &history.cases.all[index];
    let policy = model
        .api
        .get(Kind::Function, &case.function)
        .and_then(|function| Policy::read(&function.spec));
    if case.truth.replicas.is_none() || !by.told(case).is_ours() {
        return Ok(());
    }
    let deployment = model.api.get(Kind::Deployment, &case.workload);
    let (Some(Stage::Probing), Some(policy), Some(deployment)) =
        (history.stage, policy, deployment)
    else {
        return Ok(());
    };
    let fair = match model.prospect(deployment) {
        // The caller may first have had to wait for an update to fail.
        Ok(start) if has_failed_update(deployment) => {
            start + model.longest_start() + history.slack(model) >= policy.start_timeout
        }
        Ok(start) => start + history.slack(model) >= policy.start_timeout,
        Err(failure) if failure.may_pass() => true,
        Err(_) => {
            cause.reason != Reason::StartTimedOut || model.longest_start() >= policy.start_timeout
        }
    };
    require(fair, || format!("with no fault left, a caller of {case} got {cause}"))
}

/// A function with no other request finds room, unless many functions are flooded at once.
pub(super) fn each_function_gets_its_share(_: &History, _: &Model, moment: &Moment<'_>) -> Verdict {
    let &Moment::Answered(by, Some(call), Answer::Failed(cause)) = moment else { return Ok(()) };
    let Some(told) = call.case.map(|index| &by.told[index]) else { return Ok(()) };
    let is_refused = cause.reason == Reason::Overloaded && by.reply.is_none();
    let busy = || by.told.iter().filter(|it| it.waiting + it.carrying > 0).count();
    require(!is_refused || told.waiting + told.carrying > 1 || busy() >= FLOODS_MAX, || {
        "a function's only request was refused for want of room".into()
    })
}

fn can_serve(model: &Model, case: &Case) -> bool {
    model.api.get(Kind::Deployment, &case.workload).map(replicas) > Some(0)
        && model.endpoints(&case.workload).any(|pod| !pod.doomed)
}

/// Whether something has happened to a function that ebb has yet to be told.
fn is_behind(by: &Process, model: &Model, case: &Case) -> bool {
    let unreported = model.fleets.get(&case.workload).is_some_and(|fleet| {
        fleet.sync_pending || fleet.pods.iter().any(|pod| pod.doomed && pod.is_ready())
    });
    unreported
        || case
            .truth
            .versions
            .iter()
            .any(|(&kind, &version)| version > by.watch(kind, case).position)
}
