//! The source for Fission's `Function` resource, of executor type `container`.
//!
//! For each Function it keeps a Service, a Deployment and an HPA, and it answers the calls that
//! Fission's routers make to an executor. It works as any controller does. An input marks the
//! workloads that it touches as dirty. At the end of the turn each dirty workload is reconciled
//! with the present state, and queues for the request to Kubernetes that it needs next.

mod callers;
mod direct_reads;
mod finalizers;
mod followers;
mod gateway;
mod identity;
mod job;
mod lease_index;
mod names;
mod objects;
mod observed;
mod packed;
mod pod_tasks;
mod queries;
mod reconcile;
mod router;
mod spec;
mod watches;
mod workload;
mod workloads;

use std::collections::BTreeMap;

use callers::Callers;
use direct_reads::DirectReads;
use finalizers::Finalizers;
use followers::Coordination;
use gateway::Gateway;
use job::Queue;
use names::Names;
pub(crate) use objects::{REVISIONS, is_own_annotation};
use pod_tasks::PodTasks;
pub(crate) use queries::readiness;
pub use router::{RouterError, RouterRequest};
pub(crate) use spec::FUNCTION_CONTAINER_MARK;
pub(crate) use watches::{watch, watches};
pub(crate) use workload::is_gateway_switch;
use workload::{StatusAccess, Write};
use workloads::Workloads;

use crate::api::{Kind, Name, Object, ObjectName, RequestId};
use crate::base::{Env, Key, Timer};
use crate::context::Context;
use crate::election::Role;
use crate::kube::{Event, Freshness, Kube};
use crate::namespaces::Namespaces;
use crate::savings::Savings;
use crate::sources::arrival::Arrival;
use crate::sources::named::{NamedService, NamedWay};
use crate::{
    Answer, Call, CallId, Cause, Client, Dialled, FollowerReport, LeaderReply, LeaseState, Reason,
    Screening, Time,
};

/// All functions. It passes each input to the part that owns the state concerned.
pub(crate) struct Functions {
    workloads: Workloads,
    callers: Callers,
    direct_reads: DirectReads,
    gateway: Gateway,
    names: Names,
    coordination: Coordination,
    pod_tasks: PodTasks,
    finalizers: Finalizers,
    queue: Queue,
    writes: BTreeMap<RequestId, (Key, Write)>,
    status: StatusAccess,
    is_draining: bool,
}

impl Functions {
    pub(crate) fn new(now: Time) -> Self {
        Self {
            workloads: Workloads::new(now),
            callers: Callers::default(),
            direct_reads: DirectReads::default(),
            gateway: Gateway::default(),
            names: Names::default(),
            coordination: Coordination::default(),
            pod_tasks: PodTasks::default(),
            finalizers: Finalizers::default(),
            queue: Queue::default(),
            writes: BTreeMap::new(),
            status: StatusAccess::default(),
            is_draining: false,
        }
    }

    /// Handles a call about functions. The machine gives it no other.
    pub(crate) fn on_call(&mut self, cx: &mut Context, id: CallId, call: Call) {
        let Self { workloads, callers, gateway, queue, .. } = self;
        let answer = match call {
            Call::Address { function, uid, trace } => {
                return callers.on_call(
                    cx,
                    workloads,
                    queue,
                    id,
                    callers::Question { function, uid, trace },
                );
            }
            Call::Forward { function, token, trace } => {
                let client = Client::default();
                return self.on_call(cx, id, Call::ForwardFrom { function, token, trace, client });
            }
            Call::ForwardFrom { function, token, trace, client } => {
                let admitted = Gateway::admit(cx, workloads, &function, token.as_deref());
                match admitted
                    .and_then(|key| self.add_request(cx, id, (key, None), client, trace.as_ref()))
                {
                    Ok(()) => return,
                    Err(cause) => Answer::Failed(cause),
                }
            }
            Call::Sleep(function) => queries::sleep(cx, workloads, &function),
            Call::Reroute => return gateway.on_refused(cx, workloads, id),
            Call::Tap(addresses) => queries::tap(cx, workloads, &addresses),
            Call::Describe(function) => queries::describe(cx, workloads, &function),
            Call::List { namespace, after, limit } => {
                queries::list(cx, workloads, namespace, after, limit)
            }
            _ => return,
        };
        cx.env.answer(id, answer);
    }

