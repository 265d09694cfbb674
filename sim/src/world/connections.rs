//! The clients of Services, and the part of ebb's runtime that relays their connections.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use ebb_core::api::ObjectName;
use ebb_core::{Answer, Call, CallId, Destination, Input, Time};
use serde::Deserialize;
use serde_json::Value;

use super::visitors::{self, Visitor};
use super::{Caller, Context, Replicas};
use crate::model::fact::{Fact, Loss};
use crate::model::{Model, Pod, pod_at};
use crate::scenario::{self, Ref, Span};

pub(crate) struct Connection {
    service: ObjectName,
    port_name: String,
    lasting: Duration,
    is_silent: bool,
    began: Time,
    /// How long it took to reach a pod, and whether ebb had to hold it.
    waited: Duration,
    is_cold: bool,
    /// The process that relays it, and its call there.
    relay: Option<(u32, CallId)>,
    /// The workload and the id of the pod that it has reached.
    pod: Option<(ObjectName, u64)>,
    visitor: Box<Visitor>,
    port: Option<u16>,
}

pub(super) enum Event {
    Dial(Connection, Destination),
    FallSilent(Connection),
    Resume(Connection),
    Finish(Connection),
}

pub(super) fn open(cx: &mut Context<'_>, replicas: &mut Replicas, wanted: &scenario::Connection) {
    let Some(visitor) = Visitor::new(cx, &wanted.client) else { return };
    let service = &wanted.service.0;
    let routes = cx.model.routes.get(service).cloned().unwrap_or_default();
    let port = routes
        .ports
        .iter()
        .find(|port| wanted.port.is_none_or(|number| port["port"] == number))
        .unwrap_or(&Value::Null);
    let mut connection = Connection {
        service: service.clone(),
        port_name: port["name"].as_str().unwrap_or_default().into(),
        lasting: wanted.lasting.0,
        is_silent: wanted.silent,
        began: cx.model.now,
        waited: Duration::ZERO,
        is_cold: false,
        relay: None,
        pod: None,
        visitor: visitor.into(),
        port: wanted.port,
    };
    if port.is_null() && wanted.port.is_some() {
        return connection.end(cx, Some("the Service has no such port".into()));
    }
    let endpoints = routes.endpoints.iter().filter_map(|(address, ports)| {
        let number = match find_pod(&cx.model, *address) {
            _ if address.is_ipv4() => {
                let same_name =
                    ports.as_array()?.iter().find(|it| it["name"] == *connection.port_name)?;
                u16::deserialize(&same_name["port"]).ok()?
            }
            Some((_, pod)) => pod.template.number_of(&port["targetPort"])?,
            None => 0,
        };
        (!port.is_null()).then_some(SocketAddr::new(*address, number))
    });
    let endpoints = Vec::from_iter(endpoints);
    let Some(endpoint) = cx.random.choice(endpoints) else {
        return connection.lose(cx, Loss::NoEndpoints);
    };
    // In the model, pods have IPv6 addresses and ebb has IPv4 ones.
    if endpoint.is_ipv6() {
        return match connection.reach(cx, endpoint) {
            true => cx.after(connection.lasting, Event::Finish(connection)),
            false => connection.lose(cx, Loss::Direct),
        };
    }
    let Some(process) = replicas.listening_at(endpoint.ip(), endpoint.port()) else {
        return connection.lose(cx, Loss::NobodyListens);
    };
    let id = cx.next_call();
    connection.relay = Some((process.life, id));
    let is_http = process.ports[&endpoint.port()];
    connection.is_silent &= !is_http;
    let client = connection.visitor.arrive(cx, id, service, is_http);
    process.call_as(
        cx,
        id,
        Call::Connect { port: endpoint.port(), client, trace: None },
        Caller::Connection(connection),
    );
}

/// If there is no answer, ebb has died.
pub(super) fn on_answer(cx: &mut Context<'_>, mut connection: Connection, answer: Option<Answer>) {
    match answer {
        Some(Answer::Target(destination)) => {
            connection.is_cold |= destination.cluster_wait.is_some();
            cx.after_about(1, Event::Dial(connection, destination));
        }
        Some(answer @ (Answer::Ignored { .. } | Answer::Starting(_))) => {
            let Connection { service, port, lasting, visitor, .. } = connection;
            if let Some(delay) = visitors::on_own_answer(cx, &service, &answer) {
                let (service, lasting, client) = (Ref(service), Span(lasting), visitor.client);
                cx.after(
                    delay,
                    scenario::Connection { service, port, lasting, client, silent: false },
                );
            }
        }
        Some(Answer::Done) => cx.after(Duration::ZERO, Event::Finish(connection)),
        // The Service allows a silent connection to be closed, and its client has had what it came for.
        Some(Answer::Failed(_)) if connection.pod.is_some() => connection.end(cx, None),
        Some(Answer::Failed(cause)) => connection.lose(cx, Loss::Refused(cause.reason)),
        _ => connection.lose(cx, Loss::EbbStopped),
    }
}

