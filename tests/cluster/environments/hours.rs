//! What keeps a workload awake without any use: its hours, `ebb wake --for`, and a mistake.

use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use crate::harness::{Ebb, Shell, Site, pause, request};

fn sleeping_service(site: &Site) -> Ebb {
    site.deployment("app", &json!({}));
    site.service("app", &json!({}));
    let ebb = site.start_with_services(&[("EBB_PROXY_LAG", "1s")]);
    ebb.await_service(site, "app", "asleep");
    ebb
}

fn annotate(site: &Site, annotations: &Value) {
    site.patch("services", "app", &json!({"metadata": {"annotations": annotations}}));
}

/// The time of day in UTC so many minutes from now, such as `08:30`.
fn in_minutes(minutes: u64) -> String {
    let time = SystemTime::now() + Duration::from_secs(minutes * 60);
    humantime::format_rfc3339_seconds(time).to_string()[11..16].to_owned()
}

#[test]
fn a_namespaces_hours_wake_a_workload_and_hold_it_through_a_restart() {
    let site = Site::new();
    let ebb = sleeping_service(&site);
    site.set_defaults(&json!({"ebb/awake": format!("{}-{} UTC", in_minutes(0), in_minutes(60))}));
    site.await_replicas("deployments", "app", 1);
    drop(ebb);
    let ebb = site.start_with_services(&[("EBB_PROXY_LAG", "1s")]);
    pause(5);
    let shell = Shell(&site, &ebb);
    shell.run("why service/app", 0, "its hours (ebb/awake), until");
    shell.run("sleep service/app", 1, "within the hours of ebb/awake");

    annotate(&site, &json!({"ebb/awake": format!("{}-{} UTC", in_minutes(60), in_minutes(90))}));
    ebb.await_service(&site, "app", "asleep");
    shell.run("why service/app", 0, "when its hours begin");
}

#[test]
fn wake_for_holds_a_workload_and_sleep_waits_for_its_open_request() {
    let site = Site::new();
    let ebb = sleeping_service(&site);
    let shell = Shell(&site, &ebb);
    shell.run("wake service/app --for 15s", 0, "is awake until");
    shell.run("why service/app", 0, "`ebb wake --for`");
    site.await_replicas("deployments", "app", 0);

    annotate(&site, &json!({"ebb/idle": "1h"}));
    shell.run("wake service/app --for 2h", 0, "is awake until");
    std::thread::scope(|scope| {
        let url = format!("http://{}/slow?4000", site.host("app"));
        let open = scope.spawn(move || request("GET", &url, &[], ""));
        pause(1);
        shell.run("sleep service/app", 0, "service app is asleep");
        open.join().unwrap().assert(200, "/slow");
    });
    assert_eq!(site.get("deployments", "app")["spec"]["replicas"], 0);
}

#[test]
fn a_mistake_in_an_annotation_keeps_the_workload_awake_and_is_named() {
    let site = Site::new();
    let ebb = sleeping_service(&site);
    annotate(&site, &json!({"ebb/awake": "Mon-Fri 08:00-19:00 Europe/Berlni"}));
    site.await_event("Misconfigured", "Europe/Berlni");
    site.await_replicas("deployments", "app", 1);
    Shell(&site, &ebb).run("why service/app", 0, "ebb/awake cannot be read");
    request("GET", &format!("http://{}/", site.host("app")), &[], "").assert(200, "");

    annotate(&site, &json!({"ebb/awake": null, "ebb/ingore": "path=/"}));
    site.await_event("Misconfigured", "did you mean the annotation ebb/ignore?");
    site.await_replicas("deployments", "app", 0);
}
