//! The registry of Prometheus metrics, which is updated from the core's notices.

use std::sync::atomic::AtomicU64;
use std::time::{Duration, Instant};

use ebb_core::api::{ObjectName, Outcome, Request};
use ebb_core::{Notice, SavingsReport};
use prometheus_client::encoding::EncodeLabelSet;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::{Metric, Registry};

use super::access_log::AccessLog;
use super::workloads::WorkloadMetrics;
use super::{GatewayMetrics, OverloadMetrics};

const HTTP_BUCKETS: [f64; 11] = [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0];
const WAKE_BUCKETS: [f64; 13] =
    [0.25, 0.5, 0.75, 1.0, 1.5, 2.0, 3.0, 5.0, 10.0, 20.0, 30.0, 60.0, 120.0];

/// By one label.
type Counters = Family<[(&'static str, &'static str); 1], Counter>;
pub(super) type Histograms<L> = Family<L, Histogram, fn() -> Histogram>;

/// Label values are Kubernetes names or come from fixed sets, so no caller can add a series.
pub(crate) struct Metrics {
    registry: Registry,
    pub(crate) gateway: GatewayMetrics,
    pub(crate) services: GatewayMetrics,
    pub(crate) api_overload: OverloadMetrics,
    pub(crate) scrape_overload: OverloadMetrics,
    functions: WorkloadMetrics,
    frozen: Counter<f64, AtomicU64>,
    wakes: Histogram,
    scale_downs: Counter,
    problems: Gauge,
    leading: Gauge,
    leases: Gauge,
    lease_ends: Counters,
    lease_events: Counters,
    kills: Counters,
    api_requests: Family<ApiRequest, Counter>,
    http_requests: Family<HttpAnswer, Counter>,
    http_durations: Histograms<HttpRoute>,
    http_in_flight: Family<HttpRoute, Gauge>,
}

#[derive(Clone, Debug, Hash, PartialEq, Eq, EncodeLabelSet)]
struct ApiRequest {
    verb: &'static str,
    resource: &'static str,
    outcome: &'static str,
}

#[derive(Clone, Debug, Hash, PartialEq, Eq, EncodeLabelSet)]
struct HttpRoute {
    path: &'static str,
    method: &'static str,
}

#[derive(Clone, Debug, Hash, PartialEq, Eq, EncodeLabelSet)]
struct HttpAnswer {
    path: &'static str,
    method: &'static str,
    code: u16,
}

impl Metrics {
    pub(crate) fn new(has_access_log: bool) -> Self {
        let http: fn() -> Histogram = || Histogram::new(HTTP_BUCKETS);
        let mut registry = Registry::default();
        let functions = WorkloadMetrics::default();
        let r = &mut registry;
        let [api_overload, scrape_overload, gateway_overload, services_overload] =
            OverloadMetrics::for_each_of(r, ["api", "metrics", "gateway", "services"]);
        let gateway = GatewayMetrics::new(
            r,
            functions.clone(),
            gateway_overload,
            AccessLog { is_on: has_access_log },
        );
        Self {
            services: gateway.beside(services_overload),
            gateway,
            api_overload,
            scrape_overload,
            functions,
            frozen: add(r, "ebb_frozen_seconds", "Time in which the process did not run"),
            wakes: register(
                r,
                "ebb_wake_duration_seconds",
                "Time from wanting a pod to serving",
                Histogram::new(WAKE_BUCKETS),
            ),
            scale_downs: add(r, "ebb_scale_downs", "Idle workloads scaled to their minimum"),
            problems: add(r, "ebb_problems", "Logged problems that an operator must mend"),
            leading: add(r, "ebb_leading", "1 on the replica that has won the election"),
            leases: add(r, "ebb_leases", "Live leases"),
            lease_ends: add(r, "ebb_lease_ends", "Leases that expired or were ended"),
            lease_events: add(r, "ebb_lease_events", "Events of openYuanrong's frontend"),
            kills: add(r, "ebb_job_kills", "Requests to the frontend to kill a job"),
            api_requests: add(r, "ebb_api_requests", "Finished requests to the API server"),
            http_requests: add(r, "http_requests", "Answered requests"),
            http_durations: register(
                r,
                "http_requests_duration_seconds",
                "Time to answer",
                Family::new_with_constructor(http),
            ),
            http_in_flight: add(r, "http_requests_in_flight", "Open requests"),
            registry,
        }
    }

