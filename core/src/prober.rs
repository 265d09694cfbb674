//! Sends the probes that ebb runs in the kubelet's place, and keeps their number within a limit.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use crate::api::{ObjectName, RequestId};
use crate::base::Env;
use crate::{Check, Command};

/// Each probe takes one of the runtime's spare file descriptors.
const PROBES_MAX: usize = 16;

#[derive(Default)]
pub(crate) struct Prober {
    /// The workload of each.
    in_flight: BTreeMap<RequestId, ObjectName>,
    /// A workload is reconciled in the turn in which its probe ends, so only the last outcome is kept.
    last_passed: Option<RequestId>,
}

#[derive(PartialEq)]
pub(crate) struct Probe {
    pub(crate) address: SocketAddr,
    pub(crate) check: Check,
    pub(crate) timeout: Duration,
}

impl Prober {
    /// This returns `None` if there is no room.
    pub(crate) fn send(
        &mut self,
        env: &mut Env,
        workload: &ObjectName,
        probe: &Probe,
    ) -> Option<RequestId> {
        (self.in_flight.len() < PROBES_MAX).then(|| {
            let (address, check) = (probe.address.to_string().into(), probe.check.clone());
            let id = env.send(|id| Command::Probe { id, address, check, timeout: probe.timeout });
            self.in_flight.insert(id, workload.clone());
            id
        })
    }

    /// This returns the workload that must now be reconciled.
    pub(crate) fn on_probed(&mut self, id: RequestId, passed: bool) -> Option<ObjectName> {
        self.last_passed = passed.then_some(id);
        self.in_flight.remove(&id)
    }

    /// This is `None` while the probe is under way.
    pub(crate) fn has_passed(&self, id: RequestId) -> Option<bool> {
        (!self.in_flight.contains_key(&id)).then(|| self.last_passed == Some(id))
    }
}
