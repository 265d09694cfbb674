//! Connects the election to the rest of the core, when there are several replicas. It starts and
//! stops the leader's work as the role changes, and moves reports and calls to the leader.

use std::time::Duration;

use super::Core;
use super::shutdown::Stage;
use crate::api::RequestId;
use crate::concurrency::Position;
use crate::election::{Followers, HeldCall, Replica, Role, no_leader};
use crate::leases::Leases;
use crate::{Answer, Call, Cause, FollowerReport, LeaderReply, Notice, Reason, Time};

/// How long a leader that is stopping waits for its last writes before it hands over.
const HANDOVER_MAX: Duration = Duration::from_secs(1);

impl Core {
    pub(super) fn on_follower_report(
        &mut self,
        report: &FollowerReport,
    ) -> Result<LeaderReply, Cause> {
        let cx = &mut self.cx;
        if !cx.followers.hear(cx.env.now, report) {
            return Err(Cause::new(Reason::Overloaded, "there are too many replicas"));
        }
        if report.overloaded
            && let Some(leases) = &mut self.leases
        {
            leases.on_overload(cx.env.now);
        }
        let services = self.services.on_follower_report(cx, report);
        let loads = cx.concurrency.on_report(cx.env.now, report);
        Ok(LeaderReply { services, loads, ..self.functions.on_follower_report(cx, report) })
    }

    pub(super) fn on_leader_answer(&mut self, request: RequestId, answer: Option<Answer>) {
        let Some(replica) = &mut self.replica else { return };
        match replica.on_reply(&mut self.cx.env, request, answer) {
            _ if self.cx.role.writes() => {}
            Some(Ok(reply)) => {
                self.cx.concurrency.set_position(Position::Following);
                self.cx.concurrency.on_reply(self.cx.env.now, &reply.loads);
                self.functions.on_leader_reply(&reply);
                self.services.on_leader_reply(reply);
                self.set_role(Role::Follower);
            }
            Some(Err(report)) => self.on_report_lost(&report),
            None => {}
        }
    }

    /// This must run before anything that could write.
    pub(super) fn update_role(&mut self) {
        let now = self.cx.env.now;
        let is_leaving = self.is_leaving();
        let Some(replica) = &mut self.replica else { return };
        // With no follower to hand over to, a leader goes on leading for the sake of its own callers.
        let can_hand_over =
            !self.cx.role.writes() || self.cx.followers.any_is_heard(now) || is_leaving;
        replica.resigned |= self.stage.is_draining() && can_hand_over;
        let is_elected = now < replica.leads_until();
        let is_orphaned = replica.is_orphaned(now);
        let is_cut_off = replica.is_cut_off();
        let role = match self.cx.role {
            _ if is_elected && !replica.resigned => Role::Leader,
            Role::Joining if !is_orphaned => Role::Joining,
            _ => Role::Follower,
        };
        self.set_role(role);
        self.cx.concurrency.set_position(match role {
            Role::Leader => Position::Leading(self.role_since),
            _ if is_orphaned => Position::Alone,
            _ => Position::Following,
        });
        if is_orphaned {
            self.functions.resume_all();
            self.services.resume_all();
        }
        if std::mem::replace(&mut self.cx.cut_off, is_cut_off) != is_cut_off {
            self.functions.reconsider_requests();
            self.services.reconsider_connections();
            self.cx.env.report(if is_cut_off {
                Notice::Problem("the leader reaches the API server and this replica does not, so it is not ready; check its node's network".into())
            } else {
                Notice::Mended("this replica sees the cluster again".into())
            });
        }
        // A leader that has resigned keeps the leases until it has handed them over in the store.
        if let Some(leases) =
            self.leases.take_if(|leases| !role.writes() && (!is_elected || leases.has_left()))
        {
            self.yuanrong.on_step_down(&mut self.cx.env);
            leases.close(&mut self.cx.env, &no_leader());
            self.cx.leases_known_until = Time::ZERO;
        }
    }

