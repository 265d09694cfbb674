//! The protocol that Fission's router speaks to its executor.

use std::rc::Rc;

use ebb_core::api::Name;
use ebb_core::{Answer, Reason, RouterError, RouterRequest};
use http::StatusCode;
use http::request::Parts;

use super::reply::{Refusal, Reply, text};
use super::{FissionExecutor, Guard};
use crate::server::driver::Driver;

pub(super) const GET_SERVICE: &str = "/v2/getServiceForFunction";
const TAP_SERVICES: &str = "/v2/tapServices";
const TAP_SERVICE: &str = "/v2/tapService";
const UNTAP_SERVICE: &str = "/v2/unTapService";
const ENSURE_CAPACITY: &str = "/v2/ensureCapacity";
const DEBUG_INFO: &str = "/v2/debugInfo";
pub(super) const ROUTES: [&str; 6] =
    [GET_SERVICE, TAP_SERVICES, TAP_SERVICE, UNTAP_SERVICE, ENSURE_CAPACITY, DEBUG_INFO];

/// What `/v2` is served with.
pub(super) struct Executor<'a> {
    pub(super) driver: &'a Rc<Driver>,
    pub(super) guard: &'a Guard,
    pub(super) fission_executor: Option<&'a FissionExecutor>,
}

impl Executor<'_> {
    pub(super) async fn serve(
        &self,
        head: &Parts,
        body: Vec<u8>,
        trace: Option<Name>,
    ) -> Result<Reply, Refusal> {
        match (head.uri.path(), head.method.as_str(), self.fission_executor) {
            (GET_SERVICE, "POST", _) => self.address(head, body, trace).await,
            (TAP_SERVICES, "POST", _) => self.tap(head, &body).await,
            (UNTAP_SERVICE | ENSURE_CAPACITY, "POST", Some(fission_executor))
            | (DEBUG_INFO, "GET", Some(fission_executor)) => {
                fission_executor.forward(head, body).await
            }
            (TAP_SERVICE, "POST", _) | (DEBUG_INFO, "GET", _) => Ok(text(StatusCode::OK, "")),
            (UNTAP_SERVICE, "POST", _) => {
                Err(Refusal::bad_request("only poolmgr functions are untapped, and ebb runs none"))
            }
            // On a 404 the router falls back to asking for an address.
            (ENSURE_CAPACITY, "POST", _) => {
                Err(Refusal::new(StatusCode::NOT_FOUND, "ebb runs no poolmgr functions"))
            }
            (DEBUG_INFO, ..) => Err(Refusal::wrong_method("GET")),
            (path, ..) if ROUTES.contains(&path) => Err(Refusal::wrong_method("POST")),
            _ => Err(Refusal::new(StatusCode::NOT_FOUND, "no such route")),
        }
    }

    async fn address(
        &self,
        head: &Parts,
        body: Vec<u8>,
        trace: Option<Name>,
    ) -> Result<Reply, Refusal> {
        let RouterRequest { call, for_other_executor, .. } = RouterRequest::address(body, trace)?;
        let Some(call) = call else {
            return self
                .fission_executor
                .ok_or_else(other_executor)?
                .forward(head, for_other_executor.unwrap_or_default())
                .await;
        };
        match self.driver.call(call).await {
            Answer::Address(address) => Ok(text(StatusCode::OK, address.to_string())),
            other => Err(other.into()),
        }
    }

    /// Neither executor's part of a batch waits for the other's.
    async fn tap(&self, head: &Parts, body: &[u8]) -> Result<Reply, Refusal> {
        let RouterRequest { call, for_other_executor, .. } = RouterRequest::taps(body)?;
        let passed_on = async {
            let Some(body) = for_other_executor else { return Ok(text(StatusCode::OK, "")) };
            let mut head = head.clone();
            self.guard.sign(&mut head, &body);
            self.fission_executor.ok_or_else(other_executor)?.forward(&head, body).await
        };
        let Some(call) = call else { return passed_on.await };
        match smol::future::zip(self.driver.call(call), passed_on).await {
            (Answer::Done, theirs) => theirs,
            // The router tries again only after a 5xx, so an unknown address must not hide one.
            (Answer::Failed(cause), theirs)
                if cause.reason == Reason::NotFound
                    && !theirs.as_ref().is_ok_and(|it| it.status().is_success()) =>
            {
                theirs
            }
            (failure, _) => Err(failure.into()),
        }
    }
}

/// Routers do not retry a 501.
fn other_executor() -> Refusal {
    Refusal::new(
        StatusCode::NOT_IMPLEMENTED,
        "ebb runs only functions of executor type `container`; see --forward-to",
    )
}

impl From<RouterError> for Refusal {
    fn from(error: RouterError) -> Self {
        match error {
            RouterError::Malformed(why) => Self::bad_request(why),
            RouterError::Unsupported(why) => Self::new(StatusCode::NOT_IMPLEMENTED, why),
            other => Self::bad_request(format!("{other:?}")),
        }
    }
}
