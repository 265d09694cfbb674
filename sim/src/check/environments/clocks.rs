//! Knows what time each process of ebb's takes it to be, and so whether a workload is within its hours.

use std::collections::BTreeMap;
use std::time::Duration;

use ebb_core::{Input, Time};
use jiff::Timestamp;

use crate::check::allowance::drift;
use crate::model::Model;
use crate::model::fact::Fact;
use crate::model::members::Member;

/// A process is told the time in whole seconds.
const ROUNDING: Duration = Duration::from_secs(2);

/// What each process was last told that the time is, and when.
#[derive(Default)]
pub(super) struct Clocks(BTreeMap<u32, (Timestamp, Time)>);

/// Whether its annotations keep a workload awake.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kept {
    No,
    /// The clock is too near the edge of its hours to tell.
    Perhaps,
    Yes,
}

impl Clocks {
    pub(super) fn observe(&mut self, model: &Model, fact: &Fact<'_>) {
        if let Fact::Told(process, &Input::WallClock(seconds), _) = *fact {
            self.0.extend(Timestamp::from_second(seconds).map(|it| (process, (it, model.now))));
        }
    }

    pub(super) fn keep(&self, model: &Model, process: u32, member: &Member) -> Kept {
        let Some(&(told, at)) = self.0.get(&process) else { return Kept::Perhaps };
        if member.has_mistake || member.is_observed {
            return Kept::Yes;
        } else if member.hours.is_empty() && member.awake_until.is_none() {
            return Kept::No;
        }
        let now = told + (model.now - at);
        let is_kept_at = |moment| member.hours.include(moment) || member.awake_until > Some(moment);
        match [now - ROUNDING - drift(model, model.now - at), now, now + ROUNDING].map(is_kept_at) {
            [true, true, true] => Kept::Yes,
            [false, false, false] => Kept::No,
            _ => Kept::Perhaps,
        }
    }
}
