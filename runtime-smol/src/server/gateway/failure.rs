//! The error responses that the gateway gives when it cannot get an answer from a pod.

use bytes::Bytes;
use ebb_core::Reason;
use http::header::{CACHE_CONTROL, CONNECTION, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use http::{HeaderValue, Response, StatusCode};
use http_body_util::Full;

/// An answer of the gateway's own. Anyone may get it, so its words are fixed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Failure {
    pub(super) status: StatusCode,
    pub(super) line: &'static str,
}

impl Failure {
    pub(super) const NO_SUCH_FUNCTION: Self =
        Self::new(StatusCode::NOT_FOUND, "no such function\n");
    pub(super) const AMBIGUOUS_HOST: Self = Self::new(
        StatusCode::BAD_REQUEST,
        "that host could name more than one function; call it by path\n",
    );
    pub(super) const BAD_HOST: Self =
        Self::new(StatusCode::BAD_REQUEST, "the request must have one well-formed host\n");
    pub(super) const BAD_BODY: Self =
        Self::new(StatusCode::BAD_REQUEST, "the request's body is cut short or ill-formed\n");
    pub(super) const UNSUPPORTED: Self = Self::new(
        StatusCode::NOT_IMPLEMENTED,
        "CONNECT, and transfer codings other than chunked, are not supported\n",
    );
    pub(super) const SLOW_CLIENT: Self =
        Self::new(StatusCode::REQUEST_TIMEOUT, "the request's body has stalled\n");
    pub(super) const SLOW_FUNCTION: Self =
        Self::new(StatusCode::GATEWAY_TIMEOUT, "the function did not answer in time\n");
    pub(super) const BROKEN: Self =
        Self::new(StatusCode::BAD_GATEWAY, "the function gave no valid answer\n");
    pub(super) const FULL: Self = Self::unavailable("too many requests are open\n");

    pub(super) const NO_WORKLOAD: Self = Self::unavailable("this Service has no workload\n");
    pub(super) const OUT_OF_SERVICE: Self =
        Self::unavailable("the gateway is starting, stopping or cut off\n");
    pub(super) const EXHAUSTED: Self =
        Self::unavailable("the gateway has no descriptor, port or memory for another connection\n");

    const fn new(status: StatusCode, line: &'static str) -> Self {
        Self { status, line }
    }

    const fn unavailable(line: &'static str) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, line)
    }

    /// The name in any other failure is the client's own word, and must not become a label.
    pub(super) fn has_function(self) -> bool {
        matches!(self.status.as_u16(), 401 | 408 | 502 | 504)
    }

    /// The clients of a managed Service know nothing of functions or of a gateway.
    pub(super) fn into_service_response(self) -> Response<Full<Bytes>> {
        let line = self.line.replace("the function", "the workload").replace("the gateway", "ebb");
        self.into_response().map(|_| line.into())
    }

    pub(super) fn into_response(self) -> Response<Full<Bytes>> {
        let mut response = Response::new(Full::from(self.line));
        *response.status_mut() = self.status;
        let extra = match self.status {
            StatusCode::SERVICE_UNAVAILABLE => Some((RETRY_AFTER, "1")),
            StatusCode::UNAUTHORIZED => Some((WWW_AUTHENTICATE, "Bearer")),
            _ => None,
        };
        let headers = [(CONTENT_TYPE, "text/plain; charset=utf-8"), (CACHE_CONTROL, "no-store")];
        // The client's next connection may reach a replica that can serve it.
        let close = (self == Self::OUT_OF_SERVICE).then_some((CONNECTION, "close"));
        let headers = headers.into_iter().chain(extra).chain(close);
        response
            .headers_mut()
            .extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
        response
    }
}

impl From<Reason> for Failure {
    fn from(reason: Reason) -> Self {
        match reason {
            Reason::NotFound => Self::NO_SUCH_FUNCTION,
            Reason::Unauthorized => {
                Self::new(StatusCode::UNAUTHORIZED, "this function needs its bearer token\n")
            }
            Reason::Overloaded => Self::FULL,
            Reason::Unavailable => Self::OUT_OF_SERVICE,
            Reason::StartTimedOut | Reason::ProbeFailing => {
                Self::new(StatusCode::GATEWAY_TIMEOUT, "the function did not start in time\n")
            }
            Reason::Unschedulable => {
                Self::unavailable("the cluster has no room for the function\n")
            }
            Reason::NotListening => Self::new(
                StatusCode::GATEWAY_TIMEOUT,
                "the function accepts no connection on its port\n",
            ),
            Reason::ImagePullFailed => Self::unavailable("the function's image cannot be pulled\n"),
            Reason::SwitchedOff => {
                Self::unavailable("the workload is scaled to zero, and stays off\n")
            }
            Reason::CrashLoop => Self::unavailable("the function keeps exiting\n"),
            Reason::RequestRefused | Reason::PodsRefused => {
                Self::unavailable("the cluster refuses to start the function\n")
            }
            _ => Self::unavailable("the function is misconfigured, and cannot start\n"),
        }
    }
}
