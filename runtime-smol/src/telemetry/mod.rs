//! Logs and metrics.

mod logs;
mod metrics;

pub(crate) use logs::{log, start_logging};
pub(crate) use metrics::Metrics;
