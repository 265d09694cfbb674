//! Lets several replicas of ebb run together.
//!
//! One replica is elected the leader, and only it writes to the cluster. Every replica watches the
//! cluster and serves the gateway. A follower reports its traffic to the leader twice a second, and
//! relays the calls that only the leader can answer. [`Replica`] is one replica's part in all this.

mod followers;
mod lease;
mod pause;
mod relay;

use std::collections::VecDeque;
use std::time::Duration;

pub(crate) use followers::{Followers, SILENCE};
pub(crate) use lease::ETCD_REVISION;
use lease::{Aim, Election, LEADS_FOR};
pub(crate) use pause::Pause;
use relay::Relay;
pub(crate) use relay::{HeldCall, no_leader};

use crate::api::{Kind, Name, RequestId};
use crate::base::{Env, Timer};
use crate::kube::{Event, Kube};
use crate::{
    Answer, Call, Cause, Command, FollowerReport, LeaderReply, Notice, Reason, ReplicaConfig, Time,
};

const REPORT_GAP: Duration = Duration::from_millis(500);
/// Reports come this close together while a request, or the leader, waits for the next one.
const URGENT_GAP: Duration = Duration::from_millis(20);
const REPORT_TIMEOUT: Duration = Duration::from_secs(2);
/// A follower that has had no reply for this long serves every workload that it sees awake, paused or not.
const ORPHANED_AFTER: Duration = Duration::from_secs(10);
/// A replica logs a problem after this long without a leader.
const ALARM_AFTER: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// This is the only replica, and there is no election.
    Standalone,
    /// The leader does not know of this replica yet, so the replica holds its requests.
    Joining,
    Follower,
    Leader,
}

impl Role {
    pub(crate) fn writes(self) -> bool {
        matches!(self, Self::Standalone | Self::Leader)
    }
}

pub(crate) struct Replica {
    election: Election,
    pub(crate) relay: Relay,
    /// The leader that reports and calls are going to.
    leader: Option<Name>,
    /// The report that is in flight.
    report: Option<(RequestId, FollowerReport)>,
    /// When the last report was sent.
    reported: Option<Time>,
    /// When this replica last had a reply from a leader, led, or started.
    in_touch: Time,
    /// Since when the leader has answered every report, with no change to the lease seen here.
    unconfirmed_since: Option<Time>,
    /// The followers that it had as leader, kept until it sees the `Lease` change. It asks them in
    /// turn whether they lead, since it may be cut off from the API server and have no other way to know.
    former_followers: VecDeque<Name>,
    /// It has turned away callers since its last report.
    pub(crate) overloaded: bool,
    /// When the process last came out of a freeze.
    thawed: Time,
    alarmed: bool,
    pub(crate) resigned: bool,
    /// It has told the leader that it is leaving.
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

    /// A process that was frozen has heard nothing through its own fault, which is no cause for alarm.
    pub(crate) fn on_freeze(&mut self, now: Time) {
        self.thawed = now;
        self.unconfirmed_since = None;
    }

    /// The last revision of the lease store that a leader has noted on the `Lease`, or 0.
    pub(crate) fn etcd_revision(&self) -> i64 {
        self.election.etcd_revision
    }

    pub(crate) fn note_etcd_revision(&mut self, etcd_revision: i64) {
        self.election.etcd_revision = etcd_revision;
    }

    pub(crate) fn on_step_down(&mut self, followers: &Followers) {
        if !self.resigned && self.election.other().is_none() {
            self.former_followers = followers.identities().cloned().collect();
        }
    }

    /// Whether this replica has lost the API server while the leader has not. Failed requests cannot
    /// tell that from a general outage, in which every replica must keep serving.
    pub(crate) fn is_cut_off(&self) -> bool {
        let span = |since| self.in_touch - since;
        let allowed = if self.former_followers.is_empty() { LEADS_FOR } else { Duration::ZERO };
        self.unconfirmed_since.is_some_and(|since| span(since) > allowed + REPORT_GAP)
    }

