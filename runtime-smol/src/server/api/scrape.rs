//! Serves `/metrics`.

use std::convert::Infallible;
use std::rc::Rc;

use bytes::Bytes;
use http::header::CONNECTION;
use http::{HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::{Either, Full, StreamBody};
use hyper::body::{Body, Frame, Incoming};
use smol::stream::{self, StreamExt};

use super::reply::{Refusal, reply};
use crate::server::driver::Driver;
use crate::server::listener::Slot;
use crate::telemetry::Metrics;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub(crate) async fn scrape(
    metrics: Rc<Metrics>,
    driver: Rc<Driver>,
    request: Request<Incoming>,
    slot: Rc<Slot>,
) -> Response<Either<impl Body<Data = Bytes, Error = Infallible>, Full<Bytes>>> {
    let refusal = match (request.uri().path(), request.method()) {
        ("/metrics", &Method::GET | &Method::HEAD) => {
            let busy = slot.begin();
            let pieces = metrics
                .encode(move |after, limit| driver.savings(after, limit))
                .inspect(move |_| _ = &busy);
            // Other requests get their turn between the pieces.
            let frames = stream::iter(pieces).then(async |piece| {
                smol::future::yield_now().await;
                Ok(Frame::data(piece.into()))
            });
            let body = Either::Left(StreamBody::new(frames));
            let mut reply = reply(StatusCode::OK, OPEN_METRICS, "").map(|_| body);
            // There are few connections, and the next scrape is far off.
            reply.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            return reply;
        }
        ("/metrics", _) => Refusal::wrong_method("GET"),
        _ => Refusal::new(StatusCode::NOT_FOUND, "only /metrics is served here"),
    };
    refusal.into_text().map(Either::Right)
}
