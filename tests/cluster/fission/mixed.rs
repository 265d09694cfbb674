use serde_json::json;

use crate::harness::{Audit, Fission, Load, pause, sample_image, until};

#[test]
#[ignore = "needs a build of Fission in EBB_TEST_FISSION"]
fn beside_fissions_executor_each_serves_its_own_type() {
    let fission = Fission::install();
    let site = &fission.site;
    fission.cli(&format!("env create --name sample --image {} --version 3 --poolsize 1 --graceperiod 1 --runtime-env PORT=8888", sample_image()));
    fission.cli("fn create --name pooled --env sample --code README.md");
    fission.route("pooled");
    fission.function("old", &json!({}));
    ["pooled", "old"].into_iter().for_each(|name| fission.await_answer(name));
    let own_pods = || {
        let mut pods = site.list("pods");
        pods.retain(|pod| pod["metadata"]["labels"]["executorType"] == "container");
        Vec::from_iter(pods.iter().map(|pod| pod["metadata"]["uid"].clone()))
    };
    let (pods, url) = (own_pods(), fission.url("old"));
    let requests = Load::start(2, move |connection, _| connection.send("POST", &url));
    fission.follow("Run beside the executor");
    assert_eq!(own_pods(), pods);

    let audit =
        Audit::new(format!("system:serviceaccount:{}:fission-executor", fission.home.namespace));
    fission.function("new", &json!({"idletimeout": 1}));
    ["pooled", "new"].into_iter().for_each(|name| fission.await_answer(name));
    let pods = own_pods();
    fission.shell("kubectl delete pods -n $FISSION -l svc=executor; kubectl rollout status deployment executor -n $FISSION");
    fission.await_answer("pooled");
    pause(10);
    assert_eq!(own_pods(), pods);
    site.await_field("deployments", &site.workload("new"), "/spec/replicas", &0.into());
    ["pooled", "new"].into_iter().for_each(|name| fission.await_answer(name));
    let metrics = fission.shell("for pod in $(kubectl get pods -n $FISSION -l app.kubernetes.io/name=ebb -o jsonpath='{..podIP}'); do curl -s $pod:8080/metrics; done");
    assert!(
        metrics.contains(r#"path="/v2/tapServices",method="POST",code="200""#)
            && !metrics.contains(r#"code="401""#),
        "{metrics}"
    );

    for name in ["new", "pooled"] {
        site.delete("functions", name);
    }
    until("the deletions", || site.list("functions").len() == 1);
    let mut writes = audit.entries();
    writes.retain(|it| {
        it["objectRef"]["name"].as_str().is_some_and(|name| name.starts_with("container-"))
            && it["verb"] != "get"
    });
    println!("Fission's executor tried {} writes to ebb's objects", writes.len());
    assert!(!writes.is_empty());
    assert_eq!(writes.iter().find(|it| it["responseStatus"]["code"].as_u64() < Some(400)), None);

    fission.shell("kubectl create role adopt -n $FUNCTIONS --verb update --resource services; kubectl create rolebinding update -n $FUNCTIONS --role adopt --serviceaccount $FISSION:fission-executor");
    let pods = own_pods();
    fission.follow("Leave");
    pause(65);
    requests.assert_none_failed("requests to a container function");
    assert!(own_pods().iter().all(|pod| pods.contains(pod)) && !own_pods().is_empty());
}
