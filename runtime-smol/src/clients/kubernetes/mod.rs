//! Sends the core's requests to the API server, once each, and hands back what arrives.

pub(crate) mod connect;
mod transport;

use std::cell::Cell;
use std::error::Error;
use std::path::Path;
use std::time::{Duration, Instant};

use async_compat::Compat;
use ebb_core::api::{Outcome, Refusal, Rejection, Request, Response, Verb};
use http_body_util::BodyExt;
use kube::client::Body;
use smol::future::{FutureExt, yield_now};
use transport::{Expiry, Pool, Transport};

/// A page of the largest objects that etcd stores fits in this.
const RESPONSE_BYTES_MAX: usize = 512 << 20;
const EVENT_BYTES_MAX: usize = 16 << 20;

const NO_LONGER_LEADS: &str = "this replica no longer leads";

type Failure = Box<dyn Error + Send + Sync>;

pub(crate) struct Kubernetes {
    client: kube::Client,
    /// One for lists and watches, and one for the rest, so that no write waits behind a long list.
    /// Behind an HTTP proxy there are none, and each request has a connection to itself.
    pools: Option<[Pool; 2]>,
}

impl Kubernetes {
    /// Reads the configuration. No connection is made until the first request.
    pub(crate) async fn connect(kubeconfig: Option<&Path>) -> anyhow::Result<Self> {
        Self::new(Compat::new(connect::load(kubeconfig, None)).await?)
    }

    pub(crate) fn new(config: kube::Config) -> anyhow::Result<Self> {
        // kube's client needs tokio's reactor, which `Compat` runs on a thread of its own.
        let connect = Compat::new(async { connect::client_and_transport(config) });
        let (client, transport) = smol::future::block_on(connect)?;
        Ok(Self { client, pools: transport.map(|it| [Pool::new(&it), Pool::new(&it)]) })
    }

    /// Delivers every response but the last, and returns what that one should say. A write that has
    /// not left by its `expiry` is dropped.
    pub(crate) async fn exchange(
        &self,
        request: &Request,
        expiry: Option<Instant>,
        deliver: impl Fn(Response),
    ) -> Outcome {
        if expiry.is_some_and(|expiry| Instant::now() >= expiry) {
            return Outcome::Rejected(Rejection::new(Refusal::Unreachable, NO_LONGER_LEADS));
        }
        let watching = Cell::new(false);
        let deliver = |response| {
            watching.set(watching.get() || matches!(response, Response::Watching));
            deliver(response);
        };
        let timeout = async {
            smol::Timer::after(request.timeout()).await;
            if let (true, &Verb::Watch { seconds, .. }) = (watching.get(), &request.verb) {
                smol::Timer::after(Duration::from_secs(seconds.into())).await;
            }
            Err("no answer in time".into())
        };
        // kube's transport cannot be asked to check the expiry, so the write is cancelled then.
        let expired = async {
            match expiry {
                Some(expiry) if self.pools.is_none() => smol::Timer::at(expiry).await,
                _ => smol::Timer::never().await,
            };
            Err(NO_LONGER_LEADS.into())
        };
        expired
            .or(self.send(request, expiry, deliver))
            .or(timeout)
            .await
            .unwrap_or_else(|error| failure(&*error))
    }

    async fn send(
        &self,
        request: &Request,
        expiry: Option<Instant>,
        deliver: impl Fn(Response),
    ) -> Result<Outcome, Failure> {
        let is_long = matches!(request.verb, Verb::List { .. } | Verb::Watch { .. });
        let connection = self.pools.as_ref().map(|pools| pools[usize::from(is_long)].take());
        let response = match &connection {
            Some(connection) => {
                connection.carry(async |it| self.open(request, expiry, Some(it)).await).await?
            }
            None => self.open(request, expiry, None).await?,
        };
        let status = response.status();
        let pause = retry_after(response.headers());
        if status.is_success() && matches!(request.verb, Verb::Watch { .. }) {
            deliver(Response::Watching);
            return stream(request, response.into_body(), deliver).await;
        }
        let body = read_whole(response.into_body()).await?;
        for response in request.decode_lazily(status.as_u16(), &body) {
            match response {
                Response::Done(outcome) => return Ok(with_pause(outcome, pause)),
                part => deliver(part),
            }
            yield_now().await;
        }
        unreachable!("decoding ends with `Done`")
    }

