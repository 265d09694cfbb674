//! ebb's leases against etcd's own. Each side has an etcd to itself, with the same settings and disk.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use futures_util::future::join;

use crate::etcd::{Connection, KeepAlive};
use crate::harness::{Ebb, Etcd};
use crate::load::{
    self, Client, Http, ROUND, ROUNDS, Round, Until, block_on, drive, of_each, request,
};
use crate::meter::Process;
use crate::report::{Samples, Target, compare, state};

const CLIENTS: usize = 256;
const LEASES: usize = 100_000;
const EXPIRIES: usize = 10_000;
const SHORT_TERM: u64 = 12;

pub(crate) fn start(etcd: &Etcd) -> Ebb {
    let ebb = etcd.ebb(&[("EBB_SILENCE_GRACE", "0s")]);
    ebb.await_ready();
    ebb
}

pub(crate) fn creation(id: usize, seconds: u64) -> String {
    request(
        "PUT",
        &format!("/v1/leases/client-{id}"),
        "",
        &format!(r#"{{"ttlSeconds":{seconds}}}"#),
    )
}

pub(crate) fn renewal(id: usize) -> String {
    request("POST", &format!("/v1/leases/client-{id}/keepalive"), "", "")
}

/// Each once, in no order that a cache would like.
pub(crate) fn scatter(number: usize, count: usize) -> usize {
    number * 7919 % count
}

struct Granting(Connection, usize);

impl Client for Granting {
    async fn ask(&mut self, number: usize) {
        self.0.grant((self.1 + number + 1) as i64, 3600).await;
    }
}

impl Client for KeepAlive {
    async fn ask(&mut self, number: usize) {
        self.renew(scatter(number, LEASES) as i64 + 1).await;
    }
}

pub(crate) fn run() {
    let (ours, theirs) = (Etcd::start(1), Etcd::start(1));
    let ebb = start(&ours);
    let (both, alone) = ([Process(ebb.id()), Process(ours.id())], [Process(theirs.id())]);
    let connections = || (0..CLIENTS).map(|_| Connection::new(&theirs.urls()));

    let share = LEASES / ROUNDS;
    let create = |round| {
        let (first, until) = (round * share, Until::Count(share));
        let ours =
            load::http(&ebb.api, CLIENTS, until, &both, |number| creation(first + number, 3600));
        (
            ours,
            block_on(drive(connections().map(|it| Granting(it, first)).collect(), until, &alone)),
        )
    };
    report(
        "Lease creations, 256 clients",
        "`LeaseGrant`",
        create,
        [Target::AtLeast(3.0), Target::None],
    );

    let renew = |_| {
        let ours =
            load::http(&ebb.api, CLIENTS, ROUND, &both, |number| renewal(scatter(number, LEASES)));
        let theirs = block_on(async {
            let mut streams = Vec::new();
            for mut connection in connections() {
                streams.push(connection.keep_alive(1).await);
            }
            drive(streams, ROUND, &alone).await
        });
        (ours, theirs)
    };
    report(
        "Renewals over 100,000 leases",
        "`LeaseKeepAlive`",
        renew,
        [Target::None, Target::AtMost(0.5)],
    );

    let [ours, theirs] = [lateness(&ours, Some(&ebb)), lateness(&theirs, None)];
    compare(
        "Lateness of expiry at 1,000 a second: p99, ms",
        ours.quantile(0.99),
        "etcd",
        theirs.quantile(0.99),
        Target::AtMost(0.1),
    );
    state("… the least, ms", ours.quantile(0.0), Target::AtLeast(0.0));
}

fn report(
    work: &str,
    peer: &str,
    round: impl Fn(usize) -> (Round, Round),
    [rate, cpu]: [Target; 2],
) {
    let (ours, theirs): (Vec<_>, Vec<_>) = (0..ROUNDS).map(round).unzip();
    let row = |work: &str, figure: fn(&Round) -> f64, target| {
        compare(work, of_each(&ours, figure), peer, of_each(&theirs, figure), target)
    };
    row(&format!("{work}: a second"), |it| it.per_second, rate);
    row("… CPU of each, with etcd's, µs", |it| it.cpu_micros, cpu);
}

/// Creates a lease each millisecond, and notes when it was asked for.
struct Paced<'a> {
    way: Result<Http, Connection>,
    began: Instant,
    asked: &'a RefCell<BTreeMap<usize, Instant>>,
}

impl Client for Paced<'_> {
    async fn ask(&mut self, number: usize) {
        tokio::time::sleep_until((self.began + Duration::from_millis(number as u64)).into()).await;
        let id = LEASES + 1 + number;
        self.asked.borrow_mut().insert(id, Instant::now());
        match &mut self.way {
            Ok(ebb) => assert_eq!(ebb.send(&creation(id, SHORT_TERM)).await, Some(201)),
            Err(etcd) => {
                etcd.grant(id as i64, SHORT_TERM as i64).await;
                etcd.attach(format!("/ebb/leases/client-{id}"), id as i64).await;
            }
        }
    }
}

/// From a term after the request until a watch on etcd shows the end, in milliseconds.
fn lateness(etcd: &Etcd, ebb: Option<&Ebb>) -> Samples {
    block_on(async {
        let (asked, mut clients) = (RefCell::default(), Vec::new());
        let mut watch = Connection::new(&etcd.urls()).watch("/ebb/leases").await;
        let began = Instant::now() + Duration::from_millis(200);
        for _ in 0..64 {
            let way = match ebb {
                Some(ebb) => Ok(Http::connect(&ebb.api).await.unwrap()),
                None => Err(Connection::new(&etcd.urls())),
            };
            clients.push(Paced { way, began, asked: &asked });
        }
        let watching = async {
            let mut late = Vec::new();
            while late.len() < EXPIRIES {
                let events = watch.message().await.unwrap().unwrap().events;
                for event in
                    events.iter().filter(|it| it.deleted || it.entry.value.contains("ended"))
                {
                    let id = event.entry.key.rsplit('-').next().unwrap().parse().unwrap();
                    late.push(
                        (asked.borrow()[&id].elapsed().as_secs_f64() - SHORT_TERM as f64) * 1e3,
                    );
                }
            }
            late.into_iter().collect()
        };
        join(drive(clients, Until::Count(EXPIRIES), &[]), watching).await.1
    })
}
