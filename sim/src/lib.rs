//! Runs ebb's real core against a modelled cluster, in virtual time, and checks its promises.
//!
//! A run is a pure function of its scenario, so its text can be kept as a snapshot:
//!
//! ```no_run
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let run = ebb_sim::Scenario::read("tests/checkout.yaml")?.run()?;
//! insta::assert_snapshot!(run);
//! # Ok(()) }
//! ```

mod advice;
mod check;
mod cli;
#[cfg(test)]
mod disorder;
mod explore;
mod model;
mod replay;
mod report;
mod run;
mod scenario;
mod traffic;
mod traffic_run;
mod world;

#[doc(hidden)]
pub use cli::main;
pub use explore::{Exploration, Failure, explore};
pub use replay::{Replay, ReplayError, replay};
pub use report::{Coverage, Summary};
pub use run::{Broken, Run};
pub use scenario::{Scenario, ScenarioError};
