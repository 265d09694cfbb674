//! `ebb plan`: what `ebb serve` would write, with the same settings.

mod change;
mod rehearsal;

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use change::Write;
use ebb_core::FunctionReport;
use rehearsal::Rehearsal;
use serde_json::json;

use super::cluster::{Cluster, Kubeconfig};
use super::output::print;
use super::serve;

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
        let settings = self.serve.resolve(&std::env::vars_os().collect())?;
        ensure!(settings.runs_functions(), "with --no-functions there is nothing to plan");
        let cluster = Cluster::connect(&Kubeconfig {
            context: self.context,
            kubeconfig: settings.kubeconfig,
        })?;
        let scope = settings
            .core
            .namespaces
            .as_ref()
            .map(|listed| Vec::from_iter(listed.iter().cloned()).join(", "));
        let (writes, mut faulty) = Rehearsal::run(&cluster, settings.core, self.validate)?;
        let count = faulty.len();
        let scope = scope.unwrap_or("all namespaces".into());
        match count {
            0 => eprintln!("warning: there is no container Function in {scope}; see --namespace"),
            _ => eprintln!("Container Functions in {scope}: {count}."),
        }
        faulty.retain(|report| report.reason.is_some());
        let restarts = BTreeSet::from_iter(writes.iter().flat_map(|write| &write.ends_pods));
        if self.output.is_some() {
            print(&format!(
                "{:#}\n",
                json!({"writes": writes, "restarts": restarts, "faults": faulty})
            ));
            return Ok(());
        }
        writes
            .iter()
            .map(Write::to_string)
            .chain(faulty.iter().map(fault))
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

fn fault(report: &FunctionReport) -> String {
    let FunctionReport { namespace, name, reason, message, .. } = report;
    let reason = json!(reason);
    let message = message.as_deref().unwrap_or_default();
    format!("Function {namespace}/{name} is {}: {message}\n\n", super::output::text(&reason))
}
