//! Makes a TCP connection to a pod or a Service.

use rustix::io::Errno;
use smol::future::FutureExt;
use smol::{Async, Timer};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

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

pub(crate) async fn dial(address: &str, timeout: Duration) -> Result<TcpStream, DialError> {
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
