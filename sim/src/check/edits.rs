//! What others have done to a function's own objects, for as long as that can still bear on ebb.

use std::time::Duration;

use ebb_core::Time;
use ebb_core::api::{Kind, Version};

use super::case::is_visible;
use crate::model::fact::{Actor, Change};

/// ebb's longest pause between two repairs, and how long it remembers a repair.
const PAUSE_MAX: Duration = Duration::from_secs(300);
const REMEMBERED_FOR: Duration = Duration::from_secs(600);

#[derive(Default)]
pub(super) struct Edits {
    /// How often someone has lowered the count, each time soon after the last, and when they last did.
    lowerings: (u32, Time),
    /// Someone has written the Service since ebb last did.
    pub(super) service: bool,
    /// Someone has deleted the HPA or taken its label, and it is not back.
    autoscaler_lost: bool,
    /// The version at which it last came back.
    autoscaler_returned: Version,
}

impl Edits {
    pub(super) fn on_change(&mut self, now: Time, change: &Change, by: Actor) {
        match change.kind {
            Kind::Service => self.service = by == Actor::User,
            Kind::HorizontalPodAutoscaler if !change.after.as_ref().is_some_and(is_visible) => {
                self.autoscaler_lost |= by == Actor::User
            }
            Kind::HorizontalPodAutoscaler if self.autoscaler_lost => {
                self.autoscaler_lost = false;
                self.autoscaler_returned = Version(change.version);
            }
            _ if by == Actor::User && change.scaling().is_some_and(|(from, to)| to < from) => {
                let (count, last) = self.lowerings;
                let is_soon = now - last < REMEMBERED_FOR + PAUSE_MAX;
                self.lowerings = (if is_soon { count + 1 } else { 1 }, now);
            }
            _ => {}
        }
    }

    /// Until then ebb may be backing off from a fight over the count. Its first repairs come at once.
    pub(super) fn count_contested_until(&self) -> Time {
        match self.lowerings {
            (0..=2, _) => Time::ZERO,
            (count, last) => last + PAUSE_MAX.min(Duration::from_secs(1 << count.min(9))),
        }
    }

    /// Whether a process whose watch has come so far may lack the HPA, with its record of `MinScale`.
    pub(super) fn hide_autoscaler_at(&self, position: u64) -> bool {
        self.autoscaler_lost || position < self.autoscaler_returned.0
    }

    pub(super) fn autoscaler_returned_within(&self, after: Version, up_to: Version) -> bool {
        after < self.autoscaler_returned && self.autoscaler_returned <= up_to
    }
}
