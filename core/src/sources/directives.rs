//! Applies a workload's annotations and the verdict of its group, in the same way for every source.
//!
//! A reconcile begins with [`Directives::read`], passes the result on to the scaler, and ends with
//! [`Directives::publish`], which tells the group how the workload stands.

use jiff::Timestamp;

use crate::api::{Name, ObjectName, PodRequests};
use crate::context::Context;
use crate::election::{Pause, Role};
use crate::forecast;
use crate::groups::{Activity, Member, Presence, Verdict, short_name};
use crate::policy::{ConcurrencyPolicy, IdleBounds, Settings};
use crate::scaler::{Permits, Policy, Scaler, Target};
use crate::{Cause, Hold, Notice, PolicyReport, Reason, StartStage, Time};

/// The reason of the Event that names a workload's mistakes.
pub(super) const MISCONFIGURED: &str = "Misconfigured";

/// Most workloads have no such annotation, and then this takes no memory of its own.
#[derive(Default)]
pub(super) struct Directives(Option<Box<State>>);

#[derive(Default)]
struct State {
    wishes: Wishes,
    /// This is `None` outside a group.
    verdict: Option<Verdict>,
    /// The mistakes that this leader has last reported.
    reported: Option<Name>,
}

/// What the annotations of a workload, or of all of its Services, say at one moment.
#[derive(Default)]
pub(super) struct Wishes {
    /// The namespace's defaults have yet to be read, and may forbid a sleep.
    is_incomplete: bool,
    /// What keeps the workload awake, and until when.
    kept: Option<(Hold, Timestamp)>,
    hours_begin: Option<Timestamp>,
    has_hours: bool,
    group: Option<Name>,
    aliases: Vec<Name>,
    needs: Vec<Name>,
    needs_before_start: bool,
    mistakes: Vec<Name>,
    is_unreadable: bool,
    /// This is set for `ebb/idle: auto`.
    pub(super) idle_bounds: Option<IdleBounds>,
    pub(super) is_observed: bool,
}

/// What a source knows of its workload, beyond what the scaler does.
pub(super) struct Status<'a> {
    pub(super) scaler: &'a Scaler,
    /// `policy.scales_down` must not yet be [restricted](Directives::restrict_target).
    pub(super) target: Target,
    pub(super) pause: &'a Pause,
    /// It has a Service or is a Function, so that a request can wake it.
    pub(super) takes_requests: bool,
    pub(super) presence: Presence,
    pub(super) stage: StartStage,
    /// Someone else has scaled it to zero, so it takes no part.
    pub(super) is_switched_off: bool,
}

impl Wishes {
    /// `aliases` are the names by which other members can need the workload.
    pub(super) fn new(cx: &Context, namespace: &str, aliases: Vec<Name>) -> Self {
        let is_incomplete = !cx.defaults.are_known(&cx.kube, namespace);
        Self { is_incomplete, aliases, ..Self::default() }
    }

    /// Adds the annotations of one object. `subject` names it in a message, unless it is the only one.
    pub(super) fn add(&mut self, cx: &Context, settings: Settings<'_>, subject: Option<&str>) {
        let now = cx.env.wall_time();
        if let Some(period) = settings.hours_at(now) {
            self.has_hours = true;
            if period.is_awake {
                self.keep(Hold::Hours, period.until);
            } else {
                self.hours_begin = self.hours_begin.into_iter().chain([period.until]).min();
            }
        }
        if let Some(until) = settings.awake_until().filter(|&until| until > now) {
            self.keep(Hold::AwakeUntil, until);
        }
        for mistake in settings.mistakes() {
            self.is_unreadable |= mistake.is_unreadable;
            self.mistakes.push(match subject {
                Some(subject) => format!("{subject}: {}", mistake.message).into(),
                None => mistake.message.clone(),
            });
        }
        self.add_group(settings);
    }

    /// Leaves the workload out of any group, with a message that says why.
    pub(super) fn refuse(&mut self, message: &str) {
        self.mistakes.push(message.into());
        self.leave_group();
    }

