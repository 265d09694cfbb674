//! ebb with openYuanrong's own frontend and function manager. `EBB_TEST_YUANRONG` says where those are.

use serde_json::{Value, json};

use crate::harness::{Ebb, Etcd, Site, Upstream, instance_key, pause, until};
use crate::pats;

const NEW: (&str, &str) = ("PUT", "/client/v1/lease");
const KEEP_ALIVE: (&str, &str) = ("POST", "/client/v1/lease/keepalive");
const DELETE: (&str, &str) = ("DELETE", "/client/v1/lease");

fn start(etcd: &Etcd, frontend: &Upstream, variables: &[(&str, &str)]) -> Ebb {
    let ebb = etcd.ebb(&[&[("EBB_YUANRONG_FRONTEND", &*frontend.url)], variables].concat());
    ebb.await_ready();
    ebb
}

#[track_caller]
fn as_client(frontend: &Upstream, (method, path): (&str, &str), id: &str) {
    frontend.send(method, path, &Upstream::lease_request(id)).assert(200, "success");
}

fn kills(frontend: &Upstream) -> Vec<Value> {
    frontend.json("GET", "/driver/kills", "").as_array().cloned().unwrap_or_default()
}

fn kill_of(id: &str) -> Value {
    json!({"instanceID": id, "signal": 2})
}

fn is_live(ebb: &Ebb, id: &str) -> bool {
    ebb.get(&format!("/v1/leases/{id}")).status == 200
}

#[test]
#[ignore = "needs a build of openYuanrong in EBB_TEST_YUANRONG"]
fn ebb_consumes_the_frontends_events_and_the_frontend_decodes_ebbs_kills() {
    let etcd = Etcd::start(1);
    let frontend = Upstream::frontend(&etcd, &[]);
    let ebb = start(&etcd, &frontend, &[("EBB_LEASE_TERM", "4s")]);
    ["alive", "ends", "vanishes"].into_iter().for_each(|id| as_client(&frontend, NEW, id));
    until("the leases", || is_live(&ebb, "vanishes"));
    as_client(&frontend, DELETE, "ends");
    until("the expiry", || {
        as_client(&frontend, KEEP_ALIVE, "alive");
        kills(&frontend).len() == 2
    });
    assert_eq!(kills(&frontend), ["ends", "vanishes"].map(kill_of));
    assert!(is_live(&ebb, "alive"));
    until("the events to go", || etcd.count("/sn/lease/") == 0);
}

#[test]
#[ignore = "needs a build of openYuanrong in EBB_TEST_YUANRONG"]
fn a_kill_that_the_frontend_refuses_is_logged_in_its_words_and_retried() {
    let etcd = Etcd::start(1);
    let frontend = Upstream::frontend(&etcd, &[]);
    let ebb = start(&etcd, &frontend, &[]);
    for (id, reply, logged) in [
        ("a", json!({"code": 3002, "message": "timeout"}), "code 3002: timeout"),
        ("b", json!({"error": "no runtime"}), "no runtime"),
    ] {
        frontend.send("POST", "/driver/kill-reply", &reply.to_string());
        as_client(&frontend, DELETE, id);
        ebb.await_log(logged);
        frontend.send("POST", "/driver/kill-reply", "{}");
        ebb.await_log(&format!("is killing job {id}"));
    }
}

#[test]
#[ignore = "needs a build of openYuanrong in EBB_TEST_YUANRONG"]
fn clients_move_from_the_manager_to_ebb_and_back_with_or_without_a_zone() {
    for zone in ["", "az1"] {
        let etcd = Etcd::start(1);
        let flags = ["--az-prefix", zone];
        let manager = Upstream::manager(&etcd, &flags);
        let frontend = Upstream::frontend(
            &etcd,
            &[&flags[..], &["--manager", manager.url.trim_start_matches("http://")]].concat(),
        );
        let key = instance_key("0-system-faasmanager", "m");
        let key = if zone.is_empty() { key } else { format!("/{zone}{key}") };
        let set_status = |code: i32| {
            etcd.put(&key, &json!({"instanceID": "m", "instanceStatus": {"code": code}}))
        };
        let clients = |manager: &Upstream| manager.json("GET", "/driver/clients", "");
        set_status(3);
        pause(1);
        ["a", "b"].into_iter().for_each(|id| as_client(&frontend, NEW, id));
        assert_eq!(clients(&manager), json!(["a", "b"]));

        // The frontend goes on calling a manager that has turned unhealthy.
        let zoned = [("EBB_YUANRONG_AZ_PREFIX", zone)];
        let mut ebb = start(&etcd, &frontend, &zoned[..usize::from(!zone.is_empty())]);
        ebb.await_log("faasmanager is running");
        set_status(11);
        pause(3);
        as_client(&frontend, KEEP_ALIVE, "a");
        assert_eq!([etcd.count("/sn/lease/"), etcd.count("/ebb/leases/")], [0, 0]);

        drop(manager);
        etcd.control(&["del", &key]);
        ebb.await_log("imported 2 of the 2");
        as_client(&frontend, NEW, "c");
        as_client(&frontend, DELETE, "b");
        until("the kill", || is_live(&ebb, "c") && kills(&frontend) == [kill_of("b")]);
        pause(1);
        ebb.signal("-TERM");
        ebb.await_exit();
        as_client(&frontend, NEW, "meanwhile");
        let mut export = ebb.command(&["lease", "export", "--etcd", &etcd.urls()]);
        export.envs(zoned.into_iter().filter(|_| !zone.is_empty()));
        assert!(export.status().unwrap().success());
        assert_eq!(clients(&Upstream::manager(&etcd, &flags)), json!(["a", "c", "meanwhile"]));
    }
}

#[test]
#[ignore = "needs a build of openYuanrong in EBB_TEST_YUANRONG"]
fn ebb_makes_the_pat_that_the_manager_would_and_its_reply_is_what_the_scheduler_decodes() {
    let (site, etcd) = (Site::alone(), Etcd::start(1));
    let ebb = pats::start(&site, &etcd);
    let manager = Upstream::manager(&etcd, &[]);
    let request = pats::request(&site.namespace, "vpc-role").to_string();
    let request = manager.json("POST", "/driver/pat-request", &request).to_string();
    let reply = std::thread::scope(|scope| {
        let call = scope.spawn(|| ebb.post("/v1/call/CreatePATService", &request));
        until("the Pat", || site.get("pats", pats::NAME).is_object());
        pats::set_pods(&site, &[("pod1", "Active")]);
        call.join().unwrap()
    });

    let (ours, theirs) =
        (site.get("pats", pats::NAME), manager.json("POST", "/driver/pat-for", &request));
    assert_eq!(
        [&ours["metadata"]["name"], &ours["spec"]],
        [&theirs["metadata"]["name"], &theirs["spec"]]
    );
    assert_eq!(manager.json("POST", "/driver/pat", &ours.to_string())["spec"], ours["spec"]);
    let decoded = manager.json("POST", "/driver/pat-reply", &reply.body);
    let sent: Value = serde_json::from_str(reply.json()["message"].as_str().unwrap()).unwrap();
    assert_eq!(decoded, json!({"code": 6030, "patPods": sent["patPods"]}));
    assert_eq!(decoded["patPods"][0]["patPodName"], "pod1");
}
