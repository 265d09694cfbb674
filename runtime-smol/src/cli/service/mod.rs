//! The commands that hand a Service to ebb, and take it back.

mod give_back;
mod manage;
mod unmanage;

use anyhow::Result;
use ebb_core::api::{Kind, Name};
use k8s_openapi::api::core::v1::Service;
use kube::Api;
use kube::api::{ObjectMeta, Patch, PatchParams};

use super::cluster::wait;
use super::function::subject::Subject;

const SLEEP: &str = "ebb/sleep";
/// The name under which the API server records the label and the annotations that `ebb manage` sets.
const MANAGER: &str = "ebb-manage";

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Have the Deployment or StatefulSet behind a Service sleep while nothing uses it
    Manage(Box<manage::Arguments>),
    /// Wake a Service's workload and take ebb out of its path; this needs no running ebb
    Unmanage(Box<unmanage::Arguments>),
}

impl Command {
    pub(super) fn run(self) -> Result<()> {
        match self {
            Self::Manage(arguments) => arguments.run(),
            Self::Unmanage(arguments) => arguments.run(),
        }
    }
}

fn service_name(text: &str) -> Result<Name, &'static str> {
    match text.parse()? {
        Subject { kind: Some(Kind::Function), .. } => Err("a function sleeps already"),
        Subject { name, .. } => Ok(name),
    }
}

/// Makes these the labels and annotations that `ebb manage` owns. Any that it set before and that are not among them go.
fn apply(services: &Api<Service>, name: &str, metadata: ObjectMeta) -> Result<Service> {
    let service = Service {
        metadata: ObjectMeta { name: Some(name.into()), ..metadata },
        ..Service::default()
    };
    wait(services.patch(name, &PatchParams::apply(MANAGER).force(), &Patch::Apply(service)))
}
