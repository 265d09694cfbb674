//! Runs one scenario. First comes the *storm*, which is the scenario's own time with its traffic and
//! its faults. Then those stop, and ebb gets time to converge. After that it must stay quiet, survive
//! a restart without a write, and wake each function once.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use ebb_core::api::{Kind, Object, ObjectName};
use ebb_core::{Call, Time};

use crate::check::{PATIENCE_MAX, is_container_function};
use crate::model::fact::{Fact, Stage};
use crate::model::members::members;
use crate::model::services;
use crate::report::{Clock, Coverage, Journal, Summary};
use crate::scenario::Scenario;
use crate::world::{Caller, World};

/// Covers ebb's longest back-off, the HPA's window, and a pod's grace period.
const SETTLING: Duration = Duration::from_secs(20 * 60);
/// From the last use of a Pat to its deletion, at most.
const PAT_LIFE: Duration = Duration::from_secs(25 * 60);
const SILENCE: Duration = Duration::from_secs(30 * 60);
/// So many wakes and sleeps fit into the default API budget.
const PROBES_AT_ONCE: usize = 1000;
const PROBE_GAP: Duration = Duration::from_secs(15);

/// What happened in a scenario. Its `Display` is the time line and then the summary.
pub struct Run {
    journal: Journal,
}

/// A run in which ebb broke a promise, or did not do what the scenario expects.
#[derive(thiserror::Error)]
#[error("{promise} is broken at {}: {detail}", Clock(*at))]
pub struct Broken {
    pub(crate) promise: &'static str,
    pub(crate) at: Time,
    detail: String,
    run: Box<Run>,
}

impl Scenario {
    /// Plays the scenario, then heals its faults and waits, checking every promise throughout.
    /// At the end it checks what the scenario expects.
    pub fn run(&self) -> Result<Run, Broken> {
        self.run_with(Journal::full(&self.expect), None)
    }

    /// If `recordings` is given, it gets one of each of ebb's processes.
    pub(crate) fn run_with(
        &self,
        journal: Journal,
        recordings: Option<&mut Vec<String>>,
    ) -> Result<Run, Broken> {
        self.run_with_storm(journal, recordings, |world| world.run_for(self.duration.0))
    }

    /// `storm` must run the world to the end of the scenario's own time.
    pub(crate) fn run_with_storm(
        &self,
        journal: Journal,
        recordings: Option<&mut Vec<String>>,
        storm: impl FnOnce(&mut World<'_>),
    ) -> Result<Run, Broken> {
        let mut world = World::new(self, journal);
        world.cx.recordings = recordings.is_some().then(Vec::new);
        let broken = verdict(&mut world, |world| play(world, storm));
        if let Some(recordings) = recordings {
            *recordings = world.cx.recordings.take().unwrap_or_default();
        }
        world.cx.journal.close(world.cx.model.now, broken.is_some());
        let broken =
            broken.map(|(promise, detail)| (promise, world.cx.model.now, detail)).or_else(|| {
                Some((
                    "An expectation",
                    Time::ZERO + self.duration.0,
                    world.cx.journal.unmet_expectation()?,
                ))
            });
        let run = Run { journal: world.cx.journal };
        match broken {
            None => Ok(run),
            Some((promise, at, detail)) => Err(Broken { promise, at, detail, run: run.into() }),
        }
    }
}

/// The first promise that is broken while `play` runs, and how.
pub(crate) fn verdict<'a>(
    world: &mut World<'a>,
    play: impl FnOnce(&mut World<'a>),
) -> Option<(&'static str, String)> {
    let panic = catch_unwind(AssertUnwindSafe(|| play(world))).err().map(|payload| {
        let text = payload
            .downcast_ref::<String>()
            .map(String::as_str)
            .or(payload.downcast_ref::<&str>().copied());
        ("F8", format!("a panic: {}", text.unwrap_or("with no message")))
    });
    world.cx.checker.broken.take().or(panic)
}

fn play(world: &mut World<'_>, storm: impl FnOnce(&mut World<'_>)) {
    world.begin();
    storm(world);
    world.heal();
    let bound = convergence_bound(world);
    for stage in [Stage::Healing, Stage::Quiet, Stage::Restarted, Stage::Probing, Stage::Over] {
        if world.cx.checker.broken.is_some() {
            return;
        }
        let functions = functions(world);
        let services = Vec::from_iter(services::all(&world.cx.model).map(Object::name));
        let World { cx, replicas, .. } = &mut *world;
        let leader = replicas.leader(cx);
        if matches!(stage, Stage::Quiet | Stage::Over) {
            functions.iter().for_each(|function| {
                _ = leader.call(cx, Call::Describe(function.clone()), Caller::Direct)
            });
            services.iter().for_each(|service| {
                _ = leader.call(cx, Call::DescribeService(service.clone()), Caller::Direct)
            });
        }
        cx.observe(Fact::Stage(stage));
        if stage == Stage::Restarted {
            replicas.each(|process| {
                process.stop(cx, true);
                process.start(cx);
            });
        } else if stage == Stage::Probing {
            services.into_iter().for_each(|service| world.probe_service(service));
            for (index, function) in functions.iter().enumerate() {
                if index > 0 && index % PROBES_AT_ONCE == 0 {
                    world.run_for(PROBE_GAP);
                }
                world.replicas.any(&mut world.cx).ask_address(
                    &mut world.cx,
                    function,
                    Caller::Direct,
                    None,
                );
            }
        }
        match stage {
            Stage::Quiet => world.run_for(SILENCE),
            Stage::Over => {}
            Stage::Healing => world.run_for(bound + release_bound(world)),
            _ => world.run_for(bound),
        }
    }
}

