//! The commands about functions. Those that write, and `logs`, go to Kubernetes, and the rest to ebb.

mod delete;
mod differences;
mod list;
mod logs;
mod manifest;
mod outcome;
mod place;
mod rollback;
mod run;
mod why;

use anyhow::Result;
use ebb_core::api::{Name, ObjectName};
use place::Place;
use serde_json::Value;

use super::client::Client;
use super::cluster::Reply;
use super::output::{print, text};
use super::values::name;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Create or update a function from an image, and print its URL
    Run(Box<run::Arguments>),
    /// Return a function to the last revision that served before its latest update
    #[command(after_help = "Example:\n  ebb rollback hello")]
    Rollback(rollback::Arguments),
    /// List functions, and what each is doing
    #[command(
        visible_alias = "ls",
        after_help = "Examples:\n  ebb list -A --watch\n  ebb list -o json"
    )]
    List(list::Arguments),
    /// Say why a function is awake, asleep or failing
    #[command(after_help = "Example:\n  ebb why hello -n team")]
    Why(Asking),
    /// Print the logs of a function's pods
    #[command(after_help = "Examples:\n  ebb logs hello --follow\n  ebb logs hello --previous")]
    Logs(logs::Arguments),
    /// Wake a function, and wait until it serves
    #[command(after_help = "Example:\n  ebb wake hello")]
    Wake(Asking),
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
    #[arg(value_parser = name)]
    name: Name,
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
                let report = describe(&asking.place.client, &asking.function()?)?.success()?;
                asking.show(&report, why::explain);
                Ok(())
            }
            Self::Wake(asking) => {
                let report = wake(&asking.place.client, &asking.function()?)?;
                asking.show(&report, |report| {
                    format!("function {} is awake\n", text(&report["name"]))
                });
                Ok(())
            }
        }
    }
}

impl Asking {
    fn function(&self) -> Result<ObjectName> {
        Ok(ObjectName::new(self.place.namespace()?, self.name.clone()))
    }

    fn show(&self, report: &Value, in_words: fn(&Value) -> String) {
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
