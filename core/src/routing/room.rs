//! How many requests the pods of a workload have, and how many more they may be given.

use std::collections::BTreeMap;

use crate::Time;
use crate::api::Name;

/// A number for each pod, by its UID.
pub(crate) type PerPod = BTreeMap<Name, u32>;

/// The requests that one replica of ebb has for one workload.
#[derive(Clone, Default)]
pub(crate) struct Load {
    pub(crate) waiting: usize,
    /// When the first [`Self::ARRIVALS_MAX`] of those arrived, oldest first.
    pub(crate) arrivals: Vec<Time>,
    pub(crate) in_flight: PerPod,
    /// These are in flight to a pod that has gone, or that ebb cannot name.
    pub(crate) unplaced: usize,
}

impl Load {
    pub(crate) const ARRIVALS_MAX: usize = 256;

    pub(crate) fn total(&self) -> usize {
        self.waiting + self.unplaced + self.in_flight.values().sum::<u32>() as usize
    }

    pub(crate) fn at(&self, pod: &str) -> u32 {
        self.in_flight.get(pod).copied().unwrap_or(0)
    }
}

/// The default has no bounds.
#[derive(Default)]
pub(crate) struct Room {
    /// These pods are being drained.
    pub(crate) excluded: Vec<Name>,
    /// If this is set, no pod takes more requests than it has slots here.
    pub(crate) slots: Option<PerPod>,
    /// If this is set, no more requests go in all, because older ones wait on other replicas.
    pub(crate) turns: Option<usize>,
}

impl Room {
    pub(super) fn admits(&self, pod: &Name) -> bool {
        self.turns != Some(0)
            && !self.excluded.contains(pod)
            && self.slots.as_ref().is_none_or(|slots| slots.get(pod) > Some(&0))
    }

    pub(super) fn take(&mut self, pod: &Name) {
        self.turns.iter_mut().for_each(|turns| *turns -= 1);
        self.slots.iter_mut().filter_map(|slots| slots.get_mut(pod)).for_each(|slots| *slots -= 1);
    }
}
