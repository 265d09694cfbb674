//! The part of etcd's v3 API that the core speaks.

use serde::{Deserialize, Serialize};
use std::time::Duration;

/// A key or a value. In JSON it is a string where it can be.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "Spelling", into = "Spelling")]
pub struct Bytes(pub Vec<u8>);

impl Bytes {
    /// The first key that sorts after this one.
    pub(crate) fn next(&self) -> Self {
        Self([&self.0[..], &[0]].concat())
    }
}

/// The range of the keys that begin with `folder` and a slash.
pub(crate) fn range_under(folder: &str) -> (Bytes, Bytes) {
    // `0` follows `/`.
    (format!("{folder}/").into(), format!("{folder}0").into())
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Spelling {
    Text(String),
    Raw(Vec<u8>),
}

impl From<Spelling> for Bytes {
    fn from(spelling: Spelling) -> Self {
        match spelling {
            Spelling::Text(text) => text.into(),
            Spelling::Raw(bytes) => Self(bytes),
        }
    }
}

impl From<Bytes> for Spelling {
    fn from(Bytes(bytes): Bytes) -> Self {
        String::from_utf8(bytes).map_or_else(|error| Self::Raw(error.into_bytes()), Self::Text)
    }
}

impl From<String> for Bytes {
    fn from(text: String) -> Self {
        Self(text.into_bytes())
    }
}

/// A stored key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Entry {
    /// Its name.
    pub key: Bytes,
    /// Its value.
    pub value: Bytes,
    /// The revision of its last change.
    pub revision: i64,
}

impl Entry {
    /// Puts an entry together.
    pub fn new(key: Bytes, value: Bytes, revision: i64) -> Self {
        Self { key, value, revision }
    }
}

/// What a watch delivers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Change {
    /// A key was written.
    Put(Entry),
    /// A key was deleted at this revision.
    Deleted(Bytes, i64),
}

/// One request to etcd.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's line explains its fields")]
pub enum Request {
    /// A linearizable read of at most `limit` keys from `start` up to `end`, which is left out.
    Range { start: Bytes, end: Bytes, limit: u32 },
    /// If `guard` was last changed at `revision` (0: is absent), puts each key that has a value and
    /// deletes each that has none. Otherwise reads `guard`.
    Transaction { guard: Bytes, revision: i64, writes: Vec<(Bytes, Option<Bytes>)> },
    /// A transaction that also deletes each `consumed` key that is still at the revision beside it.
    Consuming {
        guard: Bytes,
        revision: i64,
        writes: Vec<(Bytes, Option<Bytes>)>,
        consumed: Vec<(Bytes, i64)>,
    },
    /// A range as it stood at `revision` (0: now). Gets a [`Reply::Page`].
    List { start: Bytes, end: Bytes, limit: u32, revision: i64 },
    /// A linearizable read of the key of a range that was changed last, without its value.
    Newest { start: Bytes, end: Bytes },
    /// Gets [`Reply::Changes`] for all that follows the revision `after`, and at last [`Reply::Unknown`].
    Watch { start: Bytes, end: Bytes, after: i64 },
}

impl Request {
    /// When to give up, and report [`Reply::Unknown`]. A watch that has opened by then has no limit.
    pub fn timeout(&self) -> Duration {
        let writes = matches!(self, Self::Transaction { .. } | Self::Consuming { .. });
        Duration::from_secs(if writes { 2 } else { 10 })
    }

    /// A linearizable read of one key.
    pub(crate) fn get(key: &str) -> Self {
        Self::Range {
            start: key.to_owned().into(),
            end: Bytes::from(key.to_owned()).next(),
            limit: 1,
        }
    }
}

/// How a [`Request`] ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's line explains its fields")]
pub enum Reply {
    /// The keys of a range, in order, and whether there are more.
    Range { entries: Vec<Entry>, more: bool },
    /// The same, and the revision that etcd has reached.
    Page { entries: Vec<Entry>, more: bool, revision: i64 },
    /// What a watch has seen, in order. More may follow.
    Changes(Vec<Change>),
    /// A transaction's writes took effect at this revision.
    Committed(i64),
    /// A transaction's guard had changed, and is now this.
    Refused(Option<Entry>),
    /// It failed in this way. A transaction may have taken effect, or may yet.
    Unknown(String),
}
