//! Converts between the core's values and etcd's gRPC messages.

use ebb_core::etcd::{Bytes, Change, Entry, Reply};
use tonic::{Code, Status};

use super::messages::{
    Compare, Event, KeyValue, Operation, Put, Range, TARGET_MOD_REVISION, Transaction,
    TransactionReply, WatchReply,
};

pub(super) fn entry(stored: KeyValue) -> Entry {
    Entry::new(Bytes(stored.key), Bytes(stored.value), stored.mod_revision)
}

pub(super) fn range(Bytes(key): Bytes, Bytes(range_end): Bytes, limit: u32) -> Range {
    Range { key, range_end, limit: limit.into(), ..Range::default() }
}

pub(super) fn transaction(
    guard: Bytes,
    revision: i64,
    writes: Vec<(Bytes, Option<Bytes>)>,
    consumed: Vec<(Bytes, i64)>,
) -> Transaction {
    let only = |Bytes(key)| Some(Range { key, ..Range::default() });
    let is_at = |Bytes(key), revision| {
        vec![Compare { target: TARGET_MOD_REVISION, key, mod_revision: Some(revision) }]
    };
    let write = |(key, value): (Bytes, _)| match value {
        Some(Bytes(value)) => {
            Operation { put: Some(Put { key: key.0, value }), ..Operation::default() }
        }
        None => Operation { delete: only(key), ..Operation::default() },
    };
    let consume = |(key, revision): (Bytes, _)| {
        let compare = is_at(key.clone(), revision);
        let success = vec![write((key, None))];
        let transaction = Some(Transaction { compare, success, failure: Vec::new() });
        Operation { transaction, ..Operation::default() }
    };
    Transaction {
        compare: is_at(guard.clone(), revision),
        success: writes.into_iter().map(write).chain(consumed.into_iter().map(consume)).collect(),
        failure: vec![Operation { range: only(guard), ..Operation::default() }],
    }
}

pub(super) fn outcome(reply: TransactionReply) -> Reply {
    let mut found =
        reply.responses.into_iter().filter_map(|reply| reply.range).flat_map(|range| range.kvs);
    match reply.header {
        Some(header) if reply.succeeded => Reply::Committed(header.revision),
        _ => Reply::Refused(found.next().map(entry)),
    }
}

pub(super) fn changes(reply: WatchReply) -> Result<Vec<Change>, Status> {
    let change = |event: Event| {
        let entry = entry(event.kv?);
        Some(if event.deleted {
            Change::Deleted(entry.key, entry.revision)
        } else {
            Change::Put(entry)
        })
    };
    if reply.compact_revision > 0 {
        Err(Status::new(Code::OutOfRange, "the watch's place has been compacted"))
    } else if reply.canceled {
        // This is how a watch is told that its token or its user is no good.
        Err(Status::permission_denied(reply.cancel_reason))
    } else {
        Ok(reply.events.into_iter().filter_map(change).collect())
    }
}
