use std::time::Instant;

use smol::Timer;

/// A timer that is kept from one request to the next, since setting one costs system calls.
#[derive(Default)]
pub(super) struct Alarm(Option<(Timer, Instant)>);

impl Alarm {
    /// Returns at the deadline, or before.
    pub(super) async fn by(&mut self, deadline: Instant) {
        self.0.take_if(|(_, set)| *set > deadline);
        (&mut self.0.get_or_insert_with(|| (Timer::at(deadline), deadline)).0).await;
        self.0 = None;
    }
}
