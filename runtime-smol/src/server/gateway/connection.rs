//! Serves one client's connection to the gateway, in HTTP/1 or HTTP/2.

use std::cell::Cell;
use std::convert::Infallible;
use std::net::{IpAddr, SocketAddr};
use std::pin::pin;
use std::rc::Rc;
use std::time::{Duration, Instant};

use http::HeaderValue;
use http::header::UPGRADE;
use hyper::body::{Body, Incoming};
use hyper::service::service_fn;
use hyper_util::server::conn::auto::Builder;
use smol::Timer;
use smol::future::FutureExt;

use super::alarm::Alarm;
use super::transport::{
    BUFFER_BYTES_MAX, CONNECTION_WINDOW, PEER_SILENCE_MAX, STREAM_WINDOW, STREAMS_MAX, Spawner,
};
use super::{Gateway, ServicePort};
use crate::net::headers::announce_close;
use crate::net::socket::Socket;
use crate::server::listener::{Busy, Slot};

/// For a connection's first request's head.
const FIRST_HEAD_TIMEOUT: Duration = Duration::from_secs(10);
/// For the last bytes of an idle connection that has been asked to close.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(5);

/// When its port closes, a connection that is in use gets this long to be told so with a response.
const NOTICE: Duration = Duration::from_secs(1);

pub(super) struct Client {
    pub(super) ip: IpAddr,
    /// The same, for headers and logs.
    pub(super) address: HeaderValue,
    /// This is set if the client has come to a managed Service, and not to the gateway's own port.
    pub(super) service: Option<Rc<ServicePort>>,
    pub(super) alarm: Cell<Alarm>,
    slot: Rc<Slot>,
    /// How long it may stay connected with no open request.
    idle_max: Duration,
    /// How many responses wait for it to take what they have given, and when it last took any.
    unread: Cell<(usize, Instant)>,
    open: Cell<usize>,
    /// When it is closed, if no request is open by then.
    idle_until: Cell<Instant>,
}

/// Counts as one open request. A tunnel outlives its HTTP connection, and keeps its slot by this.
pub(super) struct Admission {
    pub(super) client: Rc<Client>,
    gateway: Rc<Gateway>,
    _busy: Busy,
}

impl Admission {
    fn new(gateway: &Rc<Gateway>, client: &Rc<Client>) -> Self {
        client.open.update(|open| open + 1);

        gateway.metrics.open_requests.inc();
        Self { client: client.clone(), gateway: gateway.clone(), _busy: client.slot.begin() }
    }
}

impl Drop for Admission {
    fn drop(&mut self) {
        self.client.open.update(|open| open - 1);
        self.client.idle_until.set(Instant::now() + self.client.idle_max);
        self.gateway.metrics.open_requests.dec();
    }
}

impl Client {
    pub(super) fn socket(&self) -> &Socket {
        self.slot.socket()
    }

    /// Notes that a response has given it something, or has been asked for more.
    pub(super) fn owes_reading(&self, before: bool, now: bool) {
        if before || now {
            let waiting = self.unread.get().0 + usize::from(now) - usize::from(before);
            self.unread.set((waiting, Instant::now()));
        }
    }

    async fn idle(&self) {
        loop {
            let now = Instant::now();
            let until = self.idle_until.get();
            if self.open.get() == 0 && until <= now {
                return;
            }
            Timer::at(if until > now { until } else { now + self.idle_max }).await;
        }
    }

    async fn dismissed(self: Rc<Self>) {
        let revoked = async {
            self.slot.dismissed().await;
            Timer::after(NOTICE).await;
        };
        self.idle().or(revoked).await;
    }

    /// hyper sees neither of these: it stops reading a socket that has sent too much, and it waits
    /// for ever to write.
    async fn lost(self: Rc<Self>) {
        loop {
            Timer::after(PEER_SILENCE_MAX / 6).await;
            let (waiting, since) = self.unread.get();
            if (waiting > 0 && since.elapsed() >= PEER_SILENCE_MAX)
                || self.socket().stream().peer_addr().is_err()
            {
                return;
            }
        }
    }
}

pub(super) fn builder(spawner: Spawner, is_transparent: bool) -> Builder<Spawner> {
    let mut builder = Builder::new(spawner);
    builder
        .http1()
        .preserve_header_case(is_transparent)
        .auto_date_header(!is_transparent)
        .http2()
        .auto_date_header(!is_transparent);
    // A client's idle limit covers a slow head, with no timer for each request.
    builder.http1().header_read_timeout(None).max_buf_size(BUFFER_BYTES_MAX as usize);
    builder
        .http2()
        .max_header_list_size(BUFFER_BYTES_MAX)
        .max_send_buf_size(BUFFER_BYTES_MAX as usize)
        .max_concurrent_streams(STREAMS_MAX)
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW);
    builder
}

impl Gateway {
    pub(crate) async fn converse(
        self: Rc<Self>,
        slot: Rc<Slot>,
        peer: SocketAddr,
        service: Option<Rc<ServicePort>>,
    ) {
        let io = slot.socket().clone();
        let now = Instant::now();
        let client = Rc::new(Client {
            ip: peer.ip(),
            address: peer.ip().to_canonical().to_string().try_into().expect("an address is ASCII"),
            service,
            alarm: Cell::default(),
            slot,
            idle_max: self.idle_timeout,
            unread: Cell::new((0, now)),
            open: Cell::new(0),
            idle_until: Cell::new(now + FIRST_HEAD_TIMEOUT),
        });
        let had_body = Cell::new(false);
        let service = service_fn(|request: http::Request<Incoming>| {
            // After an upgrade, what the client sends is the tunnel's to read.
            had_body
                .set(!request.body().is_end_stream() && !request.headers().contains_key(UPGRADE));
            let gateway = self.clone();
            let admission = Admission::new(&self, &client);
            let slot = client.slot.clone();
            async move {
                let is_http1 = request.version() < http::Version::HTTP_2;
                let mut response = gateway.clone().answer(request, admission).await;
                if is_http1 && (gateway.driver.is_stopping() || slot.is_dismissed()) {
                    announce_close(&mut response);
                }
                Ok::<_, Infallible>(response)
            }
        });
        let mut connection = pin!(self.builder.serve_connection_with_upgrades(io, service));
        // As tasks of their own, these are not polled with each request.
        let dismissed = self.spawner.0.spawn(client.clone().dismissed());
        let lost = self.spawner.0.spawn(client.clone().lost());
        let served = async {
            let leaving = async {
                dismissed.await;
                None
            };
            // An error here is the client's doing, and hyper has answered it where it could.
            if async { Some(connection.as_mut().await) }.or(leaving).await.is_none() {
                connection.as_mut().graceful_shutdown();
                client.idle_until.set(Instant::now() + CLOSE_TIMEOUT);
                async { _ = connection.await }.or(client.idle()).await;
            } else if had_body.get() {
                client.socket().linger().await;
            }
        };
        served.or(lost).await;
    }
}
