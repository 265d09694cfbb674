//! Fission's routers, and the end users behind them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use ebb_core::api::{Kind, Name, ObjectName, Version};
use ebb_core::{Answer, Call, Reason, Time};

use super::ebb::Process;
use super::kubernetes::users;
use super::{Caller, Context, Replicas};
use crate::model::fact::Fact;
use crate::model::workload_at;
use crate::scenario;

const ADDRESS_TTL: Duration = Duration::from_secs(60);
const TAP_SECONDS: u64 = 5;
const CALL_ATTEMPTS: u32 = 5;
const DIAL_ATTEMPTS: u32 = 10;
const FIRST_DIAL_PAUSE: Duration = Duration::from_millis(50);

pub(super) struct Routers(Vec<Router>);

#[derive(Default)]
struct Router {
    cache: BTreeMap<ObjectName, Cached>,
    /// Requests that miss the cache together share one call.
    asking: BTreeMap<ObjectName, Asking>,
    taps: BTreeSet<Name>,
}

struct Cached {
    address: Name,
    workload: ObjectName,
    /// The version of the Function. Any write to it empties the cache.
    version: Version,
    until: Time,
}

struct Asking {
    requests: Vec<UserRequest>,
    version: Version,
    attempts: u32,
    deadline: Option<Time>,
}

pub(super) struct UserRequest {
    function: ObjectName,
    router: usize,
    began: Time,
    lasting: Duration,
    /// No pod could take it when it arrived.
    cold: bool,
    /// The address, if it came from the cache. Only then does the router tap.
    tap: Option<Name>,
}

pub(super) enum Event {
    AskAgain(usize, ObjectName),
    Dial(UserRequest, ObjectName, u32),
    Finish { request: UserRequest, workload: ObjectName, pod: u64, waited: Duration },
    FlushTaps(usize),
    SendTaps(Vec<Name>, u32),
}

impl Routers {
    pub(super) fn new(count: usize) -> Self {
        Self((0..count).map(|_| Router::default()).collect())
    }

    pub(super) fn on_event(&mut self, cx: &mut Context<'_>, replicas: &mut Replicas, event: Event) {
        match event {
            Event::AskAgain(router, function) => self.ask(cx, replicas, router, function),
            Event::Dial(request, workload, attempt) => self.dial(cx, request, workload, attempt),
            Event::Finish { request, workload, pod, waited } => {
                let failure =
                    if cx.model.has_pod(&workload, pod) { None } else { Some("its pod went away") };
                self.finish(cx, request, waited, failure);
            }
            Event::FlushTaps(router) => {
                let addresses = std::mem::take(&mut self.0[router].taps);
                send_taps(cx, replicas, addresses.into_iter().collect(), 1);
            }
            Event::SendTaps(addresses, attempt) => send_taps(cx, replicas, addresses, attempt),
        }
    }

    pub(super) fn send_request(
        &mut self,
        cx: &mut Context<'_>,
        replicas: &mut Replicas,
        wanted: &scenario::RouterRequest,
    ) {
        let now = cx.model.now;
        let function = wanted.function.0.clone();
        let router = if self.0.len() == 1 { 0 } else { cx.random.usize(..self.0.len()) };
        let mut request = UserRequest {
            function: function.clone(),
            router,
            began: now,
            lasting: wanted.lasting.0,
            cold: false,
            tap: None,
        };
        let Some(object) = cx.model.api.get(Kind::Function, &function) else {
            return self.finish(cx, request, Duration::ZERO, Some("no such function"));
        };
        let version = object.metadata.resource_version;
        let cached = self.0[router].cache.get(&function).filter(|cached| cached.version == version);
        let workload =
            cached.map_or_else(|| cx.model.workload_of(object), |cached| cached.workload.clone());
        request.cold = cx.model.endpoints(&workload).next().is_none();
        if let Some(cached) = cached.filter(|cached| {
            cached.until > now && !(request.cold && cx.scenario.world.endpoint_slices)
        }) {
            request.tap = Some(cached.address.clone());
            return self.dial(cx, request, workload, 1);
        }
        let deadline = object.spec["functionTimeout"]
            .as_u64()
            .filter(|&seconds| seconds > 0)
            .map(|seconds| now + Duration::from_secs(seconds));
        let asking = self.0[router].asking.entry(function.clone()).or_insert(Asking {
            requests: Vec::new(),
            version,
            attempts: 0,
            deadline,
        });
        asking.requests.push(request);
        if asking.attempts == 0 {
            self.ask(cx, replicas, router, function);
        }
    }

    fn ask(
        &mut self,
        cx: &mut Context<'_>,
        replicas: &mut Replicas,
        router: usize,
        function: ObjectName,
    ) {
        let Some(asking) = self.0[router].asking.get_mut(&function) else { return };
        asking.attempts += 1;
        let patience = asking.deadline.map(|deadline| deadline - cx.model.now);
        replicas.any(cx).ask_address(
            cx,
            &function,
            Caller::Router(router, function.clone()),
            patience,
        );
    }

