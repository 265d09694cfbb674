//! The reports between a follower and the leader. What one says is never read: it is taken to hold
//! every use that the follower has seen, and the leader is held to that.

use std::collections::BTreeMap;
use std::time::Duration;

use ebb_core::api::RequestId;
use ebb_core::{CallId, Time};

/// A follower that has had no orders for this long serves by itself.
const ORPHANED_AFTER: Duration = Duration::from_secs(10);
/// LeaderReply that take longer count for nothing.
const REPORT_TIMEOUT: Duration = Duration::from_secs(2);

/// The uses of functions on a follower, by case.
#[derive(Clone, Default)]
pub(super) struct Report {
    pub(super) sent: Time,
    pub(super) uses: BTreeMap<usize, Use>,
}

/// With no time, a follower may report the function and need not.
#[derive(Clone, Copy, Default)]
pub(super) struct Use {
    pub(super) at: Option<Time>,
    /// When its address was last given out, for want of a leader.
    pub(super) address_at: Option<Time>,
}

#[derive(Default)]
pub(super) struct Reports {
    /// A follower's: the uses that no leader has acknowledged, and the report that is on its way.
    pending: BTreeMap<usize, Use>,
    sent: Option<(RequestId, Time)>,
    last: Report,
    /// When it last had orders, led or started, and since when it has had orders without a break.
    in_touch: Time,
    obeys_since: Option<Time>,
    /// A leader's: the reports that have reached its socket, each with its sender.
    pub(super) unread: BTreeMap<CallId, (u32, Report)>,
    /// When it last heard each follower, and when that report was sent.
    pub(super) heard: BTreeMap<u32, (Time, Time)>,
}

impl Reports {
    /// Follows a start, or a time as the leader.
    pub(super) fn begin(&mut self, in_touch: Time) {
        self.in_touch = in_touch;
        self.obeys_since = None;
    }

    pub(super) fn note(&mut self, case: usize, new: Use) {
        let held = self.pending.entry(case).or_default();
        *held = Use { at: held.at.max(new.at), address_at: held.address_at.max(new.address_at) };
    }

    /// Removes and returns the uses that no leader is known to have heard of.
    pub(super) fn take_pending(&mut self) -> BTreeMap<usize, Use> {
        if self.sent.take().is_some() {
            self.last.uses.clone().into_iter().for_each(|(case, it)| self.note(case, it));
        }
        std::mem::take(&mut self.pending)
    }

    pub(super) fn on_sent(&mut self, now: Time, id: RequestId) {
        self.last = Report { sent: now, uses: self.take_pending() };
        self.sent = Some((id, now));
    }

    pub(super) fn in_flight(&self) -> Option<&Report> {
        self.sent.map(|_| &self.last)
    }

    /// The follower has given up on a relay, so orders that still come count for nothing.
    pub(super) fn on_given_up(&mut self, id: RequestId) {
        if self.sent.is_some_and(|(open, _)| open == id) {
            self.pending = self.take_pending();
        }
    }

    pub(super) fn on_orders(&mut self, now: Time, id: RequestId) {
        let timely = self.sent.take_if(|(open, sent)| *open == id && now - *sent < REPORT_TIMEOUT);
        let Some((_, sent)) = timely else { return };
        if self.obeys_since.is_none() || self.is_orphaned(now) {
            self.obeys_since = Some(now);
        }
        self.in_touch = sent;
    }

    pub(super) fn is_orphaned(&self, now: Time) -> bool {
        now - self.in_touch >= ORPHANED_AFTER
    }

    /// Whether it has been in touch with a leader ever since that moment.
    pub(super) fn has_obeyed_since(&self, moment: Time, now: Time) -> bool {
        !self.is_orphaned(now) && self.obeys_since.is_some_and(|since| since <= moment)
    }

    /// Whether it is new, and must hold requests until the leader knows of it.
    pub(super) fn is_joining(&self, now: Time) -> bool {
        self.obeys_since.is_none() && !self.is_orphaned(now)
    }
}
