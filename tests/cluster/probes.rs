//! The probes that ebb runs ahead of the kubelet.

use serde_json::{Value, json};

use crate::harness::{Ebb, Shell, Site, merged, request, sample, until};

/// The kubelet waits for so many seconds before its first probe.
const SLOW: u32 = 15;

/// A function that listens a second after its start, and fails its HTTP and gRPC probes for another.
fn expose(site: &Site, name: &str, probe: &Value, annotations: &Value) {
    let mut spec = sample(&[("LISTEN_AFTER_MS", "1000"), ("HEALTHY_AFTER_MS", "2000")]);
    spec["podspec"]["containers"][0]["readinessProbe"] =
        merged(json!({"initialDelaySeconds": SLOW}), probe);
    site.expose(name, &spec, annotations);
}

fn http() -> Value {
    json!({"httpGet": {"path": "/healthz", "port": 8080, "httpHeaders": [{"name": "x-probe", "value": "yes"}]}})
}

/// Wakes the function, and returns what it says of itself, and whether its pod was ready by then.
fn wake(site: &Site, ebb: &Ebb, name: &str) -> (Value, bool) {
    let reply = request("GET", &ebb.url(name), &[], "");
    reply.assert(200, "");
    let pod = site.get("pods", reply.json()["pod"].as_str().unwrap());
    (reply.json(), pod["status"]["containerStatuses"][0]["ready"] == true)
}

#[test]
fn a_held_request_goes_on_once_the_pods_own_probe_passes_and_not_before() {
    let site = Site::new();
    let probes = [
        ("http", http()),
        ("grpc", json!({"grpc": {"port": 8080}})),
        ("tcp", json!({"tcpSocket": {"port": 8080}})),
    ];
    probes.iter().for_each(|(name, probe)| expose(&site, name, probe, &json!({})));
    let ebb = site.start(&[("EBB_START_ASLEEP", "true")]);
    for (name, _) in probes {
        ebb.await_phase(name, "asleep");
        let (seen, was_ready) = wake(&site, &ebb, name);
        assert!(!was_ready && (seen["isHealthy"] == true || name == "tcp"), "{name}: {seen}");
        Shell(&site, &ebb).run(&format!("why {name}"), 0, "which ebb ran ahead of the kubelet");
    }
}

#[test]
fn a_function_that_opts_out_waits_for_the_kubelet() {
    let site = Site::new();
    expose(&site, "web", &http(), &json!({"ebb/early-probes": "false"}));
    let ebb = site.start(&[("EBB_START_ASLEEP", "true")]);
    ebb.await_phase("web", "asleep");
    assert!(wake(&site, &ebb, "web").1);
    Shell(&site, &ebb).run("why web", 0, "by its volumes");
}

#[test]
fn a_deployment_serves_through_its_service_before_the_kubelet_calls_it_ready() {
    let site = Site::new();
    let mut container = sample(&[("HEALTHY_AFTER_MS", "1000")])["podspec"]["containers"][0].take();
    container["ports"][0]["name"] = "web".into();
    container["readinessProbe"] =
        merged(http(), &json!({"httpGet": {"port": "web"}, "initialDelaySeconds": SLOW}));
    site.deployment("web", &json!({"template": {"spec": {"containers": [container]}}}));
    site.service("web", &json!({}));
    let ebb = site.start_with_services(&[]);
    ebb.await_service(&site, "web", "asleep");
    until("its pod to go", || site.pods().is_empty());
    request("GET", &format!("http://{}/", site.host("web")), &[], "")
        .assert(200, r#""isHealthy":true"#);
    assert_eq!(site.get("deployments", "web")["status"]["readyReplicas"], Value::Null);
}
