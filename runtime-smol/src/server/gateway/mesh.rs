//! Recognises the error response in which an Envoy sidecar says that it could not deliver a request.
//!
//! A sidecar accepts every connection, so behind one this is what a refused connection looks like.

use bytes::Bytes;
use http::header::SERVER;
use http::{Response, StatusCode};
use hyper::body::{Body, Incoming};

const ERROR_BYTES_MAX: u64 = 512;

/// Whether the body is worth reading whole, to find out.
pub(super) fn may_be_envoy_error(response: &Response<Incoming>) -> bool {
    let header = |name| response.headers().get(name).map_or(&[][..], |value| value.as_bytes());
    let unavailable =
        response.status() == StatusCode::SERVICE_UNAVAILABLE || header("grpc-status") == b"14";
    unavailable
        && header(SERVER.as_str()).ends_with(b"envoy")
        && response.body().size_hint().upper().is_some_and(|bytes| bytes <= ERROR_BYTES_MAX)
}

/// Envoy has other reasons for a 503, but after those the pod may have seen the request.
pub(super) fn was_undelivered(response: &Response<Bytes>) -> bool {
    let in_grpc = response.headers().get("grpc-message").map(|value| value.as_bytes());
    let words = percent_encoding::percent_decode(in_grpc.unwrap_or(response.body()));
    let words = words.decode_utf8_lossy();
    let never_connected =
        words.contains("connection failure") || words.contains("connection timeout");
    words.starts_with("no healthy upstream")
        || (words.starts_with("upstream connect error") && never_connected)
}
