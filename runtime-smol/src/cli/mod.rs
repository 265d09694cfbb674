//! The command line and the environment.

mod environment;
mod serve;

pub(crate) use serve::{LogFormat, Settings};

/// Runs container functions on Kubernetes, scales idle ones to zero and wakes them on request.
#[derive(clap::Parser)]
#[command(version)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) subcommand: Subcommand,
}

#[derive(clap::Subcommand)]
pub(crate) enum Subcommand {
    /// Run the control plane
    Serve(Box<serve::Arguments>),
    /// Print the Function CRD, for clusters without Fission
    Crd,
}
