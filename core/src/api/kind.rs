use std::fmt;

use serde::{Deserialize, Serialize};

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
}

impl Kind {
    /// The resource's name in paths and RBAC rules.
    pub fn plural(self) -> &'static str {
        match self {
            Self::Function => "functions",
            Self::Service => "services",
            Self::Deployment => "deployments",
            Self::HorizontalPodAutoscaler => "horizontalpodautoscalers",
            Self::Pod => "pods",
            Self::Secret => "secrets",
            Self::ConfigMap => "configmaps",
            Self::Event => "events",
            Self::Pat => "pats",
            Self::Lease => "leases",
        }
    }

    /// The label, as key and value, by which lists and watches of this kind are filtered.
    pub fn selector(self) -> Option<(&'static str, &'static str)> {
        match self {
            Self::Service | Self::Deployment | Self::HorizontalPodAutoscaler | Self::Pod => {
                Some(("executorType", "container"))
            }
            Self::Lease => Some(("ebb/election", "true")),
            _ => None,
        }
    }

    pub(crate) fn api_version(self) -> &'static str {
        match self {
            Self::Function => "fission.io/v1",
            Self::Pat => "patservice.cap.io/v1",
            Self::Lease => "coordination.k8s.io/v1",
            Self::Deployment => "apps/v1",
            Self::HorizontalPodAutoscaler => "autoscaling/v2",
            Self::Service | Self::Pod | Self::Secret | Self::ConfigMap | Self::Event => "v1",
        }
    }

    /// Whether only the metadata of such objects may be asked for.
    pub(crate) fn is_confidential(self) -> bool {
        matches!(self, Self::Secret | Self::ConfigMap)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}
