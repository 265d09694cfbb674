//! Makes a failing scenario smaller for as long as it breaks the same promise.

use std::time::Duration;

use ebb_core::Time;

use crate::report::Journal;
use crate::scenario::{EbbSettings, Scenario, Span, WorldSettings};

pub(super) fn shrink(scenario: Scenario) -> Scenario {
    let broken = |scenario: &Scenario| {
        scenario.run_with(Journal::default(), None).err().map(|broken| (broken.promise, broken.at))
    };
    let Some((promise, at)) = broken(&scenario) else { return scenario };
    let fails = |candidate: &Scenario| {
        candidate.check_steps().is_ok()
            && broken(candidate).is_some_and(|(other, _)| other == promise)
    };
    let mut smallest = Smallest { scenario, fails, shrunk: false };
    smallest.attempt(|scenario| {
        scenario.duration = scenario.duration.min(Span::seconds((at - Time::ZERO).as_secs() + 1));
        scenario.steps.retain(|step| step.at <= scenario.duration);
    });
    loop {
        smallest.drop_steps();
        smallest.simplify();
        if !std::mem::take(&mut smallest.shrunk) {
            return smallest.scenario;
        }
    }
}

struct Smallest<F> {
    scenario: Scenario,
    fails: F,
    shrunk: bool,
}

impl<F: Fn(&Scenario) -> bool> Smallest<F> {
    fn attempt(&mut self, change: impl FnOnce(&mut Scenario)) {
        let mut candidate = self.scenario.clone();
        change(&mut candidate);
        if candidate != self.scenario && (self.fails)(&candidate) {
            self.scenario = candidate;
            self.shrunk = true;
        }
    }

    /// In halves, then quarters, down to single steps.
    fn drop_steps(&mut self) {
        let mut size = self.scenario.steps.len().next_power_of_two();
        while size > 0 {
            for start in (0..self.scenario.steps.len()).step_by(size).rev() {
                self.attempt(|scenario| {
                    drop(scenario.steps.drain(start..scenario.steps.len().min(start + size)))
                });
            }
            size /= 2;
        }
    }

    fn simplify(&mut self) {
        for index in (0..self.scenario.manifests.len()).rev() {
            self.attempt(|scenario| drop(scenario.manifests.remove(index)));
        }
        for index in 0..self.scenario.steps.len() {
            self.attempt(|scenario| {
                let step = &mut scenario.steps[index];
                step.every = None;
                step.until = None;
                step.random = false;
            });
        }
        self.attempt(|scenario| scenario.ebb = EbbSettings::default());
        self.attempt(|scenario| scenario.world = WorldSettings::default());
        self.attempt(|scenario| scenario.world.images.clear());
        self.attempt(|scenario| scenario.world.jitter = false);
        self.attempt(|scenario| {
            scenario.duration = Span(Duration::from_secs(scenario.duration.0.as_secs() * 3 / 4))
        });
    }
}
