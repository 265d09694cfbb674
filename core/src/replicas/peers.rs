//! The followers, as the leader knows them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::api::Name;
use crate::{Time, Traffic};

/// A replica that has been silent for this long is presumed dead.
const SILENCE: Duration = Duration::from_secs(12);
/// An older confirmation does not count, since a follower that hears nothing reopens in the end.
const FRESH: Duration = Duration::from_secs(2);
const PEERS_MAX: usize = 100;

#[derive(Default)]
pub(crate) struct Peers {
    /// When each last reported, and the tickets that it then confirmed.
    known: BTreeMap<Name, (Time, BTreeSet<u64>)>,
    /// Until then there may be live replicas that have not been heard.
    unsure_until: Time,
    /// When a follower that has since fallen silent was last heard.
    last_of_the_lost: Option<Time>,
}

impl Peers {
    /// Follows a takeover or a freeze. A replica that is never heard after it may have requests open.
    pub(crate) fn doubt(&mut self, now: Time) {
        (self.unsure_until, self.last_of_the_lost) = (now + SILENCE, Some(now));
    }

    /// Returns false if there is no room for it.
    pub(crate) fn hear(&mut self, now: Time, report: &Traffic) -> bool {
        self.last_of_the_lost = self.lost_at(now);
        self.known.retain(|name, (heard, _)| *name != report.replica && now - *heard < SILENCE);
        let (room, used) = (self.known.len() < PEERS_MAX, BTreeSet::from_iter(&report.used));
        if !room {
            self.doubt(now);
        } else if !report.leaving {
            let quiet = report.closed.iter().filter(|(function, _)| !used.contains(function));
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
        let mut peers = Peers::default();
        let mut hear = |number: usize| {
            let (replica, closed) = (number.to_string().into(), vec![(Default::default(), 7)]);
            let heard = peers.hear(Time::ZERO, &Traffic { replica, closed, ..Traffic::default() });
            (heard, peers.all_confirm(Time::ZERO, 7))
        };
        assert!((0..100).all(|number| hear(number) == (true, true)));
        assert_eq!(hear(100), (false, false));
    }
}
