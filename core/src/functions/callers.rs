//! Callers who wait for an address. Each gets exactly one answer, by its deadline.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::queue::Ticket;
use super::workload::Workload;
use super::{Functions, InFlight};
use crate::api::{
    Kind, Name, ObjectName, Outcome, Refusal, Request, Verb, is_dns_label, is_dns_subdomain,
};
use crate::base::{Env, Key, Timer, has_fair_room};
use crate::cluster::Priority;
use crate::context::Context;
use crate::{Answer, CallId, Cause, Reason, Time};

const CALLERS_PER_FUNCTION_MAX: usize = 10_000;
const LOOKUPS_MAX: usize = 1_000;
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(super) struct Callers {
    open: BTreeMap<CallId, Caller>,
    lookups: BTreeMap<ObjectName, Lookup>,
}

struct Caller {
    function: ObjectName,
    uid: Option<Name>,
    trace: Option<Name>,
    arrived: Time,
    /// Absent while its function is being looked up.
    workload: Option<Key>,
}

/// A direct read of a Function that callers name and the watch has not shown.
#[derive(Default)]
struct Lookup {
    /// Those who called before the read in flight was sent. A "not found" holds for them alone.
    asked: Option<BTreeSet<CallId>>,
    later: BTreeSet<CallId>,
}

impl Callers {
    pub(super) fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    pub(super) fn drop_unsent_lookups(&mut self) {
        self.lookups.retain(|_, lookup| lookup.asked.is_some());
    }

    pub(super) fn answer_if_decided(&mut self, cx: &mut Context, workload: &mut Workload) {
        let answer = if workload.callers.is_empty() {
            return;
        } else if workload.function.is_none() {
            Answer::Failed(not_found(
                workload.function_name(),
                "has been deleted, or is no longer a container function",
            ))
        } else if workload.can_serve() {
            Answer::Address(workload.give_address(cx))
        } else if let Some(cause) = workload.obstacle(cx) {
            Answer::Failed(cause)
        } else {
            return;
        };
        for id in std::mem::take(&mut workload.callers) {
            self.close(&mut cx.env, id);
            cx.env.answer(id, answer.clone());
        }
    }

    fn close(&mut self, env: &mut Env, id: CallId) -> Option<Caller> {
        env.timers.set(Timer::Caller(id), None);
        self.open.remove(&id)
    }
}

impl Functions {
    pub(crate) fn address(
        &mut self,
        cx: &mut Context,
        id: CallId,
        function: ObjectName,
        uid: Option<Name>,
        trace: Option<Name>,
    ) {
        let caller = Caller { function, uid, trace, arrived: cx.env.now, workload: None };
        let answer = match self.find(&caller) {
            _ if self.callers.open.contains_key(&id) => {
                Some(failed(Reason::BadCall, "the call's id is in use"))
            }
            Some(key) => self.join(cx, id, key, caller),
            None => self.look_up(cx, id, caller),
        };
        if let Some(answer) = answer {
            cx.env.answer(id, answer);
        }
    }

    pub(crate) fn hang_up(&mut self, cx: &mut Context, id: CallId) {
        self.withdraw(&mut cx.env, id);
    }

    pub(crate) fn time_out(&mut self, cx: &mut Context, id: CallId) {
        let Some(caller) = self.withdraw(&mut cx.env, id) else { return };
        let cause = match caller.workload.and_then(|key| self.workloads.get(key)) {
            Some(workload) => workload.timeout(cx),
            None => Cause::new(
                Reason::Unavailable,
                format!("Function {} could not be read in time", caller.function),
            ),
        };
        cx.env.answer(id, Answer::Failed(cause));
    }

    pub(crate) fn dismiss_callers(&mut self, cx: &mut Context, cause: &Cause) {
        while let Some((&id, _)) = self.callers.open.first_key_value() {
            self.withdraw(&mut cx.env, id);
            cx.env.answer(id, Answer::Failed(cause.clone()));
        }
    }

    pub(super) fn send_lookup(&mut self, cx: &mut Context, function: ObjectName) {
        let Some(lookup) = self.callers.lookups.get_mut(&function) else { return };
        if lookup.later.is_empty() {
            self.callers.lookups.remove(&function);
            return;
        }
        lookup.asked = Some(std::mem::take(&mut lookup.later));
        let request = Request::new(
            Kind::Function,
            Some(function.namespace.clone()),
            Verb::Get { name: function.name.clone() },
        );
        self.in_flight.insert(cx.cluster.send(&mut cx.env, request), InFlight::Lookup(function));
    }

    pub(super) fn on_lookup(&mut self, cx: &mut Context, function: &ObjectName, outcome: &Outcome) {
        let Some(Lookup { asked, later }) = self.callers.lookups.remove(function) else { return };
        let asked = asked.into_iter().flatten().map(|id| (id, true));
        for (id, answered) in asked.chain(later.into_iter().map(|id| (id, false))) {
            let Some(caller) = self.callers.close(&mut cx.env, id) else { continue };
            let answer = match self.find(&caller) {
                Some(key) => self.join(cx, id, key, caller),
                None if answered => Some(Answer::Failed(lookup_failure(cx, &caller, outcome))),
                None => self.look_up(cx, id, caller),
            };
            if let Some(answer) = answer {
                cx.env.answer(id, answer);
            }
        }
    }

