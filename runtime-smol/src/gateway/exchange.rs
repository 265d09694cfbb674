//! Gets one request to a pod, and the head of its response back.

use std::error::Error;
use std::rc::Rc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use ebb_core::{Answer, Call, Target};
use http::header::{AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE, HOST, TRANSFER_ENCODING};
use http::uri::{Authority, Scheme};
use http::{HeaderValue, Request, Response, Uri, Version};
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use smol::future::{FutureExt, pending};

use super::alarm::Alarm;
use super::body::{Passage, Upload};
use super::failure::Failure;
use super::pool::{DialError, Loan, Pool};
use super::upload::RequestBody;
use super::{headers, interim, mesh};

/// A pod that closes an idle connection just as a request sets out shows that within a round trip.
/// A later failure means that the pod had the request.
const IDLE_CLOSE_SHOWS_WITHIN: Duration = Duration::from_secs(1);
/// How many new connections a request gets to a pod that keeps turning it away unread.
const RESENDS_MAX: u32 = 3;
/// A sidecar that has not refused a request by then has most likely delivered it.
const SIDECAR_REFUSES_WITHIN: Duration = Duration::from_millis(250);

/// A request whose headers have been cleaned, and whose URI is the path within its function.
pub(super) struct Outbound {
    pub(super) request: Request<RequestBody>,
    pub(super) upgrade: Option<HeaderValue>,
}

pub(super) enum Exchanged {
    Streaming(Response<Incoming>, Loan),
    Whole(Response<Bytes>),
}

/// When a request that was held got its connection, and how much of the wait was the cluster's.
pub(super) type Cold = Option<(Instant, Duration)>;

/// How one attempt to send a request ended.
enum Attempt {
    Answered(Exchanged),
    /// The pod has not acted on it, and a new connection may do better.
    Unread(Request<RequestBody>),
    /// Either the pod closed an idle connection, or it died of this request. A new connection tells
    /// which, since a dead container refuses it.
    InDoubt(Request<RequestBody>),
    /// A sidecar could not reach the pod.
    Undelivered(Request<RequestBody>),
}

/// What stays the same from one attempt to the next.
struct Delivery<'a> {
    passage: &'a Passage,
    upgrade: Option<HeaderValue>,
    repeatable: bool,
    takes_interim_responses: bool,
}

pub(super) async fn ask_the_way(passage: &Passage, call: Call) -> Result<Target, Failure> {
    match passage.line.ask(call).await {
        Answer::Target(target) => Ok(target),
        Answer::Failed(cause) => Err(cause.reason.into()),
        other => unreachable!("the core answers a call in kind: {other:?}"),
    }
}

pub(super) async fn exchange(
    pool: &Rc<Pool>,
    passage: &Passage,
    mut target: Target,
    Outbound { mut request, upgrade }: Outbound,
    cold: &mut Cold,
) -> Result<Exchanged, Failure> {
    let is_grpc = is_grpc(&request);
    let delivery = Delivery {
        passage,
        upgrade,
        repeatable: request.method().is_idempotent() && request.body().is_end_stream(),
        takes_interim_responses: request.version() == Version::HTTP_11,
    };
    let (mut resends, mut in_doubt) = (0, false);
    loop {
        let h2 = (target.h2c || is_grpc) && delivery.upgrade.is_none();
        let pooled = if resends == 0 { pool.reuse(&target, h2, delivery.repeatable) } else { None };
        let connection = match pooled {
            Some(loan) => Ok(loan),
            // Boxed, since it is rare and would make each request's future several times as large.
            None => Box::pin(pool.connect(&target, h2)).await,
        };
        let attempt = match connection {
            Ok(loan) => {
                *cold = target.cluster_wait.map(|wait| (Instant::now(), wait));
                delivery.attempt(request, &target, h2, loan).await?
            }
            Err(DialError::Exhausted) => return Err(Failure::EXHAUSTED),
            Err(_) => Attempt::Undelivered(request),
        };
        request = match attempt {
            Attempt::Answered(exchanged) => return Ok(exchanged),
            // To hold it for the restarted container would kill that too.
            _ if in_doubt => return Err(Failure::BROKEN),
            Attempt::InDoubt(request) => {
                (resends, in_doubt) = (resends + 1, true);
                request
            }
            Attempt::Unread(request) if resends < RESENDS_MAX => {
                resends += 1;
                request
            }
            Attempt::Unread(_) => return Err(Failure::BROKEN),
            Attempt::Undelivered(request) => {
                target = ask_the_way(passage, Call::Reroute).await?;
                resends = 0;
                request
            }
        };
    }
}

