//! The settings of the core.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::api::Name;
use crate::{FollowConfig, LeaseConfig, ReplicaConfig, ServicesConfig};

/// The settings that bear on decisions. Start from [`Config::default`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Config {
    /// Where Functions are watched. `None` means everywhere, and an empty set needs no Kubernetes.
    pub namespaces: Option<BTreeSet<Name>>,
    /// Adds namespaces that come and go to those.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub follows: Option<FollowConfig>,
    /// Where the Functions of the namespace called `default` run, if not there.
    pub default_workload_namespace: Option<Name>,
    /// How long a router may keep an address that it was given.
    pub router_address_ttl: Duration,
    /// Whether a new Function with `MinScale` 0 waits for a request before it gets a pod.
    pub start_asleep: bool,
    /// The service accounts that a podspec may name.
    pub allowed_service_accounts: BTreeSet<String>,
    /// The pull policy of a container that names none.
    pub pull_policy: PullPolicy,
    /// Whether pods are annotated to keep Istio's sidecar out.
    pub istio: bool,
    /// Whether a Function owns its objects.
    pub owner_references: bool,
    /// Makes addresses fully qualified, under this domain.
    pub cluster_domain: Option<String>,
    /// API requests a second, lists and watches aside.
    pub api_rate: u32,
    /// API requests that may go at once after a quiet spell.
    pub api_burst: u32,
    /// How long open calls may take to finish at shutdown.
    pub drain_timeout: Duration,
    /// How many callers may wait for functions. No one function gets all of these places.
    pub waiting_callers_max: usize,
    /// How many requests may be held or open at the gateway, shared in the same way.
    pub gateway_requests_max: usize,
    /// Whether the gateway runs. The runtime can then reach pods, and performs
    /// [`Command::Dial`](crate::Command::Dial).
    pub gateway: bool,
    /// Whether Fission's routers are expected. They send requests that ebb cannot see.
    pub routers: bool,
    /// Whether the gateway sends requests to Services, and not straight to pods.
    pub gateway_via_service: bool,
    /// Whether ebb keeps a Function's phase, replicas and URL in its status, and writes an Event for each
    /// sleep and wake. It does so only where the CRD has given the Function a phase.
    pub shows_phases: bool,
    /// For that status, where clients reach the gateway, with no slash at the end.
    pub gateway_url: Option<String>,
    /// The same for routing by host, with a `*` in place of the function.
    pub gateway_host_url: Option<String>,
    /// Whether Fission's executor runs too, and so sees to its own finalizer.
    pub beside_fission: bool,
    /// Turns leases on.
    pub leases: Option<LeaseConfig>,
    /// Turns on the management of labelled Services.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub services: Option<ServicesConfig>,
    /// Whether the annotations of a namespace are the defaults for its workloads.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub namespace_defaults: bool,
    /// Whether the runtime performs [`Command::Probe`](crate::Command::Probe).
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub early_probes: bool,
    /// Whether the runtime performs [`Verb::Select`](crate::api::Verb::Select), with which a function can
    /// be served before the first lists have loaded.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub direct_reads: bool,
    /// Makes this one of several replicas.
    pub replica: Option<ReplicaConfig>,
    /// Seeds the jitter of retries, and names the process in etcd. No two processes may share one.
    pub seed: u64,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            namespaces: Some(BTreeSet::from(["default".into()])),
            follows: None,
            default_workload_namespace: None,
            router_address_ttl: Duration::from_secs(65),
            start_asleep: false,
            allowed_service_accounts: BTreeSet::new(),
            pull_policy: PullPolicy::IfNotPresent,
            istio: false,
            owner_references: true,
            cluster_domain: None,
            api_rate: 200,
            api_burst: 500,
            drain_timeout: Duration::from_secs(30),
            waiting_callers_max: 50_000,
            gateway_requests_max: 50_000,
            gateway: false,
            routers: true,
            gateway_via_service: false,
            shows_phases: false,
            gateway_url: None,
            gateway_host_url: None,
            beside_fission: false,
            leases: None,
            services: None,
            namespace_defaults: false,
            early_probes: false,
            direct_reads: false,
            replica: None,
            seed: 0,
        }
    }
}

impl Config {
    /// Whether Functions are served in any namespace.
    pub fn has_functions(&self) -> bool {
        self.namespaces.as_ref().is_none_or(|named| !named.is_empty()) || self.follows_functions()
    }

    pub(crate) fn follows_functions(&self) -> bool {
        self.follows.as_ref().is_some_and(|follows| follows.functions)
    }

    /// Whether the namespace is served from the start, and for good.
    pub(crate) fn is_named(&self, namespace: &str) -> bool {
        let for_leases = self.leases.as_ref().and_then(|it| it.namespaces.as_ref());
        self.is_named_for_functions(namespace)
            || self.is_named_for_services(namespace)
            || for_leases.is_some_and(|named| named.contains(namespace))
    }

    pub(crate) fn has_no_named_namespace(&self) -> bool {
        let mut lists = self.services.iter().map(|it| &it.namespaces).chain([&self.namespaces]);
        lists.all(|named| named.as_ref().is_some_and(BTreeSet::is_empty))
    }

    pub(crate) fn is_named_for_functions(&self, namespace: &str) -> bool {
        self.namespaces.as_ref().is_none_or(|named| named.contains(namespace))
    }

    pub(crate) fn is_named_for_services(&self, namespace: &str) -> bool {
        let services = self.services.as_ref();
        services
            .is_some_and(|it| it.namespaces.as_ref().is_none_or(|named| named.contains(namespace)))
    }

    /// Whether this process can open connections to pods.
    pub(crate) fn reaches_pods(&self) -> bool {
        self.gateway && !self.gateway_via_service
    }

    pub(crate) fn workload_namespace<'a>(&'a self, function_namespace: &'a Name) -> &'a Name {
        match &self.default_workload_namespace {
            Some(elsewhere) if &**function_namespace == "default" => elsewhere,
            _ => function_namespace,
        }
    }
}

/// A container's `imagePullPolicy`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum PullPolicy {
    /// Ask the registry at each start.
    Always,
    /// Pull what the node lacks.
    IfNotPresent,
    /// Use only what the node has.
    Never,
}
