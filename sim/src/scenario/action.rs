//! The actions that a step of a scenario can take.

use ebb_core::api::{Kind, Name};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::scalars::or_name;
use super::services::{Connection, GitOps};
use super::yuanrong::{FrontendTrouble, Instance, Job, LeaseEvent, OperatorTrouble};
use super::{Client, EbbSettings, Manifest, PodFailure, Ref, Span, is_default};

/// What a step does. docs/reference/scenarios.md describes each.
#[derive(
    Clone, Debug, PartialEq, Serialize, Deserialize, strum::IntoStaticStr, strum::VariantNames,
)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase", deny_unknown_fields)]
#[strum(serialize_all = "camelCase")]
pub(crate) enum Action {
    // Users
    Apply(Manifest),
    Patch {
        #[serde(default = "function", skip_serializing_if = "is_function")]
        kind: Kind,
        name: Ref,
        merge: Value,
    },
    Delete(#[serde(deserialize_with = "or_name")] Target),
    Recreate(Ref),
    Scale {
        function: Ref,
        replicas: u16,
    },

    /// As `ebb sleep` does, for a function or a Service.
    Sleep(Ref),

    // Traffic
    Request(#[serde(deserialize_with = "or_name")] RouterRequest),
    Call(#[serde(deserialize_with = "or_name")] Call),
    Gateway(#[serde(deserialize_with = "or_name")] GatewayRequest),
    Tap(Ref),
    Load {
        function: Ref,
        pods: u16,
    },

    // Managed Services
    Connect(#[serde(deserialize_with = "or_name")] Connection),
    GitOps(GitOps),

    // The cluster
    Image {
        name: String,
        #[serde(default, skip_serializing_if = "is_default")]
        start: Option<Span>,
        #[serde(default, skip_serializing_if = "is_default")]
        fails: Option<PodFailure>,
        #[serde(default, skip_serializing_if = "is_default")]
        listens_after: Span,
    },
    KillPod(Ref),
    /// A Job falls due, and runs unless its CronJob is suspended.
    RunJob {
        cron_job: Ref,
        r#for: Span,
    },
    Quota(Span),
    StallController(Span),

    // Between ebb and the API server
    Api(ApiTrouble),
    Outage(Span),
    StallWatch {
        #[serde(default, skip_serializing_if = "is_default")]
        kind: Option<Kind>,
        r#for: Span,
    },
    BreakWatch {
        #[serde(default, skip_serializing_if = "is_default")]
        kind: Option<Kind>,
        #[serde(default, skip_serializing_if = "is_default")]
        expired: bool,
    },

    // Leases
    Hold(Holding),
    EndLease(Name),
    CutClients(Span),
    Etcd(EtcdTrouble),
    RestoreEtcd(Restore),
    Overload(Span),
    Rival(Span),

    // openYuanrong
    Job(Job),
    Event(LeaseEvent),
    Manager(Span),
    Frontend(FrontendTrouble),
    Compact(Span),
    Instance(Instance),
    StallOperator(OperatorTrouble),

    // ebb's process
    Crash(Crash),
    Restart(Span),
    Pause(Span),
    ClockJump(i32),
    Partition(Partition),
    /// Hits, or is sent to, a follower and not the leader.
    Follower(Box<Action>),
}

/// The Service, Deployment and HPA of a function go by the function's name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Target {
    #[serde(default = "function", skip_serializing_if = "is_function")]
    pub(crate) kind: Kind,
    pub(crate) name: Ref,
    /// How long a finalizer keeps it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) lingers: Span,
}

/// An end user's request, through a router.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct RouterRequest {
    pub(crate) function: Ref,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) lasting: Span,
}

/// An end user's request, through ebb's gateway.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct GatewayRequest {
    pub(crate) function: Ref,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) lasting: Span,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) hang_up_after: Option<Span>,
    /// What is compared with the Function's `ebb/token-sha256`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) token: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) client: Client,
}

/// A call straight to ebb, for a function's address.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Call {
    pub(crate) function: Ref,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) hang_up_after: Option<Span>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Crash {
    pub(crate) down: Span,
    /// Puts the crash off until ebb has sent this many more writes, or taken this many inputs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) after_writes: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) after_inputs: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ApiTrouble {
    pub(crate) fault: ApiFault,
    pub(crate) r#for: Span,
    /// The share of requests that it hits. The default is all.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) percent: Option<u8>,
    /// A verb, a resource or both, as in `patch deployments/scale`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) only: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) namespace: Option<Name>,
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[serde(rename_all = "camelCase")]
#[strum(serialize_all = "camelCase")]
pub(crate) enum ApiFault {
    Delay,
    LostRequest,
    LostReply,
    LateReply,
    /// The request lands after ebb has given up on it.
    LateWrite,
    Conflict,
    Throttle,
    ServerError,
    Forbidden,
    MissingCrd,
    StaleRelist,
}

/// A replica cannot reach the others, or the API server, or either.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Partition {
    pub(crate) r#for: Span,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) from_api_too: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) from_api_only: bool,
}

