//! Everything that acts in a simulation: ebb's processes, Kubernetes, etcd, and the clients of all three.
//!
//! Each actor has a file with its state and its events. It acts through the shared [`Context`], in
//! which it puts its next events on the agenda. [`World`] takes the events off the agenda in order of
//! time, and gives each to its actor.

mod agenda;
mod clients;
mod connections;
mod context;
mod ebb;
mod etcd;
mod faults;
mod gateway;
mod kubernetes;
mod routers;
mod script;
mod visitors;
mod yuanrong;

use std::time::Duration;

use clients::Clients;
pub(crate) use context::Context;
pub(crate) use ebb::Caller;
use ebb::{Replicas, Rival, callers, process, replicas, rival};
use ebb_core::api::ObjectName;
use ebb_core::{Input, Time};
use etcd::Etcd;
use kubernetes::{autoscaler, cron_jobs, deployments, endpoints, git_ops, kubelet, network, users};
use routers::Routers;
use script::Script;
use yuanrong::{frontend, manager, operator, scheduler};

use crate::model::fact::{Actor, Writer};
use crate::model::{ApiServer, EPOCH};
use crate::report::Journal;
use crate::scenario::{GatewayRequest, Ref, Scenario, Span};

/// So many events at one instant mean that something is in a loop.
const EVENTS_PER_INSTANT_MAX: usize = 1_000_000;

pub(crate) struct World<'a> {
    pub(crate) cx: Context<'a>,
    pub(crate) replicas: Replicas,
    rival: Rival,
    routers: Routers,
    etcd: Etcd,
    clients: Clients,
    manager: manager::Manager,
    operator: operator::Operator,
    scheduler: scheduler::Scheduler,
    script: Script,
}

#[derive(derive_more::From)]
enum Event {
    Script(script::Event),
    User(users::Event),
    Network(network::Event),
    /// This is for the replica of the given number.
    #[from(skip)]
    Process(usize, process::Event),
    /// An input reaches a process, if that still runs.
    #[from(skip)]
    Input(Writer, Input),
    Replica(replicas::Event),
    Caller(callers::Event),
    Router(routers::Event),
    Gateway(gateway::Event),
    Connection(connections::Event),
    /// A browser that has got the waiting page asks again.
    Reload(crate::scenario::Connection),
    Endpoints(endpoints::Event),
    GitOps(git_ops::Event),
    Deployment(deployments::Event),
    CronJob(cron_jobs::Event),
    Kubelet(kubelet::Event),
    Autoscaler(autoscaler::Event),
    Etcd(etcd::Event),
    Client(clients::Event),
    Rival(rival::Event),
    Frontend(frontend::Event),
    Manager(manager::Event),
    Operator(operator::Event),
    Scheduler(scheduler::Event),
    #[from(skip)]
    CollectGarbage,
}

impl<'a> World<'a> {
    pub(crate) fn new(scenario: &'a Scenario, journal: Journal) -> Self {
        let replicas = scenario.ebb.replicas.map_or(1, |count| u8::from(count).into());
        Self {
            cx: Context::new(scenario, journal, replicas),
            replicas: Replicas::new(replicas),
            rival: Rival::default(),
            routers: Routers::new(scenario.world.routers.get().into()),
            etcd: Etcd::default(),
            clients: Clients::default(),
            manager: manager::Manager::default(),
            operator: operator::Operator::default(),
            scheduler: scheduler::Scheduler::default(),
            script: Script::default(),
        }
    }

    pub(crate) fn begin(&mut self) {
        let cx = &mut self.cx;
        cx.scenario.manifests.iter().for_each(|manifest| users::apply(cx, manifest));
        self.replicas.each(|process| process.start(cx));
        self.script.begin(cx);
    }

    /// This stops early if a promise is broken.
    pub(crate) fn run_for(&mut self, span: Duration) {
        self.run_until(self.cx.model.now + span);
    }

    pub(crate) fn run_until(&mut self, end: Time) {
        let mut at_once = 0;
        while self.cx.checker.broken.is_none() {
            let Some((at, event)) = self.cx.agenda.pop_until(end) else {
                return self.cx.advance(end);
            };
            at_once = if at > self.cx.model.now { 0 } else { at_once + 1 };
            assert!(at_once < EVENTS_PER_INSTANT_MAX, "time stands still");
            self.cx.advance(at);
            self.dispatch(event);
        }
    }

    /// Ends the scenario's traffic and load. Its faults have run out by themselves.
    pub(crate) fn heal(&mut self) {
        self.cx.storm_is_over = true;
        self.replicas.each(process::Process::disarm_crash);
        autoscaler::drop_loads(&mut self.cx);
    }

