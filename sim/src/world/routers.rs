//! Fission's routers, and the end users behind them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use ebb_core::api::{Kind, Name, ObjectName, Version};
use ebb_core::{Answer, Call, Reason, Time};

use super::{Caller, World, workload_at};
use crate::fact::Fact;
use crate::scenario;

const ADDRESS_TTL: Duration = Duration::from_secs(60);
const TAP_SECONDS: u64 = 5;
const CALL_ATTEMPTS: u32 = 5;
const DIAL_ATTEMPTS: u32 = 10;
const FIRST_DIAL_PAUSE: Duration = Duration::from_millis(50);

#[derive(Default)]
pub(super) struct Router {
    cache: BTreeMap<ObjectName, Cached>,
    /// Requests that miss the cache together share one call.
    asking: BTreeMap<ObjectName, Asking>,
    taps: BTreeSet<Name>,
}

struct Cached {
    address: Name,
    workload: ObjectName,
    /// Of the Function. Any write to it empties the cache.
    version: Version,
    until: Time,
}

struct Asking {
    visits: Vec<Visit>,
    version: Version,
    attempts: u32,
    deadline: Option<Time>,
}

pub(super) struct Visit {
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
    Dial(Visit, ObjectName, u32),
    Finish { visit: Visit, workload: ObjectName, pod: u64, waited: Duration },
    FlushTaps(usize),
    SendTaps(Vec<Name>, u32),
}

