//! Says who sends a request or makes a connection, for the rules of `ebb/ignore` and for groups.

use std::net::{IpAddr, Ipv4Addr};

use serde::{Deserialize, Serialize};

use super::{Ref, is_default};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Client {
    #[serde(skip_serializing_if = "is_default")]
    address: Option<IpAddr>,
    /// It runs in a pod of this workload, and does nothing while that has no ready pod.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) pod_of: Option<Ref>,
    #[serde(skip_serializing_if = "is_default")]
    method: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    path: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) agent: String,
    /// It asks for a page, and asks again whenever it gets the waiting page.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) browser: bool,
}

impl Client {
    pub(crate) fn address(&self) -> IpAddr {
        self.address.unwrap_or(Ipv4Addr::new(192, 0, 2, 1).into())
    }

    pub(crate) fn method(&self) -> &str {
        self.method.as_deref().unwrap_or("GET")
    }

    pub(crate) fn path(&self) -> &str {
        self.path.as_deref().unwrap_or("/")
    }
}
