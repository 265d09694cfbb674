//! An etcd that goes back to a backup, or is emptied, costs no live client its Functions.

use serde_json::json;

use crate::harness::{Ebb, Etcd, Site, pause, request, until};

fn hold(ebb: &Ebb, id: &str, seconds: u64) -> u16 {
    let terms = json!({"ttlSeconds": seconds}).to_string();
    let url = format!("{}/v1/leases/{id}", ebb.api);
    request("PUT", &url, &[("authorization", "Bearer token")], &terms).status
}

fn call(ebb: &Ebb, method: &str, path: &str) -> u16 {
    let url = format!("{}/v1/leases/{path}", ebb.api);
    request(method, &url, &[("authorization", "Bearer token")], "").status
}

fn start(site: &Site, etcd: &Etcd, more: &[(&str, &str)]) -> Ebb {
    let variables =
        [("EBB_ETCD", &*etcd.urls()), ("EBB_API_TOKEN", "token"), ("EBB_START_ASLEEP", "true")];
    let ebb = site.start(&[&variables, more].concat());
    until("the leases", || call(&ebb, "GET", "none") == 404);
    ebb
}

fn leased_function(site: &Site, lease: &str) {
    let mut manifest = Site::manifest(lease, &json!({}));
    manifest["metadata"]["labels"] = json!({"ebb/lease": lease});
    site.create("functions", &manifest);
}

/// Leaves a backup in which `x` has ended, while it is live again and has a Function.
fn end_back_up_and_create_again(site: &Site, etcd: &mut Etcd, ebb: &Ebb) {
    assert_eq!([hold(ebb, "x", 6), call(ebb, "DELETE", "x")], [201, 202]);
    etcd.back_up();
    until("the lease", || matches!(hold(ebb, "x", 6), 200 | 201));
    leased_function(site, "x");
    // The election's Lease is renewed every two seconds.
    pause(3);
    assert_eq!(hold(ebb, "x", 6), 200);
}

#[test]
fn a_running_ebb_puts_the_live_leases_back_into_a_restored_etcd() {
    let (site, mut etcd) = (Site::new(), Etcd::start(1));
    let ebb = start(&site, &etcd, &[]);
    end_back_up_and_create_again(&site, &mut etcd, &ebb);
    assert_eq!(hold(&ebb, "dead", 6), 201);
    leased_function(&site, "dead");
    etcd.restore();
    until("the dead client's Function to go", || {
        assert_ne!(call(&ebb, "POST", "x/keepalive"), 404);
        site.get("functions", "dead").is_null()
    });
    assert!(site.get("functions", "x").is_object());
    assert_eq!(ebb.log_lines("etcd has gone back")[0]["level"], "ERROR");
    assert_eq!(etcd.value("/ebb/leases/x")["state"], "live");
}

#[test]
fn a_running_ebb_puts_the_live_leases_back_into_an_emptied_etcd() {
    let (site, etcd) = (Site::new(), Etcd::start(1));
    let ebb = start(&site, &etcd, &[]);
    assert_eq!(hold(&ebb, "x", 600), 201);
    etcd.control(&["del", "--prefix", "/ebb/"]);
    ebb.await_log("etcd has been emptied");
    until("a renewal", || call(&ebb, "POST", "x/keepalive") == 200);
    assert_eq!(etcd.value("/ebb/leases/x")["ttlSeconds"], 600);
}

#[test]
fn a_new_leader_learns_of_a_restore_from_the_elections_lease() {
    let (site, mut etcd) = (Site::new(), Etcd::start(1));
    let lease = format!("{}/ebb", site.namespace);
    let replica =
        [("EBB_LEADER_ELECT", "true"), ("EBB_LEADER_LEASE", &*lease), ("EBB_LEASE_TERM", "1s")];
    let mut ebb = start(&site, &etcd, &replica);
    end_back_up_and_create_again(&site, &mut etcd, &ebb);
    ebb.signal("-TERM");
    ebb.await_exit();
    etcd.restore();
    let ebb = start(&site, &etcd, &replica);
    ebb.await_log("etcd has gone back");
    pause(3);
    assert!(site.get("functions", "x").is_object());
    assert_eq!(hold(&ebb, "x", 6), 201);
}

#[test]
fn a_lone_ebb_that_is_restarted_with_the_restore_believes_the_client_and_not_the_old_end() {
    let (site, mut etcd) = (Site::new(), Etcd::start(1));
    let ebb = start(&site, &etcd, &[]);
    end_back_up_and_create_again(&site, &mut etcd, &ebb);
    drop(ebb);
    etcd.restore();
    // The lease's own term counts, where it is longer than the default.
    let ebb = start(&site, &etcd, &[("EBB_LEASE_TERM", "1s")]);
    pause(2);
    for _ in 0..8 {
        pause(1);
        assert!(matches!(hold(&ebb, "x", 6), 200 | 201));
    }
    assert!(site.get("functions", "x").is_object());
    ebb.await_log("may have been restored");
}
