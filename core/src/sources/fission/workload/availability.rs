//! Answers, for one function, what callers and the gateway need to know: whether it can serve, how
//! it is reached, and whether there is any point in waiting for it. Nothing here changes any state.

use std::time::Duration;

use super::Workload;
use super::health::start_timed_out;
use super::resources::PROTOCOL;
use super::tasks::Task;
use crate::api::Name;
use crate::context::Context;
use crate::election::{Role, cut_off};
use crate::kube::Freshness;
use crate::routing::{PodFilter, Route, Via};
use crate::sources::arrival::Start;
use crate::sources::pods::{START_PATIENCE, not_listening};
use crate::{Cause, Config, Reason, StartStage, Time};

const EXPOSE: &str = "ebb/expose";
const TOKEN: &str = "ebb/token-sha256";
const RESPONSE_TIMEOUT_DEFAULT: Duration = Duration::from_secs(60);

/// Whether an annotation steers the gateway and is no secret.
pub(crate) fn is_gateway_switch(key: &str) -> bool {
    [EXPOSE, PROTOCOL].contains(&key)
}

#[derive(Clone, Copy)]
pub(in crate::sources::fission) struct Availability<'a>(pub(super) &'a Workload);

impl<'a> Availability<'a> {
    /// Whether the Service leads to a ready pod that is not being scaled away.
    pub(in crate::sources::fission) fn can_serve(self) -> bool {
        let Workload { resources, backend, .. } = self.0;
        let (Some(service), Some(deployment)) = (&resources.service, &resources.deployment) else {
            return false;
        };
        let Some(port) = service.target_port else { return false };
        let status = &deployment.controller.status;
        // The watches of Deployments and of pods lag independently, so each must show a ready pod.
        self.keeps_its_pods()
            && !service.managed.deleting
            && service.selector == deployment.selector
            && status.ready > 0
            && backend.endpoints.is_reported_since_wake(status.observed_generation)
            && backend.endpoints.ready().any(|pod| pod.ports.contains(&port))
    }

    /// Whether a caller may be given the address now.
    pub(in crate::sources::fission) fn can_give_address(self) -> bool {
        self.can_serve() && !self.0.directives.holds_requests(false, false)
    }

    pub(super) fn stage(self, cx: &Context) -> StartStage {
        let Workload { resources, rollback, .. } = self.0;
        match self.0.diagnosis().stage(cx.env.now) {
            _ if self.can_serve() => StartStage::Ready,
            StartStage::Failed if rollback.can_fall_back(resources) => StartStage::Preparing,
            _ if resources.deployment.is_none() && resources.spec_fault().is_some() => {
                StartStage::Failed
            }
            stage => stage,
        }
    }