    /// In pieces that are each quick to make.
    pub(crate) fn encode<F>(&self, read_savings: F) -> impl Iterator<Item = String> + use<F>
    where
        F: Fn(Option<&ObjectName>, usize) -> Vec<(ObjectName, SavingsReport)> + Clone,
    {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry)
            .expect("a string takes any text");
        self.functions.clone().pieces().chain(super::savings::pieces(read_savings)).chain([text])
    }

    pub(crate) fn count(&self, notice: &Notice) {
        match notice {
            Notice::Woke { function, took, .. } => {
                self.functions.count(function, |it| it.cold_starts += 1);
                self.wakes.observe(took.as_secs_f64());
            }
            Notice::WakeFailed { function, .. } => {
                self.functions.count(function, |it| it.cold_start_errors += 1)
            }
            Notice::ScaledDown { function, replicas, ran } => {
                self.count_scale_down(function, *replicas, *ran)
            }
            Notice::Replicas { function, replicas } => {
                self.functions.count(function, |it| it.replicas = Some(*replicas))
            }
            Notice::LiveLeases(count) => {
                _ = self.leases.set(i64::try_from(*count).unwrap_or(i64::MAX))
            }
            Notice::LeaseEnded { expired: true, .. } => bump(&self.lease_ends, "cause", "expired"),
            Notice::LeaseEnded { .. } => bump(&self.lease_ends, "cause", "ended"),
            Notice::LeaseEvent { .. } => bump(&self.lease_events, "form", "valid"),
            Notice::MalformedEvent(_) => bump(&self.lease_events, "form", "malformed"),
            Notice::Killed { error: None, .. } => bump(&self.kills, "outcome", "accepted"),
            Notice::Killed { .. } => bump(&self.kills, "outcome", "failed"),
            Notice::Frozen { lasted } => _ = self.frozen.inc_by(lasted.as_secs_f64()),
            Notice::Leading(leads) => _ = self.leading.set((*leads).into()),
            Notice::Problem(_) => _ = self.problems.inc(),
            Notice::Mended(_) => _ = self.problems.dec(),
            Notice::Forgot { function } => self.functions.forget(function),
            _ => {}
        }
    }

    pub(crate) fn count_request(&self, request: &Request, outcome: &Outcome) {
        let (verb, resource) = request.permission();
        let outcome = match outcome {
            Outcome::Applied(_) => "applied",
            Outcome::Rejected(_) => "rejected",
            _ => "unknown",
        };
        self.api_requests.get_or_create(&ApiRequest { verb, resource, outcome }).inc();
    }

    /// Counts a request when the result is dropped.
    pub(crate) fn time_http(&self, path: &'static str, method: &'static str) -> HttpTimer<'_> {
        let route = HttpRoute { path, method };
        self.http_in_flight.get_or_create(&route).inc();
        HttpTimer { metrics: self, route, began: Instant::now(), code: CALLER_LEFT }
    }

    fn count_scale_down(&self, function: &ObjectName, replicas: u32, ran: Duration) {
        self.scale_downs.inc();
        if replicas == 0 {
            self.functions.count(function, |it| it.ran(ran));
        }
    }
}

/// nginx's code for a request whose caller hung up.
const CALLER_LEFT: u16 = 499;

pub(crate) struct HttpTimer<'a> {
    metrics: &'a Metrics,
    route: HttpRoute,
    began: Instant,
    code: u16,
}

impl HttpTimer<'_> {
    pub(crate) fn elapsed(&self) -> Duration {
        self.began.elapsed()
    }

    pub(crate) fn answered(mut self, code: u16) {
        self.code = code;
    }
}

impl Drop for HttpTimer<'_> {
    fn drop(&mut self) {
        let metrics = self.metrics;
        let HttpRoute { path, method } = self.route.clone();
        metrics.http_in_flight.get_or_create(&self.route).dec();
        metrics
            .http_durations
            .get_or_create(&self.route)
            .observe(self.began.elapsed().as_secs_f64());
        metrics.http_requests.get_or_create(&HttpAnswer { path, method, code: self.code }).inc();
    }
}

pub(super) fn add<M: Metric + Clone + Default>(
    registry: &mut Registry,
    name: &str,
    help: &str,
) -> M {
    register(registry, name, help, M::default())
}

pub(super) fn register<M: Metric + Clone>(
    registry: &mut Registry,
    name: &str,
    help: &str,
    metric: M,
) -> M {
    registry.register(name, help, metric.clone());
    metric
}

fn bump(counters: &Counters, label: &'static str, value: &'static str) {
    counters.get_or_create(&[(label, value)]).inc();
}