/// A client who creates a lease, renews it three times a term, and then leaves.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Holding {
    pub(crate) lease: Name,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) term: Option<Span>,
    pub(crate) r#for: Span,
    /// It ends the lease as it leaves, and does not just vanish.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) ends: bool,
    /// So many clients, with numbered leases.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) clients: Option<u16>,
    /// What it holds is kept asleep for this long after its end.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) keep: Span,
    #[serde(default, rename = "renewOnUse", skip_serializing_if = "is_default")]
    pub(crate) renew_on_use: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct EtcdTrouble {
    pub(crate) fault: EtcdFault,
    pub(crate) r#for: Span,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) percent: Option<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum EtcdFault {
    Outage,
    Delay,
    LostReply,
    LateWrite,
    /// Watches deliver nothing, and do not say so.
    SilentWatch,
}

/// etcd is backed up now, and restored from that backup later.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Restore {
    pub(crate) after: Span,
    /// It comes back with no data at all.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) empty: bool,
}

impl Action {
    pub(crate) fn uses_gateway(&self) -> bool {
        match self {
            Self::Follower(action) => action.uses_gateway(),
            other => matches!(other, Self::Gateway(_)),
        }
    }

    pub(crate) fn fits_any_lease_store(&self) -> bool {
        !matches!(
            self,
            Self::RestoreEtcd(_)
                | Self::Compact(_)
                | Self::Job(_)
                | Self::Event(_)
                | Self::Manager(_)
                | Self::Instance(_)
        )
    }

    /// The setting that it needs and that is off.
    pub(crate) fn lacks(&self, ebb: &EbbSettings) -> Option<&'static str> {
        let (on, setting) = match self {
            Self::Hold(_)
            | Self::EndLease(_)
            | Self::CutClients(_)
            | Self::Etcd(_)
            | Self::RestoreEtcd(_)
            | Self::Overload(_)
            | Self::Rival(_)
            | Self::Compact(_) => (ebb.has_leases(), "leases: true"),
            Self::Job(_) | Self::Event(_) | Self::Manager(_) | Self::Frontend(_) => {
                (ebb.yuanrong, "yuanrong: true")
            }
            Self::Instance(_)
            | Self::StallOperator(_)
            | Self::Patch { kind: Kind::Pat, .. }
            | Self::Delete(Target { kind: Kind::Pat, .. }) => (ebb.pats, "pats: true"),
            Self::Connect(_) | Self::GitOps(_) | Self::RunJob { .. } => {
                (ebb.services, "services: true")
            }
            Self::Partition(_) | Self::Follower(_) => {
                return ebb.replicas.is_none().then_some("replicas: 2");
            }
            _ => return None,
        };
        (!on).then_some(setting)
    }

    /// The function, or the other workload or Service, that it needs, for a check of the name and for the time line.
    pub(crate) fn function(&self) -> Option<&Ref> {
        match self {
            Self::Patch { kind, name, .. } | Self::Delete(Target { kind, name, .. }) => (!matches!(
                kind,
                Kind::Secret
                    | Kind::ConfigMap
                    | Kind::Pat
                    | Kind::EndpointSlice
                    | Kind::Namespace
                    | Kind::FissionTenant
            ))
            .then_some(name),
            Self::Recreate(function)
            | Self::Tap(function)
            | Self::KillPod(function)
            | Self::Sleep(function)
            | Self::RunJob { cron_job: function, .. }
            | Self::Scale { function, .. }
            | Self::Load { function, .. }
            | Self::Request(RouterRequest { function, .. })
            | Self::Gateway(GatewayRequest { function, .. })
            | Self::Connect(Connection { service: function, .. })
            | Self::Call(Call { function, .. }) => Some(function),
            _ => None,
        }
    }

    /// For a fault that is not one function's, how long it lasts.
    pub(crate) fn fault_span(&self) -> Option<Span> {
        match self {
            Self::Quota(span)
            | Self::StallController(span)
            | Self::CutClients(span)
            | Self::Overload(span)
            | Self::Rival(span)
            | Self::Manager(span)
            | Self::Partition(Partition { r#for: span, .. })
            | Self::Compact(span)
            | Self::Frontend(FrontendTrouble { r#for: span, .. })
            | Self::StallOperator(OperatorTrouble { r#for: span, .. })
            | Self::Etcd(EtcdTrouble { r#for: span, .. })
            | Self::Outage(span)
            | Self::Restart(span)
            | Self::Pause(span)
            | Self::StallWatch { r#for: span, .. }
            | Self::Api(ApiTrouble { r#for: span, .. })
            | Self::Crash(Crash { down: span, .. }) => Some(*span),
            Self::Follower(action) => action.fault_span(),
            Self::BreakWatch { .. } | Self::ClockJump(_) | Self::RestoreEtcd(_) => {
                Some(Span::default())
            }
            _ => None,
        }
    }
}

impl From<Ref> for Target {
    fn from(name: Ref) -> Self {
        Self { kind: Kind::Function, name, lingers: Span::default() }
    }
}

impl From<Ref> for RouterRequest {
    fn from(function: Ref) -> Self {
        Self { function, lasting: Span::default() }
    }
}

impl From<Ref> for GatewayRequest {
    fn from(function: Ref) -> Self {
        Self {
            function,
            lasting: Span::default(),
            hang_up_after: None,
            token: None,
            client: Client::default(),
        }
    }
}

impl From<Ref> for Call {
    fn from(function: Ref) -> Self {
        Self { function, hang_up_after: None }
    }
}

fn function() -> Kind {
    Kind::Function
}

fn is_function(kind: &Kind) -> bool {
    *kind == Kind::Function
}
