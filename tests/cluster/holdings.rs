//! Leases that hold objects other than Functions.

use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::harness::{
    Ebb, Site, binary, cluster, find, kube, output_of, pause, request, until, workload_spec,
};

const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy/chart");
const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

/// Lets the site's ebb hold these resources, each given with its group, in the whole cluster.
fn grant(site: &Site, resources: &[(&str, &str)]) {
    let rule = |(group, resource): &(&str, &str)| json!({"apiGroups": [group], "resources": [resource], "verbs": ["list", "watch", "delete"]});
    let events = json!({"apiGroups": [""], "resources": ["events"], "verbs": ["create"]});
    let rules = Value::from_iter(resources.iter().map(rule).chain([events]));
    let (roles, name) = ("/apis/rbac.authorization.k8s.io/v1", format!("{}-held", site.namespace));
    kube().must(
        "POST",
        &format!("{roles}/clusterroles"),
        &json!({"metadata": {"name": name}, "rules": rules}),
    );
    let binding = json!({
        "metadata": {"name": name},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": name},
        "subjects": [{"kind": "ServiceAccount", "namespace": site.namespace, "name": "ebb"}],
    });
    kube().must("POST", &format!("{roles}/clusterrolebindings"), &binding);
}

fn install_crd(plural: &str, kind: &str) {
    let version = json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}});
    let spec = json!({"group": "example.com", "scope": "Namespaced", "names": {"plural": plural, "kind": kind}, "versions": [version]});
    kube().must(
        "POST",
        CRDS,
        &json!({"metadata": {"name": format!("{plural}.example.com")}, "spec": spec}),
    );
}

fn labelled(name: &str, lease: &str) -> Value {
    json!({"metadata": {"name": name, "labels": {"ebb/lease": lease}}})
}

fn lease(ebb: &Ebb, line: &str) -> String {
    output_of(ebb.command(&["lease"]).args(line.split(' ')))
}

fn is_deleted(site: &Site) -> bool {
    let namespace = kube().send("GET", &site.own_path(), &Value::Null);
    namespace.status == 404 || namespace.json()["status"]["phase"] == "Terminating"
}

#[test]
fn with_the_chart_a_namespace_goes_after_its_client_is_killed_and_its_neighbour_stays() {
    let home = Site::new();
    let (doomed, neighbour) = (home.neighbour(), home.neighbour());
    let values = format!(
        "image.tag=local,namespaces={{{}}},leases.enabled=true,leases.kinds={{namespaces}}",
        home.namespace
    );
    let helm = |arguments: &[&str]| {
        output_of(Command::new("helm").args(arguments).args(["-n", &home.namespace, "--wait"]))
    };
    helm(&["install", "r", CHART, "--skip-crds", "--set", &values]);
    assert!(home.list("statefulsets").is_empty() && home.list("persistentvolumeclaims").is_empty());
    install_crd("widgets", "Widget");
    cluster(&["volume"]);
    let mut clients = [&doomed, &neighbour].map(|site| {
        site.create("deployments", &json!({"metadata": {"name": "web"}, "spec": workload_spec("web")}));
        site.create("statefulsets", &json!({"metadata": {"name": "db"}, "spec": workload_spec("db")}));
        let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
        site.create("persistentvolumeclaims", &json!({"metadata": {"name": "data"}, "spec": claim}));
        let widget = json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "it"}});
        until("the CRD", || kube().send("POST", &site.path("widgets", ""), &widget).status == 201);
        let line = format!("lease hold {0} --home {1} --term 6s --holds namespace/{0} -- cat", site.namespace, home.namespace);
        let client = Command::new(binary()).args(line.split(' ')).stdin(Stdio::piped()).spawn().unwrap();
        let label = || kube().must("GET", &site.own_path(), &Value::Null)["metadata"]["labels"]["ebb/lease"].take();
        until("the label", || label() == *site.namespace);
        client
    });
    let doctor = output_of(Command::new("kubectl").args([
        "exec",
        "-n",
        &home.namespace,
        "deploy/r",
        "--",
        "/ebb",
        "doctor",
    ]));
    assert!(doctor.contains("a lease can hold namespaces"), "{doctor}");
    pause(7);
    assert!(!is_deleted(&doomed));

    clients[0].kill().unwrap();
    until("the namespace to go", || {
        kube().send("GET", &doomed.own_path(), &Value::Null).status == 404
    });
    assert!(
        !is_deleted(&neighbour)
            && neighbour.pods().len() == 2
            && neighbour.list("widgets").len() == 1
    );
    drop(clients[1].stdin.take());
    assert_eq!(clients.map(|mut client| client.wait().unwrap().success()), [false, true]);
    until("the neighbour to go with its own lease", || is_deleted(&neighbour));
    helm(&["uninstall", "r"]);
}

