use ebb_core::{Notice, Severity};
use tracing::Level;
use tracing::field::display;
use tracing_subscriber::Layer;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

use crate::cli::LogFormat;

/// Libraries are left out: their errors repeat the core's, and their detail can hold credentials.
pub(crate) fn start_logging(format: LogFormat, level: Level) {
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
    let lines = match format {
        LogFormat::Text => lines.boxed(),
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
    };
    tracing_subscriber::registry()
        .with(lines)
        .with(Targets::new().with_target("ebb", level))
        .init();
}

pub(crate) fn log(notice: &Notice) {
    let (function, trace_id) = (notice.function().map(display), notice.trace());
    match notice.severity() {
        Severity::Error => tracing::error!(function, trace_id, "{notice}"),
        Severity::Warning => tracing::warn!(function, trace_id, "{notice}"),
        Severity::Debug => tracing::debug!(function, trace_id, "{notice}"),
        _ => tracing::info!(function, trace_id, "{notice}"),
    }
}
