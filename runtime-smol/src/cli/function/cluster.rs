//! The command line's own requests to Kubernetes.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use async_compat::Compat;
use ebb_core::api::Name;
use http_body_util::{BodyExt, Limited};
use kube::client::Body;
use serde_json::Value;
use smol::future::FutureExt;

use crate::cli::output::text;
use crate::cli::values::name;
use crate::kubernetes::connect;

const TIMEOUT: Duration = Duration::from_secs(30);
const RESPONSE_BYTES_MAX: usize = 64 << 20;

#[derive(clap::Args)]
pub(super) struct Place {
    /// [default: that of the kubeconfig's context, or else default]
    #[arg(long, short, value_name = "NS", value_parser = name)]
    namespace: Option<Name>,
    /// The kubeconfig's context to use
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// [default: KUBECONFIG, the pod's service account or ~/.kube/config]
    #[arg(long, env = "EBB_KUBECONFIG", value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
}

impl Place {
    /// It needs no kubeconfig, unless one is named.
    pub(super) fn namespace(&self) -> Result<Name> {
        match (&self.namespace, self.load()) {
            (_, Err(error)) if self.context.is_some() || self.kubeconfig.is_some() => Err(error),
            (Some(namespace), _) => Ok(namespace.clone()),
            (None, config) => name(config.as_ref().map_or("default", |it| &it.default_namespace))
                .map_err(|why| anyhow!("the kubeconfig's namespace is ill-formed: {why}")),
        }
    }

    fn load(&self) -> Result<kube::Config> {
        smol::block_on(Compat::new(connect::load(self.kubeconfig.as_deref(), self.context.clone())))
    }
}

pub(super) struct Cluster {
    client: kube::Client,
    pub(super) namespace: Name,
}

/// An answer of any status.
pub(super) struct Reply {
    pub(super) status: u16,
    pub(super) body: Value,
}

impl Cluster {
    pub(super) fn connect(place: &Place) -> Result<Self> {
        let config = place.load()?;
        let client = smol::block_on(Compat::new(async { connect::client(config) }))?;
        Ok(Self { client, namespace: place.namespace()? })
    }

    pub(super) fn function_path(&self, name: &str) -> String {
        format!("/apis/fission.io/v1/namespaces/{}/functions/{name}", self.namespace)
    }

    /// Refuses one of another executor's.
    pub(super) fn function(&self, name: &str) -> Result<Option<Value>> {
        let reply = self.send("GET", &self.function_path(name), &Value::Null)?;
        if reply.status == 404 {
            let served = reply.body["details"]["name"].is_string();
            ensure!(
                served,
                "the Function CRD is missing; install it with `ebb crd | kubectl create -f -`"
            );
            return Ok(None);
        }
        let function = reply.success()?;
        let executor = &function["spec"]["InvokeStrategy"]["ExecutionStrategy"]["ExecutorType"];
        ensure!(
            executor == "container",
            "Function {name} is of executor type {executor}, and is not ebb's"
        );
        Ok(Some(function))
    }

    pub(super) fn send(&self, method: &str, path: &str, body: &Value) -> Result<Reply> {
        let timeout = async {
            smol::Timer::after(TIMEOUT).await;
            bail!("the API server did not answer in time")
        };
        smol::block_on(
            async { Reply::read(self.open(method, path, body).await?).await }.or(timeout),
        )
    }

    /// A `PATCH` is a server-side apply.
    pub(super) async fn open(
        &self,
        method: &str,
        path: &str,
        body: &Value,
    ) -> Result<http::Response<Body>> {
        let content =
            if method == "PATCH" { "application/apply-patch+yaml" } else { "application/json" };
        let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
        let request =
            http::Request::builder().method(method).uri(path).header("content-type", content);
        let response = Compat::new(self.client.send(request.body(body.into())?)).await;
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

    pub(super) fn success(self) -> Result<Value> {
        match text(&self.body["message"]) {
            _ if (200..300).contains(&self.status) => Ok(self.body),
            "" => bail!("the API server answered {}", self.status),
            message => bail!("{message}"),
        }
    }
}