    pub(crate) fn is_orphaned(&self, now: Time) -> bool {
        now - self.in_touch >= ORPHANED_AFTER
    }

    /// The address to which calls are relayed. A leader that does not answer gets only reports.
    pub(crate) fn reachable_leader(&self, now: Time) -> Option<Name> {
        if self.is_orphaned(now) { None } else { self.leader_address() }
    }

    pub(crate) fn has_left(&self) -> bool {
        self.election.has_resigned()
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

    /// For a report, this returns the leader's reply, or the report itself if it did not get through.
    pub(crate) fn on_reply(
        &mut self,
        env: &mut Env,
        request: RequestId,
        answer: Option<Answer>,
    ) -> Option<Result<LeaderReply, FollowerReport>> {
        let Some((_, report)) = self.report.take_if(|(open, _)| *open == request) else {
            self.relay.on_reply(env, request, answer);
            return None;
        };
        // A reply that was long on the way may have been overtaken by events.
        let timely = self.reported.filter(|&sent| env.now - sent < REPORT_TIMEOUT);
        let (Some(Answer::Orders(orders)), Some(sent)) = (answer, timely) else {
            return Some(Err(self.on_report_lost(report)));
        };
        self.unconfirmed_since.get_or_insert(env.now);
        self.keep_in_touch(env, sent);
        Some(Ok(orders))
    }

    /// `may_win` is false for a replica that is stopping, or that could not serve. One that has resigned
    /// gives the `Lease` up once it `has_finished` its last writes.
    pub(crate) fn elect(
        &mut self,
        env: &mut Env,
        kube: &mut Kube,
        may_win: bool,
        has_finished: bool,
    ) {
        let aim = match (self.resigned && has_finished, may_win) {
            (true, _) => Aim::Resign,
            (false, true) => Aim::Win,
            (false, false) => Aim::Keep,
        };
        self.election.work(env, kube, aim);
        if env.now < self.leads_until() {
            self.keep_in_touch(env, env.now);
        }
    }

    /// Gives up on a leader that has changed or is slow. This returns a report that may not have reached it.
    pub(crate) fn check_leader(&mut self, env: &mut Env) -> Option<FollowerReport> {
        let presumed = self.election.other().or(self.former_followers.front());
        let changed = self.leader.as_ref() != presumed;
        if changed {
            // A known leader gets a report at once. A guess waits its turn, so that wrong guesses cannot spin.
            let is_guess = self.election.other().is_none() && self.report.is_none();
            self.leader = presumed.cloned();
            if !is_guess {
                self.reported = None;
            }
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
        traffic: impl FnOnce() -> FollowerReport,
    ) {
        let gap = if urgent || leaving { URGENT_GAP } else { REPORT_GAP };
        let due = self.reported.map_or(env.now, |sent| sent + gap);
        let is_due = due <= env.now && self.report.is_none() && !self.said_farewell;
        if is_due && let Some(to) = self.leader_address() {
            let replica = self.election.identity.clone();
            let overloaded = std::mem::take(&mut self.overloaded);
            let report = FollowerReport { replica, leaving, overloaded, ..traffic() };
            let id = env.send(|id| Command::Relay { id, to, call: Call::Traffic(report.clone()) });
            self.report = Some((id, report));
            self.reported = Some(env.now);
            self.said_farewell = leaving;
        }
        // A follower must notice that its leader has gone silent, so it always has a timer.
        let next = self.reported.map(|sent| sent + gap).filter(|&at| at > env.now);
        let tick = Time::ZERO + Duration::from_secs((env.now - Time::ZERO).as_secs() + 1);
        env.timers.set(Timer::Report, Some(next.unwrap_or(tick)));
    }

    fn on_report_lost(&mut self, report: FollowerReport) -> FollowerReport {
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