    /// Returns the policy by which the workload is scaled on its requests, or else notes why it has none.
    /// `objection` says why it cannot have one.
    pub(super) fn check_concurrency(
        &mut self,
        asked: Result<Option<ConcurrencyPolicy>, &str>,
        objection: impl FnOnce() -> Option<String>,
    ) -> Option<ConcurrencyPolicy> {
        let asked = asked.transpose()?.map_err(str::to_owned);
        let granted = asked.and_then(|policy| objection().map_or(Ok(policy), Err));
        granted.map_err(|mistake| self.mistakes.push(mistake.into())).ok()
    }

    pub(super) fn leave_group(&mut self) {
        self.group = None;
        self.needs.clear();
    }

    pub(super) fn is_incomplete(&self) -> bool {
        self.is_incomplete
    }

    fn add_group(&mut self, settings: Settings<'_>) {
        match (&self.group, settings.group()) {
            (Some(first), Some(second)) if first != second => {
                let message = format!("it is put in two groups, {first} and {second}");
                self.mistakes.push(message.into());
                self.is_unreadable = true;
            }
            (None, group) => self.group = group.cloned(),
            _ => {}
        }
        // A namespace's default is also read by the workload that it names.
        let is_inherited = Settings { defaults: None, ..settings }.needs().is_empty();
        let is_itself =
            |need: &Name| self.aliases.iter().any(|it| it == need || short_name(it) == &**need);
        if !(is_inherited && settings.needs().iter().any(is_itself)) {
            self.needs.extend_from_slice(settings.needs());
            self.needs_before_start |=
                settings.needs_before_start() && !settings.needs().is_empty();
        }
    }

    fn keep(&mut self, hold: Hold, until: Timestamp) {
        if self.kept.is_none_or(|(_, earlier)| earlier < until) {
            self.kept = Some((hold, until));
        }
    }

    fn is_empty(&self) -> bool {
        !self.is_incomplete
            && !self.has_hours
            && self.kept.is_none()
            && self.group.is_none()
            && self.mistakes.is_empty()
            && self.idle_bounds.is_none()
            && !self.is_observed
    }
}

impl Directives {
    pub(super) fn read(&mut self, cx: &mut Context, name: &ObjectName, mut wishes: Wishes) {
        if wishes.group.is_none() && !wishes.needs.is_empty() && !wishes.is_incomplete {
            wishes.mistakes.push("its annotation ebb/needs works only within an ebb/group".into());
            wishes.is_unreadable = true;
        }
        if wishes.group.is_none() && self.is_in_group() {
            cx.groups.publish(name, None);
        }
        if wishes.is_empty() {
            self.0 = None;
            return;
        }
        let state = self.0.get_or_insert_default();
        let verdict = || cx.groups.verdict(name).cloned().unwrap_or_default();
        state.verdict = wishes.group.as_ref().map(|_| verdict());
        if let Some(mistake) = state.verdict.as_ref().and_then(|it| it.mistake.clone()) {
            wishes.mistakes.push(mistake);
            wishes.is_unreadable = true;
        }
        state.wishes = wishes;
    }

    /// Tells the group, if there is one, how the workload stands.
    pub(super) fn publish(&self, cx: &mut Context, name: &ObjectName, status: &Status<'_>) {
        let Some(wishes @ Wishes { group: Some(group), .. }) = self.wishes() else { return };
        let member = Member {
            group: group.clone(),
            aliases: wishes.aliases.clone(),
            needs: wishes.needs.clone(),
            needs_before_start: wishes.needs_before_start,
            can_wake_the_group: (status.takes_requests || wishes.has_hours)
                && !status.is_switched_off,
            is_cron_job: name.name.starts_with("cronjob/"),
            activity: self.activity(cx, status),
            presence: status.presence,
            stage: if status.is_switched_off { StartStage::Ready } else { status.stage },
        };
        cx.groups.publish(name, Some(member));
    }

    pub(super) fn restrict_target(&self, mut target: Target) -> Target {
        target.is_kept_awake = self.reason_to_be_awake().is_some();
        target.policy.scales_down &=
            !self.awaits_defaults() && self.verdict().is_none_or(|it| it.is_due);
        target
    }

