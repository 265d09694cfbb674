use serde_json::{Value, json};

use crate::harness::{Etcd, Site, ebb, free_address, kube, request, strategy, until};

#[test]
fn the_doctor_fails_an_hpa_that_has_no_metrics_server() {
    // Another test has a stand-in for the metrics API.
    let site = Site::alone();
    let stand_in = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/pods.metrics.k8s.io";
    kube().send("DELETE", stand_in, &Value::Null);
    until("the metrics API to go", || {
        kube().send("GET", "/apis/metrics.k8s.io/v1beta1", &Value::Null).status == 404
    });
    let _server = site.start(&[("EBB_START_ASLEEP", "true")]);
    site.function("web", &json!({"resources": {"requests": {"cpu": "10m"}}}));
    site.workload("web");
    let output = ebb(&["doctor", "--kubeconfig", site.kubeconfig(), "-n", &site.namespace]);
    let findings = String::from_utf8(output.stdout).unwrap();
    assert!(findings.contains("FAILED  Autoscaling   no metrics server answers"), "{findings}");
    assert_eq!(output.status.code(), Some(1));
}

#[test]
fn a_full_etcd_is_named_by_the_doctor_and_the_log_and_the_documented_steps_mend_it() {
    let mut etcd = Etcd::start(1);
    let server = etcd.ebb(&[]);
    server.await_ready();
    let lease = format!("{}/v1/leases/client", server.api);
    request("PUT", &lease, &[], "").assert(201, "");
    etcd.set_quota(1);
    server.await_log("disarm its NOSPACE alarm");
    let output = ebb(&["doctor", "--no-functions", "--etcd", &etcd.urls()]);
    let findings = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.code() == Some(1) && findings.contains("etcd is full"), "{findings}");

    etcd.set_quota(0);
    etcd.control(&["alarm", "disarm"]);
    until("a renewal", || server.post("/v1/leases/client/keepalive", "").status == 200);
}

#[test]
fn the_doctor_names_each_fault_and_how_to_mend_it() {
    let site = Site::new();
    let check = |more: &[&str]| {
        let output =
            ebb(&[&["doctor", "--kubeconfig", site.kubeconfig(), "-n", &site.namespace], more]
                .concat());
        (output.status.code(), String::from_utf8(output.stdout).unwrap())
    };
    let gateway = ["--gateway-listen=127.0.0.1:0"];
    let finds_no_pod = || {
        let (code, findings) = check(&gateway);
        let note = "note    Pod network   there is no function's pod";
        assert!(code == Some(0) && findings.contains(note), "{findings}");
    };
    finds_no_pod();
    let mut spec = strategy(&json!({"MaxScale": 1}));
    spec["podspec"] = json!({"terminationGracePeriodSeconds": 40});
    site.function("web", &spec);
    let server = site.start(&[]);
    server.await_phase("web", "serving");
    until("the pod to answer", || check(&gateway).1.contains("ok      Pod network"));
    site.edit("web", &json!({"idletimeout": 0}));
    until("the pod to terminate", || {
        site.list("pods")[0]["metadata"]["deletionTimestamp"].is_string()
    });
    finds_no_pod();

    site.forbid(&["deployments/scale"]);
    let (code, findings) = check(&["--pats", "--etcd", &format!("http://{}", free_address())]);
    assert_eq!(code, Some(1));
    for words in [
        &format!("ebb may not patch deployments/scale in {}", site.namespace),
        "delete pats in all namespaces",
        "FAILED  etcd          cannot read /ebb/leader",
        "ok      Function CRD",
    ] {
        assert!(findings.contains(words), "{words}: {findings}");
    }
}
