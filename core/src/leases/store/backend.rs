//! The two places in which leases can be kept. Both take the requests of etcd's API.

use super::kubernetes::{self, KubernetesStore};
use crate::LeaseConfig;
use crate::api::{RequestId, is_label_value};
use crate::base::Env;
use crate::etcd::Request;

pub(in crate::leases) enum Backend {
    Etcd,
    Kubernetes(Box<KubernetesStore>),
}

impl Backend {
    pub(in crate::leases) fn new(config: &LeaseConfig) -> Self {
        match config.in_kubernetes.clone() {
            Some(name) => {
                Self::Kubernetes(KubernetesStore::new(name, config.prefix.clone()).into())
            }
            None => Self::Etcd,
        }
    }

    pub(super) fn send(&mut self, env: &mut Env, request: Request) -> RequestId {
        match self {
            Self::Etcd => env.send_to_etcd(request),
            Self::Kubernetes(store) => store.send(env, request),
        }
    }

    pub(in crate::leases) fn kubernetes(&mut self) -> Option<&mut KubernetesStore> {
        if let Self::Kubernetes(store) = self { Some(store) } else { None }
    }

    /// Its writes are a load on the whole cluster, and each rewrites all leases.
    pub(in crate::leases) fn is_kubernetes(&self) -> bool {
        matches!(self, Self::Kubernetes(_))
    }

    pub(in crate::leases) fn name(&self) -> &'static str {
        if self.is_kubernetes() { "the API server" } else { "etcd" }
    }

    /// This counts the live leases, and those whose end is on record.
    pub(in crate::leases) fn records_max(&self) -> usize {
        if self.is_kubernetes() { kubernetes::RECORDS_MAX } else { 2_000_000 }
    }

    /// The table in the cluster's API has a line for each lease, and room for ids of a label's length.
    pub(in crate::leases) fn takes_id(&self, id: &str) -> bool {
        !self.is_kubernetes() || is_label_value(id)
    }

    pub(super) fn advice(&self, error: &str) -> &'static str {
        if self.is_kubernetes() {
            "check that it runs, and that ebb may get, create and patch Leases and ConfigMaps in its own namespace"
        } else if error.contains("database space exceeded") {
            "compact and defragment it or raise its quota, and then disarm its NOSPACE alarm"
        } else {
            "check that it runs, and --etcd and its credentials"
        }
    }
}