    /// This returns `None` for a workload that needs no forecast. `pod` is what each of its pods requests.
    pub(super) fn forecast_terms(
        &self,
        target: &Target,
        pod: PodRequests,
        in_path_since: Option<Time>,
    ) -> Option<forecast::Terms> {
        let wishes = self.wishes().filter(|it| it.idle_bounds.is_some() || it.is_observed)?;
        let observed = forecast::Observed {
            would_be_kept_awake: wishes.kept.is_some() || target.policy.min_scale > 0,
            in_path_since,
            replicas: target.replicas(),
            pod,
        };
        Some(forecast::Terms {
            idle: target.policy.idle,
            bounds: wishes.idle_bounds,
            observed: wishes.is_observed.then_some(observed),
        })
    }

    pub(super) fn restrict_permits(&self, mut permits: Permits, replicas: u32) -> Permits {
        if let Some(verdict) = self.verdict() {
            permits.traffic_is_paused &= verdict.is_paused && !verdict.is_needed;
            permits.may_scale_up &= replicas > 0 || verdict.may_start;
        }
        permits
    }

    /// Why the workload must be awake although nothing uses it, as the end of a sentence.
    pub(super) fn reason_to_be_awake(&self) -> Option<&'static str> {
        match self.own_hold() {
            Some(Hold::Hours) => Some("it is within the hours of ebb/awake"),
            Some(Hold::AwakeUntil) => Some("ebb/awake-until has not passed"),
            Some(Hold::Observed) => Some("it has ebb/mode: observe"),
            Some(_) => Some("one of its annotations has a mistake"),
            None => self.verdict()?.is_wanted.then_some("its group is awake"),
        }
    }

    /// Why the workload is woken although no client has asked, as the end of a sentence.
    pub(super) fn reason_to_wake(&self, scaler: &Scaler) -> Option<&'static str> {
        let ahead = scaler.is_woken_ahead().then_some("ebb/idle: auto expects a use soon");
        self.reason_to_be_awake().or(ahead)
    }

    /// Why the workload has been put to sleep, as the end of a sentence.
    pub(super) fn reason_to_sleep(&self, scaler: &Scaler, policy: Policy) -> String {
        if scaler.is_asked_to_sleep() {
            "someone has asked for that with `ebb sleep`".into()
        } else if self.is_in_group() {
            "nothing outside its group is using the group".into()
        } else if scaler.is_woken_ahead() {
            "the use that ebb/idle: auto expected has not come".into()
        } else {
            let idle = humantime::format_duration(scaler.idle_time(policy));
            format!("nothing has used it for {idle}")
        }
    }

    pub(super) fn awaits_defaults(&self) -> bool {
        self.wishes().is_some_and(|it| it.is_incomplete)
    }

    pub(super) fn is_in_group(&self) -> bool {
        self.verdict().is_some()
    }

    /// Whether requests must wait, for another member or because the workload `is_paused` for its sleep.
    /// Those from within the group are let through a pause while the members that must stop first still run.
    pub(super) fn holds_requests(&self, is_paused: bool, is_internal: bool) -> bool {
        match self.verdict() {
            Some(it) => it.holds_requests || (is_paused && !(is_internal && it.is_needed)),
            None => is_paused,
        }
    }

    pub(super) fn depends_on_the_clock(&self) -> bool {
        self.wishes().is_some_and(|it| it.has_hours || it.kept.is_some())
    }

    /// When the time alone changes what the annotations ask for.
    pub(super) fn next_change(&self, cx: &Context) -> Option<Time> {
        let wishes = self.wishes()?;
        let edge = wishes.kept.map(|(_, until)| until).or(wishes.hours_begin)?;
        Some(cx.env.time_at(edge))
    }

    /// If the mistakes have changed, this logs them and returns the message for an Event.
    pub(super) fn report_mistakes(&mut self, cx: &mut Context, name: &ObjectName) -> Option<Name> {
        let State { wishes, reported, .. } = self.0.as_deref_mut()?;
        if !cx.role.writes() || wishes.mistakes.is_empty() {
            *reported = None;
            return None;
        }
        let outcome =
            if wishes.is_unreadable { ". It stays awake until that is mended" } else { "" };
        let message =
            Cause::new(Reason::Misconfigured, wishes.mistakes.join("; ") + outcome).message;
        if reported.replace(message.clone()).as_ref() == Some(&message) {
            return None;
        }
        cx.env
            .report(Notice::Misconfigured { function: name.clone(), message: message.to_string() });
        Some(message)
    }

    /// Does what `ebb sleep` asks, or says why it cannot be done.
    pub(super) fn ask_to_sleep(
        &self,
        cx: &mut Context,
        name: &ObjectName,
        scaler: &mut Scaler,
    ) -> Result<(), Cause> {
        let refusal =
            |why: &str| Cause::new(Reason::Conflict, format!("it must stay awake, because {why}"));
        if let Some(why) = self.own_hold().and(self.reason_to_be_awake()) {
            return Err(refusal(why));
        }
        cx.groups.ask_to_sleep(name).map_err(|member| {
            refusal(&format!("the annotations of {member}, which is in its group, keep that awake"))
        })?;
        scaler.on_asked_to_sleep();
        Ok(())
    }

    /// The reasons of its own and of its group for which a workload that has pods keeps them.
    pub(super) fn holds(
        &self,
        cx: &Context,
        name: &ObjectName,
    ) -> impl Iterator<Item = Hold> + use<> {
        let of_group = !cx.groups.holders_of(name).is_empty();
        self.own_hold().into_iter().chain(of_group.then_some(Hold::Group))
    }

    pub(super) fn report(
        &self,
        cx: &Context,
        name: &ObjectName,
        scaler: &Scaler,
        has_pods: bool,
    ) -> PolicyReport {
        let concurrency = cx.concurrency.report(cx.env.now, name);
        let Some(wishes) = self.wishes() else {
            return PolicyReport { concurrency, ..PolicyReport::default() };
        };
        let waits = self.holds_requests(false, false) && self.reason_to_be_awake().is_some();
        PolicyReport {
            mistakes: wishes.mistakes.clone(),
            awake_until: wishes.kept.map(|(_, until)| until.to_string()),
            wakes_at: if wishes.kept.is_some() {
                None
            } else {
                wishes.hours_begin.map(|it| it.to_string())
            },
            group: wishes.group.clone(),
            held_by_members: if has_pods { cx.groups.holders_of(name) } else { Vec::new() },
            waiting_for_members: if waits { cx.groups.unready_needs_of(name) } else { Vec::new() },
            concurrency,
            auto_idle: scaler.forecast().and_then(|it| it.report_auto_idle(cx.env.now)),
            observation: scaler.forecast().and_then(|it| it.report_observation(cx.env.now)),
            ..PolicyReport::default()
        }
    }

    /// Only the leader knows of all uses, so on a follower no member is in use.
    fn activity(&self, cx: &Context, status: &Status<'_>) -> Activity {
        let Status { scaler, target, .. } = status;
        let is_in_charge = cx.role.writes() && !status.is_switched_off;
        if is_in_charge && self.own_hold().is_some() {
            Activity::Kept
        } else if is_in_charge && scaler.is_in_use(cx.env.now, target) {
            // A change of leader in the middle of a group's sleep must not wake the members that have stopped.
            let is_presumed = scaler.is_use_presumed() && target.active_requests == 0;
            if is_presumed { Activity::CannotSleep } else { Activity::InUse }
        } else if status.presence != Presence::Up {
            Activity::Paused
        } else if !is_in_charge || !scaler.is_adopted() || !target.policy.scales_down {
            Activity::CannotSleep
        } else if cx.role == Role::Standalone
            || status.pause.is_confirmed_by(&cx.followers, cx.env.now)
        {
            Activity::Paused
        } else {
            Activity::Idle
        }
    }

    fn own_hold(&self) -> Option<Hold> {
        let wishes = self.wishes()?;
        if wishes.is_unreadable {
            Some(Hold::Mistake)
        } else if wishes.is_observed {
            Some(Hold::Observed)
        } else {
            wishes.kept.map(|(hold, _)| hold)
        }
    }

    fn wishes(&self) -> Option<&Wishes> {
        self.0.as_ref().map(|state| &state.wishes)
    }

    fn verdict(&self) -> Option<&Verdict> {
        self.0.as_ref()?.verdict.as_ref()
    }
}
