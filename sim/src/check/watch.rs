//! Tracks the resource version up to which a list and its watch have been delivered to a process.

use ebb_core::api::{Outcome, Response};

#[derive(Clone, Copy, Default)]
pub(super) struct Watch {
    pub(super) open: bool,
    /// Every change up to this version has been delivered.
    pub(super) position: u64,
    listing: Option<u64>,
}

impl Watch {
    pub(super) fn on_response(&mut self, response: &Response) {
        let reached = match response {
            Response::Page { version, next } => {
                return self.listing = next.is_none().then_some(version.0);
            }
            Response::Watching => return self.open = true,
            Response::Present(object) | Response::Deleted(object) if self.open => {
                Some(object.metadata.resource_version.0)
            }
            Response::Bookmark(version) => Some(version.0),
            Response::Done(outcome) => {
                self.open = false;
                let listed = self.listing.take();
                if matches!(outcome, Outcome::Applied(_)) { listed } else { None }
            }
            _ => None,
        };
        self.position = self.position.max(reached.unwrap_or(0));
    }
}
