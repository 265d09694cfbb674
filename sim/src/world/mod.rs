//! Everything around ebb. Each actor has a file with its state, its events and its part of `World`.

mod agenda;
mod api_server;
mod autoscaler;
mod callers;
mod clients;
mod deployments;
mod etcd;
mod faults;
mod gateway;
mod kubelet;
mod network;
mod process;
mod replicas;
mod rival;
mod routers;
mod scene;
mod script;
mod troubles;
mod users;
mod yuanrong;

use std::collections::BTreeMap;
use std::time::Duration;

use agenda::Agenda;
use api_server::ApiServer;
pub(crate) use callers::Caller;
use ebb_core::Time;
use ebb_core::api::Kind;
pub(crate) use kubelet::{Pod, pod_at};
pub(crate) use scene::{Scene, workload_at};
pub(crate) use troubles::Scope;
use yuanrong::{frontend, manager, operator, scheduler};

use crate::check::Checker;
use crate::fact::{Actor, Fact};
use crate::report::Journal;
use crate::scenario::Scenario;

/// The wall time at which every world begins: 2026-01-01.
const EPOCH: i64 = 1_767_225_600;
/// So many events at one instant mean a loop.
const EVENTS_PER_INSTANT_MAX: usize = 1_000_000;

pub(crate) struct World<'a> {
    scenario: &'a Scenario,
    /// What observers may look at.
    pub(crate) scene: Scene,
    pub(crate) checker: Checker,
    pub(crate) journal: Journal,
    agenda: Agenda<Event>,
    random: fastrand::Rng,
    faults: faults::Faults,
    network: network::Network,
    /// The replica that is being dealt with. Most worlds have no other.
    pub(crate) process: process::Process,
    replicas: replicas::Replicas,
    routers: Vec<routers::Router>,
    etcd: etcd::Etcd,
    clients: clients::Clients,
    rival: rival::Rival,
    frontend: frontend::Frontend,
    manager: manager::Manager,
    operator: operator::Operator,
    scheduler: scheduler::Scheduler,
    script: script::Script,
    next_tick: Time,
}

