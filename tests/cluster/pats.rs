//! Pats. Their operator is not public, so the tests play its part by writing status.

use std::sync::Once;
use std::thread;

use serde_json::{Value, json};

use crate::harness::{Ebb, Etcd, Site, find, instance_key, kube, until};

pub(crate) const NAME: &str = "pat-subnet-1-7aac48c1";
const IDLE: &str = "patservice.cap.io/idle-pods";
const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1";

/// Every ebb with `--pats` acts on all Pats, so `site` must be alone.
pub(crate) fn start(site: &Site, etcd: &Etcd) -> Ebb {
    static INSTALLED: Once = Once::new();
    INSTALLED.call_once(|| {
        let crd = serde_saphyr::from_slice(&crate::harness::ebb(&["crd", "pat"]).stdout).unwrap();
        kube().send("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", &crd);
        let role = serde_saphyr::from_str(include_str!("../../deploy/examples/pats-role.yaml"));
        kube().send("POST", &format!("{RBAC}/clusterroles"), &role.unwrap());
        until("the CRD", || kube().send("GET", &site.path("pats", ""), &Value::Null).status == 200);
    });
    let binding = json!({
        "metadata": {"name": site.namespace},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "ebb-pats"},
        "subjects": [{"kind": "ServiceAccount", "namespace": site.namespace, "name": "ebb"}],
    });
    kube().send("POST", &format!("{RBAC}/clusterrolebindings"), &binding);
    let ebb = site.start(&[("EBB_ETCD", &etcd.urls()), ("EBB_PATS", "true")]);
    until("the leases", || ebb.get("/v1/leases").status == 200);
    ebb
}

pub(crate) fn request(namespace: &str, role: &str) -> Value {
    json!({
        "namespace": namespace, "domainID": "d1", "projectID": "p1", "vpcID": "v1", "subnetID": "subnet-1",
        "tenantCidr": "192.0.2.0/24", "hostVMCidr": "198.51.100.0/24", "gateway": "192.0.2.1",
        "securityGroups": ["sg-b", "sg-a"], "xrole": role, "id": "ignored",
    })
}

fn ask(ebb: &Ebb, namespace: &str, role: &str) -> Value {
    ebb.post("/v1/call/CreatePATService", &request(namespace, role).to_string()).json()
}

pub(crate) fn set_pods(site: &Site, pods: &[(&str, &str)]) {
    let pod = |(name, status): &(&str, &str)| json!({"pat_pod_name": name, "status": status, "pat_container_ip": "192.0.2.7", "pat_mac_addr": "m"});
    let status = json!({"status": {"pat_pods": Value::from_iter(pods.iter().map(pod))}});
    site.patch("pats", &format!("{NAME}/status"), &status);
}

/// Asks, and makes `pods` once ebb has asked for two.
fn ask_and_deliver(site: &Site, ebb: &Ebb, pods: &[(&str, &str)]) -> Value {
    let namespace = &site.namespace;
    let reply = thread::scope(|scope| {
        let call = scope.spawn(|| ask(ebb, namespace, "vpc-role"));
        until("two pods to be wanted", || site.get("pats", NAME)["spec"]["require_count"] == 2);
        set_pods(site, pods);
        call.join().unwrap()
    });
    assert_eq!(reply["code"], 6030, "{reply}");
    serde_json::from_str(reply["message"].as_str().unwrap()).unwrap()
}

fn run_instance(site: &Site, etcd: &Etcd, status: i32, pod: &str) {
    let network = json!({"patInstances": [{"namespace": site.namespace, "name": pod}]});
    let options = json!({"DELEGATE_NETWORK_CONFIG": network.to_string()});
    let record =
        json!({"instanceID": "i", "instanceStatus": {"code": status}, "createOptions": options});
    etcd.put(&instance_key("0-system-faasExecutorGo1.x", "i"), &record);
}

