//! The timer behind a request's time-out.

use std::time::Instant;

use smol::Timer;

/// A timer that is kept from one request to the next, since setting one costs system calls.
#[derive(Default)]
pub(super) struct Alarm(Option<(Timer, Instant)>);

impl Alarm {
    /// Waits until the deadline at the latest. It may return early, so the caller must check the time.
    pub(super) async fn by(&mut self, deadline: Instant) {
        self.0.take_if(|(_, set)| *set > deadline);
        (&mut self.0.get_or_insert_with(|| (Timer::at(deadline), deadline)).0).await;
        self.0 = None;
    }
}
