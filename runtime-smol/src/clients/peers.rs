//! The channel between replicas.
//!
//! A dead replica's IP address may pass to anyone's pod, so the token itself is never sent. Each
//! side shows a proof that is made from it, and is good for one process alone.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use async_compat::Compat;
use bytes::Bytes;
use ebb_core::{Answer, Call};
use hmac::{Hmac, KeyInit, Mac};
use http::{HeaderMap, HeaderValue};
use http_body_util::{BodyExt, Full, Limited};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use sha2::Sha256;
use subtle::ConstantTimeEq;

use crate::net::connector::tcp;

pub(crate) const ROUTE: &str = "/peer";
pub(crate) const PROOF: &str = "ebb-peer-proof";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
const ANSWER_BYTES_MAX: usize = 16 << 20;

pub(crate) struct Peers {
    client: Client<HttpConnector, Full<Bytes>>,
    key: Hmac<Sha256>,
    /// A socket address, and after a slash a number that no other process has.
    pub(crate) own_address: String,
}

impl Peers {
    pub(crate) fn new(secret: &[u8], socket: SocketAddr, number: u64) -> Self {
        let mut tcp = tcp();
        tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
        Self {
            client: Client::builder(TokioExecutor::new()).pool_timer(TokioTimer::new()).build(tcp),
            key: Hmac::new_from_slice(secret).expect("HMAC takes a key of any length"),
            own_address: format!("{socket}/{number:016x}"),
        }
    }

    pub(crate) async fn relay(&self, to: &str, call: &Call) -> Option<Answer> {
        let answer = Compat::new(self.send(to, call)).await;
        answer.inspect_err(|error| tracing::debug!("cannot reach the leader: {error:#}")).ok()
    }

    /// If the request is a replica's, returns the proof that goes with the answer.
    pub(crate) fn admit(&self, headers: &HeaderMap) -> Option<HeaderValue> {
        let address = &self.own_address;
        self.is_proved(headers, "call", address).then(|| self.proof("answer", address))
    }

    async fn send(&self, to: &str, call: &Call) -> Result<Answer> {
        let socket = to.split('/').next().and_then(|socket| socket.parse::<SocketAddr>().ok());
        let socket = socket.context("the Lease names no replica's address")?;
        let request = http::Request::post(format!("http://{socket}{ROUTE}"))
            .header(PROOF, self.proof("call", to))
            .body(serde_json::to_vec(call)?.into())?;
        let (head, body) = self.client.request(request).await?.into_parts();
        ensure!(self.is_proved(&head.headers, "answer", to), "{} with no proof", head.status);
        let body = Limited::new(body, ANSWER_BYTES_MAX).collect().await;
        Ok(serde_json::from_slice(&body.map_err(|error| anyhow!(error))?.to_bytes())?)
    }

    fn is_proved(&self, headers: &HeaderMap, side: &str, address: &str) -> bool {
        let right = self.proof(side, address);
        headers.get(PROOF).is_some_and(|given| given.as_bytes().ct_eq(right.as_bytes()).into())
    }

    fn proof(&self, side: &str, address: &str) -> HeaderValue {
        let proof = self.key.clone().chain_update(format!("peer {side} {address}")).finalize();
        hex::encode(proof.into_bytes()).try_into().expect("hex fits in a header")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_proof_is_good_for_one_secret_one_process_and_one_side() {
        let peers = |secret, number| Peers::new(secret, ([127, 0, 0, 1], 1).into(), number);
        let leader = peers(b"a", 1);
        let follower = peers(b"a", 2);
        let admits = |proof| {
            leader.admit(&HeaderMap::from_iter([(PROOF.parse().unwrap(), proof)])).is_some()
        };
        assert!(admits(follower.proof("call", &leader.own_address)));
        assert!(!admits(follower.proof("answer", &leader.own_address)));
        assert!(!admits(follower.proof("call", &follower.own_address)));
        assert!(!admits(peers(b"b", 2).proof("call", &leader.own_address)));
    }
}
