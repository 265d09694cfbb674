//! etcd's keys, and as much of their history as has not been compacted.

use std::collections::BTreeMap;
use std::ops::Range;

use ebb_core::etcd::{Bytes, Change, Entry};

#[derive(Clone)]
pub(in crate::world) struct Store {
    keys: BTreeMap<Bytes, Entry>,
    pub(super) revision: i64,
    /// Each change with what it replaced. Nobody looks back at ebb's own keys, so they are left out.
    history: Vec<(Change, Option<Entry>)>,
    compacted: i64,
}

impl Default for Store {
    fn default() -> Self {
        Self { keys: BTreeMap::new(), revision: 1, history: Vec::new(), compacted: 0 }
    }
}

impl Store {
    pub(super) fn get(&self, key: &Bytes) -> Option<&Entry> {
        self.keys.get(key)
    }

    pub(super) fn revision_of(&self, key: &Bytes) -> i64 {
        self.get(key).map_or(0, |entry| entry.revision)
    }

    pub(super) fn range(&self, range: Range<Bytes>) -> impl Iterator<Item = &Entry> {
        self.keys.range(range).map(|(_, entry)| entry)
    }

    /// `None` if that revision has been compacted.
    pub(super) fn range_at(&self, range: Range<Bytes>, revision: i64) -> Option<Vec<Entry>> {
        let mut keys: BTreeMap<_, _> = self.range(range.clone()).map(|it| (&it.key, it)).collect();
        for (change, before) in self.since(&range, revision)?.rev() {
            match before {
                Some(before) => keys.insert(&before.key, before),
                None => keys.remove(place(change).0),
            };
        }
        Some(keys.into_values().cloned().collect())
    }

    pub(super) fn changes_since(&self, range: &Range<Bytes>, revision: i64) -> Option<Vec<Change>> {
        Some(self.since(range, revision)?.map(|(change, _)| change.clone()).collect())
    }

    /// Returns whether there is anything in it for watches.
    pub(super) fn write(&mut self, writes: &[(Bytes, Option<Bytes>)]) -> bool {
        self.revision += 1;
        let length = self.history.len();
        for (key, value) in writes {
            let entry = value.clone().map(|value| Entry::new(key.clone(), value, self.revision));
            let before = match &entry {
                Some(entry) => self.keys.insert(key.clone(), entry.clone()),
                None => self.keys.remove(key),
            };
            if !key.0.starts_with(b"/ebb/") {
                let change =
                    entry.map_or_else(|| Change::Deleted(key.clone(), self.revision), Change::Put);
                self.history.push((change, before));
            }
        }
        self.history.len() > length
    }

    pub(super) fn compact(&mut self) {
        self.compacted = self.revision;
        self.history = Vec::new();
    }

    fn since(
        &self,
        range: &Range<Bytes>,
        revision: i64,
    ) -> Option<impl DoubleEndedIterator<Item = &(Change, Option<Entry>)>> {
        let later =
            &self.history[self.history.partition_point(|(it, _)| place(it).1 <= revision)..];
        let range = range.clone();
        (revision >= self.compacted)
            .then(|| later.iter().filter(move |(it, _)| range.contains(place(it).0)))
    }
}

fn place(change: &Change) -> (&Bytes, i64) {
    match change {
        Change::Put(entry) => (&entry.key, entry.revision),
        Change::Deleted(key, revision) => (key, *revision),
        other => unreachable!("the model makes no {other:?}"),
    }
}
