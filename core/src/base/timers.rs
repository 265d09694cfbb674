//! Keeps every deadline of the core in one ordered structure, so that nothing has to poll or scan.

use super::{Deadlines, Key};
use crate::CallId;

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
    Discovery,
    Holdings,
    LeaseWarnings,
    Linger,
    Drain,
}

pub(crate) type Timers = Deadlines<Timer>;
