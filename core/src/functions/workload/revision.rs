//! Keeps a bad update from becoming an outage.
//!
//! Before ebb changes a pod template that has served, it stores that template on the Deployment. The
//! update is then on trial. If it fails, the stored template is put back whenever no pod would serve
//! otherwise. If it serves, the trial ends, and the stored revision stays for `ebb rollback`.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::health::is_of_pods;
use super::{Job, References, Workload};
use crate::api::ObjectName;
use crate::context::Context;
use crate::functions::objects::{Failure, Previous, Revisions, applied_shape};
use crate::functions::observed::Pod;
use crate::functions::packed::Packed;
use crate::{Cause, Config, Time};

/// An update stays on trial for this long after it first serves, in case it crashes soon after.
const TRIAL_AFTER_SERVING: Duration = Duration::from_secs(10);

const FALLBACK_IN_WORDS: &str = "; while this update fails, ebb runs the last revision that served";

/// What is known of the Deployment's present pod template.
#[derive(Default)]
pub(super) struct Revision {
    source: Option<Source>,
    /// Since when it is known, or presumed, to work.
    served_since: Option<Time>,
    /// The stored template is wanted in its place.
    pub(super) falls_back: bool,
}

/// The Function as it was when a template was made from it.
struct Source {
    generation: u64,
    pod_fields: Arc<Packed>,
    h2c: bool,
}

impl Workload {
    /// Whether a pod speaks HTTP/2 alone. One from before an update keeps the protocol of its own revision.
    pub(super) fn speaks_h2c(&self, pod: &Pod) -> bool {
        let wanted = self.wants_h2c();
        let stored = self.revisions().map_or(wanted, |stored| stored.h2c);
        let at_source = self.revision.source.as_ref().map_or(wanted, |source| source.h2c);
        if stored == wanted && at_source == wanted {
            return wanted;
        }
        let is_from_before_the_update = if self.runs_previous() {
            !self.is_built_from_function()
        } else {
            self.current_pods()
                .map_or(!self.has_served(), |mut current| !current.any(|it| it.uid == pod.uid))
        };
        if is_from_before_the_update { stored } else { at_source }
    }

    pub(super) fn revisions(&self) -> Option<&Revisions> {
        self.deployment.as_ref()?.revisions.as_deref()
    }

    /// Whether the Deployment has the stored template.
    pub(super) fn runs_previous(&self) -> bool {
        let template = self.deployment.as_ref().map(|it| it.template);
        self.revisions().is_some_and(|stored| Some(stored.template) == template)
    }

    pub(super) fn has_served(&self) -> bool {
        self.revision.served_since.is_some() || self.runs_previous()
    }

    /// Whether the template is an update that has yet to serve, with an earlier one to fall back on.
    pub(super) fn can_fall_back(&self) -> bool {
        self.is_on_trial() && !self.has_served() && self.lanes[Job::Revisions].refusal().is_none()
    }

    /// The stored failure, if it is that of the Function as it is now.
    pub(super) fn failed_update(&self) -> Option<&Failure> {
        let (failure, function) = (self.revisions()?.failure.as_ref()?, self.function.as_ref()?);
        let has_recovered = self.revision.served_since.is_some() && !self.runs_previous();
        let is_current = failure.generation == function.generation
            && failure.references == self.references_sum();
        (is_current && !has_recovered).then_some(failure)
    }

    /// Adds what ebb does about an update that fails.
    pub(super) fn with_fallback_in_words(&self, cause: &Cause) -> Cause {
        let ObjectName { namespace, name } = self.function_name();
        let message = format!(
            "{}{FALLBACK_IN_WORDS}, and `ebb rollback {name} -n {namespace}` returns to it",
            cause.message
        );
        Cause::new(cause.reason, message)
    }

    /// A template that this process finds in place is presumed to work, unless the cluster says otherwise.
    pub(super) fn adopt_revision(&mut self, now: Time) {
        let ready = self.function.as_ref().and_then(|function| function.conditions.ready.as_ref());
        let has_failed = ready.and_then(|ready| ready.fault.as_ref()).is_some_and(is_of_pods);
        // Such a condition speaks of the update's pods, and so not of those that have taken their place.
        if let Some(fault) = self.health.lingering.clone()
            && let Some((of_update, _)) = fault.message.split_once(FALLBACK_IN_WORDS)
        {
            self.health.lingering =
                (!self.runs_previous()).then(|| Cause::new(fault.reason, of_update));
        }
        if self.deployment.is_some() && !self.is_on_trial() && !has_failed {
            self.revision.served_since.get_or_insert(now);
        }
    }

