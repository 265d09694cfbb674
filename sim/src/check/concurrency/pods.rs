//! Checks which pod each request is sent to, and which pod goes.
//!
//! C3: a scale-down removes a pod that has no request. C4: no pod has more requests than the limit, and
//! those past it are served in the order of their arrival, as soon as there is room.

use std::collections::BTreeMap;
use std::time::Duration;

use ebb_core::api::{Kind, Verb};
use ebb_core::{Answer, Call, CallId, Command, Input, Time};

use super::Situation;
use crate::check::history::target;
use crate::check::services::{REPORTING, is_in_touch};
use crate::check::{Breach, promise};
use crate::model::Pod;
use crate::model::fact::Fact;

/// ebb keeps requests from a drained pod for a minute after its scale-down. A clock can be a little off.
const DRAIN_HOLDS: Duration = Duration::from_secs(55);
/// Covers the pause before a port that has refused a connection is tried again.
const REFUSAL_HOLDS: Duration = Duration::from_millis(500);
/// Replicas cannot tell which of two requests came first if they came this close together.
const SIMULTANEOUS: Duration = Duration::from_millis(500);

pub(super) struct Pods {
    /// Only the requests that were sent since then are known to have gone by the present annotations.
    since: Time,
    /// Which process has last asked for fewer pods, but more than none, and when.
    scale_down: Option<(u32, Time)>,
    /// The pods that were terminating already then, as after a rollout.
    leaving_before: Vec<u64>,
    /// Until when a port may be waiting out a refused connection, while the others go on.
    refusing_until: Time,
    /// When a later request was first served before each of these.
    overtaken: BTreeMap<CallId, Time>,
    /// When there last was no free slot, or no request that waited for one.
    idle_slot_since: Time,
}

impl Pods {
    pub(super) fn new(now: Time) -> Self {
        Self {
            since: now,
            scale_down: None,
            leaving_before: Vec::new(),
            refusing_until: now,
            overtaken: BTreeMap::new(),
            idle_slot_since: now,
        }
    }

    pub(super) fn observe(&mut self, situation: &Situation<'_>, fact: &Fact<'_>) -> Breach {
        let Situation { model, workload, .. } = *situation;
        match *fact {
            _ if !situation.is_ebbs_to_scale() => Ok(()),
            Fact::Commanded(by, Command::Request { request, .. }) => {
                if let Verb::Patch { patch, .. } = &request.verb
                    && let Some(to) = patch["spec"]["replicas"].as_u64()
                    && to < workload.replicas(model)
                    && target(request) == workload.name
                {
                    self.scale_down = (to > 0).then_some((by, model.now));
                    let leaving = workload.pods(model).iter().filter(|pod| pod.terminating);
                    self.leaving_before = leaving.map(|pod| pod.id).collect();
                }
                Ok(())
            }
            Fact::Told(_, Input::Call { id, call: Call::Reroute }, _) => {
                if situation
                    .requests
                    .open
                    .get(id)
                    .is_some_and(|it| it.entrance == workload.entrance)
                {
                    self.refusing_until = model.now + REFUSAL_HOLDS;
                }
                Ok(())
            }
            Fact::Changed(change, _) if change.kind == Kind::Pod => self.cuts_no_request(situation),
            Fact::Commanded(_, Command::Answer { call, answer: Answer::Target(_) }) => {
                self.is_within_the_limit(situation, *call)
            }
            Fact::Tick => {
                self.keeps_the_order(situation)?;
                self.leaves_no_slot_idle(situation)
            }
            _ => Ok(()),
        }
    }

    /// A process that has started since, or that the leader has had to presume dead, knows nothing of the drain.
    fn cuts_no_request(&self, situation: &Situation<'_>) -> Breach {
        let Situation { model, history, workload, .. } = *situation;
        let Some((leader, sent)) = self.scale_down.filter(|&(_, at)| model.now - at < DRAIN_HOLDS)
        else {
            return Ok(());
        };
        let knows = |process: u32| {
            history.processes.get(&process).is_some_and(|it| it.started + REPORTING < sent)
                && is_in_touch(model, leader, process)
        };
        let is_removed = |pod: &&Pod| pod.terminating && !self.leaving_before.contains(&pod.id);
        let mut leaving = workload.pods(model).iter().filter(is_removed);
        leaving.try_for_each(|pod| {
            let in_it = situation.open().filter(|it| it.is_at(pod.id) && knows(it.process));
            let count = in_it.filter(|it| it.arrived >= self.since).count();
            promise(count == 0, "C3", || {
                format!(
                    "a pod of {} was removed with {count} requests in flight",
                    workload.entrance
                )
            })
        })
    }

    fn is_within_the_limit(&mut self, situation: &Situation<'_>, call: CallId) -> Breach {
        let Situation { model, workload, requests, .. } = *situation;
        let request = requests.open.get(&call).filter(|it| it.entrance == workload.entrance);
        let (Some(limit), Some(request)) = (workload.limit, request) else { return Ok(()) };
        let Some((pod, _)) = request.sent else { return Ok(()) };
        let name = &workload.entrance;
        let counts = |process| process == request.process || situation.is_calm();
        let count = situation.open().filter(|it| it.is_at(pod) && counts(it.process)).count();
        promise(count as u64 <= limit, "C4", || {
            format!("a pod of {name} has {count} requests, and its limit is {limit}")
        })?;
        if model.now < self.refusing_until {
            return Ok(());
        }
        let waiting =
            requests.open.iter().filter(|(_, it)| it.entrance == *name && it.sent.is_none());
        for (&id, earlier) in waiting.filter(|(_, it)| it.arrived < request.arrived) {
            promise(earlier.process != request.process || earlier.was_refused, "C4", || {
                format!("a request to {name} was served before one that had waited longer")
            })?;
            if earlier.arrived + SIMULTANEOUS < request.arrived && situation.is_calm() {
                self.overtaken.entry(id).or_insert(model.now);
            }
        }
        Ok(())
    }

    /// The slot that is kept for a follower's request takes a report to reach it.
    fn keeps_the_order(&mut self, situation: &Situation<'_>) -> Breach {
        let Situation { model, workload, requests, .. } = *situation;
        let still_waits = |id: &CallId| {
            requests.open.get(id).is_some_and(|it| it.sent.is_none() && !it.was_refused)
        };
        self.overtaken.retain(|id, _| situation.is_calm() && still_waits(id));
        promise(self.overtaken.values().all(|&at| model.now - at <= REPORTING * 2), "C4", || {
            format!(
                "a request to {} still waits, and later ones were served on another replica",
                workload.entrance
            )
        })
    }

    /// One pod may be draining.
    fn leaves_no_slot_idle(&mut self, situation: &Situation<'_>) -> Breach {
        let Situation { model, workload, .. } = *situation;
        let Some(limit) = workload.limit else { return Ok(()) };
        let serving = workload
            .pods(model)
            .iter()
            .filter(|pod| pod.is_ready() && pod.listens(model.now, None));
        let has_room =
            |pod: u64| (situation.open().filter(|it| it.is_at(pod)).count() as u64) < limit;
        let waits =
            situation.open().any(|it| it.sent.is_none() && model.now - it.arrived > REPORTING);
        if !waits || !situation.is_calm() || serving.filter(|pod| has_room(pod.id)).count() < 2 {
            self.idle_slot_since = model.now;
        }
        let idle_for = model.now - self.idle_slot_since;
        promise(idle_for <= REPORTING * 3, "C4", || {
            format!(
                "a request to {} has waited for {idle_for:.1?} beside a free slot",
                workload.entrance
            )
        })
    }
}
