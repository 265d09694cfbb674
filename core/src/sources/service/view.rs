//! The watches of this source, and how far they can be trusted.

use crate::ServicesConfig;
use crate::api::{Kind, Name};
use crate::base::Env;
use crate::context::Context;
use crate::kube::{Freshness, Kube, Resource};

/// Without these, ebb can neither relay a connection nor wake a workload.
const ESSENTIAL: [Kind; 5] =
    [Kind::Service, Kind::Deployment, Kind::StatefulSet, Kind::Pod, Kind::EndpointSlice];
/// These can only be a reason to [refuse](super::refusal) a Service, or to put off a sleep.
const FOR_REFUSALS: [Kind; 4] =
    [Kind::HorizontalPodAutoscaler, Kind::NetworkPolicy, Kind::Ingress, Kind::CronJob];

/// How well ebb knows one namespace.
#[derive(Clone, Copy)]
pub(super) struct View {
    pub(super) essential: Freshness,
    /// ebb takes no Service into its path, and puts nothing to sleep, unless this is current too.
    pub(super) whole: Freshness,
}

impl View {
    /// A followed namespace is not wholly current until ebb has claimed it.
    pub(super) fn of(cx: &Context, namespace: &str) -> Self {
        let mut view = Self::of_watches(cx, namespace);
        if cx.namespaces.lacks_claim(namespace) {
            view.whole = view.whole.min(Freshness::Stale);
        }
        view
    }

    pub(super) fn of_watches(cx: &Context, namespace: &str) -> Self {
        let freshness = |least: Freshness, &kind: &Kind| {
            least.min(cx.kube.freshness(Resource::unfiltered(kind), namespace))
        };
        let essential = ESSENTIAL.iter().fold(Freshness::Current, freshness);
        let of_membership = cx.namespaces.freshness(&cx.kube, namespace);
        Self { essential, whole: FOR_REFUSALS.iter().fold(essential.min(of_membership), freshness) }
    }
}

/// Starts the watches of the namespaces that are named.
pub(super) fn watch_named(env: &mut Env, kube: &mut Kube, config: &ServicesConfig) {
    named(config).for_each(|namespace| watch(env, kube, namespace));
}

pub(super) fn watch(env: &mut Env, kube: &mut Kube, namespace: &str) {
    let namespace = (!namespace.is_empty()).then(|| Name::from(namespace));
    all_kinds().for_each(|kind| kube.watch(env, kind, namespace.clone()));
}

pub(super) fn unwatch(env: &mut Env, kube: &mut Kube, namespace: &str) {
    all_kinds().for_each(|kind| kube.unwatch(env, kind, Some(namespace)));
}

/// Whether some list that ebb needs at its start has neither arrived nor failed.
pub(super) fn is_listing(cx: &Context, config: &ServicesConfig) -> bool {
    cx.namespaces.is_starting()
        || named(config)
            .any(|namespace| all_kinds().any(|kind| cx.kube.is_listing(kind, namespace)))
}

/// Why some watch of the namespace fails.
pub(super) fn error<'a>(kube: &'a Kube, namespace: &str) -> Option<&'a str> {
    all_kinds().find_map(|kind| kube.error(kind, namespace))
}

/// Why none of the named namespaces has been listed.
pub(super) fn error_everywhere<'a>(cx: &'a Context, config: &ServicesConfig) -> Option<&'a str> {
    if named(config).any(|namespace| View::of(cx, namespace).essential > Freshness::Unlisted) {
        return None;
    }
    named(config).find_map(|namespace| error(&cx.kube, namespace))
}

/// A namespace whose EndpointSlices may have changed unseen. Any port could be in use there.
/// It is `""` if ebb cannot tell which namespaces may have such slices.
pub(super) fn unsure_of_ports<'a>(cx: &'a Context, config: &'a ServicesConfig) -> Option<&'a str> {
    let Some(claimed) = cx.namespaces.claimed(&cx.kube) else { return Some("") };
    let slices = Resource::unfiltered(Kind::EndpointSlice);
    let mut all = named(config).chain(claimed.iter().map(|it| &**it));
    all.find(|namespace| cx.kube.freshness(slices, namespace) < Freshness::Current)
}

/// The namespaces that are named in the settings, where `""` stands for all.
fn named(config: &ServicesConfig) -> impl Iterator<Item = &str> {
    let listed = config.namespaces.iter().flatten().map(|namespace| &**namespace);
    listed.chain(config.namespaces.is_none().then_some(""))
}

fn all_kinds() -> impl Iterator<Item = Resource> {
    ESSENTIAL.into_iter().chain(FOR_REFUSALS).map(Resource::unfiltered)
}
