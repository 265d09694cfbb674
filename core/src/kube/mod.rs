//! The core's connection to Kubernetes.
//!
//! [`Kube`] runs one reflector for each kind and namespace that is watched, and passes on what they
//! see as [`Event`]s. Every request to the API server leaves through it, within a budget. It works
//! from each kind's descriptor, and knows nothing of what the objects mean.

mod budget;
mod discovery;
mod event_body;
mod fields;
mod problems;
mod reflector;
mod requests;
mod resource;
mod store;
#[cfg(test)]
mod tests;
mod version_check;
mod work_queue;

use std::collections::{BTreeMap, VecDeque};

pub(crate) use budget::Priority;
use discovery::Discovery;
pub(crate) use event_body::{EventBody, Subject};
pub(crate) use fields::{precondition, timestamp};
use problems::{Problem, Problems};
use reflector::Reflector;
use requests::{ObjectRequest, Requests, Sender};
pub(crate) use resource::{DiscoveredKind, Resource};
use version_check::VersionCheck;
pub(crate) use work_queue::WorkQueue;

use crate::api::{
    ApiResource, Kind, Name, Object, ObjectName, Outcome, Refusal, Request, RequestId, Response,
    Subresource, Verb, Version,
};
use crate::base::{Arena, Env, Key, Timer};
use crate::{Config, Time};

pub(crate) enum Event {
    /// An object is new, or newer than it was.
    Changed(Kind, Object),
    /// An object has been deleted, or is no longer watched.
    Gone(Kind, ObjectName),
    /// The same two for an [unfiltered](Resource::unfiltered) watch. The object is `None` if it is gone.
    Unfiltered(Kind, ObjectName, Option<Object>),
    /// A kind that [`Kube::discover`] was asked for has been found.
    Discovered(DiscoveredKind),
    /// An object of such a kind that has a lease's label. It is `None` if it, or its label, is gone.
    Leased(DiscoveredKind, ObjectName, Option<Object>),
    /// A request has ended. Any object that it returned has been delivered before this.
    Finished(RequestId, Outcome),
    /// The [`Freshness`] or the error of some reflector has changed, in this namespace or (`None`) in any.
    FreshnessChanged(Option<Name>),
}

/// How well ebb knows the objects of one kind in one namespace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Freshness {
    /// They have never been listed in full.
    Unlisted,
    /// They have been listed, but changes are not arriving at the moment.
    Stale,
    /// The watch is open, and has caught up.
    Current,
}

pub(crate) struct Kube {
    version_check: VersionCheck,
    reflectors: Arena<Reflector>,
    /// Finds a reflector by namespace and kind. One that covers all namespaces is filed under `""`.
    index: BTreeMap<Name, BTreeMap<Resource, Key>>,
    shared: Shared,
    /// The process has just been frozen, and has yet to read what arrived in that time.
    was_just_frozen: bool,
}

/// The parts that the version check and all reflectors use.
struct Shared {
    requests: Requests,
    problems: Problems,
    discovery: Discovery,
    events: VecDeque<Event>,
}

impl Kube {
    pub(crate) fn new(config: &Config) -> Self {
        Self {
            version_check: VersionCheck::default(),
            reflectors: Arena::default(),
            index: BTreeMap::new(),
            shared: Shared {
                requests: Requests::new(config),
                problems: Problems::default(),
                discovery: Discovery::default(),
                events: VecDeque::new(),
            },
            was_just_frozen: false,
        }
    }

    /// Starts to list and watch a kind, in one namespace or (`None`) in all, unless that is done already.
    pub(crate) fn watch(
        &mut self,
        env: &mut Env,
        kind: impl Into<Resource>,
        namespace: Option<Name>,
    ) {
        let kind = kind.into();
        let by_kind = self.index.entry(namespace.clone().unwrap_or_default()).or_default();
        if by_kind.contains_key(&kind) {
            return;
        }
        let key = self.reflectors.insert_with(|key| Reflector::new(key, kind, namespace));
        by_kind.insert(kind, key);
        if self.version_check.has_passed() {
            self.with_reflector(key, |reflector, shared| reflector.advance(env, shared));
        } else {
            self.version_check.begin(env, &mut self.shared);
        }
    }

