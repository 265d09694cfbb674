//! Decides when a workload goes to sleep, and when it wakes.
//!
//! Each workload has one [`Scaler`]. The workload's source describes it as a [`Target`], tells the
//! scaler of each use, and asks [`Scaler::decide`] for the replica count to write. The scaler knows
//! nothing of the kind of workload, and it sends no request itself.

mod cold_start;
mod life_cycle;
mod target;
#[cfg(test)]
mod tests;

use std::time::Duration;

pub(crate) use cold_start::{ColdStart, Milestone, Progress};
use life_cycle::{Event, ScaleDown, State};
pub(crate) use target::{Policy, Scale, Target};

use crate::base::Env;
use crate::forecast::{self, Forecast};
use crate::{Hold, Time};

pub(crate) struct Scaler {
    state: State,
    /// This is false until the source has seen enough of the cluster to know whether the target has pods.
    is_adopted: bool,
    last_use: Time,
    /// The minimum that was in force when the present idle period began.
    min_scale: u32,
    /// Until this time a client may have the target's address cached, and may send requests past ebb.
    address_cached_until: Time,
    /// When the target last went from no pod to some.
    up_since: Time,
    /// Someone else has taken the replica count below [`Self::floor`].
    was_scaled_below_floor: bool,
    /// An operator wants it asleep, and no client has come since. Its idle time then does not count.
    is_asked_to_sleep: bool,
    /// Its idle period began when it was adopted, and ebb has seen no use of it since.
    is_use_presumed: bool,
    /// It was idle at the last [`Self::advance`], so its source has set no timer for its sleep.
    was_found_idle: bool,
    /// Only a target with `ebb/idle: auto` or `ebb/mode: observe` has one, and only on the leader.
    forecast: Option<Box<Forecast>>,
    unused_wake: Option<UnusedWake>,
}

/// Why the target has been woken, if no client has used it since.
#[derive(Clone, Copy, PartialEq, Eq)]
enum UnusedWake {
    AheadOfUse,
    /// By its group or its hours.
    KeptAwake,
}

/// A write that the scaler asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Decision {
    ScaleUp(u32),
    ScaleDown(u32),
    /// The workload stays awake, with as many pods as its requests need. The scaler itself never asks for this.
    Resize(u32),
    /// A scale-down may still take effect, although the target is no longer idle or its traffic is no
    /// longer paused. The source must move the object to a new resource version, so that the
    /// scale-down's precondition fails.
    CancelScaleDown,
}

impl Decision {
    pub(crate) fn replicas(self) -> Option<u32> {
        match self {
            Self::ScaleUp(count) | Self::ScaleDown(count) | Self::Resize(count) => Some(count),
            Self::CancelScaleDown => None,
        }
    }
}

/// What the source allows at the moment.
#[derive(Clone, Copy)]
pub(crate) struct Permits {
    /// Every other replica of ebb has stopped sending requests to the target.
    pub(crate) traffic_is_paused: bool,
    /// The watches of the target's objects are open and have caught up.
    pub(crate) view_is_current: bool,
    pub(crate) may_scale_up: bool,
}

impl Scaler {
    pub(crate) fn new(address_cached_until: Time) -> Self {
        Self {
            state: State::ASLEEP,
            is_adopted: false,
            last_use: Time::ZERO,
            min_scale: 0,
            address_cached_until,
            up_since: Time::ZERO,
            was_scaled_below_floor: false,
            is_asked_to_sleep: false,
            is_use_presumed: false,
            was_found_idle: false,
            forecast: None,
            unused_wake: None,
        }
    }

    /// Returns the write that the target needs now. This is where the decision to sleep is taken.
    pub(crate) fn decide(&self, now: Time, target: &Target, permits: Permits) -> Option<Decision> {
        let scale = target.scale?;
        if self.is_due_to_sleep(now, target) && permits.traffic_is_paused {
            // With a stale view, a pod could be starting or a use could be on its way.
            return permits.view_is_current.then_some(Decision::ScaleDown(target.policy.min_scale));
        }
        if self.is_going_to_sleep() {
            return Some(Decision::CancelScaleDown);
        }
        // Until the controller has acted on a count of zero, a pod that looks ready may be about to
        // go. After a scale-up there would be no way to tell that pod from a new one.
        let is_removing_pods = scale.replicas == 0 && !scale.is_settled;
        let floor = self.floor(target.policy);
        if permits.may_scale_up && scale.replicas < floor && !is_removing_pods {
            return Some(Decision::ScaleUp(floor));
        }
        None
    }

