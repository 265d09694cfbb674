//! The limits of `--listen`, each reached and then passed, under a cap on memory.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use crate::harness::{Ebb, Etcd, raw, until};

fn capped(etcd: &Etcd) -> Ebb {
    let ebb = etcd.ebb(&[("DATA_BYTES", "200000000"), ("OPEN_FILES", "228")]);
    ebb.await_ready();
    ebb
}

fn connect(ebb: &Ebb) -> TcpStream {
    let stream = TcpStream::connect(ebb.api.trim_start_matches("http://")).unwrap();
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

    // Together these leave room for 16 bytes.
    let head = format!("POST /v2/tapService HTTP/1.1\r\ncontent-length: {}\r\n\r\n", 4 << 20);
    let unfinished = head + &" ".repeat((4 << 20) - 1);
    let mut uploads = [(); 16].map(|()| connect(&ebb));
    uploads.iter_mut().for_each(|stream| stream.write_all(unfinished.as_bytes()).unwrap());
    let post = |bytes| ebb.post("/v2/tapService", &" ".repeat(bytes)).status;
    until("the refusal", || post(17) == 429);
    assert_eq!(post(16), 200);
    assert_eq!(status(&mut uploads[15]), "408");
    assert_eq!(post(17), 200);
}

#[test]
fn connections_are_limited_and_an_idle_one_is_closed_after_two_minutes() {
    let etcd = Etcd::start(1);
    let ebb = capped(&etcd);
    let served = || {
        let mut stream = connect(&ebb);
        stream.write_all(b"GET /healthz HTTP/1.1\r\n\r\n").unwrap();
        assert_eq!(status(&mut stream), "200");
        stream
    };
    let (began, mut crowd) = (Instant::now(), [(); 100].map(|()| served()));
    assert_eq!(status(&mut connect(&ebb)), "503");
    crowd[99].read_to_end(&mut Vec::new()).unwrap();
    assert!(began.elapsed().as_secs() >= 120);
    served();
}
