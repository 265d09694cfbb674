//! The annotation in which a Deployment keeps the last revision that served before an update.
//! docs/reference/functions.md describes its format.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::api::Labels;
use crate::base::digest;
use crate::sources::fission::packed::Packed;
use crate::{Cause, Reason};

pub(crate) const REVISIONS: &str = "ebb/revisions";
const FORMAT: u32 = 1;
/// All of an object's annotations together may have 256 KiB.
const BYTES_MAX: usize = 100 << 10;

#[derive(Clone)]
pub(in crate::sources::fission) struct Revisions {
    /// A [`Previous`].
    pub(in crate::sources::fission) previous: Packed,
    /// A digest of its pod template.
    pub(in crate::sources::fission) template: u64,
    /// Its pods speak HTTP/2 alone.
    pub(in crate::sources::fission) h2c: bool,
    /// The update that followed it has yet to serve.
    pub(in crate::sources::fission) on_trial: bool,
    pub(in crate::sources::fission) failure: Option<Failure>,
}

/// A revision that served.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(in crate::sources::fission) struct Previous {
    pub(in crate::sources::fission) generation: Option<u64>,
    /// The Deployment's pod template, and the `shape` of `ebb/applied` that goes with it.
    pub(in crate::sources::fission) template: Value,
    pub(in crate::sources::fission) shape: Option<String>,
    /// The Function's fields that it was made from, for `ebb rollback`. Null if ebb never saw them.
    pub(in crate::sources::fission) spec: Value,
    /// The Function had `ebb/protocol: h2c`.
    pub(in crate::sources::fission) h2c: bool,
}

/// Why an update does not serve. It holds until the Function, or a Secret or ConfigMap of it, changes.
#[derive(Clone, Serialize, Deserialize)]
pub(in crate::sources::fission) struct Failure {
    pub(in crate::sources::fission) generation: u64,
    /// The sum of the versions of those Secrets and ConfigMaps.
    pub(in crate::sources::fission) references: Option<String>,
    #[serde(flatten)]
    pub(in crate::sources::fission) cause: Cause,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Stored {
    v: u32,
    previous: Previous,
    on_trial: bool,
    failure: Option<Failure>,
}

impl Revisions {
    /// `None` if there is none, or it is damaged or of a newer version.
    pub(in crate::sources::fission) fn read(annotations: &Labels) -> Option<Self> {
        let stored: Stored = serde_json::from_str(annotations.get(REVISIONS)?).ok()?;
        if stored.v != FORMAT || !stored.previous.template.is_object() {
            return None;
        }
        Some(Self {
            on_trial: stored.on_trial,
            failure: stored.failure,
            ..Self::before_update(&stored.previous)
        })
    }

    pub(in crate::sources::fission) fn before_update(previous: &Previous) -> Self {
        Self {
            previous: Packed::new(previous),
            template: digest(&previous.template),
            h2c: previous.h2c,
            on_trial: true,
            failure: None,
        }
    }

    pub(in crate::sources::fission) fn previous(&self) -> Previous {
        serde_json::from_value(self.previous.unpack()).unwrap_or_default()
    }

    /// `None` if it is too large to be kept.
    pub(in crate::sources::fission) fn encode(&self) -> Option<String> {
        let stored = json!({"v": FORMAT, "previous": self.previous.unpack(), "onTrial": self.on_trial, "failure": self.failure});
        Some(stored.to_string()).filter(|text| text.len() <= BYTES_MAX)
    }
}

impl Failure {
    /// Whether the update can be tried again beside a pod that serves. One that crashes or does not
    /// listen may count as ready all the same, and Kubernetes would then remove the sound pod.
    pub(in crate::sources::fission) fn is_safe_to_retry(&self) -> bool {
        !matches!(self.cause.reason, Reason::CrashLoop | Reason::NotListening)
    }
}
