//! ebb gives a Service back as it found it, and does not fight over one.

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
