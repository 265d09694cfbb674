//! The command line. It reads flags and variables, and runs `ebb serve` or one of the short commands.

mod client;
mod cluster;
mod dashboard;
mod discovery;
mod doctor;
mod environment;
mod etcd;
mod function;
mod lease;
mod lease_store;
mod namespaces;
mod output;
mod plan;
mod policy;
mod serve;
mod service;
mod values;

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches};

/// Scales idle Kubernetes workloads to zero, and wakes them on request.
#[derive(clap::Parser)]
#[command(version)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) subcommand: Subcommand,
}

impl Cli {
    /// An empty variable counts as unset, as a chart's template leaves it.
    pub(crate) fn read() -> Self {
        let matches = without_empty_variables(Self::command()).get_matches();
        Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
    }
}

fn without_empty_variables(command: clap::Command) -> clap::Command {
    let unless_empty = |flag: clap::Arg| match flag.get_env().and_then(std::env::var_os) {
        Some(value) if value.is_empty() => flag.env(None),
        _ => flag,
    };
    command.mut_args(unless_empty).mut_subcommands(without_empty_variables)
}

#[derive(clap::Subcommand)]
pub(crate) enum Subcommand {
    #[command(flatten)]
    Service(service::Command),
    #[command(flatten)]
    Function(function::Command),
    /// Open a page that shows every workload and lease, and what sleeping has saved
    Dashboard(dashboard::Arguments),
    /// Run the control plane
    Serve(Box<serve::Arguments>),
    /// Check what `ebb serve` would need with these settings, and say how to mend what is missing
    #[command(
        after_help = "Example, with the settings of an installed ebb:\n  kubectl exec -n ebb deploy/ebb -- /ebb doctor"
    )]
    Doctor(Box<serve::Arguments>),
    /// Show what `ebb serve` would write with these settings, and change nothing
    #[command(after_help = "Example:\n  ebb plan --all-namespaces")]
    Plan(Box<plan::Arguments>),
    /// Create, renew, end and list leases
    Lease(lease::Arguments),
    /// Print a CRD, for clusters that lack it
    Crd {
        #[arg(default_value = "function")]
        kind: Crd,
    },
    /// Print a script that completes ebb's commands
    #[command(after_help = "Example:\n  source <(ebb completion bash)")]
    Completion { shell: clap_complete::Shell },
}

impl Subcommand {
    pub(crate) fn run(self) -> Result<ExitCode> {
        match self {
            Self::Lease(arguments) => return arguments.run(),
            Self::Doctor(arguments) => {
                return Ok(doctor::run(
                    arguments.or_with_example_address().resolve(&std::env::vars_os().collect())?,
                ));
            }
            Self::Service(command) => command.run()?,
            Self::Function(command) => command.run()?,
            Self::Dashboard(arguments) => arguments.run()?,
            Self::Plan(arguments) => arguments.run()?,
            Self::Serve(arguments) => {
                crate::server::run(arguments.resolve(&std::env::vars_os().collect())?)?
            }
            Self::Crd { kind } => _ = output::print(kind.manifest()),
            Self::Completion { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "ebb", &mut script);
                output::print(&String::from_utf8_lossy(&script));
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum Crd {
    /// For clusters without Fission
    Function,
    /// For --pats, unless the Pat operator brings its own
    Pat,
}

impl Crd {
    fn manifest(self) -> &'static str {
        match self {
            Self::Function => include_str!("../../crds/function.yaml"),
            Self::Pat => include_str!("../../crds/pat.yaml"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_flags_of_a_command_clash() {
        Cli::command().debug_assert();
    }
}
