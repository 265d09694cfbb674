//! Draws the conclusions from a workload's state, and chooses its next write.

use std::time::Duration;

use super::{Demand, Workload};
use crate::base::Env;
use crate::context::Context;
use crate::election::Role;
use crate::groups::Presence;
use crate::kube::{Freshness, Priority};
use crate::savings::Savings;
use crate::scaler::{Decision, Permits, Progress};
use crate::sources::directives::Status;
use crate::sources::service::deadlines::Deadlines;
use crate::sources::service::front::Front;
use crate::sources::service::view::View;
use crate::{Notice, Time};

/// A wake waits for the last pods to go, but not for ever: a StatefulSet can get stuck on an unready one.
const REMOVAL_PATIENCE: Duration = Duration::from_secs(60);
const HISTORY_REMOVAL_PAUSE: Duration = Duration::from_secs(10 * 60);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::sources::service) enum Step {
    Sleep,
    Wake(u32),
    Resize(u32),
    CancelSleep,
    RemoveRecord,
    StoreHistory,
    RemoveHistory,
}

impl Workload {
    /// Draws the conclusions that follow from the present state and time. It sends nothing.
    pub(in crate::sources::service) fn reconcile(
        &mut self,
        cx: &mut Context,
        proxy_lag: Duration,
        deadlines: &mut Deadlines,
    ) {
        let now = cx.env.now;
        if cx.role.writes() {
            self.update_forecast(&cx.env, proxy_lag);
        }
        if cx.groups.take_request_to_sleep(&self.name) {
            self.scaler.on_asked_to_sleep();
        }
        deadlines.wake_at(self.directives.next_change(cx));
        self.is_proxied_for_long =
            deadlines.has_lasted(self.front.proxied_since, self.proxied_time_needed(proxy_lag));
        self.may_sleep = self.is_proxied_for_long && deadlines.has_passed(self.contest.until);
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
        let wait = self.front.allows_early_probes && !self.ports_with_waiting.is_empty();
        deadlines.wake_at(self.pods.probe_early(cx, (&self.name, &mut self.endpoints), wait));
        if !cx.role.writes() {
            return;
        }
        self.scaler.advance(now, &self.target());
        if let Some(reason) = self.directives.reason_to_wake(&self.scaler)
            && self.owed_replicas().is_some()
        {
            self.sleep.demand.get_or_insert(Demand::Directive(reason));
        }
        deadlines.wake_at(self.scaler.forecast().and_then(|it| it.next_change(now)));
        self.update_savings(now);
        if let Some(demand) = self.reason_to_wake() {
            self.on_demand(&mut cx.env, demand, None);
        }
        self.update_cold_start(&mut cx.env);
        if self.front.is_managed && self.scaler.is_awake() {
            // The end of a connection sets no timer, so one is kept for the earliest sleep that could follow.
            let after_connections = if self.open > 0 { now + self.idle_time() } else { Time::ZERO };
            deadlines.wake_at(Some(self.scaler.idle_at(&self.target()).max(after_connections)));
            deadlines.wake_at(self.diagnosis().delay().map(|delay| delay.reported_from));
            deadlines.wake_at(self.diagnosis().refusal_deadline());
        }
    }

    /// For how long all connections must have passed through ebb before a sleep. Older ones are invisible to
    /// ebb, so that is a whole idle time, unless an operator has asked for the sleep.
    pub(in crate::sources::service) fn proxied_time_needed(&self, proxy_lag: Duration) -> Duration {
        if self.scaler.is_asked_to_sleep() { proxy_lag } else { proxy_lag + self.idle_time() }
    }

