use std::collections::BTreeMap;
use std::time::Duration;

use ebb_core::api::{Kind, Object, ObjectName};
use ebb_core::{Config, Time};

use super::api_server::ApiServer;
use super::troubles::Troubles;
use super::{Pod, deployments};
use crate::scenario::Image;

/// The true state of the world.
pub(crate) struct Scene {
    pub(crate) now: Time,
    pub(crate) config: Config,
    pub(crate) replicated: bool,
    pub(crate) api: ApiServer,
    /// By the name of their Deployment.
    pub(crate) fleets: BTreeMap<ObjectName, deployments::Fleet>,
    pub(super) images: BTreeMap<String, Image>,
    pub(crate) pod_start: Duration,
    pub(crate) troubles: Troubles,
    /// From then on, no fault so far slows the way to etcd.
    pub(crate) etcd_calm_from: Time,
    /// Until then the lease clock may stand, because clients have been turned away.
    pub(crate) overloaded_until: Time,
}

impl Scene {
    /// The name that Fission gives a Function's objects. It is worked out here again so that the
    /// checker does not take ebb's word for it.
    pub(crate) fn workload_of(&self, function: &Object) -> ObjectName {
        let ObjectName { namespace, name, .. } = function.name();
        let longest = if name.len() + namespace.len() < 35 { usize::MAX } else { 17 };
        let [short_name, short_namespace] =
            [&name, &namespace].map(|part| part.chars().take(longest).collect::<String>());
        let uid = &function.metadata.uid;
        let tail = &uid[uid.ceil_char_boundary(uid.len().saturating_sub(17))..];
        let elsewhere =
            self.config.default_workload_namespace.clone().filter(|_| &*namespace == "default");
        ObjectName::new(
            elsewhere.unwrap_or(namespace),
            format!("container-{short_name}-{short_namespace}-{tail}").to_lowercase(),
        )
    }

    pub(crate) fn watches(&self, namespace: &str) -> bool {
        self.config.namespaces.as_ref().is_none_or(|watched| watched.contains(namespace))
    }

    /// The pods that a connection to a Service could reach.
    pub(crate) fn endpoints(&self, workload: &ObjectName) -> impl Iterator<Item = &Pod> {
        let service = self.api.get(Kind::Service, workload).map(|service| &*service.spec);
        let pods = self.fleets.get(workload).into_iter().flat_map(|fleet| &fleet.pods);
        pods.filter(move |pod| {
            pod.is_ready() && service.is_some_and(|service| pod.is_behind(service))
        })
    }

    pub(super) fn may_be_garbage(&self, object: &Object) -> bool {
        let owner = &object.metadata.owner_references[0];
        let name = ObjectName::new(
            object.metadata.namespace.clone(),
            owner["name"].as_str().unwrap_or_default(),
        );
        owner.is_object()
            && self
                .api
                .get(Kind::Function, &name)
                .is_none_or(|function| owner["uid"] != *function.metadata.uid)
    }
}

/// The workload behind an address.
pub(crate) fn workload_at(address: &str) -> ObjectName {
    let (name, namespace) = address.split_once('.').unwrap_or_default();
    ObjectName::new(namespace, name)
}
