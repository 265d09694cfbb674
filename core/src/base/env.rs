//! Stands in for the outside world. Code in the core reads the time here, sets timers here, and
//! queues its commands here for the runtime to perform.

use super::timers::Timers;
use crate::api::{ObjectName, RequestId};
use crate::{Answer, CallId, Command, Notice, Time, etcd};
use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

/// The present moment, and the means to act in it.
pub(crate) struct Env {
    pub(crate) now: Time,
    pub(crate) timers: Timers,
    pub(crate) outbox: VecDeque<Command>,
    pub(crate) random: fastrand::Rng,
    /// The last reading of the wall clock, in Unix seconds, and when it was taken.
    wall: (i64, Time),
    /// The workloads that have been used in this turn. This is `None` unless a lease is renewed by use.
    pub(crate) used: Option<BTreeSet<ObjectName>>,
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
            used: None,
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
        let id = self.next_request_id();
        self.outbox.push_back(command(id));
        id
    }

    pub(crate) fn next_request_id(&mut self) -> RequestId {
        self.requests += 1;
        RequestId(self.requests)
    }

    pub(crate) fn note_use(&mut self, workload: &ObjectName) {
        if let Some(used) = &mut self.used {
            used.insert(workload.clone());
        }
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
