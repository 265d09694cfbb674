//! Accepts connections, up to a limit, and tells them when to close.

use std::convert::Infallible;
use std::io::{ErrorKind, Write};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream};
use std::time::Duration;

use anyhow::{Context, Result};
use async_channel::{Receiver, Sender};
use smol::{Async, LocalExecutor};
use socket2::{Domain, Type};

use crate::socket::{Socket, Sockets};

pub(crate) const SCRAPERS_MAX: usize = 32;
const API_CONNECTIONS_MAX: u64 = 20_000;
const GATEWAY_CONNECTIONS_MAX: u64 = 10_000;
/// Each of the gateway's clients can need a connection to a pod, and as many again can lie idle.
const DESCRIPTORS_PER_CLIENT: u64 = 3;
/// Kept back for the API server, etcd and scrapes, and for refusing the rest.
const DESCRIPTORS_SPARE: u64 = 128;
const BACKLOG: i32 = 4096;
/// Under load a turn is long, and with one in each a refusal would take many seconds.
const ACCEPTS_PER_TURN: u64 = 64;
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
const TOO_MANY: &[u8] =
    b"HTTP/1.1 503 Service Unavailable\r\nretry-after: 1\r\nconnection: close\r\n\
    content-length: 36\r\n\r\ntoo many connections, or going down\n";

pub(crate) struct Listener {
    socket: Async<TcpListener>,
    address: SocketAddr,
    connections_max: usize,
    /// Each connection holds a receiver, and begins to close when the channel does.
    closing: (Sender<Infallible>, Receiver<Infallible>),
}

/// Counts as one connection for as long as it is held.
pub(crate) struct Seat(Receiver<Infallible>);

impl Seat {
    /// Returns once the connection should finish its requests and close.
    pub(crate) async fn revoked(&self) {
        _ = self.0.recv().await;
    }
}

/// Raises the open-file limit, and shares it out so that the gateway cannot starve the API.
/// Returns the most connections that each may have.
pub(crate) fn share_descriptors(has_gateway: bool, passes_calls_on: bool) -> Result<[usize; 2]> {
    let gateway = if has_gateway { GATEWAY_CONNECTIONS_MAX } else { 0 };
    let api = API_CONNECTIONS_MAX * if passes_calls_on { 2 } else { 1 };
    let wanted = api + gateway * DESCRIPTORS_PER_CLIENT;
    let granted = rlimit::increase_nofile_limit(wanted + DESCRIPTORS_SPARE)?;
    let usable = granted.saturating_sub(DESCRIPTORS_SPARE).min(wanted);
    let share = |most: u64| usize::try_from((most * usable / wanted).max(1));
    Ok([share(API_CONNECTIONS_MAX)?, share(gateway)?])
}

impl Listener {
    pub(crate) fn bind(address: SocketAddr, flag: &str, connections_max: usize) -> Result<Self> {
        let socket = listen(address)
            .with_context(|| format!("cannot listen on {address}; choose another with {flag}"))?;
        Ok(Self {
            address: socket.get_ref().local_addr()?,
            socket,
            connections_max,
            closing: async_channel::bounded(1),
        })
    }

    pub(crate) fn address(&self) -> SocketAddr {
        self.address
    }

    pub(crate) fn capacity(&self) -> usize {
        self.connections_max
    }

    pub(crate) async fn serve<F: Future<Output = ()> + 'static>(
        &self,
        executor: &LocalExecutor<'static>,
        sockets: &Sockets,
        converse: impl Fn(Socket, SocketAddr, Seat) -> F,
    ) -> Infallible {
        let mut count = 0;
        loop {
            match self.accept().await {
                Ok((mut stream, _))
                    if self.connections() >= self.connections_max || self.closing.0.is_closed() =>
                {
                    _ = stream.set_nonblocking(true).and_then(|()| stream.write(TOO_MANY));
                }
                Ok((stream, peer)) => match sockets.adopt(stream) {
                    Ok(socket) => executor
                        .spawn(converse(socket, peer, Seat(self.closing.1.clone())))
                        .detach(),
                    Err(error) => tracing::debug!("cannot watch a connection: {error}"),
                },
                Err(error) => {
                    tracing::debug!("cannot accept a connection: {error}");
                    smol::Timer::after(ACCEPT_PAUSE).await;
                }
            }
            count += 1;
            if count % ACCEPTS_PER_TURN == 0 {
                smol::future::yield_now().await;
            }
        }
    }

    /// Has each connection finish its requests, and close.
    pub(crate) fn dismiss(&self) {
        self.closing.0.close();
    }

    /// The same, and waits until all have.
    pub(crate) async fn close(&self) {
        self.dismiss();
        while self.connections() > 0 {
            smol::Timer::after(Duration::from_millis(5)).await;
        }
    }

    /// smol's own makes a system call each time it is polled, and puts the stream in smol's poller.
    async fn accept(&self) -> std::io::Result<(TcpStream, SocketAddr)> {
        loop {
            match self.socket.get_ref().accept() {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    self.socket.readable().await?
                }
                result => return result,
            }
        }
    }

    fn connections(&self) -> usize {
        self.closing.0.receiver_count() - 1
    }
}

/// The standard library's backlog of 128 would drop connections in a burst of callers.
fn listen(address: SocketAddr) -> std::io::Result<Async<TcpListener>> {
    let everywhere = address.ip() == Ipv6Addr::UNSPECIFIED;
    let socket = match socket2::Socket::new(Domain::for_address(address), Type::STREAM, None) {
        // `[::]` means both families, on a machine that may have only one.
        Err(_) if everywhere => return listen((Ipv4Addr::UNSPECIFIED, address.port()).into()),
        socket => socket?,
    };
    if everywhere {
        socket.set_only_v6(false)?;
    }
    socket.set_reuse_address(true)?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    Async::new(socket.into())
}
