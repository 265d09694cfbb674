//! The `ebb-sim` command.

use std::io::{BufReader, IsTerminal, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Parser;
use ebb_sim::{Failure, Scenario};

/// Without `--full`, a longer time line is cut to this many lines.
const LINES_SHOWN: usize = 200;

/// Runs ebb's core against a modelled cluster in virtual time, and checks its promises.
///
/// The exit code is 1 if a promise or an expectation is broken or a replay differs, and 2 for bad input.
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Play a scenario, and print its time line and summary
    Run {
        /// A YAML file; docs/guides/simulate.md has the format
        scenario: PathBuf,
        /// Draw replicas, requests and faults over time
        #[arg(long, value_name = "FILE.svg")]
        timeline: Option<PathBuf>,
        /// Give every Function this idle time, to compare one with another
        #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
        idle_timeout: Option<Duration>,
        /// Print the whole of a long time line
        #[arg(long)]
        full: bool,
        /// Print the summary alone
        #[arg(long, short, conflicts_with = "full")]
        quiet: bool,
    },
    /// Search random worlds for a broken promise, on all cores
    Explore {
        /// One seed, or a range without its end
        #[arg(long, value_name = "FROM..TO", default_value = "0..1000", value_parser = seeds)]
        seeds: Range<u64>,
        /// Where to save a failing scenario
        #[arg(long, value_name = "FOLDER", default_value = ".")]
        out: PathBuf,
    },
    /// Print the scenario of one random world
    Generate {
        /// Its seed
        seed: u64,
    },
    /// Give a recording's inputs to the core, and compare the commands
    Replay {
        /// A file written by `ebb serve --record`
        recording: PathBuf,
    },
}

fn main() -> ExitCode {
    let passed = match Command::parse() {
        Command::Run { scenario, timeline, idle_timeout, full, quiet } => {
            let lines = if quiet {
                0
            } else if full {
                usize::MAX
            } else {
                LINES_SHOWN
            };
            run(&scenario, timeline.as_deref(), idle_timeout, lines)
        }
        Command::Explore { seeds, out } => explore(seeds, &out),
        Command::Generate { seed } => {
            print(&Scenario::from_seed(seed).to_string());
            Ok(true)
        }
        Command::Replay { recording } => replay(&recording),
    };
    match passed {
        Ok(passed) => ExitCode::from(u8::from(!passed)),
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::from(2)
        }
    }
}

fn run(
    path: &Path,
    picture: Option<&Path>,
    idle: Option<Duration>,
    lines_max: usize,
) -> Result<bool> {
    let mut scenario = Scenario::read(path)?;
    if let Some(idle) = idle {
        scenario = scenario.with_idle_timeout(idle.as_secs() + u64::from(idle.subsec_nanos() > 0));
    }
    let result = scenario.run();
    let run = result.as_ref().unwrap_or_else(|broken| broken.run());
    let timeline = run.timeline();
    let lines: Vec<_> = timeline.split_inclusive('\n').collect();
    match (lines.len().saturating_sub(lines_max), &result) {
        _ if lines_max == 0 => {}
        (0, _) => print(&format!("{timeline}\n")),
        (cut, Ok(_)) => {
            print(&format!("{}… --full shows the rest\n\n", lines[..lines.len() - cut].concat()))
        }
        (cut, Err(_)) => {
            print(&format!("… --full shows what came before\n{}\n", lines[cut..].concat()))
        }
    }
    print(&run.summary().to_string());
    print(
        &result
            .as_ref()
            .map_or_else(|broken| format!("\n{broken}\n"), |_| "Every promise held.\n".to_owned()),
    );
    if let Some(path) = picture {
        std::fs::write(path, run.picture())
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(result.is_ok())
}

fn explore(seeds: Range<u64>, out: &Path) -> Result<bool> {
    anyhow::ensure!(out.is_dir(), "{} is not a folder", out.display());
    let total = seeds.end - seeds.start;
    let terminal = std::io::stderr().is_terminal();
    let every = (total / if terminal { 200 } else { 10 }).clamp(1, 10_000);
    // A panic is reported once, as a failure, and not for each run that shrinking makes.
    std::panic::set_hook(Box::new(|_| {}));
    let exploration = ebb_sim::explore(seeds, |done| {
        if done % every == 0 {
            eprint!("{done} of {total} worlds{}", if terminal { "\r" } else { "\n" });
        }
    });
    let Some(Failure { seed, scenario, broken, .. }) = exploration.failure else {
        print(&format!("{}\nEvery promise held in all {total} worlds.\n", exploration.coverage));
        return Ok(true);
    };
    let path = out.join(format!("seed-{seed}.yaml"));
    print(&format!("\n{scenario}\n{}\nSeed {seed}, shrunk: {broken}\n", broken.run().timeline()));
    std::fs::write(&path, scenario.to_string())
        .with_context(|| format!("cannot write {}", path.display()))?;
    print(&format!("To repeat it: ebb-sim run {}\n", path.display()));
    Ok(false)
}

fn replay(path: &Path) -> Result<bool> {
    let file =
        std::fs::File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
    match ebb_sim::replay(BufReader::new(file), |line| print(&format!("{line}\n"))) {
        Ok(replay) => print(&format!("{replay}\n")),
        Err(error) if error.is_difference() => {
            print(&format!("{}: {error}\n", path.display()));
            return Ok(false);
        }
        Err(error) => return Err(error).context(path.display().to_string()),
    }
    Ok(true)
}

fn seeds(text: &str) -> Result<Range<u64>, &'static str> {
    let number = |text: &str| {
        text.parse::<u64>().map_err(|_| "expected a seed, or a range such as 0..10000")
    };
    let range = match text.split_once("..") {
        Some((from, to)) => number(from)?..number(to)?,
        None => number(text)?..number(text)?.saturating_add(1),
    };
    if range.is_empty() { Err("the range is empty") } else { Ok(range) }
}

/// A reader that has left, such as `head`, is no error.
fn print(text: &str) {
    _ = std::io::stdout().write_all(text.as_bytes());
}
