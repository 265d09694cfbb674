//! Brings each of ebb's answers to whoever called.

use ebb_core::Answer;
use ebb_core::api::{Name, ObjectName};

use super::clients::Ticket;
use super::{World, gateway, replicas};

/// Who gets an answer.
pub(crate) enum Caller {
    /// The scenario or the run itself. The checker and the journal see the answer.
    Direct,
    Router(usize, ObjectName),
    Gateway(gateway::Request),
    Client(Ticket),
    Peer(replicas::Relayed),
    /// For the instance of this number.
    Scheduler(usize),
    Taps {
        addresses: Vec<Name>,
        attempt: u32,
    },
}

pub(super) enum Event {
    /// With no answer, the connection failed.
    Answered(Caller, Option<Answer>),
    GaveUp(Caller),
}

impl World<'_> {
    pub(super) fn on_caller(&mut self, event: Event) {
        match event {
            Event::Answered(Caller::Router(router, function), answer) => {
                self.on_answer(router, function, answer)
            }
            Event::Answered(Caller::Taps { addresses, attempt }, answer) => {
                self.on_taps_answer(addresses, attempt, answer.as_ref())
            }
            Event::Answered(Caller::Peer(relayed), answer) => self.answer_peer(&relayed, answer),
            Event::Answered(Caller::Gateway(request), answer) => {
                self.on_gateway_answer(request, answer)
            }
            Event::Answered(Caller::Scheduler(instance), answer) => {
                self.on_pat_answer(instance, answer)
            }
            Event::GaveUp(Caller::Router(router, function)) => {
                self.fail_all(router, &function, "the router gave up")
            }
            Event::Answered(Caller::Client(ticket), _) | Event::GaveUp(Caller::Client(ticket)) => {
                self.on_lease_answer(ticket, None, false)
            }
            Event::Answered(Caller::Direct, _) | Event::GaveUp(_) => {}
        }
    }
}
