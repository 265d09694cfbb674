//! Answers calls. Nothing is acknowledged until etcd holds what a successor needs to honour it.

use std::num::NonZeroU32;
use std::time::Duration;

use super::Leases;
use super::record::Since;
use super::table::{Live, State};
use crate::api::Name;
use crate::base::{Env, Timer};
use crate::{Answer, CallId, Cause, LeaseOperation, LeaseReport, Notice, Reason};

const LEASES_MAX: usize = 2_000_000;
const CALLERS_MAX: usize = 50_000;
const ID_BYTES_MAX: usize = 256;
const TERM_SECONDS_MAX: u32 = 30 * 24 * 3600;
const CALL_TIMEOUT: Duration = Duration::from_secs(5);

/// A call about one lease.
pub(crate) struct Asking {
    pub(crate) id: Name,
    pub(crate) operation: LeaseOperation,
    /// If present, the call is for the lease with this nonce alone.
    pub(crate) nonce: Option<u64>,
    pub(crate) trace: Option<Name>,
}

/// What a caller waits for.
#[derive(Clone, Copy)]
pub(super) enum Wait {
    Renewal { created: bool },
    End,
}

impl Leases {
    /// `releasing` says whether something that an ended lease of this id held may still be there.
    pub(crate) fn call(
        &mut self,
        env: &mut Env,
        call: CallId,
        asking: &Asking,
        releasing: impl Fn() -> bool,
    ) {
        match self
            .admit(env, asking, &releasing)
            .and_then(|term| self.decide(env, asking, term, releasing))
        {
            Err(cause) => env.answer(call, Answer::Failed(cause)),
            Ok(None) => env.answer(call, self.describe(&asking.id, false)),
            Ok(Some(wait)) => {
                if !self.answer_if_durable(env, call, &asking.id, wait) {
                    self.callers.insert(call, wait);
                    env.timers.set(Timer::LeaseCaller(call), Some(env.now + CALL_TIMEOUT));
                }
            }
        }
    }

    pub(crate) fn list(&self, env: &Env, after: Option<Name>, limit: usize) -> Answer {
        if let Err(cause) = self.readiness(env) {
            return Answer::Failed(cause);
        }
        // Ended leases are passed over, and must not make one page a long job.
        let looked: Vec<_> = self.table.after(after).take(limit).collect();
        let next = looked.last().filter(|_| looked.len() == limit).map(|&(id, _)| id.clone());
        Answer::Leases {
            items: looked
                .into_iter()
                .filter_map(|(id, state)| self.report(id, state, false))
                .collect(),
            next,
        }
    }

    pub(crate) fn hang_up(&mut self, env: &mut Env, call: CallId) -> bool {
        let waited = self.callers.remove(&call).is_some();
        if waited {
            env.timers.set(Timer::LeaseCaller(call), None);
        }
        waited
    }

    pub(crate) fn time_out(&mut self, env: &mut Env, call: CallId) {
        if self.hang_up(env, call) {
            let cause = Cause::new(
                Reason::Unavailable,
                "etcd has not confirmed it in time; it may yet take effect",
            );
            env.answer(call, Answer::Failed(cause));
        }
    }

    pub(crate) fn dismiss_callers(&mut self, env: &mut Env, cause: &Cause) {
        while let Some((&call, _)) = self.callers.first_key_value() {
            self.hang_up(env, call);
            env.answer(call, Answer::Failed(cause.clone()));
        }
    }

    /// Otherwise the caller is left waiting for the lease's next write.
    pub(super) fn answer_if_durable(
        &mut self,
        env: &mut Env,
        call: CallId,
        id: &Name,
        wait: Wait,
    ) -> bool {
        let answer = match (self.table.state(id), wait) {
            (Some(State::Live(live)), Wait::Renewal { created })
                if live.is_covered(self.clock) && self.is_serving(env) =>
            {
                // The term runs from the answer, however long the write took.
                self.table.set(id, State::Live(self.renewed(live)));
                self.describe(id, created)
            }
            (Some(State::Live(_)), Wait::Renewal { .. }) | (Some(State::Ending { .. }), _) => {
                self.table.await_write(id, call);
                return false;
            }
            (_, Wait::Renewal { .. }) => Answer::Failed(not_found(id)),
            (_, Wait::End) => Answer::Done,
        };
        self.hang_up(env, call);
        env.answer(call, answer);
        true
    }

