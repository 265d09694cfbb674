//! Exponential backoff with jitter.

use std::time::Duration;

/// The bounds of a pause that doubles with each failure.
pub(crate) struct Backoff {
    pub(crate) first: Duration,
    pub(crate) longest: Duration,
}

impl Backoff {
    /// The pause after so many failures in a row. Up to a quarter is taken off, so that retries spread out.
    pub(crate) fn pause(&self, failures: u32, random: &mut fastrand::Rng) -> Duration {
        let doublings = failures.saturating_sub(1).min(20);
        let full = (self.first * (1 << doublings)).min(self.longest);
        full - full * random.u32(..=250) / 1000
    }
}