fn functions(world: &World<'_>) -> Vec<ObjectName> {
    world
        .cx
        .model
        .api
        .all(Kind::Function)
        .filter(|function| is_container_function(function))
        .map(Object::name)
        .collect()
}

/// Enough for a rollout that has just begun to finish or time out, and for the idle time after it.
fn convergence_bound(world: &World<'_>) -> Duration {
    let model = &world.cx.model;
    let longest = |pointer| {
        let seconds = model
            .api
            .all(Kind::Function)
            .filter_map(|function| function.spec.pointer(pointer)?.as_u64())
            .max();
        Duration::from_secs(seconds.unwrap_or(0)).min(PATIENCE_MAX)
    };
    let starting = longest("/InvokeStrategy/ExecutionStrategy/SpecializationTimeout")
        .max(model.longest_start());
    let finalizers = model.troubles.end_where(|_| true) - model.now;
    // ebb's pause in a contest doubles, so it may be about as long again as the contest has lasted.
    let slowest = services::all(model)
        .map(|it| services::idle(it) * 4 + services::start_timeout(it) * 2)
        .max();
    let of_services = slowest.map_or(Duration::ZERO, |it| {
        it.min(PATIENCE_MAX) + (model.now - Time::ZERO).min(PATIENCE_MAX) * 2
    });
    // An expected use can be as far off as the scenario is long.
    let upper_bounds = model.environments.iter().flat_map(|it| members(model, it)).flatten();
    let of_auto = upper_bounds.filter_map(|it| it.auto_idle_max).max();
    SETTLING
        + of_auto.map_or(Duration::ZERO, |max| max * 2 + (model.now - Time::ZERO) * 2)
        + of_services
        + finalizers
        + longest("/idletimeout")
        + model.config.router_address_ttl
        + starting * 12
}

/// Enough for every lease to end, and every Pat to go.
fn release_bound(world: &World<'_>) -> Duration {
    world.cx.model.config.leases.as_ref().map_or(Duration::ZERO, |leases| {
        world.longest_term() * 3 + leases.silence_grace + PAT_LIFE * leases.pats.into()
    })
}

impl Run {
    /// What happened when, one line each. Routine requests are left out.
    pub fn timeline(&self) -> String {
        self.journal.timeline()
    }

    /// The figures of the scenario's own time, without the quiet after it.
    pub fn summary(&self) -> &Summary {
        &self.journal.summary
    }

    /// A picture of replicas, requests and faults over time, as SVG.
    pub fn picture(&self) -> String {
        self.journal.picture()
    }

    pub(crate) fn coverage(&self) -> &Coverage {
        &self.journal.coverage
    }
}

impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n{}", self.timeline(), self.summary())
    }
}

impl fmt::Debug for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self}")
    }
}

impl Broken {
    /// The run, up to the moment at which the promise broke.
    pub fn run(&self) -> &Run {
        &self.run
    }
}

/// A test that returns this error prints it with `Debug`.
impl fmt::Debug for Broken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self}\n{}", self.run.timeline())
    }
}
