//! One function. [`Workload`] joins the parts that each own a piece of its state.
//!
//! The `on_` methods only take in what has happened. [`Workload::reconcile`] then brings the parts up
//! to date, [`plan`] chooses the next request to Kubernetes, and a [`Write`] carries that out.

mod availability;
mod condition;
mod health;
mod observe;
mod plan;
mod report;
mod resources;
mod rollback;
mod scaling;
mod summary;
mod tasks;
mod write;

use std::collections::BTreeSet;

pub(super) use availability::Availability;
pub(crate) use availability::is_gateway_switch;
pub(super) use condition::StatusAccess;
use health::{Health, is_of_pods};
pub(super) use plan::plan;
pub(super) use report::report;
use resources::Resources;
use rollback::{PodsVerdict, Rollback};
use summary::Events;
use tasks::Task;
pub(super) use write::Write;

use super::observed::Deployment;
use crate::api::{Name, ObjectName};
use crate::base::Env;
use crate::context::Context;
use crate::election::Pause;
use crate::groups::Presence;
use crate::kube::Freshness;
use crate::routing::{Backend, Endpoint, Endpoints};
use crate::savings::Savings;
use crate::scaler::{ColdStart, Progress, Scaler, Target};
use crate::sources::directives::{Directives, MISCONFIGURED, Status, Wishes};
use crate::sources::pods::{Diagnosis, Pods};
use crate::sources::recent_uses::RecentUses;
use crate::{CallId, Client, Config, Notice, Reason, Severity, Time};

pub(super) struct Workload {
    pub(super) resources: Resources,
    pub(super) scaler: Scaler,
    pub(super) directives: Directives,
    /// This is set if it asks to be scaled on its requests.
    scaling: Option<Box<scaling::Scaling>>,
    pub(super) backend: Backend,
    /// How many of the backend's requests are not use.
    pub(super) uncounted: usize,
    recent_uses: RecentUses,
    pub(super) savings: Savings,
    pub(super) pods: Pods,
    pub(super) pause: Pause,
    rollback: Rollback,
    health: Health,
    cold_start: ColdStart,
    events: Events,
    /// The count in the last [`Notice::Replicas`].
    reported_replicas: u32,
    /// The routers and other callers that wait for the function's address.
    pub(super) callers: BTreeSet<CallId>,
    /// When a router last asked for the address, or reported a request.
    pub(super) last_router_use: Option<Time>,
}

impl Workload {
    /// `started` is when this process began to lead. Another may have given out the address until then.
    pub(super) fn new(name: ObjectName, started: Time, config: &Config) -> Self {
        Self {
            resources: Resources::new(name, config),
            scaler: Scaler::new(started + config.router_address_ttl),
            directives: Directives::default(),
            scaling: None,
            backend: Backend::default(),
            uncounted: 0,
            recent_uses: RecentUses::default(),
            savings: Savings::default(),
            pods: Pods::default(),
            pause: Pause::default(),
            rollback: Rollback::default(),
            health: Health::default(),
            cold_start: ColdStart::default(),
            events: Events::default(),
            reported_replicas: 0,
            callers: BTreeSet::new(),
            last_router_use: None,
        }
    }

    /// Describes the function to the scaler.
    pub(super) fn target(&self) -> Target {
        self.directives.restrict_target(self.own_target())
    }

    /// The same, as if the function had no annotations and no group.
    fn own_target(&self) -> Target {
        Target {
            policy: self.resources.policy(),
            scale: self.resources.deployment.as_ref().map(Deployment::scale),
            active_requests: self.callers.len() + self.open_uses(),
            newest_starting_pod: self.pods.newest_starting(),
            is_kept_awake: false,
        }
    }

    /// How many of the gateway's requests count as use, whether they wait or are in flight.
    pub(super) fn open_uses(&self) -> usize {
        self.backend.waiting() + self.backend.in_flight() - self.uncounted
    }

    /// This is too high if uses wait while other requests are in flight, and that does no harm.
    pub(super) fn uses_in_flight(&self) -> usize {
        self.backend.in_flight().min(self.open_uses())
    }

