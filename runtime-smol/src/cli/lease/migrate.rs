//! `ebb lease migrate`. It goes straight to both stores, so it works whether or not ebb is running.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use ebb_core::api::{self, Outcome};
use ebb_core::{MigrationIo, etcd, migrate_leases};

use crate::cli::cluster::Kubeconfig;
use crate::cli::etcd::EtcdArguments;
use crate::cli::lease_store::{KubernetesStoreArguments, Store, pod_namespace};
use crate::clients::etcd::Etcd;
use crate::clients::kubernetes::Kubernetes;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The store to move them to
    #[arg(long, value_name = "STORE")]
    to: Store,
    #[command(flatten)]
    kubernetes: KubernetesStoreArguments,
    #[command(flatten)]
    etcd: EtcdArguments,
}

struct Stores {
    etcd: Etcd,
    kubernetes: Kubernetes,
}

impl Arguments {
    pub(super) fn run(self, kubeconfig: &Kubeconfig) -> Result<String> {
        let resolved = self.etcd.resolve(&std::env::vars_os().collect())?;
        let (in_etcd, access) = resolved.context("name the etcd, with --etcd")?;
        let mut in_kubernetes = in_etcd.clone();
        in_kubernetes.in_kubernetes = Some(self.kubernetes.resolve(pod_namespace())?);
        let mut stores =
            Stores { etcd: Etcd::new(access)?, kubernetes: Kubernetes::new(kubeconfig.load()?)? };
        let (from, to, flag) = match self.to {
            Store::Kubernetes => (&in_etcd, &in_kubernetes, "kubernetes"),
            Store::Etcd => (&in_kubernetes, &in_etcd, "etcd"),
        };
        let count = migrate_leases(&mut stores, from, to, fastrand::u64(..)).map_err(|error| {
            anyhow!("{error}\nIf a store has been left closed, no lease runs out, and this can be run again.")
        })?;
        Ok(format!(
            "moved {count} live leases\nTheir time stands until ebb is started with --lease-store {flag}, or the chart's leases.store={flag}.\n"
        ))
    }
}

impl MigrationIo for Stores {
    fn etcd(&mut self, request: etcd::Request) -> etcd::Reply {
        smol::block_on(self.etcd.exchange(request, drop))
    }

    fn kubernetes(&mut self, request: api::Request) -> Outcome {
        smol::block_on(self.kubernetes.exchange(&request, None, drop))
    }

    fn wait(&mut self, span: Duration) {
        std::thread::sleep(span);
    }
}