    /// Handles a connection to the Service of a function's own name. It needs no token, as the function's other Service does not.
    pub(crate) fn on_connection(
        &mut self,
        cx: &mut Context,
        id: CallId,
        NamedWay { workload: function, uid, target }: NamedWay,
        client: Client,
        trace: Option<&Name>,
    ) -> Result<(), Cause> {
        let is_granted = self.names.is_asked_by(&function, &uid) && !cx.config.gateway_via_service;
        let (Some(key), true) = (self.workloads.of_function(&function), is_granted) else {
            return Err(Cause::new(Reason::NotFound, "that port leads to no function"));
        };
        let is_main_port = self.workloads[key].resources.port == Some(target);
        self.add_request(cx, id, (key, (!is_main_port).then_some(target)), client, trace)
    }

    /// Well-known probes are use of a function, unless its rules say otherwise.
    pub(crate) fn screen(&self, cx: &Context, function: &ObjectName, client: &Client) -> Screening {
        let workload = self.workloads.of_function(function).map(|key| &self.workloads[key]);
        workload.map_or(Screening::Ordinary, |it| it.resources.settings(cx).screen(client, false))
    }

    /// How sure ebb is that it knows of every Function in the namespace.
    pub(crate) fn freshness(&self, cx: &Context, namespace: &str) -> Freshness {
        if cx.watches_functions(namespace) {
            cx.kube.freshness(Kind::Function, namespace)
        } else {
            Freshness::Current
        }
    }

    /// Has the function of this name reconciled, if there is one.
    pub(crate) fn reconsider(&mut self, function: &ObjectName) {
        self.workloads
            .of_function(function)
            .into_iter()
            .for_each(|key| self.workloads.mark_dirty(key));
    }

    /// The same for the function whose Deployment has this name, such as `deployment/web`.
    pub(crate) fn reconsider_deployment(&mut self, workload: &ObjectName) {
        let name = workload
            .name
            .strip_prefix("deployment/")
            .map(|it| ObjectName::new(workload.namespace.clone(), it));
        name.and_then(|name| self.workloads.of_objects(&name))
            .into_iter()
            .for_each(|key| self.workloads.mark_dirty(key));
    }

    pub(crate) fn reconsider_namespace(&mut self, namespace: &Name) {
        let after = self.workloads.functions_after(Some(ObjectName::new(namespace.clone(), "")));
        let names = after.map(|(name, _)| name.clone()).take_while(|it| it.namespace == *namespace);
        Vec::from_iter(names).iter().for_each(|name| self.reconsider(name));
    }

    /// The namespace has left. Its objects are delivered as gone, and nothing is decided on that.
    pub(crate) fn let_go(&mut self, cx: &mut Context, namespace: &Name) {
        watches::unwatch(cx, namespace);
        self.status.forget(namespace);
    }

    pub(crate) fn on_clock_change(&mut self, env: &mut Env) {
        for key in self.workloads.keys() {
            if self.workloads[key].directives.depends_on_the_clock() {
                env.timers.set(Timer::Workload(key), Some(env.now));
            }
        }
    }

    /// Decides afresh which requests are use. The functions `used` have had a use that was put off.
    pub(crate) fn on_origins_changed(&mut self, cx: &mut Context, used: &[ObjectName]) {
        let mut keys = self.gateway.reconsider_origins(cx, &mut self.workloads);
        keys.extend(used.iter().filter_map(|name| self.workloads.of_function(name)));
        for key in keys {
            self.coordination.pauses.note_use(cx, self.workloads[key].name());
            if cx.role.writes() {
                self.workloads.on_demand(&mut cx.env, key, None);
            }
        }
    }

    /// A Function that has begun or ceased to ask for a Service of its name, or asks for other ports.
    pub(crate) fn poll_named_service(&mut self) -> Option<(ObjectName, Option<NamedService>)> {
        self.names.poll_change()
    }

    /// The functions that sort after `start`, each with what its sleeps have saved.
    pub(crate) fn savings_after(
        &self,
        start: Option<ObjectName>,
    ) -> impl Iterator<Item = (&ObjectName, &Savings)> {
        self.workloads.functions_after(start).map(|(name, workload)| (name, &workload.savings))
    }

    pub(crate) fn hang_up(&mut self, cx: &mut Context, id: CallId) {
        self.callers.withdraw(&mut cx.env, &mut self.workloads, id);
        self.finish_request(cx, id);
    }

    pub(crate) fn on_connected(&mut self, id: CallId) {
        self.gateway.on_connected(&mut self.workloads, id);
    }

    pub(crate) fn on_dialled(&mut self, cx: &Context, id: RequestId, outcome: Dialled) {
        self.pod_tasks.on_dialled(cx, &mut self.workloads, id, outcome);
    }

    pub(crate) fn on_event(&mut self, cx: &mut Context, event: &Event) {
        match event {
            Event::Changed(kind, object) => self.observe(cx, *kind, &object.name(), Some(object)),
            Event::Gone(kind, name) => self.observe(cx, *kind, name, None),
            Event::Finished(id, outcome) => self.on_outcome(cx, *id, outcome),
            Event::FreshnessChanged(_) => self.workloads.unpark(&mut cx.env),
            Event::Unfiltered(..) | Event::Discovered(_) | Event::Leased(..) => {}
        }
    }

