use std::collections::BTreeSet;

use serde_json::json;
use sha2::{Digest, Sha256};

use super::{curl, echo};
use crate::harness::{Site, container, request, sample, strategy, until};

#[test]
fn a_request_wakes_its_function_by_path_or_by_host_and_waits_for_it_to_listen() {
    let site = Site::new();
    site.expose("web", &sample(&[("LISTEN_AFTER_MS", "1500")]), &json!({}));
    let ebb = site.start(&[("EBB_START_ASLEEP", "true"), ("EBB_GATEWAY_DOMAIN", "fn.test")]);
    ebb.await_phase("web", "asleep");
    let forged = [
        "-H",
        "X-Forwarded-For: 10.0.0.1",
        "-H",
        "Connection: x-hop",
        "-H",
        "X-Hop: 1",
        "-H",
        "traceparent: 00-abc-1",
    ];
    let (head, body) = curl(
        &[&forged[..], &["-d", "hello", &ebb.url("web//a/../b?c=d"), "--path-as-is"]].concat(),
    );
    let cluster: f64 =
        head.split("cluster;dur=").nth(1).unwrap().lines().next().unwrap().parse().unwrap();
    assert!(head.contains("server-timing: ebb;dur=") && cluster >= 1500.0, "{head}");
    let seen: serde_json::Value = serde_json::from_str(&body).unwrap();
    assert_eq!([&seen["line"], &seen["length"]], [&json!("POST //a/../b?c=d HTTP/1.1"), &json!(5)]);
    let headers = ["x-forwarded-for", "x-forwarded-prefix", "traceparent", "x-hop"]
        .map(|name| seen["headers"][name].clone());
    assert_eq!(
        json!(headers),
        json!(["127.0.0.1", format!("/{}/web", site.namespace), "00-abc-1", null])
    );
    assert_eq!(ebb.await_log("waking")["trace_id"], "abc");

    let host = format!("web--{}.fn.test", site.namespace);
    let by_host =
        |host: &str| curl(&["-H", &format!("Host: {host}"), &format!("http://{}/x", ebb.gateway)]);
    let (head, body) = by_host(&host);
    assert!(!head.contains("server-timing") && body.contains("GET /x HTTP/1.1"), "{head}{body}");
    assert!(by_host("a--b--c.fn.test").0.starts_with("HTTP/1.1 400"));
    assert!(ebb.report("web")["url"].as_str().unwrap().starts_with(&format!("http://{host}:")));
    // As a forward proxy it would dial ebb's own API.
    let elsewhere = format!("{}/{}/web/healthz", ebb.api, site.namespace);
    assert_eq!(
        echo(&["--request-target", &elsewhere, &ebb.url("")])["line"],
        "GET /healthz HTTP/1.1"
    );
    assert_eq!(ebb.metric("ebb_gateway_request_duration_seconds_count{start=\"cold\"}"), 1);
    assert_eq!(ebb.metric("ebb_gateway_requests_total{function_name=\"web\""), 3);
}

#[test]
fn what_is_refused_wakes_nothing_and_gives_nothing_away() {
    let site = Site::new();
    site.function("private", &json!({}));
    site.expose(
        "locked",
        &json!({}),
        &json!({"ebb/token-sha256": hex::encode(Sha256::digest("s3cret"))}),
    );
    site.expose(
        "broken",
        &container(80, &json!({"image": "absent", "imagePullPolicy": "Never"})),
        &json!({}),
    );
    let ebb = site.start(&[("EBB_START_ASLEEP", "true")]);
    ebb.await_all(&["private", "locked", "broken"], "asleep");
    let get =
        |path: &str, token: &str| request("GET", &ebb.url(path), &[("authorization", token)], "");
    get("private/", "").assert(404, "no such function");
    for path in ["absent/", "../other/private/", "%00/"] {
        assert_eq!(get(path, ""), get("private/", ""));
    }
    for token in ["", "Bearer s3cre", &format!("Bearer {}", hex::encode(Sha256::digest("s3cret")))]
    {
        get("locked/", token).assert(401, "bearer token");
    }
    assert!(ebb.log_lines("waking").is_empty());
    assert_eq!(ebb.metric("function_name=\"absent\""), 0);
    let admitted = get("locked/", "Bearer s3cret");
    assert!(
        admitted.status == 200
            && !admitted.body.contains("s3cret")
            && !ebb.log().contains("s3cret")
    );
    let (head, body) = curl(&[&ebb.url("broken/")]);
    assert!(head.starts_with("HTTP/1.1 503") && head.contains("retry-after: 1"), "{head}");
    assert_eq!(body, "the function's image cannot be pulled\n");
}

