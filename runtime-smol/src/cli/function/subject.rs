//! The function, the managed Service or the worker that a command names.

use std::str::FromStr;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use ebb_core::api::{Kind, Name, ObjectName};
use serde_json::Value;

use super::place::Place;
use crate::cli::client::Client;
use crate::cli::cluster::Reply;
use crate::cli::values::name;
use crate::words::text;

/// The key that ebb adds to the selector of a Service that it manages.
pub(crate) const PROXIED: &str = "ebb/proxied";
const POLL: Duration = Duration::from_millis(100);
/// A start that has not failed by then is given up on.
const WAKE_TIMEOUT: Duration = Duration::from_secs(600);

#[derive(Clone)]
pub(crate) struct Subject {
    /// A bare name is a function's if there is one, and otherwise a Service's.
    pub(crate) kind: Option<Kind>,
    pub(crate) name: Name,
}

#[derive(Clone)]
pub(super) enum Report {
    Function(Value),
    /// A worker's report has the same form.
    Service(Value),
}

impl Report {
    pub(super) fn name(&self) -> ObjectName {
        let (Self::Function(report) | Self::Service(report)) = self;
        ObjectName::new(text(&report["namespace"]), text(&report["name"]))
    }

    /// Where ebb's API has the function or the Service.
    pub(super) fn path(&self) -> String {
        let plural = if matches!(self, Self::Function(_)) { "functions" } else { "services" };
        format!("/v1/{plural}/{}", self.name())
    }
}

impl FromStr for Subject {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let Some((kind, rest)) = text.split_once('/') else {
            return Ok(Self { kind: None, name: name(text)? });
        };
        let kind = match kind.trim().to_lowercase().as_str() {
            "service" | "services" | "svc" => Kind::Service,
            "function" | "functions" | "fn" => Kind::Function,
            "deployment" | "deployments" | "deploy" => Kind::Deployment,
            "statefulset" | "statefulsets" | "sts" => Kind::StatefulSet,
            "cronjob" | "cronjobs" | "cj" => Kind::CronJob,
            _ => return Err("expected NAME, service/NAME or function/NAME"),
        };
        Ok(Self { kind: Some(kind), name: name(rest)? })
    }
}

impl Subject {
    pub(crate) fn refuse_worker(&self) -> Result<()> {
        ensure!(
            self.workload().is_none(),
            "name the workload by its Service, or by a Service or a function of its group"
        );
        Ok(())
    }

    /// Such as `deployment/web`, if that is how it was named.
    fn workload(&self) -> Option<String> {
        let kind = self.kind.filter(|kind| !matches!(kind, Kind::Function | Kind::Service))?;
        Some(format!("{}/{}", kind.to_string().to_lowercase(), self.name))
    }

    pub(super) fn describe(&self, place: &Place) -> Result<Report> {
        let name = ObjectName::new(place.namespace()?, self.name.clone());
        if let Some(workload) = self.workload() {
            let list =
                |kind| place.client.list(&format!("/v1/{kind}?namespace={}", name.namespace));
            let mut reports = list("workers")?.into_iter().chain(list("services")?);
            let report = reports.find(|report| report["workload"] == workload);
            return report
                .map(Report::Service)
                .with_context(|| format!("ebb does not manage {workload}"));
        }
        if self.kind == Some(Kind::Service) {
            return describe_service(&place.client, &name)?.success().map(Report::Service);
        }
        let function = super::describe(&place.client, &name)?;
        if function.status == 404
            && self.kind.is_none()
            && let Ok(service) = describe_service(&place.client, &name)?.success()
        {
            return Ok(Report::Service(service));
        }
        function.success().map(Report::Function)
    }

    /// Returns the report once it serves.
    pub(super) fn wake(&self, place: &Place) -> Result<Value> {
        let name = ObjectName::new(place.namespace()?, self.name.clone());
        match self.kind {
            Some(Kind::Service) => wake_service(&place.client, &name),
            None if matches!(self.describe(place), Ok(Report::Service(_))) => {
                wake_service(&place.client, &name)
            }
            _ => super::wake(&place.client, &name),
        }
    }
}

pub(crate) fn describe_service(client: &Client, service: &ObjectName) -> Result<Reply> {
    client.send("GET", &format!("/v1/services/{service}"), &Value::Null)
}

/// Each call counts as use, so the workload is not given up on while this waits.
fn wake_service(client: &Client, service: &ObjectName) -> Result<Value> {
    let began = Instant::now();
    loop {
        let report = client
            .send("POST", &format!("/v1/services/{service}/wake"), &Value::Null)?
            .success()?;
        match text(&report["phase"]) {
            "failing" => bail!("{}: {}", text(&report["reason"]), text(&report["message"])),
            "waking" | "asleep" => {}
            _ if report["readyReplicas"] != 0 => return Ok(report),
            _ => {}
        }
        if began.elapsed() > WAKE_TIMEOUT {
            bail!("no pod of {} has become ready in ten minutes", text(&report["workload"]));
        }
        std::thread::sleep(POLL);
    }
}