    pub(crate) fn on_timer(&mut self, cx: &mut Context, timer: Timer) {
        match timer {
            Timer::Workload(key) => self.workloads.mark_dirty(key),
            Timer::Caller(id) => self.callers.time_out(cx, &mut self.workloads, id),
            Timer::Request(id) if self.gateway.requests.is_in_flight(id) => {
                self.gateway.retry(cx, &mut self.workloads, id)
            }
            Timer::Request(id) => {
                if let Some(answer) = self.gateway.answer_at_time_out(cx, &self.workloads, id) {
                    self.finish_request(cx, id);
                    cx.env.answer(id, answer);
                }
            }
            Timer::Pauses => self.coordination.pauses.recheck(&mut cx.env, &mut self.workloads),
            Timer::Finalizers => self.finalizers.queue_all(cx, &mut self.queue),
            Timer::PodEvents => self.pod_tasks.queue_event_read(&mut cx.env, &mut self.queue),
            _ => {}
        }
    }

    /// From now on, ebb sends only the requests that a caller is waiting for.
    pub(crate) fn drain(&mut self) {
        self.is_draining = true;
    }

    pub(crate) fn is_drained(&self) -> bool {
        self.callers.is_empty()
            && self.gateway.requests.is_empty()
            && !self.has_requests_in_flight()
            && self.next_priority().is_none()
    }

    /// Whether any request to the API server has yet to end.
    pub(crate) fn has_requests_in_flight(&self) -> bool {
        !self.writes.is_empty()
            || self.callers.has_lookups_in_flight()
            || self.direct_reads.has_requests_in_flight()
            || self.finalizers.has_requests_in_flight()
            || self.pod_tasks.has_requests_in_flight()
    }

    pub(crate) fn fail_callers(&mut self, cx: &mut Context, cause: &Cause) {
        self.callers.fail_all(&mut cx.env, &mut self.workloads, cause);
    }

    /// Fails the gateway's requests that wait for a pod. Those in flight have had their answer.
    pub(crate) fn fail_waiting_requests(&mut self, cx: &mut Context, cause: &Cause) {
        for id in self.gateway.requests.all_waiting() {
            self.fail_request(cx, id, cause.clone());
        }
    }

    /// Something has changed that may let waiting requests go on, or make them fail.
    pub(crate) fn reconsider_requests(&mut self) {
        self.gateway
            .requests
            .workloads()
            .into_iter()
            .for_each(|key| self.workloads.mark_dirty(key));
    }

    /// A lease that a Function has just been seen to name, or that its last Function has ceased to name.
    pub(crate) fn poll_lease_to_check(&mut self) -> Option<Name> {
        self.workloads.leases.poll_to_check()
    }

    pub(crate) fn check_all_leases(&mut self) {
        self.workloads.leases.check_all();
    }

    pub(crate) fn set_lease_state(&mut self, cx: &mut Context, lease: &str, state: LeaseState) {
        self.workloads.set_lease_state(&mut cx.env, lease, state);
    }

    pub(crate) fn is_held_by(&self, lease: &str) -> bool {
        self.workloads.leases.holds_any(lease)
    }

    /// The Functions that name the lease, each with its UID.
    pub(crate) fn held_by(&self, lease: &str) -> impl Iterator<Item = (&ObjectName, &Name)> {
        let identities = self
            .workloads
            .leases
            .held_by(lease)
            .filter_map(|key| self.workloads[key].resources.identity.as_ref());
        identities.map(|identity| (&identity.function, &identity.uid))
    }

    pub(crate) fn lease_of(&self, function: &ObjectName) -> Option<Name> {
        self.workloads[self.workloads.of_function(function)?].resources.lease().map(Into::into)
    }

    /// Each comes with whether it has a request open.
    pub(crate) fn workloads_in(
        &self,
        namespace: &Name,
    ) -> impl Iterator<Item = (ObjectName, bool)> {
        let after = self.workloads.functions_after(Some(ObjectName::new(namespace.clone(), "")));
        after
            .take_while(|(name, _)| name.namespace == *namespace)
            .map(|(name, it)| (name.clone(), it.uses_in_flight() > 0))
    }

    /// Does what `ebb sleep` would. This returns true if the function has pods, and may give them up.
    pub(crate) fn ask_to_sleep(&mut self, cx: &mut Context, function: &ObjectName) -> bool {
        let has_pods = self
            .workloads
            .of_function(function)
            .is_some_and(|key| self.workloads[key].resources.replicas() > 0);
        has_pods && matches!(queries::sleep(cx, &mut self.workloads, function), Answer::Function(_))
    }

