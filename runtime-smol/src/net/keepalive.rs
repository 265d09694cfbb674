//! Has the kernel notice a peer that has vanished, which would otherwise keep a workload awake for ever.

use std::os::fd::AsFd;
use std::time::Duration;

use socket2::{SockRef, TcpKeepalive};

pub(crate) const PEER_SILENCE_MAX: Duration = Duration::from_secs(60);

pub(crate) fn watch_peer(socket: &impl AsFd) {
    let probes = TcpKeepalive::new()
        .with_time(PEER_SILENCE_MAX / 2)
        .with_interval(PEER_SILENCE_MAX / 6)
        .with_retries(3);
    _ = SockRef::from(socket).set_tcp_keepalive(&probes);
}
