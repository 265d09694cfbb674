//! The `ebb` binary: connects [`ebb_core`] to Kubernetes, etcd and HTTP. It decodes, performs and
//! reports, and decides nothing.

mod cli;
mod crypto;
mod driver;
mod etcd;
mod frontend;
mod http;
mod kubernetes;
mod recording;
mod serve;
mod telemetry;

use std::io::Write;
use std::process::ExitCode;

use cli::{Cli, Subcommand};

fn main() -> ExitCode {
    let done = |()| ExitCode::SUCCESS;
    let result = match Cli::read().subcommand {
        Subcommand::Serve(arguments) => {
            arguments.resolve(&std::env::vars_os().collect()).and_then(serve::run).map(done)
        }
        Subcommand::Lease(arguments) => arguments.run(),
        Subcommand::Crd { kind } => {
            std::io::stdout().write_all(kind.manifest()).map(done).map_err(Into::into)
        }
    };
    match result {
        Ok(code) => code,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
