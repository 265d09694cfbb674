//! Functions that are tied to a lease by a label. The parent says how each lease stands.

use super::Functions;
use crate::Standing;
use crate::api::{Kind, Name};
use crate::base::{Key, Timer};
use crate::cluster::Cluster;
use crate::context::Context;

impl Functions {
    /// A lease that a Function has just been seen to name, or that the last one has ceased to.
    pub(crate) fn poll_named_lease(&mut self) -> Option<Name> {
        self.named_leases.pop()
    }

    /// Has the standing of every lease asked for again.
    pub(crate) fn reconsider_leases(&mut self) {
        self.named_leases = self.by_lease.keys().cloned().collect();
    }

    pub(crate) fn set_standing(&mut self, cx: &mut Context, lease: &str, standing: Standing) {
        for &key in self.by_lease.get(lease).into_iter().flatten() {
            let workload = self.workloads.get_mut(key).expect("an index holds only live keys");
            workload.on_standing(&mut cx.env, standing);
            cx.env.timers.set(Timer::Workload(key), Some(cx.env.now));
        }
    }

    /// Whether a Function names the lease.
    pub(crate) fn names(&self, lease: &str) -> bool {
        self.by_lease.contains_key(lease)
    }

    /// Whether one does, or one that ebb is about to see might. A namespace that ebb may not read can
    /// stay so for ever, and must not keep every ended id from being used again.
    pub(crate) fn may_name(&self, cluster: &Cluster, lease: &str) -> bool {
        self.names(lease) || cluster.is_catching_up(Kind::Function)
    }

    pub(super) fn index_lease(&mut self, key: Key, present: bool) {
        let Some(lease) =
            self.workloads.get(key).and_then(|workload| workload.lease()).map(Name::from)
        else {
            return;
        };
        let tenants = self.by_lease.entry(lease.clone()).or_default();
        if present {
            tenants.insert(key);
            self.named_leases.push(lease);
        } else if tenants.remove(&key) && tenants.is_empty() {
            self.by_lease.remove(&lease);
            self.named_leases.push(lease);
        }
    }
}
