//! `ebb lease` creates, renews, ends and lists client leases through the API of a running ebb.

mod export;
mod hold;
mod holds;
mod migrate;
mod show;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{IsTerminal, stdout};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use ebb_core::api::Name;
use serde_json::{Value, json};

use super::client::{Client, escape};
use super::cluster::{Cluster, Reply};
use super::etcd::EtcdArguments;
use super::output::print;
use super::values::{name, term};
use crate::words::text;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    client: Client,
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Create a lease, or renew it if it is live
    New {
        #[command(flatten)]
        lease: Wanted,
        #[command(flatten)]
        output: Output,
    },
    /// Renew a live lease
    Renew {
        id: String,
        #[command(flatten)]
        output: Output,
    },
    /// End a lease, which deletes what is labelled ebb/lease=ID
    End {
        id: String,
        /// Do not wait for the lease's --keep time
        #[arg(long)]
        now: bool,
    },
    /// List the live leases
    List,
    /// Show when a lease ends, and what it holds
    Show { id: String },
    /// Hold a lease while a command runs, end it afterwards, and stop the command if it is lost
    Hold {
        #[command(flatten)]
        lease: Wanted,
        /// The command. It finds the lease's id in EBB_LEASE
        #[arg(last = true, required = true)]
        command: Vec<OsString>,
    },
    /// List the Functions that name a lease of which there is no record
    Prune {
        /// Delete them
        #[arg(long)]
        yes: bool,
    },
    /// Write openYuanrong's leases to the state key of its own manager, straight in etcd
    Export(Box<EtcdArguments>),
    /// Move the leases from etcd to the cluster's API, or back
    Migrate(Box<migrate::Arguments>),
}

#[derive(clap::Args)]
struct Output {
    /// Only JSON has the lease's token [default: text on a terminal, and otherwise json]
    #[arg(long, short, value_name = "FORMAT")]
    output: Option<Format>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

#[derive(clap::Args)]
pub(super) struct Wanted {
    /// Letters, digits, `-`, `_` and `.`, as in a label's value
    pub(super) id: String,
    /// How long it lasts without a renewal [default: the server's --lease-term]
    #[arg(long, value_name = "DURATION", value_parser = term)]
    term: Option<Duration>,
    /// Label this object, so that it is deleted at the end; repeat it for several
    #[arg(long, value_name = "KIND/NAME", value_delimiter = ',', value_parser = holds::reference)]
    holds: Vec<holds::Reference>,
    /// Where those objects are [default: that of the kubeconfig's context, or else default]
    #[arg(long, short, value_name = "NS", value_parser = name, requires = "holds")]
    namespace: Option<Name>,
    /// Renew it whenever a workload that it holds gets a request
    #[arg(long)]
    renew_on_use: bool,
    /// At its end put its workloads to sleep, and delete what it holds only this much later
    #[arg(long, value_name = "DURATION", value_parser = term)]
    keep: Option<Duration>,
}

impl Wanted {
    /// The lease comes before the labels, because an earlier one of its id may have ended.
    pub(super) fn create(&self, client: &Client) -> Result<Value> {
        let objects = self.find_objects(client)?;
        let options = [("ttlSeconds", self.term), ("keepSeconds", self.keep)].into_iter();
        let options = options.filter_map(|(key, span)| Some((key, json!(span?.as_secs()))));
        let body = Value::from_iter(
            options.chain(self.renew_on_use.then_some(("renewOnUse", true.into()))),
        );
        let lease = client.send("PUT", &path(&self.id, ""), &body)?.success()?;
        let labelled = objects.iter().try_for_each(|object| object.label(&self.id));
        if let Err(error) =
            labelled.and_then(|()| objects.iter().try_for_each(|it| it.confirm(client, &self.id)))
        {
            // Nobody will renew the lease, and a command that has failed must not lead to a deletion.
            let restored = Vec::from_iter(objects.iter().map(holds::Found::restore));
            return Err(match restored.into_iter().find_map(Result::err) {
                Some(_) => error.context(format!(
                    "some objects may still have the label ebb/lease={}",
                    self.id
                )),
                None => error,
            });
        }
        Ok(lease)
    }

