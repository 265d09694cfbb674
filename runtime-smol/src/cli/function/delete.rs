//! `ebb delete` deletes Functions. ebb then removes what ran for them.

use anyhow::{Result, bail};
use ebb_core::api::Name;

use kube::api::{DeleteParams, Preconditions};

use super::place::Place;
use crate::cli::cluster::wait;
use crate::cli::output::print;
use crate::cli::values::name;
use crate::words::text;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[arg(required = true, value_name = "NAME", value_parser = name)]
    names: Vec<Name>,
    /// Succeed even if a function does not exist
    #[arg(long)]
    ignore_not_found: bool,
    #[command(flatten)]
    place: Place,
}

impl Arguments {
    pub(super) fn run(self) -> Result<()> {
        let functions = self.place.functions()?;
        let mut missing = Vec::new();
        for name in self.names {
            let Some(function) = functions.get(&name)? else {
                missing.push(name);
                continue;
            };
            let same_function = Preconditions {
                uid: Some(text(&function["metadata"]["uid"]).into()),
                resource_version: None,
            };
            wait(
                functions
                    .api()
                    .delete(&name, &DeleteParams::default().preconditions(same_function)),
            )?;
            print(&format!("function {name} is deleted\n"));
        }
        if missing.is_empty() || self.ignore_not_found {
            return Ok(());
        }
        bail!("there is no function {} in namespace {}", missing.join(", "), functions.namespace)
    }
}
