//! Whatever keeps a function from starting is named, by each command and by the `Ready` condition.

use serde_json::json;

use crate::harness::{Etcd, Shell, Site, container, request, sample_image, until};

#[track_caller]
fn assert_named(Shell(site, ebb): &Shell<'_>, name: &str, reason: &str, words: &str) {
    let shell = Shell(site, ebb);
    shell.run(&format!("why {name}"), 0, words);
    let list = shell.run("list", 0, "");
    assert!(list.lines().any(|line| line.starts_with(name) && line.contains(reason)), "{list}");
    site.await_condition(name, reason);
}

#[test]
fn a_start_that_cannot_succeed_fails_the_command_with_its_cause() {
    let site = Site::new();
    let ebb = site.start(&[]);
    let shell = Shell(&site, &ebb);
    for (name, flags, reason, words) in [
        ("huge", "--cpu 1000 --command -- httpd -f", "Unschedulable", "Insufficient cpu"),
        ("absent", "--command -- /absent", "ContainerFailed", "command"),
        ("crashing", "--command -- ls /absent", "CrashLoop", "code 1"),
    ] {
        shell.run(&format!("run {name} --image busybox:stable --port 80 {flags}"), 1, words);
        assert_named(&shell, name, reason, words);
    }
    shell.run("logs crashing", 0, "/absent: No such file");
}

#[test]
fn a_wrong_port_fails_the_command_and_each_later_request_at_once() {
    let site = Site::new();
    let ebb = site.start(&[]);
    let (shell, words) = (Shell(&site, &ebb), "accepts no connection on port 80");
    shell.run(&format!("run deaf --image {} --port 80", sample_image()), 1, words);
    assert_named(&shell, "deaf", "NotListening", words);
    request("GET", &ebb.url("deaf/"), &[], "").assert(504, "accepts no connection");
}

#[test]
fn a_probe_that_never_passes_is_named_with_its_port() {
    let site = Site::new();
    let ebb = site.start(&[]);
    let (shell, words) = (Shell(&site, &ebb), "readiness probe (GET /up on port 80)");
    let run = format!("run web --image {} --port 80 --ready-path /up", sample_image());
    shell.run(&run, 1, words);
    assert_named(&shell, "web", "ProbeFailing", words);
}

#[test]
fn a_volume_of_an_absent_secret_is_named_until_the_secret_exists() {
    let site = Site::new();
    let ebb = site.start(&[]);
    let mut spec =
        container(8080, &json!({"volumeMounts": [{"name": "keys", "mountPath": "/keys"}]}));
    spec["podspec"]["volumes"] = json!([{"name": "keys", "secret": {"secretName": "keys"}}]);
    let function = site.function("web", &spec);
    let words = r#"secret "keys" not found"#;
    ebb.address(&function).assert(400, words);
    assert_named(&Shell(&site, &ebb), "web", "MissingReference", words);

    site.create("secrets", &json!({"metadata": {"name": "keys"}}));
    ebb.await_answer(&function, "hello");
    site.await_condition("web", "Available");
}

#[test]
fn a_function_is_not_stored_under_a_lease_that_is_unknown_or_has_ended() {
    let (site, etcd) = (Site::new(), Etcd::start(1));
    let ebb = site.start(&[("EBB_ETCD", &etcd.urls())]);
    let send = |method, id| request(method, &format!("{}/v1/leases/{id}", ebb.api), &[], "").status;
    until("a lease", || send("PUT", "live") == 201);
    assert_eq!(send("DELETE", "ended"), 202);
    let shell = Shell(&site, &ebb);
    let run = |lease| format!("run web --image {} --port 8080 --lease {lease}", sample_image());
    for lease in ["unknown", "ended"] {
        shell.run(&run(lease), 1, "nothing was stored, because --lease needs a live lease");
    }
    assert!(site.list("functions").is_empty());
    shell.run(&run("live"), 0, "is created");
}
