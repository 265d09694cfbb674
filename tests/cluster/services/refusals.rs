//! A Service that ebb cannot carry safely is refused with the cause, and left as it is.

use serde_json::json;

use crate::harness::{Shell, Site, merged, workload_spec};

#[test]
fn each_unsuitable_service_is_refused_with_its_cause_and_nothing_is_changed() {
    let site = Site::new();
    let udp = json!([{"port": 53, "protocol": "UDP"}]);
    let cases = [
        ("headless", json!({"clusterIP": "None"}), "it is headless"),
        ("selectorless", json!({"selector": null}), "it has no selector"),
        (
            "external",
            json!({"type": "ExternalName", "externalName": "a.test", "selector": null}),
            "ExternalName",
        ),
        ("udp", json!({"ports": udp}), "UDP"),
        ("local", json!({"internalTrafficPolicy": "Local"}), "traffic policy is Local"),
        ("shared", json!({}), "Service sibling also selects deployment/shared"),
        ("guarded", json!({}), "NetworkPolicy closed protects its pods"),
        ("meshed", json!({}), "service mesh"),
        ("claims", json!({}), "would delete the volume claims"),
        ("keda", json!({}), "ScaledObject keda"),
        ("mixed", json!({}), "it also selects pod bare"),
        ("nothing", json!({}), "no Deployment or StatefulSet"),
    ];
    let mut pod = workload_spec("mixed")["template"].take();
    pod["metadata"]["name"] = "bare".into();
    site.create("pods", &pod);
    site.await_field("pods", "bare", "/status/phase", &"Running".into());
    for name in ["shared", "guarded", "keda", "mixed"] {
        site.deployment(name, &json!({"replicas": 0}));
    }
    let meshed = json!({"replicas": 0, "template": {"metadata": {"annotations": {"linkerd.io/inject": "enabled"}}}});
    site.deployment("meshed", &meshed);
    let deleting =
        json!({"replicas": 0, "persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"}});
    site.create("statefulsets", &json!({"metadata": {"name": "claims"}, "spec": merged(workload_spec("claims"), &deleting)}));
    let policy = json!({"metadata": {"name": "closed"}, "spec": {"podSelector": {"matchLabels": {"app": "guarded"}}}});
    site.create("networkpolicies", &policy);
    let owner = json!({"apiVersion": "keda.sh/v1alpha1", "kind": "ScaledObject", "name": "keda", "uid": "1"});
    let autoscaler = json!({
        "metadata": {"name": "keda-hpa-keda", "ownerReferences": [owner]},
        "spec": {"maxReplicas": 2, "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "keda"}},
    });
    site.create("horizontalpodautoscalers", &autoscaler);
    site.service(
        "sibling",
        &json!({"metadata": {"labels": null}, "spec": {"selector": {"app": "shared"}}}),
    );
    site.service(
        "typed",
        &json!({"metadata": {"labels": {"ebb/sleep": "false"}}, "spec": {"clusterIP": "None"}}),
    );
    cases.iter().for_each(|(name, spec, _)| _ = site.service(name, &json!({"spec": spec})));

    let before = site.users_objects();
    let ebb = site.start_with_services(&[("EBB_PROXY_LAG", "0s")]);
    for (name, _, words) in cases {
        let report = ebb.await_service(&site, name, "refused");
        assert!(report["message"].as_str().unwrap().contains(words), "{report}");
    }
    Shell(&site, &ebb).run("manage service/typed --idle 1h", 1, "it is headless");
    assert_eq!(site.users_objects(), before);

    site.patch(
        "services",
        "guarded",
        &json!({"metadata": {"annotations": {"ebb/bypass-network-policy": "true"}}}),
    );
    ebb.await_service(&site, "guarded", "off");
}

#[test]
fn a_service_for_which_no_port_is_left_is_refused() {
    let site = Site::new();
    let ebb = site.start_with_services(&[("EBB_SERVICE_PORTS", "19999-19999")]);
    site.deployment("web", &json!({"replicas": 0}));
    site.service(
        "web",
        &json!({"spec": {"ports": [{"name": "a", "port": 1}, {"name": "b", "port": 2}]}}),
    );
    ebb.await_service(&site, "web", "refused");
    site.await_event("Unsuitable", "widen --service-ports");
}
