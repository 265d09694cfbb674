//! Pats: resources that ask an outside operator for gateway pods into a tenant's network. ebb
//! creates them on request, tells the operator which pods are idle, and deletes the empty ones.

mod callers;
mod observed;
mod pat;
mod request;

use std::collections::{BTreeMap, BTreeSet};

use pat::{LINGER, Pat};

use crate::api::{Kind, Object, ObjectName, Outcome, RequestId};
use crate::base::{Arena, Key, Timer};
use crate::cluster::{Priority, Sight};
use crate::context::Context;
use crate::instances::Instances;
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
    /// To be reviewed in this turn.
    marked: BTreeSet<Key>,
    /// To be reviewed when the outlook changes.
    parked: BTreeSet<Key>,
    outlook: Option<Outlook>,
    /// Those whose request waits for the API budget.
    queue: BTreeSet<(Priority, Key)>,
}

/// What every Pat's next step depends on.
#[derive(PartialEq)]
struct Outlook {
    serving_since: Option<Time>,
    sight: (Sight, bool),
    instances_confirmed: Option<Time>,
}

impl Pats {
    /// Takes the present state of one Pat: `None` if it is gone.
    pub(crate) fn observe(&mut self, cx: &Context, name: &ObjectName, object: Option<&Object>) {
        let key = self.key_of(name);
        let pat = self.marked_pat(key);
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

    pub(crate) fn on_outcome(&mut self, cx: &mut Context, id: RequestId, outcome: &Outcome) {
        if let Some(key) = self.in_flight.remove(&id) {
            let refusal = self.marked_pat(key).on_outcome(&mut cx.env, outcome);
            self.answer_callers(cx, key, refusal);
        }
    }

    pub(crate) fn mark(&mut self, key: Key) {
        self.marked.insert(key);
    }

    pub(crate) fn is_drained(&self) -> bool {
        self.callers.is_empty() && self.in_flight.is_empty()
    }

    /// Comes after the input and the timers. Only the holder of the leases is `leading`, and acts on Pats.
    pub(crate) fn work(&mut self, cx: &mut Context, instances: &mut Instances, leading: bool) {
        self.leading_since = leading.then(|| self.leading_since.unwrap_or(cx.env.now));
        while let Some(pod) = instances.poll_changed_pod() {
            for key in self.by_pod.get(&pod).cloned().unwrap_or_default() {
                self.marked_pat(key).reserve(cx.env.now, LINGER);
            }
        }
        let outlook = Some(Outlook {
            serving_since: self.serving_since(cx),
            sight: (cx.cluster.sight(Kind::Pat, ""), cx.cluster.trouble(Kind::Pat, "").is_some()),
            instances_confirmed: instances.confirmed(),
        });
        if self.outlook != outlook {
            self.outlook = outlook;
            self.marked.append(&mut self.parked);
        }
        while let Some(key) = self.marked.pop_first() {
            self.answer_callers(cx, key, None);
            self.review(cx, instances, key, None);
        }
        while let Some(&(priority, key)) = self.queue.first() {
            match cx.cluster.room_at(cx.env.now, priority) {
                Some(at) if at <= cx.env.now => _ = self.queue.pop_first(),
                later => return cx.env.timers.set(Timer::PatBudget, later),
            }
            self.review(cx, instances, key, Some(priority));
        }
    }

    /// Sends its next request if the budget has `admitted` it, and otherwise arranges to come back.
    fn review(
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
        let sight = cx.cluster.sight(Kind::Pat, "");
        let Some(since) = serving_since.filter(|_| sight > Sight::Blind) else {
            self.parked.insert(key);
            return;
        };
        let Some((step, from)) = pat.plan(instances, since) else { return };
        let priority = if pat.callers.is_empty() { Priority::Upkeep } else { Priority::Wake };
        if from.max(pat.not_before) > cx.env.now {
            cx.env.timers.set(Timer::Pat(key), Some(from.max(pat.not_before)));
        } else if step.takes_away()
            && !(sight == Sight::Live && instances.ensure_fresh(&mut cx.env, from))
        {
            self.parked.insert(key);
        } else if admitted.is_some_and(|admitted| priority <= admitted) {
            let request = pat.request(cx.env.now, step);
            self.in_flight.insert(cx.cluster.send(&mut cx.env, request), key);
        } else {
            self.queue.insert((priority, key));
        }
    }

    /// When this process took the lead, if no other can have it now.
    fn serving_since(&self, cx: &Context) -> Option<Time> {
        self.leading_since.filter(|_| cx.env.now < cx.leases_known_until)
    }

    fn key_of(&mut self, name: &ObjectName) -> Key {
        *self
            .by_name
            .entry(name.clone())
            .or_insert_with(|| self.pats.insert(Pat::new(name.clone())))
    }

    fn marked_pat(&mut self, key: Key) -> &mut Pat {
        self.marked.insert(key);
        self.pats.get_mut(key).expect("a Pat outlives its callers, pods and requests")
    }
}
