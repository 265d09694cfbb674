//! F5 and F8: what callers are told.

use ebb_core::api::Kind;
use ebb_core::{Answer, Reason};

use super::case::Policy;
use super::{Case, Moment, OpenCall, Verdict, Witness, require};
use crate::fact::{Stage, replicas};
use crate::scenario::PodFailure;
use crate::world::{Scene, pod_at, workload_at};

pub(super) fn once_and_in_time(witness: &Witness, scene: &Scene, moment: &Moment<'_>) -> Verdict {
    match moment {
        Moment::Answered(None, answer) => {
            Err(format!("a caller who was not waiting got {answer:?}"))
        }
        Moment::Tick => witness.calls.values().try_for_each(|call| {
            let (case, slack) =
                (call.case.map(|index| &witness.cases[index]), witness.slack(scene));
            let name = || case.map_or("an unknown function".to_owned(), ToString::to_string);
            // A pause keeps ebb from answering at the deadline.
            let late = scene.now - (call.arrived + call.patience).max(scene.calm_from);
            require(late <= slack, || {
                format!("a caller of {} still waits {late:.1?} after its deadline", name())
            })?;

            let Some(case) =
                case.filter(|case| case.truth.settled && case.truth.meddled_at.is_none())
            else {
                return Ok(());
            };
            let listening = scene
                .endpoints(&case.workload)
                .filter(|_| call.by_gateway)
                .filter_map(|pod| pod.listens_at)
                .max();
            let since = [call.arrived, scene.calm_from, case.truth.changed_at]
                .into_iter()
                .chain(listening)
                .max();
            let late = scene.now - since.unwrap_or_default();
            require(late <= slack || !can_serve(scene, case), || {
                format!("a caller of {case} still waits {late:.1?} after it could be served")
            })
        }),
        _ => Ok(()),
    }
}

pub(super) fn truthfully(witness: &Witness, scene: &Scene, moment: &Moment<'_>) -> Verdict {
    let &Moment::Answered(Some(call), answer) = moment else { return Ok(()) };
    let Some(case) = call.case.map(|index| &witness.cases[index]) else {
        return require(!matches!(answer, Answer::Target(_)), || {
            "the gateway let in a request that it should have refused".into()
        });
    };
    match answer {
        Answer::Address(address) => leads_to_a_lasting_pod(witness, scene, case, address),
        Answer::Target(target) => match pod_at(&target.address) {
            Some((pod, _)) => is_a_lasting_pod(witness, scene, case, pod),
            None => {
                leads_to_a_lasting_pod(witness, scene, case, target.address.trim_end_matches(":80"))
            }
        },
        Answer::Failed(cause) if cause.reason == Reason::NotFound => {
            let watched = scene.watches(&case.function.namespace);
            let existed =
                watched && case.truth.ours_since.is_some_and(|since| since < call.arrived);
            let old_news =
                case.told.ours.is_some_and(|(ours, since)| !ours && since >= call.arrived);
            require(!existed || old_news, || {
                format!("a caller was told that {case} does not exist")
            })
        }
        _ => Ok(()),
    }
}

fn leads_to_a_lasting_pod(witness: &Witness, scene: &Scene, case: &Case, address: &str) -> Verdict {
    require(workload_at(address) == case.workload, || {
        format!("a caller of {case} got the address {address}")
    })?;
    is_in_no_doubt(scene, case)?;
    // ebb cannot know what others have just done, but must know what it has done itself.
    let service = case.truth.versions.get(&Kind::Service).copied();
    let excused = service > Some(witness.feed(Kind::Service, case).position)
        || (!case.truth.put_to_sleep && is_behind(witness, scene, case));
    require(excused || can_serve(scene, case), || {
        format!("the address of {case} was given out with no lasting pod behind it")
    })
}

fn is_a_lasting_pod(witness: &Witness, scene: &Scene, case: &Case, id: u64) -> Verdict {
    is_in_no_doubt(scene, case)?;
    let name = format!("{}-{id}", case.workload.name);
    require(!witness.left.contains(name.as_str()), || {
        format!("a request for {case} was sent to a terminating pod")
    })?;
    let pod = scene
        .fleets
        .get(&case.workload)
        .and_then(|fleet| fleet.pods.iter().find(|pod| pod.id == id));
    let emptied = scene.api.get(Kind::Deployment, &case.workload).map(replicas) == Some(0);
    let lasts = !emptied && pod.is_some_and(|pod| pod.is_ready() && !pod.doomed);
    // After a wake, a watch that lags shows old pods and not new ones, and the controller vouches for those.
    let excused =
        is_behind(witness, scene, case) && (!case.truth.put_to_sleep || can_serve(scene, case));
    require(lasts || excused, || {
        format!(
            "a request for {case} was sent to a pod that is being scaled away, or is not its own"
        )
    })
}

fn is_in_no_doubt(scene: &Scene, case: &Case) -> Verdict {
    let version =
        scene.api.get(Kind::Deployment, &case.workload).map(|it| it.metadata.resource_version);
    let in_doubt = version.is_some_and(|version| case.told.emptying_at.contains(&version));
    require(!in_doubt, || {
        format!("the address of {case} was given out while a scale-down could still land")
    })
}

/// When all is quiet, a function whose pods can start serves, however invalid it or its neighbours
/// are, and one whose pods cannot says why without a time-out.
pub(super) fn whatever_can_start_serves(
    witness: &Witness,
    scene: &Scene,
    moment: &Moment<'_>,
) -> Verdict {
    let &Moment::Answered(Some(&OpenCall { case: Some(index), .. }), Answer::Failed(cause)) =
        moment
    else {
        return Ok(());
    };
    let case = &witness.cases[index];
    let policy = scene
        .api
        .get(Kind::Function, &case.function)
        .and_then(|function| Policy::read(&function.spec));
    let deployment = scene
        .api
        .get(Kind::Deployment, &case.workload)
        .filter(|_| case.truth.replicas.is_some() && case.told.is_ours());
    let (Some(Stage::Probing), Some(policy), Some(deployment)) =
        (witness.stage, policy, deployment)
    else {
        return Ok(());
    };
    let fair = match scene.prospect(deployment) {
        Ok(start) => start + witness.slack(scene) >= policy.start_timeout,
        Err(PodFailure::Unschedulable) => true,
        Err(_) => {
            cause.reason != Reason::StartTimedOut || scene.longest_start() >= policy.start_timeout
        }
    };
    require(fair, || format!("with no fault left, a caller of {case} got {cause}"))
}

fn can_serve(scene: &Scene, case: &Case) -> bool {
    scene.api.get(Kind::Deployment, &case.workload).map(replicas) > Some(0)
        && scene.endpoints(&case.workload).any(|pod| !pod.doomed)
}

/// Whether something has happened to a function that ebb has yet to be told.
fn is_behind(witness: &Witness, scene: &Scene, case: &Case) -> bool {
    let unreported = scene.fleets.get(&case.workload).is_some_and(|fleet| {
        fleet.sync_pending || fleet.pods.iter().any(|pod| pod.doomed && pod.is_ready())
    });
    unreported
        || case
            .truth
            .versions
            .iter()
            .any(|(&kind, &version)| version > witness.feed(kind, case).position)
}
