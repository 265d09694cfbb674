//! One Deployment, StatefulSet or CronJob, with its pods and its scaler.

mod demand;
mod observe;
mod plan;

use std::collections::{BTreeMap, BTreeSet};

pub(super) use demand::Demand;
pub(super) use plan::Step;

use super::contest::{Contest, Field};
use super::faults::Fault;
use super::front::Front;
use super::observed::{PodDetails, SleepRecord, WorkloadObject};
use super::writes::Writer;
use crate::api::{Kind, Labels, Name, ObjectName, Version};
use crate::base::{Env, Key};
use crate::context::Context;
use crate::election::{Pause, Role};
use crate::routing::{Endpoints, PodFilter};
use crate::savings::Savings;
use crate::scaler::{ColdStart, Policy, Scale, Scaler, Target};
use crate::sources::directives::Directives;
use crate::sources::pods::{Diagnosis, Pods};
use crate::sources::recent_uses::RecentUses;
use crate::{Cause, Client, Reason, StartStage, Time};

/// Kubernetes adds these labels to a pod, beyond those of its template.
const CONTROLLER_LABELS: [&str; 4] =
    ["pod-template-hash", "controller-revision-hash", "apps.kubernetes.io/pod-index", POD_NAME];
const POD_NAME: &str = "statefulset.kubernetes.io/pod-name";

pub(super) struct Workload {
    /// Such as `deployment/web`.
    pub(super) name: ObjectName,
    pub(super) object: Option<WorkloadObject>,
    pub(super) selected_by: Vec<Key>,
    /// What those Services say, as of the last reconcile.
    pub(super) front: Front,
    pub(super) pods: Pods,
    pub(super) endpoints: Endpoints,
    /// By the name of each pod that is not terminating.
    details: BTreeMap<Name, PodDetails>,
    /// This changes with each reconcile, so that a port can tell when its endpoints are out of date.
    pub(super) revision: u64,
    /// How many connections and requests count as use, and how many of them wait for a pod.
    pub(super) open: usize,
    pub(super) waiting: usize,
    pub(super) ports_with_waiting: BTreeSet<u16>,
    pub(super) scaler: Scaler,
    pub(super) directives: Directives,
    pub(super) recent_uses: RecentUses,
    pub(super) savings: Savings,
    /// Until then `ebb/history` is not removed again, in case another writer keeps putting it back.
    pub(super) keeps_history_until: Time,
    pub(super) pause: Pause,
    pub(super) cold_start: ColdStart,
    sleep: Sleep,
    /// Every connection has passed through ebb for so long that no older one can be in use.
    pub(super) is_proxied_for_long: bool,
    may_sleep: bool,
    pub(super) contest: Contest,
    pub(super) writer: Writer,
    pub(super) fault: Fault,
    /// There have been notices about it since the last [`Notice::Forgot`].
    pub(super) is_reported: bool,
    pub(super) reported_replicas: u32,
}

/// What ebb knows of the present or the last sleep, beyond the workload's annotation.
#[derive(Default)]
struct Sleep {
    zero_since: Option<Time>,
    /// This record has been seen beside a count above zero, so a later zero is not the one that it speaks of.
    spent: Option<SleepRecord>,
    /// A rollback has replaced the annotations while the workload slept, and the record with them.
    lost: Option<SleepRecord>,
    /// Someone else has ended the last sleep.
    was_ended_by_another: bool,
    demand: Option<Demand>,
}

impl Workload {
    pub(super) fn new(name: ObjectName) -> Self {
        Self {
            name,
            object: None,
            selected_by: Vec::new(),
            front: Front::default(),
            pods: Pods::default(),
            endpoints: Endpoints::default(),
            details: BTreeMap::new(),
            revision: 0,
            open: 0,
            waiting: 0,
            ports_with_waiting: BTreeSet::new(),
            scaler: Scaler::new(Time::ZERO),
            directives: Directives::default(),
            recent_uses: RecentUses::default(),
            savings: Savings::default(),
            keeps_history_until: Time::ZERO,
            pause: Pause::default(),
            cold_start: ColdStart::default(),
            sleep: Sleep::default(),
            is_proxied_for_long: false,
            may_sleep: false,
            contest: Contest::default(),
            writer: Writer::default(),
            fault: Fault::default(),
            is_reported: false,
            reported_replicas: 0,
        }
    }

