//! Reads the annotations that mean the same on every kind of workload, and their defaults on a namespace.
//!
//! This module only parses and evaluates. `sources/directives.rs` applies the result to a workload.

mod annotations;
mod concurrency;
mod defaults;
mod hours;
mod idle;
mod ignore;
pub(crate) mod keys;
#[cfg(test)]
mod tests;

use std::time::Duration;

pub(crate) use annotations::{Annotations, Mistake, Reader, SPAN, either, span};
pub(crate) use concurrency::ConcurrencyPolicy;
pub(crate) use defaults::Defaults;
use hours::Hours;
pub(crate) use hours::Period;
pub(crate) use idle::IdleBounds;
pub use ignore::IgnoreRules;
use jiff::Timestamp;

use crate::api::{Kind, Labels, Metadata, Name};
use crate::{Client, Screening};

/// The status with which ebb answers a well-known probe.
const PROBE_STATUS: u16 = 200;

/// What ebb would find wrong with these annotations on a workload, a sentence each.
pub fn annotation_mistakes(annotations: &Labels) -> Vec<String> {
    let metadata = Metadata { annotations: annotations.clone().into(), ..Metadata::default() };
    let read = Annotations::read(Kind::Service, &metadata);
    read.iter().flat_map(|it| &it.mistakes).map(|it| it.message.to_string()).collect()
}

/// One object's annotations, together with those of its namespace.
#[derive(Clone, Copy, Default)]
pub(crate) struct Settings<'a> {
    pub(crate) own: Option<&'a Annotations>,
    /// For a Service, those of the workload behind it.
    pub(crate) of_workload: Option<&'a Annotations>,
    pub(crate) defaults: Option<&'a Annotations>,
}

impl<'a> Settings<'a> {
    pub(crate) fn is_empty(self) -> bool {
        self.own.is_none() && self.defaults.is_none()
    }

    pub(crate) fn idle(self) -> Option<Duration> {
        self.find(|it| it.idle)
    }

    /// `in_spec` is an idle time that the object states in another way. It goes before the namespace's.
    pub(crate) fn idle_or(self, in_spec: Option<Duration>) -> Option<Duration> {
        self.own.and_then(|it| it.idle).or(in_spec).or(self.idle())
    }

    pub(crate) fn is_observed(self) -> bool {
        self.find(|it| it.is_observed) == Some(true)
    }

    pub(crate) fn closes_idle_connections(self) -> bool {
        self.find(|it| it.closes_idle_connections) == Some(true)
    }

    pub(crate) fn allows_early_probes(self) -> bool {
        self.find(|it| it.early_probes) != Some(false)
    }

    /// Whether its hours include `now`, and when that changes.
    pub(crate) fn hours_at(self, now: Timestamp) -> Option<Period> {
        self.find(|it| it.awake.as_ref()).and_then(|hours: &Hours| hours.period_at(now))
    }

    pub(crate) fn awake_until(self) -> Option<Timestamp> {
        self.find(|it| it.awake_until)
    }

    /// An empty name takes an object out of its namespace's group.
    pub(crate) fn group(self) -> Option<&'a Name> {
        self.find(|it| it.group.as_ref()).filter(|name| !name.is_empty())
    }

    pub(crate) fn needs(self) -> &'a [Name] {
        self.find(|it| it.needs.as_deref()).unwrap_or_default()
    }

    pub(crate) fn needs_before_start(self) -> bool {
        self.find(|it| it.needs_before_start) != Some(false)
    }

    /// A mistake on the namespace counts unless the object sets that key itself.
    pub(crate) fn mistakes(self) -> impl Iterator<Item = &'a Mistake> {
        let is_set = move |key| self.own.is_some_and(|own| own.keys.contains(&key));
        let inherited = self.defaults.into_iter().flat_map(|it| &it.mistakes);
        let own = self.own.into_iter().flat_map(|it| &it.mistakes);
        own.chain(inherited.filter(move |mistake| !is_set(mistake.key)))
    }

    /// `ignores_probes` says whether well-known probes are ignored if no rule speaks of them.
    pub(crate) fn screen(self, client: &Client, ignores_probes: bool) -> Screening {
        let rules = self.find(|it| it.ignore.as_ref());
        let ignores_probes = rules.and_then(|it| it.ignores_probes).unwrap_or(ignores_probes);
        let request = client.request.as_ref();
        if let Some(status) = rules.and_then(|rules| rules.status_for(client)) {
            Screening::Ignored(status)
        } else if ignores_probes && request.is_some_and(|it| ignore::is_probe(&it.agent)) {
            Screening::Ignored(PROBE_STATUS)
        } else if request.is_some_and(|it| it.is_navigation)
            && self.find(|it| it.waiting_page) == Some(true)
        {
            Screening::WaitsOnPage
        } else {
            Screening::Ordinary
        }
    }

    fn find<T>(self, field: impl Fn(&'a Annotations) -> Option<T>) -> Option<T> {
        [self.own, self.of_workload, self.defaults].into_iter().flatten().find_map(field)
    }
}
