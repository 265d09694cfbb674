//! The end users who send requests to ebb's gateway, and the part of the runtime that carries them to pods.

use std::time::Duration;

use ebb_core::api::{Kind, Name, ObjectName, RequestId};
use ebb_core::{Answer, Call, CallId, Destination, Dialled, Input, Time};

use super::ebb::Process;
use super::ebb::process::STARTING;
use super::visitors::{self, Visitor};
use super::{Caller, Context, Replicas};
use crate::model::fact::Fact;
use crate::model::{Model, pod_at, workload_at};
use crate::scenario::GatewayRequest;

pub(crate) struct Request {
    function: ObjectName,
    lasting: Duration,
    began: Time,
    /// No pod could take the request when it arrived.
    is_cold: bool,
    call: CallId,
    /// The process that carries it.
    life: u32,
    /// What a browser sends again if it gets the waiting page, and to which replica.
    reload: Option<Box<(usize, GatewayRequest)>>,
}

pub(super) enum Event {
    /// A request arrives at the replica of this number.
    Arrive(usize, GatewayRequest),
    Connect(Request, Destination),
    Finish {
        request: Request,
        pod: (ObjectName, u64),
        waited: Duration,
    },
    /// A process opens a connection of its own, to find out whether a pod listens.
    Dial {
        life: u32,
        request: RequestId,
        address: Name,
    },
    /// The same for one of a pod's own probes.
    Probe {
        life: u32,
        request: RequestId,
        address: Name,
    },
}

pub(super) fn send_request(cx: &mut Context<'_>, process: &mut Process, wanted: &GatewayRequest) {
    // Nothing is routed to ebb's pod before it is ready, and a scenario begins with ebb's start.
    if !process.has_been_ready && cx.model.now < Time::ZERO + STARTING {
        return cx.after(Duration::from_millis(1), Event::Arrive(process.replica, wanted.clone()));
    }
    let function = wanted.function.0.clone();
    let Some(visitor) = Visitor::new(cx, &wanted.client) else { return };
    let id = cx.next_call();
    let client = visitor.arrive(cx, id, &function, true);
    let workload = cx.model.api.get(Kind::Function, &function).map(|it| cx.model.workload_of(it));
    let request = Request {
        function: function.clone(),
        lasting: wanted.lasting.0,
        began: cx.model.now,
        is_cold: workload.is_none_or(|workload| cx.model.endpoints(&workload).next().is_none()),
        call: id,
        life: process.life,
        reload: wanted.client.browser.then(|| (process.replica, wanted.clone()).into()),
    };
    process.call_as(
        cx,
        id,
        Call::ForwardFrom { function, token: wanted.token.clone(), trace: None, client },
        Caller::Gateway(request),
    );
    if let Some(patience) = wanted.hang_up_after {
        process.hang_up_after(cx, id, patience.0);
    }
}

/// If there is no answer, ebb has died.
pub(super) fn on_answer(cx: &mut Context<'_>, request: Request, answer: Option<Answer>) {
    match answer {
        Some(Answer::Target(destination)) => {
            let is_cold = request.is_cold || destination.cluster_wait.is_some();
            cx.after_about(1, Event::Connect(Request { is_cold, ..request }, destination));
        }
        Some(answer @ (Answer::Ignored { .. } | Answer::Starting(_))) => {
            let delay = visitors::on_own_answer(cx, &request.function, &answer);
            if let Some((delay, reload)) = delay.zip(request.reload) {
                cx.after(delay, Event::Arrive(reload.0, reload.1));
            }
        }
        Some(Answer::Failed(cause)) => request.fail(cx, &format!("{:?}", cause.reason)),
        _ => request.fail(cx, "ebb is down"),
    }
}

pub(super) fn on_event(cx: &mut Context<'_>, replicas: &mut Replicas, event: Event) {
    match event {
        Event::Arrive(replica, wanted) => send_request(cx, replicas.numbered(replica), &wanted),
        Event::Dial { life, request, address } => {
            let outcome =
                accepting_pod(&cx.model, &address).map_or(Dialled::Refused, |_| Dialled::Accepted);
            if let Some(process) = replicas.running(cx, life) {
                process.tell(cx, Input::Dialled { request, outcome });
            }
        }
        Event::Probe { life, request, address } => {
            let pod = pod_at(&address).and_then(|(id, _)| cx.model.pod_with_id(id));
            let passed = pod.is_some_and(|(_, pod)| pod.is_healthy(cx.model.now));
            if let Some(process) = replicas.running(cx, life) {
                process.tell(cx, Input::Probed { request, passed });
            }
        }
        Event::Connect(request, destination) => {
            let Some(process) = replicas.running(cx, request.life) else {
                return request.fail(cx, "ebb is down");
            };
            let Some(pod) = accepting_pod(&cx.model, &destination.address) else {
                return process.call_as(cx, request.call, Call::Reroute, Caller::Gateway(request));
            };
            if destination.scout {
                process.tell(cx, Input::Connected(request.call));
            }
            // A request that outlasts the scenario must not disturb the quiet time after it.
            let lasting = request.lasting.min(cx.scenario_time_left());
            let waited = cx.model.now - request.began;
            cx.after(lasting, Event::Finish { request, pod, waited });
        }
        Event::Finish { request, pod: (workload, pod), waited } => {
            let Some(process) = replicas.running(cx, request.life) else {
                return request.fail(cx, "ebb is down");
            };
            let failure =
                if cx.model.has_pod(&workload, pod) { None } else { Some("its pod went away") };
            cx.observe(Fact::RequestEnded {
                function: &request.function,
                waited,
                cold: request.is_cold,
                failure,
            });
            process.tell(cx, Input::HangUp(request.call));
        }
    }
}

impl Request {
    fn fail(self, cx: &mut Context<'_>, why: &str) {
        let waited = cx.model.now - self.began;
        cx.observe(Fact::RequestEnded {
            function: &self.function,
            waited,
            cold: self.is_cold,
            failure: Some(why),
        });
    }
}

/// The pod that accepts a connection to this address, if one does.
fn accepting_pod(model: &Model, address: &str) -> Option<(ObjectName, u64)> {
    let Some((id, port)) = pod_at(address) else {
        let workload = workload_at(address.trim_end_matches(":80"));
        let pod = model.endpoints(&workload).find(|pod| pod.listens(model.now, None))?.id;
        return Some((workload, pod));
    };
    let found = model.pod_with_id(id).filter(|(_, pod)| pod.listens(model.now, Some(port)));
    found.map(|(workload, _)| (workload.clone(), id))
}
