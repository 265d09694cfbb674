//! What the leader knows of its followers: which of them are alive, and which workloads they have paused.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::api::{Name, ObjectName};
use crate::{FollowerReport, Time};

/// A replica that has been silent for this long is presumed dead.
pub(crate) const SILENCE: Duration = Duration::from_secs(12);
/// An older confirmation does not count, because a follower that hears nothing resumes in the end.
const FRESH: Duration = Duration::from_secs(2);
const FOLLOWERS_MAX: usize = 100;

#[derive(Default)]
pub(crate) struct Followers {
    known: BTreeMap<Name, Follower>,
    /// Until then there may be live replicas that have not been heard.
    unsure_until: Time,
    /// When a follower that has since fallen silent was last heard.
    last_of_the_lost: Option<Time>,
}

/// What a follower said in its last report.
struct Follower {
    heard: Time,
    /// The tickets that it confirmed.
    tickets: BTreeSet<u64>,
    open_requests: BTreeMap<ObjectName, usize>,
}

impl Follower {
    fn is_alive(&self, now: Time) -> bool {
        now - self.heard < SILENCE
    }

    fn is_fresh(&self, now: Time) -> bool {
        now - self.heard < FRESH
    }
}

impl Followers {
    /// After a takeover or a freeze there may be replicas that this one has not heard, with requests in flight.
    pub(crate) fn doubt(&mut self, now: Time) {
        self.unsure_until = now + SILENCE;
        self.last_of_the_lost = Some(now);
    }

    /// Handles a follower's report. This returns false if there is no room for another follower.
    pub(crate) fn hear(&mut self, now: Time, report: &FollowerReport) -> bool {
        self.last_of_the_lost = self.lost_at(now);
        self.known.retain(|name, follower| *name != report.replica && follower.is_alive(now));
        let room = self.known.len() < FOLLOWERS_MAX;
        if !room {
            self.doubt(now);
        } else if !report.leaving {
            let mut tickets = BTreeSet::from_iter(unused(&report.paused, &report.used));
            tickets.extend(report.services.iter().flat_map(|it| unused(&it.paused, &it.used)));
            tickets.extend(report.loads.iter().flat_map(|it| &it.drained));
            let open_requests = report.open.iter().cloned().collect();
            self.known
                .insert(report.replica.clone(), Follower { heard: now, tickets, open_requests });
        }
        room
    }

    /// How many requests the followers are carrying to a workload.
    pub(crate) fn open_requests(&self, now: Time, workload: &ObjectName) -> usize {
        let fresh = self.known.values().filter(|follower| follower.is_fresh(now));
        fresh.filter_map(|follower| follower.open_requests.get(workload)).sum()
    }

    /// When the last follower fell silent. If it lives, it may have had requests open since.
    pub(crate) fn lost_at(&self, now: Time) -> Option<Time> {
        let silent = self.known.values().filter(|follower| !follower.is_alive(now));
        silent.map(|follower| follower.heard).max().max(self.last_of_the_lost)
    }

    pub(super) fn identities(&self) -> impl Iterator<Item = &Name> {
        self.known.keys()
    }

    pub(crate) fn any_is_heard(&self, now: Time) -> bool {
        self.known.values().any(|follower| follower.is_fresh(now))
    }

    /// Whether every live replica has said that it has no request, and will send none.
    pub(crate) fn all_confirm(&self, now: Time, ticket: u64) -> bool {
        let mut live = self.known.values().filter(|follower| follower.is_alive(now));
        now >= self.unsure_until
            && live.all(|follower| follower.is_fresh(now) && follower.tickets.contains(&ticket))
    }
}

/// The tickets of the workloads that are paused, and have not been used since the last report.
fn unused(paused: &[(ObjectName, u64)], used: &[ObjectName]) -> Vec<u64> {
    let used = BTreeSet::from_iter(used);
    paused.iter().filter(|(name, _)| !used.contains(name)).map(|&(_, ticket)| ticket).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn past_a_hundred_followers_no_ticket_is_confirmed() {
        let mut peers = Followers::default();
        let mut hear = |number: usize| {
            let replica = number.to_string().into();
            let paused = vec![(Default::default(), 7)];
            let heard = peers
                .hear(Time::ZERO, &FollowerReport { replica, paused, ..FollowerReport::default() });
            (heard, peers.all_confirm(Time::ZERO, 7))
        };
        assert!((0..100).all(|number| hear(number) == (true, true)));
        assert_eq!(hear(100), (false, false));
    }
}
