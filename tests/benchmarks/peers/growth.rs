//! What ten times as many functions, or leases, cost.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::harness::{Ebb, Etcd, Site, cluster, pause, sample, until};
use crate::leases::{creation, renewal, scatter, start};
use crate::load::{self, ROUND, ROUNDS, Until, longest_wait};
use crate::meter::Process;
use crate::report::{Samples, Target, compare, state};
use crate::{crowd, router};

const STALL: Target = Target::AtMost(50.0);

struct Costs {
    /// Of each start: how long it took, and how much of that was CPU time of ebb's.
    starts: Vec<[f64; 2]>,
    peak_mib: f64,
    call_micros: Samples,
}

fn report(what: &str, fewer: &str, [small, large]: [Costs; 2], mib_max: f64) {
    let (linear, flat) = (Target::AtMost(10.0), Target::AtMost(1.25));
    state(&format!("{what}: peak memory, MiB"), large.peak_mib, Target::AtMost(mib_max));
    compare("… against a tenth as many", large.peak_mib, fewer, small.peak_mib, linear);
    for (index, work) in ["… seconds to start", "… ebb's own CPU in that, s"].iter().enumerate()
    {
        let of = |costs: &Costs| Samples::from_iter(costs.starts.iter().map(|it| it[index]));
        compare(work, of(&large), fewer, of(&small), linear);
    }
    compare("… CPU of a call, µs", large.call_micros, fewer, small.call_micros, flat);
}

fn call_micros(ebb: &Ebb, clients: usize, call: impl Fn(usize) -> String) -> Samples {
    let round = |_| load::http(&ebb.api, clients, ROUND, &[Process(ebb.id())], &call).cpu_micros;
    (0..ROUNDS).map(round).collect()
}

pub(crate) fn functions() {
    let (site, spec) = (Site::new(), json!({"podspec": sample(&[])["podspec"]}));
    crowd::stop_controllers();
    let measure = |range: std::ops::Range<usize>| {
        let functions = crowd::add(
            &site,
            &Vec::from_iter(range.map(|it| Site::manifest(&format!("function-{it}"), &spec))),
        );
        let restart = || {
            let (ebb, seconds) = crowd::restart(&site, &functions[0]);
            ([seconds, Process(ebb.id()).cpu_seconds()], ebb)
        };
        let earlier = Vec::from_iter((1..ROUNDS).map(|_| restart().0));
        let (last, ebb) = restart();
        pause(5);
        let (calls, process) =
            (Vec::from_iter(functions.iter().map(router::call)), Process(ebb.id()));
        let call = |number| calls[scatter(number, calls.len())].clone();
        let costs = Costs {
            call_micros: call_micros(&ebb, 16, call),
            starts: [earlier, vec![last]].concat(),
            peak_mib: process.peak_mib(),
        };
        (costs, ebb)
    };
    let small = measure(0..1_000).0;
    let (large, ebb) = measure(1_000..10_000);
    report("10,000 functions", "1,000", [small, large], 64.0);

    // A server that has restarted has no history for a watch to go on from.
    let pages = |kind| ebb.metric(&format!(r#"verb="list",resource="{kind}",outcome="applied""#));
    let lists = ["functions", "services", "deployments", "horizontalpodautoscalers", "pods"]
        .map(|kind| (kind, pages(kind)));
    assert!(lists.iter().all(|&(_, before)| before > 0));
    ebb.signal("-STOP");
    site.create("configmaps", &json!({"metadata": {"name": "moves-the-version-on"}}));
    cluster(&["stop", "apiserver"]);
    cluster(&["start", "apiserver"]);
    pause(30);
    ebb.signal("-CONT");
    let probe = load::request("GET", "/readyz", "", "");
    let longest = longest_wait(&ebb.api, &probe, || {
        until("the relist", || lists.iter().all(|&(kind, before)| pages(kind) >= before * 2));
        pause(2);
    });
    state("… the longest wait of a request during a relist, ms", longest, STALL);
    state("… peak memory after it, MiB", Process(ebb.id()).peak_mib(), Target::AtMost(64.0));
    drop(ebb);
    std::process::exit(0);
}

pub(crate) fn leases() {
    let measure = |count| {
        let etcd = Etcd::start(1);
        let mut ebb = start(&etcd);
        load::http(&ebb.api, 256, Until::Count(count), &[], |id| creation(id, 3600));
        let (created, mut starts) = (Process(ebb.id()).peak_mib(), Vec::new());
        for _ in 0..ROUNDS {
            ebb.signal("-TERM");
            pause(1);
            let began = Instant::now();
            let next = start(&etcd);
            starts.push([began.elapsed().as_secs_f64(), Process(next.id()).cpu_seconds()]);
            ebb = next;
        }
        let call = |number| renewal(scatter(number, count));
        Costs {
            call_micros: call_micros(&ebb, 64, call),
            starts,
            peak_mib: Process(ebb.id()).peak_mib().max(created),
        }
    };
    report("1,000,000 leases", "100,000", [measure(100_000), measure(1_000_000)], 256.0);
    mass_expiry();
}

fn mass_expiry() {
    let etcd = Etcd::start(1);
    let (ebb, end) = (start(&etcd), Instant::now() + Duration::from_secs(100));
    let term = |id| if id == 0 { 3600 } else { (end - Instant::now()).as_secs() + 1 };
    load::http(&ebb.api, 256, Until::Count(1_000_001), &[], |id| creation(id, term(id)));
    assert_eq!(ebb.metric("ebb_leases "), 1_000_001, "some expired before the last was made");
    std::thread::sleep(end - Instant::now());
    let expiry = || {
        until("the expiry", || ebb.metric("ebb_leases ") == 1);
        Process(etcd.id()).await_rest();
    };
    state(
        "… the longest wait of a renewal while all expire within a second, ms",
        longest_wait(&ebb.api, &renewal(0), expiry),
        STALL,
    );
    state("… peak memory in that, MiB", Process(ebb.id()).peak_mib(), Target::AtMost(256.0));
    let records = etcd.control(&["get", "--prefix", "/ebb/leases/", "--command-timeout=2m"]);
    assert_eq!(records.matches(r#""state":"ended""#).count(), 1_000_000);
}
