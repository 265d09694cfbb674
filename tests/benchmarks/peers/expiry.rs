//! How late leases end, when a thousand do each second.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Instant;

use futures_util::future::join;

use crate::etcd::Connection;
use crate::harness::{Ebb, Etcd};
use crate::leases::{creation, start};
use crate::load::{Client, Http, Until, block_on, drive, paced};
use crate::report::{Samples, Target, compare, state};

const EXPIRIES: usize = 10_000;
const TERM: u64 = 12;

pub(crate) fn run() {
    let (ours, theirs) = (Etcd::start(1), Etcd::start(1));
    let [ours, theirs] = [lateness(&ours, Some(&start(&ours))), lateness(&theirs, None)];
    compare(
        "Lateness of expiry at 1,000 a second: p99, ms",
        ours.quantile(0.99),
        "etcd",
        theirs.quantile(0.99),
        Target::AtMost(0.1),
    );
    state("… the least, ms", ours.quantile(0.0), Target::AtLeast(0.0));
}

/// Creates leases, and notes when each was asked for.
struct Creating<'a> {
    way: Way,
    asked: &'a RefCell<BTreeMap<usize, Instant>>,
}

enum Way {
    Ebb(Http),
    Etcd(Box<Connection>),
}

impl Client for Creating<'_> {
    async fn ask(&mut self, number: usize) {
        let id = number + 1;
        self.asked.borrow_mut().insert(id, Instant::now());
        match &mut self.way {
            Way::Ebb(ebb) => assert_eq!(ebb.send(&creation(id, TERM)).await, Some(201)),
            Way::Etcd(etcd) => {
                etcd.grant(id as i64, TERM as i64).await;
                etcd.attach(format!("/ebb/leases/client-{id}"), id as i64).await;
            }
        }
    }
}

/// From a term after the request until a watch on etcd shows the end, in milliseconds.
fn lateness(etcd: &Etcd, ebb: Option<&Ebb>) -> Samples {
    block_on(async {
        let (asked, mut clients) = (RefCell::default(), Vec::new());
        let mut watch = Connection::open(&etcd.urls()).await.watch("/ebb/leases").await;
        for _ in 0..64 {
            let way = match ebb {
                Some(ebb) => Way::Ebb(Http::connect(&ebb.api).await.unwrap()),
                None => Way::Etcd(Connection::open(&etcd.urls()).await.into()),
            };
            clients.push(Creating { way, asked: &asked });
        }
        let watching = async {
            let mut late = Vec::new();
            while late.len() < EXPIRIES {
                let events = watch.message().await.unwrap().unwrap().events;
                for event in
                    events.iter().filter(|it| it.deleted || it.entry.value.contains("ended"))
                {
                    let id = event.entry.key.rsplit('-').next().unwrap().parse().unwrap();
                    late.push((asked.borrow()[&id].elapsed().as_secs_f64() - TERM as f64) * 1e3);
                }
            }
            late.into_iter().collect()
        };
        let (round, late) =
            join(drive(paced(clients, 1000), Until::Count(EXPIRIES), &[]), watching).await;
        assert!(round.per_second > 950.0, "only {} were made a second", round.per_second);
        late
    })
}
