//! Says what this source watches for the Functions of each namespace.

use std::collections::BTreeSet;

use crate::Config;
use crate::api::{Kind, Name};
use crate::context::Context;
use crate::kube::Resource;

/// The kinds that are watched from the start, each with its namespace. `None` stands for all namespaces.
pub(crate) fn watches(config: &Config) -> BTreeSet<(Kind, Option<Name>)> {
    match &config.namespaces {
        None => needed_by(config, None).collect(),
        Some(named) => named.iter().flat_map(|it| needed_by(config, Some(it))).collect(),
    }
}

/// Starts the watches of a namespace that has joined.
pub(crate) fn watch(cx: &mut Context, namespace: &Name) {
    for (kind, place) in needed_by(&cx.config, Some(namespace)) {
        cx.kube.watch(&mut cx.env, kind, place);
    }
}

/// Stops those of one that has left. The Functions of `default` may run in a namespace that has Functions
/// of its own, and the two then share some watches.
pub(super) fn unwatch(cx: &mut Context, namespace: &Name) {
    let sharers = [Name::from("default"), cx.config.workload_namespace(namespace).clone()];
    let sharers = sharers.iter().filter(|it| cx.watches_functions(it));
    let kept = BTreeSet::from_iter(sharers.flat_map(|it| needed_by(&cx.config, Some(it))));
    for (kind, place) in needed_by(&cx.config, Some(namespace)).filter(|it| !kept.contains(it)) {
        cx.kube.unwatch(&mut cx.env, kind, place.as_deref());
        if kind == Kind::HorizontalPodAutoscaler
            && place.as_ref().is_some_and(|it| !cx.watches_services(it))
        {
            cx.kube.unwatch(&mut cx.env, Resource::unfiltered(kind), place.as_deref());
        }
    }
}

/// ebb looks at other people's HPAs only where a Function asks to be scaled on its requests.
pub(super) fn watch_other_autoscalers(cx: &mut Context, namespace: &Name) {
    let resource = Resource::unfiltered(Kind::HorizontalPodAutoscaler);
    if !cx.kube.is_watched(resource, namespace) {
        cx.kube.watch(&mut cx.env, resource, Some(namespace.clone()));
    }
}

fn needed_by(
    config: &Config,
    namespace: Option<&Name>,
) -> impl Iterator<Item = (Kind, Option<Name>)> + use<> {
    let of_objects = namespace.map(|namespace| config.workload_namespace(namespace));
    let beside_functions =
        [Kind::Function, Kind::Secret, Kind::ConfigMap].map(|kind| (kind, namespace.cloned()));
    let objects = [Kind::Service, Kind::Deployment, Kind::HorizontalPodAutoscaler, Kind::Pod];
    beside_functions.into_iter().chain(objects.map(|kind| (kind, of_objects.cloned())))
}
