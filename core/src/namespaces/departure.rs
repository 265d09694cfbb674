//! Decides when ebb may withdraw its claim on a namespace that is leaving. To do so too soon would strand
//! a workload for good, so ebb waits for late writes, and then lists the namespace once more.
//! Whoever withdraws the claim, ebb goes on watching the namespace while it may still relay a request there.

use std::time::Duration;

use crate::{Config, Time};

/// The API server may apply a write for this long after it was sent.
const LATE_WRITES: Duration = Duration::from_secs(60);
/// Many namespaces may leave together, and their lists must not flood the API server.
const RELIST_GAP: Duration = Duration::from_millis(20);
/// When ebb stops listening on a port, the runtime closes its keep-alive connections gracefully, within this time.
const LAST_REQUESTS: Duration = Duration::from_secs(10);

/// How long ebb's port for a Service can still get a request after ebb's EndpointSlice has gone.
pub(super) fn port_drain_time(config: &Config) -> Duration {
    config.services.as_ref().map_or(Duration::ZERO, |it| it.proxy_lag + LAST_REQUESTS)
}

#[derive(Clone, Copy, Default)]
pub(super) enum Departure {
    #[default]
    NotGivenBack,
    /// The watches have shown nothing of ebb's in it since this time.
    GivenBack(Time),
    /// Its turn to be listed comes at this time.
    RelistDue(Time),
    /// It has been listed again, or is being listed.
    Relisted,
}

pub(super) enum Step {
    Wait(Option<Time>),
    Relist,
    Withdraw,
}

impl Departure {
    /// `leads_since` is `None` if this replica may not write. Its predecessor's writes can be late too.
    pub(super) fn observe(&mut self, now: Time, is_given_back: bool, leads_since: Option<Time>) {
        *self = match (*self, leads_since) {
            _ if !is_given_back => Self::NotGivenBack,
            (Self::GivenBack(since), _) => Self::GivenBack(since.max(leads_since.unwrap_or(since))),
            (Self::NotGivenBack, _) | (_, None) => Self::GivenBack(now),
            (further, Some(_)) => further,
        };
    }

    /// The caller leads, and its view of the namespace is current. `last_relist` is shared by all namespaces.
    pub(super) fn next_step(&mut self, now: Time, last_relist: &mut Time) -> Step {
        match *self {
            Self::NotGivenBack => Step::Wait(None),
            Self::GivenBack(since) if now < since + LATE_WRITES => {
                Step::Wait(Some(since + LATE_WRITES))
            }
            Self::GivenBack(_) => {
                *last_relist = now.max(*last_relist + RELIST_GAP);
                *self = Self::RelistDue(*last_relist);
                self.next_step(now, last_relist)
            }
            Self::RelistDue(at) if now < at => Step::Wait(Some(at)),
            Self::RelistDue(_) => {
                *self = Self::Relisted;
                Step::Relist
            }
            Self::Relisted => Step::Withdraw,
        }
    }
}
