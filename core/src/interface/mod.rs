//! The values that pass between the core and a runtime.

mod call;
mod cause;
mod config;
mod function;
mod gateway;
mod lease;
mod message;
mod notice;
mod replica;

pub use call::{Answer, Call, CallId};
pub use cause::{Cause, Reason};
pub use config::{Config, PullPolicy};
pub use function::{FunctionPage, FunctionReport, Hold, Phase};
pub use gateway::{Dialled, Target};
pub use lease::{LeaseConfig, LeaseOperation, LeaseReport, Standing};
pub use message::{Command, Input};
pub use notice::{Notice, Severity};
pub use replica::{Orders, ReplicaConfig, Traffic};
