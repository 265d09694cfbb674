//! The network between ebb and the API server. It carries requests and watches, and injects their faults.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use ebb_core::Time;
use ebb_core::api::{Kind, Name, Outcome, Refusal, Rejection, Request, RequestId, Response, Verb};

use super::lease_store;
use crate::model::fact::{Actor, Change, Fact, Writer};
use crate::model::{Scope, stored_kind, watch_event};
use crate::scenario::ApiFault;
use crate::world::Context;

const ONE_WAY_MILLIS: u64 = 2;

#[derive(Default)]
pub(in crate::world) struct Network {
    watches: Vec<Watch>,
    /// What each process has watched.
    watched: BTreeSet<WatchKey>,
}

type WatchKey = (u32, Kind, Kind, bool, Option<Name>);

fn watch_key(life: u32, request: &Request) -> WatchKey {
    (life, request.kind, stored_kind(request), request.unfiltered, request.namespace.clone())
}

struct Watch {
    exchange: Exchange,
    /// When its last event arrives. Events keep their order.
    busy_until: Time,
}

/// One request of one process.
#[derive(Clone)]
pub(in crate::world) struct Exchange {
    pub(in crate::world) life: u32,
    pub(in crate::world) id: RequestId,
    pub(in crate::world) request: Rc<Request>,
}

pub(in crate::world) enum Event {
    /// The reply takes this long, or is lost.
    Arrive {
        exchange: Exchange,
        reply_after: Option<Duration>,
        lag: u64,
    },
    Deliver(Exchange, Response),
    WatchTimeout(Exchange),
}

impl Exchange {
    /// The lives of the rival are numbered from here.
    pub(in crate::world) const RIVAL: u32 = 1 << 31;

    pub(in crate::world) fn sender(&self) -> Writer {
        self.life.checked_sub(Self::RIVAL).map_or(Writer::Ebb(self.life), Writer::Rival)
    }
}

impl Network {
    pub(in crate::world) fn has_watched(&self, life: u32, request: &Request) -> bool {
        self.watched.contains(&watch_key(life, request))
    }
}

/// The watch has been open for as long as it asked to be.
pub(in crate::world) fn time_out_watch(cx: &mut Context<'_>, exchange: &Exchange) {
    let is_it =
        |watch: &Watch| (watch.exchange.life, watch.exchange.id) == (exchange.life, exchange.id);
    if let Some(index) = cx.network.watches.iter().position(is_it) {
        push(cx, index, Response::Bookmark(cx.model.api.version()));
        push(cx, index, Response::Done(Outcome::Applied(None)));
        cx.network.watches.remove(index);
    }
}

/// The process's next lists of the namespace are first lists again.
pub(in crate::world) fn forget_watches(cx: &mut Context<'_>, life: u32, namespace: &Name) {
    let places = [Some(namespace), cx.model.config.default_workload_namespace.as_ref()];
    let is_there = |place: &Option<Name>| place.is_some() && places.contains(&place.as_ref());
    cx.network.watched.retain(|(by, .., place)| *by != life || !is_there(place));
}

pub(in crate::world) fn cancel_watch(cx: &mut Context<'_>, life: u32, id: RequestId) {
    cx.network.watches.retain(|watch| (watch.exchange.life, watch.exchange.id) != (life, id));
}

/// Decides the fate of a request as it leaves the replica of this number.
pub(in crate::world) fn send(cx: &mut Context<'_>, replica: usize, exchange: Exchange) {
    let timeout = exchange.request.timeout();
    let [there, back] = [(); 2].map(|()| cx.about(ONE_WAY_MILLIS));
    let refuse = |refusal, message| {
        Some((there + back, Outcome::Rejected(Rejection::new(refusal, message))))
    };
    if cx.model.now < cx.faults.outage_until
        || cx.model.now < cx.faults.partitions[replica].from_api_until
    {
        return pass(cx, exchange, None, refuse(Refusal::Unreachable, "connection refused"));
    }
    let arrive = |reply_after, lag| Event::Arrive { exchange: exchange.clone(), reply_after, lag };
    let fault = cx.draw_api_fault(exchange.life, &exchange.request);
    let Some(fault) = fault.or_else(|| lease_store::draw_fault(cx, &exchange.request)) else {
        return cx.after(there, arrive(Some(back), 0));
    };
    cx.observe(Fact::Hit(fault, &exchange.request));
    lease_store::on_fault(cx, &exchange.request);
    let gives_up = Some((timeout, Outcome::Unknown("no answer in time".into())));
    let mut up_to = |seconds: u64| Duration::from_millis(cx.random.u64(..seconds * 1000));
    let (arrival, ending) = match fault {
        ApiFault::Delay => (Some((up_to(2), arrive(Some(up_to(2)), 0))), None),
        ApiFault::LateReply => {
            (Some((there, arrive(Some(Duration::from_secs(5) + up_to(9)), 0))), None)
        }
        ApiFault::LostRequest => (None, gives_up),
        ApiFault::LostReply => (Some((there, arrive(None, 0))), gives_up),
        ApiFault::LateWrite => (Some((timeout + up_to(20), arrive(None, 0))), gives_up),
        ApiFault::StaleRelist => (Some((there, arrive(Some(back), cx.random.u64(1..40)))), None),
        ApiFault::Conflict => (None, refuse(Refusal::Conflict, "the object has been modified")),
        ApiFault::Throttle => {
            (None, refuse(Refusal::Throttled(cx.random.u32(1..5)), "too many requests"))
        }
        ApiFault::Forbidden => (None, refuse(Refusal::Forbidden, "forbidden by RBAC")),
        ApiFault::MissingCrd => (None, refuse(Refusal::NoSuchResource, "404 page not found")),
        ApiFault::ServerError => {
            let applied = cx.random.bool().then(|| (there, arrive(None, 0)));
            (applied, Some((there + back, Outcome::Unknown("internal error".into()))))
        }
    };
    cx.trouble_for(Scope::of_request(&exchange.request), timeout + Duration::from_secs(20));
    pass(cx, exchange, arrival, ending);
}

