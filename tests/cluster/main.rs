//! The `ebb` binary against a real API server, kubelet and etcd. Run these with `tests/run cluster`.
#![expect(clippy::unwrap_used, reason = "a test's helpers fail as the test does")]

mod adopt;
mod causes;
mod chart;
mod commands;
mod conformance;
mod create;
mod doctor;
mod drain;
mod environments;
mod explain;
mod fission;
mod forward;
mod gateway;
mod guard;
mod harness;
mod jobs;
mod leases;
mod limits;
mod namespaces;
mod outage;
mod overload;
mod pats;
mod phases;
mod plan;
mod portability;
mod record;
mod released;
mod replicas;
mod restore;
mod revisions;
mod services;
mod spans;
mod update;
mod wake;
mod yuanrong;
