//! Times the simulator on one core: `cargo bench -p ebb-tests --bench simulator`.

use std::error::Error;
use std::time::{Duration, Instant};

use ebb_sim::Scenario;

/// This is the allocator of the `ebb-sim` command.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const INPUTS_PER_SECOND_TARGET: f64 = 250_000.0;
const SPEC: &str = "{InvokeStrategy: {ExecutionStrategy: {ExecutorType: container}}, podspec: {containers: [{image: app, ports: [{containerPort: 80}]}]}}";
const WEEK_TARGET: Duration = Duration::from_secs(30);

fn main() -> Result<(), Box<dyn Error>> {
    println!("A week of 100 functions, each with a request a minute and an idle time of 60 s");
    println!(
        "arrivals   requests  cold starts  core inputs  seconds  inputs/s  of target: time  rate"
    );
    for (arrivals, random) in [("even", false), ("Poisson", true)] {
        let scenario = week(random)?;
        let began = Instant::now();
        let run = scenario.run()?;
        let (took, summary) = (began.elapsed().as_secs_f64(), run.summary());
        let rate = summary.core_inputs() as f64 / took;
        println!(
            "{arrivals:9} {:>9} {:>12} {:>12} {took:>8.1} {rate:>9.0} {:>15.2}x {:>4.1}x",
            summary.requests(),
            summary.cold_starts(),
            summary.core_inputs(),
            took / WEEK_TARGET.as_secs_f64(),
            rate / INPUTS_PER_SECOND_TARGET,
        );
    }
    println!("Functions that are built asleep, and each woken once\nfunctions  seconds");
    for count in [10_000, 100_000] {
        let scenario: Scenario =
            format!("version: 1\nduration: 1h\nebb: {{startAsleep: true}}\n{}", manifests(count))
                .parse()?;
        let began = Instant::now();
        scenario.run()?;
        println!("{count:>9} {:>8.1}", began.elapsed().as_secs_f64());
    }
    Ok(())
}

fn manifests(count: usize) -> String {
    let lines = (0..count)
        .map(|n| format!("- {{kind: Function, metadata: {{name: f{n}}}, spec: {SPEC}}}\n"));
    format!("manifests:\n{}", String::from_iter(lines))
}

fn week(random: bool) -> Result<Scenario, Box<dyn Error>> {
    let steps: String = (0..100)
        .map(|n| format!("  - {{at: {}ms, every: 1m, random: {random}, request: f{n}}}\n", n * 600))
        .collect();
    Ok(format!("version: 1\nduration: 7d\n{}steps:\n{steps}", manifests(100)).parse()?)
}
