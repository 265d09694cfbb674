//! Gets one request to a pod, and the head of its response back.

use std::error::Error;
use std::rc::Rc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use ebb_core::{Answer, Attempts, Call, Destination, Resend, Unanswered};
use http::header::{AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE, HOST, TRANSFER_ENCODING};
use http::uri::{Authority, Scheme};
use http::{HeaderValue, Request, Response, Uri, Version};
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use smol::future::{FutureExt, pending};

use super::alarm::Alarm;
use super::body::{InFlight, Upload};
use super::failure::Failure;
use super::pool::{Checkout, Pool};
use super::unserved::Unserved;
use super::upload::RequestBody;
use super::{headers, interim, mesh};
use crate::net::dial::DialError;

/// A pod that closes an idle connection just as a request sets out shows that within a round trip.
/// A later failure means that the pod had the request.
const IDLE_CLOSE_SHOWS_WITHIN: Duration = Duration::from_secs(1);
/// A sidecar that has not refused a request by then has most likely delivered it.
const SIDECAR_REFUSES_WITHIN: Duration = Duration::from_millis(250);

/// A request whose headers have been cleaned, and whose URI is the path within its function.
pub(super) struct Outbound {
    pub(super) request: Request<RequestBody>,
    pub(super) upgrade: Option<HeaderValue>,
    /// It has come through a Service. The pod then gets HTTP/2 if the client has spoken it, as it would without ebb.
    pub(super) is_for_service: bool,
}

pub(super) enum Exchanged {
    Streaming(Response<Incoming>, Checkout),
    Whole(Response<Bytes>),
}

/// When a request that was held got its connection, and how much of the wait was the cluster's.
pub(super) type Cold = Option<(Instant, Duration)>;

/// How one attempt to send a request ended.
enum Attempt {
    Answered(Exchanged),
    /// The request comes back, so that it can be sent again.
    Unanswered(Unanswered, Request<RequestBody>),
}

/// What stays the same from one attempt to the next.
struct Delivery<'a> {
    in_flight: &'a InFlight,
    upgrade: Option<HeaderValue>,
    repeatable: bool,
    takes_interim_responses: bool,
}

pub(super) async fn ask_destination(
    in_flight: &InFlight,
    call: Call,
) -> Result<Destination, Unserved> {
    match in_flight.call.ask(call).await {
        Answer::Target(destination) => Ok(destination),
        Answer::Failed(cause) => Err(Unserved::Failed(cause.reason.into())),
        Answer::Ignored { status } => Err(Unserved::Ignored(status)),
        Answer::Starting(progress) => Err(Unserved::Starting(progress.into())),
        other => unreachable!("the core answers a call in kind: {other:?}"),
    }
}

pub(super) async fn exchange(
    pool: &Rc<Pool>,
    in_flight: &InFlight,
    mut destination: Destination,
    Outbound { mut request, upgrade, is_for_service }: Outbound,
    cold: &mut Cold,
) -> Result<Exchanged, Unserved> {
    let needs_h2 = is_grpc(&request) || (is_for_service && request.version() == Version::HTTP_2);
    let delivery = Delivery {
        in_flight,
        upgrade,
        repeatable: request.method().is_idempotent() && request.body().is_end_stream(),
        takes_interim_responses: request.version() == Version::HTTP_11,
    };
    let mut attempts = Attempts::default();
    loop {
        // A Service has checked no token, so its clients' credentials are the pod's own business.
        destination.guarded &= !is_for_service;
        let h2 = (destination.h2c || needs_h2) && delivery.upgrade.is_none();
        let pooled = if attempts.may_reuse_connection() {
            pool.reuse(&destination, h2, delivery.repeatable)
        } else {
            None
        };
        let connection = match pooled {
            Some(checkout) => Ok(checkout),
            // Boxed, since it is rare and would make each request's future several times as large.
            None => Box::pin(pool.connect(&destination, h2)).await,
        };
        let attempt = match connection {
            Ok(checkout) => {
                *cold = destination.cluster_wait.map(|wait| (Instant::now(), wait));
                match delivery.attempt(request, &destination, h2, checkout).await {
                    Err(Failure::BROKEN) => return Err(broken(in_flight, &destination).await),
                    attempt => attempt?,
                }
            }
            Err(DialError::Exhausted) => return Err(Failure::EXHAUSTED.into()),
            Err(_) => Attempt::Unanswered(Unanswered::Undelivered, request),
        };
        let (how, unanswered) = match attempt {
            Attempt::Answered(exchanged) => return Ok(exchanged),
            Attempt::Unanswered(how, request) => (how, request),
        };
        match attempts.after(how) {
            Resend::OnNewConnection => {}
            Resend::AfterReroute => destination = ask_destination(in_flight, Call::Reroute).await?,
            _ => return Err(broken(in_flight, &destination).await),
        }
        request = unanswered;
    }
}

