//! A Function that has a Service of its own name.

use serde_json::json;

use crate::harness::{Shell, Site, merged, raw, request, sample, sample_image, until};

#[test]
fn a_private_function_is_woken_by_its_name_on_each_of_its_ports() {
    let site = Site::new();
    let mut spec = sample(&[("GREETING", "main")]);
    let late = [("GREETING", "sidecar"), ("PORT", "9000"), ("LISTEN_AFTER_MS", "1500")];
    let mut sidecar = sample(&late)["podspec"]["containers"][0].take();
    sidecar["name"] = "sidecar".into();
    sidecar["ports"] = json!([{"containerPort": 9000}]);
    spec["podspec"]["containers"].as_array_mut().unwrap().push(sidecar);
    spec["idletimeout"] = 2.into();
    site.expose(
        "api",
        &spec,
        &json!({"ebb/expose": "false", "ebb/service": "true", "ebb/token-sha256": "0"}),
    );
    let ebb = site.start_with_services(&[]);
    let host = site.host("api");
    until("its name", || request("GET", &format!("http://{host}/"), &[], "").status == 200);

    ebb.await_phase("api", "asleep");
    assert_eq!(
        request("GET", &format!("http://{host}/slow?4000"), &[], "").json()["greeting"],
        "main"
    );
    let credentials = [("authorization", "Basic its-own")];
    request("GET", &format!("http://{host}/"), &credentials, "").assert(200, "Basic its-own");
    ebb.await_phase("api", "asleep");
    let reply = raw(&format!("{host}:9000"), "GET / HTTP/1.0\r\n\r\n");
    assert!(reply.contains(r#""greeting":"sidecar""#), "{reply}");
    assert!(ebb.report("api")["reason"].is_null());
    assert_eq!(request("GET", &ebb.url("api/"), &[], "").status, 404);

    site.patch("functions", "api", &json!({"metadata": {"annotations": {"ebb/service": null}}}));
    until("its Service to go", || site.get("services", "api").is_null());
}

#[test]
fn ebb_run_asks_for_a_service_and_never_takes_over_one_that_exists() {
    let site = Site::new();
    let theirs = site.service("taken", &json!({"metadata": {"labels": null}}));
    let ebb = site.start_with_services(&[]);
    let run = |name: &str, flags: &str| {
        Shell(&site, &ebb).run(
            &format!("run {name} --image {} --port 8080{flags}", sample_image()),
            0,
            "",
        );
    };
    run("taken", "");
    site.await_event("Unsuitable", "there is a Service taken already");
    assert_eq!(site.get("services", "taken"), theirs);

    run("web", "");
    let made = site.await_field("services", "web", "/spec/ports/0/port", &80.into());
    // This is what `kubectl expose service web` does.
    site.service("copy", &json!({"metadata": {"labels": merged(json!({"ebb/sleep": null}), &made["metadata"]["labels"])}}));
    run("web", " --idle 2m");
    assert_eq!(site.get("functions", "web")["metadata"]["annotations"]["ebb/service"], "true");
    run("web", " --no-service");
    until("its Service to go", || site.get("services", "web").is_null());
    assert!(!site.get("services", "copy").is_null());
}
