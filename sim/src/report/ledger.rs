//! Keeps each workload's pod time and cold starts over the course of a run, for `ebb-sim advise`.

use std::collections::BTreeMap;
use std::ops::Range;

use ebb_core::Time;
use ebb_core::api::{Kind, ObjectName};

use super::owner;
use crate::model::fact::Fact;

/// The run's time is cut into so many slots for the time line.
pub(crate) const SLOTS: usize = 240;

pub(crate) struct Ledger {
    /// Pods count only within this time.
    period: Range<Time>,
    accounts: BTreeMap<ObjectName, Account>,
}

#[derive(Clone)]
pub(crate) struct Account {
    /// The wakes for which a request waited.
    pub(crate) cold_starts: u64,
    /// These include the wakes ahead of a request.
    pub(crate) wakes: u64,
    pub(crate) waited: u64,
    pub(crate) failed: u64,
    pub(crate) pod_seconds: f64,
    pub(crate) slots: Box<[Slot; SLOTS]>,
    pods: u32,
    counted_until: Time,
    is_cold_start_counted: bool,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Slot {
    /// For which share of it there was a pod.
    pub(crate) awake: f32,
    pub(crate) has_request: bool,
    pub(crate) has_cold_start: bool,
}

impl Ledger {
    pub(crate) fn new(period: Range<Time>) -> Self {
        Self { period, accounts: BTreeMap::new() }
    }

    pub(super) fn observe(&mut self, now: Time, fact: &Fact<'_>) {
        match *fact {
            Fact::RequestEnded { function, waited, cold, failure } => {
                let Some(account) = self.accounts.get_mut(function) else { return };
                let is_cold_start =
                    cold && !std::mem::replace(&mut account.is_cold_start_counted, true);
                account.cold_starts += u64::from(is_cold_start);
                account.waited += u64::from(cold);
                account.failed += u64::from(failure.is_some());
                let arrived = Time::ZERO + (now - Time::ZERO).saturating_sub(waited);
                let slot =
                    &mut account.slots[(position(&self.period, arrived) as usize).min(SLOTS - 1)];
                slot.has_request = true;
                slot.has_cold_start |= is_cold_start;
            }
            Fact::Changed(change, _) => {
                let comes_or_goes = change.before.is_none() || change.after.is_none();
                let scaling = change.scaling();
                let Some(function) =
                    (comes_or_goes || scaling.is_some()).then(|| owner(change)).flatten()
                else {
                    return;
                };
                let account = self.accounts.entry(function).or_default();
                account.wakes += u64::from(scaling.is_some_and(|(from, _)| from == 0));
                account.is_cold_start_counted &= scaling.is_none_or(|(_, to)| to > 0);
                if change.kind == Kind::Pod {
                    account.count_pods(&self.period, now);
                    account.pods = account.pods.saturating_add_signed(if change.after.is_some() {
                        1
                    } else {
                        -1
                    });
                }
            }
            _ => {}
        }
    }

    pub(crate) fn take(&mut self, function: &ObjectName) -> Account {
        let mut account = self.accounts.remove(function).unwrap_or_default();
        account.count_pods(&self.period, self.period.end);
        account
    }
}

impl Default for Account {
    fn default() -> Self {
        Self {
            cold_starts: 0,
            wakes: 0,
            waited: 0,
            failed: 0,
            pod_seconds: 0.0,
            slots: Box::new([Slot::default(); SLOTS]),
            pods: 0,
            counted_until: Time::ZERO,
            is_cold_start_counted: false,
        }
    }
}

impl Account {
    /// The same requests, with a pod from the beginning of the run to its end.
    pub(crate) fn never_asleep(&self, seconds: f64) -> Self {
        let slots = self.slots.map(|slot| Slot { awake: 1.0, has_cold_start: false, ..slot });
        Self { pod_seconds: seconds, slots: slots.into(), ..Self::default() }
    }

    fn count_pods(&mut self, period: &Range<Time>, now: Time) {
        let until = now.min(period.end);
        let since = std::mem::replace(&mut self.counted_until, until);
        if self.pods == 0 {
            return;
        }
        self.pod_seconds += f64::from(self.pods) * (until - since).as_secs_f64();
        let (from, to) = (position(period, since), position(period, until));
        for (index, slot) in
            self.slots.iter_mut().enumerate().take(to.ceil() as usize).skip(from as usize)
        {
            slot.awake += (to.min(index as f64 + 1.0) - from.max(index as f64)) as f32;
        }
    }
}

/// How many slots into the period a moment is.
fn position(period: &Range<Time>, at: Time) -> f64 {
    (at - period.start).as_secs_f64() / (period.end - period.start).as_secs_f64().max(1.0)
        * SLOTS as f64
}
