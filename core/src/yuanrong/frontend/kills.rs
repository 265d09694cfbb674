//! Asks the frontend to kill the job of each ended lease. The requests go at a limited rate, and each
//! is repeated until the frontend accepts it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::api::{Name, RequestId};
use crate::base::{Backoff, Env};
use crate::{Cause, Command, Notice, Reason, Time};

const GAP: Duration = Duration::from_millis(10);
const IN_FLIGHT_MAX: usize = 32;
const TIMEOUT: Duration = Duration::from_secs(30);
const RETRY: Backoff = Backoff { first: Duration::from_secs(1), longest: Duration::from_secs(30) };
const FAILURES_BEFORE_ALARM: u32 = 2;

#[derive(Default)]
pub(super) struct Kills {
    pending: BTreeMap<Name, Kill>,
    queue: BTreeSet<(Time, Name)>,
    in_flight: BTreeMap<RequestId, Name>,
    not_before: Time,
    /// How many have failed often enough for an alarm.
    stuck: usize,
}

#[derive(Default)]
struct Kill {
    trace: Option<Name>,
    begun: bool,
    failures: u32,
}

impl Kills {
    /// Keeps the trace id of an end that is not stored yet.
    pub(super) fn expect(&mut self, job: &Name, trace: Option<Name>) {
        self.pending.insert(job.clone(), Kill { trace, ..Kill::default() });
    }

    pub(super) fn begin(&mut self, env: &Env, job: &Name) {
        if !std::mem::replace(&mut self.pending.entry(job.clone()).or_default().begun, true) {
            self.queue.insert((env.now, job.clone()));
        }
    }

    pub(super) fn due(&self) -> Option<Time> {
        let &(first, _) = self.queue.first()?;
        if self.in_flight.len() < IN_FLIGHT_MAX { Some(first.max(self.not_before)) } else { None }
    }

    pub(super) fn send(&mut self, env: &mut Env) {
        if self.due().is_some_and(|due| due <= env.now)
            && let Some((_, job)) = self.queue.pop_first()
        {
            let trace = self.pending[&job].trace.clone();
            let id = env.send(|id| Command::Kill { id, job: job.clone(), trace, timeout: TIMEOUT });
            self.in_flight.insert(id, job);
            self.not_before = env.now + GAP;
        }
    }

    /// Returns the job, if its kill was accepted.
    pub(super) fn on_reply(
        &mut self,
        env: &mut Env,
        id: RequestId,
        error: Option<String>,
    ) -> Option<Name> {
        let job = self.in_flight.remove(&id)?;
        let kill = self.pending.get_mut(&job)?;
        // The frontend's words become one line of bounded length.
        let error = error.map(|error| Cause::new(Reason::Unavailable, error).message.to_string());
        env.report(Notice::Killed {
            lease: job.clone(),
            error: error.clone(),
            trace: kill.trace.clone(),
        });
        let Some(error) = error else {
            if kill.failures >= FAILURES_BEFORE_ALARM {
                self.unstick(env, 1);
            }
            return self.pending.remove(&job).map(|_| job);
        };
        kill.failures += 1;
        if kill.failures == FAILURES_BEFORE_ALARM {
            self.stuck += 1;
            if self.stuck == 1 {
                env.report(Notice::Problem(format!(
                    "the frontend does not kill job {job} ({error}); check --yuanrong-frontend and EBB_YUANRONG_TOKEN"
                )));
            }
        }
        self.queue.insert((env.now + RETRY.pause(kill.failures, &mut env.random), job));
        None
    }

    pub(super) fn close(mut self, env: &mut Env) {
        if self.stuck > 0 {
            self.unstick(env, self.stuck);
        }
    }

    fn unstick(&mut self, env: &mut Env, count: usize) {
        self.stuck -= count;
        if self.stuck == 0 {
            env.report(Notice::Mended("that problem with the frontend is over".into()));
        }
    }
}
