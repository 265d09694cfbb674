//! The `ebb` and `world` sections of a scenario.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use ebb_core::api::{Kind, Name, ObjectName};
use ebb_core::{Config, FollowConfig, LabelSelector, LeaseConfig, ServicesConfig};
use serde::{Deserialize, Serialize};

use super::{Span, is_default};

/// How ebb is started.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct EbbSettings {
    /// Empty means all, unless one of the next two is set.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) namespaces: BTreeSet<Name>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) namespace_selector: Option<LabelSelector>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) fission_tenants: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) function_namespace: Option<Name>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) router_address_ttl: Option<Span>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) start_asleep: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) allow_service_accounts: BTreeSet<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) disable_owner_references: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) api_rate: Option<std::num::NonZeroU32>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) api_burst: Option<std::num::NonZeroU32>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) gateway_via_service: bool,
    /// No router is expected, so ebb sees every request.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) gateway_only: bool,
    /// How many requests may be at the gateway, and how many callers may wait.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) requests_max: Option<std::num::NonZeroU32>,
    /// With any number, they elect a leader.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) replicas: Option<std::num::NonZeroU8>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) leases: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) lease_store: LeaseStore,
    /// What a lease may hold besides Functions.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) lease_kinds: BTreeSet<Kind>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) silence_grace: Option<Span>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) yuanrong: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) az_prefix: Option<Name>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) pats: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) services: bool,
    /// How many ports ebb has for them.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) service_ports: Option<std::num::NonZeroU8>,
    /// The CRD is ebb's own, which gives each Function a phase.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) shows_phases: bool,
    /// `services` implies this.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) namespace_defaults: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum LeaseStore {
    #[default]
    Etcd,
    Kubernetes,
}

impl EbbSettings {
    pub(crate) fn has_leases(&self) -> bool {
        self.leases || self.yuanrong || self.pats
    }

    pub(crate) fn config(&self) -> Config {
        let mut config = Config::default();
        let mut follows = FollowConfig::default();
        follows.selector = self.namespace_selector.clone();
        follows.fission_tenants = self.fission_tenants;
        config.follows = (follows != FollowConfig::default()).then_some(follows);
        let is_everywhere = self.namespaces.is_empty() && config.follows.is_none();
        config.namespaces = (!is_everywhere).then(|| self.namespaces.clone());
        config.default_workload_namespace = self.function_namespace.clone();
        config.router_address_ttl =
            self.router_address_ttl.map_or(config.router_address_ttl, |ttl| ttl.0);
        config.start_asleep = self.start_asleep;
        config.gateway_via_service = self.gateway_via_service;
        config.gateway = self.gateway_only;
        config.routers = !self.gateway_only;
        if let Some(max) = self.requests_max {
            config.gateway_requests_max = max.get() as usize;
            config.waiting_callers_max = max.get() as usize;
        }
        config.allowed_service_accounts = self.allow_service_accounts.clone();
        config.owner_references = !self.disable_owner_references;
        config.api_rate = self.api_rate.map_or(config.api_rate, Into::into);
        config.api_burst = self.api_burst.map_or(config.api_burst, Into::into);
        config.shows_phases = self.shows_phases;
        config.early_probes = true;
        config.direct_reads = true;
        config.namespace_defaults = self.namespace_defaults || self.services;
        config.services = self.services.then(|| {
            let mut services = ServicesConfig::default();
            let first = *services.ports.start();
            services.namespaces = config.namespaces.clone();
            services.connections_max = config.gateway_requests_max;
            if let Some(count) = self.service_ports {
                services.ports = first..=first + u16::from(count.get() - 1);
            }
            services
        });
        config.leases = self.has_leases().then(|| {
            let mut leases = LeaseConfig::default();
            leases.silence_grace = self.silence_grace.map_or(leases.silence_grace, |grace| grace.0);
            leases.yuanrong = self.yuanrong;
            leases.pats = self.pats;
            leases.in_kubernetes = (self.lease_store == LeaseStore::Kubernetes)
                .then(|| ObjectName::new("ebb", "ebb-leases"));
            if !self.lease_kinds.is_empty() {
                leases.kinds = self.lease_kinds.iter().map(|kind| kind.plural().into()).collect();
                leases.namespaces = config.namespaces.clone();
                leases.own_namespace = Some("ebb".into());
            }
            leases.az_prefix =
                self.az_prefix.as_ref().map(|zone| format!("/{zone}")).unwrap_or_default();
            leases
        });
        config
    }
}

/// How the cluster behaves when nothing is wrong.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct WorldSettings {
    pub(crate) pod_start: Span,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) images: BTreeMap<String, Image>,
    pub(crate) routers: std::num::NonZeroU8,
    /// Routers ask ebb at once when a Service has no endpoints, as Fission's do since v1.26.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) endpoint_slices: bool,
    /// Varies every small delay, so that things overtake one another.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) jitter: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) page_size: Option<std::num::NonZeroU32>,
    /// How many pods each function may have, those that are terminating included.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) pod_quota: Option<u8>,
    /// How long kube-proxy takes to act on a change to a Service or its EndpointSlices. The default is a second.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) proxy_lag: Option<Span>,
}

impl Default for WorldSettings {
    fn default() -> Self {
        Self {
            pod_start: Span(Duration::from_secs(2)),
            images: BTreeMap::new(),
            routers: std::num::NonZeroU8::MIN,
            endpoint_slices: false,
            jitter: false,
            page_size: None,
            pod_quota: None,
            proxy_lag: None,
        }
    }
}

/// How the pods of one image start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Image {
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) start: Option<Span>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) fails: Option<PodFailure>,
    /// For so long after it runs, a pod refuses the gateway's connections.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) listens_after: Span,
    /// For so long after it listens, a pod fails its probes.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) warms_up_for: Span,
    /// If this is set, the kubelet probes a running pod only so often. Otherwise the pod is ready at once.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) probed_every: Option<Span>,
}

impl Image {
    /// How long after it runs a pod passes its probes.
    pub(crate) fn until_healthy(&self) -> Duration {
        self.listens_after.0 + self.warms_up_for.0
    }

    /// How long after it runs the kubelet finds that out.
    pub(crate) fn until_ready(&self) -> Duration {
        let Some(period) = self.probed_every.filter(|it| !it.0.is_zero()) else {
            return Duration::ZERO;
        };
        let probes = self.until_healthy().as_nanos().div_ceil(period.0.as_nanos());
        period.0.saturating_mul(probes.try_into().unwrap_or(u32::MAX))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum PodFailure {
    ImagePull,
    CrashLoop,
    Unschedulable,
    /// Only the pod's Events say so.
    MissingVolume,
    ProbeFailing,
    /// The kubelet says that it pulls too often, which passes by itself.
    BusyRegistry,
    #[serde(skip)]
    MissingReference,
}

impl PodFailure {
    /// Whether ebb may wait for it to pass.
    pub(crate) fn may_pass(self) -> bool {
        matches!(self, Self::Unschedulable | Self::ProbeFailing | Self::BusyRegistry)
    }
}
