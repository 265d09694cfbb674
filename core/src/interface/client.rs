//! What a runtime tells the core about a client, and what the core has to say to one that it cannot serve yet.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use crate::api::Name;

/// Who has made a connection, and what they have asked for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Client {
    pub(crate) address: Option<IpAddr>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) request: Option<HttpRequest>,
    /// This is set by [`Core::screen`](crate::Core::screen).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) screening: Option<Screening>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct HttpRequest {
    pub(crate) method: String,
    pub(crate) path: String,
    pub(crate) agent: String,
    pub(crate) is_navigation: bool,
}

/// What a workload's annotations make of one request.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Screening {
    Ordinary,
    /// It matches a rule of `ebb/ignore`, which has this status.
    Ignored(u16),
    /// It is to get the waiting page if the workload is slow to answer.
    WaitsOnPage,
}

impl Client {
    /// Describes a TCP connection.
    pub fn new(address: IpAddr) -> Self {
        Self { address: Some(address.to_canonical()), ..Self::default() }
    }

    /// Adds an HTTP request. The path has no query. A navigation is a browser's request for a page.
    #[must_use]
    pub fn with_request(self, method: &str, path: &str, agent: &str, is_navigation: bool) -> Self {
        let request = HttpRequest {
            method: method.into(),
            path: path.into(),
            agent: agent.into(),
            is_navigation,
        };
        Self { request: Some(request), ..self }
    }
}

/// What the waiting page shows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct StartProgress {
    /// The function or the Service that was asked for.
    pub name: Name,
    /// First its workload, and then the others of its group, each by its short name.
    pub workloads: Vec<(Name, StartStage)>,
}

/// How far a workload's start has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum StartStage {
    /// It has no pod yet.
    Waiting,
    /// A pod is getting its node, its volumes and its images.
    Preparing,
    /// A container runs, and does not serve yet.
    Starting,
    /// It can serve.
    Ready,
    /// It has a fault that waiting is unlikely to mend, or has outlasted its start time-out.
    Failed,
}
