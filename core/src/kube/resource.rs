//! Names what one reflector watches.

use super::Event;
use super::discovery::Discovery;
use crate::api::{Kind, Name, Object, ObjectName, Request, Verb};

/// A kind, either with its label selector or without. The two are watched and stored apart, so a
/// source that sees only its own objects is not affected by one that sees all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Resource {
    pub(super) kind: Kind,
    is_unfiltered: bool,
    discovered: Option<DiscoveredKind>,
}

/// Stands for a kind that [`Kube`](super::Kube) has found by discovery.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct DiscoveredKind(pub(super) u8);

impl From<DiscoveredKind> for Resource {
    fn from(kind: DiscoveredKind) -> Self {
        Self { discovered: Some(kind), ..Kind::Discovered.into() }
    }
}

impl From<Kind> for Resource {
    fn from(kind: Kind) -> Self {
        Self { kind, is_unfiltered: false, discovered: None }
    }
}

impl Resource {
    /// All objects of the kind. Their changes arrive as [`Event::Unfiltered`].
    pub(crate) fn unfiltered(kind: Kind) -> Self {
        Self { is_unfiltered: true, ..kind.into() }
    }

    pub(crate) fn request(self, namespace: Option<Name>, verb: Verb) -> Request {
        Request { unfiltered: self.is_unfiltered, ..Request::new(self.kind, namespace, verb) }
    }

    pub(super) fn of(request: &Request, discovery: &Discovery) -> Self {
        let discovered = request.discovered.as_ref().and_then(|it| discovery.kind_of(it));
        Self { kind: request.kind, is_unfiltered: request.unfiltered, discovered }
    }

    /// The same as [`Self::request`], for a kind that may have been discovered.
    pub(super) fn described_request(
        self,
        discovery: &Discovery,
        namespace: Option<Name>,
        verb: Verb,
    ) -> Request {
        let discovered = self.discovered.map(|kind| discovery.describe(kind).clone());
        Request { discovered, ..self.request(namespace, verb) }
    }

    pub(super) fn selector(self) -> Option<(&'static str, &'static str)> {
        if self.is_unfiltered { None } else { self.kind.selector() }
    }

    pub(super) fn changed(self, object: Object) -> Event {
        if let Some(kind) = self.discovered {
            Event::Leased(kind, object.name(), Some(object))
        } else if self.is_unfiltered {
            Event::Unfiltered(self.kind, object.name(), Some(object))
        } else {
            Event::Changed(self.kind, object)
        }
    }

    pub(super) fn gone(self, name: ObjectName) -> Event {
        if let Some(kind) = self.discovered {
            Event::Leased(kind, name, None)
        } else if self.is_unfiltered {
            Event::Unfiltered(self.kind, name, None)
        } else {
            Event::Gone(self.kind, name)
        }
    }
}
