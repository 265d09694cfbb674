//! Makes the workloads that share an `ebb/group` wake and sleep together, whatever their sources.
//!
//! After each reconcile a source publishes the state of its workload as a [`Member`]. At the end of the
//! turn [`Groups::settle`] works out a [`Verdict`] for each member of a group that has changed, and the
//! sources reconcile those whose verdict is new. No write is sent until that has come to rest.

mod addresses;
mod group;
mod order;

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use addresses::Addresses;
use group::Group;
pub(crate) use group::{Activity, Member, Presence, Verdict};

use crate::api::{Name, Object, ObjectName};
use crate::kube::Freshness;
use crate::{StartStage, Time};

/// Members are named as their sources name them: `api` for a Function, and otherwise as in `deployment/web`.
#[derive(Default)]
pub(crate) struct Groups {
    /// By namespace and the name of the group.
    groups: BTreeMap<ObjectName, Group>,
    group_of: BTreeMap<ObjectName, ObjectName>,
    dirty: BTreeSet<ObjectName>,
    /// The members that must be reconciled.
    changed: BTreeSet<ObjectName>,
    asked_to_sleep: BTreeSet<ObjectName>,
    addresses: Addresses,
    /// An open connection may now have another [`Origin`].
    have_origins_changed: bool,
}

/// Where a connection to a workload comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    /// The workload is in no group, or the address is that of a pod outside it.
    Outside,
    /// The address is that of no pod that ebb knows.
    Unknown,
    OwnGroup,
    /// The address is unknown, and so is that of a new pod of one of the group's CronJobs. Such a pod
    /// often connects before the kubelet has reported it.
    PerhapsOwnJob,
}

impl Groups {
    /// With `None` the workload is in no group.
    pub(crate) fn publish(&mut self, workload: &ObjectName, member: Option<Member>) {
        let name = member.as_ref().map(|it| it.group_name(&workload.namespace));
        if self.group_of.get(workload) != name.as_ref() {
            self.leave(workload);
            self.have_origins_changed = true;
            self.group_of.extend(name.clone().map(|name| (workload.clone(), name)));
        }
        if let Some((name, member)) = name.zip(member)
            && self.groups.entry(name.clone()).or_default().update(&workload.name, member)
        {
            self.dirty.insert(name);
        }
    }

    pub(crate) fn verdict(&self, workload: &ObjectName) -> Option<&Verdict> {
        self.group(workload)?.verdict(&workload.name)
    }

    /// How well ebb knows this namespace, or with `None` any, has changed.
    pub(crate) fn on_freshness_changed(&mut self, namespace: Option<&Name>) {
        let first = ObjectName::new(namespace.cloned().unwrap_or_default(), "");
        let names = self.groups.range(first..).map(|(name, _)| name);
        self.dirty.extend(
            names.take_while(|it| namespace.is_none_or(|only| it.namespace == *only)).cloned(),
        );
    }

    /// The groups that must be settled.
    pub(crate) fn take_dirty(&mut self) -> BTreeSet<ObjectName> {
        std::mem::take(&mut self.dirty)
    }

    /// `freshness` says how sure ebb is that it knows of all members.
    pub(crate) fn settle(&mut self, name: &ObjectName, freshness: Freshness) {
        let Some(group) = self.groups.get_mut(name) else { return };
        let changed = group.settle(&name.name, freshness).into_iter();
        self.changed.extend(changed.map(|it| ObjectName::new(name.namespace.clone(), it)));
    }

    /// A member that must be reconciled.
    pub(crate) fn poll_changed(&mut self) -> Option<ObjectName> {
        self.changed.pop_first()
    }

    /// If a member's annotations keep it awake, this returns that member, and asks nobody.
    pub(crate) fn ask_to_sleep(&mut self, workload: &ObjectName) -> Result<(), Name> {
        let members = Vec::from_iter(self.group(workload).into_iter().flat_map(Group::members));
        if let Some((name, _)) = members.iter().find(|(_, it)| it.activity == Activity::Kept) {
            return Err((*name).clone());
        }
        let in_namespace = |name: &Name| ObjectName::new(workload.namespace.clone(), name.clone());
        let names = BTreeSet::from_iter(members.iter().map(|(name, _)| in_namespace(name)));
        self.changed.extend(names.iter().cloned());
        self.asked_to_sleep.extend(names);
        Ok(())
    }

