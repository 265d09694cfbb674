//! The annotation `ebb/history`, in which what has been learnt outlasts the process.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::gaps::Gaps;

/// It stands on the object that has the replica count.
pub(crate) const HISTORY: &str = "ebb/history";

const FORMAT: u32 = 1;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct History {
    version: u32,
    pub(super) gaps: Gaps,
    /// In Unix seconds.
    pub(super) last_use: Option<i64>,
    /// How long a wake takes.
    pub(super) start_seconds: Option<u32>,
}

impl History {
    pub(super) fn new(gaps: Gaps, last_use: Option<i64>, start_seconds: Option<u32>) -> Self {
        Self { version: FORMAT, gaps, last_use, start_seconds }
    }

    /// A damaged one, or one of a later format, gives `None`. The learning then begins again.
    pub(super) fn read(text: &str) -> Option<Self> {
        let history = serde_json::from_str::<Self>(text).ok()?;
        (history.version == FORMAT && history.gaps.is_sound()).then_some(history)
    }

    pub(super) fn text(&self) -> String {
        json!(self).to_string()
    }
}
