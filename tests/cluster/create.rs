use serde_json::{Value, json};

use crate::harness::{Site, container, crd_is_ebbs, kube, merged, strategy, until};

#[test]
fn a_function_becomes_a_service_then_a_deployment_and_an_hpa() {
    let site = Site::new();
    let ebb = site.start(&[("ENABLE_ISTIO", "true"), ("RUNTIME_IMAGE_PULL_POLICY", "Never")]);
    let audit = site.audit();
    site.create(
        "secrets",
        &json!({"metadata": {"name": "db"}, "stringData": {"GREETING": "from-a-secret"}}),
    );
    let mut manifest =
        Site::manifest("hello", &json!({"secrets": [{"namespace": site.namespace, "name": "db"}]}));
    manifest["metadata"] =
        json!({"name": "hello", "labels": {"team": "a"}, "annotations": {"note": "b"}});
    let function = site.create("functions", &manifest);
    ebb.await_answer(&function, "from-a-secret");

    let uid = function["metadata"]["uid"].as_str().unwrap();
    let name = format!("container-hello-{}-{}", site.namespace, &uid[uid.len() - 17..]);
    assert_eq!(ebb.address(&function).body, format!("{name}.{}", site.namespace));
    assert_eq!(
        audit.writes()[..3],
        ["create services 201", "create deployments 201", "create horizontalpodautoscalers 201"]
    );
    for object in site.objects() {
        let metadata = &object["metadata"];
        assert_eq!([&metadata["name"], &metadata["ownerReferences"][0]["uid"]], [&*name, uid]);
        assert_eq!(
            [
                &metadata["labels"]["functionUid"],
                &metadata["labels"]["team"],
                &metadata["annotations"]["note"]
            ],
            [uid, "a", "b"]
        );
    }
    let pod = &site.list("pods")[0];
    assert_eq!(pod["metadata"]["annotations"]["sidecar.istio.io/inject"], "false");
    assert_eq!(pod["spec"]["containers"][0]["imagePullPolicy"], "Never");
    site.await_condition("hello", "Available");
}

#[test]
fn with_start_asleep_only_a_function_with_a_minimum_gets_a_pod() {
    let site = Site::new();
    let ebb = site.start(&[("EBB_START_ASLEEP", "true")]);
    let lazy = site.function("lazy", &json!({}));
    site.function("eager", &strategy(&json!({"MinScale": 1})));
    ebb.await_phase("eager", "serving");
    assert_eq!(site.get("deployments", &site.workload("lazy"))["spec"]["replicas"], 0);
    assert_eq!(site.pods().len(), 1);
    ebb.await_answer(&lazy, "hello");
}

#[test]
fn functions_of_default_run_in_the_function_namespace_with_no_owner() {
    let site = Site::alone();
    let roles = "/apis/rbac.authorization.k8s.io/v1/namespaces/default";
    let mut role = site.get("roles", "ebb");
    let mut binding = site.get("rolebindings", &site.namespace);
    let metadata = json!({"name": site.namespace});
    (role["metadata"], binding["metadata"], binding["roleRef"]["name"]) =
        (metadata.clone(), metadata, json!(site.namespace));
    kube().must("POST", &format!("{roles}/roles"), &role);
    kube().must("POST", &format!("{roles}/rolebindings"), &binding);
    let ebb = site.start(&[
        ("FISSION_DEFAULT_NAMESPACE", ""),
        ("FISSION_FUNCTION_NAMESPACE", &site.namespace),
    ]);

    let functions = "/apis/fission.io/v1/namespaces/default/functions";
    let function = kube().must("POST", functions, &Site::manifest(&site.namespace, &json!({})));
    ebb.await_answer(&function, "hello");
    assert!(ebb.address(&function).body.ends_with(&format!(".{}", site.namespace)));
    let owners: Vec<_> =
        site.objects().iter().map(|object| object["metadata"]["ownerReferences"].clone()).collect();
    assert_eq!(owners, [Value::Null, Value::Null, Value::Null]);

    kube().must("DELETE", &format!("{functions}/{}", site.namespace), &Value::Null);
    until("the objects to go", || site.objects().is_empty());
}

#[test]
fn what_the_server_defaults_or_respells_is_not_repaired() {
    let site = Site::new();
    let ebb = site.start(&[("EBB_START_ASLEEP", "true")]);
    let audit = site.audit();
    let app = json!({
        "env": [{"name": "EMPTY", "value": ""}, {"name": "NODE", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}],
        "resources": {"requests": {"cpu": "0.01", "memory": "1024Ki"}, "limits": {"cpu": 1}},
        "readinessProbe": {"httpGet": {"port": 8080}, "initialDelaySeconds": 0, "timeoutSeconds": 0},
        "securityContext": {"privileged": false, "allowPrivilegeEscalation": false, "runAsUser": 0},
        "volumeMounts": [{"name": "work", "mountPath": "/work", "readOnly": false}],
        "args": [],
    });
    let pod = json!({"podspec": {
        "hostNetwork": false,
        "imagePullSecrets": [{"name": ""}],
        "volumes": [{"name": "work", "emptyDir": {"sizeLimit": "0.5Gi"}}],
        "dnsConfig": {"options": [{"name": "ndots", "value": "2"}]},
        "topologySpreadConstraints": [{"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "ScheduleAnyway"}],
    }});
    let scaling = strategy(&json!({
        "hpaBehavior": {"scaleDown": {"stabilizationWindowSeconds": 0}},
        "hpaMetrics": [{"type": "Pods", "pods": {"metric": {"name": "load"}, "target": {"type": "AverageValue", "averageValue": "0.5"}}}],
    }));
    let function = site.function("odd", &merged(merged(container(8080, &app), &pod), &scaling));
    ebb.await_answer(&function, "hello");
    assert_eq!(site.list("pods")[0]["spec"]["dnsConfig"], pod["podspec"]["dnsConfig"]);
    assert!(audit.writes().contains(&"create deployments 201".to_owned()));
    assert_eq!(
        ebb.log_lines("Deployment updated").len() + ebb.log_lines("leaves it so").len(),
        0,
        "{}",
        ebb.log()
    );
}

#[test]
fn the_crd_takes_what_fissions_cli_writes_and_ebb_drops_no_field() {
    let site = Site::new();
    let _ebb = site.start(&[("EBB_START_ASLEEP", "true")]);
    let mut manifest =
        Site::manifest("hello", &json!({"concurrency": 500, "requestsPerPod": 1, "resources": {}}));
    manifest["spec"]["secrets"] = Value::Null;
    manifest["spec"]["podspec"]["containers"][0]["ports"][0]["protocol"] = "TCP".into();
    if crd_is_ebbs() {
        manifest["spec"]["fromTheFuture"] = json!({"a": [1]});
        manifest["spec"]["InvokeStrategy"]["ExecutionStrategy"]["Novel"] = true.into();
    }
    kube().must(
        "POST",
        &format!("{}?fieldValidation=Strict", site.path("functions", "")),
        &manifest,
    );
    site.workload("hello");
    site.await_condition("hello", "Available");
    let stored = &site.get("functions", "hello")["spec"];
    manifest["spec"].as_object_mut().unwrap().remove("secrets");
    assert_eq!(merged(stored.clone(), &manifest["spec"]), *stored);
}
