//! `ebb logs` prints what the pods of a function or a Service write, and can follow them through sleeps and wakes.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use ebb_core::api::{Kind, ObjectName};
use k8s_openapi::api::core::v1::{Container, Pod, Service};
use kube::api::{ListParams, LogParams};
use kube::{Api, ResourceExt};
use smol::io::{AsyncBufReadExt, AsyncReadExt};

use super::place::{Functions, Place, objects_of};
use super::subject::{PROXIED, Subject};
use crate::cli::cluster::{block_on, wait};
use crate::cli::output::print;

const DEFAULT_CONTAINER: &str = "kubectl.kubernetes.io/default-container";
const POLL: Duration = Duration::from_millis(500);
/// A longer line is printed in pieces.
const LINE_BYTES_MAX: u64 = 64 << 10;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// A function, or service/NAME
    name: Subject,
    /// Which container [default: a function's own, or else the pod's default or first]
    #[arg(long, short, value_name = "NAME")]
    container: Option<String>,
    /// Go on printing, through sleeps and wakes
    #[arg(long, short)]
    follow: bool,
    /// Begin with only so many lines of each pod
    #[arg(long, value_name = "LINES")]
    tail: Option<u32>,
    /// Print what a container wrote before its last restart
    #[arg(long, short, conflicts_with = "follow")]
    previous: bool,
    /// Begin each line with its pod's name, even if there is only one pod
    #[arg(long)]
    prefix: bool,
    #[command(flatten)]
    place: Place,
}

/// One run of a container.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Source {
    pod: String,
    container: String,
    restarts: i32,
}

impl Arguments {
    pub(super) fn run(self) -> Result<()> {
        let (pods, selection) = &self.find_pods()?;
        let list = || {
            let pods = wait(pods.list(selection))?;
            let sources = pods.iter().filter_map(|pod| self.source(pod).transpose());
            sources.collect::<Result<BTreeSet<_>>>()
        };
        let mut sources = list()?;
        // Once a second pod has appeared, the lines of the first get a prefix too.
        let has_prefix = &AtomicBool::new(self.prefix || sources.len() > 1);
        if sources.is_empty() {
            let what = if self.previous { "been restarted" } else { "started" };
            eprintln!(
                "no pod of {} has {what}; the logs of one that has gone to sleep are gone with it",
                self.name.name
            );
        }
        if !self.follow {
            return sources.iter().try_for_each(|source| self.copy(pods, source, has_prefix));
        }
        let mut seen = BTreeSet::new();
        let this = &self;
        std::thread::scope(|scope| {
            loop {
                has_prefix.fetch_or(sources.len() > 1, Ordering::Relaxed);
                for source in sources.difference(&seen) {
                    let source = Source::clone(source);
                    let copied = move || this.copy(pods, &source, has_prefix);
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

    /// A bare name is a Function's if there is one, and otherwise a Service's.
    fn find_pods(&self) -> Result<(Api<Pod>, ListParams)> {
        self.name.refuse_worker()?;
        let Subject { kind, name } = &self.name;
        let functions = self.place.functions()?;
        let function =
            if *kind == Some(Kind::Service) { None } else { Some(functions.require(name)) };
        let Functions { cluster, namespace } = functions;
        let service = match function {
            Some(Ok(function)) => {
                let namespace =
                    self.place.workload_namespace(&ObjectName::new(namespace, name.clone()));
                return Ok((cluster.api(&namespace), objects_of(&function)));
            }
            Some(Err(error)) if kind.is_some() => return Err(error),
            Some(Err(error)) => {
                wait(cluster.api::<Service>(&namespace).get(name)).map_err(|_| error)?
            }
            None => wait(cluster.api::<Service>(&namespace).get(name))?,
        };
        let mut selector = service.spec.and_then(|spec| spec.selector).unwrap_or_default();
        selector.remove(PROXIED);
        ensure!(!selector.is_empty(), "Service {name} has no selector");
        Ok((
            cluster.api(&namespace),
            ListParams::default().labels_from(&selector.into_iter().collect()),
        ))
    }

    /// This is `None` if the container has not run yet.
    fn source(&self, pod: &Pod) -> Result<Option<Source>> {
        let Some(spec) = &pod.spec else { return Ok(None) };
        let containers = || spec.containers.iter().chain(spec.init_containers.iter().flatten());
        let container = match self.container.as_ref().or(pod.annotations().get(DEFAULT_CONTAINER)) {
            Some(name) => containers().find(|it| it.name == *name).with_context(|| {
                let names = Vec::from_iter(containers().map(|it| it.name.as_str()));
                format!(
                    "pod {} has no container {name}; it has {}",
                    pod.name_any(),
                    names.join(", ")
                )
            })?,
            // A webhook may have added containers, and this variable marks a function's own.
            None => {
                let is_own = |it: &&Container| {
                    it.env.iter().flatten().any(|it| it.name == "RESOURCE_VERSION_COUNT")
                };
                containers()
                    .find(is_own)
                    .or(containers().next())
                    .context("a pod has no container")?
            }
        };
        let statuses = pod
            .status
            .iter()
            .flat_map(|it| it.container_statuses.iter().chain(&it.init_container_statuses));
        let Some(status) = statuses.flatten().find(|it| it.name == container.name) else {
            return Ok(None);
        };
        let has_restarted = status.last_state.as_ref().is_some_and(|it| it.terminated.is_some());
        let has_started = status.state.as_ref().is_none_or(|it| it.waiting.is_none());
        let source = Source {
            pod: pod.name_any(),
            container: container.name.clone(),
            restarts: status.restart_count,
        };
        Ok(if has_restarted || (has_started && !self.previous) { Some(source) } else { None })
    }

    fn copy(
        &self,
        pods: &Api<Pod>,
        Source { pod, container, .. }: &Source,
        has_prefix: &AtomicBool,
    ) -> Result<()> {
        let params = LogParams {
            container: Some(container.clone()),
            follow: self.follow,
            previous: self.previous,
            tail_lines: self.tail.map(Into::into),
            ..LogParams::default()
        };
        let mut log = Box::pin(wait(pods.log_stream(pod, &params))?);
        let mut line = Vec::new();
        while block_on(None, async {
            Ok((&mut log).take(LINE_BYTES_MAX).read_until(b'\n', &mut line).await?)
        })? > 0
        {
            let prefix = if has_prefix.load(Ordering::Relaxed) {
                format!("[{pod}] ")
            } else {
                String::new()
            };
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
