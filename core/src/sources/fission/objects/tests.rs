use super::*;
use crate::PullPolicy;
use crate::api::Object;
use crate::sources::fission::observed::Managed;

const KINDS: [Kind; 3] = [Kind::Service, Kind::Deployment, Kind::HorizontalPodAutoscaler];
const CONTAINER: &str = "/spec/template/spec/containers/0";

fn manifest(yaml: &str) -> Value {
    let mut function: Value = serde_saphyr::from_str(yaml).unwrap();
    function["metadata"]["uid"] = "0b1c2d3e-4f50-4a6b-8c7d-9e0f1a2b3c4d".into();
    function["metadata"]["resourceVersion"] = "4711".into();
    function
}

fn hello() -> Value {
    manifest(include_str!("examples/from-the-fission-cli.yaml"))
}

fn with_builder<T>(
    function: &Value,
    config: &Config,
    selector: Option<Value>,
    then: impl FnOnce(Builder<'_>) -> T,
) -> T {
    let function: Object = serde_json::from_value(function.clone()).unwrap();
    let spec = Spec::read(&function, config).unwrap();
    let identity = Identity::of_function(&function);
    then(Builder {
        fallback: None,
        config,
        identity: &identity,
        workload: &identity.workload(config),
        spec: &spec,
        function_version: function.metadata.resource_version,
        references: Some(if spec.references().is_empty() { 0 } else { 8123 }),
        selector,
        port: spec.blueprint.as_ref().unwrap().pod.port,
    })
}

fn create(function: &Value, kind: Kind) -> Value {
    with_builder(function, &Config::default(), None, |builder| builder.create(kind))
}

fn repair(function: &Value, kind: Kind, object: &Value) -> Option<Repair> {
    let current = Managed::read(&serde_json::from_value(object.clone()).unwrap()).content.unpack();
    let selector = object.pointer("/spec/selector/matchLabels").cloned();
    with_builder(function, &Config::default(), selector, |builder| {
        builder.repair(kind, &current, Version(1))
    })
}

fn edited(mut value: Value, pointer: &str, new: Value) -> Value {
    let (parent, key) = pointer.rsplit_once('/').unwrap();
    match (value.pointer_mut(parent).unwrap(), new) {
        (Value::Array(items), new) => items.insert(key.parse().unwrap(), new),
        (Value::Object(fields), Value::Null) => drop(fields.remove(key)),
        (parent, new) => parent[key] = new,
    }
    value
}

fn restarts_pods(function: &Value, deployment: &Value) -> bool {
    repair(function, Kind::Deployment, deployment)
        .is_some_and(|repair| !repair.patch["spec"]["template"].is_null())
}

#[test]
fn realistic_functions_get_these_objects() {
    insta::glob!("examples/*.yaml", |path| {
        #[expect(clippy::disallowed_methods, reason = "a test reads its example")]
        let function = manifest(&std::fs::read_to_string(path).unwrap());
        let objects = KINDS.map(|kind| create(&function, kind));
        for (kind, object) in KINDS.into_iter().zip(&objects) {
            assert!(repair(&function, kind, object).is_none(), "a new {kind} needs no repair");
        }
        insta::assert_snapshot!(
            objects.map(|object| serde_saphyr::to_string(&object).unwrap()).join("---\n")
        );
    });
}

#[test]
fn settings_reach_the_pod_and_nothing_is_owned_across_namespaces() {
    let config = Config {
        istio: true,
        pull_policy: PullPolicy::Never,
        default_workload_namespace: Some("functions".into()),
        ..Config::default()
    };
    let function = manifest(include_str!("examples/minimal.yaml"));
    let deployment =
        with_builder(&function, &config, None, |builder| builder.create(Kind::Deployment));
    assert_eq!(deployment["metadata"]["namespace"], "functions");
    assert_eq!(deployment["metadata"].get("ownerReferences"), None);
    assert_eq!(
        deployment["spec"]["template"]["metadata"]["annotations"]["sidecar.istio.io/inject"],
        "false"
    );
    assert_eq!(deployment.pointer(CONTAINER).unwrap()["imagePullPolicy"], "Never");
}

#[test]
fn defaults_and_what_others_add_are_no_difference() {
    let function = hello();
    for (pointer, value) in [
        ("/spec/template/spec/dnsPolicy".to_owned(), json!("ClusterFirst")),
        (
            "/spec/template/spec/containers/0".to_owned(),
            json!({"name": "sidecar", "image": "mesh"}),
        ),
        (
            "/spec/template/metadata/annotations".to_owned(),
            json!({"kubectl.kubernetes.io/restartedAt": "now"}),
        ),
        (format!("{CONTAINER}/env/0"), json!({"name": "INJECTED", "value": "1"})),
        (format!("{CONTAINER}/resources/limits/cpu"), json!("0.1")),
        (
            format!("{CONTAINER}/lifecycle"),
            json!({"preStop": {"exec": {"command": ["/bin/sleep", "360"]}}}),
        ),
        ("/metadata/labels/added".to_owned(), json!("by-another")),
        ("/metadata/annotations/functionResourceVersion".to_owned(), json!("1")),
    ] {
        let deployment = edited(create(&function, Kind::Deployment), &pointer, value);
        assert_eq!(
            repair(&function, Kind::Deployment, &deployment).map(|repair| repair.path),
            None,
            "{pointer}"
        );
    }
}

#[test]
fn edits_of_scale_time_outs_and_metadata_restart_no_pod() {
    let deployment = create(&hello(), Kind::Deployment);
    for (pointer, value) in [
        ("/spec/InvokeStrategy/ExecutionStrategy/MinScale", json!(3)),
        ("/spec/functionTimeout", json!(5)),
        ("/spec/idletimeout", json!(5)),
        ("/metadata/labels", json!({"team": "a"})),
        ("/metadata/annotations", json!({"note": "b"})),
    ] {
        assert!(!restarts_pods(&edited(hello(), pointer, value), &deployment), "{pointer}");
    }
}

#[test]
fn adding_changing_and_removing_a_podspec_field_each_roll_the_pods() {
    for (pointer, first, second) in [
        ("/spec/podspec/nodeSelector", json!({"a": "1", "b": "2"}), json!({"a": "1"})),
        ("/spec/podspec/containers/0/args", json!(["a", "b"]), json!(["b", "a"])),
        ("/spec/podspec/containers/0/stdin", json!(true), json!(false)),
        ("/spec/podspec/containers/0/workingDir", json!("/a"), json!("")),
        (
            "/spec/podspec/containers/0/env",
            json!([{"name": "A"}, {"name": "B"}]),
            json!([{"name": "A"}]),
        ),
        ("/spec/podspec/securityContext", json!({"runAsUser": 0}), json!({"runAsUser": 1})),
    ] {
        let stages =
            [hello(), edited(hello(), pointer, first), edited(hello(), pointer, second), hello()];
        for pair in stages.windows(2) {
            assert!(restarts_pods(&pair[1], &create(&pair[0], Kind::Deployment)), "{pointer}");
        }
    }
}

#[test]
fn a_label_taken_off_the_function_goes_and_another_writers_stays() {
    let labelled = edited(hello(), "/metadata/labels", json!({"team": "a"}));
    let service = edited(create(&labelled, Kind::Service), "/metadata/labels/theirs", json!("x"));
    let patch = repair(&hello(), Kind::Service, &service).unwrap().patch;
    assert_eq!(patch["metadata"]["labels"], json!({"team": null}));
}

#[test]
fn a_deployment_of_fissions_executor_is_adopted_by_its_metadata_alone() {
    let function = edited(hello(), "/metadata/labels", json!({"team": "a", "added": "later"}));
    let mut stock = create(&hello(), Kind::Deployment);
    stock["metadata"]["annotations"] =
        json!({"executorInstanceId": "abcd1234", "functionResourceVersion": "1"});
    stock["spec"]["selector"]["matchLabels"]["team"] = "a".into();
    stock["spec"]["template"]["metadata"]["labels"]["team"] = "a".into();
    stock["spec"]["template"]["spec"]["imagePullSecrets"] = json!([{}]);
    let patch = repair(&function, Kind::Deployment, &stock).unwrap().patch;
    assert_eq!(patch.get("spec"), None);
    assert_eq!(patch["metadata"]["annotations"].get("executorInstanceId"), Some(&Value::Null));

    let rolled = edited(function, "/spec/podspec/containers/0/image", json!("hello:2"));
    let rolled = edited(rolled, "/metadata/labels/team", json!("b"));
    let patch = repair(&rolled, Kind::Deployment, &stock).unwrap().patch;
    assert_eq!(
        patch["spec"]["template"]["metadata"]["labels"],
        json!({"added": "later"}),
        "pods keep the selector's"
    );
}

fn example(yaml: &str, kind: Kind, pointer: &str) -> Value {
    create(&manifest(yaml), kind).pointer(pointer).cloned().unwrap_or_default()
}

const OWN_HOOKS: &str = include_str!("examples/own-hooks-and-init-containers.yaml");
const ALWAYS_ON: &str = include_str!("examples/always-on-api.yaml");

#[test]
fn the_drain_hook_needs_no_program_in_the_image() {
    let deployment = create(&hello(), Kind::Deployment);
    assert_eq!(
        deployment.pointer(CONTAINER).unwrap()["lifecycle"],
        json!({"preStop": {"sleep": {"seconds": 60}}})
    );
}

#[test]
fn the_users_own_pre_stop_hook_is_the_only_one() {
    let hook = example(OWN_HOOKS, Kind::Deployment, &format!("{CONTAINER}/lifecycle/preStop"));
    assert_eq!(hook, json!({"httpGet": {"path": "/drain", "port": 8080}}));
}

#[test]
fn the_sole_container_is_the_function_whatever_its_name() {
    let containers = example(ALWAYS_ON, Kind::Deployment, "/spec/template/spec/containers");
    assert_eq!((&containers[0]["name"], &containers[1]), (&json!("api"), &Value::Null));
    assert_eq!(
        example(
            ALWAYS_ON,
            Kind::HorizontalPodAutoscaler,
            "/spec/metrics/0/containerResource/container"
        ),
        "api"
    );
}

#[test]
fn init_containers_keep_their_order() {
    let containers = example(OWN_HOOKS, Kind::Deployment, "/spec/template/spec/initContainers");
    assert_eq!([&containers[0]["name"], &containers[1]["name"]], ["fetch", "check"]);
}

#[test]
fn a_cpu_target_of_100_and_the_rarer_podspec_fields_are_honoured() {
    let target = example(
        ALWAYS_ON,
        Kind::HorizontalPodAutoscaler,
        "/spec/metrics/0/containerResource/target",
    );
    assert_eq!(target["averageUtilization"], 100);
    let asked = &manifest(ALWAYS_ON)["spec"]["podspec"];
    let built = example(ALWAYS_ON, Kind::Deployment, "/spec/template/spec");
    for key in ["dnsConfig", "topologySpreadConstraints"] {
        assert!(!built[key].is_null() && built[key] == asked[key], "{key}");
    }
}

#[test]
fn the_drain_hook_leaves_time_to_exit() {
    for (grace, drain) in
        [(360, Some(60)), (30, Some(20)), (6, Some(3)), (1, None), (0, None), (-1, Some(60))]
    {
        let function = edited(hello(), "/spec/podspec/terminationGracePeriodSeconds", json!(grace));
        let deployment = create(&function, Kind::Deployment);
        let hook = deployment.pointer(&format!("{CONTAINER}/lifecycle/preStop/sleep/seconds"));
        assert_eq!(hook.and_then(Value::as_u64), drain, "grace period {grace}");
    }
}

/// Copies of `value`, each with one part swapped for something of another type.
fn misshapen(value: &Value) -> Vec<Value> {
    let mut all = vec![Value::Null, json!(1), json!("a"), json!([]), json!([1]), json!({})];
    let keys: Vec<String> = match value {
        Value::Object(fields) => fields.keys().map(|key| key.replace('/', "~1")).collect(),
        Value::Array(items) => (0..items.len()).map(|index| index.to_string()).collect(),
        _ => Vec::new(),
    };
    for pointer in keys.iter().map(|key| format!("/{key}")) {
        all.extend(misshapen(value.pointer(&pointer).unwrap()).into_iter().map(|part| {
            let mut copy = value.clone();
            *copy.pointer_mut(&pointer).unwrap() = part;
            copy
        }));
    }
    all
}

#[test]
fn one_repair_mends_an_object_whatever_the_types_in_its_spec() {
    let config = Config { istio: true, ..Config::default() };
    with_builder(&hello(), &config, None, |builder| {
        for kind in KINDS {
            let mut object = builder.create(kind);
            for spec in misshapen(&object["spec"]) {
                object["spec"] = spec;
                let read = Managed::read(&serde_json::from_value(object.clone()).unwrap());
                let mut mended = read.content.unpack();
                builder.conform(kind, &mut mended);
                assert!(builder.repair(kind, &mended, Version(1)).is_none(), "{object}");
            }
        }
    });
}

#[test]
fn a_function_is_built_whole_or_refused_whatever_the_types_in_its_spec() {
    let config = Config::default();
    for yaml in [ALWAYS_ON, OWN_HOOKS, include_str!("examples/variables-and-files.yaml")] {
        let mut function = manifest(yaml);
        for spec in misshapen(&function["spec"]) {
            function["spec"] = spec;
            let read = Spec::read(&serde_json::from_value(function.clone()).unwrap(), &config);
            if read.is_some_and(|spec| spec.blueprint.is_ok()) {
                let deployment = create(&function, Kind::Deployment);
                assert!(deployment.pointer(CONTAINER).unwrap()["image"].is_string(), "{function}");
            }
        }
    }
}
