//! All replicas of ebb, the choice of one of them, and the network between them.

use std::net::IpAddr;
use std::time::Duration;

use ebb_core::api::{Name, RequestId};
use ebb_core::{Answer, Call, Input};

use super::{Caller, Process};
use crate::model::fact::{Fact, Writer, leader};
use crate::world::{self, Context};

const ONE_WAY_MILLIS: u64 = 1;

pub(crate) struct Replicas {
    all: Vec<Process>,
    /// The replica that was chosen last. It is chosen again if none fits.
    last: usize,
}

/// A call that one replica has passed on to another.
pub(crate) struct Relayed {
    /// The sending process, and its request.
    pub(super) from: (u32, RequestId),
    /// The receiving replica, and its process.
    to: (usize, u32),
    /// If the call is about a lease, these are its number among such calls and the lease's id.
    lease: Option<(u64, Name)>,
}

pub(in crate::world) enum Event {
    Arrive { from: (u32, RequestId), to: usize, call: Box<Call> },
    HangUp((u32, RequestId)),
}

impl Replicas {
    pub(in crate::world) fn new(count: usize) -> Self {
        Self { all: (0..count).map(Process::new).collect(), last: 0 }
    }

    pub(in crate::world) fn numbered(&mut self, replica: usize) -> &mut Process {
        self.last = replica;
        &mut self.all[replica]
    }

    /// This is `None` if that process no longer runs.
    pub(in crate::world) fn running(
        &mut self,
        cx: &Context<'_>,
        life: u32,
    ) -> Option<&mut Process> {
        cx.replica_of(life).map(|replica| self.numbered(replica))
    }

    /// The process that accepts connections at this address and port.
    pub(in crate::world) fn listening_at(
        &mut self,
        address: IpAddr,
        port: u16,
    ) -> Option<&mut Process> {
        self.all.iter_mut().find(|it| it.address == Some(address) && it.ports.contains_key(&port))
    }

    pub(crate) fn leader(&mut self, cx: &Context<'_>) -> &mut Process {
        self.numbered(leader(&cx.model).and_then(|life| cx.replica_of(life)).unwrap_or(self.last))
    }

    pub(in crate::world) fn follower(&mut self, cx: &mut Context<'_>) -> &mut Process {
        let leader = leader(&cx.model);
        self.choose(cx, |process| Some(process.life) != leader)
    }

    /// Chooses as a Service would.
    pub(crate) fn any(&mut self, cx: &mut Context<'_>) -> &mut Process {
        self.choose(cx, |process| !process.is_stopping())
    }

    pub(crate) fn each(&mut self, mut act: impl FnMut(&mut Process)) {
        (0..self.all.len()).for_each(|replica| act(self.numbered(replica)));
    }

    pub(in crate::world) fn on_event(&mut self, cx: &mut Context<'_>, event: Event) {
        match event {
            Event::Arrive { from, to, call } => {
                let call = *call;
                let process = self.numbered(to);
                let lease = match &call {
                    Call::Relayed(call) if let Call::Lease { id, operation, .. } = &**call => {
                        Some((cx.note_lease_call(id, *operation), id.clone()))
                    }
                    _ => None,
                };
                let id = cx.next_call();
                if matches!(call, Call::Traffic(_)) {
                    cx.observe(Fact::ReportArrives { from: from.0, to: process.life, call: id });
                }
                process.call_as(
                    cx,
                    id,
                    call,
                    Caller::Peer(Relayed { from, to: (to, process.life), lease }),
                );
            }
            Event::HangUp(from) => {
                if let Some((replica, id)) =
                    self.all.iter().find_map(|it| Some((it.replica, it.relayed_call(from)?)))
                {
                    self.numbered(replica).hang_up(cx, id);
                }
            }
        }
    }

    fn choose(&mut self, cx: &mut Context<'_>, fits: impl Fn(&Process) -> bool) -> &mut Process {
        if self.all.len() == 1 {
            return self.numbered(0);
        }
        let fitting: Vec<_> =
            self.all.iter().filter(|it| it.is_running() && fits(it)).map(|it| it.replica).collect();
        self.numbered(cx.random.choice(fitting).unwrap_or(self.last))
    }
}

impl Relayed {
    /// If there is no answer, the receiving process has died.
    pub(in crate::world) fn answer(self, cx: &mut Context<'_>, answer: Option<Answer>) {
        let (replica, life) = self.to;
        if let Some((call, lease)) = &self.lease {
            let answer = answer.as_ref().map(|answer| (Writer::Ebb(life), answer));
            cx.observe(Fact::LeaseAnswered { call: *call, lease, answer });
        }
        if cx
            .replica_of(self.from.0)
            .is_some_and(|sender| cx.faults.can_speak(cx.model.now, replica, sender))
        {
            cx.after_about(ONE_WAY_MILLIS, reply(self.from, answer));
        } else {
            cx.after_about(1000, reply(self.from, None));
        }
    }
}

/// An address is the number of a replica, and after a slash that of its process.
pub(super) fn relay(
    cx: &mut Context<'_>,
    sender: &Process,
    id: RequestId,
    address: &str,
    call: Call,
) {
    let from = (sender.life, id);
    match address.split('/').next().and_then(|replica| replica.parse().ok()) {
        Some(to) if cx.faults.can_speak(cx.model.now, sender.replica, to) => {
            cx.after_about(ONE_WAY_MILLIS, Event::Arrive { from, to, call: call.into() })
        }
        _ => cx.after(Duration::from_secs(1), reply(from, None)),
    }
}

pub(super) fn end_relay(cx: &mut Context<'_>, sender: &Process, id: RequestId) {
    cx.after_about(ONE_WAY_MILLIS * 4, Event::HangUp((sender.life, id)));
}

fn reply((life, request): (u32, RequestId), answer: Option<Answer>) -> world::Event {
    world::Event::Input(Writer::Ebb(life), Input::Relayed { request, answer })
}
