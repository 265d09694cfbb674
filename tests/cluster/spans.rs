use std::time::Duration;

use serde_json::json;

use crate::harness::{Etcd, Sink, Site, request, until};

fn holds(bytes: &[u8], part: &[u8]) -> bool {
    bytes.windows(part.len()).any(|window| window == part)
}

#[test]
fn a_wake_and_a_lease_call_are_exported_under_their_callers_spans() {
    let (site, etcd, collector) = (Site::new(), Etcd::start(1), Sink::start());
    site.expose("web", &json!({}), &json!({}));
    let ebb = site.start(&[
        ("EBB_START_ASLEEP", "true"),
        ("EBB_ETCD", &etcd.urls()),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.url),
        ("OTEL_EXPORTER_OTLP_HEADERS", "authorization=Bearer%20s3cret"),
    ]);
    ebb.await_phase("web", "asleep");
    let call = |method, url: &str, digit: &str, flags| {
        let parent = format!("00-{}-{}-{flags}", digit.repeat(32), digit.repeat(16));
        request(method, url, &[("traceparent", &parent)], "").status
    };
    let lease = format!("{}/v1/leases/a", ebb.api);
    until("the lease", || call("PUT", &lease, "1", "00") == 201);
    assert_eq!(
        [call("PUT", &lease, "2", "01"), call("GET", &ebb.url("web"), "3", "01")],
        [200, 200]
    );
    let exported =
        || collector.requests().into_iter().flat_map(|request| request.body).collect::<Vec<_>>();
    // A span's parent is its field 4, and its name the next.
    let span = |id: u8, name: &str| {
        [&[0x22, 8][..], &[id; 8], &[0x2a, name.len() as u8], name.as_bytes()].concat()
    };
    until("the wake's span", || holds(&exported(), &span(0x33, "wake")));
    assert!(
        holds(&exported(), &span(0x22, "PUT /v1/leases/{id}")) && !holds(&exported(), &[0x11; 8])
    );
    let first = &collector.requests()[0];
    assert_eq!(
        [&first.line, &first.headers["authorization"]],
        ["POST /v1/traces HTTP/1.1", "Bearer s3cret"]
    );

    collector.refuse(Some((503, Vec::new())));
    assert_eq!(call("PUT", &lease, "4", "01"), 200);
    ebb.await_log("cannot export spans");
    assert!(ebb.log().contains("status code: 503"), "{}", ebb.log());
    assert!(!ebb.log().contains("s3cret"));
}

#[test]
fn spans_are_exported_over_grpc_to_an_endpoint_that_has_no_scheme() {
    let (site, etcd) = (Site::new(), Etcd::start(1));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let collector = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let ebb = site.start(&[
        ("EBB_ETCD", &etcd.urls()),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.local_addr().unwrap().to_string()),
        ("OTEL_EXPORTER_OTLP_INSECURE", "true"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "x-tenant=seven"),
        // ebb has no zstd, and then sends its spans uncompressed.
        ("OTEL_EXPORTER_OTLP_COMPRESSION", "zstd"),
    ]);
    until("the lease", || {
        request("PUT", &format!("{}/v1/leases/a", ebb.api), &[], "").status == 201
    });

    let first_export = async {
        let (stream, _) = collector.accept().await.unwrap();
        let mut connection = h2::server::handshake(stream).await.unwrap();
        let (request, _respond) = connection.accept().await.unwrap().unwrap();
        tokio::spawn(async move { while connection.accept().await.is_some() {} });
        let (head, mut body) = request.into_parts();
        (head, body.data().await.unwrap().unwrap())
    };
    let in_time = async { tokio::time::timeout(Duration::from_secs(30), first_export).await };
    let (head, message) = runtime.block_on(in_time).unwrap();
    assert_eq!(head.uri.path(), "/opentelemetry.proto.collector.trace.v1.TraceService/Export");
    assert_eq!(head.headers["x-tenant"], "seven");
    assert!(holds(&message, b"PUT /v1/leases/{id}"));
}
