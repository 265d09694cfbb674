//! More functions than one node can run. The controllers are stopped, and a stand-in reports their pods ready.

use std::net::TcpListener;
use std::time::Instant;

use serde_json::{Value, json};

use crate::harness::{Ebb, Site, cluster, kube, pause};
use crate::router::{self, SECRET};

/// This also listens where the stand-in's pods are said to be, since ebb checks that they do.
pub(crate) fn stop_controllers() {
    let pods = TcpListener::bind("127.0.0.1:8080").unwrap();
    std::thread::spawn(move || pods.incoming().for_each(drop));
    ["controller-manager", "scheduler", "kube-proxy", "coredns"]
        .into_iter()
        .for_each(|part| cluster(&["stop", part]));
}

pub(crate) fn spawn(site: &Site, more: &[(&str, &str)]) -> Ebb {
    site.spawn(
        &[&[("EBB_LOG_LEVEL", "info"), ("FISSION_INTERNAL_AUTH_SECRET", SECRET)], more].concat(),
    )
}

/// Also returns the seconds until it gives this function's address.
pub(crate) fn restart(site: &Site, function: &Value) -> (Ebb, f64) {
    let (began, ebb) = (Instant::now(), spawn(site, &[]));
    let seconds = router::first_answer(&ebb.api, function, began);
    (ebb, seconds)
}

/// Adds these Functions, awake and with all their objects. Returns all that there are.
pub(crate) fn add(site: &Site, manifests: &[Value]) -> Vec<Value> {
    let builder = spawn(site, &[("KUBE_CLIENT_QPS", "5000")]);
    in_parallel(manifests, |manifest| _ = site.create("functions", manifest));
    let await_count = |words: &str| {
        let began = Instant::now();
        while builder.metric(words) < manifests.len() as u64 {
            assert!(began.elapsed().as_secs() < 900, "gave up waiting for {words}");
            pause(1);
        }
    };
    await_count(r#"resource="horizontalpodautoscalers",outcome="applied""#);
    pause(2);
    let mut deployments = site.list("deployments");
    deployments.retain(|deployment| deployment["status"]["readyReplicas"].is_null());
    in_parallel(&deployments, |deployment| mark_ready(site, deployment));
    await_count("ebb_wake_duration_seconds_count");
    pause(3);
    site.list("functions")
}

fn mark_ready(site: &Site, deployment: &Value) {
    let (name, mut pod) =
        (deployment["metadata"]["name"].as_str().unwrap(), deployment["spec"]["template"].clone());
    (pod["metadata"]["name"], pod["metadata"]["labels"]["pod-template-hash"]) =
        (name.into(), "standin".into());
    site.create("pods", &pod);
    let patch = |resource, status| {
        kube().must(
            "PATCH",
            &site.path(resource, &format!("{name}/status")),
            &json!({"status": status}),
        )
    };
    patch(
        "pods",
        json!({"phase": "Running", "podIP": "127.0.0.1", "conditions": [{"type": "Ready", "status": "True"}]}),
    );
    patch(
        "deployments",
        json!({"observedGeneration": deployment["metadata"]["generation"], "replicas": 1, "updatedReplicas": 1, "readyReplicas": 1, "availableReplicas": 1}),
    );
}

pub(crate) fn in_parallel<T: Sync>(items: &[T], act: impl Fn(&T) + Sync) {
    std::thread::scope(|scope| {
        for part in items.chunks(items.len().div_ceil(8)) {
            scope.spawn(|| part.iter().for_each(&act));
        }
    });
}
