//! Relays one TCP connection between a client and a pod.
//!
//! Bytes are written as soon as they have been read, from a buffer that all connections share. So a
//! connection has a buffer of its own only while one side is slower than the other.

use std::io::Result;
use std::net::{Shutdown, SocketAddr};
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use ebb_core::{Answer, Call, Client, Reason};
use smol::Timer;
use smol::future::{FutureExt, poll_fn};

use super::Services;
use crate::net::dial::DialError;
use crate::net::keepalive::watch_peer;
use crate::net::socket::Socket;
use crate::server::driver::OpenCall;
use crate::server::gateway::ServicePort;
use crate::server::listener::{Busy, Slot};
use crate::telemetry::Shed;

/// Two fast peers must not hold up the thread.
const READS_PER_TURN: usize = 8;

/// One direction of a connection.
struct Pipe<'a> {
    from: &'a Socket,
    to: &'a Socket,
    /// What has been read, and could not be written yet.
    backlog: Vec<u8>,
    has_moved: bool,
    has_ended: bool,
}

impl Services {
    pub(super) async fn relay(&self, slot: &Rc<Slot>, peer: SocketAddr, port: &ServicePort) {
        let began = Instant::now();
        let busy = slot.begin();
        let call = self.driver.open_call();
        let connected = self.connect(&call, port.number, Client::new(peer.ip())).await;
        self.metrics.count_connection(&port.service, connected.is_ok());
        let outcome = match connected {
            // A load balancer's check only wants to see the connection accepted.
            Ok(None) => "Ignored".to_owned(),
            Ok(Some((pod, silent_after))) => {
                let pipes = [Pipe::new(slot.socket(), &pod), Pipe::new(&pod, slot.socket())];
                if carry(pipes, &call, (slot, busy), silent_after).await.is_err() {
                    slot.socket().reset_on_close();
                    pod.reset_on_close();
                }
                "Relayed".to_owned()
            }
            Err(reason) => {
                if reason == Reason::Overloaded {
                    self.metrics.overload.count(Shed::Connection, "too many connections are open");
                }
                slot.socket().reset_on_close();
                format!("{reason:?}")
            }
        };
        self.metrics.access_log.connection(&port.service, peer, &outcome, began.elapsed());
    }

    /// Waits for a pod that accepts the connection. Nothing has been read from the client yet, so any pod will do.
    /// This returns `None` if the connection is ignored, and its workload is not up.
    async fn connect(
        &self,
        call: &OpenCall,
        port: u16,
        client: Client,
    ) -> std::result::Result<Option<(Socket, Option<Duration>)>, Reason> {
        let mut question = Call::Connect { port, client, trace: None };
        loop {
            let destination = match call.ask(question).await {
                Answer::Target(destination) => destination,
                Answer::Ignored { .. } => return Ok(None),
                Answer::Failed(cause) => return Err(cause.reason),
                other => unreachable!("the core answers a call in kind: {other:?}"),
            };
            let address = destination.address.parse().expect("a Service's destination is a pod");
            match self
                .sockets
                .connect(address, destination.connect_timeout)
                .await
                .map_err(DialError::from)
            {
                Ok(pod) => {
                    if destination.scout {
                        call.report_connection();
                    }
                    watch_peer(pod.stream());
                    return Ok(Some((pod, destination.silent_after)));
                }
                Err(DialError::Exhausted) => return Err(Reason::Overloaded),
                Err(_) => question = Call::Reroute,
            }
        }
    }
}

/// Returns once both sides have finished, or the core has had a silent connection closed.
async fn carry(
    mut pipes: [Pipe<'_>; 2],
    call: &OpenCall,
    (slot, mut _busy): (&Rc<Slot>, Busy),
    silent_after: Option<Duration>,
) -> Result<()> {
    loop {
        let finished = poll_fn(|cx| match pipes.each_mut().map(|pipe| pipe.poll_finished(cx)) {
            [Poll::Ready(Err(error)), _] | [_, Poll::Ready(Err(error))] => Poll::Ready(Err(error)),
            [Poll::Ready(Ok(())), Poll::Ready(Ok(()))] => Poll::Ready(Ok(true)),
            _ => Poll::Pending,
        });
        let checked = async {
            silent_after.map_or_else(Timer::never, Timer::after).await;
            Ok(false)
        };
        if finished.or(checked).await? {
            return Ok(());
        }
        if pipes
            .each_mut()
            .map(|pipe| std::mem::take(&mut pipe.has_moved) || !pipe.backlog.is_empty())
            == [false; 2]
        {
            // A silent connection gives way to a new one when the listeners are full.
            drop(_busy);
            if !speaks_again(&pipes, call).await {
                return Ok(());
            }
            _busy = slot.begin();
        }
    }
}

/// Waits through a silence. This returns false if the workload has gone to sleep in it.
async fn speaks_again(pipes: &[Pipe<'_>; 2], call: &OpenCall) -> bool {
    let closed = async {
        call.fall_silent().await;
        false
    };
    let spoken = poll_fn(|cx| {
        let has_spoken =
            pipes.iter().any(|pipe| !pipe.has_ended && pipe.from.poll_peek(cx).is_ready());
        if has_spoken { Poll::Ready(true) } else { Poll::Pending }
    });
    closed.or(spoken).await && call.ask(Call::Resume).await == Answer::Done
}

impl<'a> Pipe<'a> {
    fn new(from: &'a Socket, to: &'a Socket) -> Self {
        Self { from, to, backlog: Vec::new(), has_moved: false, has_ended: false }
    }

    /// Passes bytes on until the sender has finished. The other direction may go on after that.
    fn poll_finished(&mut self, cx: &mut Context<'_>) -> Poll<Result<()>> {
        for _ in 0..READS_PER_TURN {
            if self.has_ended {
                return Poll::Ready(Ok(()));
            }
            while !self.backlog.is_empty() {
                let sent = ready!(self.to.poll_send(cx, &self.backlog))?;
                self.backlog = self.backlog.split_off(sent);
                self.has_moved = true;
            }
            ready!(self.from.poll_read_with(cx, |bytes| self.pass_on(cx, bytes)))??;
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    }

    fn pass_on(&mut self, cx: &Context<'_>, bytes: &[u8]) -> Result<()> {
        self.has_moved = true;
        if bytes.is_empty() {
            self.has_ended = true;
            // This fails only if the receiver has gone, which the other direction finds out.
            _ = self.to.stream().shutdown(Shutdown::Write);
            return Ok(());
        }
        let sent = match self.to.poll_send(cx, bytes) {
            Poll::Ready(sent) => sent?,
            Poll::Pending => 0,
        };
        self.backlog.extend_from_slice(&bytes[sent..]);
        Ok(())
    }
}
