//! What a runtime asks a pod in the kubelet's place.

use serde::{Deserialize, Serialize};

use crate::api::Name;

/// One of a container's own probes, for a [`Command::Probe`](crate::Command::Probe).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Check {
    /// It passes if a connection is made.
    Tcp,
    /// It passes if a `GET` without TLS gets a status from 200 to 299.
    Http {
        /// It begins with a slash, and may have a query.
        path: Name,
        /// Names and values. The values may be secrets.
        headers: Vec<(Name, String)>,
    },
    /// It passes if gRPC's health service answers `SERVING`.
    Grpc {
        /// The service to ask about. It is empty for the whole server.
        service: Name,
    },
}
