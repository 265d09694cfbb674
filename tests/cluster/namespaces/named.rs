//! Many namespaces, and one that goes wrong among them.

use serde_json::{Value, json};

use crate::harness::{Etcd, Site, kube, request, until};

#[test]
fn with_a_hundred_named_namespaces_a_replica_leads_and_a_function_wakes() {
    let site = Site::new();
    site.expose("web", &json!({}), &json!({}));
    // A namespace need not exist to be watched, and the cluster's admin may watch any.
    let others = (1..100).map(|number| format!("{}-{number}", site.namespace));
    let namespaces = Vec::from_iter(others.chain([site.namespace.clone()])).join(",");
    let ebb = site.start(&[
        ("KUBECONFIG", &std::env::var("KUBECONFIG").unwrap()),
        ("EBB_NAMESPACE", &namespaces),
        ("EBB_START_ASLEEP", "true"),
        ("EBB_LEADER_ELECT", "true"),
        ("EBB_LEADER_LEASE", &format!("{}/ebb", site.namespace)),
        ("EBB_API_TOKEN", "token"),
        ("OPEN_FILES", "256"),
    ]);
    request("GET", &ebb.url("web/"), &[], "").assert(200, "");
    assert_eq!(ebb.log_lines("ERROR"), [] as [Value; 0]);
}

#[test]
fn a_namespace_that_ebb_may_not_read_keeps_no_ended_id_from_being_used_again() {
    let (site, etcd) = (Site::new(), Etcd::start(1));
    let (forbidden, deleted) = (site.neighbour(), site.neighbour());
    kube().must("DELETE", &format!("/api/v1/namespaces/{}", deleted.namespace), &Value::Null);
    let namespaces = [&site, &forbidden, &deleted].map(|site| &*site.namespace).join(",");
    let ebb = site.start(&[("EBB_NAMESPACE", &namespaces), ("EBB_ETCD", &etcd.urls())]);
    let send = |method| request(method, &format!("{}/v1/leases/job", ebb.api), &[], "").status;
    until("the lease", || send("PUT") == 201);
    assert_eq!(send("DELETE"), 202);
    until("the id to be free", || send("PUT") == 201);
}
