//! Clients who hold leases.

use std::time::Duration;

use ebb_core::api::Name;
use ebb_core::{Answer, Call, Input, LeaseOperation, Reason, Time};

use super::{Caller, World};
use crate::fact::{Fact, Writer};
use crate::scenario::Holding;

const PATIENCE: Duration = Duration::from_secs(6);
const RETRY: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(super) struct Clients {
    all: Vec<Client>,
    calls: u64,
    pub(super) cut_until: Time,
}

struct Client {
    lease: Name,
    /// What it asks for next.
    operation: LeaseOperation,
    interval: Duration,
    leaves_at: Time,
    ends_it: bool,
    /// It turns to the other ebb after each failure.
    prefers_rival: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Ticket {
    client: usize,
    pub(super) number: u64,
}

pub(super) struct Event(usize);

impl World<'_> {
    pub(super) fn hold(&mut self, holding: &Holding) {
        let default =
            self.scene.config.leases.as_ref().map(|leases| leases.term).unwrap_or_default();
        let (term, count) =
            (holding.term.map_or(default, |term| term.0), holding.clients.map_or(1, u32::from));
        for number in 0..count {
            self.after(term / 3 * number / count, Event(self.clients.all.len()));
            self.clients.all.push(Client {
                lease: if holding.clients.is_some() {
                    format!("{}-{number}", holding.lease).into()
                } else {
                    holding.lease.clone()
                },
                operation: LeaseOperation::Hold(holding.term.map(|term| term.0.as_secs())),
                interval: term / 3,
                leaves_at: self.scene.now + holding.r#for.0,
                ends_it: holding.ends,
                prefers_rival: false,
            });
        }
    }

    pub(crate) fn longest_term(&self) -> Duration {
        let jobs = self.scene.config.leases.iter().filter(|it| it.yuanrong).map(|it| it.term);
        self.clients
            .all
            .iter()
            .map(|client| client.interval * 3)
            .chain(jobs)
            .max()
            .unwrap_or_default()
    }

    pub(super) fn end_lease(&mut self, lease: &Name) {
        self.after(Duration::ZERO, Event(self.clients.all.len()));
        let (operation, leaves_at) = (LeaseOperation::End, self.scene.now);
        self.clients.all.push(Client {
            lease: lease.clone(),
            operation,
            interval: RETRY,
            leaves_at,
            ends_it: true,
            prefers_rival: false,
        });
    }

    pub(super) fn on_client(&mut self, Event(index): Event) {
        let client = &mut self.clients.all[index];
        let holds = client.operation == LeaseOperation::Renew;
        let leaves = self.scene.now > client.leaves_at && client.operation != LeaseOperation::End;
        if self.script.ended || (leaves && !(holds && client.ends_it)) {
            return;
        } else if leaves {
            client.operation = LeaseOperation::End;
        }
        if self.scene.now < self.clients.cut_until {
            return self.after(RETRY, Event(index));
        }
        let (id, operation, prefers_rival) =
            (client.lease.clone(), client.operation, client.prefers_rival);
        let ticket = Ticket { client: index, number: self.ask_of_lease(&id, operation) };
        let call = Call::Lease { id, operation, nonce: None, trace: None };
        if prefers_rival && self.has_rival() {
            self.call_rival(call, ticket);
        } else {
            self.focus_any();
            if self.scene.now < self.process.overloaded_until {
                self.tell(Input::Overloaded, None);
                return self.on_lease_answer(ticket, None, false);
            }
            let id = self.call(call, Caller::Client(ticket));
            self.hang_up_after(id, PATIENCE);
        }
    }

    /// Notes a call about a lease, by a client or by a follower on its behalf, and numbers it.
    pub(super) fn ask_of_lease(&mut self, lease: &Name, operation: LeaseOperation) -> u64 {
        self.clients.calls += 1;
        self.observe(Fact::LeaseAsked { call: self.clients.calls, lease, operation });
        self.clients.calls
    }

    /// With no answer, the connection failed. One that is `relayed` was judged when the leader gave it.
    pub(super) fn on_lease_answer(
        &mut self,
        ticket: Ticket,
        answer: Option<(Writer, &Answer)>,
        relayed: bool,
    ) {
        let lease = self.clients.all[ticket.client].lease.clone();
        self.observe(Fact::LeaseAnswered {
            call: ticket.number,
            lease: &lease,
            answer: answer.filter(|_| !relayed),
        });
        let client = &mut self.clients.all[ticket.client];
        let pause = match answer.map(|(_, answer)| answer) {
            Some(Answer::Done) => return,
            Some(Answer::Failed(cause))
                if matches!(cause.reason, Reason::NotFound | Reason::BadCall) =>
            {
                return;
            }
            Some(Answer::Lease(_)) => {
                client.operation = LeaseOperation::Renew;
                client.interval
            }
            _ => {
                client.prefers_rival ^= true;
                RETRY.min(client.interval)
            }
        };
        self.after(pause, Event(ticket.client));
    }
}
