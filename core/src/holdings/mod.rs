//! Finds the objects that leases hold, of the kinds that an operator has listed, and deletes those of a
//! lease that has ended. Functions are left to their own source.
//!
//! This module knows nothing else of leases. The machine polls it for the leases whose state it needs,
//! looks those up, and passes the states back.

mod deletions;
mod object;
mod warnings;
mod watches;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use deletions::Deletions;
use object::{Held, Id, Standing};
pub(crate) use warnings::Warnings;
use watches::Watches;

use crate::api::{ApiResource, Name, Object, ObjectName};
use crate::base::{Deadlines, Timer};
use crate::context::Context;
use crate::kube::{Event, Kube};
use crate::{HeldObject, LeaseState, Notice, Time};

/// An object may be labelled just before its lease is created. If an earlier lease with that id has
/// ended, the new one gets this long to appear.
const LATECOMER_GRACE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(crate) struct Holdings {
    watches: Watches,
    objects: BTreeMap<Id, Held>,
    leases: BTreeMap<Name, Holder>,
    to_check: BTreeSet<Name>,
    /// When the grace of each latecomer ends.
    graces: Deadlines<Id>,
    deletions: Deletions,
}

#[derive(Default)]
struct Holder {
    objects: BTreeSet<Id>,
    /// How many of those ebb may delete.
    deletable: usize,
    /// The lease's state when it was last checked.
    state: LeaseState,
    /// The objects that have changed since then.
    changed: BTreeSet<Id>,
}

impl Holder {
    /// A change of one object must not cost a walk over all the others.
    fn objects_to_check(&self, state: LeaseState) -> &BTreeSet<Id> {
        if state == self.state { &self.changed } else { &self.objects }
    }
}

impl Holdings {
    pub(crate) fn new(cx: &mut Context) -> Self {
        if let Some(leases) = &cx.config.leases {
            cx.kube.discover(&mut cx.env, &leases.kinds);
        }
        Self::default()
    }

    pub(crate) fn on_event(&mut self, cx: &mut Context, event: &Event) {
        match event {
            Event::Discovered(kind) => self.watches.add_kind(cx, *kind),
            Event::Leased(kind, name, object) => {
                self.observe(cx, &(*kind, name.clone()), object.as_ref())
            }
            Event::Finished(request, outcome) => {
                self.deletions.on_outcome(cx, &mut self.objects, *request, outcome)
            }
            Event::FreshnessChanged(_) => self.deletions.unpark(),
            _ => {}
        }
    }

    /// A namespace that ebb follows has joined, or has left.
    pub(crate) fn on_membership(&mut self, cx: &mut Context, namespace: &Name, is_member: bool) {
        self.watches.follow(cx, namespace, is_member);
    }

    /// A lease that an object has just been seen to name, or has ceased to name.
    pub(crate) fn poll_lease_to_check(&mut self, now: Time) -> Option<Name> {
        while let Some(id) = self.graces.pop_due(now) {
            let lease = self.set_standing(&id, Standing::Held);
            self.to_check.extend(lease);
        }
        self.to_check.pop_first()
    }

    pub(crate) fn check_all_leases(&mut self) {
        self.to_check = self.leases.keys().cloned().collect();
    }

    /// Tells the lease's new objects from its latecomers. `is_released` says that by its record it holds nothing.
    pub(crate) fn judge(&mut self, lease: &str, state: LeaseState, is_released: bool) {
        let Some(holder) = self.leases.get(lease) else { return };
        for id in holder.objects_to_check(state).clone() {
            let grace = match (state, self.objects[&id].standing) {
                (_, Standing::Held)
                | (LeaseState::Unsure, _)
                | (LeaseState::Ended, Standing::Latecomer) => continue,
                (LeaseState::Ended, Standing::Unjudged { seen_at, is_from_a_watch }) => {
                    (is_from_a_watch || is_released).then(|| seen_at + LATECOMER_GRACE)
                }
                _ => None,
            };
            self.graces.set(&id, grace);
            self.set_standing(
                &id,
                if grace.is_some() { Standing::Latecomer } else { Standing::Held },
            );
        }
    }

    pub(crate) fn set_lease_state(&mut self, cx: &mut Context, lease: &Name, state: LeaseState) {
        let Some(holder) = self.leases.get_mut(lease) else { return };
        for id in holder.objects_to_check(state) {
            self.deletions
                .reconsider(id, state == LeaseState::Ended && self.objects[id].is_deletable());
        }
        holder.changed.clear();
        if std::mem::replace(&mut holder.state, state) != state && state == LeaseState::Unknown {
            let object = holder.objects.first().map(|id| object::describe(&cx.kube, id));
            cx.env.report(Notice::UnknownHolder {
                object: object.unwrap_or_default(),
                lease: lease.clone(),
            });
        }
    }

