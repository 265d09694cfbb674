//! The settings of client leases, and the calls and reports about them.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::api::{Name, ObjectName};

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
    /// Keeps the leases in the cluster's API, and not in etcd. It names a `Lease` and a ConfigMap.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub in_kubernetes: Option<ObjectName>,
    /// What a lease may hold besides Functions, named as for kubectl.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub kinds: Vec<Name>,
    /// Where those are watched, if they have namespaces. `None` means everywhere.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespaces: Option<BTreeSet<Name>>,
    /// The namespace in which ebb runs, and which it never deletes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub own_namespace: Option<Name>,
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
            in_kubernetes: None,
            kinds: Vec::new(),
            namespaces: None,
            own_namespace: None,
        }
    }
}

impl LeaseConfig {
    /// The most [`Self::kinds`] that are looked for. Each takes a watch in each namespace.
    pub const KINDS_MAX: usize = 32;

    /// Whether another system's clients hold leases here, through a bridge to that system.
    pub(crate) fn has_bridge(&self) -> bool {
        self.yuanrong
    }
}

/// What to do with one lease. Those that end it get [`Answer::Done`](crate::Answer::Done), and
/// the rest an [`Answer::Lease`](crate::Answer::Lease).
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
    /// A [`Self::Hold`] that also sets the lease's options, which the other operations leave as they are.
    HoldWith(Option<u64>, LeaseOptions),
    /// Ends it, and releases what it holds without waiting for [`LeaseOptions::keep_seconds`].
    EndNow,
}

/// What a lease does besides running out. Start from [`LeaseOptions::default`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct LeaseOptions {
    /// At its end its workloads are put to sleep, and what it holds is kept for this long.
    #[serde(skip_serializing_if = "is_default")]
    pub keep_seconds: u32,
    /// A use of a workload that it holds renews it.
    #[serde(skip_serializing_if = "is_default")]
    pub renew_on_use: bool,
}

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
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
    /// Its options.
    #[serde(default, skip_serializing_if = "is_default")]
    pub options: LeaseOptions,
}

/// A lease in any state, and the objects that name it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct HoldingsReport {
    /// What is known of the lease.
    pub state: LeaseState,
    /// The lease, if it is live.
    pub lease: Option<LeaseReport>,
    /// The serving time until its objects are deleted, if it is [`LeaseState::Kept`].
    pub kept_seconds: Option<u64>,
    /// The first thousand objects.
    pub objects: Vec<HeldObject>,
    /// How many more there are.
    pub omitted: usize,
    /// Why there may be others.
    pub problems: Vec<String>,
}

/// An object that has a lease's label.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct HeldObject {
    /// Its kind, as in `deployments.apps`.
    pub resource: Name,
    /// Its namespace, if it has one.
    pub namespace: Option<Name>,
    /// Its name.
    pub name: Name,
    /// Why it is still there, or would be after the lease's end.
    pub note: Option<String>,
}

/// What is known of the lease that an object names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum LeaseState {
    /// This ebb is not serving leases, or cannot read that one.
    #[default]
    Unsure,
    /// It is live.
    Live,
    /// Its end is on record, so the object is being deleted.
    Ended,
    /// There is no record of it. The object is left as it is.
    Unknown,
    /// It has ended, and what it held is [kept](LeaseOptions::keep_seconds) for now. Its id can be taken again.
    Kept,
}
