//! Runs a starting pod's own probes while requests wait for it.
//!
//! The kubelet runs a probe every 10 s by default, so it finds a pod ready long after the pod could serve.
//! A pod that passes them here gets requests until the kubelet has had its turn. It is only ever a short cut:
//! whatever ebb cannot tell, or gets no answer to, is left to the kubelet.

use std::ops::Range;
use std::time::Duration;

use crate::Time;
use crate::api::{ObjectName, RequestId};
use crate::base::Env;
use crate::prober::{Probe, Prober};

/// The pause after a failure grows within this range, with the time for which the pod has been failing.
const RETRY_GAP: Range<Duration> = Duration::from_millis(20)..Duration::from_millis(500);
/// A pod that has passed is probed this often, until the kubelet calls it ready.
const RECHECK_GAP: Duration = Duration::from_secs(1);

pub(super) struct EarlyProbes {
    /// They must all pass, one after the other.
    probes: Vec<Probe>,
    /// The longest that the kubelet may take to agree.
    kubelets_delay: Duration,
    since: Time,
    next: usize,
    due: Time,
    in_flight: Option<RequestId>,
    has_passed: bool,
    /// A pod that the kubelet still calls unready at this time is left to it.
    lapses_at: Time,
}

impl EarlyProbes {
    pub(super) fn new(now: Time, probes: Vec<Probe>, kubelets_delay: Duration) -> Self {
        Self {
            probes,
            kubelets_delay,
            since: now,
            next: 0,
            due: now,
            in_flight: None,
            has_passed: false,
            lapses_at: Time::NEVER,
        }
    }

    /// Handles a newer reading of the pod, in which the kubelet may have passed some of its containers.
    pub(super) fn update(&mut self, newer: Self) {
        if self.probes != newer.probes {
            self.probes = newer.probes;
            self.next = 0;
            self.in_flight = None;
        }
    }

    pub(super) fn has_passed(&self) -> bool {
        self.has_passed
    }

    /// Takes in an outcome, and sends the next probe if that is due. This returns when to call it again.
    pub(super) fn advance(
        &mut self,
        (env, prober): (&mut Env, &mut Prober),
        workload: &ObjectName,
        is_awaited: bool,
    ) -> Option<Time> {
        let now = env.now;
        if let Some(passed) = self.in_flight.and_then(|id| prober.has_passed(id)) {
            self.on_outcome(now, passed);
        }
        self.has_passed &= now < self.lapses_at;
        if now >= self.lapses_at || !(is_awaited || self.has_passed) {
            return None;
        }
        if self.in_flight.is_none() && self.due <= now {
            self.in_flight = prober.send(env, workload, self.probes.get(self.next)?);
            self.due = now + RETRY_GAP.start;
        }
        let due = self.in_flight.is_none().then_some(self.due);
        due.into_iter().chain(self.has_passed.then_some(self.lapses_at)).min()
    }

    fn on_outcome(&mut self, now: Time, passed: bool) {
        self.in_flight = None;
        self.next = if passed { (self.next + 1) % self.probes.len() } else { 0 };
        self.due = now;
        if !passed {
            self.has_passed = false;
            self.due = now + ((now - self.since) / 50).clamp(RETRY_GAP.start, RETRY_GAP.end);
        } else if self.next == 0 {
            self.has_passed = true;
            self.due = now + RECHECK_GAP;
            self.lapses_at = self.lapses_at.min(now + self.kubelets_delay);
        }
    }
}
