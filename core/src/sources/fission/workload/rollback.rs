//! Keeps a bad update from becoming an outage.
//!
//! Before ebb changes a pod template that has served, it stores that template on the Deployment. The
//! update is then on trial. If it fails, the stored template is put back whenever no pod would serve
//! otherwise. If it serves, the trial ends, and the stored revision stays for `ebb rollback`.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::resources::Resources;
use super::tasks::Task;
use crate::sources::fission::objects::{Failure, Previous, Revisions, applied_shape};
use crate::sources::fission::packed::Packed;
use crate::sources::pods::Diagnosis;
use crate::{Cause, Config, Time};

/// An update stays on trial for this long after it first serves, in case it crashes soon after.
const TRIAL_AFTER_SERVING: Duration = Duration::from_secs(10);

/// What is known of the Deployment's present pod template.
#[derive(Default)]
pub(super) struct Rollback {
    source: Option<Source>,
    /// Since when the template is known, or presumed, to work.
    served_since: Option<Time>,
}

/// The Function as it was when a template was made from it.
struct Source {
    generation: u64,
    pod_fields: Arc<Packed>,
    h2c: bool,
}

/// Whether the Deployment has the stored template.
pub(super) fn runs_previous(resources: &Resources) -> bool {
    let template = resources.deployment.as_ref().map(|it| it.template);
    resources.revisions().is_some_and(|stored| Some(stored.template) == template)
}

fn is_on_trial(resources: &Resources) -> bool {
    resources.revisions().is_some_and(|stored| stored.on_trial)
}

fn is_built_from_function(resources: &Resources) -> bool {
    resources.tasks[Task::Deployment].matches == Some(true)
        && resources.is_buildable()
        && !resources.wants_previous_template
}

impl Rollback {
    /// Whether a pod speaks only HTTP/2. A pod from before an update keeps the protocol of its own revision.
    pub(super) fn speaks_h2c(
        &self,
        resources: &Resources,
        diagnosis: Diagnosis<'_>,
        pod_uid: &str,
    ) -> bool {
        let wanted = resources.wants_h2c();
        let stored = resources.revisions().map_or(wanted, |stored| stored.h2c);
        let at_source = self.source.as_ref().map_or(wanted, |source| source.h2c);
        if stored == at_source {
            return stored;
        }
        let is_from_before_the_update = if runs_previous(resources) {
            !is_built_from_function(resources)
        } else {
            !diagnosis.is_of_newest_template(pod_uid).unwrap_or(self.has_served(resources))
        };
        if is_from_before_the_update { stored } else { at_source }
    }
    pub(super) fn has_served(&self, resources: &Resources) -> bool {
        self.served_since.is_some() || runs_previous(resources)
    }

    /// Whether the template is an update that has yet to serve, with an earlier one to fall back on.
    pub(super) fn can_fall_back(&self, resources: &Resources) -> bool {
        is_on_trial(resources)
            && !self.has_served(resources)
            && resources.tasks[Task::Revisions].refusal().is_none()
    }

