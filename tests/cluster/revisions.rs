//! A bad update is no outage.

use serde_json::json;

use crate::harness::{Shell, Site, request, sample_image, until};

#[test]
fn the_last_revision_that_served_wakes_while_an_update_fails_and_a_rollback_returns_to_it() {
    let site = Site::new();
    let settings = [("RUNTIME_IMAGE_PULL_POLICY", "Never")];
    let ebb = site.start(&settings);
    let (shell, image) = (Shell(&site, &ebb), sample_image());
    let run = |rest: &str| format!("run web --port 8080 --idle 2s --timeout 1s {rest}");
    shell.run(&run(&format!("--image {image} -e GREETING=good")), 0, "is created");
    shell.run("rollback web", 1, "no earlier revision");

    let changes = format!("dropped  --env GREETING\n  changed  --image {image} -> absent:1\n");
    shell.run(&run("--image absent:1"), 1, &changes);
    shell.run("why web", 0, "ebb runs the last revision that served");
    site.await_condition("web", "ImagePullFailed");
    // A failing pod gets its whole start time-out, which the test does not wait for.
    let workload = site.list("deployments")[0]["metadata"]["name"].as_str().unwrap().to_owned();
    drop(ebb);
    site.patch("deployments", &workload, &json!({"spec": {"replicas": 0}}));
    until("the pods to go", || site.pods().is_empty());

    let ebb = site.start(&settings);
    let answers_as_before = || request("GET", &ebb.url("web/"), &[], "").assert(200, "good");
    answers_as_before();
    site.await_condition("web", "ImagePullFailed");

    let shell = Shell(&site, &ebb);
    shell.run("rollback web --dry-run", 0, "added    --env GREETING");
    shell.run("rollback web", 0, "function web is rolled back");
    site.await_condition("web", "Available");
    answers_as_before();
    shell.run(&run(&format!("--image {image}")), 0, "dropped  --env GREETING");
}

#[test]
fn an_update_to_a_wrong_port_or_a_missing_command_is_undone() {
    let site = Site::new();
    let ebb = site.start(&[]);
    let shell = Shell(&site, &ebb);
    let run = |rest: &str| format!("run web --image {} --timeout 1s {rest}", sample_image());
    shell.run(&run("--port 8080 -e GREETING=good"), 0, "is created");
    for (flags, reason) in
        [("--port 81", "NotListening"), ("--port 8080 --command -- /absent", "ContainerFailed")]
    {
        shell.run(&run(flags), 1, reason);
        request("GET", &ebb.url("web/"), &[], "").assert(200, "good");
        site.await_condition("web", reason);
    }
}

#[test]
fn a_failed_update_that_changes_the_protocol_is_no_outage() {
    let site = Site::new();
    let ebb = site.start(&[("RUNTIME_IMAGE_PULL_POLICY", "Never")]);
    let shell = Shell(&site, &ebb);
    let speaks_http_1 = format!("--image {} -e ODD=http1", sample_image());
    let answers = || request("GET", &ebb.url("web/"), &[], "").assert(200, "");
    shell.run(&format!("run web --port 8080 {speaks_http_1}"), 0, "is created");
    shell.run("run web --port 8080 --image absent:1 --h2c", 1, "added    --h2c");
    answers();
    shell.run("rollback web", 0, "dropped  --h2c");
    answers();
}

#[test]
fn an_update_that_is_slow_to_pass_its_probe_gets_the_time_that_is_asked_for() {
    let site = Site::new();
    let ebb = site.start(&[]);
    let shell = Shell(&site, &ebb);
    let run = format!("run web --image {} --port 8080 --ready-path / --wait 2m", sample_image());
    shell.run(&run, 0, "is created");
    shell.run(&format!("{run} -e LISTEN_AFTER_MS=35000 -e GREETING=slow"), 0, "ProbeFailing");
    until("the update to answer", || {
        request("GET", &ebb.url("web/"), &[], "").body.contains("slow")
    });
}
