//! Times a cold start, from the moment that a pod is wanted until the workload can serve, and
//! reports it for the log and the metrics. No decision depends on it.

use crate::api::{Name, ObjectName};
use crate::base::Env;
use crate::{Notice, Time};

#[derive(Default)]
pub(crate) struct ColdStart(Option<Running>);

struct Running {
    since: Time,
    /// The trace id of the caller who caused it.
    trace: Option<Name>,
    has_failed: bool,
}

/// How a cold start stands.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Progress {
    Pending,
    Serving,
    /// The workload has a fault. It may still come to serve.
    Failing,
    /// Nothing wants the workload any more.
    Abandoned,
}

impl ColdStart {
    pub(crate) fn is_running(&self) -> bool {
        self.0.is_some()
    }

    pub(crate) fn begin(&mut self, env: &mut Env, workload: &ObjectName, trace: Option<Name>) {
        if self.0.is_none() {
            env.report(Notice::Waking { function: workload.clone(), trace: trace.clone() });
            self.0 = Some(Running { since: env.now, trace, has_failed: false });
        }
    }

    pub(crate) fn update(&mut self, env: &mut Env, workload: &ObjectName, progress: Progress) {
        let Some(running) = &mut self.0 else { return };
        let function = workload.clone();
        let trace = running.trace.clone();
        match progress {
            Progress::Serving => {
                env.report(Notice::Woke { function, took: env.now - running.since, trace })
            }
            Progress::Failing | Progress::Abandoned if !running.has_failed => {
                running.has_failed = true;
                env.report(Notice::WakeFailed { function, trace });
            }
            _ => {}
        }
        if matches!(progress, Progress::Serving | Progress::Abandoned) {
            self.0 = None;
        }
    }
}
