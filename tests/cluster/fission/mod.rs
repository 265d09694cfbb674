//! ebb with Fission's own chart, router, CLI and executor. `EBB_TEST_FISSION` says where those are.

mod cycles;
mod fields;
mod mixed;
mod takeover;
mod tenants;

use crate::harness::{Fission, request, sample_image, until};

#[test]
#[ignore = "needs a build of Fission in EBB_TEST_FISSION"]
fn fissions_commands_work_unchanged() {
    let fission = Fission::install();
    // v1.27's `fn test` signs nothing, and asks the public port for a route of the internal one. So,
    // whatever the executor, it works only with signatures off and when it is told that port.
    let router = if fission.is_old() {
        ""
    } else {
        fission.shell(
            "kubectl set env deployment router executor -n $FISSION FISSION_INTERNAL_AUTH_SECRET-
            kubectl rollout status deployment router executor -n $FISSION",
        );
        "http://router-internal.$FISSION:8889"
    };
    let test = || {
        fission.shell(&format!("FISSION_ROUTER_URL={router} FISSION_NAMESPACE=$FISSION $RELEASE/fission-cli fn test --name web -n $FUNCTIONS"))
    };
    fission.follow("Replace the executor");
    let image = sample_image();
    fission.cli(&format!("fn run-container --name web --image {image} --port 8080 --minscale 0 --maxscale 2 --graceperiod 2"));
    fission.cli("route create --name web --function web --url /web");
    until("the route", || request("GET", &fission.url("web"), &[], "").status == 200);
    assert!(test().contains("container-web-"));

    // Whatever the executor, `fn update` fails on a function that has no package.
    fission.cli("fn update-container --name web --maxscale 4 --mincpu 10");
    let workload = fission.site.workload("web");
    fission.site.await_field("horizontalpodautoscalers", &workload, "/spec/maxReplicas", &4.into());
    fission.site.await_field(
        "deployments",
        &workload,
        "/spec/template/spec/containers/0/resources/requests/cpu",
        &"10m".into(),
    );
    assert!(test().contains("container-web-"));

    let log = fission.shell("kubectl logs deployment/executor -n $FISSION");
    assert!(!log.contains("ERROR") && log.matches("no Ready condition").count() <= 1, "{log}");
    fission.cli("route delete --name web");
    fission.cli("fn delete --name web");
    until("its objects to go", || fission.site.objects().is_empty());
}