#[derive(derive_more::From)]
enum Event {
    Script(script::Event),
    User(users::Event),
    Network(network::Event),
    /// For the replica of this number.
    #[from(skip)]
    Process(usize, process::Event),
    Replica(replicas::Event),
    Caller(callers::Event),
    Router(routers::Event),
    Gateway(gateway::Event),
    Deployment(deployments::Event),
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
        let settings = &scenario.world;
        let scene = Scene {
            now: Time::ZERO,
            config: scenario.config(),
            replicated: scenario.ebb.replicas.is_some(),
            api: ApiServer::new(settings.page_size.map_or(u32::MAX, Into::into)),
            fleets: BTreeMap::new(),
            images: settings.images.clone(),
            pod_start: settings.pod_start.0,
            troubles: troubles::Troubles::default(),
            etcd_calm_from: Time::ZERO,
            overloaded_until: Time::ZERO,
        };
        Self {
            scenario,
            scene,
            checker: Checker::default(),
            journal,
            agenda: Agenda::new(),
            random: fastrand::Rng::with_seed(scenario.seed),
            faults: faults::Faults::default(),
            network: network::Network::default(),
            process: process::Process::default(),
            replicas: replicas::Replicas::new(scenario.ebb.replicas.map_or(1, Into::into)),
            routers: (0..settings.routers.get()).map(|_| routers::Router::default()).collect(),
            etcd: etcd::Etcd::default(),
            clients: clients::Clients::default(),
            rival: rival::Rival::default(),
            frontend: frontend::Frontend::default(),
            manager: manager::Manager::default(),
            operator: operator::Operator::default(),
            scheduler: scheduler::Scheduler::default(),
            script: script::Script::default(),
            next_tick: Time::ZERO,
        }
    }

    pub(crate) fn begin(&mut self) {
        self.scenario.manifests.iter().for_each(|manifest| self.apply(manifest));
        self.on_each_replica(Self::start_ebb);
        self.begin_script();
    }

    /// Stops early at a broken promise.
    pub(crate) fn run_for(&mut self, span: Duration) {
        let end = self.scene.now + span;
        let mut at_once = 0;
        while self.checker.broken.is_none() {
            let Some((at, event)) = self.agenda.pop_until(end) else { return self.advance(end) };
            at_once = if at > self.scene.now { 0 } else { at_once + 1 };
            assert!(at_once < EVENTS_PER_INSTANT_MAX, "time stands still");
            self.advance(at);
            match event {
                Event::Script(event) => self.on_script(event),
                Event::User(event) => self.on_user(event),
                Event::Network(event) => self.on_network(event),
                Event::Process(replica, event) => {
                    self.focus(replica);
                    self.on_process(event);
                }
                Event::Replica(event) => self.on_replica(event),
                Event::Caller(event) => self.on_caller(event),
                Event::Router(event) => self.on_router(event),
                Event::Gateway(event) => self.on_gateway(event),
                Event::Deployment(event) => self.on_deployment(event),
                Event::Kubelet(event) => self.on_kubelet(event),
                Event::Autoscaler(event) => self.on_autoscaler(event),
                Event::Etcd(event) => self.on_etcd(event),
                Event::Client(event) => self.on_client(event),
                Event::Rival(event) => self.on_rival(event),
                Event::Frontend(event) => self.on_frontend(event),
                Event::Manager(event) => self.on_manager(event),
                Event::Operator(event) => self.on_operator(event),
                Event::Scheduler(event) => self.on_scheduler(event),
                Event::CollectGarbage => self.write(Actor::Cluster, ApiServer::collect_garbage),
            }
        }
    }

    pub(crate) fn observe(&mut self, fact: Fact<'_>) {
        self.journal.observe(&self.scene, &fact);
        self.checker.observe(&self.scene, &fact);
    }

    fn advance(&mut self, to: Time) {
        self.scene.now = self.scene.now.max(to);
        self.scene.api.clock = (self.scene.now - Time::ZERO).as_secs();
        if to >= self.next_tick {
            // A tick passes over all functions, so a large world has fewer.
            let functions = u32::try_from(self.scene.fleets.len()).unwrap_or(u32::MAX);
            self.next_tick = to + Duration::from_millis(100) * functions.max(1);
            self.observe(Fact::Tick);
        }
    }

    /// Writes to the API server, and lets everyone who watches know.
    fn write<T>(&mut self, by: Actor, write: impl FnOnce(&mut ApiServer) -> T) -> T {
        let result = write(&mut self.scene.api);
        while let Some(change) = self.scene.api.news.pop_front() {
            self.observe(Fact::Changed(&change, by));
            self.broadcast(&change);
            self.notify_deployments(&change, by);
            self.notify_kubelet(&change, by);
            self.notify_autoscaler(&change, by);
            self.notify_operator(&change);
            let orphaning = change.kind == Kind::Function && change.after.is_none();
            if orphaning || (change.before.is_none() && self.scene.may_be_garbage(change.object()))
            {
                self.after_about(100, Event::CollectGarbage);
            }
        }
        result
    }

    /// Makes a write that nobody in the world has asked for, to test the checker.
    #[cfg(test)]
    pub(crate) fn serve_as(&mut self, by: Actor, request: &ebb_core::api::Request) {
        let version = self.scene.api.version();
        let responses = self.write(by, |api| api.serve(request, 0));
        assert_ne!(self.scene.api.version(), version, "{responses:?}");
    }

    fn after(&mut self, delay: Duration, event: impl Into<Event>) {
        self.agenda.add(self.scene.now + delay, event);
    }

    fn after_about(&mut self, millis: u64, event: impl Into<Event>) {
        let delay = self.about(millis);
        self.after(delay, event);
    }

    /// A small delay, which varies if the world has jitter.
    fn about(&mut self, millis: u64) -> Duration {
        let micros = millis * 1000;
        Duration::from_micros(if self.scenario.world.jitter {
            self.random.u64(micros / 10..micros * 3)
        } else {
            micros
        })
    }
}
