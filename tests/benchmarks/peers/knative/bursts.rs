//! The same uneven load on each product: what its pods cost, and how long its requests take.

use std::thread;
use std::time::{Duration, Instant};

use serde_json::json;

use super::report;
use super::scaler::{Scaler, Settings, names};
use crate::meter::millis;
use crate::report::{Samples, Target};

/// Each burst brings 100 requests a second for ten seconds. Between them there are two a second.
const BURSTS_AT: [u64; 3] = [5, 50, 140];
const LOAD_SECONDS: u64 = 160;
/// The products run side by side, this far apart, so that they start their pods by turns.
const OFFSET: Duration = Duration::from_secs(15);

struct Outcome {
    /// In milliseconds, of the requests that have succeeded.
    latencies: Samples,
    failures: f64,
    pod_seconds: f64,
    /// The part of those in which the pod was not terminating.
    live_pod_seconds: f64,
}

pub(super) fn run(scalers: &[Scaler]) {
    let names = names("bursts", 1);
    // Knative would wait five minutes for a program that ignores SIGTERM.
    let variables = [("WORKERS", "12"), ("EXIT_AFTER_TERM_MS", "1000")];
    let container =
        json!({"env": variables.map(|(name, value)| json!({"name": name, "value": value}))});
    let settings = Settings { concurrency: 10, max_replicas: 8, stays_awake: false, container };
    scalers.iter().for_each(|scaler| scaler.deploy(&names, &settings));
    let name = &names[0];
    let outcomes: Vec<_> = thread::scope(|scope| {
        let start = |scaler| {
            let running = scope.spawn(move || measure(scaler, name));
            thread::sleep(OFFSET);
            running
        };
        Vec::from_iter(scalers.iter().map(start)).into_iter().map(|it| it.join().unwrap()).collect()
    });
    scalers.iter().for_each(Scaler::clear);
    let row = |work, figure: fn(&Outcome) -> f64, target| {
        report(work, scalers, outcomes.iter().map(figure), target)
    };
    row(
        "Three bursts, from no pod to no pod: pod-seconds",
        |it| it.pod_seconds,
        Target::AtMost(1.0),
    );
    row("… without the terminating pods", |it| it.live_pod_seconds, Target::None);
    row(
        "… p99 of requests that take 500 ms, ms",
        |it| it.latencies.quantile(0.99),
        Target::AtMost(1.0),
    );
    row("… failed requests", |it| it.failures, Target::None);
}

fn measure(scaler: &Scaler, name: &str) -> Outcome {
    thread::scope(|scope| {
        let load = scope.spawn(|| send_load(scaler, name));
        let (mut pod_seconds, mut live_pod_seconds) = (0.0, 0.0);
        loop {
            let began = Instant::now();
            let pods = scaler.pods();
            if pods.is_empty() && load.is_finished() {
                break;
            }
            thread::sleep(Duration::from_millis(500));
            let live = pods.iter().filter(|pod| pod["metadata"]["deletionTimestamp"].is_null());
            pod_seconds += pods.len() as f64 * began.elapsed().as_secs_f64();
            live_pod_seconds += live.count() as f64 * began.elapsed().as_secs_f64();
        }
        let replies = load.join().unwrap();
        let latencies = Samples::from_iter(replies.iter().copied().flatten());
        let failures = (replies.len() - latencies.len()) as f64;
        Outcome { latencies, failures, pod_seconds, live_pod_seconds }
    })
}

/// A request leaves at its time, whether or not the earlier ones have been answered.
fn send_load(scaler: &Scaler, name: &str) -> Vec<Option<f64>> {
    let (entrance, began) = (scaler.entrance(name), Instant::now());
    let is_due = |&millis: &u64| {
        millis % 500 == 0 || BURSTS_AT.iter().any(|&at| (at..at + 10).contains(&(millis / 1000)))
    };
    thread::scope(|scope| {
        let send = |due| {
            thread::sleep(Duration::from_millis(due).saturating_sub(began.elapsed()));
            scope.spawn(|| {
                let mut status = 0;
                let took = millis(|| status = entrance.get("/slow?500").status);
                (status == 200).then_some(took)
            })
        };
        let sent = Vec::from_iter((0..LOAD_SECONDS * 1000).step_by(10).filter(is_due).map(send));
        sent.into_iter().map(|it| it.join().unwrap()).collect()
    })
}
