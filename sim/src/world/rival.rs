//! A second ebb on the same prefix, which serves leases alone. Its clock runs up to 1% fast or slow.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use ebb_core::{Call, CallId, Command, Core, Input, Time};

use super::clients::Ticket;
use super::{Scope, World};
use crate::fact::Writer;

#[derive(Default)]
pub(super) struct Rival {
    core: Option<Core>,
    pub(super) life: u32,
    /// Its clock's thousandths of a second in each true second.
    rate: u32,
    armed: Option<Time>,
    callers: BTreeMap<CallId, Ticket>,
}

pub(super) enum Event {
    Timer,
    Die(u32),
}

impl World<'_> {
    pub(super) fn start_rival(&mut self, span: Duration) {
        self.kill_rival();
        let (span, mut config) = (span.min(self.storm_left()), self.scene.config.clone());
        (config.namespaces, config.seed) = (Some(BTreeSet::new()), self.random.u64(..));
        config.leases.iter_mut().for_each(|leases| leases.pats = false);
        self.rival.rate =
            if self.scenario.world.jitter { self.random.u32(990..=1010) } else { 1000 };
        self.rival.core = Some(Core::new(self.rival_time(), config));
        self.trouble_for(Scope::Leases, span);
        self.after(span, Event::Die(self.rival.life));
        self.tell_rival(Input::Timeout);
    }

    pub(super) fn on_rival(&mut self, event: Event) {
        match event {
            Event::Timer
                if self.rival.armed.take_if(|armed| *armed <= self.scene.now).is_some() =>
            {
                self.tell_rival(Input::Timeout)
            }
            Event::Die(life) if life == self.rival.life => self.kill_rival(),
            Event::Timer | Event::Die(_) => {}
        }
    }

    pub(super) fn has_rival(&self) -> bool {
        self.rival.core.is_some()
    }

    pub(super) fn call_rival(&mut self, call: Call, ticket: Ticket) {
        self.rival.callers.insert(CallId(ticket.number), ticket);
        self.tell_rival(Input::Call { id: CallId(ticket.number), call });
    }

    pub(super) fn tell_rival(&mut self, input: Input) {
        let (now, me) = (self.rival_time(), Writer::Rival(self.rival.life));
        let Some(core) = &mut self.rival.core else { return };
        core.handle(now, input);
        while let Some(command) = self.rival.core.as_mut().and_then(Core::poll_command) {
            match command {
                Command::Answer { call, answer } => {
                    let ticket =
                        self.rival.callers.remove(&call).expect("an answer is to an open call");
                    self.on_lease_answer(ticket, Some((me, &answer)), false);
                }
                other => self.perform_for_leases(me, other),
            }
        }
        let wait = self
            .rival
            .core
            .as_ref()
            .and_then(Core::poll_timeout)
            .map(|deadline| (deadline - now) * 1000 / self.rival.rate);
        let deadline = wait.map(|wait| self.scene.now + wait + Duration::from_micros(1));
        if let Some(deadline) =
            deadline.filter(|&deadline| self.rival.armed.is_none_or(|armed| deadline < armed))
        {
            self.rival.armed = Some(deadline);
            self.agenda.add(deadline, Event::Timer);
        }
    }

    fn rival_time(&self) -> Time {
        Time::ZERO + (self.scene.now - Time::ZERO) * self.rival.rate / 1000
    }

    fn kill_rival(&mut self) {
        let next = Rival { life: self.rival.life + 1, ..Rival::default() };
        for ticket in std::mem::replace(&mut self.rival, next).callers.into_values() {
            self.on_lease_answer(ticket, None, false);
        }
    }
}
