//! What leases in the cluster's API cost that API, beside as many of Kubernetes' own `Lease` objects.

use std::thread;
use std::time::{Duration, Instant, SystemTime};

use serde_json::json;

use crate::crowd::in_parallel;
use crate::harness::{Connection, Site, request, until};
use crate::report::{Target, compare};

const LEASES: u32 = 2_000;
const TERM: Duration = Duration::from_secs(60);
const CLIENTS: u32 = 20;
/// The first round is not counted.
const ROUNDS: u32 = 7;

pub(crate) fn run() {
    let site = Site::new();
    // As long as a UUID, and as random.
    let ids = Vec::from_iter((0..LEASES).map(|_| format!("{:032x}-job", fastrand::u128(..))));
    let ebb = site.start_with_leases(&[("EBB_LOG_LEVEL", "info"), ("EBB_LEASE_TERM", "60s")]);
    let url = |path: &str| format!("{}/v1/leases/{path}", ebb.api);
    let ours = measure(&ids, |connection, id, is_first| {
        let (method, path) =
            if is_first { ("PUT", id.to_owned()) } else { ("POST", format!("{id}/keepalive")) };
        until("a renewal", || connection.send(method, &url(&path)).status < 300);
    });
    assert_eq!(ebb.metric("ebb_leases "), u64::from(LEASES));
    drop(ebb);

    let lease = |id: &String| json!({"metadata": {"name": id}, "spec": {"holderIdentity": id, "leaseDurationSeconds": 60}});
    in_parallel(&ids, |id| _ = site.create("leases", &lease(id)));
    let theirs = measure(&ids, |_, id, _| {
        let now = humantime::format_rfc3339_micros(SystemTime::now()).to_string();
        site.patch("leases", id, &json!({"spec": {"renewTime": now}}));
    });
    let work =
        "2,000 leases of 60 s in the cluster's API, each renewed thrice a term: writes a second";
    compare(work, ours[0], "`Lease` objects", theirs[0], Target::AtMost(0.1));
    compare(
        "… KiB written a second",
        ours[1] / 1024.0,
        "`Lease` objects",
        theirs[1] / 1024.0,
        Target::AtMost(1.0),
    );
}

/// Returns the writes and the bytes that the cluster's etcd takes in each second, from whomever.
fn measure(ids: &[String], renew: impl Fn(&Connection, &str, bool) + Sync) -> [f64; 2] {
    let (began, period) = (Instant::now(), TERM / 3);
    let client = |first: u32| {
        let connection = Connection::new();
        for turn in (first..LEASES * ROUNDS).step_by(CLIENTS as usize) {
            thread::sleep((period * turn / LEASES).saturating_sub(began.elapsed()));
            renew(&connection, &ids[(turn % LEASES) as usize], turn < LEASES);
        }
    };
    let (before, since) = thread::scope(|scope| {
        (0..CLIENTS).for_each(|first| _ = scope.spawn(move || client(first)));
        thread::sleep(period + Duration::from_secs(1));
        (written(), Instant::now())
    });
    let after = written();
    [0, 1].map(|index| (after[index] - before[index]) / since.elapsed().as_secs_f64())
}

fn written() -> [f64; 2] {
    let metrics = request("GET", "http://127.0.0.1:2379/metrics", &[], "").body;
    ["etcd_mvcc_put_total ", "etcd_debugging_mvcc_total_put_size_in_bytes "].map(|name| {
        metrics.lines().find_map(|line| line.strip_prefix(name)).unwrap().parse().unwrap()
    })
}
