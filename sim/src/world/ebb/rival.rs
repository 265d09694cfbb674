//! A second, independent ebb on the same lease store, as a mistake in configuration would start one.
//! It serves only leases, and its clock runs up to 1% fast or slow.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use ebb_core::{Call, CallId, Command, Core, Input, Time};

use super::perform_for_leases;
use crate::model::Scope;
use crate::model::fact::Writer;
use crate::scenario::LeaseStore;
use crate::world::Context;
use crate::world::clients::LeaseCall;
use crate::world::kubernetes::network::{self, Exchange};

#[derive(Default)]
pub(in crate::world) struct Rival {
    core: Option<Core>,
    life: u32,
    /// How many thousandths of a second pass on its clock in each true second.
    rate: u32,
    timer: Option<Time>,
    callers: BTreeMap<CallId, LeaseCall>,
}

pub(in crate::world) enum Event {
    Timer,
    Die(u32),
}

impl Rival {
    pub(in crate::world) fn run_for(&mut self, cx: &mut Context<'_>, span: Duration) {
        self.kill(cx);
        let span = span.min(cx.scenario_time_left());
        let mut config = cx.model.config.clone();
        config.namespaces = Some(BTreeSet::new());
        config.follows = None;
        config.services = None;
        config.namespace_defaults = false;
        config.seed = cx.random.u64(..);
        config
            .leases
            .iter_mut()
            .for_each(|leases| (leases.pats, leases.kinds) = (false, Vec::new()));
        self.rate = if cx.scenario.world.jitter { cx.random.u32(990..=1010) } else { 1000 };
        self.core = Some(Core::new(self.own_time(cx), config));
        cx.running_rival = Some(self.life);
        cx.trouble_for(Scope::Leases, span);
        cx.after(span, Event::Die(self.life));
        self.tell(cx, Input::Timeout);
    }

    pub(in crate::world) fn on_event(&mut self, cx: &mut Context<'_>, event: Event) {
        match event {
            Event::Timer if self.timer.take_if(|timer| *timer <= cx.model.now).is_some() => {
                self.tell(cx, Input::Timeout)
            }
            Event::Die(life) if life == self.life => self.kill(cx),
            Event::Timer | Event::Die(_) => {}
        }
    }

    pub(in crate::world) fn call(&mut self, cx: &mut Context<'_>, call: Call, caller: LeaseCall) {
        let id = CallId(caller.number);
        self.callers.insert(id, caller);
        self.tell(cx, Input::Call { id, call });
    }

    pub(in crate::world) fn tell(&mut self, cx: &mut Context<'_>, input: Input) {
        let now = self.own_time(cx);
        let me = Writer::Rival(self.life);
        let Some(core) = &mut self.core else { return };
        let uses_kubernetes = cx.scenario.ebb.lease_store == LeaseStore::Kubernetes;
        core.handle(now, input);
        while let Some(command) = core.poll_command() {
            match command {
                Command::Answer { call, answer } => {
                    self.callers.remove(&call).expect("an answer is to an open call").answer(
                        cx,
                        Some(me),
                        answer,
                    );
                }
                Command::Request { id, request } if uses_kubernetes => network::send(
                    cx,
                    0,
                    Exchange { life: Exchange::RIVAL + self.life, id, request: request.into() },
                ),
                other => perform_for_leases(cx, me, other),
            }
        }
        let Some(own_deadline) = core.poll_timeout() else { return };
        let deadline =
            cx.model.now + (own_deadline - now) * 1000 / self.rate + Duration::from_micros(1);
        if self.timer.is_none_or(|timer| deadline < timer) {
            self.timer = Some(deadline);
            cx.agenda.add(deadline, Event::Timer);
        }
    }

    fn own_time(&self, cx: &Context<'_>) -> Time {
        Time::ZERO + (cx.model.now - Time::ZERO) * self.rate / 1000
    }

    fn kill(&mut self, cx: &mut Context<'_>) {
        let next = Self { life: self.life + 1, ..Self::default() };
        cx.running_rival = None;
        network::disconnect(cx, Exchange::RIVAL + self.life);
        std::mem::replace(self, next).callers.into_values().for_each(|caller| caller.fail(cx));
    }
}
