//! Calls that wait for a leader, or are with it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::api::{Name, RequestId};
use crate::base::{Env, Timer};
use crate::{Answer, Call, CallId, Cause, Command, Reason, Time};

/// Outlasts the election that follows a leader's death.
const PATIENCE: Duration = Duration::from_secs(20);
const RETRY: Duration = Duration::from_millis(100);
const CALLS_MAX: usize = 50_000;

#[derive(Default)]
pub(crate) struct Relay {
    /// Each with when it is given up if no leader has it, and its request if one does.
    calls: BTreeMap<CallId, (Call, Time, Option<RequestId>)>,
    in_flight: BTreeMap<RequestId, CallId>,
    due: BTreeSet<CallId>,
}

impl Relay {
    pub(crate) fn is_empty(&self) -> bool {
        self.calls.is_empty()
    }

    /// Returns false if there is no room, and the call has been refused.
    pub(crate) fn hold(&mut self, env: &mut Env, id: CallId, call: Call) -> bool {
        if self.calls.len() >= CALLS_MAX {
            let cause = Cause::new(Reason::Overloaded, "too many calls are waiting for the leader");
            env.answer(id, Answer::Failed(cause));
            return false;
        }
        self.calls.insert(id, (call, env.now + PATIENCE, None));
        self.due.insert(id);
        true
    }

    pub(crate) fn mark(&mut self, id: CallId) {
        self.due.insert(id);
    }

    /// Takes out a call whose time has come.
    pub(crate) fn poll_due(&mut self) -> Option<(CallId, Call, Time)> {
        std::iter::from_fn(|| self.due.pop_first())
            .find_map(|id| self.calls.remove(&id).map(|(call, deadline, _)| (id, call, deadline)))
    }

    /// Puts it back: with the leader if there is one to try, and otherwise to wait.
    pub(crate) fn pass_on(
        &mut self,
        env: &mut Env,
        (id, call, deadline): (CallId, Call, Time),
        leader: Option<Name>,
    ) {
        if env.now >= deadline {
            return env.answer(id, Answer::Failed(no_leader()));
        }
        let request = leader.map(|to| {
            env.send(|id| Command::Relay { id, to, call: Call::Relayed(call.clone().into()) })
        });
        self.in_flight.extend(request.map(|request| (request, id)));
        env.timers.set(Timer::Relay(id), request.is_none().then_some(env.now + RETRY));
        self.calls.insert(id, (call, deadline, request));
    }

    pub(crate) fn on_reply(&mut self, env: &mut Env, request: RequestId, answer: Option<Answer>) {
        let Some(id) = self.in_flight.remove(&request) else { return };
        match answer
            .filter(|answer| !matches!(answer, Answer::Failed(it) if it.reason == Reason::NoLeader))
        {
            Some(answer) => {
                self.calls.remove(&id);
                env.answer(id, answer);
            }
            None => self.retry(env, id),
        }
    }

    /// The leader has changed, or cannot be heard.
    pub(super) fn recall(&mut self, env: &mut Env) {
        for (request, id) in std::mem::take(&mut self.in_flight) {
            env.outbox.push_back(Command::EndRelay(request));
            self.retry(env, id);
        }
    }

    pub(crate) fn hang_up(&mut self, env: &mut Env, id: CallId) {
        let Some((.., request)) = self.calls.remove(&id) else { return };
        env.timers.set(Timer::Relay(id), None);
        if let Some(request) = request.filter(|request| self.in_flight.remove(request).is_some()) {
            env.outbox.push_back(Command::EndRelay(request));
        }
    }

    pub(crate) fn dismiss_callers(&mut self, env: &mut Env, cause: &Cause) {
        while let Some((&id, _)) = self.calls.first_key_value() {
            self.hang_up(env, id);
            env.answer(id, Answer::Failed(cause.clone()));
        }
    }

    fn retry(&mut self, env: &mut Env, id: CallId) {
        self.calls.entry(id).and_modify(|(.., request)| *request = None);
        env.timers.set(Timer::Relay(id), Some(env.now + RETRY));
    }
}

pub(crate) fn no_leader() -> Cause {
    Cause::new(Reason::NoLeader, "no replica of ebb's can be reached that leads; try again")
}
