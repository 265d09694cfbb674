use std::io::{BufRead, BufReader, Read};
use std::net::TcpStream;
use std::process::{Command, Stdio};

use futures_util::StreamExt;
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use serde_json::json;
use tokio_tungstenite::tungstenite::{self, Message};

use super::echo;
use crate::harness::{Site, pause, until};

const GIB: u64 = 1 << 30;

#[test]
fn a_socket_and_an_event_stream_outlive_three_idle_periods_and_the_function_then_sleeps() {
    let site = Site::new();
    for name in ["socket", "events"] {
        site.expose(name, &json!({"idletimeout": 2, "functionTimeout": 1}), &json!({}));
    }
    let ebb = site.start(&[("EBB_START_ASLEEP", "true")]);
    ebb.await_all(&["socket", "events"], "asleep");
    let url = ebb.url("socket/socket").replace("http", "ws");
    let (mut socket, _) =
        tungstenite::client(url, TcpStream::connect(&ebb.gateway).unwrap()).unwrap();
    let mut curl = Command::new("curl")
        .args(["-sN", "--noproxy", "*", &ebb.url("events/events?1000")])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut events = BufReader::new(curl.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert!(events.any(|line| line == "data: 7"));
    socket.send(Message::text("still there?")).unwrap();
    assert_eq!(socket.read().unwrap(), Message::text("still there?"));
    for name in ["socket", "events"] {
        assert_eq!(ebb.report(name)["heldBy"], json!(["requests"]));
    }
    assert_eq!(ebb.metric("ebb_scale_downs_total"), 0);
    drop(socket);
    curl.kill().and_then(|()| curl.wait()).unwrap();
    pause(1);
    ebb.await_all(&["socket", "events"], "asleep");
    until("nothing to be open", || ebb.metrics().contains("ebb_gateway_open_requests 0\n"));
}

#[test]
fn grpc_streams_both_ways_and_ends_with_its_trailers() {
    let site = Site::new();
    site.expose("rpc", &json!({}), &json!({}));
    let ebb = site.start(&[("EBB_START_ASLEEP", "true")]);
    ebb.await_phase("rpc", "asleep");
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        let transport = Client::builder(TokioExecutor::new()).http2_only(true).build_http();
        let mut client =
            tonic::client::Grpc::with_origin(transport, ebb.url("rpc").parse().unwrap());
        let (sender, mut receiver) = tokio::sync::mpsc::channel::<String>(1);
        let requests = tonic::Request::new(
            futures_util::stream::poll_fn(move |cx| receiver.poll_recv(cx)).boxed(),
        );
        client.ready().await.unwrap();
        let codec = tonic_prost::ProstCodec::<String, String>::default();
        let mut replies = client
            .streaming(requests, "/echo.Echo/Say".parse().unwrap(), codec)
            .await
            .unwrap()
            .into_inner();
        for word in ["one", "two"] {
            sender.send(word.into()).await.unwrap();
            assert_eq!(replies.message().await.unwrap().as_deref(), Some(word));
        }
        drop(sender);
        let status = replies.message().await.unwrap_err();
        assert_eq!((status.code(), status.message()), (tonic::Code::FailedPrecondition, "done"));
    });
}

#[test]
fn each_version_of_http_reaches_a_function_in_the_version_that_it_speaks() {
    let site = Site::new();
    site.expose("one", &json!({}), &json!({}));
    site.expose("two", &json!({}), &json!({"ebb/protocol": "h2c"}));
    let ebb = site.start(&[]);
    ebb.await_all(&["one", "two"], "serving");
    let in_http_2 = format!("GET http://{}/ HTTP/2.0", ebb.gateway);
    for version in ["--http1.0", "--http1.1", "--http2", "--http2-prior-knowledge"] {
        for (name, line) in [("one", "GET / HTTP/1.1"), ("two", &in_http_2)] {
            let seen = echo(&[version, "-X", "GET", "-d", "body", &ebb.url(name)]);
            assert_eq!([&seen["line"], &seen["length"]], [&json!(line), &json!(4)], "{version}");
        }
    }
    let chunked = [
        "-X",
        "GET",
        "-H",
        "Transfer-Encoding: chunked",
        "-H",
        "Expect: 100-continue",
        "-d",
        "body",
    ];
    assert_eq!(echo(&[&chunked[..], &[&ebb.url("one")]].concat())["length"], 4);
}

#[test]
fn a_gibibyte_each_way_and_a_reader_that_stalls_leave_memory_flat() {
    let site = Site::new();
    site.expose("files", &json!({"functionTimeout": 2}), &json!({}));
    let ebb = site.start(&[]);
    ebb.await_phase("files", "serving");
    echo(&[&ebb.url("files")]);
    let before = ebb.peak_memory_kib();
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len(GIB).unwrap();
    assert_eq!(
        echo(&["-T", file.path().to_str().unwrap(), &ebb.url("files/upload")])["length"],
        GIB
    );
    let url = ebb.url(&format!("files/download?{GIB}"));
    let mut curl = Command::new("curl")
        .args(["-s", "--noproxy", "*", &url])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    pause(3);
    let received =
        std::io::copy(curl.stdout.as_mut().unwrap().by_ref(), &mut std::io::sink()).unwrap();
    assert!(curl.wait().unwrap().success() && received == GIB);
    let growth = ebb.peak_memory_kib() - before;
    println!("peak memory grew by {growth} KiB, from {before}");
    assert!(growth < 8 << 10);
}
