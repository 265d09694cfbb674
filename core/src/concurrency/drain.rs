//! Takes one pod away from a workload that is in use, and cuts no request.
//!
//! The leader has every replica stop sending requests to the pod, and waits until they have all ended.
//! It then gives the pod the lowest deletion cost, so that the ReplicaSet picks it, and lowers the count
//! by one. A StatefulSet always loses its last pod, so that one is drained and needs no cost.

use std::time::Duration;

use super::exclusions::LATE_WRITES;
use super::{Pod, Snapshot};
use crate::Time;
use crate::api::Name;

/// The ReplicaSet's controller learns of the cost and of the count through different watches.
const COST_LAG: Duration = Duration::from_secs(1);

pub(super) struct Drain {
    pub(super) ticket: u64,
    pub(super) victim: Pod,
    /// The UIDs of the victim and of every pod that is not ready, since a ReplicaSet removes those first.
    pub(super) pods: Vec<Name>,
    replicas: u32,
    generation: u64,
    pub(super) stage: Stage,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    Emptying,
    /// The victim's deletion cost is being written.
    Marking,
    /// The count may be lowered from this time on.
    Marked(Time),
    /// So many scale-downs have been sent and not refused, the last at this time.
    Removing {
        writes: u32,
        since: Time,
    },
}

impl Drain {
    /// `in_flight` counts a pod's requests on all replicas.
    pub(super) fn begin(
        ticket: u64,
        snapshot: &Snapshot,
        in_flight: impl Fn(&str) -> u32,
    ) -> Option<Self> {
        let all = snapshot.pods.iter();
        let victim = match snapshot.is_stateful_set {
            true => all.max_by_key(|pod| {
                pod.name.rsplit('-').next().and_then(|it| it.parse::<u32>().ok())
            }),
            false => all.min_by_key(|pod| (pod.is_ready, in_flight(&pod.uid), pod.deletion_cost)),
        }?;
        let pods =
            snapshot.pods.iter().filter(|pod| pod.uid == victim.uid || may_go_first(snapshot, pod));
        let drain = Self {
            ticket,
            victim: victim.clone(),
            pods: pods.map(|pod| pod.uid.clone()).collect(),
            replicas: snapshot.replicas,
            generation: snapshot.generation,
            stage: Stage::Emptying,
        };
        drain.holds(snapshot).then_some(drain)
    }

    pub(super) fn on_marked(&mut self, now: Time) {
        self.stage = Stage::Marked(now + COST_LAG);
    }

    /// The count to write, if that is due.
    pub(super) fn count_to_write(&self, now: Time, snapshot: &Snapshot) -> Option<u32> {
        let is_due = match self.stage {
            Stage::Emptying | Stage::Marking => false,
            Stage::Marked(from) => from <= now,
            Stage::Removing { .. } => true,
        };
        (is_due && self.holds(snapshot)).then_some(self.replicas - 1)
    }

    pub(super) fn on_scale_down_sent(&mut self, now: Time) {
        let writes = if let Stage::Removing { writes, .. } = self.stage { writes } else { 0 };
        self.stage = Stage::Removing { writes: writes + 1, since: now };
    }

    pub(super) fn on_scale_down_rejected(&mut self, now: Time, replicas: u32) {
        self.stage = match self.stage {
            other if replicas + 1 != self.replicas => other,
            Stage::Removing { writes: 1, .. } => Stage::Marked(now),
            Stage::Removing { writes, since } => Stage::Removing { writes: writes - 1, since },
            earlier => earlier,
        };
    }

    /// If the drain is over, this returns the pods that may have requests again.
    pub(super) fn outcome(
        &self,
        now: Time,
        snapshot: &Snapshot,
        is_wanted: bool,
    ) -> Option<Vec<Name>> {
        let Stage::Removing { since, .. } = self.stage else {
            return (!is_wanted || !self.holds(snapshot)).then(|| self.pods.clone());
        };
        let mut remaining = self.pods.clone();
        remaining.retain(|uid| snapshot.pods.iter().any(|pod| pod.uid == *uid));
        let has_lost_one =
            remaining.len() < self.pods.len() && snapshot.generation != self.generation;
        (has_lost_one || since + LATE_WRITES <= now).then_some(remaining)
    }

    pub(super) fn deadline(&self) -> Option<Time> {
        match self.stage {
            Stage::Emptying | Stage::Marking => None,
            Stage::Marked(from) => Some(from),
            Stage::Removing { since, .. } => Some(since + LATE_WRITES),
        }
    }

    /// Whether a scale-down now would remove one of the drained pods, and leave another to serve.
    fn holds(&self, snapshot: &Snapshot) -> bool {
        let (drained, kept): (Vec<_>, Vec<_>) =
            snapshot.pods.iter().partition(|pod| self.pods.contains(&pod.uid));
        snapshot.is_steady
            && (snapshot.replicas, snapshot.generation) == (self.replicas, self.generation)
            && snapshot.pods.len() == self.replicas as usize
            && drained.len() == self.pods.len()
            && kept.iter().any(|pod| pod.is_ready)
            && !kept.iter().any(|pod| may_go_first(snapshot, pod))
    }
}

fn may_go_first(snapshot: &Snapshot, pod: &Pod) -> bool {
    !pod.is_ready && !snapshot.is_stateful_set
}
