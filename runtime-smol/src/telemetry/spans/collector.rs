//! Sends spans to an OpenTelemetry collector.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use async_compat::Compat;
use bytes::Bytes;
use http::{HeaderMap, Uri};
use http_body_util::{BodyExt, Full, Limited};
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use prost::Message;
use smol::future::FutureExt;

use super::messages::{Attribute, Export, Resource, ResourceSpans, ScopeSpans, Span};
use crate::connector::{Tls, tcp};

const TIMEOUT: Duration = Duration::from_secs(10);
const REPLY_BYTES_MAX: usize = 64 << 10;

pub(crate) struct Collector {
    client: Client<HttpsConnector<HttpConnector>, Full<Bytes>>,
    url: Uri,
    grpc: bool,
    headers: HeaderMap,
    resource: Resource,
}

impl Collector {
    pub(crate) fn new(
        url: Uri,
        grpc: bool,
        tls: &Tls,
        headers: HeaderMap,
        resource: &BTreeMap<String, String>,
    ) -> Result<Self> {
        let connector = tls.connector()?;
        let connector = if grpc {
            connector.enable_http2().wrap_connector(tcp())
        } else {
            connector.enable_http1().wrap_connector(tcp())
        };
        let client = Client::builder(TokioExecutor::new()).http2_only(grpc).build(connector);
        let attributes = resource.iter().map(|(key, value)| Attribute::text(key, value)).collect();
        Ok(Self { client, url, grpc, headers, resource: Resource { attributes } })
    }

    pub(super) async fn export(&self, spans: Vec<Span>) -> Result<()> {
        let (resource, scope_spans) = (Some(self.resource.clone()), Some(ScopeSpans { spans }));
        let mut body = Export { resource_spans: Some(ResourceSpans { resource, scope_spans }) }
            .encode_to_vec();
        let mut request = http::Request::post(&self.url).header(
            "content-type",
            if self.grpc { "application/grpc" } else { "application/x-protobuf" },
        );
        if self.grpc {
            // One message, not compressed.
            body = [&[0][..], &u32::try_from(body.len())?.to_be_bytes(), &body].concat();
            request = request.header("te", "trailers");
        }
        let mut request = request.body(body.into())?;
        request.headers_mut().extend(self.headers.clone());
        let timeout = async {
            smol::Timer::after(TIMEOUT).await;
            Err(anyhow!("no answer in time"))
        };
        Compat::new(self.send(request)).or(timeout).await
    }

    async fn send(&self, request: http::Request<Full<Bytes>>) -> Result<()> {
        let (head, body) = self.client.request(request).await?.into_parts();
        ensure!(head.status.is_success(), "it answers {}", head.status);
        let body =
            Limited::new(body, REPLY_BYTES_MAX).collect().await.map_err(|error| anyhow!(error))?;
        let status = body.trailers().unwrap_or(&head.headers).get("grpc-status");
        ensure!(
            !self.grpc || status.is_some_and(|status| status == "0"),
            "it answers gRPC status {status:?}"
        );
        Ok(())
    }
}
