//! The parts of Kubernetes around the API server: its controllers, the kubelet, the users who write
//! to it, and the network that leads to it. What they remember is in the [model](crate::model).

pub(super) mod autoscaler;
pub(super) mod cron_jobs;
pub(super) mod deployments;
pub(super) mod endpoints;
pub(super) mod git_ops;
pub(super) mod kubelet;
mod lease_store;
pub(super) mod network;
mod stateful_sets;
pub(super) mod users;
