//! Which namespaces ebb is asked to serve, now and earlier in the run.

use std::collections::BTreeSet;

use ebb_core::api::{Kind, Name, ObjectName};
use ebb_core::{FollowConfig, Time};

use super::Model;

/// A namespace that has been selected, or a tenant's, at some time.
#[derive(Default)]
pub(crate) struct Membership {
    pub(crate) is_member: bool,
    pub(crate) since: Time,
    pub(crate) times_left: u32,
}

impl Model {
    /// Whether the namespace is named in ebb's settings.
    pub(crate) fn names(&self, namespace: &str) -> bool {
        self.config.namespaces.as_ref().is_none_or(|named| named.contains(namespace))
    }

    pub(crate) fn watches(&self, namespace: &str) -> bool {
        self.watched_since(namespace).is_some()
    }

    pub(crate) fn watched_since(&self, namespace: &str) -> Option<Time> {
        let joined =
            || self.memberships.get(namespace).filter(|it| it.is_member).map(|it| it.since);
        self.names(namespace).then_some(Time::ZERO).or_else(joined)
    }

    pub(crate) fn has_ever_watched(&self, namespace: &str) -> bool {
        self.names(namespace) || self.memberships.contains_key(namespace)
    }

    pub(crate) fn is_claimed(&self, namespace: &Name) -> bool {
        let object =
            self.api.get(Kind::Namespace, &ObjectName::new(namespace.clone(), namespace.clone()));
        object.is_some_and(|it| it.metadata.annotations.contains_key(FollowConfig::MANAGED_BY))
    }

    /// Follows a change to a Namespace or a tenant, and returns the namespaces that have joined or left.
    pub(crate) fn update_memberships(&mut self) -> Vec<Name> {
        let Some(follows) = &self.config.follows else { return Vec::new() };
        let selected = self.api.all(Kind::Namespace).filter(|it| {
            follows.selector.as_ref().is_some_and(|selector| selector.matches(&it.metadata.labels))
        });
        let tenants = self.api.all(Kind::FissionTenant);
        let tenants = tenants
            .filter(|it| follows.fission_tenants && it.metadata.deletion_timestamp.is_none());
        let members = selected
            .map(|it| &*it.metadata.name)
            .chain(tenants.filter_map(|it| it.spec["namespace"].as_str()));
        let members = BTreeSet::from_iter(members.filter(|it| !self.names(it)).map(Name::from));
        for member in &members {
            self.memberships.entry(member.clone()).or_default();
        }
        let mut changed = Vec::new();
        for (name, membership) in &mut self.memberships {
            if membership.is_member != members.contains(name) {
                membership.times_left += u32::from(membership.is_member);
                membership.is_member ^= true;
                membership.since = self.now;
                changed.push(name.clone());
            }
        }
        changed
    }
}
