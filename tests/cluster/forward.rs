//! What ebb does in the place of Fission's executor, or in front of it. These need no Fission.

use std::process::Command;

use serde_json::json;

use crate::harness::{
    Sink, Site, free_address, merged, output_of, pause, signature, strategy, until,
};

const GET: &str = "/v2/getServiceForFunction";
const TAP: &str = "/v2/tapServices";
const FINALIZER: &str = "fission.io/function-cleanup";

#[test]
fn other_types_are_passed_on_and_a_mixed_batch_is_split_and_signed_again() {
    let (site, stock) = (Site::new(), Sink::start());
    site.function("hello", &json!({}));
    let ebb = site.start(&[
        ("EBB_FORWARD_TO", &stock.url),
        ("FISSION_INTERNAL_AUTH_SECRET", "s"),
        ("EBB_START_ASLEEP", "true"),
    ]);
    let address = ebb.await_phase("hello", "asleep")["address"].take();
    let pooled =
        json!({"metadata": {"name": "p"}, "spec": strategy(&json!({"ExecutorType": "poolmgr"}))})
            .to_string();
    let theirs = json!({"FnMetadata": {"name": "p"}, "FnExecutorType": "poolmgr", "ServiceURL": "http://10.0.0.1:8888"});
    let batch = json!([{"FnExecutorType": "container", "ServiceURL": address}, theirs]).to_string();

    ebb.post_signed("wrong", 0, GET, &pooled).assert(401, "");
    stock.refuse(Some((429, b"at the cap".into())));
    ebb.post_signed("s", 0, GET, &pooled).assert(429, "at the cap");
    stock.refuse(None);
    ebb.post_signed("s", 0, "/v2/unTapService", &theirs.to_string()).assert(200, "");
    ebb.post_signed("s", 0, TAP, &batch).assert(200, "");
    ebb.await_phase("hello", "serving");

    let wanted = [
        (GET, pooled),
        ("/v2/unTapService", theirs.to_string()),
        (TAP, json!([theirs]).to_string()),
    ];
    assert_eq!(stock.requests().len(), wanted.len());
    for (got, (path, body)) in stock.requests().iter().zip(wanted) {
        let time = got.headers["x-fission-auth-timestamp"].parse().unwrap();
        assert_eq!((&got.line, &got.body[..]), (&format!("POST {path} HTTP/1.1"), body.as_bytes()));
        assert_eq!(got.headers["x-fission-auth-signature"], signature("s", path, &got.body, time));
    }
}

#[test]
fn an_executor_that_is_down_gives_a_502_and_holds_up_no_container_function() {
    let site = Site::new();
    let function = site.function("hello", &json!({}));
    let nowhere = format!("http://{}", free_address());
    let ebb = site.start(&[("EBB_FORWARD_TO", &nowhere), ("EBB_START_ASLEEP", "true")]);
    let address = ebb.await_phase("hello", "asleep")["address"].take();
    let batch =
        json!([{"FnExecutorType": "container", "ServiceURL": address}, {"ServiceURL": "x"}]);
    ebb.post(TAP, &batch.to_string()).assert(502, "cannot reach Fission's executor");
    ebb.await_phase("hello", "serving");
    ebb.await_answer(&function, "hello");

    let listen = free_address();
    let looped =
        site.start(&[("EBB_LISTEN", &listen), ("EBB_FORWARD_TO", &format!("http://{listen}"))]);
    looped.get("/v2/debugInfo").assert(508, "leads back to ebb");
}

#[test]
fn fissions_finalizer_is_released_unless_its_executor_runs() {
    let site = Site::new();
    for (name, executor, finalizers) in [
        ("ours", "container", json!([FINALIZER])),
        ("pooled", "poolmgr", json!([FINALIZER, "example.com/other"])),
        ("staying", "container", json!([FINALIZER])),
    ] {
        let manifest = Site::manifest(name, &strategy(&json!({"ExecutorType": executor})));
        site.create(
            "functions",
            &merged(manifest, &json!({"metadata": {"finalizers": finalizers}})),
        );
    }
    let beside =
        site.start(&[("EBB_FORWARD_TO", &Sink::start().url), ("EBB_START_ASLEEP", "true")]);
    until("the objects", || site.objects().len() == 6);
    ["ours", "pooled"].into_iter().for_each(|name| site.delete("functions", name));
    until("its objects to go", || site.objects().len() == 3);
    pause(1);
    assert_eq!(site.get("functions", "ours")["metadata"]["finalizers"], json!([FINALIZER]));
    drop(beside);

    let _ebb = site.start(&[]);
    until("the deletion", || site.get("functions", "ours").is_null());
    site.await_field("functions", "pooled", "/metadata/finalizers", &json!(["example.com/other"]));
    assert_eq!(site.get("functions", "staying")["metadata"]["finalizers"], json!([FINALIZER]));
    for name in ["pooled", "staying"] {
        site.patch("functions", name, &json!({"metadata": {"finalizers": null}}));
    }
}

#[test]
fn the_charts_policy_keeps_fissions_executor_off_container_objects_alone() {
    let site = Site::new();
    let script = r#"
        helm template r ../deploy/chart -n $0 --set fission.beside=true,fission.executorAccount=ebb \
          --kube-version 1.30.0 --show-only templates/fission.yaml | kubectl create -n $0 -f - >&2
        kubectl create deployment container-a --image a --replicas 0 -n $0 >&2
        try() { kubectl "$@" --as system:serviceaccount:$0:ebb -n $0 2>&1 | grep -c 'ebb runs the container' || true; }
        until [[ $(try create service clusterip container-b --tcp 80 --dry-run=server) == 1 ]]; do ((SECONDS < 60)); sleep 0.2; done
        try scale deployment container-a --replicas 1
        try label deployment container-a a=b
        try delete deployment container-a
        try create deployment poolmgr-a --image a --replicas 0
        try delete deployment poolmgr-a
        kubectl delete validatingadmissionpolicy,validatingadmissionpolicybinding ebb.$0.r >&2"#;
    let refused = output_of(Command::new("bash").args(["-ec", script, &site.namespace]));
    assert_eq!(refused, "1\n1\n1\n0\n0\n");
}

#[test]
fn a_call_that_was_passed_on_is_finished_after_sigterm() {
    let (site, stock) = (Site::new(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let ebb = site.start(&[("EBB_FORWARD_TO", &format!("http://{}", stock.local_addr().unwrap()))]);
    std::thread::scope(|scope| {
        let call = scope.spawn(|| ebb.get("/v2/debugInfo"));
        let (mut connection, _) = stock.accept().unwrap();
        ebb.signal("-TERM");
        pause(4);
        std::io::Write::write_all(
            &mut connection,
            b"HTTP/1.1 200 \r\ncontent-length: 4\r\n\r\nlate",
        )
        .unwrap();
        call.join().unwrap().assert(200, "late");
    });
}