    pub(super) fn availability(&self) -> Availability<'_> {
        Availability(self)
    }

    pub(super) fn diagnosis(&self) -> Diagnosis<'_> {
        diagnose(&self.resources, &self.pods, &self.backend.endpoints)
    }

    pub(super) fn name(&self) -> &ObjectName {
        self.resources.function_name()
    }

    pub(super) fn has_function(&self) -> bool {
        self.resources.function.is_some()
    }

    /// The number of callers and of gateway requests that wait for the function.
    pub(super) fn waiting(&self) -> usize {
        self.callers.len() + self.backend.waiting()
    }

    fn floor(&self) -> u32 {
        self.scaler.floor(self.resources.policy())
    }

    /// Whether nothing is left to remember. A change of executor type can be undone, so an address
    /// that a router may still have cached must be remembered.
    pub(super) fn can_be_forgotten(&self, now: Time) -> bool {
        !self.has_function()
            && !self.resources.has_objects()
            && !self.resources.tasks.any_busy()
            && self.pods.is_empty()
            && self.backend.in_flight() == 0
            && self.scaler.address_cached_until() <= now
    }

    /// Draws the conclusions that follow from the present state and time. It sends nothing.
    pub(super) fn reconcile(&mut self, cx: &mut Context) {
        self.resolve_scale_down(&mut cx.env);
        self.read_directives(cx);
        if !self.has_function() || self.resources.freshness(cx) == Freshness::Unlisted {
            return;
        }
        if !self.scaler.is_adopted() {
            self.adopt(cx);
        }
        let replicas = self.resources.replicas();
        if std::mem::replace(&mut self.reported_replicas, replicas) != replicas {
            cx.env.report(Notice::Replicas { function: self.name().clone(), replicas });
        }
        self.resources.update_references(cx);
        self.resources.update_port(&self.backend.endpoints);
        if self.resources.is_buildable() && self.resources.live_deployment().is_some() {
            // The diagnosis must know whether the pods are those of the Function as it is now.
            self.resources.compare(Task::Deployment, &cx.config);
        }
        self.time_starts(cx);
        self.update_rollback(cx);
        if !cx.role.writes() {
            return;
        }
        self.advance_scaler(&cx.env);
        let verdict = if self.availability().rollout_is_healthy(&cx.config) {
            PodsVerdict::Working
        } else {
            PodsVerdict::Undecided
        };
        let diagnosis = diagnose(&self.resources, &self.pods, &self.backend.endpoints);
        self.health.update(cx, &self.resources, diagnosis, verdict);
        self.health.report_change(&mut cx.env, &self.resources, &self.rollback);
        self.update_cold_start(cx);
    }

    fn advance_scaler(&mut self, env: &Env) {
        let target = self.target();
        let deployment = self.resources.deployment.as_ref();
        let pod = deployment.map(|it| it.pod_requests);
        let terms =
            self.directives.forecast_terms(&target, pod.unwrap_or_default(), Some(Time::ZERO));
        let history = deployment.and_then(|it| it.history.as_deref());
        self.scaler.set_forecast(env, terms, history, target.replicas());
        self.scaler.advance(env.now, &target);
        self.savings
            .update(env.now, pod.filter(|_| target.replicas() == 0 && self.pods.is_empty()));
    }

    /// This must follow the reconcile of the function's pause.
    pub(super) fn tell_group(&self, cx: &mut Context) {
        if !self.directives.is_in_group() {
            return;
        }
        let presence = if self.resources.replicas() > 0 || !self.scaler.is_adopted() {
            Presence::Up
        } else if cx.env.now < self.pods.stopping_until() {
            Presence::Stopping
        } else {
            Presence::Gone
        };
        let status = Status {
            scaler: &self.scaler,
            target: self.own_target(),
            pause: &self.pause,
            takes_requests: true,
            presence,
            stage: self.availability().stage(cx),
            is_switched_off: false,
        };
        self.directives.publish(cx, self.name(), &status);
    }

    /// An undecodable Function is never touched, so its annotations have no effect.
    fn read_directives(&mut self, cx: &mut Context) {
        if !self.has_function() {
            return;
        }
        self.resources.update_idle_time(cx);
        let name = self.resources.function_name();
        let settings = self.resources.settings(cx);
        let mut wishes = Wishes::default();
        if self.resources.is_decodable() {
            let alias = (!settings.is_empty()).then(|| format!("function/{}", name.name).into());
            wishes = Wishes::new(cx, &name.namespace, Vec::from_iter(alias));
            wishes.add(cx, settings, None);
            wishes.idle_bounds = self.resources.idle_bounds(cx);
            wishes.is_observed = settings.is_observed();
        }
        match self.resources.policy().min_scale {
            0 => {}
            _ if settings.own.is_some_and(|own| own.has_group()) => {
                wishes.refuse("it cannot be in a group, because its MinScale keeps it awake")
            }
            _ => wishes.leave_group(),
        }
        self.scaling = self.read_scaling(cx, &mut wishes);
        self.directives.read(cx, name, wishes);
        if cx.groups.take_request_to_sleep(name) {
            self.scaler.on_asked_to_sleep();
        }
        if let Some(message) = self.directives.report_mistakes(cx, name) {
            self.events.push(Severity::Warning, MISCONFIGURED, message.to_string());
        }
    }

    /// The next moment at which time alone changes a conclusion.
    fn next_deadline(&self, cx: &Context) -> Option<Time> {
        let now = cx.env.now;
        let target = self.target();
        let diagnosis = self.diagnosis();
        // The end of a request sets no timer, so one is kept for the earliest sleep that could follow.
        let after_requests = if self.uses_in_flight() > 0 {
            now + self.scaler.idle_time(target.policy)
        } else {
            Time::ZERO
        };
        let can_fall_back = self.rollback.can_fall_back(&self.resources);
        let deadlines = [
            self.scaler.is_awake().then(|| self.scaler.idle_at(&target).max(after_requests)),
            (!self.has_function()).then(|| self.scaler.address_cached_until()),
            self.health.stall_deadline(diagnosis),
            if can_fall_back { self.health.update_deadline(diagnosis) } else { None },
            self.rollback.trial_ends_at(&self.resources),
            self.backend.next_retry(now),
            self.availability().next_dial(cx),
            self.directives.next_change(cx),
            self.scaler.forecast().and_then(|it| it.next_change(now)),
            self.directives.is_in_group().then(|| self.pods.stopping_until()),
        ];
        deadlines
            .into_iter()
            .chain(diagnosis.deadlines())
            .flatten()
            .filter(|&moment| moment > now && moment != Time::NEVER)
            .min()
    }

    /// Handles a request, a call or a tap. This returns true if the workload must be reconciled.
    pub(super) fn on_demand(&mut self, env: &mut Env, trace: Option<&Name>) -> bool {
        let replicas = self.resources.replicas();
        let was_routine = self.scaler.is_use_routine(replicas);
        self.scaler.on_demand(env.now, replicas);
        self.begin_cold_start(env, trace);
        !was_routine
    }

    /// A use has begun. This must come before [`Self::on_demand`].
    pub(super) fn on_client(&mut self, now: Time, client: Client) {
        let wakes_it = self.resources.replicas() == 0 && !self.scaler.is_awake();
        self.recent_uses.record(now, client, wakes_it);
        self.scaler.on_new_client();
    }

    /// Returns the address, and notes that a router may now cache it.
    pub(super) fn give_address(&mut self, cx: &Context) -> Name {
        self.last_router_use = Some(cx.env.now);
        self.scaler.on_address_given(cx.env.now, cx.config.router_address_ttl);
        self.resources.address.clone()
    }

    /// This replica has become the leader, so it adopts the function afresh, as after a start.
    /// `was_used` says that it has seen a use that no leader has heard of.
    pub(super) fn take_over(&mut self, cx: &Context, was_used: bool) {
        self.scaler = Scaler::new(cx.env.now + cx.config.router_address_ttl);
        self.cold_start = ColdStart::default();
        self.savings = Savings::default();
        self.events = Events::default();
        self.pause.take_over();
        let Some(function) = &self.resources.function else { return };
        self.health =
            Health::from_condition(function.conditions.ready.as_ref(), function.generation);
        self.resources.tasks.wanted_changed();
        if was_used || self.target().active_requests > 0 {
            self.scaler.on_start(cx.env.now);
        }
    }

    /// This replica no longer leads. This returns true if its scale-down may still take effect.
    pub(super) fn step_down(&mut self) -> bool {
        self.cold_start = ColdStart::default();
        self.pause.step_down(self.scaler.step_down())
    }

    fn adopt(&mut self, cx: &Context) {
        let shown =
            self.resources.function.as_ref().and_then(|function| function.conditions.fault());
        self.rollback.adopt(cx.env.now, &self.resources, shown.is_some_and(is_of_pods));
        self.health.adopt(&self.resources);
        if self.health.pod_fault.as_ref().is_some_and(|fault| fault.reason == Reason::NotListening)
        {
            self.backend.endpoints.forget_accepted_connections();
        }
        self.scaler.adopt(cx.env.now, &self.target(), cx.config.start_asleep);
    }

    fn resolve_scale_down(&mut self, env: &mut Env) {
        let Some(deployment) = &self.resources.deployment else { return };
        if self.resources.tasks[Task::Scale].busy {
            return;
        }
        let scale = deployment.scale();
        // `Notice::Forgot` is the last word on a function, so that its metrics can be dropped then.
        if let Some(ran) = self.scaler.resolve_scale_down(env.now, scale)
            && self.has_function()
        {
            env.report(Notice::ScaledDown {
                function: self.name().clone(),
                replicas: scale.replicas,
                ran,
            });
        }
    }

    fn time_starts(&mut self, cx: &Context) {
        let endpoints = &self.backend.endpoints;
        let serves = |pod: &Endpoint| {
            if cx.config.reaches_pods() {
                pod.is_listening()
            } else {
                endpoints.service_refusing_since().is_none()
            }
        };
        self.pods.time_starts(cx.env.now, endpoints, serves);
    }

    fn update_rollback(&mut self, cx: &Context) {
        let availability = self.availability();
        let verdict = if self.diagnosis().lasting_fault(cx.env.now).is_some() {
            PodsVerdict::Failing
        } else if availability.rollout_is_healthy(&cx.config) {
            PodsVerdict::Working
        } else {
            PodsVerdict::Undecided
        };
        let can_serve = availability.can_serve();
        let falls_back = self.rollback.update(cx.env.now, &self.resources, verdict, can_serve);
        if std::mem::replace(&mut self.resources.wants_previous_template, falls_back) != falls_back
        {
            self.resources.tasks[Task::Deployment].wanted_changed();
        }
    }

    /// This returns when the function must next be reconciled for the sake of its starting pods.
    pub(super) fn probe_early(&mut self, cx: &mut Context) -> Option<Time> {
        let wait = self.backend.waiting() > 0
            && !cx.config.gateway_via_service
            && self.resources.settings(cx).allows_early_probes();
        self.pods.probe_early(
            cx,
            (self.resources.function_name(), &mut self.backend.endpoints),
            wait,
        )
    }

    /// Starts the clock on a function that has no pod and can be given one.
    fn begin_cold_start(&mut self, env: &mut Env, trace: Option<&Name>) {
        let resources = &self.resources;
        let can_get_pod = resources.is_decodable()
            && (resources.blueprint().is_some() || resources.deployment.is_some());
        if resources.replicas() == 0 && can_get_pod && self.scaler.is_adopted() {
            self.cold_start.begin(env, resources.function_name(), trace.cloned());
        }
    }

    fn update_cold_start(&mut self, cx: &mut Context) {
        if self.scaler.wants_pod(self.resources.policy()) {
            self.begin_cold_start(&mut cx.env, None);
        }
        if !self.cold_start.is_running() {
            return;
        }
        let availability = self.availability();
        let progress = if availability.can_serve()
            || (self.backend.waiting() > 0 && availability.has_destination(&cx.config))
        {
            Progress::Serving
        } else if self.floor() == 0 {
            Progress::Abandoned
        } else if availability.fail_fast_cause(cx).is_some() {
            Progress::Failing
        } else {
            Progress::Pending
        };
        let milestone = self.pods.milestone(self.resources.replicas());
        self.cold_start.update(&mut cx.env, self.resources.function_name(), progress, milestone);
    }
}

fn diagnose<'a>(
    resources: &'a Resources,
    pods: &'a Pods,
    endpoints: &'a Endpoints,
) -> Diagnosis<'a> {
    let task = &resources.tasks[Task::Deployment];
    Diagnosis {
        pods,
        endpoints,
        controller: resources.controller(),
        // The template also stays as it is if the Function's own cannot be written.
        template_is_final: task.matches == Some(true)
            || task.refusal().is_some()
            || resources.spec_fault().is_some(),
        ports: resources.preferred_ports(),
        start_timeout: resources.policy().start_timeout,
    }
}