    /// Whether any object names the lease, even one that ebb would not delete.
    pub(crate) fn is_named(&self, lease: &str) -> bool {
        self.leases.contains_key(lease)
    }

    pub(crate) fn is_held_by(&self, lease: &str) -> bool {
        self.leases.get(lease).is_some_and(|holder| holder.deletable > 0)
    }

    /// Whether that is so, or may be about to be. A kind that cannot be listed can stay so for ever, and it
    /// must not keep every ended id from being used again.
    pub(crate) fn may_be_held_by(&self, kube: &Kube, lease: &str) -> bool {
        self.is_held_by(lease) || self.watches.is_catching_up(kube)
    }

    /// The objects that would go with the lease, each with its UID.
    pub(crate) fn held_by<'a>(
        &'a self,
        kube: &'a Kube,
        lease: &str,
    ) -> impl Iterator<Item = (&'a ApiResource, &'a ObjectName, &'a Name)> + use<'a> {
        let objects = self.named_by(lease).filter(|(_, held)| held.exemption.is_none());
        objects.map(|((kind, name), held)| (kube.describe(*kind), name, &held.uid))
    }

    /// The leases that hold a workload itself, its namespace, or one of these Services in front of it.
    pub(crate) fn leases_over<'a>(
        &'a self,
        kube: &'a Kube,
        workload: &'a ObjectName,
        services: &'a [Name],
    ) -> impl Iterator<Item = &'a Name> {
        let namespace = &workload.namespace;
        let names = [("namespace", ObjectName::new("", namespace.clone()))].into_iter();
        let own = workload
            .name
            .split_once('/')
            .map(|(kind, name)| (kind, ObjectName::new(namespace.clone(), name)));
        let fronts = services
            .iter()
            .map(|name| ("service", ObjectName::new(namespace.clone(), name.clone())));
        names.chain(own).chain(fronts).filter_map(|(kind, name)| {
            let held = self.objects.get(&(self.watches.built_in(kube, kind)?, name))?;
            held.exemption.is_none().then_some(&held.lease)
        })
    }

    pub(crate) fn report<'a>(
        &'a self,
        kube: &'a Kube,
        lease: &str,
    ) -> impl Iterator<Item = HeldObject> + use<'a> {
        self.named_by(lease).map(|(id, held)| held.report(kube, id))
    }

    /// Why ebb may not see all that leases hold.
    pub(crate) fn problems(&self, cx: &Context) -> Vec<String> {
        self.watches.problems(cx)
    }

    pub(crate) fn send_requests(&mut self, cx: &mut Context) {
        let deletion = self.deletions.work(cx, &mut self.objects);
        cx.env.timers.set(Timer::Holdings, deletion.into_iter().chain(self.graces.next()).min());
    }

    fn named_by(&self, lease: &str) -> impl Iterator<Item = (&Id, &Held)> + use<'_> {
        let ids = self.leases.get(lease).into_iter().flat_map(|holder| &holder.objects);
        ids.map(|id| (id, &self.objects[id]))
    }

    /// This returns the object's lease.
    fn set_standing(&mut self, id: &Id, standing: Standing) -> Option<Name> {
        let held = self.objects.get_mut(id)?;
        let holder = self.leases.get_mut(&held.lease)?;
        holder.deletable -= usize::from(held.is_deletable());
        held.standing = standing;
        holder.deletable += usize::from(held.is_deletable());
        holder.changed.insert(id.clone());
        Some(held.lease.clone())
    }

    fn observe(&mut self, cx: &mut Context, id: &Id, object: Option<&Object>) {
        let before = self.objects.remove(id);
        let after = object.and_then(|object| Held::read(cx, id, object, before.as_ref()));
        // The new entry comes first, so that a lease which keeps its object is not taken for a new one.
        if let Some(after) = &after {
            let holder = self.leases.entry(after.lease.clone()).or_default();
            holder.objects.insert(id.clone());
            holder.changed.insert(id.clone());
            holder.deletable += usize::from(after.is_deletable());
            self.to_check.insert(after.lease.clone());
        }
        if let Some(before) = before {
            self.let_go(id, &before, after.as_ref());
        }
        self.deletions.reconsider(id, false);
        if after.as_ref().is_none_or(|after| after.standing != Standing::Latecomer) {
            self.graces.set(id, None);
        }
        self.objects.extend(after.map(|after| (id.clone(), after)));
    }

    fn let_go(&mut self, id: &Id, before: &Held, after: Option<&Held>) {
        let Some(holder) = self.leases.get_mut(&before.lease) else { return };
        holder.deletable -= usize::from(before.is_deletable());
        if after.is_none_or(|after| after.lease != before.lease) {
            holder.objects.remove(id);
            holder.changed.remove(id);
        }
        if holder.deletable == 0 {
            self.to_check.insert(before.lease.clone());
        }
        if holder.objects.is_empty() {
            self.leases.remove(&before.lease);
        }
    }
}
