//! The way between ebb and the API server.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use ebb_core::api::{Kind, Name, Outcome, Refusal, Rejection, Request, RequestId, Response, Verb};
use ebb_core::{Input, Time};

use super::api_server::watch_event;
use super::{Scope, World};
use crate::fact::{Actor, Change, Fact};
use crate::scenario::ApiFault;

const ONE_WAY_MILLIS: u64 = 2;

#[derive(Default)]
pub(super) struct Network {
    watches: Vec<Watch>,
    /// What each process has watched.
    watched: BTreeSet<(u32, Kind, Option<Name>)>,
}

struct Watch {
    exchange: Exchange,
    /// When its last event arrives. Events keep their order.
    busy_until: Time,
}

/// One request of one process.
#[derive(Clone)]
pub(super) struct Exchange {
    pub(super) life: u32,
    pub(super) id: RequestId,
    pub(super) request: Rc<Request>,
}

pub(super) enum Event {
    /// The reply takes this long, or is lost.
    Arrive {
        exchange: Exchange,
        reply_after: Option<Duration>,
        lag: u64,
    },
    Deliver(Exchange, Response),
    WatchTimeout(Exchange),
}

impl Network {
    pub(super) fn has_watched(&self, life: u32, request: &Request) -> bool {
        self.watched.contains(&(life, request.kind, request.namespace.clone()))
    }
}

