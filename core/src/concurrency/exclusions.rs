//! The pods of one workload to which this replica sends no request, because they are being drained.

use std::time::Duration;

use crate::Time;
use crate::api::Name;
use crate::routing::Load;

/// Once a scale-down may have been sent, its pods stay excluded for as long as it may still land.
pub(super) const LATE_WRITES: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Exclusions(Vec<Exclusion>);

struct Exclusion {
    ticket: u64,
    pods: Vec<Name>,
    /// This is `None` until the leader may have acted on the drain. Such an exclusion ends with the leader's word alone.
    binds_until: Option<Time>,
}

impl Exclusions {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn pods(&self) -> Vec<Name> {
        self.0.iter().flat_map(|it| &it.pods).cloned().collect()
    }

    pub(super) fn tickets(&self) -> Vec<u64> {
        self.0.iter().map(|it| it.ticket).collect()
    }

    pub(super) fn next_expiry(&self) -> Option<Time> {
        self.0.iter().filter_map(|it| it.binds_until).min()
    }

    pub(super) fn add(&mut self, ticket: u64, pods: &[Name]) {
        if !self.0.iter().any(|it| it.ticket == ticket) {
            self.0.push(Exclusion { ticket, pods: pods.to_vec(), binds_until: None });
        }
    }

    /// The scale-down of this drain may be sent from now on.
    pub(super) fn bind(&mut self, now: Time, ticket: u64) {
        for exclusion in self.0.iter_mut().filter(|it| it.ticket == ticket) {
            exclusion.binds_until = Some(now + LATE_WRITES);
        }
    }

    /// The same, but a drain that binds already is not prolonged.
    pub(super) fn bind_once(&mut self, now: Time, ticket: u64) {
        for exclusion in self.0.iter_mut().filter(|it| it.ticket == ticket) {
            exclusion.binds_until.get_or_insert(now + LATE_WRITES);
        }
    }

    /// Whether this replica has no request at the pods of that drain.
    pub(super) fn is_drained(&self, ticket: u64, load: &Load) -> bool {
        let mut pods = self.0.iter().filter(|it| it.ticket == ticket).flat_map(|it| &it.pods);
        load.unplaced == 0 && pods.all(|pod| load.at(pod) == 0)
    }

    /// The drain is over, and these of its pods stay. The others may not look terminating here yet.
    pub(super) fn resume(&mut self, ticket: u64, pods: &[Name]) {
        for exclusion in self.0.iter_mut().filter(|it| it.ticket == ticket) {
            exclusion.pods.retain(|pod| !pods.contains(pod));
        }
        self.0.retain(|it| !it.pods.is_empty());
    }

    /// Drops those that do not bind, but for the one that the leader still asks for.
    pub(super) fn keep_bound(&mut self, asked: Option<u64>) {
        self.0.retain(|it| it.binds_until.is_some() || Some(it.ticket) == asked);
    }

    pub(super) fn expire(&mut self, now: Time) {
        self.0.retain(|it| it.binds_until.is_none_or(|until| now < until));
    }
}
