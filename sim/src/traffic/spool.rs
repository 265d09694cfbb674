//! Sorts any number of requests by time, in bounded memory.
//!
//! A log is not in order: a request is written when it ends, and rotated files overlap. So the requests are
//! sorted in batches, which are written to one temporary file and merged when they are read.

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use itertools::Itertools;

/// It does not depend on the number of cores, so that no result does.
pub(crate) const SHARDS: usize = 64;

const RECORDS_PER_BATCH: usize = if cfg!(test) { 1_000 } else { 1 << 20 };
const RECORD_BYTES: usize = 16;
const BYTES_PER_READ: u64 = 4096;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Record {
    pub(super) unix_millis: i64,
    pub(super) workload: u32,
    pub(super) lasting_millis: Option<u32>,
}

pub(super) struct Spool {
    file: Mutex<File>,
    batch: Vec<Record>,
    /// For each shard, the sorted stretches of the file.
    stretches: Vec<Vec<Range<u64>>>,
    length: u64,
}

impl Spool {
    pub(super) fn new() -> io::Result<Self> {
        let file = Mutex::new(tempfile::tempfile()?);
        Ok(Self { file, batch: Vec::new(), stretches: vec![Vec::new(); SHARDS], length: 0 })
    }

    pub(super) fn push(&mut self, record: Record) -> io::Result<()> {
        self.batch.push(record);
        if self.batch.len() == RECORDS_PER_BATCH { self.flush() } else { Ok(()) }
    }

    pub(super) fn flush(&mut self) -> io::Result<()> {
        let mut batch = std::mem::take(&mut self.batch);
        batch.sort_unstable_by_key(|record| (record.shard(), *record));
        let mut file = BufWriter::new(self.file.get_mut().unwrap_or_else(PoisonError::into_inner));
        for records in batch.chunk_by(|left, right| left.shard() == right.shard()) {
            records.iter().try_for_each(|record| file.write_all(&record.encode()))?;
            let end = self.length + (records.len() * RECORD_BYTES) as u64;
            self.stretches[records[0].shard()].push(self.length..end);
            self.length = end;
        }
        file.flush()
    }

    pub(super) fn read(&self, shards: Range<usize>) -> impl Iterator<Item = io::Result<Record>> {
        let stretches = self.stretches[shards].iter().flatten().map(|stretch| {
            let starts = stretch.clone().step_by(BYTES_PER_READ as usize);
            starts
                .map(|start| self.read_at(start..stretch.end.min(start + BYTES_PER_READ)))
                .flatten_ok()
        });
        // An error sorts first.
        stretches.kmerge_by(|left, right| left.as_ref().ok() < right.as_ref().ok())
    }

    fn read_at(&self, range: Range<u64>) -> io::Result<Vec<Record>> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        file.seek(SeekFrom::Start(range.start))?;
        file.read_exact(&mut bytes)?;
        Ok(bytes.as_chunks().0.iter().copied().map(Record::decode).collect())
    }
}

impl Record {
    fn shard(self) -> usize {
        self.workload as usize % SHARDS
    }

    fn encode(self) -> [u8; RECORD_BYTES] {
        let lasting = self.lasting_millis.map_or(0, |millis| millis.saturating_add(1));
        let time = u128::from(self.unix_millis.cast_unsigned());
        (time << 64 | u128::from(self.workload) << 32 | u128::from(lasting)).to_le_bytes()
    }

    fn decode(bytes: [u8; RECORD_BYTES]) -> Self {
        let bits = u128::from_le_bytes(bytes);
        Self {
            unix_millis: (bits >> 64) as i64,
            workload: (bits >> 32) as u32,
            lasting_millis: (bits as u32).checked_sub(1),
        }
    }
}
