//! What ebb keeps of a Pat in the cluster.

use std::collections::BTreeSet;

use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

use super::IDLE_PODS;
use super::request::Network;
use crate::api::{Name, Object, Version};

pub(super) struct Observed {
    pub(super) uid: Name,
    pub(super) version: Version,
    pub(super) generation: u64,
    pub(super) deleting: bool,
    pub(super) network: Network,
    pub(super) require_count: u64,
    pub(super) pods: Vec<Pod>,
    /// The pods that the operator has been told it may remove.
    pub(super) marked: BTreeSet<Name>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Pod {
    #[serde(rename = "pat_pod_name")]
    pub(super) name: Name,
    status: String,
    pat_container_ip: String,
    pat_vm_ip: String,
    pat_port_ip: String,
    pat_mac_addr: String,
    pat_gateway: String,
    tenant_cidr: String,
    sub_meta_digest: String,
}

impl Observed {
    /// `None` if a field that ebb reads has the wrong type.
    pub(super) fn read(object: &Object) -> Option<Self> {
        let metadata = &object.metadata;
        let marked =
            metadata.annotations.get(IDLE_PODS).into_iter().flat_map(|names| names.split(','));
        Some(Self {
            uid: metadata.uid.clone(),
            version: metadata.resource_version,
            generation: metadata.generation,
            deleting: metadata.deletion_timestamp.is_some(),
            network: Network::deserialize(&*object.spec).ok()?,
            require_count: or_default(&object.spec["require_count"]).ok()?,
            pods: or_default(&object.status["pat_pods"]).ok()?,
            marked: marked.filter(|name| !name.is_empty()).map(Name::from).collect(),
        })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.require_count == 0 && self.pods.is_empty()
    }

    /// Whether the operator has yet to deliver all that is asked of it.
    pub(super) fn is_short(&self) -> bool {
        (self.pods.iter().filter(|pod| pod.is_active()).count() as u64) < self.require_count
    }

    /// The pods that a caller may be given.
    pub(super) fn usable(&self) -> impl Iterator<Item = &Pod> {
        let wanted = self.require_count > 0 && !self.deleting;
        self.pods.iter().filter(move |pod| {
            wanted && pod.is_named() && pod.is_active() && !self.marked.contains(&pod.name)
        })
    }

    pub(super) fn reply(&self, namespace: &str) -> String {
        let pods: Value = self.usable().map(|pod| pod.reply(namespace)).collect();
        json!({"patPods": pods}).to_string()
    }
}

impl Pod {
    /// One whose name the annotation cannot hold can be neither followed nor marked.
    pub(super) fn is_named(&self) -> bool {
        !self.name.is_empty() && !self.name.contains(',')
    }

    fn is_active(&self) -> bool {
        self.status == "Active"
    }

    fn reply(&self, namespace: &str) -> Value {
        json!({
            "namespace": namespace,
            "patContainerIP": self.pat_container_ip,
            "patVmIP": self.pat_vm_ip,
            "patPortIP": self.pat_port_ip,
            "patMacAddr": self.pat_mac_addr,
            "patGateway": self.pat_gateway,
            "patPodName": self.name,
            "tenantCidr": self.tenant_cidr,
            "subMetaDigest": self.sub_meta_digest,
        })
    }
}

/// Go writes an empty list as null.
pub(super) fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}
