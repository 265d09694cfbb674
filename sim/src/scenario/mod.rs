//! The scenario file: a world, and what happens in it.

mod action;
mod check;
mod client;
mod environments;
mod expectation;
mod manifest;
mod read;
mod scalars;
mod services;
mod settings;
mod step;
mod yuanrong;

use std::fmt;
use std::time::Duration;

pub(crate) use action::{
    Action, ApiFault, ApiTrouble, Crash, EtcdFault, EtcdTrouble, GatewayRequest, Holding,
    Partition, Restore, RouterRequest, Target,
};
pub(crate) use client::Client;
use ebb_core::api::Kind;
pub(crate) use expectation::{Event, Expectation};
pub(crate) use manifest::Manifest;
pub use read::ScenarioError;
pub(crate) use read::read_objects;
pub(crate) use scalars::{Ref, Span};
use serde::Serialize;
pub(crate) use services::{Connection, GitOps};
pub(crate) use settings::{EbbSettings, Image, LeaseStore, PodFailure, WorldSettings};
pub(crate) use step::Step;
pub(crate) use yuanrong::{Instance, Job, LeaseEvent};

const FORMAT: u32 = 1;

/// Functions, traffic and faults on a time line. Its `Display` is the YAML that reads back as it.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Scenario {
    version: u32,
    pub(crate) seed: u64,
    pub(crate) duration: Span,
    pub(crate) ebb: EbbSettings,
    pub(crate) world: WorldSettings,
    /// What exists before ebb starts.
    pub(crate) manifests: Vec<Manifest>,
    pub(crate) steps: Vec<Step>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) expect: Vec<Expectation>,
}

impl Scenario {
    pub(crate) fn new(
        seed: u64,
        duration: Duration,
        ebb: EbbSettings,
        world: WorldSettings,
    ) -> Self {
        Self {
            version: FORMAT,
            seed,
            duration: Span(duration),
            ebb,
            world,
            manifests: Vec::new(),
            steps: Vec::new(),
            expect: Vec::new(),
        }
    }

    /// The gateway runs if any step uses it.
    pub(crate) fn config(&self) -> ebb_core::Config {
        let mut config = self.ebb.config();
        config.gateway |= self.steps.iter().any(|step| step.action.uses_gateway());
        config
    }

    /// The same scenario, with every Function's `idletimeout` and every Service's `ebb/idle` set to this many seconds. Its
    /// `expect` is dropped, since that speaks of the idle times as they were written.
    #[must_use]
    pub fn with_idle_timeout(mut self, seconds: u64) -> Self {
        self.expect.clear();
        let applied = self.steps.iter_mut().filter_map(|step| match &mut step.action {
            Action::Apply(manifest) => Some(manifest),
            _ => None,
        });
        for manifest in self.manifests.iter_mut().chain(applied) {
            match (manifest.kind, manifest.spec.as_object_mut()) {
                (Kind::Function, Some(spec)) => {
                    spec.insert("idletimeout".into(), seconds.into());
                    manifest.remove_annotation("ebb/idle");
                }
                (Kind::Service, _) if self.ebb.services => {
                    manifest.annotate("ebb/idle", format!("{}s", seconds.max(1)))
                }
                _ => {}
            }
        }
        for step in &mut self.steps {
            if let Action::Patch { merge, .. } = &mut step.action
                && let Some(idle) = merge.pointer_mut("/spec/idletimeout")
            {
                *idle = seconds.into();
            }
        }
        self
    }
}

impl fmt::Display for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&serde_saphyr::to_string(self).map_err(|_| fmt::Error)?)
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