    /// Whether a Function names the lease, or one that ebb is about to see might. A namespace that ebb
    /// may not read can stay so for ever, and it must not keep every ended id from being used again.
    pub(crate) fn may_be_held_by(&self, kube: &Kube, namespaces: &Namespaces, lease: &str) -> bool {
        self.is_held_by(lease)
            || kube.is_catching_up(Kind::Function)
            || namespaces.is_catching_up(kube)
    }

    /// Follows a change of `cx.role`.
    pub(crate) fn on_role_change(&mut self, cx: &mut Context, before: Role) {
        self.coordination.on_role_change(cx, &mut self.workloads, before);
        self.queue = Queue::default();
        self.callers.drop_unsent_lookups();
        self.finalizers.queue_all(cx, &mut self.queue);
        self.pod_tasks.queue_event_read(&mut cx.env, &mut self.queue);
    }

    pub(crate) fn on_follower_report(
        &mut self,
        cx: &mut Context,
        report: &FollowerReport,
    ) -> LeaderReply {
        self.coordination.on_report(cx, &mut self.workloads, report)
    }

    pub(crate) fn is_report_urgent(&self) -> bool {
        self.coordination.pauses.is_report_urgent()
    }

    pub(crate) fn take_report(&mut self) -> FollowerReport {
        let mut in_use = self.gateway.requests.workloads();
        in_use.retain(|&key| self.workloads[key].open_uses() > 0);
        self.coordination.take_report(&self.workloads, in_use)
    }

    pub(crate) fn on_report_lost(&mut self, report: &FollowerReport) {
        self.coordination.on_report_lost(&self.workloads, report);
    }

    pub(crate) fn on_leader_reply(&mut self, reply: &LeaderReply) {
        self.coordination.pauses.on_reply(&mut self.workloads, &reply.pause, &reply.resume);
    }

    pub(crate) fn resume_all(&mut self) {
        self.coordination.pauses.resume_all(&mut self.workloads);
    }

    pub(crate) fn address_without_leader(
        &mut self,
        cx: &Context,
        function: &ObjectName,
        uid: Option<&Name>,
    ) -> Option<Name> {
        self.coordination.address_without_leader(cx, &self.workloads, function, uid)
    }

    fn observe(
        &mut self,
        cx: &mut Context,
        kind: Kind,
        name: &ObjectName,
        object: Option<&Object>,
    ) {
        if kind == Kind::Function {
            self.finalizers.observe(cx, &mut self.queue, name, object);
        }
        self.workloads.observe(cx, kind, name, object);
        if kind == Kind::Function {
            self.callers.on_function_seen(cx, &mut self.workloads, name);
            if cx.config.services.is_some() {
                let workload = self.workloads.of_function(name).map(|key| &self.workloads[key]);
                self.names.on_function(name, workload);
            }
        }
    }

    /// `other_port` is set if the request is not for the function's main port.
    fn add_request(
        &mut self,
        cx: &mut Context,
        id: CallId,
        (key, other_port): (Key, Option<u16>),
        client: Client,
        trace: Option<&Name>,
    ) -> Result<(), Cause> {
        let workload = &mut self.workloads[key];
        let has_pods = workload.resources.replicas() > 0;
        let arrival = Arrival::new(cx, &client, workload.name(), has_pods);
        if arrival.is_use() {
            // The request may be refused before any report finds it in flight.
            self.coordination.pauses.note_client(cx, workload.name(), &client);
        }
        self.gateway.check_room(cx, workload, id, arrival)?;
        if arrival.is_use() && cx.role.writes() {
            workload.on_client(cx.env.now, client);
            self.workloads.on_demand(&mut cx.env, key, trace);
        }
        self.gateway.add(cx, &mut self.workloads, id, (key, other_port), arrival);
        let workload = &self.workloads[key];
        if arrival.is_use()
            && workload.backend.waiting() > 0
            && !workload.availability().can_serve()
        {
            self.coordination.pauses.note_wait(cx, &mut self.workloads, key);
        }
        Ok(())
    }

    fn finish_request(&mut self, cx: &mut Context, id: CallId) {
        if let Some(workload) = self.gateway.finish(cx, &mut self.workloads, id) {
            self.coordination.pauses.note_use(cx, workload.name());
        }
    }

    fn fail_request(&mut self, cx: &mut Context, id: CallId, cause: Cause) {
        let workload = self.gateway.requests.workload_of(id).map(|key| &self.workloads[key]);
        let answer = self.gateway.failure(cx, workload, id, cause);
        self.finish_request(cx, id);
        cx.env.answer(id, answer);
    }
}
