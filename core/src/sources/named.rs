//! How a source asks for a Service that has its workload's own name. The [source for
//! Services](super::service) keeps that Service and its ports, and the source that has asked handles the connections.

use crate::api::{Kind, Labels, Name};

/// On a Function, this annotation asks for such a Service.
pub(crate) const ASKS_FOR_SERVICE: &str = "ebb/service";

/// One workload's request for a Service.
#[derive(Clone, PartialEq)]
pub(crate) struct NamedService {
    /// The kind and the UID of the object that is to own the Service.
    pub(super) kind: Kind,
    pub(super) uid: Name,
    /// This is empty if the workload's spec is invalid. The Service then stays as it is.
    pub(super) ports: Vec<NamedPort>,
    pub(super) pod_labels: Labels,
    pub(super) may_bypass_policy: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct NamedPort {
    pub(super) number: u16,
    /// The port on the pods.
    pub(super) target: u16,
    pub(super) is_http: bool,
}

/// Where a connection to such a Service must go.
pub(crate) struct NamedWay {
    pub(super) workload: crate::api::ObjectName,
    pub(super) uid: Name,
    pub(super) target: u16,
}

impl NamedWay {
    pub(crate) fn workload(&self) -> &crate::api::ObjectName {
        &self.workload
    }
}

impl NamedPort {
    /// The name says whether the port speaks HTTP, to ebb and to anyone else.
    pub(super) fn name(self) -> String {
        format!("{}-{}", if self.is_http { "http" } else { "tcp" }, self.number)
    }
}

/// These are the names that Kubernetes and Istio give to HTTP without TLS.
pub(super) fn is_plain_http(protocol: &str) -> bool {
    ["http", "http2", "h2c", "grpc", "ws"].iter().any(|known| protocol.eq_ignore_ascii_case(known))
}

/// A port's name can begin with its protocol, as in `http-admin`.
pub(super) fn is_named_for_http(port_name: &str) -> bool {
    is_plain_http(port_name.split('-').next().unwrap_or_default())
}
