//! Stands in for the outside world. Code in the core reads the time here, sets timers here, and
//! queues its commands here for the runtime to perform.

use super::timers::Timers;
use crate::api::RequestId;
use crate::{Answer, CallId, Command, Notice, Time, etcd};
use std::collections::VecDeque;
use std::time::Duration;

/// The present moment, and the means to act in it.
pub(crate) struct Env {
    pub(crate) now: Time,
    pub(crate) timers: Timers,
    pub(crate) outbox: VecDeque<Command>,
    pub(crate) random: fastrand::Rng,
    /// The last reading of the wall clock, in Unix seconds, and when it was taken.
    wall: (i64, Time),
    /// Counts the requests that do not go to Kubernetes.
    requests: u64,
}

impl Env {
    pub(crate) fn new(now: Time, seed: u64) -> Self {
        Self {
            now,
            timers: Timers::default(),
            outbox: VecDeque::new(),
            random: fastrand::Rng::with_seed(seed),
            wall: (0, now),
            requests: 0,
        }
    }

    pub(crate) fn answer(&mut self, call: CallId, answer: Answer) {
        self.outbox.push_back(Command::Answer { call, answer });
    }

    pub(crate) fn send_to_etcd(&mut self, request: etcd::Request) -> RequestId {
        self.send(|id| Command::Etcd { id, request })
    }

    pub(crate) fn send(&mut self, command: impl FnOnce(RequestId) -> Command) -> RequestId {
        self.requests += 1;
        self.outbox.push_back(command(RequestId(self.requests)));
        RequestId(self.requests)
    }

    pub(crate) fn report(&mut self, notice: Notice) {
        self.outbox.push_back(Command::Report(notice));
    }

    pub(crate) fn set_wall_clock(&mut self, unix_seconds: i64) {
        self.wall = (unix_seconds, self.now);
    }

    /// When the wall clock will show this time, unless it jumps.
    pub(crate) fn time_at(&self, wall: jiff::Timestamp) -> Time {
        let (seconds, read_at) = self.wall;
        let whole_seconds = wall.as_second() + i64::from(wall.subsec_nanosecond() > 0);
        let ahead = whole_seconds.saturating_sub(seconds).try_into().unwrap_or(0);
        read_at + Duration::from_secs(ahead)
    }

    /// The wall time, for the timestamps of objects and for the hours that users set. No other decision may
    /// depend on it.
    pub(crate) fn wall_time(&self) -> jiff::Timestamp {
        let (seconds, read_at) = self.wall;
        let seconds = seconds.saturating_add_unsigned((self.now - read_at).as_secs());
        jiff::Timestamp::from_second(seconds).unwrap_or_default()
    }
}
