//! OpenTelemetry spans of wakes and lease calls. They are made from what has already happened, so
//! with no collector they cost nothing.

mod collector;

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::convert::Infallible;
use std::time::{Duration, SystemTime};

pub(crate) use collector::Collector;
use ebb_core::Notice;
use ebb_core::api::ObjectName;
use http::HeaderMap;
use opentelemetry::trace::{
    SpanContext, SpanId, SpanKind, Status, TraceFlags, TraceId, TraceState,
};
use opentelemetry::{InstrumentationScope, KeyValue};
use opentelemetry_sdk::trace::SpanData as Span;

const QUEUE_MAX: usize = 4096;
const EXPORT_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) struct Spans {
    collector: Collector,
    sampler: Sampler,
    random: RefCell<fastrand::Rng>,
    queue: RefCell<Vec<Span>>,
    /// The parent of the request that the core is about to be given. Any wake that it causes begins in the same turn.
    caller: Cell<Option<Parent>>,
    wakes: RefCell<HashMap<ObjectName, Span>>,
    failing: Cell<bool>,
}

#[derive(Clone, Copy)]
pub(crate) struct Sampler {
    /// Whether a caller's own decision stands.
    pub(crate) follows_parent: bool,
    pub(crate) ratio: f64,
}

/// A W3C `traceparent`.
#[derive(Clone, Copy)]
struct Parent {
    trace: [u8; 16],
    span: [u8; 8],
    sampled: bool,
}

impl Parent {
    fn read(headers: &HeaderMap) -> Option<Self> {
        let mut parts = headers.get("traceparent")?.to_str().ok()?.split('-').skip(1);
        let mut trace = [0; 16];
        let mut span = [0; 8];
        let mut flags = [0];
        for bytes in [&mut trace[..], &mut span, &mut flags] {
            hex::decode_to_slice(parts.next()?, bytes).ok()?;
        }
        (trace != [0; 16] && span != [0; 8]).then_some(Self {
            trace,
            span,
            sampled: flags[0] & 1 == 1,
        })
    }
}

impl Spans {
    pub(crate) fn new(collector: Collector, sampler: Sampler, seed: u64) -> Self {
        let random = fastrand::Rng::with_seed(!seed).into();
        Self {
            collector,
            sampler,
            random,
            queue: RefCell::default(),
            caller: Cell::default(),
            wakes: RefCell::default(),
            failing: Cell::default(),
        }
    }

    /// Call this just before giving the core a call that may wake a function.
    pub(crate) fn note_caller(&self, headers: &HeaderMap) {
        self.caller.set(Parent::read(headers));
    }

    pub(crate) fn on_notice(&self, notice: &Notice) {
        let mut wakes = self.wakes.borrow_mut();
        match notice {
            Notice::Waking { function, trace } => {
                let is_its = |parent: &Parent| trace.as_deref() == Some(&hex::encode(parent.trace));
                let attributes = vec![
                    KeyValue::new("faas.name", function.name.clone()),
                    KeyValue::new("k8s.namespace.name", function.namespace.clone()),
                ];
                let span =
                    self.begin("wake".into(), self.caller.take().filter(is_its), Duration::ZERO);
                wakes.extend(span.map(|span| (function.clone(), Span { attributes, ..span })));
            }
            Notice::Woke { function, .. }
            | Notice::WakeFailed { function, .. }
            | Notice::Forgot { function } => {
                if let Some(span) = wakes.remove(function) {
                    self.end(span, !matches!(notice, Notice::Woke { .. }));
                }
            }
            _ => {}
        }
    }

    /// Takes a call that has just been answered.
    pub(crate) fn on_lease_call(
        &self,
        headers: &HeaderMap,
        (method, route): (&str, &str),
        status: u16,
        took: Duration,
    ) {
        let Some(span) = self.begin(format!("{method} {route}"), Parent::read(headers), took)
        else {
            return;
        };
        let attributes = vec![
            KeyValue::new("http.request.method", method.to_owned()),
            KeyValue::new("http.route", route.to_owned()),
            KeyValue::new("http.response.status_code", i64::from(status)),
        ];
        self.end(Span { attributes, span_kind: SpanKind::Server, ..span }, status >= 500);
    }

    pub(crate) async fn export_for_ever(&self) -> Infallible {
        loop {
            smol::Timer::after(EXPORT_INTERVAL).await;
            self.flush().await;
        }
    }

    /// Spans that the collector does not take are dropped.
    pub(crate) async fn flush(&self) {
        let spans = self.queue.take();
        if spans.is_empty() {
            return;
        }
        let error = self.collector.export(spans).await.err();
        if let (false, Some(error)) = (self.failing.replace(error.is_some()), error) {
            tracing::warn!(
                "cannot export spans ({}); check OTEL_EXPORTER_OTLP_ENDPOINT and _PROTOCOL",
                error.root_cause()
            );
        }
    }

    /// This returns `None` if the span is not sampled.
    fn begin(&self, name: String, parent: Option<Parent>, ago: Duration) -> Option<Span> {
        let mut random = self.random.borrow_mut();
        let is_sampled = match parent {
            Some(parent) if self.sampler.follows_parent => parent.sampled,
            _ => random.f64() < self.sampler.ratio,
        };
        if !is_sampled {
            return None;
        }
        let trace = parent.map_or_else(
            || TraceId::from(random.u128(1..)),
            |parent| TraceId::from_bytes(parent.trace),
        );
        let now = SystemTime::now();
        Some(Span {
            span_context: SpanContext::new(
                trace,
                random.u64(1..).into(),
                TraceFlags::SAMPLED,
                false,
                TraceState::NONE,
            ),
            parent_span_id: parent
                .map_or(SpanId::INVALID, |parent| SpanId::from_bytes(parent.span)),
            parent_span_is_remote: parent.is_some(),
            span_kind: SpanKind::Internal,
            name: name.into(),
            start_time: now - ago,
            end_time: now,
            attributes: Vec::new(),
            dropped_attributes_count: 0,
            events: Default::default(),
            links: Default::default(),
            status: Status::Unset,
            instrumentation_scope: InstrumentationScope::builder("ebb").build(),
        })
    }

    fn end(&self, span: Span, failed: bool) {
        let mut queue = self.queue.borrow_mut();
        if queue.len() < QUEUE_MAX {
            let status = if failed { Status::error("") } else { Status::Unset };
            queue.push(Span { end_time: SystemTime::now(), status, ..span });
        }
    }
}
