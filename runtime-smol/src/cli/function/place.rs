//! The namespace that a command is about, and its Functions in Kubernetes.

use anyhow::{Context, Result, anyhow, ensure};
use ebb_core::api::{Name, ObjectName};
use serde_json::Value;

use super::describe;
use crate::cli::client::Client;
use crate::cli::cluster::Cluster;
use crate::cli::output::text;
use crate::cli::values::name;

#[derive(clap::Args)]
pub(super) struct Place {
    /// [default: that of the kubeconfig's context, or else default]
    #[arg(long, short, value_name = "NS", value_parser = name)]
    namespace: Option<Name>,
    #[command(flatten)]
    pub(super) client: Client,
}

pub(super) struct Functions {
    pub(super) cluster: Cluster,
    pub(super) namespace: Name,
}

impl Place {
    /// It needs no kubeconfig, unless one is named.
    pub(super) fn namespace(&self) -> Result<Name> {
        match (&self.namespace, self.client.kubeconfig.load()) {
            (_, Err(error)) if self.client.kubeconfig.is_named() => Err(error),
            (Some(namespace), _) => Ok(namespace.clone()),
            (None, config) => name(config.as_ref().map_or("default", |it| &it.default_namespace))
                .map_err(|why| anyhow!("the kubeconfig's namespace is ill-formed: {why}")),
        }
    }

    /// A function's pods may run in another namespace, which only ebb knows.
    pub(super) fn workload_namespace(&self, function: &ObjectName) -> Name {
        let report = (&*function.namespace == "default")
            .then(|| describe(&self.client, function).ok()?.success().ok());
        let elsewhere = report
            .flatten()
            .and_then(|report| name(text(&report["address"]).split('.').nth(1)?).ok());
        elsewhere.unwrap_or_else(|| function.namespace.clone())
    }

    pub(super) fn functions(&self) -> Result<Functions> {
        Ok(Functions {
            cluster: Cluster::connect(&self.client.kubeconfig)?,
            namespace: self.namespace()?,
        })
    }
}

impl Functions {
    pub(super) fn path(&self, name: &str) -> String {
        format!("/apis/fission.io/v1/namespaces/{}/functions/{name}", self.namespace)
    }

    pub(super) fn require(&self, name: &str) -> Result<Value> {
        self.get(name)?
            .with_context(|| format!("there is no function {name} in namespace {}", self.namespace))
    }

    /// Refuses one of another executor's.
    pub(super) fn get(&self, name: &str) -> Result<Option<Value>> {
        let reply = self.cluster.get(&self.path(name))?;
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
}
