use std::convert::Infallible;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result};
use async_channel::{Receiver, Sender};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use smol::future::FutureExt;
use smol::{Async, LocalExecutor};
use smol_hyper::rt::{FuturesIo, SmolTimer};
use socket2::{Domain, Socket, Type};

use super::reply::Reply;

const CONNECTIONS_MAX: u64 = 20_000;
/// Descriptors kept back for the API server's connection and for refusing the rest.
const DESCRIPTORS_SPARE: u64 = 64;
const BACKLOG: i32 = 4096;
const HEAD_BYTES_MAX: usize = 64 << 10;
/// Also closes idle connections, so it outlasts the 90 s for which Go's clients keep theirs.
const HEAD_TIMEOUT: Duration = Duration::from_secs(120);
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
const TOO_MANY: &[u8] =
    b"HTTP/1.1 503 Service Unavailable\r\nretry-after: 1\r\nconnection: close\r\n\
    content-length: 21\r\n\r\ntoo many connections\n";

pub(crate) struct Listener {
    socket: Async<TcpListener>,
    address: SocketAddr,
    connections_max: usize,
    /// Each connection holds a receiver, and begins to close when the channel does.
    closing: (Sender<Infallible>, Receiver<Infallible>),
}

impl Listener {
    pub(crate) fn bind(address: SocketAddr, flag: &str) -> Result<Self> {
        let socket = listen(address)
            .with_context(|| format!("cannot listen on {address}; choose another with {flag}"))?;
        let descriptors = rlimit::increase_nofile_limit(CONNECTIONS_MAX + DESCRIPTORS_SPARE)?;
        Ok(Self {
            address: socket.get_ref().local_addr()?,
            socket,
            connections_max: descriptors
                .saturating_sub(DESCRIPTORS_SPARE)
                .clamp(1, CONNECTIONS_MAX)
                .try_into()?,
            closing: async_channel::bounded(1),
        })
    }

    pub(crate) fn address(&self) -> SocketAddr {
        self.address
    }

    pub(crate) async fn serve<S: 'static, F: Future<Output = Reply> + 'static>(
        &self,
        executor: &LocalExecutor<'static>,
        state: Rc<S>,
        handle: impl Fn(Rc<S>, http::Request<Incoming>) -> F + Copy + 'static,
    ) -> Infallible {
        loop {
            match self.socket.accept().await {
                Ok((stream, _)) if self.connections() >= self.connections_max => {
                    _ = std::io::Write::write(&mut stream.get_ref(), TOO_MANY);
                }
                Ok((stream, _)) => {
                    let state = state.clone();
                    let handle = move |request| handle(state.clone(), request);
                    executor.spawn(converse(stream, handle, self.closing.1.clone())).detach();
                }
                Err(error) => {
                    tracing::debug!("cannot accept a connection: {error}");
                    smol::Timer::after(ACCEPT_PAUSE).await;
                }
            }
        }
    }

    /// Lets each connection finish its request, and waits until all are closed.
    pub(crate) async fn close(&self) {
        self.closing.0.close();
        while self.connections() > 0 {
            smol::Timer::after(Duration::from_millis(5)).await;
        }
    }

    fn connections(&self) -> usize {
        self.closing.0.receiver_count() - 1
    }
}

/// The standard library's backlog of 128 would drop connections in a burst of callers.
fn listen(address: SocketAddr) -> std::io::Result<Async<TcpListener>> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    Async::new(socket.into())
}

async fn converse<F: Future<Output = Reply>>(
    stream: Async<TcpStream>,
    handle: impl Fn(http::Request<Incoming>) -> F,
    closing: Receiver<Infallible>,
) {
    _ = stream.get_ref().set_nodelay(true);
    let service = service_fn(|request| {
        let reply = handle(request);
        async { Ok::<_, Infallible>(reply.await) }
    });
    let mut builder = http1::Builder::new();
    builder.timer(SmolTimer::new()).header_read_timeout(HEAD_TIMEOUT).max_buf_size(HEAD_BYTES_MAX);
    let mut connection = pin!(builder.serve_connection(FuturesIo::new(stream), service));
    // An error here is the client's doing, and hyper has answered it where it could.
    let ended = async { Some(connection.as_mut().await) }
        .or(async { closing.recv().await.ok().map(|never| match never {}) });
    if ended.await.is_none() {
        connection.as_mut().graceful_shutdown();
        _ = connection.await;
    }
}
