//! Twice as many requests as the gateway has room for, beside clients who must not lose their leases.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use futures_util::future::{join, join_all};
use serde_json::json;

use crate::harness::{Connection, Ebb, Etcd, Load, Site, request, until};
use crate::load::{self, Http, block_on};
use crate::meter::Process;
use crate::report::{Samples, Target, compare, state};

pub(crate) const TOKEN: &str = "benchmark";
/// Under the open-file limit below, the gateway has room for a seventh as many connections.
const OPEN_FILES: usize = 19_000;
const CLIENTS: usize = OPEN_FILES / 7 * 2;
const SPAN: Duration = Duration::from_secs(120);

/// With an election and leases.
pub(crate) fn start(site: &Site, etcd: &Etcd) -> Ebb {
    let ebb = site.start(&[
        ("EBB_LEADER_ELECT", "true"),
        ("EBB_LEADER_LEASE", &format!("{}/ebb", site.namespace)),
        ("EBB_API_TOKEN", TOKEN),
        ("EBB_ETCD", &etcd.urls()),
        ("EBB_LOG_LEVEL", "info"),
        ("OPEN_FILES", &OPEN_FILES.to_string()),
    ]);
    until("the leases", || hold(&ebb, "probe", 1));
    ebb
}

pub(crate) fn hold(ebb: &Ebb, id: &str, seconds: u64) -> bool {
    let (url, terms) = (format!("{}/v1/leases/{id}", ebb.api), json!({"ttlSeconds": seconds}));
    Connection::new().send_as(TOKEN, "PUT", &url, &terms.to_string()).status / 100 == 2
}

pub(crate) fn renewing_clients(ebb: &Ebb) -> Load {
    assert!((0..4).all(|id| hold(ebb, &format!("steady-{id}"), 3)));
    let api = ebb.api.clone();
    Load::start(4, move |connection, id| {
        connection.send_as(TOKEN, "POST", &format!("{api}/v1/leases/steady-{id}/keepalive"), "")
    })
}

pub(crate) fn run() {
    let (site, etcd) = (Site::new(), Etcd::start(1));
    site.expose("web", &json!({}), &json!({}));
    let ebb = start(&site, &etcd);
    request("GET", &ebb.url("web/"), &[], "").assert(200, "");
    let renewals = renewing_clients(&ebb);

    let process = Process(ebb.id());
    let small = load::request("GET", &format!("/{}/web/small", site.namespace), "", "");
    let (began, answers) = (Instant::now(), RefCell::new(Vec::new()));
    let client = async |number: usize| {
        tokio::time::sleep(Duration::from_millis(number as u64 / 2)).await;
        while began.elapsed() < SPAN {
            let (mut sent, mut status) = (Instant::now(), Some(200));
            let mut connection = Http::connect(&ebb.gateway).await.unwrap();
            while status == Some(200) && began.elapsed() < SPAN {
                status = connection.send(&small).await;
                answers.borrow_mut().push((status, sent.elapsed().as_secs_f64() * 1e3));
                sent = Instant::now();
            }
            // That is what `Retry-After` asks for.
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    };
    let halfway = async {
        tokio::time::sleep(SPAN / 2).await;
        process.peak_mib()
    };
    let (_, halfway) = block_on(join(join_all((0..CLIENTS).map(client)), halfway));
    let answers = answers.take();
    let [served, refused] = [200, 503].map(|status| {
        Samples::from_iter(answers.iter().filter(|it| it.0 == Some(status)).map(|it| it.1))
    });
    state(
        &format!("{CLIENTS} busy clients, twice the gateway's room: requests served a second"),
        served.len() as f64 / SPAN.as_secs_f64(),
        Target::None,
    );
    state("… p99 of those, ms", served.quantile(0.99), Target::None);
    state(
        &format!("… p99 of {} refusals, ms", refused.len()),
        refused.quantile(0.99),
        Target::AtMost(1000.0),
    );
    let others = answers.len() - served.len() - refused.len();
    state("… requests with neither 200 nor 503", others as f64, Target::AtMost(0.0));
    compare("… peak memory, MiB", process.peak_mib(), "halfway", halfway, Target::AtMost(1.05));
    state("… renewals that failed", renewals.stop().1.len() as f64, Target::AtMost(0.0));
    state(
        "… losses of leadership",
        ebb.log_lines("no longer leads").len() as f64,
        Target::AtMost(0.0),
    );
}
