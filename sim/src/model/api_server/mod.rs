//! A model of the Kubernetes API server. `conformance.rs` holds it to the real one.

mod admission;
#[cfg(test)]
mod conformance;
mod discovery;
mod reads;
mod writes;

use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::sync::Arc;

pub(crate) use discovery::{stored_kind, stored_name};
use ebb_core::api::{
    Kind, Name, Object, ObjectName, Outcome, Refusal, Rejection, Request, Response, Verb, Version,
};
pub(crate) use reads::watch_event;
use serde_json::Value;

use crate::model::fact::Change;

/// The changes that are kept for watches to resume from, and for lists to be paged.
const HISTORY: usize = 400;
/// Above 2^31, where a sum of versions in 32 bits would stick.
const FIRST_VERSION: u64 = 3_000_000_000;

pub(crate) struct ApiServer {
    objects: BTreeMap<Kind, BTreeMap<ObjectName, Object>>,
    history: VecDeque<Rc<Change>>,
    /// Changes that the rest of the world has yet to hear of.
    pub(crate) news: VecDeque<Rc<Change>>,
    /// By a pod's UID, the Event that says why it does not start.
    pub(crate) pod_events: BTreeMap<Name, Object>,
    /// The last two specs of each workload that has been scaled, which differ only in their count. Most
    /// workloads go back and forth between them, and a copy of a spec is the largest cost of a wake.
    scaled_specs: BTreeMap<ObjectName, [Arc<Value>; 2]>,
    version: u64,
    page_size: u32,
    /// Whether the CRD gives each Function a phase by default.
    defaults_phase: bool,
    /// Seconds since the world began, for stamps.
    pub(crate) clock: u64,
    /// The field manager of the present write. It is recorded only in worlds that have managed Services.
    pub(crate) manager: Option<Name>,
}

impl ApiServer {
    pub(crate) fn with_default_phase(self, defaults_phase: bool) -> Self {
        Self { defaults_phase, ..self }
    }

    pub(crate) fn new(page_size: u32) -> Self {
        Self {
            defaults_phase: false,
            objects: BTreeMap::new(),
            history: VecDeque::new(),
            news: VecDeque::new(),
            pod_events: BTreeMap::new(),
            scaled_specs: BTreeMap::new(),
            version: FIRST_VERSION,
            page_size,
            clock: 0,
            manager: None,
        }
    }

    pub(crate) fn get(&self, kind: Kind, name: &ObjectName) -> Option<&Object> {
        self.objects.get(&kind)?.get(name)
    }

    pub(crate) fn all(&self, kind: Kind) -> impl Iterator<Item = &Object> {
        self.objects.get(&kind).into_iter().flat_map(BTreeMap::values)
    }

    pub(crate) fn version(&self) -> Version {
        Version(self.version)
    }

    /// A watch gets what it has missed, and no `Done` unless it fails. A list is `lag` changes old.
    pub(crate) fn serve(&mut self, request: &Request, lag: u64) -> Vec<Response> {
        let kind = stored_kind(request);
        let namespace = request.namespace.clone().unwrap_or_default();
        let named = |name: &Name| stored_name(request, name);
        let result = match &request.verb {
            Verb::Release => {
                return vec![
                    Response::Release("v1.34.3".into()),
                    Response::Done(Outcome::Applied(None)),
                ];
            }
            Verb::Discover { .. } => return discovery::discover(request),
            Verb::List { limit, page } => return self.list(request, *limit, page.as_deref(), lag),
            Verb::Select { label, value } => return self.select(request, label, value),
            Verb::Watch { after, .. } => return self.watch(request, *after),
            Verb::Get { name } => self.existing(kind, &named(name)).cloned().map(Some),
            Verb::Create { object } => {
                writes::decode(&kind.with_spec(object.clone())).and_then(|mut object| {
                    object.metadata.namespace = namespace.clone();
                    self.create(kind, object).map(Some)
                })
            }
            Verb::Patch { name, subresource, patch } => {
                self.patch(kind, &named(name), *subresource, patch).map(Some)
            }
            Verb::Delete { name, version: Some(version), .. }
                if self
                    .get(kind, &named(name))
                    .is_some_and(|it| it.metadata.resource_version != *version) =>
            {
                Err(Rejection::new(Refusal::Conflict, "the object has been modified"))
            }
            Verb::Delete { name, uid, .. } => {
                self.delete(kind, &named(name), Some(uid)).map(|()| None)
            }
            Verb::DeleteWithin { name, uid, .. } => {
                self.terminate(&named(name), uid).map(|()| None)
            }
            Verb::PodEvents { uid } => {
                return vec![Response::Done(Outcome::Applied(self.pod_events.get(uid).cloned()))];
            }
            _ => Err(Rejection::new(Refusal::Invalid, "the model lacks this verb")),
        };
        let outcome = result.map(|object| object.map(|object| object.narrowed(kind)));
        vec![Response::Done(outcome.map_or_else(Outcome::Rejected, Outcome::Applied))]
    }

    /// Writes with no checks, as a controller's own writes need none.
    pub(crate) fn store(
        &mut self,
        kind: Kind,
        name: ObjectName,
        mut after: Option<Object>,
    ) -> Option<&Object> {
        self.version += 1;
        let objects = self.objects.entry(kind).or_default();
        let before = match &mut after {
            Some(object) => {
                object.metadata.resource_version = Version(self.version);
                objects.insert(name.clone(), object.clone())
            }
            None => objects.remove(&name),
        };
        let specs = before.as_ref().zip(after.as_ref()).map(|(old, new)| [&old.spec, &new.spec]);
        let is_scaling = specs.is_some_and(|[old, new]| {
            !Arc::ptr_eq(old, new)
                && self
                    .scaled_specs
                    .get(&name)
                    .is_some_and(|[from, to]| Arc::ptr_eq(old, from) && Arc::ptr_eq(new, to))
        });
        let change = Rc::new(Change::new(self.version, (kind, name), [before, after], is_scaling));
        self.news.push_back(change.clone());
        if self.history.len() == HISTORY {
            self.history.pop_front();
        }
        self.history.push_back(change);
        self.history.back()?.after.as_ref()
    }

    /// The garbage collector's pass: deletes each object whose owners are all gone.
    pub(crate) fn collect_garbage(&mut self) {
        let is_gone = |namespace: &Name, owner: &Value| {
            let name =
                ObjectName::new(namespace.clone(), owner["name"].as_str().unwrap_or_default());
            let kind = serde::Deserialize::deserialize(&owner["kind"]).ok();
            kind.is_some_and(|kind| {
                self.get(kind, &name).is_none_or(|found| owner["uid"] != *found.metadata.uid)
            })
        };
        let mut garbage = Vec::new();
        for kind in
            [Kind::Service, Kind::Deployment, Kind::HorizontalPodAutoscaler, Kind::EndpointSlice]
        {
            for object in self.all(kind) {
                let owners =
                    object.metadata.owner_references.as_array().filter(|owners| !owners.is_empty());
                if owners.is_some_and(|owners| {
                    owners.iter().all(|owner| is_gone(&object.metadata.namespace, owner))
                }) {
                    garbage.push((kind, object.name()));
                }
            }
        }
        for (kind, name) in garbage {
            self.store(kind, name, None);
        }
    }

    fn existing(&self, kind: Kind, name: &ObjectName) -> Result<&Object, Rejection> {
        self.get(kind, name).ok_or_else(|| {
            Rejection::new(
                Refusal::NotFound,
                &format!("{} \"{}\" not found", kind.plural(), name.name),
            )
        })
    }
}
