//! Chooses, from the gaps so far, when a workload has a pod during the next gap.
//!
//! The plan has the lowest expected cost, where a second awake costs a second and a cold start costs the
//! upper bound. docs/design/auto.md gives the reasoning. The arithmetic here has no logarithm or other
//! function whose last bit can differ between machines, so that a recording replays anywhere.

use std::iter::successors;
use std::time::Duration;

use super::gaps::{Bin, Gaps};
use crate::policy::IdleBounds;

/// One gap has a weight of 1, and two have nearly 2.
const ENOUGH_HISTORY: f64 = 1.5;
/// A bin above this weight has had more than one gap.
const REPEATED: f64 = 1.1;
/// The weight of the gap that is unlike any so far.
const SURPRISE: f64 = 0.5;
const WINDOWS_MAX: usize = 4;
/// Each idle time that is tried is this much longer than the last.
const IDLE_STEP: f64 = 1.25;
/// Covers the API server, a follower's report, and the whole seconds in which times are kept.
const SLACK_SECONDS: f64 = 3.0;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Plan {
    /// How long the workload stays awake after a use.
    pub(super) idle: Duration,
    /// The windows are in order of time.
    pub(super) windows: Vec<Window>,
    pub(super) is_learnt: bool,
}

/// A time around an expected use, in which the workload is awake. Its times count from the last use.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Window {
    pub(super) opens: Duration,
    pub(super) closes: Duration,
    pub(super) expected: Duration,
    /// The share of all gaps that have been this long.
    pub(super) share: f64,
}

impl Plan {
    pub(super) fn fixed(idle: Duration) -> Self {
        Self { idle, windows: Vec::new(), is_learnt: false }
    }

    /// `start` is how long a wake takes. This returns `None` if there is too little history.
    pub(super) fn choose(gaps: &Gaps, bounds: IdleBounds, start: Duration) -> Option<Self> {
        if gaps.weight() < ENOUGH_HISTORY {
            return None;
        }
        let mut windows = Vec::from_iter(
            gaps.bins().iter().filter_map(|&bin| Some((bin, window(gaps, bin, bounds, start)?))),
        );
        windows.sort_by(|(_, left), (_, right)| right.share.total_cmp(&left.share));
        windows.truncate(WINDOWS_MAX);
        let has_window = |bin: Bin| windows.iter().any(|(it, _)| *it == bin);
        let idle = cheapest_idle_time(gaps, has_window, bounds);
        let mut windows = Vec::from_iter(windows.into_iter().map(|(_, window)| window));
        windows.retain(|window| window.closes > idle);
        windows.sort_by_key(|window| window.opens);
        // A sleep that is shorter than the lower bound is not worth a new pod.
        let mut awake_until = idle;
        for window in &mut windows {
            if window.opens < awake_until + bounds.min {
                window.opens = window.opens.min(awake_until);
            }
            awake_until = awake_until.max(window.closes);
        }
        Some(Self { idle, windows, is_learnt: true })
    }
}

/// This returns `None` unless the bin's gap is likely enough to come again to pay for its window.
fn window(gaps: &Gaps, bin: Bin, bounds: IdleBounds, start: Duration) -> Option<Window> {
    let (shortest, longest) = (f64::from(bin.shortest), f64::from(bin.longest));
    let margin = SLACK_SECONDS + longest / 100.0 + (longest - shortest) / 2.0;
    let lead = SLACK_SECONDS + start.as_secs_f64() * 1.5;
    let opens = Duration::from_secs_f64((shortest - margin - lead).max(0.0));
    let closes = Duration::from_secs_f64(longest + margin);
    // By the time that the window opens, the shorter gaps have been ruled out.
    let still_possible = gaps.bins().iter().filter(|it| it.shortest >= bin.shortest);
    let chance = regular_weight(bin) / (still_possible.map(|it| it.weight).sum::<f64>() + SURPRISE);
    let pays = bounds.max.mul_f64(chance) > (closes - opens).max(bounds.min);
    (bin.weight > REPEATED && pays).then(|| Window {
        opens,
        closes,
        expected: Duration::from_secs_f64(bin.middle()),
        share: bin.weight / gaps.weight(),
    })
}

/// The part of a bin's weight that is no coincidence. Two like gaps may well be one, and four hardly are.
fn regular_weight(bin: Bin) -> f64 {
    let square = bin.weight * bin.weight;
    let odds = 0.15 * square * square;
    bin.weight * odds / (1.0 + odds)
}

fn cheapest_idle_time(
    gaps: &Gaps,
    has_window: impl Fn(Bin) -> bool,
    bounds: IdleBounds,
) -> Duration {
    let cost_of_bin = |idle: f64, bin: Bin| {
        let irregular = bin.weight - if has_window(bin) { regular_weight(bin) } else { 0.0 };
        // An irregular gap stands for a wide range of others, half of which are longer.
        let ratio = idle / bin.middle().max(1.0);
        let chance_of_cold_start = 1.0 / (1.0 + ratio * ratio);
        bin.weight * idle.min(bin.middle())
            + irregular * chance_of_cold_start * bounds.max.as_secs_f64()
    };
    let cost = |idle: Duration| -> f64 {
        gaps.bins().iter().map(|&bin| cost_of_bin(idle.as_secs_f64(), bin)).sum()
    };
    let longer = |idle: &Duration| {
        let next = Duration::from_secs(idle.mul_f64(IDLE_STEP).as_secs() + 1);
        (*idle < bounds.max).then(|| next.min(bounds.max))
    };
    let candidates = successors(Some(bounds.min), longer).map(|idle| (idle, cost(idle)));
    candidates.min_by(|(_, left), (_, right)| left.total_cmp(right)).map_or(bounds.min, |it| it.0)
}
