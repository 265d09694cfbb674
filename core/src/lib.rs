//! Every decision that ebb takes, as a state machine with no IO.
//!
//! A runtime feeds [`Core::handle`] with what happened, performs what [`Core::poll_command`]
//! returns, and comes back by [`Core::poll_timeout`]. The same inputs give the same commands.
//!
//! This runtime has an empty cluster behind it, and asks for a function that is not there:
//!
//! ```
//! use ebb_core::api::{ObjectName, Verb, Response};
//! use ebb_core::{Answer, Call, CallId, Command, Config, Core, Input, Reason, Time};
//!
//! let now = Time::ZERO;
//! let mut core = Core::new(now, Config::default());
//! let function = ObjectName::new("default", "hello");
//! let call = Call::Address { function, uid: None, trace: None };
//! core.handle(now, Input::Call { id: CallId(1), call });
//!
//! let mut answers = Vec::new();
//! while let Some(command) = core.poll_command() {
//!     match command {
//!         Command::Request { id, request } => {
//!             // A real runtime sends `request.method()`, `path()`, `headers()` and `body()`.
//!             let responses = match request.verb {
//!                 Verb::Release => request.decode(200, br#"{"gitVersion":"v1.34.3"}"#),
//!                 Verb::List { .. } => request.decode(200, br#"{"metadata":{"resourceVersion":"1"}}"#),
//!                 Verb::Watch { .. } => vec![Response::Watching],
//!                 _ => request.decode(404, br#"{"details":{"name":"hello"}}"#),
//!             };
//!             for response in responses {
//!                 core.handle(now, Input::Response { request: id, response });
//!             }
//!         }
//!         Command::Answer { answer, .. } => answers.push(answer),
//!         Command::Report(notice) => println!("{notice}"),
//!         _ => {}
//!     }
//! }
//! assert!(matches!(&answers[..], [Answer::Failed(cause)] if cause.reason == Reason::NotFound));
//! assert_eq!(core.poll_timeout(), None, "nothing polls");
//! ```

mod base;
mod concurrency;
mod context;
mod election;
mod forecast;
mod groups;
mod holdings;
mod interface;
mod kube;
mod leases;
mod machine;
mod namespaces;
mod policy;
mod prober;
pub mod recording;
mod routing;
mod savings;
mod scaler;
mod sources;
mod yuanrong;

pub use interface::*;
pub use leases::{MigrationIo, migrate_leases};
pub use machine::Core;
pub use policy::{IgnoreRules, annotation_mistakes};
pub use routing::{Attempts, Resend, Unanswered};
pub use sources::fission::{RouterError, RouterRequest};
pub use yuanrong::Export;