pub(super) fn on_event(cx: &mut Context<'_>, replicas: &mut Replicas, event: Event) {
    let (Event::Dial(connection, _)
    | Event::FallSilent(connection)
    | Event::Resume(connection)
    | Event::Finish(connection)) = &event;
    let relay = connection.relay.and_then(|(life, id)| Some((replicas.running(cx, life)?, id)));
    match (event, relay) {
        (Event::Dial(mut connection, destination), Some((process, id))) => {
            let pod = destination.address.parse().expect("a Service's destination is a pod");
            if !connection.reach(cx, pod) {
                return process.call_as(cx, id, Call::Reroute, Caller::Connection(connection));
            } else if destination.scout {
                process.tell(cx, Input::Connected(id));
            }
            match destination
                .silent_after
                .filter(|&after| connection.is_silent && after < connection.lasting)
            {
                Some(after) => {
                    connection.lasting -= after;
                    cx.after(after, Event::FallSilent(connection));
                }
                None => cx.after(connection.lasting, Event::Finish(connection)),
            }
        }
        (Event::FallSilent(connection), Some((process, id))) => {
            process.tell(cx, Input::Silent(id));
            cx.after(connection.lasting, Event::Resume(connection));
        }
        (Event::Resume(connection), Some((process, id))) => {
            process.call_as(cx, id, Call::Resume, Caller::Connection(connection))
        }
        (Event::Resume(connection), None) => connection.end(cx, None),
        (Event::Finish(connection), relay) if relay.is_some() || connection.relay.is_none() => {
            match &connection.pod {
                Some((workload, id)) if cx.model.has_pod(workload, *id) => connection.end(cx, None),
                _ if relay.is_none() => connection.lose(cx, Loss::Direct),
                _ if connection.is_silent => connection.end(cx, None),
                _ => connection.lose(cx, Loss::PodWentAway),
            }
            relay.into_iter().for_each(|(process, id)| process.tell(cx, Input::HangUp(id)));
        }
        (
            Event::Dial(connection, _) | Event::FallSilent(connection) | Event::Finish(connection),
            _,
        ) => connection.lose(cx, Loss::EbbStopped),
    }
}

impl Connection {
    /// This returns false if no pod accepts connections there. A pod stops listening when it is told to terminate.
    fn reach(&mut self, cx: &mut Context<'_>, address: SocketAddr) -> bool {
        let now = cx.model.now;
        let found = find_pod(&cx.model, address.ip())
            .filter(|(_, pod)| pod.listens(now, Some(address.port())) && !pod.terminating);
        let Some((workload, id)) = found.map(|(workload, pod)| (workload.clone(), pod.id)) else {
            return false;
        };
        // Where kube-proxy sends a client by itself is none of ebb's doing.
        if self.relay.is_some() {
            cx.observe(Fact::Reached {
                service: &self.service,
                port_name: &self.port_name,
                workload: &workload,
                pod_port: address.port(),
            });
        }
        self.pod = Some((workload, id));
        self.waited = now - self.began;
        // A connection that outlasts the scenario must not disturb the quiet time after it.
        self.lasting = self.lasting.min(cx.scenario_time_left());
        true
    }

    fn lose(mut self, cx: &mut Context<'_>, loss: Loss) {
        if self.visitor.has_left(cx) {
            return;
        }
        cx.observe(Fact::Lost(&self.service, loss));
        self.waited = cx.model.now - self.began;
        let why = match loss {
            Loss::NoEndpoints => "the Service has no endpoints".into(),
            Loss::NobodyListens => "nothing listens at its endpoint".into(),
            Loss::Refused(reason) => format!("{reason:?}"),
            Loss::EbbStopped => "ebb is down".into(),
            Loss::Direct | Loss::PodWentAway => "its pod went away".into(),
        };
        self.end(cx, Some(why));
    }

    fn end(self, cx: &mut Context<'_>, failure: Option<String>) {
        cx.observe(Fact::RequestEnded {
            function: &self.service,
            waited: self.waited,
            cold: self.is_cold,
            failure: failure.as_deref(),
        });
    }
}

fn find_pod(model: &Model, address: IpAddr) -> Option<(&ObjectName, &Pod)> {
    let (id, _) = pod_at(&SocketAddr::new(address, 0).to_string())?;
    model.pod_with_id(id)
}
