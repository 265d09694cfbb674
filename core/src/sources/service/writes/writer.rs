//! Paces the requests for one Service or one workload. One is in flight at a time, and failures back off.

use std::time::Duration;

use super::Sent;
use crate::api::{Kind, Name, ObjectName, Outcome, Refusal};
use crate::base::Backoff;
use crate::context::Context;
use crate::kube::{Priority, Resource};
use crate::sources::service::deadlines::Deadlines;
use crate::{Cause, Notice, Reason, Time};

const RETRY: Backoff =
    Backoff { first: Duration::from_millis(100), longest: Duration::from_secs(30) };
/// No pause of ebb's own lasts longer than this before a wake, or before a repair of a slice.
const URGENT_PAUSE_MAX: Duration = Duration::from_secs(1);
/// So many writes of one Service's slices within the window mean that something else keeps changing them.
const SLICE_WRITES_MAX: u32 = 30;
const SLICE_WINDOW: Duration = Duration::from_secs(60);
const CONTESTED_SLICE_PAUSE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(crate) struct Writer {
    is_busy: bool,
    failure: Option<Box<Failure>>,
    /// How many slice writes have succeeded in a row, each soon after the last, and when the last did.
    slice_writes: (u32, Time),
}

struct Failure {
    kind: Kind,
    count: u32,
    at: Time,
    retry_at: Time,
    /// The API server has asked for this pause, so not even a wake cuts it short.
    throttled_until: Time,
    /// The store may be wrong about the object of this name, so it is read before the next write.
    doubted: Option<Name>,
    refusal: Option<Cause>,
}

impl Writer {
    pub(crate) fn is_busy(&self) -> bool {
        self.is_busy
    }

    pub(crate) fn refusal(&self) -> Option<&Cause> {
        self.failure.as_ref()?.refusal.as_ref()
    }

    /// A request that is being tried again, or is due to be, may no longer be refused.
    pub(crate) fn standing_refusal(&self, now: Time) -> Option<&Cause> {
        let failure = self.failure.as_ref()?;
        if self.is_busy || failure.ready_at(true) <= now { None } else { failure.refusal.as_ref() }
    }

    pub(crate) fn is_refused_for_slices(&self) -> bool {
        self.failure.as_ref().is_some_and(|it| {
            it.kind == Kind::EndpointSlice && it.refusal.is_some() && it.count >= 3
        })
    }

    pub(super) fn doubted(&self) -> Option<(Kind, Name)> {
        let failure = self.failure.as_ref()?;
        Some((failure.kind, failure.doubted.clone()?))
    }

    /// Takes the priority of the step that is needed, and returns it if the step may be queued now.
    pub(crate) fn schedule(
        &mut self,
        needed: Option<Priority>,
        deadlines: &mut Deadlines,
    ) -> Option<Priority> {
        if self.is_busy {
            return None;
        }
        let Some(priority) = needed else {
            self.failure = None;
            return None;
        };
        let (writes, last_write) = self.slice_writes;
        let after_contest = if writes >= SLICE_WRITES_MAX {
            last_write + CONTESTED_SLICE_PAUSE
        } else {
            Time::ZERO
        };
        let after_failure = self
            .failure
            .as_ref()
            .map_or(Time::ZERO, |it| it.ready_at(priority <= Priority::Lookup));
        deadlines.has_passed(after_failure.max(after_contest)).then_some(priority)
    }

    pub(super) fn on_sent(&mut self) {
        self.is_busy = true;
    }

    /// This returns true if the request has succeeded. `subject` is what the log calls the Service or the workload.
    pub(super) fn on_outcome(
        &mut self,
        cx: &mut Context,
        subject: &ObjectName,
        sent: &Sent,
        outcome: &Outcome,
    ) -> bool {
        self.is_busy = false;
        let (refusal, error) = match outcome {
            Outcome::Rejected(it) if !(sent.is_read && it.refusal == Refusal::NotFound) => {
                (Some(it.refusal), &it.message)
            }
            Outcome::Unknown(error) => (None, error),
            _ => {
                self.on_success(cx, subject, sent);
                return true;
            }
        };
        let now = cx.env.now;
        let before = self.failure.take();
        let count = before.as_ref().map_or(1, |it| it.count.saturating_add(1));
        let store_may_be_wrong =
            matches!(refusal, None | Some(Refusal::Conflict | Refusal::NotFound))
                && cx.kube.version(Resource::unfiltered(sent.kind), &sent.name) == sent.version;
        let was_doubted = sent.is_read && before.as_ref().is_some_and(|it| it.doubted.is_some());
        // A first failure is most often a lost race, which is best retried at once.
        let is_first_race = count == 1 && matches!(refusal, None | Some(Refusal::Conflict));
        let cause = match refusal {
            Some(Refusal::Forbidden) if cx.kube.awaits_rights(now, &sent.name.namespace) => None,
            Some(Refusal::Invalid | Refusal::Forbidden | Refusal::Denied) => {
                Some(Cause::new(Reason::RequestRefused, error))
            }
            _ => before.and_then(|it| it.refusal),
        };
        self.failure = Some(Box::new(Failure {
            kind: sent.kind,
            count,
            at: now,
            retry_at: if is_first_race {
                now
            } else {
                now + RETRY.pause(count, &mut cx.env.random)
            },
            throttled_until: match refusal {
                Some(Refusal::Throttled(seconds)) => {
                    now + Duration::from_secs(seconds.into()).min(Refusal::PAUSE_MAX)
                }
                _ => now,
            },
            doubted: (store_may_be_wrong || was_doubted).then(|| sent.name.name.clone()),
            refusal: cause,
        }));
        cx.env.report(Notice::Retrying {
            function: subject.clone(),
            kind: sent.kind,
            error: error.clone(),
        });
        false
    }

    fn on_success(&mut self, cx: &mut Context, subject: &ObjectName, sent: &Sent) {
        if sent.is_read {
            self.failure.iter_mut().for_each(|failure| failure.doubted = None);
            return;
        }
        self.failure = None;
        if sent.kind == Kind::EndpointSlice {
            let (writes, last_write) = self.slice_writes;
            let writes =
                if cx.env.now - last_write < SLICE_WINDOW { writes.saturating_add(1) } else { 1 };
            self.slice_writes = (writes, cx.env.now);
            if writes == SLICE_WRITES_MAX {
                let message = format!(
                    "EndpointSlice {} keeps changing; ebb now waits before each repair",
                    sent.name
                );
                cx.env.report(Notice::Contested { function: subject.clone(), message });
            }
        }
    }
}

impl Failure {
    fn ready_at(&self, is_urgent: bool) -> Time {
        let own_pause =
            if is_urgent { self.retry_at.min(self.at + URGENT_PAUSE_MAX) } else { self.retry_at };
        own_pause.max(self.throttled_until)
    }
}
