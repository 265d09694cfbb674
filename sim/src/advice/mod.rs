//! Compares idle times on real traffic, and recommends one for each workload.
//!
//! [`Advice`] is the result, and what `-o json` prints. [`table`] and [`page`] show it to people.

mod charts;
mod manifests;
mod options;
pub(crate) mod page;
pub(crate) mod table;

use std::cmp::Reverse;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use manifests::{Manifests, Size};
pub(crate) use options::Options;
use options::Setting;
use serde::{Serialize, Serializer};

use crate::report::Account;
use crate::traffic::{self, SHARDS, Traffic};
use crate::traffic_run;

const BYTES_PER_GIB: f64 = (1 << 30) as f64;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Advice {
    /// When the traffic begins. This is absent if it has no dates.
    #[serde(skip_serializing_if = "Option::is_none")]
    start: Option<String>,
    hours: f64,
    requests: u64,
    pod_start_seconds: f64,
    cold_start_cost_seconds: f64,
    totals: BySetting,
    /// The best setting if all workloads get the same.
    recommended: String,
    /// The totals if each gets its own.
    as_recommended: Outcome,
    /// Those that save the most come first.
    workloads: Vec<WorkloadAdvice>,
    pub(crate) notes: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    credit: Option<&'static str>,
    #[serde(skip)]
    start_seconds: i64,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct WorkloadAdvice {
    name: String,
    requests: u64,
    /// How many pods it has while it is awake.
    replicas: u32,
    recommended: String,
    settings: BySetting,
    /// Its course under the recommended setting.
    #[serde(skip)]
    account: Account,
}

/// Each setting as it was typed, with its outcome. `never` is the last.
struct BySetting(Vec<(String, Outcome)>);

#[derive(Clone, Copy, Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Outcome {
    pod_hours: f64,
    cold_starts: u64,
    wakes: u64,
    waited: u64,
    share_waited: f64,
    failed: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    cpu_hours: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    memory_gib_hours: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cost: Option<f64>,
}

pub(crate) fn advise(
    paths: &[PathBuf],
    reading: &traffic::Options,
    options: &Options,
) -> Result<Advice> {
    let settings = options.settings()?;
    let manifests = Manifests::read(&options.manifests)?;
    let traffic = &Traffic::read(paths, reading, &|name| manifests.find(name))?;
    let mut notes = traffic.notes.clone();
    let sizes = manifests.sizes(&traffic.workloads, &mut notes);
    options.check_prices(&sizes, &mut notes)?;
    let simulated = simulate(traffic, &settings, options)?;
    let requests = traffic.workloads.iter().map(|it| it.requests).sum();
    let mut workloads = Vec::new();
    for ((workload, size), mut accounts) in traffic.workloads.iter().zip(sizes).zip(simulated) {
        accounts.push(accounts[0].never_asleep(traffic.span.as_secs_f64()));
        let outcomes = accounts.iter().map(|it| Outcome::new(it, workload.requests, size, options));
        let outcomes =
            BySetting(settings.iter().map(|it| it.typed.clone()).zip(outcomes).collect());
        let best = outcomes.best(options);
        workloads.push(WorkloadAdvice {
            name: workload.name.clone(),
            requests: workload.requests,
            replicas: size.replicas,
            recommended: settings[best].typed.clone(),
            settings: outcomes,
            account: accounts.swap_remove(best),
        });
    }
    workloads.sort_by(|left, right| {
        right.saved().total_cmp(&left.saved()).then(left.name.cmp(&right.name))
    });
    let total =
        |index: usize| Outcome::sum(workloads.iter().map(|it| it.settings.0[index].1), requests);
    let totals = BySetting(
        settings.iter().enumerate().map(|(index, it)| (it.typed.clone(), total(index))).collect(),
    );
    let has_dates = traffic.start.as_second() > 366 * 24 * 3600;
    Ok(Advice {
        start: has_dates.then(|| traffic.start.to_string()),
        start_seconds: traffic.start.as_second(),
        hours: traffic.span.as_secs_f64() / 3600.0,
        requests,
        pod_start_seconds: options.pod_start.0.as_secs_f64(),
        cold_start_cost_seconds: options.cold_start_cost.0.as_secs_f64(),
        recommended: settings[totals.best(options)].typed.clone(),
        as_recommended: Outcome::sum(workloads.iter().map(WorkloadAdvice::outcome), requests),
        totals,
        workloads,
        notes,
        credit: traffic.credit,
    })
}

