//! Half an hour of functions and leases that come and go, with faults.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::harness::{Etcd, Load, Site, cluster, kube, pause, request, until};
use crate::meter::Process;
use crate::overload::{hold, renewing_clients, start};
use crate::report::{Samples, Target, compare, state};

const SPAN: Duration = Duration::from_secs(30 * 60);

pub(crate) fn run() {
    let (site, mut etcd) = (Site::new(), Etcd::start(1));
    site.expose("web", &json!({}), &json!({}));
    let ebb = start(&site, &etcd);
    let (url, process, renewals) = (ebb.url("web/"), Process(ebb.id()), renewing_clients(&ebb));
    let requests = Load::start(2, move |_, _| request("GET", &url, &[], ""));
    let (began, mut readings, mut woken) = (Instant::now(), Vec::new(), 0);
    for round in (1..).take_while(|_| began.elapsed() < SPAN) {
        // The record of an ended lease is kept for an hour, so their ids go round.
        let (name, lease) = (format!("f{round}"), format!("lease-{}", round % 10));
        until("a lease", || hold(&ebb, &lease, 15));
        site.expose(&name, &json!({"idletimeout": 1}), &json!({}));
        site.patch("functions", &name, &json!({"metadata": {"labels": {"ebb/lease": lease}}}));
        woken += u32::from(request("GET", &ebb.url(&name), &[], "").status == 200);
        pause(3);
        match round % 60 {
            15 => {
                cluster(&["stop", "apiserver"]);
                cluster(&["start", "apiserver"]);
                until("the API server", || {
                    kube().send("GET", &site.path("functions", ""), &().into()).status == 200
                });
            }
            30 => {
                etcd.kill(0);
                pause(5);
                etcd.revive(0);
            }
            45 => {
                ebb.signal("-STOP");
                pause(12);
                ebb.signal("-CONT");
            }
            _ => {}
        }
        readings.push((began.elapsed(), process.resident_mib(), process.descriptors()));
    }
    let during = |minutes: std::ops::Range<u64>| {
        let readings =
            readings.iter().filter(move |(at, ..)| minutes.contains(&(at.as_secs() / 60)));
        (
            readings.clone().map(|it| it.1).collect::<Samples>(),
            readings.map(|it| it.2).collect::<Samples>(),
        )
    };
    let (early, late) = (during(5..10), during(25..31));
    let work =
        format!("A soak of 30 minutes and {} functions: memory at its end, MiB", readings.len());
    compare(&work, late.0, "minutes 5 to 10", early.0, Target::AtMost(1.05));
    compare("… file descriptors", late.1, "minutes 5 to 10", early.1, Target::AtMost(1.05));
    state("… functions that answered their one request", f64::from(woken), Target::None);
    pause(30);
    let left = site.list("functions").len() - 1;
    state("… functions that outlived their leases", left as f64, Target::AtMost(0.0));
    state(
        "… requests to an awake function that failed",
        requests.stop().1.len() as f64,
        Target::AtMost(0.0),
    );
    let lost = renewals.stop().1.iter().filter(|reply| reply.status == 404).count();
    state("… renewals that found their lease gone", lost as f64, Target::AtMost(0.0));
}
