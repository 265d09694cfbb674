//! Answers the calls of clients. Nothing is acknowledged until the store has what a successor needs
//! in order to honour it.

use std::num::NonZeroU32;
use std::time::Duration;

use super::table::{Channel, Live, State};
use super::{HoldsAnything, Leases, TERM_SECONDS_MAX, restore, unreadable};
use crate::api::Name;
use crate::base::{Env, Timer};
use crate::{Answer, CallId, Cause, LeaseOperation, LeaseReport, Reason};

const CALLERS_MAX: usize = 50_000;
const ID_BYTES_MAX: usize = 256;
const CALL_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) struct LeaseCall {
    pub(crate) id: Name,
    pub(crate) operation: LeaseOperation,
    /// If this is set, the call applies only to the lease with this nonce.
    pub(crate) nonce: Option<u64>,
    pub(crate) trace: Option<Name>,
}

/// What must be stored before a caller is answered.
#[derive(Clone, Copy)]
pub(super) enum Wait {
    Renewal { created: bool },
    End,
}

impl Leases {
    /// Unless this fails, the call has been answered or will be.
    pub(crate) fn on_call(
        &mut self,
        env: &mut Env,
        caller: CallId,
        call: &LeaseCall,
        holds_anything: HoldsAnything<'_>,
    ) -> Result<(), Cause> {
        let id = &call.id;
        check_id(id)?;
        let seconds = match call.operation {
            LeaseOperation::Hold(Some(seconds)) => Some(check_term(seconds)?),
            _ => None,
        };
        self.readiness(env)?;
        if self.callers.len() >= CALLERS_MAX {
            self.on_overload(env.now);
            return Err(Cause::new(Reason::Overloaded, "too many callers are waiting for etcd"));
        }
        match call.operation {
            LeaseOperation::Get => {}
            LeaseOperation::End | LeaseOperation::EndIfUnknown => {
                restore::confirm_end(&mut self.table, id)
            }
            // To drop the end would also drop the release that the bridge still owes.
            _ if self.awaits_bridge(id) => {}
            _ if self.restore.doubts_end(&self.table, id) && holds_anything(id) => {
                restore::disbelieve_end(env, &mut self.table, id)
            }
            _ => {}
        }
        match self.apply(env, call, seconds, holds_anything)? {
            None => env.answer(caller, self.describe(id, false)),
            Some(wait) if self.answer_if_durable(env, caller, id, wait) => {}
            Some(wait) => {
                self.callers.insert(caller, wait);
                env.timers.set(Timer::LeaseCaller(caller), Some(env.now + CALL_TIMEOUT));
            }
        }
        Ok(())
    }

    pub(crate) fn list(
        &self,
        env: &Env,
        after: Option<Name>,
        limit: usize,
    ) -> Result<Answer, Cause> {
        self.readiness(env)?;
        // Ended leases count towards the limit although they are left out, so that no page takes long.
        let page: Vec<_> = self.table.after(after).take(limit).collect();
        let next = if page.len() == limit { page.last().map(|&(id, _)| id.clone()) } else { None };
        Ok(Answer::Leases {
            items: page
                .into_iter()
                .filter_map(|(id, state)| self.report(id, state, false))
                .collect(),
            next,
        })
    }

    pub(crate) fn hang_up(&mut self, env: &mut Env, caller: CallId) {
        if self.callers.remove(&caller).is_some() {
            env.timers.set(Timer::LeaseCaller(caller), None);
        }
    }

    pub(crate) fn time_out(&mut self, env: &mut Env, caller: CallId) {
        if self.callers.remove(&caller).is_some() {
            let cause = Cause::new(
                Reason::Unavailable,
                "etcd has not confirmed it in time; it may yet take effect",
            );
            env.answer(caller, Answer::Failed(cause));
        }
    }

    pub(crate) fn fail_callers(&mut self, env: &mut Env, cause: &Cause) {
        while let Some((&caller, _)) = self.callers.first_key_value() {
            self.hang_up(env, caller);
            env.answer(caller, Answer::Failed(cause.clone()));
        }
    }

