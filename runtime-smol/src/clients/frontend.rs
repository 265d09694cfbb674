//! Asks openYuanrong's frontend to kill a job's instances.

use std::error::Error;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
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
/// So much of an error is logged.
const ERROR_CHARACTERS_MAX: usize = 300;

pub(crate) struct Frontend {
    client: Client<HttpsConnector<HttpConnector>, Full<Bytes>>,
    route: String,
    token: Option<Token>,
}

pub(crate) enum Token {
    Fixed(String),
    /// It is read for each kill, because openYuanrong's tokens last a day unless they are made to last longer.
    File(PathBuf),
}

impl Token {
    fn read(&self) -> Result<String> {
        let (text, source) = match self {
            Self::Fixed(text) => (text.clone(), "EBB_YUANRONG_TOKEN"),
            Self::File(path) => {
                let text = std::fs::read_to_string(path);
                (
                    text.map_err(|error| anyhow!("cannot read {}: {error}", path.display()))?,
                    "--yuanrong-token-file",
                )
            }
        };
        ensure!(
            HeaderValue::from_str(text.trim()).is_ok(),
            "the token of {source} cannot be sent in a header"
        );
        Ok(text.trim().to_owned())
    }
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
    pub(crate) fn new(url: &Uri, tls: &Tls, token: Option<Token>) -> Result<Self> {
        let trusts = url.scheme_str() == Some("http") || tls.authority.is_some();
        ensure!(trusts, "an https:// --yuanrong-frontend needs --yuanrong-ca");
        token.as_ref().map(Token::read).transpose()?;
        let connector = tls.connector()?.enable_http1().wrap_connector(tcp());
        Ok(Self {
            client: Client::builder(TokioExecutor::new()).build(connector),
            route: format!("{}/frontend/v1/instance/kill", url.to_string().trim_end_matches('/')),
            token,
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
        let token = match self.token.as_ref().map(Token::read).transpose() {
            Ok(token) => token.filter(|token| !token.is_empty()),
            Err(error) => return Some(error.to_string()),
        };
        let sent = Compat::new(self.send(job, trace, token.as_deref()));
        let error = sent.or(timeout).await.err()?.root_cause().to_string();
        // The frontend's words may quote the token.
        let error = token.map_or(error.clone(), |token| error.replace(&token, "<token>"));
        Some(error.chars().filter(|it| !it.is_control()).take(ERROR_CHARACTERS_MAX).collect())
    }

    async fn send(&self, job: &str, trace: Option<&str>, token: Option<&str>) -> Result<()> {
        let mut request = http::Request::post(&self.route)
            .header("content-type", "application/protobuf")
            .header("x-remote-client-id", job.as_bytes());
        if let Some(trace) = trace {
            request = request.header("x-trace-id", trace);
        }
        if let Some(token) = token {
            request = request.header("x-auth", token);
        }
        let body =
            KillRequest { instance_id: job.into(), signal: SIGNAL_ALL_OF_A_JOB }.encode_to_vec();
        let response = self.client.request(request.body(body.into())?).await?;
        let status = response.status();
        let body = Limited::new(response.into_body(), REPLY_BYTES_MAX).collect().await;
        let body = body.map_err(|error: Box<dyn Error + Send + Sync>| anyhow!(error))?.to_bytes();
        ensure!(
            status == StatusCode::OK,
            "it answers {status}: {}",
            String::from_utf8_lossy(&body)
        );
        match KillResponse::decode(body) {
            Ok(KillResponse { code: 0, .. }) => Ok(()),
            Ok(KillResponse { code, message }) => bail!("code {code}: {message}"),
            Err(_) => bail!("its answer is not a KillResponse"),
        }
    }
}
