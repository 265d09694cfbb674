//! Requests that ebb answers itself: those that a rule ignores, and those that get the waiting page.

use serde_json::json;

use crate::harness::{Browser, Shell, Site, container, pause, raw, request, sample, until};

fn get(address: &str, path: &str, header: &str) -> String {
    raw(
        address,
        &format!("GET {path} HTTP/1.1\r\nhost: x\r\nconnection: close\r\n{header}\r\n\r\n"),
    )
}

#[track_caller]
fn assert_has(response: &str, parts: &[&str]) {
    assert!(parts.iter().all(|it| response.contains(it)), "{parts:?} in {response}");
}

#[test]
fn ignored_requests_wake_nothing_and_why_suggests_the_rule_for_a_monitor() {
    let site = Site::new();
    site.deployment("app", &json!({}));
    let annotations = json!({"ebb/idle": "3s", "ebb/ignore": "path=/metrics status=204"});
    site.service("app", &json!({"metadata": {"annotations": annotations}}));
    let ebb = site.start_with_services(&[("EBB_PROXY_LAG", "1s")]);
    ebb.await_service(&site, "app", "asleep");
    let app = format!("{}:80", site.host("app"));
    assert_has(&get(&app, "/metrics?x=1", "accept: */*"), &["204", "ebb-state: asleep"]);
    assert_has(&get(&app, "/", "user-agent: kube-probe/1.34"), &["200 OK", "ebb-state: asleep"]);
    assert_eq!(site.get("deployments", "app")["spec"]["replicas"], 0);

    let poll = || {
        pause(1);
        get(&app, "/up?key=secret", "user-agent: Pingdom/2.0")
    };
    (0..6).for_each(|_| assert_has(&poll(), &["200 OK", "/up"]));
    let rule = "path=/up agent=Pingdom*";
    let why = Shell(&site, &ebb).run("why service/app", 0, rule);
    assert!(why.contains("Woken by:") && !why.contains("secret"), "{why}");
    site.patch("services", "app", &json!({"metadata": {"annotations": {"ebb/ignore": rule}}}));
    until("it to sleep under the monitor", || {
        let response = poll();
        assert_has(&response, &["200 OK"]);
        response.contains("ebb-state: asleep")
    });
}

#[test]
fn a_function_ignores_only_what_it_asks_to_and_checks_its_token_first() {
    let site = Site::new();
    let guarded = json!({"ebb/ignore": "path=/healthz", "ebb/token-sha256": "0".repeat(64)});
    site.expose("guarded", &json!({}), &guarded);
    site.expose("open", &json!({}), &json!({"ebb/ignore": "path=/healthz"}));
    let ebb = site.start(&[("EBB_START_ASLEEP", "true")]);
    ebb.await_all(&["guarded", "open"], "asleep");
    assert_eq!(request("GET", &ebb.url("guarded/healthz"), &[], "").status, 401);
    assert_eq!(request("GET", &ebb.url("open/healthz"), &[], "").status, 200);
    assert_eq!(ebb.report("open")["phase"], "asleep");
    let probe = [("user-agent", "kube-probe/1.34")];
    request("GET", &ebb.url("open/"), &probe, "").assert(200, "kube-probe");
    request("GET", &ebb.url("open/healthz"), &[], "").assert(200, "GET /healthz");
}

#[test]
fn a_browser_without_scripts_sees_the_waiting_page_and_then_the_address_that_it_asked_for() {
    let site = Site::new();
    let page = json!({"ebb/waiting-page": "true"});
    site.expose("slow", &sample(&[("LISTEN_AFTER_MS", "8000")]), &page);
    site.expose("broken", &container(8080, &json!({"command": ["false"]})), &page);
    let ebb = site.start(&[("EBB_START_ASLEEP", "true")]);
    ebb.await_all(&["slow", "broken"], "asleep");
    let url = ebb.url("slow/orders?page=2");
    let browser = Browser::open(&url);
    browser.await_title("Starting slow");
    let visit = |name: &str| {
        get(&ebb.gateway, &format!("/{}/{name}/", site.namespace), "accept: text/html")
    };
    let response = visit("slow");
    assert_has(&response, &["503", "retry-after: 1", "cache-control: no-store", "viewport"]);
    assert!(!response.contains("<script") && !response.contains("http://"), "{response}");
    request("GET", &ebb.url("slow/"), &[], "").assert(200, "GET / ");
    // A page without a title goes by its address.
    assert_eq!(browser.await_title("orders?page=2"), url);

    until("the page to say that the start has failed", || {
        let response = visit("broken");
        assert!(!response.contains("exit") && !response.contains("container"), "{response}");
        response.contains("broken could not start")
    });
}

#[test]
fn an_operators_own_waiting_page_is_filled_in() {
    let (site, page) = (Site::new(), tempfile::NamedTempFile::new().unwrap());
    std::fs::write(&page, "<h1>Acme wakes {{name}}</h1>").unwrap();
    site.expose(
        "slow",
        &sample(&[("LISTEN_AFTER_MS", "60000")]),
        &json!({"ebb/waiting-page": "true"}),
    );
    let ebb = site.start(&[("EBB_WAITING_PAGE", page.path().to_str().unwrap())]);
    until("the function", || !ebb.report("slow")["phase"].is_null());
    request("GET", &ebb.url("slow/"), &[("accept", "text/html")], "")
        .assert(503, "<h1>Acme wakes slow</h1>");
}
