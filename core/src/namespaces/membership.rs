//! Works out which namespaces ebb is asked to serve, from their labels and from Fission's tenants.

use std::collections::{BTreeMap, BTreeSet};

use crate::api::{Kind, Name, Object, is_dns_label};
use crate::kube::{Freshness, Kube};
use crate::{Config, LabelSelector};

#[derive(Default)]
pub(super) struct Membership {
    /// The kinds that are watched for this, each in the whole cluster.
    kinds: Vec<Kind>,
    selector: Option<LabelSelector>,
    selected: BTreeSet<Name>,
    namespace_of_tenant: BTreeMap<Name, Name>,
    /// Several tenants can name one namespace.
    tenants: BTreeMap<Name, usize>,
}

impl Membership {
    pub(super) fn new(config: &Config) -> Self {
        let Some(follows) = &config.follows else { return Self::default() };
        let reads_namespaces = follows.selector.is_some() || config.services.is_some();
        let kinds =
            [(Kind::Namespace, reads_namespaces), (Kind::FissionTenant, follows.fission_tenants)];
        Self {
            kinds: kinds
                .into_iter()
                .filter_map(|(kind, is_read)| is_read.then_some(kind))
                .collect(),
            selector: follows.selector.clone(),
            ..Self::default()
        }
    }

    pub(super) fn kinds(&self) -> &[Kind] {
        &self.kinds
    }

    pub(super) fn includes(&self, namespace: &str) -> bool {
        self.selected.contains(namespace) || self.tenants.contains_key(namespace)
    }

    pub(super) fn freshness(&self, kube: &Kube) -> Freshness {
        self.kinds.iter().map(|&kind| kube.freshness(kind, "")).min().unwrap_or(Freshness::Current)
    }

    pub(super) fn may_miss_a_tenant(&self, kube: &Kube) -> bool {
        self.kinds.contains(&Kind::FissionTenant)
            && kube.freshness(Kind::FissionTenant, "") < Freshness::Current
    }

    /// Whether some first list has neither arrived nor failed.
    pub(super) fn is_listing(&self, kube: &Kube) -> bool {
        self.kinds.iter().any(|&kind| kube.is_listing(kind, ""))
    }

    pub(super) fn error<'a>(&self, kube: &'a Kube) -> Option<&'a str> {
        self.kinds.iter().find_map(|&kind| kube.error(kind, ""))
    }

    /// A namespace that is being deleted stays until it has gone, since its Functions may wait for ebb
    /// to remove a finalizer.
    pub(super) fn on_namespace(&mut self, name: &Name, namespace: Option<&Object>) {
        match self.selector.as_ref().zip(namespace) {
            Some((selector, it)) if selector.matches(&it.metadata.labels) => {
                self.selected.insert(name.clone())
            }
            _ => self.selected.remove(name),
        };
    }

    /// This returns the namespace that the tenant has named until now, and the one that it names.
    /// Fission withdraws the executor's rights as soon as a tenant is being deleted, so it counts as gone then.
    pub(super) fn on_tenant(&mut self, name: &Name, tenant: Option<&Object>) -> [Option<Name>; 2] {
        let live = tenant.filter(|it| it.metadata.deletion_timestamp.is_none());
        let after = live.and_then(|it| it.spec["namespace"].as_str()).filter(|it| is_dns_label(it));
        let after = after.map(Name::from);
        let before = self.namespace_of_tenant.remove(name);
        if let Some(namespace) = &after {
            self.namespace_of_tenant.insert(name.clone(), namespace.clone());
            *self.tenants.entry(namespace.clone()).or_default() += 1;
        }
        if let Some(namespace) = &before
            && let Some(count) = self.tenants.get_mut(namespace)
        {
            *count -= 1;
            if *count == 0 {
                self.tenants.remove(namespace);
            }
        }
        [before, after]
    }
}
