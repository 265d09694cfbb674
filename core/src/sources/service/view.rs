//! The watches of this source, and how far they can be trusted.

use crate::ServicesConfig;
use crate::api::{Kind, Name};
use crate::base::Env;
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
    pub(super) fn of(kube: &Kube, namespace: &str) -> Self {
        let freshness = |least: Freshness, &kind: &Kind| {
            least.min(kube.freshness(Resource::unfiltered(kind), namespace))
        };
        let essential = ESSENTIAL.iter().fold(Freshness::Current, freshness);
        Self { essential, whole: FOR_REFUSALS.iter().fold(essential, freshness) }
    }
}

pub(super) fn watch(env: &mut Env, kube: &mut Kube, config: &ServicesConfig) {
    for namespace in scopes(config) {
        for kind in all_kinds() {
            let namespace = if namespace.is_empty() { None } else { Some(Name::from(namespace)) };
            kube.watch(env, Resource::unfiltered(kind), namespace);
        }
    }
}

/// Whether some first list has neither arrived nor failed.
pub(super) fn is_listing(kube: &Kube, config: &ServicesConfig) -> bool {
    scopes(config).any(|namespace| {
        all_kinds().map(Resource::unfiltered).any(|kind| {
            kube.freshness(kind, namespace) == Freshness::Unlisted
                && kube.error(kind, namespace).is_none()
        })
    })
}

/// Why some watch of the namespace fails.
pub(super) fn error<'a>(kube: &'a Kube, namespace: &str) -> Option<&'a str> {
    all_kinds().find_map(|kind| kube.error(Resource::unfiltered(kind), namespace))
}

/// Why no namespace at all has been listed.
pub(super) fn error_everywhere<'a>(kube: &'a Kube, config: &ServicesConfig) -> Option<&'a str> {
    if scopes(config).any(|namespace| View::of(kube, namespace).essential > Freshness::Unlisted) {
        return None;
    }
    scopes(config).find_map(|namespace| error(kube, namespace))
}

/// A namespace whose EndpointSlices may have changed unseen. Any port could be in use there.
pub(super) fn unsure_of_ports<'a>(kube: &Kube, config: &'a ServicesConfig) -> Option<&'a str> {
    let slices = Resource::unfiltered(Kind::EndpointSlice);
    scopes(config).find(|namespace| kube.freshness(slices, namespace) < Freshness::Current)
}

/// The watched namespaces, where `""` stands for all.
fn scopes(config: &ServicesConfig) -> impl Iterator<Item = &str> {
    let listed = config.namespaces.iter().flatten().map(|namespace| &**namespace);
    listed.chain(config.namespaces.is_none().then_some(""))
}

fn all_kinds() -> impl Iterator<Item = Kind> {
    ESSENTIAL.into_iter().chain(FOR_REFUSALS)
}
