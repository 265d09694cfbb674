//! `ebb manage` labels Services, and waits until ebb is in their path or has refused.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use ebb_core::api::{Labels, Name, ObjectName};
use k8s_openapi::api::core::v1::Service;
use kube::api::{ObjectMeta, Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

use super::namespace::Environment;
use super::{SLEEP, Scope, apply, scope, services_or_namespace};
use crate::cli::client::Client;
use crate::cli::cluster::{Cluster, wait};
use crate::cli::function::place::Place;
use crate::cli::function::subject::{PROXIED, describe_service};
use crate::cli::function::why::explain;
use crate::cli::output::print;
use crate::cli::policy::{AUTO, GROUP, MODE, PolicyFlags, SCALING, check_mode};
use crate::words::text;

const POLL: Duration = Duration::from_millis(200);
/// ebb may have yet to see the last of the labels, so a refusal is believed only once it has lasted.
const REFUSAL_PATIENCE: Duration = Duration::from_secs(1);
const TIMEOUT: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
#[command(
    after_help = "Name all Services of one workload in one command. A flag that is left out goes back to its default.

Examples:
  ebb manage service/grafana --idle 15m
  ebb manage service/postgres --idle-connections close --dry-run
  ebb manage namespace/pr-42 --idle 30m --waiting-page"
)]
pub(crate) struct Arguments {
    /// service/NAME, or namespace/NAME to make one group of all that is in it
    #[arg(required = true, value_name = "KIND/NAME", value_parser = scope)]
    names: Vec<Scope>,
    /// How long it must go unused before it sleeps, or auto to have ebb learn that [default: 15m]
    #[arg(long, value_name = "DURATION", value_parser = span_or_auto)]
    idle: Option<String>,
    /// How long a connection is held while it wakes [default: 5m]
    #[arg(long, value_name = "DURATION", value_parser = span)]
    start_timeout: Option<String>,
    /// The workload, if the Service selects several
    #[arg(long, value_name = "KIND/NAME")]
    target: Option<String>,
    /// With close, a TCP connection that carries no byte is not use, and is closed at the sleep [default: keep]
    #[arg(long, value_name = "WHAT", value_parser = ["keep", "close"])]
    idle_connections: Option<String>,
    /// http, tcp, or a list such as web=http,5432=tcp [default: by each port's appProtocol or name]
    #[arg(long, value_name = "PROTOCOLS")]
    protocol: Option<String>,
    /// Accept that whoever can reach ebb gets round the NetworkPolicy of its pods
    #[arg(long)]
    bypass_network_policy: bool,
    /// Print the edit for your manifest, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Return once the label is stored, without asking ebb what comes of it
    #[arg(long)]
    no_wait: bool,
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    policy: PolicyFlags,
    /// The fewest pods that it has while it is awake [default: 1]
    #[arg(long, value_name = "PODS", help_heading = SCALING, requires = "max_replicas", value_parser = clap::value_parser!(u16).range(1..=1000))]
    min_replicas: Option<u16>,
    /// The most pods that its requests get it
    #[arg(long, value_name = "PODS", help_heading = SCALING, value_parser = clap::value_parser!(u16).range(1..=1000))]
    max_replicas: Option<u16>,
}

impl Arguments {
    pub(super) fn run(self) -> Result<()> {
        let lacks_maximum = self.policy.scales_on_requests() && self.max_replicas.is_none();
        ensure!(!lacks_maximum, "scaling on requests needs --max-replicas");
        ensure!(self.min_replicas <= self.max_replicas, "--max-replicas is below --min-replicas");
        match services_or_namespace(&self.names)? {
            Ok(services) => self.manage_services(&services),
            Err(namespace) => self.manage_namespace(&namespace),
        }
    }

