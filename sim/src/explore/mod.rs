//! Searches random worlds for a broken promise.

mod generate;
mod shrink;

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use generate::generate;

use crate::report::{Coverage, Journal};
use crate::{Broken, Scenario};

/// The outcome of [`explore`].
#[derive(Debug)]
#[non_exhaustive]
pub struct Exploration {
    /// What the worlds that passed have reached.
    pub coverage: Coverage,
    /// The lowest seed that broke a promise, if any did.
    pub failure: Option<Failure>,
}

/// A broken promise, and a small scenario that breaks it.
#[derive(Debug)]
#[non_exhaustive]
pub struct Failure {
    /// The seed of the world in which it was found.
    pub seed: u64,
    /// That world, with all that is not needed taken out.
    pub scenario: Scenario,
    /// What running `scenario` gives.
    pub broken: Broken,
}

impl Scenario {
    /// The random world of a seed. What a seed means can change between releases, so keep the
    /// scenario and not the seed.
    pub fn from_seed(seed: u64) -> Self {
        generate(seed)
    }
}

/// Runs the world of each seed, on all cores, until one breaks a promise. `progress` is told how
/// many have been run. The outcome does not depend on the number of cores.
pub fn explore(seeds: Range<u64>, progress: impl Fn(u64) + Sync) -> Exploration {
    let next = AtomicU64::new(seeds.start);
    let done = AtomicU64::new(0);
    let end = AtomicU64::new(seeds.end);
    let work = || {
        let mut coverage = Coverage::default();
        let take = |seed| (seed < end.load(Ordering::Relaxed)).then(|| seed + 1);
        while let Ok(seed) = next.fetch_update(Ordering::Relaxed, Ordering::Relaxed, take) {
            match generate(seed).run_with(Journal::default(), None) {
                Ok(run) => coverage.add(run.coverage()),
                // Lower seeds that are still running may lower this again.
                Err(_) => _ = end.fetch_min(seed, Ordering::Relaxed),
            }
            progress(done.fetch_add(1, Ordering::Relaxed) + 1);
        }
        coverage
    };
    let mut coverage = Coverage::default();
    std::thread::scope(|scope| {
        let cores = std::thread::available_parallelism().map_or(1, Into::into);
        for worker in (0..cores).map(|_| scope.spawn(work)).collect::<Vec<_>>() {
            coverage.add(&worker.join().expect("a run catches its own panics"));
        }
    });
    let seed = end.into_inner();
    let failure = (seed < seeds.end).then(|| {
        let scenario = shrink::shrink(generate(seed));
        Failure {
            seed,
            broken: scenario.run().expect_err("a run is a pure function of its scenario"),
            scenario,
        }
    });
    Exploration { coverage, failure }
}
