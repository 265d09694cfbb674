//! TCP connections that are registered once, and not read until there is something to read.
//!
//! smol's reactor arms a socket anew for each wait, after a read that finds nothing. These are
//! edge-triggered, in one poller of their own, and smol waits on that. With async-io's own sockets in
//! their place, the `gateway` benchmark took 14% more CPU for a warm request.

use std::cell::RefCell;
use std::io::{ErrorKind, Read, Result, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::os::fd::AsRawFd;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use hyper::rt::ReadBufCursor;
use mio::unix::SourceFd;
use mio::{Events, Interest, Registry, Token};
use slab::Slab;
use smol::future::FutureExt;
use smol::{Async, LocalExecutor, Timer};

const EVENTS_PER_TURN: usize = 256;
/// How long a client may go on sending after its last response, and how long it may pause in that.
const LINGER_MAX: Duration = Duration::from_secs(30);
const LINGER_PAUSE_MAX: Duration = Duration::from_secs(5);

thread_local! {
    /// hyper's buffers are not initialised, and to copy what was read costs less than to clear them.
    static SCRATCH: RefCell<Vec<u8>> = vec![0; 64 << 10].into();
}

/// There is one thread. The locks are for hyper, which upgrades only a connection that is `Send`.
#[derive(Clone)]
pub(crate) struct Sockets(Arc<Shared>);

struct Shared {
    registry: Async<Registry>,
    /// For reading, and for writing.
    states: Mutex<Slab<[Readiness; 2]>>,
}

#[derive(Default)]
struct Readiness {
    /// It has run dry, and no event has come since.
    blocked: bool,
    /// The peer has closed it, and there will be no further event.
    ended: bool,
    waker: Option<Waker>,
}

/// Clones are the same connection, which closes with the last.
#[derive(Clone)]
pub(crate) struct Socket(Arc<Registered>);

/// A connection that it does not keep open.
pub(crate) struct WeakSocket(Weak<Registered>);

struct Registered {
    stream: TcpStream,
    key: usize,
    sockets: Sockets,
}

impl Sockets {
    pub(crate) fn start(executor: &LocalExecutor<'static>) -> Result<Self> {
        let poller = mio::Poll::new()?;
        let registry = Async::new_nonblocking(poller.registry().try_clone()?)?;
        let sockets = Self(Arc::new(Shared { registry, states: Mutex::default() }));
        executor.spawn(sockets.clone().pump(poller)).detach();
        Ok(sockets)
    }

    pub(crate) fn adopt(&self, stream: TcpStream) -> Result<Socket> {
        stream.set_nonblocking(true)?;
        _ = stream.set_nodelay(true);
        let key = self.states().insert(Default::default());
        let socket = Registered { stream, key, sockets: self.clone() };
        let source = &mut SourceFd(&socket.stream.as_raw_fd());
        let interest = Interest::READABLE | Interest::WRITABLE;
        self.0.registry.get_ref().register(source, Token(key), interest)?;
        Ok(Socket(socket.into()))
    }

    /// Opens a connection. Unlike smol's own, this registers the socket once.
    pub(crate) async fn connect(&self, address: SocketAddr, timeout: Duration) -> Result<Socket> {
        let socket = self.adopt(mio::net::TcpStream::connect(address)?.into())?;
        // A pod on the same node has answered by now, and a timer would cost more than the connection.
        if socket.stream().peer_addr().is_ok() {
            return Ok(socket);
        }
        let outcome = |stream: &TcpStream| match (stream.take_error()?, stream.peer_addr()) {
            (Some(error), _) => Err(error),
            (None, Ok(_)) => Ok(0),
            (None, Err(_)) => Err(ErrorKind::WouldBlock.into()),
        };
        let late = async {
            Timer::after(timeout).await;
            Err(ErrorKind::TimedOut.into())
        };
        smol::future::poll_fn(|cx| socket.transfer(true, cx, 0, outcome)).or(late).await?;
        Ok(socket)
    }

    async fn pump(self, mut poller: mio::Poll) {
        let mut events = Events::with_capacity(EVENTS_PER_TURN);
        loop {
            // It fails only when a signal interrupts it, and then has no events.
            _ = poller.poll(&mut events, Some(Duration::ZERO));
            for event in &events {
                let mut states = self.states();
                let Some([reading, writing]) = states.get_mut(event.token().0) else { continue };
                reading.note(event.is_readable(), event.is_read_closed() || event.is_error());
                writing.note(event.is_writable(), event.is_write_closed() || event.is_error());
            }
            if events.is_empty() {
                _ = self.0.registry.readable().await;
            } else {
                smol::future::yield_now().await;
            }
        }
    }

    fn states(&self) -> MutexGuard<'_, Slab<[Readiness; 2]>> {
        self.0.states.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Readiness {
    fn note(&mut self, ready: bool, ended: bool) {
        self.ended |= ended;
        if ready || ended {
            self.blocked = false;
            self.waker.take().into_iter().for_each(Waker::wake);
        }
    }
}

impl Socket {
    pub(crate) fn stream(&self) -> &TcpStream {
        &self.0.stream
    }

    /// Reads what has arrived, and lends it to `take`. It is empty at the end of the stream.
    pub(crate) fn poll_read_with<T>(
        &self,
        cx: &Context<'_>,
        take: impl FnOnce(&[u8]) -> T,
    ) -> Poll<Result<T>> {
        SCRATCH.with_borrow_mut(|scratch| {
            let read = self.transfer(false, cx, scratch.len(), |mut stream| stream.read(scratch));
            read.map_ok(|count| take(&scratch[..count]))
        })
    }

    /// Returns the next byte without taking it, or `None` at the end of the stream.
    pub(crate) fn poll_peek(&self, cx: &Context<'_>) -> Poll<Result<Option<u8>>> {
        let mut byte = [0];
        let peeked = self.transfer(false, cx, 0, |stream| stream.peek(&mut byte));
        peeked.map_ok(|count| byte[..count].first().copied())
    }

    pub(crate) fn poll_send(&self, cx: &Context<'_>, bytes: &[u8]) -> Poll<Result<usize>> {
        self.transfer(true, cx, 0, |mut stream| stream.write(bytes))
    }

    /// Makes the close of this connection a reset, so that the peer cannot take it for a normal end.
    pub(crate) fn reset_on_close(&self) {
        _ = socket2::SockRef::from(self.stream()).set_linger(Some(Duration::ZERO));
    }

    pub(crate) fn downgrade(&self) -> WeakSocket {
        WeakSocket(Arc::downgrade(&self.0))
    }

    /// Whether the peer has sent bytes that have yet to be read, or is slow to take what is written.
    pub(crate) fn is_transferring(&self) -> bool {
        self.is_backed_up() || self.stream().peek(&mut [0]).is_ok_and(|count| count > 0)
    }

    /// Writes a short message between those of whoever owns the connection. If the peer is behind
    /// with its reading, one of those may be half written, and this one is dropped.
    pub(crate) fn interject(&self, message: &[u8]) {
        if !self.is_backed_up()
            && self.stream().write(message).is_ok_and(|count| count < message.len())
        {
            _ = self.stream().shutdown(Shutdown::Both);
        }
    }

    /// Discards what the peer still sends, until it closes. To close a connection with unread bytes
    /// resets it, and a client that is still uploading would then never see the response.
    pub(crate) async fn linger(&self) {
        _ = self.stream().shutdown(Shutdown::Write);
        let discard = |cx: &mut Context<'_>| {
            SCRATCH.with_borrow_mut(|scratch| {
                self.transfer(false, cx, scratch.len(), |mut stream| stream.read(scratch))
            })
        };
        let began = std::time::Instant::now();
        while began.elapsed() < LINGER_MAX {
            let silence = async {
                Timer::after(LINGER_PAUSE_MAX).await;
                Ok(0)
            };
            if !matches!(smol::future::poll_fn(discard).or(silence).await, Ok(1..)) {
                return;
            }
            smol::future::yield_now().await;
        }
    }

    fn is_backed_up(&self) -> bool {
        self.0.sockets.states()[self.0.key][1].blocked
    }

    /// A read of fewer than `room` bytes shows that the kernel has no more.
    fn transfer(
        &self,
        writes: bool,
        cx: &Context<'_>,
        room: usize,
        call: impl FnOnce(&TcpStream) -> Result<usize>,
    ) -> Poll<Result<usize>> {
        let mut states = self.0.sockets.states();
        let state = &mut states[self.0.key][usize::from(writes)];
        if !state.blocked {
            match call(self.stream()) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => state.blocked = true,
                result => {
                    state.blocked = !state.ended
                        && result.as_ref().is_ok_and(|&count| (1..room).contains(&count));
                    return Poll::Ready(result);
                }
            }
        }
        if !state.waker.as_ref().is_some_and(|waker| waker.will_wake(cx.waker())) {
            // Dropping a waker can drop a task, and with it a socket.
            let replaced = state.waker.replace(cx.waker().clone());
            drop((states, replaced));
        }
        Poll::Pending
    }
}

