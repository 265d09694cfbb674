//! The gateway's part of ebb's runtime, and the end users behind it.

use std::time::Duration;

use ebb_core::api::{Kind, Name, ObjectName, RequestId};
use ebb_core::{Answer, Call, CallId, Dialled, Input, Target, Time};

use super::process::STARTING;
use super::{Caller, World, pod_at, workload_at};
use crate::fact::{Fact, Writer};
use crate::scenario::Passage;

pub(crate) struct Request {
    function: ObjectName,
    lasting: Duration,
    began: Time,
    /// No pod could take it when it arrived.
    cold: bool,
    /// The call, and the process that has it.
    call: (CallId, u32),
}

pub(super) enum Event {
    /// For the replica of this number.
    Enter(usize, Passage),
    Dial(Request, Target),
    /// A connection that this process makes by itself.
    Probe {
        life: u32,
        request: RequestId,
        address: Name,
    },
    Finish {
        request: Request,
        pod: (ObjectName, u64),
        waited: Duration,
    },
}

impl World<'_> {
    pub(super) fn enter_gateway(&mut self, passage: &Passage) {
        // Nothing is routed to a pod before it is ready, and a scenario begins with ebb's start.
        if !self.process.has_been_ready && self.scene.now < Time::ZERO + STARTING {
            let enter = Event::Enter(self.replicas.current, passage.clone());
            return self.after(Duration::from_millis(1), enter);
        }
        let (function, token) = (passage.function.0.clone(), passage.token.clone());
        let workload =
            self.scene.api.get(Kind::Function, &function).map(|it| self.scene.workload_of(it));
        let request = Request {
            function: function.clone(),
            lasting: passage.lasting.0,
            began: self.scene.now,
            cold: workload.is_none_or(|workload| self.scene.endpoints(&workload).next().is_none()),
            call: (self.next_call(), self.process.life),
        };
        let id = request.call.0;
        self.call_as(id, Call::Forward { function, token, trace: None }, Caller::Gateway(request));
        if let Some(patience) = passage.hang_up_after {
            self.hang_up_after(id, patience.0);
        }
    }

    /// With no answer, ebb has died.
    pub(super) fn on_gateway_answer(&mut self, request: Request, answer: Option<Answer>) {
        match answer {
            Some(Answer::Target(target)) => {
                let cold = request.cold || target.cluster_wait.is_some();
                self.after_about(1, Event::Dial(Request { cold, ..request }, target));
            }
            Some(Answer::Failed(cause)) => {
                self.leave_gateway(&request, None, Some(&format!("{:?}", cause.reason)))
            }
            _ => self.leave_gateway(&request, None, Some("ebb is down")),
        }
    }

    pub(super) fn on_gateway(&mut self, event: Event) {
        if let Event::Dial(request, _) | Event::Finish { request, .. } = &event
            && !self.focus_life(request.call.1)
        {
            return self.leave_gateway(request, None, Some("ebb is down"));
        }
        match event {
            Event::Enter(replica, passage) => {
                self.focus(replica);
                self.enter_gateway(&passage);
            }
            Event::Probe { life, request, address } => {
                let outcome =
                    self.dial_pod(&address).map_or(Dialled::Refused, |_| Dialled::Accepted);
                self.tell_writer(Writer::Ebb(life), Input::Dialled { request, outcome });
            }
            Event::Dial(request, target) => {
                let id = request.call.0;
                let Some(pod) = self.dial_pod(&target.address) else {
                    return self.call_as(id, Call::Reroute, Caller::Gateway(request));
                };
                if target.scout {
                    self.tell(Input::Connected(id), None);
                }
                // A request that outlasts the scenario must not disturb the quiet after it.
                let (lasting, waited) =
                    (request.lasting.min(self.storm_left()), self.scene.now - request.began);
                self.after(lasting, Event::Finish { request, pod, waited });
            }
            Event::Finish { request, pod: (workload, pod), waited } => {
                let survived = self
                    .scene
                    .fleets
                    .get(&workload)
                    .is_some_and(|fleet| fleet.pods.iter().any(|it| it.id == pod));
                self.leave_gateway(
                    &request,
                    Some(waited),
                    (!survived).then_some("its pod went away"),
                );
                self.tell(Input::HangUp(request.call.0), None);
            }
        }
    }

    pub(super) fn dial_for_ebb(&mut self, request: RequestId, address: Name) {
        self.after_about(1, Event::Probe { life: self.process.life, request, address });
    }

    /// The pod that accepts the connection, if one does.
    fn dial_pod(&self, address: &str) -> Option<(ObjectName, u64)> {
        let now = self.scene.now;
        let Some((id, port)) = pod_at(address) else {
            let workload = workload_at(address.trim_end_matches(":80"));
            let pod = self.scene.endpoints(&workload).find(|pod| pod.listens(now, None))?.id;
            return Some((workload, pod));
        };
        let mut fleets = self.scene.fleets.iter();
        let found = fleets.find(|(_, fleet)| {
            fleet.pods.iter().any(|pod| pod.id == id && pod.listens(now, Some(port)))
        });
        found.map(|(workload, _)| (workload.clone(), id))
    }

    fn leave_gateway(
        &mut self,
        request: &Request,
        waited: Option<Duration>,
        failure: Option<&str>,
    ) {
        let waited = waited.unwrap_or(self.scene.now - request.began);
        self.observe(Fact::Visited {
            function: &request.function,
            waited,
            cold: request.cold,
            failure,
        });
    }
}
