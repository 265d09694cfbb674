//! Accepts connections up to a limit, makes room for new ones, and tells them when to close.

mod limits;
mod slots;

use std::convert::Infallible;
use std::io::{ErrorKind, Write};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream};
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use async_channel::{Receiver, Sender};
pub(crate) use limits::Limits;
use slots::Room;
pub(crate) use slots::{Busy, Purpose, Slot, Slots};
use smol::{Async, LocalExecutor};
use socket2::{Domain, Type};

use crate::net::keepalive::watch_peer;
use crate::net::socket::Sockets;
use crate::telemetry::{OverloadMetrics, Shed};

const BACKLOG: i32 = 4096;
/// Under load a turn is long, and with one in each a refusal would take many seconds.
const ACCEPTS_PER_TURN: u64 = 64;
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
const TOO_MANY: &[u8] =
    b"HTTP/1.1 503 Service Unavailable\r\nretry-after: 1\r\nconnection: close\r\n\
    content-length: 36\r\n\r\ntoo many connections, or going down\n";

const AT_THE_LIMIT: &str =
    "the listener has all the connections that the open-file limit allows it";

/// Dropping it [dismisses](Self::dismiss) its connections too.
pub(crate) struct Listener {
    socket: Async<TcpListener>,
    address: SocketAddr,
    slots: Rc<Slots>,
    dismissal: (Sender<Infallible>, Receiver<Infallible>),
    /// What a connection that is turned away is told.
    refusal: &'static [u8],
}

/// What a listener needs to serve, besides the means to talk to a client.
pub(crate) struct ListenerContext<'a> {
    pub(crate) executor: &'a LocalExecutor<'static>,
    pub(crate) sockets: &'a Sockets,
    pub(crate) metrics: &'a OverloadMetrics,
    /// Called whenever a client is refused or kept waiting before it could say what it wants.
    pub(crate) on_overload: &'a dyn Fn(),
}

impl Listener {
    pub(crate) fn bind(address: SocketAddr, flag: &str, connections_max: usize) -> Result<Self> {
        let listener = Self::sharing(address, Slots::new(connections_max))
            .with_context(|| format!("cannot listen on {address}; choose another with {flag}"))?;
        Ok(Self { refusal: TOO_MANY, ..listener })
    }

    /// One of several listeners that have one limit, for any protocol.
    pub(crate) fn sharing(address: SocketAddr, slots: Rc<Slots>) -> std::io::Result<Self> {
        let socket = listen(address)?;
        let address = socket.get_ref().local_addr()?;
        Ok(Self { address, socket, slots, dismissal: async_channel::bounded(1), refusal: b"" })
    }

    /// Its connections inherit this setting.
    pub(crate) fn watch_peers(&self) {
        watch_peer(self.socket.get_ref());
    }

    pub(crate) fn address(&self) -> SocketAddr {
        self.address
    }

    pub(crate) async fn serve<F: Future<Output = ()> + 'static>(
        &self,
        around: ListenerContext<'_>,
        converse: impl Fn(Rc<Slot>, SocketAddr) -> F,
    ) -> Infallible {
        let mut count = 0;
        loop {
            let admitted = self.admit(&around).await.unwrap_or_else(|error| {
                (around.on_overload)();
                around.metrics.count(Shed::Connection, &error.to_string());
                None
            });
            if let Some((slot, peer)) = admitted {
                around.executor.spawn(converse(slot, peer)).detach();
            }
            count += 1;
            if count % ACCEPTS_PER_TURN == 0 {
                smol::future::yield_now().await;
            }
        }
    }

    /// Has each connection finish its requests, and close.
    pub(crate) fn dismiss(&self) {
        self.dismissal.0.close();
    }

    /// The same, and waits until all have.
    pub(crate) async fn close(&self) {
        self.dismiss();
        self.slots.emptied().await;
    }

    /// Takes the next connection. `None` if it is turned away because ebb is stopping.
    async fn admit(
        &self,
        around: &ListenerContext<'_>,
    ) -> std::io::Result<Option<(Rc<Slot>, SocketAddr)>> {
        let (stream, peer) = self.accept().await?;
        if self.dismissal.0.is_closed() {
            self.refuse(stream);
            return Ok(None);
        }
        loop {
            match self.slots.make_room(Instant::now()) {
                Room::Free => break,
                Room::Made => around.metrics.count(Shed::IdleConnection, AT_THE_LIMIT),
                Room::After(wait) => {
                    (around.on_overload)();
                    smol::Timer::after(wait).await;
                }
                Room::None => {
                    self.refuse(stream);
                    return Err(std::io::Error::other(AT_THE_LIMIT));
                }
            }
        }
        Ok(Some((self.slots.occupy(around.sockets.adopt(stream)?, self.dismissal.1.clone()), peer)))
    }

    fn refuse(&self, mut stream: TcpStream) {
        _ = stream.set_nonblocking(true).and_then(|()| stream.write(self.refusal));
    }

    /// smol's own makes a system call each time it is polled, and puts the stream in smol's poller.
    async fn accept(&self) -> std::io::Result<(TcpStream, SocketAddr)> {
        loop {
            match self.socket.get_ref().accept() {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    self.socket.readable().await?
                }
                Err(error) if error.kind() == ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    smol::Timer::after(ACCEPT_PAUSE).await;
                    return Err(error);
                }
                accepted => return accepted,
            }
        }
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
