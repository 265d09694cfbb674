//! A small histogram of the gaps between a workload's uses.
//!
//! Its bins have no fixed edges. Each grows around the gaps that it has seen, so a caller with a period of
//! a minute and one with a period of a day are both known to the second.

use std::time::Duration;

use serde::{Deserialize, Serialize};

const BINS_MAX: usize = 16;
/// This leaves room for a weekly job.
const GAP_SECONDS_MAX: u32 = 8 * 24 * 3600;
/// Each new gap leaves the earlier ones this much of their weight, so about the last 30 count.
const DECAY: f64 = 0.97;
/// A bin is at most this wide, plus a share of its gaps' length.
const WIDTH_SECONDS: u32 = 20;
const WIDTH_PERCENT: u32 = 4;

/// The bins are in order of length.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct Gaps(Vec<Bin>);

/// It is stored as the seconds of its shortest and its longest gap, and its weight.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "(u32, u32, f64)", into = "(u32, u32, f64)")]
pub(super) struct Bin {
    pub(super) shortest: u32,
    pub(super) longest: u32,
    /// How many gaps it has, with the older ones counting for less.
    pub(super) weight: f64,
}

impl Gaps {
    pub(super) fn add(&mut self, gap: Duration) {
        let Ok(gap @ ..=GAP_SECONDS_MAX) = u32::try_from(gap.as_secs()) else { return };
        let bins = &mut self.0;
        bins.iter_mut().for_each(|bin| bin.weight *= DECAY);
        let by_weight = |left: &Bin, right: &Bin| left.weight.total_cmp(&right.weight);
        let fitting = bins.iter_mut().filter(|bin| bin.with(gap).is_narrow());
        if let Some(bin) = fitting.max_by(|left, right| by_weight(left, right)) {
            *bin = bin.with(gap);
        } else {
            bins.sort_by(|left, right| by_weight(right, left));
            bins.truncate(BINS_MAX - 1);
            bins.push(Bin { shortest: gap, longest: gap, weight: 1.0 });
        }
        bins.sort_by_key(|bin| bin.shortest);
    }

    pub(super) fn bins(&self) -> &[Bin] {
        &self.0
    }

    pub(super) fn weight(&self) -> f64 {
        self.0.iter().map(|bin| bin.weight).sum()
    }

    /// Whether [`Self::add`] could have made it. Anyone can edit a stored one.
    pub(super) fn is_sound(&self) -> bool {
        let is_sound = |bin: &Bin| {
            (bin.shortest..=GAP_SECONDS_MAX).contains(&bin.longest)
                && bin.is_narrow()
                && (0.0..=2.0 / (1.0 - DECAY)).contains(&bin.weight)
        };
        self.0.len() <= BINS_MAX
            && self.0.iter().all(is_sound)
            && self.0.is_sorted_by_key(|bin| bin.shortest)
    }
}

impl Bin {
    pub(super) fn middle(self) -> f64 {
        f64::from(self.shortest + self.longest) / 2.0
    }

    fn with(self, gap: u32) -> Self {
        let (shortest, longest) = (self.shortest.min(gap), self.longest.max(gap));
        Self { shortest, longest, weight: self.weight + 1.0 }
    }

    fn is_narrow(self) -> bool {
        self.longest - self.shortest <= WIDTH_SECONDS + self.longest * WIDTH_PERCENT / 100
    }
}

impl From<(u32, u32, f64)> for Bin {
    fn from((shortest, longest, weight): (u32, u32, f64)) -> Self {
        Self { shortest, longest, weight }
    }
}

impl From<Bin> for (u32, u32, f64) {
    fn from(bin: Bin) -> Self {
        (bin.shortest, bin.longest, (bin.weight * 100.0).round() / 100.0)
    }
}
