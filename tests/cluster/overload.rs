//! No flood keeps out a renewal, a probe or a healthy function's requests.

use std::io::Write;
use std::net::TcpStream;
use std::time::Duration;

use serde_json::{Value, json};

use crate::harness::{Ebb, Etcd, Load, Site, container, pause, request, until};

/// An ebb with 1,024 descriptors, a live client with a Function, and healthy functions to call.
struct Stage {
    ebb: Ebb,
    site: Site,
    _etcd: Etcd,
}

impl Stage {
    fn new() -> Self {
        let (site, etcd) = (Site::new(), Etcd::start(1));
        let never_ready = container(8080, &json!({"readinessProbe": {"tcpSocket": {"port": 1}}}));
        site.expose("stuck", &never_ready, &json!({}));
        for name in ["healthy", "slow", "sleeper"] {
            site.expose(name, &json!({}), &json!({}));
        }
        let ebb = site.start(&[
            ("EBB_ETCD", &etcd.urls()),
            ("OPEN_FILES", "1024"),
            ("EBB_START_ASLEEP", "true"),
        ]);
        for name in ["healthy", "slow"] {
            request("GET", &ebb.url(&format!("{name}/")), &[], "").assert(200, "");
        }
        let lease = format!("{}/v1/leases/client", ebb.api);
        until("the lease", || request("PUT", &lease, &[], r#"{"ttlSeconds": 10}"#).status == 201);
        site.patch(
            "functions",
            "healthy",
            &json!({"metadata": {"labels": {"ebb/lease": "client"}}}),
        );
        Self { ebb, site, _etcd: etcd }
    }

    fn function(&self, name: &str) -> Value {
        json!({"metadata": {"namespace": self.site.namespace, "name": name}})
    }

    /// Each call comes on a new connection. `during` runs once a second, for longer than the term.
    fn stays_in_service(&self, mut during: impl FnMut()) {
        let Self { ebb, site, .. } = self;
        for _ in 0..12 {
            during();
            ebb.post("/v1/leases/client/keepalive", "").assert(200, "");
            request("PUT", &format!("{}/v1/leases/client", ebb.api), &[], r#"{"ttlSeconds": 10}"#)
                .assert(200, "");
            ebb.get("/healthz").assert(200, "");
            ebb.address(&self.function("healthy")).assert(200, "container-healthy");
            request("GET", &ebb.url("healthy/"), &[], "").assert(200, "");
            pause(1);
        }
        let (address, response) = std::thread::scope(|scope| {
            let address = scope.spawn(|| ebb.address(&self.function("sleeper")));
            let response = scope.spawn(|| request("GET", &ebb.url("sleeper/"), &[], ""));
            while !(address.is_finished() && response.is_finished()) {
                ebb.post("/v1/leases/client/keepalive", "").assert(200, "");
                pause(1);
            }
            (address.join().unwrap(), response.join().unwrap())
        });
        address.assert(200, "container-sleeper");
        response.assert(200, "");
        assert!(site.get("functions", "healthy").is_object());
    }

    /// The flood shows in the log and in the metrics.
    fn has_shed(&self, listener: &str, what: &str) {
        assert!(
            self.ebb.metric(&format!("ebb_shed_total{{listener=\"{listener}\",what=\"{what}\"}}"))
                > 0
        );
        assert!(self.ebb.log_lines("overloaded").iter().any(|line| line["listener"] == listener));
    }
}

fn flood(address: &str, count: usize, bytes: &str) -> Vec<TcpStream> {
    let connect = |_| {
        let mut stream = TcpStream::connect(address.trim_start_matches("http://")).unwrap();
        _ = stream.write_all(bytes.as_bytes());
        stream
    };
    (0..count).map(connect).collect()
}

fn post(path: &str, length: usize, body: &str) -> String {
    format!("POST {path} HTTP/1.1\r\nhost: localhost\r\ncontent-length: {length}\r\n\r\n{body}")
}

#[test]
fn callers_who_wait_for_a_stuck_function_keep_nobody_out() {
    let stage = Stage::new();
    let body = stage.function("stuck").to_string();
    let _calls = flood(&stage.ebb.api, 450, &post("/v2/getServiceForFunction", body.len(), &body));
    stage.stays_in_service(|| {});
    stage.has_shed("api", "request");
}

#[test]
fn silent_connections_keep_nobody_out() {
    let stage = Stage::new();
    let mut crowds = Vec::new();
    let keep_alive = format!("GET /{}/slow/ HTTP/1.1\r\nhost: h\r\n\r\n", stage.site.namespace);
    stage.stays_in_service(|| {
        crowds = vec![flood(&stage.ebb.api, 450, ""), flood(&stage.ebb.gateway, 450, &keep_alive)]
    });
    stage.has_shed("api", "idle_connection");
    stage.has_shed("gateway", "idle_connection");
}

#[test]
fn unfinished_uploads_keep_nobody_out() {
    let stage = Stage::new();
    let large = post("/v2/tapService", 4 << 20, &" ".repeat((4 << 20) - 1));
    let (mut uploads, mut second) = (Vec::new(), 0);
    stage.stays_in_service(|| {
        // They time out after 10 s.
        if second % 6 == 0 {
            uploads.clear();
            uploads.extend(flood(&stage.ebb.api, 16, &large));
            // These fill the room for bodies exactly, so they must have been read before any other arrives.
            pause(1);
            uploads.extend(flood(&stage.ebb.api, 200, &post("/v2/tapService", 100, " ")));
        }
        second += 1;
    });
}

#[test]
fn a_stuck_function_a_slow_one_and_slow_uploads_leave_the_gateway_room_for_a_healthy_one() {
    let stage = Stage::new();
    let (gateway, namespace) = (&stage.ebb.gateway, &stage.site.namespace);
    let get = |path| format!("GET /{namespace}/{path} HTTP/1.1\r\nhost: h\r\n\r\n");
    let mut uploads = flood(gateway, 200, &post(&format!("/{namespace}/slow/"), 1000, ""));
    let _waiting =
        [flood(gateway, 200, &get("stuck/")), flood(gateway, 200, &get("slow/slow?50000"))];
    stage.stays_in_service(|| uploads.iter_mut().for_each(|upload| _ = upload.write(b"x")));
    stage.has_shed("gateway", "request");
}

#[test]
fn three_http_2_connections_leave_the_gateway_room_for_a_healthy_function() {
    let stage = Stage::new();
    let runtime = crate::gateway::background_runtime();
    let _streams = [(); 3].map(|()| {
        let mut sender = runtime.block_on(crate::gateway::connect_in_http_2(&stage.ebb));
        let request = || crate::gateway::get(&stage.ebb, "slow/slow?50000");
        ([(); 100].map(|()| runtime.spawn(sender.send_request(request()))), sender)
    });
    let url = stage.ebb.url("healthy/");
    let load = Load::start(4, move |connection, _| connection.send("GET", &url));
    stage.stays_in_service(|| {});
    load.assert_none_failed("requests to the healthy function");
    stage.has_shed("gateway", "request");
}

#[test]
fn time_in_which_renewals_are_refused_counts_against_no_lease() {
    let etcd = Etcd::start(1);
    // That leaves the API one connection, so each new one has to wait for it.
    let ebb = etcd.ebb(&[("OPEN_FILES", "129")]);
    ebb.await_ready();
    request("PUT", &format!("{}/v1/leases/client", ebb.api), &[], r#"{"ttlSeconds": 3}"#)
        .assert(201, "");
    for _ in 0..20 {
        let _crowd = flood(&ebb.api, 5, "");
        std::thread::sleep(Duration::from_millis(300));
    }
    ebb.get("/v1/leases/client").assert(200, "");
    ebb.await_log("lease client has expired");
}

#[test]
fn a_process_that_is_being_frozen_says_so() {
    let etcd = Etcd::start(1);
    let ebb = etcd.ebb(&[]);
    ebb.await_ready();
    ebb.signal("-STOP");
    pause(2);
    ebb.signal("-CONT");
    assert_eq!(ebb.await_log("ebb was frozen")["level"], "WARN");
    let metrics = ebb.metrics();
    let frozen = metrics.lines().find_map(|line| line.strip_prefix("ebb_frozen_seconds_total "));
    assert!(frozen.unwrap().parse::<f64>().unwrap() >= 1.0);
}
