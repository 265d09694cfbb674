//! Gives each call to the part that answers it, or holds it for the leader.

use std::time::Duration;

use super::Core;
use super::leases::leases_are_off;
use super::shutdown::{Stage, shutting_down};
use crate::election::{Role, cut_off, no_leader};
use crate::leases::LeaseCall;
use crate::sources::fission;
use crate::{Answer, Call, CallId, Cause, Reason};

const PAGE_MAX: usize = 1_000;
/// How long a new leader's calls wait for it to load the leases. The store's own takeover is shorter.
const LOADING_MAX: Duration = Duration::from_secs(4);

impl Core {
    pub(super) fn on_call(&mut self, id: CallId, call: Call) {
        let (call, is_from_follower) = match call {
            Call::Relayed(call) if !is_answered_by_any_replica(&call) => (*call, true),
            Call::Traffic(_) => (call, true),
            call => (call, false),
        };
        if is_answered_by_any_replica(&call)
            || self.can_answer_as_leader(&call)
            || self.stage == Stage::Exited
        {
            return self.answer(id, call);
        }
        match &mut self.replica {
            // A call is relayed only once, so that it cannot go round in a circle.
            Some(_) if is_from_follower => self.cx.env.answer(id, Answer::Failed(no_leader())),
            Some(replica) => replica.overloaded |= !replica.relay.hold(&mut self.cx.env, id, call),
            None => self.answer(id, call),
        }
    }

    pub(super) fn can_answer_as_leader(&self, call: &Call) -> bool {
        let cx = &self.cx;
        let needs_leases = matches!(
            call,
            Call::Lease { .. } | Call::Leases { .. } | Call::Holdings(_) | Call::Pat { .. }
        );
        let is_loading_leases = self.leases.as_ref().is_some_and(|leases| !leases.is_dormant())
            && cx.leases_known_until <= cx.env.now
            && cx.env.now - self.role_since < LOADING_MAX;
        cx.role.writes() && !(needs_leases && is_loading_leases)
    }

    pub(super) fn answer(&mut self, id: CallId, call: Call) {
        if let Err(cause) = self.dispatch(id, call) {
            self.cx.env.answer(id, Answer::Failed(cause));
        }
    }

    fn dispatch(&mut self, id: CallId, call: Call) -> Result<(), Cause> {
        let Self { cx, functions, services, leases, yuanrong, .. } = self;
        match call {
            _ if self.stage == Stage::Exited => return Err(shutting_down()),
            _ if page_size(&call).is_some_and(|size| !(1..=PAGE_MAX).contains(&size)) => {
                let message = format!("limit must be from 1 to {PAGE_MAX}");
                return Err(Cause::new(Reason::BadCall, message));
            }
            Call::Reroute if services.has_call(id) => services.on_call(cx, id, call)?,
            Call::Connect { port, client, trace } => match services.named_way(port) {
                Some(way) => functions.on_connection(cx, id, way, client, trace.as_ref())?,
                None => services.on_call(cx, id, Call::Connect { port, client, trace })?,
            },
            Call::Resume
            | Call::DescribeService(_)
            | Call::WakeService(_)
            | Call::SleepService(_)
            | Call::ListWorkers { .. }
            | Call::ListServices { .. } => services.on_call(cx, id, call)?,
            Call::Address { .. }
            | Call::Forward { .. }
            | Call::Reroute
            | Call::ForwardFrom { .. }
            | Call::Sleep(_)
            | Call::Tap(_)
            | Call::Describe(_)
            | Call::List { .. } => functions.on_call(cx, id, call),
            Call::Lease { id: lease, operation, nonce, trace } => {
                self.on_lease_call(id, LeaseCall { id: lease, operation, nonce, trace })?;
            }
            Call::Holdings(lease) => {
                let report = self.describe_holdings(&lease)?;
                self.cx.env.answer(id, report);
            }
            Call::Leases { after, limit } => {
                let page =
                    leases.as_ref().ok_or_else(leases_are_off)?.list(&cx.env, after, limit)?;
                cx.env.answer(id, page);
            }
            Call::Pat { request, trace } => {
                let (Some(pats), Some(leases)) = (&mut yuanrong.pats, leases) else {
                    return Err(Cause::new(Reason::BadCall, "Pats are off; start ebb with --pats"));
                };
                leases.readiness(&cx.env)?;
                pats.on_call(cx, id, &request, trace);
            }
            Call::Traffic(report) => {
                let reply = self.on_follower_report(&report)?;
                self.cx.env.answer(id, Answer::Orders(reply));
            }
            Call::Relayed(_) => {
                return Err(Cause::new(Reason::BadCall, "that call cannot be relayed"));
            }
            Call::Ready => {
                self.readiness()?;
                self.cx.env.answer(id, Answer::Done);
            }
        }
        Ok(())
    }

    fn readiness(&self) -> Result<(), Cause> {
        let cx = &self.cx;
        let has_only_leases = !cx.config.has_functions() && cx.config.services.is_none();
        match &self.leases {
            _ if self.stage.is_draining() => Err(shutting_down()),
            _ if cx.cut_off => Err(cut_off()),
            _ if cx.role == Role::Joining => {
                Err(Cause::new(Reason::Unavailable, "this replica has yet to meet the leader"))
            }
            // Trouble with etcd must not take an ebb that also runs functions out of service.
            Some(leases) if has_only_leases => leases.readiness(&cx.env),
            _ => self.readiness_of_sources(),
        }
    }

    pub(super) fn readiness_of_sources(&self) -> Result<(), Cause> {
        let cx = &self.cx;
        fission::readiness(cx)?;
        self.services.readiness(cx)?;
        if cx.defaults.is_listing(&cx.kube) {
            return Err(Cause::still_listing());
        }
        Ok(())
    }
}

fn page_size(call: &Call) -> Option<usize> {
    match *call {
        Call::List { limit, .. }
        | Call::Leases { limit, .. }
        | Call::ListServices { limit, .. }
        | Call::ListWorkers { limit, .. } => Some(limit),
        _ => None,
    }
}

fn is_answered_by_any_replica(call: &Call) -> bool {
    matches!(
        call,
        Call::Forward { .. }
            | Call::ForwardFrom { .. }
            | Call::Connect { .. }
            | Call::Reroute
            | Call::Resume
            | Call::Ready
            | Call::Relayed(_)
    )
}
