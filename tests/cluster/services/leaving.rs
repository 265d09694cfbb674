//! ebb gives a Service back as it found it, and does not fight over one.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

use serde_json::json;

use crate::harness::{Shell, Site, ebb, output_of, pause, request, until};

#[test]
fn unmanage_all_wakes_and_gives_back_with_no_ebb_running() {
    let site = Site::new();
    site.deployment("web", &json!({"replicas": 2}));
    site.service("web", &json!({"metadata": {"labels": {"ebb/sleep": null}}}));
    let before = site.users_objects();
    site.patch("services", "web", &json!({"metadata": {"labels": {"ebb/sleep": "true"}}}));
    site.start_with_services(&[]).await_service(&site, "web", "asleep");
    assert_ne!(site.users_objects(), before);

    let output = ebb(&["unmanage", "--all", "-n", &site.namespace, "--proxy-lag=2s"]);
    assert!(output.status.success(), "{output:?}");
    assert_eq!(site.users_objects(), before);
    request("GET", &format!("http://{}/small", site.host("web")), &[], "").assert(200, "ok");
}

#[test]
fn a_client_is_told_before_ebb_closes_its_kept_connection_to_a_service_that_is_given_back() {
    let site = Site::new();
    site.deployment("web", &json!({}));
    site.service("web", &json!({}));
    let ebb = site.start_with_services(&[]);
    ebb.await_service(&site, "web", "asleep");

    let mut connection = TcpStream::connect((site.host("web"), 80)).unwrap();
    let mut is_told_to_close = || {
        connection.write_all(b"GET /small HTTP/1.1\r\nhost: web\r\n\r\n").unwrap();
        let mut reply = Vec::new();
        while !reply.ends_with(b"\r\n\r\nok") {
            let mut byte = [0];
            connection.read_exact(&mut byte).expect("the connection was closed unannounced");
            reply.extend(byte);
        }
        String::from_utf8(reply).unwrap().to_lowercase().contains("connection: close")
    };
    assert!(!is_told_to_close());
    site.patch("services", "web", &json!({"metadata": {"labels": {"ebb/sleep": null}}}));
    until("the last response", is_told_to_close);
}

#[test]
fn after_a_forced_apply_the_workload_stays_awake_and_ebb_names_the_other_manager() {
    let site = Site::new();
    site.deployment("web", &json!({}));
    site.service("web", &json!({}));
    let ebb = site.start_with_services(&[]);
    ebb.await_service(&site, "web", "asleep");

    let manifest = tempfile::NamedTempFile::new().unwrap();
    let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"}, "spec": {"selector": {"app": "web"}}});
    std::fs::write(&manifest, service.to_string()).unwrap();
    let apply = [
        "apply",
        "--server-side",
        "--force-conflicts",
        "--field-manager=argocd-controller",
        "-n",
        &site.namespace,
        "-f",
    ];
    output_of(Command::new("kubectl").args(apply).arg(manifest.path()));
    ebb.await_service(&site, "web", "serving");
    Shell(&site, &ebb).run("why service/web", 0, "argocd-controller has removed ebb's key");
    site.await_event("Contested", "ignoreDifferences");
    until("the record to go", || {
        site.get("deployments", "web")["metadata"]["annotations"]["ebb/asleep"].is_null()
    });

    let audit = site.audit();
    for _ in 0..8 {
        request("GET", &format!("http://{}/small", site.host("web")), &[], "").assert(200, "ok");
    }
    pause(12);
    assert_eq!(audit.writes(), [""; 0]);
}
