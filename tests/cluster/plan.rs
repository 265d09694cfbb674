use std::process::Command;

use serde_json::json;

use crate::harness::{Site, binary, container, output_of, strategy};

#[test]
fn a_plan_names_the_writes_the_restarts_and_the_faults_and_writes_nothing() {
    let site = Site::new();
    let plan = |more: &[&str]| {
        let mut command = Command::new(binary());
        output_of(
            command
                .args(["plan", "--kubeconfig", site.kubeconfig(), "-n", &site.namespace])
                .args(more),
        )
    };
    site.function("edited", &json!({}));
    site.function("gone", &json!({"idletimeout": 0}));
    let ebb = site.start(&[("DISABLE_OWNER_REFERENCES", "true")]);
    ebb.await_phase("edited", "serving");
    ebb.await_phase("gone", "asleep");
    let (edited, gone) = (site.workload("edited"), site.workload("gone"));
    drop(ebb);

    site.edit("edited", &container(8080, &json!({"env": [{"name": "GREETING", "value": "hi"}]})));
    site.delete("functions", "gone");
    site.function("new", &strategy(&json!({"MinScale": 2})));
    site.function("invalid", &container(8080, &json!({"ports": []})));
    site.function(
        "refused",
        &container(8080, &json!({"volumeMounts": [{"name": "v", "mountPath": "/v"}]})),
    );
    let (audit, namespace) = (site.audit(), &site.namespace);
    let text = plan(&[]);
    for words in [
        format!("patch Deployment {namespace}/{edited}\n"),
        "  + /spec/template/spec/containers/0/env/1/value: \"hi\"\n".to_owned(),
        format!("  ! this ends the pod {namespace}/{edited}-"),
        format!("delete Service {namespace}/{gone}\n"),
        format!("create HorizontalPodAutoscaler {namespace}/container-new-"),
        "  + /spec/replicas: 2\n".to_owned(),
        format!("Function {namespace}/invalid is InvalidSpec: the container has no port"),
        "Pods that restart or stop: 1. Functions with a fault: 1.\n".to_owned(),
    ] {
        assert!(text.contains(&words), "{words}: {text}");
    }
    assert_eq!(audit.writes(), [""; 0]);
    let before = site.objects().len();
    assert!(plan(&["--validate"]).contains("/refused is InvalidSpec"));
    assert_eq!(site.objects().len(), before);

    ["invalid", "refused"].into_iter().for_each(|name| site.delete("functions", name));
    let ebb = site.start(&[]);
    crate::harness::until("an empty plan", || {
        plan(&[]).starts_with("Writes: 0. Pods that restart or stop: 0.")
    });
    drop(ebb);
    site.forbid(&["pods"]);
    let refused =
        crate::harness::ebb(&["plan", "--kubeconfig", site.kubeconfig(), "-n", namespace]);
    assert!(
        String::from_utf8(refused.stderr).unwrap().contains("may not list pods")
            && refused.stdout.is_empty()
    );
}