    /// Starts to look for the kinds of these names. Each arrives as an [`Event::Discovered`].
    pub(crate) fn discover(&mut self, env: &mut Env, names: &[Name]) {
        self.shared.discovery.look_for(names);
        self.shared.discovery.send(env, &mut self.shared.requests);
    }

    /// Whether the first attempt at that has yet to end.
    pub(crate) fn is_discovering(&self) -> bool {
        self.shared.discovery.is_at_first_attempt()
    }

    /// Why some of them have not been found.
    pub(crate) fn discovery_problems(&self) -> impl Iterator<Item = &str> {
        self.shared.discovery.problems()
    }

    pub(crate) fn describe(&self, kind: DiscoveredKind) -> &ApiResource {
        self.shared.discovery.describe(kind)
    }

    /// A request about one object of a discovered kind.
    pub(crate) fn request_for(
        &self,
        kind: DiscoveredKind,
        name: &ObjectName,
        verb: Verb,
    ) -> Request {
        let namespace = self.describe(kind).namespaced.then(|| name.namespace.clone());
        Resource::from(kind).described_request(&self.shared.discovery, namespace, verb)
    }

    /// Stops a watch that [`Self::watch`] started. Its objects are delivered as gone, and the kind is
    /// then [`Freshness::Unlisted`] there, so that nothing takes them for deleted.
    pub(crate) fn unwatch(
        &mut self,
        env: &mut Env,
        kind: impl Into<Resource>,
        namespace: Option<&str>,
    ) {
        let scope = namespace.unwrap_or_default();
        let Some(by_kind) = self.index.get_mut(scope) else { return };
        let reflector = by_kind.remove(&kind.into()).and_then(|key| self.reflectors.remove(key));
        if by_kind.is_empty() {
            self.index.remove(scope);
        }
        if let Some(reflector) = reflector {
            reflector.stop(env, &mut self.shared);
        }
    }

    /// Lists again all that is watched in this namespace alone. It is not current until those lists are in.
    pub(crate) fn relist(&mut self, env: &mut Env, namespace: &str) {
        for key in Vec::from_iter(
            self.index.get(namespace).into_iter().flat_map(BTreeMap::values).copied(),
        ) {
            self.with_reflector(key, |reflector, shared| reflector.relist(env, shared));
        }
    }

    /// Has whatever waits for a watch look again, for a reason that no reflector knows of.
    pub(crate) fn announce_freshness(&mut self, namespace: Option<Name>) {
        self.shared.events.push_back(Event::FreshnessChanged(namespace));
    }

    /// The namespace has just joined, and ebb's rights there may still be on their way.
    pub(crate) fn await_rights(&mut self, now: Time, namespace: &Name) {
        self.shared.problems.await_rights(now, namespace);
    }

    /// Whether a refusal in the namespace is no more than is to be expected.
    pub(crate) fn awaits_rights(&self, now: Time, namespace: &str) -> bool {
        self.shared.problems.awaits_rights(now, namespace)
    }

    /// The namespace has left, so no right is missing there any more.
    pub(crate) fn forget_rights(&mut self, env: &mut Env, namespace: &Name) {
        self.shared.problems.forget_namespace(env, namespace);
    }

    pub(crate) fn has_events(&self) -> bool {
        !self.shared.events.is_empty()
    }

    pub(crate) fn poll_event(&mut self) -> Option<Event> {
        self.shared.events.pop_front()
    }

    pub(crate) fn on_timer(&mut self, env: &mut Env, timer: Timer) {
        match timer {
            Timer::VersionCheck => VersionCheck::send(env, &mut self.shared),
            Timer::Reflector(key) => {
                self.with_reflector(key, |reflector, shared| reflector.on_timer(env, shared))
            }
            Timer::Discovery => self.shared.discovery.send(env, &mut self.shared.requests),
            Timer::Problems => self.shared.problems.on_timer(env),
            Timer::CatchUpAfterFreeze => {
                self.was_just_frozen = false;
                self.announce_freshness(None);
            }
            _ => {}
        }
    }

    pub(crate) fn on_freeze(&mut self, env: &mut Env) {
        self.was_just_frozen = true;
        env.timers.set(Timer::CatchUpAfterFreeze, Some(env.now + reflector::CATCH_UP));
    }