/// A sleep does not wait for a request that is ignored, and may be what has broken it off.
async fn broken(in_flight: &InFlight, destination: &Destination) -> Unserved {
    if destination.is_ignored
        && let Err(ignored @ Unserved::Ignored(_)) = ask_destination(in_flight, Call::Reroute).await
    {
        return ignored;
    }
    Failure::BROKEN.into()
}

impl Delivery<'_> {
    async fn attempt(
        &self,
        mut request: Request<RequestBody>,
        destination: &Destination,
        h2: bool,
        mut checkout: Checkout,
    ) -> Result<Attempt, Failure> {
        let in_flight = self.in_flight;
        let began = Instant::now();
        address(&mut request, destination, h2, self.upgrade.as_ref())?;
        let may_have_closed = self.repeatable && checkout.reused;
        let copy = (may_have_closed || h2 || destination.mesh_may_lag).then(|| copy_of(&request));
        let copy = || copy.filter(|copy| copy.body().is_whole());
        if self.takes_interim_responses {
            interim::relay_to(in_flight.admission.client.socket().clone(), &mut request);
        }
        if destination.scout && !destination.mesh_may_lag {
            in_flight.call.report_connection();
        }
        in_flight.upload.set((Upload::Moving, began));
        let mut alarm = in_flight.admission.client.alarm.take();
        let late = async { Err(self.time_out(destination, &mut alarm).await) };
        let result = async { Ok(checkout.send(request).await) }.or(late).await;
        in_flight.admission.client.alarm.set(alarm);
        let mut error = match result? {
            Ok(response) if destination.mesh_may_lag => {
                return Box::pin(self.look_past_sidecar(response, checkout, destination, copy()))
                    .await;
            }
            Ok(response) => return Ok(Attempt::Answered(Exchanged::Streaming(response, checkout))),
            Err(_) if in_flight.upload.get().0 == Upload::Broken => return Err(Failure::BAD_BODY),
            Err(error) => error,
        };
        let (how, request) = match error.take_message() {
            Some(unsent) if checkout.reused => (Unanswered::Unread, Some(unsent)),
            Some(unsent) => (Unanswered::Undelivered, Some(unsent)),
            None if is_refused_stream(error.error()) => (Unanswered::Unread, copy()),
            None if may_have_closed
                && !error.error().is_parse()
                && began.elapsed() < IDLE_CLOSE_SHOWS_WITHIN =>
            {
                (Unanswered::InDoubt, copy())
            }
            None => return Err(Failure::BROKEN),
        };
        Ok(Attempt::Unanswered(how, request.ok_or(Failure::BROKEN)?))
    }

    async fn look_past_sidecar(
        &self,
        response: Response<Incoming>,
        checkout: Checkout,
        destination: &Destination,
        copy: Option<Request<RequestBody>>,
    ) -> Result<Attempt, Failure> {
        let exchanged = if mesh::may_be_envoy_error(&response) {
            let (head, body) = response.into_parts();
            let read = async { body.collect().await.map_err(|_| Failure::BROKEN) };
            let late = async { Err(self.time_out(destination, &mut Alarm::default()).await) };
            let response = Response::from_parts(head, read.or(late).await?.to_bytes());
            match copy {
                Some(copy) if mesh::was_undelivered(&response) => {
                    return Ok(Attempt::Unanswered(Unanswered::Undelivered, copy));
                }
                _ => Exchanged::Whole(response),
            }
        } else {
            Exchanged::Streaming(response, checkout)
        };
        if destination.scout {
            self.in_flight.call.report_connection();
        }
        Ok(Attempt::Answered(exchanged))
    }

    /// The clock starts again with each piece of the request's body, so a long upload is no fault.
    async fn time_out(&self, destination: &Destination, alarm: &mut Alarm) -> Failure {
        if destination.scout && destination.mesh_may_lag {
            // The requests that are held behind this one must not wait for a slow answer to it.
            smol::Timer::after(SIDECAR_REFUSES_WITHIN).await;
            self.in_flight.call.report_connection();
        }
        loop {
            let (upload, moved) = self.in_flight.upload.get();
            match moved.checked_add(destination.response_timeout) {
                None => pending().await,
                Some(deadline) if Instant::now() < deadline => alarm.by(deadline).await,
                Some(_) if upload == Upload::AwaitingClient => return Failure::SLOW_CLIENT,
                Some(_) => return Failure::SLOW_FUNCTION,
            }
        }
    }
}

