//! The namespace that a command is about, and its Functions in Kubernetes.

use anyhow::{Context, Result, anyhow, bail, ensure};
use ebb_core::api::{Name, ObjectName};
use kube::Api;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams};
use serde_json::{Value, json};

use super::describe;
use crate::cli::client::Client;
use crate::cli::cluster::{Cluster, try_wait, wait};
use crate::cli::values::name;
use crate::words::text;

#[derive(clap::Args)]
pub(crate) struct Place {
    /// [default: that of the kubeconfig's context, or else default]
    #[arg(long, short, value_name = "NS", value_parser = name)]
    namespace: Option<Name>,
    #[command(flatten)]
    pub(crate) client: Client,
}

/// The name under which the API server records the fields that `ebb run` sets.
pub(super) const MANAGER: &str = "ebb-run";

/// The Functions of one namespace. They are handled as JSON, because fields that ebb does not know must survive.
pub(super) struct Functions {
    pub(super) cluster: Cluster,
    pub(super) namespace: Name,
}

impl Place {
    /// It needs no kubeconfig, unless one is named.
    pub(crate) fn namespace(&self) -> Result<Name> {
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

pub(crate) fn function_resource() -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk("fission.io", "v1", "Function"))
}

impl Functions {
    pub(super) fn api(&self) -> Api<DynamicObject> {
        let resource = function_resource();
        Api::namespaced_with(self.cluster.client.clone(), &self.namespace, &resource)
    }

    /// Makes a server-side apply, and returns what is stored.
    pub(super) fn apply(&self, name: &str, manifest: &Value) -> Result<Value> {
        let params = PatchParams::apply(MANAGER).force().validation_strict();
        Ok(json!(wait(self.api().patch(name, &params, &Patch::Apply(manifest)))?))
    }

    pub(super) fn require(&self, name: &str) -> Result<Value> {
        self.get(name)?
            .with_context(|| format!("there is no function {name} in namespace {}", self.namespace))
    }

    /// This refuses a Function of another executor type.
    pub(super) fn get(&self, name: &str) -> Result<Option<Value>> {
        let function = match try_wait(self.api().get(name))? {
            Ok(function) => json!(function),
            Err(status) if status.code != 404 => bail!("{}", status.message),
            Err(status) if status.details.as_ref().is_some_and(|it| !it.name.is_empty()) => {
                return Ok(None);
            }
            Err(_) => bail!(
                "the Function CRD is missing; install it with `ebb crd | kubectl create -f -`"
            ),
        };
        let executor = &function["spec"]["InvokeStrategy"]["ExecutionStrategy"]["ExecutorType"];
        ensure!(
            executor == "container",
            "Function {name} is of executor type {executor}, and is not ebb's"
        );
        Ok(Some(function))
    }
}

/// Selects the Deployment, the Service and the pods of a Function.
pub(super) fn objects_of(function: &Value) -> ListParams {
    ListParams::default().labels(&format!("functionUid={}", text(&function["metadata"]["uid"])))
}
