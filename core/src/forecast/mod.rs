//! Follows the gaps between a workload's uses, for `ebb/idle: auto` and for `ebb/mode: observe`.
//!
//! [`gaps`] keeps the histogram, [`plan`] turns it into an idle time and windows around the expected uses,
//! and [`history`] is its stored form. The [`Scaler`](crate::scaler::Scaler) acts on the plan.

mod gaps;
mod history;
mod plan;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::time::Duration;

use gaps::Gaps;
pub(crate) use history::HISTORY;
use history::History;
use plan::{Plan, Window};

use crate::api::PodRequests;
use crate::base::Env;
use crate::policy::IdleBounds;
use crate::savings::Savings;
use crate::{AutoIdleReport, ExpectedUse, ObservationReport, Time};

/// How long a wake is taken to last until one has been timed.
const START_DEFAULT: Duration = Duration::from_secs(10);
/// A new leader has taken over within this time.
const TAKEOVER: Duration = Duration::from_secs(30);
/// A stored use that lies further in the future says nothing, since some clock has been set.
const CLOCK_SKEW_SECONDS: i64 = 60;
/// The history of a workload that stays awake is stored no more often than this.
const STORING_INTERVAL: Duration = Duration::from_secs(15 * 60);

/// What a workload's annotations ask for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Terms {
    /// The fixed idle time.
    pub(crate) idle: Duration,
    /// This is set for `ebb/idle: auto`.
    pub(crate) bounds: Option<IdleBounds>,
    /// This is set for `ebb/mode: observe`.
    pub(crate) observed: Option<Observed>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Observed {
    /// It would be awake now even if it were not used, as within its hours.
    pub(crate) would_be_kept_awake: bool,
    /// Since when ebb has seen every use. Until then, a workload that looks idle may be busy.
    pub(crate) in_path_since: Option<Time>,
    pub(crate) replicas: u32,
    pub(crate) pod: PodRequests,
}

pub(crate) struct Forecast {
    terms: Terms,
    gaps: Gaps,
    plan: Plan,
    /// How long a wake takes.
    start: Option<Duration>,
    last_use: Option<LastUse>,
    /// The workload was found awake at this time, so an earlier leader may have seen a later use.
    found_awake_at: Option<Time>,
    /// Nothing has used it for the lower bound, so the next use ends a gap.
    is_in_gap: bool,
    /// The end of the window that is open, as of the last [`Self::advance`].
    use_expected_until: Time,
    has_news_to_store: bool,
    stored_at: Time,
    /// What an observed workload would have saved.
    observation: Option<Savings>,
}

/// A stored use can be older than the core's clock.
#[derive(Clone, Copy)]
struct LastUse {
    known_at: Time,
    age_then: Duration,
}

impl LastUse {
    fn age(self, now: Time) -> Duration {
        now - self.known_at + self.age_then
    }

    /// When it has that age, or some moment in the past if it was older already.
    fn time_at_age(self, age: Duration) -> Time {
        self.known_at + age.saturating_sub(self.age_then)
    }
}

impl Forecast {
    /// `stored` is the workload's [`HISTORY`].
    pub(crate) fn new(env: &Env, terms: Terms, stored: Option<&str>, is_awake: bool) -> Self {
        let history = stored.and_then(History::read);
        let last_use = history.as_ref().and_then(|it| {
            let age = env.wall_time().as_second().saturating_sub(it.last_use?);
            let age_then = Duration::from_secs(age.try_into().unwrap_or(0));
            (age >= -CLOCK_SKEW_SECONDS).then_some(LastUse { known_at: env.now, age_then })
        });
        let start_seconds = history.as_ref().and_then(|it| it.start_seconds);
        let mut forecast = Self {
            terms,
            gaps: history.map(|it| it.gaps).unwrap_or_default(),
            plan: Plan::fixed(terms.idle),
            start: start_seconds.map(|seconds| Duration::from_secs(seconds.into())),
            last_use,
            found_awake_at: is_awake.then_some(env.now),
            is_in_gap: !is_awake,
            use_expected_until: Time::ZERO,
            has_news_to_store: false,
            stored_at: env.now,
            observation: terms.observed.map(|_| Savings::default()),
        };
        forecast.plan_again();
        forecast
    }

    pub(crate) fn set_terms(&mut self, terms: Terms) {
        let before = std::mem::replace(&mut self.terms, terms);
        if before.observed.is_some() != terms.observed.is_some() {
            self.observation = terms.observed.map(|_| Savings::default());
        }
        if (before.idle, before.bounds) != (terms.idle, terms.bounds) {
            self.plan_again();
        }
    }

    /// How long the workload stays awake after a use.
    pub(crate) fn idle(&self) -> Duration {
        self.plan.idle
    }

    /// The lower bound of that.
    pub(crate) fn shortest_idle(&self) -> Duration {
        self.terms.bounds.map_or(self.terms.idle, |bounds| bounds.min)
    }

    pub(crate) fn use_expected_until(&self) -> Time {
        self.use_expected_until
    }

    pub(crate) fn is_in_gap(&self) -> bool {
        self.is_in_gap
    }

    /// A client's use has begun, goes on or has ended.
    pub(crate) fn on_use(&mut self, now: Time) {
        let before = self.last_use.replace(LastUse { known_at: now, age_then: Duration::ZERO });
        let is_gap_known = self.found_awake_at.take().is_none() && self.terms.bounds.is_some();
        if std::mem::take(&mut self.is_in_gap)
            && let Some(before) = before.filter(|_| is_gap_known)
        {
            self.gaps.add(before.age(now));
            self.plan_again();
        }
        self.use_expected_until = Time::ZERO;
        if let Some(observation) = self.observation.as_mut().filter(|it| it.is_asleep()) {
            observation.on_waits(1);
            observation.update(now, None);
        }
    }

