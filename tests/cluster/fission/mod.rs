//! ebb with Fission's own chart, router, CLI and executor. `EBB_TEST_FISSION` says where those are.

mod cycles;
mod fields;
mod install;
mod mixed;
mod takeover;

pub(crate) use install::Fission;

use crate::harness::{request, sample_image, until};

#[test]
fn fissions_commands_work_unchanged() {
    let Some(fission) = Fission::install() else { return };
    fission.follow("Replace the executor");
    let image = sample_image();
    fission.cli(&format!("fn run-container --name web --image {image} --port 8080 --minscale 0 --maxscale 2 --graceperiod 2"));
    fission.cli("route create --name web --function web --url /web");
    until("the route", || request("GET", &fission.url("web"), &[], "").status == 200);
    assert!(fission.cli("fn test --name web").contains("container-web-"));

    fission.cli("fn update --name web --maxscale 4 --mincpu 10");
    let workload = fission.site.workload("web");
    fission.site.await_field("horizontalpodautoscalers", &workload, "/spec/maxReplicas", &4.into());
    fission.site.await_field(
        "deployments",
        &workload,
        "/spec/template/spec/containers/0/resources/requests/cpu",
        &"10m".into(),
    );
    assert!(fission.cli("fn test --name web").contains("container-web-"));

    let log = fission.shell("kubectl logs deployment/executor -n $FISSION");
    assert!(!log.contains("ERROR") && log.matches("no Ready condition").count() <= 1, "{log}");
    fission.cli("route delete --name web");
    fission.cli("fn delete --name web");
    until("its objects to go", || fission.site.objects().is_empty());
}
