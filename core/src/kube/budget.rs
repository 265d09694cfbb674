//! Limits ebb's requests to the API server, and keeps room for the most urgent ones.

use std::time::Duration;

use crate::Time;

/// The order in which requests go when they must wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Priority {
    /// A workload is wanted, and cannot serve yet.
    Wake,
    /// A caller has named a workload that is not known. Anyone can cause these, so wakes go first.
    /// The deletion of a drained pod has this priority too.
    Lookup,
    Sleep,
    Upkeep,
    /// Conditions and Events.
    Report,
}

impl Priority {
    /// Lower priorities stop sooner, so slow requests of theirs cannot crowd out a wake.
    fn in_flight_max(self) -> usize {
        match self {
            Self::Wake => 128,
            Self::Lookup => 64,
            Self::Sleep => 48,
            Self::Upkeep => 32,
            Self::Report => 16,
        }
    }
}

/// A token bucket, with a limit on the requests in flight.
pub(super) struct Budget {
    interval: Duration,
    /// How far `paid_until` may run ahead of the clock.
    credit: Duration,
    /// When the requests sent so far would have been done at the steady rate.
    paid_until: Time,
    in_flight: usize,
}

impl Budget {
    pub(super) fn new(rate: u32, burst: u32) -> Self {
        let interval = Duration::from_secs(1) / rate.max(1);
        let credit = interval * burst.saturating_sub(1);
        Self { interval, credit, paid_until: Time::ZERO, in_flight: 0 }
    }

    pub(super) fn room_at(&self, now: Time, priority: Priority) -> Option<Time> {
        let wait = (self.paid_until - now).saturating_sub(self.credit);
        (self.in_flight < priority.in_flight_max()).then_some(now + wait)
    }

    pub(super) fn on_sent(&mut self, now: Time) {
        self.paid_until = self.paid_until.max(now) + self.interval;
        self.in_flight += 1;
    }

    pub(super) fn on_finished(&mut self) {
        self.in_flight -= 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_goes_at_once_and_the_rest_at_the_rate() {
        let mut budget = Budget::new(10, 3);
        let now = Time::ZERO;
        for _ in 0..3 {
            assert_eq!(budget.room_at(now, Priority::Wake), Some(now));
            budget.on_sent(now);
        }
        assert_eq!(budget.room_at(now, Priority::Wake), Some(now + Duration::from_millis(100)));
    }

    #[test]
    fn of_128_requests_in_flight_64_are_kept_for_wakes() {
        let mut budget = Budget::new(200, 500);
        let now = Time::ZERO;
        let filled = [Priority::Upkeep, Priority::Lookup, Priority::Wake].map(|priority| {
            while budget.room_at(now, priority).is_some() {
                budget.on_sent(now);
            }
            budget.in_flight
        });
        assert_eq!(filled, [32, 64, 128]);
        budget.on_finished();
        assert_eq!(budget.room_at(now, Priority::Wake), Some(now));
    }
}