    pub(crate) fn is_due_to_sleep(&self, now: Time, target: &Target) -> bool {
        target.policy.scales_down
            && self.is_awake()
            && !target.is_kept_awake
            && self.is_idle(now, target)
            && target.replicas() > target.policy.min_scale
    }

    /// Whether the target would be awake even if nothing kept it so.
    pub(crate) fn is_in_use(&self, now: Time, target: &Target) -> bool {
        self.is_awake() && !self.is_idle(now, target)
    }

    pub(crate) fn is_use_presumed(&self) -> bool {
        self.is_use_presumed
    }

    /// Each reason to stay awake that runs out by itself, with the time at which it does.
    pub(crate) fn awake_reasons(&self, target: &Target) -> [(Hold, Time); 4] {
        let policy = target.policy;
        let start = self.state.unfinished_start().max(target.newest_starting_pod);
        // A cached address stays good if the target keeps a pod.
        let address_cached_until =
            if policy.min_scale == 0 { self.address_cached_until } else { Time::ZERO };
        let unless_asked = |until| if self.is_asked_to_sleep { Time::ZERO } else { until };
        let started_by = start.map_or(Time::ZERO, |since| since + policy.start_timeout);
        let expected_until = self.forecast().map_or(Time::ZERO, Forecast::use_expected_until);
        [
            (Hold::RecentUse, unless_asked(self.last_use + self.idle_time(policy))),
            (Hold::ExpectedUse, unless_asked(expected_until)),
            (Hold::RouterAddress, address_cached_until),
            (Hold::Starting, unless_asked(started_by)),
        ]
    }

    /// The idle time that applies now. Under `auto`, a wake that no use has followed gets only the lower bound.
    pub(crate) fn idle_time(&self, policy: Policy) -> Duration {
        match self.forecast() {
            Some(forecast) if self.unused_wake.is_some() => forecast.shortest_idle(),
            Some(forecast) => forecast.idle(),
            None => policy.idle,
        }
    }

    pub(crate) fn forecast(&self) -> Option<&Forecast> {
        self.forecast.as_deref()
    }

    pub(crate) fn is_woken_ahead(&self) -> bool {
        self.unused_wake == Some(UnusedWake::AheadOfUse)
    }

    /// The history to write to the target's object, if that is due.
    pub(crate) fn history_to_store(&self, env: &Env, at_sleep: bool) -> Option<String> {
        self.forecast().filter(|it| it.is_due_to_store(env.now, at_sleep)).map(|it| it.history(env))
    }

    /// When the target will be idle, if nothing uses it.
    pub(crate) fn idle_at(&self, target: &Target) -> Time {
        self.awake_reasons(target).into_iter().map(|(_, until)| until).fold(Time::ZERO, Time::max)
    }

    /// The fewest pods that the target should have now.
    pub(crate) fn floor(&self, policy: Policy) -> u32 {
        policy.min_scale.max(self.is_awake().into())
    }

    pub(crate) fn is_adopted(&self) -> bool {
        self.is_adopted
    }

    pub(crate) fn is_awake(&self) -> bool {
        !matches!(self.state, State::Asleep { .. })
    }

    pub(crate) fn is_going_to_sleep(&self) -> bool {
        matches!(self.state, State::GoingToSleep { .. })
    }

    /// Whether a scale-down to zero may take effect at any moment.
    pub(crate) fn is_scaling_to_zero(&self) -> bool {
        self.state.scale_down().is_some_and(|write| write.replicas == 0)
    }

    /// Whether the target should have a pod once any scale-down that is under way has ended.
    pub(crate) fn wants_pod(&self, policy: Policy) -> bool {
        self.floor(policy) > 0
            && !matches!(self.state, State::GoingToSleep { is_wanted_again: false, .. })
    }

    /// Whether one more use would change nothing but the time of a sleep for which a timer is set.
    pub(crate) fn is_use_routine(&self, replicas: u32) -> bool {
        self.is_awake_with_pods(replicas)
            && !self.was_found_idle
            && !self.is_asked_to_sleep
            && !self.is_use_presumed
            && self.forecast().is_none_or(|it| !it.is_in_gap())
    }

    pub(crate) fn is_asked_to_sleep(&self) -> bool {
        self.is_asked_to_sleep
    }

    pub(crate) fn is_awake_with_pods(&self, replicas: u32) -> bool {
        matches!(self.state, State::Waking { .. } | State::Awake) && replicas > 0
    }

    pub(crate) fn was_scaled_below_floor(&self) -> bool {
        self.was_scaled_below_floor
    }

