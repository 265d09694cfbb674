//! The values that pass between the core and a runtime.

mod call;
mod config;
mod gateway;
mod lease;
mod message;
mod notice;
mod replica;

pub use call::{Answer, Call, CallId, Cause, FunctionPage, FunctionReport, Hold, Phase, Reason};
pub use config::{Config, PullPolicy};
pub use gateway::Target;
pub use lease::{LeaseConfig, LeaseOperation, LeaseReport, Standing};
pub use message::{Command, Input};
pub use notice::{Notice, Severity};
pub use replica::{Orders, ReplicaConfig, Traffic};
