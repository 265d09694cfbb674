//! Two processes with `--leader-elect`, under load.

use std::time::Instant;

use serde_json::json;

use crate::harness::{Connection, Ebb, Etcd, Link, Load, Site, pause, request, until};

const TOKEN: &str = "s3cret";

/// The function `awake` and four leases are in use through the follower.
struct Pair {
    leader: Ebb,
    follower: Ebb,
    requests: Load,
    renewals: Load,
    etcd: Etcd,
    site: Site,
}

fn start(site: &Site, etcd: &Etcd, token: &str) -> Ebb {
    site.spawn(&[
        ("EBB_LEADER_ELECT", "true"),
        ("EBB_LEADER_LEASE", &format!("{}/ebb", site.namespace)),
        ("EBB_API_TOKEN", token),
        ("EBB_ETCD", &etcd.urls()),
        ("EBB_START_ASLEEP", "true"),
    ])
}

fn leads(ebb: &Ebb) -> bool {
    ebb.metric("ebb_leading ") == 1
}

impl Pair {
    fn new() -> Self {
        let (site, etcd) = (Site::new(), Etcd::start(1));
        for name in ["awake", "asleep"] {
            site.expose(name, &json!({"idletimeout": 2}), &json!({}));
        }
        let leader = start(&site, &etcd, TOKEN);
        until("a leader", || leads(&leader));
        let follower = start(&site, &etcd, TOKEN);
        follower.await_ready();
        let (url, leases) = (follower.url("awake/slow?20"), format!("{}/v1/leases", follower.api));
        request("GET", &url, &[], "").assert(200, "");
        for id in 0..4 {
            let lease = format!("{leases}/{id}");
            Connection::new().send_as(TOKEN, "PUT", &lease, r#"{"ttlSeconds": 3}"#).assert(201, "");
        }
        let requests = Load::start(4, move |connection, _| connection.send("POST", &url));
        let renewals = Load::start(4, move |connection, id| {
            connection.send_as(TOKEN, "POST", &format!("{leases}/{id}/keepalive"), "")
        });
        Self { leader, follower, requests, renewals, etcd, site }
    }

    /// Prints how long a wake through the follower then takes.
    fn signal_leader(&self, signal: &str) {
        let (began, follower) = (Instant::now(), &self.follower);
        self.leader.signal(signal);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                until("the follower to lead", || leads(follower));
                println!("kill {signal}: the follower led after {:?}", began.elapsed());
            });
            request("GET", &self.follower.url("asleep/"), &[], "").assert(200, "");
            println!("kill {signal}: a wake was answered after {:?}", began.elapsed());
        });
        pause(4);
    }

    fn assert_unharmed(self) {
        let pods = self.site.list("pods");
        let awake = pods.iter().filter(|pod| pod["metadata"]["labels"]["functionName"] == "awake");
        assert_eq!(awake.count(), 1);
        let slept = |ebb: &Ebb| {
            ebb.log_lines("idle, scaled").iter().any(|it| it.to_string().contains("awake"))
        };
        assert!(!slept(&self.leader) && !slept(&self.follower));
        self.requests.assert_none_failed("requests");
        self.renewals.assert_none_failed("renewals");
    }
}

#[test]
fn a_leader_that_is_stopped_hands_over_and_nothing_fails() {
    let mut pair = Pair::new();
    pair.signal_leader("-TERM");
    assert!(pair.leader.await_exit().success());
    pair.assert_unharmed();
}

#[test]
fn a_leader_that_is_killed_is_replaced_and_nothing_fails() {
    let pair = Pair::new();
    pair.signal_leader("-KILL");
    pair.assert_unharmed();
}

#[test]
fn a_leader_that_is_frozen_for_a_minute_writes_nothing_when_it_resumes() {
    let pair = Pair::new();
    pair.signal_leader("-STOP");
    pause(42);
    let audit = pair.site.audit();
    pair.leader.signal("-CONT");
    pair.leader.await_log("no longer leads");
    pause(5);
    assert_eq!(audit.writes().into_iter().find(|write| !write.starts_with("patch leases")), None);
    assert!(leads(&pair.follower) && !leads(&pair.leader) && !pair.leader.log().contains("ERROR"));
    request("GET", &pair.leader.url("asleep/"), &[], "").assert(200, "");
    pair.assert_unharmed();
}

#[test]
fn requests_on_a_follower_keep_a_function_awake_and_it_sleeps_after_them() {
    let Pair { leader, follower, requests, etcd, site, .. } = Pair::new();
    // A new leader scales nothing down for its first 12 s.
    pause(15);
    requests.assert_none_failed("requests");
    request("GET", &follower.url("awake/slow?5000"), &[], "").assert(200, "");
    assert_eq!(leader.metric("ebb_scale_downs_total"), 0);
    for (sleeps, millis) in (1..).zip([0, 10, 30, 100]) {
        until("it to sleep", || leader.metric("ebb_scale_downs_total") >= sleeps);
        std::thread::sleep(std::time::Duration::from_millis(millis));
        request("POST", &follower.url("awake/"), &[], "once").assert(200, "");
    }
    let writes = ["patch", "create"].map(|verb| follower.metric(&format!("verb=\"{verb}\"")));
    assert_eq!(writes, [0, 0]);

    let stranger = start(&site, &etcd, "another");
    stranger.await_log("403 Forbidden with no proof");
    leader.post("/peer", r#"{"traffic": {}}"#).assert(403, "for replicas");
    assert!(!leader.log().contains(TOKEN));
}

#[test]
fn a_replica_that_is_cut_off_turns_unready_and_holds_no_request() {
    let (site, link) = (Site::new(), Link::open());
    site.expose("asleep", &json!({}), &json!({}));
    let kubeconfig = link.kubeconfig(&site);
    let lease = format!("{}/ebb", site.namespace);
    let start = |kubeconfig: &str| {
        site.start(&[
            ("KUBECONFIG", kubeconfig),
            ("EBB_LEADER_ELECT", "true"),
            ("EBB_LEADER_LEASE", &lease),
            ("EBB_API_TOKEN", TOKEN),
            ("EBB_START_ASLEEP", "true"),
        ])
    };
    let leader = start(site.kubeconfig());
    until("a leader", || leads(&leader));
    let follower = start(kubeconfig.path().to_str().unwrap());
    site.workload("asleep");
    link.cut();
    until("the follower to turn unready", || follower.get("/readyz").status == 503);
    request("GET", &follower.url("asleep/"), &[], "").assert(503, "cut off");
    leader.get("/readyz").assert(200, "");
    request("GET", &leader.url("asleep/"), &[], "").assert(200, "");
}
