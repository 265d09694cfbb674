//! The modelled API server's gets, lists and watches.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};

use ebb_core::api::{
    Kind, Object, ObjectName, Outcome, Refusal, Rejection, Request, Response, Version,
};

use super::{ApiServer, HISTORY, stored_kind};
use crate::model::fact::Change;

impl ApiServer {
    /// A page's token is the version of the list, and the name of the last object before it.
    pub(crate) fn list(
        &self,
        request: &Request,
        limit: u32,
        page: Option<&str>,
        lag: u64,
    ) -> Vec<Response> {
        let token = page.and_then(|page| {
            let (version, last) = page.split_once('/')?;
            let (namespace, name) = last.split_once('/')?;
            Some((version.parse().ok()?, ObjectName::new(namespace, name)))
        });
        let first = || (self.version.saturating_sub(lag).max(self.oldest()), ObjectName::default());
        let (version, last) = token.unwrap_or_else(first);
        if version < self.oldest() {
            return vec![expired()];
        }
        let size = limit.min(self.page_size) as usize;
        let stored = self.objects.get(&stored_kind(request)).into_iter();
        // Enough to fill the page and see past it, however much of the history is undone.
        let mut objects: BTreeMap<_, _> = stored
            .flat_map(|objects| objects.range((Excluded(&last), Unbounded)))
            .filter(|(_, object)| is_selected(request, object))
            .take(size + HISTORY + 1)
            .collect();
        for change in
            self.since(version).rev().filter(|it| it.kind == stored_kind(request) && it.name > last)
        {
            match &change.before {
                Some(before) => objects.insert(&change.name, before),
                None => objects.remove(&change.name),
            };
        }
        let mut rest = objects.into_values().filter(|object| is_selected(request, object));
        let page: Vec<_> = rest.by_ref().take(size).collect();
        let next = rest.next().and(page.last()).map(|last| format!("{version}/{}", last.name()));
        page_of(request, Version(version), next, page)
    }

    pub(crate) fn select(&self, request: &Request, label: &str, value: &str) -> Vec<Response> {
        let found =
            self.all(request.kind).filter(|object| matches(request, Some((label, value)), object));
        page_of(request, self.version(), None, found.collect())
    }

    /// The server accepts a watch that is too old, and then ends it with an error.
    pub(crate) fn watch(&self, request: &Request, Version(after): Version) -> Vec<Response> {
        if after < self.oldest() {
            return vec![Response::Watching, expired()];
        }
        [Response::Watching]
            .into_iter()
            .chain(self.since(after).filter_map(|change| watch_event(request, change)))
            .collect()
    }

    /// The earliest version that can still be shown.
    fn oldest(&self) -> u64 {
        self.version - self.history.len() as u64
    }

    fn since(&self, version: u64) -> impl DoubleEndedIterator<Item = &Change> {
        self.history.iter().filter(move |change| change.version > version).map(|change| &**change)
    }
}

/// How a change looks through a watch's filter.
pub(crate) fn watch_event(watch: &Request, change: &Change) -> Option<Response> {
    if stored_kind(watch) != change.kind {
        return None;
    }
    let seen = |object: &Option<Object>| {
        object
            .as_ref()
            .filter(|object| is_selected(watch, object))
            .map(|object| shown(watch, object))
    };
    seen(&change.after).map(Response::Present).or_else(|| {
        let mut last = seen(&change.before)?;
        last.metadata.resource_version = Version(change.version);
        Some(Response::Deleted(last))
    })
}

fn page_of(
    request: &Request,
    version: Version,
    next: Option<String>,
    objects: Vec<&Object>,
) -> Vec<Response> {
    let items = objects.into_iter().map(|it| Response::Present(shown(request, it)));
    [Response::Page { version, next }]
        .into_iter()
        .chain(items)
        .chain([Response::Done(Outcome::Applied(None))])
        .collect()
}

fn is_selected(request: &Request, object: &Object) -> bool {
    matches(request, request.selector(), object)
        && (request.kind != Kind::Discovered || object.metadata.labels.contains_key("ebb/lease"))
}

/// Only for a kind that it knows does ebb file a Namespace within itself.
fn shown(request: &Request, object: &Object) -> Object {
    let mut shown = object.clone().narrowed(request.kind);
    if request.discovered.as_ref().is_some_and(|kind| !kind.namespaced) {
        shown.metadata.namespace = "".into();
    }
    shown
}

fn matches(request: &Request, label: Option<(&str, &str)>, object: &Object) -> bool {
    let labelled = |(key, value): (&str, &str)| {
        object.metadata.labels.get(key).is_some_and(|found| found == value)
    };
    request.namespace.as_ref().is_none_or(|namespace| *namespace == object.metadata.namespace)
        && label.is_none_or(labelled)
}

fn expired() -> Response {
    Response::Done(Outcome::Rejected(Rejection::new(Refusal::Expired, "too old resource version")))
}
