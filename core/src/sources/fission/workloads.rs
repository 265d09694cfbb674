//! The table of all workloads. It files each object that the watches deliver under its workload, and
//! keeps track of the workloads that must be reconciled.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Bound, Index, IndexMut};

use super::identity::Identity;
use super::lease_index::LeaseIndex;
use super::spec::{Reference, Spec};
use super::workload::Workload;
use crate::api::{Kind, Name, Object, ObjectName};
use crate::base::{Arena, Env, Key, Timer};
use crate::context::Context;
use crate::election::Pause;
use crate::sources::pauses::{Pausable, Summary};
use crate::sources::pods::PodState;
use crate::{Client, LeaseState, Notice, Time};

pub(super) struct Workloads {
    all: Arena<Workload>,
    by_function: BTreeMap<ObjectName, Key>,
    /// By the name that the Service, the Deployment and the HPA share.
    by_objects: BTreeMap<ObjectName, Key>,
    by_pod: BTreeMap<ObjectName, Key>,
    /// By each Secret and ConfigMap that their Function names.
    by_reference: BTreeMap<(Kind, ObjectName), BTreeSet<Key>>,
    pub(super) leases: LeaseIndex,
    /// These are reconciled at the end of this turn.
    dirty: BTreeSet<Key>,
    /// These are reconciled when a watch catches up, or when ebb finds out whether it may write a status.
    parked: BTreeSet<Key>,
    /// When this process started, or last became the leader.
    pub(super) leading_since: Time,
}

impl Workloads {
    pub(super) fn new(now: Time) -> Self {
        Self {
            all: Arena::default(),
            by_function: BTreeMap::new(),
            by_objects: BTreeMap::new(),
            by_pod: BTreeMap::new(),
            by_reference: BTreeMap::new(),
            leases: LeaseIndex::default(),
            dirty: BTreeSet::new(),
            parked: BTreeSet::new(),
            leading_since: now,
        }
    }

    /// This is `None` for a key that has outlived its workload.
    pub(super) fn get(&self, key: Key) -> Option<&Workload> {
        self.all.get(key)
    }

    pub(super) fn get_mut(&mut self, key: Key) -> Option<&mut Workload> {
        self.all.get_mut(key)
    }

    /// Returns a workload that is known to exist, and marks it as dirty.
    pub(super) fn change(&mut self, key: Key) -> &mut Workload {
        self.dirty.insert(key);
        &mut self[key]
    }

    pub(super) fn of_function(&self, function: &ObjectName) -> Option<Key> {
        self.by_function.get(function).copied()
    }

    pub(super) fn of_objects(&self, name: &ObjectName) -> Option<Key> {
        self.by_objects.get(name).copied()
    }

    pub(super) fn keys(&self) -> Vec<Key> {
        self.by_objects.values().copied().collect()
    }

    /// The functions that sort after `start`, in order of namespace and name.
    pub(super) fn functions_after(
        &self,
        start: Option<ObjectName>,
    ) -> impl Iterator<Item = (&ObjectName, &Workload)> {
        let range = self
            .by_function
            .range((start.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded));
        range.map(|(name, &key)| (name, &self[key]))
    }

    /// Handles a request, a call or a tap that needs the workload to have a pod.
    pub(super) fn on_demand(&mut self, env: &mut Env, key: Key, trace: Option<&Name>) {
        env.note_use(self[key].name());
        if self[key].on_demand(env, trace) {
            self.dirty.insert(key);
        }
    }

    pub(super) fn mark_dirty(&mut self, key: Key) {
        self.dirty.insert(key);
    }

    pub(super) fn pop_dirty(&mut self) -> Option<Key> {
        self.dirty.pop_first()
    }

    pub(super) fn park(&mut self, key: Key) {
        self.parked.insert(key);
    }

    /// This goes through the timers, because they spread a great many reconciles over several turns.
    pub(super) fn unpark(&mut self, env: &mut Env) {
        for key in std::mem::take(&mut self.parked) {
            env.timers.set(Timer::Workload(key), Some(env.now));
        }
    }

