//! Adds up what a workload's sleeps have given back, and whom they have kept waiting. No decision depends on it.

use std::time::Duration;

use crate::api::PodRequests;
use crate::{SavingsReport, Time};

const BYTES_PER_GIB: f64 = (1 << 30) as f64;

#[derive(Clone, Default)]
pub(crate) struct Savings {
    /// This is `None` until the first update.
    began: Option<Time>,
    updated: Time,
    /// What the missing pods would request. This is `None` while the workload has pods.
    freed: Option<PodRequests>,
    asleep: Duration,
    cpu_seconds: f64,
    gib_seconds: f64,
    cold_starts: u32,
    waits: u64,
    /// A client has had to wait since the last sleep.
    is_cold_start_counted: bool,
}

impl Savings {
    pub(crate) fn update(&mut self, now: Time, freed: Option<PodRequests>) {
        self.began.get_or_insert(now);
        let span = now - std::mem::replace(&mut self.updated, now);
        if let Some(before) = std::mem::replace(&mut self.freed, freed) {
            self.asleep += span;
            self.cpu_seconds += before.cpu_millis as f64 / 1000.0 * span.as_secs_f64();
            self.gib_seconds += before.memory_bytes as f64 / BYTES_PER_GIB * span.as_secs_f64();
        }
    }

    pub(crate) fn is_asleep(&self) -> bool {
        self.freed.is_some()
    }

    /// So many clients have found no ready pod. A wake for which nobody waits is no cold start.
    pub(crate) fn on_waits(&mut self, count: u32) {
        self.waits = self.waits.saturating_add(count.into());
        if !std::mem::replace(&mut self.is_cold_start_counted, true) {
            self.cold_starts = self.cold_starts.saturating_add(1);
        }
    }

    pub(crate) fn on_sleep(&mut self) {
        self.is_cold_start_counted = false;
    }

    pub(crate) fn report(&self, now: Time) -> Option<SavingsReport> {
        let mut total = self.clone();
        total.update(now.max(self.updated), None);
        Some(SavingsReport {
            counted_seconds: (now - self.began?).as_secs(),
            asleep_seconds: total.asleep.as_secs(),
            cpu_hours: total.cpu_seconds / 3600.0,
            memory_gib_hours: total.gib_seconds / 3600.0,
            cold_starts: self.cold_starts.into(),
            waits: self.waits,
        })
    }
}
