//! The drain hook waits only where there may be something to drain.

use serde_json::{Value, json};

use crate::harness::{Ebb, Site, container, merged, pause, request, until};

/// A hook of so many seconds, which for an hour outlasts any wait of these tests.
fn hook_of(seconds: u64) -> Value {
    json!({"idletimeout": 1, "functionTimeout": seconds, "podspec": {"terminationGracePeriodSeconds": null}})
}

fn allow_one_pod(site: &Site) {
    site.create(
        "resourcequotas",
        &json!({"metadata": {"name": "one"}, "spec": {"hard": {"pods": "1"}}}),
    );
    site.await_field("resourcequotas", "one", "/status/used/pods", &json!("0"));
}

fn serves_a_second_after_a_sleep(ebb: &Ebb) {
    request("GET", &ebb.url("web/"), &[], "").assert(200, "");
    ebb.await_phase("web", "asleep");
    pause(1);
    request("GET", &ebb.url("web/"), &[], "").assert(200, "");
}

#[test]
fn an_idle_pod_goes_without_its_hook_and_leaves_its_quota_to_the_next() {
    let site = Site::new();
    allow_one_pod(&site);
    site.expose("web", &hook_of(3600), &json!({}));
    let ebb = site.start(&[]);
    serves_a_second_after_a_sleep(&ebb);
    until("the pod to go", || site.pods().is_empty());
}

#[test]
fn beside_routers_an_idle_pod_keeps_its_hook_and_a_request_waits_for_its_quota() {
    let site = Site::new();
    allow_one_pod(&site);
    site.expose("web", &hook_of(8), &json!({}));
    let audit = site.audit();
    let ebb = site.start(&[("FISSION_INTERNAL_AUTH_SECRET", "secret")]);
    serves_a_second_after_a_sleep(&ebb);
    assert_eq!(audit.writes().into_iter().find(|write| write.contains("pods")), None);
}

#[test]
fn a_container_that_fails_its_liveness_probe_restarts_without_its_hook() {
    let site = Site::new();
    let probe = json!({"livenessProbe": {"tcpSocket": {"port": 1}, "periodSeconds": 1}});
    let hook_of_an_hour =
        json!({"functionTimeout": 3600, "podspec": {"terminationGracePeriodSeconds": 3610}});
    site.expose("web", &merged(hook_of_an_hour, &container(8080, &probe)), &json!({}));
    let ebb = site.start(&[]);
    ebb.await_phase("web", "serving");
    until("a restart", || {
        site.list("pods")[0]["status"]["containerStatuses"][0]["restartCount"].as_u64() > Some(0)
    });
}
