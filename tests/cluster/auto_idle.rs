//! `ebb/idle: auto`, with a caller that has a regular period.

use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::harness::{Shell, Site, request, until};

const PERIOD: Duration = Duration::from_secs(35);
const WORKLOADS: [&str; 2] = ["timer", "web"];

/// The function has a leader and a follower, and the Deployment a lone process. Other tests would slow their pods.
#[test]
fn a_regular_caller_finds_a_pod_that_has_slept_in_between_even_after_the_leader_is_killed() {
    let site = Site::alone();
    let auto = json!({"ebb/idle": "auto", "ebb/idle-min": "2s", "ebb/idle-max": "1m"});
    site.expose("timer", &json!({"idletimeout": 5}), &auto);
    site.deployment("web", &json!({}));
    site.service("web", &json!({"metadata": {"annotations": auto}}));
    let [leader, follower] = site.start_two_replicas();
    let alone = [("EBB_NO_FUNCTIONS", "true"), ("EBB_SERVICE_PORTS", "29000-29009")];
    let lone = site.start_with_services(&alone);
    lone.await_service(&site, "web", "serving");
    let urls = [follower.url("timer/"), format!("http://{}/", site.host("web"))];
    let began = Instant::now();
    let wait_for_turn =
        |turn| sleep((began + PERIOD * turn).saturating_duration_since(Instant::now()));
    let call = || urls.iter().for_each(|url| request("GET", url, &[], "").assert(200, ""));
    for turn in 0..3 {
        wait_for_turn(turn);
        call();
    }

    let (mut doomed, mut successor) = (Some((leader, lone)), None);
    for turn in 3..6 {
        until("both to sleep", || WORKLOADS.iter().all(|it| site.pods_of(it).is_empty()));
        assert!(Instant::now() < began + PERIOD * turn, "they have not slept before turn {turn}");
        if turn == 4 {
            drop(doomed.take());
            successor = Some(site.start_with_services(&alone));
        }
        wait_for_turn(turn);
        let is_ready = |pod: &Value| pod["status"]["containerStatuses"][0]["ready"] == true;
        assert_eq!(
            WORKLOADS.map(|it| site.pods_of(it).iter().any(is_ready)),
            [true; 2],
            "turn {turn}"
        );
        call();
    }

    let successor = successor.unwrap();
    for ebb in [&follower, &successor] {
        assert!(ebb.metric("ebb_asleep_seconds_total") > 0 && ebb.metric("ebb_waits_total") == 0);
    }
    site.await_event("Waking", "because ebb/idle: auto expects a use soon");
    Shell(&site, &successor).run("why web", 0, "after the last, as in 100% of its recent gaps");
    site.patch("services", "web", &json!({"metadata": {"labels": null}}));
    site.await_field("deployments", "web", "/metadata/annotations/ebb~1history", &Value::Null);
}
