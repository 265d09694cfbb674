//! Gives each test a namespace, a service account and an ebb of its own.

mod audit;
mod browser;
mod dashboard;
mod etcd;
mod fission;
mod http;
mod kube;
mod link;
mod load;
mod namespaces;
mod process;
pub(crate) mod programs;
mod sample;
mod services;
mod shell;
pub(crate) mod shop;
mod signature;
mod sink;
mod site;
mod turns;
mod yuanrong;

use std::time::{Duration, Instant};

pub(crate) use audit::Audit;
pub(crate) use browser::Browser;
pub(crate) use dashboard::Dashboard;
pub(crate) use etcd::{Etcd, free_address};
pub(crate) use fission::{Fission, guide};
pub(crate) use http::{Connection, Reply, raw, request};
pub(crate) use kube::{crd, crd_is_ebbs, kube};
pub(crate) use link::Link;
pub(crate) use load::Load;
pub(crate) use process::{Ebb, binary, built, ebb, output_of};
pub(crate) use sample::{copy_with_libraries, load_program, sample, sample_image};
use serde_json::{Value, json};
pub(crate) use services::workload_spec;
pub(crate) use shell::Shell;
pub(crate) use signature::signature;
pub(crate) use sink::Sink;
pub(crate) use site::Site;
pub(crate) use yuanrong::Upstream;

const CLUSTER_SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy/cluster");
pub(crate) const PATIENCE: Duration = Duration::from_secs(90);

/// Waits until `probe` finds something.
#[track_caller]
pub(crate) fn find<T>(what: &str, probe: impl FnMut() -> Option<T>) -> T {
    poll(Duration::from_millis(100), what, probe)
}

#[track_caller]
fn poll<T>(gap: Duration, what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(gap);
    }
}

#[track_caller]
pub(crate) fn until(what: &str, mut holds: impl FnMut() -> bool) {
    find(what, || holds().then_some(()));
}

pub(crate) fn pause(seconds: u64) {
    std::thread::sleep(Duration::from_secs(seconds));
}

/// Runs `deploy/cluster`.
pub(crate) fn cluster(arguments: &[&str]) {
    assert!(std::process::Command::new(CLUSTER_SCRIPT).args(arguments).status().unwrap().success());
}

/// The container of a function that answers with its variable `GREETING`, changed by `patch`.
pub(crate) fn container(port: u16, patch: &Value) -> Value {
    let script = format!(
        "trap exit TERM; echo -n ${{GREETING:-hello}} >/tmp/index.html; httpd -f -p {port} -h /tmp & wait"
    );
    let base = json!({"name": "app", "image": "busybox:stable", "command": ["sh", "-c", script], "ports": [{"containerPort": port}]});
    json!({"podspec": {"containers": [merged(base, patch)]}})
}

/// The part of a spec that sets fields of the execution strategy.
pub(crate) fn strategy(fields: &Value) -> Value {
    json!({"InvokeStrategy": {"ExecutionStrategy": fields}})
}

pub(crate) fn merged(mut base: Value, patch: &Value) -> Value {
    json_patch::merge(&mut base, patch);
    base
}

/// Where openYuanrong lists an instance.
pub(crate) fn instance_key(function: &str, id: &str) -> String {
    format!("/sn/instance/business/yrk/tenant/t/function/{function}/version/v/defaultaz/r/{id}")
}
