//! The command line's own requests to Kubernetes. They block, and each has a time-out.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use async_compat::Compat;
use bytes::Bytes;
use ebb_core::api;
use http_body_util::{BodyExt, Limited};
use k8s_openapi::NamespaceResourceScope;
use kube::{Api, Resource};
use serde_json::Value;
use smol::future::FutureExt;

use crate::clients::kubernetes::connect;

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
pub(super) struct Cluster {
    pub(super) client: kube::Client,
}

/// An answer of any status, from ebb or from the API server.
pub(super) struct Reply {
    pub(super) status: u16,
    /// This is null unless the bytes are JSON.
    pub(super) body: Value,
    pub(super) bytes: Bytes,
}

impl Cluster {
    pub(super) fn connect(kubeconfig: &Kubeconfig) -> Result<Self> {
        let config = kubeconfig.load()?;
        smol::block_on(Compat::new(async { Ok(Self { client: connect::client(config)? }) }))
    }

    /// An empty namespace stands for all of them.
    pub(super) fn api<K>(&self, namespace: &str) -> Api<K>
    where
        K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>,
    {
        if namespace.is_empty() {
            Api::all(self.client.clone())
        } else {
            Api::namespaced(self.client.clone(), namespace)
        }
    }

    /// Sends a request of the core's, other than a watch, with `query` after its own.
    pub(super) fn ask(&self, request: &api::Request, query: &str) -> Result<Vec<api::Response>> {
        let builder = http::Request::builder().method(request.method()).uri(request.path() + query);
        let builder =
            request.headers().into_iter().fold(builder, |it, (name, value)| it.header(name, value));
        let Reply { status, bytes, .. } =
            self.exchange(builder.body(request.body())?, Some(request.timeout()))?;
        Ok(request.decode(status, &bytes))
    }

    /// Sends a request that has been put together elsewhere, by the core or for the API server's proxy.
    pub(super) fn exchange(
        &self,
        request: http::Request<String>,
        timeout: Option<Duration>,
    ) -> Result<Reply> {
        block_on(timeout, async {
            let response = self.client.send(request.map(|body| body.into_bytes().into())).await;
            Reply::read(response.map_err(in_plain_words)?).await
        })
    }
}

/// Waits for one of kube's requests.
pub(super) fn wait<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T> {
    try_wait(request)?.map_err(|status| anyhow!("{}", status.message))
}

/// Does the same, but returns the API server's refusal for the caller to look at.
pub(super) fn try_wait<T>(
    request: impl Future<Output = kube::Result<T>>,
) -> Result<Result<T, Box<kube::core::Status>>> {
    block_on(Some(TIMEOUT), async {
        match request.await {
            Ok(answer) => Ok(Ok(answer)),
            Err(kube::Error::Api(status)) => Ok(Err(status)),
            Err(error) => Err(in_plain_words(error)),
        }
    })
}

pub(super) fn block_on<T>(
    timeout: Option<Duration>,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    let timeout = async {
        timeout.map_or_else(smol::Timer::never, smol::Timer::after).await;
        bail!("the server did not answer in time")
    };
    smol::block_on(Compat::new(work).or(timeout))
}

fn in_plain_words(error: kube::Error) -> anyhow::Error {
    anyhow!("{}", anyhow!(error).root_cause()).context("cannot reach the API server")
}

impl Reply {
    pub(super) async fn read<B>(response: http::Response<B>) -> Result<Self>
    where
        B: hyper::body::Body<Error: std::error::Error + Send + Sync + 'static>,
    {
        let status = response.status().as_u16();
        let body = Limited::new(response.into_body(), RESPONSE_BYTES_MAX).collect().await;
        let bytes = body.map_err(|error| anyhow!(error))?.to_bytes();
        Ok(Self { status, body: serde_json::from_slice(&bytes).unwrap_or_default(), bytes })
    }

    /// The error has ebb's words, or the API server's.
    pub(super) fn success(self) -> Result<Value> {
        match self.body["detail"].as_str().or(self.body["message"].as_str()) {
            _ if (200..300).contains(&self.status) => Ok(self.body),
            Some(cause) => bail!("{cause}"),
            None => bail!("the server answered {}", self.status),
        }
    }
}
