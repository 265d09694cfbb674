//! `ebb run`.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use ebb_core::api::ObjectName;
use serde_json::Value;

use super::manifest::{TOKEN, Wishes};
use super::place::Place;
use super::{Format, describe, wake};
use crate::cli::output::{print, text};

const POLL: Duration = Duration::from_millis(100);
/// For ebb's watch to show the Function.
const SEEN_WITHIN: Duration = Duration::from_secs(10);
const READY_WITHIN: Duration = Duration::from_secs(300);

#[derive(clap::Args)]
#[command(
    after_help = "An update takes the flags as a whole: one that is left out goes back to its default.

Examples:
  ebb run hello --image nginx --port 80
  ebb run api --image registry.example/api:2 --port 8080 --max 5 --secret db --ready-path /healthz
  ebb run files --image busybox --port 80 --command -- httpd -f -h /etc"
)]
pub(crate) struct Arguments {
    #[command(flatten)]
    wishes: Wishes,
    /// Print the manifest, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Return once the Function is stored, without asking ebb how it fares
    #[arg(long)]
    no_wait: bool,
    /// Print ebb's report, or the manifest, in this form
    #[arg(long, short, value_name = "FORMAT")]
    output: Option<Format>,
    #[command(flatten)]
    place: Place,
}

impl Arguments {
    pub(super) fn run(self) -> Result<()> {
        let function = ObjectName::new(self.place.namespace()?, self.wishes.name.clone());
        let manifest = self.wishes.manifest(&function).unwrap_or_else(|mistake| {
            clap::Error::raw(clap::error::ErrorKind::ValueValidation, format!("{mistake:#}\n"))
                .exit()
        });
        if self.dry_run {
            print(&if self.output.is_some() {
                format!("{manifest:#}\n")
            } else {
                serde_saphyr::to_string(&manifest)?
            });
            return Ok(());
        }
        let (stored, updated) = self.apply(manifest)?;
        let mut report =
            if self.no_wait { stored.clone() } else { self.await_ready(&function, &stored)? };
        // Only a pod can show that an update works.
        if updated && report["phase"] == "asleep" {
            report = wake(&self.place.client, &function)?;
        }
        match report["url"].as_str() {
            _ if self.output.is_some() => _ = print(&format!("{report:#}\n")),
            Some(url) => _ = print(&format!("{url}\n")),
            None if report["exposed"] == true => {
                eprintln!("it has no URL, since ebb was started without --gateway-listen")
            }
            None => {}
        }
        Ok(())
    }

    /// Returns what is stored, and whether that is a new spec for an old Function.
    fn apply(&self, mut manifest: Value) -> Result<(Value, bool)> {
        let (functions, name) = (self.place.functions()?, &self.wishes.name);
        let before = functions.get(name)?;
        let metadata = before.as_ref().map_or(&Value::Null, |before| &before["metadata"]);
        ensure!(metadata["deletionTimestamp"].is_null(), "function {name} is still being deleted");
        // Forgetting a flag must not open a function to everyone.
        let token = &metadata["annotations"][TOKEN];
        if token.is_string()
            && !self.wishes.no_token
            && manifest["metadata"]["annotations"][TOKEN].is_null()
        {
            manifest["metadata"]["annotations"][TOKEN] = token.clone();
        }
        let path = functions.path(name) + "?fieldManager=ebb-run&force=true&fieldValidation=Strict";
        let mut reply = functions.cluster.send("PATCH", &path, &manifest)?;
        // Fission's old CRD requires the empty name that its new one refuses.
        if text(&reply.body["message"]).contains("spec.environment.name: Required") {
            manifest["spec"]["environment"]["name"] = "".into();
            reply = functions.cluster.send("PATCH", &path, &manifest)?;
        }
        let stored = reply.success()?;
        let kept = self.wishes.no_token && stored["metadata"]["annotations"][TOKEN].is_string();
        ensure!(
            !kept,
            "the token was set by other means; remove it with `kubectl annotate function {name} {TOKEN}-`"
        );
        let unchanged = metadata["resourceVersion"] == stored["metadata"]["resourceVersion"];
        let fate = if before.is_none() {
            "created"
        } else if unchanged {
            "unchanged"
        } else {
            "updated"
        };
        eprintln!("function {name} is {fate}");
        let updated =
            before.is_some() && metadata["generation"] != stored["metadata"]["generation"];
        Ok((stored, updated))
    }

    fn await_ready(&self, function: &ObjectName, stored: &Value) -> Result<Value> {
        let (began, metadata) = (Instant::now(), &stored["metadata"]);
        loop {
            let reply = describe(&self.place.client, function)
                .context("the Function is stored, but its state is unknown")?;
            let unseen = matches!(reply.status, 404 | 503) && began.elapsed() < SEEN_WITHIN;
            let report = if unseen { Ok(Value::Null) } else { reply.success() };
            let report =
                report.context("the Function stays stored, but ebb has no report on it")?;
            let current = report["uid"] == metadata["uid"]
                && report["generation"].as_u64() >= metadata["generation"].as_u64()
                && report["exposed"] == (metadata["annotations"]["ebb/expose"] == "true");
            if current && report["reason"].is_string() {
                bail!("{}: {}", text(&report["reason"]), text(&report["message"]));
            } else if current && report["upToDate"] == true && report["phase"] != "waking" {
                return Ok(report);
            }
            ensure!(
                began.elapsed() < READY_WITHIN,
                "it is not ready yet; see `ebb why {}`",
                function.name
            );
            std::thread::sleep(POLL);
        }
    }
}
