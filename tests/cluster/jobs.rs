//! openYuanrong's clients. The tests write the frontend's events, and stand in for its kill route.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::harness::{Ebb, Etcd, Sink, instance_key, pause, request, until};

const STATE: &str = "/faas/state/recover/faasmanager";

fn start(etcd: &Etcd, frontend: &Sink, variables: &[(&str, &str)]) -> Ebb {
    let ebb = etcd.ebb(&[&[("EBB_YUANRONG_FRONTEND", &*frontend.url)], variables].concat());
    ebb.await_ready();
    ebb
}

fn event(etcd: &Etcd, operation: &str, id: &str) {
    let event =
        json!({"type": operation, "remoteClientId": id, "timestamp": 1, "traceId": "trace-7"});
    etcd.put(&format!("/sn/lease/{id}"), &event);
}

fn is_live(ebb: &Ebb, id: &str) -> bool {
    ebb.get(&format!("/v1/leases/{id}")).status == 200
}

/// Sends many writes at once, which `etcdctl` is too slow for.
fn put_all(etcd: &Etcd, keys: impl Iterator<Item = (String, Value)>) {
    use base64::prelude::{BASE64_STANDARD, Engine};
    let put = |(key, value): (String, Value)| json!({"requestPut": {"key": BASE64_STANDARD.encode(key), "value": BASE64_STANDARD.encode(value.to_string())}});
    for batch in keys.map(put).collect::<Vec<_>>().chunks(128) {
        let url = format!("{}/v3/kv/txn", etcd.urls());
        request("POST", &url, &[], &json!({"success": batch}).to_string()).assert(200, "succeeded");
    }
}

#[test]
fn events_are_applied_and_removed_and_a_dead_clients_job_is_killed() {
    let (etcd, frontend) = (Etcd::start(1), Sink::start());
    event(&etcd, "KeepAlive", "alive");
    event(&etcd, "DelLease", "job-1a2b3c4d");
    let ebb = start(&etcd, &frontend, &[("EBB_LEASE_TERM", "5s"), ("EBB_YUANRONG_TOKEN", "jwt")]);
    until("the backlog", || is_live(&ebb, "alive") && etcd.count("/sn/lease/") == 0);
    until("the kill", || !frontend.killed().is_empty());
    let kill = &frontend.requests()[0];
    assert_eq!(kill.line, "POST /frontend/v1/instance/kill HTTP/1.1");
    assert_eq!(kill.body, b"\x0a\x0cjob-1a2b3c4d\x10\x02");
    assert_eq!([&kill.headers["x-auth"], &kill.headers["x-trace-id"]], ["jwt", "trace-7"]);
    assert_eq!(ebb.await_log("is killing job")["trace_id"], "trace-7");

    let began = Instant::now();
    event(&etcd, "NewLease", "dead");
    etcd.control(&["put", "/sn/lease/garbled", "{"]);
    etcd.put("/sn/lease/other", &json!({"type": "DelLease", "remoteClientId": "alive"}));
    until("the expiry", || {
        event(&etcd, "KeepAlive", "alive");
        frontend.killed().len() > 1
    });
    assert!(began.elapsed() >= Duration::from_secs(5));
    assert_eq!(frontend.killed(), ["job-1a2b3c4d", "dead"]);
    until("the events to go", || etcd.count("/sn/lease/") == 0);
    assert!(ebb.metrics().contains("ebb_lease_events_total{form=\"malformed\"} 2\n"));
    ebb.await_log("is removed: its remoteClientId is not the one in its key");
}

#[test]
fn a_refused_kill_is_retried_across_a_restart_and_keeps_its_id() {
    let (etcd, frontend) = (Etcd::start(1), Sink::start());
    frontend.refuse(Some((200, b"\x08\xba\x17\x12\x0abad secret".to_vec())));
    let ebb = start(&etcd, &frontend, &[("EBB_YUANRONG_TOKEN", "secret")]);
    ebb.post("/v1/call/DelLease", "a").assert(200, "6030");
    ebb.await_log("(code 3002: bad <token>)");
    assert!(!ebb.log().contains("secret"));
    drop(ebb);
    frontend.refuse(Some((400, b"JWT token is expired\n".to_vec())));
    let ebb = start(&etcd, &frontend, &[]);
    event(&etcd, "KeepAlive", "a");
    ebb.await_log("it answers 400 Bad Request: JWT token is expired)");
    ebb.post("/v1/call/NewLease", "a").assert(200, "still being released");
    assert_eq!(etcd.count("/sn/lease/"), 1);
    frontend.refuse(None);
    until("the new lease", || is_live(&ebb, "a") && etcd.count("/sn/lease/") == 0);
    assert_eq!(frontend.killed(), ["a"]);
}

