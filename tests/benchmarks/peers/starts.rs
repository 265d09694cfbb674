//! What ebb takes off a pod's start.

use std::thread;
use std::time::Duration;

use serde_json::json;

use crate::harness::{Ebb, Site, request, sample, until};
use crate::meter::millis;
use crate::report::{Target, columns, compare};

const ROUNDS: usize = 7;

pub(crate) fn run() {
    slow_probe();
    token();
}

/// The probe has Kubernetes' default period of 10 s.
fn slow_probe() {
    let site = Site::new();
    let mut container = sample(&[("LISTEN_AFTER_MS", "2000")])["podspec"]["containers"][0].take();
    container["ports"][0]["name"] = "web".into();
    container["readinessProbe"] = json!({"httpGet": {"path": "/small", "port": 8080}});
    let template = json!({"spec": {"containers": [container]}});
    site.deployment("plain", &json!({"replicas": 0, "template": template}));
    site.deployment("web", &json!({"template": template}));
    site.service("web", &json!({}));
    let ebb = site.start_with_services(&[("EBB_LOG_LEVEL", "info")]);
    let round = |_| {
        ebb.await_service(&site, "web", "asleep");
        until("the pods to go", || site.pods().is_empty());
        let url = format!("http://{}/small", site.host("web"));
        let woken = millis(|| request("GET", &url, &[], "").assert(200, ""));
        let scale =
            |count| site.patch("deployments", "plain", &json!({"spec": {"replicas": count}}));
        let plain = millis(|| {
            scale(1);
            site.await_field("deployments", "plain", "/status/readyReplicas", &1.into());
        });
        scale(0);
        [woken, plain]
    };
    let [woken, plain] = columns(&Vec::from_iter((0..ROUNDS).map(round)));
    let work = "Cold start, with a 10 s readiness probe and listening after 2 s, ms";
    compare(work, woken, "A plain scale-up, until ready", plain, Target::AtMost(0.4));
}

fn token() {
    let site = Site::new();
    for (name, mounts) in [("without", false), ("with", true)] {
        let spec = json!({"idletimeout": 1, "podspec": {"automountServiceAccountToken": mounts}});
        site.expose(name, &spec, &json!({}));
    }
    let ebb = site.start(&[("EBB_LOG_LEVEL", "info"), ("EBB_START_ASLEEP", "true")]);
    let mut random = fastrand::Rng::with_seed(1);
    let mut wake = |name| {
        await_sleep(&site, &ebb, name);
        // The kubelet looks at its containers once a second.
        thread::sleep(Duration::from_millis(random.u64(..1000)));
        millis(|| request("GET", &ebb.url(name), &[], "").assert(200, ""))
    };
    let rounds = Vec::from_iter((0..ROUNDS * 2).map(|_| [wake("without"), wake("with")]));
    let [without, with] = columns(&rounds);
    let work = "Cold start with no service account token, ms";
    compare(work, without, "With one", with, Target::None);
}

fn await_sleep(site: &Site, ebb: &Ebb, name: &str) {
    ebb.await_phase(name, "asleep");
    until("the pods to go", || site.pods().is_empty());
}
