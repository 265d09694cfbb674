//! What the leader knows of its followers: which of them are alive, and which workloads they have paused.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::api::Name;
use crate::{FollowerReport, Time};

/// A replica that has been silent for this long is presumed dead.
const SILENCE: Duration = Duration::from_secs(12);
/// An older confirmation does not count, because a follower that hears nothing resumes in the end.
const FRESH: Duration = Duration::from_secs(2);
const FOLLOWERS_MAX: usize = 100;

#[derive(Default)]
pub(crate) struct Followers {
    /// When each last reported, and the tickets that it then confirmed.
    known: BTreeMap<Name, (Time, BTreeSet<u64>)>,
    /// Until then there may be live replicas that have not been heard.
    unsure_until: Time,
    /// When a follower that has since fallen silent was last heard.
    last_of_the_lost: Option<Time>,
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
        self.known.retain(|name, (heard, _)| *name != report.replica && now - *heard < SILENCE);
        let room = self.known.len() < FOLLOWERS_MAX;
        let used = BTreeSet::from_iter(&report.used);
        if !room {
            self.doubt(now);
        } else if !report.leaving {
            let quiet = report.paused.iter().filter(|(function, _)| !used.contains(function));
            self.known
                .insert(report.replica.clone(), (now, quiet.map(|(_, ticket)| *ticket).collect()));
        }
        room
    }

    /// When the last follower fell silent. If it lives, it may have had requests open since.
    pub(crate) fn lost_at(&self, now: Time) -> Option<Time> {
        let silent =
            self.known.values().map(|&(heard, _)| heard).filter(|&heard| now - heard >= SILENCE);
        silent.max().max(self.last_of_the_lost)
    }

    pub(super) fn identities(&self) -> impl Iterator<Item = &Name> {
        self.known.keys()
    }

    pub(crate) fn any_is_heard(&self, now: Time) -> bool {
        self.known.values().any(|(heard, _)| now - *heard < FRESH)
    }

    /// Whether every live replica has said that it has no request, and will send none.
    pub(crate) fn all_confirm(&self, now: Time, ticket: u64) -> bool {
        let mut live = self.known.values().filter(|(heard, _)| now - *heard < SILENCE);
        now >= self.unsure_until
            && live.all(|(heard, tickets)| now - *heard < FRESH && tickets.contains(&ticket))
    }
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
