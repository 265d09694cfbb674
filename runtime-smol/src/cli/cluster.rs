//! The command line's own requests to Kubernetes.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use async_compat::Compat;
use http_body_util::{BodyExt, Limited};
use kube::client::Body;
use serde_json::Value;
use smol::future::FutureExt;

use crate::kubernetes::connect;

const TIMEOUT: Duration = Duration::from_secs(30);
const RESPONSE_BYTES_MAX: usize = 64 << 20;

#[derive(Clone, Default, clap::Args)]
pub(super) struct Kubeconfig {
    /// The kubeconfig's context to use
    #[arg(long, global = true, value_name = "NAME")]
    pub(super) context: Option<String>,
    /// [default: KUBECONFIG, the pod's service account or ~/.kube/config]
    #[arg(long, global = true, env = "EBB_KUBECONFIG", value_name = "FILE")]
    pub(super) kubeconfig: Option<PathBuf>,
}

impl Kubeconfig {
    /// Whether the user has named a cluster, and not left it to the default.
    pub(super) fn is_named(&self) -> bool {
        self.context.is_some() || self.kubeconfig.is_some()
    }

    pub(super) fn load(&self) -> Result<kube::Config> {
        smol::block_on(Compat::new(connect::load(self.kubeconfig.as_deref(), self.context.clone())))
    }
}

#[derive(Clone)]
pub(super) struct Cluster(kube::Client);

/// An answer of any status.
pub(super) struct Reply {
    pub(super) status: u16,
    pub(super) body: Value,
}

impl Cluster {
    pub(super) fn connect(kubeconfig: &Kubeconfig) -> Result<Self> {
        let config = kubeconfig.load()?;
        smol::block_on(Compat::new(async { connect::client(config).map(Self) }))
    }

    pub(super) fn get(&self, path: &str) -> Result<Reply> {
        self.send("GET", path, &Value::Null)
    }

    /// A `PATCH` is a server-side apply.
    pub(super) fn send(&self, method: &str, path: &str, body: &Value) -> Result<Reply> {
        let content =
            if method == "PATCH" { "application/apply-patch+yaml" } else { "application/json" };
        let request =
            http::Request::builder().method(method).uri(path).header("content-type", content);
        self.exchange(
            request.body(if body.is_null() { String::new() } else { body.to_string() })?,
            Some(TIMEOUT),
        )
    }

    pub(super) fn exchange(
        &self,
        request: http::Request<String>,
        timeout: Option<Duration>,
    ) -> Result<Reply> {
        let timeout = async {
            timeout.map_or_else(smol::Timer::never, smol::Timer::after).await;
            bail!("the API server did not answer in time")
        };
        smol::block_on(async { Reply::read(self.open(request).await?).await }.or(timeout))
    }

    pub(super) async fn open(
        &self,
        request: http::Request<String>,
    ) -> Result<http::Response<Body>> {
        let response = Compat::new(self.0.send(request.map(|body| body.into_bytes().into()))).await;
        response
            .map_err(|error| anyhow!("{}", anyhow!(error).root_cause()))
            .context("cannot reach the API server")
    }
}

impl Reply {
    pub(super) async fn read(response: http::Response<Body>) -> Result<Self> {
        let status = response.status().as_u16();
        let body = Limited::new(response.into_body(), RESPONSE_BYTES_MAX).collect().await;
        let body = body.map_err(|error| anyhow!(error))?.to_bytes();
        Ok(Self { status, body: serde_json::from_slice(&body).unwrap_or_default() })
    }

    /// The error has ebb's words or the API server's.
    pub(super) fn success(self) -> Result<Value> {
        match self.body["detail"].as_str().or(self.body["message"].as_str()) {
            _ if (200..300).contains(&self.status) => Ok(self.body),
            Some(cause) => bail!("{cause}"),
            None => bail!("the server answered {}", self.status),
        }
    }
}
