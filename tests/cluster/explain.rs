use serde_json::{Value, json};

use crate::harness::{Site, container, crd_is_ebbs, kube, request, until};

#[test]
fn a_fault_shows_on_the_function_and_a_caller_hears_its_cause() {
    let site = Site::new();
    let ebb = site.start(&[("RUNTIME_IMAGE_PULL_POLICY", "Never")]);
    let missing = json!({"secrets": [{"namespace": site.namespace, "name": "db"}]});
    let cases = [
        ("no-image", container(8080, &json!({"image": "absent:1"})), "ImagePullFailed", "absent:1"),
        (
            "crashing",
            container(
                8080,
                &json!({"command": ["false"], "readinessProbe": {"tcpSocket": {"port": 1}}}),
            ),
            "CrashLoop",
            "code 1",
        ),
        ("no-secret", missing, "MissingReference", "Secret db does not exist"),
        ("no-port", container(8080, &json!({"ports": []})), "InvalidSpec", "has no port"),
        (
            "no-volume",
            container(8080, &json!({"volumeMounts": [{"name": "v", "mountPath": "/v"}]})),
            "InvalidSpec",
            "volumeMounts[0].name",
        ),
    ];
    let functions = cases.each_ref().map(|(name, spec, ..)| site.function(name, spec));
    for (function, (name, _, reason, words)) in functions.iter().zip(&cases) {
        ebb.address(function).assert(400, words);
        let report =
            ebb.await_phase(name, if *reason == "InvalidSpec" { "invalid" } else { "failing" });
        assert_eq!(report["reason"], *reason);
        site.await_condition(name, reason);
        let is_its =
            |event: &Value| event["involvedObject"]["name"] == *name && event["reason"] == *reason;
        until("the Event", || site.list("events").iter().any(is_its));
    }

    site.create("secrets", &json!({"metadata": {"name": "db"}}));
    for (function, (name, ..)) in functions.iter().zip(&cases) {
        site.edit(name, &container(8080, &json!({})));
        ebb.await_answer(function, "hello");
        site.await_condition(name, "Available");
    }
}

#[test]
fn a_quota_is_named_to_the_caller() {
    let site = Site::new();
    let ebb = site.start(&[]);
    site.create(
        "resourcequotas",
        &json!({"metadata": {"name": "none"}, "spec": {"hard": {"pods": "0"}}}),
    );
    site.await_field("resourcequotas", "none", "/status/used/pods", &json!("0"));
    ebb.address(&site.function("hello", &json!({}))).assert(400, "exceeded quota");
    site.await_condition("hello", "PodsRefused");
}

#[test]
fn an_invalid_function_still_serves_sleeps_and_wakes_and_leaks_no_value() {
    let site = Site::new();
    let ebb = site.start(&[]);
    let greeting = json!([{"name": "GREETING", "value": "MARKER"}]);
    let function = site.function("hello", &container(8080, &json!({"env": greeting})));
    ebb.await_answer(&function, "MARKER");

    // Under ebb's CRD a misspelt field reaches the API server, which quotes the whole Deployment.
    let (mistake, words) = if crd_is_ebbs() {
        ("workingDirr", "workingDirr")
    } else {
        ("imagePullPolicy", "imagePullPolicy")
    };
    site.edit("hello", &container(9090, &json!({"env": greeting, mistake: "/"})));
    let report = ebb.await_phase("hello", "invalid");
    assert!(report["message"].to_string().contains(words), "{report}");
    ebb.await_answer(&function, "MARKER");
    site.edit("hello", &json!({"idletimeout": 1}));
    until("it to sleep", || site.pods().is_empty());
    ebb.await_answer(&function, "MARKER");
    let told = json!([ebb.log(), site.list("events"), site.get("functions", "hello")["status"]]);
    assert!(!told.to_string().contains("MARKER"));
}