#[test]
fn a_request_goes_to_the_pod_with_the_fewest_in_flight() {
    let site = Site::new();
    site.expose("web", &strategy(&json!({"MinScale": 2})), &json!({}));
    let ebb = site.start(&[]);
    let (quick, slow) = (ebb.url("web/"), ebb.url("web/slow?4000"));
    let pods = || BTreeSet::from_iter((0..6).map(|_| echo(&[&quick])["pod"].to_string()));
    ebb.await_phase("web", "serving");
    until("both pods to take turns", || pods().len() == 2);
    std::thread::scope(|scope| {
        let busy = scope.spawn(|| echo(&[&slow])["pod"].to_string());
        until("the slow request", || ebb.report("web")["openRequests"] == 1);
        let others = pods();
        assert!(others.len() == 1 && !others.contains(&busy.join().unwrap()), "{others:?}");
    });
}

#[test]
fn for_a_mesh_a_request_goes_through_the_service_under_its_name() {
    let site = Site::new();
    site.expose("web", &json!({}), &json!({}));
    let ebb = site.start(&[("EBB_START_ASLEEP", "true"), ("EBB_GATEWAY_VIA_SERVICE", "true")]);
    let address = ebb.await_phase("web", "asleep")["address"].as_str().unwrap().to_owned();
    let headers = echo(&[&ebb.url("web/")])["headers"].take();
    assert_eq!(
        [&headers["host"], &headers["x-forwarded-host"]],
        [&format!("{address}:80"), &ebb.gateway]
    );
    // A mesh would take a name that begins with `http` to mean HTTP/1.1, which breaks gRPC.
    assert_eq!(site.list("services")[0]["spec"]["ports"][0]["name"], "function");
}

#[test]
fn an_answer_that_comes_after_its_functions_deletion_leaves_no_series_behind() {
    let site = Site::new();
    site.expose("web", &json!({"podspec": {"terminationGracePeriodSeconds": 30}}), &json!({}));
    let ebb = site.start(&[]);
    ebb.await_phase("web", "serving");
    std::thread::scope(|scope| {
        let slow = scope.spawn(|| request("GET", &ebb.url("web/slow?8000"), &[], ""));
        until("the request", || ebb.report("web")["openRequests"] == 1);
        site.delete("functions", "web");
        ebb.await_log("no longer a container function");
        slow.join().unwrap().assert(200, "");
    });
    assert_eq!(ebb.metric("ebb_gateway_requests_total{function_name=\"\""), 1);
    assert_eq!(ebb.metric("function_name=\"web\""), 0);
}

#[test]
fn a_held_request_whose_pod_comes_as_its_function_goes_leaves_no_series_behind() {
    let site = Site::new();
    let probe = json!({"tcpSocket": {"port": 80}, "initialDelaySeconds": 6, "periodSeconds": 1});
    site.expose("web", &container(80, &json!({"readinessProbe": probe})), &json!({}));
    let ebb = site.start(&[("EBB_START_ASLEEP", "true")]);
    ebb.await_all(&["web"], "asleep");
    let pod_is = |state: &str| {
        site.list("pods").iter().any(|pod| pod["status"]["containerStatuses"][0][state] == true)
    };
    let url = ebb.url("web");
    std::thread::scope(|scope| {
        scope.spawn(|| request("GET", &url, &[], ""));
        until("its container", || pod_is("started"));
        // Its readiness and the deletion are then the next events of two watches, and come at once.
        ebb.signal("-STOP");
        until("its readiness", || pod_is("ready"));
        site.delete("functions", "web");
        ebb.signal("-CONT");
    });
    until("the deletion", || ebb.log_lines("no longer a container function").len() == 1);
    assert_eq!(ebb.metric("function_name=\"web\""), 0);
}
