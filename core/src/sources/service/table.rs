//! The table of all Services and workloads in the watched namespaces, labelled or not. It files each
//! object that the watches deliver, knows which Service selects which workload, and keeps track of
//! what must be reconciled.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use super::observed::{
    Neighbours, ServiceObject, Slice, WorkloadObject, in_namespace, is_a_functions, owner_of_pod,
    workload_name,
};
use super::ports::Ports;
use super::state::Service;
use super::workload::{Demand, Workload};
use crate::api::{Kind, Name, Object, ObjectName};
use crate::base::{Arena, Env, Key, Timer};
use crate::context::Context;
use crate::election::Pause;
use crate::sources::pauses::{Pausable, Summary};
use crate::{Client, Time};

#[derive(Default)]
pub(super) struct Table {
    pub(super) services: Arena<Service>,
    pub(super) workloads: Arena<Workload>,
    pub(super) neighbours: Neighbours,
    service_keys: BTreeMap<ObjectName, Key>,
    workload_keys: BTreeMap<ObjectName, Key>,
    service_of_slice: BTreeMap<ObjectName, Key>,
    workload_of_pod: BTreeMap<ObjectName, Key>,
    /// These are reconciled at the end of this turn.
    dirty: Selection,
    /// These are reconciled when a watch catches up.
    pub(super) parked: Selection,
    /// The namespaces whose Services are being given back, and those of them in which something has changed.
    leaving: BTreeSet<Name>,
    changed_leaving: BTreeSet<Name>,
    revisions: u64,
}

#[derive(Default)]
pub(super) struct Selection {
    pub(super) services: BTreeSet<Key>,
    pub(super) workloads: BTreeSet<Key>,
}

impl Table {
    pub(super) fn service_key(&self, name: &ObjectName) -> Option<Key> {
        self.service_keys.get(name).copied()
    }

    pub(super) fn workload_keys(&self) -> Vec<Key> {
        self.workload_keys.values().copied().collect()
    }

    /// The Services that sort after `start`, in order of namespace and name.
    pub(super) fn services_after(
        &self,
        start: Option<ObjectName>,
    ) -> impl Iterator<Item = &Service> {
        let range = self
            .service_keys
            .range((start.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded));
        range.map(|(_, &key)| &self.services[key])
    }

    /// The same for workloads.
    pub(super) fn workloads_after(
        &self,
        start: Option<ObjectName>,
    ) -> impl Iterator<Item = &Workload> {
        let range = self
            .workload_keys
            .range((start.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded));
        range.map(|(_, &key)| &self.workloads[key])
    }

    pub(super) fn mark_workloads_in(&mut self, namespace: &Name) {
        self.dirty.workloads.extend(keys_in(&self.workload_keys, namespace));
    }

    pub(super) fn mark_all_in(&mut self, namespace: &Name) {
        self.dirty.services.extend(keys_in(&self.service_keys, namespace));
        self.mark_workloads_in(namespace);
    }

    pub(super) fn is_leaving(&self, namespace: &str) -> bool {
        self.leaving.contains(namespace)
    }

    pub(super) fn set_leaving(&mut self, namespace: &Name, is_leaving: bool) {
        if is_leaving {
            self.leaving.insert(namespace.clone());
        } else {
            self.leaving.remove(namespace);
        }
        for key in keys_in(&self.service_keys, namespace) {
            self.services[key].is_namespace_leaving = is_leaving;
        }
        self.mark_all_in(namespace);
    }

    pub(super) fn poll_changed_leaving(&mut self) -> Option<Name> {
        self.changed_leaving.pop_first()
    }

    /// Whether anything in the namespace has something of ebb's on it, or may be about to.
    pub(super) fn has_traces_in(&self, namespace: &Name) -> bool {
        in_namespace(&self.service_keys, namespace).any(|(_, &key)| self.services[key].has_traces())
            || in_namespace(&self.workload_keys, namespace)
                .any(|(_, &key)| self.workloads[key].has_traces())
    }

    pub(super) fn has_waiting_requests_in(&self, namespace: &Name) -> bool {
        in_namespace(&self.workload_keys, namespace)
            .any(|(_, &key)| self.workloads[key].waiting > 0)
    }

    /// A number that no workload's [revision](Workload::revision) has had before.
    pub(super) fn next_revision(&mut self) -> u64 {
        self.revisions += 1;
        self.revisions
    }

    pub(super) fn mark_service(&mut self, key: Key) {
        self.dirty.services.insert(key);
    }

    pub(super) fn mark_workload(&mut self, key: Key) {
        self.dirty.workloads.insert(key);
    }

    pub(super) fn change_service(&mut self, key: Key) -> &mut Service {
        self.mark_service(key);
        &mut self.services[key]
    }

