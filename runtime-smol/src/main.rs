//! The `ebb` binary: connects [`ebb_core`] to Kubernetes, etcd and HTTP. It decodes, performs and
//! reports, and decides nothing.

mod cli;
mod connector;
mod driver;
mod etcd;
mod frontend;
mod gateway;
mod http;
mod kubernetes;
mod listener;
#[cfg(test)]
mod noise;
mod peers;
mod recording;
mod serve;
mod socket;
mod telemetry;

use std::process::ExitCode;

use cli::Cli;

fn main() -> ExitCode {
    let result = Cli::read().subcommand.run();
    match result {
        Ok(code) => code,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
