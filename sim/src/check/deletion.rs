//! F6: what ebb may touch.

use ebb_core::api::{Kind, Name, Verb};

use super::witness::target;
use super::{Moment, Verdict, Witness, require};
use crate::world::Scene;

pub(super) fn only_on_a_direct_read(_: &Witness, scene: &Scene, moment: &Moment<'_>) -> Verdict {
    let &Moment::Writing(request, case) = moment else { return Ok(()) };
    if !matches!(request.verb, Verb::Delete { .. }) {
        return Ok(());
    }
    let disowned = case.is_none_or(|case| case.told.disowned.is_some());
    require(disowned, || {
        format!(
            "{} {} was deleted without a read that showed its Function gone",
            request.kind,
            target(request)
        )
    })?;
    let owner = scene
        .api
        .get(request.kind, &target(request))
        .and_then(|object| object.metadata.labels.get("functionNamespace"));
    let watched = owner.is_none_or(|owner| scene.watches(owner));
    require(watched || case.is_some(), || {
        format!(
            "{} {} was deleted, and is of an unwatched namespace",
            request.kind,
            target(request)
        )
    })
}

pub(super) fn only_what_is_ebbs_and_in_sight(
    witness: &Witness,
    scene: &Scene,
    moment: &Moment<'_>,
) -> Verdict {
    let (case, destroys) = match *moment {
        Moment::Writing(request, Some(case)) => {
            let watched = scene.watches(&case.function.namespace);
            require(watched, || {
                format!("a {} of {case} was written, in an unwatched namespace", request.kind)
            })?;
            if let Verb::Patch { patch, .. } = &request.verb {
                let guarded = patch["metadata"]["resourceVersion"].is_string();
                require(guarded, || {
                    format!("the {} of {case} was patched with no precondition", request.kind)
                })?;
                // A fence only cancels ebb's own earlier write.
                if patch["metadata"]["annotations"]["ebb/fence"].is_string() {
                    return Ok(());
                }
            }
            let undecodable =
                case.told.is_ours() && case.told.policy.is_none() && case.told.disowned.is_none();
            require(!undecodable, || {
                format!(
                    "the {} of {case} was written, though its Function is undecodable",
                    request.kind
                )
            })?;
            (case, matches!(request.verb, Verb::Delete { .. }))
        }
        Moment::Scaling { case, from, to } => (case, to < from),
        _ => return Ok(()),
    };
    let broken = [Kind::Function, Kind::Service, Kind::Deployment, Kind::Pod]
        .into_iter()
        .find(|&kind| destroys && !witness.feed(kind, case).open);
    broken.map_or(Ok(()), |kind| {
        Err(format!("{case} was deleted or scaled down with no watch on {}", kind.plural()))
    })
}

pub(super) fn is_fissions(finalizer: &Name) -> bool {
    &**finalizer == "fission.io/function-cleanup"
}

pub(super) fn only_fissions_finalizer(_: &Witness, _: &Scene, moment: &Moment<'_>) -> Verdict {
    let &Moment::Landed(change, ..) = moment else { return Ok(()) };
    let Some(before) = &change.before else { return Ok(()) };
    let kept = |finalizer: &&Name| {
        change.after.as_ref().is_some_and(|it| it.metadata.finalizers.contains(finalizer))
    };
    let mut removed = before.metadata.finalizers.iter().filter(|finalizer| !kept(finalizer));
    let deleting = before.metadata.deletion_timestamp.is_some();
    require(removed.all(|finalizer| deleting && is_fissions(finalizer)), || {
        format!("ebb took a finalizer off {} {} that it should have left", change.kind, change.name)
    })
}
