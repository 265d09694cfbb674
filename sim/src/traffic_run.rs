//! Plays real traffic. Each workload becomes a function behind ebb's gateway, and is asleep at first.

use std::collections::BTreeSet;
use std::num::NonZeroU32;
use std::ops::Range;
use std::time::Duration;

use anyhow::{Result, bail};
use ebb_core::Time;
use ebb_core::api::{Labels, ObjectName};
use serde_json::json;

use crate::report::{Account, Journal, Ledger};
use crate::run::verdict;
use crate::scenario::{EbbSettings, Scenario, Span, WorldSettings};
use crate::traffic::{SHARDS, Traffic};
use crate::world::World;
use crate::{Broken, Run};

/// ebb has listed the cluster and built the functions by then.
const LEAD: Duration = Duration::from_secs(5);
/// Leaves room for a number that tells two like names apart, within the length of a label.
const NAME_CHARS_MAX: usize = 56;

/// What all workloads of one run have in common.
pub(crate) struct Setup {
    pub(crate) pod_start: Duration,
    pub(crate) idle: Duration,
    pub(crate) annotations: Labels,
}

struct Play<'a> {
    traffic: &'a Traffic,
    shards: Range<usize>,
    /// The function of each workload of those shards, in order of the workloads.
    functions: Vec<(usize, ObjectName)>,
    scenario: Scenario,
}

/// Plays all of the traffic in one world, and checks every promise, as for a scenario.
pub(crate) fn run(traffic: &Traffic, setup: &Setup) -> Result<Result<Run, Broken>> {
    let play = Play::new(traffic, 0..SHARDS, setup)?;
    let mut outcome = Ok(());
    let run = play
        .scenario
        .run_with_storm(Journal::full(&[]), None, |world| outcome = play.send_requests(world));
    outcome.map(|()| run)
}

/// Plays one shard with no checks, and returns the account of each of its workloads, after its index.
pub(crate) fn measure(
    traffic: &Traffic,
    shard: usize,
    setup: &Setup,
) -> Result<Vec<(usize, Account)>> {
    let play = Play::new(traffic, shard..shard + 1, setup)?;
    let start = Time::ZERO + LEAD;
    let mut world =
        World::new(&play.scenario, Journal::with_ledger(Ledger::new(start..start + traffic.span)));
    world.cx.checker.is_off = true;
    let mut outcome = Ok(());
    let panic = verdict(&mut world, |world| {
        world.begin();
        outcome = play.send_requests(world);
    });
    let (None, Some(mut ledger)) = (&panic, world.cx.journal.ledger) else {
        bail!("the simulation has failed, which is a bug in ebb: {}", panic.unwrap_or_default().1);
    };
    outcome
        .map(|()| play.functions.iter().map(|(index, name)| (*index, ledger.take(name))).collect())
}

impl<'a> Play<'a> {
    fn new(traffic: &'a Traffic, shards: Range<usize>, setup: &Setup) -> Result<Self> {
        let ebb = EbbSettings {
            start_asleep: true,
            gateway_only: true,
            router_address_ttl: Some(Span::default()),
            // With a limit, a result would depend on which workloads share a world.
            api_rate: NonZeroU32::new(1_000_000),
            api_burst: NonZeroU32::new(1_000_000),
            ..EbbSettings::default()
        };
        let world = WorldSettings { pod_start: Span(setup.pod_start), ..WorldSettings::default() };
        // The last request may have to wait for a pod.
        let duration = LEAD * 2 + traffic.span + setup.pod_start;
        let mut scenario = Scenario::new(0, duration, ebb, world);
        let mut annotations = setup.annotations.clone();
        annotations.insert("ebb/expose".into(), "true".into());
        let spec = json!({
            "InvokeStrategy": {"ExecutionStrategy": {
                "ExecutorType": "container",
                "SpecializationTimeout": setup.pod_start.as_secs() * 2 + 120,
            }},
            "idletimeout": setup.idle.as_millis().div_ceil(1000),
            "podspec": {"containers": [{"image": "app", "ports": [{"containerPort": 80}]}]},
        });
        let (mut functions, mut taken) = (Vec::new(), BTreeSet::new());
        for index in traffic.workloads_in(&shards) {
            let name = unique_name(&traffic.workloads[index].name, index, &mut taken);
            let manifest = json!({"kind": "Function", "metadata": {"name": name, "annotations": annotations}, "spec": spec});
            scenario.manifests.push(serde_json::from_value(manifest)?);
            functions.push((index, ObjectName::new("default", name)));
        }
        Ok(Self { traffic, shards, functions, scenario })
    }

    fn send_requests(&self, world: &mut World<'_>) -> Result<()> {
        for request in self.traffic.requests(self.shards.clone()) {
            let request = request?;
            world.run_until(Time::ZERO + LEAD + request.at);
            if world.cx.checker.broken.is_some() {
                return Ok(());
            }
            let place = self.functions.partition_point(|&(index, _)| index < request.workload);
            world.send_to_gateway(self.functions[place].1.clone(), request.lasting);
        }
        world.run_until(Time::ZERO + self.scenario.duration.0);
        Ok(())
    }
}

/// Makes a Kubernetes name of any text.
fn unique_name(text: &str, index: usize, taken: &mut BTreeSet<String>) -> String {
    let letters = text.chars().map(|it| if it.is_ascii_alphanumeric() { it } else { '-' });
    let mut name = String::from_iter(letters.take(NAME_CHARS_MAX)).trim_matches('-').to_owned();
    let stem = if name.is_empty() { "workload".to_owned() } else { name.clone() };
    for number in index.. {
        if !name.is_empty() && taken.insert(name.clone()) {
            break;
        }
        name = format!("{stem}-{number}");
    }
    name
}
