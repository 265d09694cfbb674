//! Writes a warning Event on each object whose lease is about to run out.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use crate::Time;
use crate::api::{ApiResource, Kind, Name, ObjectName, Request};
use crate::base::{Deadlines, Env, Timer};
use crate::context::Context;
use crate::kube::{EventBody, Priority};

/// With a shorter term, nobody could act on a warning.
const TERM_MIN: Duration = Duration::from_secs(60);
const LEAD_MAX: Duration = Duration::from_secs(12 * 3600);
/// The lease clock may stand, so a lease that is nearly over is looked at this often.
const RECHECK_MIN: Duration = Duration::from_secs(1);
/// Further Events are dropped.
const QUEUED_MAX: usize = 10_000;

#[derive(Default)]
pub(crate) struct Warnings {
    /// When each live lease that holds something may next be nearly over.
    reviews: Deadlines<Name>,
    nearly_over: BTreeSet<Name>,
    queued: VecDeque<Request>,
}

impl Warnings {
    /// A client renews about three times a term, so one that has a quarter left has missed two renewals.
    pub(crate) fn is_nearly_over(term: Duration, left: Duration) -> bool {
        left <= lead(term)
    }

    pub(crate) fn poll_lease_to_review(&mut self, now: Time) -> Option<Name> {
        self.reviews.pop_due(now)
    }

    /// Takes a live lease's term and the time that it has left. This returns true if its objects must be warned now.
    pub(crate) fn review(
        &mut self,
        now: Time,
        lease: &Name,
        term: Duration,
        left: Duration,
    ) -> bool {
        if Self::is_nearly_over(term, left) {
            self.reviews.set(lease, Some(now + left.max(RECHECK_MIN)));
            self.nearly_over.insert(lease.clone()) && term >= TERM_MIN
        } else {
            self.reviews.set(lease, Some(now + (left - lead(term)).max(term / 100)));
            self.nearly_over.remove(lease);
            false
        }
    }

    pub(crate) fn forget(&mut self, lease: &Name) {
        self.reviews.set(lease, None);
        self.nearly_over.remove(lease);
    }

    pub(crate) fn warn(
        &mut self,
        env: &Env,
        (kind, name, uid): (&ApiResource, &ObjectName, &Name),
        message: &str,
    ) {
        if self.queued.len() < QUEUED_MAX {
            let verb = EventBody::warning("LeaseEnding", message).about_any(env, kind, name, uid);
            self.queued.push_back(Request::new(
                Kind::Event,
                Some(EventBody::namespace_for(name)),
                verb,
            ));
        }
    }

    /// Each Event is sent once, whatever comes of it.
    pub(crate) fn send_requests(&mut self, cx: &mut Context) {
        if !cx.role.writes() {
            *self = Self::default();
        }
        let now = cx.env.now;
        while cx.kube.room_at(now, Priority::Report) == Some(now)
            && let Some(request) = self.queued.pop_front()
        {
            cx.kube.send(&mut cx.env, request);
        }
        let room_at = self.queued.front().and_then(|_| cx.kube.room_at(now, Priority::Report));
        cx.env
            .timers
            .set(Timer::LeaseWarnings, room_at.into_iter().chain(self.reviews.next()).min());
    }
}

fn lead(term: Duration) -> Duration {
    (term / 4).min(LEAD_MAX)
}
