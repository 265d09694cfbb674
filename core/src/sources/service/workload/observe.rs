//! Follows the changes to a workload's object and to its pods.

use std::time::Duration;

use super::{CONTROLLER_LABELS, Sleep, Workload};
use crate::Time;
use crate::api::{FIELD_MANAGER, Name, Object, Version};
use crate::sources::pods::PodState;
use crate::sources::service::contest::Contest;
use crate::sources::service::deadlines::track;
use crate::sources::service::observed::{PodDetails, SleepRecord, WorkloadObject};

/// A count that is restored this soon after a sleep was restored by a controller, and not by a person.
const CONTROLLER_REACTS_WITHIN: Duration = Duration::from_secs(120);

impl Workload {
    /// This returns true if other Services may now select the workload.
    pub(in crate::sources::service) fn on_object(
        &mut self,
        now: Time,
        after: Option<WorkloadObject>,
    ) -> bool {
        let owed_before = self.owed_replicas();
        let before = std::mem::replace(&mut self.object, after);
        match before.as_ref().zip(self.object.as_ref()) {
            Some((before, after)) if before.uid == after.uid => {
                let template_changed = before.template != after.template;
                if template_changed && after.record.is_none() {
                    self.sleep.lost =
                        owed_before.map(|replicas| SleepRecord::new(replicas, before.version));
                }
                self.on_scale_change(
                    now,
                    before.controller.replicas,
                    template_changed,
                    owed_before.is_some(),
                );
            }
            _ => {
                // A write that names a version of the old object can no longer take effect.
                self.scaler.forget_scale_down();
                self.endpoints.forget_wake_generation();
                self.sleep = Sleep::default();
                self.on_scale_change(now, 0, false, false);
            }
        }
        before.as_ref().map(|it| &it.labels) != self.object.as_ref().map(|it| &it.labels)
    }

    /// The scale subresource does not return the workload. Since the write had a precondition, the
    /// workload must be as it was at `version_before`, but for its count.
    pub(in crate::sources::service) fn on_scaled(
        &mut self,
        now: Time,
        version_before: Version,
        version: Version,
        replicas: u32,
    ) {
        if let Some(object) = self.object.as_mut().filter(|it| it.version == version_before) {
            object.version = version;
            object.manager = Some(FIELD_MANAGER.into());
            let before = std::mem::replace(&mut object.controller.replicas, replicas);
            object.controller.generation += 1;
            self.on_scale_change(now, before, false, before == 0);
        }
    }

    /// This returns true if the pod's labels may be selected by other Services than its template's are.
    pub(in crate::sources::service) fn on_pod(
        &mut self,
        now: Time,
        name: &Name,
        pod: Option<&Object>,
    ) -> bool {
        let state = pod.map_or(PodState::Gone, |pod| PodState::read(pod, now));
        let before = match (&state, pod) {
            (PodState::Live(_), Some(pod)) => {
                self.details.insert(name.clone(), PodDetails::read(pod))
            }
            _ => self.details.remove(name),
        };
        let wants_pods = self.replicas() > 0;
        self.pods.set_terminating(now, name, matches!(state, PodState::Terminating), wants_pods);
        self.pods.observe(name, state, &mut self.endpoints, !self.scaler.is_adopted());
        let template = self.object.as_ref().map(|it| &it.labels);
        let is_foreseen = |(key, value): (&String, &String)| {
            CONTROLLER_LABELS.contains(&key.as_str())
                || template.is_some_and(|it| it.get(key) == Some(value))
        };
        let labels = [before.as_ref(), self.details.get(name)].map(|pod| pod.map(|it| &it.labels));
        labels[0] != labels[1]
            && !labels.into_iter().flatten().all(|labels| labels.iter().all(is_foreseen))
    }

    fn on_scale_change(
        &mut self,
        now: Time,
        replicas_before: u32,
        template_changed: bool,
        was_asleep: bool,
    ) {
        let Some(object) = &self.object else { return };
        let replicas = object.controller.replicas;
        if replicas > 0 {
            self.sleep.spent = object.record;
            self.sleep.lost = None;
        } else if replicas_before > 0 && !self.scaler.is_going_to_sleep() {
            self.sleep.demand = None;
        }
        if replicas > 0 && replicas_before == 0 && self.scaler.is_adopted() {
            self.endpoints.on_wake(object.version, object.controller.generation);
        }
        if replicas > 0 && was_asleep {
            self.on_sleep_ended(now, object.manager.clone());
        }
        track(&mut self.sleep.zero_since, now, replicas == 0);
        if self.scaler.is_adopted() {
            self.scaler.on_scale_change(now, &self.target(), replicas_before, template_changed);
        }
    }

    /// One scale-up by another is a wake like any other, unless it comes at once.
    fn on_sleep_ended(&mut self, now: Time, manager: Option<Name>) {
        let is_by_another = manager.as_deref() != Some(FIELD_MANAGER);
        let is_repeated = std::mem::replace(&mut self.sleep.was_ended_by_another, is_by_another);
        let is_prompt =
            self.sleep.zero_since.is_some_and(|since| now - since < CONTROLLER_REACTS_WITHIN);
        if !is_by_another {
            self.contest = Contest::default();
        } else if is_repeated || is_prompt {
            self.contest.on_undone(now, manager, self.front.idle.max(Duration::from_secs(60)) * 2);
        }
    }
}
