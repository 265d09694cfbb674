use serde_json::{Value, json};

use crate::harness::{Link, Site, container, find, merged, pause, until};
use crate::wake::settle;

/// With no owner references the garbage collector stays out of it, and what goes is ebb's doing.
const UNOWNED: (&str, &str) = ("DISABLE_OWNER_REFERENCES", "true");

#[test]
fn a_restart_writes_nothing_wakes_nothing_and_restarts_no_pod() {
    let site = Site::new();
    let audit = site.audit();
    let ebb = site.start(&[]);
    site.create("secrets", &json!({"metadata": {"name": "db"}}));
    let function =
        site.function("awake", &json!({"secrets": [{"namespace": site.namespace, "name": "db"}]}));
    site.function("asleep", &json!({"idletimeout": 1}));
    site.function("invalid", &container(8080, &json!({"ports": []})));
    site.function(
        "incomplete",
        &json!({"secrets": [{"namespace": site.namespace, "name": "missing"}]}),
    );
    settle(&site, &ebb);
    assert!(audit.writes().contains(&"create deployments 201".to_owned()));
    let pods = site.pods();
    audit.await_silence();
    drop(ebb);

    let audit = site.audit();
    let ebb = site.start(&[]);
    ebb.await_answer(&function, "hello");
    pause(5);
    assert!(audit.requests().contains(&"list deployments 200".to_owned()));
    // With no conditions to remember by, ebb tries to write one and announces each fault anew.
    let mut writes = audit.writes();
    writes.retain(|write| {
        Site::has_conditions()
            || !["patch functions/status 403", "create events 201"].contains(&write.as_str())
    });
    assert_eq!(writes, [""; 0]);
    assert_eq!((site.pods(), &ebb.report("asleep")["phase"]), (pods, &json!("asleep")));
}

/// The lists go over a second connection, which the link leaves unanswered.
#[test]
fn after_a_restart_a_caller_gets_its_address_before_anything_has_been_listed() {
    let (site, link) = (Site::new(), Link::for_the_first(1));
    let function = site.function("hello", &json!({}));
    let ebb = site.start(&[]);
    let address = ebb.address(&function);
    address.assert(200, "container-hello");
    site.await_condition("hello", "Available");
    site.audit().await_silence();
    drop(ebb);

    let (audit, kubeconfig) = (site.audit(), link.kubeconfig(&site));
    let ebb = site.spawn(&[("KUBECONFIG", kubeconfig.path().to_str().unwrap())]);
    assert_eq!(ebb.address(&function), address);
    assert_eq!(ebb.get("/readyz").status, 503);
    assert_eq!(audit.writes(), [""; 0]);
}

#[test]
fn deletion_removes_all_three_objects_even_if_ebb_was_down() {
    let site = Site::new();
    let settings = [UNOWNED, ("EBB_START_ASLEEP", "true")];
    let ebb = site.start(&settings);
    let functions =
        ["now", "meanwhile", "replaced", "kept"].map(|name| site.function(name, &json!({})));
    until("twelve objects", || site.objects().len() == 12);
    site.delete("functions", "now");
    until("nine objects", || site.objects().len() == 9);
    ebb.address(&functions[0]).assert(404, "does not exist");
    drop(ebb);

    site.delete("functions", "meanwhile");
    site.delete("functions", "replaced");
    let replacement = site.function("replaced", &json!({}));
    let ebb = site.start(&settings);
    let owners = || {
        site.objects()
            .iter()
            .map(|object| object["metadata"]["labels"]["functionUid"].clone())
            .collect::<Vec<_>>()
    };
    let wanted = [&functions[3], &replacement].map(|function| function["metadata"]["uid"].clone());
    until("only the living to have objects", || {
        owners() == [wanted.clone(), wanted.clone(), wanted.clone()].concat()
    });
    ebb.address(&functions[2]).assert(404, "another UID");
}

