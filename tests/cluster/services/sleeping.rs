//! What counts as use, and what a user sees of a sleep and a wake.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::json;

use crate::harness::{Connection, Shell, Site, pause, request, until};

/// Connects, and has one request answered.
fn converse(address: &str) -> TcpStream {
    let mut stream = TcpStream::connect(address).unwrap();
    stream.write_all(b"GET /small HTTP/1.1\r\nhost: localhost\r\n\r\n").unwrap();
    let mut reply = [0; 1000];
    let length = stream.read(&mut reply).unwrap();
    assert!(reply[..length].ends_with(b"\r\n\r\nok"));
    stream
}

#[test]
fn a_deployment_sleeps_and_a_request_wakes_it_at_its_earlier_count() {
    let site = Site::new();
    site.forbid(&["functions", "secrets"]);
    let created = site.deployment("web", &json!({"replicas": 2}));
    site.service("web", &json!({"metadata": {"labels": null, "annotations": null}}));
    let ebb = site.start_with_services(&[("EBB_NO_FUNCTIONS", "true"), ("EBB_ACCESS_LOG", "true")]);
    let shell = Shell(&site, &ebb);
    shell.run("manage service/web --idle 2s --dry-run", 0, "ebb/idle: 2s");
    assert!(site.get("services", "web")["metadata"]["labels"].is_null());
    shell.run("manage service/web --idle 2s", 0, "adds the key ebb/proxied");
    ebb.await_service(&site, "web", "asleep");
    shell.run("list", 0, "service/web");
    shell.run("why service/web", 0, "is asleep");
    site.await_event("Sleeping", "nothing has used it for 2s");

    // The connection is kept, and holds nothing awake.
    let client = Connection::new();
    let url = format!("http://{}/a/../b?c=d", site.host("web"));
    let seen = client.send("GET", &url).json();
    assert_eq!(seen["line"], "GET /a/../b?c=d HTTP/1.1");
    assert_eq!(seen["headers"]["host"], site.host("web"));
    assert!(!seen["headers"].to_string().contains("forwarded"), "{seen}");
    site.await_event(
        "Waking",
        "Scaled to 2, because a client has connected to port 80 of Service web",
    );
    assert!(
        !ebb.log_lines("service/web").iter().all(|line| line["status"] != 200),
        "{}",
        ebb.log()
    );
    assert_eq!(ebb.metric("ebb_service_requests_total{"), 1);
    ebb.await_service(&site, "web", "asleep");

    site.patch("services", "web", &json!({"metadata": {"annotations": {"ebb/idle": "1h"}}}));
    shell.run("wake service/web", 0, "");
    site.await_field("deployments", "web", "/status/readyReplicas", &2.into());
    until("the earlier pods to go", || site.pods().len() == 2);
    let logs = shell.run("logs service/web -c app", 0, "starting");
    assert_eq!(
        logs.lines().filter(|line| line.contains("web-") && line.ends_with("starting")).count(),
        2,
        "{logs}"
    );
    assert_eq!(site.get("deployments", "web")["spec"], created["spec"]);
    pause(1);
    let audit = site.audit();
    client.send("GET", &url).assert(200, "");
    pause(3);
    assert_eq!(audit.besides(&["watch"]), [""; 0]);
}

#[test]
fn an_open_tcp_connection_is_use_unless_the_service_lets_silent_ones_be_closed() {
    let site = Site::new();
    site.deployment("db", &json!({}));
    site.service(
        "db",
        &json!({"spec": {"ports": [{"name": "sql", "port": 5432, "targetPort": 8080}]}}),
    );
    let ebb = site.start_with_services(&[]);
    ebb.await_service(&site, "db", "asleep");
    let address = format!("{}:5432", site.host("db"));
    let held = converse(&address);
    pause(4);
    assert_eq!(ebb.await_service(&site, "db", "serving")["heldBy"], json!(["requests"]));
    drop(held);
    ebb.await_service(&site, "db", "asleep");

    site.patch(
        "services",
        "db",
        &json!({"metadata": {"annotations": {"ebb/idle-connections": "close"}}}),
    );
    pause(1);
    let mut pooled = converse(&address);
    ebb.await_service(&site, "db", "asleep");
    assert_eq!(pooled.read(&mut [0]).unwrap(), 0);
}

#[test]
fn a_zero_that_someone_else_wrote_stays() {
    let site = Site::new();
    site.deployment("web", &json!({"replicas": 0}));
    site.service("web", &json!({}));
    let ebb = site.start_with_services(&[]);
    ebb.await_service(&site, "web", "off");
    until("a refusal", || {
        request("GET", &format!("http://{}/", site.host("web")), &[], "").status == 503
    });
    Shell(&site, &ebb).run("wake service/web", 1, "someone else has scaled deployment/web to zero");
    assert_eq!(site.get("deployments", "web")["spec"]["replicas"], 0);
}
