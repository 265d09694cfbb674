//! Gets one request to a pod, and the head of its response back.

use std::rc::Rc;
use std::time::{Duration, Instant};

use ebb_core::{Answer, Call, Target};
use http::header::{AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE, HOST, TRANSFER_ENCODING};
use http::uri::{Authority, Scheme};
use http::{HeaderValue, Request, Response, Uri, Version};
use hyper::body::{Body, Incoming};
use smol::future::{FutureExt, pending};

use super::alarm::Alarm;
use super::body::{Passage, RequestBody, Upload};
use super::failure::Failure;
use super::headers;
use super::pool::{Loan, Pool};

/// A request whose headers have been cleaned, and whose URI is the path within its function.
pub(super) struct Outbound {
    pub(super) request: Request<RequestBody>,
    pub(super) upgrade: Option<HeaderValue>,
}

pub(super) struct Exchanged {
    pub(super) response: Response<Incoming>,
    pub(super) loan: Loan,
}

/// When a request that was held got its connection, and how much of the wait was the cluster's.
pub(super) type Cold = Option<(Instant, Duration)>;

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
    outbound: Outbound,
    cold: &mut Cold,
) -> Result<Exchanged, Failure> {
    let Outbound { mut request, upgrade } = outbound;
    let is_grpc = request.version() == Version::HTTP_2
        && request.headers().get(CONTENT_TYPE).is_some_and(|it| {
            it.as_bytes().starts_with(b"application/grpc")
                && !it.as_bytes().starts_with(b"application/grpc-web")
        });
    let repeatable = request.method().is_idempotent() && request.body().is_end_stream();
    loop {
        let h2 = (target.h2c || is_grpc) && upgrade.is_none();
        let mut pooled = pool.reuse(&target, h2, repeatable);
        // A pooled connection that turns out to be closed is followed by one new one.
        while let Some(mut loan) = match pooled.take() {
            // Boxed, since it is rare and would make each request's future several times as large.
            None => Box::pin(pool.connect(&target, h2)).await,
            pooled => pooled,
        } {
            if target.scout {
                passage.line.report_connection();
            }
            *cold = target.cluster_wait.map(|wait| (Instant::now(), wait));
            address(&mut request, &target, h2, upgrade.as_ref())?;
            let spare = (repeatable && loan.reused).then(|| without_body(&request));
            passage.upload.set((Upload::Moving, Instant::now()));
            let sent = async { Ok(loan.send(request).await) };
            let mut alarm = passage.admission.client.alarm.take();
            let late = async { Err(time_out(passage, target.response_timeout, &mut alarm).await) };
            let result = sent.or(late).await;
            passage.admission.client.alarm.set(alarm);
            match result? {
                Ok(response) => return Ok(Exchanged { response, loan }),
                Err(_) if passage.upload.get().0 == Upload::Broken => {
                    return Err(Failure::BAD_BODY);
                }
                Err(mut error) => {
                    let spare = spare.filter(|_| !error.error().is_parse());
                    request = error.take_message().or(spare).ok_or(Failure::BROKEN)?;
                }
            }
            if !loan.reused {
                break;
            }
        }
        target = ask_the_way(passage, Call::Reroute).await?;
    }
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

fn without_body(request: &Request<RequestBody>) -> Request<RequestBody> {
    let mut copy = Request::new(RequestBody(None));
    (*copy.method_mut(), *copy.uri_mut()) = (request.method().clone(), request.uri().clone());
    *copy.headers_mut() = request.headers().clone();
    copy
}

/// The clock starts again with each piece of the request's body, so a long upload is no fault.
async fn time_out(passage: &Passage, timeout: Duration, alarm: &mut Alarm) -> Failure {
    loop {
        let (upload, moved) = passage.upload.get();
        match moved.checked_add(timeout) {
            None => pending().await,
            Some(deadline) if Instant::now() < deadline => alarm.by(deadline).await,
            Some(_) if upload == Upload::AwaitingClient => return Failure::SLOW_CLIENT,
            Some(_) => return Failure::SLOW_FUNCTION,
        }
    }
}
