//! Runs one of a pod's own probes, on a connection of its own.

use std::time::Duration;

use anyhow::Result;
use async_compat::Compat;
use bytes::Bytes;
use ebb_core::Check;
use ebb_core::api::Name;
use http::header::{ACCEPT, USER_AGENT};
use http::uri::PathAndQuery;
use http::{HeaderValue, Uri};
use http_body_util::Empty;
use hyper_util::client::legacy::{Builder, Client};
use hyper_util::rt::TokioExecutor;
use prost::Message;
use smol::future::FutureExt;
use tonic::client::Grpc;
use tonic_prost::ProstCodec;

use crate::net::connector::tcp;
use crate::net::dial::dial;

/// Servers know a probe by the start of its user agent, and some leave those out of their logs.
const AGENT: HeaderValue = HeaderValue::from_static("kube-probe/ebb");
const SERVING: i32 = 1;

#[derive(Clone, PartialEq, Message)]
struct HealthRequest {
    #[prost(string, tag = "1")]
    service: String,
}

#[derive(Clone, PartialEq, Message)]
struct HealthReply {
    #[prost(int32, tag = "1")]
    status: i32,
}

pub(crate) async fn passes(address: &str, check: &Check, timeout: Duration) -> bool {
    let probe = async {
        match check {
            Check::Tcp => dial(address, timeout).await.is_ok(),
            Check::Http { path, headers } => get(address, path, headers).await.unwrap_or(false),
            Check::Grpc { service } => ask_health(address, service).await.unwrap_or(false),
            _ => false,
        }
    };
    let late = async {
        smol::Timer::after(timeout).await;
        false
    };
    Compat::new(probe).or(late).await
}

/// The kubelet follows a redirect, so that one says nothing here.
async fn get(address: &str, path: &str, headers: &[(Name, String)]) -> Result<bool> {
    let request = http::Request::get(uri(address, path)?);
    let request = headers.iter().fold(request, |it, (name, value)| it.header(&**name, value));
    let mut request = request.body(Empty::<Bytes>::new())?;
    request.headers_mut().entry(USER_AGENT).or_insert(AGENT);
    request.headers_mut().entry(ACCEPT).or_insert(HeaderValue::from_static("*/*"));
    Ok(builder().build(tcp()).request(request).await?.status().is_success())
}

async fn ask_health(address: &str, service: &str) -> Result<bool> {
    let transport = builder().http2_only(true).build::<_, tonic::body::Body>(tcp());
    let mut client = Grpc::with_origin(transport, uri(address, "/")?);
    client.ready().await?;
    let request = tonic::Request::new(HealthRequest { service: service.into() });
    let method = PathAndQuery::from_static("/grpc.health.v1.Health/Check");
    let reply: tonic::Response<HealthReply> =
        client.unary(request, method, ProstCodec::default()).await?;
    Ok(reply.get_ref().status == SERVING)
}

fn uri(address: &str, path: &str) -> Result<Uri> {
    Ok(Uri::builder().scheme("http").authority(address).path_and_query(path).build()?)
}

fn builder() -> Builder {
    Client::builder(TokioExecutor::new())
}
