//! A *source* watches one kind of workload, and connects it to the rest of the core.
//!
//! For each workload it keeps a [`Scaler`](crate::scaler::Scaler) and a
//! [`Backend`](crate::routing::Backend), describes the workload to them, and turns the scaler's
//! decisions into requests to Kubernetes. To add a kind of workload, add a folder beside
//! [`fission`], and give it its events and calls in `machine`. docs/design/architecture.md lists the steps.

pub(crate) mod fission;
mod pods;
