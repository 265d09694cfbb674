use serde_json::{Value, json};

use crate::harness::{Site, container, strategy, until};

const HPAS: &str = "horizontalpodautoscalers";
const CONTAINER: &str = "/spec/template/spec/containers/0";

#[test]
fn edits_of_scaling_and_metadata_converge_and_restart_no_pod() {
    let site = Site::new();
    let ebb = site.start(&[]);
    let function = site.function("hello", &strategy(&json!({"MinScale": 1})));
    ebb.await_answer(&function, "hello");
    let (name, pods) = (site.workload("hello"), site.pods());
    let template = site.get("deployments", &name)["spec"]["template"].clone();

    let memory = json!({"type": "Resource", "resource": {"name": "memory", "target": {"type": "AverageValue", "averageValue": "1Gi"}}});
    for (edit, pointer, value) in [
        (json!({"MinScale": 0, "MaxScale": 7}), "/spec/maxReplicas", json!(7)),
        (
            json!({"TargetCPUPercent": 100}),
            "/spec/metrics/0/containerResource/target/averageUtilization",
            json!(100),
        ),
        (
            json!({"hpaMetrics": [memory]}),
            "/spec/metrics/1/containerResource/name",
            json!("memory"),
        ),
        (
            json!({"hpaBehavior": {"scaleDown": {"selectPolicy": "Min"}}}),
            "/spec/behavior/scaleDown/selectPolicy",
            json!("Min"),
        ),
        (
            json!({"hpaBehavior": {"scaleDown": {"selectPolicy": null}}}),
            "/spec/behavior/scaleDown/selectPolicy",
            json!("Max"),
        ),
        (json!({"hpaBehavior": null}), "/spec/behavior", Value::Null),
        (json!({"MinScale": 2}), "/spec/minReplicas", json!(2)),
    ] {
        site.edit("hello", &strategy(&edit));
        site.await_field(HPAS, &name, pointer, &value);
    }
    site.await_field("deployments", &name, "/status/readyReplicas", &json!(2));
    site.edit("hello", &json!({"functionTimeout": 5, "idletimeout": 900}));
    for value in [json!("a"), Value::Null] {
        site.patch(
            "functions",
            "hello",
            &json!({"metadata": {"labels": {"team": value}, "annotations": {"note": value}}}),
        );
        for resource in ["services", "deployments", HPAS] {
            site.await_field(resource, &name, "/metadata/labels/team", &value);
            site.await_field(resource, &name, "/metadata/annotations/note", &value);
        }
    }
    assert_eq!(site.get("deployments", &name)["spec"]["template"], template);
    assert!(site.pods().contains(&pods[0]));
    ebb.await_answer(&function, "hello");
}

#[test]
fn edits_of_the_podspec_the_port_and_the_resources_reach_the_pods() {
    let site = Site::new();
    let ebb = site.start(&[]);
    let function = site.function("hello", &json!({}));
    // An edit straight after the creation is not lost.
    site.edit(
        "hello",
        &container(8080, &json!({"env": [{"name": "GREETING", "value": "edited"}]})),
    );
    ebb.await_answer(&function, "edited");

    site.edit("hello", &container(9090, &json!({})));
    ebb.await_answer(&function, "hello");
    let name = site.workload("hello");
    assert_eq!(site.get("services", &name)["spec"]["ports"][0]["targetPort"], 9090);

    for memory in [json!("64Mi"), Value::Null] {
        site.edit("hello", &json!({"resources": {"limits": {"memory": memory}}}));
        site.await_field(
            "deployments",
            &name,
            &format!("{CONTAINER}/resources/limits/memory"),
            &memory,
        );
    }
}

