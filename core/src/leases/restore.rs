//! Keeps a store that has been restored from a backup, or emptied, from releasing what a live client
//! holds. Its records are then older than what clients were told. A lease that has ended there may
//! have been created again since.
//!
//! The [store](super::store) notices when it is behind a revision that ebb has seen. A lone ebb that
//! was restarted along with the store has seen no revision, and cannot notice. So every new leader
//! also doubts the ends that it inherits, for one term.

use std::collections::BTreeMap;
use std::time::Duration;

use super::record::Record;
use super::table::{Ended, Holdings, Live, State, Table};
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
    /// Until this time, a lease that was loaded as ended causes no new deletion, because etcd may
    /// have been restored from a backup.
    doubts_until: Option<Time>,
    /// The same time for each such lease whose term was longer than the default.
    longer_doubts: BTreeMap<Name, Time>,
    /// When the first of those runs out.
    next_review: Option<Time>,
}

impl Restore {
    /// The table is about to be dropped, and it knows more than the store does.
    pub(super) fn remember(&mut self, clock: Time, table: &Table) {
        for (id, state) in table.after(None) {
            if let State::Live(live) = state {
                self.remembered.push((id.clone(), live, live.deadline - clock));
            }
        }
    }

    /// This comes before the keys are loaded. What is remembered counts only if no other process has led since.
    pub(super) fn take_over(
        &mut self,
        clock: Time,
        default_term: Duration,
        restored_at: Option<Time>,
        is_first_since_restore: bool,
        table: &mut Table,
    ) {
        let before = std::mem::replace(
            self,
            Self { at: restored_at, doubts_until: Some(clock + default_term), ..Self::default() },
        );
        if is_first_since_restore {
            for (id, live, left) in before.remembered {
                let deadline = clock + left.max(live.term());
                table.begin_or_end(&id, State::Live(Live { deadline, stored: None, ..live }), None);
            }
        }
    }

    /// A lease from before a restore gets a full term after it, and an end from before one releases nothing.
    pub(super) fn on_loaded(
        &mut self,
        clock: Time,
        table: &mut Table,
        id: &Name,
        record: Option<Record>,
    ) {
        if let Some(Record::Ended { ttl_seconds: Some(seconds), holding: false, .. }) = record {
            let until = clock + Duration::from_secs(seconds.get().into());
            if self.doubts_until < Some(until) {
                self.longer_doubts.insert(id.clone(), until);
                self.next_review = self.next_review.into_iter().chain([until]).min();
            }
        }
        let Some(restored) = self.at else { return };
        match (table.live(id), record) {
            (Some(live), _) => {
                let deadline = live.deadline.max(restored + live.term() + live.term() / 50);
                table.set(id, State::Live(Live { deadline, ..live }));
            }
            (_, Some(Record::Ended { ended_ms, .. } | Record::Kept { ended_ms, .. }))
                if Time::from(ended_ms) < restored =>
            {
                drop_end(table, id)
            }
            _ => {}
        }
    }

    /// Whether the lease's end may be older than an object that names the lease.
    pub(super) fn doubts_end(&self, table: &Table, id: &str) -> bool {
        (self.doubts_until.is_some() || self.longer_doubts.contains_key(id))
            && matches!(
                table.state(id),
                Some(State::Ended(Ended { holdings: Holdings::NoneBeforeTakeover, .. }))
            )
    }

    /// Stops doubting the ended leases whose clients have had a whole term to show themselves. This
    /// returns true when the default term has just passed. A lease with a longer term is marked as changed.
    pub(super) fn drop_expired_doubts(&mut self, clock: Time, table: &mut Table) -> bool {
        if self.next_review.is_some_and(|review| review <= clock) {
            self.longer_doubts
                .extract_if(.., |_, until| *until <= clock)
                .for_each(|(id, _)| table.mark_changed(&id));
            self.next_review = self.longer_doubts.values().min().copied();
        }
        self.doubts_until.take_if(|until| *until <= clock).is_some()
    }
}

/// A client renews a lease whose end is in doubt, and an object names that lease.
pub(super) fn disbelieve_end(env: &mut Env, table: &mut Table, id: &Name) {
    drop_end(table, id);
    env.report(Notice::DoingWithout(format!(
        "lease {id} has ended according to etcd, yet it has a new Function and a client that renews it; etcd may have been restored from a backup, so that end releases nothing"
    )));
}

/// A caller has ended the lease again, so there is no more doubt about it.
pub(super) fn confirm_end(table: &mut Table, id: &Name) {
    if let Some(State::Ended(ended @ Ended { holdings: Holdings::NoneBeforeTakeover, .. })) =
        table.state(id)
    {
        table.set(id, State::Ended(Ended { holdings: Holdings::None, ..ended }));
        table.mark_changed(id);
    }
}

fn drop_end(table: &mut Table, id: &Name) {
    table.set(id, State::Forgetting);
    table.write_soon(id);
    table.mark_changed(id);
}
