//! The true state of the simulated cluster, and the [facts](fact) that can be observed in it.
//!
//! The actors in `world` change this state. The checker and the reports only read it.

mod annotations;
mod api_server;
pub(crate) mod concurrency;
pub(crate) mod fact;
pub(crate) mod members;
mod namespaces;
mod pods;
pub(crate) mod services;
mod troubles;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use ebb_core::api::{Kind, Name, Object, ObjectName};
use ebb_core::{Config, Time};

pub(crate) use api_server::{ApiServer, stored_kind, stored_name, watch_event};
pub(crate) use pods::{DELETION_COST, EXIT, Fleet, POD_NETWORK, Pod, Template, pod_at};
pub(crate) use troubles::Scope;
use troubles::Troubles;

use crate::scenario::{Image, Scenario};

/// The wall time at which every world begins, which is 2026-01-01.
pub(crate) const EPOCH: i64 = 1_767_225_600;

pub(crate) struct Model {
    pub(crate) now: Time,
    pub(crate) config: Config,
    pub(crate) replicated: bool,
    pub(crate) lease_kinds: BTreeSet<Kind>,
    /// The namespaces in which rules, hours or groups have a say at some time.
    pub(crate) environments: BTreeSet<Name>,
    /// The workloads that ask to be scaled on their requests, and the names of all that ever have.
    pub(crate) scaled: Vec<concurrency::Scaled>,
    pub(crate) ever_scaled: BTreeSet<ObjectName>,
    pub(crate) memberships: BTreeMap<Name, namespaces::Membership>,
    pub(crate) api: ApiServer,
    /// The pods of each Deployment or StatefulSet, by its name.
    pub(crate) fleets: BTreeMap<ObjectName, Fleet>,
    /// By each pod's id, the name of its Deployment or StatefulSet.
    pub(crate) pod_owners: BTreeMap<u64, ObjectName>,
    /// Where kube-proxy sends the connections of each Service that is not a function's.
    pub(crate) routes: BTreeMap<ObjectName, services::Routes>,
    pub(crate) images: BTreeMap<String, Image>,
    pub(crate) pod_start: Duration,
    pub(crate) troubles: Troubles,
    /// From then on, no fault so far slows the way to etcd.
    pub(crate) etcd_calm_from: Time,
    /// Until then the lease clock may stand, because clients have been turned away.
    pub(crate) overloaded_until: Time,
}

impl Model {
    pub(crate) fn new(scenario: &Scenario) -> Self {
        let settings = &scenario.world;
        Self {
            now: Time::ZERO,
            config: scenario.config(),
            replicated: scenario.ebb.replicas.is_some(),
            lease_kinds: scenario.ebb.lease_kinds.clone(),
            environments: scenario.environments(),
            api: ApiServer::new(settings.page_size.map_or(u32::MAX, Into::into))
                .with_default_phase(scenario.ebb.shows_phases),
            scaled: Vec::new(),
            ever_scaled: BTreeSet::new(),
            memberships: BTreeMap::new(),
            fleets: BTreeMap::new(),
            pod_owners: BTreeMap::new(),
            routes: BTreeMap::new(),
            images: settings.images.clone(),
            pod_start: settings.pod_start.0,
            troubles: Troubles::default(),
            etcd_calm_from: Time::ZERO,
            overloaded_until: Time::ZERO,
        }
    }

    pub(crate) fn has_pod(&self, workload: &ObjectName, id: u64) -> bool {
        self.fleets.get(workload).is_some_and(|fleet| fleet.pods.iter().any(|pod| pod.id == id))
    }
    /// The name that Fission gives a Function's objects. It is worked out here again so that the
    /// checker does not take ebb's word for it.
    pub(crate) fn workload_of(&self, function: &Object) -> ObjectName {
        let ObjectName { namespace, name, .. } = function.name();
        let longest = if name.len() + namespace.len() < 35 { usize::MAX } else { 17 };
        let [short_name, short_namespace] =
            [&name, &namespace].map(|part| part.chars().take(longest).collect::<String>());
        let uid = &function.metadata.uid;
        let tail = &uid[uid.ceil_char_boundary(uid.len().saturating_sub(17))..];
        let workload_namespace = match &self.config.default_workload_namespace {
            Some(elsewhere) if &*namespace == "default" => elsewhere.clone(),
            _ => namespace,
        };
        ObjectName::new(
            workload_namespace,
            format!("container-{short_name}-{short_namespace}-{tail}").to_lowercase(),
        )
    }

    pub(crate) fn keeps_leases_in_kubernetes(&self) -> bool {
        self.config.leases.as_ref().is_some_and(|leases| leases.in_kubernetes.is_some())
    }

    pub(crate) fn is_environment(&self, namespace: &str) -> bool {
        self.environments.contains(namespace)
    }

    /// The pods that a connection to a Service could reach.
    pub(crate) fn endpoints(&self, workload: &ObjectName) -> impl Iterator<Item = &Pod> {
        let service = self.api.get(Kind::Service, workload).map(|service| &*service.spec);
        let pods = self.fleets.get(workload).into_iter().flat_map(|fleet| &fleet.pods);
        pods.filter(move |pod| {
            pod.is_ready() && service.is_some_and(|service| pod.is_behind(service))
        })
    }

    pub(crate) fn may_be_garbage(&self, object: &Object) -> bool {
        let owner = &object.metadata.owner_references[0];
        let name = ObjectName::new(
            object.metadata.namespace.clone(),
            owner["name"].as_str().unwrap_or_default(),
        );
        let kind = match owner["kind"].as_str() {
            Some("Function") => Kind::Function,
            Some("Service") => Kind::Service,
            _ => return false,
        };
        self.api.get(kind, &name).is_none_or(|found| owner["uid"] != *found.metadata.uid)
    }
}

/// The workload behind an address.
pub(crate) fn workload_at(address: &str) -> ObjectName {
    let (name, namespace) = address.split_once('.').unwrap_or_default();
    ObjectName::new(namespace, name)
}
