//! The faults that last for a time, and healing.

use std::time::Duration;

use ebb_core::api::{Kind, Request, Verb};
use ebb_core::{Call, Input, Time};

use super::{Scope, World};
use crate::fact::leader;
use crate::scenario::{Action, ApiFault, ApiTrouble};

/// After a fault's last effect, ebb may still be in its longest back-off.
const RECOVERY: Duration = Duration::from_secs(35);
/// A process that resumes distrusts its view for a second, and its last report takes two to time out.
const RESUMPTION: Duration = Duration::from_secs(3);

/// The lease clock stands for two seconds after a client is turned away.
const OVERLOAD_EFFECT: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(super) struct Faults {
    api: Vec<(Time, ApiTrouble)>,
    stalls: Vec<(Time, Option<Kind>)>,
    pub(super) outage_until: Time,
    pub(super) quota_until: Time,
    pub(super) controller_stalled_until: Time,
}

impl Faults {
    /// When a watch of this kind delivers again.
    pub(super) fn stalled_until(&self, kind: Kind) -> Time {
        let stalls = self.stalls.iter().filter(|(_, only)| only.is_none_or(|only| only == kind));
        stalls.map(|&(until, _)| until).max().unwrap_or_default()
    }
}

impl World<'_> {
    pub(super) fn begin_fault(&mut self, action: &Action) {
        let now = self.scene.now;
        // No fault outlasts the storm.
        let span = action.fault_span().unwrap_or_default().0.min(self.storm_left());
        let scope = match action {
            // Each request that these hit is noted by itself.
            Action::Api(_) => None,
            Action::Outage(_) => Some(Scope::Api),
            Action::StallWatch { kind, .. } => Some(Scope::of_kind(*kind)),
            Action::Quota(_) | Action::StallController(_) => Some(Scope::Functions),
            Action::StallOperator(_) => Some(Scope::Pats),
            _ => Some(Scope::Leases),
        };
        scope.into_iter().for_each(|scope| self.trouble_for(scope, span));
        let (faults, until) = (&mut self.faults, now + span);
        faults.api.retain(|&(until, _)| until > now);
        faults.stalls.retain(|&(until, _)| until > now);
        match action {
            Action::Api(trouble) => faults.api.push((until, trouble.clone())),
            Action::StallWatch { kind, .. } => faults.stalls.push((until, *kind)),
            Action::Etcd(trouble) => self.trouble_etcd(until, trouble),
            Action::Compact(_) => self.compact(until),
            Action::Frontend(trouble) => self.frontend.trouble = Some((until, trouble.hangs)),
            Action::StallOperator(trouble) => self.operator.stall = (until, trouble.but.into()),
            Action::CutClients(_) => self.clients.cut_until = self.clients.cut_until.max(until),
            Action::Quota(_) => faults.quota_until = faults.quota_until.max(until),
            Action::StallController(_) => {
                faults.controller_stalled_until = faults.controller_stalled_until.max(until)
            }
            _ => {
                faults.outage_until = faults.outage_until.max(until);
                self.break_watches(None, false);
            }
        }
    }

    /// The fault that hits this request, if one does.
    pub(super) fn draw_fault(&mut self, request: &Request) -> Option<ApiFault> {
        let (verb, resource) = request.permission();
        let hits = |(until, trouble): &&(Time, ApiTrouble)| {
            let fits = match trouble.fault {
                ApiFault::Conflict | ApiFault::LateWrite => request.is_write(),
                ApiFault::MissingCrd => resource.starts_with("functions") || resource == "pats",
                // A real server never answers a first list from the past, and nothing could tell if it did.
                ApiFault::StaleRelist => {
                    matches!(request.verb, Verb::List { page: None, .. })
                        && self.network.has_watched(self.process.life, request)
                }
                _ => true,
            };
            fits && *until > self.scene.now
                && trouble.only.split_whitespace().all(|word| word == verb || word == resource)
                && (trouble.namespace.is_none() || trouble.namespace == request.namespace)
                && trouble.percent.is_none_or(|percent| self.random.u8(..100) < percent)
        };
        self.faults.api.iter().find(hits).map(|(_, trouble)| trouble.fault)
    }

    /// Notes that something is wrong for so long, and that ebb may back off from it.
    pub(super) fn trouble_for(&mut self, scope: Scope, span: Duration) {
        self.scene.troubles.add(scope, self.scene.now + span + RECOVERY);
    }

    /// Notes that the process in focus is out of action for so long. It has no back-off to wait out.
    pub(super) fn trouble_process_for(&mut self, span: Duration) {
        let life = self.process.life;
        self.scene.troubles.add(Scope::Process(life), self.scene.now + span + RESUMPTION);
        self.trouble_its_leases_for(span);
    }

    /// If the process in focus has the leases, they must be taken again after so long.
    pub(super) fn trouble_its_leases_for(&mut self, span: Duration) {
        if !self.scene.replicated || leader(&self.scene) == Some(self.process.life) {
            self.trouble_for(Scope::Leases, span);
        }
    }

    /// A follower's word of an overload can reach the leader long after it.
    pub(super) fn note_overload(&mut self, input: &Input) {
        let holds_the_clock = match input {
            Input::Call { call: Call::Traffic(report), .. } => {
                self.scene.overloaded_until > Time::ZERO
                    && serde_json::json!(report)["overloaded"] == true
            }
            other => *other == Input::Overloaded,
        };
        if holds_the_clock {
            self.scene.overloaded_until = self.scene.now + OVERLOAD_EFFECT;
            self.scene.troubles.add(Scope::Leases, self.scene.overloaded_until);
        }
    }

    pub(super) fn storm_left(&self) -> Duration {
        (Time::ZERO + self.scenario.duration.0) - self.scene.now
    }

    /// Ends the scenario's traffic and load. Its faults have run out by themselves.
    pub(crate) fn heal(&mut self) {
        self.script.ended = true;
        self.on_each_replica(|world| world.process.crash = None);
        self.drop_loads();
    }
}
