//! The lease store in the cluster's API.

mod crashes;

use serde_json::json;

use crate::harness::{Ebb, Etcd, Reply, Site, output_of, pause, request, until};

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
    audit.await_silence();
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
