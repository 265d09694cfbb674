//! Shows the advice as one HTML page, which has no script and loads nothing.

use itertools::Itertools;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::table::{grouped, percent, saved};
use super::{Advice, Outcome, WorkloadAdvice, charts};

/// A browser is slow with more. The JSON has them all.
const WORKLOADS_MAX: usize = 2_000;

pub(crate) fn render(advice: &Advice) -> String {
    let (best, never) = (advice.as_recommended, advice.totals.never());
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            meta charset="utf-8";
            meta name="viewport" content="width=device-width";
            meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
            title { "What sleeping would save" }
            style { (PreEscaped(include_str!("page.css"))) }
            h1 { "What sleeping would save" }
            p.dim { (advice.extent()) }
            div.figures {
                p { b { (saved(best, never)) } "fewer pod-hours, as recommended" }
                p { b { (grouped(best.cold_starts)) } "cold starts" }
                p { b { (percent(best.share_waited)) } "of the requests wait" }
                p { b { (advice.recommended) } "is the best single setting" }
            }
            div.overview { (charts::trade_off(advice)) (settings(advice, advice.total_rows(), never, &advice.recommended)) }
            p.dim { (advice.recommendation()) }
            (workloads(advice))
            @for note in &advice.notes { p.dim { "Note: " (note) "." } }
            @if let Some(credit) = advice.credit { p.dim { (credit) } }
        }
    };
    page.into_string()
}

fn settings<'a>(
    advice: &Advice,
    rows: impl Iterator<Item = (&'a str, Outcome)>,
    never: Outcome,
    best: &str,
) -> Markup {
    html! {
        table {
            tr { th { "idle" } @for heading in advice.headings() { th { (heading) } } }
            @for (setting, outcome) in rows {
                tr.best[setting == best] { td { (setting) } @for cell in advice.cells(outcome, never) { td { (cell) } } }
            }
        }
    }
}

fn workloads(advice: &Advice) -> Markup {
    let clock = |share: f64| {
        let seconds = advice.start_seconds + (advice.hours * 3600.0 * share) as i64;
        let format = match (advice.hours > 24.0, advice.start.is_some()) {
            (true, true) => "%b %d %H:%M",
            (true, false) => "day %j %H:%M",
            (false, _) => "%H:%M",
        };
        jiff::Timestamp::from_second(seconds).unwrap_or_default().strftime(format).to_string()
    };
    let shown = advice.workloads.iter().take(WORKLOADS_MAX).sorted_by_key(|it| &it.name);
    html! {
        h2 { "Each workload, as recommended" }
        p.dim {
            i.pod {} "has a pod " i.request {} "request " i.cold {} "cold start. "
            "Times are in UTC. Open a row to compare its settings."
        }
        div.row.heading {
            span { "workload" } span { "idle" } span { "saved" } span { "cold starts" } span { "waited" }
            span.axis { @for step in 0..=4 { span { (clock(f64::from(step) / 4.0)) } } }
        }
        @for it in shown { (workload(advice, it)) }
        @if let Some(more @ 1..) = advice.workloads.len().checked_sub(WORKLOADS_MAX) {
            p { (more) " more save less than these. The JSON has them all." }
        }
    }
}

fn workload(advice: &Advice, workload: &WorkloadAdvice) -> Markup {
    let (outcome, never) = (workload.outcome(), workload.settings.never());
    let rows = workload.settings.0.iter().map(|(setting, outcome)| (setting.as_str(), *outcome));
    html! {
        details {
            summary.row {
                span title=(workload.name) { (workload.name) }
                span { (workload.recommended) }
                span { (saved(outcome, never)) }
                span { (grouped(outcome.cold_starts)) }
                span { (percent(outcome.share_waited)) }
                (charts::time_line(&workload.account))
            }
            p.dim { "Requests: " (grouped(workload.requests)) ". Pods while it is awake: " (workload.replicas) "." }
            (settings(advice, rows, never, &workload.recommended))
        }
    }
}
