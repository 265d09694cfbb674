//! Finds the Functions that a lease holds, which are those whose `ebb/lease` label names it.
//!
//! This source knows nothing else of leases. The machine polls it for the leases whose state it
//! needs, looks those up, and passes the states back.

use std::collections::{BTreeMap, BTreeSet};

use crate::api::Name;
use crate::base::Key;

#[derive(Default)]
pub(super) struct LeaseIndex {
    held: BTreeMap<Name, BTreeSet<Key>>,
    to_check: BTreeSet<Name>,
}

impl LeaseIndex {
    pub(super) fn insert(&mut self, lease: &str, workload: Key) {
        let lease = Name::from(lease);
        self.held.entry(lease.clone()).or_default().insert(workload);
        self.to_check.insert(lease);
    }

    pub(super) fn remove(&mut self, lease: &str, workload: Key) {
        let Some(held) = self.held.get_mut(lease) else { return };
        held.remove(&workload);
        if held.is_empty() {
            self.held.remove(lease);
            self.to_check.insert(lease.into());
        }
    }

    pub(super) fn held_by(&self, lease: &str) -> impl Iterator<Item = Key> {
        self.held.get(lease).into_iter().flatten().copied()
    }

    pub(super) fn holds_any(&self, lease: &str) -> bool {
        self.held.contains_key(lease)
    }

    pub(super) fn poll_to_check(&mut self) -> Option<Name> {
        self.to_check.pop_last()
    }

    pub(super) fn check_all(&mut self) {
        self.to_check = self.held.keys().cloned().collect();
    }
}
