//! Keeps every deadline of the core in one ordered structure, so that nothing has to poll or scan.

use std::collections::{BTreeMap, BTreeSet};

use super::Key;
use crate::{CallId, Time};

/// Names a deadline. A timer has at most one, and timers that are due together fire in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Timer {
    VersionCheck,
    Reflector(Key),
    Problems,
    CatchUpAfterFreeze,
    Budget,
    Workload(Key),
    Caller(CallId),
    Request(CallId),
    Leases,
    LeaseCaller(CallId),
    Frontend,
    LeaseEvents,
    Instances,
    Pat(Key),
    PatCaller(CallId),
    PatBudget,
    Election,
    Report,
    Relay(CallId),
    Pauses,
    Finalizers,
    PodEvents,
    Service(Key),
    ServiceWorkload(Key),
    ServicePort(u16),
    ServicePauses,
    ServiceRelays,
    ServiceBudget,
    ServiceDrain,
    Namespaces,
    Linger,
    Drain,
}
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
        let &(deadline, timer) = self.queue.first()?;
        if deadline > now {
            return None;
        }
        self.set(timer, None);
        Some(timer)
    }
}
