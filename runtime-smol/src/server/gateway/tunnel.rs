//! Carries a connection that has switched protocols, as a WebSocket does.

use std::rc::Rc;
use std::time::Duration;

use hyper::upgrade::{OnUpgrade, Upgraded};
use hyper_util::rt::TokioIo;
use smol::future::{FutureExt, yield_now};
// These need none of tokio's runtime.
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, split};

use super::body::InFlight;
use super::transport::PEER_SILENCE_MAX;

const BUFFER_BYTES: usize = 16 << 10;
/// How long one side may go on after the other has finished.
const HALF_OPEN_MAX: Duration = Duration::from_secs(30);

pub(super) async fn carry(client: OnUpgrade, pod: OnUpgrade, _passage: Rc<InFlight>) {
    let (Ok(client), Ok(pod)) = (client.await, pod.await) else { return };
    let halves = |side: Upgraded| split(TokioIo::new(side));
    let (from_client, to_client) = halves(client);
    let (from_pod, to_pod) = halves(pod);
    let mut up = Box::pin(copy(from_client, to_pod));
    let mut down = Box::pin(copy(from_pod, to_client));
    let (first, upward) =
        async { (up.as_mut().await, true) }.or(async { (down.as_mut().await, false) }).await;
    if first.is_ok() {
        let rest = async { _ = if upward { down.await } else { up.await } };
        rest.or(async { _ = smol::Timer::after(HALF_OPEN_MAX).await }).await;
    }
}

async fn copy(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
) -> std::io::Result<()> {
    let mut buffer = vec![0; BUFFER_BYTES];
    loop {
        match from.read(&mut buffer).await? {
            0 => return to.shutdown().await,
            count => to.write_all(&buffer[..count]).or(stalled()).await?,
        }
        // Two fast peers must not hold up the thread.
        yield_now().await;
    }
}

async fn stalled() -> std::io::Result<()> {
    smol::Timer::after(PEER_SILENCE_MAX).await;
    Err(std::io::ErrorKind::TimedOut.into())
}
