//! `ebb plan`: what `ebb serve` would write, with the same settings.

mod change;
mod rehearsal;

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use change::Write;
use rehearsal::{Plan, Rehearsal};
use serde_json::{Value, json};

use super::cluster::{Cluster, Kubeconfig};
use super::namespaces::with_present_members;
use super::output::print;
use super::serve;
use crate::server::describe_scope;
use crate::words::text;

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Arguments {
    /// Also send each write as a dry run, which stores nothing and needs the right to write. It finds
    /// what only the API server or a webhook would refuse
    #[arg(long)]
    validate: bool,
    /// The kubeconfig's context to use
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// Print JSON
    #[arg(long, short, value_name = "FORMAT", value_parser = ["json"])]
    output: Option<String>,
    #[command(flatten)]
    serve: serve::Arguments,
}

impl Arguments {
    pub(super) fn run(self) -> Result<()> {
        let settings =
            self.serve.or_with_example_address().resolve(&std::env::vars_os().collect())?;
        let runs_functions = settings.runs_functions();
        let has_services = settings.core.services.is_some();
        ensure!(
            runs_functions || has_services,
            "with --no-functions and without --services there is nothing to plan"
        );
        let cluster = Cluster::connect(&Kubeconfig {
            context: self.context,
            kubeconfig: settings.kubeconfig,
        })?;
        let scope = describe_scope(&settings.core, settings.core.namespaces.as_ref());
        let Plan { writes, functions: mut faulty, mut services } = Rehearsal::run(
            &cluster,
            with_present_members(&cluster, settings.core)?,
            self.validate,
        )?;
        let count = faulty.len();
        match count {
            _ if !runs_functions => {}
            0 => eprintln!("warning: there is no container Function in {scope}; see --namespace"),
            _ => eprintln!("Container Functions in {scope}: {count}."),
        }
        if has_services {
            eprintln!("Labelled Services: {}.", services.len());
        }
        faulty.retain(|report| report.reason.is_some());
        services.retain(|report| report.reason.is_some());
        let restarts = BTreeSet::from_iter(writes.iter().flat_map(|write| &write.ends_pods));
        if self.output.is_some() {
            print(&format!(
                "{:#}\n",
                json!({"writes": writes, "restarts": restarts, "faults": faulty, "serviceFaults": services})
            ));
            return Ok(());
        }
        writes
            .iter()
            .map(Write::to_string)
            .chain(faulty.iter().map(|it| fault("Function", json!(it))))
            .chain(services.iter().map(|it| fault("Service", json!(it))))
            .all(|text| print(&text));
        print(&format!(
            "Writes: {}. Pods that restart or stop: {}. Functions with a fault: {}.\n",
            writes.len(),
            restarts.len(),
            faulty.len()
        ));
        Ok(())
    }
}

fn fault(kind: &str, report: Value) -> String {
    let [namespace, name, reason, message] =
        ["namespace", "name", "reason", "message"].map(|key| text(&report[key]));
    format!("{kind} {namespace}/{name} is {reason}: {message}\n\n")
}