    /// Checks a call, and returns the term that it names.
    fn admit(
        &mut self,
        env: &mut Env,
        asking: &Asking,
        releasing: impl Fn() -> bool,
    ) -> Result<Option<NonZeroU32>, Cause> {
        let Asking { id, operation, .. } = asking;
        check_id(id)?;
        let seconds = match operation {
            LeaseOperation::Hold(Some(seconds)) => Some(term(*seconds)?),
            _ => None,
        };
        self.readiness(env)?;
        if self.callers.len() >= CALLERS_MAX {
            self.on_overload(env.now);
            return Err(Cause::new(Reason::Overloaded, "too many callers are waiting for etcd"));
        }
        match operation {
            LeaseOperation::Get => {}
            LeaseOperation::End | LeaseOperation::EndIfUnknown => self.confirm_end(id),
            _ if self.doubts_end(id) && releasing() => self.disbelieve_end(env, id),
            _ => {}
        }
        Ok(seconds)
    }

    /// Makes the change in memory. `None` if the call only reads.
    fn decide(
        &mut self,
        env: &mut Env,
        asking: &Asking,
        seconds: Option<NonZeroU32>,
        releasing: impl Fn() -> bool,
    ) -> Result<Option<Wait>, Cause> {
        let Asking { id, operation, .. } = asking;
        let any_id = *operation == LeaseOperation::HoldAnyId;
        let job = any_id && self.config.yuanrong;
        match (operation, self.table.state(id)) {
            (_, Some(State::Unreadable)) => Err(unreadable(id)),
            (_, Some(State::Live(live)))
                if asking.nonce.is_some_and(|nonce| nonce != live.nonce) =>
            {
                Err(not_found(id))
            }
            (LeaseOperation::Get, _) => Ok(None),
            (LeaseOperation::EndIfUnknown, Some(State::Live(_))) => {
                Err(Cause::new(Reason::Conflict, format!("lease {id} is live")))
            }
            (LeaseOperation::End | LeaseOperation::EndIfUnknown, _)
                if self.is_ended_in_full(id) =>
            {
                Ok(Some(Wait::End))
            }
            (LeaseOperation::End | LeaseOperation::EndIfUnknown, _) => {
                self.make_room(id)?;
                self.end(env, id, None, false, asking.trace.clone());
                Ok(Some(Wait::End))
            }
            (_, Some(State::Live(live))) => {
                let seconds = seconds.unwrap_or(live.seconds);
                self.renew(env, id, Live { seconds, job: live.job || job, ..live });
                if job && !live.job {
                    self.table.write_soon(id);
                }
                Ok(Some(Wait::Renewal { created: false }))
            }
            (LeaseOperation::Renew, _) => Ok(Some(Wait::Renewal { created: false })),
            _ if !any_id && !is_label_value(id) => {
                let rule = "a new lease id is at most 63 letters, digits, `-`, `_` and `.`, and begins and ends with a letter or digit";
                Err(Cause::new(Reason::BadCall, rule))
            }
            _ => {
                self.check_vacant(id, releasing())?;
                self.create(env, id, None, seconds, job);
                Ok(Some(Wait::Renewal { created: true }))
            }
        }
    }

    /// It counts from now, so that the lease cannot expire while its write waits.
    pub(super) fn renew(&mut self, env: &mut Env, id: &Name, live: Live) {
        self.table.set(id, State::Live(self.renewed(live)));
        self.silences[usize::from(live.job)].hear(env, self.clock, live.term());
    }

    /// Whether a new lease may have an id that no live one has.
    pub(super) fn check_vacant(&self, id: &str, releasing: bool) -> Result<(), Cause> {
        match self.table.state(id) {
            Some(State::Unreadable) => Err(unreadable(id)),
            Some(State::Ended { .. }) if !releasing && !self.frontend.kills.is_pending(id) => {
                Ok(())
            }
            Some(State::Ending { .. } | State::Ended { .. }) => Err(Cause::new(
                Reason::Conflict,
                format!("lease {id} has ended, and what it held is still being released"),
            )),
            _ => self.make_room(id),
        }
    }

