use std::thread;

use serde_json::{Value, json};

use crate::harness::{Site, cluster, kube, pause, until};
use crate::wake::{settle, sleeping};

#[test]
fn through_an_api_server_outage_awake_functions_serve_and_callers_of_sleeping_ones_wait() {
    let site = Site::alone();
    let ebb = site.start(&[]);
    let awake = site.function("awake", &json!({}));
    let asleep = site.function("asleep", &json!({"idletimeout": 2}));
    settle(&site, &ebb);
    let pods = site.pods();

    cluster(&["stop", "apiserver"]);
    ebb.await_log("cannot reach the API server");
    let latecomer = site.spawn(&[("FISSION_DEFAULT_NAMESPACE", "default")]);
    latecomer.await_log("cannot reach the API server");
    latecomer.get("/readyz").assert(503, "cannot reach the API server");
    thread::scope(|scope| {
        let caller = scope.spawn(|| ebb.address(&asleep));
        pause(5);
        ebb.await_answer(&awake, "hello");
        ebb.get("/readyz").assert(200, "");
        assert_eq!(ebb.log_lines("ERROR").len(), 1, "{}", ebb.log());
        cluster(&["start", "apiserver"]);
        caller.join().unwrap().assert(200, "container-asleep-");
    });
    ebb.await_log("answers again");
    latecomer.await_log("answers again");
    ebb.await_phase("asleep", "asleep");
    ebb.await_answer(&site.function("later", &json!({})), "hello");
    assert!(site.pods().contains(&pods[0]));
}

#[test]
fn a_missing_crd_is_reported_once_and_deletes_nothing_until_it_is_back() {
    let site = Site::alone();
    let settings = [("DISABLE_OWNER_REFERENCES", "true"), ("EBB_START_ASLEEP", "true")];
    let ebb = site.start(&settings);
    let function = sleeping(&site, &json!({}));
    drop(ebb);
    kube().remove_crd();

    let ebb = site.spawn(&settings);
    ebb.await_log("ebb crd | kubectl create");
    ebb.address(&function).assert(503, "CRD is missing");
    pause(4);
    ebb.get("/readyz").assert(503, "CRD is missing");
    let (errors, objects) = (ebb.log_lines("ERROR").len(), site.objects().len());
    kube().install_crd();
    assert_eq!((errors, objects), (1, 3));

    until("the orphans to go", || site.objects().is_empty());
    ebb.await_answer(&site.function("hello", &json!({})), "hello");
}

#[test]
fn a_missing_permission_is_named_once_and_picked_up_when_granted() {
    let site = Site::new();
    site.forbid(&["pods", "deployments/scale"]);
    let ebb = site.spawn(&[("EBB_START_ASLEEP", "true")]);
    let function = site.function("hello", &json!({}));
    ebb.await_log(&format!("ebb may not list pods in namespace {}; grant", site.namespace));
    ebb.address(&function).assert(503, "may not list pods");

    site.forbid(&["deployments/scale"]);
    ebb.await_ready();
    // The first call still stands, so the Deployment is created with a pod.
    site.edit("hello", &json!({"idletimeout": 1}));
    ebb.await_log("ebb may not patch deployments/scale");
    site.await_condition("hello", "RequestRefused");
    site.forbid(&[]);
    ebb.await_phase("hello", "asleep");
    site.await_condition("hello", "Available");
    assert_eq!(ebb.log_lines("ERROR").len(), 2, "{}", ebb.log());
}

#[test]
fn a_forbidden_namespace_is_left_alone_and_holds_up_no_other() {
    let site = Site::new();
    let other = site.neighbour();
    let ebb = other.start(&[("DISABLE_OWNER_REFERENCES", "true"), ("EBB_START_ASLEEP", "true")]);
    sleeping(&other, &json!({}));
    drop(ebb);
    other.delete("functions", "hello");
    other.grant_to(&site);
    other.forbid(&["functions"]);

    let ebb = site.start(&[("FISSION_RESOURCE_NAMESPACES", &other.namespace)]);
    ebb.await_answer(&site.function("hello", &json!({})), "hello");
    assert_eq!(other.objects().len(), 3);
    other.forbid(&[]);
    until("the orphans to go", || other.objects() == [Value::Null; 0]);
}
