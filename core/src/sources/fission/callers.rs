//! Holds the callers who wait for a function's address, which are usually Fission's routers. Each
//! gets exactly one answer, by its deadline.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::job::{Job, Queue};
use super::queries::{check_name, not_found};
use super::workload::Workload;
use super::workloads::Workloads;
use crate::api::{Kind, Name, ObjectName, Outcome, Refusal, Request, RequestId, Verb};
use crate::base::{Env, Key, Timer, has_fair_room};
use crate::context::Context;
use crate::kube::Priority;
use crate::{Answer, CallId, Cause, Reason, Time};

const CALLERS_PER_FUNCTION_MAX: usize = 10_000;
const LOOKUPS_MAX: usize = 1_000;
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(super) struct Callers {
    waiting: BTreeMap<CallId, Caller>,
    lookups: BTreeMap<ObjectName, Lookup>,
    lookups_in_flight: BTreeMap<RequestId, ObjectName>,
}

pub(super) struct Question {
    pub(super) function: ObjectName,
    pub(super) uid: Option<Name>,
    pub(super) trace: Option<Name>,
}

struct Caller {
    id: CallId,
    question: Question,
    arrived: Time,
    /// This is `None` while the function is being looked up.
    workload: Option<Key>,
}

/// A direct read of a Function that callers name, and that the watch has not shown.
#[derive(Default)]
struct Lookup {
    /// The callers who came before the read in flight was sent. A 404 holds for them alone, because
    /// the Function may have been created just before a later one called.
    before_read: Option<BTreeSet<CallId>>,
    later: BTreeSet<CallId>,
}

impl Callers {
    pub(super) fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    pub(super) fn has_lookups_in_flight(&self) -> bool {
        !self.lookups_in_flight.is_empty()
    }

    pub(super) fn on_call(
        &mut self,
        cx: &mut Context,
        workloads: &mut Workloads,
        queue: &mut Queue,
        id: CallId,
        question: Question,
    ) {
        let caller = Caller { id, question, arrived: cx.env.now, workload: None };
        match caller.find(workloads) {
            _ if self.waiting.contains_key(&id) => {
                fail(&mut cx.env, id, Reason::BadCall, "the call's id is in use")
            }
            Some(key) => self.wait_for_workload(cx, workloads, key, caller),
            None => self.wait_for_lookup(cx, queue, caller),
        }
    }

    /// Answers a workload's callers if it can serve, or if it is known that it will not.
    pub(super) fn answer_if_decided(&mut self, cx: &mut Context, workload: &mut Workload) {
        if workload.callers.is_empty() {
            return;
        }
        let answer = if !workload.has_function() {
            let why = "has been deleted, or is no longer a container function";
            let has_left = check_name(cx, workload.name()).err();
            Answer::Failed(has_left.unwrap_or_else(|| not_found(workload.name(), why)))
        } else if workload.availability().can_give_address() {
            Answer::Address(workload.give_address(cx))
        } else if let Some(cause) = workload.availability().fail_fast_cause(cx) {
            Answer::Failed(cause)
        } else {
            return;
        };
        for id in std::mem::take(&mut workload.callers) {
            self.remove(&mut cx.env, id);
            cx.env.answer(id, answer.clone());
        }
    }

    pub(super) fn time_out(&mut self, cx: &mut Context, workloads: &mut Workloads, id: CallId) {
        let Some(caller) = self.take(&mut cx.env, workloads, id) else { return };
        let cause = match caller.workload.and_then(|key| workloads.get(key)) {
            Some(workload) => workload.availability().timed_out(cx),
            None => Cause::new(
                Reason::Unavailable,
                format!("Function {} could not be read in time", caller.question.function),
            ),
        };
        cx.env.answer(id, Answer::Failed(cause));
    }

    /// Forgets a caller who has left.
    pub(super) fn withdraw(&mut self, env: &mut Env, workloads: &mut Workloads, id: CallId) {
        self.take(env, workloads, id);
    }

    pub(super) fn fail_all(&mut self, env: &mut Env, workloads: &mut Workloads, cause: &Cause) {
        while let Some((&id, _)) = self.waiting.first_key_value() {
            self.withdraw(env, workloads, id);
            env.answer(id, Answer::Failed(cause.clone()));
        }
    }

    pub(super) fn send_lookup(&mut self, cx: &mut Context, function: ObjectName) {
        let Some(lookup) = self.lookups.get_mut(&function) else { return };
        if lookup.later.is_empty() {
            self.lookups.remove(&function);
            return;
        }
        lookup.before_read = Some(std::mem::take(&mut lookup.later));
        let request = Request::new(
            Kind::Function,
            Some(function.namespace.clone()),
            Verb::Get { name: function.name.clone() },
        );
        self.lookups_in_flight.insert(cx.kube.send(&mut cx.env, request), function);
    }

    pub(super) fn drop_unsent_lookups(&mut self) {
        self.lookups.retain(|_, lookup| lookup.before_read.is_some());
    }