    pub(super) fn work_on_relayed_calls(&mut self) {
        let Some(replica) = &mut self.replica else { return };
        // A leader would keep the report for its whole term, and would then wake what was used long ago.
        if let Some(report) = replica.check_leader(&mut self.cx.env)
            && !self.cx.role.writes()
        {
            self.on_report_lost(&report);
        }
        while let Some(held) = self.replica.as_mut().and_then(|replica| replica.relay.poll_due()) {
            // A call that has waited long at the last leader must not get a second time-out here.
            if self.can_answer_as_leader(&held.call) && self.cx.env.now < held.deadline {
                self.answer(held.id, held.call);
            } else {
                self.relay(held);
            }
        }
    }

    /// This runs last in each turn.
    pub(super) fn work_as_replica(&mut self) {
        let is_leaving = self.is_leaving();
        if is_leaving {
            self.update_role();
        }
        let may_win = match self.stage {
            Stage::Starting => self.readiness_of_sources().is_ok(),
            Stage::Serving => true,
            Stage::Draining { .. } => false,
            Stage::Exited => return,
        };
        let Self { cx, functions, services, replica: Some(replica), .. } = self else { return };
        if let Some(revision) = self.leases.as_ref().and_then(Leases::store_revision) {
            replica.note_etcd_revision(revision);
        }
        let has_no_writes = self.leases.is_none()
            && !functions.has_requests_in_flight()
            && !services.has_requests_in_flight()
            && !cx.namespaces.has_requests_in_flight()
            && !cx.concurrency.has_requests_in_flight();
        let has_finished = has_no_writes || cx.env.now - self.role_since >= HANDOVER_MAX;
        replica.elect(&mut cx.env, &mut cx.kube, may_win, has_finished);
        if !cx.role.writes() {
            let is_urgent = functions.is_report_urgent()
                || services.is_report_urgent()
                || cx.concurrency.is_report_urgent();
            let now = cx.env.now;
            let is_cut_off = cx.cut_off;
            replica.report(&mut cx.env, is_urgent, is_leaving, || {
                let report = FollowerReport {
                    loads: cx.concurrency.take_report(now),
                    ..functions.take_report()
                };
                services.add_to_report(report, is_cut_off)
            });
        }
    }

    fn on_report_lost(&mut self, report: &FollowerReport) {
        self.functions.on_report_lost(report);
        self.services.on_report_lost(report);
    }

    fn relay(&mut self, held: HeldCall) {
        let Self { cx, functions, replica: Some(replica), .. } = self else { return };
        if let Call::Address { function, uid, .. } = &held.call
            && replica.is_orphaned(cx.env.now)
            && let Some(address) = functions.address_without_leader(cx, function, uid.as_ref())
        {
            return cx.env.answer(held.id, Answer::Address(address));
        }
        let leader = replica.reachable_leader(cx.env.now);
        replica.relay.pass_on(&mut cx.env, held, leader);
    }

    fn set_role(&mut self, role: Role) {
        let cx = &mut self.cx;
        let before = std::mem::replace(&mut cx.role, role);
        if before == role {
            return;
        }
        if before.writes() != role.writes() {
            self.role_since = cx.env.now;
            cx.env.report(Notice::Leading(role.writes()));
        }
        if role.writes() {
            cx.followers = Followers::default();
            cx.followers.doubt(cx.env.now);
            if let (None, Some(config)) = (&self.leases, &cx.config.leases) {
                let known_revision = self.replica.as_ref().map_or(0, Replica::etcd_revision);
                self.leases = Some(Leases::new(&mut cx.env, config.clone(), known_revision));
                // An object that was labelled while this replica followed may be a reason to load a dormant store.
                self.functions.check_all_leases();
                self.holdings.check_all_leases();
            }
        } else {
            if before.writes()
                && let Some(replica) = &mut self.replica
            {
                replica.on_step_down(&cx.followers);
            }
            self.functions.fail_callers(cx, &no_leader());
            self.yuanrong.pats.iter_mut().for_each(|pats| pats.fail_callers(cx, &no_leader()));
        }
        cx.namespaces.reconsider_unsettled();
        self.functions.on_role_change(cx, before);
        self.services.on_role_change(cx, before);
    }
}