    fn find_objects(&self, client: &Client) -> Result<Vec<holds::Found>> {
        if self.holds.is_empty() {
            return Ok(Vec::new());
        }
        let cluster = Cluster::connect(&client.kubeconfig)?;
        let namespace = self.namespace.as_deref().unwrap_or(cluster.client.default_namespace());
        self.holds.iter().map(|reference| reference.find(&cluster, namespace, &self.id)).collect()
    }
}

impl Output {
    fn of(&self, lease: &Value) -> String {
        match self.output.unwrap_or(if stdout().is_terminal() {
            Format::Text
        } else {
            Format::Json
        }) {
            Format::Text => show::summary(lease),
            Format::Json => format!("{lease}\n"),
        }
    }
}

impl Arguments {
    pub(crate) fn run(self) -> Result<ExitCode> {
        let client = &self.client;
        let text = match self.action {
            Action::New { lease, output } => output.of(&lease.create(client)?),
            Action::Renew { id, output } => output.of(&renew(client, &id)?.success()?),
            Action::End { id, now } => {
                end(client, &id, now).map(|()| format!("lease {id} is ended\n"))?
            }
            Action::List => show::list(&client.list("/v1/leases")?),
            Action::Show { id } => show::holdings(&id, &holdings(client, &id)?),
            Action::Hold { lease, command } => return hold::run(client, &lease, &command),
            Action::Prune { yes } => prune(client, yes)?,
            Action::Export(etcd) => export::run(*etcd)?,
            Action::Migrate(arguments) => arguments.run(&client.kubeconfig)?,
        };
        print(&text);
        Ok(ExitCode::SUCCESS)
    }
}

pub(super) fn renew(client: &Client, id: &str) -> Result<Reply> {
    client.send("POST", &path(id, "/keepalive"), &Value::Null)
}

pub(super) fn end(client: &Client, id: &str, now: bool) -> Result<()> {
    let path = path(id, "");
    let query = if !now {
        ""
    } else if path.contains('?') {
        "&now=true"
    } else {
        "?now=true"
    };
    client.send("DELETE", &(path + query), &Value::Null)?.success().map(drop)
}

fn holdings(client: &Client, id: &str) -> Result<Value> {
    client.send("GET", &path(id, "/holdings"), &Value::Null)?.success()
}

/// The API server's proxy decodes a path and tidies its slashes and dots, but leaves a query alone.
pub(super) fn path(id: &str, action: &str) -> String {
    if id.contains('/') || matches!(id, "." | "..") {
        format!("/v1/leases/-{action}?id={}", escape(id))
    } else {
        format!("/v1/leases/{}{action}", escape(id))
    }
}

/// Ends each unknown lease, so that its Functions go on a stored record like any others.
fn prune(client: &Client, yes: bool) -> Result<String> {
    // Only an ebb that is serving leases can tell which are unknown.
    client.send("GET", "/v1/leases?limit=1", &Value::Null)?.success()?;
    let functions = client.list("/v1/functions")?;
    let mut strays = BTreeMap::<_, Vec<_>>::new();
    for function in functions.iter().filter(|function| function["leaseStanding"] == "unknown") {
        strays.entry(text(&function["lease"])).or_default().push(format!(
            "{}/{}",
            text(&function["namespace"]),
            text(&function["name"])
        ));
    }
    let mut report = if strays.is_empty() {
        "No Function names an unknown lease.\n".to_owned()
    } else {
        String::new()
    };
    for (lease, functions) in strays {
        let reply = yes
            .then(|| {
                client.send("DELETE", &format!("{}?ifUnknown=true", path(lease, "")), &Value::Null)
            })
            .transpose()?;
        let fate = match reply {
            None => "--yes would delete",
            Some(Reply { status: 409, .. }) => "now live, so keeping",
            Some(reply) => reply.success().map(|_| "deleting")?,
        };
        report += &format!("lease {lease}: {fate} {}\n", functions.join(", "));
    }
    Ok(report)
}