    pub(super) fn remove(&mut self, env: &mut Env, key: Key) {
        if let Some(workload) = self.all.remove(key) {
            self.by_objects.remove(&workload.resources.name);
        }
        self.parked.remove(&key);
        env.timers.set(Timer::Workload(key), None);
    }

    pub(super) fn set_lease_state(&mut self, env: &mut Env, lease: &str, state: LeaseState) {
        for key in self.leases.held_by(lease) {
            let has_changed = self.all.get_mut(key).expect(LIVE_KEYS).on_lease_state(env, state);
            // A deletion may have waited for the lease store to come back.
            if has_changed || state == LeaseState::Ended {
                env.timers.set(Timer::Workload(key), Some(env.now));
            }
        }
    }

    /// Handles the present state of one object, which is `None` if the object is gone.
    pub(super) fn observe(
        &mut self,
        cx: &mut Context,
        kind: Kind,
        name: &ObjectName,
        object: Option<&Object>,
    ) {
        match kind {
            Kind::Function => self.observe_function(cx, name, object),
            Kind::Pod => self.observe_pod(cx, name, object),
            Kind::Service | Kind::Deployment | Kind::HorizontalPodAutoscaler => {
                self.observe_managed(cx, kind, name, object)
            }
            Kind::Secret | Kind::ConfigMap => self
                .dirty
                .extend(self.by_reference.get(&(kind, name.clone())).into_iter().flatten()),
            _ => {}
        }
    }

    fn observe_function(&mut self, cx: &mut Context, name: &ObjectName, object: Option<&Object>) {
        let ours = object.and_then(|object| Some((object, Spec::read(object, &cx.config)?)));
        if let Some(key) = self.by_function.remove(name) {
            self.remove_from_indexes(key);
            let workload = self.change(key);
            let known_uid = workload.resources.identity.as_ref().map(|identity| &identity.uid);
            if ours.as_ref().map(|(object, _)| &object.metadata.uid) != known_uid {
                workload.on_function_gone(cx);
                cx.env.report(Notice::Forgot { function: name.clone() });
            }
        }
        let Some((object, spec)) = ours else { return };
        let identity = Identity::of_function(object);
        let key = self.find_or_add(cx, identity.workload(&cx.config));
        let workload = self.change(key);
        workload.resources.identity = Some(identity);
        workload.on_function(object, spec);
        self.by_function.insert(name.clone(), key);
        self.add_to_indexes(key);
    }

    fn observe_managed(
        &mut self,
        cx: &Context,
        kind: Kind,
        name: &ObjectName,
        object: Option<&Object>,
    ) {
        if object.is_none() && !self.by_objects.contains_key(name) {
            return;
        }
        let key = self.find_or_add(cx, name.clone());
        let workload = self.change(key);
        workload.on_object(cx.env.now, kind, object);
        // Labels can be edited or copied. So an object is taken for an orphan only if it also has the
        // name that ebb would have given it for the Function in its labels.
        if let (None, Some(object)) = (&workload.resources.identity, object) {
            let identity = Identity::from_labels(&object.metadata.labels, &cx.config);
            workload.resources.identity =
                identity.filter(|identity| identity.workload(&cx.config) == *name);
        }
    }

    fn observe_pod(&mut self, cx: &mut Context, name: &ObjectName, object: Option<&Object>) {
        let identity =
            object.and_then(|pod| Identity::from_labels(&pod.metadata.labels, &cx.config));
        let objects = identity.as_ref().map(|it| it.workload(&cx.config));
        cx.groups.on_pod(cx.env.now, name, object.map(|pod| (pod, identity.map(|it| it.function))));
        let filed =
            object.zip(objects).and_then(|(pod, it)| self.workload_of_pod(cx, name, pod, it));
        let key_before = match &filed {
            // A failed pod is reported once, and is then treated as gone.
            Some((_, PodState::Failed(_))) | None => self.by_pod.remove(name),
            Some((key, _)) => self.by_pod.insert(name.clone(), *key),
        };
        if let Some(before) = key_before
            && filed.as_ref().is_none_or(|(key, _)| *key != before)
        {
            self.change(before).on_pod(cx.env.now, &name.name, PodState::Gone);
        }
        if let Some((key, state)) = filed {
            self.change(key).on_pod(cx.env.now, &name.name, state);
        }
    }

