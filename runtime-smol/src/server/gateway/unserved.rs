//! Describes a request to the core, and answers one that the core sends to no pod.

use std::net::IpAddr;

use bytes::Bytes;
use ebb_core::{Client, StartProgress};
use http::header::{ACCEPT, CACHE_CONTROL, USER_AGENT};
use http::request::Parts;
use http::{HeaderName, HeaderValue, Method, Response, StatusCode};
use http_body_util::Full;

use super::WaitingPage;
use super::failure::Failure;

/// This header marks an answer that ebb gives in place of a workload that is not up.
pub(super) const STATE: HeaderName = HeaderName::from_static("ebb-state");
const FETCH_MODE: HeaderName = HeaderName::from_static("sec-fetch-mode");

/// Why a request gets no answer from a pod.
pub(super) enum Unserved {
    Failed(Failure),
    Ignored(u16),
    Starting(Box<StartProgress>),
}

impl From<Failure> for Unserved {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl Unserved {
    pub(super) fn failure(&self) -> Option<Failure> {
        if let Self::Failed(failure) = *self { Some(failure) } else { None }
    }

    pub(super) fn into_response(
        self,
        page: &WaitingPage,
        of_failure: impl FnOnce(Failure) -> Response<Full<Bytes>>,
    ) -> Response<Full<Bytes>> {
        match self {
            Self::Failed(failure) => of_failure(failure),
            Self::Starting(progress) => page.respond(&progress),
            Self::Ignored(status) => {
                let mut response = Response::default();
                *response.status_mut() = StatusCode::from_u16(status).unwrap_or_default();
                let headers = [(STATE, "asleep"), (CACHE_CONTROL, "no-store")];
                response
                    .headers_mut()
                    .extend(headers.map(|(name, it)| (name, HeaderValue::from_static(it))));
                response
            }
        }
    }
}

/// `head` must have the path that the pod is to see.
pub(super) fn describe_client(address: IpAddr, head: &Parts) -> Client {
    let text = |name| head.headers.get(name).and_then(|value| value.to_str().ok());
    // Over plain HTTP a browser sends no Sec-Fetch-Mode.
    let is_navigation = head.method == Method::GET
        && text(ACCEPT).is_some_and(|accept| accept.contains("text/html"))
        && text(FETCH_MODE).is_none_or(|mode| mode == "navigate");
    let agent = text(USER_AGENT).unwrap_or_default();
    Client::new(address).with_request(head.method.as_str(), head.uri.path(), agent, is_navigation)
}
