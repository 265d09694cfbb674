//! `ebb-sim advise`, and `ebb-sim run` on traffic.
#![expect(clippy::unwrap_used, reason = "a test's helpers fail as it does")]

use std::process::{Command, Output};

use serde_json::Value;
use tempfile::TempDir;

const MANIFESTS: &str = "
kind: Deployment
metadata: {name: cron-v2}
spec:
  replicas: 2
  template:
    metadata: {labels: {app: cron}}
    spec: {containers: [{resources: {requests: {cpu: 500m, memory: 2Gi}}}]}
---
kind: Service
metadata: {name: cron}
spec: {selector: {app: cron}}
";

/// Over ten hours, `cron` is called every half hour, `busy` every 20 s, and a third workload once.
fn folder() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let every =
        |seconds, name| (0..=36_000).step_by(seconds).map(move |at| format!("{at},{name}\n"));
    let rows = String::from_iter(every(1_800, "cron.default.svc").chain(every(20, "busy")));
    std::fs::write(folder.path().join("t.csv"), format!("time,name\n{rows}9000,<i>once\n"))
        .unwrap();
    std::fs::write(folder.path().join("cron.yaml"), MANIFESTS).unwrap();
    folder
}

fn ebb_sim(folder: &TempDir, line: &str) -> Output {
    Command::new(env!("CARGO_BIN_EXE_ebb-sim"))
        .args(line.split(' '))
        .current_dir(folder)
        .output()
        .unwrap()
}

fn json(folder: &TempDir, line: &str) -> Value {
    let output = ebb_sim(folder, &format!("{line} -o json"));
    assert!(output.status.success(), "{output:?}");
    serde_json::from_slice(&output.stdout).unwrap()
}

fn workload<'a>(result: &'a Value, name: &str) -> &'a Value {
    result["workloads"].as_array().unwrap().iter().find(|it| it["name"] == name).unwrap()
}

#[track_caller]
fn assert_near(value: &Value, expected: f64) {
    assert!((value.as_f64().unwrap() / expected - 1.0).abs() < 0.002, "{value} is not {expected}");
}

#[test]
fn the_figures_are_those_that_can_be_worked_out_by_hand() {
    let advice = json(
        &folder(),
        "advise t.csv --idle 10M,auto -f cron.yaml --cpu-price 0.04 --memory-price 0.01",
    );
    let cron = workload(&advice, "cron.default.svc");
    let fixed = &cron["settings"]["10M"];
    // Each of two pods takes 2 s to start and 2 s to stop. The last request comes as the traffic ends.
    let pod_hours = 20.0 * 2.0 * 604.0 / 3600.0;
    assert_near(&fixed["podHours"], pod_hours);
    assert_near(&fixed["cost"], pod_hours * (0.5 * 0.04 + 2.0 * 0.01));
    assert_near(&cron["settings"]["never"]["cpuHours"], 10.0);
    let cold_starts =
        |of: &Value| ["10M", "auto", "never"].map(|it| of[it]["coldStarts"].as_u64().unwrap());
    assert_eq!([&cron["settings"], &advice["totals"]].map(cold_starts), [[21, 3, 0], [23, 5, 0]]);
    assert_eq!(
        (&fixed["shareWaited"], &cron["settings"]["auto"]["wakes"]),
        (&1.0.into(), &21.into())
    );
    let recommended =
        ["cron.default.svc", "busy", "<i>once"].map(|it| &workload(&advice, it)["recommended"]);
    assert_eq!(recommended, ["auto", "never", "10M"]);
}

#[test]
fn the_names_of_one_workload_are_counted_together_or_else_pointed_out() {
    let folder = folder();
    let names = ["cron", "cron.default", "cron.default.svc.cluster.local"].iter().cycle();
    let rows = names.zip(0..30).map(|(name, turn)| format!("{},{name}\n", turn * 300));
    let table = format!("time,name\n0,cron.other.svc\n{}", String::from_iter(rows));
    std::fs::write(folder.path().join("t.csv"), table).unwrap();
    let advice = json(&folder, "advise t.csv --idle 10m -f cron.yaml");
    let cron = workload(&advice, "cron");
    assert_eq!([&cron["requests"], &cron["settings"]["10m"]["coldStarts"]], [30, 1]);
    assert!(advice["notes"].to_string().contains("first part of their names: cron.other.svc"));
    let notes = json(&folder, "advise t.csv --idle 10m")["notes"].to_string();
    assert!(notes.contains("counted apart") && notes.contains("cron.default and cron"), "{notes}");
}

#[test]
fn the_table_is_printed_and_the_page_stands_alone() {
    let folder = folder();
    let output = ebb_sim(&folder, "advise t.csv --idle 10m,auto -f cron.yaml");
    insta::assert_snapshot!(String::from_utf8([output.stderr, output.stdout].concat()).unwrap());
    let page = std::fs::read_to_string(folder.path().join("advice.html")).unwrap();
    assert_eq!((page.matches("<svg").count(), page.matches("<circle").count()), (4, 4));
    assert!(
        page.contains("&lt;i&gt;once")
            && !["<i>once", "<script", "//", "NaN"].iter().any(|it| page.contains(it))
    );
}

#[test]
fn run_plays_traffic_with_every_check_and_agrees_with_advise() {
    let folder = folder();
    let (run, advice) =
        (json(&folder, "run t.csv --idle-timeout 10m"), json(&folder, "advise t.csv --idle 10m"));
    assert_eq!(
        (&workload(&run, "cron-default-svc")["wakes"], &run["broken"]),
        (&21.into(), &Value::Null)
    );
    assert_eq!(run["total"]["requests"], advice["requests"]);
    assert_near(&run["total"]["podHours"], advice["totals"]["10m"]["podHours"].as_f64().unwrap());
    assert!(!folder.path().join("advice.html").exists());
}

#[test]
fn a_mistake_exits_with_2_and_names_the_cause() {
    let folder = folder();
    for (line, words) in [
        ("advise absent.log", "cannot read absent.log"),
        ("advise t.csv --idle 10", "expected auto, or a duration"),
        ("advise t.csv --idle never", "besides `never`"),
        ("advise t.csv --idle-min 2h --idle-max 1h", "in that order"),
        ("advise t.csv --cpu-price 1", "a price needs a --manifest"),
        ("advise t.csv --ignore pth=/", "pth"),
        ("run t.csv cron.yaml", "either one scenario, or files of traffic"),
    ] {
        let output = ebb_sim(&folder, line);
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(2) && said.contains(words), "{line}: {said}");
    }
}
