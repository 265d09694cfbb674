//! Pages through the keys in etcd that begin with a folder's name.
//!
//! For each page etcd visits every key of the range, whatever the limit is. Asking each time for all
//! the remaining keys would take quadratic time. So each range covers only the keys that begin with
//! the prefix which the keys of the last full page had in common.

use crate::etcd::{Bytes, Entry, range_under};

pub(crate) struct Cursor {
    folder: Vec<u8>,
    start: Bytes,
    /// What the keys of the next range begin with.
    stem: Vec<u8>,
    /// How many ranges in a row have not filled a page.
    misses: u32,
}

impl Cursor {
    pub(crate) fn under(folder: &str) -> Self {
        let start = range_under(folder).0;
        Self { folder: start.0.clone(), stem: start.0.clone(), start, misses: 0 }
    }

    /// The start and the end to ask for next.
    pub(crate) fn range(&self) -> (Bytes, Bytes) {
        let last = self.stem.iter().rposition(|&byte| byte < u8::MAX).expect("it has a slash");
        (self.start.clone(), Bytes([&self.stem[..last], &[self.stem[last] + 1]].concat()))
    }

    /// Handles the reply for that range. Returns whether there is another to ask for.
    pub(crate) fn advance(&mut self, entries: &[Entry], more: bool) -> bool {
        match entries.first().zip(entries.last()) {
            Some((first, last)) if more => {
                let shared = first.key.0.iter().zip(&last.key.0).take_while(|(a, b)| a == b);
                let stem = &last.key.0[..shared.count()];
                if entries.len() > 1 && stem.starts_with(&self.folder) {
                    self.stem = stem.to_vec();
                }
                self.start = last.key.next();
                self.misses = 0;
            }
            _ if self.stem == self.folder => return false,
            _ => {
                self.start = self.range().1;
                let shorter = self.stem.len().saturating_sub(1 << (self.misses / 2));
                self.stem.truncate(shorter.max(self.folder.len()));
                self.misses += 1;
            }
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    /// Checks that it gets each key once. Returns how many keys etcd visited, and in how many requests.
    fn read(names: impl Iterator<Item = Vec<u8>>, limit: usize) -> (usize, usize) {
        let wanted = BTreeSet::from_iter(names.map(|name| Bytes([&b"f/"[..], &name].concat())));
        let neighbours = ["f", "f.", "f0", "g"].map(|key| key.to_owned().into());
        let mut keys = Vec::from_iter(wanted.iter().cloned().chain(neighbours));
        keys.sort();
        let mut cursor = Cursor::under("f");
        let mut got = Vec::new();
        let mut visits = 0;
        let mut requests = 0;
        loop {
            let (start, end) = cursor.range();
            let range =
                &keys[keys.partition_point(|it| *it < start)..keys.partition_point(|it| *it < end)];
            let page =
                range.iter().take(limit).map(|key| Entry::new(key.clone(), Bytes::default(), 1));
            let page = Vec::from_iter(page);
            visits += range.len();
            requests += 1;
            got.extend(page.iter().map(|entry| entry.key.clone()));
            if !cursor.advance(&page, range.len() > limit) {
                assert!(got.iter().eq(&wanted));
                return (visits, requests);
            }
        }
    }

    #[test]
    fn any_keys_are_each_read_once_and_in_order() {
        for seed in 0..2000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let count = random.usize(..80);
            let limit = random.usize(1..6);
            let mut name = || {
                Vec::from_iter(
                    (0..random.usize(..6)).map(|_| [0, b'/', b'0', 254, 255][random.usize(..5)]),
                )
            };
            read((0..count).map(|_| name()), limit);
        }
    }

    #[test]
    fn a_folder_that_fits_a_page_takes_one_request() {
        assert_eq!(read((0..100).map(|it| vec![it]), 100), (100, 1));
    }

    #[test]
    fn etcd_visits_each_key_of_five_hundred_pages_a_few_times_and_not_hundreds() {
        let numbered = |number: u64| format!("client-{number}");
        let scattered =
            |number: u64| format!("{:016x}", number.wrapping_mul(0x9e37_79b9_7f4a_7c15));
        let grouped = |number: u64| format!("{}/{}/{number}", number % 70, "long".repeat(40));
        for name in [numbered, scattered, grouped] {
            let (visits, requests) = read((0..100_000).map(|it| name(it).into_bytes()), 200);
            assert!(visits < 60 * 100_000 && requests < 2_000, "{}: {visits}, {requests}", name(0));
        }
    }
}