#[test]
fn an_end_deletes_what_is_labelled_and_spares_all_that_it_must() {
    let site = Site::new();
    grant(&site, &[("", "secrets"), ("", "namespaces")]);
    let id = &site.namespace;
    let owner = site.create("configmaps", &labelled("not-listed", id));
    let reference = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "not-listed", "uid": owner["metadata"]["uid"], "controller": true});
    for name in ["held", "controlled", "saved", "stuck"] {
        site.create(
            "secrets",
            &crate::harness::merged(labelled(name, id), &json!({"stringData": {"a": "MARKER"}})),
        );
    }
    site.create("secrets", &labelled("stray", "never-created"));
    site.patch("secrets", "controlled", &json!({"metadata": {"ownerReferences": [reference]}}));
    site.patch(
        "secrets",
        "stuck",
        &json!({"metadata": {"finalizers": ["example.com/never"], "annotations": {"a": "MARKER"}}}),
    );
    let label = json!({"metadata": {"labels": {"ebb/lease": id}}});
    for path in ["/api/v1/namespaces/kube-public", &site.own_path()] {
        kube().must("PATCH", path, &label);
    }
    let recording = tempfile::NamedTempFile::new().unwrap();
    let ebb = site.start_with_leases(&[
        ("EBB_LEASE_KIND", "Secret, ns,pods"),
        ("EBB_RECORD", recording.path().to_str().unwrap()),
    ]);
    assert!(lease(&ebb, &format!("new {id} --term 72h -o text")).contains("has a term of 3d."));
    site.patch("secrets", "saved", &json!({"metadata": {"labels": {"ebb/lease": null}}}));
    lease(&ebb, &format!("end {id}"));

    until("the Secret to go", || site.get("secrets", "held").is_null());
    let shown = find("the finalizer to be named", || {
        Some(lease(&ebb, &format!("show {id}")))
            .filter(|it| it.contains("waits for the finalizer example.com/never"))
    });
    for words in
        ["has ended", "it is left to its controller", "one of Kubernetes' own", "ebb runs in it"]
    {
        assert!(shown.contains(words), "{shown}");
    }
    let names = Vec::from_iter(
        site.list("secrets").into_iter().map(|mut it| it["metadata"]["name"].take()),
    );
    assert_eq!(names, ["controlled", "saved", "stray", "stuck"]);
    assert!(!is_deleted(&site) && !site.get("configmaps", "not-listed").is_null());
    ebb.await_log("there is no record of lease never-created");
    lease(&ebb, "new another --holds secret/saved -n NS".replace("NS", id).as_str());
    lease(&ebb, "end another");
    until("another lease's Secret to go", || site.get("secrets", "saved").is_null());
    request("PUT", &format!("{}/v1/leases/{id}", ebb.api), &[], "")
        .assert(409, "still being released");
    site.patch("secrets", "stuck", &json!({"metadata": {"finalizers": null}}));
    assert!(!std::fs::read_to_string(recording.path()).unwrap().contains("MARKER"));
}

