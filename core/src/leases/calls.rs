//! Answers the calls of clients. Nothing is acknowledged until the store has what a successor needs
//! in order to honour it.

use std::num::NonZeroU32;
use std::time::Duration;

use super::table::{Channel, Live, State};
use super::{Ending, HoldsAnything, Leases, TERM_SECONDS_MAX, restore, unreadable};
use crate::api::{Name, is_label_value};
use crate::base::{Env, Timer};
use crate::{
    Answer, CallId, Cause, HoldingsReport, LeaseOperation, LeaseReport, LeaseState, Reason,
};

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
        call: LeaseCall,
        holds_anything: HoldsAnything<'_>,
    ) -> Result<(), Cause> {
        let id = &call.id;
        let seconds = self.check_call(&call)?;
        if self.callers.len() + self.deferred.len() >= CALLERS_MAX {
            self.on_overload(env.now);
            let store = self.store.backend().name();
            return Err(Cause::new(
                Reason::Overloaded,
                format!("too many callers are waiting for {store}"),
            ));
        }
        if self.is_dormant() && call.operation != LeaseOperation::Get {
            self.wake(env);
        }
        if self.is_waking(env) {
            env.timers.set(Timer::LeaseCaller(caller), Some(env.now + CALL_TIMEOUT));
            self.deferred.push((caller, call));
            return Ok(());
        }
        self.readiness(env)?;
        match call.operation {
            LeaseOperation::Get => {}
            LeaseOperation::End | LeaseOperation::EndIfUnknown | LeaseOperation::EndNow => {
                restore::confirm_end(&mut self.table, id)
            }
            // To drop the end would also drop the release that the bridge still owes.
            _ if self.awaits_bridge(id) => {}
            _ if self.restore.doubts_end(&self.table, id) && holds_anything(id) => {
                restore::disbelieve_end(env, &mut self.table, id)
            }
            _ => {}
        }
        match self.apply(env, &call, seconds, holds_anything)? {
            None => env.answer(caller, self.describe(id, false)),
            Some(wait) if self.answer_if_durable(env, caller, id, wait) => {}
            Some(wait) => {
                self.callers.insert(caller, wait);
                env.timers.set(Timer::LeaseCaller(caller), Some(env.now + CALL_TIMEOUT));
            }
        }
        Ok(())
    }

    /// Answers the calls that have waited for the store to be taken over.
    pub(super) fn resume_deferred_calls(
        &mut self,
        env: &mut Env,
        holds_anything: HoldsAnything<'_>,
    ) {
        if !self.is_serving(env) {
            return;
        }
        for (caller, call) in std::mem::take(&mut self.deferred) {
            env.timers.set(Timer::LeaseCaller(caller), None);
            if let Err(cause) = self.on_call(env, caller, call, holds_anything) {
                env.answer(caller, Answer::Failed(cause));
            }
        }
    }

    /// Describes a lease in any state. The objects that it holds are left to the caller.
    pub(crate) fn describe_any(&self, env: &Env, id: &Name) -> Result<HoldingsReport, Cause> {
        check_id(id)?;
        self.readiness(env)?;
        let state = self.table.state(id);
        Ok(HoldingsReport {
            state: if self.is_leading() { self.state(id) } else { LeaseState::Unknown },
            lease: state.and_then(|state| self.report(id, state, false)),
            kept_seconds: if let Some(State::Kept(until)) = state {
                Some((until - self.clock.now()).as_secs())
            } else {
                None
            },
            ..HoldingsReport::default()
        })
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

    /// This returns true if the caller was waiting.
    pub(crate) fn hang_up(&mut self, env: &mut Env, caller: CallId) -> bool {
        let place = self.deferred.iter().position(|&(id, _)| id == caller);
        let was_waiting = place.map(|it| self.deferred.remove(it)).is_some()
            || self.callers.remove(&caller).is_some();
        if was_waiting {
            env.timers.set(Timer::LeaseCaller(caller), None);
        }
        was_waiting
    }

    pub(crate) fn time_out(&mut self, env: &mut Env, caller: CallId) {
        let cause = if self.callers.contains_key(&caller) {
            let store = self.store.backend().name();
            Cause::new(
                Reason::Unavailable,
                format!("{store} has not confirmed it in time; it may yet take effect"),
            )
        } else {
            self.store.why_unavailable()
        };
        if self.hang_up(env, caller) {
            env.answer(caller, Answer::Failed(cause));
        }
    }

    pub(crate) fn fail_callers(&mut self, env: &mut Env, cause: &Cause) {
        let deferred = std::mem::take(&mut self.deferred).into_iter().map(|(caller, _)| caller);
        for caller in std::mem::take(&mut self.callers).into_keys().chain(deferred) {
            env.timers.set(Timer::LeaseCaller(caller), None);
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

    /// Returns the term that the call asks for.
    fn check_call(&self, call: &LeaseCall) -> Result<Option<NonZeroU32>, Cause> {
        check_id(&call.id)?;
        if !self.store.backend().takes_id(&call.id) {
            return Err(bad_id());
        }
        match call.operation {
            LeaseOperation::HoldWith(_, options) if options.keep_seconds > TERM_SECONDS_MAX => {
                Err(Cause::new(
                    Reason::BadCall,
                    format!("objects are kept for {TERM_SECONDS_MAX} seconds at most"),
                ))
            }
            LeaseOperation::HoldWith(_, options)
                if options.keep_seconds > 0 && self.config.has_bridge() =>
            {
                Err(Cause::new(
                    Reason::BadCall,
                    "an ebb that serves the leases of another system keeps nothing after their end",
                ))
            }
            LeaseOperation::Hold(seconds) | LeaseOperation::HoldWith(seconds, _) => {
                seconds.map(check_term).transpose()
            }
            _ => Ok(None),
        }
    }

    /// Whether the store was dormant a moment ago, or has just been opened, and is being taken over.
    fn is_waking(&self, env: &Env) -> bool {
        self.store.backend().is_kubernetes()
            && !self.is_serving(env)
            && !self.is_dormant()
            && !self.is_leading()
            && env.now - self.last_needed < CALL_TIMEOUT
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
        let options = if let LeaseOperation::HoldWith(_, options) = *operation {
            Some(options)
        } else {
            None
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
            (
                LeaseOperation::End | LeaseOperation::EndIfUnknown | LeaseOperation::EndNow,
                state,
            ) => {
                let how = if *operation == LeaseOperation::EndNow {
                    Ending::Released
                } else {
                    Ending::Asked
                };
                if !self.second_end_is_redundant(id)
                    || (how == Ending::Released && state.is_some_and(State::is_kept))
                {
                    self.check_room(id)?;
                    self.end(env, id, None, how, trace.clone());
                }
                Ok(Some(Wait::End))
            }
            (_, Some(State::Live(mut live))) => {
                live.seconds = seconds.unwrap_or(live.seconds);
                if let Some(options) = options.filter(|&it| it != live.options) {
                    // No term is stored with these options yet, so the caller waits for a write.
                    live.stored = live.stored.map(|(_, ceiling)| (NonZeroU32::MAX, ceiling));
                    live.options = options;
                    self.table.mark_changed(id);
                }
                // A lease that has once been bridged stays so.
                if (live.channel, channel) == (Channel::Direct, Channel::Bridged) {
                    live.channel = channel;
                    self.table.write_soon(id);
                }
                self.renew(env, id, live);
                Ok(Some(Wait::Renewal { created: false }))
            }
            (LeaseOperation::Renew, _) => Ok(Some(Wait::Renewal { created: false })),
            _ if !takes_any_id && !is_label_value(id) => Err(bad_id()),
            _ => {
                self.check_vacant(id, holds_anything)?;
                self.create(env, id, None, (seconds, options.unwrap_or_default()), channel);
                Ok(Some(Wait::Renewal { created: true }))
            }
        }
    }

    fn describe(&self, id: &Name, created: bool) -> Answer {
        let report = self.table.state(id).and_then(|state| self.report(id, state, created));
        report.map_or_else(|| Answer::Failed(not_found(id)), Answer::Lease)
    }

    fn report(&self, id: &Name, state: State, created: bool) -> Option<LeaseReport> {
        let State::Live(Live { seconds, deadline, nonce, options, stored: Some(_), .. }) = state
        else {
            return None;
        };
        Some(LeaseReport {
            id: id.clone(),
            ttl_seconds: seconds.get().into(),
            remaining_seconds: (deadline - self.clock.now()).as_secs(),
            nonce,
            created,
            options,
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

fn bad_id() -> Cause {
    let rule = "a new lease id is at most 63 letters, digits, `-`, `_` and `.`, and begins and ends with a letter or digit";
    Cause::new(Reason::BadCall, rule)
}

fn not_found(id: &str) -> Cause {
    Cause::new(Reason::NotFound, format!("lease {id} does not exist, or has ended"))
}
