use std::convert::Infallible;
use std::net::TcpStream;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use smol::Async;
use smol::future::FutureExt;
use smol_hyper::rt::{FuturesIo, SmolTimer};

use super::Routes;
use super::reply::Reply;
use crate::listener::Seat;

const HEAD_BYTES_MAX: usize = 64 << 10;
/// Also closes idle connections, so it outlasts the 90 s for which Go's clients keep theirs.
const HEAD_TIMEOUT: Duration = Duration::from_secs(120);

pub(crate) async fn converse<F: Future<Output = Reply>>(
    stream: Async<TcpStream>,
    seat: Seat,
    routes: Rc<Routes>,
    handle: impl Fn(Rc<Routes>, http::Request<Incoming>) -> F,
) {
    let service = service_fn(|request| {
        let reply = handle(routes.clone(), request);
        async { Ok::<_, Infallible>(reply.await) }
    });
    let mut builder = http1::Builder::new();
    builder.timer(SmolTimer::new()).header_read_timeout(HEAD_TIMEOUT).max_buf_size(HEAD_BYTES_MAX);
    let mut connection = pin!(builder.serve_connection(FuturesIo::new(stream), service));
    let revoked = async {
        seat.revoked().await;
        None
    };
    // An error here is the client's doing, and hyper has answered it where it could.
    if async { Some(connection.as_mut().await) }.or(revoked).await.is_none() {
        connection.as_mut().graceful_shutdown();
        _ = connection.await;
    }
}
