//! ebb against openYuanrong's function manager. Each side of each round has an etcd to itself.

use serde_json::json;

use crate::harness::{Etcd, Upstream, instance_key, pause, request, until};
use crate::load::{self, ROUNDS, Until};
use crate::meter::Process;
use crate::report::{Samples, Target, compare};

const CLIENTS: usize = 10_000;
const CALLERS: usize = 64;
const WORKS: [&str; 3] = [
    "10,000 clients are created",
    "Each renews, by a call",
    "Each renews through openYuanrong's frontend",
];

/// For each of the works, calls a second and KiB written to etcd. Then the peak memory.
struct Figures([[f64; 2]; 3], f64);

pub(crate) fn run() {
    if std::env::var_os("EBB_TEST_YUANRONG").is_none() {
        return eprintln!("SKIPPED the rows about openYuanrong: EBB_TEST_YUANRONG is not set");
    }
    let (ours, theirs): (Vec<_>, Vec<_>) = (0..ROUNDS).map(|_| (of_ebb(), of_manager())).unzip();
    let row = |name: &str, figure: &dyn Fn(&Figures) -> f64| {
        let [ours, theirs] = [&ours, &theirs].map(|it| Samples::from_iter(it.iter().map(figure)));
        compare(name, ours, "openYuanrong's manager", theirs, Target::None);
    };
    for (index, work) in WORKS.into_iter().enumerate() {
        row(&format!("{work}: a second"), &|it| it.0[index][0]);
        row("… KiB written to etcd", &|it| it.0[index][1]);
    }
    row("… peak memory, MiB", &|it| it.1);
}

fn of_ebb() -> Figures {
    let etcd = Etcd::start(1);
    let frontend = Upstream::frontend(&etcd, &[]);
    let ebb = etcd.ebb(&[("EBB_YUANRONG_FRONTEND", &frontend.url), ("EBB_LOG_LEVEL", "info")]);
    until("ebb", || ebb.post("/v1/call/NewLease", "first").body.contains("6030"));
    Figures(measure(&etcd, (&ebb.api, "/v1/call"), &frontend), Process(ebb.id()).peak_mib())
}

fn of_manager() -> Figures {
    let etcd = Etcd::start(1);
    let manager = Upstream::manager(&etcd, &[]);
    let record = json!({"instanceID": "m", "instanceStatus": {"code": 3}});
    etcd.put(&instance_key("0-system-faasmanager", "m"), &record);
    let frontend =
        Upstream::frontend(&etcd, &["--manager", manager.url.trim_start_matches("http://")]);
    Figures(measure(&etcd, (&manager.url, "/call"), &frontend), Process(manager.id()).peak_mib())
}

fn measure(etcd: &Etcd, (url, calls): (&str, &str), frontend: &Upstream) -> [[f64; 2]; 3] {
    let each_client = |url: &str, path: &str, body: fn(&str) -> String| {
        let before = kib_written(etcd);
        let request = |number| load::request("POST", path, "", &body(&format!("job-{number:08x}")));
        let round = load::http(url, CALLERS, Until::Count(CLIENTS), &[], request);
        until("the events to be consumed", || etcd.count("/sn/lease/") == 0);
        pause(1);
        [round.per_second, kib_written(etcd) - before]
    };
    [
        each_client(url, &format!("{calls}/NewLease"), str::to_owned),
        each_client(url, &format!("{calls}/KeepAlive"), str::to_owned),
        each_client(&frontend.url, "/client/v1/lease/keepalive", Upstream::lease_request),
    ]
}

/// The keys and values of all puts, as etcd counts them.
fn kib_written(etcd: &Etcd) -> f64 {
    let metrics = request("GET", &format!("{}/metrics", etcd.urls()), &[], "").body;
    let line = metrics
        .lines()
        .find_map(|it| it.strip_prefix("etcd_debugging_mvcc_total_put_size_in_bytes "));
    line.unwrap().parse::<f64>().unwrap() / 1024.0
}