    pub(super) fn on_answer(
        &mut self,
        cx: &mut Context<'_>,
        router: usize,
        function: ObjectName,
        answer: Option<Answer>,
    ) {
        let Router { cache, asking, .. } = &mut self.0[router];
        match (answer, asking.get(&function).map_or(CALL_ATTEMPTS, |asking| asking.attempts)) {
            (Some(Answer::Address(address)), _) => {
                let Some(Asking { requests, version, .. }) = asking.remove(&function) else {
                    return;
                };
                let workload = workload_at(&address);
                cache.insert(
                    function,
                    Cached {
                        address,
                        workload: workload.clone(),
                        version,
                        until: cx.model.now + ADDRESS_TTL,
                    },
                );
                requests
                    .into_iter()
                    .for_each(|request| self.dial(cx, request, workload.clone(), 1));
            }
            (answer, attempts) if is_retried(answer.as_ref()) && attempts < CALL_ATTEMPTS => {
                cx.after(call_pause(attempts), Event::AskAgain(router, function));
            }
            (Some(Answer::Failed(cause)), _) => {
                self.fail_all(cx, router, &function, &format!("{:?}", cause.reason))
            }
            _ => self.fail_all(cx, router, &function, "ebb is down"),
        }
    }

    pub(super) fn fail_all(
        &mut self,
        cx: &mut Context<'_>,
        router: usize,
        function: &ObjectName,
        why: &str,
    ) {
        for request in
            self.0[router].asking.remove(function).into_iter().flat_map(|asking| asking.requests)
        {
            let waited = cx.model.now - request.began;
            self.finish(cx, request, waited, Some(why));
        }
    }

    /// A refused connection is retried, but does not empty the cache.
    fn dial(
        &mut self,
        cx: &mut Context<'_>,
        request: UserRequest,
        workload: ObjectName,
        attempt: u32,
    ) {
        let waited = cx.model.now - request.began;
        let pod = cx.model.endpoints(&workload).next().map(|pod| pod.id);
        match pod {
            Some(_) if request.lasting.is_zero() => self.finish(cx, request, waited, None),
            Some(pod) => {
                cx.after(request.lasting, Event::Finish { request, workload, pod, waited })
            }
            None if attempt < DIAL_ATTEMPTS => cx.after(
                FIRST_DIAL_PAUSE * (1 << (attempt - 1)),
                Event::Dial(request, workload, attempt + 1),
            ),
            None => self.finish(cx, request, waited, Some("no pod was behind the address")),
        }
    }

    fn finish(
        &mut self,
        cx: &mut Context<'_>,
        request: UserRequest,
        waited: Duration,
        failure: Option<&str>,
    ) {
        cx.observe(Fact::RequestEnded {
            function: &request.function,
            waited,
            cold: request.cold,
            failure,
        });
        let Some(address) = request.tap else { return };
        if self.0[request.router].taps.is_empty() {
            let batch = cx.model.api.clock / TAP_SECONDS + 1;
            cx.agenda.add(
                Time::ZERO + Duration::from_secs(batch * TAP_SECONDS),
                Event::FlushTaps(request.router),
            );
        }
        self.0[request.router].taps.insert(address);
    }
}

/// Whether the answer's HTTP status is one that routers retry.
fn is_retried(answer: Option<&Answer>) -> bool {
    match answer {
        Some(Answer::Failed(cause)) => {
            matches!(
                cause.reason,
                Reason::Overloaded | Reason::Unavailable | Reason::StartTimedOut | Reason::NoLeader
            )
        }
        other => other.is_none(),
    }
}

fn call_pause(attempt: u32) -> Duration {
    Duration::from_secs(1 << (attempt - 1))
}

/// Sends one tap at once, as a step of the scenario.
pub(super) fn tap(cx: &mut Context<'_>, process: &mut Process, function: &ObjectName) {
    let workload = users::resolve(cx, Kind::Service, function);
    process.call(
        cx,
        Call::Tap(vec![format!("{}.{}", workload.name, workload.namespace).into()]),
        Caller::Direct,
    );
}

pub(super) fn on_taps_answer(
    cx: &mut Context<'_>,
    addresses: Vec<Name>,
    attempt: u32,
    answer: Option<&Answer>,
) {
    if is_retried(answer) && attempt < CALL_ATTEMPTS {
        cx.after(call_pause(attempt), Event::SendTaps(addresses, attempt + 1));
    }
}

fn send_taps(cx: &mut Context<'_>, replicas: &mut Replicas, addresses: Vec<Name>, attempt: u32) {
    // A request that outlasts the scenario must not disturb the quiet time after it.
    if !cx.storm_is_over {
        replicas.any(cx).call(
            cx,
            Call::Tap(addresses.clone()),
            Caller::Taps { addresses, attempt },
        );
    }
}