    pub(crate) fn on_response(&mut self, env: &mut Env, id: RequestId, response: Response) {
        match (self.shared.requests.sender_of(id, &response), response) {
            (Some(Sender::VersionCheck), response) => {
                self.version_check.on_response(env, &mut self.shared, response);
                if self.version_check.has_passed() {
                    self.reflectors
                        .values_mut()
                        .for_each(|reflector| reflector.advance(env, &mut self.shared));
                }
            }
            (Some(Sender::Discovery), response) => {
                let Shared { discovery, requests, events, .. } = &mut self.shared;
                events
                    .extend(discovery.on_response(env, requests, response).map(Event::Discovered));
            }
            (Some(Sender::Reflector(key)), response) => {
                self.with_reflector(key, |reflector, shared| {
                    reflector.on_response(env, shared, id, response)
                });
            }
            (Some(Sender::Object(request)), Response::Done(outcome)) => {
                self.track_permission(env, &request, &outcome);
                self.store_outcome(&request, &outcome);
                self.shared.events.push_back(Event::Finished(id, outcome));
            }
            (Some(Sender::Object(request)), Response::Present(object)) => {
                self.store_outcome(&request, &Outcome::Applied(Some(object)))
            }
            (Some(Sender::Object(_)) | None, _) => {}
        }
    }

    /// When the budget allows a request of this priority. This is `None` until another request has ended.
    pub(crate) fn room_at(&self, now: Time, priority: Priority) -> Option<Time> {
        self.shared.requests.budget.room_at(now, priority)
    }

    /// Sends a request about one object, or a few. The caller must have checked [`Self::room_at`].
    pub(crate) fn send(&mut self, env: &mut Env, request: Request) -> RequestId {
        self.send_about_object(env, request, true)
    }

    /// For a steady stream of requests that cannot wait. In a small budget it would leave no room for a wake.
    pub(crate) fn send_outside_budget(&mut self, env: &mut Env, request: Request) -> RequestId {
        self.send_about_object(env, request, false)
    }

    fn send_about_object(
        &mut self,
        env: &mut Env,
        request: Request,
        is_budgeted: bool,
    ) -> RequestId {
        let namespace = request.namespace.clone().unwrap_or_default();
        let name = ObjectName::new(namespace, request.name().unwrap_or_default());
        let resource = Resource::of(&request, &self.shared.discovery);
        let sender = Sender::Object(ObjectRequest {
            resource,
            version_when_sent: self.version(resource, &name),
            name,
            is_budgeted,
            permission: request.named_permission(),
            subresource: match request.verb {
                Verb::Patch { subresource, .. } => subresource,
                _ => None,
            },
        });
        self.shared.requests.send(env, sender, request)
    }

    pub(crate) fn freshness(&self, kind: impl Into<Resource>, namespace: &str) -> Freshness {
        let freshness =
            self.reflector(kind, namespace).map_or(Freshness::Unlisted, Reflector::freshness);
        if self.was_just_frozen { freshness.min(Freshness::Stale) } else { freshness }
    }

    pub(crate) fn is_watched(&self, kind: Resource, namespace: &str) -> bool {
        self.key_of(kind, namespace).is_some()
    }

    /// Whether the first list of the kind has neither arrived nor failed.
    pub(crate) fn is_listing(&self, kind: impl Into<Resource>, namespace: &str) -> bool {
        let kind = kind.into();
        self.freshness(kind, namespace) == Freshness::Unlisted
            && self.error(kind, namespace).is_none()
    }

    /// The same for any kind that is watched in this namespace alone.
    pub(crate) fn is_listing_any(&self, namespace: &str) -> bool {
        let mut kinds = self.index.get(namespace).into_iter().flat_map(BTreeMap::keys);
        kinds.any(|&kind| self.is_listing(kind, namespace))
    }

    /// Whether objects of this kind may have changed unseen, in a namespace that ebb expects to see
    /// again without an operator's help.
    pub(crate) fn is_catching_up(&self, kind: Kind) -> bool {
        let mut reflectors = self
            .index
            .values()
            .filter_map(|by_kind| self.reflectors.get(*by_kind.get(&kind.into())?));
        reflectors.any(|it| {
            (self.was_just_frozen || it.freshness() < Freshness::Current) && !it.is_refused()
        })
    }

