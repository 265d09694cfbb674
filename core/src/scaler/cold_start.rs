//! Times a cold start, from the moment that a pod is wanted until the workload can serve, and
//! reports it for the log, the metrics and `ebb why`. No decision depends on it.

use std::time::Duration;

use crate::api::{Name, ObjectName};
use crate::base::Env;
use crate::{Notice, Slowdown, Time, WakeReport};

#[derive(Default)]
pub(crate) struct ColdStart {
    running: Option<Box<Running>>,
    last: Option<Box<WakeReport>>,
}

struct Running {
    since: Time,
    /// When the replica count had been raised, and when a container was seen to run.
    scaled_at: Option<Time>,
    started_at: Option<Time>,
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

/// How far its pod has come.
#[derive(Clone, Copy)]
pub(crate) enum Milestone<'a> {
    Asleep,
    Scaled,
    Running { is_probed_early: bool, slowdowns: &'a [Slowdown] },
}

impl ColdStart {
    pub(crate) fn is_running(&self) -> bool {
        self.running.is_some()
    }

    pub(crate) fn last(&self) -> Option<WakeReport> {
        self.last.as_deref().cloned()
    }

    pub(crate) fn begin(&mut self, env: &mut Env, workload: &ObjectName, trace: Option<Name>) {
        if self.running.is_none() {
            env.report(Notice::Waking { function: workload.clone(), trace: trace.clone() });
            let since = env.now;
            let running =
                Running { since, scaled_at: None, started_at: None, trace, has_failed: false };
            self.running = Some(running.into());
        }
    }

    pub(crate) fn update(
        &mut self,
        env: &mut Env,
        workload: &ObjectName,
        progress: Progress,
        milestone: Milestone<'_>,
    ) {
        let Some(running) = &mut self.running else { return };
        let phases = running.note(env.now, milestone, progress);
        let function = workload.clone();
        let trace = running.trace.clone();
        match progress {
            Progress::Serving => {
                self.last = phases.map(Box::new);
                env.report(Notice::Woke { function, took: env.now - running.since, trace })
            }
            Progress::Failing | Progress::Abandoned if !running.has_failed => {
                running.has_failed = true;
                env.report(Notice::WakeFailed { function, trace });
            }
            _ => {}
        }
        if matches!(progress, Progress::Serving | Progress::Abandoned) {
            self.running = None;
        }
    }
}

impl Running {
    /// This returns the phases once the pod serves.
    fn note(
        &mut self,
        now: Time,
        milestone: Milestone<'_>,
        progress: Progress,
    ) -> Option<WakeReport> {
        if matches!(milestone, Milestone::Asleep) {
            return None;
        }
        let scaled_at = *self.scaled_at.get_or_insert(now);
        let Milestone::Running { is_probed_early, slowdowns } = milestone else { return None };
        let started_at = *self.started_at.get_or_insert(now);
        let millis = |span: Duration| span.as_millis().try_into().unwrap_or(u32::MAX);
        (progress == Progress::Serving).then(|| WakeReport {
            scaling_millis: millis(scaled_at - self.since),
            starting_millis: millis(started_at - scaled_at),
            probing_millis: millis(now - started_at),
            is_probed_early,
            slowdowns: slowdowns.into(),
        })
    }
}
