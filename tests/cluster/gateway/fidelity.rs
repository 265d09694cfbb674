//! A client and a pod see the same through the gateway as they would without it.

use std::io::Write;
use std::process::Command;

use serde_json::{Value, json};

use super::curl;
use crate::harness::{Connection, Ebb, Site, merged, request, sample, until};

fn odd_server(site: &Site, kind: &str, annotations: &Value) -> Ebb {
    let memory = json!({"resources": {"limits": {"memory": "64Mi"}}});
    site.expose("odd", &merged(sample(&[("ODD", kind)]), &memory), annotations);
    let ebb = site.start(&[]);
    until("an answer", || request("GET", &ebb.url("odd/"), &[], "").status == 200);
    ebb
}

/// All that curl received, less the headers that describe one hop.
fn received(url: &str, arguments: &[&str]) -> Vec<String> {
    let mut curl = Command::new("curl");
    curl.args(["-sSi", "--noproxy", "*", "--path-as-is", "-m", "20", url]).args(arguments);
    let output = curl.output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    let of_one_hop = ["date:", "connection:", "transfer-encoding:", "server-timing:"];
    let lines = text.lines().filter(|line| !of_one_hop.iter().any(|name| line.starts_with(name)));
    lines.map(str::to_owned).collect()
}

#[test]
fn odd_but_ordinary_requests_get_the_answers_that_the_pod_gives_directly() {
    let site = Site::new();
    let ebb = odd_server(&site, "http1", &json!({}));
    let pod = site.list("pods")[0]["status"]["podIP"].as_str().unwrap().to_owned();
    let cases: [(&str, &[&str], &str); 14] = [
        ("hints", &[], "103 Early Hints"),
        ("processing", &[], "102 Processing"),
        ("empty", &["-X", "DELETE"], "204"),
        ("unchanged", &["-H", "if-none-match: \"1\""], "304"),
        ("cookies", &[], "299 Odd"),
        ("moved", &[], "301"),
        ("until-close", &[], "200"),
        ("busy", &[], "503"),
        ("head", &["--head"], "200"),
        ("a%2Fb/../c//d;e=f?g=%20&&h", &[], "200"),
        ("?", &[], "200"),
        ("dav", &["-X", "PROPFIND", "-d", "<xml/>"], "200"),
        ("get-with-body", &["-X", "GET", "-d", "query"], "200"),
        ("empty-post", &["-d", ""], "200"),
    ];
    for (path, arguments, status) in cases {
        let direct = received(&format!("http://{pod}:8080/{path}"), arguments);
        assert!(direct[0].contains(status), "{path}: {direct:?}");
        assert_eq!(received(&ebb.url(&format!("odd/{path}")), arguments), direct, "{path}");
    }
}

#[test]
fn a_client_that_is_still_uploading_gets_the_pods_refusal() {
    let site = Site::new();
    let ebb = odd_server(&site, "http1", &json!({}));
    let mut upload = tempfile::NamedTempFile::new().unwrap();
    upload.write_all(&vec![b'x'; 30 << 20]).unwrap();
    let file = upload.path().to_str().unwrap();
    for _ in 0..160 {
        let lines = received(&ebb.url("odd/refuse"), &["-H", "expect:", "-X", "POST", "-T", file]);
        assert_eq!([&lines[0], lines.last().unwrap()], ["HTTP/1.1 413 Too Large", "no room"]);
    }
    // This client sends all of its request before it reads.
    request("POST", &ebb.url("odd/refuse"), &[], &"x".repeat(30 << 20)).assert(413, "no room");
}

#[test]
fn a_request_that_kills_its_container_is_not_sent_to_the_restarted_one() {
    let site = Site::new();
    let ebb = odd_server(&site, "http1", &json!({}));
    let (client, url) = (Connection::new(), |path| ebb.url(&format!("odd/{path}")));
    for _ in 0..5 {
        client.send("GET", &url("close-at-next-request")).assert(200, "");
        client.send("GET", &url("next")).assert(200, "GET /next");
    }
    client.send("GET", &url("hog")).assert(502, "no valid answer");
    for _ in 0..22 {
        client.send("GET", &url("next")).assert(200, "GET /next");
    }
    let restarts = || site.list("pods")[0]["status"]["containerStatuses"][0]["restartCount"].take();
    until("the restart to show", || restarts() != 0);
    assert_eq!(restarts(), 1);
}

#[test]
fn a_stream_that_the_pod_refuses_is_sent_again_with_its_body() {
    let site = Site::new();
    let ebb = odd_server(&site, "http2", &json!({"ebb/protocol": "h2c"}));
    for _ in 0..4 {
        request("POST", &ebb.url("odd/"), &[], &"x".repeat(30_000)).assert(200, "30000");
    }
}

#[test]
fn a_sidecars_503_during_a_wake_holds_the_request_and_the_functions_own_does_not() {
    let site = Site::new();
    site.expose("odd", &sample(&[("ODD", "http1")]), &json!({}));
    let ebb = site.start(&[("EBB_GATEWAY_VIA_SERVICE", "true"), ("EBB_START_ASLEEP", "true")]);
    ebb.await_phase("odd", "asleep");
    request("POST", &ebb.url("odd/sidecar"), &[], "body").assert(200, "POST /sidecar HTTP/1.1 4");
    request("GET", &ebb.url("odd/busy"), &[], "").assert(503, "the application is busy");
    // A mesh takes a name that begins with `http` to mean HTTP/1.1.
    assert_eq!(site.list("services")[0]["spec"]["ports"][0]["name"], "function");
}

#[test]
fn a_browser_is_sent_to_the_functions_folder_and_other_clients_are_served() {
    let site = Site::new();
    let ebb = odd_server(&site, "http1", &json!({}));
    let (head, _) = curl(&["-H", "accept: text/html,*/*", &ebb.url("odd?a=b")]);
    assert!(head.contains(" 308 ") && head.contains("location: ./odd/?a=b"), "{head}");
    assert_eq!(
        curl(&["-L", "-H", "accept: text/html", &ebb.url("odd?a=b")]).1,
        "GET /?a=b HTTP/1.1 0"
    );
    assert_eq!(curl(&[&ebb.url("odd")]).1, "GET / HTTP/1.1 0");
}

#[test]
fn a_load_balancer_can_check_the_gateways_own_port_and_outlast_its_idle_time() {
    let site = Site::new();
    site.expose("web", &json!({}), &json!({}));
    let ebb = site.start(&[("EBB_GATEWAY_DOMAIN", "fn.test"), ("EBB_GATEWAY_IDLE_TIMEOUT", "1s")]);
    let check = |path: &str, host: &str| {
        request("GET", &format!("http://{}{path}", ebb.gateway), &[("host", host)], "")
    };
    for path in ["/healthz", "/readyz"] {
        assert_eq!(check(path, "10.0.0.1").status, 200);
        check(path, &format!("web--{}.fn.test", site.namespace)).assert(200, path);
    }
    let began = std::time::Instant::now();
    let reply = crate::harness::raw(&ebb.gateway, "GET /healthz HTTP/1.1\r\nhost: h\r\n\r\n");
    assert!(reply.contains("200 OK") && began.elapsed().as_secs() < 60, "it was not closed early");
}