    pub(super) fn change_workload(&mut self, key: Key) -> &mut Workload {
        self.mark_workload(key);
        &mut self.workloads[key]
    }

    pub(super) fn mark_services_with_slices(&mut self) {
        let keys =
            self.service_keys.values().filter(|&&key| !self.services[key].own_slices.is_empty());
        self.dirty.services.extend(keys);
    }

    pub(super) fn unpark(&mut self) {
        self.dirty.services.append(&mut self.parked.services);
        self.dirty.workloads.append(&mut self.parked.workloads);
    }

    /// Returns what must be reconciled. A workload and the Services that select it depend on one another,
    /// so they are reconciled together.
    pub(super) fn take_dirty(&mut self) -> Selection {
        let Selection { mut services, mut workloads } = std::mem::take(&mut self.dirty);
        services.retain(|&key| self.services.get(key).is_some());
        workloads.retain(|&key| self.workloads.get(key).is_some());
        workloads.extend(services.iter().flat_map(|&key| &self.services[key].selects));
        services.extend(workloads.iter().flat_map(|&key| &self.workloads[key].selected_by));
        workloads.extend(services.iter().flat_map(|&key| &self.services[key].selects));
        let names = services.iter().map(|&key| &self.services[key].name);
        let names = names.chain(workloads.iter().map(|&key| &self.workloads[key].name));
        self.changed_leaving
            .extend(names.filter_map(|it| self.leaving.get(&it.namespace)).cloned());
        Selection { services, workloads }
    }

    /// The first lists have arrived. The faults that they show are not news.
    pub(super) fn end_first_look(&mut self) {
        self.services.values_mut().for_each(|service| service.fault.is_inherited = true);
        self.workloads.values_mut().for_each(|workload| workload.fault.is_inherited = true);
    }

    pub(super) fn on_take_over(&mut self) {
        self.end_first_look();
        self.services.values_mut().for_each(Service::take_over);
        self.dirty.services.extend(self.service_keys.values());
    }

    pub(super) fn remove_service(&mut self, env: &mut Env, key: Key) {
        if let Some(service) = self.services.remove(key) {
            self.service_keys.remove(&service.name);
        }
        self.parked.services.remove(&key);
        env.timers.set(Timer::Service(key), None);
    }

    pub(super) fn remove_workload(&mut self, env: &mut Env, key: Key) {
        if let Some(workload) = self.workloads.remove(key) {
            self.workload_keys.remove(&workload.name);
        }
        self.parked.workloads.remove(&key);
        env.timers.set(Timer::ServiceWorkload(key), None);
    }

    /// Handles the present state of one object, which is `None` if the object is gone.
    pub(super) fn observe(
        &mut self,
        cx: &mut Context,
        ports: &mut Ports,
        (kind, name): (Kind, &ObjectName),
        object: Option<&Object>,
    ) {
        let now = cx.env.now;
        match kind {
            Kind::Service => self.observe_service(name, object.map(ServiceObject::read)),
            Kind::EndpointSlice => self.observe_slice(now, ports, name, object),
            Kind::Pod => {
                let owner = object.and_then(owner_of_pod);
                // The source for Functions knows better whose such a pod is.
                if !object.is_some_and(|pod| is_a_functions(&pod.metadata)) {
                    let owner = owner.as_ref().map(|(_, owner)| owner.clone());
                    cx.groups.on_pod(cx.env.now, name, object.map(|pod| (pod, owner)));
                }
                let workload =
                    owner.filter(|(kind, _)| *kind != Kind::CronJob).map(|(_, name)| name);
                self.observe_neighbour(kind, name, if workload.is_none() { object } else { None });
                self.observe_pod(now, name, object, workload);
            }
            Kind::Deployment | Kind::StatefulSet | Kind::CronJob => {
                let key = self.find_or_add_workload(workload_name(kind, name));
                if self
                    .change_workload(key)
                    .on_object(now, object.and_then(|it| WorkloadObject::read(kind, it)))
                {
                    self.link_workload(key);
                }
            }
            _ => self.observe_neighbour(kind, name, object),
        }
    }

    fn observe_neighbour(&mut self, kind: Kind, name: &ObjectName, object: Option<&Object>) {
        if self.neighbours.observe(kind, name, object) {
            let services = in_namespace(&self.service_keys, &name.namespace).map(|(_, &key)| key);
            let may_be_refused =
                |&key: &Key| self.services[key].is_labelled() || self.services[key].named.is_some();
            self.dirty.services.extend(services.filter(may_be_refused));
            let workloads = in_namespace(&self.workload_keys, &name.namespace).map(|(_, &key)| key);
            self.dirty
                .workloads
                .extend(workloads.filter(|&key| self.workloads[key].front.is_worker));
        }
    }

