//! The source for the Deployments and StatefulSets behind Services that are labelled `ebb/sleep`.
//!
//! ebb puts itself into the path of such a Service. It listens on a [port](ports) of its own for each
//! of the Service's ports, writes an EndpointSlice that leads there, and adds a key to the Service's
//! selector that no pod has. Every connection then passes through ebb, which counts it as use of the
//! [workload] and [relays](connections) it to a pod. When the label goes, ebb wakes the workload and
//! takes those steps back. [`path`] has both sequences.
//!
//! As in any controller, an input only marks Services and workloads as dirty, and
//! [`Services::reconcile`] then brings them up to date.

mod connections;
mod contest;
mod deadlines;
mod faults;
mod followers;
mod front;
mod named;
mod observed;
mod path;
mod ports;
mod reconcile;
mod refusal;
mod relays;
mod report;
mod scaling;
mod settings;
mod state;
mod table;
mod view;
mod way;
mod workload;
mod writes;

use connections::Connections;
use followers::Coordination;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use ports::Ports;
use reconcile::Reconciler;
pub(super) use settings::BYPASS_POLICY;
pub(crate) use settings::reads_annotation;
use table::Table;
use workload::Demand;
use writes::Writes;

use crate::api::{Name, ObjectName};
use crate::base::{Env, Timer};
use crate::context::Context;
use crate::election::Role;
use crate::kube::{Event, Freshness, Kube, Priority};
use crate::namespaces::{Scope, Survey};
use crate::savings::Savings;
use crate::sources::named::{NamedService, NamedWay};
use crate::sources::pauses::Pausable;
use crate::{
    Answer, Call, CallId, Cause, Client, FollowerReport, LeaderReply, Reason, Screening,
    ServicesConfig, ServicesReply, Time,
};

/// All Services and their workloads. It passes each input to the part that owns the state concerned.
pub(crate) struct Services {
    /// If Services are off, this names no namespace.
    config: ServicesConfig,
    table: Table,
    ports: Ports,
    connections: Connections,
    coordination: Coordination,
    writes: Writes,
    stage: Stage,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    /// The first lists have yet to arrive, and nothing is decided without them.
    Listing,
    Serving,
    /// The process is stopping, and clients may still be sent to it.
    Draining,
    /// No client is sent to it any more, so it has closed its ports.
    Closed,
}

impl Services {
    pub(crate) fn new(env: &mut Env, kube: &mut Kube, config: Option<&ServicesConfig>) -> Self {
        let off = || ServicesConfig { namespaces: Some([].into()), ..ServicesConfig::default() };
        let config = config.cloned().unwrap_or_else(off);
        view::watch_named(env, kube, &config);
        Self {
            table: Table::default(),
            ports: Ports::new(&config),
            connections: Connections::new(&config),
            coordination: Coordination::new(&config),
            writes: Writes::default(),
            stage: Stage::Listing,
            config,
        }
    }

