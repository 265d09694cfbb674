//! What the connections on both sides of the gateway have in common.

use std::net::TcpStream;
use std::rc::Rc;
use std::time::Duration;

use smol::LocalExecutor;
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
