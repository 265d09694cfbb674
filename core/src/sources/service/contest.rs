//! Notices that another program undoes ebb's changes, and has ebb wait longer each time before it tries again.

use std::time::Duration;

use crate::api::Name;
use crate::{Cause, Reason, Time};

const PAUSE_MAX: Duration = Duration::from_secs(24 * 3600);

/// The field that ebb and another program disagree about.
#[derive(Clone, Copy)]
pub(super) enum Field {
    Selector,
    Replicas,
}

#[derive(Default)]
pub(super) struct Contest {
    /// How many times in a row ebb has had to wait.
    rounds: u32,
    /// ebb leaves the field alone until this time.
    pub(super) until: Time,
    /// The field manager that undid the last change.
    manager: Option<Name>,
}

impl Contest {
    /// The pause begins at `first`, and doubles with each round.
    pub(super) fn on_undone(&mut self, now: Time, manager: Option<Name>, first: Duration) {
        if now - self.until > PAUSE_MAX {
            self.rounds = 0;
        }
        self.until = now + first.saturating_mul(1 << self.rounds.min(20)).min(PAUSE_MAX);
        self.rounds += 1;
        self.manager = manager;
    }

    pub(super) fn cause(&self, now: Time, field: Field) -> Option<Cause> {
        if now >= self.until {
            return None;
        }
        let (deed, path, in_git) = match field {
            Field::Selector => (
                "removed ebb's key from the selector",
                "/spec/selector",
                "add ebb/proxied: \"true\" to the selector in",
            ),
            Field::Replicas => ("restored the replicas", "/spec/replicas", "leave replicas out of"),
        };
        let manager = self.manager.as_deref().unwrap_or("another program");
        let setting = match manager {
            _ if manager.starts_with("argocd") => {
                format!(
                    ", or list {path} in the Application's ignoreDifferences and set RespectIgnoreDifferences=true"
                )
            }
            "kustomize-controller" => {
                format!(", or list {path} in the Kustomization's spec.ignore")
            }
            "helm-controller" => {
                format!(", or list {path} in the HelmRelease's spec.driftDetection.ignore")
            }
            _ => String::new(),
        };
        let message = format!(
            "{manager} has {deed}, so the workload stays awake; {in_git} the manifest{setting}"
        );
        Some(Cause::new(Reason::Contested, message))
    }
}
