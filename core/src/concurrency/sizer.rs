//! Works out how many pods a workload's requests call for. The count goes up at once, and comes down only
//! to the most that has been needed within the scale-down delay.

use std::collections::VecDeque;
use std::time::Duration;

use crate::Time;
use crate::policy::ConcurrencyPolicy;

/// A burst arrives over some milliseconds, and on several replicas. It counts as whole once it has not grown for this long.
const QUIET: Duration = Duration::from_millis(25);
/// A burst that goes on growing is acted on this often.
const GATHERING_MAX: Duration = Duration::from_millis(250);
/// A count that someone changes this soon after ebb has set it is being fought over.
const REACTION: Duration = Duration::from_secs(120);
const FIRST_PAUSE: Duration = Duration::from_secs(30);
const PAUSE_MAX: Duration = Duration::from_secs(600);

#[derive(Default)]
pub(super) struct Sizer {
    load: usize,
    needed: u32,
    replicas: u32,
    /// Each count that has been needed lately, with when it last was. Later entries are smaller.
    peaks: VecDeque<(Time, u32)>,
    /// Since when more pods have been needed than are asked for, and when the load last rose.
    short_since: Option<Time>,
    last_rise: Time,
    /// The count that ebb has last asked for, and when.
    written: Option<(u32, Time)>,
    /// How often in a row someone else has then changed it.
    times_undone: u32,
    paused_until: Time,
}

impl Sizer {
    /// This returns true if someone has just begun to fight over the count.
    pub(super) fn observe(
        &mut self,
        now: Time,
        policy: ConcurrencyPolicy,
        load: usize,
        replicas: u32,
    ) -> bool {
        if load > std::mem::replace(&mut self.load, load) {
            self.last_rise = now;
        }
        let needed_before = std::mem::replace(&mut self.needed, policy.pods_for(load));
        if self.needed < needed_before {
            self.remember(now, needed_before);
        }
        // Whatever the reason for these pods, ebb has no history that says they are not needed.
        let replicas_before = std::mem::replace(&mut self.replicas, replicas);
        if replicas > replicas_before {
            self.remember(now, replicas);
        }
        while self.peaks.front().is_some_and(|&(at, _)| at + policy.scale_down_delay <= now) {
            self.peaks.pop_front();
        }
        let is_short = self.needed > replicas && self.needed < policy.max_replicas;
        let short_since = self.short_since.filter(|_| replicas == replicas_before);
        self.short_since = is_short.then(|| short_since.unwrap_or(now));
        replicas != replicas_before
            && replicas.min(replicas_before) > 0
            && self.on_count_changed(now)
    }

    pub(super) fn on_scale_sent(&mut self, now: Time, replicas: u32) {
        self.written = Some((replicas, now));
    }

    pub(super) fn needed(&self) -> u32 {
        self.needed
    }

    /// The fewest pods that may remain.
    pub(super) fn peak(&self, policy: ConcurrencyPolicy) -> u32 {
        self.peaks.front().map_or(0, |&(_, count)| count).max(self.needed).min(policy.max_replicas)
    }

    /// When the present count may be lowered, if the load stays as it is.
    pub(super) fn scales_down_at(&self, policy: ConcurrencyPolicy) -> Option<Time> {
        let last_needed = self.peaks.iter().rev().find(|&&(_, count)| count >= self.replicas);
        let at = last_needed.map_or(Time::ZERO, |&(at, _)| at + policy.scale_down_delay);
        (self.needed < self.replicas).then_some(at.max(self.paused_until))
    }

    /// Until when a scale-up waits for the rest of a burst. One that calls for the maximum does not wait.
    pub(super) fn gathers_until(&self) -> Time {
        self.short_since
            .map_or(Time::ZERO, |since| (since + GATHERING_MAX).min(self.last_rise + QUIET))
    }

    pub(super) fn paused_until(&self) -> Time {
        self.paused_until
    }

    fn remember(&mut self, now: Time, count: u32) {
        while self.peaks.back().is_some_and(|&(_, earlier)| earlier <= count) {
            self.peaks.pop_back();
        }
        self.peaks.push_back((now, count));
    }

    fn on_count_changed(&mut self, now: Time) -> bool {
        match self.written {
            Some((count, _)) if count == self.replicas => return false,
            Some((_, at)) if now - at < REACTION => self.times_undone += 1,
            _ => self.times_undone = 0,
        }
        self.written = None;
        // Once may be a person, or a former leader's late write.
        if let Some(repeats) = self.times_undone.checked_sub(2) {
            self.paused_until = now + (FIRST_PAUSE * (1 << repeats.min(5))).min(PAUSE_MAX);
        }
        self.times_undone == 2
    }
}
