//! Shows the advice in a terminal. The page has the same columns and sentences.

use std::time::Duration;

use super::{Advice, Outcome};
use crate::report::aligned;
use crate::scenario::Span;

/// With more workloads than this, each gets one row, for its recommended setting.
const DETAILED_MAX: usize = 10;
const NAME_CHARS_MAX: usize = 40;

pub(crate) fn render(advice: &Advice) -> String {
    let heading = |first: &[&str]| {
        [Vec::from_iter(first.iter().map(|&it| it.to_owned())), advice.headings()].concat()
    };
    let row = |first: &[&str], outcome, never| {
        [Vec::from_iter(first.iter().map(|&it| it.to_owned())), advice.cells(outcome, never)]
            .concat()
    };
    let mut rows = vec![heading(&["workload", "requests", "idle"])];
    for workload in &advice.workloads {
        let (mut name, mut requests) = (shortened(&workload.name), grouped(workload.requests));
        for (setting, outcome) in &workload.settings.0 {
            let is_recommended = *setting == workload.recommended;
            if is_recommended || advice.workloads.len() <= DETAILED_MAX {
                let setting = if is_recommended { format!("* {setting}") } else { setting.clone() };
                let first = [std::mem::take(&mut name), std::mem::take(&mut requests), setting];
                rows.push(row(
                    &first.each_ref().map(String::as_str),
                    *outcome,
                    workload.settings.never(),
                ));
            }
        }
    }
    let mut text = aligned(&rows);
    if advice.workloads.len() > 1 {
        let mut rows = vec![heading(&[&format!("all {} workloads", advice.workloads.len())])];
        rows.extend(advice.total_rows().map(|(name, it)| row(&[name], it, advice.totals.never())));
        text += &format!("\n{}", aligned(&rows));
    }
    let credit = advice.credit.map(|it| format!("{it}\n")).unwrap_or_default();
    format!("{text}\n{}\n* {}\n{credit}", advice.extent(), advice.recommendation())
}

impl Advice {
    /// A column is there only if some workload has a value for it.
    fn amounts(&self, outcome: Outcome) -> impl Iterator<Item = (&'static str, Option<f64>)> {
        let of = |it: Outcome| [it.cpu_hours, it.memory_gib_hours, it.cost];
        let columns = ["CPU-hours", "GiB-hours", "cost"].into_iter().zip(of(outcome));
        columns.zip(of(self.totals.never())).filter_map(|(column, total)| total.and(Some(column)))
    }

    pub(super) fn headings(&self) -> Vec<String> {
        let amounts = self.amounts(Outcome::default()).map(|(heading, _)| heading);
        ["pod-hours", "saved", "cold starts", "waited"]
            .into_iter()
            .chain(amounts)
            .map(Into::into)
            .collect()
    }

    pub(super) fn cells(&self, outcome: Outcome, never: Outcome) -> Vec<String> {
        let amounts = self.amounts(outcome).map(|(_, it)| it.map_or("-".into(), amount));
        let own = [
            amount(outcome.pod_hours),
            saved(outcome, never),
            grouped(outcome.cold_starts),
            percent(outcome.share_waited),
        ];
        own.into_iter().chain(amounts).collect()
    }

    pub(super) fn total_rows(&self) -> impl Iterator<Item = (&str, Outcome)> {
        let mixed = (self.workloads.len() > 1).then_some(("as recommended", self.as_recommended));
        self.totals.0.iter().map(|(setting, outcome)| (setting.as_str(), *outcome)).chain(mixed)
    }

    pub(super) fn extent(&self) -> String {
        let minutes = Span(Duration::from_secs((self.hours * 60.0).round() as u64 * 60));
        let span = if self.hours < 0.05 {
            Span::seconds((self.hours * 3600.0).round() as u64)
        } else {
            minutes
        };
        let start = Span(Duration::from_secs_f64(self.pod_start_seconds));
        let plural = if self.requests == 1 { "" } else { "s" };
        format!(
            "The traffic has {} request{plural} in {span}. Every workload is asleep at first, and a pod takes {start} to start.",
            grouped(self.requests)
        )
    }

    pub(super) fn recommendation(&self) -> String {
        let cost = Span(Duration::from_secs_f64(self.cold_start_cost_seconds));
        let overall = match self.workloads.len() {
            1 => String::new(),
            _ => format!(" The best single setting for all is {}.", self.recommended),
        };
        format!(
            "The recommended setting has the fewest pod-hours, when a cold start counts as {cost} of a pod (--cold-start-cost).{overall}"
        )
    }
}

/// The share of the pod-hours of never sleeping that the outcome does without. It is 100% only with no pod at all.
pub(super) fn saved(outcome: Outcome, never: Outcome) -> String {
    let share = if never.pod_hours > 0.0 { 1.0 - outcome.pod_hours / never.pod_hours } else { 0.0 };
    let most = if outcome.pod_hours > 0.0 { 0.99 } else { 1.0 };
    format!("{:.0}%", share.clamp(0.0, most) * 100.0)
}

pub(super) fn amount(value: f64) -> String {
    if value < 100.0 { format!("{value:.2}") } else { grouped(value.round() as u64) }
}

pub(super) fn percent(share: f64) -> String {
    let places = if share > 0.0 && share < 0.01 { 2 } else { 1 };
    if share > 0.0 && share < 0.000_05 {
        "<0.01%".into()
    } else {
        format!("{:.places$}%", share * 100.0)
    }
}

pub(super) fn grouped(count: u64) -> String {
    match count / 1000 {
        0 => count.to_string(),
        thousands => format!("{},{:03}", grouped(thousands), count % 1000),
    }
}

fn shortened(name: &str) -> String {
    match name.char_indices().nth(NAME_CHARS_MAX) {
        Some((end, _)) => format!("{}…", &name[..end]),
        None => name.to_owned(),
    }
}
