//! ebb beside its peers, one part at a time, each on a new cluster. Run it with `tests/run bench`.

#![expect(clippy::unwrap_used, reason = "a benchmark's helpers fail as it does")]

mod crowd;
mod environments;
mod etcd;
mod executor;
mod expiry;
mod gateway;
mod growth;
#[expect(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../../cluster/harness/mod.rs"]
mod harness;
mod knative;
mod lease_store;
mod leases;
mod load;
mod meter;
mod namespaces;
mod overload;
mod report;
mod router;
mod services;
mod soak;
mod starts;
mod wakes;
mod yuanrong;

fn main() {
    match std::env::args().nth(1).as_deref() {
        Some("executor") => executor::run(),
        Some("wakes") => wakes::run(),
        Some("starts") => starts::run(),
        Some("knative") => knative::run(),
        Some("gateway") => gateway::run(),
        Some("services") => services::run(),
        Some("environments") => environments::run(),
        Some("namespaces") => namespaces::run(),
        Some("leases") => leases::run(),
        Some("lease-store") => lease_store::run(),
        Some("yuanrong") => yuanrong::run(),
        Some("expiry") => expiry::run(),
        Some("many-functions") => growth::functions(),
        Some("many-leases") => growth::leases(),
        Some("overload") => overload::run(),
        Some("soak") => soak::run(),
        other => panic!("{other:?} is not a part"),
    }
}