    pub(super) fn on_template_change(&mut self) {
        if self.is_on_trial() {
            self.revision.served_since = None;
        }
        let undone = self.runs_previous();
        self.pods
            .iter_mut()
            .for_each(|pod| pod.superseded = undone && (pod.fault.is_some() || !pod.ready));
    }

    /// Comes after the Deployment has been compared with the Function.
    pub(super) fn note_source(&mut self) {
        if let Some(function) = self.function.as_ref().filter(|_| self.is_built_from_function()) {
            self.revision.source = Some(Source {
                generation: function.generation,
                pod_fields: function.spec.pod_fields.clone(),
                h2c: self.wants_h2c(),
            });
        }
    }

    fn is_built_from_function(&self) -> bool {
        self.lanes[Job::Deployment].matches == Some(true)
            && self.is_buildable()
            && !self.revision.falls_back
    }

    pub(super) fn follow_revision(&mut self, cx: &Context) {
        if self.is_on_trial() && self.lasting_pod_fault(cx.env.now).is_some() {
            self.revision.served_since = None;
        } else if !self.runs_previous() && self.is_seen_to_work(cx) {
            self.revision.served_since.get_or_insert(cx.env.now);
        }
        // Beside a pod that serves, the update gets another try: its image may have been pushed since.
        let is_covered = self.can_serve();
        let retries =
            |failure: &Failure| is_covered && failure.is_safe_to_retry() && self.is_buildable();
        let falls_back = self.failed_update().is_some_and(|failure| !retries(failure));
        if std::mem::replace(&mut self.revision.falls_back, falls_back) != falls_back {
            self.lanes[Job::Deployment].wanted_changed();
        }
    }

    /// What the annotation should say, if that differs from what it says.
    pub(super) fn revisions_to_store(&self, cx: &Context) -> Option<String> {
        if let Some(previous) = self.revision_to_keep(&cx.config) {
            return Revisions::before_update(&previous).encode();
        }
        let stored = self.revisions().filter(|_| self.is_on_trial() && !self.runs_previous())?;
        if self.trial_ends_at().is_some_and(|end| end <= cx.env.now || self.replicas() == 0) {
            return Revisions { on_trial: false, failure: None, ..stored.clone() }.encode();
        }
        let failure = Failure {
            cause: self.update_failure(cx)?,
            generation: self.function.as_ref()?.generation,
            references: self.references_sum(),
        };
        let is_known = self
            .failed_update()
            .is_some_and(|known| failure.is_safe_to_retry() || !known.is_safe_to_retry());
        if is_known {
            return None;
        }
        Revisions { failure: Some(failure), ..stored.clone() }.encode()
    }

    /// Whether the template may be rewritten: the one that it replaces is safe, or cannot be kept.
    pub(super) fn may_replace_template(&self, config: &Config) -> bool {
        let unkept =
            self.revision_to_keep(config).and_then(|it| Revisions::before_update(&it).encode());
        unkept.is_none() || self.lanes[Job::Revisions].refusal().is_some()
    }

    pub(super) fn trial_ends_at(&self) -> Option<Time> {
        Some(self.revision.served_since.filter(|_| self.is_on_trial())? + TRIAL_AFTER_SERVING)
    }

    /// The present revision, if the Function has moved on from it and it is not stored yet.
    fn revision_to_keep(&self, config: &Config) -> Option<Previous> {
        let (function, deployment) = (self.function.as_ref()?, self.deployment.as_ref()?);
        let source = self.revision.source.as_ref();
        let is_stored = self.runs_previous() && self.is_on_trial();
        if is_stored
            || !self.has_served()
            || source.is_some_and(|source| source.pod_fields == function.spec.pod_fields)
        {
            return None;
        }
        let has_moved_on = if self.is_buildable() {
            self.lanes[Job::Deployment].matches != Some(true)
                && self
                    .repair(Job::Deployment, config)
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
            h2c: source.map_or(self.wants_h2c(), |source| source.h2c),
            shape: applied_shape(&content),
            template: content
                .pointer_mut("/spec/template")
                .filter(|it| it.is_object())
                .map(Value::take)?,
            spec: source.map(|source| source.pod_fields.unpack()).unwrap_or_default(),
        })
    }

    fn is_on_trial(&self) -> bool {
        self.revisions().is_some_and(|stored| stored.on_trial)
    }

    pub(super) fn is_buildable(&self) -> bool {
        self.function.as_ref().is_some_and(|function| function.spec.blueprint.is_ok())
            && matches!(self.references, References::Present { .. })
    }

    fn references_sum(&self) -> Option<String> {
        match self.references {
            References::Present { version_sum } => Some(version_sum.to_string()),
            References::Unseen(_) | References::Missing(_) => None,
        }
    }
}
