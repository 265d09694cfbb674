//! Follows the namespaces that ebb serves without their being named: those that a label selector
//! matches, and Fission's tenants.
//!
//! A namespace *joins* when it becomes a [member](membership), and then gets watches of its own. When it
//! *leaves*, its Functions are let go at once, as they are. Its Services are given back first, and stay
//! watched until ebb's [claim](claims) is withdrawn and ebb has no more requests to relay to them.
//!
//! This module only decides what is watched where. The machine starts and stops the watches.

mod claims;
mod departure;
mod membership;

use std::collections::{BTreeMap, BTreeSet};

use claims::Claims;
use departure::{Departure, Step, port_drain_time};
use membership::Membership;

use crate::api::{Kind, Name, Object, ObjectName};
use crate::base::{Env, Timer};
use crate::kube::{Event, Freshness, Kube};
use crate::{Cause, Config, FollowConfig, Notice, Reason, Time};

/// Each takes up to 16 watches. Beyond this many, one set for the whole cluster costs the API server less.
const FOLLOWED_MAX: usize = 1_000;
/// So many are listed at a time, so that a restart does not flood the API server.
const LISTING_MAX: usize = 16;
pub(crate) struct Namespaces {
    membership: Membership,
    claims: Claims,
    followed: BTreeMap<Name, Followed>,
    /// These wait for their turn to be listed, and these are being listed.
    queued: BTreeSet<Name>,
    listing: BTreeSet<Name>,
    /// These are reconciled in this turn.
    dirty: BTreeSet<Name>,
    /// These have a claim to be made or withdrawn, and are reconciled whenever a watch catches up.
    unsettled: BTreeSet<Name>,
    /// When some of them ask to be reconciled.
    deadlines: BTreeSet<(Time, Name)>,
    last_relist: Time,
    /// Those that there were at the start have yet to be listed.
    is_starting: bool,
    is_over_the_limit: bool,
}

/// What ebb does in a followed namespace.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Scope {
    pub(crate) is_member: bool,
    pub(crate) watches_functions: bool,
    pub(crate) watches_services: bool,
}

#[derive(Default)]
struct Followed {
    scope: Scope,
    /// It counts as a member only because of its claim.
    is_presumed: bool,
    departure: Departure,
    /// Once its Services are given back, this is the last moment at which ebb can get a request for one.
    drained_at: Option<Time>,
    /// The other installation whose claim has been reported.
    reported_holder: Option<Name>,
}

/// What the source for Services finds in a namespace.
#[derive(Clone, Copy)]
pub(crate) struct Survey {
    pub(crate) is_current: bool,
    /// Some Service or workload there has something of ebb's on it, or may be about to.
    pub(crate) has_traces: bool,
    /// ebb holds some connection or request until a pod there can take it.
    pub(crate) has_waiting_requests: bool,
}

impl Namespaces {
    pub(crate) fn new(env: &mut Env, kube: &mut Kube, config: &Config) -> Self {
        let membership = Membership::new(config);
        membership.kinds().iter().for_each(|&kind| kube.watch(env, kind, None));
        Self {
            is_starting: !membership.kinds().is_empty(),
            membership,
            claims: Claims::new(config),
            followed: BTreeMap::new(),
            queued: BTreeSet::new(),
            listing: BTreeSet::new(),
            dirty: BTreeSet::new(),
            unsettled: BTreeSet::new(),
            deadlines: BTreeSet::new(),
            last_relist: Time::ZERO,
            is_over_the_limit: false,
        }
    }

    /// A namespace that is named in the settings is not followed, and has the default scope here.
    pub(crate) fn scope(&self, namespace: &str) -> Scope {
        self.followed.get(namespace).map(|it| it.scope).unwrap_or_default()
    }

    /// How sure ebb is that it is still asked to serve the namespace.
    pub(crate) fn freshness(&self, kube: &Kube, namespace: &str) -> Freshness {
        match self.followed.contains_key(namespace) {
            true => self.membership.freshness(kube).max(Freshness::Stale),
            false => Freshness::Current,
        }
    }

