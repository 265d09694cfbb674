//! Rows of a Markdown table.

use std::fmt;

/// Repeated measurements, or the one.
#[derive(Clone, Default)]
pub(crate) struct Samples(Vec<f64>);

/// What the ratio of ebb's figure to its peer's should be.
#[derive(Clone, Copy)]
pub(crate) enum Target {
    AtMost(f64),
    AtLeast(f64),
    None,
}

impl FromIterator<f64> for Samples {
    fn from_iter<I: IntoIterator<Item = f64>>(values: I) -> Self {
        let mut values = Vec::from_iter(values);
        values.sort_by(f64::total_cmp);
        Self(values)
    }
}

impl From<f64> for Samples {
    fn from(value: f64) -> Self {
        Self(vec![value])
    }
}

impl Samples {
    pub(crate) fn quantile(&self, share: f64) -> f64 {
        self.0[((self.0.len() as f64 * share).ceil() as usize).saturating_sub(1)]
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }
}

/// The median, and the range if there is one.
impl fmt::Display for Samples {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [least, median, most] = [0.0, 0.5, 1.0].map(|share| figure(self.quantile(share)));
        if least == most { f.write_str(&median) } else { write!(f, "{median} ({least} to {most})") }
    }
}

/// The samples of two sides that have taken turns.
pub(crate) fn columns(rounds: &[[f64; 2]]) -> [Samples; 2] {
    [0, 1].map(|index| rounds.iter().map(|round| round[index]).collect())
}

pub(crate) fn figure(value: f64) -> String {
    let decimals = match value.abs() {
        _ if value.fract() == 0.0 => 0,
        100.0.. => 0,
        10.0.. => 1,
        0.1.. => 2,
        _ => 3,
    };
    format!("{value:.decimals$}")
}

pub(crate) fn compare(
    work: &str,
    ours: impl Into<Samples>,
    peer: &str,
    theirs: impl Into<Samples>,
    target: Target,
) {
    let (ours, theirs) = (ours.into(), theirs.into());
    let median = ours.quantile(0.5);
    let ratio = if median == 0.0 { 0.0 } else { median / theirs.quantile(0.5) };
    let shown = if ratio.is_finite() { figure(ratio) } else { String::new() };
    println!("| {work} | {ours} | {peer}: {theirs} | {shown} | {} |", verdict(ratio, target));
}

/// A figure with no peer. The target is for the figure itself.
pub(crate) fn state(work: &str, ours: impl Into<Samples>, target: Target) {
    let ours = ours.into();
    println!("| {work} | {ours} | | | {} |", verdict(ours.quantile(0.5), target));
}

fn verdict(value: f64, target: Target) -> String {
    let (words, bound, met) = match target {
        Target::AtMost(bound) => ("at most", bound, value <= bound),
        Target::AtLeast(bound) => ("at least", bound, value >= bound),
        Target::None => return String::new(),
    };
    format!("{words} {bound}: {}", if met { "met" } else { "**missed**" })
}
