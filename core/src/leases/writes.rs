//! Decides when to write to the store, and what goes into each write.

use std::time::Duration;

use super::record::Leader;
use super::store::{Batch, Lead};
use super::table::State;
use super::{Bridge, HoldsAnything, Leases};
use crate::Time;
use crate::base::Env;

/// A transaction costs etcd far more than a key in it does, so renewals wait this long to share one.
const RENEWAL_GAP: Duration = Duration::from_millis(10);
/// In the cluster's API each write holds all leases, so the more there are, the longer the pause after it.
const GAP_FOR_EACH_RECORD: Duration = Duration::from_micros(50);
/// A leader on the cluster's API resigns after this long with nothing to keep.
const IDLE_BEFORE_REST: Duration = Duration::from_secs(5);
/// The records of ends are forgotten only while the lease clock runs, so they must not fill a dormant store.
const DORMANT_RECORDS_MAX: usize = 500;

impl Leases {
    /// When the leases that have changed must be written.
    pub(super) fn write_due(&self, bridge: &impl Bridge) -> Option<Time> {
        let unwritten = self.table.unwritten();
        if self.store.backend().is_kubernetes() {
            (unwritten > 0 && self.store.is_loaded()).then_some(self.next_write)
        } else if self.table.has_urgent_write()
            || unwritten >= Batch::LEASES_MAX
            || bridge.has_keys_to_discard()
        {
            Some(Time::ZERO)
        } else {
            (unwritten > 0).then_some(self.next_write)
        }
    }

    pub(super) fn write(
        &mut self,
        env: &mut Env,
        bridge: &mut impl Bridge,
        leaving: bool,
        holds_anything: HoldsAnything<'_>,
    ) {
        let (batch, gap) = if self.store.backend().is_kubernetes() {
            let records = u32::try_from(self.table.len()).unwrap_or(u32::MAX);
            (self.batch_of_all(holds_anything), GAP_FOR_EACH_RECORD * records)
        } else {
            (self.batch_for_etcd(bridge, holds_anything), RENEWAL_GAP)
        };
        if !batch.leases.is_empty() {
            self.next_write = env.now + gap;
        }
        let is_idle = batch.leases.is_empty() && self.needs_no_clock(holds_anything);
        if !is_idle {
            self.last_needed = env.now;
        }
        let lead = if leaving && batch.leases.is_empty() {
            Lead::Leave
        } else if is_idle && env.now - self.last_needed >= IDLE_BEFORE_REST {
            Lead::Rest
        } else {
            Lead::Keep
        };
        let leader = Leader {
            holder: None,
            clock_ms: self.clock.now().into(),
            direct: self.silences.direct.stored(),
            bridged: self.silences.bridged.stored(),
            bridge: bridge.checkpoint(self.table.writes_begun()),
            restored_ms: self.restore.at.map(Into::into),
            idle: is_idle,
        };
        self.store.write(env, leader, batch, lead);
    }

    fn batch_for_etcd(
        &mut self,
        bridge: &mut impl Bridge,
        holds_anything: HoldsAnything<'_>,
    ) -> Batch {
        let mut batch = Batch::default();
        while batch.has_room_for_a_lease()
            && let Some((id, record)) =
                self.table.next_write(self.clock.now(), self.config.has_bridge(), holds_anything)
        {
            batch.consumed.extend(bridge.take_key_consumed_by(&id));
            batch.leases.push((id, record));
        }
        let room = batch.room();
        batch.consumed.extend(std::iter::from_fn(|| bridge.take_key_to_discard()).take(room));
        batch
    }

    /// A write that is needed anyway raises the ceiling of every lease that has been renewed since the last.
    /// So however many leases there are, their renewals take about one write in each term.
    fn batch_of_all(&mut self, holds_anything: HoldsAnything<'_>) -> Batch {
        let mut batch = Batch::default();
        if self.table.unwritten() > 0 && self.store.is_loaded() {
            let renewed = std::mem::take(&mut self.renewed).into_iter();
            batch.leases.extend(renewed.filter_map(|(id, at)| {
                Some((id.clone(), Some(self.table.record_of_renewal(&id, at)?)))
            }));
            batch.leases.extend(std::iter::from_fn(|| {
                self.table.next_write(self.clock.now(), false, holds_anything)
            }));
        }
        batch
    }

    /// Whether the store may go dormant, because nothing is waiting for any time to pass.
    fn needs_no_clock(&self, holds_anything: HoldsAnything<'_>) -> bool {
        self.store.backend().is_kubernetes()
            && self.store.is_loaded()
            && self.deferred.is_empty()
            && self.table.len() <= DORMANT_RECORDS_MAX
            && self.table.after(None).all(|(id, state)| match state {
                State::Ended(_) => !holds_anything(id),
                State::Unreadable => true,
                State::Live(_) | State::Ending { .. } | State::Kept(_) | State::Forgetting => false,
            })
    }
}
