//! What changes when the core is one of several replicas.

use std::time::Duration;

use super::{Core, Stage};
use crate::api::RequestId;
use crate::functions::Functions;
use crate::leases::Leases;
use crate::replicas::{Duty, Replica, no_leader};
use crate::{Answer, Call, CallId, Notice, Time};

/// How long a new leader's calls wait for it to load the leases: past the etcd fence's own takeover.
const LOADING_MAX: Duration = Duration::from_secs(4);
/// How long a leader that is stopping waits for its last writes before it hands over.
const HANDOVER_MAX: Duration = Duration::from_secs(1);

impl Core {
    /// Takes a call here, or has it wait for a leader.
    pub(super) fn route(&mut self, id: CallId, call: Call) {
        let (call, from_peer) = match call {
            Call::Relayed(call) if !is_local(&call) => (*call, true),
            Call::Traffic(_) => (call, true),
            call => (call, false),
        };
        let takes = is_local(&call) || self.can_take(&call) || self.stage == Stage::Exited;
        match &mut self.replica {
            Some(_) if !takes && from_peer => self.cx.env.answer(id, Answer::Failed(no_leader())),
            Some(replica) if !takes => {
                replica.overloaded |= !replica.relay.hold(&mut self.cx.env, id, call);
            }
            _ => self.on_call(id, call),
        }
    }

    pub(super) fn on_relayed(&mut self, request: RequestId, answer: Option<Answer>) {
        let reply = self
            .replica
            .as_mut()
            .and_then(|replica| replica.on_reply(&mut self.cx.env, request, answer));
        match reply.filter(|_| !self.cx.duty.writes()) {
            Some(Ok(orders)) => {
                self.functions.obey(orders);
                self.set_duty(Duty::Following);
            }
            Some(Err(report)) => self.functions.keep_unreported(report),
            None => {}
        }
    }

    /// Comes before anything that could write.
    pub(super) fn settle_duty(&mut self) {
        let (now, leaving) = (self.cx.env.now, self.is_leaving());
        let Some(replica) = &mut self.replica else { return };
        // With nobody to hand over to, it goes on leading for the sake of its own callers.
        let hands_over = !self.cx.duty.writes() || self.cx.peers.any_is_heard(now) || leaving;
        replica.resigned |= self.stage == Stage::Draining && hands_over;
        let (holds, orphaned) = (now < replica.leads_until(), replica.is_orphaned(now));
        let cut_off = replica.is_cut_off();
        let duty = match self.cx.duty {
            _ if holds && !replica.resigned => Duty::Leading,
            Duty::Joining if !orphaned => Duty::Joining,
            _ => Duty::Following,
        };
        self.set_duty(duty);
        if orphaned {
            self.functions.reopen_all();
        }
        if std::mem::replace(&mut self.cx.cut_off, cut_off) != cut_off {
            self.functions.review_visited();
            self.cx.env.report(if cut_off {
                Notice::Problem("the leader reaches the API server and this replica does not, so it is not ready; check its node's network".into())
            } else {
                Notice::Mended("this replica sees the cluster again".into())
            });
        }
        let is_over = |leases: &mut Leases| !duty.writes() && (!holds || leases.has_left());
        if let Some(leases) = self.leases.take_if(is_over) {
            leases.close(&mut self.cx.env, &no_leader());
            self.instances.follow(&mut self.cx.env, false, false);
            self.cx.leases_known_until = Time::ZERO;
        }
    }

    pub(super) fn work_on_relays(&mut self) {
        let Some(replica) = &mut self.replica else { return };
        // A leader would keep the report for its whole term, and then wake what was used long ago.
        if let Some(report) = replica.check_leader(&mut self.cx.env)
            && !self.cx.duty.writes()
        {
            self.functions.keep_unreported(report);
        }
        while let Some(held) = self.replica.as_mut().and_then(|replica| replica.relay.poll_due()) {
            // One that has waited long at the last leader would get a second time-out here.
            let takes = self.can_take(&held.1) && self.cx.env.now < held.2;
            match self.replica.as_mut().filter(|_| !takes) {
                Some(replica) => {
                    let now = self.cx.env.now;
                    let address = match &held.1 {
                        Call::Address { function, uid, .. } if replica.is_orphaned(now) => {
                            self.functions.address_unled(&self.cx, function, uid.as_ref())
                        }
                        _ => None,
                    };
                    let leader = replica.reachable_leader(now);
                    match address {
                        Some(address) => self.cx.env.answer(held.0, Answer::Address(address)),
                        None => replica.relay.pass_on(&mut self.cx.env, held, leader),
                    }
                }
                None => self.on_call(held.0, held.1),
            }
        }
    }

    /// Comes last in each turn.
    pub(super) fn work_as_replica(&mut self) {
        let leaving = self.is_leaving();
        if leaving {
            self.settle_duty();
        }
        let Self {
            cx,
            functions,
            replica: Some(replica),
            stage: Stage::Starting | Stage::Serving | Stage::Draining,
            ..
        } = self
        else {
            return;
        };
        // A namespace that has been listed stays so, and with many of them this is slow to work out.
        let may_win = self.stage == Stage::Serving
            || (self.stage == Stage::Starting && Functions::readiness(cx).is_ok());
        if let Some(revision) = self.leases.as_ref().and_then(Leases::revision) {
            replica.witness(revision);
        }
        let finished = self.leases.is_none() && !functions.has_writes_in_flight();
        let let_go = finished || cx.env.now - self.duty_since >= HANDOVER_MAX;
        replica.elect(&mut cx.env, &mut cx.cluster, may_win, let_go);
        if !cx.duty.writes() {
            replica.report(&mut cx.env, functions.is_report_urgent(), leaving, || {
                functions.take_traffic()
            });
        }
    }

    fn can_take(&self, call: &Call) -> bool {
        let (cx, needs_leases) =
            (&self.cx, matches!(call, Call::Lease { .. } | Call::Leases { .. } | Call::Pat { .. }));
        let loading = self.leases.is_some()
            && cx.leases_known_until <= cx.env.now
            && cx.env.now - self.duty_since < LOADING_MAX;
        cx.duty.writes() && !(needs_leases && loading)
    }

    fn set_duty(&mut self, duty: Duty) {
        let cx = &mut self.cx;
        let before = std::mem::replace(&mut cx.duty, duty);
        if before == duty {
            return;
        }
        if before.writes() != duty.writes() {
            self.duty_since = cx.env.now;
            cx.env.report(Notice::Leading(duty.writes()));
        }
        if duty.writes() {
            cx.peers = Default::default();
            cx.peers.doubt(cx.env.now);
            let witnessed = self.replica.as_ref().map_or(0, Replica::witnessed);
            self.leases = self
                .leases
                .take()
                .or_else(|| Some(Leases::new(&mut cx.env, cx.config.leases.clone()?, witnessed)));
        } else {
            if before.writes() {
                self.replica.iter_mut().for_each(|replica| replica.on_step_down(&cx.peers));
            }
            self.functions.dismiss_callers(cx, &no_leader());
            self.pats.iter_mut().for_each(|pats| pats.dismiss_callers(cx, &no_leader()));
        }
        self.functions.change_duty(cx, before);
    }
}

/// Whether every replica answers it from its own view.
fn is_local(call: &Call) -> bool {
    matches!(call, Call::Forward { .. } | Call::Reroute | Call::Ready | Call::Relayed(_))
}
