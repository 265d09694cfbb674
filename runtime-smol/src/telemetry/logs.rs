//! Sets up the log, and writes the core's notices to it.

use std::cell::RefCell;
use std::collections::HashMap;

use ebb_core::api::ObjectName;
use ebb_core::{Notice, Severity};
use tracing::field::{DisplayValue, display};
use tracing::{Level, Span};
use tracing_subscriber::Layer;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::FmtSpan;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum LogFormat {
    Text,
    Json,
}

/// Libraries do not log, because their errors repeat the core's and their detail can hold credentials.
/// ebb's spans are at the debug level, and each logs its duration when it closes.
pub(crate) fn start_logging(format: LogFormat, level: Level) {
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .with_target(false)
        .with_span_events(FmtSpan::CLOSE);
    let lines = match format {
        LogFormat::Text => lines.boxed(),
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
    };
    tracing_subscriber::registry()
        .with(lines)
        .with(Targets::new().with_target("ebb", level))
        .init();
}

type Field<'a> = Option<DisplayValue<&'a ObjectName>>;

/// Returns the fields `function` and `object`. The second is for a name such as `team/deployment/web`.
pub(super) fn log_fields(subject: Option<&ObjectName>) -> (Field<'_>, Field<'_>) {
    match subject {
        Some(object) if object.name.contains('/') => (None, Some(display(object))),
        function => (function.map(display), None),
    }
}

#[derive(Default)]
pub(crate) struct NoticeLog {
    /// The span of each wake that is under way.
    wakes: RefCell<HashMap<ObjectName, Span>>,
}

impl NoticeLog {
    /// A notice about a function that is waking is logged within the span of that wake.
    pub(crate) fn write(&self, notice: &Notice) {
        let mut wakes = self.wakes.borrow_mut();
        let (function, object) = log_fields(notice.function());
        let trace_id = notice.trace();
        let wake = match notice {
            Notice::Waking { function, .. } => {
                let span = tracing::debug_span!(parent: None, "wake", %function);
                wakes.insert(function.clone(), span.clone());
                Some(span)
            }
            Notice::Woke { function, .. }
            | Notice::WakeFailed { function, .. }
            | Notice::Forgot { function } => wakes.remove(function),
            _ => notice.function().and_then(|function| wakes.get(function).cloned()),
        };
        let _entered = wake.map(Span::entered);
        match notice.severity() {
            Severity::Error => tracing::error!(function, object, trace_id, "{notice}"),
            Severity::Warning => tracing::warn!(function, object, trace_id, "{notice}"),
            Severity::Debug => tracing::debug!(function, object, trace_id, "{notice}"),
            _ => tracing::info!(function, object, trace_id, "{notice}"),
        }
    }
}