    /// Opens one connection to the Service's first port.
    pub(crate) fn probe_service(&mut self, service: ObjectName) {
        connections::open(&mut self.cx, &mut self.replicas, &Ref(service).into());
    }

    pub(crate) fn send_to_gateway(&mut self, function: ObjectName, lasting: Duration) {
        let request = GatewayRequest { lasting: Span(lasting), ..Ref(function).into() };
        let process = self.replicas.any(&mut self.cx);
        gateway::send_request(&mut self.cx, process, &request);
    }

    pub(crate) fn longest_term(&self) -> Duration {
        let of_jobs = self.cx.model.config.leases.iter().filter(|it| it.yuanrong).map(|it| it.term);
        self.clients.terms().chain(of_jobs).max().unwrap_or_default()
    }

    fn dispatch(&mut self, event: Event) {
        let Self { cx, replicas, rival, etcd, manager, .. } = self;
        match event {
            Event::Script(event) => script::on_event(self, event),
            Event::User(event) => users::on_event(cx, event),
            Event::Network(network::Event::Arrive { exchange, reply_after, lag }) => {
                network::arrive(cx, exchange, reply_after, lag)
            }
            Event::Network(network::Event::WatchTimeout(exchange)) => {
                network::time_out_watch(cx, &exchange)
            }
            Event::Network(network::Event::Deliver(exchange, response)) => {
                if let Some(process) = replicas.running(cx, exchange.life) {
                    process.on_response(cx, exchange, response);
                } else if cx.is_running(exchange.sender()) {
                    rival.tell(cx, Input::Response { request: exchange.id, response });
                }
            }
            Event::Process(replica, event) => replicas.numbered(replica).on_event(cx, event),
            Event::Input(Writer::Ebb(life), input) => {
                if let Some(process) = replicas.running(cx, life) {
                    process.tell(cx, input);
                }
            }
            Event::Input(to @ Writer::Rival(_), input) if cx.is_running(to) => {
                rival.tell(cx, input)
            }
            Event::Input(Writer::Rival(_), _) => {}
            Event::Replica(event) => replicas.on_event(cx, event),
            Event::Caller(event) => self.bring_to_caller(event),
            Event::Router(event) => self.routers.on_event(cx, replicas, event),
            Event::Gateway(event) => gateway::on_event(cx, replicas, event),
            Event::Connection(event) => connections::on_event(cx, replicas, event),
            Event::Endpoints(event) => endpoints::on_event(cx, event),
            Event::GitOps(event) => git_ops::on_event(cx, event),
            Event::Deployment(event) => deployments::on_event(cx, event),
            Event::CronJob(event) => cron_jobs::on_event(cx, event),
            Event::Reload(connection) => connections::open(cx, replicas, &connection),
            Event::Kubelet(event) => kubelet::on_event(cx, event),
            Event::Autoscaler(event) => autoscaler::on_event(cx, event),
            Event::Etcd(event) => etcd.on_event(cx, event),
            Event::Client(event) => self.clients.on_event(cx, replicas, rival, event),
            Event::Rival(event) => rival.on_event(cx, event),
            Event::Frontend(event) => frontend::on_event(cx, etcd, manager, event),
            Event::Manager(manager::Event) => manager.stop_if_due(cx, etcd),
            Event::Operator(event) => self.operator.on_event(cx, event),
            Event::Scheduler(event) => self.scheduler.on_event(cx, etcd, event),
            Event::CollectGarbage => cx.write(Actor::Cluster, ApiServer::collect_garbage),
        }
    }

    fn bring_to_caller(&mut self, event: callers::Event) {
        use callers::Event::{Answered, GaveUp};

        let cx = &mut self.cx;
        match event {
            Answered(Caller::Router(router, function), answer) => {
                self.routers.on_answer(cx, router, function, answer)
            }
            Answered(Caller::Taps { addresses, attempt }, answer) => {
                routers::on_taps_answer(cx, addresses, attempt, answer.as_ref())
            }
            Answered(Caller::Peer(relayed), answer) => relayed.answer(cx, answer),
            Answered(Caller::Gateway(request), answer) => gateway::on_answer(cx, request, answer),
            Answered(Caller::Connection(connection), answer) => {
                connections::on_answer(cx, connection, answer)
            }
            Answered(Caller::Scheduler(instance), answer) => {
                self.scheduler.on_answer(cx, instance, answer)
            }
            GaveUp(Caller::Router(router, function)) => {
                self.routers.fail_all(cx, router, &function, "the router gave up")
            }
            Answered(Caller::Client(call), _) | GaveUp(Caller::Client(call)) => call.fail(cx),
            Answered(Caller::Direct, _) | GaveUp(_) => {}
        }
    }
}
