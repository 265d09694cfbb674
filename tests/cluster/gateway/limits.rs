use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::json;

use super::{background_runtime, connect_in_http_2, echo, get};
use crate::harness::{Site, pause, raw, request, until};

#[test]
fn slow_and_ill_formed_requests_meet_a_limit() {
    let site = Site::new();
    site.expose("web", &json!({"functionTimeout": 1}), &json!({}));
    let ebb = site.start(&[("DATA_BYTES", "200000000")]);
    ebb.await_phase("web", "serving");
    request("GET", &ebb.url("web/slow?5000"), &[], "").assert(504, "did not answer in time");
    let start = format!("POST /{}/web/ HTTP/1.1\r\nconnection: close\r\n", site.namespace);
    for (rest, status) in [
        (format!("host: h\r\nx: {}\r\n\r\n", "x".repeat(63 << 10)), 200),
        (format!("host: h\r\n{}\r\n", "x-forwarded-for: x\r\n".repeat(98)), 200),
        (format!("host: h\r\n{}\r\n", "x-forwarded-for: x\r\n".repeat(99)), 431),
        (format!("host: h\r\nx: {}\r\n\r\n", "x".repeat(130 << 10)), 431),
        ("host: h\r\ncontent-length: 9\r\n\r\nhalf".into(), 408),
        ("host: h\r\ntransfer-encoding: chunked\r\n\r\nzz\r\n".into(), 400),
        ("host: h\r\ntransfer-encoding: gzip, chunked\r\n\r\n0\r\n\r\n".into(), 501),
        ("host: a\r\nhost: b\r\n\r\n".into(), 400),
    ] {
        let reply = raw(&ebb.gateway, &format!("{start}{rest}"));
        assert!(reply.starts_with(&format!("HTTP/1.1 {status}")), "{status}: {reply:.300}");
    }
    assert!(
        raw(&ebb.gateway, "CONNECT 127.0.0.1:1 HTTP/1.1\r\nconnection: close\r\n\r\n")
            .starts_with("HTTP/1.1 501")
    );
    until("nothing to be open", || ebb.report("web")["openRequests"] == 0);
}

#[test]
fn a_crowd_of_silent_clients_starves_nothing_else_and_is_sent_away() {
    let site = Site::new();
    site.expose("web", &json!({}), &json!({}));
    let ebb = site.start(&[("OPEN_FILES", "378"), ("EBB_START_ASLEEP", "true")]);
    ebb.await_phase("web", "asleep");
    let mut crowd: Vec<_> = (0..500).map(|_| TcpStream::connect(&ebb.gateway).unwrap()).collect();
    crowd[499].write_all(b"GET / HTTP/1.1\r\nhost").unwrap();

    ebb.get("/healthz").assert(200, "");
    ebb.post(&format!("/v1/functions/{}/web/wake", site.namespace), "").assert(200, "serving");
    request("GET", &ebb.url("web/"), &[], "").assert(200, "");
    // The first gave way to later ones, and the last runs out of time for its head.
    assert_eq!([0, 499].map(|index| crowd[index].read(&mut [0]).unwrap()), [0, 0]);
}

#[test]
fn at_shutdown_an_open_request_is_finished() {
    let site = Site::new();
    site.expose("web", &json!({}), &json!({}));
    let mut ebb = site.start(&[]);
    ebb.await_phase("web", "serving");
    let url = ebb.url("web/slow?4000");
    let slow = std::thread::spawn(move || echo(&[&url]));
    until("the request", || ebb.report("web")["openRequests"] == 1);
    ebb.signal("-TERM");
    assert!(slow.join().unwrap()["pod"].is_string() && ebb.await_exit().success());
}

#[test]
fn a_client_that_has_gone_unseen_or_takes_no_bytes_keeps_nothing_awake() {
    let site = Site::new();
    site.expose("web", &json!({"functionTimeout": 3600}), &json!({}));
    let ebb = site.start(&[]);
    ebb.await_phase("web", "serving");
    let send = |path: &str, extra: &str| {
        let mut stream = TcpStream::connect(&ebb.gateway).unwrap();
        write!(stream, "GET /{}/web/{path} HTTP/1.1\r\nhost: h\r\n\r\n{extra}", site.namespace)
            .unwrap();
        stream
    };
    let (gone, _stalled) = (send("slow?3000000", "\r\n"), send("download?1000000000", ""));
    let runtime = background_runtime();
    let _unread = runtime.block_on(async {
        connect_in_http_2(&ebb)
            .await
            .send_request(get(&ebb, "web/download?1000000000"))
            .await
            .unwrap()
    });
    until("all three requests", || ebb.report("web")["openRequests"] == 3);
    socket2::SockRef::from(&gone).set_linger(Some(std::time::Duration::ZERO)).unwrap();
    drop(gone);
    until("all to be over", || ebb.report("web")["openRequests"] == 0);
}

#[test]
fn the_hundred_and_first_stream_of_a_connection_waits_its_turn() {
    let site = Site::new();
    site.expose("web", &json!({}), &json!({}));
    let ebb = site.start(&[("DATA_BYTES", "200000000")]);
    ebb.await_phase("web", "serving");
    let runtime = background_runtime();
    let mut sender = runtime.block_on(connect_in_http_2(&ebb));
    let mut send = |path| runtime.spawn(sender.send_request(get(&ebb, path)));
    let slow = [(); 100].map(|()| send("web/slow?3000000"));
    until("a hundred requests", || ebb.report("web")["openRequests"] == 100);
    let next = send("web/small");
    pause(2);
    assert!(!next.is_finished());
    slow[0].abort();
    assert_eq!(runtime.block_on(next).unwrap().unwrap().status(), 200);
}
