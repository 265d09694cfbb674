//! Knows which pod has which IP address, so that a group's own traffic can be told from the rest.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::time::Duration;

use serde::Deserialize;

use crate::Time;
use crate::api::{Object, ObjectName};

/// Past this many, a use whose origin is in doubt counts at once.
const DEFERRED_MAX: usize = 1_000;
/// A pod that has no address after this long is stuck, and makes no connection.
const ADDRESS_PATIENCE: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(super) struct Addresses {
    /// By the name of each pod that has not finished.
    pods: BTreeMap<ObjectName, Pod>,
    pod_at: BTreeMap<IpAddr, ObjectName>,
    /// The pods of CronJobs that have yet to report an address, each with when it was first seen.
    without_address: BTreeMap<ObjectName, Time>,
    /// Uses that may have come from one of those, each with the workload that was used.
    deferred: BTreeSet<(IpAddr, ObjectName)>,
}

#[derive(PartialEq)]
struct Pod {
    owner: Option<ObjectName>,
    addresses: Vec<IpAddr>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status<'a> {
    phase: &'a str,
    #[serde(rename = "hostIP")]
    host_ip: &'a str,
    #[serde(rename = "podIP")]
    pod_ip: &'a str,
    #[serde(rename = "podIPs", borrow)]
    pod_ips: Vec<PodIp<'a>>,
}

#[derive(Deserialize)]
struct PodIp<'a> {
    ip: &'a str,
}

impl Addresses {
    /// The outer `None` says that no pod has the address, and the inner one that its pod has no workload.
    pub(super) fn owner_of(&self, address: IpAddr) -> Option<Option<&ObjectName>> {
        Some(self.pods.get(self.pod_at.get(&address)?)?.owner.as_ref())
    }

    /// The CronJobs that have a pod without an address.
    pub(super) fn jobs_without_address(&self) -> impl Iterator<Item = &ObjectName> {
        self.without_address.keys().filter_map(|pod| self.pods.get(pod)?.owner.as_ref())
    }

    pub(super) fn expects_address(&self, now: Time) -> bool {
        self.without_address.values().any(|&since| now - since < ADDRESS_PATIENCE)
    }

    pub(super) fn defer_use(&mut self, address: IpAddr, workload: &ObjectName) -> bool {
        let has_room = self.deferred.len() < DEFERRED_MAX;
        if has_room {
            self.deferred.insert((address, workload.clone()));
        }
        has_room
    }

    pub(super) fn take_deferred(&mut self) -> BTreeSet<(IpAddr, ObjectName)> {
        std::mem::take(&mut self.deferred)
    }

    /// Returns the workloads of the pod before and after, if anything has changed.
    pub(super) fn on_pod(
        &mut self,
        now: Time,
        name: &ObjectName,
        pod: Option<(&Object, Option<ObjectName>)>,
    ) -> [Option<ObjectName>; 2] {
        let Some((object, owner)) = pod else { return [self.remove(name), None] };
        let status = Status::deserialize(&*object.status).unwrap_or_default();
        let addresses = status.addresses();
        if matches!(status.phase, "Succeeded" | "Failed") {
            // A short Job may show its address only when it has finished, and another pod may have it by then.
            if self.without_address.contains_key(name) {
                self.deferred.retain(|(address, _)| !addresses.contains(address));
            }
            return [self.remove(name), None];
        }
        let is_of_cron_job = owner.as_ref().is_some_and(|it| it.name.starts_with("cronjob/"));
        let lacks_address = is_of_cron_job && status.pod_ip.is_empty();
        let pod = Pod { owner, addresses };
        if self.pods.get(name) == Some(&pod)
            && self.without_address.contains_key(name) == lacks_address
        {
            return [None, None];
        }
        let owners = [self.remove(name), pod.owner.clone()];
        self.pod_at.extend(pod.addresses.iter().map(|&address| (address, name.clone())));
        self.without_address.extend(lacks_address.then(|| (name.clone(), now)));
        self.pods.insert(name.clone(), pod);
        owners
    }

    fn remove(&mut self, name: &ObjectName) -> Option<ObjectName> {
        let pod = self.pods.remove(name)?;
        self.without_address.remove(name);
        for address in pod.addresses {
            if self.pod_at.get(&address) == Some(name) {
                self.pod_at.remove(&address);
            }
        }
        pod.owner
    }
}

impl Status<'_> {
    /// A pod on the host's network shares its address with much else, so it has none of its own.
    fn addresses(&self) -> Vec<IpAddr> {
        if self.pod_ip == self.host_ip {
            return Vec::new();
        }
        let others = self.pod_ips.iter().map(|it| it.ip).filter(|ip| *ip != self.pod_ip);
        others.chain([self.pod_ip]).filter_map(|ip| ip.parse().ok()).collect()
    }
}