    pub(crate) fn address_cached_until(&self) -> Time {
        self.address_cached_until
    }

    /// Takes the target over as it is found. That starts an idle period, and it wakes nothing.
    /// `start_asleep` applies to a target whose object has yet to be created.
    pub(crate) fn adopt(&mut self, now: Time, target: &Target, start_asleep: bool) {
        self.is_adopted = true;
        self.up_since = now;
        match target.scale {
            None if start_asleep => {}
            Some(scale) if scale.replicas == 0 => {}
            Some(scale) if scale.is_settled => {
                self.begin_idle_period(now);
                self.is_use_presumed = true;
                self.apply(Event::StartFinished);
            }
            _ => self.on_start(now),
        }
    }

    /// Forgets the target, except for what can outlast it: a cached address and a scale-down.
    pub(crate) fn on_unmanaged(&mut self) {
        *self = Self {
            state: self.state.after(Event::Unmanaged),
            ..Self::new(self.address_cached_until)
        };
    }

    /// Begins, changes or ends the forecast. A new one goes on from the `history` on the target's object.
    pub(crate) fn set_forecast(
        &mut self,
        env: &Env,
        terms: Option<forecast::Terms>,
        history: Option<&str>,
        replicas: u32,
    ) {
        match (terms, &mut self.forecast) {
            (Some(terms), Some(forecast)) => forecast.set_terms(terms),
            (Some(terms), None) => {
                let is_awake = replicas > 0 || self.is_awake();
                self.forecast = Some(Forecast::new(env, terms, history, is_awake).into());
            }
            (None, _) => self.forecast = None,
        }
    }

    pub(crate) fn on_history_stored(&mut self, now: Time) {
        self.forecast.iter_mut().for_each(|forecast| forecast.on_stored(now));
    }

    /// A client's use has begun, goes on or has ended.
    pub(crate) fn on_use(&mut self, now: Time) {
        self.tell_forecast_of_use(now);
        self.begin_idle_period(now);
    }

    /// Handles a use that needs a pod.
    pub(crate) fn on_demand(&mut self, now: Time, replicas: u32) {
        self.tell_forecast_of_use(now);
        self.require_pod(now, replicas);
    }

    /// The target needs a pod, whether or not a client has asked. A target with none then stays wanted for
    /// its whole start time-out, however short its idle time is.
    pub(crate) fn require_pod(&mut self, now: Time, replicas: u32) {
        if replicas == 0 || self.is_scaling_to_zero() {
            self.on_start(now);
        } else {
            self.begin_idle_period(now);
        }
    }

    /// Notes the beginning of a creation, a wake or a rollout.
    pub(crate) fn on_start(&mut self, now: Time) {
        self.is_asked_to_sleep = false;
        self.last_use = now;
        self.is_use_presumed = false;
        self.apply(Event::StartBegan(now));
    }

    pub(crate) fn on_asked_to_sleep(&mut self) {
        self.is_asked_to_sleep = true;
    }

    /// A use has begun, as opposed to one that goes on or ends. That takes back a request to sleep.
    pub(crate) fn on_new_client(&mut self) {
        self.is_asked_to_sleep = false;
    }

    /// Notes that a client has been given the target's address, and may keep it for `ttl`.
    pub(crate) fn on_address_given(&mut self, now: Time, ttl: Duration) {
        self.on_use(now);
        self.address_cached_until = now + ttl;
    }

    /// Handles a change to the replica count or, with `template_changed`, to the pod template.
    pub(crate) fn on_scale_change(
        &mut self,
        now: Time,
        target: &Target,
        replicas_before: u32,
        template_changed: bool,
    ) {
        let replicas = target.replicas();
        if replicas_before == 0 && replicas > 0 {
            self.up_since = now;
        }
        if replicas > 0 && (replicas_before == 0 || template_changed) {
            self.on_start(now);
        }
        if replicas != replicas_before {
            let was_lowered_by_another = replicas < replicas_before && !self.is_going_to_sleep();
            self.was_scaled_below_floor =
                was_lowered_by_another && replicas < self.floor(target.policy);
        }
    }

    pub(crate) fn on_scale_down_sent(&mut self, scale: Scale, replicas: u32) {
        let earlier = self.state.scale_down();
        self.apply(Event::ScaleDownSent(ScaleDown {
            version: scale.version,
            generation: scale.generation,
            replicas: earlier.map_or(replicas, |earlier| earlier.replicas.min(replicas)),
            is_in_doubt: earlier.is_some(),
        }));
    }