/// Returns, for each workload, its account under each setting but `never`. Every core plays one shard under
/// one setting at a time, the largest first.
fn simulate(
    traffic: &Traffic,
    settings: &[Setting],
    options: &Options,
) -> Result<Vec<Vec<Account>>> {
    let setups = Vec::from_iter(settings.iter().filter_map(|it| options.setup(it.idle)));
    let requests_in = |shard: usize| -> u64 {
        traffic
            .workloads_in(&(shard..shard + 1))
            .iter()
            .map(|&it| traffic.workloads[it].requests)
            .sum()
    };
    let mut shards = Vec::from_iter(0..SHARDS.min(traffic.workloads.len()));
    shards.sort_by_cached_key(|&shard| Reverse(requests_in(shard)));
    let next = AtomicUsize::new(0);
    let work = || -> Result<Vec<_>> {
        let mut accounts = Vec::new();
        loop {
            let job = next.fetch_add(1, Ordering::Relaxed);
            let Some(&shard) = shards.get(job / setups.len()) else { return Ok(accounts) };
            let setup = job % setups.len();
            let measured = traffic_run::measure(traffic, shard, &setups[setup])?;
            accounts.extend(measured.into_iter().map(|(workload, it)| (workload, setup, it)));
        }
    };
    let cores = std::thread::available_parallelism().map_or(1, Into::into);
    let done = std::thread::scope(|scope| {
        let workers = Vec::from_iter((0..cores).map(|_| scope.spawn(work)));
        workers
            .into_iter()
            .map(|it| it.join().expect("a run catches its own panics"))
            .collect::<Result<Vec<_>>>()
    })?;
    let mut done = Vec::from_iter(done.into_iter().flatten());
    done.sort_by_key(|&(_, setup, _)| setup);
    let mut accounts = vec![Vec::new(); traffic.workloads.len()];
    done.into_iter().for_each(|(workload, _, account)| accounts[workload].push(account));
    Ok(accounts)
}

impl WorkloadAdvice {
    fn outcome(&self) -> Outcome {
        self.settings.of(&self.recommended)
    }

    /// In pod-hours.
    fn saved(&self) -> f64 {
        self.settings.never().pod_hours - self.outcome().pod_hours
    }
}

impl BySetting {
    fn of(&self, typed: &str) -> Outcome {
        self.0.iter().find(|(it, _)| it == typed).map(|&(_, outcome)| outcome).unwrap_or_default()
    }

    fn never(&self) -> Outcome {
        self.0.last().map(|&(_, outcome)| outcome).unwrap_or_default()
    }

    /// The index of the one with the fewest pod-hours, when each cold start counts as some too.
    fn best(&self, options: &Options) -> usize {
        let hours_per_cold_start = options.cold_start_cost.0.as_secs_f64() / 3600.0;
        let costs = self
            .0
            .iter()
            .map(|(_, it)| it.pod_hours + it.cold_starts as f64 * hours_per_cold_start);
        costs.enumerate().min_by(|(_, left), (_, right)| left.total_cmp(right)).map_or(0, |it| it.0)
    }
}

impl Serialize for BySetting {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(typed, outcome)| (typed, outcome)))
    }
}

impl Outcome {
    fn new(account: &Account, requests: u64, size: Size, options: &Options) -> Self {
        let pod_hours = account.pod_seconds / 3600.0 * f64::from(size.replicas);
        let cpu_hours = size.cpu_millis.map(|millis| pod_hours * millis as f64 / 1000.0);
        let memory_gib_hours =
            size.memory_bytes.map(|bytes| pod_hours * bytes as f64 / BYTES_PER_GIB);
        let costs = [cpu_hours.zip(options.cpu_price), memory_gib_hours.zip(options.memory_price)];
        Self {
            pod_hours,
            cold_starts: account.cold_starts,
            wakes: account.wakes,
            waited: account.waited,
            share_waited: account.waited as f64 / requests.max(1) as f64,
            failed: account.failed,
            cpu_hours,
            memory_gib_hours,
            cost: sum_of_known(costs.map(|it| it.map(|(amount, price)| amount * price))),
        }
    }

    fn sum(outcomes: impl Iterator<Item = Self>, requests: u64) -> Self {
        let total = outcomes.fold(Self::default(), |sum, it| Self {
            pod_hours: sum.pod_hours + it.pod_hours,
            cold_starts: sum.cold_starts + it.cold_starts,
            wakes: sum.wakes + it.wakes,
            waited: sum.waited + it.waited,
            share_waited: 0.0,
            failed: sum.failed + it.failed,
            cpu_hours: sum_of_known([sum.cpu_hours, it.cpu_hours]),
            memory_gib_hours: sum_of_known([sum.memory_gib_hours, it.memory_gib_hours]),
            cost: sum_of_known([sum.cost, it.cost]),
        });
        Self { share_waited: total.waited as f64 / requests.max(1) as f64, ..total }
    }
}

fn sum_of_known(amounts: [Option<f64>; 2]) -> Option<f64> {
    amounts.into_iter().flatten().reduce(|left, right| left + right)
}
