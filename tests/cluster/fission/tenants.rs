//! Fission's tenancy modes, in which namespaces join and leave.

use serde_json::{Value, json};

use crate::harness::{Fission, pause, request, until};

const IN_PLACE: &str = "-l svc=executor";
const BESIDE: &str = "-l app.kubernetes.io/name=ebb";

#[test]
#[ignore = "needs a build of Fission v1.27 or later in EBB_TEST_FISSION"]
fn in_dynamic_mode_a_tenant_comes_sleeps_wakes_and_goes() {
    let fission = Fission::install_with("tenancy.mode=dynamic");
    fission.follow("Replace the executor");
    a_tenant_comes_and_goes(fission, IN_PLACE);
}

#[test]
#[ignore = "needs a build of Fission v1.27 or later in EBB_TEST_FISSION"]
fn in_cluster_mode_a_tenant_comes_sleeps_wakes_and_goes() {
    let fission = Fission::install_with("tenancy.mode=cluster");
    fission.follow("Replace the executor");
    a_tenant_comes_and_goes(fission, IN_PLACE);
}

#[test]
#[ignore = "needs a build of Fission v1.27 or later in EBB_TEST_FISSION"]
fn beside_the_executor_a_tenant_comes_sleeps_wakes_and_goes() {
    let fission = Fission::install_with("tenancy.mode=dynamic");
    fission.follow("Run beside the executor");
    a_tenant_comes_and_goes(fission, BESIDE);
}

/// `ebbs_pods` selects the pods in which ebb runs.
fn a_tenant_comes_and_goes(mut fission: Fission, ebbs_pods: &str) {
    let processes = format!(
        "kubectl get pods -n $FISSION {ebbs_pods} -o jsonpath='{{..uid}} {{..restartCount}}'"
    );
    let logs = format!("kubectl logs -n $FISSION {ebbs_pods} --tail=-1");
    until("the executor that ebb has replaced to go", || {
        !fission.shell("kubectl get pods -n $FISSION").contains("Terminating")
    });
    let processes_before = fission.shell(&processes);

    // From here on the harness makes Functions in the tenant's namespace.
    let mut named = fission.site.neighbour();
    std::mem::swap(&mut fission.site.namespace, &mut named.namespace);
    let tenant = &fission.site;
    tenant.create("secrets", &json!({"metadata": {"name": "db"}}));
    let secrets = json!([{"name": "db", "namespace": tenant.namespace}]);
    fission.function("web", &json!({"idletimeout": 1, "secrets": secrets}));
    tenant.set_label("fission.io/enabled", Some("true"));
    fission.await_answer("web");
    let workload = tenant.workload("web");
    tenant.await_condition("web", "Available");
    until("the router's cache to lapse", || {
        tenant.get("deployments", &workload)["spec"]["replicas"] == 0
    });
    until("its pod to go", || tenant.pods().is_empty());
    request("GET", &fission.url("web"), &[], "").assert(200, "");

    let template = || tenant.get("deployments", &workload)["spec"]["template"].take();
    let before = template();
    tenant.patch("secrets", "db", &json!({"stringData": {"password": "new"}}));
    until("the rollout", || template() != before);

    let uids = || Vec::from_iter(tenant.objects().iter().map(|it| it["metadata"]["uid"].clone()));
    let objects = uids();
    tenant.set_label("fission.io/enabled", Some("false"));
    fission.shell("kubectl delete fissiontenant $FUNCTIONS --ignore-not-found");
    let left = format!("namespace {} has left", tenant.namespace);
    until("ebb to let go", || fission.shell(&logs).contains(&left));
    pause(5);
    assert_eq!((uids(), objects.len()), (objects, 3));
    assert_ne!(tenant.get("functions", "web"), Value::Null);
    assert_eq!(fission.shell(&processes), processes_before);
    let log = fission.shell(&logs);
    assert!(!log.contains("ERROR") && !log.contains("may not"), "{log}");
}