    /// A slower start counts at once, and a quicker one by degrees.
    pub(crate) fn on_start_timed(&mut self, took: Duration) {
        self.start = Some(self.start.map_or(took, |before| took.max((before * 3 + took) / 4)));
        self.plan_again();
    }

    /// `is_busy` says that a request is open.
    pub(crate) fn advance(&mut self, now: Time, is_busy: bool) {
        let is_unused_for = |span| self.idle_since().is_none_or(|it| it.age(now) >= span);
        let has_idled = is_unused_for(self.plan.idle);
        if !self.is_in_gap && !is_busy && is_unused_for(self.shortest_idle()) {
            self.is_in_gap = true;
            self.has_news_to_store |= self.terms.bounds.is_some() && self.found_awake_at.is_none();
        }
        let open = self.windows().filter(|window| window.contains(&now));
        self.use_expected_until = open.map(|window| window.end).max().unwrap_or_default();
        if let (Some(observation), Some(observed)) = (&mut self.observation, self.terms.observed) {
            let would_sleep = has_idled
                && !is_busy
                && !observed.would_be_kept_awake
                && observed.in_path_since.is_some_and(|since| since + self.plan.idle <= now)
                && self.use_expected_until <= now;
            if would_sleep {
                observation.on_sleep();
            }
            observation.update(now, would_sleep.then(|| observed.pod.times(observed.replicas)));
        }
    }

    /// When to call [`Self::advance`] again, if nothing happens before then.
    pub(crate) fn next_change(&self, now: Time) -> Option<Time> {
        let spans = [self.shortest_idle(), self.plan.idle];
        let idle_ends =
            self.idle_since().into_iter().flat_map(|it| spans.map(|s| it.time_at_age(s)));
        // The end of a request sets no timer, so one is kept for the earliest gap that could follow.
        let after_requests = (!self.is_in_gap).then(|| now + self.shortest_idle());
        let edges = self.windows().flat_map(|window| [window.start, window.end]);
        let storing = self.has_news_to_store.then(|| self.stored_at + STORING_INTERVAL);
        idle_ends.chain(after_requests).chain(edges).chain(storing).filter(|&at| at > now).min()
    }

    /// Whether the [`HISTORY`] should be written. At a sleep it always is, if it has changed.
    pub(crate) fn is_due_to_store(&self, now: Time, at_sleep: bool) -> bool {
        self.has_news_to_store && (at_sleep || self.stored_at + STORING_INTERVAL <= now)
    }

    pub(crate) fn history(&self, env: &Env) -> String {
        let stamp = |it: LastUse| {
            env.wall_time().as_second().saturating_sub_unsigned(it.age(env.now).as_secs())
        };
        let start = self.start.and_then(|it| it.as_millis().div_ceil(1000).try_into().ok());
        History::new(self.gaps.clone(), self.last_use.map(stamp), start).text()
    }

    pub(crate) fn on_stored(&mut self, now: Time) {
        self.has_news_to_store = false;
        self.stored_at = now;
    }

    pub(crate) fn report_auto_idle(&self, now: Time) -> Option<AutoIdleReport> {
        let bounds = self.terms.bounds?;
        let expected = |window: &Window| ExpectedUse {
            after_seconds: window.expected.as_secs(),
            percent_of_gaps: (window.share * 100.0).round() as u8,
            wakes_after_seconds: window.opens.as_secs(),
        };
        let next_window = self.windows().map(|window| window.start).filter(|&at| at > now).min();
        Some(AutoIdleReport {
            idle_seconds: self.plan.idle.as_secs(),
            min_seconds: bounds.min.as_secs(),
            max_seconds: bounds.max.as_secs(),
            is_learnt: self.plan.is_learnt,
            expected_uses: self.plan.windows.iter().map(expected).collect(),
            wakes_in_seconds: next_window.map(|at| (at - now).as_secs()),
        })
    }

    pub(crate) fn report_observation(&self, now: Time) -> Option<ObservationReport> {
        let observation = self.observation.as_ref()?;
        Some(ObservationReport {
            idle_seconds: self.plan.idle.as_secs(),
            would_be_asleep: observation.is_asleep(),
            would_have_saved: observation.report(now)?,
        })
    }

    fn plan_again(&mut self) {
        let start = self.start.unwrap_or(START_DEFAULT);
        self.plan = match self.terms.bounds {
            Some(bounds) => Plan::choose(&self.gaps, bounds, start)
                .unwrap_or(Plan::fixed(self.terms.idle.clamp(bounds.min, bounds.max))),
            None => Plan::fixed(self.terms.idle),
        };
    }

    /// The latest moment at which the last use can have been.
    fn idle_since(&self) -> Option<LastUse> {
        let presumed = |known_at| LastUse { known_at, age_then: Duration::ZERO };
        self.found_awake_at.map(presumed).or(self.last_use)
    }

    /// If the workload was found awake, its last use may be the stored one, or any within an idle time before
    /// the last leader stopped. There are then windows for both.
    fn windows(&self) -> impl Iterator<Item = Range<Time>> {
        let known = self.last_use.map(|it| it..it);
        let unknown = self.found_awake_at.map(|known_at| {
            let earliest = LastUse { known_at, age_then: self.plan.idle + TAKEOVER };
            earliest..LastUse { known_at, age_then: Duration::ZERO }
        });
        known.into_iter().chain(unknown).flat_map(|uses| {
            let place = move |it: &Window| {
                uses.start.time_at_age(it.opens)..uses.end.time_at_age(it.closes)
            };
            self.plan.windows.iter().map(place)
        })
    }
}