    fn observe_service(&mut self, name: &ObjectName, object: Option<ServiceObject>) {
        let key = self.find_or_add_service(name.clone());
        if self.change_service(key).on_object(object) {
            for workload in keys_in(&self.workload_keys, &name.namespace) {
                self.link(key, workload);
            }
        }
    }

    fn observe_slice(
        &mut self,
        now: Time,
        ports: &mut Ports,
        name: &ObjectName,
        object: Option<&Object>,
    ) {
        let filed = object
            .and_then(|it| Slice::read(it, now))
            .map(|(service, it)| (self.find_or_add_service(service), it));
        let key_after = filed.as_ref().map(|&(key, _)| key);
        if let Some(before) = file(&mut self.service_of_slice, name, key_after) {
            self.change_service(before).on_slice(ports, &name.name, None);
        }
        if let Some((key, slice)) = filed {
            self.change_service(key).on_slice(ports, &name.name, Some(slice));
        }
    }

    fn observe_pod(
        &mut self,
        now: Time,
        name: &ObjectName,
        object: Option<&Object>,
        workload: Option<ObjectName>,
    ) {
        let key_after = workload.map(|workload| self.find_or_add_workload(workload));
        let key_before = file(&mut self.workload_of_pod, name, key_after);
        for (key, pod) in [(key_before, None), (key_after, object)] {
            // A workload is forgotten before the last of its finished pods is.
            if let Some(key) = key
                && self.workloads.get(key).is_some()
                && self.change_workload(key).on_pod(now, &name.name, pod)
            {
                self.link_workload(key);
            }
        }
    }

    /// This visits each Service of the namespace, but only when labels have changed.
    fn link_workload(&mut self, key: Key) {
        for service in keys_in(&self.service_keys, &self.workloads[key].name.namespace) {
            self.link(service, key);
        }
    }

    fn link(&mut self, service_key: Key, workload_key: Key) {
        let service = &mut self.services[service_key];
        let workload = &mut self.workloads[workload_key];
        let selects =
            service.object.as_ref().is_some_and(|it| workload.is_selected_by(&it.selector));
        if selects == service.selects.contains(&workload_key) {
            return;
        } else if selects {
            service.selects.push(workload_key);
            workload.selected_by.push(service_key);
        } else {
            service.selects.retain(|&key| key != workload_key);
            workload.selected_by.retain(|&key| key != service_key);
        }
        self.mark_service(service_key);
        self.mark_workload(workload_key);
    }

    pub(super) fn find_or_add_service(&mut self, name: ObjectName) -> Key {
        let is_leaving = self.is_leaving(&name.namespace);
        let add = |name: &ObjectName| {
            self.services.insert_with(|key| Service::new(key, name.clone(), is_leaving))
        };
        *self.service_keys.entry(name).or_insert_with_key(add)
    }

    fn find_or_add_workload(&mut self, name: ObjectName) -> Key {
        let add = |name: &ObjectName| self.workloads.insert(Workload::new(name.clone()));
        *self.workload_keys.entry(name).or_insert_with_key(add)
    }
}

impl Pausable for Table {
    fn key_of(&self, name: &ObjectName) -> Option<Key> {
        self.workload_keys.get(name).copied()
    }

    fn summary(&self, key: Key) -> Option<Summary<'_>> {
        let workload = self.workloads.get(key)?;
        Some(Summary {
            name: &workload.name,
            version: workload.version(),
            in_flight: workload.in_flight(),
            is_going_to_sleep: workload.scaler.is_going_to_sleep(),
        })
    }

    fn pause_of(&mut self, key: Key) -> &mut Pause {
        &mut self.workloads[key].pause
    }

    fn on_reported_use(&mut self, env: &mut Env, key: Key) {
        env.note_use(&self.workloads[key].name);
        if self.workloads[key].on_demand(env, Demand::Follower, None) {
            self.mark_workload(key);
        }
    }

    fn on_reported_client(&mut self, env: &Env, key: Key, client: Client) {
        self.workloads[key].on_client(env.now, client);
    }

    fn on_waits(&mut self, key: Key, count: u32) {
        self.workloads[key].savings.on_waits(count);
    }

    fn reconsider(&mut self, key: Key) {
        self.mark_workload(key);
    }
}

fn keys_in(index: &BTreeMap<ObjectName, Key>, namespace: &Name) -> Vec<Key> {
    in_namespace(index, namespace).map(|(_, &key)| key).collect()
}

/// Files an object under a key, or under none. This returns the key that it was under, if that was another.
fn file(index: &mut BTreeMap<ObjectName, Key>, name: &ObjectName, key: Option<Key>) -> Option<Key> {
    let before = match key {
        Some(key) => index.insert(name.clone(), key),
        None => index.remove(name),
    };
    before.filter(|&before| Some(before) != key)
}
