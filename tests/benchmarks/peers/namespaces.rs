//! Namespaces join and leave, three times over, while a function in another one is under load.

use std::time::Instant;

use serde_json::{Value, json};

use crate::harness::{Ebb, Load, Site, kube, pause, request, until};
use crate::meter::Process;
use crate::report::{Target, compare, state};

const COUNT: usize = 200;
const ROUNDS: usize = 3;

pub(crate) fn run() {
    let home = Site::new();
    home.expose("web", &json!({}), &json!({}));
    let previews = Vec::from_iter((0..COUNT).map(|_| preview(&home)));
    let ebb = home.start_with_services(&[
        ("KUBECONFIG", &std::env::var("KUBECONFIG").unwrap()),
        ("EBB_NAMESPACE_SELECTOR", &home.selector()),
        ("EBB_SERVICE_PORTS", "20000-29999"),
        ("EBB_START_ASLEEP", "true"),
        ("EBB_LOG_LEVEL", "info"),
    ]);
    let url = ebb.url("web/small");
    until("the function", || request("GET", &url, &[], "").status == 200);
    let requests = Load::start(4, move |connection, _| connection.send("GET", &url));
    pause(5);

    let process = Process(ebb.id());
    let gauges = || [open_watches(), process.descriptors(), process.resident_mib()];
    let before = gauges();
    let rounds = Vec::from_iter((1..=ROUNDS).map(|round| {
        let began = Instant::now();
        previews.iter().for_each(|site| site.join(&home));
        until("their Services to be managed", || count_managed(&ebb) == COUNT);
        let (took, with_all) = (began.elapsed().as_secs_f64(), gauges());
        previews.iter().for_each(Site::leave);
        pause(60);
        until("them to leave", || ebb.log_lines("has left").len() == COUNT * round);
        pause(5);
        (took, with_all, gauges())
    }));
    let (sent, failed) = requests.stop();

    let (took, with_all, after_one) = rounds[0];
    let (.., after_all) = rounds[ROUNDS - 1];
    state(
        &format!("{COUNT} namespaces join: until their Services are managed, s"),
        took,
        Target::None,
    );
    state(
        &format!("Failed requests to another namespace, of {sent}"),
        failed.len() as f64,
        Target::AtMost(0.0),
    );
    for (index, gauge) in ["open watches", "open files", "memory, MiB"].into_iter().enumerate() {
        state(&format!("With all joined: {gauge}"), with_all[index], Target::None);
        compare(
            &format!("After they have left: {gauge}"),
            after_one[index],
            "before",
            before[index],
            Target::AtMost(1.1),
        );
    }
    compare(
        &format!("After {ROUNDS} such rounds: memory, MiB"),
        after_all[2],
        "after one",
        after_one[2],
        Target::AtMost(1.1),
    );
}

/// It has a Function and a labelled Service, and no pod.
fn preview(home: &Site) -> Site {
    let site = home.neighbour();
    site.function("web", &json!({}));
    site.deployment("app", &json!({"replicas": 0}));
    site.service("app", &json!({}));
    site
}

fn count_managed(ebb: &Ebb) -> usize {
    let page = ebb.get("/v1/services?limit=1000").json();
    page["items"].as_array().unwrap().iter().filter(|it| it["phase"] == "off").count()
}

/// The API server's count of the watches of single namespaces.
fn open_watches() -> f64 {
    let metrics = kube().send("GET", "/metrics", &Value::Null).body;
    let is_counted = |line: &&str| {
        line.starts_with("apiserver_longrunning_requests{") && line.contains(r#"scope="namespace""#)
    };
    metrics
        .lines()
        .filter(is_counted)
        .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
        .sum()
}