#[test]
fn an_undecodable_function_is_left_running_and_harms_no_other() {
    let site = Site::new();
    let ebb = site.start(&[]);
    let function = site.function("odd", &json!({}));
    ebb.await_answer(&function, "hello");
    site.workload("odd");
    drop(ebb);
    let deep = (0..200).fold(json!(1), |inner, _| json!([inner]));
    kube().must("PATCH", &site.path("functions", "odd"), &json!({"spec": {"deep": deep}}));

    let audit = site.audit();
    let ebb = site.start(&[]);
    // Fission's CRDs prune what ebb could not decode.
    assert_eq!(
        ebb.report("odd")["reason"],
        if crd_is_ebbs() { json!("Undecodable") } else { Value::Null }
    );
    ebb.await_answer(&function, "hello");
    assert_eq!(
        audit.besides(&["get", "list", "watch", "patch functions/status", "create events"]),
        [""; 0]
    );
    ebb.await_answer(&site.function("other", &json!({})), "hello");
    assert!(audit.writes().contains(&"create deployments 201".to_owned()));
}

#[test]
fn the_api_the_log_and_the_metrics_tell_of_a_wake() {
    let site = Site::new();
    let ebb = site.start(&[("EBB_START_ASLEEP", "true")]);
    let [function, ..] =
        ["a", "b", "c"].map(|name| site.function(name, &json!({"idletimeout": 1})));
    site.workload("c");
    let names = |page: &Value| {
        page["items"].as_array().unwrap().iter().map(|item| item["name"].clone()).collect::<Value>()
    };
    let first = ebb.get("/v1/functions?limit=2").json();
    let second = ebb
        .get(&format!("/v1/functions?limit=2&continue={}", first["continue"].as_str().unwrap()))
        .json();
    assert_eq!(
        (names(&first), names(&second), &second["continue"]),
        (json!(["a", "b"]), json!(["c"]), &Value::Null)
    );
    ebb.get("/v1/functions?namespace=elsewhere").assert(404, "does not watch");

    let trace = "4bf92f3577b34da6a3ce929d0e0e4736";
    let parent = format!("00-{trace}-00f067aa0ba902b7-01");
    let url = format!("{}/v2/getServiceForFunction", ebb.api);
    request("POST", &url, &[("traceparent", &parent)], &function.to_string())
        .assert(200, "container-a-");
    let line = ebb.await_log("awake after");
    assert_eq!([&line["trace_id"], &line["function"]], [trace, &format!("{}/a", site.namespace)]);
    ebb.await_log("scaled to 0");

    let labels = format!(r#"{{function_name="a",function_namespace="{}"}}"#, site.namespace);
    let metrics = ebb.metrics();
    for series in [
        &format!("fission_function_cold_starts_total{labels} 1"),
        &format!("fission_function_running_seconds_count{labels} 1"),
        "ebb_wake_duration_seconds_count 1",
        "ebb_scale_downs_total 1",
        r#"ebb_api_requests_total{verb="patch",resource="deployments/scale",outcome="applied"} 2"#,
        r#"http_requests_total{path="/v2/getServiceForFunction",method="POST",code="200"} 1"#,
        r#"http_requests_duration_seconds_count{path="/v2/getServiceForFunction",method="POST"} 1"#,
        r#"http_requests_in_flight{path="/v2/getServiceForFunction",method="POST"} 0"#,
    ] {
        assert!(metrics.lines().any(|line| line == series), "{series} is not in\n{metrics}");
    }
    assert!(!metrics.contains("cold_start_errors_total{"), "{metrics}");
    site.delete("functions", "a");
    until("its series to go", || !ebb.metrics().contains(&labels));
}

#[test]
fn without_the_right_to_write_status_ebb_says_so_once_and_stops_trying() {
    let site = Site::new();
    site.forbid(&["functions/status", "events"]);
    let audit = site.audit();
    let ebb = site.start(&[]);
    let functions = ["a", "b"].map(|name| site.function(name, &json!({})));
    site.function("c", &container(8080, &json!({"ports": []})));
    functions.iter().for_each(|function| ebb.await_answer(function, "hello"));
    assert_eq!(ebb.log_lines("no Ready condition").len(), 1);
    assert_eq!(
        audit.writes().iter().filter(|write| write.contains("status")).collect::<Vec<_>>(),
        ["patch functions/status 403"]
    );
}
