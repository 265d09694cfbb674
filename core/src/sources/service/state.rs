//! One Service, with its EndpointSlices and the ports that ebb has given it.

use std::collections::BTreeMap;

use super::faults::Fault;
use super::named::Named;
use super::observed::{Family, Label, OwnSlice, PodSlice, ServiceObject, Slice};
use super::path::Path;
use super::ports::{Owner, Ports};
use super::writes::Writer;
use crate::api::{FIELD_MANAGER, Name, ObjectName};
use crate::base::{Env, Key};
use crate::policy::keys::SLEEP;
use crate::sources::named::NamedService;
use crate::{Cause, Reason, ServicePorts};

pub(super) struct Service {
    pub(super) key: Key,
    pub(super) name: ObjectName,
    pub(super) object: Option<ServiceObject>,
    /// It is then given back, whatever its label says.
    pub(super) is_namespace_leaving: bool,
    /// This is set while a workload of another source asks for a Service of this name.
    pub(super) named: Option<Box<Named>>,
    pub(super) own_slices: Vec<OwnSlice>,
    pub(super) pod_slices: BTreeMap<Name, PodSlice>,
    /// The workloads that have, or would have, a pod that it selects.
    pub(super) selects: Vec<Key>,
    /// The one of them that gets its connections.
    pub(super) workload: Option<Key>,
    /// Why ebb does not manage it, although it is labelled.
    pub(super) refusal: Option<Cause>,
    /// The ports that its slices have, or are about to get.
    pub(super) ports: ServicePorts,
    /// The followers that listen on those ports, each by its [id](super::relays::Relay::id).
    confirmed_by: Vec<u64>,
    pub(super) path: Path,
    pub(super) writer: Writer,
    pub(super) fault: Fault,
    /// It has had ports since the last [`Notice::Forgot`](crate::Notice::Forgot).
    pub(super) is_reported: bool,
}

impl Service {
    pub(super) fn new(key: Key, name: ObjectName, is_namespace_leaving: bool) -> Self {
        Self {
            key,
            name,
            object: None,
            is_namespace_leaving,
            named: None,
            own_slices: Vec::new(),
            pod_slices: BTreeMap::new(),
            selects: Vec::new(),
            workload: None,
            refusal: None,
            ports: ServicePorts::new(),
            confirmed_by: Vec::new(),
            path: Path::default(),
            writer: Writer::default(),
            fault: Fault::default(),
            is_reported: false,
        }
    }

    /// What the log calls it.
    pub(super) fn log_name(&self) -> ObjectName {
        ObjectName::new(self.name.namespace.clone(), format!("service/{}", self.name.name))
    }

    pub(super) fn is_labelled(&self) -> bool {
        !self.is_namespace_leaving
            && self.object.as_ref().is_some_and(|object| object.label == Label::Manage)
    }

    pub(super) fn is_managed(&self) -> bool {
        self.is_labelled() && self.refusal.is_none()
    }

    /// Says so if the Service would be managed, but for a mistake in the key of its label.
    pub(super) fn misplaced_label(&self) -> Option<Cause> {
        let object = self
            .object
            .as_ref()
            .filter(|it| it.label == Label::Absent && !self.is_namespace_leaving)?;
        let mistake = object.annotations.as_ref()?.mistakes.iter().find(|it| it.key == SLEEP)?;
        Some(Cause::new(Reason::Misconfigured, &mistake.message))
    }

    pub(super) fn has_key(&self) -> bool {
        self.object.as_ref().is_some_and(|object| object.has_key)
    }

    /// Whether it is labelled, or has anything of ebb's left on it.
    pub(super) fn concerns_ebb(&self) -> bool {
        let is_marked = self.object.as_ref().is_some_and(|it| it.has_key || it.key_is_ebbs);
        self.is_labelled() || is_marked || !self.own_slices.is_empty()
    }

    /// Whether ebb has yet to finish giving it back.
    pub(super) fn has_traces(&self) -> bool {
        let has_ebbs_key = self.object.as_ref().is_some_and(|it| it.key_is_ebbs);
        let is_relayed = self.has_key() && !self.is_ebbs();
        has_ebbs_key || is_relayed || !self.own_slices.is_empty() || self.writer.is_busy()
    }

    /// Whether ebb has made it for a workload of another source.
    pub(super) fn is_ebbs(&self) -> bool {
        self.object.as_ref().is_some_and(|object| object.owner.is_some())
    }

    pub(super) fn set_asked(&mut self, asked: Option<NamedService>) {
        let fault = self.named.take().map(|before| before.fault).unwrap_or_default();
        self.named = asked.map(|asked| Box::new(Named { asked, refusal: None, fault }));
    }

    pub(super) fn can_be_forgotten(&self) -> bool {
        self.object.is_none()
            && self.named.is_none()
            && self.own_slices.is_empty()
            && self.pod_slices.is_empty()
            && !self.writer.is_busy()
    }

