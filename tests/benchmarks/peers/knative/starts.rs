//! How long a request waits for the first pod, and how soon the further pods are asked for.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use serde_json::json;

use super::scaler::{Scaler, Settings, names};
use super::{by_turns, report};
use crate::harness::{PATIENCE, pause};
use crate::meter::millis;
use crate::report::{Samples, Target};

const STEP: u32 = 200;
const STEP_PODS: u32 = 5;

pub(super) fn cold(scalers: &[Scaler]) {
    let waits = wakes(scalers, &names("cold", 20), &Settings::default());
    let p99s = Vec::from_iter(waits.iter().map(|it| it.quantile(0.99)));
    report("Cold start, with no probe, ms", scalers, waits, Target::AtMost(0.8));
    report("… p99, ms", scalers, p99s, Target::AtMost(0.8));
}

/// The probe names no period. Kubernetes then takes 10 s, and Knative probes as fast as it can.
pub(super) fn with_slow_probe(scalers: &[Scaler]) {
    let container = json!({
        "env": [{"name": "LISTEN_AFTER_MS", "value": "2000"}],
        "readinessProbe": {"httpGet": {"path": "/small", "port": 8080}},
    });
    let waits = wakes(scalers, &names("probed", 5), &Settings { container, ..Settings::default() });
    let work = "Cold start, with a 10 s readiness probe and listening after 2 s, ms";
    report(work, scalers, waits, Target::AtMost(1.0));
}

pub(super) fn step(scalers: &[Scaler]) {
    let names = names("step", 3);
    let settings =
        Settings { concurrency: STEP / STEP_PODS, max_replicas: STEP_PODS, ..Settings::default() };
    scalers.iter().for_each(|scaler| scaler.deploy(&names, &settings));
    let times = by_turns(scalers, names.len(), |scaler, round| {
        pause(2);
        time_step(scaler, &names[round])
    });
    scalers.iter().for_each(Scaler::clear);
    let work =
        format!("A step from 0 to {STEP} requests: until all {STEP_PODS} pods are asked for, ms");
    report(&work, scalers, times, Target::AtMost(0.25));
}

/// Each workload is woken once.
fn wakes(scalers: &[Scaler], names: &[String], settings: &Settings) -> Vec<Samples> {
    scalers.iter().for_each(|scaler| scaler.deploy(names, settings));
    let mut random = fastrand::Rng::with_seed(1);
    let waits = by_turns(scalers, names.len(), |scaler, round| {
        let entrance = scaler.entrance(&names[round]);
        // The kubelet looks at its containers once a second, and the peers have clocks of their own.
        thread::sleep(Duration::from_millis(random.u64(200..1200)));
        assert_eq!(scaler.replicas(&names[round]), 0, "{} has woken it", scaler.product.name());
        millis(|| entrance.get("/small").assert(200, "ok"))
    });
    scalers.iter().for_each(Scaler::clear);
    waits
}

fn time_step(scaler: &Scaler, name: &str) -> f64 {
    let (entrance, is_over) = (scaler.entrance(name), AtomicBool::new(false));
    let began = std::time::Instant::now();
    let goes_on = || !is_over.load(Relaxed) && began.elapsed() < PATIENCE;
    thread::scope(|scope| {
        for _ in 0..STEP {
            scope.spawn(|| {
                while goes_on() {
                    entrance.get("/slow?2000").assert(200, "");
                }
            });
        }
        while scaler.replicas(name) < STEP_PODS.into() {
            assert!(goes_on(), "{} has not scaled out", scaler.product.name());
            thread::sleep(Duration::from_millis(10));
        }
        is_over.store(true, Relaxed);
        began.elapsed().as_secs_f64() * 1e3
    })
}
