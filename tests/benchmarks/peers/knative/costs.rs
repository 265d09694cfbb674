//! The CPU and the memory that each product takes for itself.

use std::time::Duration;

use super::scaler::{Scaler, Settings, names};
use super::{by_turns, report};
use crate::crowd::in_parallel;
use crate::harness::pause;
use crate::load::{self, Until};
use crate::report::Target;

const CLIENTS: usize = 32;
const ROUNDS: usize = 11;
const WORKLOADS: usize = 100;

pub(super) fn of_a_warm_request(scalers: &[Scaler]) {
    let names = names("warm", 1);
    for scaler in scalers {
        scaler.deploy(&names, &Settings::default());
        scaler.entrance(&names[0]).get("/small").assert(200, "ok");
    }
    let micros = by_turns(scalers, ROUNDS, |scaler, _| {
        let entrance = scaler.entrance(&names[0]);
        let request = format!("GET /small HTTP/1.1\r\nhost: {}\r\n\r\n", entrance.host);
        let until = Until::Time(Duration::from_secs(1));
        load::http(&entrance.address, CLIENTS, until, &scaler.proxies(), |_| request.clone())
            .cpu_micros
    });
    scalers.iter().for_each(Scaler::clear);
    report(
        "A warm request: CPU of all proxies on the way, µs",
        scalers,
        micros,
        Target::AtMost(0.25),
    );
}

/// The node has room for the pods of one product at a time.
pub(super) fn of_many_workloads(scalers: &[Scaler]) {
    let names = names("many", WORKLOADS);
    let measure = |scaler: &Scaler| {
        scaler.deploy(&names, &Settings::default());
        let memory = || scaler.processes().iter().map(|it| it.proportional_mib()).sum::<f64>();
        let asleep = memory();
        in_parallel(&names, |name| scaler.entrance(name).get("/small").assert(200, "ok"));
        pause(5);
        assert_eq!(scaler.pods().len(), WORKLOADS);
        let awake = memory();
        scaler.clear();
        (awake, asleep)
    };
    let (awake, asleep): (Vec<_>, Vec<_>) = scalers.iter().map(measure).unzip();
    let work = format!("Memory with {WORKLOADS} workloads awake, sidecars counted, MiB");
    report(&work, scalers, awake, Target::AtMost(0.1));
    report("… with all of them asleep", scalers, asleep, Target::None);
}