    /// Needs [`Self::check_vacant`].
    pub(super) fn create(
        &mut self,
        env: &mut Env,
        id: &Name,
        since: Since,
        seconds: Option<NonZeroU32>,
        job: bool,
    ) {
        let seconds = seconds.unwrap_or(self.default_term());
        // 53 bits, which every JSON reader keeps whole.
        let nonce = env.random.u64(..1 << 53);
        let live = Live { seconds, deadline: self.clock, nonce, job, stored: None };
        self.table.turn(id, State::Live(self.renewed(live)), since);
        self.silences[usize::from(job)].hear(env, self.clock, live.term());
        self.changed.push(id.clone());
    }

    pub(super) fn end(
        &mut self,
        env: &mut Env,
        id: &Name,
        since: Since,
        expired: bool,
        trace: Option<Name>,
    ) {
        let (seconds, is_job) = match self.table.state(id) {
            Some(State::Live(live)) => (Some(live.seconds), live.job),
            _ => (None, false),
        };
        let killing = self.config.yuanrong || is_job;
        self.table.turn(id, State::Ending { seconds, killing }, since);
        if self.config.yuanrong {
            self.frontend.kills.expect(id, trace.clone());
        }
        env.report(Notice::LeaseEnded { lease: id.clone(), expired, trace });
    }

    /// Whether ending it again would add nothing. A job may have started instances since its kill.
    pub(super) fn is_ended_in_full(&self, id: &str) -> bool {
        matches!(self.table.state(id), Some(State::Ending { .. } | State::Ended { .. }))
            && (!self.config.yuanrong || self.frontend.kills.is_pending(id))
    }

    pub(super) fn make_room(&self, id: &str) -> Result<(), Cause> {
        if self.table.len() < LEASES_MAX || self.table.state(id).is_some() {
            return Ok(());
        }
        let message = format!("there are {LEASES_MAX} leases, live or ended within the hour");
        Err(Cause::new(Reason::Overloaded, message))
    }

    pub(super) fn default_term(&self) -> NonZeroU32 {
        term(self.config.term.as_secs().min(TERM_SECONDS_MAX.into())).unwrap_or(NonZeroU32::MIN)
    }

    /// A deadline only moves forward.
    fn renewed(&self, live: Live) -> Live {
        Live { deadline: live.deadline.max(self.clock + live.term()), ..live }
    }

    fn describe(&self, id: &Name, created: bool) -> Answer {
        let report = self.table.state(id).and_then(|state| self.report(id, state, created));
        report.map_or_else(|| Answer::Failed(not_found(id)), Answer::Lease)
    }

    fn report(&self, id: &Name, state: State, created: bool) -> Option<LeaseReport> {
        let State::Live(Live { seconds, deadline, nonce, stored: Some(_), .. }) = state else {
            return None;
        };
        Some(LeaseReport {
            id: id.clone(),
            ttl_seconds: seconds.get().into(),
            remaining_seconds: (deadline - self.clock).as_secs(),
            nonce,
            created,
        })
    }
}

pub(super) fn check_id(id: &str) -> Result<(), Cause> {
    if (1..=ID_BYTES_MAX).contains(&id.len()) && !id.contains(char::is_control) {
        return Ok(());
    }
    let rule =
        format!("a lease id is 1 to {ID_BYTES_MAX} bytes of text, with no control characters");
    Err(Cause::new(Reason::BadCall, rule))
}

fn term(seconds: u64) -> Result<NonZeroU32, Cause> {
    let term =
        u32::try_from(seconds).ok().filter(|&it| it <= TERM_SECONDS_MAX).and_then(NonZeroU32::new);
    term.ok_or_else(|| {
        Cause::new(Reason::BadCall, format!("a term is from 1 to {TERM_SECONDS_MAX} seconds"))
    })
}

fn is_label_value(id: &str) -> bool {
    let ends = [id.chars().next(), id.chars().next_back()];
    id.len() <= 63
        && ends.into_iter().flatten().all(|end| end.is_ascii_alphanumeric())
        && id.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

fn not_found(id: &str) -> Cause {
    Cause::new(Reason::NotFound, format!("lease {id} does not exist, or has ended"))
}

pub(super) fn unreadable(id: &str) -> Cause {
    Cause::new(Reason::Conflict, format!("the key of lease {id} is damaged, or of a newer version"))
}
