//! Connections to pods and Services.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use std::rc::Rc;
use std::time::{Duration, Instant};

use ebb_core::Target;
use ebb_core::api::Name;
use http::{Request, Response};
use hyper::body::Incoming;
use hyper::client::conn::{TrySendError, http1, http2};
use hyper::rt::Executor;
use smol::Timer;

pub(super) use super::dial::DialError;
use super::dial::{PodSocket, dial};
use super::transport::{
    BUFFER_BYTES_MAX, CONNECTION_WINDOW, STREAM_WINDOW, STREAMS_MAX, Spawner, watch_peer,
};
use super::upload::RequestBody;
use crate::socket::{Sockets, WeakSocket};

const IDLE_MAX: Duration = Duration::from_secs(30);
/// A server may close an idle connection just as a request sets out, and the most eager do so after
/// 2 s. A request that cannot be sent twice takes none that has been idle for longer than this.
const SURELY_OPEN: Duration = Duration::from_secs(1);

/// An address, the era of a Service, and whether it is HTTP/2.
type Key = (Name, Option<u64>, bool);

pub(super) struct Pool {
    spawner: Spawner,
    sockets: Sockets,
    /// The most recently used is last. One in HTTP/2 is here while it is in use too.
    links: RefCell<HashMap<Key, Vec<(Link, Instant)>>>,
    /// How many more there may be.
    room: Cell<usize>,
}

enum Link {
    One(http1::SendRequest<RequestBody>, WeakSocket),
    /// Each request on it holds a clone of the `Rc`.
    Two(http2::SendRequest<RequestBody>, Rc<()>),
}

/// A connection that one request is using.
pub(super) struct Loan {
    pool: Rc<Pool>,
    key: Key,
    link: Option<Link>,
    pub(super) reused: bool,
}

impl Pool {
    pub(super) fn new(spawner: Spawner, sockets: Sockets, size: usize) -> Rc<Self> {
        let pool =
            Rc::new(Self { spawner, sockets, links: RefCell::default(), room: Cell::new(size) });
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
        target: &Target,
        h2: bool,
        repeatable: bool,
    ) -> Option<Loan> {
        let key = (target.address.clone(), target.service_era, h2);
        let mut links = self.links.borrow_mut();
        let links = links.get_mut(&key)?;
        let index = links.iter().rposition(|(link, used)| match link {
            Link::One(sender, _) => {
                sender.is_ready() && (repeatable || used.elapsed() < SURELY_OPEN)
            }
            Link::Two(sender, users) => {
                sender.is_ready() && Rc::strong_count(users) <= STREAMS_MAX as usize
            }
        })?;
        let link = match &mut links[index] {
            (Link::Two(sender, users), used) => {
                *used = Instant::now();
                Link::Two(sender.clone(), users.clone())
            }
            (Link::One(_, socket), _) => {
                if !repeatable {
                    socket.refresh();
                }
                self.room.update(|room| room + 1);
                links.remove(index).0
            }
        };
        Some(Loan { pool: self.clone(), key, link: Some(link), reused: true })
    }

    pub(super) async fn connect(
        self: &Rc<Self>,
        target: &Target,
        h2: bool,
    ) -> Result<Loan, DialError> {
        let stream = dial(&target.address, target.connect_timeout).await?;
        watch_peer(&stream);
        let io = PodSocket(self.sockets.adopt(stream)?);
        let broken = |_| DialError::Unreachable;
        let key = (target.address.clone(), target.service_era, h2);
        let link = if h2 {
            let mut builder = http2::Builder::new(self.spawner.clone());
            builder
                .max_header_list_size(BUFFER_BYTES_MAX)
                .max_send_buf_size(BUFFER_BYTES_MAX as usize)
                .initial_stream_window_size(STREAM_WINDOW)
                .initial_connection_window_size(CONNECTION_WINDOW);
            let (sender, connection) = builder.handshake(io).await.map_err(broken)?;
            self.spawner.execute(connection);
            let users = Rc::new(());
            self.keep(&key, Link::Two(sender.clone(), users.clone()));
            Link::Two(sender, users)
        } else {
            let (mut builder, socket) = (http1::Builder::new(), io.0.downgrade());
            let (sender, connection) = builder
                .max_buf_size(BUFFER_BYTES_MAX as usize)
                .handshake(io)
                .await
                .map_err(broken)?;
            self.spawner.execute(connection.with_upgrades());
            Link::One(sender, socket)
        };
        Ok(Loan { pool: self.clone(), key, link: Some(link), reused: false })
    }

    fn keep(&self, key: &Key, link: Link) {
        if let Some(room) = self.room.get().checked_sub(1) {
            self.room.set(room);
            self.links.borrow_mut().entry(key.clone()).or_default().push((link, Instant::now()));
        }
    }

    /// A connection that is dropped here closes once its requests are over.
    fn sweep(&self, size: usize) {
        let mut all = self.links.borrow_mut();
        all.retain(|_, links| {
            links.retain(|(link, used)| used.elapsed() < IDLE_MAX && !link.is_closed());
            !links.is_empty()
        });
        self.room.set(size - all.values().map(Vec::len).sum::<usize>());
    }
}

impl Link {
    fn is_closed(&self) -> bool {
        match self {
            Self::One(sender, _) => sender.is_closed(),
            Self::Two(sender, _) => sender.is_closed(),
        }
    }
}

impl Loan {
    /// The error gives the request back if none of it was sent.
    pub(super) async fn send(
        &mut self,
        request: Request<RequestBody>,
    ) -> Result<Response<Incoming>, TrySendError<Request<RequestBody>>> {
        match self.link.as_mut().expect("a loan has its link until it is dropped") {
            Link::One(sender, _) => sender.try_send_request(request).await,
            Link::Two(sender, _) => sender.try_send_request(request).await,
        }
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        if let Some(link @ Link::One(..)) = self.link.take().filter(|link| !link.is_closed()) {
            self.pool.keep(&self.key, link);
        }
    }
}
