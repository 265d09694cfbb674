//! Shares the process's file descriptors among its listeners, so that none can starve another.

use anyhow::Result;

const API_CONNECTIONS_MAX: u64 = 20_000;
const GATEWAY_CONNECTIONS_MAX: u64 = 10_000;
const SERVICE_CONNECTIONS_MAX: u64 = 20_000;
/// Each of the gateway's clients can need a connection to a pod, and as many again can lie idle.
const DESCRIPTORS_PER_CLIENT: u64 = 3;
/// Kept back for the API server, etcd and scrapes, and for refusing the rest.
const DESCRIPTORS_SPARE: u64 = 128;

/// The most connections that each listener may have.
#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub(crate) api: usize,
    pub(crate) gateway: usize,
    pub(crate) metrics: usize,
    /// For all managed Services together.
    pub(crate) services: usize,
    /// How many sockets may listen for them.
    pub(crate) service_listeners: usize,
}

impl Limits {
    /// Raises the open-file limit as far as is needed and allowed, and shares it out.
    pub(crate) fn negotiate(
        has_gateway: bool,
        passes_calls_on: bool,
        service_listeners: u64,
    ) -> Result<Self> {
        let services = if service_listeners > 0 { SERVICE_CONNECTIONS_MAX } else { 0 };
        let gateway = if has_gateway { GATEWAY_CONNECTIONS_MAX } else { 0 };
        let api = API_CONNECTIONS_MAX * if passes_calls_on { 2 } else { 1 };
        let wanted = api + (gateway + services) * DESCRIPTORS_PER_CLIENT + service_listeners;
        let granted = rlimit::increase_nofile_limit(wanted + DESCRIPTORS_SPARE)?;
        let usable = granted.saturating_sub(DESCRIPTORS_SPARE).min(wanted);
        let share = |most: u64| usize::try_from((most * usable / wanted).max(1));
        Ok(Self {
            api: share(API_CONNECTIONS_MAX)?,
            gateway: share(gateway)?,
            metrics: 32,
            services: share(services)?,
            service_listeners: share(service_listeners)?,
        })
    }

    /// How many callers may wait for functions to wake.
    pub(crate) fn waiting_callers(self) -> usize {
        self.api.div_ceil(2)
    }

    /// How many calls may wait for Fission's executor. Together with the callers above they fill
    /// the share of [`Purpose::Other`](super::Purpose::Other).
    pub(crate) fn forwarded_calls(self) -> usize {
        self.api.div_ceil(4)
    }

    /// How many requests may be open at the gateway. The remaining connections are for health
    /// checks, and for telling clients that there is no room.
    pub(crate) fn gateway_requests(self) -> usize {
        self.gateway - self.gateway / 16
    }

    /// The same for the managed Services.
    pub(crate) fn service_requests(self) -> usize {
        self.services - self.services / 16
    }
}
