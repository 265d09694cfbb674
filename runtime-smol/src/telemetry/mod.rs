//! Tells operators what ebb does, through the log, Prometheus metrics and OpenTelemetry spans.

mod access_log;
mod gateway;
mod logs;
mod metrics;
mod overload;
mod savings;
mod spans;
mod workloads;

pub(crate) use gateway::GatewayMetrics;
pub(crate) use logs::{LogFormat, NoticeLog, start_logging};
pub(crate) use metrics::Metrics;
pub(crate) use overload::{OverloadMetrics, Shed};
pub(crate) use spans::{Collector, Sampler, Spans};
