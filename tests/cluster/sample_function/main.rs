//! The function behind the gateway's tests. It speaks HTTP/1.1 and h2c on `PORT` or 8080, from
//! `LISTEN_AFTER_MS` after its start, and passes its probes from `HEALTHY_AFTER_MS`. With `WORKERS`,
//! it works on no more than so many slow requests at once. With `EXIT_AFTER_TERM_MS` it does not ignore SIGTERM.
#![expect(clippy::unwrap_used, reason = "a test's helpers fail as the test does")]

mod odd;

use std::convert::Infallible;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use async_signal::{Signal, Signals};
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use http::{HeaderMap, Request, Response};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto::Builder;
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use tokio::time::sleep;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;
use tokio_tungstenite::tungstenite::protocol::Role;

type Body = UnsyncBoxBody<Bytes, hyper::Error>;

static CHUNK: [u8; 1 << 16] = [b'x'; 1 << 16];
static STARTED: LazyLock<Instant> = LazyLock::new(Instant::now);
static WORKERS: LazyLock<Semaphore> =
    LazyLock::new(|| Semaphore::new(variable("WORKERS").parse().unwrap_or(Semaphore::MAX_PERMITS)));

fn main() {
    LazyLock::force(&STARTED);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        println!("starting");
        if let Ok(millis) = variable("EXIT_AFTER_TERM_MS").parse() {
            tokio::spawn(exit_after_sigterm(Duration::from_millis(millis)));
        }
        sleep(Duration::from_millis(variable("LISTEN_AFTER_MS").parse().unwrap_or(0))).await;
        let listener =
            tokio::net::TcpListener::bind(("0.0.0.0", variable("PORT").parse().unwrap_or(8080)))
                .await
                .unwrap();
        match &*variable("ODD") {
            "http1" => {
                let listener = listener.into_std().unwrap();
                listener.set_nonblocking(false).unwrap();
                return odd::serve_http_1(&listener);
            }
            "http2" => return odd::serve_http_2(listener).await,
            _ => {}
        }
        while let Ok((stream, _)) = listener.accept().await {
            stream.set_nodelay(true).unwrap();
            tokio::spawn(async {
                let (builder, service) =
                    (Builder::new(TokioExecutor::new()), hyper::service::service_fn(answer));
                _ = builder.serve_connection_with_upgrades(TokioIo::new(stream), service).await;
            });
        }
    });
}

async fn exit_after_sigterm(delay: Duration) {
    Signals::new([Signal::Term]).unwrap().next().await;
    sleep(delay).await;
    std::process::exit(0);
}

async fn answer(request: Request<Incoming>) -> Result<Response<Body>, hyper::Error> {
    let number: u64 = request.uri().query().and_then(|query| query.parse().ok()).unwrap_or(0);
    let data = |bytes| Ok(Frame::data(bytes));
    Ok(match request.uri().path() {
        path if path == "/small" || !variable("SMALL").is_empty() => {
            Response::new(whole("ok".into()))
        }
        "/socket" => echo_socket(request),
        "/echo.Echo/Say" => echo_grpc(request),
        "/grpc.health.v1.Health/Check" => grpc_health(),
        "/healthz" if !variable("HEALTHY_AFTER_MS").is_empty() => {
            let passes = is_healthy() && request.headers().contains_key("x-probe");
            Response::builder()
                .status(if passes { 200 } else { 503 })
                .body(whole(String::new()))
                .unwrap()
        }
        "/download" => {
            let chunks = stream::iter(0..number / CHUNK.len() as u64)
                .map(move |_| data(Bytes::from_static(&CHUNK)));
            Response::new(StreamBody::new(chunks).boxed_unsync())
        }
        "/events" => {
            let events = stream::iter(0..number).then(move |count| async move {
                sleep(Duration::from_secs(count.min(1))).await;
                data(format!("data: {count}\n\n").into())
            });
            Response::builder()
                .header("content-type", "text/event-stream")
                .body(StreamBody::new(events).boxed_unsync())
                .unwrap()
        }
        path => {
            let _worker = WORKERS.acquire().await;
            sleep(Duration::from_millis(if path == "/slow" { number } else { 0 })).await;
            Response::new(whole(describe(request).await?.to_string()))
        }
    })
}

async fn describe(request: Request<Incoming>) -> Result<Value, hyper::Error> {
    let (head, body) = request.into_parts();
    let length =
        body.into_data_stream().try_fold(0, async |sum, data| Ok(sum + data.len())).await?;
    let headers: Value =
        head.headers.iter().map(|(name, value)| (name.as_str(), value.to_str().unwrap())).collect();
    Ok(json!({
        "line": format!("{} {} {:?}", head.method, head.uri, head.version), "headers": headers, "length": length,
        "pod": variable("HOSTNAME"), "greeting": variable("GREETING"), "isHealthy": is_healthy(),
    }))
}

fn echo_socket(mut request: Request<Incoming>) -> Response<Body> {
    let accept = derive_accept_key(request.headers()["sec-websocket-key"].as_bytes());
    let upgraded = hyper::upgrade::on(&mut request);
    tokio::spawn(async {
        let socket = WebSocketStream::from_raw_socket(
            TokioIo::new(upgraded.await.unwrap()),
            Role::Server,
            None,
        );
        let (sink, messages) = socket.await.split();
        _ = messages.forward(sink).await;
    });
    let response = Response::builder()
        .status(101)
        .header("connection", "upgrade")
        .header("upgrade", "websocket");
    response.header("sec-websocket-accept", accept).body(whole(String::new())).unwrap()
}

/// Sends back each message as it comes, and then fails, which only trailers can say.
fn echo_grpc(request: Request<Incoming>) -> Response<Body> {
    let status = [("grpc-status", "9"), ("grpc-message", "done")];
    let trailers: HeaderMap = status
        .map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()))
        .into_iter()
        .collect();
    let body = request.into_body().with_trailers(async { Some(Ok(trailers)) }).boxed_unsync();
    Response::builder().header("content-type", "application/grpc").body(body).unwrap()
}

/// The message is one field, in which 1 is `SERVING` and 2 is `NOT_SERVING`.
fn grpc_health() -> Response<Body> {
    let message = format!("\0\0\0\0\x02\x08{}", if is_healthy() { '\x01' } else { '\x02' });
    let trailers = HeaderMap::from_iter([("grpc-status".parse().unwrap(), 0.into())]);
    let body = whole(message).with_trailers(async { Some(Ok(trailers)) }).boxed_unsync();
    Response::builder().header("content-type", "application/grpc").body(body).unwrap()
}

fn is_healthy() -> bool {
    STARTED.elapsed().as_millis() >= variable("HEALTHY_AFTER_MS").parse().unwrap_or(0)
}

fn whole(text: String) -> Body {
    Full::from(text).map_err(|never: Infallible| match never {}).boxed_unsync()
}

fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_default()
}