    fn workload_of_pod(
        &mut self,
        cx: &Context,
        name: &ObjectName,
        pod: &Object,
        objects: ObjectName,
    ) -> Option<(Key, PodState)> {
        if objects.namespace != name.namespace {
            return None;
        }
        match PodState::read(pod, cx.env.now) {
            PodState::Gone => None,
            PodState::Failed(_) if !self.by_pod.contains_key(name) => None,
            state => Some((self.find_or_add(cx, objects), state)),
        }
    }

    fn find_or_add(&mut self, cx: &Context, objects: ObjectName) -> Key {
        let add = |name: &ObjectName| {
            self.all.insert(Workload::new(name.clone(), self.leading_since, &cx.config))
        };
        *self.by_objects.entry(objects).or_insert_with_key(add)
    }

    fn add_to_indexes(&mut self, key: Key) {
        let workload = self.all.get(key).expect(LIVE_KEYS);
        for reference in references(workload) {
            self.by_reference.entry(reference).or_default().insert(key);
        }
        if let Some(lease) = workload.resources.lease() {
            self.leases.insert(lease, key);
        }
    }

    fn remove_from_indexes(&mut self, key: Key) {
        let workload = self.all.get(key).expect(LIVE_KEYS);
        for reference in references(workload) {
            let Some(users) = self.by_reference.get_mut(&reference) else { continue };
            users.remove(&key);
            if users.is_empty() {
                self.by_reference.remove(&reference);
            }
        }
        if let Some(lease) = workload.resources.lease() {
            self.leases.remove(lease, key);
        }
    }
}

impl Pausable for Workloads {
    fn key_of(&self, name: &ObjectName) -> Option<Key> {
        self.of_function(name)
    }

    fn summary(&self, key: Key) -> Option<Summary<'_>> {
        let workload = self.get(key)?;
        Some(Summary {
            name: workload.name(),
            version: workload.resources.deployment_version(),
            in_flight: workload.uses_in_flight(),
            is_going_to_sleep: workload.scaler.is_going_to_sleep(),
        })
    }

    fn pause_of(&mut self, key: Key) -> &mut Pause {
        &mut self[key].pause
    }

    fn on_reported_use(&mut self, env: &mut Env, key: Key) {
        self.on_demand(env, key, None);
    }

    fn on_reported_client(&mut self, env: &Env, key: Key, client: Client) {
        self[key].on_client(env.now, client);
    }

    fn on_waits(&mut self, key: Key, count: u32) {
        self[key].savings.on_waits(count);
    }

    fn reconsider(&mut self, key: Key) {
        self.mark_dirty(key);
    }
}

const LIVE_KEYS: &str = "a workload outlives its index entries, its requests and its writes";

impl Index<Key> for Workloads {
    type Output = Workload;

    fn index(&self, key: Key) -> &Workload {
        self.all.get(key).expect(LIVE_KEYS)
    }
}

impl IndexMut<Key> for Workloads {
    fn index_mut(&mut self, key: Key) -> &mut Workload {
        self.all.get_mut(key).expect(LIVE_KEYS)
    }
}

fn references(workload: &Workload) -> impl Iterator<Item = (Kind, ObjectName)> {
    let all = workload.resources.function.iter().flat_map(|function| function.spec.references());
    all.map(|Reference { kind, name, .. }| {
        (*kind, ObjectName::new(workload.name().namespace.clone(), name.clone()))
    })
}
