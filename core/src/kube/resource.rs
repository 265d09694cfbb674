//! Names what one reflector watches.

use super::Event;
use crate::api::{Kind, Name, Object, ObjectName, Request, Verb};

/// A kind, either with its label selector or without. The two are watched and stored apart, so a
/// source that sees only its own objects is not affected by one that sees all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Resource {
    pub(super) kind: Kind,
    is_unfiltered: bool,
}

impl From<Kind> for Resource {
    fn from(kind: Kind) -> Self {
        Self { kind, is_unfiltered: false }
    }
}

impl Resource {
    /// All objects of the kind. Their changes arrive as [`Event::Unfiltered`].
    pub(crate) fn unfiltered(kind: Kind) -> Self {
        Self { kind, is_unfiltered: true }
    }

    pub(crate) fn request(self, namespace: Option<Name>, verb: Verb) -> Request {
        Request { unfiltered: self.is_unfiltered, ..Request::new(self.kind, namespace, verb) }
    }

    pub(super) fn of(request: &Request) -> Self {
        Self { kind: request.kind, is_unfiltered: request.unfiltered }
    }

    pub(super) fn selector(self) -> Option<(&'static str, &'static str)> {
        if self.is_unfiltered { None } else { self.kind.selector() }
    }

    pub(super) fn changed(self, object: Object) -> Event {
        if self.is_unfiltered {
            Event::Unfiltered(self.kind, object.name(), Some(object))
        } else {
            Event::Changed(self.kind, object)
        }
    }

    pub(super) fn gone(self, name: ObjectName) -> Event {
        if self.is_unfiltered {
            Event::Unfiltered(self.kind, name, None)
        } else {
            Event::Gone(self.kind, name)
        }
    }
}
