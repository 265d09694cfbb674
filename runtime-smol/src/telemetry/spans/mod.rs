//! OpenTelemetry spans of wakes and lease calls. They are made from what has already happened, so
//! with no collector they cost nothing.

mod collector;
mod messages;

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::convert::Infallible;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

pub(crate) use collector::Collector;
use ebb_core::Notice;
use ebb_core::api::ObjectName;
use http::HeaderMap;
use messages::{Attribute, ERROR, KIND_INTERNAL, KIND_SERVER, Span};

const QUEUE_MAX: usize = 4096;
const EXPORT_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) struct Spans {
    collector: Collector,
    sampler: Sampler,
    random: RefCell<fastrand::Rng>,
    queue: RefCell<Vec<Span>>,
    /// That of the request that the core is about to be given. A wake begins in the same turn.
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
        let (mut trace, mut span, mut flags) = ([0; 16], [0; 8], [0]);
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

    /// Comes just before a call that may wake a function.
    pub(crate) fn note_caller(&self, headers: &HeaderMap) {
        self.caller.set(Parent::read(headers));
    }

    pub(crate) fn on_notice(&self, notice: &Notice) {
        let mut wakes = self.wakes.borrow_mut();
        match notice {
            Notice::Waking { function, trace } => {
                let is_its = |parent: &Parent| trace.as_deref() == Some(&hex::encode(parent.trace));
                let attributes = vec![
                    Attribute::text("faas.name", &function.name),
                    Attribute::text("k8s.namespace.name", &function.namespace),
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
            Attribute::text("http.request.method", method),
            Attribute::text("http.route", route),
            Attribute::number("http.response.status_code", status.into()),
        ];
        self.end(Span { attributes, kind: KIND_SERVER, ..span }, status >= 500);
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

    /// `None` if it is not sampled.
    fn begin(&self, name: String, parent: Option<Parent>, ago: Duration) -> Option<Span> {
        let mut random = self.random.borrow_mut();
        let decided = parent.filter(|_| self.sampler.follows_parent).map(|parent| parent.sampled);
        decided.unwrap_or_else(|| random.f64() < self.sampler.ratio).then(|| Span {
            trace_id: parent
                .map_or_else(|| random.u128(1..).to_be_bytes(), |parent| parent.trace)
                .into(),
            span_id: random.u64(1..).to_be_bytes().into(),
            parent_span_id: parent.map(|parent| parent.span.into()).unwrap_or_default(),
            name,
            kind: KIND_INTERNAL,
            start_time_unix_nano: unix_nanos(ago),
            ..Span::default()
        })
    }

    fn end(&self, span: Span, failed: bool) {
        let mut queue = self.queue.borrow_mut();
        if queue.len() < QUEUE_MAX {
            queue.push(Span {
                end_time_unix_nano: unix_nanos(Duration::ZERO),
                status: failed.then_some(ERROR),
                ..span
            });
        }
    }
}

fn unix_nanos(ago: Duration) -> u64 {
    let since = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    since.saturating_sub(ago).as_nanos().try_into().unwrap_or(u64::MAX)
}
