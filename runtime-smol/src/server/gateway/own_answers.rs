//! The requests that the gateway answers without a function, other than those that fail.

use bytes::Bytes;
use ebb_core::{Answer, Call, Reason};
use http::header::{ACCEPT, HOST, LOCATION, VARY};
use http::request::Parts;
use http::uri::Authority;
use http::{Method, Request, Response, StatusCode};
use http_body_util::Full;

use super::Gateway;
use super::address::Addressee;
use super::failure::Failure;
use crate::net::headers::PROBES;

impl Gateway {
    /// Some load balancers check a backend only on the port that it serves. Under a function's own
    /// host these paths are the function's.
    pub(super) fn is_health_check<B>(&self, request: &Request<B>) -> bool {
        let path = request.uri().path();
        if !PROBES.contains(&path) {
            return false;
        }
        let in_header = || Authority::try_from(request.headers().get(HOST)?.as_bytes()).ok();
        let host = request.uri().authority().cloned().or_else(in_header);
        let host = host.as_ref().map_or("", Authority::host);
        self.addressing.as_ref().is_some_and(|addressing| addressing.find(host, path).is_err())
    }

    pub(super) async fn answer_health_check(&self, path: &str) -> Response<Full<Bytes>> {
        if path == "/readyz" && self.driver.call(Call::Ready).await != Answer::Done {
            return Failure::from(Reason::Unavailable).into_response();
        }
        Response::default()
    }
}

/// Sends a browser from `/namespace/name` to `/namespace/name/`, since the page's relative links
/// would otherwise lead out of the function. Other clients may not follow a redirect, and are served.
pub(super) fn redirect_to_folder(
    head: &Parts,
    addressee: &Addressee<'_>,
) -> Option<Response<Full<Bytes>>> {
    if addressee.prefix.is_empty() || addressee.rest.starts_with('/') {
        return None;
    }
    let wants_page = head.headers.get(ACCEPT)?.to_str().ok()?.contains("text/html");
    if !wants_page || !matches!(head.method, Method::GET | Method::HEAD) {
        return None;
    }
    // A relative location also holds behind a proxy that adds a prefix of its own.
    let location = format!("./{}/{}", addressee.function.name, addressee.rest);
    let response = Response::builder().status(StatusCode::PERMANENT_REDIRECT);
    response.header(LOCATION, location).header(VARY, "accept").body(Full::default()).ok()
}