    /// Describes the workload to the scaler.
    pub(super) fn target(&self) -> Target {
        let mut target = self.directives.restrict_target(self.own_target());
        target.is_kept_awake &= self.front.is_managed && self.switched_off().is_none();
        target
    }

    /// The same, as if the workload had no annotations and no group.
    fn own_target(&self) -> Target {
        let Front { idle, start_timeout, .. } = self.front;
        let scale = self.object.as_ref().map(|WorkloadObject { controller, version, .. }| Scale {
            replicas: controller.replicas,
            version: *version,
            generation: controller.generation,
            is_settled: controller.is_settled(),
        });
        Target {
            policy: Policy { min_scale: 0, scales_down: self.may_sleep, idle, start_timeout },
            scale,
            active_requests: self.open,
            newest_starting_pod: self.pods.newest_starting(),
            is_kept_awake: false,
        }
    }

    pub(super) fn diagnosis(&self) -> Diagnosis<'_> {
        Diagnosis {
            pods: &self.pods,
            endpoints: &self.endpoints,
            controller: self.object.as_ref().map(|it| &it.controller),
            template_is_final: true,
            ports: [None; 2],
            start_timeout: self.front.start_timeout,
        }
    }

    pub(super) fn version(&self) -> Version {
        self.object.as_ref().map(|it| it.version).unwrap_or_default()
    }

    pub(super) fn replicas(&self) -> u32 {
        self.object.as_ref().map_or(0, |it| it.controller.replicas)
    }

    pub(super) fn in_flight(&self) -> usize {
        self.open.saturating_sub(self.waiting)
    }

    /// The count that a wake must restore. This is `None` unless the workload is at a zero that ebb has written.
    pub(super) fn owed_replicas(&self) -> Option<u32> {
        let object = self.object.as_ref().filter(|it| it.controller.replicas == 0)?;
        let record = object.record.filter(|&record| Some(record) != self.sleep.spent);
        record.or(self.sleep.lost).map(|record| record.replicas)
    }

    /// Why ebb will not wake the workload, if someone else has scaled it to zero.
    pub(super) fn switched_off(&self) -> Option<Cause> {
        if self.object.is_none() || self.replicas() > 0 || self.owed_replicas().is_some() {
            return None;
        }
        let message = format!(
            "someone else has scaled {} to zero, so it stays off until they scale it up",
            self.name.name
        );
        Some(Cause::new(Reason::SwitchedOff, message))
    }

    pub(super) fn is_waking(&self) -> bool {
        self.cold_start.is_running()
    }

    pub(super) fn has_ready_pod(&self) -> bool {
        let status = self.object.as_ref().map(|it| &it.controller.status);
        self.replicas() > 0
            && status.is_some_and(|it| {
                it.ready > 0 && self.endpoints.is_reported_since_wake(it.observed_generation)
            })
            && (self.is_cron_job() || self.endpoints.ready().next().is_some())
    }

    pub(super) fn stage(&self, now: Time) -> StartStage {
        if self.has_ready_pod() && !self.scaler.is_scaling_to_zero() {
            StartStage::Ready
        } else {
            self.diagnosis().stage(now)
        }
    }

    fn is_cron_job(&self) -> bool {
        self.object.as_ref().is_some_and(|it| it.kind == Kind::CronJob)
    }

    /// Which pods may get connections now. This is `None` while a scale-down may take them away.
    /// `is_internal` says that the connections come from the workload's own group.
    pub(super) fn pod_filter(&self, cx: &Context, is_internal: bool) -> Option<PodFilter> {
        let WorkloadObject { controller, version, .. } = self.object.as_ref()?;
        let is_paused = cx.role == Role::Joining || self.pause.holds_requests(*version);
        if self.directives.holds_requests(is_paused, is_internal)
            || controller.replicas == 0
            || self.scaler.is_scaling_to_zero()
        {
            return None;
        }
        let status = &controller.status;
        Some(PodFilter {
            ports: [None; 2],
            observed_generation: status.observed_generation,
            ready_replicas: status.ready,
        })
    }

    pub(super) fn pod_details(&self) -> impl Iterator<Item = &PodDetails> {
        self.details.values()
    }

    pub(super) fn has_template_selected_by(&self, selector: &Labels) -> bool {
        let Some(object) = &self.object else { return false };
        let matches = |(key, value): (&String, &String)| match key.as_str() {
            POD_NAME => value.rsplit_once('-').is_some_and(|(set, _)| *set == *object.name.name),
            key if CONTROLLER_LABELS.contains(&key) => selector.len() > 1,
            key => object.labels.get(key) == Some(value),
        };
        !selector.is_empty() && selector.iter().all(matches)
    }

    pub(super) fn is_selected_by(&self, selector: &Labels) -> bool {
        self.has_template_selected_by(selector)
            || (!selector.is_empty()
                && self.details.values().any(|pod| pod.is_selected_by(selector)))
    }

    /// Whether ebb has put it to sleep or may have, or has yet to remove its annotations.
    pub(super) fn has_traces(&self) -> bool {
        self.object.as_ref().is_some_and(|it| it.record.is_some() || it.history.is_some())
            || self.owed_replicas().is_some()
            || self.scaler.is_going_to_sleep()
            || self.writer.is_busy()
    }

    pub(super) fn can_be_forgotten(&self) -> bool {
        self.object.is_none()
            && self.pods.is_empty()
            && self.selected_by.is_empty()
            && self.open == 0
            && !self.writer.is_busy()
    }

    /// Handles a use that needs a pod. This returns true if the workload must be reconciled.
    pub(super) fn on_demand(&mut self, env: &mut Env, demand: Demand, trace: Option<Name>) -> bool {
        let replicas = self.replicas();
        let was_routine = self.scaler.is_use_routine(replicas);
        if demand.is_use() {
            self.scaler.on_demand(env.now, replicas);
        } else {
            self.scaler.require_pod(env.now, replicas);
        }
        if replicas == 0 || self.scaler.is_scaling_to_zero() {
            self.sleep.demand.get_or_insert(demand);
        }
        if self.owed_replicas().is_some() {
            self.cold_start.begin(env, &self.name, trace);
        }
        !was_routine
    }

    /// A use has begun. This must come before [`Self::on_demand`].
    pub(super) fn on_client(&mut self, now: Time, client: Client) {
        let wakes_it = self.replicas() == 0 && !self.scaler.is_awake();
        self.recent_uses.record(now, client, wakes_it);
        self.scaler.on_new_client();
    }

    pub(super) fn demand(&self) -> Demand {
        self.sleep.demand.clone().unwrap_or(Demand::Follower)
    }

    /// This replica has become the leader. `was_used` says that it has seen a use that no leader has heard of.
    pub(super) fn take_over(&mut self, now: Time, was_used: bool) {
        self.scaler = Scaler::new(Time::ZERO);
        self.cold_start = ColdStart::default();
        self.savings = Savings::default();
        self.fault.cause = None;
        self.pause.take_over();
        if was_used || self.open > 0 {
            self.scaler.on_start(now);
        }
    }

    /// This replica no longer leads. This returns true if its scale-down may still take effect.
    pub(super) fn step_down(&mut self) -> bool {
        self.cold_start = ColdStart::default();
        self.pause.step_down(self.scaler.step_down())
    }

    /// Why the pods do not serve, if they are wanted and that is known.
    pub(super) fn pod_fault(&self, now: Time) -> Option<Cause> {
        let diagnosis = self.diagnosis();
        let delay = || {
            diagnosis.delay().filter(|delay| delay.reported_from <= now).map(|delay| delay.cause)
        };
        diagnosis.lasting_fault(now).or_else(delay)
    }

    pub(super) fn present_fault(&self, now: Time) -> Option<Cause> {
        let of_managed =
            || self.pod_fault(now).or_else(|| self.contest.cause(now, Field::Replicas));
        self.writer
            .refusal()
            .cloned()
            .or_else(|| if self.front.is_managed { of_managed() } else { None })
    }
}
