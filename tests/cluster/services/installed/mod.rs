//! ebb as a user installs it, with two replicas, in front of real programs and unchanged clients.

mod release;

use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use crate::harness::programs::{self, Traefik, redis, sql};
use release::Release;
use serde_json::{Value, json};

use crate::harness::{Dashboard, Load, Site, output_of, pause, request, until};

fn get(url: &str) -> String {
    let reply = request("GET", url, &[], "");
    assert_eq!(reply.status, 200, "{url}: {reply:?}");
    reply.body
}

/// Clients of nginx: by way of Traefik, on a kept connection, and on new ones to its HTTP and its TCP port.
fn load(site: &Site, traefik: &Traefik) -> Load {
    let (host, ingress) = (site.host("nginx"), traefik.url.clone());
    Load::start(4, move |connection, number| match number {
        0 => connection.send("GET", &ingress),
        1 => connection.send("GET", &format!("http://{host}/")),
        _ => request("GET", &format!("http://{host}:{}/", 78 + number), &[], ""),
    })
}

fn await_sleep(site: &Site, app: &str) {
    let is_its = |pod: &Value| pod["metadata"]["labels"]["app"] == app;
    until(&format!("{app} to sleep"), || !site.list("pods").iter().any(is_its));
}

#[test]
fn real_programs_sleep_and_wake_and_no_request_is_lost_from_labelling_to_uninstalling() {
    let site = Site::alone();
    programs::deploy(&site, include_str!("programs.yaml"));
    let traefik = Traefik::start(&site);
    let release = Release::install(&site);
    until("PostgreSQL", || {
        sql(&site, "create table kept as select generate_series(1, 1000) n").is_some()
    });
    until("Redis", || redis(&site, "set kept whole").is_some_and(|it| it == "OK"));
    site.await_field("deployments", "nginx", "/status/readyReplicas", &2.into());
    until("Traefik", || request("GET", &traefik.url, &[], "").status == 200);
    let kubectl = |line: &str| {
        output_of(Command::new("kubectl").args(line.split(' ')).args(["-n", &site.namespace]))
    };

    let requests = load(&site, &traefik);
    kubectl("label service nginx sidecar ebb/sleep=true");
    site.await_event("Managed", "");
    pause(3);
    kubectl("rollout restart deployment/nginx");
    kubectl("rollout status deployment/nginx");
    kubectl("label service nginx sidecar ebb/sleep-");
    until("ebb's slices to go", || !site.users_objects().to_string().contains("-ebb-"));
    let before = site.users_objects();
    release.ebb("manage service/nginx service/sidecar service/redis service/postgres --idle 3s");
    let old_replicas = release.home.pods();
    release.upgrade("podAnnotations.round=two,grafanaDashboard.enabled=true");
    until("the old replicas to go", || {
        !release.home.pods().iter().any(|it| old_replicas.contains(it))
    });
    requests
        .assert_none_failed("requests through labelling, a rollout, unlabelling and an upgrade");

    await_sleep(&site, "postgres");
    assert_eq!(sql(&site, "select sum(n) from kept").unwrap(), "500500");
    await_sleep(&site, "redis");
    assert_eq!(redis(&site, "get kept").unwrap(), "whole");
    await_sleep(&site, "nginx");
    assert_eq!(get(&format!("http://{}:81/", site.host("nginx"))), "admin");
    assert_eq!(get(&format!("http://{}:9000/", site.host("sidecar"))), "sidecar");
    await_sleep(&site, "nginx");
    assert_eq!(get(&traefik.url), "web");
    let dashboard = Dashboard::start(release.command().arg("dashboard"));
    assert!(get(&dashboard.url).contains("service/postgres"));
    let for_grafana = &release.home.get("configmaps", "r-dashboard")["data"]["ebb.json"];
    assert_eq!(serde_json::from_str::<Value>(for_grafana.as_str().unwrap()).unwrap()["uid"], "ebb");

    let requests = load(&site, &traefik);
    await_sleep(&site, "postgres");
    await_sleep(&site, "redis");
    release.helm(&["uninstall", "r"]);
    until("ebb to be gone", || release.home.pods().is_empty());
    requests.assert_none_failed("requests through an uninstall");
    assert_eq!(site.users_objects(), before);
    assert_eq!(sql(&site, "select count(*) from kept").unwrap(), "1000");
    assert_eq!(redis(&site, "get kept").unwrap(), "whole");
}

/// Each client comes back about when its workload is being scaled down, which with two replicas is up to half a second after the idle time.
#[test]
fn no_request_is_lost_around_a_sleep_and_turning_services_off_gives_all_back() {
    let wanted = std::env::var("EBB_TEST_CYCLES").map_or(32, |count| count.parse().unwrap());
    let site = Site::alone();
    let release = Release::install(&site);
    let names = Vec::from_iter((0..8).map(|number| format!("app-{number}")));
    for (name, protocol) in names.iter().zip(["http", "tcp"].iter().cycle()) {
        site.deployment(name, &json!({}));
        site.service(name, &json!({"metadata": {"annotations": {"ebb/protocol": protocol}}}));
    }
    names.iter().for_each(|name| site.await_replicas("deployments", name, 0));
    let (sleeps, requests) = (AtomicUsize::new(0), AtomicUsize::new(0));
    let keep_calling = |url: String| {
        let pod = || serde_json::from_str::<Value>(&get(&url)).unwrap()["pod"].take();
        let (mut last, mut gap) = (pod(), 1_400_u64);
        while sleeps.load(Relaxed) < wanted {
            std::thread::sleep(Duration::from_millis(gap + fastrand::u64(..100)));
            let has_slept = std::mem::replace(&mut last, pod()) != last;
            // The gap closes in on the moment of the scale-down from both sides.
            gap = if has_slept { gap.saturating_sub(50) } else { gap + 200 };
            sleeps.fetch_add(has_slept.into(), Relaxed);
            assert!(requests.fetch_add(1, Relaxed) < wanted * 10, "the workloads do not sleep");
        }
    };
    std::thread::scope(|scope| {
        for url in names.iter().map(|name| format!("http://{}/", site.host(name))) {
            scope.spawn(|| keep_calling(url));
        }
    });
    println!("{requests:?} requests met {sleeps:?} sleeps");

    release.upgrade("services.enabled=false,functions.enabled=true");
    let objects = site.users_objects().to_string();
    assert!(
        !["-ebb-", "ebb/proxied", "ebb/asleep", r#""replicas":0"#]
            .iter()
            .any(|it| objects.contains(it)),
        "{objects}"
    );
}
