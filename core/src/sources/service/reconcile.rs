//! Brings the dirty Services and workloads up to date. First each Service finds its workload and its
//! ports. Then each workload draws its conclusions from its Services. Last, each Service chooses its next
//! step, which can depend on the state of its workload.

use std::time::Duration;

use super::connections::Connections;
use super::deadlines::{Deadlines, track};
use super::followers::Coordination;
use super::path::{self, Planner};
use super::ports::Ports;
use super::refusal::{refusal, workload_of};
use super::table::Table;
use super::view::{self, View};
use super::workload::Demand;
use super::writes::{Job, Writes};
use super::{front, named, scaling};
use crate::api::Kind;
use crate::base::{Key, Timer};
use crate::context::Context;
use crate::kube::{EventBody, Subject};
use crate::kube::{Freshness, Priority};
use crate::sources::directives::MISCONFIGURED;
use crate::sources::pauses::Needs;
use crate::{Cause, Notice, Reason, ServicePorts, ServicesConfig};

/// How often a Service for which no port was free asks again.
const PORTS_RETRY: Duration = Duration::from_secs(60);

/// A namespace whose EndpointSlices cannot be read may use any port. But it may also have been deleted,
/// with ebb's role in it, and must not keep the other namespaces from getting ports for ever.
const UNREADABLE_PATIENCE: Duration = Duration::from_secs(5 * 60);

pub(super) struct Reconciler<'a> {
    pub(super) config: &'a ServicesConfig,
    pub(super) table: &'a mut Table,
    pub(super) ports: &'a mut Ports,
    pub(super) connections: &'a mut Connections,
    pub(super) coordination: &'a mut Coordination,
    pub(super) writes: &'a mut Writes,
}

