//! The limits of the listeners and of what the API server sends, each reached and then passed, under a cap on memory.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::{Duration, Instant};

use serde_json::json;

use crate::harness::{Ebb, Etcd, raw, until};

fn capped(etcd: &Etcd) -> Ebb {
    let ebb = etcd.ebb(&[("DATA_BYTES", "200000000"), ("OPEN_FILES", "228")]);
    ebb.await_ready();
    ebb
}

fn connect(url: &str) -> TcpStream {
    let stream = TcpStream::connect(url.trim_start_matches("http://")).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(150))).unwrap();
    stream
}

fn status(stream: &mut TcpStream) -> String {
    let mut start = [0; 12];
    stream.read_exact(&mut start).unwrap();
    String::from_utf8_lossy(&start[9..]).into()
}

#[test]
fn heads_and_bodies_are_limited_in_size_and_in_time() {
    let etcd = Etcd::start(1);
    let ebb = capped(&etcd);
    for (bytes, status) in [(64 << 10, 200), ((64 << 10) + 1, 431)] {
        let start = "GET /healthz HTTP/1.1\r\nconnection: close\r\nx: ";
        let reply =
            raw(&ebb.api, &format!("{start}{}\r\n\r\n", "x".repeat(bytes - start.len() - 4)));
        assert!(reply.starts_with(&format!("HTTP/1.1 {status}")), "{reply:.100}");
    }

    // The first 16 KiB of each body are not counted, so together these leave 16 times that, and 16 bytes.
    let room = 17 * (16 << 10) + 16;
    let head = format!("POST /v2/tapService HTTP/1.1\r\ncontent-length: {}\r\n\r\n", 4 << 20);
    let unfinished = head + &" ".repeat((4 << 20) - 1);
    let mut uploads = [(); 16].map(|()| connect(&ebb.api));
    uploads.iter_mut().for_each(|stream| stream.write_all(unfinished.as_bytes()).unwrap());
    let post = |bytes| ebb.post("/v2/tapService", &" ".repeat(bytes)).status;
    until("the refusal", || post(room + 1) == 429);
    assert_eq!(post(room), 200);
    assert_eq!(status(&mut uploads[15]), "408");
    until("the room", || post(room + 1) == 200);
}

#[test]
fn connections_are_limited_and_idle_ones_are_closed() {
    let etcd = Etcd::start(1);
    let ebb = capped(&etcd);
    let served = || {
        let mut stream = connect(&ebb.api);
        stream.write_all(b"GET /healthz HTTP/1.1\r\n\r\n").unwrap();
        assert_eq!(status(&mut stream), "200");
        stream
    };
    let (began, mut crowd) = (Instant::now(), [(); 100].map(|()| served()));
    let _one_more = served();
    crowd[0].read_to_end(&mut Vec::new()).unwrap();
    let mut scrapers = [(); 33].map(|()| connect(&ebb.metrics));
    scrapers[32].write_all(b"GET /metrics HTTP/1.1\r\n\r\n").unwrap();
    assert_eq!(status(&mut scrapers[32]), "200");
    assert_eq!(scrapers[0].read(&mut [0]).unwrap(), 0);
    assert!(began.elapsed().as_secs() < 30, "the oldest did not give way");
    assert_eq!(scrapers[1].read(&mut [0]).unwrap(), 0);
    assert!((30..120).contains(&began.elapsed().as_secs()));

    crowd[99].read_to_end(&mut Vec::new()).unwrap();
    assert!(began.elapsed().as_secs() >= 120);
    served();
}

#[test]
fn a_page_and_an_event_are_limited_in_size() {
    let (page, event) = (512 << 20, 16 << 20);
    with_padded_answers(page, event, |ebb| {
        until("the event", || ebb.get("/v1/functions/default/big").status == 200)
    });
    with_padded_answers(page + 1, event, |ebb| _ = ebb.await_log("a response is over 512 MiB"));
    with_padded_answers(0, event + 1, |ebb| {
        ebb.await_log("watch of functions is over 16 MiB");
        assert_eq!(ebb.get("/v1/functions/default/big").status, 404);
    });
}

/// No real API server sends so much. This one pads its list of Functions, and their one event.
fn with_padded_answers(page: usize, event: usize, check: impl FnOnce(&Ebb)) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let kubeconfig = json!({
        "clusters": [{"name": "c", "cluster": {"server": format!("http://{}", listener.local_addr().unwrap())}}],
        "contexts": [{"name": "c", "context": {"cluster": "c"}}],
        "current-context": "c",
    });
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(file.path(), kubeconfig.to_string()).unwrap();
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            std::thread::spawn(move || answer_padded(&stream, page, event));
        }
    });
    let variables = [("KUBECONFIG", file.path().to_str().unwrap()), ("DATA_BYTES", "700000000")];
    check(&Ebb::spawn("default", &variables));
}

fn answer_padded(mut stream: &TcpStream, page: usize, event: usize) -> std::io::Result<()> {
    let lines = BufReader::new(stream).lines().map_while(Result::ok);
    let head = String::from_iter(lines.take_while(|line| !line.is_empty()));
    let watches = head.contains("watch=true");
    let (body, length) = match (head.contains("/functions?"), watches) {
        (true, true) => {
            let metadata = json!({"namespace": "default", "name": "big", "resourceVersion": "2"});
            (json!({"type": "ADDED", "object": {"metadata": metadata}}), event)
        }
        (false, true) => (json!({"type": "BOOKMARK", "object": {"metadata": {}}}), 0),
        (padded, false) => {
            let list = json!({"gitVersion": "v1.34.3", "metadata": {"resourceVersion": "1"}});
            (list, if padded { page } else { 0 })
        }
    };
    let (body, spaces) = (format!("{body}\n"), [b' '; 1 << 16]);
    stream.write_all(b"HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n")?;
    for start in (body.len()..length).step_by(spaces.len()) {
        stream.write_all(&spaces[..spaces.len().min(length - start)])?;
    }
    stream.write_all(body.as_bytes())?;
    if watches { stream.read(&mut [0]).map(drop) } else { Ok(()) }
}
