use std::collections::BTreeSet;
use std::thread;
use std::time::Instant;

use serde_json::{Value, json};

use crate::harness::{Ebb, Site, container, crd_is_ebbs, pause, strategy, until};

const ASLEEP: (&str, &str) = ("EBB_START_ASLEEP", "true");

/// A spec whose pod takes a few seconds to become ready.
pub(crate) fn slow_to_start() -> Value {
    container(
        8080,
        &json!({"readinessProbe": {"tcpSocket": {"port": 8080}, "initialDelaySeconds": 4, "periodSeconds": 1}}),
    )
}

/// Creates a Function under an ebb that starts it asleep, and waits until nothing more happens to it.
pub(crate) fn sleeping(site: &Site, spec: &Value) -> Value {
    let function = site.function("hello", spec);
    site.await_field(
        "deployments",
        &site.workload("hello"),
        "/status/observedGeneration",
        &json!(1),
    );
    site.await_condition("hello", "Available");
    pause(1);
    function
}

#[test]
fn a_hundred_callers_share_one_wake_of_one_write() {
    let site = Site::new();
    let ebb = site.start(&[ASLEEP]);
    let creation = site.audit();
    let function = sleeping(&site, &slow_to_start());
    assert!(creation.writes().contains(&"create deployments 201".to_owned()));
    let version = site.get("functions", "hello")["metadata"]["resourceVersion"].clone();

    let audit = site.audit();
    let replies = thread::scope(|scope| {
        let callers: Vec<_> = (0..100).map(|_| scope.spawn(|| ebb.address(&function))).collect();
        until("all callers to wait", || ebb.report("hello")["waitingCallers"] == 100);
        callers.into_iter().map(|caller| caller.join().unwrap()).collect::<Vec<_>>()
    });
    let answers: BTreeSet<_> =
        replies.iter().map(|reply| (reply.status, reply.body.as_str())).collect();
    assert_eq!(answers, [(200, ebb.report("hello")["address"].as_str().unwrap())].into());
    assert_eq!(site.get("deployments", &site.workload("hello"))["status"]["readyReplicas"], 1);
    ebb.await_answer(&function, "hello");
    if crd_is_ebbs() {
        site.await_field("functions", "hello", "/status/phase", &"Serving".into());
        let mut requests = audit.besides(&["watch"]);
        assert_eq!(requests.remove(0), "patch deployments/scale 200");
        requests.sort();
        let status = "patch functions/status 200";
        assert_eq!(requests, ["create events 201", status, status]);
    } else {
        assert_eq!(audit.besides(&["watch"]), ["patch deployments/scale 200"]);
        assert_eq!(site.get("functions", "hello")["metadata"]["resourceVersion"], version);
    }
}

#[test]
fn a_call_that_outruns_the_watch_is_served() {
    let site = Site::new();
    let lag = site.neighbour();
    // Without `watch`, the list is all that ebb has seen of Functions.
    let mut role = lag.get("roles", "ebb");
    role["rules"][0]["verbs"] = json!(["get", "list"]);
    lag.patch("roles", "ebb", &json!({"rules": role["rules"]}));
    pause(1);
    let ebb = lag.start(&[]);
    ebb.await_log("may not watch functions");
    let audit = lag.audit();
    ebb.address(&lag.function("hello", &json!({}))).assert(200, "container-hello-");
    assert!(audit.requests().contains(&"get functions 200".to_owned()));
}

#[test]
fn a_wake_goes_on_through_kill_9() {
    let site = Site::new();
    let ebb = site.start(&[ASLEEP]);
    let function = sleeping(&site, &slow_to_start());
    let audit = site.audit();
    let (pods, first) = thread::scope(|scope| {
        let caller = scope.spawn(|| ebb.address(&function));
        until("the pod", || !site.pods().is_empty());
        ebb.signal("-KILL");
        (site.pods(), caller.join().unwrap())
    });
    assert_eq!(first.status, 0, "the caller was cut off before the pod was ready");

    let ebb = site.start(&[ASLEEP]);
    ebb.address(&function).assert(200, "container-hello-");
    ebb.await_answer(&function, "hello");
    assert_eq!(site.pods(), pods);
    assert_eq!(
        audit.writes().iter().filter(|write| write.contains("deployments")).collect::<Vec<_>>(),
        ["patch deployments/scale 200"]
    );
}