    /// Why the followed namespace's Services may not be touched yet.
    pub(crate) fn missing_claim(&self, namespace: &str) -> Option<String> {
        let error =
            self.claims.error(namespace).map(|error| format!(", which has failed: {error}"));
        let key = FollowConfig::MANAGED_BY;
        self.lacks_claim(namespace).then(|| {
            format!("ebb to annotate its namespace with {key}{}", error.unwrap_or_default())
        })
    }

    pub(crate) fn lacks_claim(&self, namespace: &str) -> bool {
        self.followed.contains_key(namespace) && !self.claims.own().contains(namespace)
    }

    /// The followed namespaces in which ebb may have EndpointSlices. This is `None` if ebb cannot be sure of them.
    pub(crate) fn claimed(&self, kube: &Kube) -> Option<&BTreeSet<Name>> {
        let is_sure = self.membership.kinds().is_empty()
            || kube.freshness(Kind::Namespace, "") == Freshness::Current;
        is_sure.then(|| self.claims.own())
    }

    /// This fails until the namespaces that there were at the start have been listed, and never after that.
    pub(crate) fn readiness(&self, kube: &Kube) -> Result<(), Cause> {
        match self.error(kube) {
            _ if !self.is_starting => Ok(()),
            Some(error) => Err(Cause::new(Reason::Unavailable, error)),
            None => Err(Cause::still_listing()),
        }
    }

    pub(crate) fn is_starting(&self) -> bool {
        self.is_starting
    }

