use std::time::Duration;

/// A pause that doubles with each failure.
pub(crate) struct Backoff {
    pub(crate) first: Duration,
    pub(crate) longest: Duration,
}

impl Backoff {
    /// The pause after `failures` failures in a row, less up to a quarter so that retries spread.
    pub(crate) fn pause(&self, failures: u32, random: &mut fastrand::Rng) -> Duration {
        let doublings = failures.saturating_sub(1).min(20);
        let full = (self.first * (1 << doublings)).min(self.longest);
        full - full * random.u32(..=250) / 1000
    }
}
