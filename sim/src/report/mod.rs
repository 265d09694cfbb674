//! What a run leaves behind: a time line, a summary, a picture, and a count of what it reached.

mod coverage;
mod expectations;
mod lease_narration;
mod ledger;
mod narration;
mod picture;
mod service_narration;
mod summary;
mod timeline;

pub use coverage::Coverage;
use coverage::Surveyor;
use ebb_core::Time;
use ebb_core::api::{Kind, ObjectName};
use expectations::Expectations;
pub(crate) use ledger::{Account, Ledger, SLOTS, Slot};
use picture::Picture;
pub use summary::Summary;
pub(crate) use summary::aligned;
pub(crate) use timeline::Clock;
use timeline::Timeline;

use crate::model::Model;
use crate::model::fact::{Change, Fact, Stage};
use crate::scenario::Expectation;

#[derive(Default)]
pub(crate) struct Journal {
    pub(crate) summary: Summary,
    pub(crate) coverage: Coverage,
    surveyor: Surveyor,
    /// Absent while exploring, where only the verdict and the coverage are wanted.
    story: Option<(Timeline, Picture)>,
    expectations: Expectations,
    storm_end: Option<Time>,
    /// A journal that has this keeps nothing else.
    pub(crate) ledger: Option<Ledger>,
}

impl Journal {
    pub(crate) fn full(expect: &[Expectation]) -> Self {
        Self {
            story: Some(Default::default()),
            expectations: Expectations::new(expect),
            ..Self::default()
        }
    }

    pub(crate) fn with_ledger(ledger: Ledger) -> Self {
        Self { ledger: Some(ledger), ..Self::default() }
    }

    pub(crate) fn observe(&mut self, model: &Model, fact: &Fact<'_>) {
        if let Some(ledger) = &mut self.ledger {
            return ledger.observe(model.now, fact);
        }
        self.surveyor.observe(model, fact, &mut self.coverage);
        let Some((timeline, picture)) = &mut self.story else { return };
        if matches!(fact, Fact::Stage(Stage::Healing)) {
            self.storm_end = Some(model.now);
            timeline.end_storm();
        }
        timeline.observe(model, fact);
        if self.storm_end.is_none() {
            self.summary.observe(model, fact);
            picture.observe(model, fact);
            self.expectations.observe(model, fact);
        }
    }

    pub(crate) fn unmet_expectation(&self) -> Option<String> {
        self.expectations.unmet()
    }

    /// What came after the storm is told only if a promise broke in it.
    pub(crate) fn close(&mut self, now: Time, broken: bool) {
        let end = *self.storm_end.get_or_insert(now);
        self.summary.close(end);
        if !broken && let Some((timeline, _)) = &mut self.story {
            timeline.drop_aftermath();
        }
    }

    pub(crate) fn timeline(&self) -> String {
        self.story.as_ref().map(|(timeline, _)| timeline.to_string()).unwrap_or_default()
    }

    pub(crate) fn picture(&self) -> String {
        self.story
            .as_ref()
            .map(|(_, picture)| picture.draw(self.storm_end.unwrap_or_default()))
            .unwrap_or_default()
    }
}

/// The function that an object belongs to, by its name or its labels, or else the Service or the workload.
fn owner(change: &Change) -> Option<ObjectName> {
    if change.kind == Kind::Function {
        return Some(change.name.clone());
    }
    let label = |key| {
        change.after.iter().chain(&change.before).find_map(|object| object.metadata.labels.get(key))
    };
    match label("functionNamespace").zip(label("functionName")) {
        Some((namespace, name)) => Some(ObjectName::new(namespace.as_str(), name.as_str())),
        None => service_narration::subject(change),
    }
}
