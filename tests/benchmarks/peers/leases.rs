//! ebb's leases against etcd's own. Each side has an etcd to itself, with the same settings and disk.

use futures_util::future::join_all;

use crate::etcd::{Connection, KeepAlive};
use crate::harness::{Ebb, Etcd};
use crate::load::{
    self, Client, ROUND, ROUNDS, Round, Until, block_on, drive, of_each, paced, request,
};
use crate::meter::Process;
use crate::report::{Target, compare};

const CLIENTS: usize = 256;
const LEASES: usize = 100_000;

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

struct Granting {
    connection: Connection,
    first: usize,
    seconds: i64,
}

impl Client for Granting {
    async fn ask(&mut self, number: usize) {
        self.connection.grant((self.first + number + 1) as i64, self.seconds).await;
    }
}

impl Client for KeepAlive {
    async fn ask(&mut self, number: usize) {
        self.renew(scatter(number, LEASES) as i64 + 1).await;
    }
}

/// ebb with an etcd, and an etcd alone.
struct Sides {
    ebb: Ebb,
    ours: Etcd,
    theirs: Etcd,
}

pub(crate) fn run() {
    let sides = Sides::start();
    let share = LEASES / ROUNDS;
    let created = (0..ROUNDS).map(|round| {
        (sides.create(round * share, share, 3600), sides.grant(round * share, share, 3600))
    });
    report(
        "Lease creations, 256 clients",
        "`LeaseGrant`",
        created,
        [Target::AtLeast(3.0), Target::None],
    );
    let (peer, targets) = ("`LeaseKeepAlive`", [Target::None, Target::AtMost(0.5)]);
    let renewed = (0..ROUNDS).map(|_| (sides.renew(ROUND, None), sides.keep_alive(ROUND, None)));
    report("Renewals over 100,000 leases, flat out", peer, renewed, targets);
    drop(sides);

    // ebb stores no renewal in the first term of a lease, so here the second is measured.
    let (sides, term, pace) = (Sides::start(), Until::Count(3 * LEASES), Some(5_000));
    sides.create(0, LEASES, 60);
    sides.renew(term, pace);
    let ours = sides.renew(term, pace);
    sides.ebb.signal("-KILL");
    sides.grant(0, LEASES, 60);
    let renewed = [(ours, sides.keep_alive(term, pace))];
    report("The same, each thrice in a term of 60 s", peer, renewed.into_iter(), targets);
}

impl Sides {
    fn start() -> Self {
        let (ours, theirs) = (Etcd::start(1), Etcd::start(1));
        Self { ebb: start(&ours), ours, theirs }
    }

    fn our_processes(&self) -> [Process; 2] {
        [Process(self.ebb.id()), Process(self.ours.id())]
    }

    fn create(&self, first: usize, count: usize, seconds: u64) -> Round {
        let request = |number| creation(first + number, seconds);
        load::http(&self.ebb.api, CLIENTS, Until::Count(count), &self.our_processes(), request)
    }

    fn grant(&self, first: usize, count: usize, seconds: i64) -> Round {
        let url = self.theirs.urls();
        let client =
            async |_| Granting { connection: Connection::open(&url).await, first, seconds };
        block_on(async {
            let clients = join_all((0..CLIENTS).map(client)).await;
            drive(clients, Until::Count(count), &[Process(self.theirs.id())]).await
        })
    }

    fn renew(&self, until: Until, per_second: Option<u32>) -> Round {
        let request = |number| renewal(scatter(number, LEASES));
        block_on(async {
            let clients = load::connect(&self.ebb.api, CLIENTS, &request).await;
            drive_at(per_second, clients, until, &self.our_processes()).await
        })
    }

    fn keep_alive(&self, until: Until, per_second: Option<u32>) -> Round {
        let url = self.theirs.urls();
        let client = async |_| Connection::open(&url).await.keep_alive(1).await;
        block_on(async {
            let clients = join_all((0..CLIENTS).map(client)).await;
            drive_at(per_second, clients, until, &[Process(self.theirs.id())]).await
        })
    }
}

async fn drive_at(
    per_second: Option<u32>,
    clients: Vec<impl Client>,
    until: Until,
    servers: &[Process],
) -> Round {
    match per_second {
        Some(rate) => drive(paced(clients, rate), until, servers).await,
        None => drive(clients, until, servers).await,
    }
}

fn report(
    work: &str,
    peer: &str,
    rounds: impl Iterator<Item = (Round, Round)>,
    [rate, cpu]: [Target; 2],
) {
    let (ours, theirs): (Vec<_>, Vec<_>) = rounds.unzip();
    let row = |work: &str, figure: fn(&Round) -> f64, target| {
        compare(work, of_each(&ours, figure), peer, of_each(&theirs, figure), target)
    };
    row(&format!("{work}: a second"), |it| it.per_second, rate);
    row("… CPU of each, with etcd's, µs", |it| it.cpu_micros, cpu);
}