fn is_grpc(request: &Request<RequestBody>) -> bool {
    let content_type = request.headers().get(CONTENT_TYPE).map_or(&[][..], HeaderValue::as_bytes);
    request.version() == Version::HTTP_2
        && content_type.starts_with(b"application/grpc")
        && !content_type.starts_with(b"application/grpc-web")
}

/// HTTP/2 has two ways to say that a request was not processed (RFC 9113, section 8.7).
fn is_refused_stream(error: &hyper::Error) -> bool {
    let Some(cause) = error.source().and_then(|cause| cause.downcast_ref::<h2::Error>()) else {
        return false;
    };
    let past_last_stream = cause.is_go_away() && cause.reason() == Some(h2::Reason::NO_ERROR);
    cause.is_remote() && (past_last_stream || cause.reason() == Some(h2::Reason::REFUSED_STREAM))
}

/// Puts a request in the form that its connection takes. It may be done more than once.
fn address(
    request: &mut Request<RequestBody>,
    destination: &Destination,
    h2: bool,
    upgrade: Option<&HeaderValue>,
) -> Result<(), Failure> {
    let mut uri = std::mem::take(request.uri_mut()).into_parts();
    let streams = !request.body().is_end_stream();
    let headers = request.headers_mut();
    if destination.guarded {
        headers.remove(AUTHORIZATION);
    }
    // A mesh routes by the host.
    let service =
        destination.service_era.and_then(|_| HeaderValue::from_str(&destination.address).ok());
    let earlier = uri.authority.take().and_then(|host| HeaderValue::from_str(host.as_str()).ok());
    let host =
        service.or_else(|| headers.get(HOST).cloned()).or(earlier).ok_or(Failure::BAD_HOST)?;
    if h2 {
        headers.remove(HOST);
        uri.scheme = Some(Scheme::HTTP);
        uri.authority = Authority::try_from(host.as_bytes()).ok();
    } else {
        headers.insert(HOST, host);
        uri.scheme = None;
        // hyper would take a GET of unknown length to have no body.
        if streams && !headers.contains_key(CONTENT_LENGTH) {
            headers.insert(TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
        }
    }
    if let Some(protocol) = upgrade {
        headers::add_upgrade(headers, protocol.clone());
    }
    *request.uri_mut() = Uri::from_parts(uri).map_err(|_| Failure::BAD_HOST)?;
    *request.version_mut() = if h2 { Version::HTTP_2 } else { Version::HTTP_11 };
    Ok(())
}

fn copy_of(request: &Request<RequestBody>) -> Request<RequestBody> {
    let mut copy = Request::new(request.body().copy());
    *copy.method_mut() = request.method().clone();
    *copy.uri_mut() = request.uri().clone();
    *copy.headers_mut() = request.headers().clone();
    *copy.extensions_mut() = request.extensions().clone();
    copy
}
