//! Several replicas. One leads and writes; all keep a view and serve the gateway.
//!
//! Before a scale-down the leader gives out a ticket. A follower with no request for that function
//! closes it and says so, and from then on holds new requests until the leader reopens it.

mod election;
mod peers;
mod relay;

use std::time::Duration;

use election::{Aim, Election};
pub(crate) use peers::Peers;
use relay::Relay;
pub(crate) use relay::no_leader;

use crate::api::{Kind, Name, RequestId};
use crate::base::{Env, Timer};
use crate::cluster::{Cluster, Event};
use crate::{Answer, Call, Command, Notice, Orders, ReplicaConfig, Time, Traffic};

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
        self.thawed = now;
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
        match event {
            Event::Changed(Kind::Lease, lease) => {
                self.election.observe(env.now, &lease.name(), Some(lease))
            }
            Event::Gone(Kind::Lease, name) => self.election.observe(env.now, name, None),
            Event::Finished(id, outcome) => self.election.on_outcome(env, *id, outcome),
            _ => {}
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
            return Some(Err(report));
        };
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
        let changed = self.leader.as_ref() != self.election.other();
        if changed {
            (self.leader, self.reported) = (self.election.other().cloned(), None);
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
        Some(report)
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
            let report = Traffic { replica: self.election.identity.clone(), leaving, ..traffic() };
            let id = env.send(|id| Command::Relay { id, to, call: Call::Traffic(report.clone()) });
            (self.report, self.reported, self.said_farewell) =
                (Some((id, report)), Some(env.now), leaving);
        }
        // A timer is always near, since time alone orphans a follower.
        let next = self.reported.map(|sent| sent + gap).filter(|&at| at > env.now);
        let tick = Time::ZERO + Duration::from_secs((env.now - Time::ZERO).as_secs() + 1);
        env.timers.set(Timer::Report, Some(next.unwrap_or(tick)));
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
