//! Keeps a store that has been restored from a backup, or emptied, from releasing what a live client
//! holds. Its records are then older than what clients were told: a lease that has ended there may
//! have been created again since.
//!
//! The [fence](super::fence) notices when the store is behind a revision that ebb has seen, and marks
//! the leader key. A lone ebb that was restarted along with the store has seen none, so every new
//! leader is also wary of the ends that it inherits.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Leases;
use super::record::Record;
use super::table::{Holdings, Live, State};
use crate::api::Name;
use crate::base::Env;
use crate::{Notice, Time};

/// All times here are on the lease clock.
#[derive(Default)]
pub(super) struct Restore {
    /// When the store was last found to have gone back.
    pub(super) at: Option<Time>,
    /// The leases that were live when this process found that, each with the time that it had left.
    remembered: Vec<(Name, Live, Duration)>,
    /// Until then, an inherited end releases only what it was already releasing.
    wary_until: Option<Time>,
    /// The same for each inherited end of a lease whose term was longer than the default.
    wary_for_longer: BTreeMap<Name, Time>,
    /// When the first of those runs out.
    next_review: Option<Time>,
}

impl Restore {
    /// Returns whether it has just ceased to be wary of most ends. Single ones are added to `changed`.
    pub(super) fn relax(&mut self, clock: Time, changed: &mut Vec<Name>) -> bool {
        if self.next_review.is_some_and(|review| review <= clock) {
            let over = self.wary_for_longer.extract_if(.., |_, until| *until <= clock);
            changed.extend(over.map(|(id, _)| id));
            self.next_review = self.wary_for_longer.values().min().copied();
        }
        self.wary_until.take_if(|until| *until <= clock).is_some()
    }
}

impl Leases {
    /// The table is about to be dropped, and knows more than the store does.
    pub(super) fn remember_live_leases(&mut self) {
        for (id, state) in self.table.after(None) {
            if let State::Live(live) = state {
                self.restore.remembered.push((id.clone(), live, live.deadline - self.clock));
            }
        }
    }

    /// Comes before the keys are loaded. What is remembered counts only if no other process has led since.
    pub(super) fn take_over_from(&mut self, restored: Option<Time>, is_first_since_restore: bool) {
        let remembered = std::mem::take(&mut self.restore.remembered);
        let wary_until = Some(self.clock + self.config.term);
        self.restore = Restore { at: restored, wary_until, ..Restore::default() };
        if !is_first_since_restore {
            return;
        }
        for (id, live, left) in remembered {
            let deadline = self.clock + left.max(live.term());
            self.table.turn(&id, State::Live(Live { deadline, stored: None, ..live }), None);
        }
    }

    /// Follows the loading of one key. A lease from before a restore gets a full term after it, and
    /// an end from before one releases nothing.
    pub(super) fn allow_for_restore(&mut self, id: &Name, record: Option<Record>) {
        if let Some(Record::Ended { ttl_seconds: Some(seconds), holding: false, .. }) = record {
            let until = self.clock + Duration::from_secs(seconds.get().into());
            if self.restore.wary_until < Some(until) {
                self.restore.wary_for_longer.insert(id.clone(), until);
                self.restore.next_review =
                    self.restore.next_review.into_iter().chain([until]).min();
            }
        }
        let Some(restored) = self.restore.at else { return };
        match (self.table.state(id), record) {
            (Some(State::Live(live)), _) => {
                let deadline = live.deadline.max(restored + live.term() + live.term() / 50);
                self.table.set(id, State::Live(Live { deadline, ..live }));
            }
            (_, Some(Record::Ended { ended_ms, .. })) if Time::from(ended_ms) < restored => {
                self.drop_end(id)
            }
            _ => {}
        }
    }

    /// Whether the lease's end may be older than a Function that names it.
    pub(super) fn doubts_end(&self, id: &str) -> bool {
        (self.restore.wary_until.is_some() || self.restore.wary_for_longer.contains_key(id))
            && matches!(
                self.table.state(id),
                Some(State::Ended { holdings: Holdings::NoneBeforeTakeover, .. })
            )
    }

    /// A client renews a lease whose end is in doubt, and a Function names it.
    pub(super) fn disbelieve_end(&mut self, env: &mut Env, id: &Name) {
        self.drop_end(id);
        env.report(Notice::DoingWithout(format!(
            "lease {id} has ended according to etcd, yet it has a new Function and a client that renews it; etcd may have been restored from a backup, so that end releases nothing"
        )));
    }

    /// Keeps on record whether an ended lease still has Functions. A successor then knows whether
    /// one that it finds is an old one, which it may delete at once.
    pub(crate) fn note_holdings(&mut self, id: &Name, holds_any: bool) {
        let Some(State::Ended { forget_at, seconds, killing, holdings }) = self.table.state(id)
        else {
            return;
        };
        if !self.doubts_end(id) && holds_any != (holdings == Holdings::Some) {
            self.table
                .set(id, State::Ended { forget_at, seconds, killing, holdings: holds_any.into() });
            self.table.write_soon(id);
        }
    }

    /// A caller has ended the lease again, so there is no more doubt about it.
    pub(super) fn confirm_end(&mut self, id: &Name) {
        if let Some(State::Ended {
            forget_at,
            seconds,
            killing,
            holdings: Holdings::NoneBeforeTakeover,
        }) = self.table.state(id)
        {
            self.table
                .set(id, State::Ended { forget_at, seconds, killing, holdings: Holdings::None });
            self.changed.push(id.clone());
        }
    }

    fn drop_end(&mut self, id: &Name) {
        self.table.set(id, State::Forgetting);
        self.table.write_soon(id);
        self.changed.push(id.clone());
    }
}
