//! Manages Pats. A *Pat* is a custom resource that asks a separate operator for gateway pods into a
//! tenant's private network. ebb creates one on request, tells the operator which of its pods are
//! idle, and deletes it once it has been empty for a while.

mod callers;
mod observed;
mod pat;
mod request;

use std::collections::{BTreeMap, BTreeSet};

use pat::{LINGER, Pat};

use crate::api::{Kind, Object, ObjectName, Outcome, RequestId};
use crate::base::{Arena, Key, Timer};
use crate::context::Context;
use crate::kube::{Event, Freshness, Priority};
use crate::yuanrong::instances::Instances;
use crate::{CallId, Time};

pub(crate) const IDLE_PODS: &str = "patservice.cap.io/idle-pods";

#[derive(Default)]
pub(crate) struct Pats {
    pats: Arena<Pat>,
    by_name: BTreeMap<ObjectName, Key>,
    by_pod: BTreeMap<ObjectName, Vec<Key>>,
    callers: BTreeMap<CallId, Key>,
    in_flight: BTreeMap<RequestId, Key>,
    leading_since: Option<Time>,
    /// These are reconciled at the end of this turn.
    dirty: BTreeSet<Key>,
    /// These are reconciled when the preconditions change.
    parked: BTreeSet<Key>,
    preconditions: Option<Preconditions>,
    /// These have a request that waits for the API budget.
    queue: BTreeSet<(Priority, Key)>,
}

/// What every Pat's next step depends on.
#[derive(PartialEq)]
struct Preconditions {
    serving_since: Option<Time>,
    freshness: Freshness,
    watch_has_failed: bool,
    instances_confirmed: Option<Time>,
}

impl Pats {
    pub(crate) fn on_event(&mut self, cx: &mut Context, event: &Event) {
        match event {
            Event::Changed(Kind::Pat, pat) => self.observe(cx, &pat.name(), Some(pat)),
            Event::Gone(Kind::Pat, name) => self.observe(cx, name, None),
            Event::Finished(id, outcome) => self.on_outcome(cx, *id, outcome),
            _ => {}
        }
    }

    pub(crate) fn on_timer(&mut self, cx: &mut Context, timer: Timer) {
        match timer {
            Timer::Pat(key) => _ = self.dirty.insert(key),
            Timer::PatCaller(id) => self.time_out(cx, id),
            _ => {}
        }
    }

    /// Handles the present state of one Pat, which is `None` if it is gone.
    fn observe(&mut self, cx: &Context, name: &ObjectName, object: Option<&Object>) {
        let key = self.key_of(name);
        let pat = self.change(key);
        let before: Vec<_> = pat.pods().collect();
        pat.observe(cx.env.now, object);
        let after: Vec<_> = pat.pods().collect();
        for pod in before {
            let owners = self.by_pod.entry(pod.clone()).or_default();
            owners.retain(|&owner| owner != key);
            if owners.is_empty() {
                self.by_pod.remove(&pod);
            }
        }
        after.into_iter().for_each(|pod| self.by_pod.entry(pod).or_default().push(key));
    }

    fn on_outcome(&mut self, cx: &mut Context, id: RequestId, outcome: &Outcome) {
        if let Some(key) = self.in_flight.remove(&id) {
            let refusal = self.change(key).on_outcome(&mut cx.env, outcome);
            self.answer_callers(cx, key, refusal);
        }
    }

    pub(crate) fn is_drained(&self) -> bool {
        self.callers.is_empty() && self.in_flight.is_empty()
    }

    /// Reconciles the dirty Pats, and sends what the budget allows. Only a process that is `leading` acts.
    pub(crate) fn work(&mut self, cx: &mut Context, instances: &mut Instances, leading: bool) {
        self.leading_since = leading.then(|| self.leading_since.unwrap_or(cx.env.now));
        while let Some(pod) = instances.poll_changed_pod() {
            for key in self.by_pod.get(&pod).cloned().unwrap_or_default() {
                self.change(key).reserve(cx.env.now, LINGER);
            }
        }
        let preconditions = Some(Preconditions {
            serving_since: self.serving_since(cx),
            freshness: cx.kube.freshness(Kind::Pat, ""),
            watch_has_failed: cx.kube.error(Kind::Pat, "").is_some(),
            instances_confirmed: instances.confirmed(),
        });
        if self.preconditions != preconditions {
            self.preconditions = preconditions;
            self.dirty.append(&mut self.parked);
        }
        while let Some(key) = self.dirty.pop_first() {
            self.answer_callers(cx, key, None);
            self.reconcile(cx, instances, key, None);
        }
        while let Some(&(priority, key)) = self.queue.first() {
            match cx.kube.room_at(cx.env.now, priority) {
                Some(at) if at <= cx.env.now => _ = self.queue.pop_first(),
                later => return cx.env.timers.set(Timer::PatBudget, later),
            }
            self.reconcile(cx, instances, key, Some(priority));
        }
    }

    /// Sends its next request if the budget has `admitted` it, and otherwise arranges to come back.
    fn reconcile(
        &mut self,
        cx: &mut Context,
        instances: &mut Instances,
        key: Key,
        admitted: Option<Priority>,
    ) {
        let serving_since = self.serving_since(cx);
        let Some(pat) = self.pats.get_mut(key) else { return };
        cx.env.timers.set(Timer::Pat(key), None);
        if pat.is_vacant() {
            self.by_name.remove(&pat.name);
            self.parked.remove(&key);
            return drop(self.pats.remove(key));
        }
        let freshness = cx.kube.freshness(Kind::Pat, "");
        let (Some(since), Freshness::Stale | Freshness::Current) = (serving_since, freshness)
        else {
            self.parked.insert(key);
            return;
        };
        let Some((step, from)) = pat.plan(instances, since) else { return };
        let priority = if pat.callers.is_empty() { Priority::Upkeep } else { Priority::Wake };
        if from.max(pat.not_before) > cx.env.now {
            cx.env.timers.set(Timer::Pat(key), Some(from.max(pat.not_before)));
        } else if step.takes_away()
            && !(freshness == Freshness::Current && instances.ensure_fresh(&mut cx.env, from))
        {
            self.parked.insert(key);
        } else if admitted.is_some_and(|admitted| priority <= admitted) {
            let request = pat.request(cx.env.now, step);
            self.in_flight.insert(cx.kube.send(&mut cx.env, request), key);
        } else {
            self.queue.insert((priority, key));
        }
    }

    /// When this process took the lead, if no other can have it now.
    fn serving_since(&self, cx: &Context) -> Option<Time> {
        if cx.env.now < cx.leases_known_until { self.leading_since } else { None }
    }

    fn key_of(&mut self, name: &ObjectName) -> Key {
        *self
            .by_name
            .entry(name.clone())
            .or_insert_with(|| self.pats.insert(Pat::new(name.clone())))
    }

    fn change(&mut self, key: Key) -> &mut Pat {
        self.dirty.insert(key);
        self.pats.get_mut(key).expect("a Pat outlives its callers, pods and requests")
    }
}
