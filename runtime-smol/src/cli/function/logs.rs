//! `ebb logs` prints what a function's pods write, and can follow them through sleeps and wakes.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use ebb_core::api::{Name, ObjectName};
use k8s_openapi::api::core::v1::{Container, Pod};
use kube::api::LogParams;
use kube::{Api, ResourceExt};
use smol::io::{AsyncBufReadExt, AsyncReadExt};

use super::place::{Functions, Place, objects_of};
use crate::cli::cluster::{block_on, wait};
use crate::cli::output::print;
use crate::cli::values::name;

const POLL: Duration = Duration::from_millis(500);
/// A longer line is printed in pieces.
const LINE_BYTES_MAX: u64 = 64 << 10;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[arg(value_parser = name)]
    name: Name,
    /// Go on printing, through sleeps and wakes
    #[arg(long, short)]
    follow: bool,
    /// Begin with only so many lines of each pod
    #[arg(long, value_name = "LINES")]
    tail: Option<u32>,
    /// Print what a container wrote before its last restart
    #[arg(long, short, conflicts_with = "follow")]
    previous: bool,
    /// Begin each line with its pod's name
    #[arg(long)]
    prefix: bool,
    #[command(flatten)]
    place: Place,
}

/// One run of the function's container.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Source {
    pod: String,
    container: String,
    restarts: i32,
}

impl Arguments {
    pub(super) fn run(self) -> Result<()> {
        let functions = self.place.functions()?;
        let function = functions.require(&self.name)?;
        let Functions { cluster, namespace } = functions;
        let namespace =
            self.place.workload_namespace(&ObjectName::new(namespace, self.name.clone()));
        let pods = &cluster.api::<Pod>(&namespace);
        let selection = objects_of(&function);
        let list = || {
            anyhow::Ok(BTreeSet::from_iter(
                wait(pods.list(&selection))?.iter().filter_map(|pod| self.source(pod)),
            ))
        };
        let mut sources = list()?;
        if sources.is_empty() {
            let what = if self.previous { "been restarted" } else { "started" };
            eprintln!(
                "no pod of {} has {what}; the logs of one that has gone to sleep are gone with it",
                self.name
            );
        }
        if !self.follow {
            return sources.iter().try_for_each(|source| self.copy(pods, source));
        }
        let mut seen = BTreeSet::new();
        let this = &self;
        std::thread::scope(|scope| {
            loop {
                for source in sources.difference(&seen) {
                    let source = Source::clone(source);
                    let copied = move || this.copy(pods, &source);
                    scope.spawn(move || copied().map_err(|error| eprintln!("warning: {error:#}")));
                }
                std::thread::sleep(POLL);
                seen = sources;
                sources = list()
                    .inspect_err(|error| eprintln!("warning: {error:#}"))
                    .unwrap_or_else(|_| seen.clone());
            }
        })
    }

    /// This is `None` if the function's container has not run yet.
    fn source(&self, pod: &Pod) -> Option<Source> {
        // A webhook may have added containers, and this variable marks the function's own.
        let is_own =
            |it: &&Container| it.env.iter().flatten().any(|it| it.name == "RESOURCE_VERSION_COUNT");
        let container = pod.spec.as_ref()?.containers.iter().find(is_own)?;
        let status = pod
            .status
            .as_ref()?
            .container_statuses
            .iter()
            .flatten()
            .find(|it| it.name == container.name)?;
        let has_restarted = status.last_state.as_ref().is_some_and(|it| it.terminated.is_some());
        let has_started = status.state.as_ref().is_none_or(|it| it.waiting.is_none());
        let source = Source {
            pod: pod.name_any(),
            container: container.name.clone(),
            restarts: status.restart_count,
        };
        if has_restarted || (has_started && !self.previous) { Some(source) } else { None }
    }

    fn copy(&self, pods: &Api<Pod>, Source { pod, container, .. }: &Source) -> Result<()> {
        let params = LogParams {
            container: Some(container.clone()),
            follow: self.follow,
            previous: self.previous,
            tail_lines: self.tail.map(Into::into),
            ..LogParams::default()
        };
        let prefix = if self.prefix { format!("[{pod}] ") } else { String::new() };
        let mut log = Box::pin(wait(pods.log_stream(pod, &params))?);
        let mut line = Vec::new();
        while block_on(None, async {
            Ok((&mut log).take(LINE_BYTES_MAX).read_until(b'\n', &mut line).await?)
        })? > 0
        {
            if !print(&format!(
                "{prefix}{}\n",
                String::from_utf8_lossy(&line).trim_end_matches('\n')
            )) {
                std::process::exit(0);
            }
            line.clear();
        }
        Ok(())
    }
}
