use serde_json::json;

use super::*;

/// Reads a valid Function after one edit.
fn read_with(pointer: &str, value: Value, config: &Config) -> Option<Spec> {
    let mut spec = json!({
        "InvokeStrategy": {"ExecutionStrategy": {"ExecutorType": "container", "MaxScale": 3}},
        "podspec": {"containers": [{"name": "app", "image": "app:1", "ports": [{"containerPort": 80}]}]},
    });
    let (parent, key) = pointer.rsplit_once('/').unwrap();
    spec.pointer_mut(parent).unwrap()[key] = value;
    let mut function = Object { spec: spec.into(), ..Object::default() };
    function.metadata.namespace = "default".into();
    function.metadata.name = "hello".into();
    Spec::read(&function, config)
}

fn read(pointer: &str, value: Value) -> Spec {
    read_with(pointer, value, &Config::default()).unwrap()
}

const STRATEGY: &str = "/InvokeStrategy/ExecutionStrategy";
const CONTAINER: &str = "/podspec/containers/0";

#[test]
fn each_fault_is_named_without_quoting_a_value() {
    let cases = [
        ("", "podspec", json!(null)),
        ("", "podspec", json!("MARKER")),
        ("", "idletimeout", json!(-1)),
        ("", "idletimeout", json!("5m")),
        ("", "InvokeStrategy", json!([])),
        ("", "functionTimeout", json!("60")),
        ("", "resources", json!({"limits": ["cpu"]})),
        ("", "secrets", json!([{"namespace": "other", "name": "db"}])),
        ("", "secrets", json!([{"name": "../db"}])),
        ("", "secrets", json!(["db"])),
        ("", "configmaps", json!([{"name": "c", "mountPath": "a/../../c"}])),
        ("", "configmaps", json!([{"name": "c", "mountPath": "/etc"}])),
        ("", "secrets", json!([{"name": "c", "mountPath": "a/.."}])),
        (
            "",
            "secrets",
            json!([{"name": "a", "mountPath": "c"}, {"name": "b", "mountPath": "./c/"}]),
        ),
        ("", "env", json!([{"name": "A", "value": "MARKER"}, {"name": "A"}])),
        (
            "",
            "env",
            json!([{"name": "A", "valueFrom": {"secretKeyRef": {"name": "../db", "key": "k"}}}]),
        ),
        ("", "envFrom", json!(["MARKER"])),
        ("", "envfrom", json!([])),
        (STRATEGY, "ExecutorType", json!(7)),
        (STRATEGY, "minScale", json!(1)),
        (STRATEGY, "MinScale", json!(-1)),
        (STRATEGY, "MinScale", json!(4)),
        (STRATEGY, "MinScale", json!(1.5)),
        (STRATEGY, "MaxScale", json!(1_u64 << 40)),
        (STRATEGY, "TargetCPUPercent", json!(101)),
        (STRATEGY, "hpaMetrics", json!([{"type": "Resource", "resource": "cpu"}])),
        ("/podspec", "containers", json!([])),
        (CONTAINER, "image", json!("")),
        (CONTAINER, "ports", json!([])),
        (CONTAINER, "ports", json!([{"containerPort": 70000}])),
        (CONTAINER, "ports", json!([{"containerPort": 53, "protocol": "UDP"}])),
        (CONTAINER, "args", json!("MARKER, expected MARKER")),
        (CONTAINER, "env", json!([{"name": "PIN", "value": 1234}])),
        (CONTAINER, "env", json!([{"name": "A"}, {"name": "A"}])),
        (CONTAINER, "env", json!([{"name": "RESOURCE_VERSION_COUNT"}])),
    ];
    let causes = cases.map(|(parent, key, value)| {
        read(&format!("{parent}/{key}"), value).blueprint.unwrap_err().to_string()
    });
    insta::assert_snapshot!(causes.join("\n"));
}

#[test]
fn all_mistakes_are_named_at_once() {
    let podspec = json!({"hostPID": true, "containers": [{"name": "app"}, {"image": "proxy"}]});
    let cause = read("/podspec", podspec).blueprint.unwrap_err();
    let mistakes = Vec::from_iter(cause.message.split("; "));
    assert!(mistakes[0].contains("hostPID"), "{cause}");
    assert_eq!(
        mistakes[1..],
        [
            "the container has no image",
            "podspec.containers[1] needs a name and an image",
            "the container has no port"
        ]
    );
}

#[test]
fn the_first_port_of_the_first_container_gets_the_requests() {
    let containers = json!([
        {"name": "app", "image": "app", "ports": [{"containerPort": 8080}, {"containerPort": 80}]},
        {"name": "proxy", "image": "proxy", "ports": [{"containerPort": 443}]},
    ]);
    let pod = read("/podspec/containers", containers.clone()).blueprint.unwrap().pod;
    assert_eq!((pod.port, &pod.spec.unpack()["containers"][1]), (8080, &containers[1]));
}

#[test]
fn a_podspec_gets_none_of_ebbs_rights() {
    let context = |context| json!([{"name": "init", "securityContext": context}]);
    for (pointer, value) in [
        ("/podspec/hostNetwork", json!(true)),
        ("/podspec/hostPID", json!(true)),
        ("/podspec/hostIPC", json!(true)),
        ("/podspec/serviceAccountName", json!("admin")),
        ("/podspec/serviceAccount", json!("admin")),
        ("/podspec/volumes", json!([{"name": "root", "hostPath": {"path": "/"}}])),
        ("/podspec/containers/0/securityContext", json!({"privileged": true})),
        ("/podspec/initContainers", context(json!({"allowPrivilegeEscalation": true}))),
        ("/podspec/initContainers", context(json!({"capabilities": {"add": ["SYS_ADMIN"]}}))),
    ] {
        let cause = read(pointer, value).blueprint.unwrap_err();
        assert!(cause.message.contains("not allowed"), "{pointer}: {cause}");
    }
}

#[test]
fn a_listed_service_account_is_allowed() {
    let config =
        Config { allowed_service_accounts: ["reader".to_owned()].into(), ..Config::default() };
    let spec = read_with("/podspec/serviceAccountName", json!("reader"), &config).unwrap();
    assert_eq!(spec.blueprint.unwrap().pod.spec.unpack()["serviceAccountName"], "reader");
}

#[test]
fn a_secret_is_refused_where_the_pods_run_in_another_namespace() {
    let config =
        Config { default_workload_namespace: Some("functions".into()), ..Config::default() };
    let cause =
        read_with("/secrets", json!([{"name": "db"}]), &config).unwrap().blueprint.unwrap_err();
    assert!(
        cause.message.starts_with("pods in functions cannot use Secret db of default"),
        "{cause}"
    );
}

#[test]
fn other_executor_types_are_not_ours_whatever_else_they_hold() {
    for strategy in [json!({"ExecutorType": "poolmgr", "MinScale": "x"}), json!({})] {
        assert_eq!(read_with(STRATEGY, strategy, &Config::default()), None);
    }
}

#[test]
fn an_idle_time_of_zero_is_honoured() {
    assert_eq!(read("/idletimeout", json!(0)).policy.unwrap().idle, Duration::ZERO);
    assert_eq!(read("/idletimeout", json!(null)).policy.unwrap().idle, Duration::from_secs(60));
}

#[test]
fn a_function_may_name_256_secrets() {
    let secrets = |count| Value::from_iter((0..count).map(|it| json!({"name": format!("s{it}")})));
    assert_eq!(
        [256, 257].map(|count| read("/secrets", secrets(count)).blueprint.is_ok()),
        [true, false]
    );
}