impl Reconciler<'_> {
    pub(super) fn run(&mut self, cx: &mut Context) {
        for service in self.ports.assign_owners(cx.env.now) {
            self.table.mark_service(service);
        }
        loop {
            let dirty = self.table.take_dirty();
            if dirty.services.is_empty() && dirty.workloads.is_empty() {
                return self.ports.update_listeners(&mut cx.env);
            }
            let reviewed = Vec::from_iter(
                dirty
                    .services
                    .into_iter()
                    .filter_map(|key| Some((key, self.review_service(cx, key)?))),
            );
            dirty.workloads.into_iter().for_each(|key| self.reconcile_workload(cx, key));
            reviewed.into_iter().for_each(|(key, deadlines)| self.plan_service(cx, key, deadlines));
        }
    }

    /// Sends the job's next request, if that is still at least as urgent as when the job was queued.
    pub(super) fn send(&mut self, cx: &mut Context, job: Job, queued_at: Priority) {
        let deadlines = &mut Deadlines::new(cx.env.now);
        match job {
            Job::Event => return self.writes.send_event(cx),
            Job::Service(key) if self.table.services.get(key).is_some() => {
                if let Some((step, _)) =
                    self.planner(cx, key).next_step(deadlines).filter(|it| it.1 <= queued_at)
                {
                    self.writes.send_for_service(cx, &mut self.table.services[key], step);
                }
                self.table.mark_service(key);
            }
            Job::Workload(key) if self.table.workloads.get(key).is_some() => {
                let workload = self.table.change_workload(key);
                let view = View::of(cx, &workload.name.namespace);
                if let Some((step, _)) =
                    workload.next_step(cx, view, deadlines).filter(|it| it.1 <= queued_at)
                {
                    self.writes.send_for_workload(cx, key, workload, step);
                }
            }
            Job::Service(_) | Job::Workload(_) => {}
        }
        self.run(cx);
    }

    /// This returns `None` if the Service's namespace has yet to be listed. In one that is no longer
    /// watched every object is gone, and what ebb has kept of it is forgotten in the usual way.
    fn review_service(&mut self, cx: &mut Context, key: Key) -> Option<Deadlines> {
        let now = cx.env.now;
        let service = &self.table.services[key];
        let view = View::of(cx, &service.name.namespace);
        let knows_all = view.whole == Freshness::Current
            && named::are_owners_known(cx, &service.name.namespace);
        if view.essential == Freshness::Unlisted
            || (view.whole < Freshness::Current && service.concerns_ebb())
            || ((service.named.is_some() || service.is_ebbs()) && !knows_all)
        {
            self.table.parked.services.insert(key);
        }
        if view.essential == Freshness::Unlisted
            && cx.watches_services(&self.table.services[key].name.namespace)
        {
            return None;
        }
        let service = &self.table.services[key];
        let workload = workload_of(self.table, service);
        let refusal =
            if service.is_labelled() { refusal(self.table, self.config, service) } else { None };
        let expects_pods = workload
            .map(|key| &self.table.workloads[key])
            .is_some_and(|it| it.switched_off().is_none());
        let refusal_of_name = named::refusal(cx, &self.table.neighbours, service);
        let service = &mut self.table.services[key];
        if let Some(named) = &mut service.named {
            named.refusal = refusal_of_name;
        }
        service.workload = workload;
        service.refusal = refusal;
        let mut deadlines = Deadlines::new(now);
        self.check_room_for_ports(cx, key, &mut deadlines);
        let service = &mut self.table.services[key];
        path::update(service, now, expects_pods);
        let is_listed = service
            .own_slices
            .iter()
            .any(|slice| self.config.addresses.iter().any(|it| slice.addresses.contains(it)));
        self.coordination.set_listed(now, key, is_listed);
        let needs_ebb = path::needs_ebb(service, self.config, &mut deadlines);
        let ports =
            if needs_ebb { self.ports_for(cx, key, &mut deadlines) } else { ServicePorts::new() };
        self.table.services[key].set_ports(self.ports, ports);
        Some(deadlines)
    }

    fn check_room_for_ports(&mut self, cx: &Context, key: Key, deadlines: &mut Deadlines) {
        let service = &mut self.table.services[key];
        if !cx.role.writes() || !(service.is_managed() || service.is_ebbs()) {
            return;
        }
        if service.missing_from(&service.usable_ports(self.ports, true)).len() > self.ports.free() {
            let range = &self.config.ports;
            let message = format!(
                "too few of ebb's {} ports are free; widen --service-ports, or wait ten minutes for those of the Services that it has given back",
                range.len()
            );
            service.refusal = Some(Cause::new(Reason::Unsuitable, message));
            deadlines.wake_at(Some(cx.env.now + PORTS_RETRY));
        }
    }

    /// The ports that the Service can keep and, on the leader, new ones for the rest.
    fn ports_for(&mut self, cx: &mut Context, key: Key, deadlines: &mut Deadlines) -> ServicePorts {
        let service = &self.table.services[key];
        let mut ports = service.usable_ports(self.ports, cx.role.writes());
        let missing = service.missing_from(&ports);
        if missing.is_empty()
            || !cx.role.writes()
            || !deadlines.has_passed(self.ports.allocates_from)
        {
            return ports;
        }
        if cx.namespaces.lacks_claim(&service.name.namespace) {
            return ports;
        }
        // With the key in its selector it has no endpoints without ebb, whatever a stale view might say against it.
        let view = View::of(cx, &service.name.namespace);
        let may_be_refused = view.whole < Freshness::Current && !service.has_key();
        let is_unsure = view::unsure_of_ports(cx, self.config).is_some();
        track(&mut self.ports.unsure_since, cx.env.now, is_unsure);
        let has_waited = view.essential == Freshness::Current
            && deadlines.has_lasted(self.ports.unsure_since, UNREADABLE_PATIENCE);
        if may_be_refused || (is_unsure && !has_waited) {
            self.table.parked.services.insert(key);
            return ports;
        }
        for name in missing {
            match service.allocate(&mut cx.env, self.ports, name) {
                Some((name, port)) => _ = ports.insert(name, port),
                None => deadlines.wake_at(Some(cx.env.now + PORTS_RETRY)),
            }
        }
        ports
    }

    fn reconcile_workload(&mut self, cx: &mut Context, key: Key) {
        let now = cx.env.now;
        let (front, wishes) = front::read(cx, self.table, key);
        let view = View::of(cx, &self.table.workloads[key].name.namespace);
        if view.essential == Freshness::Unlisted
            || (view.whole < Freshness::Current && front.is_managed)
            || wishes.is_incomplete()
        {
            self.table.parked.workloads.insert(key);
        }
        if view.essential == Freshness::Unlisted
            && cx.watches_services(&self.table.workloads[key].name.namespace)
        {
            return;
        }
        let mut deadlines = Deadlines::new(now);
        let revision = self.table.next_revision();
        let workload = &mut self.table.workloads[key];
        let was_managed = std::mem::replace(&mut workload.front, front).is_managed;
        workload.revision = revision;
        workload.directives.read(cx, &workload.name, wishes);
        // A connection that has moved here from another workload has not asked for this one yet.
        if cx.role.writes()
            && workload.open > 0
            && !workload.ports_with_waiting.is_empty()
            && !workload.scaler.is_awake()
        {
            workload.on_demand(&mut cx.env, Demand::Follower, None);
        }
        workload.reconcile(cx, self.config.proxy_lag, &mut deadlines);
        workload.is_reported |= was_managed;
        scaling::observe_load(cx, (self.table, self.ports), key, view);
        self.connections.reconcile(cx, self.table, self.ports, key, &mut deadlines);
        deadlines.wake_at(scaling::settle_load(cx, (self.table, self.ports), key));

        let workload = &mut self.table.workloads[key];
        let scaler = &workload.scaler;
        let needs = Needs {
            is_sleepy: scaler.is_going_to_sleep()
                || scaler.is_due_to_sleep(now, &workload.target()),
            has_waiting_requests: workload.waiting > 0,
            replicas: workload.replicas(),
        };
        self.coordination.pauses.reconcile(cx, key, &mut workload.pause, &needs);
        workload.tell_group(cx, &mut deadlines);
        let step =
            if cx.role.writes() { workload.next_step(cx, view, &mut deadlines) } else { None };
        let priority = workload.writer.schedule(step.map(|(_, priority)| priority), &mut deadlines);
        self.writes.schedule(Job::Workload(key), priority);
        self.report_workload(cx, key);
        cx.env.timers.set(Timer::ServiceWorkload(key), deadlines.next);
        if self.table.workloads[key].can_be_forgotten() && !self.connections.leads_to(key) {
            cx.concurrency.forget(&self.table.workloads[key].name);
            self.table.remove_workload(&mut cx.env, key);
        }
    }

    fn report_workload(&mut self, cx: &mut Context, key: Key) {
        self.report_mistakes(cx, key);
        let workload = &mut self.table.workloads[key];
        if cx.role.writes() {
            let cause = workload.present_fault(cx.env.now);
            // A pod that was late before this leader came counts as a fault only once it has watched that for a while.
            let is_undecided = workload.fault.is_inherited
                && cause.is_none()
                && workload.diagnosis().delay().is_some();
            if let Some(object) = workload.object.as_ref().filter(|_| !is_undecided) {
                let subject = Subject { kind: object.kind, name: &object.name, uid: &object.uid };
                workload.fault.update(&mut cx.env, self.writes, (&workload.name, subject), cause);
            }
        }
        let replicas = if workload.front.is_managed { workload.replicas() } else { 0 };
        if std::mem::replace(&mut workload.reported_replicas, replicas) != replicas {
            cx.env.report(Notice::Replicas { function: workload.name.clone(), replicas });
        }
        // This is the last word on a workload, so that its metrics can be dropped then.
        workload.is_reported |= workload.is_waking();
        if !workload.front.is_managed
            && !workload.is_waking()
            && std::mem::take(&mut workload.is_reported)
        {
            cx.env.report(Notice::Forgot { function: workload.name.clone() });
        }
    }

    /// The Event goes to the Service, where the annotations stand, or else to the worker itself.
    fn report_mistakes(&mut self, cx: &mut Context, key: Key) {
        let workload = &mut self.table.workloads[key];
        let Some(message) = workload.directives.report_mistakes(cx, &workload.name) else { return };
        let services = workload.selected_by.iter().map(|&key| &self.table.services[key]);
        let of_service = services.filter(|it| it.is_managed()).find_map(|service| {
            let uid = &service.object.as_ref()?.uid;
            Some(Subject { kind: Kind::Service, name: &service.name, uid })
        });
        let of_workload = workload.object.as_ref().map(|it| Subject {
            kind: it.kind,
            name: &it.name,
            uid: &it.uid,
        });
        if let Some(subject) = of_service.or(of_workload) {
            self.writes.queue_event(&cx.env, subject, EventBody::warning(MISCONFIGURED, &message));
        }
    }

    fn plan_service(&mut self, cx: &mut Context, key: Key, mut deadlines: Deadlines) {
        let planner = self.planner(cx, key);
        let step = if cx.role.writes() { planner.next_step(&mut deadlines) } else { None };
        let awaits_a_follower = cx.role.writes() && planner.awaits_a_follower();
        self.coordination.set_unconfirmed(key, awaits_a_follower);
        let service = &mut self.table.services[key];
        service.keep_confirmations(|id| {
            self.coordination.relays.serving().any(|relay| relay.id == id)
        });
        let priority = service.writer.schedule(step.map(|(_, priority)| priority), &mut deadlines);
        self.writes.schedule(Job::Service(key), priority);
        if cx.role.writes() {
            let contest =
                if service.is_managed() { service.path.contest(cx.env.now) } else { None };
            let cause =
                service.refusal.clone().or_else(|| service.writer.refusal().cloned()).or(contest);
            let cause = cause.or_else(|| service.misplaced_label());
            let log_name = service.log_name();
            if let Some(object) = &service.object {
                let subject =
                    Subject { kind: Kind::Service, name: &service.name, uid: &object.uid };
                service.fault.update(&mut cx.env, self.writes, (&log_name, subject), cause);
            }
            if let Some(named) = service.named.as_deref_mut() {
                let subject =
                    Subject { kind: named.asked.kind, name: &service.name, uid: &named.asked.uid };
                let not_created =
                    if service.object.is_none() { service.writer.refusal() } else { None };
                let cause = named.refusal.as_ref().or(not_created).cloned();
                named.fault.update(&mut cx.env, self.writes, (&log_name, subject), cause);
            }
        }
        service.is_reported |= !service.own_slices.is_empty() || !service.ports.is_empty();
        if !service.concerns_ebb() && std::mem::take(&mut service.is_reported) {
            cx.env.report(Notice::Forgot { function: service.log_name() });
        }
        cx.env.timers.set(Timer::Service(key), deadlines.next);
        if service.can_be_forgotten() {
            self.table.remove_service(&mut cx.env, key);
        }
    }

    fn planner(&self, cx: &Context, key: Key) -> Planner<'_> {
        let service = &self.table.services[key];
        Planner {
            config: self.config,
            service,
            workload: service.workload.and_then(|key| self.table.workloads.get(key)),
            ports: self.ports,
            relays: &self.coordination.relays,
            view: View::of(cx, &service.name.namespace),
            are_owners_known: named::are_owners_known(cx, &service.name.namespace),
        }
    }
}
