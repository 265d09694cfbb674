//! Several replicas. One leads and writes; all keep a view and serve the gateway.
//!
//! Before a scale-down the leader gives out a ticket. A follower with no request for that function
//! closes it and says so, and from then on holds new requests until the leader reopens it.

mod election;
mod peers;
mod relay;

use std::collections::VecDeque;
use std::time::Duration;

pub(crate) use election::ETCD_REVISION;
use election::{Aim, Election, LEADS_FOR};
pub(crate) use peers::Peers;
use relay::Relay;
pub(crate) use relay::no_leader;

use crate::api::{Kind, Name, RequestId};
use crate::base::{Env, Timer};
use crate::cluster::{Cluster, Event};
use crate::{Answer, Call, Cause, Command, Notice, Orders, Reason, ReplicaConfig, Time, Traffic};

const REPORT_GAP: Duration = Duration::from_millis(500);
/// While a request or the leader waits for the next.
const URGENT_GAP: Duration = Duration::from_millis(20);
const REPORT_TIMEOUT: Duration = Duration::from_secs(2);
/// A follower that has had no orders for this long serves what it sees, closed or not.
const ORPHANED_AFTER: Duration = Duration::from_secs(10);
/// No election takes this long.
const ALARM_AFTER: Duration = Duration::from_secs(30);

/// What a process does about functions.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Duty {
    /// It is the only replica.
    Alone,
    /// The leader does not know of it yet, so it holds requests.
    Joining,
    Following,
    Leading,
}

impl Duty {
    pub(crate) fn writes(self) -> bool {
        matches!(self, Self::Alone | Self::Leading)
    }
}

pub(crate) struct Replica {
    election: Election,
    pub(crate) relay: Relay,
    /// The leader that reports and calls are going to.
    leader: Option<Name>,
    /// The report in flight, and when the last was sent.
    report: Option<(RequestId, Traffic)>,
    reported: Option<Time>,
    /// When it last had orders, led, or started.
    in_touch: Time,
    /// Since when the leader has answered every report, with no change to the lease seen here.
    unconfirmed_since: Option<Time>,
    /// Its followers, from when it ceased to lead until it sees the lease change. It asks them in
    /// turn whether they lead, since it may be cut off from the API server and have no other way to know.
    former_followers: VecDeque<Name>,
    /// It has turned away callers since its last report.
    pub(crate) overloaded: bool,
    thawed: Time,
    alarmed: bool,
    pub(crate) resigned: bool,
    said_farewell: bool,
}

impl Replica {
    pub(crate) fn new(env: &mut Env, config: &ReplicaConfig) -> Self {
        Self {
            election: Election::new(env, config),
            relay: Relay::default(),
            leader: None,
            report: None,
            reported: None,
            in_touch: env.now,
            unconfirmed_since: None,
            former_followers: VecDeque::new(),
            overloaded: false,
            thawed: env.now,
            alarmed: false,
            resigned: false,
            said_farewell: false,
        }
    }

    pub(crate) fn leads_until(&self) -> Time {
        self.election.leads_until()
    }

    /// The silence was its own, so it is no cause for alarm.
    pub(crate) fn on_freeze(&mut self, now: Time) {
        (self.thawed, self.unconfirmed_since) = (now, None);
    }

    /// The last revision of etcd's that a leader has noted on the lease, or 0.
    pub(crate) fn witnessed(&self) -> i64 {
        self.election.etcd_revision
    }

    pub(crate) fn witness(&mut self, etcd_revision: i64) {
        self.election.etcd_revision = etcd_revision;
    }

    pub(crate) fn on_step_down(&mut self, followers: &Peers) {
        if !self.resigned && self.election.other().is_none() {
            self.former_followers = followers.identities().cloned().collect();
        }
    }

    /// Whether another replica must have written the lease without this one seeing it. Its own
    /// failures would not tell: if the API server is down for all, all must stay in service.
    pub(crate) fn is_cut_off(&self) -> bool {
        let span = |since| self.in_touch - since;
        let allowed = if self.former_followers.is_empty() { LEADS_FOR } else { Duration::ZERO };
        self.unconfirmed_since.is_some_and(|since| span(since) > allowed + REPORT_GAP)
    }

    pub(crate) fn is_orphaned(&self, now: Time) -> bool {
        now - self.in_touch >= ORPHANED_AFTER
    }

    /// Where to send calls. One that cannot be heard gets only reports.
    pub(crate) fn reachable_leader(&self, now: Time) -> Option<Name> {
        self.leader_address().filter(|_| !self.is_orphaned(now))
    }

    pub(crate) fn has_left(&self) -> bool {
        self.election.has_released()
            && self.report.is_none()
            && (self.said_farewell || self.leader.is_none())
    }

    pub(crate) fn on_event(&mut self, env: &mut Env, event: &Event) {
        let is_news = match event {
            Event::Changed(Kind::Lease, lease) => {
                self.election.observe(env.now, &lease.name(), Some(lease))
            }
            Event::Gone(Kind::Lease, name) => self.election.observe(env.now, name, None),
            Event::Finished(id, outcome) => return self.election.on_outcome(env, *id, outcome),
            _ => false,
        };
        if is_news {
            self.unconfirmed_since = None;
            self.former_followers.clear();
        }
    }