impl World<'_> {
    pub(super) fn on_network(&mut self, event: Event) {
        match event {
            Event::Arrive { exchange, reply_after, lag } => self.arrive(exchange, reply_after, lag),
            Event::Deliver(Exchange { life, id, request }, response) => {
                if self.focus_life(life) {
                    self.tell(Input::Response { request: id, response }, Some(request));
                }
            }
            Event::WatchTimeout(exchange) => {
                let is_it = |watch: &Watch| {
                    (watch.exchange.life, watch.exchange.id) == (exchange.life, exchange.id)
                };
                if let Some(index) = self.network.watches.iter().position(is_it) {
                    self.push(index, Response::Bookmark(self.scene.api.version()));
                    self.push(index, Response::Done(Outcome::Applied(None)));
                    self.network.watches.remove(index);
                }
            }
        }
    }

    /// Decides the fate of a request as it leaves.
    pub(super) fn send(&mut self, exchange: Exchange) {
        let (timeout, [there, back]) =
            (exchange.request.timeout(), [(); 2].map(|()| self.about(ONE_WAY_MILLIS)));
        let refuse = |refusal, message| {
            Some((there + back, Outcome::Rejected(Rejection::new(refusal, message))))
        };
        if self.scene.now < self.faults.outage_until || self.is_cut_from_api() {
            return self.pass(exchange, None, refuse(Refusal::Unreachable, "connection refused"));
        }
        let arrive =
            |reply_after, lag| Event::Arrive { exchange: exchange.clone(), reply_after, lag };
        let Some(fault) = self.draw_fault(&exchange.request) else {
            return self.after(there, arrive(Some(back), 0));
        };
        self.observe(Fact::Hit(fault, &exchange.request));
        let gives_up = Some((timeout, Outcome::Unknown("no answer in time".into())));
        let mut up_to = |seconds: u64| Duration::from_millis(self.random.u64(..seconds * 1000));
        let (arrival, ending) = match fault {
            ApiFault::Delay => (Some((up_to(2), arrive(Some(up_to(2)), 0))), None),
            ApiFault::LateReply => {
                (Some((there, arrive(Some(Duration::from_secs(5) + up_to(9)), 0))), None)
            }
            ApiFault::LostRequest => (None, gives_up),
            ApiFault::LostReply => (Some((there, arrive(None, 0))), gives_up),
            ApiFault::LateWrite => (Some((timeout + up_to(20), arrive(None, 0))), gives_up),
            ApiFault::StaleRelist => {
                (Some((there, arrive(Some(back), self.random.u64(1..40)))), None)
            }
            ApiFault::Conflict => (None, refuse(Refusal::Conflict, "the object has been modified")),
            ApiFault::Throttle => {
                (None, refuse(Refusal::Throttled(self.random.u32(1..5)), "too many requests"))
            }
            ApiFault::Forbidden => (None, refuse(Refusal::Forbidden, "forbidden by RBAC")),
            ApiFault::MissingCrd => (None, refuse(Refusal::NoSuchResource, "404 page not found")),
            ApiFault::ServerError => {
                let applied = self.random.bool().then(|| (there, arrive(None, 0)));
                (applied, Some((there + back, Outcome::Unknown("internal error".into()))))
            }
        };
        self.trouble_for(Scope::of_request(&exchange.request), timeout + Duration::from_secs(20));
        self.pass(exchange, arrival, ending);
    }

    pub(super) fn broadcast(&mut self, change: &Change) {
        for index in 0..self.network.watches.len() {
            if let Some(event) = watch_event(&self.network.watches[index].exchange.request, change)
            {
                self.push(index, event);
            }
        }
    }

    pub(super) fn break_watches(&mut self, kind: Option<Kind>, expired: bool) {
        self.trouble_for(Scope::of_kind(kind), Duration::ZERO);
        let outcome = match expired {
            true => Outcome::Rejected(Rejection::new(Refusal::Expired, "too old resource version")),
            false => Outcome::Unknown("connection reset".into()),
        };
        let (broken, kept) = std::mem::take(&mut self.network.watches)
            .into_iter()
            .partition(|watch| kind.is_none_or(|kind| kind == watch.exchange.request.kind));
        self.network.watches = kept;
        // The end overtakes whatever a stall is holding back, which is then lost.
        for Watch { exchange, .. } in broken {
            self.after_about(
                ONE_WAY_MILLIS * 3,
                Event::Deliver(exchange, Response::Done(outcome.clone())),
            );
        }
    }

    /// Returns the watches that a process had.
    pub(super) fn disconnect(&mut self, life: u32) -> Vec<Exchange> {
        self.network
            .watches
            .extract_if(.., |watch| watch.exchange.life == life)
            .map(|watch| watch.exchange)
            .collect()
    }

    fn pass(
        &mut self,
        exchange: Exchange,
        arrival: Option<(Duration, Event)>,
        ending: Option<(Duration, Outcome)>,
    ) {
        if let Some((delay, event)) = arrival {
            self.after(delay, event);
        }
        if let Some((delay, outcome)) = ending {
            self.after(delay, Event::Deliver(exchange, Response::Done(outcome)));
        }
    }

    fn arrive(&mut self, exchange: Exchange, reply_after: Option<Duration>, lag: u64) {
        let alive = self.replica_of(exchange.life).is_some();
        let request = exchange.request.clone();
        self.observe(Fact::Arrives(exchange.life, exchange.id));
        let responses = self
            .write(if alive { Actor::Ebb } else { Actor::DeadEbb }, |api| api.serve(&request, lag));
        if let Some(Response::Done(outcome)) = responses.last() {
            self.observe(Fact::Served(&request, outcome));
        }
        let Some(delay) = reply_after.filter(|_| alive) else { return };
        match (&request.verb, responses.last()) {
            (Verb::Watch { seconds, .. }, last) if !matches!(last, Some(Response::Done(_))) => {
                self.network.watched.insert((
                    exchange.life,
                    request.kind,
                    request.namespace.clone(),
                ));
                self.after(
                    Duration::from_secs((*seconds).into()),
                    Event::WatchTimeout(exchange.clone()),
                );
                self.network.watches.push(Watch { exchange, busy_until: self.scene.now + delay });
                responses
                    .into_iter()
                    .for_each(|response| self.push(self.network.watches.len() - 1, response));
            }
            _ => responses
                .into_iter()
                .for_each(|response| self.after(delay, Event::Deliver(exchange.clone(), response))),
        }
    }

    fn push(&mut self, index: usize, response: Response) {
        let soonest = self.scene.now + self.about(ONE_WAY_MILLIS);
        let watch = &mut self.network.watches[index];
        // A stalled watch opens, and then says nothing.
        let stalled_until = if matches!(response, Response::Watching) {
            Time::ZERO
        } else {
            self.faults.stalled_until(watch.exchange.request.kind)
        };
        watch.busy_until = watch.busy_until.max(soonest).max(stalled_until);
        self.agenda.add(watch.busy_until, Event::Deliver(watch.exchange.clone(), response));
    }
}