    /// Why ebb does not know which namespaces to serve, if it has never known.
    pub(crate) fn error<'a>(&self, kube: &'a Kube) -> Option<&'a str> {
        self.membership
            .error(kube)
            .filter(|_| self.membership.freshness(kube) == Freshness::Unlisted)
    }

    /// Whether ebb may be about to watch a namespace of which it knows nothing yet.
    pub(crate) fn is_catching_up(&self, kube: &Kube) -> bool {
        (!self.queued.is_empty() && !self.is_over_the_limit)
            || self.membership.kinds().iter().any(|&kind| kube.is_catching_up(kind))
    }

    /// The answer for a namespace that is not watched, if that may be about to change or needs an explanation.
    pub(crate) fn why_unwatched(&self, kube: &Kube, namespace: &str) -> Option<Cause> {
        let message = if self.queued.contains(namespace) && self.is_over_the_limit {
            too_many()
        } else if self.queued.contains(namespace) || self.membership.is_listing(kube) {
            return Some(Cause::still_listing());
        } else if self.membership.freshness(kube) < Freshness::Current {
            let error = self.membership.error(kube).unwrap_or("a watch is catching up");
            format!("ebb cannot tell whether it serves that namespace: {error}")
        } else {
            return None;
        };
        Some(Cause::new(Reason::Unavailable, message))
    }

    pub(crate) fn has_requests_in_flight(&self) -> bool {
        self.claims.has_requests_in_flight()
    }

    /// This returns the namespace, if it is followed and its claim has changed.
    pub(crate) fn on_event(
        &mut self,
        env: &mut Env,
        kube: &Kube,
        config: &Config,
        event: &Event,
    ) -> Option<Name> {
        config.follows.as_ref()?;
        match event {
            Event::Changed(kind, object) => {
                return self.observe(config, *kind, &object.name(), Some(object));
            }
            Event::Gone(kind, name) => return self.observe(config, *kind, name, None),
            Event::Finished(id, outcome) => {
                self.dirty.extend(self.claims.on_outcome(env, *id, outcome))
            }
            Event::FreshnessChanged(Some(namespace)) => {
                if !kube.is_listing_any(namespace) {
                    self.listing.remove(namespace);
                }
                self.dirty.extend(self.unsettled.take(namespace));
            }
            Event::FreshnessChanged(None) => self.reconsider_unsettled(),
            Event::Unfiltered(..) | Event::Discovered(_) | Event::Leased(..) => {}
        }
        None
    }

    pub(crate) fn reconsider(&mut self, namespace: Name) {
        self.dirty.insert(namespace);
    }

    pub(crate) fn reconsider_unsettled(&mut self) {
        self.dirty.append(&mut self.unsettled);
    }

    pub(crate) fn on_timer(&mut self, now: Time) {
        while self.deadlines.first().is_some_and(|&(at, _)| at <= now) {
            self.dirty.extend(self.deadlines.pop_first().map(|(_, name)| name));
        }
    }

    /// The next namespace to [reconcile](Self::reconcile).
    pub(crate) fn poll_dirty(&mut self, kube: &Kube) -> Option<Name> {
        // Those that are claimed go first, because workloads may be asleep there.
        let next_in_turn =
            || self.queued.intersection(self.claims.own()).next().or(self.queued.first()).cloned();
        let admitted = || self.has_room(kube).then(next_in_turn)?;
        let name = self.dirty.first().cloned().or_else(admitted)?;
        self.dirty.remove(&name);
        Some(name)
    }

    /// Works out what ebb should do in the namespace, and returns that after what it has done until now.
    pub(crate) fn reconcile(
        &mut self,
        env: &mut Env,
        kube: &Kube,
        config: &Config,
        name: &Name,
        survey: Survey,
    ) -> (Scope, Scope) {
        let before = self.scope(name);
        let is_claimed = self.claims.own().contains(name);
        let is_presumed = is_claimed && self.may_be_unseen_member(kube, name);
        let is_member = self.membership.includes(name) || is_presumed;
        if is_presumed {
            self.unsettled.insert(name.clone());
        }
        let drained_at = if is_member || survey.has_traces || survey.has_waiting_requests {
            None
        } else {
            let known = self.followed.get(name).and_then(|it| it.drained_at);
            known.or(Some(env.now + port_drain_time(config)))
        };
        // A watch that has lost its rights may never show that the objects of a deleted namespace have gone.
        let exists =
            kube.version(Kind::Namespace, &ObjectName::new(name.clone(), name.clone())).is_some();
        // A request can be relayed only while its Service and pods are watched.
        let may_relay =
            before.watches_services && exists && drained_at.is_none_or(|at| env.now < at);
        if may_relay && !is_claimed {
            self.deadlines.extend(drained_at.map(|at| (at, name.clone())));
        }
        let is_owed = is_claimed || may_relay;
        let after = Scope {
            is_member,
            watches_functions: is_member && config.follows.as_ref().is_some_and(|it| it.functions),
            watches_services: (is_member || is_owed)
                && config.services.is_some()
                && self.claims.other_holder(name).is_none(),
        };
        self.queued.remove(name);
        if after == Scope::default() {
            self.followed.remove(name);
            self.listing.remove(name);
            self.unsettled.remove(name);
        } else if before == Scope::default() && !self.has_room(kube) {
            self.queued.insert(name.clone());
            return (before, before);
        } else {
            if before == Scope::default() && (after.watches_functions || after.watches_services) {
                self.listing.insert(name.clone());
            }
            let followed = self.followed.entry(name.clone()).or_default();
            followed.scope = after;
            followed.is_presumed = is_presumed;
            followed.drained_at = drained_at;
            self.report_other_holder(env, config, name);
        }
        if let Some(notice) = notice_of_change(name, before, after) {
            env.report(notice);
        }
        (before, after)
    }

    /// Makes or withdraws the claim, if that is due. `leads_since` is `None` if this replica may not write.
    pub(crate) fn update_claim(
        &mut self,
        env: &mut Env,
        kube: &mut Kube,
        name: &Name,
        survey: Survey,
        leads_since: Option<Time>,
    ) {
        let Some(followed) = self.followed.get_mut(name).filter(|it| it.scope.watches_services)
        else {
            return self.claims.leave_as_it_is(name);
        };
        let is_claimed = self.claims.own().contains(name);
        if !is_claimed || !followed.scope.is_member {
            self.unsettled.insert(name.clone());
        }
        let is_given_back = !followed.scope.is_member && !survey.has_traces;
        followed.departure.observe(env.now, is_given_back, leads_since);
        let ask_again_at = if is_given_back && !is_claimed {
            // It is watched only for its last requests, which need no claim.
            self.claims.leave_as_it_is(name);
            None
        } else if leads_since.is_none() || !survey.is_current {
            // A namespace that ebb cannot read gets no claim, and so holds up no other's ports.
            None
        } else if !is_claimed {
            self.claims.make(env, kube, name)
        } else {
            match followed.departure.next_step(env.now, &mut self.last_relist) {
                Step::Withdraw => self.claims.withdraw(env, kube, name),
                Step::Relist => {
                    kube.relist(env, name);
                    None
                }
                Step::Wait(until) => {
                    self.claims.leave_as_it_is(name);
                    until
                }
            }
        };
        self.deadlines.extend(ask_again_at.map(|at| (at, name.clone())));
    }

    /// Follows the last reconcile of a turn. This returns true if the start has just ended.
    pub(crate) fn finish_round(&mut self, env: &mut Env, kube: &Kube, config: &Config) -> bool {
        if self.membership.kinds().is_empty() {
            return false;
        }
        env.timers.set(Timer::Namespaces, self.deadlines.first().map(|&(at, _)| at));
        let is_over = self.followed.len() >= FOLLOWED_MAX && !self.queued.is_empty();
        if std::mem::replace(&mut self.is_over_the_limit, is_over) != is_over {
            env.report(match is_over {
                true => Notice::Problem(too_many()),
                false => Notice::Mended("the namespaces are within the limit again".into()),
            });
        }
        self.is_starting
            && self.listing.is_empty()
            && !self.membership.is_listing(kube)
            // A list that fails must not keep the named namespaces out of service.
            && (self.membership.freshness(kube) > Freshness::Unlisted || !config.has_no_named_namespace())
            && std::mem::take(&mut self.is_starting)
    }

    /// A list of tenants that has failed does not say that they have all left. A watch of them that is
    /// behind may have yet to show the tenant for which another replica has claimed the namespace.
    fn may_be_unseen_member(&self, kube: &Kube, name: &Name) -> bool {
        let is_new = !self.is_starting && self.followed.get(name).is_none_or(|it| it.is_presumed);
        !self.membership.includes(name)
            && (self.membership.freshness(kube) == Freshness::Unlisted
                || (is_new && self.membership.may_miss_a_tenant(kube)))
    }

    fn has_room(&self, kube: &Kube) -> bool {
        self.followed.len() < FOLLOWED_MAX
            && self.listing.len() < LISTING_MAX
            && !self.membership.is_listing(kube)
    }

    fn observe(
        &mut self,
        config: &Config,
        kind: Kind,
        name: &ObjectName,
        object: Option<&Object>,
    ) -> Option<Name> {
        let name = &name.name;
        match kind {
            Kind::FissionTenant => {
                let named = self.membership.on_tenant(name, object).into_iter().flatten();
                self.dirty.extend(named.filter(|it| !config.is_named(it)));
                None
            }
            Kind::Namespace if !config.is_named(name) => {
                let lacked_claim = self.lacks_claim(name);
                self.membership.on_namespace(name, object);
                if config.services.is_some() {
                    self.claims.observe(name, object);
                }
                self.dirty.insert(name.clone());
                (lacked_claim != self.lacks_claim(name)).then(|| name.clone())
            }
            _ => None,
        }
    }

    fn report_other_holder(&mut self, env: &mut Env, config: &Config, name: &Name) {
        let Some(followed) = self.followed.get_mut(name) else { return };
        let holder = self.claims.other_holder(name).filter(|_| config.services.is_some());
        if std::mem::replace(&mut followed.reported_holder, holder.cloned()).as_ref() != holder
            && let Some(holder) = holder
        {
            let key = FollowConfig::MANAGED_BY;
            env.report(Notice::DoingWithout(format!(
                "the Services of namespace {name} are left to the ebb {holder:?}; if that is gone, remove the namespace's annotation {key}"
            )));
        }
    }
}

fn notice_of_change(name: &Name, before: Scope, after: Scope) -> Option<Notice> {
    let namespace = name.clone();
    if before == after || (before.is_member && after.is_member) {
        None
    } else if after.is_member {
        Some(Notice::NamespaceJoined(namespace))
    } else if after.watches_services {
        Some(Notice::NamespaceLeaving(namespace))
    } else {
        Some(Notice::NamespaceLeft(namespace))
    }
}

fn too_many() -> String {
    format!(
        "more than {FOLLOWED_MAX} namespaces ask to be served, and the rest wait; use --all-namespaces"
    )
}
