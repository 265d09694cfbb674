//! The clients who hold leases through ebb's API.

use std::time::Duration;

use ebb_core::api::Name;
use ebb_core::{Answer, Call, Input, LeaseOperation, LeaseOptions, Reason, Time};

use super::{Caller, Context, Replicas, Rival};
use crate::model::fact::{Fact, Writer};
use crate::scenario::Holding;

const PATIENCE: Duration = Duration::from_secs(6);
const RETRY: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(super) struct Clients(Vec<Client>);

struct Client {
    lease: Name,
    next_operation: LeaseOperation,
    interval: Duration,
    keep: Duration,
    leaves_at: Time,
    ends_its_lease: bool,
    /// After each failure it turns to the other ebb, if there is one.
    prefers_rival: bool,
}

/// One open call of a client's.
pub(crate) struct LeaseCall {
    client: usize,
    lease: Name,
    pub(super) number: u64,
}

/// Each event names a client by its index.
pub(super) enum Event {
    Call(usize),
    /// If there is no answer, the connection has failed.
    Answered(usize, Option<Answer>),
}

impl LeaseCall {
    /// The checker holds the process that the answer is `from` to it.
    pub(super) fn answer(self, cx: &mut Context<'_>, from: Option<Writer>, answer: Answer) {
        cx.observe(Fact::LeaseAnswered {
            call: self.number,
            lease: &self.lease,
            answer: from.map(|from| (from, &answer)),
        });
        cx.after(Duration::ZERO, Event::Answered(self.client, Some(answer)));
    }

    pub(super) fn fail(self, cx: &mut Context<'_>) {
        cx.observe(Fact::LeaseAnswered { call: self.number, lease: &self.lease, answer: None });
        cx.after(Duration::ZERO, Event::Answered(self.client, None));
    }
}

impl Clients {
    pub(super) fn hold(&mut self, cx: &mut Context<'_>, holding: &Holding) {
        let default_term =
            cx.model.config.leases.as_ref().map(|leases| leases.term).unwrap_or_default();
        let term = holding.term.map_or(default_term, |term| term.0);
        let count = holding.clients.map_or(1, u32::from);
        for number in 0..count {
            cx.after(term / 3 * number / count, Event::Call(self.0.len()));
            self.0.push(Client {
                lease: holding.clients.map_or(holding.lease.clone(), |_| {
                    format!("{}-{number}", holding.lease).into()
                }),
                next_operation: creation(holding),
                keep: holding.keep.0,
                interval: term / 3,
                leaves_at: cx.model.now + holding.r#for.0,
                ends_its_lease: holding.ends,
                prefers_rival: false,
            });
        }
    }

    pub(super) fn end_lease(&mut self, cx: &mut Context<'_>, lease: &Name) {
        cx.after(Duration::ZERO, Event::Call(self.0.len()));
        self.0.push(Client {
            lease: lease.clone(),
            next_operation: LeaseOperation::End,
            interval: RETRY,
            keep: Duration::ZERO,
            leaves_at: cx.model.now,
            ends_its_lease: true,
            prefers_rival: false,
        });
    }

    pub(super) fn terms(&self) -> impl Iterator<Item = Duration> {
        self.0.iter().map(|client| client.interval * 3 + client.keep)
    }

    pub(super) fn on_event(
        &mut self,
        cx: &mut Context<'_>,
        replicas: &mut Replicas,
        rival: &mut Rival,
        event: Event,
    ) {
        match event {
            Event::Call(index) => self.call(cx, replicas, rival, index),
            Event::Answered(index, answer) => {
                if let Some(pause) = self.0[index].on_answer(answer) {
                    cx.after(pause, Event::Call(index));
                }
            }
        }
    }

    fn call(
        &mut self,
        cx: &mut Context<'_>,
        replicas: &mut Replicas,
        rival: &mut Rival,
        index: usize,
    ) {
        let client = &mut self.0[index];
        let holds = client.next_operation == LeaseOperation::Renew;
        let leaves =
            cx.model.now > client.leaves_at && client.next_operation != LeaseOperation::End;
        if cx.storm_is_over || (leaves && !(holds && client.ends_its_lease)) {
            return;
        }
        if leaves {
            client.next_operation = LeaseOperation::End;
        }
        if cx.model.now < cx.faults.clients_cut_until {
            return cx.after(RETRY, Event::Call(index));
        }
        let lease = client.lease.clone();
        let operation = client.next_operation;
        let caller = LeaseCall {
            client: index,
            lease: lease.clone(),
            number: cx.note_lease_call(&lease, operation),
        };
        let call = Call::Lease { id: lease, operation, nonce: None, trace: None };
        if client.prefers_rival && cx.running_rival.is_some() {
            return rival.call(cx, call, caller);
        }
        let process = replicas.any(cx);
        if cx.model.now < process.overloaded_until {
            process.tell(cx, Input::Overloaded);
            return caller.fail(cx);
        }
        let id = process.call(cx, call, Caller::Client(caller));
        process.hang_up_after(cx, id, PATIENCE);
    }
}

fn creation(holding: &Holding) -> LeaseOperation {
    let seconds = holding.term.map(|term| term.0.as_secs());
    let mut options = LeaseOptions::default();
    options.keep_seconds = holding.keep.0.as_secs().try_into().unwrap_or(u32::MAX);
    options.renew_on_use = holding.renew_on_use;
    if options == LeaseOptions::default() {
        LeaseOperation::Hold(seconds)
    } else {
        LeaseOperation::HoldWith(seconds, options)
    }
}

impl Client {
    /// Returns the pause before its next call, or `None` if it is done.
    fn on_answer(&mut self, answer: Option<Answer>) -> Option<Duration> {
        match answer {
            Some(Answer::Done) => None,
            Some(Answer::Failed(cause))
                if matches!(cause.reason, Reason::NotFound | Reason::BadCall) =>
            {
                None
            }
            Some(Answer::Lease(_)) => {
                self.next_operation = LeaseOperation::Renew;
                Some(self.interval)
            }
            _ => {
                self.prefers_rival ^= true;
                Some(RETRY.min(self.interval))
            }
        }
    }
}
