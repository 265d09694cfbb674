//! What sleeping would save, and what it has saved: `ebb-sim advise`, `ebb/mode: observe`, the figures and the page.

use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::harness::{
    Browser, Dashboard, Shell, Site, built, find, output_of, pause, request, until, workload_spec,
};

const TOKEN: (&str, &str) = ("EBB_API_TOKEN", "token");

#[test]
fn an_observed_workload_is_never_scaled_and_why_says_what_would_have_happened() {
    let site = Site::new();
    site.deployment("web", &json!({"replicas": 2}));
    site.service("web", &json!({"metadata": {"labels": null, "annotations": null}}));
    let ebb = site.start_with_services(&[]);
    let shell = Shell(&site, &ebb);
    shell.run("manage service/web --idle 2s --mode observe", 0, "never scales");
    let audit = site.audit();
    for _ in 0..2 {
        until("a sleep that does not happen", || {
            shell.run("why web", 0, "").contains("it would be asleep now")
        });
        request("GET", &format!("http://{}/", site.host("web")), &[], "").assert(200, "");
    }
    shell.run("why web", 0, "cold starts that clients would have met: 2");
    assert!(!audit.writes().iter().any(|write| write.contains("deployments")));

    shell.run("manage service/web --idle 2s", 1, "web is only observed");
    shell.run("manage service/web --idle 2s --mode scale", 0, "");
    site.await_replicas("deployments", "web", 0);
    shell.run("manage service/web --mode observe", 0, "Removed ebb/idle=\"2s\"");
    site.await_replicas("deployments", "web", 2);
}

#[test]
fn the_list_and_the_metrics_count_what_the_missing_pods_would_have_requested() {
    let site = Site::new();
    let mut spec = workload_spec("web");
    spec["replicas"] = 2.into();
    spec["template"]["spec"]["containers"][0]["resources"] =
        json!({"requests": {"cpu": "50m", "memory": "64Mi"}});
    site.deployment("web", &spec);
    site.service("web", &json!({}));
    let ebb = site.start_with_services(&[]);
    ebb.await_service(&site, "web", "asleep");
    let series = format!(
        r#"_total{{kind="deployment",name="web",workload_namespace="{}"}}"#,
        site.namespace
    );
    until("three seconds of sleep", || ebb.metric(&format!("ebb_asleep_seconds{series}")) >= 3);
    request("GET", &format!("http://{}/", site.host("web")), &[], "").assert(200, "");

    let savings = &ebb.get(&format!("/v1/services/{}/web", site.namespace)).json()["savings"];
    let [asleep, cpu, memory] =
        ["asleepSeconds", "cpuHours", "memoryGibHours"].map(|key| savings[key].as_f64().unwrap());
    for seconds in [cpu * 3600.0 / 0.1, memory * 3600.0 / 0.125] {
        assert!((asleep..asleep + 1.0).contains(&seconds), "{savings}");
    }
    assert_eq!(
        ["ebb_cold_starts", "ebb_waits"].map(|it| ebb.metric(&format!("{it}{series}"))),
        [1, 1]
    );
    let list = Shell(&site, &ebb).run("list", 0, "ASLEEP");
    assert!(list.split_whitespace().rev().take(2).eq(["1", "1"]) && list.contains("%)"), "{list}");
}

#[test]
fn ebb_exports_every_metric_that_the_grafana_dashboard_asks_for() {
    let site = Site::new();
    site.expose("web", &json!({}), &json!({}));
    let ebb = site.start_with_leases(&[]);
    site.name_of("deployments", "web");
    request("GET", &ebb.url("web/"), &[], "").assert(200, "");
    for verb in ["new", "end"] {
        output_of(&mut ebb.command(&["lease", verb, "pr-42"]));
    }
    until("the end of the lease", || ebb.metric("ebb_lease_ends_total") == 1);
    let grafana = include_str!("../../deploy/chart/dashboards/ebb.json");
    let metrics = ebb.metrics();
    for name in grafana.split(['(', ')', '{', '[', ',']).filter(|it| it.starts_with("ebb_")) {
        let family = name.trim_end_matches("_total").trim_end_matches("_bucket");
        assert!(metrics.contains(&format!("# TYPE {family} ")), "the dashboard asks for {name}");
    }
}

#[test]
fn the_leader_counts_the_clients_that_have_waited_on_a_follower() {
    let site = Site::new();
    site.expose("web", &json!({}), &json!({}));
    let [leader, follower] = site.start_two_replicas();
    site.name_of("deployments", "web");
    let url = follower.url("web/");
    thread::scope(|scope| {
        (0..3).for_each(|_| _ = scope.spawn(|| request("GET", &url, &[], "").assert(200, "")))
    });
    until("three waits", || leader.metric("ebb_waits_total") == 3);
    assert_eq!(leader.metric("ebb_cold_starts_total"), 1);
    assert!(!follower.metrics().contains("ebb_waits_total"));
}

