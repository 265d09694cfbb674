//! Gives each request on the API's port to its route, and counts and logs the outcome.

use std::rc::Rc;

use ebb_core::api::Name;
use ebb_core::{Answer, Call};
use http::request::Parts;
use http::{Method, StatusCode};
use hyper::body::Incoming;

use super::body::Bodies;
use super::reply::{Refusal, Reply, text};
use super::{FissionExecutor, Guard, admission, peer, v1, v2};
use crate::clients::peers;
use crate::net::headers::{PROBES, announce_close, trace_id};
use crate::server::driver::Driver;
use crate::server::gateway::Addressing;
use crate::server::listener::{Purpose, Slot};
use crate::telemetry::{Metrics, Shed};

const METHODS: [&str; 6] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"];

pub(crate) struct Routes {
    driver: Rc<Driver>,
    guard: Guard,
    /// Absent if there is no gateway.
    addressing: Option<Addressing>,
    pub(crate) fission_executor: Option<FissionExecutor>,
    bodies: Bodies,
    /// Apart from the rest, so that no stranger's upload can keep a follower's report out.
    peers_bodies: Bodies,
    metrics: Rc<Metrics>,
}

impl Routes {
    pub(crate) fn new(
        driver: Rc<Driver>,
        guard: Guard,
        addressing: Option<Addressing>,
        fission_executor: Option<FissionExecutor>,
        metrics: Rc<Metrics>,
    ) -> Self {
        let (bodies, peers_bodies) = Default::default();
        Self { driver, guard, addressing, fission_executor, bodies, peers_bodies, metrics }
    }

    pub(crate) async fn api(
        self: Rc<Self>,
        request: http::Request<Incoming>,
        slot: Rc<Slot>,
    ) -> Reply {
        let (head, body) = request.into_parts();
        let path = head.uri.path();
        let v1_route = v1::Route::of(&head.uri);
        let fixed = PROBES
            .iter()
            .chain(&v2::ROUTES)
            .chain([&peers::ROUTE])
            .copied()
            .find(|route| *route == path);
        let route = fixed.or(v1_route.as_ref().map(v1::Route::pattern)).unwrap_or("unknown");
        let method = METHODS.into_iter().find(|method| *method == head.method).unwrap_or("OTHER");
        let timer = self.metrics.time_http(route, method);
        let trace_id = trace_id(&head.headers);

        let is_v1 = path == "/v1" || path.starts_with("/v1/");
        let result = if PROBES.contains(&path) {
            self.probe(&head).await
        } else if path == peers::ROUTE {
            peer::serve(&self.driver, &self.peers_bodies, &slot, &head, body).await
        } else if is_v1 {
            self.v1(v1_route, &slot, &head, body, trace_id.clone()).await
        } else {
            self.v2(&slot, &head, body, trace_id.clone()).await
        };
        let trace_id = trace_id.as_deref();
        let mut reply = match result {
            Ok(reply) => {
                tracing::debug!(route, trace_id, "answered");
                reply
            }
            Err(refusal) => {
                let status = refusal.status.as_u16();
                if refusal.status == StatusCode::TOO_MANY_REQUESTS {
                    self.metrics.api_overload.count(Shed::Request, &refusal.detail);
                } else if route == v2::GET_SERVICE || refusal.status == StatusCode::UNAUTHORIZED {
                    tracing::info!(route, status, trace_id, "refused: {}", refusal.detail);
                } else {
                    tracing::debug!(route, status, trace_id, "refused: {}", refusal.detail);
                }
                if is_v1 { refusal.into_problem() } else { refusal.into_text() }
            }
        };
        let status = reply.status().as_u16();
        let is_of_leases = route.starts_with("/v1/leases/") || route.starts_with("/v1/call/");
        if is_of_leases && let Some(spans) = self.driver.spans() {
            spans.on_lease_call(&head.headers, (method, route), status, timer.elapsed());
        }
        timer.answered(status);
        if self.driver.is_stopping() {
            announce_close(&mut reply);
        }
        reply
    }

    async fn probe(&self, head: &Parts) -> Result<Reply, Refusal> {
        if !matches!(head.method, Method::GET | Method::HEAD) {
            return Err(Refusal::wrong_method("GET"));
        }
        // The core shares this thread, so any answer shows that it is not stuck.
        let answer = if head.uri.path() == "/readyz" {
            self.driver.call(Call::Ready).await
        } else {
            Answer::Done
        };
        match answer {
            Answer::Done => Ok(text(StatusCode::OK, "")),
            other => Err(other.into()),
        }
    }

    async fn v1(
        &self,
        route: Option<v1::Route>,
        slot: &Rc<Slot>,
        head: &Parts,
        body: Incoming,
        trace: Option<Name>,
    ) -> Result<Reply, Refusal> {
        let nonce = self
            .guard
            .admit_v1(head, route.as_ref().and_then(|route| route.own_lease(&head.method)))?;
        let route = route.ok_or_else(|| {
            Refusal::new(StatusCode::NOT_FOUND, "no such route; try /v1/functions or /v1/leases")
        })?;
        let body = self.bodies.read(body).await?;
        let _busy = admission::claim(&self.driver, slot, route.purpose())?;
        self.driver.spans().inspect(|spans| spans.note_caller(&head.headers));
        route
            .serve(
                &self.driver,
                &self.guard,
                self.addressing.as_ref(),
                v1::Admitted { head, body, nonce, trace },
            )
            .await
    }

    async fn v2(
        &self,
        slot: &Rc<Slot>,
        head: &Parts,
        body: Incoming,
        trace_id: Option<Name>,
    ) -> Result<Reply, Refusal> {
        let claim = self.guard.admit_v2(head)?;
        let body = self.bodies.read(body).await?;
        self.driver.spans().inspect(|spans| spans.note_caller(&head.headers));
        self.guard.verify(claim, &body)?;
        let _busy = admission::claim(&self.driver, slot, Purpose::Other)?;
        let executor = v2::Executor {
            driver: &self.driver,
            guard: &self.guard,
            fission_executor: self.fission_executor.as_ref(),
        };
        executor.serve(head, body, trace_id).await
    }
}