    pub(crate) fn take_request_to_sleep(&mut self, workload: &ObjectName) -> bool {
        self.asked_to_sleep.remove(workload)
    }

    /// The other members that keep this one from sleeping.
    pub(crate) fn holders_of(&self, workload: &ObjectName) -> Vec<Name> {
        self.group(workload).map(|it| it.holders_of(&workload.name)).unwrap_or_default()
    }

    /// The members that this one needs, and that are not ready.
    pub(crate) fn unready_needs_of(&self, workload: &ObjectName) -> Vec<Name> {
        self.group(workload).map(|it| it.unready_needs_of(&workload.name)).unwrap_or_default()
    }

    /// The other members that have pods to start.
    pub(crate) fn stages_beside(&self, workload: &ObjectName) -> Vec<(Name, StartStage)> {
        let members = self.group(workload).into_iter().flat_map(Group::members);
        let others = members.filter(|(name, it)| **name != workload.name && !it.is_cron_job);
        others.map(|(name, it)| (short_name(name).into(), it.stage)).collect()
    }

    /// `owner` is the pod's workload, if it has one that could be a member.
    pub(crate) fn on_pod(
        &mut self,
        now: Time,
        name: &ObjectName,
        pod: Option<(&Object, Option<ObjectName>)>,
    ) {
        let owners = self.addresses.on_pod(now, name, pod);
        self.have_origins_changed |=
            owners.iter().flatten().any(|it| self.group_of.contains_key(it));
    }

    pub(crate) fn origin(&self, address: Option<IpAddr>, workload: &ObjectName) -> Origin {
        let (Some(address), Some(group)) = (address, self.group_of.get(workload)) else {
            return Origin::Outside;
        };
        let is_member = |owner: &ObjectName| self.group_of.get(owner) == Some(group);
        match self.addresses.owner_of(address) {
            Some(owner) if owner.is_some_and(is_member) => Origin::OwnGroup,
            Some(_) => Origin::Outside,
            None if self.addresses.jobs_without_address().any(is_member) => Origin::PerhapsOwnJob,
            None => Origin::Unknown,
        }
    }

    /// Keeps a use of [`Origin::PerhapsOwnJob`] until that is decided. This returns false if the use must count at once.
    pub(crate) fn defer_use(&mut self, now: Time, address: IpAddr, workload: &ObjectName) -> bool {
        self.addresses.expects_address(now) && self.addresses.defer_use(address, workload)
    }

    /// If open connections must be looked at again, this returns the workloads whose deferred uses have
    /// turned out to be from outside.
    pub(crate) fn poll_origins_changed(&mut self) -> Option<Vec<ObjectName>> {
        if !std::mem::take(&mut self.have_origins_changed) {
            return None;
        }
        let mut used = Vec::new();
        for (address, workload) in self.addresses.take_deferred() {
            match self.origin(Some(address), &workload) {
                Origin::OwnGroup => {}
                Origin::PerhapsOwnJob => _ = self.addresses.defer_use(address, &workload),
                Origin::Outside | Origin::Unknown => used.push(workload),
            }
        }
        Some(used)
    }

    fn group(&self, workload: &ObjectName) -> Option<&Group> {
        self.groups.get(self.group_of.get(workload)?)
    }

    fn leave(&mut self, workload: &ObjectName) {
        let Some(name) = self.group_of.remove(workload) else { return };
        self.asked_to_sleep.remove(workload);
        self.changed.insert(workload.clone());
        if self.groups.get_mut(&name).is_some_and(|group| group.remove(&workload.name) == 0) {
            self.groups.remove(&name);
        }
        self.dirty.insert(name);
    }
}

/// Turns `deployment/web` into `web`.
pub(crate) fn short_name(name: &str) -> &str {
    name.rsplit('/').next().unwrap_or(name)
}
