//! The command line and the environment.

mod client;
mod environment;
mod etcd;
mod export;
mod hold;
mod lease;
mod leasing;
mod serve;

use clap::{CommandFactory, FromArgMatches};
pub(crate) use serve::{LogFormat, Settings};

/// Runs container functions on Kubernetes, scales idle ones to zero and wakes them on request.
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
    /// Run the control plane
    Serve(Box<serve::Arguments>),
    /// Create, renew, end and list leases
    Lease(lease::Arguments),
    /// Print a CRD, for clusters that lack it
    Crd {
        #[arg(default_value = "function")]
        kind: Crd,
    },
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum Crd {
    /// For clusters without Fission
    Function,
    /// For --pats, unless the Pat operator brings its own
    Pat,
}

impl Crd {
    pub(crate) fn manifest(self) -> &'static [u8] {
        match self {
            Self::Function => include_bytes!("../../crds/function.yaml"),
            Self::Pat => include_bytes!("../../crds/pat.yaml"),
        }
    }
}
