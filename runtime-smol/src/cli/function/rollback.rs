//! `ebb rollback` writes the last revision that served back into a Function.

use anyhow::{Context, Result, ensure};
use ebb_core::api::{Name, ObjectName};
use k8s_openapi::api::apps::v1::Deployment;
use kube::ResourceExt;
use kube::api::PostParams;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::outcome::Waiting;
use super::place::{Functions, MANAGER, Place, objects_of};
use super::{Format, differences};
use crate::cli::cluster::wait;
use crate::cli::values::name;

/// The annotation on a function's Deployment. docs/reference/functions.md describes it.
const REVISIONS: &str = "ebb/revisions";
const PROTOCOL: &str = "ebb/protocol";

/// What the last revision that served was made from.
#[derive(Deserialize)]
struct Previous {
    /// Fields of the Function's spec. An absent one is null.
    spec: Map<String, Value>,
    h2c: bool,
}

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[arg(value_parser = name)]
    name: Name,

    /// Print what would change, and change nothing
    #[arg(long)]
    dry_run: bool,

    #[command(flatten)]
    waiting: Waiting,

    /// Print ebb's report in this form
    #[arg(long, short, value_name = "FORMAT")]
    output: Option<Format>,

    #[command(flatten)]
    place: Place,
}

impl Arguments {
    pub(super) fn run(self) -> Result<()> {
        let functions = self.place.functions()?;
        let name = &self.name;
        let before = functions.require(name)?;
        let previous = self.previous(&functions, &before)?;
        let wanted = previous.applied_to(before.clone());
        ensure!(wanted != before, "function {name} is at its earlier revision already");
        if self.dry_run {
            eprint!(
                "a rollback would do this to {name}:\n{}",
                differences::between(&before, &wanted)
            );
            return Ok(());
        }

        let mut stored = before.clone();
        // `ebb run` drops only the fields that it manages, so those that come back must be its own.
        if is_managed_by_run(&before) {
            stored = functions.apply(name, &as_run_would_apply(&wanted))?;
        }
        let exact = previous.applied_to(stored.clone());
        if exact != stored {
            stored = json!(wait(functions.api().replace(
                name,
                &PostParams::default(),
                &serde_json::from_value(exact)?
            ))?);
        }
        eprint!("function {name} is rolled back\n{}", differences::between(&before, &stored));
        self.waiting.report(&self.place.client, &stored, true, self.output)
    }

    fn previous(&self, functions: &Functions, function: &Value) -> Result<Previous> {
        let name = &self.name;
        let namespace = self
            .place
            .workload_namespace(&ObjectName::new(functions.namespace.clone(), name.clone()));
        let deployments =
            wait(functions.cluster.api::<Deployment>(&namespace).list(&objects_of(function)))?;
        let stored = deployments.items.first().and_then(|it| it.annotations().get(REVISIONS));
        let stored = stored
            .with_context(|| format!("function {name} has no earlier revision that served"))?;
        let revisions: Value = serde_json::from_str(stored).unwrap_or_default();
        ensure!(revisions["v"] == 1, "{REVISIONS} on its Deployment is damaged, or of a newer ebb");
        Previous::deserialize(&revisions["previous"]).ok().with_context(|| {
            format!(
                "function {name} was edited while no ebb ran, so its earlier spec is not known; the pod \
                 template that served is in the annotation {REVISIONS} of its Deployment"
            )
        })
    }
}

impl Previous {
    fn applied_to(&self, mut function: Value) -> Value {
        if let Some(spec) = function["spec"].as_object_mut() {
            spec.extend(self.spec.clone());
            spec.retain(|_, value| !value.is_null());
        }
        let metadata = &mut function["metadata"];
        if self.h2c {
            metadata["annotations"][PROTOCOL] = "h2c".into();
        } else if let Some(Value::Object(annotations)) = metadata.get_mut("annotations") {
            annotations.remove(PROTOCOL);
        }
        function
    }
}

fn is_managed_by_run(function: &Value) -> bool {
    let mut managers = function["metadata"]["managedFields"].as_array().into_iter().flatten();
    managers.any(|it| it["manager"] == MANAGER && it["operation"] == "Apply")
}

/// An apply drops what it leaves out, so this repeats ebb's own labels and annotations.
fn as_run_would_apply(function: &Value) -> Value {
    let metadata = &function["metadata"];
    let ebbs = |entries: &Value| {
        let mut entries = entries.as_object().cloned().unwrap_or_default();
        entries.retain(|key, _| key.starts_with("ebb/"));
        entries
    };
    json!({
        "apiVersion": function["apiVersion"],
        "kind": function["kind"],
        "metadata": {
            "name": metadata["name"],
            "resourceVersion": metadata["resourceVersion"],
            "labels": ebbs(&metadata["labels"]),
            "annotations": ebbs(&metadata["annotations"]),
        },
        "spec": function["spec"],
    })
}
