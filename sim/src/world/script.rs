//! Plays the scenario's steps.

use std::collections::BTreeMap;
use std::time::Duration;

use ebb_core::Time;

use super::{Caller, World};
use crate::fact::Fact;
use crate::scenario::{Action, Image, Step};

#[derive(Default)]
pub(super) struct Script {
    /// Each step draws its own gaps, so that traffic is the same whatever ebb does with it.
    gaps: Vec<fastrand::Rng>,
    pub(super) ended: bool,
}

pub(super) struct Event {
    index: usize,
    first: bool,
}

impl World<'_> {
    pub(super) fn begin_script(&mut self) {
        let mut alike = BTreeMap::<String, u64>::new();
        for (index, step) in self.scenario.steps.iter().enumerate() {
            // The index is left out, so that taking one step away leaves the others' times alone.
            let name = format!(
                "{} {:?} {}",
                <&str>::from(&step.action),
                step.action.function().map(ToString::to_string),
                step.at
            );
            let twins = *alike.entry(name.clone()).and_modify(|twins| *twins += 1).or_default();
            let salt = name
                .bytes()
                .fold(twins, |salt, byte| salt.wrapping_mul(131).wrapping_add(byte.into()));
            let mut gaps = fastrand::Rng::with_seed(self.scenario.seed ^ salt);
            let first =
                step.at.0 + gap(step, &mut gaps).filter(|_| step.random).unwrap_or_default();
            self.script.gaps.push(gaps);
            if first <= step.until.unwrap_or(self.scenario.duration).0 {
                self.after(first, Event { index, first: true });
            }
        }
    }

    pub(super) fn on_script(&mut self, Event { index, first }: Event) {
        let step = &self.scenario.steps[index];
        if self.script.ended {
            return;
        }
        self.observe(Fact::Step { step, first });
        match step.action {
            Action::Follower(_) => self.focus_follower(),
            _ if step.action.fault_span().is_some() => self.focus_leader(),
            _ => self.focus_any(),
        }
        self.act(&step.action);
        if let Some(gap) = gap(step, &mut self.script.gaps[index])
            && self.scene.now + gap < Time::ZERO + step.until.unwrap_or(self.scenario.duration).0
        {
            self.after(gap, Event { index, first: false });
        }
    }

    fn act(&mut self, action: &Action) {
        match action {
            Action::Apply(manifest) => self.apply(manifest),
            Action::Patch { kind, name, merge } => self.patch(*kind, &name.0, merge),
            Action::Delete(target) => self.delete(target),
            Action::Recreate(function) => self.recreate(&function.0),
            Action::Scale { function, replicas } => self.scale(&function.0, *replicas),
            Action::Request(visit) => self.request(visit),
            Action::Call(call) => self.ask_address(
                &call.function.0,
                Caller::Direct,
                call.hang_up_after.map(|span| span.0),
            ),
            Action::Gateway(passage) => self.enter_gateway(passage),
            Action::Tap(function) => self.tap(&function.0),
            Action::Load { function, pods } => self.set_load(&function.0, *pods),
            &Action::Image { ref name, start, fails, listens_after } => {
                self.set_image(name, Image { start, fails, listens_after })
            }
            Action::KillPod(function) => self.kill_pod(&function.0),
            Action::Hold(holding) => self.hold(holding),
            Action::EndLease(lease) => self.end_lease(lease),
            Action::RestoreEtcd(restore) => self.back_up_etcd(restore),
            Action::Overload(span) => self.overload(span.0),
            Action::Rival(span) => self.start_rival(span.0),
            Action::Job(job) => self.start_job(job),
            Action::Event(event) => self.write_event(event),
            Action::Manager(span) => self.start_manager(span.0),
            Action::Instance(instance) => self.schedule(instance),
            Action::Follower(action) => self.act(action),
            Action::Partition(partition) => self.partition(partition),
            Action::Crash(crash) => self.arm_crash(crash),
            Action::Restart(down) => self.terminate(down.0),
            Action::Pause(span) => self.pause(span.0),
            Action::ClockJump(seconds) => self.jump_clock(*seconds),
            Action::BreakWatch { kind, expired } => self.break_watches(*kind, *expired),
            Action::Quota(_)
            | Action::StallController(_)
            | Action::Api(_)
            | Action::Etcd(_)
            | Action::Compact(_)
            | Action::Frontend(_)
            | Action::StallOperator(_)
            | Action::CutClients(_)
            | Action::Outage(_)
            | Action::StallWatch { .. } => {
                self.begin_fault(action);
            }
        }
    }
}

fn gap(step: &Step, random: &mut fastrand::Rng) -> Option<Duration> {
    let every = step.every?.0;
    if !step.random {
        return Some(every);
    }
    // Rounded, since the last bit of a logarithm can differ between machines.
    let millis = every.as_secs_f64() * -(1.0 - random.f64()).ln() * 1000.0;
    Some(Duration::from_millis(millis.round() as u64))
}
