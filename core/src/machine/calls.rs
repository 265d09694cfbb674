//! Gives each call to the module that answers it.

use super::{Core, Stage, shutting_down};
use crate::functions::Functions;
use crate::leases::Asking;
use crate::replicas::{Duty, cut_off};
use crate::{Answer, Call, CallId, Cause, Reason};

const PAGE_MAX: usize = 1_000;

impl Core {
    pub(super) fn on_call(&mut self, id: CallId, call: Call) {
        let cx = &mut self.cx;
        let answer = match call {
            _ if self.stage == Stage::Exited => Answer::Failed(shutting_down()),
            Call::Address { function, uid, trace } => {
                return self.functions.address(cx, id, function, uid, trace);
            }
            Call::Forward { function, token, trace } => {
                return self.functions.forward(cx, id, &function, token.as_deref(), trace.as_ref());
            }
            Call::Reroute => return self.functions.reroute(cx, id),
            Call::Tap(addresses) => self.functions.tap(cx, &addresses),
            Call::Describe(function) => self.functions.describe(cx, &function),
            Call::List { limit, .. } | Call::Leases { limit, .. }
                if !(1..=PAGE_MAX).contains(&limit) =>
            {
                Answer::Failed(Cause::new(
                    Reason::BadCall,
                    format!("limit must be from 1 to {PAGE_MAX}"),
                ))
            }
            Call::List { namespace, after, limit } => {
                self.functions.list(cx, namespace, after, limit)
            }
            Call::Lease { id: lease, operation, nonce, trace } => {
                let Some(leases) = &mut self.leases else {
                    return cx.env.answer(id, leases_are_off());
                };
                let asking = Asking { id: lease, operation, nonce, trace };
                let releasing = || self.functions.may_name(&cx.cluster, &asking.id);
                return leases.call(&mut cx.env, id, &asking, releasing);
            }
            Call::Leases { after, limit } => self
                .leases
                .as_ref()
                .map_or_else(leases_are_off, |leases| leases.list(&cx.env, after, limit)),
            Call::Pat { request, trace } => match self.pats.as_mut().zip(self.leases.as_ref()) {
                None => Answer::Failed(Cause::new(
                    Reason::BadCall,
                    "Pats are off; start ebb with --pats",
                )),
                Some((pats, leases)) => match leases.readiness(&cx.env) {
                    Ok(()) => return pats.call(cx, id, &request, trace),
                    Err(cause) => Answer::Failed(cause),
                },
            },
            Call::Traffic(report) if cx.peers.hear(cx.env.now, &report) => {
                if report.overloaded {
                    self.leases.iter_mut().for_each(|leases| leases.on_overload(cx.env.now));
                }
                Answer::Orders(self.functions.on_traffic(cx, &report))
            }
            Call::Traffic(_) => {
                Answer::Failed(Cause::new(Reason::Overloaded, "there are too many replicas"))
            }
            Call::Relayed(_) => {
                Answer::Failed(Cause::new(Reason::BadCall, "that call cannot be relayed"))
            }
            Call::Ready => self.readiness().map_or_else(Answer::Failed, |()| Answer::Done),
        };
        self.cx.env.answer(id, answer);
    }

    fn readiness(&self) -> Result<(), Cause> {
        let cx = &self.cx;
        if self.stage == Stage::Draining {
            return Err(shutting_down());
        } else if cx.cut_off {
            return Err(cut_off());
        } else if cx.duty == Duty::Joining {
            return Err(Cause::new(Reason::Unavailable, "this replica has yet to meet the leader"));
        }
        // Trouble with etcd must not take an ebb that runs functions out of service.
        let alone = cx.config.namespaces.as_ref().is_some_and(|watched| watched.is_empty());
        let leases = self.leases.as_ref().filter(|_| alone);
        leases.map_or_else(|| Functions::readiness(cx), |leases| leases.readiness(&cx.env))
    }
}

fn leases_are_off() -> Answer {
    Answer::Failed(Cause::new(Reason::BadCall, "leases are off; start ebb with --etcd"))
}