    fn manage_namespace(&self, namespace: &str) -> Result<()> {
        ensure!(
            self.target.is_none()
                && self.protocol.is_none()
                && self.policy.needs.is_empty()
                && !self.no_wait,
            "--target, --protocol, --needs and --no-wait are for single Services"
        );
        let group = self.policy.group.as_deref().unwrap_or(namespace);
        let mut for_functions = self.policy.annotations()?;
        for_functions.insert(GROUP.into(), group.into());
        for_functions.extend(self.idle.clone().map(|idle| ("ebb/idle".into(), idle)));
        let mut for_services = self.metadata()?;
        for_services.annotations.get_or_insert_default().insert(GROUP.into(), group.into());
        let client = &self.place.client;
        let cluster = Cluster::connect(&client.kubeconfig)?;
        let environment = Environment { cluster, client, namespace, for_services, for_functions };
        if self.dry_run { environment.print_edits() } else { environment.manage() }
    }

    fn manage_services(&self, names: &[Name]) -> Result<()> {
        let namespace = self.place.namespace()?;
        let metadata = self.metadata()?;
        if self.dry_run {
            return print_edits(&namespace, names, &metadata);
        }
        let services = Cluster::connect(&self.place.client.kubeconfig)?.api::<Service>(&namespace);
        let before =
            names.iter().map(|name| wait(services.get(name))).collect::<Result<Vec<_>>>()?;
        for service in &before {
            let mode = service.annotations().get(MODE).map(String::as_str);
            check_mode(&service.name_any(), mode, self.policy.mode.is_some())?;
        }
        if !self.no_wait {
            let listed = self.place.client.list(&format!("/v1/services?namespace={namespace}"));
            listed.context("nothing was changed")?;
        }
        for service in &before {
            eprintln!("{}", self.announcement(service, &metadata));
            // The UID keeps the apply from creating a Service that has just been deleted.
            let metadata = ObjectMeta { uid: service.uid(), ..metadata.clone() };
            report_removed(service, &apply(&services, &service.name_any(), metadata)?);
        }
        if self.no_wait {
            return Ok(());
        }
        for name in names {
            match await_outcome(
                &self.place.client,
                &ObjectName::new(namespace.clone(), name.clone()),
            )? {
                Ok(report) => _ = print(&explain(&report)),
                Err(cause) => {
                    undo(&services, &before)?;
                    bail!(
                        "ebb refuses Service {name}, so what was not labelled before is as it was: {cause}"
                    );
                }
            }
        }
        Ok(())
    }

    fn metadata(&self) -> Result<ObjectMeta> {
        let [min_replicas, max_replicas] =
            [self.min_replicas, self.max_replicas].map(|it| Some(it?.to_string()));
        let annotations = [
            ("ebb/min-replicas", min_replicas.as_deref()),
            ("ebb/max-replicas", max_replicas.as_deref()),
            ("ebb/idle", self.idle.as_deref()),
            ("ebb/start-timeout", self.start_timeout.as_deref()),
            ("ebb/target", self.target.as_deref()),
            ("ebb/idle-connections", self.idle_connections.as_deref()),
            ("ebb/protocol", self.protocol.as_deref()),
            ("ebb/bypass-network-policy", self.bypass_network_policy.then_some("true")),
        ];
        let mut annotations = BTreeMap::from_iter(
            annotations.into_iter().filter_map(|(key, value)| Some((key.into(), value?.into()))),
        );
        annotations.extend(self.policy.annotations()?);
        Ok(ObjectMeta {
            labels: Some([(SLEEP.into(), "true".into())].into()),
            annotations: (!annotations.is_empty()).then_some(annotations),
            ..ObjectMeta::default()
        })
    }