#[test]
fn a_kind_that_is_unknown_or_forbidden_is_named_and_one_that_comes_later_is_found() {
    let site = Site::new();
    grant(&site, &[("example.com", "gadgets")]);
    let kinds = ("EBB_LEASE_KIND", "gadgets.example.com,jobs.batch,crds");
    let ebb = site.start_with_leases(&[kinds]);
    let causes = ["has no kind called", "may not list", "no lease holds a CRD"];
    let mut doctor = ebb.command(&[
        "doctor",
        "-n",
        &site.namespace,
        "--lease-store=kubernetes",
        "--lease-store-name=a/b",
    ]);
    let findings = doctor.envs([kinds, ("KUBECONFIG", site.kubeconfig())]).output().unwrap().stdout;
    for cause in causes {
        ebb.await_log(cause);
        assert!(String::from_utf8_lossy(&findings).contains(cause), "{cause}");
    }
    site.create("secrets", &json!({"metadata": {"name": "unlisted"}}));
    let refused = ebb
        .command(&["lease", "new", "a", "--holds", "secret/unlisted", "-n", &site.namespace])
        .output()
        .unwrap();
    assert!(String::from_utf8_lossy(&refused.stderr).contains("it needs secrets in --lease-kind"));
    assert!(site.get("secrets", "unlisted")["metadata"]["labels"]["ebb/lease"].is_null());

    install_crd("gadgets", "Gadget");
    let gadgets = format!("/apis/example.com/v1/namespaces/{}/gadgets", site.namespace);
    let gadget = crate::harness::merged(
        labelled("it", "a"),
        &json!({"apiVersion": "example.com/v1", "kind": "Gadget"}),
    );
    until("the CRD", || kube().send("POST", &gadgets, &gadget).status == 201);
    until("ebb to see it", || lease(&ebb, "show a").contains("gadgets.example.com   "));
    lease(&ebb, "end a");
    until("it to go", || kube().send("GET", &format!("{gadgets}/it"), &Value::Null).status == 404);
    until("the id to be free", || {
        request("PUT", &format!("{}/v1/leases/a", ebb.api), &[], "").status == 201
    });
}

#[test]
fn visits_renew_an_environment_and_after_the_last_it_sleeps_and_then_goes() {
    let home = Site::new();
    let site = home.neighbour();
    site.grant_to(&home);
    grant(&home, &[("", "namespaces")]);
    site.deployment("web", &json!({}));
    site.service("web", &json!({"metadata": {"annotations": {"ebb/idle": "1h"}}}));
    let store = format!("{}/ebb-leases", home.namespace);
    let ebb = home.start_with_services(&[
        ("EBB_NAMESPACE", &site.namespace),
        ("EBB_LEASE_STORE", "kubernetes"),
        ("EBB_LEASE_STORE_NAME", &store),
        ("EBB_LEASE_KIND", "namespaces"),
    ]);
    ebb.await_service(&site, "web", "serving");
    site.await_field("services", "web", "/spec/selector/ebb~1proxied", &"true".into());
    pause(2);
    let id = &site.namespace;
    lease(&ebb, &format!("new {id} --term 5s --renew-on-use --keep 10s --holds namespace/{id}"));
    for _ in 0..8 {
        request("GET", &format!("http://{}/small", site.host("web")), &[], "").assert(200, "");
        pause(1);
    }
    assert!(lease(&ebb, &format!("show {id}")).contains("or a workload that it holds is used"));
    site.await_field("deployments", "web", "/spec/replicas", &0.into());
    assert!(!is_deleted(&site) && lease(&ebb, &format!("show {id}")).contains("is deleted in"));
    until("the namespace to go", || is_deleted(&site));
}

#[test]
fn an_object_gets_a_warning_before_its_lease_runs_out() {
    let site = Site::new();
    let other = site.neighbour();
    grant(&site, &[("", "namespaces")]);
    let ebb = site.start_with_leases(&[("EBB_LEASE_KIND", "namespaces")]);
    lease(&ebb, &format!("new {0} --term 1m --holds namespace/{0}", other.namespace));
    let events = format!(
        "/api/v1/namespaces/default/events?fieldSelector=involvedObject.name={}",
        other.namespace
    );
    let event =
        find("the Event", || kube().must("GET", &events, &Value::Null)["items"].get(0).cloned());
    assert_eq!(
        [&event["type"], &event["reason"], &event["involvedObject"]["kind"]],
        ["Warning", "LeaseEnding", "Namespace"]
    );
    assert!(!is_deleted(&other));
}