    /// A namespace that cannot be listed must not take the others, or the functions, out of service.
    pub(crate) fn readiness(&self, cx: &Context) -> Result<(), Cause> {
        if view::is_listing(cx, &self.config) {
            return Err(Cause::still_listing());
        }
        match view::error_everywhere(cx, &self.config) {
            Some(error) if !cx.config.has_functions() => {
                Err(Cause::new(Reason::Unavailable, error))
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn has_call(&self, id: CallId) -> bool {
        self.connections.contains(id)
    }

    /// Handles a call about Services. The machine gives it no other.
    pub(crate) fn on_call(
        &mut self,
        cx: &mut Context,
        id: CallId,
        call: Call,
    ) -> Result<(), Cause> {
        if cx.config.services.is_none() {
            return Err(Cause::new(Reason::BadCall, "Services are off; start ebb with --services"));
        }
        let Self { config, table, ports, connections, coordination, .. } = self;
        let answer = match call {
            Call::Connect { port, client, trace } => {
                let parts = (table, ports, &mut coordination.pauses);
                return connections.add(cx, parts, id, port, client, trace);
            }
            Call::Reroute => return connections.on_refused(cx, table, ports, id),
            Call::Resume => connections.resume(cx, table, id).map(|()| Answer::Done)?,
            Call::DescribeService(name) => report::describe(cx, config, table, &name)?,
            Call::WakeService(name) => {
                let workload =
                    table.change_workload(report::workload_to_scale(cx, config, table, &name)?);
                workload.scaler.on_new_client();
                cx.env.note_use(&workload.name);
                workload.on_demand(&mut cx.env, Demand::Command, None);
                report::describe(cx, config, table, &name)?
            }
            Call::SleepService(name) => {
                let workload =
                    table.change_workload(report::workload_to_scale(cx, config, table, &name)?);
                if !workload.front.is_managed {
                    return Err(Cause::new(
                        Reason::Conflict,
                        format!("ebb does not manage Service {name}"),
                    ));
                }
                workload.directives.ask_to_sleep(cx, &workload.name, &mut workload.scaler)?;
                report::describe(cx, config, table, &name)?
            }
            Call::ListWorkers { namespace, after, limit } => {
                report::list_workers(cx, config, table, (namespace, after, limit))?
            }
            Call::ListServices { namespace, after, limit } => {
                report::list(cx, config, table, (namespace, after, limit))?
            }
            _ => return Ok(()),
        };
        cx.env.answer(id, answer);
        Ok(())
    }

    pub(crate) fn screen(&self, cx: &Context, port: u16, client: &Client) -> Screening {
        way::screen(cx, &self.table, self.ports.get(port), client)
    }

    /// How sure ebb is that it knows of every workload of this source in the namespace.
    pub(crate) fn freshness(&self, cx: &Context, namespace: &str) -> Freshness {
        match self.stage {
            _ if !cx.watches_services(namespace) => Freshness::Current,
            Stage::Listing => Freshness::Unlisted,
            _ => view::View::of(cx, namespace).whole,
        }
    }

    /// Has the workload of this name reconciled, if it belongs to this source.
    pub(crate) fn reconsider(&mut self, workload: &ObjectName) {
        self.table.key_of(workload).into_iter().for_each(|key| self.table.mark_workload(key));
    }

    pub(crate) fn reconsider_namespace(&mut self, namespace: &Name) {
        self.table.mark_workloads_in(namespace);
    }

    /// A followed namespace has joined, is leaving or has left.
    pub(crate) fn on_scope_change(
        &mut self,
        cx: &mut Context,
        namespace: &Name,
        before: Scope,
        after: Scope,
    ) {
        match (before.watches_services, after.watches_services) {
            (false, true) => view::watch(&mut cx.env, &mut cx.kube, namespace),
            (true, false) => view::unwatch(&mut cx.env, &mut cx.kube, namespace),
            _ => {}
        }
        self.table.set_leaving(namespace, after.watches_services && !after.is_member);
    }

    pub(crate) fn on_claim_change(&mut self, namespace: &Name) {
        self.table.mark_all_in(namespace);
    }

    /// A namespace that is leaving, and in which something has changed.
    pub(crate) fn poll_namespace_to_survey(&mut self) -> Option<Name> {
        self.table.poll_changed_leaving()
    }

    pub(crate) fn survey(&self, cx: &Context, namespace: &Name) -> Survey {
        Survey {
            is_current: view::View::of_watches(cx, namespace).whole == Freshness::Current,
            has_traces: self.table.has_traces_in(namespace),
            has_waiting_requests: self.table.has_waiting_requests_in(namespace),
        }
    }

    pub(crate) fn on_clock_change(&mut self) {
        for key in self.table.workload_keys() {
            if self.table.workloads[key].directives.depends_on_the_clock() {
                self.table.mark_workload(key);
            }
        }
    }

    /// Decides afresh which connections are use. The workloads `used` have had a use that was put off.
    pub(crate) fn on_origins_changed(&mut self, cx: &mut Context, used: &[ObjectName]) {
        let mut keys = self.connections.reconsider_origins(cx, &mut self.table);
        keys.extend(used.iter().filter_map(|name| self.table.key_of(name)));
        for key in keys {
            self.coordination.pauses.note_use(cx, &self.table.workloads[key].name);
            if cx.role.writes() {
                self.table.on_reported_use(&mut cx.env, key);
            }
        }
    }

    /// Another source's workload asks for a Service of its name, or with `None` no longer does.
    pub(crate) fn on_named_service(&mut self, name: ObjectName, asked: Option<NamedService>) {
        let key = self.table.find_or_add_service(name);
        self.table.change_service(key).set_asked(asked);
    }

    /// The workloads that ebb manages there, each with whether it has a connection open.
    pub(crate) fn workloads_in(
        &self,
        namespace: &Name,
    ) -> impl Iterator<Item = (ObjectName, bool)> {
        let after = self.table.workloads_after(Some(ObjectName::new(namespace.clone(), "")));
        let managed =
            after.take_while(|it| it.name.namespace == *namespace).filter(|it| it.front.is_managed);
        managed.map(|it| (it.name.clone(), it.open > 0))
    }

    pub(crate) fn services_in_front_of(&self, workload: &ObjectName) -> Vec<Name> {
        let keys = self
            .table
            .key_of(workload)
            .into_iter()
            .flat_map(|key| &self.table.workloads[key].selected_by);
        keys.filter_map(|&key| Some(self.table.services.get(key)?.name.name.clone())).collect()
    }

    /// Does what `ebb sleep` would. This returns true if the workload has pods, and may give them up.
    pub(crate) fn ask_to_sleep(&mut self, cx: &mut Context, name: &ObjectName) -> bool {
        self.table.key_of(name).is_some_and(|key| {
            let workload = self.table.change_workload(key);
            workload.replicas() > 0
                && workload.directives.ask_to_sleep(cx, name, &mut workload.scaler).is_ok()
        })
    }

    /// Where the port leads, if it belongs to such a Service.
    pub(crate) fn named_way(&self, port: u16) -> Option<NamedWay> {
        let owner = self.ports.owner_of(port)?;
        let service = self.table.services.get(owner.service)?;
        let object = service.object.as_ref()?;
        let uid = object.owner.clone()?;
        let IntOrString::Int(target) = object.port(&owner.port_name)?.target else { return None };
        Some(NamedWay { workload: service.name.clone(), uid, target: target.try_into().ok()? })
    }

    /// The workloads that sort after `start`, each with what its sleeps have saved.
    pub(crate) fn savings_after(
        &self,
        start: Option<ObjectName>,
    ) -> impl Iterator<Item = (&ObjectName, &Savings)> {
        self.table.workloads_after(start).map(|workload| (&workload.name, &workload.savings))
    }

    pub(crate) fn hang_up(&mut self, cx: &mut Context, id: CallId) {
        if let Some(workload) = self.connections.finish(cx, &mut self.table, &mut self.ports, id) {
            self.coordination.pauses.note_use(cx, &self.table.workloads[workload].name);
        }
    }

    pub(crate) fn on_silence(&mut self, cx: &mut Context, id: CallId) {
        if let Some(workload) =
            self.connections.on_silence(cx, &mut self.table, &mut self.ports, id)
        {
            self.coordination.pauses.note_use(cx, &self.table.workloads[workload].name);
        }
    }

    pub(crate) fn on_connected(&mut self, id: CallId) {
        self.connections.on_connected(&mut self.table, &mut self.ports, id);
    }

    pub(crate) fn on_listening(&mut self, cx: &mut Context, port: u16, error: Option<String>) {
        if let Some(service) = self.ports.on_listening(&mut cx.env, port, error) {
            self.table.mark_service(service);
        }
    }

    pub(crate) fn on_event(&mut self, cx: &mut Context, event: &Event) {
        match event {
            Event::Unfiltered(kind, name, object) => {
                self.table.observe(cx, &mut self.ports, (*kind, name), object.as_ref())
            }
            Event::Finished(id, outcome) => {
                self.writes.on_outcome(cx, &mut self.table, &mut self.ports, *id, outcome)
            }
            Event::FreshnessChanged(_) => {
                if self.stage == Stage::Listing && !view::is_listing(cx, &self.config) {
                    self.stage = Stage::Serving;
                    self.ports.on_listed(cx.env.now);
                    self.table.end_first_look();
                }
                if self.ports.unsure_since.is_some()
                    && view::unsure_of_ports(cx, &self.config).is_none()
                {
                    self.ports.unsure_since = None;
                }
                self.table.unpark();
            }
            Event::Changed(..) | Event::Gone(..) | Event::Discovered(_) | Event::Leased(..) => {}
        }
    }

    pub(crate) fn on_timer(&mut self, cx: &mut Context, timer: Timer) {
        match timer {
            Timer::Service(key) => self.table.mark_service(key),
            Timer::ServiceWorkload(key) => self.table.mark_workload(key),
            Timer::ServicePort(port) => self.ports.mark(port),
            Timer::ServicePauses => self.coordination.pauses.recheck(&mut cx.env, &mut self.table),
            Timer::ServiceRelays => {
                self.coordination.drop_silent_relays(&mut cx.env, &mut self.table)
            }
            Timer::Request(id) => {
                self.connections.time_out(cx, &mut self.table, &mut self.ports, id)
            }
            _ => {}
        }
    }

    pub(crate) fn on_freeze(&mut self, env: &mut Env) {
        self.coordination.relays.doubt(env);
    }

    /// Brings the dirty Services and workloads up to date, and queues the requests that they need.
    pub(crate) fn reconcile(&mut self, cx: &mut Context) {
        if self.stage == Stage::Listing {
            return;
        }
        self.reconciler().run(cx);
        if self.stage == Stage::Draining {
            self.close_if_unlisted(cx);
        }
    }

    /// Sends what the budget allows, most urgent first, down to the priority `lowest`.
    pub(crate) fn send_requests(&mut self, cx: &mut Context, lowest: Priority) {
        let lowest = if self.stage == Stage::Serving { lowest } else { Priority::Lookup };
        while let Some((job, priority)) = self.writes.pop_due(cx, lowest) {
            self.reconciler().send(cx, job, priority);
        }
    }

    pub(crate) fn drain(&mut self) {
        self.stage = Stage::Draining;
    }

    pub(crate) fn is_drained(&self) -> bool {
        self.stage == Stage::Closed
            && !self.connections.is_any_open()
            && !self.has_requests_in_flight()
    }

    /// Whether any request to the API server has yet to end.
    pub(crate) fn has_requests_in_flight(&self) -> bool {
        self.writes.is_any_in_flight()
    }

    pub(crate) fn fail_waiting_connections(&mut self, cx: &mut Context, cause: &Cause) {
        self.connections.fail_all_waiting(cx, &mut self.table, &mut self.ports, cause);
    }

    /// Something has changed that may let waiting connections go on, or make them fail.
    pub(crate) fn reconsider_connections(&mut self) {
        self.connections.all_workloads().into_iter().for_each(|key| self.table.mark_workload(key));
    }

    /// Follows a change of `cx.role`.
    pub(crate) fn on_role_change(&mut self, cx: &mut Context, before: Role) {
        self.coordination.on_role_change(cx, &mut self.table, before);
        self.writes.drop_unsent();
    }

    pub(crate) fn on_follower_report(
        &mut self,
        cx: &mut Context,
        report: &FollowerReport,
    ) -> Option<Box<ServicesReply>> {
        self.coordination.on_report(&mut cx.env, &mut self.table, report).map(Box::new)
    }

    pub(crate) fn is_report_urgent(&self) -> bool {
        self.coordination.pauses.is_report_urgent()
    }

    pub(crate) fn add_to_report(
        &mut self,
        mut report: FollowerReport,
        is_cut_off: bool,
    ) -> FollowerReport {
        if !self.config.addresses.is_empty() {
            let is_serving =
                self.stage == Stage::Serving && !is_cut_off && !self.ports.has_failed();
            let busy = self.connections.workloads();
            self.coordination.add_to_report(
                &mut report,
                (&self.table, &self.ports),
                &busy,
                is_serving,
            );
        }
        report
    }

    pub(crate) fn on_report_lost(&mut self, report: &FollowerReport) {
        if let Some(report) = &report.services {
            self.coordination.pauses.on_report_lost(&self.table, &report.used);
        }
    }

    pub(crate) fn on_leader_reply(&mut self, reply: LeaderReply) {
        self.coordination.on_reply(&mut self.table, reply.services.map(|it| *it));
    }

    pub(crate) fn resume_all(&mut self) {
        self.coordination.pauses.resume_all(&mut self.table);
    }

    fn reconciler(&mut self) -> Reconciler<'_> {
        let Self { config, table, ports, connections, coordination, writes, .. } = self;
        Reconciler { config, table, ports, connections, coordination, writes }
    }

    /// A replica that is stopping goes on serving until no EndpointSlice lists it, and kube-proxy has
    /// caught up with that. A lone process has nobody to take it off them.
    fn close_if_unlisted(&mut self, cx: &mut Context) {
        let unlisted_at = self.coordination.unlisted_at();
        if cx.role == Role::Standalone || unlisted_at <= cx.env.now {
            self.stage = Stage::Closed;
            self.ports.close_all(&mut cx.env);
        } else {
            cx.env
                .timers
                .set(Timer::ServiceDrain, Some(unlisted_at).filter(|&at| at != Time::NEVER));
        }
    }
}
