//! `ebb logs`.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Result, anyhow};
use ebb_core::api::{Name, ObjectName};
use http_body_util::BodyExt;
use serde_json::Value;

use super::place::{Functions, Place};
use crate::cli::cluster::{Cluster, Reply};
use crate::cli::output::{print, text};
use crate::cli::values::name;

const POLL: Duration = Duration::from_millis(500);
/// A longer line is printed in pieces.
const LINE_BYTES_MAX: usize = 64 << 10;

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
    restarts: u64,
}

impl Arguments {
    pub(super) fn run(self) -> Result<()> {
        let functions = self.place.functions()?;
        let function = functions.require(&self.name)?;
        let Functions { cluster, namespace } = functions;
        let namespace =
            self.place.workload_namespace(&ObjectName::new(namespace, self.name.clone()));
        let pods = format!("/api/v1/namespaces/{namespace}/pods");
        let selection =
            format!("{pods}?labelSelector=functionUid%3D{}", text(&function["metadata"]["uid"]));
        let list = || Ok::<_, anyhow::Error>(self.sources(&cluster.get(&selection)?.success()?));
        let mut sources = list()?;
        if sources.is_empty() {
            let what = if self.previous { "been restarted" } else { "started" };
            eprintln!(
                "no pod of {} has {what}; the logs of one that has gone to sleep are gone with it",
                self.name
            );
        }
        if !self.follow {
            return sources
                .iter()
                .try_for_each(|source| smol::block_on(self.copy(&cluster, &pods, source)));
        }
        let (mut seen, cluster, pods, this) = (BTreeSet::new(), &cluster, &pods, &self);
        std::thread::scope(|scope| {
            loop {
                for source in sources.difference(&seen) {
                    let source = Source::clone(source);
                    let copied = move || smol::block_on(this.copy(cluster, pods, &source));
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

    fn sources(&self, pods: &Value) -> BTreeSet<Source> {
        let items = |list: &'_ Value| list.as_array().cloned().unwrap_or_default();
        let source = |pod: Value| {
            // A webhook may have added containers, and this variable marks the function's own.
            let is_own = |it: &Value| {
                items(&it["env"]).iter().any(|it| it["name"] == "RESOURCE_VERSION_COUNT")
            };
            let container = items(&pod["spec"]["containers"]).into_iter().find(is_own)?;
            let status = items(&pod["status"]["containerStatuses"])
                .into_iter()
                .find(|it| it["name"] == container["name"])?;
            let has_run = status["lastState"]["terminated"].is_object()
                || (!self.previous && status["state"]["waiting"].is_null());
            has_run.then(|| Source {
                pod: text(&pod["metadata"]["name"]).into(),
                container: text(&container["name"]).into(),
                restarts: status["restartCount"].as_u64().unwrap_or(0),
            })
        };
        items(&pods["items"]).into_iter().filter_map(source).collect()
    }

    async fn copy(
        &self,
        cluster: &Cluster,
        pods: &str,
        Source { pod, container, .. }: &Source,
    ) -> Result<()> {
        let tail = self.tail.map(|lines| format!("&tailLines={lines}")).unwrap_or_default();
        let path = format!(
            "{pods}/{pod}/log?container={container}&follow={}&previous={}{tail}",
            self.follow, self.previous
        );
        let response = cluster.open(http::Request::get(path).body(String::new())?).await?;
        if !response.status().is_success() {
            return Reply::read(response).await?.success().map(drop);
        }
        let prefix = if self.prefix { format!("[{pod}] ") } else { String::new() };
        let flush = |line: &mut Vec<u8>| {
            let text = String::from_utf8_lossy(line);
            if !print(&format!("{prefix}{}\n", text.trim_end_matches('\n'))) {
                std::process::exit(0);
            }
            line.clear();
        };
        let (mut body, mut line) = (response.into_body(), Vec::new());
        while let Some(frame) = body.frame().await {
            let Ok(data) = frame.map_err(|error| anyhow!(error))?.into_data() else { continue };
            for piece in data.split_inclusive(|&byte| byte == b'\n') {
                line.extend_from_slice(piece);
                if piece.ends_with(b"\n") || line.len() > LINE_BYTES_MAX {
                    flush(&mut line);
                }
            }
        }
        if !line.is_empty() {
            flush(&mut line);
        }
        Ok(())
    }
}
