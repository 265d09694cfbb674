//! `ebb lease` creates, renews, ends and lists client leases through the API of a running ebb.

mod export;
mod hold;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};

use super::client::{Client, escape};
use super::cluster::Reply;
use super::etcd::EtcdArguments;
use super::output::{print, table, text};
use super::values::term;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    client: Client,
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Create a lease, or renew it if it is live, and print it as JSON
    New(Wanted),
    /// Renew a live lease, and print it as JSON
    Renew { id: String },
    /// End a lease, which deletes the Functions that are labelled ebb/lease=ID
    End { id: String },
    /// List the live leases
    List,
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
}

#[derive(clap::Args)]
pub(super) struct Wanted {
    /// Letters, digits, `-`, `_` and `.`, as in a label's value
    pub(super) id: String,
    /// How long it lasts without a renewal [default: the server's --lease-term]
    #[arg(long, value_name = "DURATION", value_parser = term)]
    term: Option<Duration>,
}

impl Wanted {
    pub(super) fn create(&self, client: &Client) -> Result<Value> {
        let body = self.term.map(|term| json!({"ttlSeconds": term.as_secs()})).unwrap_or_default();
        client.send("PUT", &path(&self.id, ""), &body)?.success()
    }
}

impl Arguments {
    pub(crate) fn run(self) -> Result<ExitCode> {
        let client = &self.client;
        let text = match self.action {
            Action::New(lease) => format!("{}\n", lease.create(client)?),
            Action::Renew { id } => format!("{}\n", renew(client, &id)?.success()?),
            Action::End { id } => end(client, &id).map(|()| format!("lease {id} is ended\n"))?,
            Action::List => list(&client.list("/v1/leases")?),
            Action::Hold { lease, command } => return hold::run(client, &lease, &command),
            Action::Prune { yes } => prune(client, yes)?,
            Action::Export(etcd) => export::run(*etcd)?,
        };
        print(&text);
        Ok(ExitCode::SUCCESS)
    }
}

pub(super) fn renew(client: &Client, id: &str) -> Result<Reply> {
    client.send("POST", &path(id, "/keepalive"), &Value::Null)
}

pub(super) fn end(client: &Client, id: &str) -> Result<()> {
    client.send("DELETE", &path(id, ""), &Value::Null)?.success().map(drop)
}

/// The API server's proxy decodes a path and tidies its slashes and dots, but leaves a query alone.
pub(super) fn path(id: &str, action: &str) -> String {
    if id.contains('/') || matches!(id, "." | "..") {
        format!("/v1/leases/-{action}?id={}", escape(id))
    } else {
        format!("/v1/leases/{}{action}", escape(id))
    }
}

fn list(leases: &[Value]) -> String {
    let row = |lease: &Value| {
        let [term, remaining] =
            ["ttlSeconds", "remainingSeconds"].map(|key| format!("{}s", lease[key]));
        [text(&lease["id"]).to_owned(), term, remaining]
    };
    table(["ID", "TERM", "REMAINING"], leases.iter().map(row)).concat()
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
