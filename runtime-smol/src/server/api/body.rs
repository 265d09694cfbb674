//! Reads the bodies of API requests, within limits on their size and their time.

use std::cell::Cell;
use std::time::Duration;

use http::StatusCode;
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use smol::future::FutureExt;

use super::reply::Refusal;

/// Above the largest Function that etcd stores, and a tap for each of 10,000 functions.
const BODY_BYTES_MAX: usize = 4 << 20;
const ALL_BODIES_BYTES_MAX: usize = 64 << 20;
/// So much of each body is not counted towards that, so that large uploads keep out no renewal
/// and no ordinary call.
const UNCOUNTED_BYTES: usize = 16 << 10;
const BODY_TIMEOUT: Duration = Duration::from_secs(10);

/// Reads request bodies, within a limit for each and one for all that are being read.
#[derive(Default)]
pub(super) struct Bodies {
    bytes: Cell<usize>,
}

struct Buffer<'a> {
    data: Vec<u8>,
    counted: usize,
    total: &'a Cell<usize>,
}

impl Drop for Buffer<'_> {
    fn drop(&mut self) {
        self.total.set(self.total.get() - self.counted);
    }
}

impl Bodies {
    pub(super) async fn read(&self, body: Incoming) -> Result<Vec<u8>, Refusal> {
        let timeout = async {
            // A body that came with its head is here by then, and needs no timer.
            smol::future::yield_now().await;
            smol::Timer::after(BODY_TIMEOUT).await;
            Err(Refusal::new(
                StatusCode::REQUEST_TIMEOUT,
                format!("the body did not arrive within {BODY_TIMEOUT:?}"),
            ))
        };
        self.collect(body).or(timeout).await
    }

    async fn collect(&self, mut body: Incoming) -> Result<Vec<u8>, Refusal> {
        let too_large = || {
            Refusal::new(
                StatusCode::PAYLOAD_TOO_LARGE,
                format!("the body is over {} MiB", BODY_BYTES_MAX >> 20),
            )
        };
        if body.size_hint().lower() > BODY_BYTES_MAX as u64 {
            return Err(too_large());
        }
        let mut buffer = Buffer { data: Vec::new(), counted: 0, total: &self.bytes };
        while let Some(frame) = body.frame().await {
            let frame =
                frame.map_err(|_| Refusal::bad_request("the body is cut short or ill-formed"))?;
            let Some(data) = frame.data_ref() else { continue };
            let length = buffer.data.len() + data.len();
            let more = length.saturating_sub(UNCOUNTED_BYTES) - buffer.counted;
            if length > BODY_BYTES_MAX {
                return Err(too_large());
            } else if self.bytes.get() + more > ALL_BODIES_BYTES_MAX {
                return Err(Refusal::new(
                    StatusCode::TOO_MANY_REQUESTS,
                    "too many bodies are being received",
                ));
            }
            buffer.data.extend_from_slice(data);
            buffer.counted += more;
            self.bytes.set(self.bytes.get() + more);
        }
        Ok(std::mem::take(&mut buffer.data))
    }
}
