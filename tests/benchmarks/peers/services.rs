//! Managed Services: the cost of relaying TCP beside HAProxy's, and the cost of having thousands.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::time::Instant;

use serde_json::json;

use crate::crowd::{in_parallel, stop_controllers};
use crate::harness::{Site, free_address, pause, request, until};
use crate::meter::Process;
use crate::report::{Samples, Target, compare, state};

const ROUNDS: usize = 7;
const CONNECTIONS: usize = 4_000;
const SERVICES: u64 = 2_000;

pub(crate) fn run() {
    relay();
    many();
}

/// Both proxies run on the node with one thread, and lead to the same pod.
fn relay() {
    let site = Site::new();
    site.deployment("app", &json!({}));
    site.service(
        "app",
        &json!({"metadata": {"annotations": {"ebb/idle": "1h", "ebb/protocol": "tcp"}}}),
    );
    let ebb = site.start_with_services(&[("EBB_LOG_LEVEL", "info")]);
    let port = ebb.await_service(&site, "app", "serving")["ports"][0]["relayPort"].take();
    let pod = site.list("pods")[0]["status"]["podIP"].take();
    let (config, listen) = (tempfile::NamedTempFile::new().unwrap(), free_address());
    std::fs::write(&config, haproxy(&listen, pod.as_str().unwrap())).unwrap();
    let mut haproxy =
        Command::new("haproxy").args(["-db", "-f"]).arg(config.path()).spawn().unwrap();
    until("HAProxy", || request("GET", &format!("http://{listen}/"), &[], "").status == 200);

    let proxies =
        [(format!("10.244.0.1:{port}"), Process(ebb.id())), (listen, Process(haproxy.id()))];
    let row = |work: &str, scale: f64, load: &(dyn Fn(&str) + Sync)| {
        let cpu = |(address, process): &(String, Process)| {
            let before = process.cpu_seconds();
            load(address);
            (process.cpu_seconds() - before) * scale
        };
        let rounds = Vec::from_iter((0..ROUNDS).map(|_| proxies.each_ref().map(cpu)));
        let [ours, theirs] =
            [0, 1].map(|index| Samples::from_iter(rounds.iter().map(|it| it[index])));
        compare(work, ours, "HAProxy", theirs, Target::AtMost(1.1));
    };
    row("Relaying TCP: CPU of a new connection, µs", 1e6 / CONNECTIONS as f64, &|address| {
        in_parallel(&[(); CONNECTIONS], |()| assert!(fetch(address, "/small") > 0));
    });
    row("… of each GiB, ms", 1e3, &|address| {
        assert!(fetch(address, "/download?1073741824") > 1 << 30)
    });
    haproxy.kill().unwrap();
    haproxy.wait().unwrap();
}

/// One node cannot run so many, so the controllers are stopped and the workloads sleep.
fn many() {
    let site = Site::new();
    stop_controllers();
    let variables = [
        ("EBB_LOG_LEVEL", "info"),
        ("EBB_NO_FUNCTIONS", "true"),
        ("EBB_SERVICE_PORTS", "20100-29999"),
        ("KUBE_CLIENT_QPS", "500"),
    ];
    let ebb = site.start_with_services(&variables);
    in_parallel(&Vec::from_iter((0..SERVICES).map(|it| format!("app-{it}"))), |name| {
        site.deployment(name, &json!({}));
        site.service(name, &json!({}));
    });
    let began = Instant::now();
    // Each has an Event for being managed, and one for its sleep.
    while ebb.metric(r#"resource="events",outcome="applied""#) < SERVICES * 2 {
        assert!(began.elapsed().as_secs() < 900, "gave up waiting for the sleeps");
        pause(2);
    }
    pause(2);
    let audit = site.audit();
    pause(30);
    state(
        "2,000 managed Services: peak memory, MiB",
        Process(ebb.id()).peak_mib(),
        Target::AtMost(64.0),
    );
    state(
        "… API requests in 30 quiet seconds",
        audit.besides(&["watch"]).len() as f64,
        Target::AtMost(0.0),
    );
}

/// Makes one request on a new connection, and returns the number of bytes in its response.
fn fetch(address: &str, path: &str) -> usize {
    let mut stream = TcpStream::connect(address).unwrap();
    let request = format!("GET {path} HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n\r\n");
    stream.write_all(request.as_bytes()).unwrap();
    let mut buffer = [0; 1 << 16];
    std::iter::repeat_with(|| stream.read(&mut buffer).unwrap())
        .take_while(|&length| length > 0)
        .sum()
}

fn haproxy(listen: &str, pod: &str) -> String {
    format!(
        "global\n nbthread 1\n maxconn 1000\ndefaults\n mode tcp\n timeout connect 5s\n timeout client 1m\n timeout server 1m\n\
         listen relay\n bind {listen}\n server pod {pod}:8080\n"
    )
}