    pub(super) fn on_outcome(
        &mut self,
        cx: &mut Context,
        workloads: &mut Workloads,
        queue: &mut Queue,
        request: RequestId,
        outcome: &Outcome,
    ) {
        let Some(function) = self.lookups_in_flight.remove(&request) else { return };
        let Some(Lookup { before_read, later }) = self.lookups.remove(&function) else { return };
        for &id in before_read.iter().flatten().chain(&later) {
            let Some(caller) = self.remove(&mut cx.env, id) else { continue };
            match caller.find(workloads) {
                Some(key) => self.wait_for_workload(cx, workloads, key, caller),
                None if later.contains(&id) => self.wait_for_lookup(cx, queue, caller),
                None => {
                    let cause = lookup_failure(cx, &caller.question, outcome);
                    cx.env.answer(id, Answer::Failed(cause));
                }
            }
        }
    }

    /// The callers of a Function that has just appeared need not wait for their lookup.
    pub(super) fn on_function_seen(
        &mut self,
        cx: &mut Context,
        workloads: &mut Workloads,
        function: &ObjectName,
    ) {
        let Some(Lookup { before_read, later }) = self.lookups.get(function) else { return };
        let callers = before_read.iter().flatten().chain(later);
        let found: Vec<_> =
            callers.filter_map(|&id| Some((id, self.waiting.get(&id)?.find(workloads)?))).collect();
        for (id, key) in found {
            if let Some(caller) = self.take(&mut cx.env, workloads, id) {
                self.wait_for_workload(cx, workloads, key, caller);
            }
        }
    }

    fn wait_for_workload(
        &mut self,
        cx: &mut Context,
        workloads: &mut Workloads,
        key: Key,
        caller: Caller,
    ) {
        let id = caller.id;
        workloads[key].scaler.on_new_client();
        workloads.on_demand(&mut cx.env, key, caller.question.trace.as_ref());
        if workloads[key].availability().can_give_address() {
            let address = workloads[key].give_address(cx);
            return cx.env.answer(id, Answer::Address(address));
        }
        let own = workloads[key].callers.len();
        if own >= CALLERS_PER_FUNCTION_MAX
            || !has_fair_room(own, self.waiting.len(), cx.config.waiting_callers_max)
        {
            return fail(&mut cx.env, id, Reason::Overloaded, "too many callers are waiting");
        }
        let workload = workloads.change(key);
        workload.callers.insert(id);
        workload.savings.on_waits(1);
        cx.env.timers.set(
            Timer::Caller(id),
            Some(caller.arrived + workload.resources.policy().start_timeout),
        );
        self.waiting.insert(id, Caller { workload: Some(key), ..caller });
    }

    fn wait_for_lookup(&mut self, cx: &mut Context, queue: &mut Queue, caller: Caller) {
        let id = caller.id;
        let function = &caller.question.function;
        if let Err(cause) = check_name(cx, function) {
            return cx.env.answer(id, Answer::Failed(cause));
        }
        // Anyone can name functions that do not exist, so all of those get the share of a single function.
        let callers_of = |lookup: &Lookup| {
            lookup.later.len() + lookup.before_read.as_ref().map_or(0, BTreeSet::len)
        };
        let own = self.lookups.values().map(callers_of).sum();
        let has_room = has_fair_room(own, self.waiting.len(), cx.config.waiting_callers_max)
            && (self.lookups.len() < LOOKUPS_MAX || self.lookups.contains_key(function));
        if !has_room {
            return fail(
                &mut cx.env,
                id,
                Reason::Overloaded,
                "too many unknown functions are being looked up",
            );
        }
        let lookup = self.lookups.entry(function.clone()).or_default();
        lookup.later.insert(id);
        if lookup.before_read.is_none() {
            queue.push(Job::LookUp(function.clone()), Priority::Lookup);
        }
        cx.env.timers.set(Timer::Caller(id), Some(caller.arrived + LOOKUP_TIMEOUT));
        self.waiting.insert(id, caller);
    }

    /// Removes a caller, and also takes it out of the workload or the lookup that it waits for.
    fn take(&mut self, env: &mut Env, workloads: &mut Workloads, id: CallId) -> Option<Caller> {
        let caller = self.remove(env, id)?;
        if let Some(key) = caller.workload {
            workloads.change(key).callers.remove(&id);
        } else if let Some(Lookup { before_read, later }) =
            self.lookups.get_mut(&caller.question.function)
        {
            before_read.iter_mut().chain([later]).for_each(|callers| _ = callers.remove(&id));
        }
        Some(caller)
    }

    fn remove(&mut self, env: &mut Env, id: CallId) -> Option<Caller> {
        env.timers.set(Timer::Caller(id), None);
        self.waiting.remove(&id)
    }
}

impl Caller {
    fn find(&self, workloads: &Workloads) -> Option<Key> {
        let Question { function, uid, .. } = &self.question;
        workloads
            .of_function(function)
            .filter(|&key| workloads[key].resources.has_uid(uid.as_ref()))
    }
}

fn lookup_failure(
    cx: &Context,
    Question { function, uid, .. }: &Question,
    outcome: &Outcome,
) -> Cause {
    if let Err(cause) = check_name(cx, function) {
        return cause;
    }
    let error = match outcome {
        Outcome::Applied(Some(found))
            if uid.as_ref().is_some_and(|uid| *uid != found.metadata.uid) =>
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
    let error = cx.kube.error(Kind::Function, &function.namespace).unwrap_or(error);
    Cause::new(Reason::Unavailable, format!("Function {function} cannot be read: {error}"))
}

fn fail(env: &mut Env, id: CallId, reason: Reason, message: &str) {
    env.answer(id, Answer::Failed(Cause::new(reason, message)));
}
