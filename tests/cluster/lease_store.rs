//! The lease store in the cluster's API.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Barrier, RwLock};
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use crate::harness::{
    Connection, Ebb, Etcd, Reply, Site, cluster, free_address, kube, output_of, pause, request,
    until,
};

fn lease(ebb: &Ebb, method: &str, path: &str, body: &str) -> Reply {
    request(
        method,
        &format!("{}/v1/leases/{path}", ebb.api),
        &[("authorization", "Bearer admin")],
        body,
    )
}

fn table(site: &Site) -> String {
    site.get("configmaps", "ebb-leases")["data"]["leases"].as_str().unwrap_or_default().to_owned()
}

fn is_idle(site: &Site) -> bool {
    let fence = site.get("leases", "ebb-leases");
    fence["metadata"]["annotations"]["ebb/leases"]
        .as_str()
        .is_some_and(|it| it.contains(r#""idle":true"#))
}

#[test]
fn with_no_leases_nothing_is_written_and_a_renewal_is_no_write() {
    let site = Site::new();
    let (audit, ebb) = (site.audit(), site.start_with_leases(&[]));
    lease(&ebb, "GET", "a", "").assert(404, "");
    ebb.get("/v1/leases").assert(200, r#""items":[]"#);
    pause(4);
    assert_eq!(audit.writes(), [""; 0]);

    lease(&ebb, "PUT", "a", "").assert(201, "");
    assert!(
        table(&site).starts_with(r#"a {"v":1,"state":"live","ttlSeconds":300,"#),
        "{}",
        table(&site)
    );
    let audit = site.audit();
    (0..50).for_each(|_| lease(&ebb, "POST", "a/keepalive", "").assert(200, ""));
    assert!(audit.writes().iter().all(|write| write == "patch leases 200"));

    lease(&ebb, "DELETE", "a", "").assert(202, "");
    until("the store to be left idle", || is_idle(&site));
    let audit = site.audit();
    drop(ebb);
    let ebb = site.start_with_leases(&[]);
    pause(4);
    assert_eq!(audit.writes(), [""; 0]);
    lease(&ebb, "PUT", "a", "").assert(201, "");
}

#[test]
fn a_leader_puts_back_a_table_that_someone_has_deleted_and_keeps_a_line_that_it_cannot_read() {
    let site = Site::new();
    let data = json!({"version": "1", "leases": "newer {\"v\":2}\n"});
    site.create("configmaps", &json!({"metadata": {"name": "ebb-leases"}, "data": data}));
    let ebb = site.start_with_leases(&[]);
    until("a lease", || lease(&ebb, "PUT", "a", "").status < 300);
    lease(&ebb, "PUT", "newer", "").assert(409, "of a newer version");
    site.delete("configmaps", "ebb-leases");
    lease(&ebb, "PUT", "b", "").assert(201, "");
    let ids =
        Vec::from_iter(table(&site).lines().map(|line| line.split(' ').next().unwrap().to_owned()));
    assert_eq!(ids, ["a", "b", "newer"]);
}

#[test]
fn a_config_map_that_is_not_ebbs_is_left_as_it_is() {
    let site = Site::new();
    let theirs =
        site.create("configmaps", &json!({"metadata": {"name": "ebb-leases"}, "data": {"a": "b"}}));
    let ebb = site.start_with_leases(&[]);
    until("the cause", || {
        lease(&ebb, "PUT", "a", "").body.contains("is not ebb's, or is of a newer version")
    });
    assert_eq!(site.get("configmaps", "ebb-leases"), theirs);
}

#[test]
fn the_longest_records_fit_up_to_the_limit_and_one_more_is_refused() {
    let site = Site::new();
    let record = r#"{"v":1,"state":"live","ttlSeconds":2592000,"ceilingMs":3155760000000,"nonce":9007199254740991,"keepSeconds":2592000,"renewOnUse":true}"#;
    let lines = String::from_iter((0..3999).map(|number| format!("{number:063} {record}\n")));
    let data = json!({"version": "1", "leases": lines});
    site.create("configmaps", &json!({"metadata": {"name": "ebb-leases"}, "data": data}));
    let ebb = site.start_with_leases(&[]);
    until("the last lease", || lease(&ebb, "PUT", "last", "").status < 300);
    lease(&ebb, "PUT", "more", "").assert(429, "there are 4000 leases");
    lease(&ebb, "POST", &format!("{:063}/keepalive", 7), "").assert(200, "renewOnUse");
}

#[test]
fn a_migration_either_way_keeps_each_lease_its_time_and_its_token() {
    let (site, etcd) = (Site::new(), Etcd::start(1));
    let (urls, name) = (etcd.urls(), format!("{}/ebb-leases", site.namespace));
    let start = |store| {
        let variables = [
            ("EBB_ETCD", &*urls),
            ("EBB_LEASE_STORE", store),
            ("EBB_LEASE_STORE_NAME", &name),
            ("EBB_API_TOKEN", "admin"),
        ];
        site.start(&variables)
    };
    let mut ebb = start("etcd");
    until("leases", || lease(&ebb, "PUT", "ended", "").status < 300);
    lease(&ebb, "DELETE", "ended", "").assert(202, "");
    (0..130).for_each(|number| lease(&ebb, "PUT", &number.to_string(), "").assert(201, ""));
    let token =
        lease(&ebb, "PUT", "a", r#"{"ttlSeconds":600,"keepSeconds":5}"#).json()["token"].take();
    for store in ["kubernetes", "etcd"] {
        let arguments =
            ["lease", "migrate", "--to", store, "--etcd", &urls, "--lease-store-name", &name];
        let said = output_of(ebb.command(&arguments).env("KUBECONFIG", site.kubeconfig()));
        assert!(said.starts_with("moved 131 live leases"), "{said}");
        lease(&ebb, "POST", "a/keepalive", "")
            .assert(503, "`ebb lease migrate` has closed the store");
        ebb = start(store);
        until("the new store", || lease(&ebb, "GET", "a", "").status == 200);
        let moved = lease(&ebb, "PUT", "a", "").json();
        assert_eq!([&moved["token"], &moved["keepSeconds"]], [&token, &json!(5)]);
        assert!(lease(&ebb, "GET", "129", "").json()["remainingSeconds"].as_u64() >= Some(300));
        lease(&ebb, "GET", "ended/holdings", "").assert(200, r#""lease":null"#);
    }
    assert_eq!(table(&site), "");
}

/// Each client's lease holds a ConfigMap. Two replicas run, and each one that is killed is replaced.
#[test]
#[ignore = "it takes eight minutes, most of them in elections"]
fn through_twenty_crashes_and_an_outage_no_live_client_loses_its_lease_and_every_dead_one_is_released()
 {
    const TERM: u64 = 20;
    let site = Site::alone();
    let role = site.get("roles", "ebb")["rules"].as_array().unwrap().clone();
    let deletes = json!({"apiGroups": [""], "resources": ["configmaps"], "verbs": ["delete"]});
    site.patch(
        "roles",
        "ebb",
        &json!({"rules": Value::from_iter(role.into_iter().chain([deletes]))}),
    );
    let addresses = [free_address(), free_address()];
    let (election, term) = (format!("{}/ebb", site.namespace), format!("{TERM}s"));
    let start = |index: usize| {
        let election = [
            ("EBB_LEADER_ELECT", "true"),
            ("EBB_LEADER_LEASE", &election),
            ("EBB_API_TOKEN", "admin"),
        ];
        let leases = [
            ("EBB_LISTEN", &*addresses[index]),
            ("EBB_LEASE_TERM", &term),
            ("EBB_LEASE_KIND", "configmaps"),
        ];
        site.start_with_leases(&[&election[..], &leases, &[("EBB_LOG_LEVEL", "info")]].concat())
    };
    let replicas = RwLock::new([0, 1].map(start));
    let (stop, lost, created) = (AtomicBool::new(false), AtomicU64::new(0), Barrier::new(11));
    let client = |group: usize| {
        let (connection, mut replica) = (Connection::new(), group % 2);
        let mut send = |method, path: &str| {
            loop {
                let url = format!("http://{}/v1/leases/{path}", addresses[replica]);
                match connection.send_as("admin", method, &url, "").status {
                    status @ (200 | 201 | 404) => return status,
                    _ if stop.load(Relaxed) => return 200,
                    _ => replica = 1 - replica,
                }
                thread::sleep(Duration::from_millis(200));
            }
        };
        let ids =
            |kind: &'static str| (0..50).map(move |number| format!("{kind}-{group}-{number}"));
        for id in ids("live").chain(ids("dead")) {
            site.create(
                "configmaps",
                &json!({"metadata": {"name": id, "labels": {"ebb/lease": id}}}),
            );
        }
        ids("live").chain(ids("dead")).for_each(|id| assert_ne!(send("PUT", &id), 404));
        created.wait();
        for id in ids("live").cycle().take_while(|_| !stop.load(Relaxed)) {
            lost.fetch_add((send("POST", &format!("{id}/keepalive")) == 404).into(), Relaxed);
            thread::sleep(Duration::from_millis(TERM * 1000 / 3 / 50));
        }
    };
    let count = |prefix: &str| {
        site.list("configmaps")
            .iter()
            .filter(|it| it["metadata"]["name"].as_str().unwrap().starts_with(prefix))
            .count()
    };
    let disturb = || {
        for round in 0..20 {
            let serves =
                |ebb: &Ebb| ebb.metric("ebb_leading ") == 1 && ebb.metric("ebb_leases ") > 0;
            let leader = crate::harness::find("a leader", || {
                replicas.read().unwrap().iter().position(serves)
            });
            thread::sleep(Duration::from_millis(700 * (round % 7)));
            if round == 6 {
                cluster(&["stop", "apiserver"]);
                pause(TERM * 2);
                cluster(&["start", "apiserver"]);
                until("the API server", || {
                    kube().send("GET", "/readyz", &Value::Null).status == 200
                });
            }
            let mut replicas = replicas.write().unwrap();
            replicas[leader].signal("-KILL");
            replicas[leader].await_exit();
            replicas[leader] = start(leader);
        }
        until("every dead client's object to go", || count("dead-") == 0);
    };
    thread::scope(|scope| {
        (0..10).for_each(|group| _ = scope.spawn(move || client(group)));
        created.wait();
        let disturbed = scope.spawn(disturb).join();
        stop.store(true, Relaxed);
        disturbed.unwrap();
    });
    assert_eq!((lost.into_inner(), count("live-")), (0, 500));
    assert_eq!(
        table(&site)
            .lines()
            .filter(|it| it.starts_with("live-") && it.contains(r#""live""#))
            .count(),
        500
    );
}
