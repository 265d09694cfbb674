//! The flags that say where the leases are kept, in etcd or in the cluster's API.

use anyhow::{Context, Result};
use ebb_core::api::{Name, ObjectName};

use super::values::{name, object_name};

const POD_NAMESPACE: &str = "/var/run/secrets/kubernetes.io/serviceaccount/namespace";

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(super) enum Store {
    Etcd,
    Kubernetes,
}

#[derive(clap::Args)]
pub(super) struct KubernetesStoreArguments {
    /// The Lease and the ConfigMap of the kubernetes store [default: ebb-leases, in ebb's own namespace]
    #[arg(long, env = "EBB_LEASE_STORE_NAME", value_name = "NS/NAME", value_parser = object_name)]
    lease_store_name: Option<ObjectName>,
}

impl KubernetesStoreArguments {
    pub(super) fn resolve(self, own_namespace: Option<Name>) -> Result<ObjectName> {
        let default = || Some(ObjectName::new(own_namespace?, "ebb-leases"));
        self.lease_store_name
            .or_else(default)
            .context("the kubernetes store needs --lease-store-name outside a pod")
    }
}

/// This is `None` outside a pod.
pub(super) fn pod_namespace() -> Option<Name> {
    name(&std::fs::read_to_string(POD_NAMESPACE).ok()?).ok()
}
