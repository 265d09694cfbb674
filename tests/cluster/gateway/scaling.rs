use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use crate::harness::{Connection, Site, find, kube, merged, request, sample, strategy, until};

#[test]
fn no_request_is_lost_around_the_instant_of_a_scale_down() {
    let cycles = std::env::var("EBB_TEST_CYCLES").map_or(16, |count| count.parse().unwrap());
    let (site, names) = (Site::new(), ["a", "b", "c", "d"]);
    for name in names {
        site.expose(
            name,
            &merged(sample(&[("LISTEN_AFTER_MS", "100")]), &json!({"idletimeout": 1})),
            &json!({}),
        );
    }
    let ebb = site.start(&[("EBB_START_ASLEEP", "true")]);
    ebb.await_all(&names, "asleep");
    let call = |name: &&str| {
        // From just before the scale-down is sent until after the old pod has been told to stop.
        let delays = [995, 1000, 1002, 1005, 1010, 1020, 1040, 1080, 1200].into_iter().cycle();
        let sent =
            delays.take_while(|_| ebb.metric("ebb_scale_downs_total") < cycles).map(|millis| {
                request("POST", &ebb.url(name), &[], "once").assert(200, r#""length":4"#);
                thread::sleep(Duration::from_millis(millis));
            });
        sent.count()
    };
    let sent: usize = thread::scope(|scope| {
        names
            .each_ref()
            .map(|name| scope.spawn(|| call(name)))
            .into_iter()
            .map(|it| it.join().unwrap())
            .sum()
    });
    println!("{sent} requests over {} sleeps", ebb.metric("ebb_scale_downs_total"));
}

#[test]
fn no_request_is_lost_in_a_rolling_update() {
    let (site, done) = (Site::new(), AtomicBool::new(false));
    let version = |greeting| sample(&[("GREETING", greeting), ("LISTEN_AFTER_MS", "700")]);
    let spec = merged(
        json!({"functionTimeout": 3, "podspec": {"terminationGracePeriodSeconds": 6}}),
        &version("old"),
    );
    site.expose("web", &merged(spec, &strategy(&json!({"MinScale": 2}))), &json!({}));
    let ebb = site.start(&[]);
    ebb.await_phase("web", "serving");
    let load = || {
        let (connection, mut last) = (Connection::new(), Value::Null);
        while !done.load(Relaxed) {
            let reply = connection.send("POST", &ebb.url("web/slow?20"));
            reply.assert(200, "");
            last = reply.json();
        }
        assert_eq!(last["greeting"], "new");
    };
    thread::scope(|scope| {
        (0..8).for_each(|_| _ = scope.spawn(load));
        until("the load", || ebb.metric("ebb_gateway_requests_total") > 100);
        site.edit("web", &version("new"));
        until("the old pods to go", || {
            !json!(site.list("pods")).to_string().contains(r#""value":"old""#)
        });
        done.store(true, Relaxed);
    });
    println!("{} requests", ebb.metric("ebb_gateway_requests_total"));
}

/// The stand-in for the metrics API is a CRD of the same name, whose objects the test writes.
#[test]
fn the_hpa_scales_a_function_out_and_back_and_ebb_then_puts_it_to_sleep() {
    let site = Site::new();
    let behaviour = json!({"hpaBehavior": {"scaleDown": {"stabilizationWindowSeconds": 0}}});
    let spec = merged(strategy(&behaviour), &json!({"resources": {"requests": {"cpu": "10m"}}}));
    site.expose("web", &spec, &json!({}));
    let ebb = site.start(&[]);
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let crd = json!({
        "metadata": {"name": "pods.metrics.k8s.io", "annotations": {"api-approved.kubernetes.io": "unapproved, a stand-in"}},
        "spec": {
            "group": "metrics.k8s.io", "scope": "Namespaced", "names": {"kind": "PodMetrics", "plural": "pods"},
            "versions": [{"name": "v1beta1", "served": true, "storage": true, "schema": schema}],
        },
    });
    kube().send("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", &crd);
    let problem = find("the HPA's complaint", || {
        ebb.report("web")["autoscalerProblem"].as_str().map(str::to_owned)
    });
    assert!(problem.starts_with("FailedGet"), "{problem}");

    for (cpu, pods) in [("100m", 3), ("1m", 1)] {
        until(&format!("{pods} pods"), || {
            site.list("pods").iter().for_each(|pod| report_use(&pod["metadata"], cpu));
            request("GET", &ebb.url("web/"), &[], "").assert(200, "");
            thread::sleep(Duration::from_millis(500));
            ["replicas", "readyReplicas"].iter().all(|key| ebb.report("web")[key] == pods)
        });
    }
    assert_eq!(ebb.metric("resource=\"deployments/scale\""), 0);
    site.edit("web", &json!({"idletimeout": 1}));
    ebb.await_phase("web", "asleep");
}

fn report_use(pod: &Value, cpu: &str) {
    let path = format!(
        "/apis/metrics.k8s.io/v1beta1/namespaces/{}/pods",
        pod["namespace"].as_str().unwrap()
    );
    let metrics = json!({
        "apiVersion": "metrics.k8s.io/v1beta1", "kind": "PodMetrics", "metadata": {"name": pod["name"], "labels": pod["labels"]},
        // The HPA passes over a sample from before the pod was ready.
        "timestamp": "2999-01-01T00:00:00Z", "window": "1s", "containers": [{"name": "app", "usage": {"cpu": cpu}}],
    });
    kube().send("POST", &path, &metrics);
    kube().send("PATCH", &format!("{path}/{}", pod["name"].as_str().unwrap()), &metrics);
}