    pub(in crate::sources::service) fn tell_group(
        &self,
        cx: &mut Context,
        deadlines: &mut Deadlines,
    ) {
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

    pub(in crate::sources::service) fn next_step(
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
        let decision = self.scaler.decide(cx.env.now, &target, permits);
        // Connections that pass ebb by are not counted, and an HPA may be about to show.
        let may_resize = self.front.proxied_since.is_some() && view.whole > Freshness::Unlisted;
        match cx.concurrency.decide(cx.env.now, &self.name, decision, may_resize) {
            Some(Decision::Resize(replicas)) => Some((Step::Resize(replicas), Priority::Wake)),
            Some(Decision::ScaleUp(replicas)) if may_resize && self.front.concurrency.is_some() => {
                Some((Step::Wake(replicas), Priority::Wake))
            }
            Some(Decision::ScaleDown(_)) => Some((Step::Sleep, Priority::Sleep)),
            Some(Decision::ScaleUp(_)) => Some((Step::Wake(self.owed_replicas()?), Priority::Wake)),
            Some(Decision::CancelScaleDown) => Some((Step::CancelSleep, Priority::Wake)),
            None if object.record.is_some()
                && object.record == self.sleep.spent
                && !self.scaler.is_going_to_sleep() =>
            {
                Some((Step::RemoveRecord, Priority::Upkeep))
            }
            None => Some((self.history_step(cx, view, deadlines)?, Priority::Upkeep)),
        }
    }

    /// A sleep stores the history in its own write. These steps are for a workload that stays awake.
    fn history_step(&self, cx: &Context, view: View, deadlines: &mut Deadlines) -> Option<Step> {
        let object = self.object.as_ref()?;
        if self.front.is_managed {
            let is_steady = self.replicas() > 0
                && object.controller.is_settled()
                && !self.scaler.is_due_to_sleep(cx.env.now, &self.target());
            let is_due = self.scaler.forecast()?.is_due_to_store(cx.env.now, false);
            return (is_steady && is_due).then_some(Step::StoreHistory);
        }
        let is_left_over = object.history.is_some() && view.essential == Freshness::Current;
        (is_left_over && deadlines.has_passed(self.keeps_history_until))
            .then_some(Step::RemoveHistory)
    }

    pub(in crate::sources::service) fn on_sleep_sent(&mut self) {
        if let Some(scale) = self.target().scale {
            self.scaler.on_scale_down_sent(scale, 0);
            self.recent_uses.forget_wake();
            self.savings.on_sleep();
            self.sleep.demand = None;
        }
    }

    pub(in crate::sources::service) fn on_history_removed(&mut self, now: Time) {
        self.keeps_history_until = now + HISTORY_REMOVAL_PAUSE;
    }

    fn idle_time(&self) -> Duration {
        self.scaler.idle_time(self.own_target().policy)
    }

    fn update_forecast(&mut self, env: &Env, proxy_lag: Duration) {
        let in_path_since = self.front.proxied_since.map(|since| since + proxy_lag);
        let object = self.object.as_ref().filter(|_| !self.front.is_worker);
        let terms = object.and_then(|it| {
            self.directives.forecast_terms(&self.target(), it.pod_requests, in_path_since)
        });
        let history = object.and_then(|it| it.history.as_deref());
        self.scaler.set_forecast(env, terms, history, self.replicas());
    }

    fn update_savings(&mut self, now: Time) {
        let Some(object) = self.object.as_ref().filter(|_| self.front.is_managed) else {
            return self.savings = Savings::default();
        };
        let missing_pods = self.owed_replicas().filter(|_| self.pods.is_empty());
        self.savings.update(now, missing_pods.map(|count| object.pod_requests.times(count)));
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

    fn update_cold_start(&mut self, env: &mut Env) {
        if self.owed_replicas().is_some() && self.scaler.wants_pod(self.target().policy) {
            self.cold_start.begin(env, &self.name, None);
        }
        let progress = if self.has_ready_pod()
            || (self.replicas() > 0 && self.endpoints.is_any_probed())
        {
            Progress::Serving
        } else if !self.scaler.is_awake() || self.object.is_none() || self.switched_off().is_some()
        {
            Progress::Abandoned
        } else if self.pods.have_all_failed() && self.diagnosis().lasting_fault(env.now).is_some() {
            Progress::Failing
        } else {
            Progress::Pending
        };
        let milestone = self.pods.milestone(self.replicas());
        self.cold_start.update(env, &self.name, progress, milestone);
    }
}
