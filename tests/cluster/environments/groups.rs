//! Workloads that sleep and wake together.

use serde_json::{Value, json};

use crate::harness::shop::{PAGE, Shop};
use crate::harness::{Browser, Shell, Site, request, sample, until};

fn annotated(annotations: &Value) -> Value {
    json!({"metadata": {"annotations": annotations}})
}

#[test]
fn a_polled_namespace_with_a_connection_pool_falls_wholly_asleep_and_one_visit_brings_it_back() {
    let cycles = std::env::var("EBB_TEST_SHOP_CYCLES").map_or(2, |count| count.parse().unwrap());
    let shop = Shop::open(Site::new());
    let (site, shell) = (&shop.site, Shell(&shop.site, &shop.ebb));
    let before = site.users_objects();
    let monitor = shop.monitor();
    let said = shop.manage();
    let members = ["service/web", "service/postgres", "deployment/worker", "cronjob/report"];
    assert!(members.iter().all(|it| said.lines().next().unwrap().contains(it)), "{said}");
    assert!(said.contains("Left out service/postgres-pods: it is headless"), "{said}");

    shop.await_sleep();
    assert_eq!(site.get("cronjobs", "report")["spec"]["suspend"], true);
    shell.run("why deployment/worker", 0, "is asleep with its group");
    Browser::open(&shop.url).await_title(PAGE);
    assert_eq!(site.get("cronjobs", "report")["spec"]["suspend"], false);
    site.await_field("deployments", "worker", "/status/readyReplicas", &1.into());

    for _ in 0..cycles {
        shop.await_sleep();
        shop.call().assert(200, PAGE);
    }
    monitor.assert_none_failed("polls of a monitor");

    shop.await_sleep();
    shell.run(&format!("unmanage namespace/{}", site.namespace), 0, "");
    assert_eq!(site.users_objects(), before);
    assert_eq!(site.get("cronjobs", "report")["spec"]["suspend"], false);
}

#[test]
fn a_function_starts_after_the_service_that_it_needs_and_stops_before_it() {
    let site = Site::new();
    site.set_defaults(&json!({"ebb/group": "app", "ebb/idle": "2s"}));
    let slow = sample(&[("LISTEN_AFTER_MS", "2000")])["podspec"].take();
    let mut container = slow["containers"][0].clone();
    container["ports"][0]["name"] = "web".into();
    container["readinessProbe"] = json!({"tcpSocket": {"port": 8080}, "periodSeconds": 1});
    site.deployment("db", &json!({"template": {"spec": {"containers": [container]}}}));
    site.service("db", &json!({}));
    site.expose("front", &json!({"idletimeout": 2}), &json!({"ebb/needs": "db"}));
    let ebb = site.start_with_services(&[("EBB_PROXY_LAG", "1s")]);
    let front = site.workload("front");

    let is_in_order = |done: fn(&[Value]) -> bool| {
        let mut pods = site.list("pods");
        pods.retain(|pod| {
            pod["status"]["phase"] == "Pending" || pod["status"]["phase"] == "Running"
        });
        let is_of_db = |pod: &&Value| pod["metadata"]["labels"]["app"] == "db";
        let db_serves = pods.iter().filter(is_of_db).any(|pod| {
            pod["status"]["containerStatuses"][0]["ready"] == true
                && pod["metadata"]["deletionTimestamp"].is_null()
        });
        assert!(db_serves || pods.iter().all(|pod| is_of_db(&pod)), "{pods:?}");
        done(&pods)
    };
    site.await_replicas("deployments", "db", 0);
    until("the group to sleep", || site.pods().is_empty());
    std::thread::scope(|scope| {
        scope.spawn(|| request("GET", &ebb.url("front/"), &[], "").assert(200, ""));
        until("both to start", || is_in_order(|pods| pods.len() == 2));
    });
    until("both to stop", || is_in_order(<[Value]>::is_empty));

    site.patch("services", "db", &annotated(&json!({"ebb/needs": "front"})));
    site.await_event(
        "Misconfigured",
        "makes a cycle: deployment/db needs front needs deployment/db",
    );
    site.await_replicas("deployments", &front, 1);
    site.await_replicas("deployments", "db", 1);
}