    pub(super) fn own_slice(&self, family: Family) -> Option<&OwnSlice> {
        self.own_slices.iter().find(|slice| slice.family == family)
    }

    /// Whether this replica accepts connections on all of the Service's ports.
    pub(super) fn listens(&self, ports: &Ports) -> bool {
        !self.ports.is_empty() && self.ports.values().all(|&port| ports.is_open(port))
    }

    pub(super) fn is_confirmed_by(&self, relay: u64) -> bool {
        self.confirmed_by.contains(&relay)
    }

    pub(super) fn on_confirmed(&mut self, relay: u64, ports: &ServicePorts) {
        if *ports == self.ports && !self.is_confirmed_by(relay) {
            self.confirmed_by.push(relay);
        }
    }

    /// Drops the confirmations of the followers that have gone.
    pub(super) fn keep_confirmations(&mut self, is_present: impl Fn(u64) -> bool) {
        self.confirmed_by.retain(|&relay| is_present(relay));
    }

    /// This replica has become the leader.
    pub(super) fn take_over(&mut self) {
        self.confirmed_by.clear();
        self.fault.cause = None;
    }

    /// This returns true if the Service may now select other workloads.
    pub(super) fn on_object(&mut self, after: Option<ServiceObject>) -> bool {
        let before = std::mem::replace(&mut self.object, after);
        if let Some(after) = &self.object
            && !after.has_key
            && after.manager.as_deref() != Some(FIELD_MANAGER)
            && before
                .as_ref()
                .map_or(after.key_is_ebbs, |before| before.has_key && before.uid == after.uid)
        {
            self.path.on_key_removed_by_another();
        }
        before.as_ref().map(|it| &it.selector) != self.object.as_ref().map(|it| &it.selector)
    }

    /// Handles the present state of one of its slices, which is `None` if the slice is gone.
    pub(super) fn on_slice(&mut self, ports: &mut Ports, name: &Name, slice: Option<Slice>) {
        let index =
            self.own_slices.iter().position(|it| it.family.slice_name(&self.name.name) == *name);
        let own_before = index.map(|index| self.own_slices.remove(index));
        let pods_before = self.pod_slices.remove(name);
        match slice {
            Some(Slice::Own(slice)) => {
                ports.on_slice(|port| self.owner(port), own_before.as_ref(), Some(&slice));
                self.own_slices.reserve_exact(1);
                self.own_slices.push(slice);
                return;
            }
            Some(Slice::Pods(slice)) => {
                // It may have had endpoints in between, if the watch has skipped any change.
                if pods_before.is_none_or(|before| before.version != slice.version) {
                    self.path.proxied_since = None;
                }
                self.pod_slices.insert(name.clone(), slice);
            }
            None => {}
        }
        ports.on_slice(|port| self.owner(port), own_before.as_ref(), None);
    }

    /// The ports that it has and can keep. Only the leader has ports that no slice lists yet.
    pub(super) fn usable_ports(&self, ports: &Ports, is_leader: bool) -> ServicePorts {
        let known = || {
            is_leader
                .then_some(&self.ports)
                .into_iter()
                .chain(self.own_slices.iter().map(|it| &it.ports))
        };
        let usable = |name: &Name| {
            let owner = self.owner(name);
            let port = known()
                .filter_map(|it| it.get(name))
                .find(|&&port| ports.is_usable_by(port, &owner));
            Some((name.clone(), *port?))
        };
        self.object.iter().flat_map(|it| &it.ports).filter_map(|port| usable(&port.name)).collect()
    }

    /// The names of its ports that are not among these.
    pub(super) fn missing_from(&self, ports: &ServicePorts) -> Vec<Name> {
        let names = self.object.iter().flat_map(|it| &it.ports).map(|port| &port.name);
        names.filter(|name| !ports.contains_key(*name)).cloned().collect()
    }

    pub(super) fn allocate(
        &self,
        env: &mut Env,
        ports: &mut Ports,
        name: Name,
    ) -> Option<(Name, u16)> {
        let port = ports.allocate(env, self.owner(&name))?;
        Some((name, port))
    }

    pub(super) fn set_ports(&mut self, ports: &mut Ports, wanted: ServicePorts) {
        if wanted != self.ports {
            self.confirmed_by.clear();
            std::mem::replace(&mut self.ports, wanted)
                .into_values()
                .for_each(|port| ports.let_go(port));
        }
        for port in self.object.iter().flat_map(|it| &it.ports) {
            if let Some(&number) = self.ports.get(&port.name) {
                ports.hold(number, port.is_http);
            }
        }
    }

    fn owner(&self, port_name: &Name) -> Owner {
        Owner { service: self.key, service_name: self.name.clone(), port_name: port_name.clone() }
    }
}
