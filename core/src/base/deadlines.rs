//! An ordered set of deadlines, with one at most for each key.

use std::borrow::Borrow;
use std::collections::{BTreeMap, BTreeSet};

use crate::Time;

/// Keys that are due together come in their own order.
pub(crate) struct Deadlines<K> {
    queue: BTreeSet<(Time, K)>,
    by_key: BTreeMap<K, Time>,
}

impl<K> Default for Deadlines<K> {
    fn default() -> Self {
        Self { queue: BTreeSet::new(), by_key: BTreeMap::new() }
    }
}

impl<K: Clone + Ord> Deadlines<K> {
    pub(crate) fn set(&mut self, key: impl Borrow<K>, deadline: Option<Time>) {
        let key = key.borrow();
        let previous = match deadline {
            Some(deadline) => self.by_key.insert(key.clone(), deadline),
            None => self.by_key.remove(key),
        };
        if previous == deadline {
            return;
        }
        if let Some(previous) = previous {
            self.queue.remove(&(previous, key.clone()));
        }
        if let Some(deadline) = deadline {
            self.queue.insert((deadline, key.clone()));
        }
    }

    pub(crate) fn next(&self) -> Option<Time> {
        self.queue.first().map(|&(deadline, _)| deadline)
    }

    pub(crate) fn pop_due(&mut self, now: Time) -> Option<K> {
        if self.next()? > now {
            return None;
        }
        let (_, key) = self.queue.pop_first()?;
        self.by_key.remove(&key);
        Some(key)
    }
}
