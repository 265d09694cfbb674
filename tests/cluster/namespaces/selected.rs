//! Namespaces that join and leave by their labels.

use serde_json::{Value, json};

use crate::harness::{Ebb, Etcd, Load, Site, ebb, pause, request, until};

fn call(ebb: &Ebb, site: &Site, function: &str) -> u16 {
    request("GET", &format!("http://{}/{}/{function}/", ebb.gateway, site.namespace), &[], "")
        .status
}

/// A namespace that the ebb of `home` may follow, with a labelled Service and a Deployment changed by `spec`.
fn preview_with_web(home: &Site, spec: &Value) -> Site {
    let preview = home.neighbour();
    home.grant_following();
    preview.grant_to(home);
    preview.deployment("web", spec);
    preview.service("web", &json!({}));
    preview
}

#[test]
fn a_namespace_is_served_once_it_is_labelled_and_keeps_everything_when_it_leaves() {
    let (home, etcd) = (Site::new(), Etcd::start(1));
    home.grant_following();
    let ebb =
        home.start(&[("EBB_NAMESPACE_SELECTOR", &home.selector()), ("EBB_ETCD", &etcd.urls())]);
    let preview = home.neighbour();
    preview.create("secrets", &json!({"metadata": {"name": "db"}}));
    preview.expose(
        "web",
        &json!({"secrets": [{"name": "db", "namespace": preview.namespace}]}),
        &json!({}),
    );
    assert_eq!(call(&ebb, &preview, "web"), 404);

    preview.join(&home);
    ebb.await_log("has joined");
    pause(2);
    assert_eq!((call(&ebb, &preview, "web"), ebb.get("/readyz").status), (503, 200));
    preview.grant_to(&home);
    until("the function", || call(&ebb, &preview, "web") == 200);
    preview.await_condition("web", "Available");
    let workload = preview.workload("web");
    let template = || preview.get("deployments", &workload)["spec"]["template"].take();
    let before = template();
    preview.patch("secrets", "db", &json!({"stringData": {"password": "new"}}));
    until("the rollout", || template() != before);

    let lease = |method| request(method, &format!("{}/v1/leases/job", ebb.api), &[], "").status;
    until("the lease", || lease("PUT") == 201);
    preview.patch("functions", "web", &json!({"metadata": {"labels": {"ebb/lease": "job"}}}));
    preview.leave();
    ebb.await_log("has left");
    pause(1);
    let uids = || Vec::from_iter(preview.objects().iter().map(|it| it["metadata"]["uid"].clone()));
    let (objects, audit) = (uids(), home.audit());
    assert_eq!((call(&ebb, &preview, "web"), lease("DELETE")), (404, 202));
    pause(3);
    assert_eq!((audit.requests(), uids(), objects.len()), (vec![], objects, 3));
    assert!(preview.get("functions", "web").is_object());
    assert_eq!([ebb.log_lines("ERROR"), ebb.log_lines("may not")].concat(), [] as [Value; 0]);

    preview.join(&home);
    until("its release", || preview.get("functions", "web").is_null());
}

#[test]
fn a_namespace_that_leaves_while_ebb_is_down_gets_its_workload_back() {
    let home = Site::new();
    let preview = preview_with_web(&home, &json!({"replicas": 2}));
    let before = preview.users_objects();
    let selector = home.selector();
    let variables = [("EBB_NAMESPACE_SELECTOR", &*selector)];
    let first = home.start_with_services(&variables);
    preview.join(&home);
    first.await_service(&preview, "web", "asleep");
    assert_eq!(preview.claim(), format!("standalone:{selector}"));

    drop(first);
    preview.leave();
    let second = home.start_with_services(&variables);
    until("the Service to be given back", || preview.users_objects() == before);
    request("GET", &format!("http://{}/small", preview.host("web")), &[], "").assert(200, "ok");
    second.await_log("has left");
    assert_eq!(preview.claim(), Value::Null);
}

/// The chart's hooks and `ebb unmanage` remove the claim as soon as the Services are given back.
#[test]
fn a_kept_connection_loses_no_request_when_the_claim_is_removed_right_after_the_slice() {
    let home = Site::new();
    let preview = preview_with_web(&home, &json!({}));
    let before = preview.users_objects();
    let ebb = home.start_with_services(&[("EBB_NAMESPACE_SELECTOR", &home.selector())]);
    preview.join(&home);
    ebb.await_service(&preview, "web", "asleep");
    let url = format!("http://{}/small", preview.host("web"));
    let requests = Load::start(1, move |connection, _| connection.send("GET", &url));
    preview.await_replicas("deployments", "web", 1);

    preview.leave();
    until("the Service to be given back", || preview.users_objects() == before);
    preview.set_defaults(&json!({"ebb/managed-by": null}));
    ebb.await_log("has left");
    pause(1);
    requests.assert_none_failed("requests on a kept connection");
    assert_eq!(preview.claim(), Value::Null);
}

#[test]
fn the_services_of_a_namespace_that_another_ebb_has_claimed_are_left_to_it() {
    let home = Site::new();
    let preview = preview_with_web(&home, &json!({}));
    preview.set_defaults(&json!({"ebb/managed-by": "other/ebb"}));
    preview.join(&home);
    let audit = home.audit();
    let ebb = home.start_with_services(&[("EBB_NAMESPACE_SELECTOR", &home.selector())]);
    ebb.await_log("are left to the ebb");
    pause(2);
    assert_eq!(audit.writes(), [""; 0]);

    preview.set_defaults(&json!({"ebb/managed-by": null}));
    ebb.await_service(&preview, "web", "asleep");
}

#[test]
fn doctor_and_plan_look_at_the_namespaces_that_are_selected() {
    let home = Site::new();
    let preview = home.neighbour();
    preview.function("web", &json!({}));
    preview.join(&home);
    let run = |command| {
        let flags = ["--kubeconfig", home.kubeconfig(), "--namespace-selector", &home.selector()];
        String::from_utf8(ebb(&[&[command], &flags[..]].concat()).stdout).unwrap()
    };
    assert!(run("doctor").contains("ebb may not list, watch namespaces"));
    home.grant_following();
    let lacking = format!("ebb may not get, list, watch functions in {}", preview.namespace);
    until("the missing role to be named", || run("doctor").contains(&lacking));
    preview.grant_to(&home);
    until("the role", || run("doctor").contains("ebb has all that it needs"));
    assert!(run("plan").contains(&format!("container-web-{}", preview.namespace)));
}
