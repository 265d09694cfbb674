//! The steps that openYuanrong's parts take.

use ebb_core::api::Name;
use serde::{Deserialize, Serialize};

use super::{Span, is_default};

/// An SDK client. It creates a lease through the frontend, renews it five times a term, and leaves.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Job {
    pub(crate) id: Name,
    pub(crate) r#for: Span,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) ends: bool,
    /// So many clients, with numbered ids.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) clients: Option<u16>,
    /// By how many seconds the frontend's clock is ahead.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) skew: i32,
}

/// One event in etcd, well-formed or not.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct LeaseEvent {
    pub(crate) r#type: String,
    pub(crate) id: Name,
    /// The id in its key, if that is another.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) key: Option<Name>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) skew: i32,
}

/// The frontend refuses kills.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct FrontendTrouble {
    pub(crate) r#for: Span,
    /// It gives no answer at all.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) hangs: bool,
}

/// The scheduler asks for the pods of a subnet's Pat, and runs an instance through them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Instance {
    pub(crate) subnet: String,
    pub(crate) r#for: Span,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) role: String,
    /// How long after the answer it appears in etcd.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) listed_after: Span,
    /// From then on its record names only the first pod.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) narrows_after: Option<Span>,
    /// Its key stays in etcd with this status, and is not deleted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) final_status: Option<i8>,
}

/// The Pat operator makes no pod Active.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct OperatorTrouble {
    pub(crate) r#for: Span,
    /// Except so many of each Pat's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) but: u8,
}