    pub(crate) fn on_scale_down_unanswered(&mut self) {
        self.apply(Event::ScaleDownUnanswered);
    }

    pub(crate) fn on_scale_down_rejected(&mut self) {
        if self.state.scale_down().is_some_and(|write| !write.is_in_doubt) {
            self.forget_scale_down();
        }
    }

    /// Drops a scale-down that cannot take effect any more, or that is now another leader's concern.
    pub(crate) fn forget_scale_down(&mut self) {
        self.apply(Event::ScaleDownCancelled);
        let is_unused_since_unmanaged = !self.is_adopted && self.last_use == Time::ZERO;
        if is_unused_since_unmanaged {
            self.apply(Event::Unmanaged);
        }
    }

    /// This replica of ebb no longer leads. This returns true if a scale-down may still take effect.
    pub(crate) fn step_down(&mut self) -> bool {
        let is_in_doubt = self.is_going_to_sleep();
        self.forget_scale_down();
        is_in_doubt
    }

    /// A scale-down is over, one way or the other, once the object has another version. If the
    /// target is then at the count that was asked for, this returns for how long it had had pods.
    pub(crate) fn resolve_scale_down(&mut self, now: Time, scale: Scale) -> Option<Duration> {
        let write = self.state.scale_down()?;
        if scale.version <= write.version {
            return None;
        }
        if scale.generation == write.generation {
            self.forget_scale_down();
            return None;
        }
        // The spec has changed, so the scale-down is assumed to have taken effect. An HPA may have
        // raised the count since, and to send the scale-down again would fight it.
        self.apply(Event::ScaleDownTookEffect);
        (scale.replicas == write.replicas).then(|| now - self.up_since)
    }

    /// Makes the transitions that follow from the target's present state and from the time.
    pub(crate) fn advance(&mut self, now: Time, target: &Target) {
        if target.is_kept_awake && !self.wants_pod(target.policy) {
            self.require_pod(now, target.replicas());
            self.unused_wake = Some(UnusedWake::KeptAwake);
        }
        self.follow_forecast(now, target);
        self.make_transitions(now, target);
        self.unused_wake = self.unused_wake.filter(|_| self.is_awake());
        self.was_found_idle = self.is_idle(now, target);
    }

    /// This is where the decision to wake ahead of a use is taken.
    fn follow_forecast(&mut self, now: Time, target: &Target) {
        let Some(forecast) = &mut self.forecast else { return };
        forecast.advance(now, target.active_requests > 0);
        let expects_use = now < forecast.use_expected_until();
        if expects_use && !self.is_asked_to_sleep && !self.wants_pod(target.policy) {
            self.require_pod(now, target.replicas());
            self.unused_wake = Some(UnusedWake::AheadOfUse);
        }
    }

    fn make_transitions(&mut self, now: Time, target: &Target) {
        let Some(scale) = target.scale else { return };
        if self.is_going_to_sleep() {
            return;
        }
        let min_scale = target.policy.min_scale;
        // Only a target that is awake is scaled down, so a new minimum starts a new idle period.
        if std::mem::replace(&mut self.min_scale, min_scale) != min_scale && scale.replicas > 0 {
            self.begin_idle_period(now);
        }
        let was_woken_by_another = !self.is_awake() && min_scale == 0 && scale.replicas > 0;
        if was_woken_by_another {
            self.on_start(now);
        }
        if scale.replicas > 0
            && scale.is_settled
            && let Some(since) = self.state.unfinished_start()
        {
            let took = (now - since).min(target.policy.start_timeout);
            self.forecast.iter_mut().for_each(|forecast| forecast.on_start_timed(took));
            self.last_use = now;
            self.apply(Event::StartFinished);
        }
        if scale.replicas <= min_scale && !target.is_kept_awake && self.is_idle(now, target) {
            self.apply(Event::IdleAtMinimum { has_pods: scale.replicas > 0 });
        }
    }

    fn begin_idle_period(&mut self, now: Time) {
        self.last_use = now;
        self.is_use_presumed = false;
        self.apply(Event::Used);
    }

    fn tell_forecast_of_use(&mut self, now: Time) {
        self.unused_wake = None;
        self.forecast.iter_mut().for_each(|forecast| forecast.on_use(now));
    }

    fn is_idle(&self, now: Time, target: &Target) -> bool {
        target.active_requests == 0 && self.idle_at(target) <= now
    }

    fn apply(&mut self, event: Event) {
        self.state = self.state.after(event);
    }
}
