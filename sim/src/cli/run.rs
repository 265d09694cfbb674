//! `ebb-sim run`, which plays a scenario or real traffic.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::json;

use super::{Output, print, print_notes, write};
use crate::scenario::{Span, WorldSettings};
use crate::traffic::{self, Traffic};
use crate::traffic_run::{self, Setup};
use crate::{Broken, Run, Scenario};

/// Without `--full`, a longer time line is cut to this many lines.
const LINES_SHOWN: usize = 200;
/// This is a managed Service's.
const TRAFFICS_IDLE_DEFAULT: Duration = Duration::from_secs(15 * 60);

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// A scenario in YAML, or any files or folders of traffic; docs/reference has the formats
    #[arg(required = true, value_name = "SCENARIO | TRAFFIC")]
    paths: Vec<PathBuf>,
    /// Draw replicas, requests and faults over time
    #[arg(long, value_name = "FILE.svg")]
    timeline: Option<PathBuf>,
    /// Give every workload this idle time, to compare one with another [default for traffic: 15m]
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    idle_timeout: Option<Duration>,
    /// How long a pod takes to become ready, unless a scenario says otherwise of its image
    #[arg(long, value_name = "DURATION")]
    pod_start: Option<Span>,
    /// Print the whole of a long time line
    #[arg(long)]
    full: bool,
    /// Print the summary alone
    #[arg(long, short, conflicts_with = "full")]
    quiet: bool,
    /// JSON has the summary alone
    #[arg(long, short, value_name = "FORMAT", default_value = "table")]
    output: Output,
    #[command(flatten)]
    reading: traffic::Options,
}

pub(super) fn run(arguments: &Arguments) -> Result<bool> {
    let result = play(arguments)?;
    let run = result.as_ref().unwrap_or_else(|broken| broken.run());
    if arguments.output == Output::Json {
        let mut summary = run.summary().json();
        summary["broken"] = json!(result.as_ref().err().map(ToString::to_string));
        print(&format!("{summary:#}\n"));
    } else {
        if !arguments.quiet {
            print_timeline(
                run,
                result.is_ok(),
                if arguments.full { usize::MAX } else { LINES_SHOWN },
            );
        }
        print(&run.summary().to_string());
        print(
            &result.as_ref().map_or_else(
                |broken| format!("\n{broken}\n"),
                |_| "Every promise held.\n".to_owned(),
            ),
        );
    }
    if let Some(path) = &arguments.timeline {
        write(path, &run.picture())?;
    }
    Ok(result.is_ok())
}

fn play(
    Arguments { paths, idle_timeout, pod_start, reading, .. }: &Arguments,
) -> Result<Result<Run, Broken>> {
    if paths.len() > 1 || traffic::is_traffic(&paths[0]) {
        let scenario = paths.iter().find(|path| path.is_file() && !traffic::is_traffic(path));
        ensure!(scenario.is_none(), "give either one scenario, or files of traffic");
        let traffic = Traffic::read(paths, reading, &|_| None)?;
        print_notes(&traffic.notes);
        let setup = Setup {
            pod_start: pod_start.unwrap_or(WorldSettings::default().pod_start).0,
            idle: idle_timeout
                .unwrap_or(TRAFFICS_IDLE_DEFAULT)
                .min(Duration::from_secs(u32::MAX.into())),
            annotations: Default::default(),
        };
        return traffic_run::run(&traffic, &setup);
    }
    let mut scenario = Scenario::read(&paths[0])?;
    if let Some(idle) = idle_timeout {
        scenario = scenario.with_idle_timeout(idle.as_secs() + u64::from(idle.subsec_nanos() > 0));
    }
    scenario.world.pod_start = pod_start.unwrap_or(scenario.world.pod_start);
    Ok(scenario.run())
}

/// Of a run that has broken a promise, the end is what matters.
fn print_timeline(run: &Run, has_passed: bool, lines_max: usize) {
    let timeline = run.timeline();
    let lines: Vec<_> = timeline.split_inclusive('\n').collect();
    print(&match lines.len().saturating_sub(lines_max) {
        0 => format!("{timeline}\n"),
        cut if has_passed => {
            format!("{}… --full shows the rest\n\n", lines[..lines.len() - cut].concat())
        }
        cut => format!("… --full shows what came before\n{}\n", lines[cut..].concat()),
    });
}
