//! What kubectl shows of a function's sleeps and wakes.

use std::process::Command;

use serde_json::json;

use crate::harness::{Site, crd_is_ebbs, output_of, request};

#[test]
fn kubectl_shows_the_phase_the_replicas_and_the_url_and_an_event_for_each_sleep_and_wake() {
    assert!(crd_is_ebbs(), "only ebb's CRD has a phase; pass --skip phases");
    let site = Site::new();
    let ebb = site.start(&[]);
    site.expose("web", &json!({"idletimeout": 2}), &json!({}));
    let shows = |phase: &str, replicas: &str| {
        site.await_field("functions", "web", "/status/phase", &phase.into());
        let table =
            output_of(Command::new("kubectl").args(["get", "functions", "-n", &site.namespace]));
        let cells = Vec::from_iter(table.split_whitespace());
        assert_eq!(cells[4..7], ["PHASE", "REPLICAS", "URL"]);
        assert_eq!(cells[12..15], [phase, replicas, &ebb.url("web/")]);
    };
    shows("Asleep", "0");
    site.await_event("Sleeping", "Scaled to 0, because nothing has used it for 2s");
    std::thread::scope(|scope| {
        scope.spawn(|| request("GET", &ebb.url("web/slow?5000"), &[], "").assert(200, ""));
        shows("Serving", "1");
    });
    site.await_event("Waking", "Scaled to 1, because a request is waiting for it");
}