    fn announcement(&self, service: &Service, metadata: &ObjectMeta) -> String {
        let name = service.name_any();
        let annotations = metadata.annotations.iter().flatten();
        let edits = String::from_iter(annotations.map(|(key, value)| format!(", {key}={value}")));
        format!(
            "Setting {SLEEP}=true{edits} on Service {name}. ebb then\n  \
             adds an EndpointSlice that leads the Service's ports to ebb,\n  \
             adds the key {PROXIED} to its selector, which takes the pods out of its endpoints,\n  \
             and {}.\n\
             `ebb unmanage service/{name}` undoes all of that{}.",
            match self.idle.as_deref().unwrap_or("15m") {
                _ if self.policy.is_observed() =>
                    "counts the uses of its workload, but never scales that".into(),
                AUTO => "learns when its workload is used, and scales that to 0 in between".into(),
                idle => format!("scales its workload to 0 whenever nothing has used it for {idle}"),
            },
            if self.policy.scales_on_requests() {
                ", but leaves the number of pods that its requests last called for"
            } else {
                ""
            }
        )
    }
}

fn print_edits(namespace: &str, names: &[Name], metadata: &ObjectMeta) -> Result<()> {
    for name in names {
        let metadata = ObjectMeta {
            name: Some(name.to_string()),
            namespace: Some(namespace.into()),
            ..metadata.clone()
        };
        print(&format!(
            "---\n{}",
            serde_saphyr::to_string(&Service { metadata, ..Service::default() })?
        ));
    }
    eprintln!(
        "Merge that into your manifest. With a GitOps tool, also leave replicas out of the workload's manifest,"
    );
    eprintln!(
        "and add {PROXIED}: \"true\" to the Service's selector or have the tool ignore the selector."
    );
    Ok(())
}

/// Returns the report once ebb is in the Service's path, or else the cause for which it refuses.
pub(super) fn await_outcome(
    client: &Client,
    service: &ObjectName,
) -> Result<Result<Value, String>> {
    let began = Instant::now();
    loop {
        std::thread::sleep(POLL);
        let reply = describe_service(client, service)?;
        let is_late = began.elapsed() > TIMEOUT;
        if reply.status == 404 && !is_late {
            continue;
        }
        let report = reply.success()?;
        match text(&report["phase"]) {
            "refused" if began.elapsed() > REFUSAL_PATIENCE => {
                return Ok(Err(text(&report["message"]).into()));
            }
            "refused" | "adopting" | "leaving" if !is_late => {}
            "refused" | "adopting" | "leaving" => {
                bail!("ebb is not in the Service's path yet\n{}", explain(&report))
            }
            _ => return Ok(Ok(report)),
        }
    }
}

pub(super) fn report_removed(before: &Service, after: &Service) {
    for (key, value) in settings_of(before) {
        if !after.annotations().contains_key(&key) {
            let name = before.name_any();
            eprintln!(
                "Removed {key}={value:?} from Service {name}, because its flag was left out."
            );
        }
    }
}

pub(super) fn settings_of(service: &Service) -> Labels {
    let mut annotations = service.annotations().clone();
    annotations.retain(|key, _| key.starts_with("ebb/") && key != "ebb/added-key");
    annotations
}

pub(super) fn undo(services: &Api<Service>, before: &[Service]) -> Result<()> {
    let was_managed =
        |service: &&Service| service.labels().get(SLEEP).is_some_and(|it| it == "true");
    for service in before.iter().filter(|service| !was_managed(service)) {
        apply(
            services,
            &service.name_any(),
            ObjectMeta { uid: service.uid(), ..ObjectMeta::default() },
        )?;
        // The first apply took over any label or annotation of ebb's that the Service had, so the second has removed it.
        let annotations = settings_of(service);
        let labels = json!({SLEEP: service.labels().get(SLEEP)});
        let earlier =
            Patch::Merge(json!({"metadata": {"labels": labels, "annotations": annotations}}));
        wait(services.patch(&service.name_any(), &PatchParams::default(), &earlier))?;
    }
    Ok(())
}

fn span_or_auto(text: &str) -> Result<String, &'static str> {
    match text.trim().eq_ignore_ascii_case(AUTO) {
        true => Ok(AUTO.into()),
        false => span(text)
            .map_err(|_| "expected auto, or whole seconds from 1s to 30d, such as 90s or 5m"),
    }
}

fn span(text: &str) -> Result<String, &'static str> {
    crate::cli::values::term(text).map(|_| text.trim().to_owned())
}
