//! ebb beside Knative Serving and KEDA's HTTP add-on. All three run as pods of one cluster, and scale the same image.

mod bursts;
mod costs;
mod scaler;
mod starts;

use scaler::{Product, Scaler};

use crate::report::{Samples, Target, compare};

pub(crate) fn run() {
    let peers = [Product::Knative, Product::Keda].into_iter().filter_map(Scaler::install_peer);
    let mut scalers = Vec::from_iter(peers);
    if scalers.is_empty() {
        return;
    }
    scalers.insert(0, Scaler::install_ebb());
    starts::cold(&scalers);
    starts::with_slow_probe(&scalers);
    starts::step(&scalers);
    costs::of_a_warm_request(&scalers);
    bursts::run(&scalers);
    costs::of_many_workloads(&scalers);
}

/// Takes one figure of each scaler in each round, and returns each scaler's figures.
fn by_turns(
    scalers: &[Scaler],
    rounds: usize,
    mut measure: impl FnMut(&Scaler, usize) -> f64,
) -> Vec<Samples> {
    let round = |round| Vec::from_iter(scalers.iter().map(|scaler| measure(scaler, round)));
    let rounds = Vec::from_iter((0..rounds).map(round));
    (0..scalers.len()).map(|index| rounds.iter().map(|round| round[index]).collect()).collect()
}

/// Prints a row for each peer. The target is for the ratio to Knative's figure.
fn report(
    work: &str,
    scalers: &[Scaler],
    figures: impl IntoIterator<Item = impl Into<Samples>>,
    target: Target,
) {
    let figures = Vec::from_iter(figures.into_iter().map(Into::into));
    for (index, (peer, theirs)) in scalers.iter().zip(&figures).enumerate().skip(1) {
        let work = if index == 1 { work } else { "" };
        let target = if peer.product == Product::Knative { target } else { Target::None };
        compare(work, figures[0].clone(), peer.product.name(), theirs.clone(), target);
    }
}
