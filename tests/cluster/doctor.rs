use serde_json::json;

use crate::harness::{Site, ebb, free_address, until};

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
    site.function("web", &json!({"podspec": {"terminationGracePeriodSeconds": 40}}));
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
