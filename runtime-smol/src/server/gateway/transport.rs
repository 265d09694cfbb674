//! What the connections on both sides of the gateway have in common.

use std::rc::Rc;

use smol::LocalExecutor;

pub(super) use crate::net::keepalive::{PEER_SILENCE_MAX, watch_peer};

/// Limits a message's head, and what is buffered of its body.
pub(super) const BUFFER_BYTES_MAX: u32 = 64 << 10;
pub(super) const STREAMS_MAX: u32 = 100;
pub(super) const STREAM_WINDOW: u32 = 128 << 10;
/// Room for every stream, so that one that is not being read holds up no other.
pub(super) const CONNECTION_WINDOW: u32 = STREAMS_MAX * STREAM_WINDOW;

/// Runs hyper's tasks on the core's thread.
#[derive(Clone)]
pub(super) struct Spawner(pub(super) Rc<LocalExecutor<'static>>);

impl<F: Future + 'static> hyper::rt::Executor<F> for Spawner {
    fn execute(&self, task: F) {
        self.0.spawn(task).detach();
    }
}