    /// The stored failure, if it is that of the Function as it is now.
    pub(super) fn failed_update<'a>(&self, resources: &'a Resources) -> Option<&'a Failure> {
        let failure = resources.revisions()?.failure.as_ref()?;
        let function = resources.function.as_ref()?;
        let has_recovered = self.served_since.is_some() && !runs_previous(resources);
        let is_current = failure.generation == function.generation
            && failure.references == references_sum(resources);
        (is_current && !has_recovered).then_some(failure)
    }

    pub(super) fn trial_ends_at(&self, resources: &Resources) -> Option<Time> {
        if is_on_trial(resources) { Some(self.served_since? + TRIAL_AFTER_SERVING) } else { None }
    }

    /// A template that this process finds in place is presumed to work, unless its pods are known to fail.
    pub(super) fn adopt(&mut self, now: Time, resources: &Resources, pods_are_failing: bool) {
        if resources.deployment.is_some() && !is_on_trial(resources) && !pods_are_failing {
            self.served_since.get_or_insert(now);
        }
    }

    /// The template has changed, or one of its pods has failed.
    pub(super) fn restart_trial(&mut self, resources: &Resources) {
        if is_on_trial(resources) {
            self.served_since = None;
        }
    }

    /// Follows the pods' state, and returns whether the stored template is wanted in place of the Function's.
    pub(super) fn update(
        &mut self,
        now: Time,
        resources: &Resources,
        pods: PodsVerdict,
        can_serve: bool,
    ) -> bool {
        match pods {
            PodsVerdict::Failing => self.restart_trial(resources),
            PodsVerdict::Working if !runs_previous(resources) => {
                _ = self.served_since.get_or_insert(now)
            }
            _ => {}
        }
        // Beside a pod that serves, the update gets another try, since its image may have been pushed meanwhile.
        let is_retried =
            |failure: &Failure| can_serve && failure.is_safe_to_retry() && resources.is_buildable();
        self.failed_update(resources).is_some_and(|failure| !is_retried(failure))
    }

    /// Remembers which Function the template was made from. The two must have been compared.
    pub(super) fn remember_template_origin(&mut self, resources: &Resources) {
        if is_built_from_function(resources)
            && let Some(function) = &resources.function
        {
            let pod_fields = function.spec.pod_fields.clone();
            self.source = Some(Source {
                generation: function.generation,
                pod_fields,
                h2c: resources.wants_h2c(),
            });
        }
    }

    /// What the annotation should say, if that differs from what it says. `why_failed` is asked for
    /// the reason to give up on an update that is on trial.
    pub(super) fn annotation_to_write(
        &self,
        now: Time,
        resources: &Resources,
        config: &Config,
        why_failed: impl FnOnce() -> Option<Cause>,
    ) -> Option<String> {
        if let Some(previous) = self.revision_to_keep(resources, config) {
            return Revisions::before_update(&previous).encode();
        }
        let stored = resources.revisions()?;
        if !stored.on_trial || runs_previous(resources) {
            return None;
        }
        if self.trial_ends_at(resources).is_some_and(|end| end <= now || resources.replicas() == 0)
        {
            return Revisions { on_trial: false, failure: None, ..stored.clone() }.encode();
        }
        let failure = Failure {
            cause: why_failed()?,
            generation: resources.function.as_ref()?.generation,
            references: references_sum(resources),
        };
        // A stored failure is replaced only by one that makes a retry unsafe.
        let adds_nothing =
            |known: &Failure| failure.is_safe_to_retry() || !known.is_safe_to_retry();
        if self.failed_update(resources).is_some_and(adds_nothing) {
            return None;
        }
        Revisions { failure: Some(failure), ..stored.clone() }.encode()
    }

    /// The template may be rewritten once the one that it replaces is stored, or if that cannot be stored.
    pub(super) fn may_replace_template(&self, resources: &Resources, config: &Config) -> bool {
        self.unstored_revision(resources, config).is_none()
            || resources.tasks[Task::Revisions].refusal().is_some()
    }

    /// The annotation that must be written before the template is replaced.
    pub(super) fn unstored_revision(
        &self,
        resources: &Resources,
        config: &Config,
    ) -> Option<String> {
        Revisions::before_update(&self.revision_to_keep(resources, config)?).encode()
    }

    /// The present revision, if the Function has moved on from it and it is not stored yet.
    fn revision_to_keep(&self, resources: &Resources, config: &Config) -> Option<Previous> {
        let function = resources.function.as_ref()?;
        let deployment = resources.deployment.as_ref()?;
        let source = self.source.as_ref();
        let is_stored = runs_previous(resources) && is_on_trial(resources);
        let is_unchanged =
            source.is_some_and(|source| source.pod_fields == function.spec.pod_fields);
        if is_stored || is_unchanged || !self.has_served(resources) {
            return None;
        }
        let has_moved_on = if resources.is_buildable() {
            resources.tasks[Task::Deployment].matches != Some(true)
                && resources
                    .repair(Task::Deployment, config)
                    .is_some_and(|it| it.path.starts_with("spec.template"))
        } else {
            source.is_some()
        };
        if !has_moved_on {
            return None;
        }
        let mut content = deployment.managed.content.unpack();
        Some(Previous {
            generation: source.map(|source| source.generation),
            h2c: source.map_or(resources.wants_h2c(), |source| source.h2c),
            shape: applied_shape(&content),
            template: content
                .pointer_mut("/spec/template")
                .filter(|it| it.is_object())
                .map(Value::take)?,
            spec: source.map(|source| source.pod_fields.unpack()).unwrap_or_default(),
        })
    }
}

/// What the pods of the present template have shown.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum PodsVerdict {
    Working,
    Failing,
    Undecided,
}

fn references_sum(resources: &Resources) -> Option<String> {
    resources.references_sum().map(|sum| sum.to_string())
}
