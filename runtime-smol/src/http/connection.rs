use std::cell::Cell;
use std::convert::Infallible;
use std::error::Error;
use std::pin::pin;
use std::time::{Duration, Instant};

use hyper::body::{Body, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use smol::future::FutureExt;

use crate::listener::Seat;
use crate::socket::Socket;

const HEAD_BYTES_MAX: usize = 64 << 10;
/// These also close idle connections, so the API's outlasts the 90 s for which Go's clients keep theirs.
pub(crate) const API_HEAD_TIMEOUT: Duration = Duration::from_secs(120);
pub(crate) const SCRAPE_HEAD_TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) async fn converse<F, B>(
    socket: Socket,
    seat: Seat,
    head_timeout: Duration,
    handle: impl Fn(http::Request<Incoming>) -> F,
) where
    F: Future<Output = http::Response<B>>,
    B: Body<Error: Into<Box<dyn Error + Send + Sync>>> + 'static,
{
    // Absent while a request is open. hyper's own time-out would set a timer for each.
    let idle_since = Cell::new(Some(Instant::now()));
    let service = service_fn(|request| {
        idle_since.set(None);
        let reply = handle(request);
        async {
            let reply = reply.await;
            idle_since.set(Some(Instant::now()));
            Ok::<_, Infallible>(reply)
        }
    });
    let mut builder = http1::Builder::new();
    builder.header_read_timeout(None).max_header_size(HEAD_BYTES_MAX).max_buf_size(HEAD_BYTES_MAX);
    let mut connection = pin!(builder.serve_connection(socket, service));
    let revoked = async {
        seat.revoked().await;
        None
    };
    let served = async {
        // An error here is the client's doing, and hyper has answered it where it could.
        if async { Some(connection.as_mut().await) }.or(revoked).await.is_none() {
            connection.as_mut().graceful_shutdown();
            _ = connection.as_mut().await;
        }
    };
    let idle = async {
        let idle_for = || idle_since.get().map(|since| since.elapsed()).unwrap_or_default();
        while let Some(left) = head_timeout.checked_sub(idle_for()) {
            smol::Timer::after(left).await;
        }
    };
    served.or(idle).await;
}
