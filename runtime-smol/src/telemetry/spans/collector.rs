//! Sends spans to an OpenTelemetry collector, with opentelemetry-otlp over ebb's own TLS settings.

use std::collections::BTreeMap;

use anyhow::Result;
use async_compat::Compat;
use http::Uri;
use opentelemetry::KeyValue;
use opentelemetry_http::hyper::HyperClient;
use opentelemetry_otlp::{
    Protocol, RetryPolicy, SpanExporter, WithExportConfig, WithHttpConfig, WithTonicConfig,
};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::{SpanData, SpanExporter as _};
use tonic::transport::Endpoint;

use crate::net::connector::{Tls, tcp};

const TIMEOUT: std::time::Duration = std::time::Duration::from_secs(10);

pub(crate) struct Collector(SpanExporter);

impl Collector {
    /// The exporter reads the variables for headers and compression by itself.
    pub(crate) fn new(
        url: Uri,
        grpc: bool,
        tls: &Tls,
        resource: BTreeMap<String, String>,
    ) -> Result<Self> {
        let connector = tls.connector()?;
        let builder = SpanExporter::builder();
        // tonic starts a task as soon as it has a channel, so this needs tokio's runtime.
        let mut exporter = smol::block_on(Compat::new(async {
            if grpc {
                let connector = connector.enable_http2().wrap_connector(tcp());
                // tonic would want TLS settings of its own for an https:// endpoint, so it is told of a plain one.
                let dial = tower::service_fn({
                    let url = url.clone();
                    move |_| tower::ServiceExt::oneshot(connector.clone(), url.clone())
                });
                let channel = Endpoint::from_static("http://collector")
                    .origin(url)
                    .timeout(TIMEOUT)
                    .connect_with_connector_lazy(dial);
                builder
                    .with_tonic()
                    .with_channel(channel)
                    .with_retry_policy(RetryPolicy::disabled())
                    .build()
            } else {
                let client =
                    HyperClient::new(connector.enable_http1().wrap_connector(tcp()), TIMEOUT, None);
                let builder = builder
                    .with_http()
                    .with_protocol(Protocol::HttpBinary)
                    .with_endpoint(url.to_string());
                builder.with_http_client(client).with_retry_policy(RetryPolicy::disabled()).build()
            }
        }))?;
        let attributes = resource.into_iter().map(|(key, value)| KeyValue::new(key, value));
        exporter.set_resource(&Resource::builder_empty().with_attributes(attributes).build());
        Ok(Self(exporter))
    }

    pub(super) async fn export(&self, spans: Vec<SpanData>) -> Result<()> {
        Ok(Compat::new(self.0.export(spans)).await?)
    }
}
