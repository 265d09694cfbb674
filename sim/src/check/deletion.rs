//! Checks that ebb changes and deletes only the objects that it may (promise F6).

use ebb_core::api::{Kind, Name, ObjectName, Request, Verb};

use super::history::target;
use super::{History, Moment, Verdict, require};
use crate::model::Model;

pub(super) fn only_on_a_direct_read(_: &History, model: &Model, moment: &Moment<'_>) -> Verdict {
    let &Moment::Writing(by, request, Some(case)) = moment else { return Ok(()) };
    let deletes = matches!(request.verb, Verb::Delete { .. });
    let is_useless = request.kind == Kind::HorizontalPodAutoscaler
        && (by.told(case).policy.is_some_and(|policy| policy.has_fixed_scale)
            || model.ever_scaled.contains(&case.workload));
    require(!deletes || is_useless || by.told(case).disowned.is_some(), || {
        let kind = request.kind;
        let name = target(request);
        format!("{kind} {name} was deleted without a read that showed its Function gone")
    })
}

/// An object that no Function of this world has ever had is judged by its labels.
pub(super) fn only_orphans_among_strangers(
    _: &History,
    model: &Model,
    moment: &Moment<'_>,
) -> Verdict {
    // W3 says what may be written to the objects around a managed Service.
    let &Moment::Writing(by, request @ Request { unfiltered: false, .. }, None) = moment else {
        return Ok(());
    };
    let kind = request.kind;
    let name = target(request);
    // L5 and P2 say when Functions and Pats may go, and W3 what may be written to a Namespace.
    let is_workloads = !matches!(kind, Kind::Function | Kind::Event | Kind::Pat | Kind::Namespace);
    let object = if is_workloads { model.api.get(kind, &name) } else { None };
    let Some(object) = object else {
        return require(kind != Kind::Function || model.has_ever_watched(&name.namespace), || {
            format!("Function {name} was written, in an unwatched namespace")
        });
    };
    let label = |key| object.metadata.labels.get(key).map(String::as_str);
    let (Some("container"), Some(namespace), Some(function), Some(uid)) =
        ["executorType", "functionNamespace", "functionName", "functionUid"].map(label).into()
    else {
        return Err(format!("{kind} {name} was written, and is no function's"));
    };
    require(model.has_ever_watched(namespace), || {
        format!("{kind} {name} was written, and is of an unwatched namespace")
    })?;
    if !matches!(request.verb, Verb::Delete { .. }) {
        return Ok(());
    }
    let function = ObjectName::new(namespace, function);
    require(by.reads.get(&function).is_some_and(|live| live.as_deref() != Some(uid)), || {
        format!("{kind} {name} was taken for an orphan with no read of Function {function}")
    })
}

pub(super) fn only_what_is_ebbs_and_in_sight(
    _: &History,
    model: &Model,
    moment: &Moment<'_>,
) -> Verdict {
    let (by, case, destroys) = match *moment {
        Moment::Writing(by, request, Some(case)) => {
            let watched = model.has_ever_watched(&case.function.namespace);
            require(watched, || {
                format!("a {} of {case} was written, in an unwatched namespace", request.kind)
            })?;
            if let Verb::Patch { patch, .. } = &request.verb {
                let precondition =
                    if request.kind == Kind::Pod { "uid" } else { "resourceVersion" };
                let guarded = patch["metadata"][precondition].is_string();
                require(guarded, || {
                    format!("the {} of {case} was patched with no precondition", request.kind)
                })?;
                // A fence only cancels ebb's own earlier write.
                if patch["metadata"]["annotations"]["ebb/fence"].is_string() {
                    return Ok(());
                }
            }
            let told = by.told(case);
            let undecodable = told.is_ours() && told.policy.is_none() && told.disowned.is_none();
            require(!undecodable, || {
                format!(
                    "the {} of {case} was written, though its Function is undecodable",
                    request.kind
                )
            })?;
            (by, case, matches!(request.verb, Verb::Delete { .. }))
        }
        Moment::Scaling { by, case, from, to } => (by, case, to < from),
        _ => return Ok(()),
    };
    let broken = [Kind::Function, Kind::Service, Kind::Deployment, Kind::Pod]
        .into_iter()
        .find(|&kind| destroys && !by.watch(kind, case).open);
    broken.map_or(Ok(()), |kind| {
        Err(format!("{case} was deleted or scaled down with no watch on {}", kind.plural()))
    })
}

pub(super) fn is_fissions(finalizer: &Name) -> bool {
    &**finalizer == "fission.io/function-cleanup"
}

pub(super) fn only_fissions_finalizer(_: &History, _: &Model, moment: &Moment<'_>) -> Verdict {
    let &Moment::Landed(_, change, _) = moment else { return Ok(()) };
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