pub(in crate::world) fn broadcast(cx: &mut Context<'_>, change: &Change) {
    for index in 0..cx.network.watches.len() {
        if let Some(event) = watch_event(&cx.network.watches[index].exchange.request, change) {
            push(cx, index, event);
        }
    }
}

pub(in crate::world) fn break_watches(cx: &mut Context<'_>, kind: Option<Kind>, expired: bool) {
    cx.trouble_for(Scope::of_kind(kind), Duration::ZERO);
    let outcome = match expired {
        true => Outcome::Rejected(Rejection::new(Refusal::Expired, "too old resource version")),
        false => Outcome::Unknown("connection reset".into()),
    };
    let (broken, kept) = std::mem::take(&mut cx.network.watches)
        .into_iter()
        .partition(|watch| kind.is_none_or(|kind| kind == stored_kind(&watch.exchange.request)));
    cx.network.watches = kept;
    // The end overtakes whatever a stall is holding back, which is then lost.
    for Watch { exchange, .. } in broken {
        cx.after_about(
            ONE_WAY_MILLIS * 3,
            Event::Deliver(exchange, Response::Done(outcome.clone())),
        );
    }
}

/// Returns the watches that a process had.
pub(in crate::world) fn disconnect(cx: &mut Context<'_>, life: u32) -> Vec<Exchange> {
    cx.network
        .watches
        .extract_if(.., |watch| watch.exchange.life == life)
        .map(|watch| watch.exchange)
        .collect()
}

fn pass(
    cx: &mut Context<'_>,
    exchange: Exchange,
    arrival: Option<(Duration, Event)>,
    ending: Option<(Duration, Outcome)>,
) {
    if let Some((delay, event)) = arrival {
        cx.after(delay, event);
    }
    if let Some((delay, outcome)) = ending {
        cx.after(delay, Event::Deliver(exchange, Response::Done(outcome)));
    }
}

pub(in crate::world) fn arrive(
    cx: &mut Context<'_>,
    exchange: Exchange,
    reply_after: Option<Duration>,
    lag: u64,
) {
    let alive = cx.is_running(exchange.sender());
    let request = exchange.request.clone();
    cx.observe(Fact::Arrives(exchange.life, exchange.id));
    let actor = match request.kind {
        // To all but the leases, that is a deletion by somebody else.
        Kind::Discovered => Actor::User,
        _ if alive => Actor::Ebb,
        _ => Actor::DeadEbb,
    };
    let mut change = None;
    let responses = cx.write(actor, |api| {
        let responses = api.serve(&request, lag);
        change = api.news.back().cloned();
        responses
    });
    change.inspect(|change| lease_store::on_write(cx, exchange.sender(), change));
    if let Some(Response::Done(outcome)) = responses.last() {
        cx.observe(Fact::Served(&request, outcome));
    }
    if !alive {
        return;
    }
    let Some(delay) = reply_after else { return };
    match (&request.verb, responses.last()) {
        (Verb::Watch { seconds, .. }, last) if !matches!(last, Some(Response::Done(_))) => {
            cx.network.watched.insert(watch_key(exchange.life, &request));
            cx.after(Duration::from_secs((*seconds).into()), Event::WatchTimeout(exchange.clone()));
            cx.network.watches.push(Watch { exchange, busy_until: cx.model.now + delay });
            responses
                .into_iter()
                .for_each(|response| push(cx, cx.network.watches.len() - 1, response));
        }
        _ => responses
            .into_iter()
            .for_each(|response| cx.after(delay, Event::Deliver(exchange.clone(), response))),
    }
}

fn push(cx: &mut Context<'_>, index: usize, response: Response) {
    let soonest = cx.model.now + cx.about(ONE_WAY_MILLIS);
    let watch = &mut cx.network.watches[index];
    // A stalled watch opens, and then says nothing.
    let stalled_until = if matches!(response, Response::Watching) {
        Time::ZERO
    } else {
        cx.faults.stalled_until(stored_kind(&watch.exchange.request))
    };
    watch.busy_until = watch.busy_until.max(soonest).max(stalled_until);
    cx.agenda.add(watch.busy_until, Event::Deliver(watch.exchange.clone(), response));
}
