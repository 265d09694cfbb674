use std::collections::BTreeMap;

use crate::api::{Name, ObjectName};
use crate::base::Key;
use crate::cluster::Priority;

/// Who waits to send a request.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Ticket {
    Workload(Key),
    Lookup(ObjectName),
    Release(ObjectName),
    /// A workload's pod, by name and UID.
    DrainedPod(Key, Name, Name),
    PodEvents,
}

/// The line for the API budget: by priority, then by arrival. Nobody stands in it twice.
#[derive(Default)]
pub(super) struct Queue {
    line: BTreeMap<(Priority, u64), Ticket>,
    places: BTreeMap<Ticket, (Priority, u64)>,
    arrivals: u64,
}

impl Queue {
    /// Joins, moves within or leaves the line.
    pub(super) fn set(&mut self, ticket: Ticket, priority: Option<Priority>) {
        if self.places.get(&ticket).map(|&(held, _)| held) == priority {
            return;
        }
        if let Some(place) = self.places.remove(&ticket) {
            self.line.remove(&place);
        }
        if let Some(priority) = priority {
            self.arrivals += 1;
            self.places.insert(ticket.clone(), (priority, self.arrivals));
            self.line.insert((priority, self.arrivals), ticket);
        }
    }

    pub(super) fn first(&self) -> Option<Priority> {
        self.line.first_key_value().map(|(&(priority, _), _)| priority)
    }

    pub(super) fn pop(&mut self) -> Option<Ticket> {
        let (_, ticket) = self.line.pop_first()?;
        self.places.remove(&ticket);
        Some(ticket)
    }
}