    /// Lets the callers who name a Function that has just appeared stop waiting for their read.
    pub(super) fn on_appearance(&mut self, cx: &mut Context, function: &ObjectName) {
        let Some(Lookup { asked, later }) = self.callers.lookups.get(function) else { return };
        let found = asked
            .iter()
            .flatten()
            .chain(later)
            .filter_map(|&id| Some((id, self.find(self.callers.open.get(&id)?)?)));
        for (id, key) in found.collect::<Vec<_>>() {
            let answer =
                self.withdraw(&mut cx.env, id).and_then(|caller| self.join(cx, id, key, caller));
            if let Some(answer) = answer {
                cx.env.answer(id, answer);
            }
        }
    }

    fn find(&self, caller: &Caller) -> Option<Key> {
        let key = *self.by_function.get(&caller.function)?;
        let identity = self.workloads.get(key)?.identity.as_ref()?;
        caller.uid.as_ref().is_none_or(|uid| *uid == identity.uid).then_some(key)
    }

    /// Returns the answer, unless the caller must wait for it.
    fn join(&mut self, cx: &mut Context, id: CallId, key: Key, caller: Caller) -> Option<Answer> {
        let workload = self.workloads.get_mut(key).expect("an index holds only live keys");
        if workload.on_use(&mut cx.env, caller.trace.as_ref()) {
            self.marked.insert(key);
        }
        if workload.can_serve() {
            return Some(Answer::Address(workload.give_address(cx)));
        }
        let (own, total) = (workload.callers.len(), self.callers.open.len());
        if own >= CALLERS_PER_FUNCTION_MAX
            || !has_fair_room(own, total, cx.config.waiting_callers_max)
        {
            return Some(failed(Reason::Overloaded, "too many callers are waiting"));
        }
        workload.callers.insert(id);
        cx.env
            .timers
            .set(Timer::Caller(id), Some(caller.arrived + workload.policy().start_timeout));
        self.callers.open.insert(id, Caller { workload: Some(key), ..caller });
        self.marked.insert(key);
        None
    }

    /// Returns the answer, unless the caller must wait for it.
    fn look_up(&mut self, cx: &mut Context, id: CallId, caller: Caller) -> Option<Answer> {
        let function = &caller.function;
        if let Err(cause) = check_name(cx, function) {
            return Some(Answer::Failed(cause));
        }
        let Callers { open, lookups } = &mut self.callers;
        // Anyone can name functions that do not exist, so all of those share as if they were one.
        if !has_fair_room(open.len(), open.len(), cx.config.waiting_callers_max)
            || (lookups.len() >= LOOKUPS_MAX && !lookups.contains_key(function))
        {
            return Some(failed(
                Reason::Overloaded,
                "too many unknown functions are being looked up",
            ));
        }
        let lookup = lookups.entry(function.clone()).or_default();
        lookup.later.insert(id);
        if lookup.asked.is_none() {
            self.queue.set(Ticket::Lookup(function.clone()), Some(Priority::Lookup));
        }
        cx.env.timers.set(Timer::Caller(id), Some(caller.arrived + LOOKUP_TIMEOUT));
        open.insert(id, caller);
        None
    }

    /// Takes a caller out of wherever it waits.
    fn withdraw(&mut self, env: &mut Env, id: CallId) -> Option<Caller> {
        let caller = self.callers.close(env, id)?;
        if let Some((key, workload)) =
            caller.workload.and_then(|key| Some((key, self.workloads.get_mut(key)?)))
        {
            workload.callers.remove(&id);
            self.marked.insert(key);
        } else if let Some(Lookup { asked, later }) = self.callers.lookups.get_mut(&caller.function)
        {
            asked.iter_mut().chain([later]).for_each(|waiting| _ = waiting.remove(&id));
        }
        Some(caller)
    }
}

/// Refuses a name that no function here could have, before it reaches a URL or a message.
pub(super) fn check_name(cx: &Context, function: &ObjectName) -> Result<(), Cause> {
    if !is_dns_label(&function.namespace) || !is_dns_subdomain(&function.name) {
        Err(Cause::new(
            Reason::BadCall,
            "the function's namespace or name is not a valid Kubernetes name",
        ))
    } else if !cx.config.watches(&function.namespace) {
        Err(not_found(function, "is in a namespace that ebb does not watch"))
    } else {
        Ok(())
    }
}

fn lookup_failure(cx: &Context, caller: &Caller, outcome: &Outcome) -> Cause {
    let function = &caller.function;
    let error = match outcome {
        Outcome::Applied(Some(found))
            if caller.uid.as_ref().is_some_and(|uid| *uid != found.metadata.uid) =>
        {
            return not_found(function, "has been replaced by one with another UID");
        }
        Outcome::Applied(_) => {
            return not_found(function, "is being deleted, or is not a container function");
        }
        Outcome::Rejected(rejection) if rejection.refusal == Refusal::NotFound => {
            return not_found(function, "does not exist");
        }
        Outcome::Rejected(rejection) => &rejection.message,
        Outcome::Unknown(error) => error,
    };
    let error = cx.cluster.trouble(Kind::Function, &function.namespace).unwrap_or(error);
    Cause::new(Reason::Unavailable, format!("Function {function} cannot be read: {error}"))
}

pub(super) fn not_found(function: &ObjectName, why: &str) -> Cause {
    Cause::new(Reason::NotFound, format!("Function {function} {why}"))
}

fn failed(reason: Reason, message: &str) -> Answer {
    Answer::Failed(Cause::new(reason, message))
}
