//! Follows the pods of one workload, whatever its source, and finds out why they do not serve.
//!
//! [`Pods`] takes the watch's events and keeps the workload's endpoints in step with them. A
//! [`Diagnosis`] reads both, and names the cause of a start that fails or is late.

mod container;
mod controller;
mod diagnosis;
mod early;
mod pod;
mod probe;
mod spec;

use std::time::Duration;

pub(super) use controller::{Controller, ControllerStatus};
pub(super) use diagnosis::{Diagnosis, START_PATIENCE, not_listening};
use pod::Pod;
pub(super) use pod::PodState;
pub(super) use probe::Probes;

use crate::api::{Name, Object, ObjectName, Version};
use crate::context::Context;
use crate::routing::{Endpoint, Endpoints};
use crate::scaler::Milestone;
use crate::{Cause, Time, concurrency};

/// How long the quota controller may take to count a pod as gone.
const QUOTA_LAG: Duration = Duration::from_secs(5);

const TERMINATION_PATIENCE: Duration = Duration::from_secs(5 * 60);

#[derive(Default)]
pub(super) struct Pods {
    /// They are in the order in which they were first seen.
    live: Vec<Pod>,
    /// The name of each pod that is being deleted, with when that was first seen.
    terminating: Vec<(Name, Time)>,
    /// The longest that a container of this workload has taken from running to serving.
    slowest_start: Option<Duration>,
    /// By this time the ReplicaSet will have tried to use the quota that a terminated pod has freed.
    quota_reused_by: Time,
}

impl Pods {
    /// Handles the new state of one pod. If it has failed without ever being ready, this returns why.
    /// `is_first_look` says that the workload has yet to be adopted.
    pub(super) fn observe(
        &mut self,
        name: &Name,
        state: PodState,
        endpoints: &mut Endpoints,
        is_first_look: bool,
    ) -> Option<Cause> {
        let known = self.live.iter().position(|pod| pod.name == *name);
        match (known, state) {
            (Some(index), PodState::Live(reading)) => {
                let (pod, endpoint) = *reading;
                let known = &mut self.live[index];
                if known.uid != pod.uid {
                    endpoints.remove(&known.uid);
                    known.early_probes = None;
                    known.starting_since = pod.starting_since;
                }
                known.update(pod);
                endpoints.insert(endpoint, false);
                endpoints.set_probed(&known.uid, known.has_passed_early_probes());
            }
            (None, PodState::Live(reading)) => {
                let (mut pod, endpoint) = *reading;
                let was_found_running = is_first_look && pod.is_ready();
                if was_found_running {
                    pod.running_since = None;
                }
                // Most workloads have one pod, and a vector would begin with room for four.
                self.live.reserve_exact(1);
                self.live.push(pod);
                endpoints.insert(endpoint, was_found_running);
            }
            (Some(index), state) => {
                let pod = self.live.remove(index);
                endpoints.remove(&pod.uid);
                if let PodState::Failed(cause) = state
                    && pod.starting_since.is_some()
                {
                    return Some(cause);
                }
            }
            (None, _) => {}
        }
        None
    }

    /// Notes whether a pod is being deleted. `wants_pods` says that its controller asks for some.
    pub(super) fn set_terminating(
        &mut self,
        now: Time,
        name: &Name,
        is_terminating: bool,
        wants_pods: bool,
    ) {
        match self.terminating.iter().position(|(known, _)| known == name) {
            None if is_terminating => self.terminating.push((name.clone(), now)),
            Some(index) if !is_terminating => {
                let (_, since) = self.terminating.swap_remove(index);
                self.terminating.shrink_to_fit();
                // The ReplicaSet doubles its backoff with each refusal, so its next try may take as
                // long again as it has waited already.
                let backoff = if wants_pods { now - since } else { Duration::ZERO };
                self.quota_reused_by = now + QUOTA_LAG + backoff;
            }
            _ => {}
        }
    }

    /// Probes the starting pods if requests `wait` for one, and returns when that is next due.
    pub(super) fn probe_early(
        &mut self,
        cx: &mut Context,
        (workload, endpoints): (&ObjectName, &mut Endpoints),
        wait: bool,
    ) -> Option<Time> {
        let wait = wait && cx.config.early_probes;
        let advance = |pod: &mut Pod| {
            let probes = pod.early_probes.as_mut()?;
            let due = probes.advance((&mut cx.env, &mut cx.prober), workload, wait);
            endpoints.set_probed(&pod.uid, probes.has_passed());
            due
        };
        self.live.iter_mut().filter_map(advance).min()
    }