#[test]
fn a_token_that_is_replaced_in_its_file_is_sent_with_the_next_kill() {
    let (etcd, frontend) = (Etcd::start(1), Sink::start());
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "first").unwrap();
    let ebb =
        start(&etcd, &frontend, &[("EBB_YUANRONG_TOKEN_FILE", file.path().to_str().unwrap())]);
    for (index, token) in ["first", "second"].into_iter().enumerate() {
        std::fs::write(&file, format!("{token}\n")).unwrap();
        ebb.post("/v1/call/DelLease", token).assert(200, "6030");
        until("the kill", || frontend.killed().len() > index);
        assert_eq!(frontend.requests()[index].headers["x-auth"], token);
    }
}

#[test]
fn clients_move_from_openyuanrongs_manager_and_back() {
    let (etcd, frontend) = (Etcd::start(1), Sink::start());
    let manager = format!("/az1{}", instance_key("0-system-faasmanager", "m"));
    let variables = [("EBB_YUANRONG_AZ_PREFIX", "az1")];
    etcd.put(&manager, &json!({"instanceStatus": {"code": 3}}));
    etcd.put(STATE, &json!({"PatKeyList": {}, "RemoteClientList": {"a": {}, "b": {}}}));
    event(&etcd, "DelLease", "b");
    let ebb = start(&etcd, &frontend, &variables);
    ebb.await_log("faasmanager is running, so the frontend's renewals go there");
    request("PUT", &format!("{}/v1/leases/own", ebb.api), &[], "").assert(201, "");
    pause(2);
    assert_eq!([etcd.count("/ebb/leases/"), etcd.count("/sn/lease/")], [1, 1]);

    let export = ["lease", "export", "--etcd", &etcd.urls(), "--yuanrong-az-prefix=az1"];
    let mistyped = ebb.command(&export).arg("--etcd-prefix=/typo").output().unwrap();
    assert!(
        String::from_utf8_lossy(&mistyped.stderr).contains("no ebb has kept leases under /typo")
    );
    assert!(ebb.command(&export).output().unwrap().stdout.starts_with(b"wrote 2 "));

    etcd.control(&["del", &manager]);
    until("the takeover", || is_live(&ebb, "a") && frontend.killed() == ["b"]);
    event(&etcd, "NewLease", "c");
    until("c", || is_live(&ebb, "c"));
    drop(ebb);
    let mut ebb = start(&etcd, &frontend, &variables);
    event(&etcd, "NewLease", "d");
    until("d", || is_live(&ebb, "d"));
    assert!(ebb.log_lines("imported").is_empty());

    ebb.signal("-TERM");
    ebb.await_exit();
    let leader = etcd.value("/ebb/leader");
    event(&etcd, "NewLease", "waits");
    assert!(ebb.command(&export).output().unwrap().stdout.starts_with(b"wrote 4 "));
    let state =
        json!({"PatKeyList": {}, "RemoteClientList": {"a": {}, "c": {}, "d": {}, "waits": {}}});
    assert_eq!([etcd.value(STATE), etcd.value(&format!("/az1{STATE}"))], [state.clone(), state]);
    assert_eq!(etcd.value("/ebb/leader"), leader);
    start(&etcd, &frontend, &variables).await_log("imported 4 of the 4");
}

#[test]
fn more_clients_than_one_key_could_hold_get_a_key_each() {
    let (etcd, frontend) = (Etcd::start(1), Sink::start());
    let id = |number| format!("{number:0>250}");
    let renewal =
        |id| (format!("/sn/lease/{id}"), json!({"type": "KeepAlive", "remoteClientId": id}));
    put_all(&etcd, (0..7_000).map(id).map(renewal));
    let ebb = start(&etcd, &frontend, &[]);
    until("the backlog", || {
        ebb.metrics().contains("ebb_leases 7000\n") && etcd.count("/sn/lease/") == 0
    });
    assert_eq!(etcd.count("/ebb/leases/"), 7_000);
}

#[test]
fn events_flow_through_a_compaction_and_the_loss_of_each_member() {
    let (mut etcd, frontend) = (Etcd::start(3), Sink::start());
    let ebb = start(&etcd, &frontend, &[]);
    for member in 0..3 {
        let id = format!("job-{member}");
        ebb.signal("-STOP");
        etcd.kill(member);
        event(&etcd, "NewLease", &id);
        let put: Value =
            serde_json::from_str(&etcd.control(&["put", "/mark", "", "-w=json"])).unwrap();
        etcd.control(&["compact", &put["header"]["revision"].to_string()]);
        ebb.signal("-CONT");
        until(&id, || is_live(&ebb, &id));
        etcd.revive(member);
        etcd.control(&["endpoint", "health"]);
    }
    assert!(frontend.killed().is_empty());
}

#[test]
fn an_ebb_that_cannot_hear_the_frontend_lets_no_job_expire() {
    let (etcd, frontend) = (Etcd::start(1), Sink::start());
    let term = [("EBB_LEASE_TERM", "2s")];
    let ebb = start(&etcd, &frontend, &term);
    ebb.post("/v1/call/NewLease", "a").assert(200, "6030");
    drop(ebb);
    let deaf = etcd.ebb(&term);
    deaf.await_log("leases do not expire");
    assert!(is_live(&deaf, "a"));
    drop(deaf);
    let _ebb = start(&etcd, &frontend, &term);
    until("the kill", || frontend.killed() == ["a"]);
}
