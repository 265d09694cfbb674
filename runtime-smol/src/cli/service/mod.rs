//! The commands that hand a Service to ebb, and take it back.

mod give_back;
mod manage;
mod namespace;
mod unmanage;

use anyhow::{Result, bail};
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
    /// Have the Deployment or StatefulSet behind a Service, or a whole namespace, sleep while nothing uses it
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

/// One argument of `ebb manage` or `ebb unmanage`.
#[derive(Clone)]
enum Scope {
    Service(Name),
    Namespace(Name),
}

fn scope(text: &str) -> Result<Scope, &'static str> {
    if let Some((kind, name)) = text.split_once('/')
        && matches!(kind.to_lowercase().as_str(), "namespace" | "namespaces" | "ns")
    {
        return super::values::name(name).map(Scope::Namespace);
    }
    match text.parse() {
        Ok(Subject { kind: Some(Kind::Function), .. }) => Err("a function sleeps already"),
        Ok(Subject { kind: None | Some(Kind::Service), name }) => Ok(Scope::Service(name)),
        Err(why) if !text.contains('/') => Err(why),
        _ => Err("expected service/NAME or namespace/NAME; a workload is named by its Service"),
    }
}

/// Returns the Services, or else the one namespace.
fn services_or_namespace(scopes: &[Scope]) -> Result<Result<Vec<Name>, Name>> {
    let service = |scope: &Scope| match scope {
        Scope::Service(name) => Ok(name.clone()),
        Scope::Namespace(name) => Err(name.clone()),
    };
    match scopes.iter().map(service).collect() {
        Err(_) if scopes.len() > 1 => bail!("a namespace must be named alone"),
        named => Ok(named),
    }
}

/// Whether ebb has made the object for a Function.
fn is_a_functions(metadata: &ObjectMeta) -> bool {
    let label = |key| metadata.labels.as_ref()?.get(key);
    label("executorType").is_some() || is_service_of_function_name(metadata)
}

/// The label is not enough, because `kubectl expose` copies it to a Service of the user's.
fn is_service_of_function_name(metadata: &ObjectMeta) -> bool {
    let uid = metadata.labels.as_ref().and_then(|labels| labels.get("ebb/function-uid"));
    let mut owners = metadata.owner_references.iter().flatten();
    owners.any(|it| Some(&it.uid) == uid && Some(&it.name) == metadata.name.as_ref())
}

/// Makes these the labels and annotations that `ebb manage` owns. Any that it set before and that are not among them go.
fn apply(services: &Api<Service>, name: &str, metadata: ObjectMeta) -> Result<Service> {
    let service = Service {
        metadata: ObjectMeta { name: Some(name.into()), ..metadata },
        ..Service::default()
    };
    wait(services.patch(name, &PatchParams::apply(MANAGER).force(), &Patch::Apply(service)))
}
