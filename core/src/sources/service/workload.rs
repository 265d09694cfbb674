//! One Deployment, StatefulSet or CronJob, with its pods and its scaler.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

use super::contest::{Contest, Field};
use super::deadlines::{Deadlines, track};
use super::faults::Fault;
use super::front::Front;
use super::observed::{PodDetails, SleepRecord, WorkloadObject};
use super::view::View;
use super::writes::Writer;
use crate::api::{FIELD_MANAGER, Kind, Labels, Name, Object, ObjectName, Version};
use crate::base::{Env, Key};
use crate::context::Context;
use crate::election::{Pause, Role};
use crate::groups::Presence;
use crate::kube::{Freshness, Priority};
use crate::routing::{Endpoints, PodFilter};
use crate::scaler::{ColdStart, Decision, Permits, Policy, Progress, Scale, Scaler, Target};
use crate::sources::directives::{Directives, Status};
use crate::sources::pods::{Diagnosis, PodState, Pods};
use crate::sources::recent_uses::RecentUses;
use crate::{Cause, Client, Notice, Reason, StartStage, Time};

/// A count that is restored this soon after a sleep was restored by a controller, and not by a person.
const CONTROLLER_REACTS_WITHIN: Duration = Duration::from_secs(120);
/// A wake waits for the last pods to go, but not for ever: a StatefulSet can get stuck on an unready one.
const REMOVAL_PATIENCE: Duration = Duration::from_secs(60);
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
    pub(super) pause: Pause,
    cold_start: ColdStart,
    sleep: Sleep,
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