impl WeakSocket {
    /// Has the next read ask the kernel, which may know of a close before the poller does.
    pub(crate) fn refresh(&self) {
        if let Some(socket) = self.0.upgrade() {
            socket.sockets.states()[socket.key][0].blocked = false;
        }
    }
}

/// Closing it takes it out of the poller.
impl Drop for Registered {
    fn drop(&mut self) {
        let states = self.sockets.states().remove(self.key);
        drop(states);
    }
}

impl hyper::rt::Read for Socket {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        mut buffer: ReadBufCursor<'_>,
    ) -> Poll<Result<()>> {
        SCRATCH.with_borrow_mut(|scratch| {
            let room = buffer.remaining().min(scratch.len());
            let read =
                self.transfer(false, cx, room, |mut stream| stream.read(&mut scratch[..room]));
            read.map_ok(|count| buffer.put_slice(&scratch[..count]))
        })
    }
}

impl hyper::rt::Write for Socket {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<Result<usize>> {
        self.poll_send(cx, bytes)
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Result<()>> {
        Poll::Ready(self.stream().shutdown(Shutdown::Write))
    }
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use hyper_util::rt::TokioIo;
    use smol::future::poll_once;
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    fn with_pair(test: impl AsyncFnOnce(TokioIo<Socket>, TokioIo<Socket>)) {
        let executor = LocalExecutor::new();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let sockets = Sockets::start(&executor).unwrap();
        let ends = [
            TcpStream::connect(listener.local_addr().unwrap()).unwrap(),
            listener.accept().unwrap().0,
        ];
        let [near, far] = ends.map(|stream| sockets.adopt(stream).unwrap());
        smol::block_on(executor.run(test(TokioIo::new(near), TokioIo::new(far))));
    }

