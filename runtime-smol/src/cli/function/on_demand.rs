//! `ebb wake` and `ebb sleep`, which wake a workload or put it to sleep whatever its traffic.

use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, bail};
use ebb_core::api::ObjectName;
use k8s_openapi::api::core::v1::Service;
use kube::api::{Patch, PatchParams};
use serde_json::{Value, json};

use super::place::Place;
use super::subject::Report;
use super::{Asking, why};
use crate::cli::cluster::{Cluster, wait};
use crate::cli::values::term;
use crate::words::{is_service, text};

/// The hold is an annotation, so that it outlasts a restart of ebb.
const AWAKE_UNTIL: &str = "ebb/awake-until";
const POLL: Duration = Duration::from_millis(200);
/// How long ebb may take to see that the annotation has gone.
const WATCH_LAG: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
pub(crate) struct Wake {
    #[command(flatten)]
    asking: Asking,
    /// Keep it awake for this long, even if nothing uses it
    #[arg(long = "for", value_name = "DURATION", value_parser = term)]
    duration: Option<Duration>,
}

#[derive(clap::Args)]
pub(crate) struct Sleep {
    #[command(flatten)]
    asking: Asking,
    /// How long to wait until it sleeps; 0s returns at once
    #[arg(long, value_name = "DURATION", default_value = "2m", value_parser = humantime::parse_duration)]
    timeout: Duration,
}

impl Wake {
    pub(super) fn run(self) -> Result<()> {
        let Asking { name, place, .. } = &self.asking;
        name.refuse_worker()?;
        let mut until = String::new();
        if let Some(duration) = self.duration {
            let end = humantime::format_rfc3339_seconds(SystemTime::now() + duration);
            annotate(place, &name.describe(place)?, Some(&end.to_string()))?;
            until = format!(" until {end}");
        }
        let report = name.wake(place)?;
        self.asking.show(&report, |report| format!("{} is awake{until}\n", kind_and_name(report)));
        Ok(())
    }
}

impl Sleep {
    pub(super) fn run(self) -> Result<()> {
        let Asking { name, place, .. } = &self.asking;
        name.refuse_worker()?;
        let before = name.describe(place)?;
        let (Report::Function(mut report) | Report::Service(mut report)) = before.clone();
        let began = Instant::now();
        let is_held = report["awakeUntil"].is_string();
        if is_held {
            annotate(place, &before, None)?;
        }
        let path = format!("{}/sleep", before.path());
        while !is_asleep(&report) {
            let reply = place.client.send("POST", &path, &Value::Null)?;
            if reply.status != 409 || !is_held || began.elapsed() > WATCH_LAG {
                report = reply.success()?;
                break;
            }
            std::thread::sleep(POLL);
        }
        while !is_asleep(&report) && !self.timeout.is_zero() {
            if began.elapsed() > self.timeout {
                bail!("it is still awake\n{}", why::explain(&report));
            }
            std::thread::sleep(POLL);
            report = place.client.send("GET", &before.path(), &Value::Null)?.success()?;
        }
        let state =
            if is_asleep(&report) { "is asleep" } else { "sleeps once its open requests end" };
        self.asking.show(&report, |report| format!("{} {state}\n", kind_and_name(report)));
        Ok(())
    }
}

fn is_asleep(report: &Value) -> bool {
    report["replicas"] == 0 && report["phase"] != "waking" && report["awakeUntil"].is_null()
}

fn kind_and_name(report: &Value) -> String {
    format!("{} {}", if is_service(report) { "service" } else { "function" }, text(&report["name"]))
}

fn annotate(place: &Place, subject: &Report, until: Option<&str>) -> Result<()> {
    let patch = Patch::Merge(json!({"metadata": {"annotations": {AWAKE_UNTIL: until}}}));
    let ObjectName { namespace, name, .. } = subject.name();
    let params = PatchParams::default();
    match subject {
        Report::Function(_) => {
            wait(place.functions()?.api().patch(&name, &params, &patch)).map(drop)
        }
        Report::Service(_) => {
            let services = Cluster::connect(&place.client.kubeconfig)?.api::<Service>(&namespace);
            wait(services.patch(&name, &params, &patch)).map(drop)
        }
    }
}
