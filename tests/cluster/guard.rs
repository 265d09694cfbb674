use std::io::{Read, Write};
use std::net::TcpStream;
use std::thread;

use serde_json::json;

use crate::harness::{Ebb, Reply, Site, container, request, until};
use crate::wake::{sleeping, slow_to_start};

const GET_SERVICE: &str = "/v2/getServiceForFunction";

fn signed(ebb: &Ebb, secret: &str, age_seconds: u64, body: &str) -> Reply {
    ebb.post_signed(secret, age_seconds, GET_SERVICE, body)
}

#[test]
fn only_signed_requests_wake_and_only_the_token_reads() {
    let site = Site::new();
    let ebb = site.start(&[
        ("FISSION_INTERNAL_AUTH_SECRET", "MARKER-new"),
        ("FISSION_INTERNAL_AUTH_SECRET_OLD", "MARKER-old"),
        ("EBB_API_TOKEN", "MARKER-token"),
        ("EBB_START_ASLEEP", "true"),
    ]);
    let function = sleeping(&site, &json!({})).to_string();
    let v1 = |token: &str| {
        request(
            "GET",
            &format!("{}/v1/functions", ebb.api),
            &[("authorization", &format!("Bearer {token}"))],
            "",
        )
    };
    let unsigned = [ebb.post(GET_SERVICE, &function), ebb.get("/unknown")];
    for reply in unsigned
        .iter()
        .chain(&[signed(&ebb, "wrong", 0, &function), signed(&ebb, "MARKER-new", 70, &function)])
    {
        assert_eq!((reply.status, reply.body.as_str()), (401, ""));
    }
    v1("MARKER-wrong").assert(401, "the token is wrong");
    assert_eq!(ebb.get("/v1/functions").content_type, "application/problem+json");
    v1("MARKER-token").assert(200, r#""phase":"asleep""#);
    ebb.get("/healthz").assert(200, "");
    for secret in ["MARKER-new", "MARKER-old"] {
        signed(&ebb, secret, 0, &function).assert(200, "container-hello-");
    }
    assert!(!ebb.log().contains("MARKER"));
}

#[test]
fn bad_input_is_refused_with_its_cause() {
    let site = Site::new();
    let ebb = site.start(&[]);
    let named = |metadata| json!({"metadata": metadata}).to_string();
    let version = json!({"name": "f", "namespace": site.namespace, "labels": {"fission.io/function-version": "f-v1"}});
    for (path, body, status, words) in [
        (GET_SERVICE, "{".to_owned(), 400, "EOF while parsing"),
        (GET_SERVICE, "{}".to_owned(), 400, "missing field `metadata`"),
        (
            GET_SERVICE,
            named(json!({"name": "../secrets", "namespace": site.namespace})),
            400,
            "not a valid Kubernetes name",
        ),
        (
            GET_SERVICE,
            named(json!({"name": "f", "namespace": site.namespace})),
            404,
            "does not exist",
        ),
        (
            GET_SERVICE,
            named(json!({"name": "f", "namespace": "kube-system"})),
            404,
            "does not watch",
        ),
        (GET_SERVICE, named(version), 501, "function versions"),
        ("/v2/tapServices", "{}".to_owned(), 400, "expected a sequence"),
        (
            "/v2/tapServices",
            r#"[{"FnExecutorType":"poolmgr","ServiceURL":"http://a"}]"#.to_owned(),
            501,
            "`container`",
        ),
        ("/v2/tapService", "x".to_owned(), 200, ""),
        ("/v2/unTapService", "{}".to_owned(), 400, "poolmgr"),
        ("/v2/ensureCapacity", "{}".to_owned(), 404, "poolmgr"),
        ("/v2/debugInfo", "{}".to_owned(), 405, "use GET"),
        ("/v1/functions", "{}".to_owned(), 405, "use GET"),
    ] {
        ebb.post(path, &body).assert(status, words);
    }
    ebb.get(GET_SERVICE).assert(405, "use POST");
    ebb.get("/v1/functions?limit=0").assert(400, "from 1 to 1000");
    ebb.get(&format!("/v1/functions/{}/f", site.namespace)).assert(404, "does not exist");
    request("GET", &format!("{}/v1/functions", ebb.api), &[("origin", "http://page.example")], "")
        .assert(403, "web pages");

    ebb.post("/v2/tapServices", &format!("[{}]", " ".repeat((4 << 20) - 2))).assert(200, "");
    let mut stream = TcpStream::connect(ebb.api.trim_start_matches("http://")).unwrap();
    write!(stream, "POST {GET_SERVICE} HTTP/1.1\r\ncontent-length: {}\r\n\r\n", (4 << 20) + 1)
        .unwrap();
    let mut reply = String::new();
    stream.read_to_string(&mut reply).unwrap();
    assert!(
        reply.starts_with("HTTP/1.1 413") && reply.ends_with("the body is over 4 MiB\n"),
        "{reply}"
    );
}

#[test]
fn sigterm_lets_a_waiting_caller_finish() {
    let site = Site::new();
    let mut ebb = site.start(&[("EBB_START_ASLEEP", "true")]);
    let function = sleeping(&site, &slow_to_start());
    thread::scope(|scope| {
        let caller = scope.spawn(|| ebb.address(&function));
        ebb.await_phase("hello", "waking");
        ebb.signal("-TERM");
        until("ebb to turn unready", || ebb.get("/readyz").status == 503);
        caller.join().unwrap().assert(200, "container-hello-");
    });
    assert!(ebb.await_exit().success());
}

#[test]
fn a_caller_who_leaves_is_forgotten_and_one_who_outlasts_the_drain_is_told() {
    let site = Site::new();
    let mut ebb = site.start(&[("GRACEFUL_SHUTDOWN_TIMEOUT", "1s")]);
    let function = site.function(
        "hello",
        &container(8080, &json!({"readinessProbe": {"tcpSocket": {"port": 1}}})),
    );
    let await_callers =
        |count: u32| until("the callers", || ebb.report("hello")["waitingCallers"] == count);
    let (mut stream, body) =
        (TcpStream::connect(ebb.api.trim_start_matches("http://")).unwrap(), function.to_string());
    write!(stream, "POST {GET_SERVICE} HTTP/1.1\r\ncontent-length: {}\r\n\r\n{body}", body.len())
        .unwrap();
    await_callers(1);
    drop(stream);
    await_callers(0);
    thread::scope(|scope| {
        let caller = scope.spawn(|| ebb.address(&function));
        await_callers(1);
        ebb.signal("-TERM");
        caller.join().unwrap().assert(503, "shutting down");
    });
    assert!(ebb.await_exit().success());
}
