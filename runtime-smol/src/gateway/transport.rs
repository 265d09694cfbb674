//! What the connections on both sides of the gateway have in common.

use std::io::{IoSlice, Result};
use std::net::{Shutdown, TcpStream};
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use smol::io::{AsyncRead, AsyncWrite};
use smol::{Async, LocalExecutor};
use socket2::{SockRef, TcpKeepalive};

/// Limits a message's head, and what is buffered of its body.
pub(super) const BUFFER_BYTES_MAX: u32 = 64 << 10;
pub(super) const STREAMS_MAX: u32 = 100;
pub(super) const STREAM_WINDOW: u32 = 128 << 10;
/// Room for every stream, so that one that is not being read holds up no other.
pub(super) const CONNECTION_WINDOW: u32 = STREAMS_MAX * STREAM_WINDOW;
pub(super) const PEER_SILENCE_MAX: Duration = Duration::from_secs(60);

/// Runs hyper's tasks on the core's thread.
#[derive(Clone)]
pub(super) struct Spawner(pub(super) Rc<LocalExecutor<'static>>);

impl<F: Future + 'static> hyper::rt::Executor<F> for Spawner {
    fn execute(&self, task: F) {
        self.0.spawn(task).detach();
    }
}

/// A peer that has vanished would otherwise keep a function awake for ever.
pub(super) fn watch_peer(stream: &TcpStream) {
    let probes = TcpKeepalive::new()
        .with_time(PEER_SILENCE_MAX / 2)
        .with_interval(PEER_SILENCE_MAX / 6)
        .with_retries(3);
    _ = SockRef::from(stream).set_tcp_keepalive(&probes);
}

/// Lets hyper have a socket that the gateway can still ask about. Unlike `Async`, it passes a close on.
pub(super) struct SharedSocket(pub(super) Arc<Async<TcpStream>>);

impl AsyncRead for SharedSocket {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut [u8],
    ) -> Poll<Result<usize>> {
        Pin::new(&mut &*self.0).poll_read(cx, buffer)
    }
}

impl AsyncWrite for SharedSocket {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<Result<usize>> {
        Pin::new(&mut &*self.0).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<Result<usize>> {
        Pin::new(&mut &*self.0).poll_write_vectored(cx, parts)
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_close(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Result<()>> {
        Poll::Ready(self.0.get_ref().shutdown(Shutdown::Write))
    }
}
