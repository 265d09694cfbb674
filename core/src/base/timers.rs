use std::collections::{BTreeMap, BTreeSet};

use super::{Key, Time};
use crate::CallId;

/// Whom a deadline belongs to. Each has one at most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Timer {
    Handshake,
    Feed(usize),
    Problems,
    Thaw,
    Budget,
    Workload(Key),
    Caller(CallId),
    Visit(CallId),
    Leases,
    LeaseCaller(CallId),
    LeaseEvents,
    Instances,
    Pat(Key),
    PatCaller(CallId),
    PatBudget,
    Election,
    Report,
    Relay(CallId),
    Closings,
    Finalizers,
    PodEvents,
    Linger,
    Drain,
}

/// Every deadline of the core, in order.
#[derive(Default)]
pub(crate) struct Timers {
    queue: BTreeSet<(Time, Timer)>,
    deadlines: BTreeMap<Timer, Time>,
}

impl Timers {
    pub(crate) fn set(&mut self, timer: Timer, deadline: Option<Time>) {
        let previous = match deadline {
            Some(deadline) => self.deadlines.insert(timer, deadline),
            None => self.deadlines.remove(&timer),
        };
        if previous == deadline {
            return;
        }
        if let Some(previous) = previous {
            self.queue.remove(&(previous, timer));
        }
        if let Some(deadline) = deadline {
            self.queue.insert((deadline, timer));
        }
    }

    pub(crate) fn next(&self) -> Option<Time> {
        self.queue.first().map(|&(deadline, _)| deadline)
    }

    pub(crate) fn pop_due(&mut self, now: Time) -> Option<Timer> {
        let &(_, timer) = self.queue.first().filter(|&&(deadline, _)| deadline <= now)?;
        self.set(timer, None);
        Some(timer)
    }
}
