//! What all actors share: the clock and the agenda, the true state, the faults, and the observers.

use std::collections::BTreeMap;
use std::time::Duration;

use ebb_core::api::{Kind, Name, Request};
use ebb_core::{CallId, LeaseOperation, Time};

use super::Event;
use super::agenda::Agenda;
use super::faults::Faults;
use super::kubernetes::endpoints::{self, Endpoints};
use super::kubernetes::network::{self, Network};
use super::kubernetes::{autoscaler, deployments, kubelet};
use super::yuanrong::operator;
use crate::check::Checker;
use crate::model::fact::{Actor, Fact, Writer};
use crate::model::{ApiServer, Model, Scope};
use crate::report::Journal;
use crate::scenario::{ApiFault, Scenario};

/// After a fault's last effect, ebb may still be in its longest backoff.
const RECOVERY: Duration = Duration::from_secs(35);

pub(crate) struct Context<'a> {
    pub(super) scenario: &'a Scenario,
    pub(crate) model: Model,
    pub(crate) checker: Checker,
    pub(crate) journal: Journal,
    /// If this is set, it gets a recording of each of ebb's processes.
    pub(crate) recordings: Option<Vec<String>>,
    pub(super) agenda: Agenda<Event>,
    pub(super) random: fastrand::Rng,
    pub(super) faults: Faults,
    pub(super) network: Network,
    pub(super) endpoints: Endpoints,
    /// The number of the replica that each running process of ebb's belongs to.
    pub(super) running: BTreeMap<u32, usize>,
    pub(super) running_rival: Option<u32>,
    /// The scenario's own time is over, so no new traffic may begin.
    pub(super) storm_is_over: bool,
    lives: u32,
    calls: u64,
    lease_calls: u64,
    next_tick: Time,
}

impl<'a> Context<'a> {
    pub(super) fn new(scenario: &'a Scenario, journal: Journal, replicas: usize) -> Self {
        Self {
            scenario,
            model: Model::new(scenario),
            checker: Checker::default(),
            journal,
            recordings: None,
            agenda: Agenda::new(),
            random: fastrand::Rng::with_seed(scenario.seed),
            faults: Faults::new(replicas),
            network: Network::default(),
            endpoints: Endpoints::default(),
            running: BTreeMap::new(),
            running_rival: None,
            storm_is_over: false,
            lives: 0,
            calls: 0,
            lease_calls: 0,
            next_tick: Time::ZERO,
        }
    }

    pub(crate) fn observe(&mut self, fact: Fact<'_>) {
        self.journal.observe(&self.model, &fact);
        self.checker.observe(&self.model, &fact);
    }

    pub(super) fn advance(&mut self, to: Time) {
        self.model.now = self.model.now.max(to);
        self.model.api.clock = (self.model.now - Time::ZERO).as_secs();
        if to >= self.next_tick {
            // On a tick the checker looks at every function, so a large world has fewer ticks.
            let functions = u32::try_from(self.model.fleets.len()).unwrap_or(u32::MAX);
            self.next_tick = to + Duration::from_millis(100) * functions.max(1);
            self.observe(Fact::Tick);
        }
    }

    /// Writes to the API server, and tells everyone who watches it.
    pub(super) fn write<T>(&mut self, by: Actor, write: impl FnOnce(&mut ApiServer) -> T) -> T {
        let has_services = self.scenario.ebb.services;
        self.model.api.manager = has_services.then(|| field_manager(by).into());
        let result = write(&mut self.model.api);
        while let Some(change) = self.model.api.news.pop_front() {
            if matches!(change.kind, Kind::Namespace | Kind::FissionTenant) {
                for namespace in self.model.update_memberships() {
                    self.trouble_for(Scope::Namespace(namespace), Duration::ZERO);
                }
            }
            if change.bears_on_scaling(!self.model.ever_scaled.is_empty()) {
                self.model.update_scaled();
            }
            self.observe(Fact::Changed(&change, by));
            network::broadcast(self, &change);
            deployments::on_change(self, &change, by);
            kubelet::on_change(self, &change, by);
            autoscaler::on_change(self, &change, by);
            operator::on_change(self, &change);
            if has_services {
                endpoints::on_change(self, &change);
            }
            let may_own =
                change.kind == Kind::Function || (has_services && change.kind == Kind::Service);
            let leaves_orphans = may_own && change.after.is_none();
            if leaves_orphans
                || (change.before.is_none() && self.model.may_be_garbage(change.object()))
            {
                self.after_about(100, Event::CollectGarbage);
            }
        }
        result
    }

    /// Makes a write that nobody in the world has asked for, in order to test the checker.
    #[cfg(test)]
    pub(crate) fn serve_as(&mut self, by: Actor, request: &Request) {
        let version = self.model.api.version();
        let responses = self.write(by, |api| api.serve(request, 0));
        assert_ne!(self.model.api.version(), version, "{responses:?}");
    }

    pub(super) fn after(&mut self, delay: Duration, event: impl Into<Event>) {
        self.agenda.add(self.model.now + delay, event);
    }

    pub(super) fn after_about(&mut self, millis: u64, event: impl Into<Event>) {
        let delay = self.about(millis);
        self.after(delay, event);
    }

    /// A small delay, which varies if the world has jitter.
    pub(super) fn about(&mut self, millis: u64) -> Duration {
        let micros = millis * 1000;
        Duration::from_micros(if self.scenario.world.jitter {
            self.random.u64(micros / 10..micros * 3)
        } else {
            micros
        })
    }

    /// How much of the scenario's own time is left. No fault lasts longer.
    pub(super) fn scenario_time_left(&self) -> Duration {
        (Time::ZERO + self.scenario.duration.0) - self.model.now
    }

    /// Tells the checker that something is wrong for so long, and that ebb may back off from it.
    pub(super) fn trouble_for(&mut self, scope: Scope, span: Duration) {
        self.model.troubles.add(scope, self.model.now + span + RECOVERY);
    }

    /// The fault that hits this request of a process, if one does.
    pub(super) fn draw_api_fault(&mut self, life: u32, request: &Request) -> Option<ApiFault> {
        let is_relist = || self.network.has_watched(life, request);
        self.faults.draw_for_api(self.model.now, &mut self.random, request, is_relist)
    }

    pub(super) fn replica_of(&self, life: u32) -> Option<usize> {
        self.running.get(&life).copied()
    }

    pub(super) fn is_running(&self, process: Writer) -> bool {
        match process {
            Writer::Ebb(life) => self.running.contains_key(&life),
            Writer::Rival(life) => self.running_rival == Some(life),
        }
    }

    pub(super) fn next_life(&mut self) -> u32 {
        self.lives += 1;
        self.lives
    }

    pub(super) fn next_call(&mut self) -> CallId {
        self.calls += 1;
        CallId(self.calls)
    }

    /// Notes a call about a lease, by a client or by a follower on its behalf, and returns its number.
    pub(super) fn note_lease_call(&mut self, lease: &Name, operation: LeaseOperation) -> u64 {
        self.lease_calls += 1;
        self.observe(Fact::LeaseAsked { call: self.lease_calls, lease, operation });
        self.lease_calls
    }
}

fn field_manager(actor: Actor) -> &'static str {
    match actor {
        Actor::Ebb | Actor::DeadEbb => "ebb",
        Actor::User => "kubectl",
        Actor::GitOps => "argocd-controller",
        Actor::Autoscaler | Actor::Cluster => "kube-controller-manager",
    }
}