    /// This returns false if the caller must wait for the lease's next write.
    pub(super) fn answer_if_durable(
        &mut self,
        env: &mut Env,
        caller: CallId,
        id: &Name,
        wait: Wait,
    ) -> bool {
        let answer = match (self.table.state(id), wait) {
            (Some(State::Live(live)), Wait::Renewal { created })
                if live.is_below_ceiling(self.clock.now()) && self.is_serving(env) =>
            {
                // The term runs from the answer, however long the write took.
                self.table.set(id, State::Live(live.renewed(self.clock.now())));
                self.describe(id, created)
            }
            (Some(State::Live(_)), Wait::Renewal { .. }) | (Some(State::Ending { .. }), _) => {
                self.table.await_write(id, caller);
                return false;
            }
            (_, Wait::Renewal { .. }) => Answer::Failed(not_found(id)),
            (_, Wait::End) => Answer::Done,
        };
        self.hang_up(env, caller);
        env.answer(caller, answer);
        true
    }

    /// Makes the change in memory. This returns `None` if the call only reads.
    fn apply(
        &mut self,
        env: &mut Env,
        call: &LeaseCall,
        seconds: Option<NonZeroU32>,
        holds_anything: HoldsAnything<'_>,
    ) -> Result<Option<Wait>, Cause> {
        let LeaseCall { id, operation, nonce, trace } = call;
        let takes_any_id = *operation == LeaseOperation::HoldAnyId;
        let channel = if takes_any_id && self.config.has_bridge() {
            Channel::Bridged
        } else {
            Channel::Direct
        };
        match (operation, self.table.state(id)) {
            (_, Some(State::Unreadable)) => Err(unreadable(id)),
            (_, Some(State::Live(live))) if nonce.is_some_and(|nonce| nonce != live.nonce) => {
                Err(not_found(id))
            }
            (LeaseOperation::Get, _) => Ok(None),
            (LeaseOperation::EndIfUnknown, Some(State::Live(_))) => {
                Err(Cause::new(Reason::Conflict, format!("lease {id} is live")))
            }
            (LeaseOperation::End | LeaseOperation::EndIfUnknown, _) => {
                if !self.second_end_is_redundant(id) {
                    self.check_room(id)?;
                    self.end(env, id, None, false, trace.clone());
                }
                Ok(Some(Wait::End))
            }
            (_, Some(State::Live(mut live))) => {
                live.seconds = seconds.unwrap_or(live.seconds);
                // A lease that has once been bridged stays so.
                if (live.channel, channel) == (Channel::Direct, Channel::Bridged) {
                    live.channel = channel;
                    self.table.write_soon(id);
                }
                self.renew(env, id, live);
                Ok(Some(Wait::Renewal { created: false }))
            }
            (LeaseOperation::Renew, _) => Ok(Some(Wait::Renewal { created: false })),
            _ if !takes_any_id && !is_label_value(id) => {
                let rule = "a new lease id is at most 63 letters, digits, `-`, `_` and `.`, and begins and ends with a letter or digit";
                Err(Cause::new(Reason::BadCall, rule))
            }
            _ => {
                self.check_vacant(id, holds_anything)?;
                self.create(env, id, None, seconds, channel);
                Ok(Some(Wait::Renewal { created: true }))
            }
        }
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
            remaining_seconds: (deadline - self.clock.now()).as_secs(),
            nonce,
            created,
        })
    }
}

pub(crate) fn check_id(id: &str) -> Result<(), Cause> {
    if (1..=ID_BYTES_MAX).contains(&id.len()) && !id.contains(char::is_control) {
        return Ok(());
    }
    Err(Cause::new(
        Reason::BadCall,
        format!("a lease id is 1 to {ID_BYTES_MAX} bytes of text, with no control characters"),
    ))
}

fn check_term(seconds: u64) -> Result<NonZeroU32, Cause> {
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
