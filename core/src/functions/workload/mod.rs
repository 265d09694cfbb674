//! One function's life: its objects, its use, and the next request that it needs.

mod activity;
mod condition;
mod diagnosis;
mod drain;
mod duty;
mod health;
mod lane;
mod listening;
mod observe;
mod outcome;
mod plan;
mod report;
mod request;
mod revision;
mod settle;
mod traffic;

use std::collections::BTreeSet;

use activity::Activity;
use condition::Conditions;
pub(super) use condition::StatusGate;
pub(super) use diagnosis::not_listening;
pub(super) use duty::Bar;
use health::Health;
use lane::{Job, Lanes};
pub(super) use request::Sent;
use revision::Revision;
pub(super) use traffic::Route;
use traffic::Traffic;
pub(crate) use traffic::is_gateway_switch;

use super::identity::{self, Identity};
use super::objects::Builder;
use super::observed::{Autoscaler, Deployment, Managed, Pod, Service};
use super::spec::{Policy, Spec};
use crate::api::{Kind, Name, ObjectName, Version};
use crate::cluster::Sight;
use crate::context::Context;
use crate::{CallId, Config, Standing, Time};
use serde_json::Value;

const LEASE_LABEL: &str = "ebb/lease";

/// Everything under one workload name. With objects and no Function, it is an orphan.
pub(super) struct Workload {
    pub(super) name: ObjectName,
    pub(super) address: Name,
    /// Absent while the only objects of this name carry labels that do not lead to it.
    pub(super) identity: Option<Identity>,
    pub(super) function: Option<Function>,
    service: Option<Service>,
    deployment: Option<Deployment>,
    autoscaler: Option<Autoscaler>,
    /// In the order in which they were first seen.
    pods: Vec<Pod>,
    /// The names of the pods that are being deleted, each with since when.
    terminating: Vec<(Name, Time)>,
    revision: Revision,
    pub(super) callers: BTreeSet<CallId>,
    pub(super) traffic: Traffic,
    activity: Activity,
    health: Health,
    lanes: Lanes,
    references: References,
    /// The port that its Service should lead to.
    port: Option<u16>,
    /// A direct read has shown that the Function no longer wants these objects.
    disowned: bool,
}

pub(super) struct Function {
    pub(super) spec: Spec,
    version: Version,
    generation: u64,
    standing: Standing,
    /// It has been deleted for its lease, and the watch has yet to say so.
    released: bool,
    conditions: Conditions,
}

/// The state of a function's Secrets and ConfigMaps. An index is into [`Spec::references`].
#[derive(Clone, Copy, PartialEq, Eq)]
enum References {
    Present {
        version_sum: u128,
    },
    /// The watch lacks this one, but may only be behind.
    Unseen(usize),
    Missing(usize),
}

impl Workload {
    /// `started` is when this process began, and the last moment at which another may have given
    /// out the address.
    pub(super) fn new(name: ObjectName, started: Time, config: &Config) -> Self {
        Self {
            address: identity::address(&name, config),
            name,
            identity: None,
            function: None,
            service: None,
            deployment: None,
            autoscaler: None,
            pods: Vec::new(),
            terminating: Vec::new(),
            revision: Revision::default(),
            callers: BTreeSet::new(),
            traffic: Traffic::default(),
            activity: Activity::new(started + config.router_address_ttl),
            health: Health::default(),
            lanes: Lanes::default(),
            references: References::Present { version_sum: 0 },
            port: None,
            disowned: false,
        }
    }

    /// Whether nothing is left to remember. A change of executor type can be undone, so an address
    /// that a router may hold is something.
    pub(super) fn is_vacant(&self, now: Time) -> bool {
        self.function.is_none()
            && !self.has_objects()
            && self.pods.is_empty()
            && self.terminating.is_empty()
            && !self.lanes.any_busy()
            && self.traffic.open == 0
            && self.activity.address_until <= now
    }

    /// Whether its address leads to a ready pod that is not being scaled away.
    pub(super) fn can_serve(&self) -> bool {
        let (Some(service), Some(deployment)) = (&self.service, &self.deployment) else {
            return false;
        };
        let port = service.target_port.filter(|_| service.selector == deployment.selector);
        // The two watches lag independently, so each must show a ready pod.
        let reported = deployment.status.ready > 0
            && deployment.status.observed_generation >= self.activity.raised_in_generation;
        let reachable = self
            .pods
            .iter()
            .any(|pod| pod.ready && port.is_some_and(|port| pod.ports.contains(&port)));
        let leaving =
            service.managed.deleting || deployment.managed.deleting || deployment.replicas == 0;
        self.activity.begun && reported && reachable && !leaving && !self.activity.is_emptying()
    }

