//! The headers and paths that both the API and the gateway know.

use ebb_core::api::Name;
use http::{HeaderMap, HeaderName, HeaderValue};

pub(crate) const PROBES: [&str; 2] = ["/healthz", "/readyz"];
/// This header stands in for `Authorization`, which the API server's proxy keeps for itself.
pub(crate) const PROXIED_AUTHORIZATION: &str = "ebb-authorization";

const TRACE_ID_BYTES_MAX: usize = 128;

static TRACEPARENT: HeaderName = HeaderName::from_static("traceparent");
static ID_HEADERS: [HeaderName; 4] = [
    HeaderName::from_static("x-fission-request-id"),
    HeaderName::from_static("x-request-id"),
    HeaderName::from_static("x-trace-id"),
    HeaderName::from_static("traceid"),
];

/// The caller's trace id, if it sent one that is safe to log.
pub(crate) fn trace_id(headers: &HeaderMap) -> Option<Name> {
    let header = |name| headers.get(name)?.to_str().ok();
    let w3c = header(&TRACEPARENT).and_then(|parent| parent.split('-').nth(1));
    let id = w3c.or_else(|| ID_HEADERS.iter().find_map(header))?;
    let plain = id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.:".contains(&byte));
    (plain && (1..=TRACE_ID_BYTES_MAX).contains(&id.len())).then(|| id.into())
}

pub(crate) fn bearer_token(credentials: &HeaderValue) -> Option<&[u8]> {
    let (scheme, token) = credentials.as_bytes().split_at_checked(7)?;
    scheme.eq_ignore_ascii_case(b"bearer ").then(|| token.trim_ascii())
}

/// Says that the connection closes after this response. To close it unannounced would lose a request
/// that is on its way.
pub(crate) fn announce_close<B>(response: &mut http::Response<B>) {
    if !response.status().is_informational() {
        response.headers_mut().insert(http::header::CONNECTION, HeaderValue::from_static("close"));
    }
}
