//! The lease clock, on which every term is measured. It runs only while ebb can take renewals.

use std::time::Duration;

use crate::Time;

/// How long the clock stands after a caller is turned away. The refusal asks for a retry after one
/// second, so a client that obeys it loses no time.
const OVERLOAD_PAUSE: Duration = Duration::from_secs(2);

pub(super) struct Clock {
    reading: Time,
    /// The real time at which the clock was last advanced.
    advanced_at: Time,
    /// The real time until which the clock stands.
    paused_until: Time,
}

impl Clock {
    pub(super) fn new(now: Time) -> Self {
        Self { reading: Time::ZERO, advanced_at: now, paused_until: Time::ZERO }
    }

    pub(super) fn now(&self) -> Time {
        self.reading
    }

    /// Carries on from the reading that the last leader stored.
    pub(super) fn set(&mut self, reading: Time) {
        self.reading = reading;
    }

    /// Adds the real time that has passed, as far as ebb was serving in it.
    pub(super) fn advance(&mut self, now: Time, served_until: Time) {
        self.reading =
            self.reading + (now.min(served_until) - self.advanced_at.max(self.paused_until));
        self.advanced_at = now;
    }

    pub(super) fn pause_for_overload(&mut self, now: Time) {
        self.paused_until = now + OVERLOAD_PAUSE;
    }

    /// The earliest real time at which the clock can show this reading.
    pub(super) fn real_time_of(&self, reading: Time, now: Time) -> Time {
        if reading <= self.reading {
            now
        } else {
            now.max(self.paused_until) + (reading - self.reading)
        }
    }
}
