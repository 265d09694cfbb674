//! The commands about functions. Those that write, and `logs`, go to Kubernetes, and the rest to ebb.
//! `list`, `why`, `wake`, `sleep` and `logs` cover managed Services too.

mod delete;
mod differences;
mod list;
mod logs;
mod manifest;
mod on_demand;
mod outcome;
pub(super) mod place;
mod rollback;
mod run;
mod savings;
mod scaling;
pub(super) mod subject;
mod uses;
mod wake_phases;
pub(super) mod why;

use anyhow::Result;
use ebb_core::api::ObjectName;
use place::Place;
use serde_json::Value;
use subject::{Report, Subject};

use super::client::Client;
use super::cluster::Reply;
use super::output::print;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Create or update a function from an image, and print its URL
    Run(Box<run::Arguments>),
    /// Return a function to the last revision that served before its latest update
    #[command(after_help = "Example:\n  ebb rollback hello")]
    Rollback(rollback::Arguments),
    /// List functions and managed Services, and what each is doing
    #[command(
        visible_alias = "ls",
        after_help = "Examples:\n  ebb list -A --watch\n  ebb list -o json"
    )]
    List(list::Arguments),
    /// Say why a function or a managed Service is awake, asleep or failing
    #[command(after_help = "Examples:\n  ebb why hello -n team\n  ebb why service/grafana")]
    Why(Asking),
    /// Print the logs of the pods of a function or a Service
    #[command(
        after_help = "Examples:\n  ebb logs hello --follow\n  ebb logs service/grafana -c sidecar"
    )]
    Logs(logs::Arguments),
    /// Wake a function or a managed Service, and wait until it serves
    #[command(after_help = "Examples:\n  ebb wake hello\n  ebb wake service/grafana --for 2h")]
    Wake(on_demand::Wake),
    /// Put a function or a managed Service to sleep, with its group, once its open requests end
    #[command(after_help = "Example:\n  ebb sleep service/grafana")]
    Sleep(on_demand::Sleep),
    /// Delete functions, and all that runs for them
    #[command(after_help = "Example:\n  ebb delete hello preview-42")]
    Delete(delete::Arguments),
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    Json,
}

#[derive(clap::Args)]
pub(crate) struct Asking {
    /// A function, or service/NAME
    name: Subject,
    /// Print ebb's own report
    #[arg(long, short, value_name = "FORMAT")]
    output: Option<Format>,
    #[command(flatten)]
    place: Place,
}

impl Command {
    pub(super) fn run(self) -> Result<()> {
        match self {
            Self::Run(arguments) => arguments.run(),
            Self::Rollback(arguments) => arguments.run(),
            Self::List(arguments) => arguments.run(),
            Self::Logs(arguments) => arguments.run(),
            Self::Delete(arguments) => arguments.run(),
            Self::Why(asking) => {
                let (Report::Function(report) | Report::Service(report)) =
                    asking.name.describe(&asking.place)?;
                asking.show(&report, why::explain);
                Ok(())
            }
            Self::Wake(arguments) => arguments.run(),
            Self::Sleep(arguments) => arguments.run(),
        }
    }
}

impl Asking {
    fn show(&self, report: &Value, in_words: impl Fn(&Value) -> String) {
        print(&if self.output.is_some() { format!("{report:#}\n") } else { in_words(report) });
    }
}

fn describe(client: &Client, function: &ObjectName) -> Result<Reply> {
    client.send("GET", &format!("/v1/functions/{function}"), &Value::Null)
}

fn wake(client: &Client, function: &ObjectName) -> Result<Value> {
    client
        .patient()
        .send("POST", &format!("/v1/functions/{function}/wake"), &Value::Null)?
        .success()
}