    /// Whether objects of this kind may have changed unseen, somewhere that no request for them has failed.
    pub(crate) fn is_catching_up_unhindered(&self, kind: DiscoveredKind) -> bool {
        let keys = self.index.values().filter_map(|by_kind| by_kind.get(&kind.into()));
        keys.filter_map(|&key| self.reflectors.get(key)).any(|it| {
            (self.was_just_frozen || it.freshness() < Freshness::Current) && it.error().is_none()
        })
    }

    /// Whether the API server answers, and will not show this kind in the namespace.
    pub(crate) fn is_refused(&self, kind: impl Into<Resource>, namespace: &str) -> bool {
        self.reflector(kind, namespace).is_some_and(Reflector::is_refused)
    }

    /// Why a kind is not current in a namespace, if a request for it has failed.
    pub(crate) fn error(&self, kind: impl Into<Resource>, namespace: &str) -> Option<&str> {
        self.version_check.error().or_else(|| self.reflector(kind, namespace)?.error())
    }

    /// The version of an object that is known to exist.
    pub(crate) fn version(&self, kind: impl Into<Resource>, name: &ObjectName) -> Option<Version> {
        self.reflector(kind, &name.namespace)?.store.version(name)
    }

    fn with_reflector(&mut self, key: Key, act: impl FnOnce(&mut Reflector, &mut Shared)) {
        let Some(reflector) = self.reflectors.get_mut(key) else { return };
        let state = |it: &Reflector| (it.freshness(), it.error().is_some(), it.is_refused());
        let before = state(reflector);
        act(reflector, &mut self.shared);
        if before != state(reflector) {
            self.shared.events.push_back(Event::FreshnessChanged(reflector.namespace.clone()));
        }
    }

    fn key_of(&self, kind: Resource, namespace: &str) -> Option<Key> {
        [namespace, ""].into_iter().find_map(|scope| self.index.get(scope)?.get(&kind).copied())
    }

    fn reflector(&self, kind: impl Into<Resource>, namespace: &str) -> Option<&Reflector> {
        self.reflectors.get(self.key_of(kind.into(), namespace)?)
    }

    /// Reports a missing permission, and reports again when it has been granted.
    fn track_permission(&mut self, env: &mut Env, request: &ObjectRequest, outcome: &Outcome) {
        // ebb can do without writing a status and without writing to pods.
        let is_optional =
            request.subresource == Some(Subresource::Status) || request.resource.kind == Kind::Pod;
        // While the kind's own reflector is failing, its error is the one to report.
        let is_watched = self
            .reflector(request.resource, &request.name.namespace)
            .is_some_and(|it| it.freshness() == Freshness::Current);
        if !is_optional && (is_watched || matches!(outcome, Outcome::Applied(_))) {
            let namespace = Some(request.name.namespace.clone()).filter(|it| !it.is_empty());
            let problem = Problem::Forbidden(request.permission.clone(), namespace);
            self.shared.problems.track(env, problem, outcome);
        }
    }

    /// Puts what a request has shown into the store, which may then be ahead of the watch.
    fn store_outcome(&mut self, request: &ObjectRequest, outcome: &Outcome) {
        let key = self.key_of(request.resource, &request.name.namespace);
        let Some(Reflector { store, .. }) = key.and_then(|key| self.reflectors.get_mut(key)) else {
            return;
        };
        match outcome {
            Outcome::Applied(Some(scale)) if request.subresource == Some(Subresource::Scale) => {
                store.skip_to(&request.name, scale.metadata.resource_version);
            }
            Outcome::Applied(Some(object)) => {
                self.shared.events.extend(store.returned(object.clone()))
            }
            // A 404 for a subresource may mean only that the subresource is not served.
            Outcome::Rejected(rejection)
                if rejection.refusal == Refusal::NotFound && request.subresource.is_none() =>
            {
                self.shared
                    .events
                    .extend(store.found_absent(&request.name, request.version_when_sent));
            }
            _ => {}
        }
    }
}
