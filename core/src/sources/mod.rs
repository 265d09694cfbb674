//! A *source* watches one kind of workload, and connects it to the rest of the core.
//!
//! For each workload it keeps a [`Scaler`](crate::scaler::Scaler) and a
//! [`Backend`](crate::routing::Backend), describes the workload to them, and turns the scaler's
//! decisions into requests to Kubernetes. [`fission`] is the source for Functions, and [`service`] for the
//! Deployments and StatefulSets behind labelled Services. The other modules here are shared by both. To add
//! a source, add a folder beside them. docs/design/architecture.md lists the steps.

mod arrival;
mod directives;
pub(crate) mod fission;
pub(crate) mod named;
mod pauses;
mod pods;
mod recent_uses;
mod requests;
mod scaling;
pub(crate) mod service;
