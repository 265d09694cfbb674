//! Lists and then watches the keys under one folder in etcd, and can prove that it has caught up.

use std::collections::VecDeque;
use std::time::Duration;

use crate::api::RequestId;
use crate::base::{Backoff, Cursor, Env, Timer};
use crate::etcd::{Change, Reply, Request, range_under};
use crate::{Command, Notice, Time};

const PAGE_SIZE: u32 = 512;
const RETRY: Backoff =
    Backoff { first: Duration::from_millis(100), longest: Duration::from_secs(4) };
/// A watch that is this late with a change that etcd is known to hold is given up.
const LAG_MAX: Duration = Duration::from_secs(3);
/// A watch that has lasted this long was no failure.
const WATCH_SHORTEST: Duration = Duration::from_secs(5);
/// These outlast the fence's window, so an outage of etcd itself raises no second alarm.
const FAILURES_BEFORE_ALARM: u32 = 7;

/// Every break leads to a new list, so a compaction or a restored etcd is no special case.
pub(crate) struct EtcdWatch {
    folder: String,
    timer: Timer,
    stage: Stage,
    cursor: Cursor,
    open: Option<RequestId>,
    /// Every change up to here has been delivered.
    position: i64,
    probe: Probe,
    probe_gap: Duration,
    confirmed: Option<Time>,
    failures: u32,
    events: VecDeque<WatchEvent>,
}

pub(crate) enum WatchEvent {
    /// Each key that exists is about to be put again.
    Listing,
    Listed,
    Changed(Change),
}

#[derive(Clone, Copy)]
enum Stage {
    Resting { until: Time },
    Listing { since: Time },
    Watching { since: Time },
}

/// Silence on a watch proves nothing, so a probe asks etcd how far the watch ought to be.
#[derive(Clone, Copy)]
enum Probe {
    Idle { not_before: Time, wanted: bool },
    Asking { id: RequestId, sent: Time },
    Awaiting { revision: i64, sent: Time, until: Time },
}

impl EtcdWatch {
    /// A probe makes etcd read the whole folder, so they are at least `probe_gap` apart.
    pub(crate) fn new(folder: String, timer: Timer, probe_gap: Duration) -> Self {
        Self {
            cursor: Cursor::under(&folder),
            folder,
            timer,
            stage: Stage::Resting { until: Time::ZERO },
            open: None,
            position: 0,
            probe: Probe::Idle { not_before: Time::ZERO, wanted: false },
            probe_gap,
            confirmed: None,
            failures: 0,
            events: VecDeque::new(),
        }
    }

    pub(crate) fn poll(&mut self) -> Option<WatchEvent> {
        self.events.pop_front()
    }

    pub(crate) fn is_watching(&self) -> bool {
        matches!(self.stage, Stage::Watching { .. })
    }

    /// Each key that was written before then, and still existed, has been polled.
    pub(crate) fn confirmed(&self) -> Option<Time> {
        if self.events.is_empty() { self.confirmed } else { None }
    }

    /// Sends a probe soon, so that [`Self::confirmed`] moves forward.
    pub(crate) fn confirm(&mut self, env: &mut Env) {
        if let Probe::Idle { wanted, .. } = &mut self.probe {
            *wanted = true;
            self.work(env);
        }
    }

    /// Sends what is due. Call this in each turn in which etcd is known to work.
    pub(crate) fn work(&mut self, env: &mut Env) {
        if matches!(self.stage, Stage::Watching { since } if env.now - since >= WATCH_SHORTEST) {
            self.recover(env);
        }
        let due = match (self.stage, self.probe) {
            (Stage::Resting { until }, _)
            | (Stage::Watching { .. }, Probe::Awaiting { until, .. })
            | (Stage::Watching { .. }, Probe::Idle { not_before: until, wanted: true }) => {
                Some(until)
            }
            _ => None,
        };
        env.timers.set(self.timer, due.filter(|&due| due > env.now));
        if due.is_none_or(|due| due > env.now) {
            return;
        }
        match (self.stage, self.probe) {
            (Stage::Resting { .. }, _) => {
                self.stage = Stage::Listing { since: env.now };
                self.position = 0;
                self.events.push_back(WatchEvent::Listing);
                self.cursor = Cursor::under(&self.folder);
                self.ask_for_page(env);
            }
            (_, Probe::Awaiting { .. }) => self.fail(env, "its watch has fallen behind"),
            _ => {
                let (start, end) = range_under(&self.folder);
                let id = env.send_to_etcd(Request::Newest { start, end });
                self.probe = Probe::Asking { id, sent: env.now };
            }
        }
    }

