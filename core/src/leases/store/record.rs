//! The keys and values that are stored. docs/reference/leases.md describes the format.

use std::num::NonZeroU32;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::api::Name;
use crate::base::Cursor;
use crate::etcd::Bytes;
use crate::{LeaseOptions, Time, is_default};

const FORMAT: u32 = 1;

pub(crate) fn leader_key(prefix: &str) -> String {
    format!("{prefix}/leader")
}

pub(crate) fn lease_key(prefix: &str, id: &str) -> Bytes {
    format!("{prefix}/leases/{id}").into()
}

pub(crate) fn lease_id<'a>(prefix: &str, key: &'a Bytes) -> &'a [u8] {
    key.0.get(prefix.len() + "/leases/".len()..).unwrap_or_default()
}

pub(crate) fn all_leases(prefix: &str) -> Cursor {
    Cursor::under(&format!("{prefix}/leases"))
}

/// The value of `<prefix>/leases/<id>`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub(crate) enum Record {
    /// No acknowledged deadline of the lease is later than its ceiling.
    Live {
        ttl_seconds: NonZeroU32,
        ceiling_ms: Millis,
        nonce: u64,
        /// Its renewals come through a bridge.
        #[serde(rename = "job", default, skip_serializing_if = "is_default")]
        is_bridged: bool,
        #[serde(default, skip_serializing_if = "is_default")]
        since: Since,
        #[serde(flatten)]
        options: LeaseOptions,
    },
    /// It has ended, but nothing is released until a record of [`Self::Ended`] has replaced this one.
    Kept { ended_ms: Millis, until_ms: Millis },
    Ended {
        ended_ms: Millis,
        /// The term that it had. A lease that follows it under the same id is likely to have that too.
        #[serde(default, skip_serializing_if = "is_default")]
        ttl_seconds: Option<NonZeroU32>,
        /// The bridge has yet to confirm that it has released what the lease held.
        #[serde(rename = "killing", default, skip_serializing_if = "is_default")]
        awaits_bridge: bool,
        /// Some of the objects that it held have yet to be deleted.
        #[serde(default, skip_serializing_if = "is_default")]
        holding: bool,
        #[serde(default, skip_serializing_if = "is_default")]
        since: Since,
    },
}

/// The revision at which a lease began or ended, which tells older events from newer ones. `None`
/// stands for that of the write that stores it.
pub(crate) type Since = Option<i64>;

/// The value of `<prefix>/leader`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Leader {
    /// This is `None` once the leader has resigned.
    pub(crate) holder: Option<Name>,
    pub(crate) clock_ms: Millis,
    #[serde(flatten)]
    pub(crate) direct: Heard,
    #[serde(rename = "jobs", default, skip_serializing_if = "is_default")]
    pub(crate) bridged: Heard,
    #[serde(flatten)]
    pub(crate) bridge: Checkpoint,
    /// When the store was last found to have gone back.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) restored_ms: Option<Millis>,
    /// The leader has resigned because no lease needs the clock. Nobody takes over until that changes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) idle: bool,
}

/// Takes the place of the [`Leader`] while a store's leases are being moved, and in the store that they have left.
/// Its fields are nested, so that a release which knows nothing of moves cannot read it, and serves no lease.
#[derive(Serialize, Deserialize)]
pub(crate) struct Closed {
    pub(crate) closed: Leader,
}

/// What a bridge keeps from one leader to the next.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Checkpoint {
    /// The revision of the other system's own list of clients that has been imported.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) imported: i64,
    /// When the other system may last have kept the leases itself.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) yielded_ms: Option<Millis>,
}

/// When a lease was last renewed through one channel, and when the last silence on that channel ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Heard {
    pub(crate) heard_ms: Millis,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) resumed_ms: Option<Millis>,
}

/// A reading of the lease clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Millis(u64);

impl From<Time> for Millis {
    fn from(time: Time) -> Self {
        Self(u64::try_from((time - Time::ZERO).as_millis()).unwrap_or(u64::MAX))
    }
}

impl From<Millis> for Time {
    fn from(Millis(millis): Millis) -> Self {
        Self::ZERO + Duration::from_millis(millis)
    }
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    v: u32,
    #[serde(flatten)]
    value: T,
}

pub(crate) fn encode(value: &impl Serialize) -> Bytes {
    serde_json::to_string(&Versioned { v: FORMAT, value }).expect("a record serialises").into()
}

/// This returns `None` if the value is damaged, or of another version.
pub(crate) fn decode<T: DeserializeOwned>(Bytes(bytes): &Bytes) -> Option<T> {
    serde_json::from_slice::<Versioned<T>>(bytes)
        .ok()
        .filter(|stored| stored.v == FORMAT)
        .map(|stored| stored.value)
}

pub(crate) fn leader_even_if_closed(value: &Bytes) -> Option<Leader> {
    decode(value).or_else(|| Some(decode::<Closed>(value)?.closed))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_forms_of_version_1_read_and_write_unchanged() {
        for text in [
            r#"{"v":1,"state":"live","ttlSeconds":30,"ceilingMs":61000,"nonce":7}"#,
            r#"{"v":1,"state":"ended","endedMs":5}"#,
            r#"{"v":1,"state":"live","ttlSeconds":30,"ceilingMs":61000,"nonce":7,"job":true,"since":4}"#,
            r#"{"v":1,"state":"ended","endedMs":5,"killing":true,"since":4}"#,
            r#"{"v":1,"state":"ended","endedMs":5,"ttlSeconds":30,"holding":true}"#,
            r#"{"v":1,"state":"live","ttlSeconds":30,"ceilingMs":61000,"nonce":7,"keepSeconds":9,"renewOnUse":true}"#,
            r#"{"v":1,"state":"kept","endedMs":5,"untilMs":9}"#,
        ] {
            let stored = Bytes::from(text.to_owned());
            assert_eq!(encode(&decode::<Record>(&stored).unwrap()), stored);
        }
        for text in [
            r#"{"v":1,"holder":"ab","clockMs":9,"heardMs":8}"#,
            r#"{"v":1,"holder":"ab","clockMs":9,"heardMs":8,"restoredMs":3}"#,
            r#"{"v":1,"holder":"ab","clockMs":9,"heardMs":8,"resumedMs":7,"jobs":{"heardMs":6},"imported":3,"yieldedMs":2}"#,
        ] {
            let stored = Bytes::from(text.to_owned());
            assert_eq!(encode(&decode::<Leader>(&stored).unwrap()), stored);
        }
    }

    #[test]
    fn a_newer_or_damaged_record_is_not_guessed_at() {
        for text in [
            r#"{"v":2,"state":"ended","endedMs":5}"#,
            r#"{"state":"ended","endedMs":5}"#,
            r#"{"v":1,"state":"live"}"#,
            r#"{"v":1,"state":"live","ttlSeconds":0,"ceilingMs":61000,"nonce":7}"#,
            "",
        ] {
            assert_eq!(decode::<Record>(&text.to_owned().into()), None, "{text}");
        }
    }
}