    /// How far a wake has come.
    pub(super) fn milestone(&self, replicas: u32) -> Milestone<'_> {
        match self.live.iter().rev().find(|pod| pod.running_since.is_some() || pod.is_ready()) {
            _ if replicas == 0 => Milestone::Asleep,
            None => Milestone::Scaled,
            Some(pod) => Milestone::Running {
                is_probed_early: self.live.iter().any(Pod::has_passed_early_probes),
                slowdowns: &pod.slowdowns,
            },
        }
    }

    pub(super) fn on_events_read(&mut self, now: Time, uid: &str, event: Option<&Object>) {
        if let Some(pod) = self.live.iter_mut().find(|pod| *pod.uid == *uid) {
            pod.on_events_read(now, event);
        }
    }

    /// Follows a change of the pod template. If it undoes an update, the pods that do not work belong
    /// to that update, and their faults no longer count. The watch of pods may be ahead, so a pod that is
    /// newer than the controller's `version` is not one of them.
    pub(super) fn on_template_change(&mut self, version: Version, undoes_update: bool) {
        for pod in &mut self.live {
            let is_working = pod.fault.is_none() && pod.is_ready();
            pod.is_superseded = undoes_update && !is_working && pod.first_version < version;
        }
    }

    /// Learns how long containers take from running to serving. `serves` says whether a ready one does.
    pub(super) fn time_starts(
        &mut self,
        now: Time,
        endpoints: &Endpoints,
        serves: impl Fn(&Endpoint) -> bool,
    ) {
        for pod in self.live.iter_mut().filter(|pod| pod.is_ready()) {
            if let Some(since) = pod.running_since
                && endpoints.get(&pod.uid).is_some_and(&serves)
            {
                pod.running_since = None;
                self.slowest_start = self.slowest_start.max(Some(now - since));
            }
        }
    }

    pub(super) fn slowest_start(&self) -> Option<Duration> {
        self.slowest_start
    }

    pub(super) fn forget_timings(&mut self) {
        self.slowest_start = None;
        self.quota_reused_by = Time::ZERO;
    }

    pub(super) fn is_empty(&self) -> bool {
        self.live.is_empty() && self.terminating.is_empty()
    }

    /// Until when the pods of a workload at zero are waited for. One on a dead node would never go.
    pub(super) fn stopping_until(&self) -> Time {
        let terminating = self.terminating.iter().map(|(_, since)| *since + TERMINATION_PATIENCE);
        let until = terminating.max().unwrap_or_default();
        if self.live.is_empty() { until } else { Time::NEVER }
    }

    /// The name and the UID of each pod that is not terminating.
    pub(super) fn identities(&self) -> Vec<(Name, Name)> {
        self.live.iter().map(|pod| (pod.name.clone(), pod.uid.clone())).collect()
    }

    pub(super) fn for_scaling(&self) -> Vec<concurrency::Pod> {
        let describe = |pod: &Pod| concurrency::Pod {
            name: pod.name.clone(),
            uid: pod.uid.clone(),
            is_ready: pod.is_ready(),
            is_serving: pod.is_ready() || pod.has_passed_early_probes(),
            deletion_cost: pod.deletion_cost,
        };
        self.live.iter().map(describe).collect()
    }

    /// When the newest pod that has never been ready was first seen.
    pub(super) fn newest_starting(&self) -> Option<Time> {
        self.live.iter().filter_map(|pod| pod.starting_since).max()
    }

    /// When the last pod became ready, if all of them are.
    pub(super) fn all_ready_since(&self) -> Option<Time> {
        let ready_since = |pod: &Pod| pod.is_ready().then_some(pod.stage_since);
        self.live.iter().try_fold(Time::ZERO, |latest, pod| Some(latest.max(ready_since(pod)?)))
    }

    /// Whether no pod can be expected to serve. This is also true if there is none.
    pub(super) fn have_all_failed(&self) -> bool {
        self.live.iter().all(|pod| pod.lasting_fault().is_some())
    }

    pub(super) fn has_any_failed(&self) -> bool {
        self.live.iter().any(|pod| pod.lasting_fault().is_some())
    }
}
