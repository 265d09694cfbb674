//! The kinds of object that ebb handles. One table says all that is needed to list, watch and write each.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A kind of Kubernetes object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[non_exhaustive]
#[expect(missing_docs, reason = "these are the API server's own names")]
pub enum Kind {
    Function,
    Service,
    Deployment,
    HorizontalPodAutoscaler,
    Pod,
    Secret,
    ConfigMap,
    Event,
    Pat,
    Lease,
    StatefulSet,
    EndpointSlice,
    NetworkPolicy,
    Ingress,
    CronJob,
    /// The core files a Namespace in itself, so its `metadata.namespace` is its name.
    Namespace,
    /// It belongs to no namespace, so its `metadata.namespace` is empty.
    FissionTenant,
    /// The kind that [`Request::discovered`](super::Request::discovered) describes. Only the objects with
    /// the label `ebb/lease` are listed, and only their metadata.
    Discovered,
    /// The `Lease` that says which process keeps the client leases in the cluster's API.
    LeaseFence,
    /// The ConfigMap that holds those leases. Its `data` is moved under `spec`.
    LeaseTable,
}

pub(crate) struct Descriptor {
    pub(crate) api_version: &'static str,
    pub(crate) plural: &'static str,
    /// The key and the value of the label by which lists and watches are filtered.
    pub(crate) selector: Option<(&'static str, &'static str)>,
    /// The objects may hold secrets, so ebb asks for nothing but their metadata.
    pub(crate) is_metadata_only: bool,
    /// For a custom resource, this tells an operator how to install its definition.
    pub(crate) install_hint: Option<&'static str>,
}

impl Kind {
    pub(crate) const fn descriptor(self) -> Descriptor {
        const fn of(api_version: &'static str, plural: &'static str) -> Descriptor {
            Descriptor {
                api_version,
                plural,
                selector: None,
                is_metadata_only: false,
                install_hint: None,
            }
        }
        let selector = Some(("executorType", "container"));
        match self {
            Self::Function => Descriptor {
                install_hint: Some("install it with `ebb crd | kubectl create -f -`"),
                ..of("fission.io/v1", "functions")
            },
            Self::Service => Descriptor { selector, ..of("v1", "services") },
            Self::Deployment => Descriptor { selector, ..of("apps/v1", "deployments") },
            Self::HorizontalPodAutoscaler => {
                Descriptor { selector, ..of("autoscaling/v2", "horizontalpodautoscalers") }
            }
            Self::Pod => Descriptor { selector, ..of("v1", "pods") },
            Self::Secret => Descriptor { is_metadata_only: true, ..of("v1", "secrets") },
            Self::ConfigMap => Descriptor { is_metadata_only: true, ..of("v1", "configmaps") },
            Self::Event => of("v1", "events"),
            Self::StatefulSet => of("apps/v1", "statefulsets"),
            Self::EndpointSlice => of("discovery.k8s.io/v1", "endpointslices"),
            Self::NetworkPolicy => of("networking.k8s.io/v1", "networkpolicies"),
            Self::Ingress => of("networking.k8s.io/v1", "ingresses"),
            Self::CronJob => of("batch/v1", "cronjobs"),
            Self::Namespace => of("v1", "namespaces"),
            Self::FissionTenant => Descriptor {
                install_hint: Some("install the CRDs of Fission v1.27 or later"),
                ..of("fission.io/v1", "fissiontenants")
            },
            Self::Pat => Descriptor {
                install_hint: Some(
                    "install the operator's, or `ebb crd pat | kubectl create -f -`",
                ),
                ..of("patservice.cap.io/v1", "pats")
            },
            Self::Lease => Descriptor {
                selector: Some(("ebb/election", "true")),
                ..of("coordination.k8s.io/v1", "leases")
            },
            Self::Discovered => Descriptor { is_metadata_only: true, ..of("", "leased objects") },
            Self::LeaseFence => Descriptor {
                selector: Some(("ebb/lease-store", "true")),
                ..of("coordination.k8s.io/v1", "leases")
            },
            Self::LeaseTable => of("v1", "configmaps"),
        }
    }

    /// The resource's name in paths and in RBAC rules.
    pub fn plural(self) -> &'static str {
        self.descriptor().plural
    }

    /// The key and the value of the label by which lists and watches of this kind are filtered.
    pub fn selector(self) -> Option<(&'static str, &'static str)> {
        self.descriptor().selector
    }

    /// Gives an object, or a patch of one, the shape of an [`Object`](super::Object). An EndpointSlice has
    /// its fields at the top, as a ConfigMap has, and they are moved under `spec`. Any other kind is left as it is.
    pub fn with_spec(self, mut json: Value) -> Value {
        if let (keys @ [_, ..], Value::Object(fields)) = (self.fields_beside_spec(), &mut json) {
            let moved = keys.iter().filter_map(|&key| fields.remove_entry(key)).collect();
            fields.insert("spec".into(), Value::Object(moved));
        }
        json
    }

    pub(super) fn fields_beside_spec(self) -> &'static [&'static str] {
        match self {
            Self::EndpointSlice => &["addressType", "endpoints", "ports"],
            Self::LeaseTable => &["data"],
            _ => &[],
        }
    }

    pub(crate) fn api_version(self) -> &'static str {
        self.descriptor().api_version
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}