#[test]
fn the_sweep_spares_what_is_not_provably_an_orphan() {
    let site = Site::new();
    let service = |function: &str, name: &str, labels: Value| {
        let identity = json!({"executorType": "container", "functionName": function, "functionNamespace": site.namespace, "functionUid": "1"});
        site.create("services", &json!({"metadata": {"name": name, "labels": merged(identity, &labels)}, "spec": {"ports": [{"port": 80}]}}));
    };
    let name = |function: &str, namespace: &str| format!("container-{function}-{namespace}-1");
    service("gone", &name("gone", &site.namespace), json!({}));
    service("gone", "a-copy", json!({}));
    service("far", &name("far", "unwatched"), json!({"functionNamespace": "unwatched"}));
    service("old", &name("old", &site.namespace), json!({"fission.io/function-version": "old-v1"}));
    service("other", &name("other", &site.namespace), json!({"executorType": "newdeploy"}));

    let audit = site.audit();
    let _ebb = site.start(&[]);
    until("the orphan to go", || site.get("services", &name("gone", &site.namespace)).is_null());
    pause(2);
    assert_eq!(audit.writes(), ["delete services 200"]);
    let filtered = ["services", "deployments", "horizontalpodautoscalers", "pods"];
    let mut feeds = audit.entries();
    feeds.retain(|entry| {
        entry["verb"] != "delete"
            && filtered.iter().any(|resource| entry["objectRef"]["resource"] == *resource)
    });
    assert!(
        feeds.len() >= 8
            && feeds
                .iter()
                .all(|entry| entry["requestURI"].to_string().contains("executorType%3Dcontainer"))
    );
}

#[test]
fn objects_in_the_form_that_fission_builds_are_adopted_with_their_pods() {
    let site = Site::new();
    let function = site.function("hello", &json!({}));
    let uid = function["metadata"]["uid"].as_str().unwrap();
    let name = format!("container-hello-{}-{}", site.namespace, &uid[uid.len() - 17..]);
    let labels = json!({"executorType": "container", "functionName": "hello", "functionNamespace": site.namespace, "functionUid": uid, "since": "removed"});
    let metadata =
        json!({"name": name, "labels": labels, "annotations": {"executorInstanceId": "abcd1234"}});
    let mut pod = function["spec"]["podspec"].clone();
    pod["containers"][0]["env"] = json!([{"name": "RESOURCE_VERSION_COUNT", "value": "0"}]);
    pod["containers"][0]["lifecycle"] =
        json!({"preStop": {"exec": {"command": ["/bin/sleep", "1"]}}});
    let template = json!({"metadata": {"labels": labels}, "spec": pod});
    site.create("deployments", &json!({"metadata": metadata, "spec": {"selector": {"matchLabels": labels}, "template": template}}));
    let selector = merged(labels.clone(), &json!({"added": "later"}));
    site.create("services", &json!({"metadata": metadata, "spec": {"selector": selector, "ports": [{"name": "http-env", "port": 80, "targetPort": 8080}]}}));
    let pods = find("the pod", || Some(site.pods()).filter(|pods| !pods.is_empty()));

    let ebb = site.start(&[]);
    ebb.await_answer(&function, "hello");
    site.await_field(
        "deployments",
        &site.workload("hello"),
        "/metadata/ownerReferences/0/uid",
        &json!(uid),
    );
    assert_eq!(site.get("services", &name)["spec"]["selector"], labels);
    assert_eq!(site.pods(), pods);
}

#[test]
fn an_object_that_someone_edits_or_deletes_is_repaired() {
    let site = Site::new();
    let ebb = site.start(&[]);
    let function = site.function("hello", &json!({}));
    ebb.await_answer(&function, "hello");
    let name = site.workload("hello");
    let stranger = json!({"containers": [{"name": "app", "image": "another"}]});
    for (resource, patch, pointer) in [
        (
            "services",
            json!({"spec": {"type": "NodePort", "selector": {"extra": "label"}}}),
            "/spec/selector",
        ),
        ("services", json!({"metadata": {"labels": {"executorType": null}}}), "/metadata/labels"),
        ("deployments", json!({"spec": {"template": {"spec": stranger}}}), "/spec/template"),
        ("deployments", json!({"spec": {"replicas": 0}}), "/spec/replicas"),
        ("horizontalpodautoscalers", json!({"spec": {"maxReplicas": 99}}), "/spec"),
    ] {
        let before = site.get(resource, &name);
        site.patch(resource, &name, &patch);
        site.await_field(resource, &name, pointer, before.pointer(pointer).unwrap());
    }
    for resource in ["services", "deployments", "horizontalpodautoscalers"] {
        let before = site.get(resource, &name)["metadata"]["uid"].clone();
        site.delete(resource, &name);
        until("a new one", || {
            ![&before, &Value::Null].contains(&&site.get(resource, &name)["metadata"]["uid"])
        });
    }
    ebb.await_answer(&function, "hello");
    ebb.await_log("something keeps changing Service");
    until("the Event", || site.list("events").iter().any(|event| event["reason"] == "Contested"));
}
