//! Holds the calls that only the leader can answer. Each is passed on to the leader, or waits until there is one.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::api::{Name, RequestId};
use crate::base::{Env, Timer};
use crate::{Answer, Call, CallId, Cause, Command, Reason, Time};

/// A call waits this long for a leader, which outlasts the election after a leader's death.
const PATIENCE: Duration = Duration::from_secs(20);
const RETRY: Duration = Duration::from_millis(100);
const CALLS_MAX: usize = 50_000;

#[derive(Default)]
pub(crate) struct Relay {
    calls: BTreeMap<CallId, HeldCall>,
    in_flight: BTreeMap<RequestId, CallId>,
    due: BTreeSet<CallId>,
}

pub(crate) struct HeldCall {
    pub(crate) id: CallId,
    pub(crate) call: Call,
    /// The call fails if no leader has it by this time.
    pub(crate) deadline: Time,
    /// The request with which the call has been passed on, while the leader has it.
    request: Option<RequestId>,
}

impl Relay {
    pub(crate) fn is_empty(&self) -> bool {
        self.calls.is_empty()
    }

    /// This returns false if there is no room, and the call has been refused.
    pub(crate) fn hold(&mut self, env: &mut Env, id: CallId, call: Call) -> bool {
        if self.calls.len() >= CALLS_MAX {
            let cause = Cause::new(Reason::Overloaded, "too many calls are waiting for the leader");
            env.answer(id, Answer::Failed(cause));
            return false;
        }
        self.calls.insert(id, HeldCall { id, call, deadline: env.now + PATIENCE, request: None });
        self.due.insert(id);
        true
    }

    pub(crate) fn on_timer(&mut self, id: CallId) {
        self.due.insert(id);
    }

    /// Takes out a call that is due for another try. The caller answers it, or gives it to [`Self::pass_on`].
    pub(crate) fn poll_due(&mut self) -> Option<HeldCall> {
        std::iter::from_fn(|| self.due.pop_first()).find_map(|id| self.calls.remove(&id))
    }

    /// Sends the call to the leader if there is one, and otherwise lets it wait.
    pub(crate) fn pass_on(&mut self, env: &mut Env, mut held: HeldCall, leader: Option<Name>) {
        if env.now >= held.deadline {
            return env.answer(held.id, Answer::Failed(no_leader()));
        }
        held.request = leader.map(|to| {
            env.send(|id| Command::Relay { id, to, call: Call::Relayed(held.call.clone().into()) })
        });
        match held.request {
            Some(request) => {
                self.in_flight.insert(request, held.id);
                env.timers.set(Timer::Relay(held.id), None);
            }
            None => env.timers.set(Timer::Relay(held.id), Some(env.now + RETRY)),
        }
        self.calls.insert(held.id, held);
    }

    pub(super) fn on_reply(&mut self, env: &mut Env, request: RequestId, answer: Option<Answer>) {
        let Some(id) = self.in_flight.remove(&request) else { return };
        match answer {
            Some(Answer::Failed(Cause { reason: Reason::NoLeader, .. })) | None => {
                self.retry(env, id)
            }
            Some(answer) => {
                self.calls.remove(&id);
                env.answer(id, answer);
            }
        }
    }

    /// Takes back the calls that are with a leader which has changed, or which does not answer.
    pub(super) fn recall(&mut self, env: &mut Env) {
        for (request, id) in std::mem::take(&mut self.in_flight) {
            env.outbox.push_back(Command::EndRelay(request));
            self.retry(env, id);
        }
    }

    pub(crate) fn hang_up(&mut self, env: &mut Env, id: CallId) {
        let Some(held) = self.calls.remove(&id) else { return };
        env.timers.set(Timer::Relay(id), None);
        if let Some(request) = held.request
            && self.in_flight.remove(&request).is_some()
        {
            env.outbox.push_back(Command::EndRelay(request));
        }
    }

    pub(crate) fn fail_all(&mut self, env: &mut Env, cause: &Cause) {
        while let Some((&id, _)) = self.calls.first_key_value() {
            self.hang_up(env, id);
            env.answer(id, Answer::Failed(cause.clone()));
        }
    }

    fn retry(&mut self, env: &mut Env, id: CallId) {
        self.calls.entry(id).and_modify(|held| held.request = None);
        env.timers.set(Timer::Relay(id), Some(env.now + RETRY));
    }
}

pub(crate) fn no_leader() -> Cause {
    Cause::new(Reason::NoLeader, "no replica of ebb's can be reached that leads; try again")
}
