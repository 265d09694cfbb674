//! Workloads that are scaled on their requests. The cluster has no metrics server.

use std::collections::BTreeMap;
use std::thread;

use serde_json::{Value, json};

use crate::harness::{Shell, Site, request, sample_image, strategy, until};

/// Sends a request to each URL at once, and returns how many each pod has answered.
fn burst(urls: impl Iterator<Item = String>) -> BTreeMap<String, usize> {
    let pod_that_answers = |url: String| {
        let reply = request("GET", &url, &[], "");
        reply.assert(200, "");
        reply.json()["pod"].as_str().unwrap().to_owned()
    };
    let threads = Vec::from_iter(urls.map(|url| thread::spawn(move || pod_that_answers(url))));
    let mut counts = BTreeMap::new();
    threads.into_iter().for_each(|it| *counts.entry(it.join().unwrap()).or_default() += 1);
    counts
}

#[test]
fn two_hundred_slow_requests_on_two_replicas_take_a_function_to_its_maximum_and_back_five_times() {
    let site = Site::new();
    let mut spec = strategy(&json!({"MaxScale": 5}));
    spec["idletimeout"] = 2.into();
    site.expose("web", &spec, &json!({"ebb/concurrency": "40"}));
    let replicas = site.start_two_replicas();
    let workload = site.name_of("deployments", "web");
    for round in 0..5 {
        let urls = replicas.iter().map(|it| it.url("web/slow?3000")).cycle().take(200);
        let counts = burst(urls);
        println!("round {round}: {:?}", Vec::from_iter(counts.values()));
        assert_eq!(site.get("deployments", &workload)["spec"]["replicas"], 5);
        assert!(counts.len() > 1, "{counts:?}");
        site.await_replicas("deployments", &workload, 0);
        until("its pods to go", || site.pods().is_empty());
    }
    assert_eq!(site.list("horizontalpodautoscalers"), [Value::Null; 0]);
}

#[test]
fn a_deployment_loses_the_pods_that_have_no_request_and_keeps_the_one_that_has() {
    let site = Site::new();
    site.deployment("web", &json!({}));
    site.service("web", &json!({"metadata": {"labels": null, "annotations": null}}));
    let ebb = site.start_with_services(&[]);
    let shell = Shell(&site, &ebb);
    shell.run("manage service/web --concurrency 1", 1, "needs --max-replicas");
    let flags = "--idle 2s --concurrency-limit 1 --max-replicas 3 --scale-down-delay 1s";
    shell.run(&format!("manage service/web {flags}"), 0, "");
    ebb.await_service(&site, "web", "asleep");
    until("its pod to go", || site.pods().is_empty());

    // A ReplicaSet would by itself remove the youngest pod, which is the one that the last request gets.
    let url = |millis: u32| format!("http://{}/slow?{millis}", site.host("web"));
    let send = |millis| {
        let url = url(millis);
        thread::spawn(move || burst([url].into_iter()))
    };
    let ready = |count: u32| {
        site.await_field("deployments", "web", "/status/readyReplicas", &count.into());
    };
    let first = send(10_000);
    ready(1);
    let second = send(8_000);
    ready(2);
    let long = send(25_000);
    ready(3);
    shell.run("why service/web", 0, "at 1 for each pod (at most 1), on up to 3 pods");
    site.await_replicas("deployments", "web", 1);
    until("two pods to go", || site.pods().len() == 1);
    let remaining = site.pods();
    let pods = [first, second, long].map(|it| it.join().unwrap().into_keys().next().unwrap());
    assert_eq!(remaining, [json!(pods[2])], "{pods:?}");
    ebb.await_service(&site, "web", "asleep");
}

#[test]
fn ebb_run_swaps_the_hpa_for_scaling_on_requests_and_names_an_hpa_of_the_users() {
    let site = Site::new();
    let ebb = site.start(&[]);
    let shell = Shell(&site, &ebb);
    let run = format!("run web --image {} --port 8080 --cpu 10m", sample_image());
    shell.run(&format!("{run} --concurrency 5"), 2, "needs --max");
    shell.run(&format!("{run} --max 3"), 0, "");
    let workload = site.workload("web");
    shell.run(&format!("{run} --max 3 --concurrency 5"), 0, "");
    until("ebb's HPA to go", || site.list("horizontalpodautoscalers").is_empty());
    shell.run("why web", 0, "at 5 for each pod, on up to 3 pods");

    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": workload});
    let spec = json!({"scaleTargetRef": target, "maxReplicas": 2});
    site.create("horizontalpodautoscalers", &json!({"metadata": {"name": "theirs"}, "spec": spec}));
    site.await_event("Misconfigured", "HorizontalPodAutoscaler theirs scales it too");
    assert_eq!(site.list("horizontalpodautoscalers").len(), 1);
}
