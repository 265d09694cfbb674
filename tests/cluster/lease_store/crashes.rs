//! A thousand clients, each with a lease that holds a ConfigMap. Half of them never renew.

use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use super::table;
use crate::harness::{Connection, Ebb, Site, cluster, find, free_address, kube, pause, until};

const TERM: u64 = 20;
const THREADS: usize = 10;

struct Trial {
    site: Site,
    /// Those of the two replicas.
    addresses: [String; 2],
    created: Barrier,
    is_over: AtomicBool,
    lost: AtomicU64,
}

impl Trial {
    fn start(&self, replica: usize) -> Ebb {
        self.site.start_with_leases(&[
            ("EBB_LEADER_ELECT", "true"),
            ("EBB_LEADER_LEASE", &format!("{}/ebb", self.site.namespace)),
            ("EBB_API_TOKEN", "admin"),
            ("EBB_LISTEN", &self.addresses[replica]),
            ("EBB_LEASE_TERM", &format!("{TERM}s")),
            ("EBB_LEASE_KIND", "configmaps"),
            ("EBB_LOG_LEVEL", "info"),
        ])
    }

    /// Stands for 50 live clients and 50 dead ones.
    fn play_clients(&self, group: usize) {
        let (connection, mut replica) = (Connection::new(), group % 2);
        let mut send = |method, path: &str| {
            loop {
                let url = format!("http://{}/v1/leases/{path}", self.addresses[replica]);
                match connection.send_as("admin", method, &url, "").status {
                    status @ (200 | 201 | 404) => return status,
                    _ if self.is_over.load(Relaxed) => return 200,
                    _ => replica = 1 - replica,
                }
                thread::sleep(Duration::from_millis(200));
            }
        };
        let ids =
            |kind: &'static str| (0..50).map(move |number| format!("{kind}-{group}-{number}"));
        for id in ids("live").chain(ids("dead")) {
            self.site.create(
                "configmaps",
                &json!({"metadata": {"name": id, "labels": {"ebb/lease": id}}}),
            );
        }
        ids("live").chain(ids("dead")).for_each(|id| assert_ne!(send("PUT", &id), 404));
        self.created.wait();
        for id in ids("live").cycle().take_while(|_| !self.is_over.load(Relaxed)) {
            self.lost.fetch_add((send("POST", &format!("{id}/keepalive")) == 404).into(), Relaxed);
            thread::sleep(Duration::from_millis(TERM * 1000 / 3 / 50));
        }
    }

    fn kill_leaders(&self, replicas: &mut [Ebb; 2]) {
        for round in 0..20 {
            let serves =
                |ebb: &Ebb| ebb.metric("ebb_leading ") == 1 && ebb.metric("ebb_leases ") > 0;
            let leader = find("a leader", || replicas.iter().position(serves));
            thread::sleep(Duration::from_millis(700 * (round % 7)));
            replicas[leader].signal("-KILL");
            replicas[leader].await_exit();
            replicas[leader] = self.start(leader);
            if round == 6 {
                until("a leader", || replicas.iter().any(serves));
                cluster(&["stop", "apiserver"]);
                pause(TERM * 2);
                cluster(&["start", "apiserver"]);
                until("the API server", || {
                    kube().send("GET", "/readyz", &Value::Null).status == 200
                });
            }
        }
        until("every dead client's object to go", || self.count("dead-") == 0);
    }

    fn count(&self, prefix: &str) -> usize {
        let all = self.site.list("configmaps");
        all.iter().filter(|it| it["metadata"]["name"].as_str().unwrap().starts_with(prefix)).count()
    }
}

#[test]
#[ignore = "it takes eight minutes, most of them in elections"]
fn through_twenty_crashes_and_an_outage_no_live_client_loses_its_lease_and_every_dead_one_is_released()
 {
    let site = Site::alone();
    let mut rules = site.get("roles", "ebb")["rules"].take();
    rules
        .as_array_mut()
        .unwrap()
        .push(json!({"apiGroups": [""], "resources": ["configmaps"], "verbs": ["delete"]}));
    site.patch("roles", "ebb", &json!({"rules": rules}));
    let trial = &Trial {
        site,
        addresses: [free_address(), free_address()],
        created: Barrier::new(THREADS + 1),
        is_over: false.into(),
        lost: 0.into(),
    };
    let mut replicas = [0, 1].map(|replica| trial.start(replica));
    thread::scope(|scope| {
        (0..THREADS).for_each(|group| _ = scope.spawn(move || trial.play_clients(group)));
        trial.created.wait();
        let outcome = scope.spawn(|| trial.kill_leaders(&mut replicas)).join();
        trial.is_over.store(true, Relaxed);
        outcome.unwrap();
    });
    assert_eq!((trial.lost.load(Relaxed), trial.count("live-")), (0, 500));
    let is_live = |line: &&str| line.starts_with("live-") && line.contains(r#""live""#);
    assert_eq!(table(&trial.site).lines().filter(is_live).count(), 500);
}
