//! Follows one of ebb's ports to its Service and workload, and says whether and how a connection can go there.

use super::observed::{ServiceObject, ServicePort};
use super::ports::Port;
use super::table::Table;
use super::workload::Workload;
use crate::api::Name;
use crate::base::Key;
use crate::context::Context;
use crate::election::cut_off;
use crate::policy::Settings;
use crate::routing::{Route, Via};
use crate::sources::arrival::Start;
use crate::sources::pods::START_PATIENCE;
use crate::{Cause, Client, Reason, Screening, Time};
use std::collections::BTreeMap;
use std::time::Duration;

/// With `ebb/idle-connections: close`, a connection stops counting as use after this long without a byte.
const SILENT_AFTER: Duration = Duration::from_secs(1);

/// Where one of ebb's ports leads.
pub(super) struct Way<'a> {
    pub(super) service_name: &'a Name,
    pub(super) service: &'a ServiceObject,
    pub(super) port: &'a ServicePort,
    pub(super) workload_key: Key,
    pub(super) workload: &'a Workload,
}

impl<'a> Way<'a> {
    pub(super) fn of(table: &'a Table, port: &Port) -> Option<Self> {
        let owner = port.owner.as_ref()?;
        let service = table.services.get(owner.service)?;
        let object = service.object.as_ref()?;
        let workload_key = service.workload?;
        Some(Self {
            service_name: &service.name.name,
            service: object,
            port: object.port(&owner.port_name)?,
            workload_key,
            workload: table.workloads.get(workload_key)?,
        })
    }

    /// Brings the port's endpoints up to date, and says how they may be reached now.
    pub(super) fn route(&self, cx: &Context, port: &mut Port, is_internal: bool) -> Option<Route> {
        let Self { service, workload, .. } = *self;
        if std::mem::replace(&mut port.revision, workload.revision) != workload.revision {
            let selected =
                workload.pod_details().filter(|pod| pod.is_selected_by(&service.selector));
            let numbers =
                BTreeMap::from_iter(selected.map(|pod| (&pod.uid, pod.port(&self.port.target))));
            port.backend.endpoints.follow(&workload.endpoints, |uid| *numbers.get(uid)?);
        }
        Some(Route {
            via: Via::Pods(workload.pod_filter(cx, is_internal)?),
            h2c: false,
            pods_of_other_protocol: Vec::new(),
            has_token: false,
            response_timeout: Duration::MAX,
            silent_after: self.settings(cx).closes_idle_connections().then_some(SILENT_AFTER),
        })
    }

    fn settings<'b>(&'b self, cx: &'b Context) -> Settings<'b> {
        let Self { service, workload, .. } = self;
        let of_workload = workload.object.as_ref().and_then(|it| it.annotations.as_deref());
        let of_service =
            cx.defaults.settings(&workload.name.namespace, service.annotations.as_deref());
        Settings { of_workload, ..of_service }
    }

    pub(super) fn start(&self, cx: &Context) -> Start<'a> {
        let Self { workload, .. } = *self;
        let takes_requests = workload.has_ready_pod() && workload.pod_filter(cx, false).is_some();
        let ready_since = if takes_requests { workload.pods.all_ready_since() } else { None };
        Start {
            name: self.service_name,
            workload: &workload.name,
            stage: workload.stage(cx.env.now),
            ready_for: ready_since.map(|since| cx.env.now - since),
            timeout: self.service.settings.start_timeout,
        }
    }

    /// Why there is no point in waiting.
    pub(super) fn hopeless(&self, cx: &Context, port: &Port) -> Option<Cause> {
        let workload = self.workload;
        let now = cx.env.now;
        if cx.cut_off && !workload.has_ready_pod() {
            Some(cut_off())
        } else if workload.replicas() == 0 {
            workload.switched_off().or_else(|| workload.writer.standing_refusal(now).cloned())
        } else if workload.pods.have_all_failed() {
            workload.diagnosis().lasting_fault(now)
        } else {
            let lacks_the_port =
                self.has_started(now) && port.backend.endpoints.ready().next().is_none();
            lacks_the_port.then(|| self.not_listening())
        }
    }

    /// Whether every pod has refused connections on this port for some time, long after its start.
    pub(super) fn is_dead(&self, now: Time, port: &Port) -> bool {
        let mut refusing_since = port.backend.endpoints.ready().map(|pod| pod.refusing_since());
        self.has_started(now)
            && refusing_since.all(|since| since.is_some_and(|since| now - since >= START_PATIENCE))
    }

    /// A pod with no readiness probe is ready before it listens, so it is given its whole start time-out.
    fn has_started(&self, now: Time) -> bool {
        let ready_since = self.workload.pods.all_ready_since();
        self.workload.has_ready_pod()
            && ready_since.is_some_and(|since| now - since >= self.service.settings.start_timeout)
    }

    pub(super) fn not_listening(&self) -> Cause {
        let message = format!(
            "no pod of {} accepts connections for port {}",
            self.workload.name.name, self.port.number
        );
        Cause::new(Reason::NotListening, message)
    }
}

/// Applies the rules of the Service to which the port leads.
pub(super) fn screen(
    cx: &Context,
    table: &Table,
    port: Option<&Port>,
    client: &Client,
) -> Screening {
    let way = port.and_then(|port| Way::of(table, port));
    way.map_or(Screening::Ordinary, |way| way.settings(cx).screen(client, true))
}
