//! The settings of client leases, and the calls and reports about them.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::api::Name;

/// The settings of leases. Start from [`LeaseConfig::default`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct LeaseConfig {
    /// What ebb's keys in etcd begin with.
    pub prefix: String,
    /// The term of a lease that names none.
    pub term: Duration,
    /// How long expiry is held when no lease at all is being renewed. Zero turns that off.
    pub silence_grace: Duration,
    /// Whether to take openYuanrong's state and events, and to have its frontend kill jobs.
    pub yuanrong: bool,
    /// What stands before `/sn/instance` in openYuanrong's keys, such as `/az1`.
    pub az_prefix: String,
    /// Whether to manage Pats, in all namespaces.
    pub pats: bool,
}

impl Default for LeaseConfig {
    fn default() -> Self {
        Self {
            prefix: "/ebb".into(),
            term: Duration::from_secs(300),
            silence_grace: Duration::from_secs(1800),
            yuanrong: false,
            az_prefix: String::new(),
            pats: false,
        }
    }
}

impl LeaseConfig {
    /// Whether another system's clients hold leases here, through a bridge to that system.
    pub(crate) fn has_bridge(&self) -> bool {
        self.yuanrong
    }
}

/// What to do with one lease. The first four get an [`Answer::Lease`](crate::Answer::Lease), and
/// the rest [`Answer::Done`](crate::Answer::Done).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum LeaseOperation {
    /// Renews it, or creates it if its id is a label value. The term is in seconds.
    Hold(Option<u64>),
    /// Renews it, or creates it whatever its id. With [`LeaseConfig::yuanrong`] it is the lease of an openYuanrong job.
    HoldAnyId,
    /// Renews it if it is live.
    Renew,
    /// Reads it.
    Get,
    /// Ends it, known or not, and so releases what it holds.
    End,
    /// Ends it unless it is live.
    EndIfUnknown,
}

/// A live lease.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct LeaseReport {
    /// Its id.
    pub id: Name,
    /// Its term.
    pub ttl_seconds: u64,
    /// The serving time that it has left.
    pub remaining_seconds: u64,
    /// A random number that tells this lease apart from earlier and later ones with the same id.
    pub nonce: u64,
    /// Whether this call created it.
    pub created: bool,
}

/// What is known of the lease that a Function names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum LeaseState {
    /// This ebb is not serving leases, or cannot read that one.
    #[default]
    Unsure,
    /// It is live.
    Live,
    /// Its end is on record, so the Function is being deleted.
    Ended,
    /// There is no record of it. The Function is left running.
    Unknown,
}