    /// How the function stands, for a request that is about to give up on it.
    pub(in crate::sources::fission) fn start(self, cx: &Context) -> Start<'a> {
        let takes_requests = self.can_serve() && self.route(cx, false).is_some();
        let ready_since = if takes_requests { self.0.pods.all_ready_since() } else { None };
        Start {
            name: &self.0.name().name,
            workload: self.0.name(),
            stage: self.stage(cx),
            ready_for: ready_since.map(|since| cx.env.now - since),
            timeout: self.0.resources.policy().start_timeout,
        }
    }

    /// Whether the present template has rolled out, and nothing speaks against its pods.
    pub(super) fn rollout_is_healthy(self, config: &Config) -> bool {
        let Workload { resources, pods, backend, .. } = self.0;
        resources.controller().is_some_and(|it| !it.is_rolling() && it.status.refusal.is_none())
            && self.can_serve()
            && !pods.has_any_failed()
            && backend.endpoints.service_refusing_since().is_none()
            && self.is_listening(config) != Some(false)
    }

    /// Whether all ready pods accept connections. This is `None` if there is none, or if ebb cannot reach them.
    pub(super) fn is_listening(self, config: &Config) -> Option<bool> {
        if config.reaches_pods() { self.0.backend.endpoints.are_all_listening() } else { None }
    }

    pub(in crate::sources::fission) fn is_exposed(self) -> bool {
        self.annotation(EXPOSE) == Some("true")
    }

    /// An ill-formed annotation matches no token, and so it shuts everyone out.
    pub(in crate::sources::fission) fn accepts(self, token: Option<&str>) -> bool {
        self.annotation(TOKEN).is_none_or(|wanted| token == Some(wanted))
    }

    /// Whether this replica must hold the function's requests, because of a scale-down or because
    /// the leader does not know of this replica yet.
    pub(in crate::sources::fission) fn is_paused(self, cx: &Context) -> bool {
        cx.role == Role::Joining
            || self.0.pause.holds_requests(self.0.resources.deployment_version())
    }

    /// How the gateway may reach the function now. `is_internal` says that the requests come from its own group.
    pub(in crate::sources::fission) fn route(
        self,
        cx: &Context,
        is_internal: bool,
    ) -> Option<Route> {
        if !self.0.has_function()
            || self.0.directives.holds_requests(self.is_paused(cx), is_internal)
        {
            return None;
        }
        let Workload { resources, rollback, backend, .. } = self.0;
        let request_seconds = resources.blueprint().map(|blueprint| blueprint.pod.request_seconds);
        let h2c = resources.wants_h2c();
        let diagnosis = self.0.diagnosis();
        let ready_pods = backend.endpoints.ready().map(|pod| &pod.uid);
        Some(Route {
            via: self.via(&cx.config)?,
            h2c,
            pods_of_other_protocol: ready_pods
                .filter(|uid| rollback.speaks_h2c(resources, diagnosis, uid) != h2c)
                .cloned()
                .collect(),
            has_token: self.annotation(TOKEN).is_some(),
            response_timeout: request_seconds.map_or(RESPONSE_TIMEOUT_DEFAULT, Duration::from_secs),
            silent_after: None,
        })
    }

    /// Whether there is somewhere to send requests, even if it has yet to accept a connection.
    pub(in crate::sources::fission) fn has_destination(self, config: &Config) -> bool {
        self.via(config).is_some_and(|via| self.0.backend.endpoints.has_destination(&via))
    }

    /// Why a caller should not wait for a function that cannot serve.
    pub(in crate::sources::fission) fn fail_fast_cause(self, cx: &Context) -> Option<Cause> {
        let Workload { resources, pods, rollback, scaler, .. } = self.0;
        resources.function.as_ref()?;
        if cx.cut_off {
            return Some(cut_off());
        }
        if !scaler.is_adopted() {
            let mut unlisted = resources
                .essential_watches()
                .into_iter()
                .filter(|&(kind, at)| cx.kube.freshness(kind, at) == Freshness::Unlisted);
            return unlisted
                .find_map(|(kind, at)| cx.kube.error(kind, at))
                .map(|error| Cause::new(Reason::Unavailable, error));
        }
        // ebb never writes the objects of an undecodable Function, so it cannot wake one.
        let cannot_be_woken =
            !resources.is_decodable() && (resources.replicas() == 0 || resources.service.is_none());
        if (cannot_be_woken || resources.deployment.is_none())
            && let Some(fault) = resources.spec_fault()
        {
            return Some(fault);
        }
        if let Some(cause) = self.blocking_refusal(cx.env.now).or_else(|| self.leaders_verdict(cx))
        {
            return Some(cause);
        }
        if pods.have_all_failed() && !rollback.can_fall_back(resources) {
            return self.0.diagnosis().lasting_fault(cx.env.now);
        }
        None
    }

    /// What to tell a caller whose time has run out.
    pub(in crate::sources::fission) fn timed_out(self, cx: &Context) -> Cause {
        start_timed_out(cx, &self.0.resources, self.0.diagnosis())
    }

    /// What to tell a request at the gateway whose time has run out.
    pub(in crate::sources::fission) fn request_timed_out(self, cx: &Context) -> Cause {
        let of_pods = self.refusing_port().map(not_listening);
        of_pods
            .or_else(|| cx.concurrency.why_queued(self.0.name()))
            .unwrap_or_else(|| self.timed_out(cx))
    }

    /// If the function is known to have the wrong port, this returns the cause, and the time from which
    /// requests get it at once. Requests that arrived earlier go on waiting. If this revision has
    /// ever accepted a connection, its port is right, and this returns `None`.
    pub(in crate::sources::fission) fn wrong_port(self) -> Option<(Time, Cause)> {
        let Workload { resources, pods, rollback, health, .. } = self.0;
        if rollback.has_served(resources) || rollback.can_fall_back(resources) {
            return None;
        }
        let fault =
            resources.function.as_ref()?.conditions.fault().or(health.pod_fault.as_ref())?;
        if fault.reason != Reason::NotListening {
            return None;
        }
        Some((pods.all_ready_since()? + START_PATIENCE, not_listening(self.refusing_port()?)))
    }

    /// The port on which a ready pod refused the last connection.
    pub(super) fn refusing_port(self) -> Option<u16> {
        if self.0.backend.endpoints.is_any_refusing() { self.0.resources.port } else { None }
    }

    /// When ebb should next dial a pod. A waiting request finds out as much, so it makes a dial needless.
    pub(in crate::sources::fission) fn next_dial(self, cx: &Context) -> Option<Time> {
        let Workload { resources, backend, .. } = self.0;
        let is_wanted = cx.config.reaches_pods() && cx.role.writes() && backend.waiting() == 0;
        if is_wanted && self.0.has_function() && resources.replicas() > 0 {
            return backend.endpoints.next_dial(resources.preferred_ports());
        }
        None
    }

    /// The names and UIDs of the pods, if none of them can have a request, so that they may skip their
    /// drain hook. When a function goes to sleep it has no request at the gateway, so the hook is
    /// needed only if a request could have come another way.
    pub(super) fn drained_pods(self, cx: &Context) -> Vec<(Name, Name)> {
        let Some(blueprint) = self.0.resources.blueprint() else { return Vec::new() };
        let may_be_open =
            |began: Time| cx.env.now < began + Duration::from_secs(blueprint.pod.request_seconds);
        let router_may_have_sent =
            self.0.last_router_use.is_some_and(|at| may_be_open(at + cx.config.router_address_ttl));
        let lost_replica_may_have_sent = cx.followers.lost_at(cx.env.now).is_some_and(may_be_open);
        let is_only_way_in = cx.config.gateway && !cx.config.routers && self.is_exposed();
        if is_only_way_in
            && !router_may_have_sent
            && !lost_replica_may_have_sent
            && blueprint.pod.may_skip_drain
        {
            return self.0.pods.identities();
        }
        Vec::new()
    }

    fn via(self, config: &Config) -> Option<Via> {
        let resources = &self.0.resources;
        if config.gateway_via_service {
            return self.can_serve().then(|| Via::Service(resources.address.clone()));
        }
        let status = &resources.controller()?.status;
        let filter = PodFilter {
            ports: resources.preferred_ports(),
            observed_generation: status.observed_generation,
            ready_replicas: status.ready,
        };
        self.keeps_its_pods().then_some(Via::Pods(filter))
    }

    /// Whether the Deployment asks for pods, and nothing is about to take them all away.
    fn keeps_its_pods(self) -> bool {
        let Workload { resources, scaler, .. } = self.0;
        scaler.is_adopted()
            && !scaler.is_scaling_to_zero()
            && resources.live_deployment().is_some_and(|it| it.controller.replicas > 0)
    }

    /// The API server's refusal of a request without which the function cannot serve.
    fn blocking_refusal(self, now: Time) -> Option<Cause> {
        let resources = &self.0.resources;
        let needed = [
            (Task::Reference, resources.deployment.is_none()),
            (Task::Service, resources.service.is_none()),
            (Task::Deployment, resources.deployment.is_none()),
            (Task::Scale, resources.replicas() == 0),
        ];
        needed.into_iter().find_map(|(task, is_needed)| {
            let state = &resources.tasks[task];
            // A request that is being tried again, or is due to be, may no longer be refused.
            let is_retried = state.busy || state.ready_at(true, false).is_some_and(|at| at <= now);
            if is_needed && !is_retried { state.refusal().cloned() } else { None }
        })
    }

    /// A follower sends no request of its own, so it learns from the condition why there is no Deployment.
    fn leaders_verdict(self, cx: &Context) -> Option<Cause> {
        let function = self.0.resources.function.as_ref()?;
        let ready = function.conditions.ready.as_ref()?;
        let applies = !cx.role.writes()
            && self.0.resources.deployment.is_none()
            && ready.generation == function.generation;
        if applies { ready.fault.clone() } else { None }
    }

    fn annotation(self, key: &str) -> Option<&'a str> {
        self.0.resources.annotation(key)
    }
}
