//! `ebb rollback`.

use anyhow::{Context, Result, ensure};
use ebb_core::api::{Name, ObjectName};
use serde_json::{Map, Value, json};

use super::outcome::Waiting;
use super::place::{Functions, Place};
use super::run::MANAGER;
use super::{Format, differences};
use crate::cli::output::text;
use crate::cli::values::name;

/// The annotation on a function's Deployment. docs/functions.md describes it.
const REVISIONS: &str = "ebb/revisions";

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
        let (functions, name) = (self.place.functions()?, &self.name);
        let before = functions.require(name)?;
        let fields = self.previous_fields(&functions, &before)?;
        let wanted = with_fields(before.clone(), &fields);
        ensure!(wanted != before, "function {name} is at its earlier revision already");
        if self.dry_run {
            eprint!(
                "a rollback would do this to {name}:\n{}",
                differences::between(&before, &wanted)
            );
            return Ok(());
        }

        let (path, mut stored) = (functions.path(name), before.clone());
        // `ebb run` drops only the fields that it manages, so those that come back must be its own.
        if is_managed_by_run(&before) {
            let path = format!("{path}?fieldManager={MANAGER}&force=true");
            stored =
                functions.cluster.send("PATCH", &path, &as_run_would_apply(&wanted))?.success()?;
        }
        let exact = with_fields(stored.clone(), &fields);
        if exact != stored {
            stored = functions.cluster.send("PUT", &path, &exact)?.success()?;
        }
        eprint!("function {name} is rolled back\n{}", differences::between(&before, &stored));
        self.waiting.report(&self.place.client, &stored, true, self.output)
    }

    /// The fields of the spec from which the last revision that served was made. An absent one is null.
    fn previous_fields(
        &self,
        functions: &Functions,
        function: &Value,
    ) -> Result<Map<String, Value>> {
        let name = &self.name;
        let path = format!(
            "/apis/apps/v1/namespaces/{}/deployments?labelSelector=functionUid%3D{}",
            self.place
                .workload_namespace(&ObjectName::new(functions.namespace.clone(), name.clone())),
            text(&function["metadata"]["uid"])
        );
        let deployments = functions.cluster.get(&path)?.success()?;
        let stored = deployments["items"][0]["metadata"]["annotations"][REVISIONS].as_str();
        let stored = stored
            .with_context(|| format!("function {name} has no earlier revision that served"))?;
        let revisions: Value = serde_json::from_str(stored).unwrap_or_default();
        ensure!(revisions["v"] == 1, "{REVISIONS} on its Deployment is damaged, or of a newer ebb");
        revisions["previous"]["spec"].as_object().cloned().with_context(|| {
            format!(
                "function {name} was edited while no ebb ran, so its earlier spec is not known; the pod \
                 template that served is in the annotation {REVISIONS} of its Deployment"
            )
        })
    }
}

fn with_fields(mut function: Value, fields: &Map<String, Value>) -> Value {
    if let Some(spec) = function["spec"].as_object_mut() {
        spec.extend(fields.clone());
        spec.retain(|_, value| !value.is_null());
    }
    function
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
