//! Lets a reconcile ask whether moments have passed, and be run again at the first that has not.

use std::time::Duration;

use crate::Time;

pub(super) struct Deadlines {
    pub(super) now: Time,
    pub(super) next: Option<Time>,
}

impl Deadlines {
    pub(super) fn new(now: Time) -> Self {
        Self { now, next: None }
    }

    pub(super) fn has_passed(&mut self, moment: Time) -> bool {
        self.wake_at(Some(moment));
        moment <= self.now
    }

    /// Whether something that has been true `since` a moment has been so for this long.
    pub(super) fn has_lasted(&mut self, since: Option<Time>, span: Duration) -> bool {
        since.is_some_and(|since| self.has_passed(since + span))
    }

    pub(super) fn wake_at(&mut self, moment: Option<Time>) {
        if let Some(moment) = moment
            && moment > self.now
            && moment != Time::NEVER
        {
            self.next = Some(self.next.map_or(moment, |next| next.min(moment)));
        }
    }
}

/// Keeps `since` at the moment from which a condition has held without a break.
pub(super) fn track(since: &mut Option<Time>, now: Time, holds: bool) {
    *since = if holds { Some(since.unwrap_or(now)) } else { None };
}
