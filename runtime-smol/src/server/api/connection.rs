//! Serves one HTTP connection to the API's port or to the metrics port.

use std::cell::Cell;
use std::convert::Infallible;
use std::error::Error;
use std::pin::pin;
use std::rc::Rc;
use std::time::{Duration, Instant};

use hyper::body::{Body, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use smol::future::FutureExt;

use crate::server::listener::Slot;

const HEAD_BYTES_MAX: usize = 64 << 10;
/// These also close idle connections, so the API's outlasts the 90 s for which Go's clients keep theirs.
pub(crate) const API_HEAD_TIMEOUT: Duration = Duration::from_secs(120);
pub(crate) const SCRAPE_HEAD_TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) async fn converse<F, B>(
    slot: Rc<Slot>,
    head_timeout: Duration,
    handle: impl Fn(http::Request<Incoming>, Rc<Slot>) -> F,
) where
    F: Future<Output = http::Response<B>>,
    B: Body<Error: Into<Box<dyn Error + Send + Sync>>> + 'static,
{
    // Absent while a request is open. hyper's own time-out would set a timer for each.
    let idle_since = Cell::new(Some(Instant::now()));
    let had_body = Cell::new(false);
    let service = service_fn(|request: http::Request<Incoming>| {
        idle_since.set(None);
        had_body.set(!request.body().is_end_stream());
        let reply = handle(request, slot.clone());
        async {
            let reply = reply.await;
            idle_since.set(Some(Instant::now()));
            Ok::<_, Infallible>(reply)
        }
    });
    let mut builder = http1::Builder::new();
    builder.header_read_timeout(None).max_header_size(HEAD_BYTES_MAX).max_buf_size(HEAD_BYTES_MAX);
    let mut connection = pin!(builder.serve_connection(slot.socket().clone(), service));
    let dismissed = async {
        slot.dismissed().await;
        None
    };
    let served = async {
        // An error here is the client's doing, and hyper has answered it where it could.
        match async { Some(connection.as_mut().await) }.or(dismissed).await {
            Some(result)
                if had_body.get() || result.as_ref().is_err_and(hyper::Error::is_parse) =>
            {
                slot.socket().linger().await;
            }
            Some(_) => {}
            None => {
                connection.as_mut().graceful_shutdown();
                _ = connection.as_mut().await;
            }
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