    /// This gives back a reply that is not its own.
    pub(crate) fn on_reply(&mut self, env: &mut Env, id: RequestId, reply: Reply) -> Option<Reply> {
        match (self.probe, reply) {
            (Probe::Asking { id: asked, sent }, Reply::Range { entries, .. }) if asked == id => {
                let revision = entries.first().map_or(0, |newest| newest.revision);
                self.probe = Probe::Awaiting { revision, sent, until: env.now + LAG_MAX };
            }
            (Probe::Asking { id: asked, .. }, _) if asked == id => {
                self.probe = Probe::Idle { not_before: env.now + RETRY.first, wanted: true };
            }
            (_, reply) if self.open != Some(id) => return Some(reply),
            (_, Reply::Page { entries, more, revision }) => {
                let goes_on = self.cursor.advance(&entries, more);
                self.events.extend(entries.into_iter().map(Change::Put).map(WatchEvent::Changed));
                self.on_page(env, goes_on, revision);
            }
            (_, Reply::Changes(changes)) => {
                for change in changes {
                    self.position = self.position.max(match &change {
                        Change::Put(entry) => entry.revision,
                        Change::Deleted(_, revision) => *revision,
                    });
                    self.events.push_back(WatchEvent::Changed(change));
                }
            }
            (_, Reply::Unknown(error)) => {
                self.open = None;
                self.fail(env, &error);
            }
            _ => {}
        }
        if let Probe::Awaiting { revision, sent, .. } = self.probe
            && revision <= self.position
        {
            self.confirmed = Some(sent);
            self.probe = Probe::Idle { not_before: sent + self.probe_gap, wanted: false };
        }
        self.work(env);
        None
    }

    pub(crate) fn close(mut self, env: &mut Env) {
        self.end_watch(env);
        self.recover(env);
        env.timers.set(self.timer, None);
    }

    fn ask_for_page(&mut self, env: &mut Env) {
        // After several failures the pages get smaller, in case their size is the cause.
        let limit = (PAGE_SIZE >> (self.failures.saturating_sub(4) * 2).min(31)).max(1);
        let (start, end) = self.cursor.range();
        let revision = self.position;
        self.open = Some(env.send_to_etcd(Request::List { start, end, limit, revision }));
    }

    fn on_page(&mut self, env: &mut Env, goes_on: bool, revision: i64) {
        let Stage::Listing { since } = self.stage else { return };
        if self.position == 0 {
            self.position = revision;
        }
        if goes_on {
            return self.ask_for_page(env);
        }
        self.events.push_back(WatchEvent::Listed);
        self.stage = Stage::Watching { since: env.now };
        self.confirmed = Some(since);
        let (start, end) = range_under(&self.folder);
        self.open = Some(env.send_to_etcd(Request::Watch { start, end, after: self.position }));
    }

    fn fail(&mut self, env: &mut Env, error: &str) {
        self.end_watch(env);
        self.failures += 1;
        if self.failures == FAILURES_BEFORE_ALARM {
            env.report(Notice::Problem(format!(
                "cannot follow {}/ in etcd ({error}); check that ebb's user may read it",
                self.folder
            )));
        }
        let until = env.now + RETRY.pause(self.failures, &mut env.random);
        self.stage = Stage::Resting { until };
        self.probe = Probe::Idle { not_before: env.now, wanted: false };
        env.timers.set(self.timer, Some(until));
    }

    fn end_watch(&mut self, env: &mut Env) {
        if let Some(id) = self.open.take()
            && self.is_watching()
        {
            env.outbox.push_back(Command::EndWatch(id));
        }
    }

    fn recover(&mut self, env: &mut Env) {
        if std::mem::take(&mut self.failures) >= FAILURES_BEFORE_ALARM {
            env.report(Notice::Mended(format!("that problem with {}/ is over", self.folder)));
        }
    }
}
