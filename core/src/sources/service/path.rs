//! Takes a Service into ebb's path, and gives it back, in an order that loses no connection.
//!
//! To come in, ebb creates its EndpointSlices, lists the replicas that listen, waits for kube-proxy, and
//! adds its key to the selector. To leave, it waits for the workload to be woken, removes the key, waits
//! until the pods are listed and kube-proxy knows that, empties its slices, waits again, and deletes them.
//! Each step follows from the present state alone, so any replica can carry on after a crash.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::time::Duration;

use super::contest::{Contest, Field};
use super::deadlines::{Deadlines, track};
use super::observed::{Family, OwnSlice};
use super::ports::Ports;
use super::relays::Relays;
use super::state::Service;
use super::view::View;
use super::workload::Workload;
use crate::api::Name;
use crate::kube::{Freshness, Priority};
use crate::{Cause, ServicesConfig, Time};

/// How long ebb first waits before it adds a key that someone has removed.
const KEY_PAUSE: Duration = Duration::from_secs(120);
/// For this long after a direct read, ebb acts on what the read has confirmed.
const READ_VALID_FOR: Duration = Duration::from_secs(20);

/// Since when each condition has held that a step waits for.
#[derive(Default)]
pub(super) struct Path {
    /// ebb's slices lead every port of the Service to ebb.
    published_since: Option<Time>,
    /// Nothing else leads anywhere, so ebb sees every new connection.
    pub(super) proxied_since: Option<Time>,
    /// The selector lacks ebb's key.
    keyless_since: Option<Time>,
    /// Clients can do without ebb, because ready pods are listed or none will come.
    direct_since: Option<Time>,
    /// The last object that was read past the watch, and when.
    pub(super) confirmed: Option<(Check, Time)>,
    key_was_removed: bool,
    contest: Contest,
}

/// Two steps would cut a Service off if the watch had missed a change, so each follows a direct read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Check {
    /// The slice must be there before the key is added.
    Slice(Family),
    /// The key must be gone before the slices are emptied.
    Service,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Step {
    Read(Check),
    CreateSlice(Family),
    /// Gives the slice the Service's ports, and these replicas of ebb.
    UpdateSlice(Family, BTreeSet<IpAddr>),
    EmptySlice(Family),
    DeleteSlice(Family),
    AddKey,
    RemoveKey,
    /// These three keep a Service that [another source has asked for](super::named).
    CreateNamed,
    UpdateNamed,
    DeleteNamed,
}

/// Chooses the next step for one Service.
pub(super) struct Planner<'a> {
    pub(super) config: &'a ServicesConfig,
    pub(super) service: &'a Service,
    pub(super) workload: Option<&'a Workload>,
    pub(super) ports: &'a Ports,
    pub(super) relays: &'a Relays,
    pub(super) view: View,
    pub(super) are_owners_known: bool,
}

impl Path {
    pub(super) fn on_key_removed_by_another(&mut self) {
        self.key_was_removed = true;
    }

    pub(super) fn contest(&self, now: Time) -> Option<Cause> {
        if self.keyless_since.is_some() { self.contest.cause(now, Field::Selector) } else { None }
    }
}

/// Brings the Service's [`Path`] up to date. `expects_pods` says that its workload is to have any.
pub(super) fn update(service: &mut Service, now: Time, expects_pods: bool) {
    let families = service.object.as_ref().map_or(&[][..], |it| &it.families);
    let leads_to_ebb =
        |&family: &Family| service.own_slice(family).is_some_and(|it| !it.addresses.is_empty());
    let is_in_path = !families.is_empty() && families.iter().all(leads_to_ebb);
    let has_all_ports =
        service.own_slices.iter().all(|slice| service.missing_from(&slice.ports).is_empty());
    let is_bypassed = service.pod_slices.values().any(|slice| !slice.is_empty);
    let has_ready_pods = service.pod_slices.values().any(|slice| slice.has_ready_endpoint);
    let has_key = service.has_key();
    let is_managed = service.is_managed();
    let path = &mut service.path;
    track(&mut path.published_since, now, is_in_path && has_all_ports);
    track(&mut path.proxied_since, now, is_in_path && has_key && !is_bypassed);
    track(&mut path.keyless_since, now, !has_key);
    track(&mut path.direct_since, now, !has_key && (has_ready_pods || !expects_pods));
    if std::mem::take(&mut path.key_was_removed) && is_managed {
        path.contest.on_undone(
            now,
            service.object.as_ref().and_then(|it| it.manager.clone()),
            KEY_PAUSE,
        );
    }
}

/// Whether the Service needs slices that lead to ebb. With the key in its selector it always does, whoever has put it there.
pub(super) fn needs_ebb(
    service: &Service,
    config: &ServicesConfig,
    deadlines: &mut Deadlines,
) -> bool {
    let Some(object) = &service.object else { return false };
    if service.is_ebbs() && service.is_namespace_leaving {
        // Its Function is no longer served, and its ports must not lead to whoever gets them next.
        return false;
    }
    if service.is_managed() || object.has_key {
        return true;
    }
    let path = &service.path;
    let start_timeout = object.settings.start_timeout;
    service.own_slices.iter().any(|slice| !slice.addresses.is_empty())
        && !deadlines.has_lasted(path.direct_since, config.proxy_lag)
        && !deadlines.has_lasted(path.keyless_since, start_timeout + config.proxy_lag)
}

pub(super) fn own_address(config: &ServicesConfig, family: Family) -> Option<IpAddr> {
    config.addresses.iter().copied().find(|&address| Family::of(address) == family)
}

