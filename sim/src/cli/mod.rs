//! The `ebb-sim` command.

mod run;

use std::io::{BufReader, IsTerminal, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Parser;

use crate::{Failure, Scenario, advice, traffic};

const PAGE_DEFAULT: &str = "advice.html";

/// Runs ebb's core against a modelled cluster in virtual time, and checks its promises.
///
/// The exit code is 1 if a promise or an expectation is broken or a replay differs, and 2 for bad input.
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Play a scenario or real traffic, and print its time line and summary
    Run(run::Arguments),
    /// Compare idle times on real traffic, on all cores, and recommend one for each workload
    Advise {
        /// Access logs of nginx or Envoy, tables of times and names, ebb's recordings, or the folder of an
        /// Azure Functions trace; docs/reference/traffic.md has the formats
        #[arg(required = true)]
        traffic: Vec<PathBuf>,
        #[command(flatten)]
        options: advice::Options,
        /// Where to write the page [default: advice.html, and none with -o json]
        #[arg(long, value_name = "FILE")]
        html: Option<PathBuf>,
        /// JSON has every setting of every workload
        #[arg(long, short, value_name = "FORMAT", default_value = "table")]
        output: Output,
        #[command(flatten)]
        reading: traffic::Options,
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

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Output {
    Table,
    Json,
}

/// Runs the `ebb-sim` command with the arguments of this process.
pub fn main() -> ExitCode {
    let passed = match Command::parse() {
        Command::Run(arguments) => run::run(&arguments),
        Command::Advise { traffic, options, html, output, reading } => {
            advise(&traffic, (&reading, &options), html.as_deref(), output)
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

fn advise(
    paths: &[PathBuf],
    options: (&traffic::Options, &advice::Options),
    page: Option<&Path>,
    output: Output,
) -> Result<bool> {
    let advice = advice::advise(paths, options.0, options.1)?;
    print_notes(&advice.notes);
    match output {
        Output::Json => print(&(serde_json::to_string_pretty(&advice)? + "\n")),
        Output::Table => print(&advice::table::render(&advice)),
    }
    // JSON is for a program, which expects no file that it has not asked for.
    if let Some(path) = page.or((output == Output::Table).then_some(Path::new(PAGE_DEFAULT))) {
        write(path, &advice::page::render(&advice))?;
        eprintln!("The trade-off curve and the time lines are in {}", path.display());
    }
    Ok(true)
}

fn explore(seeds: Range<u64>, out: &Path) -> Result<bool> {
    anyhow::ensure!(out.is_dir(), "{} is not a folder", out.display());
    let total = seeds.end - seeds.start;
    let terminal = std::io::stderr().is_terminal();
    let every = (total / if terminal { 200 } else { 10 }).clamp(1, 10_000);
    // A panic is reported once, as a failure, and not for each run that shrinking makes.
    std::panic::set_hook(Box::new(|_| {}));
    let exploration = crate::explore(seeds, |done| {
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
    write(&path, &scenario.to_string())?;
    print(&format!("To repeat it: ebb-sim run {}\n", path.display()));
    Ok(false)
}

fn replay(path: &Path) -> Result<bool> {
    let file =
        std::fs::File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
    match crate::replay(BufReader::new(file), |line| print(&format!("{line}\n"))) {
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

fn print_notes(notes: &[String]) {
    notes.iter().for_each(|note| eprintln!("note: {note}"));
}

fn write(path: &Path, text: &str) -> Result<()> {
    std::fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))
}
