//! Says who is waiting for each of ebb's answers.

use ebb_core::Answer;
use ebb_core::api::{Name, ObjectName};

use super::replicas::Relayed;
use crate::world::{clients, connections, gateway};

pub(crate) enum Caller {
    /// The scenario, or the run itself. Only the checker and the journal see the answer.
    Direct,
    Router(usize, ObjectName),
    Gateway(gateway::Request),
    Connection(connections::Connection),
    Client(clients::LeaseCall),
    Peer(Relayed),
    /// openYuanrong's scheduler, for the instance of this number.
    Scheduler(usize),
    Taps {
        addresses: Vec<Name>,
        attempt: u32,
    },
}

pub(in crate::world) enum Event {
    /// If there is no answer, the connection has failed.
    Answered(Caller, Option<Answer>),
    GaveUp(Caller),
}
