//! The pool of connections to pods and Services.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use std::rc::Rc;
use std::time::{Duration, Instant};

use ebb_core::Destination;
use ebb_core::api::Name;
use http::{Request, Response};
use hyper::body::Incoming;
use hyper::client::conn::{TrySendError, http1, http2};
use hyper::rt::Executor;
use smol::Timer;

use super::pod_socket::PodSocket;
use super::transport::{
    BUFFER_BYTES_MAX, CONNECTION_WINDOW, STREAM_WINDOW, STREAMS_MAX, Spawner, watch_peer,
};
use super::upload::RequestBody;
use crate::net::dial::{DialError, dial};
use crate::net::socket::{Sockets, WeakSocket};

const IDLE_MAX: Duration = Duration::from_secs(30);
/// A server may close an idle connection just as a request sets out, and the most eager do so after
/// 2 s. A request that cannot be resent reuses only a connection that has been idle for less than this.
const SURELY_OPEN: Duration = Duration::from_secs(1);

/// An address, the era of a Service, and whether it is HTTP/2.
type Key = (Name, Option<u64>, bool);

pub(super) struct Pool {
    spawner: Spawner,
    sockets: Sockets,
    /// The most recently used connection is last. An HTTP/2 connection stays here while it is in use.
    connections: RefCell<HashMap<Key, Vec<(Sender, Instant)>>>,
    /// How many more there may be.
    room: Cell<usize>,
    keeps_header_case: bool,
}

enum Sender {
    Http1(http1::SendRequest<RequestBody>, WeakSocket),
    /// Each request on it holds a clone of the `Rc`.
    Http2(http2::SendRequest<RequestBody>, Rc<()>),
}

/// A connection that one request is using.
pub(super) struct Checkout {
    pool: Rc<Pool>,
    key: Key,
    connection: Option<Sender>,
    pub(super) reused: bool,
}

impl Pool {
    pub(super) fn new(
        spawner: Spawner,
        sockets: Sockets,
        size: usize,
        keeps_header_case: bool,
    ) -> Rc<Self> {
        let pool = Rc::new(Self {
            spawner,
            sockets,
            connections: RefCell::default(),
            room: Cell::new(size),
            keeps_header_case,
        });
        let swept = pool.clone();
        pool.spawner.execute(async move {
            loop {
                Timer::after(IDLE_MAX / 2).await;
                swept.sweep(size);
            }
        });
        pool
    }

    pub(super) fn reuse(
        self: &Rc<Self>,
        destination: &Destination,
        h2: bool,
        repeatable: bool,
    ) -> Option<Checkout> {
        let key = (destination.address.clone(), destination.service_era, h2);
        let mut connections = self.connections.borrow_mut();
        let connections = connections.get_mut(&key)?;
        let index = connections.iter().rposition(|(connection, used)| match connection {
            Sender::Http1(sender, _) => {
                sender.is_ready() && (repeatable || used.elapsed() < SURELY_OPEN)
            }
            Sender::Http2(sender, users) => {
                sender.is_ready() && Rc::strong_count(users) <= STREAMS_MAX as usize
            }
        })?;
        let connection = match &mut connections[index] {
            (Sender::Http2(sender, users), used) => {
                *used = Instant::now();
                Sender::Http2(sender.clone(), users.clone())
            }
            (Sender::Http1(_, socket), _) => {
                if !repeatable {
                    socket.refresh();
                }
                self.room.update(|room| room + 1);
                connections.remove(index).0
            }
        };
        Some(Checkout { pool: self.clone(), key, connection: Some(connection), reused: true })
    }

    pub(super) async fn connect(
        self: &Rc<Self>,
        destination: &Destination,
        h2: bool,
    ) -> Result<Checkout, DialError> {
        let stream = dial(&destination.address, destination.connect_timeout).await?;
        watch_peer(&stream);
        let io = PodSocket(self.sockets.adopt(stream)?);
        let broken = |_| DialError::Unreachable;
        let key = (destination.address.clone(), destination.service_era, h2);
        let connection = if h2 {
            let mut builder = http2::Builder::new(self.spawner.clone());
            builder
                .max_header_list_size(BUFFER_BYTES_MAX)
                .max_send_buf_size(BUFFER_BYTES_MAX as usize)
                .initial_stream_window_size(STREAM_WINDOW)
                .initial_connection_window_size(CONNECTION_WINDOW);
            let (sender, connection) = builder.handshake(io).await.map_err(broken)?;
            self.spawner.execute(connection);
            let users = Rc::new(());
            self.keep(&key, Sender::Http2(sender.clone(), users.clone()));
            Sender::Http2(sender, users)
        } else {
            let mut builder = http1::Builder::new();
            let socket = io.0.downgrade();
            let (sender, connection) = builder
                .max_buf_size(BUFFER_BYTES_MAX as usize)
                .preserve_header_case(self.keeps_header_case)
                .handshake(io)
                .await
                .map_err(broken)?;
            self.spawner.execute(connection.with_upgrades());
            Sender::Http1(sender, socket)
        };
        Ok(Checkout { pool: self.clone(), key, connection: Some(connection), reused: false })
    }

    fn keep(&self, key: &Key, connection: Sender) {
        if let Some(room) = self.room.get().checked_sub(1) {
            self.room.set(room);
            self.connections
                .borrow_mut()
                .entry(key.clone())
                .or_default()
                .push((connection, Instant::now()));
        }
    }

    /// A connection that is dropped here closes once its requests are over.
    fn sweep(&self, size: usize) {
        let mut all = self.connections.borrow_mut();
        all.retain(|_, connections| {
            connections
                .retain(|(connection, used)| used.elapsed() < IDLE_MAX && !connection.is_closed());
            !connections.is_empty()
        });
        self.room.set(size - all.values().map(Vec::len).sum::<usize>());
    }
}

impl Sender {
    fn is_closed(&self) -> bool {
        match self {
            Self::Http1(sender, _) => sender.is_closed(),
            Self::Http2(sender, _) => sender.is_closed(),
        }
    }
}

impl Checkout {
    /// The error gives the request back if none of it was sent.
    pub(super) async fn send(
        &mut self,
        request: Request<RequestBody>,
    ) -> Result<Response<Incoming>, TrySendError<Request<RequestBody>>> {
        match self.connection.as_mut().expect("a checkout has its connection until it is dropped") {
            Sender::Http1(sender, _) => sender.try_send_request(request).await,
            Sender::Http2(sender, _) => sender.try_send_request(request).await,
        }
    }
}

impl Drop for Checkout {
    fn drop(&mut self) {
        if let Some(connection @ Sender::Http1(..)) =
            self.connection.take().filter(|connection| !connection.is_closed())
        {
            self.pool.keep(&self.key, connection);
        }
    }
}