impl Delivery<'_> {
    async fn attempt(
        &self,
        mut request: Request<RequestBody>,
        target: &Target,
        h2: bool,
        mut loan: Loan,
    ) -> Result<Attempt, Failure> {
        let (passage, began) = (self.passage, Instant::now());
        address(&mut request, target, h2, self.upgrade.as_ref())?;
        let may_have_closed = self.repeatable && loan.reused;
        let copy = (may_have_closed || h2 || target.mesh_may_lag).then(|| copy_of(&request));
        let copy = || copy.filter(|copy| copy.body().is_whole());
        if self.takes_interim_responses {
            interim::relay_to(passage.admission.client.socket().clone(), &mut request);
        }
        if target.scout && !target.mesh_may_lag {
            passage.line.report_connection();
        }
        passage.upload.set((Upload::Moving, began));
        let mut alarm = passage.admission.client.alarm.take();
        let late = async { Err(self.time_out(target, &mut alarm).await) };
        let result = async { Ok(loan.send(request).await) }.or(late).await;
        passage.admission.client.alarm.set(alarm);
        let mut error = match result? {
            Ok(response) if target.mesh_may_lag => {
                return Box::pin(self.look_past_sidecar(response, loan, target, copy())).await;
            }
            Ok(response) => return Ok(Attempt::Answered(Exchanged::Streaming(response, loan))),
            Err(_) if passage.upload.get().0 == Upload::Broken => return Err(Failure::BAD_BODY),
            Err(error) => error,
        };
        let attempt = if let Some(unsent) = error.take_message() {
            Some(if loan.reused { Attempt::Unread(unsent) } else { Attempt::Undelivered(unsent) })
        } else if is_refused_stream(error.error()) {
            copy().map(Attempt::Unread)
        } else if may_have_closed
            && !error.error().is_parse()
            && began.elapsed() < IDLE_CLOSE_SHOWS_WITHIN
        {
            copy().map(Attempt::InDoubt)
        } else {
            None
        };
        attempt.ok_or(Failure::BROKEN)
    }

    async fn look_past_sidecar(
        &self,
        response: Response<Incoming>,
        loan: Loan,
        target: &Target,
        copy: Option<Request<RequestBody>>,
    ) -> Result<Attempt, Failure> {
        let exchanged = if mesh::may_be_excuse(&response) {
            let (head, body) = response.into_parts();
            let read = async { body.collect().await.map_err(|_| Failure::BROKEN) };
            let late = async { Err(self.time_out(target, &mut Alarm::default()).await) };
            let response = Response::from_parts(head, read.or(late).await?.to_bytes());
            match copy {
                Some(copy) if mesh::was_undelivered(&response) => {
                    return Ok(Attempt::Undelivered(copy));
                }
                _ => Exchanged::Whole(response),
            }
        } else {
            Exchanged::Streaming(response, loan)
        };
        if target.scout {
            self.passage.line.report_connection();
        }
        Ok(Attempt::Answered(exchanged))
    }

    /// The clock starts again with each piece of the request's body, so a long upload is no fault.
    async fn time_out(&self, target: &Target, alarm: &mut Alarm) -> Failure {
        if target.scout && target.mesh_may_lag {
            // The requests that are held behind this one must not wait for a slow answer to it.
            smol::Timer::after(SIDECAR_REFUSES_WITHIN).await;
            self.passage.line.report_connection();
        }
        loop {
            let (upload, moved) = self.passage.upload.get();
            match moved.checked_add(target.response_timeout) {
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
    target: &Target,
    h2: bool,
    upgrade: Option<&HeaderValue>,
) -> Result<(), Failure> {
    let mut uri = std::mem::take(request.uri_mut()).into_parts();
    let streams = !request.body().is_end_stream();
    let headers = request.headers_mut();
    if target.guarded {
        headers.remove(AUTHORIZATION);
    }
    // A mesh routes by the host.
    let service = target.service_era.and_then(|_| HeaderValue::from_str(&target.address).ok());
    let earlier = uri.authority.take().and_then(|host| HeaderValue::from_str(host.as_str()).ok());
    let host =
        service.or_else(|| headers.get(HOST).cloned()).or(earlier).ok_or(Failure::BAD_HOST)?;
    if h2 {
        headers.remove(HOST);
        (uri.scheme, uri.authority) =
            (Some(Scheme::HTTP), Authority::try_from(host.as_bytes()).ok());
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
    (*copy.method_mut(), *copy.uri_mut()) = (request.method().clone(), request.uri().clone());
    *copy.headers_mut() = request.headers().clone();
    copy
}