    /// For a report, returns the leader's orders, or the report itself if it did not get through.
    pub(crate) fn on_reply(
        &mut self,
        env: &mut Env,
        request: RequestId,
        answer: Option<Answer>,
    ) -> Option<Result<Orders, Traffic>> {
        let Some((_, report)) = self.report.take_if(|(open, _)| *open == request) else {
            self.relay.on_reply(env, request, answer);
            return None;
        };
        // Orders that were long on the way may have been overtaken.
        let timely = self.reported.filter(|&sent| env.now - sent < REPORT_TIMEOUT);
        let (Some(Answer::Orders(orders)), Some(sent)) = (answer, timely) else {
            return Some(Err(self.on_report_lost(report)));
        };
        self.unconfirmed_since.get_or_insert(env.now);
        self.keep_in_touch(env, sent);
        Some(Ok(orders))
    }

    /// `may_win` is false for one that is stopping, or could not serve. It releases once it has `let_go`.
    pub(crate) fn elect(
        &mut self,
        env: &mut Env,
        cluster: &mut Cluster,
        may_win: bool,
        let_go: bool,
    ) {
        let aim = match (self.resigned && let_go, may_win) {
            (true, _) => Aim::Release,
            (false, true) => Aim::Win,
            (false, false) => Aim::Keep,
        };
        self.election.work(env, cluster, aim);
        if env.now < self.leads_until() {
            self.keep_in_touch(env, env.now);
        }
    }

    /// Gives up on a leader that has changed or is slow. Returns a report that it may not have had.
    pub(crate) fn check_leader(&mut self, env: &mut Env) -> Option<Traffic> {
        let presumed = self.election.other().or(self.former_followers.front());
        let changed = self.leader.as_ref() != presumed;
        if changed {
            // The next guess waits for its turn, so that wrong ones cannot spin.
            let is_guess = self.election.other().is_none() && self.report.is_none();
            (self.leader, self.reported) = (presumed.cloned(), self.reported.filter(|_| is_guess));
        }
        if changed || self.is_orphaned(env.now) {
            self.relay.recall(env);
        }
        if env.now - self.in_touch.max(self.thawed) >= ALARM_AFTER
            && !std::mem::replace(&mut self.alarmed, true)
        {
            let problem = "this replica neither leads nor hears a leader, so it cannot wake functions; check the Lease, and that replicas can reach one another's API port with the same token";
            env.report(Notice::Problem(problem.into()));
        }
        let overdue = self.reported.is_none_or(|sent| env.now - sent >= REPORT_TIMEOUT);
        let (request, report) = self.report.take_if(|_| overdue)?;
        env.outbox.push_back(Command::EndRelay(request));
        Some(self.on_report_lost(report))
    }

    /// Sends a report if one is due.
    pub(crate) fn report(
        &mut self,
        env: &mut Env,
        urgent: bool,
        leaving: bool,
        traffic: impl FnOnce() -> Traffic,
    ) {
        let gap = if urgent || leaving { URGENT_GAP } else { REPORT_GAP };
        let due = self.reported.map_or(env.now, |sent| sent + gap);
        if let Some(to) = self
            .leader_address()
            .filter(|_| due <= env.now && self.report.is_none() && !self.said_farewell)
        {
            let (replica, overloaded) =
                (self.election.identity.clone(), std::mem::take(&mut self.overloaded));
            let report = Traffic { replica, leaving, overloaded, ..traffic() };
            let id = env.send(|id| Command::Relay { id, to, call: Call::Traffic(report.clone()) });
            (self.report, self.reported, self.said_farewell) =
                (Some((id, report)), Some(env.now), leaving);
        }
        // A timer is always near, since time alone orphans a follower.
        let next = self.reported.map(|sent| sent + gap).filter(|&at| at > env.now);
        let tick = Time::ZERO + Duration::from_secs((env.now - Time::ZERO).as_secs() + 1);
        env.timers.set(Timer::Report, Some(next.unwrap_or(tick)));
    }

    fn on_report_lost(&mut self, report: Traffic) -> Traffic {
        self.overloaded |= report.overloaded;
        if !self.is_cut_off() {
            self.unconfirmed_since = None;
        }
        self.former_followers.rotate_left(self.former_followers.len().min(1));
        report
    }

    fn leader_address(&self) -> Option<Name> {
        self.leader.as_ref()?.split(' ').next().map(Name::from)
    }

    fn keep_in_touch(&mut self, env: &mut Env, at: Time) {
        self.in_touch = self.in_touch.max(at);
        if std::mem::take(&mut self.alarmed) {
            env.report(Notice::Mended("this replica is in touch with a leader again".into()));
        }
    }
}

pub(crate) fn cut_off() -> Cause {
    Cause::new(Reason::Unavailable, "this replica is cut off from the API server")
}