impl World<'_> {
    pub(super) fn on_router(&mut self, event: Event) {
        match event {
            Event::AskAgain(router, function) => self.ask(router, function),
            Event::Dial(visit, workload, attempt) => self.dial(visit, workload, attempt),
            Event::Finish { visit, workload, pod, waited } => {
                let survived = self
                    .scene
                    .fleets
                    .get(&workload)
                    .is_some_and(|fleet| fleet.pods.iter().any(|it| it.id == pod));
                self.finish(visit, waited, (!survived).then_some("its pod went away"));
            }
            Event::FlushTaps(router) => {
                let addresses = std::mem::take(&mut self.routers[router].taps);
                self.send_taps(addresses.into_iter().collect(), 1);
            }
            Event::SendTaps(addresses, attempt) => self.send_taps(addresses, attempt),
        }
    }

    pub(super) fn request(&mut self, request: &scenario::Visit) {
        let (now, function) = (self.scene.now, request.function.0.clone());
        let router =
            if self.routers.len() == 1 { 0 } else { self.random.usize(..self.routers.len()) };
        let mut visit = Visit {
            function: function.clone(),
            router,
            began: now,
            lasting: request.lasting.0,
            cold: false,
            tap: None,
        };
        let Some(object) = self.scene.api.get(Kind::Function, &function) else {
            return self.finish(visit, Duration::ZERO, Some("no such function"));
        };
        let version = object.metadata.resource_version;
        let cached =
            self.routers[router].cache.get(&function).filter(|cached| cached.version == version);
        let workload =
            cached.map_or_else(|| self.scene.workload_of(object), |cached| cached.workload.clone());
        visit.cold = self.scene.endpoints(&workload).next().is_none();
        if let Some(cached) = cached.filter(|cached| {
            cached.until > now && !(visit.cold && self.scenario.world.endpoint_slices)
        }) {
            visit.tap = Some(cached.address.clone());
            return self.dial(visit, workload, 1);
        }
        let deadline = object.spec["functionTimeout"]
            .as_u64()
            .filter(|&seconds| seconds > 0)
            .map(|seconds| now + Duration::from_secs(seconds));
        let asking = self.routers[router].asking.entry(function.clone()).or_insert(Asking {
            visits: Vec::new(),
            version,
            attempts: 0,
            deadline,
        });
        asking.visits.push(visit);
        if asking.attempts == 0 {
            self.ask(router, function);
        }
    }

    /// One tap, at once.
    pub(super) fn tap(&mut self, function: &ObjectName) {
        let workload = self.resolve(Kind::Service, function);
        self.call(
            Call::Tap(vec![format!("{}.{}", workload.name, workload.namespace).into()]),
            Caller::Direct,
        );
    }

    fn ask(&mut self, router: usize, function: ObjectName) {
        let Some(asking) = self.routers[router].asking.get_mut(&function) else { return };
        asking.attempts += 1;
        let patience = asking.deadline.map(|deadline| deadline - self.scene.now);
        self.focus_any();
        self.ask_address(&function, Caller::Router(router, function.clone()), patience);
    }

    pub(super) fn on_taps_answer(
        &mut self,
        addresses: Vec<Name>,
        attempt: u32,
        answer: Option<&Answer>,
    ) {
        if is_retried(answer) && attempt < CALL_ATTEMPTS {
            self.after(call_pause(attempt), Event::SendTaps(addresses, attempt + 1));
        }
    }

    pub(super) fn on_answer(
        &mut self,
        router: usize,
        function: ObjectName,
        answer: Option<Answer>,
    ) {
        let Router { cache, asking, .. } = &mut self.routers[router];
        match (answer, asking.get(&function).map_or(CALL_ATTEMPTS, |asking| asking.attempts)) {
            (Some(Answer::Address(address)), _) => {
                let Some(Asking { visits, version, .. }) = asking.remove(&function) else { return };
                let workload = workload_at(&address);
                cache.insert(
                    function,
                    Cached {
                        address,
                        workload: workload.clone(),
                        version,
                        until: self.scene.now + ADDRESS_TTL,
                    },
                );
                visits.into_iter().for_each(|visit| self.dial(visit, workload.clone(), 1));
            }
            (answer, attempts) if is_retried(answer.as_ref()) && attempts < CALL_ATTEMPTS => {
                self.after(call_pause(attempts), Event::AskAgain(router, function));
            }
            (Some(Answer::Failed(cause)), _) => {
                self.fail_all(router, &function, &format!("{:?}", cause.reason))
            }
            _ => self.fail_all(router, &function, "ebb is down"),
        }
    }

    pub(super) fn fail_all(&mut self, router: usize, function: &ObjectName, why: &str) {
        for visit in self.routers[router]
            .asking
            .remove(function)
            .into_iter()
            .flat_map(|asking| asking.visits)
        {
            let waited = self.scene.now - visit.began;
            self.finish(visit, waited, Some(why));
        }
    }

    /// A refused connection is retried, but does not empty the cache.
    fn dial(&mut self, visit: Visit, workload: ObjectName, attempt: u32) {
        let waited = self.scene.now - visit.began;
        let pod = self.scene.endpoints(&workload).next().map(|pod| pod.id);
        match pod {
            Some(_) if visit.lasting.is_zero() => self.finish(visit, waited, None),
            Some(pod) => self.after(visit.lasting, Event::Finish { visit, workload, pod, waited }),
            None if attempt < DIAL_ATTEMPTS => self.after(
                FIRST_DIAL_PAUSE * (1 << (attempt - 1)),
                Event::Dial(visit, workload, attempt + 1),
            ),
            None => self.finish(visit, waited, Some("no pod was behind the address")),
        }
    }

    fn finish(&mut self, visit: Visit, waited: Duration, failure: Option<&str>) {
        self.observe(Fact::Visited {
            function: &visit.function,
            waited,
            cold: visit.cold,
            failure,
        });
        let Some(address) = visit.tap else { return };
        if self.routers[visit.router].taps.is_empty() {
            let batch = self.scene.api.clock / TAP_SECONDS + 1;
            self.agenda.add(
                Time::ZERO + Duration::from_secs(batch * TAP_SECONDS),
                Event::FlushTaps(visit.router),
            );
        }
        self.routers[visit.router].taps.insert(address);
    }

    fn send_taps(&mut self, addresses: Vec<Name>, attempt: u32) {
        // A request that outlasts the scenario must not disturb the quiet after it.
        if !self.script.ended {
            self.focus_any();
            self.call(Call::Tap(addresses.clone()), Caller::Taps { addresses, attempt });
        }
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