fn await_count(site: &Site, count: u32, idle: &str) -> Value {
    find(&format!("{count} pods, with [{idle}] idle"), || {
        let pat = site.get("pats", NAME);
        (pat["spec"]["require_count"] == count && pat["metadata"]["annotations"][IDLE] == idle)
            .then_some(pat)
    })
}

#[test]
fn a_pat_is_created_as_openyuanrong_does_and_its_updates_keep_unknown_fields() {
    let (site, etcd) = (Site::alone(), Etcd::start(1));
    let ebb = start(&site, &etcd);
    let reply = ask_and_deliver(&site, &ebb, &[("pod1", "Pending"), ("pod2", "Active")]);
    let pod = json!({
        "namespace": site.namespace, "patContainerIP": "192.0.2.7", "patVmIP": "", "patPortIP": "", "patMacAddr": "m",
        "patGateway": "", "patPodName": "pod2", "tenantCidr": "", "subMetaDigest": "",
    });
    assert_eq!(reply, json!({"patPods": [pod]}));
    let vpc = json!({
        "domain_id": "d1", "project_id": "p1", "vpc_id": "v1", "subnet_id": "subnet-1", "tenant_cidr": "192.0.2.0/24",
        "host_vm_cidr": "198.51.100.0/24", "gateway": "192.0.2.1", "security_groups": ["sg-a", "sg-b"], "ipv6_enable": false,
    });
    let spec = json!({"keep_alive_timeout": 60, "delegate_role": "vpc-role", "require_count": 2, "environment_id": site.namespace, "vpc": vpc});
    assert_eq!(site.get("pats", NAME)["spec"], spec);
    for (namespace, role, words) in [
        (&*site.namespace, "other", "exists with another spec.delegate_role"),
        ("no-such-namespace", "", "pat cr create failed: namespaces"),
        ("", "", "requestData format error"),
    ] {
        let reply = ask(&ebb, namespace, role);
        assert!(
            reply["code"] == 6040 && reply["message"].as_str().unwrap().contains(words),
            "{reply}"
        );
    }

    let shrunk = json!({"metadata": {"annotations": {IDLE: "pod1,pod2"}}, "spec": {"require_count": 0, "more": 1}});
    site.patch("pats", NAME, &shrunk);
    run_instance(&site, &etcd, 3, "pod2");
    assert_eq!(await_count(&site, 1, "pod1")["spec"]["more"], 1);

    run_instance(&site, &etcd, 8, "pod2");
    site.patch("pats", NAME, &shrunk);
    set_pods(&site, &[]);
    drop(ebb);
    let revived = ask_and_deliver(&site, &start(&site, &etcd), &[("pod3", "Active")]);
    assert_eq!(revived["patPods"][0]["patPodName"], "pod3");
    await_count(&site, 2, "");
}

#[test]
#[ignore = "takes 17 minutes"]
fn an_unused_pat_is_emptied_and_then_deleted() {
    let (site, etcd) = (Site::alone(), Etcd::start(1));
    let ebb = start(&site, &etcd);
    ask_and_deliver(&site, &ebb, &[("pod1", "Active"), ("pod2", "Active")]);
    run_instance(&site, &etcd, 3, "pod1");
    crate::harness::pause(290);
    assert_eq!(site.get("pats", NAME)["spec"]["require_count"], 2);
    await_count(&site, 1, "pod2");
    run_instance(&site, &etcd, 10, "pod1");
    await_count(&site, 0, "pod1,pod2");
    set_pods(&site, &[]);
    crate::harness::pause(590);
    assert!(!site.get("pats", NAME).is_null());
    until("the Pat to go", || site.get("pats", NAME).is_null());
}

#[test]
fn without_pats_a_request_is_refused_at_once_and_no_kubernetes_is_needed() {
    let etcd = Etcd::start(1);
    let ebb = etcd.ebb(&[]);
    ebb.await_ready();
    assert_eq!(
        ask(&ebb, "n", ""),
        json!({"code": 6040, "message": "Pats are off; start ebb with --pats"})
    );
}
