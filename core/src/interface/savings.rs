//! The parts of a report that say what sleeping saves, and what `ebb/idle: auto` has learnt.

use serde::{Deserialize, Serialize};

/// What a workload's sleeps have given back, and what they have cost its clients.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct SavingsReport {
    /// The time that all this speaks of. It begins anew with each leader.
    pub counted_seconds: u64,
    /// For how much of it the workload had no pod.
    pub asleep_seconds: u64,
    /// The cores that its pods would have requested in that time, times the hours.
    pub cpu_hours: f64,
    /// The same for their memory.
    pub memory_gib_hours: f64,
    /// The wakes for which a client had to wait.
    pub cold_starts: u64,
    /// The requests, connections and calls that found no ready pod.
    pub waits: u64,
}

/// What ebb would have done with a workload that has `ebb/mode: observe`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ObservationReport {
    /// The idle time that would apply.
    pub idle_seconds: u64,
    /// Whether it would have no pod now.
    pub would_be_asleep: bool,
    /// Of the waits, only the first of each cold start is counted.
    pub would_have_saved: SavingsReport,
}

/// What `ebb/idle: auto` has chosen.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct AutoIdleReport {
    /// How long the workload stays awake after a use.
    pub idle_seconds: u64,
    /// The lower bound of that.
    pub min_seconds: u64,
    /// Its upper bound.
    pub max_seconds: u64,
    /// This is false while there is too little history, and the fixed idle time applies.
    pub is_learnt: bool,
    /// The regular uses, for which it is awake in time.
    pub expected_uses: Vec<ExpectedUse>,
    /// When ebb next wakes it for one of them.
    pub wakes_in_seconds: Option<u64>,
}

/// A gap between uses that keeps coming back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ExpectedUse {
    /// The length of the gap.
    pub after_seconds: u64,
    /// How many of the recent gaps have had about that length.
    pub percent_of_gaps: u8,
    /// How far into a gap ebb wakes the workload for it.
    pub wakes_after_seconds: u64,
}