#[test]
fn the_status_page_needs_the_token_updates_itself_in_a_browser_and_keeps_text_as_text() {
    let site = Site::new();
    site.expose("web", &json!({}), &json!({}));
    let ebb = site.start_with_leases(&[TOKEN]);
    let as_operator = |arguments: &[&str]| {
        let mut command = ebb.command(arguments);
        command.env(TOKEN.0, TOKEN.1);
        command
    };
    site.name_of("deployments", "web");
    let agent = "<script>document.title='taken'</script><img src=x>";
    request("GET", &ebb.url("web/"), &[("user-agent", agent)], "").assert(200, "");
    output_of(&mut as_operator(&["lease", "new", "pr-42"]));
    ebb.get("/v1/status").assert(401, "EBB_API_TOKEN");
    let refused = ebb.command(&["dashboard", "--no-browser"]).output().unwrap();
    assert!(
        String::from_utf8_lossy(&refused.stderr).contains("EBB_API_TOKEN")
            && !refused.status.success()
    );

    let dashboard = Dashboard::start(&mut as_operator(&["dashboard"]));
    request("GET", dashboard.url.rsplit_once('/').unwrap().0, &[], "").assert(404, "");
    let document = Browser::document(&dashboard.url);
    for words in
        ["<title>ebb: 0 of 1 asleep", "Held by its idle time", "pr-42", "&lt;script&gt;document"]
    {
        assert!(document.contains(words), "{words} is not in {document}");
    }
    assert!(!document.contains("<img") && !document.contains("//"), "{document}");

    let browser = Browser::open(&dashboard.url);
    browser.await_title("0 of 1 asleep");
    output_of(&mut as_operator(&["sleep", "web", "-n", &site.namespace]));
    browser.await_title("1 of 1 asleep");
    drop(ebb);
    browser.await_title("not reachable");
}

#[test]
#[ignore = "takes ten minutes"]
fn advise_predicts_the_cold_starts_and_the_pod_seconds_of_ten_minutes_of_uneven_traffic() {
    const RUN: Duration = Duration::from_secs(600);
    let (site, folder) = (Site::alone(), tempfile::tempdir().unwrap());
    let recording = folder.path().join("ebb.jsonl");
    site.expose("bursts", &json!({"idletimeout": 20}), &json!({}));
    site.deployment("web", &json!({}));
    site.service("web", &json!({"metadata": {"annotations": {"ebb/idle": "20s"}}}));
    let ebb = site.start_with_services(&[
        ("EBB_RECORD", recording.to_str().unwrap()),
        ("EBB_START_ASLEEP", "true"),
    ]);
    ebb.await_service(&site, "web", "asleep");
    until("no pod", || site.pods().is_empty());

    let began = Instant::now();
    let send_unevenly = |url: String, seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        while began.elapsed() < RUN {
            request("GET", &format!("{url}slow?{}", random.u32(..3000)), &[], "").assert(200, "");
            let longest = random.choice([2_000, 10_000, 30_000, 90_000]).unwrap();
            thread::sleep(
                Duration::from_millis(random.u64(..longest))
                    .min(RUN.saturating_sub(began.elapsed())),
            );
        }
    };
    let urls = [ebb.url("bursts/"), format!("http://{}/", site.host("web"))];
    let mut pod_seconds = [0.0; 2];
    thread::scope(|scope| {
        (1..).zip(urls).for_each(|(seed, url)| _ = scope.spawn(move || send_unevenly(url, seed)));
        while began.elapsed() < RUN + Duration::from_secs(30) {
            let (before, pods) =
                (Instant::now(), ["bursts", "web"].map(|it| site.pods_of(it).len()));
            thread::sleep(Duration::from_millis(200));
            (0..2)
                .for_each(|it| pod_seconds[it] += pods[it] as f64 * before.elapsed().as_secs_f64());
        }
    });
    pause(1);

    let mut advise = Command::new(built("ebb-sim"));
    let advice =
        output_of(advise.arg("advise").arg(&recording).args(["--idle", "20s", "-o", "json"]));
    let advice: Value = serde_json::from_str(&advice).unwrap();
    for (name, pod_seconds) in ["bursts", "web"].into_iter().zip(pod_seconds) {
        let is_it = |it: &&Value| it["name"] == format!("{}/{name}", site.namespace);
        let predicted = find("its advice", || advice["workloads"].as_array()?.iter().find(is_it));
        let [cold_starts, pod_hours] = ["coldStarts", "podHours"]
            .map(|key| predicted["settings"]["20s"][key].as_f64().unwrap());
        let wakes =
            ebb.log_lines("awake after").iter().filter(|it| it.to_string().contains(name)).count()
                as f64;
        println!(
            "{name}: {cold_starts} cold starts predicted, {wakes} real; {:.0} pod-seconds predicted, {pod_seconds:.0} real",
            pod_hours * 3600.0
        );
        assert!(wakes > 3.0 && (cold_starts - wakes).abs() <= 1.0);
        assert!((pod_hours * 3600.0 / pod_seconds - 1.0).abs() <= 0.1);
    }
}
