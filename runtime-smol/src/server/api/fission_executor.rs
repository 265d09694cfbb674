//! Passes calls about `poolmgr` and `newdeploy` functions on to Fission's own executor.

use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use async_compat::Compat;
use bytes::Bytes;
use http::header::{CONNECTION, CONTENT_LENGTH, HOST, TRANSFER_ENCODING, VIA};
use http::request::Parts;
use http::{HeaderValue, StatusCode, Uri};
use http_body_util::{BodyExt, Full, Limited};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};

use super::reply::{Refusal, Reply};
use crate::net::connector::tcp;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

const REPLY_BYTES_MAX: usize = 1 << 20;
const THROUGH_EBB: HeaderValue = HeaderValue::from_static("1.1 ebb");

pub(crate) struct FissionExecutor {
    client: Client<HttpConnector, Full<Bytes>>,
    url: String,
    /// Each open call holds a clone.
    open: Rc<()>,
    /// A part of the API's connections, so that a stalled executor holds up no container function.
    calls_max: usize,
}

impl FissionExecutor {
    pub(crate) fn new(url: &Uri, calls_max: usize) -> Self {
        let mut tcp = tcp();
        tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
        Self {
            client: Client::builder(TokioExecutor::new()).pool_timer(TokioTimer::new()).build(tcp),
            url: url.to_string().trim_end_matches('/').to_owned(),
            open: Rc::default(),
            calls_max,
        }
    }

    /// Sends it once, with no deadline of its own: the router retries, and its hanging up is passed on.
    pub(super) async fn forward(&self, head: &Parts, body: Vec<u8>) -> Result<Reply, Refusal> {
        if head.headers.get_all(VIA).iter().any(|via| *via == THROUGH_EBB) {
            return Err(Refusal::new(StatusCode::LOOP_DETECTED, "--forward-to leads back to ebb"));
        }
        if Rc::strong_count(&self.open) > self.calls_max {
            return Err(Refusal::new(
                StatusCode::TOO_MANY_REQUESTS,
                "too many calls wait for Fission's executor",
            ));
        }
        let _open = self.open.clone();
        Box::pin(Compat::new(self.send(head, body))).await.map_err(|error| {
            let detail =
                format!("cannot reach Fission's executor at {}: {}", self.url, error.root_cause());
            Refusal::new(StatusCode::BAD_GATEWAY, detail)
        })
    }

    /// Returns once no call is open.
    pub(crate) async fn drained(&self) {
        while Rc::strong_count(&self.open) > 1 {
            smol::Timer::after(Duration::from_millis(20)).await;
        }
    }

    async fn send(&self, head: &Parts, body: Vec<u8>) -> Result<Reply> {
        let target = head.uri.path_and_query().map_or("/", |target| target.as_str());
        let request =
            http::Request::builder().method(&head.method).uri(format!("{}{target}", self.url));
        let mut request = request.body(body.into())?;
        *request.headers_mut() = head.headers.clone();
        request.headers_mut().append(VIA, THROUGH_EBB);
        drop_framing(request.headers_mut());
        let (mut head, body) = self.client.request(request).await?.into_parts();
        let body =
            Limited::new(body, REPLY_BYTES_MAX).collect().await.map_err(|error| anyhow!(error))?;
        drop_framing(&mut head.headers);
        Ok(Reply::from_parts(head, body.to_bytes().into()))
    }
}

fn drop_framing(headers: &mut http::HeaderMap) {
    for name in [CONNECTION, CONTENT_LENGTH, HOST, TRANSFER_ENCODING] {
        headers.remove(name);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_so_many_calls_may_wait_for_the_executor() {
        let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let fission_executor =
            FissionExecutor::new(&format!("http://{closed}").parse().unwrap(), 10_000);
        let head = http::Request::new(()).into_parts().0;
        let statuses = [9_999, 10_000].map(|count| {
            let _waiting = vec![fission_executor.open.clone(); count];
            smol::block_on(fission_executor.forward(&head, Vec::new())).unwrap_err().status.as_u16()
        });
        assert_eq!(statuses, [502, 429]);
    }
}