    /// An invalid Function keeps the minimum that was last applied.
    pub(super) fn policy(&self) -> Policy {
        let spec = self.function.as_ref().map(|function| &function.spec);
        let Some((spec, policy)) = spec.and_then(|spec| Some((spec, spec.policy?))) else {
            return Policy::FALLBACK;
        };
        if spec.blueprint.is_ok() {
            return policy;
        }
        let on_deployment = self.deployment.as_ref().and_then(|it| it.applied_min_scale);
        match on_deployment.or(self.autoscaler.as_ref().and_then(|it| it.applied_min_scale)) {
            Some(min_scale) => Policy { min_scale, scales_down: true, ..policy },
            None => Policy {
                min_scale: 0,
                scales_down: policy.scales_down && policy.min_scale == 0,
                ..policy
            },
        }
    }

    /// The lease that it goes with. An undecodable Function is never touched, so it has none.
    pub(super) fn lease(&self) -> Option<&str> {
        let spec = self
            .function
            .as_ref()
            .map(|function| &function.spec)
            .filter(|spec| spec.policy.is_some())?;
        spec.labels.get(LEASE_LABEL).map(String::as_str).filter(|lease| !lease.is_empty())
    }

    /// The name under which it is reported.
    pub(super) fn function_name(&self) -> &ObjectName {
        self.identity.as_ref().map_or(&self.name, |identity| &identity.function)
    }

    /// The kinds that it cannot be served without, and where each is watched.
    fn essentials(&self) -> [(Kind, &str); 4] {
        let (home, here) = (&*self.function_name().namespace, &*self.name.namespace);
        [(Kind::Function, home), (Kind::Service, here), (Kind::Deployment, here), (Kind::Pod, here)]
    }

    pub(super) fn sight(&self, cx: &Context) -> Sight {
        let sights = self.essentials().map(|(kind, namespace)| cx.cluster.sight(kind, namespace));
        sights.into_iter().fold(Sight::Live, Sight::min)
    }

    /// Whether a feed that comes alive could let it do more.
    pub(super) fn awaits_sight(&self, cx: &Context) -> bool {
        self.sight(cx) < Sight::Live
            || cx.cluster.sight(Kind::HorizontalPodAutoscaler, &self.name.namespace) < Sight::Live
            || !matches!(self.references, References::Present { .. })
    }

    /// The callers and the gateway's requests that wait for it.
    fn waiting(&self) -> usize {
        self.callers.len() + self.traffic.held.len()
    }

    /// Whether one more use changes nothing but the time of its sleep.
    fn is_plainly_awake(&self) -> bool {
        self.activity.awake && self.activity.lowering.is_none() && self.replicas() > 0
    }

    fn has_objects(&self) -> bool {
        self.service.is_some() || self.deployment.is_some() || self.autoscaler.is_some()
    }

    pub(super) fn replicas(&self) -> u32 {
        self.deployment.as_ref().map_or(0, |deployment| deployment.replicas)
    }

    /// The fewest pods that it should have now.
    fn floor(&self) -> u32 {
        self.policy().min_scale.max(self.activity.awake.into())
    }

    fn managed(&self, job: Job) -> Option<&Managed> {
        match job {
            Job::Service => self.service.as_ref().map(|service| &service.managed),
            Job::Revisions | Job::Deployment | Job::Scale => {
                self.deployment.as_ref().map(|deployment| &deployment.managed)
            }
            Job::Autoscaler => self.autoscaler.as_ref().map(|autoscaler| &autoscaler.managed),
            Job::Function | Job::Reference | Job::Event => None,
        }
    }

    fn builder<'a>(&'a self, config: &'a Config) -> Option<Builder<'a>> {
        let function = self.function.as_ref()?;
        let selector = self.managed(Job::Deployment).map(|deployment| deployment.content.unpack());
        Some(Builder {
            config,
            identity: self.identity.as_ref()?,
            workload: &self.name,
            spec: &function.spec,
            function_version: function.version,
            references: match self.references {
                References::Present { version_sum } => Some(version_sum),
                References::Unseen(_) | References::Missing(_) => None,
            },
            selector: selector
                .and_then(|mut it| it.pointer_mut("/spec/selector/matchLabels").map(Value::take))
                .filter(Value::is_object),
            port: self.port?,
            fallback: self.revisions().filter(|_| self.revision.falls_back).map(|it| it.previous()),
        })
    }
}
