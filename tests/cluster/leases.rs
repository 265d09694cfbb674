use std::process::Stdio;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::harness::{Connection, Ebb, Etcd, Reply, Site, free_address, pause, request, until};

fn lease(ebb: &Ebb, method: &str, path: &str, body: &str) -> Reply {
    request(method, &format!("{}/v1/leases/{path}", ebb.api), &[], body)
}

fn serving(etcd: &Etcd, variables: &[(&str, &str)]) -> Ebb {
    let ebb = etcd.ebb(variables);
    ebb.await_ready();
    ebb
}

fn tied(site: &Site, name: &str, lease: &str) {
    let mut manifest = Site::manifest(name, &json!({}));
    manifest["metadata"]["labels"] = json!({"ebb/lease": lease});
    site.create("functions", &manifest);
}

#[test]
fn a_lease_is_created_renewed_listed_ended_and_expires() {
    let etcd = Etcd::start(1);
    let ebb = serving(&etcd, &[]);
    lease(&ebb, "PUT", "a", "").assert(201, r#""ttlSeconds":300"#);
    lease(&ebb, "PUT", "a", r#"{"ttlSeconds":600}"#).assert(200, r#""remainingSeconds":600"#);
    assert!(
        etcd.control(&["get", "/ebb/leases/a"])
            .contains(r#"{"v":1,"state":"live","ttlSeconds":600,"#)
    );
    lease(&ebb, "POST", "a/keepalive", "").assert(200, r#""ttlSeconds":600"#);
    let asked = Instant::now();
    lease(&ebb, "PUT", "b", r#"{"ttlSeconds":2}"#).assert(201, "");
    let first = ebb.get("/v1/leases?limit=1").json();
    assert_eq!(
        [
            &first["items"][0]["id"],
            &first["continue"],
            &ebb.get("/v1/leases?continue=a").json()["items"][0]["id"]
        ],
        ["a", "a", "b"]
    );
    until("b to expire", || lease(&ebb, "GET", "b", "").status == 404);
    assert!(asked.elapsed() >= Duration::from_secs(2));
    lease(&ebb, "POST", "b/keepalive", "").assert(404, "has ended");
    for id in ["a", "never-seen"] {
        lease(&ebb, "DELETE", id, "").assert(202, "");
        assert!(etcd.control(&["get", &format!("/ebb/leases/{id}")]).contains("ended"));
    }
    lease(&ebb, "PUT", "a", "").assert(201, "");
    assert!(
        ebb.metrics().contains("ebb_leases 1\n")
            && ebb.metrics().contains("ebb_lease_ends_total{cause=\"expired\"} 1\n")
    );

    for (id, body, words) in [
        ("-a", "", "begins and ends"),
        (&"a".repeat(64), "", "at most 63"),
        ("a%0Ab", "", "control characters"),
        ("a", r#"{"ttlSeconds":0}"#, "from 1 to"),
        ("a", r#"{"ttlSeconds":1.5}"#, "whole number"),
        ("a", r#"{"ttl":5}"#, "ttlSeconds"),
    ] {
        lease(&ebb, "PUT", id, body).assert(400, words);
    }
}

#[test]
fn calls_in_openyuanrongs_form_get_its_codes_and_messages() {
    let etcd = Etcd::start(1);
    let ebb = serving(&etcd, &[]);
    for (operation, data, code, message) in [
        ("KeepAlive", "job/1 ü", 6031, "job/1 ü remote client id not exist"),
        ("NewLease", "job/1 ü", 6030, "Succeed to create lease"),
        ("NewLease", "job/1 ü", 6030, "lease existed"),
        ("KeepAlive", "job/1 ü", 6030, "Succeed to renew lease"),
        ("DelLease", "job/1 ü", 6030, "Succeed to delete lease"),
        ("DelLease", "unknown", 6030, "Succeed to delete lease"),
        ("newlease", "job", 6031, "operation not supported"),
        ("NewLease", "", 6031, "a lease id is 1 to 256 bytes of text, with no control characters"),
    ] {
        let reply = request(
            "POST",
            &format!("{}/v1/call/{operation}", ebb.api),
            &[("x-trace-id", "trace-7")],
            data,
        );
        assert_eq!((reply.status, reply.json()), (200, json!({"code": code, "message": message})));
    }
    assert_eq!(ebb.await_log("lease unknown is ended")["trace_id"], "trace-7");
}

#[test]
fn a_leases_own_token_is_good_for_that_lease_alone() {
    let etcd = Etcd::start(1);
    let ebb = serving(&etcd, &[("EBB_API_TOKEN", "admin")]);
    let with = |token: &str, method, path: &str| {
        request(
            method,
            &format!("{}/v1/{path}", ebb.api),
            &[("authorization", &format!("Bearer {token}"))],
            "",
        )
    };
    let token = with("admin", "PUT", "leases/a").json()["token"].as_str().unwrap().to_owned();
    with("admin", "PUT", "leases/b").assert(201, "");
    with(&token, "POST", "leases/a/keepalive").assert(200, "");
    for (method, path) in [
        ("DELETE", "leases/b"),
        ("PUT", "leases/a"),
        ("GET", "leases"),
        ("GET", "functions"),
        ("POST", "call/DelLease"),
    ] {
        with(&token, method, path).assert(401, "");
    }
    with(&token, "DELETE", "leases/a").assert(202, "");
    with("admin", "PUT", "leases/a").assert(201, "");
    with(&token, "DELETE", "leases/a").assert(404, "");
    with("admin", "GET", "leases/a").assert(200, "");
}

#[test]
fn functions_go_with_their_lease_and_those_of_an_unknown_one_only_when_pruned() {
    let (site, etcd) = (Site::new(), Etcd::start(1));
    etcd.control(&["put", "/ebb/leases/newer", r#"{"v":2,"state":"ended","endedMs":0}"#]);
    let ebb = site.start(&[("EBB_ETCD", &etcd.urls()), ("EBB_START_ASLEEP", "true")]);
    until("leases", || lease(&ebb, "PUT", "kept", "").status == 201);
    ["kept", "mistyped", "newer"].into_iter().for_each(|name| tied(&site, name, name));
    let mut client = ebb
        .command(&["lease", "hold", "session", "--term", "2s", "--", "cat"])
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();
    until("the client's lease", || lease(&ebb, "GET", "session", "").status == 200);
    tied(&site, "notebook", "session");
    pause(5);
    assert_eq!(ebb.report("notebook")["leaseStanding"], "live");

    client.kill().unwrap();
    client.wait().unwrap();
    until("its function to go", || site.get("functions", "notebook").is_null());
    tied(&site, "late", "session");
    until("the late one to go", || site.get("functions", "late").is_null());

    ebb.await_log("no record of its lease mistyped");
    let prune = |flags: &[&str]| {
        String::from_utf8(
            ebb.command(&[&["lease", "prune"], flags].concat()).output().unwrap().stdout,
        )
        .unwrap()
    };
    assert_eq!(
        prune(&[]),
        format!("lease mistyped: --yes would delete {}/mistyped\n", site.namespace)
    );
    assert_eq!(site.list("functions").len(), 3);
    assert!(prune(&["--yes"]).contains("deleting"));
    until("only two to be left", || site.objects().len() == 6);
    assert_eq!(
        Value::from_iter(site.list("functions").iter().map(|it| it["metadata"]["name"].clone())),
        json!(["kept", "newer"])
    );
    lease(&ebb, "PUT", "newer", "").assert(409, "newer version");
    assert!(etcd.control(&["get", "/ebb/leases/newer"]).contains(r#""v":2"#));
}

#[test]
fn hold_passes_on_the_exit_code_and_stops_a_command_whose_lease_is_lost() {
    let etcd = Etcd::start(1);
    let ebb = serving(&etcd, &[]);
    let run = |arguments: &[&str]| ebb.command(&[&["lease"], arguments].concat()).output().unwrap();
    let short = run(&["hold", "short", "--", "sh", "-c", "echo $EBB_LEASE; exit 7"]);
    assert_eq!((short.status.code(), &short.stdout[..]), (Some(7), &b"short\n"[..]));
    assert_eq!(run(&["renew", "short"]).status.code(), Some(1));

    thread::scope(|scope| {
        let long = scope.spawn(|| run(&["hold", "long", "--term", "3s", "--", "sleep", "120"]));
        until("it to be listed", || {
            String::from_utf8_lossy(&run(&["list"]).stdout).replace(' ', "").contains("long3s")
        });
        assert!(run(&["end", "long"]).status.success());
        assert!(
            String::from_utf8_lossy(&long.join().unwrap().stderr)
                .contains("was lost, so the command was stopped")
        );
    });
}

#[test]
fn a_second_ebb_stands_by_and_a_frozen_leader_acknowledges_nothing() {
    let etcd = Etcd::start(1);
    let first = serving(&etcd, &[]);
    let mut second = etcd.ebb(&[]);
    lease(&first, "PUT", "a", "").assert(201, "");
    pause(7);
    lease(&second, "POST", "a/keepalive", "").assert(503, "another ebb");

    first.signal("-STOP");
    second.await_ready();
    lease(&second, "DELETE", "a", "").assert(202, "");
    first.signal("-CONT");
    lease(&first, "POST", "a/keepalive", "").assert(503, "");
    first.await_log("standing by");

    second.signal("-TERM");
    assert!(second.await_exit().success());
    first.await_ready();
    lease(&first, "GET", "a", "").assert(404, "");
}

#[test]
fn etcd_is_reached_with_a_client_certificate_and_a_password() {
    let mut etcd = Etcd::start_secure();
    for command in ["user add root:MARKER", "user grant-role root root", "auth enable"] {
        etcd.control(&command.split(' ').collect::<Vec<_>>());
    }
    let [authority, certificate, key] =
        ["ca.crt", "both.crt", "both.key"].map(|name| etcd.file(name));
    let tls = [
        ("EBB_ETCD_CA", &*authority),
        ("EBB_ETCD_CERT", &certificate),
        ("EBB_ETCD_KEY", &key),
        ("EBB_ETCD_USER", "root"),
    ];
    let with = |password| {
        [&tls[..], &[("EBB_ETCD_PASSWORD", password), ("EBB_LOG_LEVEL", "debug")]].concat()
    };
    etcd.ebb(&tls[..1]).await_log("cannot use etcd");
    etcd.ebb(&with("wrong")).await_log("authentication failed");
    let ebb = serving(&etcd, &with("MARKER"));
    lease(&ebb, "PUT", "a", "").assert(201, "");

    // A restart makes etcd forget its tokens.
    etcd.kill(0);
    etcd.revive(0);
    until("a new login", || lease(&ebb, "PUT", "b", "").status < 300);
    assert!(!ebb.log().contains("MARKER"));
}

#[test]
fn through_crashes_and_outages_no_live_client_loses_its_lease_and_every_dead_one_does() {
    const TERM: u64 = 10;
    let (_alone, mut etcd, address) = (Site::alone(), Etcd::start(3), free_address());
    let settings = [("EBB_LISTEN", &*address), ("EBB_LEASE_TERM", &format!("{TERM}s"))];
    let mut ebb = serving(&etcd, &settings);
    let (stop, renewals, lost) = (AtomicBool::new(false), AtomicU64::new(0), AtomicU64::new(0));
    let url = |path: String| format!("http://{address}/v1/leases/{path}");
    let (created, deadline) =
        (std::sync::Barrier::new(11), Instant::now() + Duration::from_secs(400));
    let client = |group: usize| {
        let (connection, ids) =
            (Connection::new(), || (0..100).map(move |n| format!("{group}-{n}")));
        for id in ids().flat_map(|id| [format!("dead-{id}"), format!("live-{id}")]) {
            until("a creation", || connection.send("PUT", &url(id.clone())).status < 300);
        }
        created.wait();
        for id in ids().cycle().take_while(|_| !stop.load(Relaxed) && Instant::now() < deadline) {
            until("an answer", || {
                match connection.send("POST", &url(format!("live-{id}/keepalive"))).status {
                    status @ (200 | 404) => {
                        if status == 200 { &renewals } else { &lost }.fetch_add(1, Relaxed);
                        true
                    }
                    _ => stop.load(Relaxed),
                }
            });
            thread::sleep(Duration::from_millis(10));
        }
    };
    let states = |etcd: &Etcd, prefix: &str, state: &str| {
        etcd.control(&["get", "--prefix", &format!("/ebb/leases/{prefix}")])
            .matches(&format!(r#""state":"{state}""#))
            .count()
    };
    thread::scope(|scope| {
        (0..10).for_each(|group| _ = scope.spawn(move || client(group)));
        created.wait();
        for round in 0..20 {
            ebb.signal("-KILL");
            ebb.await_exit();
            ebb = serving(&etcd, &settings);
            thread::sleep(Duration::from_millis(100 * (round % 7)));
            if round == 3 {
                let leader = etcd.leader();
                etcd.kill(leader);
                until("a write without that member", || {
                    lease(&ebb, "PUT", "probe", "").status < 300
                });
                etcd.revive(leader);
            } else if round == 6 {
                (0..3).for_each(|index| etcd.kill(index));
                lease(&ebb, "PUT", "during-the-outage", "").assert(503, "");
                pause(TERM + 2);
                (0..3).for_each(|index| etcd.revive(index));
            }
        }
        until("every dead lease to end", || states(&etcd, "dead-", "ended") == 1000);
        assert_eq!(states(&etcd, "live-", "live"), 1000);
        stop.store(true, Relaxed);
    });
    assert!(lost.into_inner() == 0 && renewals.into_inner() > 2000);
}
