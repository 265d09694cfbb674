use std::time::Duration;

use ebb_core::api::ObjectName;
use prometheus_client::encoding::EncodeLabelSet;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use super::metrics::{Histograms, add, register};

const CLASSES: [&str; 5] = ["1xx", "2xx", "3xx", "4xx", "5xx"];

#[derive(Clone)]
pub(crate) struct GatewayMetrics {
    requests: Family<Answered, Counter>,
    durations: Histograms<[(&'static str, &'static str); 1]>,
    pub(crate) open_requests: Gauge,
}

#[derive(Clone, Debug, Hash, PartialEq, Eq, EncodeLabelSet)]
struct Answered {
    function_name: String,
    function_namespace: String,
    code: &'static str,
}

impl Answered {
    fn new(function: Option<&ObjectName>, code: &'static str) -> Self {
        let (function_name, function_namespace) =
            function.map(|it| (it.name.to_string(), it.namespace.to_string())).unwrap_or_default();
        Self { function_name, function_namespace, code }
    }
}

impl GatewayMetrics {
    pub(super) fn new(registry: &mut Registry) -> Self {
        let buckets: fn() -> Histogram = || Histogram::new(exponential_buckets(0.001, 2.0, 18));
        Self {
            requests: add(registry, "ebb_gateway_requests", "Requests that the gateway answered"),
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

    pub(crate) fn count(
        &self,
        function: Option<&ObjectName>,
        status: u16,
        cold: bool,
        took: Duration,
    ) {
        let class = CLASSES[usize::from(status / 100).clamp(1, CLASSES.len()) - 1];
        self.requests.get_or_create(&Answered::new(function, class)).inc();
        let start = if cold { "cold" } else { "warm" };
        self.durations.get_or_create(&[("start", start)]).observe(took.as_secs_f64());
    }

    pub(super) fn forget(&self, function: &ObjectName) {
        for class in CLASSES {
            self.requests.remove(&Answered::new(Some(function), class));
        }
    }
}
