//! Connects [`ebb_core`] to Kubernetes, etcd and sockets, on the smol runtime.
//!
//! The core takes every decision. This crate only decodes what arrives, performs the core's commands
//! and reports what came of them. `server` is `ebb serve`, and `cli` is the command line. Both use
//! `clients` to reach other servers, `telemetry` for logs and metrics, `net` for sockets and TLS, and
//! `words` and `status_page` to show the core's reports to people.

mod cli;
mod clients;
mod net;
mod server;
mod status_page;
mod telemetry;
mod words;

use std::process::ExitCode;

/// Runs the command that the process's arguments name, and prints any error.
pub fn run() -> ExitCode {
    cli::Cli::read().subcommand.run().unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}
