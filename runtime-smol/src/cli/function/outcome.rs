//! Waits until a Function that has just been stored serves, or says why it does not.

use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use ebb_core::api::ObjectName;
use serde_json::Value;

use super::{Format, describe, wake};
use crate::cli::client::Client;
use crate::cli::output::print;
use crate::words::text;

const POLL: Duration = Duration::from_millis(100);
/// For ebb's watch to show the Function.
const SEEN_WITHIN: Duration = Duration::from_secs(10);
const READY_WITHIN: Duration = Duration::from_secs(300);
/// Nothing tells a slow container from one that has another port, so it gets this long by default.
const SLOW_START: Duration = Duration::from_secs(30);
/// Where ebb cannot connect to a pod, one that has no probe must stay up for this long.
const STAYS_UP_FOR: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
pub(super) struct Waiting {
    /// Return once the Function is stored, without asking ebb how it fares
    #[arg(long)]
    pub(super) no_wait: bool,

    /// How long a pod may take to get a node, to listen or to pass its probe [default: 30s for a
    /// container that runs]. An update that is slow to listen also needs --ready-path
    #[arg(long, value_name = "DURATION", conflicts_with = "no_wait", value_parser = humantime::parse_duration)]
    wait: Option<Duration>,
}

/// The state of one wait.
struct Watch<'a> {
    client: &'a Client,
    function: ObjectName,
    stored: &'a Value,
    patience: Option<Duration>,
    began: Instant,
    late_since: Option<Instant>,
    serving_since: Option<Instant>,
    /// The last delay that was printed.
    told: Option<String>,
}

impl Waiting {
    /// Prints the function's URL once it serves. `is_update` says that an old Function has a new spec.
    pub(super) fn report(
        &self,
        client: &Client,
        stored: &Value,
        is_update: bool,
        output: Option<Format>,
    ) -> Result<()> {
        let metadata = &stored["metadata"];
        let mut watch = Watch {
            client,
            function: ObjectName::new(text(&metadata["namespace"]), text(&metadata["name"])),
            stored,
            patience: self.wait,
            began: Instant::now(),
            late_since: None,
            serving_since: None,
            told: None,
        };
        let mut report = if self.no_wait { stored.clone() } else { watch.until_ready(None)? };
        // Only a pod can show that an update works.
        if is_update && report["phase"] == "asleep" {
            let client = client.clone();
            let function = watch.function.clone();
            report =
                watch.until_ready(Some(std::thread::spawn(move || wake(&client, &function))))?;
        }
        match report["url"].as_str() {
            _ if output.is_some() => _ = print(&format!("{report:#}\n")),
            Some(url) => _ = print(&format!("{url}\n")),
            None if report["exposed"] == true => {
                eprintln!("it has no URL, since ebb was started without --gateway-listen")
            }
            None => {}
        }
        Ok(())
    }
}

impl Watch<'_> {
    fn until_ready(&mut self, mut waking: Option<JoinHandle<Result<Value>>>) -> Result<Value> {
        loop {
            let woken = waking.take_if(|waking| waking.is_finished());
            if let Some(report) = self.current_report()? {
                self.check_for_fault(&report)?;
                if self.is_ready(&report) && waking.is_none() {
                    return Ok(report);
                }
            }
            if let Some(Ok(Err(failure))) = woken.map(JoinHandle::join) {
                ensure!(self.patience.is_some() && self.late_since.is_some(), failure);
            }
            ensure!(
                self.began.elapsed() < READY_WITHIN + self.patience.unwrap_or_default(),
                "it is not ready yet; see `ebb why {}`",
                self.function.name
            );
            std::thread::sleep(POLL);
        }
    }

    /// `None` until ebb has seen what was stored.
    fn current_report(&self) -> Result<Option<Value>> {
        let reply = describe(self.client, &self.function)
            .context("the Function is stored, but its state is unknown")?;
        if matches!(reply.status, 404 | 503) && self.began.elapsed() < SEEN_WITHIN {
            return Ok(None);
        }
        let report =
            reply.success().context("the Function was stored, but ebb has no report on it")?;
        let metadata = &self.stored["metadata"];
        let is_current = report["uid"] == metadata["uid"]
            && report["generation"].as_u64() >= metadata["generation"].as_u64()
            && report["exposed"] == (metadata["annotations"]["ebb/expose"] == "true");
        Ok(is_current.then_some(report))
    }

    fn check_for_fault(&mut self, report: &Value) -> Result<()> {
        ensure!(
            report["leaseStanding"] != "ended",
            "its lease {} has ended, so it is being deleted",
            text(&report["lease"])
        );
        let delay = report["waitingFor"].as_str();
        // ebb tries such an update again beside the last revision, so it may yet succeed.
        let is_retried = report["reason"] == "ProbeFailing";
        self.late_since =
            (delay.is_some() || is_retried).then(|| self.late_since.unwrap_or_else(Instant::now));
        let Some(reason) = report["reason"].as_str() else { return Ok(()) };
        let fault = format!("{reason}: {}", text(&report["message"]));
        let is_only_late = matches!(
            reason,
            "NotListening" | "ProbeFailing" | "Unschedulable" | "ContainerFailed" | "StartTimedOut"
        );
        let is_given_up = report["fallingBack"] == true && !is_retried;
        ensure!(
            !(is_given_up && reason == "NotListening"),
            "{fault}\nif it is only slow, add --ready-path: the old pod then serves until the new one is ready"
        );
        let late_since = match self.late_since {
            Some(since) if is_only_late && !is_given_up => since,
            _ => bail!(fault),
        };
        let usual = if matches!(reason, "NotListening" | "ProbeFailing") {
            SLOW_START
        } else {
            Duration::ZERO
        };
        let left = self.patience.unwrap_or(usual).saturating_sub(late_since.elapsed());
        ensure!(!left.is_zero(), "{fault}\nif it is only slow, give it longer with --wait");
        if self.told.replace(reason.to_owned()).as_deref() != Some(reason) {
            eprintln!("waiting up to {}s more: {fault}", left.as_secs() + 1);
        }
        Ok(())
    }

    fn is_ready(&mut self, report: &Value) -> bool {
        let is_settled = report["upToDate"] == true
            && report["reason"].is_null()
            && report["phase"] != "waking"
            && report["listening"] != false;
        self.serving_since = is_settled.then(|| self.serving_since.unwrap_or_else(Instant::now));
        let has_probe =
            self.stored["spec"]["podspec"]["containers"][0]["readinessProbe"].is_object();
        let is_unproven =
            report["phase"] == "serving" && report["listening"].is_null() && !has_probe;
        self.serving_since.is_some_and(|since| !is_unproven || since.elapsed() >= STAYS_UP_FOR)
    }
}