#[test]
fn a_changed_secret_or_configmap_rolls_the_pods() {
    let site = Site::new();
    let ebb = site.start(&[]);
    let reference = json!([{"namespace": site.namespace, "name": "words"}]);
    site.create(
        "configmaps",
        &json!({"metadata": {"name": "words"}, "data": {"GREETING": "first"}}),
    );
    let function = site.function("hello", &json!({"configmaps": reference}));
    ebb.await_answer(&function, "first");
    site.patch("configmaps", "words", &json!({"data": {"GREETING": "second"}}));
    ebb.await_answer(&function, "second");

    let annotations = json!({"copy": "MARKER"});
    site.create("secrets", &json!({"metadata": {"name": "words", "annotations": annotations}, "stringData": {"GREETING": "MARKER-1"}}));
    site.edit("hello", &json!({"secrets": reference}));
    ebb.await_answer(&function, "MARKER-1");
    site.patch("secrets", "words", &json!({"stringData": {"GREETING": "MARKER-2"}}));
    ebb.await_answer(&function, "MARKER-2");
    assert!(!ebb.log().contains("MARKER"));
}

#[test]
fn the_executor_type_can_change_in_both_directions() {
    let site = Site::new();
    let ebb = site.start(&[]);
    let function = site.function("hello", &strategy(&json!({"ExecutorType": "newdeploy"})));
    ebb.address(&function).assert(501, "only functions of executor type `container`");
    assert_eq!(site.objects(), [Value::Null; 0]);

    let function = site.edit("hello", &strategy(&json!({"ExecutorType": "container"})));
    ebb.await_phase("hello", "serving");
    assert_eq!(site.objects().len(), 3);

    site.edit("hello", &strategy(&json!({"ExecutorType": "poolmgr"})));
    until("the objects to go", || site.objects().is_empty());
    ebb.address(&function).assert(404, "not a container function");
}

/// With a CRD from `EBB_TEST_CRD` that lacks these fields, skip this test.
#[test]
fn variables_and_files_of_the_spec_reach_the_pod_and_follow_their_sources() {
    let fields = &crate::harness::crd()["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]
        ["spec"]["properties"];
    let has_fields = crate::harness::crd_is_ebbs() || fields["envFrom"].is_object();
    assert!(has_fields, "this CRD has no envFrom; pass `--skip variables_and_files`");
    // A volume's name cannot have a dot, and Fission's CRD refuses one in a Secret's.
    let secret = if crate::harness::crd_is_ebbs() { "db.v1" } else { "db" };
    let site = Site::new();
    let ebb = site.start(&[]);
    site.create("secrets", &json!({"metadata": {"name": secret}, "stringData": {"key": "secret"}}));
    site.create(
        "configmaps",
        &json!({"metadata": {"name": "settings"}, "data": {"key": "setting"}}),
    );
    let script = "trap exit TERM; echo -n $A $B $C $X_key $(cat /secrets/db/key /configs/a/b/key) >/tmp/index.html; httpd -f -p 8080 -h /tmp & wait";
    let base = container(
        8080,
        &json!({"command": ["sh", "-c", script], "env": [{"name": "A", "value": "podspec"}]}),
    );
    let create = |name, spec| site.function(name, &crate::harness::merged(base.clone(), &spec));
    let variables = create(
        "variables",
        json!({
            "env": [
                {"name": "A", "value": "spec"},
                {"name": "B", "valueFrom": {"secretKeyRef": {"name": secret, "key": "key"}}},
                {"name": "C", "valueFrom": {"configMapKeyRef": {"name": "later", "key": "key", "optional": true}}},
            ],
            "envFrom": [{"prefix": "X_", "configMapRef": {"name": "settings"}}],
        }),
    );
    let mounted =
        |name, path| json!([{"namespace": site.namespace, "name": name, "mountPath": path}]);
    let files = create(
        "files",
        json!({"secrets": mounted(secret, "db"), "configmaps": mounted("settings", "a/b")}),
    );
    ebb.await_answer(&variables, "spec secret setting");
    ebb.await_answer(&files, "podspec secretsetting");

    site.create("configmaps", &json!({"metadata": {"name": "later"}, "data": {"key": "late"}}));
    ebb.await_answer(&variables, "spec secret late setting");
    site.patch("secrets", secret, &json!({"stringData": {"key": "rotated"}}));
    ebb.await_answer(&variables, "spec rotated late setting");
    ebb.await_answer(&files, "podspec rotatedsetting");
}