/// What a workload is woken for.
#[derive(Clone)]
pub(super) enum Demand {
    Connection {
        service: Name,
        port: u16,
    },
    Follower,
    Command,
    Unmanaged,
    DirectTraffic,
    Rollback,
    /// Its annotations or its group, with the reason in words.
    Directive(&'static str),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Step {
    Sleep,
    Wake(u32),
    CancelSleep,
    RemoveRecord,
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
            pause: Pause::default(),
            cold_start: ColdStart::default(),
            sleep: Sleep::default(),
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

    pub(super) fn can_be_forgotten(&self) -> bool {
        self.object.is_none()
            && self.pods.is_empty()
            && self.selected_by.is_empty()
            && self.open == 0
            && !self.writer.is_busy()
    }

    /// This returns true if other Services may now select the workload.
    pub(super) fn on_object(&mut self, now: Time, after: Option<WorkloadObject>) -> bool {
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

    /// The scale subresource does not return the workload. Since the wake had a precondition, the
    /// workload must be as it was at `version_before`, but for its count.
    pub(super) fn on_woken(
        &mut self,
        now: Time,
        version_before: Version,
        version: Version,
        replicas: u32,
    ) {
        if let Some(object) = self.object.as_mut().filter(|it| it.version == version_before) {
            object.version = version;
            object.manager = Some(FIELD_MANAGER.into());
            object.controller.replicas = replicas;
            object.controller.generation += 1;
            self.on_scale_change(now, 0, false, true);
        }
    }

    /// This returns true if the pod's labels may be selected by other Services than its template's are.
    pub(super) fn on_pod(&mut self, now: Time, name: &Name, pod: Option<&Object>) -> bool {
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

    /// Handles a use that needs a pod. This returns true if the workload must be reconciled.
    pub(super) fn on_demand(&mut self, env: &mut Env, demand: Demand, trace: Option<Name>) -> bool {
        let replicas = self.replicas();
        let was_routine = self.scaler.is_use_routine(replicas);
        self.scaler.on_demand(env.now, replicas);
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

    /// Draws the conclusions that follow from the present state and time. It sends nothing.
    pub(super) fn reconcile(
        &mut self,
        cx: &mut Context,
        proxy_lag: Duration,
        deadlines: &mut Deadlines,
    ) {
        let now = cx.env.now;
        if cx.groups.take_request_to_sleep(&self.name) {
            self.scaler.on_asked_to_sleep();
        }
        deadlines.wake_at(self.directives.next_change(cx));
        self.may_sleep = deadlines
            .has_lasted(self.front.proxied_since, self.proxied_time_needed(proxy_lag))
            && deadlines.has_passed(self.contest.until);
        if let Some(scale) = self.target().scale
            && !self.writer.is_busy()
            && let Some(ran) = self.scaler.resolve_scale_down(now, scale)
        {
            cx.env.report(Notice::ScaledDown { function: self.name.clone(), replicas: 0, ran });
        }
        if !self.scaler.is_adopted() {
            self.scaler.adopt(now, &self.target(), true);
        }
        self.pods.time_starts(now, &self.endpoints, |_| true);
        if !cx.role.writes() {
            return;
        }
        if let Some(reason) = self.directives.reason_to_be_awake()
            && self.owed_replicas().is_some()
        {
            self.sleep.demand.get_or_insert(Demand::Directive(reason));
        }
        self.scaler.advance(now, &self.target());
        if let Some(demand) = self.reason_to_wake() {
            self.on_demand(&mut cx.env, demand, None);
        }
        self.update_cold_start(&mut cx.env);
        if self.front.is_managed && self.scaler.is_awake() {
            // The end of a connection sets no timer, so one is kept for the earliest sleep that could follow.
            let after_connections = if self.open > 0 { now + self.front.idle } else { Time::ZERO };
            deadlines.wake_at(Some(self.scaler.idle_at(&self.target()).max(after_connections)));
            deadlines.wake_at(self.diagnosis().delay().map(|delay| delay.reported_from));
            deadlines.wake_at(self.diagnosis().refusal_deadline());
        }
    }

    /// For how long all connections must have passed through ebb before a sleep. Older ones are invisible to
    /// ebb, so that is a whole idle time, unless an operator has asked for the sleep.
    pub(super) fn proxied_time_needed(&self, proxy_lag: Duration) -> Duration {
        if self.scaler.is_asked_to_sleep() { proxy_lag } else { proxy_lag + self.front.idle }
    }

    pub(super) fn tell_group(&self, cx: &mut Context, deadlines: &mut Deadlines) {
        if !self.directives.is_in_group() {
            return;
        }
        let has_active_jobs = self.object.as_ref().is_some_and(|it| it.has_active_jobs);
        let presence = if self.replicas() > 0 {
            Presence::Up
        } else if has_active_jobs || !deadlines.has_passed(self.pods.stopping_until()) {
            Presence::Stopping
        } else {
            Presence::Gone
        };
        let status = Status {
            scaler: &self.scaler,
            target: self.own_target(),
            pause: &self.pause,
            takes_requests: !self.front.is_worker,
            presence,
            stage: self.stage(cx.env.now),
            is_switched_off: self.switched_off().is_some(),
        };
        self.directives.publish(cx, &self.name, &status);
    }

    pub(super) fn next_step(
        &self,
        cx: &Context,
        view: View,
        deadlines: &mut Deadlines,
    ) -> Option<(Step, Priority)> {
        let object = self.object.as_ref()?;
        let mut target = self.target();
        if let Some(scale) = target.scale.as_mut().filter(|it| it.replicas == 0 && !it.is_settled) {
            scale.is_settled = deadlines.has_lasted(self.sleep.zero_since, REMOVAL_PATIENCE);
        }
        let permits = Permits {
            traffic_is_paused: cx.role == Role::Standalone
                || self.pause.is_confirmed_by(&cx.followers, cx.env.now),
            view_is_current: view.whole == Freshness::Current,
            may_scale_up: self.owed_replicas().is_some(),
        };
        let permits = self.directives.restrict_permits(permits, self.replicas());
        match self.scaler.decide(cx.env.now, &target, permits) {
            Some(Decision::ScaleDown(_)) => Some((Step::Sleep, Priority::Sleep)),
            Some(Decision::ScaleUp(_)) => Some((Step::Wake(self.owed_replicas()?), Priority::Wake)),
            Some(Decision::CancelScaleDown) => Some((Step::CancelSleep, Priority::Wake)),
            None if object.record.is_some()
                && object.record == self.sleep.spent
                && !self.scaler.is_going_to_sleep() =>
            {
                Some((Step::RemoveRecord, Priority::Upkeep))
            }
            None => None,
        }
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

    /// A sleeping workload is woken as soon as ebb cannot be sure to see the connection that should wake it.
    fn reason_to_wake(&self) -> Option<Demand> {
        self.owed_replicas()?;
        match self.front {
            _ if self.sleep.lost.is_some() => Some(Demand::Rollback),
            Front { is_managed: false, .. } => Some(Demand::Unmanaged),
            Front { proxied_since: None, .. } => Some(Demand::DirectTraffic),
            _ => None,
        }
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

    pub(super) fn on_sleep_sent(&mut self) {
        if let Some(scale) = self.target().scale {
            self.scaler.on_scale_down_sent(scale, 0);
            self.recent_uses.forget_wake();
            self.sleep.demand = None;
        }
    }

    fn update_cold_start(&mut self, env: &mut Env) {
        if self.owed_replicas().is_some() && self.scaler.wants_pod(self.target().policy) {
            self.cold_start.begin(env, &self.name, None);
        }
        let progress = if self.has_ready_pod() {
            Progress::Serving
        } else if !self.scaler.is_awake() || self.object.is_none() || self.switched_off().is_some()
        {
            Progress::Abandoned
        } else if self.pods.have_all_failed() && self.diagnosis().lasting_fault(env.now).is_some() {
            Progress::Failing
        } else {
            Progress::Pending
        };
        self.cold_start.update(env, &self.name, progress);
    }
}

impl fmt::Display for Demand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Connection { service, port } => {
                return write!(f, "a client has connected to port {port} of Service {service}");
            }
            Self::Follower => "a client has connected to one of its Services",
            Self::Command => "someone has asked for that with `ebb wake`",
            Self::Unmanaged => "ebb no longer manages it",
            Self::Directive(reason) => reason,
            Self::DirectTraffic => "connections could reach it without passing through ebb",
            Self::Rollback => "it has been rolled back",
        })
    }
}
