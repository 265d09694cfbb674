//! Plays the scenario's steps, by giving each to the actor that it concerns.

use std::collections::BTreeMap;
use std::time::Duration;

use ebb_core::api::Kind;
use ebb_core::{Call, Time};

use super::kubernetes::{autoscaler, cron_jobs, git_ops, kubelet, network, users};
use super::yuanrong::frontend;
use super::{Caller, Context, World, connections, gateway, routers};
use crate::model::Scope;
use crate::model::fact::Fact;
use crate::scenario::{Action, Image, Step};

#[derive(Default)]
pub(super) struct Script {
    /// Each step draws its own gaps, so that traffic is the same whatever ebb does with it.
    gaps: Vec<fastrand::Rng>,
}

pub(super) struct Event {
    index: usize,
    first: bool,
}

impl Script {
    pub(super) fn begin(&mut self, cx: &mut Context<'_>) {
        let mut alike = BTreeMap::<String, u64>::new();
        for (index, step) in cx.scenario.steps.iter().enumerate() {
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
            let mut gaps = fastrand::Rng::with_seed(cx.scenario.seed ^ salt);
            let first = match gap(step, &mut gaps) {
                Some(gap) if step.random => step.at.0 + gap,
                _ => step.at.0,
            };
            self.gaps.push(gaps);
            if first <= step.until.unwrap_or(cx.scenario.duration).0 {
                cx.after(first, Event { index, first: true });
            }
        }
    }
}

pub(super) fn on_event(world: &mut World<'_>, Event { index, first }: Event) {
    let cx = &mut world.cx;
    let step = &cx.scenario.steps[index];
    if cx.storm_is_over {
        return;
    }
    cx.observe(Fact::Step { step, first });
    let process = match step.action {
        Action::Follower(_) => world.replicas.follower(cx),
        _ if step.action.fault_span().is_some() => world.replicas.leader(cx),
        _ => world.replicas.any(cx),
    };
    let replica = process.replica;
    perform(world, replica, &step.action);
    let cx = &mut world.cx;
    if let Some(gap) = gap(step, &mut world.script.gaps[index])
        && cx.model.now + gap < Time::ZERO + step.until.unwrap_or(cx.scenario.duration).0
    {
        cx.after(gap, Event { index, first: false });
    }
}

/// An action that concerns a single replica of ebb is applied to the one of this number.
fn perform(world: &mut World<'_>, replica: usize, action: &Action) {
    let World { cx, replicas, etcd, manager, .. } = world;
    let process = replicas.numbered(replica);
    match action {
        Action::Apply(manifest) => users::apply(cx, manifest),
        Action::Patch { kind, name, merge } => users::patch(cx, *kind, &name.0, merge),
        Action::Delete(target) => users::delete(cx, target),
        Action::Recreate(function) => users::recreate(cx, &function.0),
        Action::Scale { function, replicas } => users::scale(cx, &function.0, *replicas),
        Action::Sleep(name) => {
            let is_function = cx.model.api.get(Kind::Function, &name.0).is_some();
            let call = if is_function { Call::Sleep } else { Call::SleepService };
            process.call(cx, call(name.0.clone()), Caller::Direct);
        }
        Action::RunJob { cron_job, r#for } => cron_jobs::run_job(cx, &cron_job.0, r#for.0),
        Action::Request(request) => world.routers.send_request(cx, replicas, request),
        Action::Call(call) => process.ask_address(
            cx,
            &call.function.0,
            Caller::Direct,
            call.hang_up_after.map(|span| span.0),
        ),
        Action::Gateway(request) => gateway::send_request(cx, process, request),
        Action::Connect(connection) => connections::open(cx, replicas, connection),
        Action::GitOps(git_ops) => git_ops::begin(cx, git_ops),
        Action::Tap(function) => routers::tap(cx, process, &function.0),
        Action::Load { function, pods } => autoscaler::set_load(cx, &function.0, *pods),
        &Action::Image { ref name, start, fails, listens_after } => {
            let before = cx.model.images.get(name).copied().unwrap_or_default();
            kubelet::set_image(cx, name, Image { start, fails, listens_after, ..before })
        }
        Action::KillPod(function) => kubelet::kill_pod(cx, &function.0),
        Action::Hold(holding) => world.clients.hold(cx, holding),
        Action::EndLease(lease) => world.clients.end_lease(cx, lease),
        Action::RestoreEtcd(restore) => etcd.back_up(cx, restore),
        Action::Overload(span) => process.overload(cx, span.0),
        Action::Rival(span) => world.rival.run_for(cx, span.0),
        Action::Job(job) => frontend::start_job(cx, job),
        Action::Event(event) => frontend::write_event(cx, etcd, manager, event),
        Action::Manager(span) => manager.run_for(cx, etcd, span.0),
        Action::Instance(instance) => world.scheduler.schedule(cx, process, instance),
        Action::Follower(action) => perform(world, replica, action),
        Action::Partition(partition) => process.partition(cx, partition),
        Action::Crash(crash) => process.arm_crash(cx, crash),
        Action::Restart(down) => process.terminate(cx, down.0),
        Action::Pause(span) => process.pause(cx, span.0),
        Action::ClockJump(seconds) => process.jump_clock(cx, *seconds),
        Action::BreakWatch { kind, expired } => network::break_watches(cx, *kind, *expired),
        Action::Quota(_)
        | Action::StallController(_)
        | Action::Api(_)
        | Action::Etcd(_)
        | Action::Compact(_)
        | Action::Frontend(_)
        | Action::StallOperator(_)
        | Action::CutClients(_)
        | Action::Outage(_)
        | Action::StallWatch { .. } => begin_lasting_fault(world, action),
    }
}

fn begin_lasting_fault(World { cx, etcd, operator, .. }: &mut World<'_>, action: &Action) {
    let span = action.fault_span().unwrap_or_default().0.min(cx.scenario_time_left());
    match action {
        // Each request that such a fault hits is noted by itself.
        Action::Api(_) => {}
        Action::Outage(_) => cx.trouble_for(Scope::Api, span),
        Action::StallWatch { kind, .. } => cx.trouble_for(Scope::of_kind(*kind), span),
        Action::Quota(_) | Action::StallController(_) => cx.trouble_for(Scope::Functions, span),
        Action::StallOperator(_) => cx.trouble_for(Scope::Pats, span),
        _ => cx.trouble_for(Scope::Leases, span),
    }
    let faults = &mut cx.faults;
    let until = cx.model.now + span;
    faults.forget_ended(cx.model.now);
    match action {
        Action::Api(trouble) => faults.api.push((until, trouble.clone())),
        Action::StallWatch { kind, .. } => faults.stalled_watches.push((until, *kind)),
        Action::Etcd(trouble) => etcd.begin_fault(cx, until, trouble),
        Action::Compact(_) => etcd.compact(cx, until),
        Action::Frontend(trouble) => faults.frontend = Some((until, trouble.hangs)),
        Action::StallOperator(trouble) => operator.stall = (until, trouble.but.into()),
        Action::CutClients(_) => faults.clients_cut_until = faults.clients_cut_until.max(until),
        Action::Quota(_) => faults.quota_until = faults.quota_until.max(until),
        Action::StallController(_) => {
            faults.controller_stalled_until = faults.controller_stalled_until.max(until)
        }
        _ => {
            faults.outage_until = faults.outage_until.max(until);
            network::break_watches(cx, None, false);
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
