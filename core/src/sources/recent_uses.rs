//! Remembers the last few uses of a workload, so that `ebb why` can say who woke it and who keeps it awake.

use std::time::Duration;

use crate::{Client, Time, UseReport};

const ENTRIES_MAX: usize = 5;
/// Uses that come closer together than this are one burst.
const GAP_SHORTEST: Duration = Duration::from_millis(800);
/// A follower reports a use up to half a second late.
const REPORTING_JITTER: Duration = Duration::from_millis(600);
/// After so many similar gaps in a row, a client counts as regular.
const REGULAR_AFTER: u32 = 3;

/// The entries are in no order.
#[derive(Default)]
pub(super) struct RecentUses(Vec<Entry>);

struct Entry {
    client: Client,
    last: Time,
    woke_it: bool,
    /// The time between the last two uses, and how many gaps in a row have been like it.
    gap: Duration,
    similar_gaps: u32,
}

impl RecentUses {
    pub(super) fn record(&mut self, now: Time, client: Client, wakes_it: bool) {
        if client.address.is_none() {
            return;
        }
        if let Some(entry) = self.0.iter_mut().find(|it| is_same_use(&it.client, &client)) {
            entry.client.address = client.address;
            entry.woke_it |= wakes_it;
            return entry.on_repeat(now);
        }
        let entry =
            Entry { client, last: now, woke_it: wakes_it, gap: Duration::ZERO, similar_gaps: 0 };
        // A monitor must not be pushed out by the many different requests between two of its own.
        let worth = |it: &&mut Entry| {
            let has_stopped = now - it.last > it.gap * 2;
            (it.woke_it, if has_stopped { 0 } else { it.similar_gaps }, it.last)
        };
        if self.0.len() < ENTRIES_MAX {
            self.0.reserve_exact(1);
            self.0.push(entry);
        } else if let Some(least) = self.0.iter_mut().min_by_key(worth) {
            *least = entry;
        }
    }

    /// The workload is going to sleep.
    pub(super) fn forget_wake(&mut self) {
        self.0.iter_mut().for_each(|entry| entry.woke_it = false);
    }

    pub(super) fn report(&self, now: Time) -> Vec<UseReport> {
        let mut entries = Vec::from_iter(&self.0);
        entries.sort_by_key(|entry| now - entry.last);
        entries.into_iter().map(|entry| entry.report(now)).collect()
    }
}

impl Entry {
    fn on_repeat(&mut self, now: Time) {
        let gap = now - std::mem::replace(&mut self.last, now);
        let is_similar = gap.abs_diff(self.gap) <= self.gap / 5 + REPORTING_JITTER;
        self.similar_gaps = match gap {
            _ if gap < GAP_SHORTEST => 0,
            _ if is_similar => self.similar_gaps.saturating_add(1),
            _ => 1,
        };
        self.gap = gap;
    }

    fn report(&self, now: Time) -> UseReport {
        let request = self.client.request.as_ref();
        let rounded_gap = (self.gap + Duration::from_millis(500)).as_secs();
        UseReport {
            source: self.client.address,
            method: request.map(|it| it.method.clone()),
            path: request.map(|it| it.path.clone()),
            agent: request.map(|it| it.agent.clone()),
            seconds_ago: (now - self.last).as_secs(),
            woke_it: self.woke_it,
            every_seconds: (self.similar_gaps >= REGULAR_AFTER).then_some(rounded_gap),
        }
    }
}

/// A monitor calls from many addresses, and an ingress controller hides them all.
fn is_same_use(left: &Client, right: &Client) -> bool {
    left.request == right.request && (left.request.is_some() || left.address == right.address)
}