impl Planner<'_> {
    pub(super) fn next_step(&self, deadlines: &mut Deadlines) -> Option<(Step, Priority)> {
        let service = self.service;
        if self.are_owners_known
            && self.view.whole == Freshness::Current
            && let Some(step) = super::named::next_step(service)
        {
            return Some((step, Priority::Upkeep));
        }
        let mut families = Vec::new();
        if needs_ebb(service, self.config, deadlines) && !self.is_stuck_on_old_ports() {
            families.extend(service.object.iter().flat_map(|it| &it.families));
            families.retain(|&family| own_address(self.config, family).is_some());
        }
        if self.is_cut_off_by_key() {
            return Some((Step::RemoveKey, Priority::Lookup));
        }
        if let Some(step) = families.iter().find_map(|&family| self.publish(family, deadlines)) {
            // A slice that lists the wrong replicas loses connections, but one that is new can wait.
            let is_live = service.has_key() || service.path.published_since.is_some();
            return Some((step, if is_live { Priority::Lookup } else { Priority::Upkeep }));
        }
        let mut unwanted =
            service.own_slices.iter().filter(|slice| !families.contains(&slice.family));
        let step = self
            .change_key(deadlines)
            .or_else(|| unwanted.find_map(|slice| self.retire(slice, deadlines)));
        Some((step?, Priority::Upkeep))
    }

    /// Whether a follower that could take connections has yet to say that it listens.
    pub(super) fn awaits_a_follower(&self) -> bool {
        let Service { own_slices, ports, .. } = self.service;
        let is_listed = |address: &IpAddr| {
            own_slices.iter().any(|it| it.ports == *ports && it.addresses.contains(address))
        };
        let mut relays = self.relays.serving();
        !ports.is_empty()
            && relays.any(|it| {
                !self.service.is_confirmed_by(it.id) && !it.addresses.iter().any(is_listed)
            })
    }

    /// Its ports have all been renamed, and it gets no new ones while its slices hold the old.
    fn is_stuck_on_old_ports(&self) -> bool {
        let Service { object, own_slices, ports, refusal, .. } = self.service;
        let is_current =
            |name: &Name| object.iter().any(|it| it.ports.iter().any(|port| port.name == *name));
        refusal.is_some()
            && ports.is_empty()
            && !own_slices.is_empty()
            && !own_slices.iter().flat_map(|slice| slice.ports.keys()).any(is_current)
    }

    /// With the key and no slice, the Service has no endpoints at all.
    fn is_cut_off_by_key(&self) -> bool {
        let Service { object, own_slices, writer, .. } = self.service;
        object.as_ref().is_some_and(|it| it.has_key && it.key_is_ebbs)
            && own_slices.iter().all(|slice| slice.addresses.is_empty())
            && writer.is_refused_for_slices()
    }

    fn publish(&self, family: Family, deadlines: &mut Deadlines) -> Option<Step> {
        let service = self.service;
        if !service.listens(self.ports) {
            return None;
        }
        let Some(slice) = service.own_slice(family) else { return Some(Step::CreateSlice(family)) };
        let addresses = self.replicas_for(slice, deadlines);
        (slice.ports != service.ports || slice.addresses != addresses)
            .then_some(Step::UpdateSlice(family, addresses))
    }

    /// A replica is listed only for ports that it is known to listen on, for this Service.
    fn replicas_for(&self, slice: &OwnSlice, deadlines: &mut Deadlines) -> BTreeSet<IpAddr> {
        let no_one = BTreeSet::new();
        let listed = if slice.ports == self.service.ports { &slice.addresses } else { &no_one };
        let mut addresses = BTreeSet::from_iter(own_address(self.config, slice.family));
        for relay in self.relays.serving() {
            let of_family =
                relay.addresses.iter().filter(|&&address| Family::of(address) == slice.family);
            addresses.extend(
                of_family
                    .filter(|it| self.service.is_confirmed_by(relay.id) || listed.contains(it)),
            );
        }
        let unheard = Vec::from_iter(
            listed.iter().filter(|it| !addresses.contains(it) && !self.relays.knows(it)),
        );
        if !unheard.is_empty() && !deadlines.has_passed(self.relays.unsure_until) {
            addresses.extend(unheard);
        }
        addresses
    }

    fn change_key(&self, deadlines: &mut Deadlines) -> Option<Step> {
        let Service { object, path, .. } = self.service;
        let object = object.as_ref()?;
        if !self.service.is_managed() {
            // Once the key has gone, clients reach the pods unseen, so no scale-down may still be under way.
            let is_up = self
                .workload
                .is_none_or(|it| it.owed_replicas().is_none() && !it.scaler.is_going_to_sleep());
            return (object.key_is_ebbs && is_up && self.view.essential == Freshness::Current)
                .then_some(Step::RemoveKey);
        }
        let is_due = !object.has_key
            && self.view.whole == Freshness::Current
            && deadlines.has_lasted(path.published_since, self.config.proxy_lag)
            && deadlines.has_passed(path.contest.until);
        is_due.then_some(self.after(
            Check::Slice(*object.families.first()?),
            Step::AddKey,
            deadlines.now,
        ))
    }

    fn retire(&self, slice: &OwnSlice, deadlines: &mut Deadlines) -> Option<Step> {
        if self.view.essential < Freshness::Current {
            None
        } else if !slice.addresses.is_empty() {
            Some(self.after(Check::Service, Step::EmptySlice(slice.family), deadlines.now))
        } else {
            // The empty slice keeps its ports open on every replica, until kube-proxy has stopped using them.
            deadlines
                .has_passed(slice.seen + self.config.proxy_lag)
                .then_some(Step::DeleteSlice(slice.family))
        }
    }

    fn after(&self, check: Check, step: Step, now: Time) -> Step {
        match self.service.path.confirmed {
            Some((confirmed, at)) if confirmed == check && now - at < READ_VALID_FOR => step,
            _ => Step::Read(check),
        }
    }
}
