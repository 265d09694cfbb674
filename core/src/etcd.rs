//! The part of etcd's v3 API that the core speaks.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// A key or a value. In JSON it is a string where it can be.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "Spelling", into = "Spelling")]
pub struct Bytes(pub Vec<u8>);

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
}

impl Request {
    /// When to give up, and report [`Reply::Unknown`].
    pub fn timeout(&self) -> Duration {
        Duration::from_secs(if matches!(self, Self::Range { .. }) { 10 } else { 2 })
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
    /// A transaction's writes took effect at this revision.
    Committed(i64),
    /// A transaction's guard had changed, and is now this.
    Refused(Option<Entry>),
    /// It failed in this way. A transaction may have taken effect, or may yet.
    Unknown(String),
}
