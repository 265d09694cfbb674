//! `ebb run` creates or updates a Function from flags.

use anyhow::{Context, Result, ensure};
use ebb_core::api::ObjectName;
use serde_json::Value;

use super::manifest::{FunctionFlags, MOUNTS_TOKEN, SERVICE, TOKEN};
use super::outcome::Waiting;
use super::place::Place;
use super::{Format, differences};
use crate::cli::lease;
use crate::cli::output::print;
use crate::cli::policy::{MODE, check_mode};

#[derive(clap::Args)]
#[command(
    after_help = "An update takes the flags as a whole: one that is left out goes back to its default.

Examples:
  ebb run hello --image nginx --port 80
  ebb run api --image registry.example/api:2 --port 8080 --max 5 --secret db --ready-path /healthz
  ebb run files --image busybox --port 80 --command -- httpd -f -h /etc"
)]
pub(crate) struct Arguments {
    #[command(flatten)]
    flags: FunctionFlags,
    /// Print the manifest, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    waiting: Waiting,
    /// Print ebb's report, or the manifest, in this form
    #[arg(long, short, value_name = "FORMAT")]
    output: Option<Format>,
    #[command(flatten)]
    place: Place,
}

impl Arguments {
    pub(super) fn run(self) -> Result<()> {
        let function = ObjectName::new(self.place.namespace()?, self.flags.name.clone());
        let manifest = self.flags.manifest(&function).unwrap_or_else(|mistake| {
            clap::Error::raw(clap::error::ErrorKind::ValueValidation, format!("{mistake:#}\n"))
                .exit()
        });
        if self.dry_run {
            print(&if self.output.is_some() {
                format!("{manifest:#}\n")
            } else {
                serde_saphyr::to_string(&manifest)?
            });
            return Ok(());
        }
        if !self.waiting.no_wait
            && let Some(id) = &self.flags.lease
        {
            self.require_live_lease(id)?;
        }
        let (stored, updated) = self.apply(manifest)?;
        self.waiting.report(&self.place.client, &stored, updated, self.output)
    }

    /// With an unknown lease the function would never be deleted. With an ended one it would be deleted at once.
    fn require_live_lease(&self, id: &str) -> Result<()> {
        let reply = self.place.client.send("GET", &lease::path(id, ""), &Value::Null)?;
        reply.success().map(drop).with_context(|| {
            format!("nothing was stored, because --lease needs a live lease (`ebb lease new {id}`)")
        })
    }

    fn ebb_manages_services(&self) -> bool {
        let ask = |namespace| {
            self.place.client.send(
                "GET",
                &format!("/v1/services?namespace={namespace}&limit=1"),
                &Value::Null,
            )
        };
        !self.waiting.no_wait
            && self.place.namespace().and_then(ask).is_ok_and(|reply| reply.status == 200)
    }

    /// Returns what is stored, and whether that is a new spec for an old Function.
    fn apply(&self, mut manifest: Value) -> Result<(Value, bool)> {
        let functions = self.place.functions()?;
        let name = &self.flags.name;
        let before = functions.get(name)?;
        let metadata = before.as_ref().map_or(&Value::Null, |before| &before["metadata"]);
        ensure!(metadata["deletionTimestamp"].is_null(), "function {name} is still being deleted");
        let is_mode_given = manifest["metadata"]["annotations"][MODE].is_string();
        check_mode(name, metadata["annotations"][MODE].as_str(), is_mode_given)?;
        // Forgetting a flag must not open a function to everyone.
        let token = &metadata["annotations"][TOKEN];
        if token.is_string()
            && !self.flags.no_token
            && manifest["metadata"]["annotations"][TOKEN].is_null()
        {
            manifest["metadata"]["annotations"][TOKEN] = token.clone();
        }
        // Kubernetes mounts the token if the field is absent, and the function may depend on that.
        if before.as_ref().is_some_and(|it| it["spec"]["podspec"][MOUNTS_TOKEN].is_null())
            && let Some(pod) = manifest["spec"]["podspec"].as_object_mut()
        {
            pod.remove(MOUNTS_TOKEN);
        }
        let has_service = match before {
            _ if self.flags.no_service => false,
            Some(_) => metadata["annotations"][SERVICE] == "true",
            None => {
                manifest["metadata"]["annotations"][TOKEN].is_null() && self.ebb_manages_services()
            }
        };
        if has_service {
            manifest["metadata"]["annotations"][SERVICE] = "true".into();
        }
        let stored = match functions.apply(name, &manifest) {
            // Fission's old CRD requires the empty name that its new one refuses.
            Err(error) if error.to_string().contains("spec.environment.name: Required") => {
                manifest["spec"]["environment"]["name"] = "".into();
                functions.apply(name, &manifest)?
            }
            result => result?,
        };
        let kept = self.flags.no_token && stored["metadata"]["annotations"][TOKEN].is_string();
        ensure!(
            !kept,
            "the token was set by other means; remove it with `kubectl annotate function {name} {TOKEN}-`"
        );
        let unchanged = ["generation", "labels", "annotations"]
            .iter()
            .all(|&key| metadata[key] == stored["metadata"][key]);
        let fate = if before.is_none() {
            "created"
        } else if unchanged {
            "unchanged"
        } else {
            "updated"
        };
        let changes = before.as_ref().map(|before| differences::between(before, &stored));
        eprint!("function {name} is {fate}\n{}", changes.unwrap_or_default());
        let updated =
            before.is_some() && metadata["generation"] != stored["metadata"]["generation"];
        Ok((stored, updated))
    }
}
