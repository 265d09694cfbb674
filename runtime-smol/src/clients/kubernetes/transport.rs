//! The connections to the API server.
//!
//! kube's own transport takes a connection for each watch, and does not notice when one dies. These
//! are HTTP/2 connections, which carry many requests each and are pinged.

use std::cell::RefCell;
use std::rc::{Rc, Weak};
use std::time::{Duration, Instant};

use anyhow::Result;
use bytes::Bytes;
use http_body_util::BodyExt;
use http_body_util::combinators::UnsyncBoxBody;
use hyper::body::Incoming;
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::{Body, ConfigExt};
use smol::lock::OnceCell;
use tower::BoxError;

use crate::net::connector::tcp;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Together these find a dead connection within 15 s.
const PING_INTERVAL: Duration = Duration::from_secs(10);
const PING_TIMEOUT: Duration = Duration::from_secs(5);
/// The API server takes 100 at a time on one connection, and makes any more wait without a word.
const REQUESTS_PER_CONNECTION: usize = 64;

/// One HTTP/2 connection, which is made again whenever it breaks. In a request's extensions, it
/// carries that request.
#[derive(Clone)]
pub(super) struct Transport {
    connector: HttpsConnector<HttpConnector>,
    client: Client<HttpsConnector<HttpConnector>, UnsyncBoxBody<Bytes, BoxError>>,
}

/// In a request's extensions, the moment after which its body must not leave.
#[derive(Clone, Copy)]
pub(super) struct Expiry(pub(super) Instant);

impl Transport {
    pub(super) fn new(config: &kube::Config) -> Result<Self> {
        let mut tcp = tcp();
        tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
        let mut tls = HttpsConnectorBuilder::new()
            .with_tls_config(config.rustls_client_config()?)
            .https_or_http();
        if let Some(name) = config.tls_server_name.clone() {
            tls = tls.with_server_name_resolver(FixedServerNameResolver::new(name.try_into()?));
        }
        Ok(Self::over(tls.enable_all_versions().wrap_connector(tcp)))
    }

    fn over(connector: HttpsConnector<HttpConnector>) -> Self {
        let client = Client::builder(TokioExecutor::new())
            .timer(TokioTimer::new())
            .pool_idle_timeout(None)
            .http2_keep_alive_interval(PING_INTERVAL)
            .http2_keep_alive_timeout(PING_TIMEOUT)
            .http2_keep_alive_while_idle(true)
            .build(connector.clone());
        Self { connector, client }
    }

    pub(super) async fn send(
        self,
        mut request: http::Request<Body>,
    ) -> Result<http::Response<Incoming>, BoxError> {
        let transport = request.extensions_mut().remove().unwrap_or(self);
        let expiry = request.extensions_mut().remove::<Expiry>();
        // hyper asks for the body only once it has a connection, and no write acts without its body.
        let request = request.map(|body| Expiring { body, expiry }.boxed_unsync());
        Ok(transport.client.request(request).await?)
    }
}

struct Expiring {
    body: Body,
    expiry: Option<Expiry>,
}

impl hyper::body::Body for Expiring {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: std::pin::Pin<&mut Self>,
        cx: &mut std::task::Context<'_>,
    ) -> std::task::Poll<Option<Result<hyper::body::Frame<Bytes>, BoxError>>> {
        if self.expiry.take().is_some_and(|Expiry(expiry)| Instant::now() >= expiry) {
            return Some(Err(super::NO_LONGER_LEADS.into())).into();
        }
        std::pin::Pin::new(&mut self.body).poll_frame(cx).map_err(Into::into)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> hyper::body::SizeHint {
        self.body.size_hint()
    }
}

/// As many connections as it takes for no request to wait behind another.
pub(super) struct Pool {
    /// This one stays open. Any other closes with its last request, as when namespaces leave.
    first: Rc<Connection>,
    /// Each open request holds a clone of its connection's `Rc`.
    others: RefCell<Vec<Weak<Connection>>>,
}

pub(super) struct Connection {
    transport: Transport,
    first_request: OnceCell<()>,
}

impl Pool {
    pub(super) fn new(template: &Transport) -> Self {
        Self { first: Connection::like(template), others: RefCell::default() }
    }

    /// The result must be kept until the request is over.
    pub(super) fn take(&self) -> Rc<Connection> {
        if Rc::strong_count(&self.first) <= REQUESTS_PER_CONNECTION {
            return self.first.clone();
        }
        let mut others = self.others.borrow_mut();
        others.retain(|connection| connection.strong_count() > 0);
        let with_room = others.iter().find(|it| it.strong_count() < REQUESTS_PER_CONNECTION);
        with_room.and_then(Weak::upgrade).unwrap_or_else(|| {
            let connection = Connection::like(&self.first.transport);
            others.push(Rc::downgrade(&connection));
            connection
        })
    }
}

impl Connection {
    fn like(template: &Transport) -> Rc<Self> {
        let transport = Transport::over(template.connector.clone());
        Rc::new(Self { transport, first_request: OnceCell::new() })
    }
    /// hyper dials once for each request until it has a connection, so the first one goes alone.
    pub(super) async fn carry<T>(&self, send: impl AsyncFn(Transport) -> T) -> T {
        let mut result = None;
        self.first_request
            .get_or_init(async || result = Some(send(self.transport.clone()).await))
            .await;
        match result {
            Some(result) => result,
            None => send(self.transport.clone()).await,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use async_compat::Compat;

    use super::*;

    #[test]
    fn a_write_that_has_expired_by_the_time_it_has_a_connection_sends_no_body() {
        _ = crate::net::connector::provider().install_default();
        let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let url: http::Uri = format!("http://{}", server.local_addr().unwrap()).parse().unwrap();
        let request = http::Request::patch(&url).extension(Expiry(Instant::now()));
        let request = request.body(Body::from(b"replicas".to_vec())).unwrap();
        let sent = smol::block_on(Compat::new(async {
            Transport::new(&kube::Config::new(url)).unwrap().send(request).await
        }));
        let mut received = String::new();
        server.accept().unwrap().0.read_to_string(&mut received).unwrap();
        assert!(sent.is_err() && !received.contains("replicas"), "{received}");
    }
}
