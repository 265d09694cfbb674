//! `--holds`: puts a lease's label on objects, with the user's own rights.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use ebb_core::api::{ApiResource, Name};
use kube::api::{DynamicObject, GroupVersionKind, Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

use crate::cli::client::Client;
use crate::cli::cluster::{Cluster, wait};
use crate::cli::discovery::find_kind;
use crate::words::text;

const LABEL: &str = "ebb/lease";
/// ebb's watch shows a new label well within this time.
const WATCH_LAG_MAX: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(super) struct Reference {
    kind: Name,
    name: String,
}

/// An object that exists, and that no other lease holds.
pub(super) struct Found {
    resource: ApiResource,
    api: Api<DynamicObject>,
    object: DynamicObject,
}

pub(super) fn reference(text: &str) -> Result<Reference, &'static str> {
    let parts = text
        .trim()
        .split_once('/')
        .filter(|(kind, name)| !kind.is_empty() && !name.is_empty() && !name.contains('/'));
    parts
        .map(|(kind, name)| Reference { kind: kind.into(), name: name.into() })
        .ok_or("expected a kind and a name, such as namespace/pr-42")
}

impl Reference {
    pub(super) fn find(&self, cluster: &Cluster, namespace: &str, lease: &str) -> Result<Found> {
        let resource = find_kind(cluster, &self.kind)?;
        let version = resource.api_version.rsplit('/').next().unwrap_or_default();
        let kind = GroupVersionKind::gvk(resource.group(), version, &resource.kind);
        let described = kube::api::ApiResource::from_gvk_with_plural(&kind, &resource.plural);
        let client = cluster.client.clone();
        let api = if resource.namespaced {
            Api::namespaced_with(client, namespace, &described)
        } else {
            Api::all_with(client, &described)
        };
        let object: DynamicObject = wait(api.get(&self.name))?;
        if let Some(other) = object.labels().get(LABEL).filter(|&it| it != lease && !it.is_empty())
        {
            bail!(
                "{resource}/{} is held by lease {other}; remove its label {LABEL} first",
                self.name
            );
        }
        Ok(Found { resource, api, object })
    }
}

impl Found {
    pub(super) fn label(&self, lease: &str) -> Result<()> {
        self.set_label(Some(lease)).with_context(|| format!("cannot label {}", self.name()))
    }

    /// Fails unless ebb has seen the label, and would act on it.
    pub(super) fn confirm(&self, client: &Client, lease: &str) -> Result<()> {
        let is_this = |it: &&Value| {
            it["resource"] == self.resource.to_string()
                && it["name"] == self.object.name_any()
                && it["namespace"] == json!(self.object.namespace())
        };
        let began = Instant::now();
        loop {
            let report = super::holdings(client, lease)?;
            match report["objects"].as_array().into_iter().flatten().find(is_this) {
                Some(seen) if seen["note"].is_null() => return Ok(()),
                Some(seen) => {
                    bail!("lease {lease} cannot hold {}: {}", self.name(), text(&seen["note"]))
                }
                None if report["omitted"] != 0 => return Ok(()),
                None => ensure!(
                    began.elapsed() < WATCH_LAG_MAX,
                    "ebb does not see {}; it needs {} in --lease-kind (the chart's leases.kinds), and must serve the object's namespace",
                    self.name(),
                    self.resource
                ),
            }
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    /// Leaves the object as it was found.
    pub(super) fn restore(&self) -> Result<()> {
        self.set_label(self.object.labels().get(LABEL).map(String::as_str))
    }

    fn set_label(&self, lease: Option<&str>) -> Result<()> {
        let patch = json!({"metadata": {"uid": self.object.uid(), "labels": {LABEL: lease}}});
        wait(self.api.patch_metadata(
            &self.object.name_any(),
            &PatchParams::default(),
            &Patch::Merge(patch),
        ))
        .map(drop)
    }

    fn name(&self) -> String {
        format!("{}/{}", self.resource, self.object.name_any())
    }
}
