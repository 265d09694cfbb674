//! Makes a TCP connection to a pod or a Service.

use std::io::{ErrorKind, Result};
use std::net::{SocketAddr, TcpStream};
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use hyper::rt::{Read, ReadBufCursor, Write};
use rustix::io::Errno;
use smol::future::FutureExt;
use smol::{Async, Timer};

use crate::socket::Socket;

/// Why no connection was made. Nothing was sent in any case.
#[derive(Debug, PartialEq)]
pub(crate) enum DialError {
    /// Nothing listens there.
    Refused,
    /// There was no answer in time, or no route.
    Unreachable,
    /// This process is out of descriptors, ports or memory, which says nothing about the pod.
    Exhausted,
}

impl From<std::io::Error> for DialError {
    fn from(error: std::io::Error) -> Self {
        match Errno::from_io_error(&error) {
            Some(Errno::CONNREFUSED) => Self::Refused,
            Some(
                Errno::MFILE
                | Errno::NFILE
                | Errno::NOBUFS
                | Errno::NOMEM
                | Errno::NOSPC
                | Errno::ADDRNOTAVAIL,
            ) => Self::Exhausted,
            _ => Self::Unreachable,
        }
    }
}

pub(crate) async fn dial(
    address: &str,
    timeout: Duration,
) -> std::result::Result<TcpStream, DialError> {
    let connect = async {
        let address = match address.parse::<SocketAddr>() {
            Ok(pod) => pod,
            Err(_) => *smol::net::resolve(address).await?.first().ok_or(DialError::Unreachable)?,
        };
        Ok(Async::<TcpStream>::connect(address).await?.into_inner()?)
    };
    let late = async {
        Timer::after(timeout).await;
        Err(DialError::Unreachable)
    };
    connect.or(late).await
}

/// A connection to a pod, on which writing never fails because the pod has closed it.
///
/// A server may answer a request without reading it, with a 413 for example, and close. hyper would
/// give up at the failed write. This way it reads on, and finds that answer or else the close.
pub(super) struct PodSocket(pub(super) Socket);

impl Read for PodSocket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: ReadBufCursor<'_>,
    ) -> Poll<Result<()>> {
        Pin::new(&mut self.0).poll_read(cx, buffer)
    }
}

impl Write for PodSocket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<Result<usize>> {
        match Pin::new(&mut self.0).poll_write(cx, bytes) {
            Poll::Ready(Err(error))
                if matches!(error.kind(), ErrorKind::BrokenPipe | ErrorKind::ConnectionReset) =>
            {
                self.0.downgrade().refresh();
                Poll::Ready(Ok(bytes.len()))
            }
            polled => polled,
        }
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<()>> {
        Pin::new(&mut self.0).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(cx)
    }
}
