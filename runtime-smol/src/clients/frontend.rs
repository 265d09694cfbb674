//! Asks openYuanrong's frontend to kill a job's instances.

use std::error::Error;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use async_compat::Compat;
use bytes::Bytes;
use http::{HeaderValue, StatusCode, Uri};
use http_body_util::{BodyExt, Full, Limited};
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use prost::Message;
use smol::future::FutureExt;

use crate::net::connector::{Tls, tcp};

const SIGNAL_ALL_OF_A_JOB: i32 = 2;
const REPLY_BYTES_MAX: usize = 64 << 10;

pub(crate) struct Frontend {
    client: Client<HttpsConnector<HttpConnector>, Full<Bytes>>,
    route: String,
    token: Option<HeaderValue>,
}

#[derive(Clone, PartialEq, Message)]
struct KillRequest {
    #[prost(string, tag = "1")]
    instance_id: String,
    #[prost(int32, tag = "2")]
    signal: i32,
}

#[derive(Clone, PartialEq, Message)]
struct KillResponse {
    #[prost(int32, tag = "1")]
    code: i32,
    #[prost(string, tag = "2")]
    message: String,
}

impl Frontend {
    pub(crate) fn new(url: &Uri, tls: &Tls, token: Option<&str>) -> Result<Self> {
        let trusts = url.scheme_str() == Some("http") || tls.authority.is_some();
        ensure!(trusts, "an https:// --yuanrong-frontend needs --yuanrong-ca");
        let token = token.map(|token| HeaderValue::from_str(token.trim())).transpose();
        let connector = tls.connector()?.enable_http1().wrap_connector(tcp());
        Ok(Self {
            client: Client::builder(TokioExecutor::new()).build(connector),
            route: format!("{}/frontend/v1/instance/kill", url.to_string().trim_end_matches('/')),
            token: token.context("EBB_YUANRONG_TOKEN cannot be sent in a header")?,
        })
    }

    /// Returns the error, if the kill was not accepted.
    pub(crate) async fn kill(
        &self,
        job: &str,
        trace: Option<&str>,
        timeout: Duration,
    ) -> Option<String> {
        let timeout = async {
            smol::Timer::after(timeout).await;
            Err(anyhow!("no answer in time"))
        };
        let error =
            Compat::new(self.send(job, trace)).or(timeout).await.err()?.root_cause().to_string();
        // The frontend's words may quote the token.
        let token = self
            .token
            .as_ref()
            .and_then(|token| token.to_str().ok())
            .filter(|token| !token.is_empty());
        Some(token.map_or(error.clone(), |token| error.replace(token, "<token>")))
    }

    async fn send(&self, job: &str, trace: Option<&str>) -> Result<()> {
        let mut request = http::Request::post(&self.route)
            .header("content-type", "application/protobuf")
            .header("x-remote-client-id", job.as_bytes());
        if let Some(trace) = trace {
            request = request.header("x-trace-id", trace);
        }
        if let Some(token) = &self.token {
            request = request.header("x-auth", token);
        }
        let body =
            KillRequest { instance_id: job.into(), signal: SIGNAL_ALL_OF_A_JOB }.encode_to_vec();
        let response = self.client.request(request.body(body.into())?).await?;
        ensure!(response.status() == StatusCode::OK, "it answers {}", response.status());
        let body = Limited::new(response.into_body(), REPLY_BYTES_MAX).collect().await;
        let body = body.map_err(|error: Box<dyn Error + Send + Sync>| anyhow!(error))?;
        match KillResponse::decode(body.to_bytes()) {
            Ok(KillResponse { code: 0, .. }) => Ok(()),
            Ok(KillResponse { code, message }) => bail!("code {code}: {message}"),
            Err(_) => bail!("its answer is not a KillResponse"),
        }
    }
}