    async fn open(
        &self,
        request: &Request,
        expiry: Option<Instant>,
        transport: Option<Transport>,
    ) -> Result<http::Response<Body>, Failure> {
        let mut builder = http::Request::builder().method(request.method()).uri(request.path());
        for (name, value) in request.headers() {
            builder = builder.header(name, value);
        }
        if let Some(transport) = transport {
            builder = builder.extension(transport);
        }
        if let Some(expiry) = expiry {
            builder = builder.extension(Expiry(expiry));
        }
        let builder = builder.header("user-agent", concat!("ebb/", env!("CARGO_PKG_VERSION")));
        let request = builder.body(Body::from(request.body().into_bytes()))?;
        Ok(Compat::new(self.client.send(request)).await?)
    }
}

fn retry_after(headers: &http::HeaderMap) -> Option<u32> {
    headers.get(http::header::RETRY_AFTER)?.to_str().ok()?.parse().ok()
}

/// The API server's flow control answers in plain text, and names its pause in a header alone.
fn with_pause(mut outcome: Outcome, pause: Option<u32>) -> Outcome {
    if let Outcome::Rejected(Rejection { refusal: Refusal::Throttled(seconds), .. }) = &mut outcome
    {
        *seconds = pause.unwrap_or(0).max(*seconds);
    }
    outcome
}

/// `collect` would hold it twice.
async fn read_whole(mut body: Body) -> Result<Vec<u8>, Failure> {
    let mut whole = Vec::new();
    while let Some(frame) = body.frame().await {
        let Ok(data) = frame?.into_data() else { continue };
        let length = whole.len() + data.len();
        if length > RESPONSE_BYTES_MAX {
            return Err(format!("a response is over {} MiB", RESPONSE_BYTES_MAX >> 20).into());
        }
        // Doubling from any other size could ask for twice the limit.
        whole.reserve_exact(length.next_power_of_two() - whole.len());
        whole.extend_from_slice(&data);
    }
    Ok(whole)
}

/// Reads a watch, which has one event on each line.
async fn stream(
    request: &Request,
    mut body: Body,
    deliver: impl Fn(Response),
) -> Result<Outcome, Failure> {
    let mut line = Vec::new();
    while let Some(frame) = body.frame().await {
        let Ok(data) = frame?.into_data() else { continue };
        for piece in data.split_inclusive(|&byte| byte == b'\n') {
            if line.len() + piece.len() > EVENT_BYTES_MAX {
                // The core takes a watch that breaks for routine, and logs nothing.
                let kind = request.kind.plural();
                let mib = EVENT_BYTES_MAX >> 20;
                let error = format!("an event in the watch of {kind} is over {mib} MiB");
                tracing::warn!("{error}");
                return Err(error.into());
            }
            line.extend_from_slice(piece);
            if piece.ends_with(b"\n") {
                match request.decode_event(&std::mem::take(&mut line)) {
                    Response::Done(outcome) => return Ok(outcome),
                    event => deliver(event),
                }
            }
        }
        yield_now().await;
    }
    Ok(Outcome::Applied(None))
}

fn failure(error: &(dyn Error + 'static)) -> Outcome {
    let chain = || std::iter::successors(Some(error), |&error| error.source());
    let cause = chain().last().unwrap_or(error).to_string();
    let connecting = |error: &(dyn Error + 'static)| {
        error
            .downcast_ref::<hyper_util::client::legacy::Error>()
            .is_some_and(|error| error.is_connect())
    };
    if chain().any(connecting) {
        Outcome::Rejected(Rejection::new(Refusal::Unreachable, &cause))
    } else {
        Outcome::Unknown(cause)
    }
}