#[test]
fn taps_keep_a_function_awake_and_wake_it() {
    let site = Site::new();
    let ebb = site.start(&[]);
    let function = site.function("hello", &json!({"idletimeout": 5}));
    let address = ebb.address(&function).body;
    let mut last_tap = Instant::now();
    for _ in 0..8 {
        pause(1);
        last_tap = Instant::now();
        ebb.tap(&address).assert(200, "");
    }
    assert!(ebb.log_lines("scaled to").is_empty());
    site.await_field("deployments", &site.workload("hello"), "/spec/replicas", &json!(0));
    assert!(last_tap.elapsed().as_secs() >= 5);

    ebb.tap(&address).assert(200, "");
    ebb.await_phase("hello", "serving");
    ebb.tap("container-nothing.nowhere").assert(404, "1 of 1 addresses");
}

#[test]
fn a_function_stays_up_while_a_router_may_hold_its_address() {
    let site = Site::new();
    let ebb = site.start(&[("EBB_ROUTER_ADDRESS_TTL", "8s")]);
    let function = site.function("hello", &json!({"idletimeout": 0}));
    ebb.await_answer(&function, "hello");
    let asked = Instant::now();
    ebb.address(&function).assert(200, "");
    assert_eq!(ebb.report("hello")["heldBy"], json!(["routerAddress"]));
    ebb.await_phase("hello", "asleep");
    assert!(asked.elapsed().as_secs() >= 8);
}

#[test]
fn an_idle_function_goes_down_to_its_minimum_once() {
    let site = Site::new();
    let ebb = site.start(&[]);
    site.function("hello", &strategy(&json!({"MinScale": 1})));
    let (name, scale) = (site.workload("hello"), json!({"spec": {"replicas": 2}}));
    site.patch("deployments", &name, &scale);
    site.await_field("deployments", &name, "/status/readyReplicas", &json!(2));
    site.edit("hello", &json!({"idletimeout": 1}));
    site.await_field("deployments", &name, "/spec/replicas", &json!(1));

    site.patch("deployments", &name, &scale);
    site.await_field("deployments", &name, "/status/readyReplicas", &json!(2));
    pause(3);
    assert_eq!(ebb.report("hello")["replicas"], 2, "what the HPA adds after that is its own");
}

#[test]
fn a_call_at_the_instant_of_sleep_gets_a_live_pod() {
    let site = Site::new();
    let ebb = site.start(&[("EBB_ROUTER_ADDRESS_TTL", "0s")]);
    let function = site.function("hello", &json!({"idletimeout": 1}));
    let live_and_ready = |pod: &Value| {
        pod["metadata"]["deletionTimestamp"].is_null()
            && pod["status"]["containerStatuses"][0]["ready"] == true
    };
    ebb.address(&function).assert(200, "");
    for offset in [998, 1001, 1004, 1010, 1030] {
        ebb.address(&function).assert(200, "");
        thread::sleep(std::time::Duration::from_millis(offset));
        ebb.address(&function).assert(200, "");
        assert!(site.list("pods").iter().any(live_and_ready), "{offset} ms after the last use");
    }
    assert!(!ebb.log_lines("scaled to 0").is_empty());
}

#[test]
fn an_idle_ebb_only_watches() {
    let site = Site::new();
    let ebb = site.start(&[]);
    let audit = site.audit();
    site.function("awake", &json!({}));
    site.function("asleep", &json!({"idletimeout": 1}));
    settle(&site, &ebb);
    assert!(audit.writes().contains(&"patch deployments/scale 200".to_owned()));

    let audit = site.audit();
    pause(30);
    assert_eq!(audit.besides(&["watch"]), [""; 0]);
}

/// Waits until the Functions `awake` and `asleep` are what their names say.
pub(crate) fn settle(site: &Site, ebb: &Ebb) {
    ebb.await_phase("awake", "serving");
    ebb.await_log("scaled to 0");
    until("the sleeper's pod to go", || site.pods().len() == 1);
}