    #[test]
    fn more_than_the_kernel_holds_arrives_whole_and_then_the_end() {
        with_pair(async |mut near, mut far| {
            let sent = Vec::from_iter((0..16_000_001).map(|it| it as u8));
            let mut received = Vec::new();
            let send = async {
                near.write_all(&sent).await.unwrap();
                near.shutdown().await.unwrap();
            };
            smol::future::zip(send, far.read_to_end(&mut received)).await.1.unwrap();
            assert!(sent == received);
        });
    }

    #[test]
    fn an_end_that_came_with_the_last_bytes_is_not_missed() {
        with_pair(async |mut near, mut far| {
            near.write_all(b"last").await.unwrap();
            drop(near);
            smol::Timer::after(Duration::from_millis(20)).await;
            let mut buffer = [0; 64];
            assert_eq!(
                [far.read(&mut buffer).await.unwrap(), far.read(&mut buffer).await.unwrap()],
                [4, 0]
            );
        });
    }

    #[test]
    fn a_refreshed_socket_sees_a_close_before_the_poller_has_run() {
        with_pair(async |near, mut far| {
            assert!(poll_once(far.read(&mut [0])).await.is_none());
            drop(near);
            std::thread::sleep(Duration::from_millis(20));
            assert!(poll_once(far.read(&mut [0])).await.is_none());
            far.inner().downgrade().refresh();
            assert_eq!(poll_once(far.read(&mut [0])).await.unwrap().unwrap(), 0);
        });
    }
}
