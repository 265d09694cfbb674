//! The values that pass between the core and a runtime. This is the crate's public API, and it
//! depends on no other part of the crate.

pub mod api;
mod call;
mod cause;
mod client;
mod config;
pub mod etcd;
mod function;
mod gateway;
mod lease;
mod message;
mod namespaces;
mod notice;
mod policy;
mod probe;
mod replica;
mod savings;
mod service;
mod time;

pub use call::{Answer, Call, CallId};
pub use cause::{Cause, Reason};
pub(crate) use client::Screening;
pub use client::{Client, StartProgress, StartStage};
pub use config::{Config, PullPolicy};
pub use function::{FunctionPage, FunctionReport, Hold, Phase};
pub use gateway::{Destination, Dialled};
// A type alias could be marked as deprecated, but `use Standing::Live` would not compile with one.
/// Deprecated: this is the earlier name of [`LeaseState`].
pub use lease::LeaseState as Standing;
pub(crate) use lease::is_default;
pub use lease::{
    HeldObject, HoldingsReport, LeaseConfig, LeaseOperation, LeaseOptions, LeaseReport, LeaseState,
};
pub use message::{Command, Input};
pub use namespaces::{FollowConfig, LabelSelector};
pub use notice::{Notice, Severity};
pub use policy::{ConcurrencyReport, PolicyReport, Slowdown, UseReport, WakeReport};
pub use probe::Check;
pub(crate) use replica::{
    DrainRequest, LoadReply, LoadReport, ServicePorts, ServicesReply, ServicesReport,
};
pub use replica::{FollowerReport, LeaderReply, ReplicaConfig};
pub use savings::{AutoIdleReport, ExpectedUse, ObservationReport, SavingsReport};
pub use service::{PortReport, ServiceReport, ServicesConfig};
pub use time::Time;

/// The earlier name of [`Destination`].
#[deprecated = "use `Destination`"]
pub type Target = Destination;

/// The earlier name of [`FollowerReport`].
#[deprecated = "use `FollowerReport`"]
pub type Traffic = FollowerReport;

/// The earlier name of [`LeaderReply`].
#[deprecated = "use `LeaderReply`"]
pub type Orders = LeaderReply;
