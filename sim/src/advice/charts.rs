//! Draws the page's trade-off curve and time lines, as SVG.

use itertools::Itertools;
use maud::{Markup, html};

use super::table::grouped;
use super::{Advice, Outcome};
use crate::report::{Account, SLOTS, Slot};

const WIDTH: f64 = 520.0;
const HEIGHT: f64 = 300.0;
const LEFT: f64 = 62.0;
const BOTTOM: f64 = 42.0;
const MARGIN: f64 = 22.0;

/// Plots each setting's cold starts over its pod-hours. A line joins the fixed idle times.
pub(super) fn trade_off(advice: &Advice) -> Markup {
    let points = Vec::from_iter(advice.total_rows());
    let most = |of: fn(&Outcome) -> f64| points.iter().map(|(_, it)| of(it)).fold(0.0, f64::max);
    let (hours, cold_starts) =
        (ticks(most(|it| it.pod_hours), 0.01), ticks(most(|it| it.cold_starts as f64), 1.0));
    let share = |value: f64, ticks: &[f64]| value / ticks[ticks.len() - 1];
    let x = |value| (LEFT + share(value, &hours) * (WIDTH - LEFT - MARGIN)).round();
    let y =
        |value| (HEIGHT - BOTTOM - share(value, &cold_starts) * (HEIGHT - BOTTOM - MARGIN)).round();
    let place = |it: &Outcome| (x(it.pod_hours), y(it.cold_starts as f64));
    let is_fixed = |index: usize| {
        index < advice.totals.0.len() && !points[index].0.eq_ignore_ascii_case("auto")
    };
    let fixed =
        (0..points.len()).filter(|&index| is_fixed(index)).map(|index| place(&points[index].1));
    let line = fixed
        .sorted_by(|left, right| left.0.total_cmp(&right.0))
        .map(|(x, y)| format!("{x},{y}"))
        .join(" ");
    html! {
        svg.curve viewBox={ "0 0 " (WIDTH) " " (HEIGHT) } role="img" aria-label="Cold starts over pod-hours, for each setting" {
            @for &tick in &cold_starts {
                path.grid d={ "M" (LEFT) " " (y(tick)) "H" (WIDTH - MARGIN) } {}
                text.dim x=(LEFT - 8.0) y=(y(tick) + 4.0) text-anchor="end" { (grouped(tick as u64)) }
            }
            @for &tick in &hours {
                text.dim x=(x(tick)) y=(HEIGHT - BOTTOM + 18.0) text-anchor="middle" {
                    @if tick < 1000.0 { ((tick * 100.0).round() / 100.0) } @else { (grouped(tick as u64)) }
                }
            }
            text.dim x=(WIDTH - MARGIN) y=(HEIGHT - 4.0) text-anchor="end" { "pod-hours" }
            text.dim x="0" y="11" { "cold starts" }
            polyline points=(line) {}
            @for (index, (name, outcome)) in points.iter().enumerate() {
                @let (left, top) = place(outcome);
                @let is_mixed = index == advice.totals.0.len();
                circle.special[!is_fixed(index)] cx=(left) cy=(top) r="4.5" {}
                text x=(left + if is_mixed { -9.0 } else { 2.0 }) y=(top - if is_mixed { -4.0 } else { 9.0 })
                    text-anchor=(if is_mixed { "end" } else { "middle" }) { (name) }
            }
        }
    }
}

/// Shows when the workload had a pod, and below that its requests.
pub(super) fn time_line(account: &Account) -> Markup {
    // Each run of like slots is one piece of a path.
    let bars = |height: fn(&Slot) -> u8, base: u8| {
        let mut left = 0;
        let runs = account.slots.iter().map(height).dedup_with_count().map(|(count, height)| {
            left += count;
            (height > 0).then(|| format!("M{left} {base}h-{count}v-{height}h{count}z"))
        });
        String::from_iter(runs.flatten())
    };
    html! {
        svg.line viewBox={ "0 0 " (SLOTS) " 15" } preserveAspectRatio="none" role="img" aria-label="Pods, requests and cold starts over time" {
            path.pod d=(bars(|slot| (slot.awake.min(1.0) * 10.0).ceil() as u8, 10)) {}
            path.request d=(bars(|slot| u8::from(slot.has_request) * 3, 15)) {}
            path.cold d=(bars(|slot| u8::from(slot.has_cold_start) * 4, 15)) {}
        }
    }
}

/// Round numbers from zero up to at least `most`, a step of at least `finest` apart.
fn ticks(most: f64, finest: f64) -> Vec<f64> {
    let steps =
        (0..40).flat_map(|power| [1.0, 2.0, 5.0].map(|it| it * finest * 10_f64.powi(power)));
    let step = steps.into_iter().find(|step| step * 5.0 >= most).unwrap_or(most);
    (0..=(most / step).ceil().max(1.0) as u32).map(|index| f64::from(index) * step).collect()
}
