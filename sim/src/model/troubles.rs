//! Records what each fault can delay, and until when. The checker allows ebb to be late in those things alone.

use std::collections::BTreeMap;

use ebb_core::Time;
use ebb_core::api::{Kind, Name, ObjectName, Request, Verb};

/// What a fault can delay.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Scope {
    /// All that needs the API server, which includes the election.
    Api,
    /// Every function.
    Functions,
    /// The functions that are in a namespace, or whose objects are.
    Namespace(Name),
    /// The function that has this name, or whose objects have.
    Object(ObjectName),
    /// Leases, and so also openYuanrong's jobs and Pats.
    Leases,
    Pats,
    /// All that one process of ebb's does.
    Process(u32),
}

impl Scope {
    /// What depends on the objects of a kind, or of all kinds.
    pub(crate) fn of_kind(kind: Option<Kind>) -> Self {
        match kind {
            None | Some(Kind::Lease) => Self::Api,
            Some(Kind::Pat) => Self::Pats,
            Some(Kind::Discovered | Kind::LeaseFence | Kind::LeaseTable) => Self::Leases,
            Some(_) => Self::Functions,
        }
    }

    pub(crate) fn of_object(kind: Kind, name: &ObjectName) -> Self {
        match kind {
            Kind::Lease | Kind::Pat | Kind::Discovered | Kind::LeaseFence | Kind::LeaseTable => {
                Self::of_kind(Some(kind))
            }
            Kind::Secret | Kind::ConfigMap => Self::Namespace(name.namespace.clone()),
            _ => Self::Object(name.clone()),
        }
    }

    pub(crate) fn of_request(request: &Request) -> Self {
        match (&request.namespace, request.name(), Self::of_kind(Some(request.kind))) {
            _ if request.verb == Verb::Release => Self::Api,
            (Some(namespace), Some(name), _) => {
                Self::of_object(request.kind, &ObjectName::new(namespace.clone(), name))
            }
            (Some(namespace), None, Self::Functions) => Self::Namespace(namespace.clone()),
            (.., wider) => wider,
        }
    }
}

#[derive(Default)]
pub(crate) struct Troubles(BTreeMap<Scope, Time>);

impl Troubles {
    pub(crate) fn add(&mut self, scope: Scope, until: Time) {
        let end = self.0.entry(scope).or_default();
        *end = until.max(*end);
    }

    /// When the last injected fault in these scopes stops having an effect.
    pub(crate) fn end(&self, scopes: impl IntoIterator<Item = Scope>) -> Time {
        scopes.into_iter().filter_map(|scope| self.0.get(&scope).copied()).max().unwrap_or_default()
    }

    /// The same for each scope that `fits`.
    pub(crate) fn end_where(&self, fits: impl Fn(&Scope) -> bool) -> Time {
        let ends = self.0.iter().filter(|(scope, _)| fits(scope));
        ends.map(|(_, &end)| end).max().unwrap_or_default()
    }
}
