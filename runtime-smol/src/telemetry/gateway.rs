//! The Prometheus metrics of the gateway.

use std::rc::Rc;
use std::time::Duration;

use ebb_core::api::ObjectName;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use super::OverloadMetrics;
use super::access_log::AccessLog;
use super::metrics::{Histograms, add, register};
use super::workloads::{Counts, WorkloadMetrics};

#[derive(Clone)]
pub(crate) struct GatewayMetrics {
    functions: WorkloadMetrics,
    no_function: ObjectName,
    durations: Histograms<[(&'static str, &'static str); 1]>,
    pub(crate) open_requests: Gauge,
    pub(crate) overload: Rc<OverloadMetrics>,
    pub(crate) access_log: AccessLog,
}

impl GatewayMetrics {
    pub(super) fn new(
        registry: &mut Registry,
        functions: WorkloadMetrics,
        overload: OverloadMetrics,
        access_log: AccessLog,
    ) -> Self {
        let buckets: fn() -> Histogram = || Histogram::new(exponential_buckets(0.001, 2.0, 18));
        Self {
            functions,
            overload: overload.into(),
            access_log,
            no_function: ObjectName::default(),
            durations: register(
                registry,
                "ebb_gateway_request_duration_seconds",
                "Time to the head of the response",
                Family::new_with_constructor(buckets),
            ),
            open_requests: add(
                registry,
                "ebb_gateway_open_requests",
                "Open requests, streams and sockets",
            ),
        }
    }

    /// The same series, for a gateway that has other listeners.
    pub(super) fn beside(&self, overload: OverloadMetrics) -> Self {
        Self { overload: overload.into(), ..self.clone() }
    }

    pub(crate) fn count_connection(&self, service: &ObjectName, is_relayed: bool) {
        self.functions
            .count_if_known(service, |counts| counts.connections[usize::from(is_relayed)] += 1);
    }

    /// Comes while the function is known to exist. By the answer it may be gone, and series that
    /// were made then would stay for ever.
    pub(crate) fn begin(&self, function: &ObjectName) {
        self.functions.count(function, |_| {});
    }

    pub(crate) fn count(
        &self,
        function: Option<&ObjectName>,
        status: u16,
        cold: bool,
        took: Duration,
    ) {
        let answered = |counts: &mut Counts| counts.answered(status, took);
        if function.and_then(|it| self.functions.count_if_known(it, answered)).is_none() {
            self.functions.count(&self.no_function, answered);
        }
        let start = if cold { "cold" } else { "warm" };
        self.durations.get_or_create(&[("start", start)]).observe(took.as_secs_f64());
    }
}
