//! The command line and the environment.

mod client;
mod environment;
mod etcd;
mod hold;
mod lease;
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
        let unless_empty = |flag: clap::Arg| match flag.get_env().and_then(std::env::var_os) {
            Some(value) if value.is_empty() => flag.env(None),
            _ => flag,
        };
        let matches = Self::command()
            .mut_subcommands(|subcommand| subcommand.mut_args(unless_empty))
            .get_matches();
        Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
    }
}

#[derive(clap::Subcommand)]
pub(crate) enum Subcommand {
    /// Run the control plane
    Serve(Box<serve::Arguments>),
    /// Create, renew, end and list leases
    Lease(lease::Arguments),
    /// Print the Function CRD, for clusters without Fission
    Crd,
}
